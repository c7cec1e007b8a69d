"""Ranking of photos against a sketch (Klare and Jain, 2013). It makes no identity decision."""
