"""Faces over time: tracking, identification, guided enrollment and the presence check."""
