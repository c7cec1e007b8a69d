"""Benchmark protocols, run through the same `Recognizer` that users run."""
