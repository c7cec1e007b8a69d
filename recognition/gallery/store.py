"""The persistent gallery: people, their samples and encounters, settings and the undo history."""

import contextlib
import difflib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from recognition.errors import InputError, StoreError
from recognition.gallery.database import Database
from recognition.gallery.edits import Edit
from recognition.gallery.people_reader import read_people
from recognition.gallery.settings import Settings
from recognition.gallery.undo import (
    DELETION_ACTION,
    clear_redo_stack,
    delete_people,
    delete_rows,
    find_next_step,
    is_empty_edit,
    prune_undo_stack,
    toggle_step,
)
from recognition.media.files import GALLERY_FILENAME, get_model_pack_directory
from recognition.people import (
    Details,
    Person,
    Sample,
    SampleKind,
    VoiceSample,
    clean_name,
    fold_case,
)
from recognition.serialization import from_stored, get_stored_keys
from recognition.values import to_int


class StoredSample(NamedTuple):
    """The row of a face or voice sample, which may be visible or in the undo or redo history."""

    id: int
    person_id: str
    kind: SampleKind
    is_removed: bool
    created: str  # equal for all samples of one edit


class Store:
    """The gallery's database. Each edit is one transaction, and processes may share the file.

    Methods raise `StoreError` if the file is corrupt, locked or not writable.
    """

    def __init__(
        self, data_directory: Path | None, engine_data_directory: Path | None = None
    ) -> None:
        """Open the store in `data_directory`, or an in-memory store if it is None.

        An in-memory store uses the engines installed in `engine_data_directory`, if given.
        """
        self.data_directory = data_directory
        self.packs_directory = get_model_pack_directory(data_directory or engine_data_directory)
        self.database = Database(data_directory / GALLERY_FILENAME if data_directory else None)
        self._people_by_id: dict[str, Person] = {}
        self._write_count = 0
        self._external_version: object = None

    def get_version(self) -> object:
        """Return a value that differs after any change, by this process or another.

        It does not wait for another writer, so recognition continues during a large import.
        """
        if self._external_version is None or not self.database.is_locked():
            self._external_version = self.database.get_external_version()
        return self._write_count, self._external_version

    def list_people(self) -> list[Person]:
        """Return all people in enrollment order. Only those with a new revision are read again."""
        with self.database.transaction() as connection:
            revisions = connection.execute(
                "SELECT people.id, revision FROM people JOIN details ON people.id = person"
                " WHERE removed IS NULL ORDER BY position"
            ).fetchall()
            cached = self._people_by_id
            stale_ids = [
                person_id
                for person_id, revision in revisions
                if person_id not in cached or cached[person_id].revision != revision
            ]
            with self._translate_decode_errors():
                reloaded = read_people(connection, stale_ids)
            cached = cached | {person.id: person for person in reloaded}
            self._people_by_id = {person_id: cached[person_id] for person_id, _ in revisions}
        return list(self._people_by_id.values())

    def find_people_by_name(self, name: str) -> list[Person]:
        """Return the people called `name`, ignoring case. Only version 0.1 could store several."""
        with self.database.transaction() as connection, self._translate_decode_errors():
            rows = connection.execute(
                "SELECT person FROM details WHERE caseless_name = ? AND removed IS NULL",
                [fold_case(name)],
            )
            person_ids = [person_id for (person_id,) in rows]
            return read_people(connection, person_ids) if person_ids else []

    def find_person(self, name: str) -> Person | None:
        """Return the person called `name`, or None. Case matters only to resolve an ambiguity.

        Raises `InputError` if `name` remains ambiguous.
        """
        matches = self.find_people_by_name(name)
        matches = [person for person in matches if person.name == name] or matches
        if len(matches) > 1:
            choices = " or ".join(sorted(person.name for person in matches))
            raise InputError(f"{name} could be {choices}. Type the name exactly.")
        return matches[0] if matches else None

    def _find_undone_person(self, name: str) -> Person | None:
        """Return the person called `name` whose enrollment is on the redo stack, or None."""
        with self.database.transaction() as connection:
            row = connection.execute(
                "SELECT person, name FROM details WHERE caseless_name = ? AND person NOT IN"
                " (SELECT person FROM details"
                "  WHERE added IS NULL OR added IN (SELECT id FROM edits WHERE NOT undone))",
                [fold_case(name)],
            ).fetchone()
        return Person(row[0], row[1], Details()) if row else None

    def get_canonical_name(self, name: str) -> str:
        """Return the stored spelling of `name` or, if it is new, its normalized form."""
        name = clean_name(name)
        person = self.find_person(name)
        return person.name if person else name

    def get_person(self, name: str, include_undone: bool = False) -> Person:
        """Return the person called `name`; `include_undone` also searches undone enrollments.

        Raises `InputError`, which suggests the most similar name, if there is no such person.
        """
        name = clean_name(name)
        if person := self.find_person(name):
            return person
        if include_undone and (person := self._find_undone_person(name)):
            return person
        names = {person.name.casefold(): person.name for person in self.list_people()}
        matches = difflib.get_close_matches(name.casefold(), names, n=1)
        hint = f"Did you mean {names[matches[0]]}?" if matches else "See `minuteface people list`."
        raise InputError(f"Nobody is called {name}. {hint}")

    @contextlib.contextmanager
    def edit(self, action: str) -> Iterator[Edit]:
        """Open one undoable edit. `action` is a noun such as "enrollment", and contains no name."""
        with self._open_write_transaction() as connection:
            connection.execute("SAVEPOINT edit")
            clear_redo_stack(connection)
            edit = Edit(connection, action)
            yield edit
            if is_empty_edit(connection, edit.id):  # record no step, and keep the redo stack
                connection.execute("ROLLBACK TO edit")
            prune_undo_stack(connection)

    def update_person(
        self, name: str, new_name: str | None = None, details: Details | None = None
    ) -> None:
        """Set `new_name` and `details` of the person called `name`. None keeps a value."""
        person = self.get_person(name)
        new_name = person.name if new_name is None else clean_name(new_name)
        details = person.details if details is None else details
        if not isinstance(details, Details):
            raise InputError(f"The details must be a Details, not {details!r}.")
        if (new_name, details) != (person.name, person.details):
            action = "renaming" if details == person.details else "change of details"
            with self.edit(action) as edit:
                edit.update_person(person.id, new_name, details)

    def rename_person(self, name: str, new_name: str) -> None:
        """Change `name` to `new_name`, in one undoable edit."""
        self.update_person(name, new_name)

    def set_details(self, name: str, details: Details) -> None:
        """Replace the `details` of the person called `name`, in one undoable edit."""
        self.update_person(name, details=details)

    def remove_sample(self, name: str, sample_id: int) -> None:
        """Remove a face sample. Raises `InputError` if it is the person's last sample."""
        person = self.get_person(name)
        sample_id = to_int(sample_id, "sample_id")
        _require_removable(sample_id, person.samples, person)
        with self.edit("removal of a sample") as edit:
            edit.remove_samples(person.id, [sample_id])

    def remove_voice(self, name: str, voice_id: int) -> None:
        """Remove a voice sample. Raises `InputError` if it is the person's last sample."""
        person = self.get_person(name)
        voice_id = to_int(voice_id, "voice_id")
        _require_removable(voice_id, person.voices, person)
        with self.edit("removal of a voice sample") as edit:
            edit.remove_voices(person.id, [voice_id])

    def list_stored_faces(self) -> list[StoredSample]:
        """Return all face samples, including hidden ones."""
        return self._list_stored_samples("samples", kind_expression="kind")

    def list_stored_voices(self) -> list[StoredSample]:
        """Return all voice samples, including hidden ones."""
        return self._list_stored_samples("voices", kind_expression="'enrolled'")

    def _list_stored_samples(self, table: str, kind_expression: str) -> list[StoredSample]:
        columns = f"id, person, {kind_expression}, removed IS NOT NULL, created"
        with self.database.transaction() as connection:
            rows = connection.execute(f"SELECT {columns} FROM {table} ORDER BY id")
            return list(map(StoredSample._make, rows))

    def delete_person(
        self, person_id: str, sample_ids: Collection[int] = (), voice_ids: Collection[int] = ()
    ) -> None:
        """Permanently delete a person, and `sample_ids` and `voice_ids` of other people."""
        with self._open_write_transaction() as connection:
            delete_rows(connection, "samples", sample_ids)
            delete_rows(connection, "voices", voice_ids)
            delete_people(connection, {person_id})
        self._people_by_id.pop(person_id, None)

    def delete_all_people(self) -> None:
        """Permanently delete all people and logged visits. The settings are kept."""
        with self._open_write_transaction() as connection:
            rows = connection.execute("SELECT id FROM people").fetchall()
            delete_people(connection, {person_id for (person_id,) in rows})
            connection.execute("DELETE FROM visits")
        self._people_by_id = {}

    def get_undo_label(self) -> str | None:
        """Return the label of the edit that `undo` would revert, or None."""
        return self._get_step_label(is_undone=False)

    def get_redo_label(self) -> str | None:
        """Return the label of the edit that `redo` would reapply, or None."""
        return self._get_step_label(is_undone=True)

    def redo(self) -> str:
        """Reapply the last undone edit, and return its label. Raises `InputError` if none."""
        return self._toggle_next_step(is_undone=True)

    def undo(self) -> str:
        """Revert the last edit, and return its label.

        Raises `InputError` if there is none, or if it is a deletion.
        """
        label = self._toggle_next_step(is_undone=False)
        if label == DELETION_ACTION:
            previous_label = self.get_undo_label()
            raise InputError(
                "The last change deleted a person, which cannot be undone."
                + (f" Undo again to revert the {previous_label}." if previous_label else "")
            )
        return label

    def read_crop(self, sample_id: int) -> tuple[bytes, bytes]:
        """Return the PNG and the serialized landmarks of a face sample."""
        with self.database.transaction() as connection:
            query = "SELECT CAST(png AS BLOB), CAST(landmarks AS BLOB) FROM crops WHERE sample = ?"
            row = connection.execute(query, [to_int(sample_id, "sample_id")]).fetchone()
        if row is None:
            raise InputError("That sample has just been deleted.")
        return row[0], row[1]

    def read_voice(self, voice_id: int) -> bytes:
        """Return the serialized utterance of a voice sample."""
        with self.database.transaction() as connection:
            query = "SELECT CAST(features AS BLOB) FROM voices WHERE id = ?"
            row = connection.execute(query, [voice_id]).fetchone()
        if row is None:
            raise InputError("That voice sample has just been deleted.")
        return row[0]

    def read_embeddings(
        self, sample_ids: Collection[int], model_pack_id: str
    ) -> dict[int, tuple[bytes, bool]]:
        """Return (embedding, is_defective) by id, for the samples cached for `model_pack_id`."""
        with self.database.transaction() as connection:
            rows = connection.execute(
                "SELECT sample, vector, flawed FROM embeddings"
                " WHERE pack = ? AND sample IN (SELECT value FROM json_each(?))",
                [model_pack_id, json.dumps(list(sample_ids))],
            )
            return {
                sample_id: (embedding, bool(is_defective))
                for sample_id, embedding, is_defective in rows
            }

    def save_embeddings(self, rows: Mapping[int, tuple[bytes, bool]], model_pack_id: str) -> None:
        """Save `rows` in the format of `read_embeddings`. They are a cache, so this is no edit."""
        with self.database.transaction(write=True) as connection:
            connection.executemany(
                "INSERT OR REPLACE INTO embeddings SELECT id, ?, ?, ? FROM samples WHERE id = ?",
                [(model_pack_id, *row, sample_id) for sample_id, row in rows.items()],
            )

    def read_settings(self) -> Settings:
        """Return the stored settings, with defaults for the other fields."""
        with self.database.transaction() as connection, self._translate_decode_errors():
            rows = connection.execute("SELECT key, value FROM settings WHERE removed IS NULL")
            return from_stored(Settings, {key: _decode_json(value) for key, value in rows})

    def configure(self, **changes: Any) -> Settings:
        """Apply `changes` to the settings in one undoable edit, and return the new settings.

        Only changed fields are written, so another process's change of another field is kept.
        """
        old_settings = self.read_settings()
        new_settings = old_settings.with_changes(**changes)
        if differences := new_settings.find_differences(old_settings):
            action = "switch of engine" if set(differences) == {"pack"} else "change of settings"
            with self.edit(action) as edit:
                edit.set_settings(differences)
        return new_settings

    def initialize_settings(self, **values: object) -> None:
        """Write the initial settings of a new gallery, without an undo step."""
        keys = get_stored_keys(Settings)
        with self._open_write_transaction() as connection:
            connection.executemany(
                "INSERT INTO settings (key, value) VALUES (?, ?)",
                [(keys[name], json.dumps(value)) for name, value in values.items()],
            )

    def list_reachable_packs(self) -> set[str | None]:
        """Return the values of the setting `pack`, including those in the undo and redo history."""
        with self.database.transaction() as connection, self._translate_decode_errors():
            rows = connection.execute("SELECT value FROM settings WHERE key = 'pack'")
            return {_decode_json(value) for (value,) in rows}

    def replace_pack_filename(self, old_filename: str, new_filename: str) -> None:
        """Update the setting `pack` and its history after a file has moved. This is no edit."""
        with self._open_write_transaction() as connection:
            connection.execute(
                "UPDATE settings SET value = ? WHERE key = 'pack' AND value = ?",
                [json.dumps(new_filename), json.dumps(old_filename)],
            )

    def check_integrity(self) -> None:
        """Read the whole file, and raise `StoreError` if it is corrupt."""
        with self.database.transaction() as connection:
            result = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
        if result != "ok":
            raise StoreError(self.database.format_corruption_error(result.splitlines()[-1]))

    def close(self) -> None:
        """Release the file."""
        self.database.close()

    def _get_step_label(self, is_undone: bool) -> str | None:
        with self.database.transaction() as connection:
            step = find_next_step(connection, is_undone)
        return step.label if step else None

    def _toggle_next_step(self, is_undone: bool) -> str:
        if self._get_step_label(is_undone):  # checked first, because a write creates the file
            with self._open_write_transaction() as connection:
                if step := find_next_step(connection, is_undone):
                    toggle_step(connection, step)
                    return step.label
        raise InputError(f"There is nothing to {'redo' if is_undone else 'undo'}.")

    @contextlib.contextmanager
    def _open_write_transaction(self) -> Iterator[Any]:
        with self.database.transaction(write=True) as connection:
            yield connection
        self._write_count += 1

    @contextlib.contextmanager
    def _translate_decode_errors(self) -> Iterator[None]:
        try:
            yield
        except (msgspec.DecodeError, InputError) as error:  # other errors are not the file's
            message = self.database.format_corruption_error("a record is unreadable")
            raise StoreError(message) from error


def _decode_json(value: object) -> Any:
    return msgspec.json.decode(msgspec.convert(value, str))


def _require_removable(
    sample_id: int, samples: Sequence[Sample | VoiceSample], person: Person
) -> None:
    matches = [sample for sample in samples if sample.id == sample_id]
    if not matches:
        raise InputError(f"{person.name} has no such sample.")
    if matches == [*person.face_samples, *person.voices]:
        raise InputError(f"This is {person.name}'s last sample. Delete the person instead.")
