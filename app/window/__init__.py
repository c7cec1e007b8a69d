"""The window. `launch` shows it at once; `workspace` then fills it, one feature per module."""
