"""Views for the panels of the Inspect layout."""
