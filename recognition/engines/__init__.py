"""Engines, which compute a face's embedding, and the model packs that store them."""
