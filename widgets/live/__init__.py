"""The video pane and its overlays."""
