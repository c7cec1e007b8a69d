"""Writing a recording file, a frame at a time."""

import contextlib
import sqlite3
import weakref
from collections.abc import Iterable
from pathlib import Path

from recognition.errors import InputError
from recognition.inspection.anonymization import Anonymizer
from recognition.inspection.ground_truth import (
    GroundTruth,
    Identity,
    TrackKey,
)
from recognition.inspection.recording_database import (
    add_recording_suffix,
    connect_database,
    copy_database,
    create_database,
    insert_row,
    translate_write_errors,
    write_label,
)
from recognition.inspection.recording_format import (
    encode_json,
    serialize_frame,
    serialize_node,
)
from recognition.inspection.timeline import EncodedCrop, FrameRecord, RunConfig
from recognition.serialization import to_stored


class RecordingWriter:
    """Appends frames and labels to a recording. Each call is one transaction."""

    def __init__(self, path: Path | None, is_anonymous: bool = False) -> None:
        """Write to `path`, which the first frame replaces, or with None to a temporary database.

        If `is_anonymous`, people are numbered instead of named.
        """
        self.path = path and add_recording_suffix(path)
        self.frame_count = 0
        self._anonymizer = Anonymizer() if is_anonymous else None
        self._run_configs: list[RunConfig] = []
        self._node_count = 0
        self._node_indices: weakref.WeakKeyDictionary[EncodedCrop, int]
        self._node_indices = weakref.WeakKeyDictionary()
        self._connection = create_database("")
        self._close_connection = weakref.finalize(self, self._connection.close)

    def append(self, record: FrameRecord) -> None:
        """Store `record`. Raises `InputError` if that fails; the earlier frames then remain."""
        if self._anonymizer:
            record = self._anonymizer.anonymize_record(record)
        run_configs = self._run_configs
        node_indices: dict[EncodedCrop, int] = {}
        node_count = self._node_count
        with translate_write_errors(self.path), self._connection as connection:
            if record.run_config not in run_configs:
                config_json = encode_json(to_stored(record.run_config))
                insert_row(connection, "run_configs", len(run_configs), config_json)
                run_configs = [*run_configs, record.run_config]
            for face in record.faces:
                if crop := record.crops.get(face.track):
                    node_indices[crop] = self._node_indices.get(crop, node_count)
                    if node_indices[crop] == node_count:
                        insert_row(
                            connection, "nodes", node_count, *serialize_node(crop, face.node)
                        )
                        node_count += 1
            index_by_track = {
                track: node_indices[crop]
                for track, crop in record.crops.items()
                if crop in node_indices
            }
            row = serialize_frame(record, index_by_track, run_configs.index(record.run_config))
            insert_row(connection, "frames", self.frame_count, *row)
        self._run_configs = run_configs
        self._node_indices.update(node_indices)
        self._node_count = node_count
        self.frame_count += 1
        if self.path and self.frame_count == 1:
            self._move_to_file(self.path)

    def set_ground_truth(self, key: TrackKey, label: Identity | None) -> None:
        """Store `label` for the track `key`, or with None remove its label."""
        if label and self._anonymizer:
            label = self._anonymizer.anonymize_identity(label)
        with translate_write_errors(self.path):
            write_label(self._connection, key, label)

    def save(self, path: Path) -> Path:
        """Write a copy of the recording so far, and return `path` with `RECORDING_SUFFIX`.

        Raises `InputError` if there is no frame.
        """
        if not self.frame_count:
            raise InputError("There is no picture to record, so no recording was written.")
        path = add_recording_suffix(path)
        if not (self.path and self.path.resolve() == path.resolve()):
            copy_database(self._connection, path)
        return path

    def close(self) -> None:
        """Release the file."""
        # Without its log the recording is one file, which also opens on a read-only disk. If a
        # reader prevents this, SQLite removes the log when that reader closes.
        with contextlib.suppress(sqlite3.Error):
            self._connection.execute("PRAGMA busy_timeout = 0")
            self._connection.execute("PRAGMA journal_mode = DELETE")
        self._close_connection()

    def _move_to_file(self, path: Path) -> None:
        try:
            copy_database(self._connection, path)
        except InputError:
            self.frame_count = 0
            raise
        self._close_connection()
        with translate_write_errors(path):
            self._connection = connect_database(path)
            self._close_connection = weakref.finalize(self, self._connection.close)
            # A commit then survives a crash of the program without waiting for the disk, and a
            # power failure loses only the last seconds.
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.execute("PRAGMA synchronous = NORMAL")


def save_recording(
    records: Iterable[FrameRecord],
    path: Path,
    ground_truth: GroundTruth | None = None,
    is_anonymous: bool = False,
) -> Path:
    """Write `records` and their `ground_truth` atomically. Return `path` with `RECORDING_SUFFIX`.

    Raises `InputError` if `records` is empty or the file cannot be written.
    """
    with contextlib.closing(RecordingWriter(None, is_anonymous)) as writer:
        keys: set[TrackKey] = set()
        for record in records:
            writer.append(record)
            keys.update(record.decisions)
        for key, label in (ground_truth or {}).items():
            if key in keys:
                writer.set_ground_truth(key, label)
        return writer.save(path)
