"""Recognition for the window, off the GUI thread."""
