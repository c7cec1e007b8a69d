"""A disk cache of the landmarks and embeddings of dataset files.

`train`, `evaluate` and `sketch --gallery` use it. It contains no images, and can be deleted at
any time. Deleting a person clears it.
"""

import contextlib
import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs

from recognition.arrays import Floats

_FILENAME = "faces.sqlite"
_VERSION = 6  # increment it when detection, the mesh or the crop changes


def get_default_cache_directory() -> Path:
    """Return `MINUTEFACE_CACHE` if it is set, or else the platform's cache directory."""
    if directory := os.environ.get("MINUTEFACE_CACHE"):
        return Path(directory)
    return platformdirs.user_cache_path("minuteface", appauthor=False)


def clear_cache(directory: Path) -> None:
    """Delete only the database and its log, because `directory` may contain the user's files."""
    for suffix in ("", "-wal", "-shm"):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            (directory / f"{_FILENAME}{suffix}").unlink()


class FeatureCache:
    """Float arrays by file and step. Caching is off if `directory` is None or unusable."""

    def __init__(self, directory: Path | None = None) -> None:
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        if directory:
            with contextlib.suppress(OSError, sqlite3.Error):
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                connection = sqlite3.connect(
                    directory / _FILENAME, isolation_level=None, check_same_thread=False
                )
                connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
                    "CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, floats BLOB)"
                )
                self._connection = connection

    def get_or_compute(self, path: Path, step: str, compute: Callable[[], Floats]) -> Floats:
        """Return the result of `compute` as a flat float32 array, cached by `path` and `step`.

        A change of the file's size or modification time invalidates the entry.
        """
        if self._connection is None:
            return compute().astype(np.float32).ravel()
        stat = path.stat()
        key_fields = (_VERSION, path.absolute(), stat.st_size, stat.st_mtime_ns, step)
        key = hashlib.sha256(ascii(key_fields).encode()).digest()
        with self._lock, contextlib.suppress(sqlite3.Error):
            query = "SELECT floats FROM arrays WHERE key = ?"
            if row := self._connection.execute(query, [key]).fetchone():
                return np.frombuffer(row[0], np.float32)
        values = compute().astype(np.float32).ravel()
        with self._lock, contextlib.suppress(sqlite3.Error):
            self._connection.execute("REPLACE INTO arrays VALUES (?, ?)", [key, values.tobytes()])
        return values

    def close(self) -> None:
        """Close the database."""
        if self._connection:
            self._connection.close()
            self._connection = None
