"""Import of a gallery export, as untrusted input."""

import io
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from zipfile import ZipFile

import msgspec
import numpy as np
from PIL import Image as Pillow

from recognition.config import SpeechConfig
from recognition.errors import CORRUPT_FILE_ERRORS, InputError
from recognition.faces.alignment import CROP_SIZE
from recognition.gallery.archive_format import (
    FORMAT_VERSION,
    INDEX_FILENAME,
    ArchiveIndex,
    EncounterEntry,
    PersonEntry,
    SampleEntry,
)
from recognition.gallery.edits import Edit, NewSample
from recognition.gallery.engine_manager import list_installed_engines, load_active_model_pack
from recognition.gallery.gallery import analyze_crop, load_embeddings
from recognition.gallery.matching import matches_template
from recognition.gallery.repairs import drop_former_defaults
from recognition.gallery.serialization import deserialize_array, deserialize_crop, serialize_array
from recognition.gallery.settings import PRESET_FIELDS, Settings
from recognition.gallery.speaker_selection import MAX_VOICE_SAMPLES
from recognition.gallery.speakers import SpeakerGallery
from recognition.gallery.store import Store
from recognition.gallery.updates import MAX_ENCOUNTERS, MAX_FACE_SAMPLES
from recognition.media.damage import format_load_failure
from recognition.media.files import decode_versioned_json
from recognition.parallel import map_threads
from recognition.people import (
    Cues,
    Details,
    Encounter,
    Person,
    Sample,
    SampleKind,
    clean_name,
)
from recognition.progress import Progress, ignore_progress, track_progress
from recognition.serialization import from_stored
from recognition.voice.utterance import Utterance

MAX_UNCOMPRESSED_BYTES = 16 * 2**30  # about 25 samples each for 10,000 people
_MAX_INDEX_BYTES = 2**27
_MAX_SAMPLE_BYTES = 2**18

type _Voices = dict[bytes, str]  # serialized utterances, each with its creation timestamp


@dataclass(frozen=True, slots=True)
class ImportReport:
    """The result of an import."""

    names: list[str]  # of the people who were added or updated
    notes: list[str]  # messages on which of the export's settings were restored
    has_unapplied_settings: bool  # the export's settings differ from the current ones


def import_gallery(
    store: Store, path: Path, settings: bool | None = None, progress: Progress = ignore_progress
) -> ImportReport:
    """Add the people of the export at `path`, in one undoable edit.

    A person who is already enrolled gains only the missing data. A different person with an
    existing name gets a numeric suffix. `settings` is whether to restore the export's settings;
    None restores them only in a gallery with no people and default settings. Custom cues are
    always imported; of two with one name, the gallery's declaration stays.

    Raises `InputError`, and imports nothing, if the file is unreadable, corrupt or too large.
    """
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                raise InputError(f"{path} unpacks to more than {MAX_UNCOMPRESSED_BYTES >> 30} GB.")
            index_json = _read_member(archive, INDEX_FILENAME, _MAX_INDEX_BYTES)
            index = decode_versioned_json(index_json, ArchiveIndex, FORMAT_VERSION, path)
            samples = _prepare_samples(index["people"], archive, store, progress)
            with store.edit("import") as edit:
                current = store.read_settings()
                if settings is None:
                    is_default = current == Settings(custom_cues=current.custom_cues)
                    settings = not store.list_people() and is_default
                exported = _parse_settings(index["settings"]) if "settings" in index else None
                if exported:  # the encounters' values need their declarations, so these always come
                    custom_cues = {**exported.custom_cues, **current.custom_cues}
                    merged = replace(current, custom_cues=custom_cues)
                    edit.set_settings(merged.find_differences(current))
                    current = merged
                    exported = replace(exported, custom_cues=custom_cues)
                changes, notes = _select_restorable_settings(exported, current, store)
                names = _import_people(index["people"], archive, samples, store, edit)
                if not settings:
                    return ImportReport(names, notes=[], has_unapplied_settings=bool(changes))
                edit.set_settings(changes)
                if restored := ", ".join(changes).replace("pack", "engine").replace("_", " "):
                    notes.insert(0, f"Settings restored: {restored}.")
                return ImportReport(names, notes, has_unapplied_settings=False)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except CORRUPT_FILE_ERRORS as error:
        failure = format_load_failure(path, error, "gallery export")
        raise InputError(f"{path} {failure}. Nothing was imported: export it again.") from error


