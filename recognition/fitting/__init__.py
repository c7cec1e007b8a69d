"""Fitting packs to folders of faces. It needs no gallery, so switching engines can use it."""
