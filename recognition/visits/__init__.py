"""Visits: a stream's per-frame results, debounced into arrivals, identifications and departures."""
