"""The row changes that one undoable edit consists of."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from sqlite3 import Connection

from recognition.errors import InputError
from recognition.gallery.database import PERSON_TABLES
from recognition.gallery.settings import Settings
from recognition.people import Details, Encounter, SampleKind, clean_name, fold_case
from recognition.serialization import get_stored_keys


@dataclass(frozen=True, slots=True)
class NewSample:
    """A serialized face sample: crop, landmarks, pose and, optionally, embedding."""

    kind: SampleKind
    yaw: float
    pitch: float
    png: bytes
    landmarks: bytes  # (468, 3) little-endian float32
    model_pack_id: str = ""  # of the pack that computed `embedding`; if empty, loading computes it
    embedding: bytes = b""
    is_defective: bool = False
    created: datetime = field(default_factory=datetime.now)  # equal for all samples of one edit


class Edit:
    """One undoable edit, valid only inside `Store.edit`.

    A method that takes a `person_id` raises `InputError` if that person has been deleted.
    """

    def __init__(self, connection: Connection, action: str) -> None:
        self._execute = connection.execute
        cursor = self._execute("INSERT INTO edits (action) VALUES (?)", [action])
        self.id = int(cursor.lastrowid or 0)

    def add_person(self, name: str, details: Details) -> str:
        """Add a person without samples, and return their id."""
        person_id = os.urandom(8).hex()
        self._execute(
            "INSERT INTO people SELECT ?, coalesce(max(position), 0) + 1, '', NULL FROM people",
            [person_id],
        )
        self.update_person(person_id, name, details)
        return person_id

    def update_person(self, person_id: str, name: str, details: Details) -> None:
        """Set a person's `name` and `details`. Raises `InputError` if `name` is in use."""
        name = clean_name(name)
        names_by_id = dict(
            self._execute(
                "SELECT person, name FROM details WHERE caseless_name = ? AND removed IS NULL",
                [fold_case(name)],
            )
        )
        # An older gallery can hold names that differ only in case. They remain valid.
        if names_by_id.pop(person_id, None) != name and names_by_id:
            existing_name = min(names_by_id.values())
            raise InputError(f"Someone is already called {existing_name}. Choose another name.")
        self._execute(
            "UPDATE details SET removed = ? WHERE person = ? AND removed IS NULL",
            [self.id, person_id],
        )
        self._insert_row(
            "details",
            person_id,
            name=name,
            caseless_name=fold_case(name),
            gender=details.gender,
            birth_year=details.birth_year,
            height=details.height,
            usual_slots=json.dumps(details.usual_slots),
        )

    def set_settings(self, values: Mapping[str, object]) -> None:
        """Replace the stored settings in `values`, which is keyed by `Settings` field name."""
        for name, value in values.items():
            key = get_stored_keys(Settings)[name]
            self._execute(
                "UPDATE settings SET removed = ? WHERE key = ? AND removed IS NULL", [self.id, key]
            )
            self._execute(
                "INSERT INTO settings (key, value, added) VALUES (?, ?, ?)",
                [key, json.dumps(value), self.id],
            )

    def add_sample(self, person_id: str, sample: NewSample) -> None:
        """Store a face `sample` of a person."""
        sample_id = self._insert_row(
            "samples",
            person_id,
            kind=sample.kind,
            from_camera=0,  # unused; SQLite before 3.35 cannot drop a column
            yaw=sample.yaw,
            pitch=sample.pitch,
            created=sample.created.isoformat(),
        )
        self._execute(
            "INSERT INTO crops VALUES (?, ?, ?)", [sample_id, sample.png, sample.landmarks]
        )
        self._execute(
            "INSERT INTO embeddings VALUES (?, ?, ?, ?)",
            [sample_id, sample.model_pack_id, sample.embedding, sample.is_defective],
        )

    def add_voice(self, person_id: str, features: bytes, seconds: float, created: datetime) -> None:
        """Store a voice sample: the serialized `features` of `seconds` of speech."""
        self._insert_row(
            "voices", person_id, features=features, seconds=seconds, created=created.isoformat()
        )

    def remove_voices(self, person_id: str, voice_ids: Iterable[int]) -> None:
        """Hide the person's voice samples with `voice_ids`."""
        self._hide_rows("voices", person_id, voice_ids)

    def add_encounter(self, person_id: str, encounter: Encounter) -> None:
        """Store an `encounter` with a person, including its face scores against other people."""
        encounter_id = self._insert_row(
            "encounters",
            person_id,
            cues=encounter.cues.to_json(),
            created=encounter.created.isoformat(timespec="seconds"),
        )
        for scored_id, score in encounter.face_scores.items():
            self._execute(
                "INSERT INTO face_scores SELECT ?, id, ? FROM people WHERE id = ?",
                [encounter_id, score, scored_id],
            )

    def mark_merged(self, source_id: str, target_id: str) -> None:
        """Hide person `source_id`. Deleting `target_id` then cascades to the hidden rows."""
        self._update_revision(source_id)
        self._execute("UPDATE people SET merged_into = ? WHERE id = ?", [target_id, source_id])
        for table in PERSON_TABLES:
            self._execute(
                f"UPDATE {table} SET removed = ? WHERE person = ? AND removed IS NULL",
                [self.id, source_id],
            )

    def remove_samples(self, person_id: str, sample_ids: Iterable[int]) -> None:
        """Hide the person's face samples with `sample_ids`."""
        self._hide_rows("samples", person_id, sample_ids)

    def remove_encounters(self, person_id: str, orders: Iterable[int]) -> None:
        """Hide the person's encounters whose `order` is in `orders`."""
        self._hide_rows("encounters", person_id, orders)

    def _insert_row(self, table: str, person_id: str, **values: object) -> int | None:
        self._update_revision(person_id)
        values |= {"person": person_id, "added": self.id}
        placeholders = ", ".join("?" * len(values))
        statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({placeholders})"
        return self._execute(statement, list(values.values())).lastrowid

    def _hide_rows(self, table: str, person_id: str, row_ids: Iterable[int]) -> None:
        self._update_revision(person_id)
        for row_id in row_ids:
            self._execute(
                f"UPDATE {table} SET removed = ? WHERE id = ? AND person = ? AND removed IS NULL",
                [self.id, row_id, person_id],
            )

    def _update_revision(self, person_id: str) -> None:
        statement = "UPDATE people SET revision = hex(randomblob(8)) WHERE id = ?"
        if not self._execute(statement, [person_id]).rowcount:
            raise InputError("That person has just been deleted. Nothing was changed.")
