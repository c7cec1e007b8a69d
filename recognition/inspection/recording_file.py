"""Reading a recording file, a frame at a time."""

import contextlib
import os
import sqlite3
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, overload

import msgspec

from recognition.engines.similarity import Nodes
from recognition.errors import CORRUPT_FILE_ERRORS, InputError
from recognition.inspection.ground_truth import (
    DecisionRun,
    GroundTruth,
    Identity,
    TrackKey,
    list_decision_runs,
)
from recognition.inspection.recording_archive import read_archive
from recognition.inspection.recording_database import (
    APPLICATION_ID,
    FORMAT_VERSION,
    SCHEMA,
    connect_database,
    copy_database,
    create_database,
    find_recording,
    insert_row,
    translate_write_errors,
    write_label,
)
from recognition.inspection.recording_format import (
    FrameRow,
    NodeRow,
    restore_decisions,
    restore_frame,
    restore_node,
)
from recognition.inspection.timeline import EncodedCrop, FrameRecord, RunConfig
from recognition.serialization import from_stored

_SQLITE_MAGIC = b"SQLite format 3\0"
_CHUNK_FRAMES = 256  # read at a time by an iterator
_CACHED_NODES = 512  # consecutive frames must share the node of an unchanged face


class Recording(Sequence[FrameRecord]):
    """The frames of a recording file, which are read on demand, and its ground truth.

    Any thread may use it. Reading a corrupt frame raises `InputError`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Open `path`, which may lack `RECORDING_SUFFIX`.

        Raises `InputError` if the file is unreadable, corrupt or of a newer format.
        """
        self.path = find_recording(path)
        self._lock = threading.RLock()
        self._read_node = lru_cache(_CACHED_NODES)(self._read_uncached_node)
        try:
            with self.path.open("rb") as file:
                self._is_archive = file.read(len(_SQLITE_MAGIC)) != _SQLITE_MAGIC
        except OSError as error:
            message = f"{self.path} cannot be read ({error.strerror}). Check the file."
            raise InputError(message) from None
        with self._translate_read_errors():
            self._set_connection(
                _convert_archive(self.path) if self._is_archive else connect_database(self.path)
            )
            self._check_format()
            (self._frame_count,) = self._query("SELECT max(id) + 1 FROM frames")[0]
            if not (self._frame_count or 0) > 0:
                raise ValueError("a recording must have a frame")
            config_rows = self._query("SELECT config FROM run_configs ORDER BY id")
            self.run_configs = [
                from_stored(RunConfig, msgspec.json.decode(config)) for (config,) in config_rows
            ]
            self._configs_with_parameters = [
                (config, config.settings.get_parameters()) for config in self.run_configs
            ]
            label_rows = msgspec.convert(
                self._query("SELECT * FROM ground_truth"),
                list[tuple[int, int, str | None, str | None]],
            )
        # Replaced and never modified, so that another thread can hold on to it.
        self.ground_truth: GroundTruth = {
            (scene_index, track): Identity(name, person_id)
            for scene_index, track, name, person_id in label_rows
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_connection()

    def __len__(self) -> int:
        return int(self._frame_count)

    @overload
    def __getitem__(self, index: int) -> FrameRecord: ...
    @overload
    def __getitem__(self, index: slice) -> list[FrameRecord]: ...
    def __getitem__(self, index: int | slice) -> FrameRecord | list[FrameRecord]:
        indices = range(len(self))[index]
        if isinstance(indices, int):
            return self[indices : indices + 1][0]
        with self._translate_read_errors():
            records = [
                restore_frame(
                    FrameRow(*self._read_row("frames", frame_index)),
                    self._configs_with_parameters,
                    self._read_node,
                )
                for frame_index in indices
            ]
            if indices.step > 0 and any(a.seconds > b.seconds for a, b in pairwise(records)):
                raise ValueError("frames must be in chronological order")
        return records

    def __iter__(self) -> Iterator[FrameRecord]:
        for start in range(0, len(self), _CHUNK_FRAMES):
            yield from self[start : start + _CHUNK_FRAMES]

    @cached_property
    def decision_runs(self) -> list[DecisionRun]:
        """The saved decisions of the whole recording."""
        query = "SELECT results FROM frames WHERE id < ? ORDER BY id"
        with self._lock, self._translate_read_errors():
            rows = self._connection.execute(query, (len(self),))
            return list_decision_runs(restore_decisions(results) for (results,) in rows)

    def set_ground_truth(self, key: TrackKey, label: Identity | None) -> None:
        """Store `label` for the track `key` in the file, or with None remove its label.

        A file of format 1 or 2 is rewritten in the current format. Raises `InputError` if the file
        cannot be written.
        """
        with self._lock, translate_write_errors(self.path):
            if self._is_archive:
                if not os.access(self.path, os.W_OK):
                    raise sqlite3.OperationalError("it is read-only")
                copy_database(self._connection, self.path)
                self._close_connection()
                self._set_connection(connect_database(self.path))
                self._is_archive = False
            write_label(self._connection, key, label)
            labels = {**self.ground_truth, key: label}
            self.ground_truth = {key: label for key, label in labels.items() if label}

    def _set_connection(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._close_connection = weakref.finalize(self, connection.close)

    def _check_format(self) -> None:
        if self._query("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise ValueError("the database is no recording")
        if self._query("PRAGMA user_version")[0][0] > FORMAT_VERSION:
            raise _NewerFormatError
        # A view or a trigger could make a query run for ever.
        if {sql for (sql,) in self._query("SELECT sql FROM sqlite_schema")} != set(SCHEMA):
            raise ValueError("the schema is not that of a recording")

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, parameters).fetchall()

    def _read_row(self, table: str, index: int) -> Sequence[Any]:
        """Return the columns after the id: JSON text, and then blobs."""
        _, text, *blobs = self._query(f"SELECT * FROM {table} WHERE id = ?", index)[0]
        return [msgspec.convert(text, str), *(msgspec.convert(blob, bytes) for blob in blobs)]

    def _read_uncached_node(self, index: int) -> tuple[EncodedCrop, Nodes]:
        return restore_node(NodeRow(*self._read_row("nodes", index)))

    @contextlib.contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        try:
            yield
        except _NewerFormatError:
            message = f"{self.path} comes from a newer Minuteface. Upgrade to open it."
            raise InputError(message) from None
        except (sqlite3.Error, zipfile.BadZipFile, zlib.error, msgspec.DecodeError) as error:
            raise InputError(
                f"{self.path} is damaged or is no recording. Save it again."
            ) from error
        except CORRUPT_FILE_ERRORS as error:  # from inconsistent content, or from a bug
            raise InputError(
                f"{self.path} could not be loaded ({type(error).__name__}: {error}). Save it again."
            ) from error


class _NewerFormatError(Exception):
    pass


def _convert_archive(path: Path) -> sqlite3.Connection:
    rows = read_archive(path)
    with create_database(":memory:") as connection:
        for index, config in enumerate(rows.run_configs):
            insert_row(connection, "run_configs", index, config)
        for index, node_row in enumerate(rows.nodes):
            insert_row(connection, "nodes", index, *node_row)
        for index, frame_row in enumerate(rows.frames):
            insert_row(connection, "frames", index, *frame_row)
    return connection
