"""Building model packs from folders of faces."""
