"""Enrolled people: storage, identification and edits. Importing `store` does not load NumPy."""
