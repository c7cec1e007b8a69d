"""The index of a gallery export, which is a zip file."""

from typing import Annotated, Any, NotRequired, TypedDict

import msgspec

from recognition.gallery.speaker_selection import MAX_VOICE_SAMPLES
from recognition.gallery.updates import MAX_ENCOUNTERS, MAX_FACE_SAMPLES
from recognition.people import (
    SampleKind,
)

FORMAT_VERSION = 2
INDEX_FILENAME = "gallery.json"


# The attribute names of these TypedDicts are the keys in `gallery.json`.
class VoiceEntry(TypedDict):
    id: int
    created: str


class SampleEntry(VoiceEntry):
    kind: SampleKind


class EncounterEntry(TypedDict):
    cues: str
    face_scores: dict[str, float]
    created: str
    order: int


class PersonEntry(TypedDict):
    id: str
    name: str
    details: dict[str, Any]  # a stored `Details`
    samples: Annotated[list[SampleEntry], msgspec.Meta(max_length=sum(MAX_FACE_SAMPLES.values()))]
    voices: Annotated[list[VoiceEntry], msgspec.Meta(max_length=MAX_VOICE_SAMPLES)]
    encounters: Annotated[list[EncounterEntry], msgspec.Meta(max_length=MAX_ENCOUNTERS)]


class ArchiveIndex(TypedDict):
    """The keys that are read from `gallery.json`. Format 1 has no `settings`."""

    people: list[PersonEntry]
    settings: NotRequired[dict[str, Any]]  # a stored `Settings`