def _parse_settings(stored: Mapping[str, Any]) -> Settings:
    settings = from_stored(Settings, stored)
    has_former_defaults = "custom_cues" not in stored  # that key came with the present defaults
    if has_former_defaults and settings.preset == "default":
        return replace(settings, weights=drop_former_defaults(settings.weights))
    return settings


def _select_restorable_settings(
    exported: Settings | None, current: Settings, store: Store
) -> tuple[dict[str, Any], list[str]]:
    """Return the `exported` fields that differ and are safe to restore, and notes on the others."""
    if exported is None:
        return {}, []
    notes = []
    if exported.warning and exported.preset != current.preset:
        notes.append(f"{exported.warning} It was not restored, nor its weights and threshold.")
        exported = replace(exported, **{key: getattr(current, key) for key in PRESET_FIELDS})
    if exported.pack not in (current.pack, *list_installed_engines(store.packs_directory).values()):
        notes.append("The export's engine is not installed here, so the engine is unchanged.")
        exported = replace(exported, pack=current.pack)
    exported = replace(exported, log_visits=current.log_visits)  # only the user may switch it on
    return exported.find_differences(current), notes


def _import_people(
    entries: list[PersonEntry],
    archive: ZipFile,
    prepared_samples: Mapping[int, NewSample],
    store: Store,
    edit: Edit,
) -> list[str]:
    """Import `entries`, and return the names of the people who were added or updated."""
    existing_people = {person.id: person for person in store.list_people()}
    people_by_timestamp = defaultdict(list)
    for owner in existing_people.values():
        timestamps = {sample.created for sample in owner.face_samples}
        for timestamp in timestamps | {voice.created for voice in owner.voices}:
            people_by_timestamp[timestamp].append(owner)

    names = []
    local_ids = {}  # by exported id
    pending_encounters = []  # stored last, because their face scores refer to other people
    pending_counts = Counter[str]()
    for entry in entries:
        samples, voices = _read_samples(entry, archive, prepared_samples)
        positives = [sample for sample in samples if sample.kind != SampleKind.REJECTED]
        person = (
            existing_people.get(entry["id"])
            or _find_sample_owner(positives, voices, people_by_timestamp, store)
            or _find_or_add_person(entry, positives, voices, store, edit)
        )
        if person.id in pending_counts:  # two entries map to one person: reload their samples
            person = store.get_person(person.name)
        local_ids[entry["id"]] = person.id
        capacity = MAX_ENCOUNTERS - len(person.encounters) - pending_counts[person.id]
        encounters = _find_new_encounters(entry, person)[:capacity]
        pending_counts[person.id] += len(encounters)
        pending_encounters += [(person.id, encounter) for encounter in encounters]
        details = person.details.merge_with_defaults(from_stored(Details, entry["details"]))
        has_new_details = details != person.details
        if has_new_details:
            edit.update_person(person.id, person.name, details)
        has_new_samples = _add_missing_samples(person, samples, voices, store, edit)
        if has_new_samples or has_new_details or encounters or person.id not in existing_people:
            names.append(person.name)

    for person_id, encounter in sorted(pending_encounters, key=lambda pair: pair[1]["order"]):
        scores = {
            local_ids[exported_id]: score
            for exported_id, score in encounter["face_scores"].items()
            if exported_id in local_ids
        }
        created = _parse_timestamp(encounter["created"])
        edit.add_encounter(person_id, Encounter(Cues.from_json(encounter["cues"]), scores, created))
    return list(dict.fromkeys(names))


