"""Models in TensorFlow Lite's format: writing one, and running one in LiteRT."""
