"""Sources of frames and audio: devices, files and the demo scene. They do not import Qt."""