def _find_new_encounters(entry: PersonEntry, person: Person) -> list[EncounterEntry]:
    stored = {(encounter.created, encounter.cues) for encounter in person.encounters}
    return [
        encounter
        for encounter in entry["encounters"]
        if (_parse_timestamp(encounter["created"]), Cues.from_json(encounter["cues"])) not in stored
    ]


def _find_sample_owner(
    samples: list[NewSample],
    voices: _Voices,
    people_by_timestamp: Mapping[datetime, list[Person]],
    store: Store,
) -> Person | None:
    """Return the person who already has one of `samples` or `voices`, as after a merge or rename.

    Only the people with a sample of the same timestamp are compared.
    """
    timestamps = {sample.png: sample.created for sample in samples}
    timestamps |= {data: _parse_timestamp(created) for data, created in voices.items()}
    candidates = {
        person.id: person
        for timestamp in timestamps.values()
        for person in people_by_timestamp.get(timestamp, ())
    }
    for person in candidates.values():
        if timestamps.keys() & _read_blobs(person.face_samples, person, store):
            return person
    return None


def _is_same_person(
    samples: list[NewSample], voices: Collection[bytes], person: Person, store: Store
) -> bool:
    """Return whether most `samples` match `person` or, if either has no face, most `voices`."""
    if samples and person.face_samples:
        model_pack = load_active_model_pack(store)
        sample_ids = [sample.id for sample in person.face_samples]
        stored_embeddings, _ = load_embeddings(store, model_pack, sample_ids, ignore_progress)
        embeddings = [deserialize_array(sample.embedding) for sample in samples]
        probes = model_pack.space.create_nodes(np.array(embeddings))
        references = model_pack.space.create_nodes(np.array([*stored_embeddings.values()]))
        return bool(matches_template(probes, references, model_pack.space).mean() >= 1 / 2)
    if not (voices and person.voices):
        return False
    speakers = SpeakerGallery([person], store, SpeechConfig(), previous=None)
    llrs = [speakers.score_speaker(Utterance.from_bytes(data), person.id) for data in voices]
    return bool(np.median(llrs) > 0)


def _find_or_add_person(
    entry: PersonEntry, samples: list[NewSample], voices: _Voices, store: Store, edit: Edit
) -> Person:
    """Return the person of the `entry`'s name if they share or match its samples; else add one."""
    base_name = clean_name(entry["name"])
    blobs = {*voices, *(sample.png for sample in samples)}
    name = base_name
    suffix = 1
    while candidates := store.find_people_by_name(name):
        for person in candidates:
            if blobs:
                is_duplicate = bool(blobs & _read_blobs(person.face_samples, person, store))
            else:
                is_duplicate = person.name == name
            if is_duplicate or _is_same_person(samples, voices, person, store):
                return person
        suffix += 1
        name = f"{base_name[:190]} ({suffix})"
    details = from_stored(Details, entry["details"])
    return Person(edit.add_person(name, details), name, details)


def _add_missing_samples(
    person: Person, samples: list[NewSample], voices: _Voices, store: Store, edit: Edit
) -> bool:
    """Add new `samples` and `voices` up to the limits, evicting none. Return whether any was."""
    stored_blobs = _read_blobs(person.samples, person, store)
    counts = Counter(sample.kind for sample in person.samples)
    has_added = False
    for sample in samples:
        if sample.png not in stored_blobs and counts[sample.kind] < MAX_FACE_SAMPLES[sample.kind]:
            edit.add_sample(person.id, sample)
            counts[sample.kind] += 1
            has_added = True
    new_voices = [data for data in voices if data not in stored_blobs]
    for data in new_voices[: MAX_VOICE_SAMPLES - len(person.voices)]:
        seconds = Utterance.from_bytes(data).seconds
        edit.add_voice(person.id, data, seconds, _parse_timestamp(voices[data]))
        has_added = True
    return has_added


