"""Export of the gallery to a zip file."""

import json
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from recognition.errors import InputError
from recognition.gallery.archive_format import (
    FORMAT_VERSION,
    INDEX_FILENAME,
)
from recognition.gallery.store import Store
from recognition.media.files import open_atomic
from recognition.people import (
    Person,
)
from recognition.serialization import to_stored


def export_gallery(store: Store, path: Path) -> int:
    """Write all people and the settings to `path` atomically, and return the number of people.

    Raises `InputError` if nobody is enrolled.
    """
    if not store.list_people():  # it could overwrite a backup that the user meant to import
        raise InputError("Nobody is enrolled, so there is nothing to export.")
    with open_atomic(path) as file, store.database.transaction(), ZipFile(file, "w") as archive:
        entries = [_write_person(store, person, archive) for person in store.list_people()]
        settings = to_stored(store.read_settings())
        index = {"format": FORMAT_VERSION, "people": entries, "settings": settings}
        archive.writestr(INDEX_FILENAME, json.dumps(index), ZIP_DEFLATED)
    return len(entries)


def _write_person(store: Store, person: Person, archive: ZipFile) -> dict[str, Any]:
    """Write the samples of `person` to `archive`, and return their entry for the index."""
    for sample in person.samples:
        png, landmarks = store.read_crop(sample.id)
        archive.writestr(f"samples/{sample.id}.png", png)
        archive.writestr(f"samples/{sample.id}.landmarks", landmarks)
    for voice in person.voices:
        archive.writestr(f"voices/{voice.id}.frames", store.read_voice(voice.id))
    return {
        "id": person.id,
        "voices": [{"id": voice.id, "created": str(voice.created)} for voice in person.voices],
        "name": person.name,
        "details": to_stored(person.details),
        "samples": [
            {
                "id": sample.id,
                "kind": sample.kind,
                "yaw": sample.yaw,
                "pitch": sample.pitch,
                "created": str(sample.created),
            }
            for sample in person.samples
        ],
        "encounters": [
            {
                "cues": encounter.cues.to_json(),
                "face_scores": encounter.face_scores,
                "created": str(encounter.created),
                "order": encounter.order,
            }
            for encounter in person.encounters
        ],
    }
