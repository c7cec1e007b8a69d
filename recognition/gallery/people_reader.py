"""Reading the rows of people, with their samples and encounters, into `Person` values."""

import json
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from sqlite3 import Connection
from typing import Any

import msgspec

from recognition.people import (
    Cues,
    Details,
    Encounter,
    Person,
    Sample,
    SampleKind,
    VoiceSample,
)

_VISIBLE_AND_REQUESTED = "removed IS NULL AND person IN (SELECT value FROM json_each(?))"


def read_people(connection: Connection, person_ids: Collection[str]) -> list[Person]:
    """Read the visible rows of `person_ids`. Raises `DecodeError` for a malformed row."""

    def fetch_rows(query: str, row_type: Any) -> Any:
        """Validate the rows against `row_type`, because SQLite does not enforce column types."""
        rows = connection.execute(query, [json.dumps(list(person_ids))]).fetchall()
        return msgspec.convert(rows, list[row_type])

    samples = defaultdict(list)
    for person_id, sample_id, kind, yaw, pitch, created in fetch_rows(
        "SELECT person, id, kind, yaw, pitch, created FROM samples"
        f" WHERE {_VISIBLE_AND_REQUESTED} ORDER BY id",
        tuple[str, int, SampleKind, float, float, datetime],
    ):
        samples[person_id].append(Sample(sample_id, kind, yaw, pitch, created))

    encounters = defaultdict(list)
    for person_id, order, cues_json, created, scores_json in fetch_rows(
        "SELECT person, id, cues, created, (SELECT json_group_object(person, score)"
        " FROM face_scores WHERE encounter = id) FROM encounters"
        f" WHERE {_VISIBLE_AND_REQUESTED} ORDER BY id",
        tuple[str, int, str, datetime, str],
    ):
        scores = msgspec.json.decode(scores_json, type=dict[str, float])
        encounters[person_id].append(Encounter(Cues.from_json(cues_json), scores, created, order))

    voices = defaultdict(list)
    for person_id, voice_id, seconds, created in fetch_rows(
        "SELECT person, id, seconds, created FROM voices"
        f" WHERE {_VISIBLE_AND_REQUESTED} ORDER BY id",
        tuple[str, int, float, datetime],
    ):
        voices[person_id].append(VoiceSample(voice_id, seconds, created))

    people = []
    for person_id, name, gender, birth_year, height, slots_json, revision in fetch_rows(
        "SELECT person, name, gender, birth_year, height, usual_slots, revision"
        f" FROM details JOIN people ON people.id = person WHERE {_VISIBLE_AND_REQUESTED}",
        tuple[str, str, str | None, int | None, float | None, str, str],
    ):
        slots = msgspec.json.decode(slots_json, type=tuple[int, ...])
        person = Person(
            id=person_id,
            name=name,
            details=Details(gender, birth_year, height, slots),
            samples=tuple(samples[person_id]),
            encounters=tuple(encounters[person_id]),
            revision=revision,
            voices=tuple(voices[person_id]),
        )
        people.append(person)
    return people