def _read_blobs(samples: tuple[Sample, ...], person: Person, store: Store) -> set[bytes]:
    """Return the PNGs of `samples` and the serialized utterances of `person`."""
    pngs = {store.read_crop(sample.id)[0] for sample in samples}
    return pngs | {store.read_voice(voice.id) for voice in person.voices}


def _prepare_samples(
    entries: list[PersonEntry], archive: ZipFile, store: Store, progress: Progress
) -> dict[int, NewSample]:
    """Validate and embed all face samples, and return them by id, without their images.

    This is the slow part of an import, so it runs before the write lock is taken.
    """
    sample_entries = [sample for entry in entries for sample in entry["samples"]]
    sample_ids = [sample["id"] for sample in sample_entries]
    _require(len(set(sample_ids)) == len(sample_ids), "sample ids must be unique")
    _require(len({entry["id"] for entry in entries}) == len(entries), "person ids must be unique")
    model_pack = load_active_model_pack(store)

    def prepare_sample(item: tuple[SampleEntry, bytes, bytes]) -> NewSample:
        entry, png, landmarks = item
        with Pillow.open(io.BytesIO(png), formats=["PNG"]) as image:
            _require(
                image.size == (CROP_SIZE, CROP_SIZE), f"a crop must be {CROP_SIZE} pixels wide"
            )
            image.load()
        crop = deserialize_crop(png, landmarks)
        is_inside = abs(crop.mesh.points).max() < 2 * CROP_SIZE
        _require(bool(is_inside) and crop.mesh.size > CROP_SIZE / 8, "a mesh must fit its crop")
        yaw, pitch, _ = crop.mesh.pose
        embedding, is_defective = analyze_crop(model_pack, crop)
        return NewSample(
            kind=entry["kind"],
            yaw=yaw,
            pitch=pitch,
            png=b"",
            landmarks=b"",
            model_pack_id=model_pack.id,
            embedding=serialize_array(embedding),
            is_defective=is_defective,
            created=_parse_timestamp(entry["created"]),
        )

    items = (
        (entry, *_read_crop_members(archive, entry["id"]))
        for entry in track_progress(sample_entries, "Describing faces", progress)
    )
    return dict(zip(sample_ids, map_threads(prepare_sample, items), strict=True))


def _read_samples(
    entry: PersonEntry, archive: ZipFile, prepared_samples: Mapping[int, NewSample]
) -> tuple[list[NewSample], _Voices]:
    voices = {
        _read_member(archive, f"voices/{voice['id']}.frames", _MAX_SAMPLE_BYTES): voice["created"]
        for voice in entry["voices"]
    }
    samples = []
    for sample in entry["samples"]:
        png, landmarks = _read_crop_members(archive, sample["id"])
        samples.append(replace(prepared_samples[sample["id"]], png=png, landmarks=landmarks))
    return samples, voices


def _read_crop_members(archive: ZipFile, sample_id: int) -> tuple[bytes, bytes]:
    png = _read_member(archive, f"samples/{sample_id}.png", _MAX_SAMPLE_BYTES)
    return png, _read_member(archive, f"samples/{sample_id}.landmarks", _MAX_SAMPLE_BYTES)


def _parse_timestamp(text: str) -> datetime:
    """Parse as the store does. A timestamp with an offset could not be compared with the others."""
    return msgspec.convert(text, Annotated[datetime, msgspec.Meta(tz=False)])


def _read_member(archive: ZipFile, name: str, max_bytes: int) -> bytes:
    with archive.open(name) as member:
        data = member.read(max_bytes + 1)
    _require(len(data) <= max_bytes, f"{name} exceeds {max_bytes} bytes")
    return data


def _require(condition: bool, requirement: str) -> None:
    if not condition:
        raise ValueError(requirement)
