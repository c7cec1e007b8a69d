"""Finding faces and their geometry: detection, mesh, pose, quality, tracking and alignment."""
