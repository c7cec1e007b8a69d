"""The recording file's name and SQLite schema, and the operations that read and write share."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from recognition.errors import InputError
from recognition.inspection.ground_truth import (
    Identity,
    TrackKey,
)
from recognition.media.files import open_atomic

RECORDING_SUFFIX = ".minuteface-recording"
FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"MFrc")
# Ids count from 0. A file's schema must equal this text, so editing it makes a new format.
SCHEMA = (
    "CREATE TABLE run_configs (id INTEGER PRIMARY KEY, config TEXT NOT NULL)",
    "CREATE TABLE nodes (id INTEGER PRIMARY KEY, properties TEXT NOT NULL, "
    "embedding BLOB NOT NULL, landmarks BLOB NOT NULL, jpeg BLOB NOT NULL)",
    "CREATE TABLE frames (id INTEGER PRIMARY KEY, results TEXT NOT NULL, "
    "landmarks BLOB NOT NULL, jpeg BLOB NOT NULL)",
    "CREATE TABLE ground_truth (scene INTEGER, track INTEGER, name TEXT, person TEXT, "
    "PRIMARY KEY (scene, track)) WITHOUT ROWID",
)


def add_recording_suffix(path: str | os.PathLike[str]) -> Path:
    """Return `path`, with `RECORDING_SUFFIX` appended unless it has it."""
    path = Path(path)
    return path if path.suffix.lower() == RECORDING_SUFFIX else Path(f"{path}{RECORDING_SUFFIX}")


def find_recording(path: str | os.PathLike[str]) -> Path:
    """Return the file that recording to `path` wrote, or `path` itself if there is none."""
    suffixed_path = add_recording_suffix(path)
    return suffixed_path if os.path.isfile(suffixed_path) else Path(path)


def connect_database(path: Path) -> sqlite3.Connection:
    """Open the existing file `path`. SQLite falls back to reading if it is write-protected."""
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, check_same_thread=False)


def create_database(name: str) -> sqlite3.Connection:
    """`name` is ":memory:", or "" for a database that spills to a self-deleting file."""
    connection = sqlite3.connect(name, check_same_thread=False)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for statement in SCHEMA:
        connection.execute(statement)
    return connection


def copy_database(source: sqlite3.Connection, path: Path) -> None:
    """Replace `path` atomically with a copy of `source`."""
    with (
        translate_write_errors(path),
        open_atomic(path) as file,
        contextlib.closing(sqlite3.connect(file.name)) as target,
    ):
        target.execute("PRAGMA journal_mode = OFF")
        target.execute("PRAGMA synchronous = OFF")  # `open_atomic` synchronizes the file
        source.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")  # the copy has the mode of `source`
    # SQLite would apply the log of a crashed recording to the new one of the same name.
    for suffix in ("-wal", "-shm", "-journal"):
        with contextlib.suppress(OSError):
            os.remove(f"{path.resolve()}{suffix}")


def insert_row(connection: sqlite3.Connection, table: str, *values: object) -> None:
    connection.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)


def write_label(connection: sqlite3.Connection, key: TrackKey, label: Identity | None) -> None:
    with connection:
        connection.execute("PRAGMA secure_delete = ON")  # a replaced label is a name
        connection.execute("DELETE FROM ground_truth WHERE scene = ? AND track = ?", key)
        if label:
            insert_row(connection, "ground_truth", *key, *label)


@contextlib.contextmanager
def translate_write_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(
            f"{path or 'The recording'} cannot be written ({error}). What it holds so far is kept."
        ) from None
