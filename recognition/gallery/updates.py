"""Edits that update a person's samples: adding, confirming, rejecting and merging."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import fmean

import numpy as np

from recognition.analysis import Face, collect_nodes
from recognition.arrays import Floats, Image, l2_normalize
from recognition.engines.model_pack import ModelPack
from recognition.engines.similarity import EmbeddingSpace, Nodes
from recognition.errors import InputError
from recognition.fusion.evidence import Evidence
from recognition.gallery.edits import Edit, NewSample
from recognition.gallery.gallery import Gallery, Member
from recognition.gallery.matching import are_different_people, compute_match_log_odds
from recognition.gallery.serialization import read_crop, serialize_array, serialize_face
from recognition.gallery.speaker_selection import MAX_VOICE_SAMPLES, are_different_speakers
from recognition.gallery.store import Store
from recognition.gallery.subject_selection import select_track_samples
from recognition.people import Cues, Encounter, SampleKind
from recognition.results import FaceResult, Status

# The limits are per person.
MAX_FACE_SAMPLES: dict[SampleKind, int] = {
    SampleKind.ENROLLED: 48,
    SampleKind.LEARNED: 48,
    SampleKind.REJECTED: 24,
}
MAX_ENCOUNTERS = 500
_TRACK_KEY_FRAME_COUNT = 3  # stored with a confirmed or rejected face
_MISSING_LLR = -99.0  # for a person whom an encounter has no face score for


def add_samples(
    edit: Edit,
    person_id: str,
    member: Member | None,
    faces: Sequence[Face],
    kind: SampleKind,
    space: EmbeddingSpace,
) -> int:
    """Store the `faces` that are not duplicates as samples of `kind`, and return their count.

    `member` is None for a new person. Above `MAX_FACE_SAMPLES`, the most redundant of the older
    samples are evicted.
    """
    samples = member.person.samples if member else ()
    embeddings = member.embeddings if member else np.zeros((0, faces[0].node.vectors.shape[1]))
    is_rejection = kind == SampleKind.REJECTED
    has_same_label = np.array(
        [(sample.kind == SampleKind.REJECTED) == is_rejection for sample in samples], bool
    )
    new_embeddings: list[Floats] = []
    created = datetime.now()
    for face in faces:
        embedding = face.node.vectors[0]
        cosines = (embedding @ other for other in (*embeddings[has_same_label], *new_embeddings))
        if any(cosine > space.config.duplicate_cosine for cosine in cosines):
            continue
        edit.add_sample(person_id, replace(serialize_face(face, kind), created=created))
        new_embeddings.append(embedding)
    old_indices = [index for index, sample in enumerate(samples) if sample.kind == kind]
    evicted_rows = _select_redundant(
        np.array([*embeddings[old_indices], *new_embeddings]),
        candidate_count=len(old_indices),
        count=len(old_indices) + len(new_embeddings) - MAX_FACE_SAMPLES[kind],
    )
    edit.remove_samples(person_id, [samples[old_indices[row]].id for row in evicted_rows])
    return len(new_embeddings)


def remove_conflicting_samples(
    edit: Edit, faces: Sequence[Face], gallery: Gallery, person_id: str, kind: SampleKind
) -> None:
    """Remove the person's samples of `kind` that are near-duplicates of `faces`.

    The user's latest label for a face thus overrides an earlier one.
    """
    member = gallery.members[person_id]
    sample_ids = _find_near_duplicates(collect_nodes(faces), member, kind, gallery.model_pack.space)
    edit.remove_samples(person_id, sample_ids)


def add_encounter(
    edit: Edit, person_id: str, faces: Sequence[Face], cues: Cues, gallery: Gallery
) -> None:
    """Store `cues` and the face scores of `faces[0]` as a training example for the network."""
    member = gallery.members.get(person_id)
    scores = {}
    if faces:  # an enrollment may have only a voice
        node = faces[0].node
        (scores,) = gallery.score_faces([node])
        if member and member.person.face_samples:
            scores[person_id] = gallery.labels.score_person(person_id, node)
        else:  # as in the paper, the enrollment image is scored against itself
            scores[person_id] = float(gallery.model_pack.space.compute_llrs(node, node)[0, 0])
    merged_cues = cues.merge_with_defaults(_average_attributes(faces))
    edit.add_encounter(person_id, Encounter(merged_cues, scores, datetime.now()))
    if member:
        excess_count = max(len(member.person.encounters) + 1 - MAX_ENCOUNTERS, 0)
        evicted = member.person.encounters[1 : 1 + excess_count]  # index 0 is the enrollment
        edit.remove_encounters(person_id, [encounter.order for encounter in evicted])


def are_different_members(first: Member, second: Member, gallery: Gallery) -> bool:
    """Return whether two members differ in face or, if either has no face sample, in voice."""
    if first is second:
        return False
    if first.person.face_samples and second.person.face_samples:
        space = gallery.model_pack.space
        first_nodes = space.create_nodes(first.positive_embeddings)
        second_nodes = space.create_nodes(second.positive_embeddings)
        return are_different_people(first_nodes, second_nodes, space)
    first_utterances = gallery.speakers.read_utterances(first.person)
    second_utterances = gallery.speakers.read_utterances(second.person)
    if not (first_utterances and second_utterances):
        return False
    return are_different_speakers(first_utterances, second_utterances, gallery.speakers)


def merge_people(
    edit: Edit, source: Member, target: Member, store: Store, model_pack: ModelPack
) -> None:
    """Move the samples and encounters of `source` to `target`, within the per-person limits."""
    target_id = target.person.id
    dropped_ids = _select_samples_to_drop(source, target, model_pack.space)
    edit.remove_samples(target_id, dropped_ids)
    for sample, embedding, is_defective in zip(
        source.person.samples, source.embeddings, source.is_defective, strict=True
    ):
        if sample.id in dropped_ids:
            continue
        png, landmarks = store.read_crop(sample.id)
        copied_sample = NewSample(
            kind=sample.kind,
            yaw=sample.yaw,
            pitch=sample.pitch,
            png=png,
            landmarks=landmarks,
            model_pack_id=model_pack.id,
            embedding=serialize_array(embedding),
            is_defective=bool(is_defective),
            created=sample.created,
        )
        edit.add_sample(target_id, copied_sample)

    merged_ids = (source.person.id, target_id)
    for encounter in source.person.encounters[: MAX_ENCOUNTERS - len(target.person.encounters)]:
        old_scores = encounter.face_scores
        scores = {key: score for key, score in old_scores.items() if key not in merged_ids}
        scores[target_id] = max(old_scores.get(person_id, _MISSING_LLR) for person_id in merged_ids)
        edit.add_encounter(target_id, replace(encounter, face_scores=scores))
    for voice in source.person.voices[: MAX_VOICE_SAMPLES - len(target.person.voices)]:
        edit.add_voice(target_id, store.read_voice(voice.id), voice.seconds, voice.created)
    edit.mark_merged(source.person.id, target_id)
    details = target.person.details.merge_with_defaults(source.person.details)
    edit.update_person(target_id, target.person.name, details)


def _select_samples_to_drop(source: Member, target: Member, space: EmbeddingSpace) -> set[int]:
    """Return the ids of the samples that conflict with a merge, or exceed `MAX_FACE_SAMPLES`."""
    dropped_ids = set()
    # A face that was rejected for one of the two may show the other.
    for member, other in ((source, target), (target, source)):
        other_nodes = space.create_nodes(other.positive_embeddings)
        dropped_ids |= set(_find_near_duplicates(other_nodes, member, SampleKind.REJECTED, space))
    samples = target.person.samples + source.person.samples
    embeddings = np.vstack([target.embeddings, source.embeddings])
    for kind, max_count in MAX_FACE_SAMPLES.items():
        indices = [
            index
            for index, sample in enumerate(samples)
            if sample.kind == kind and sample.id not in dropped_ids
        ]
        evicted_rows = _select_redundant(
            embeddings[indices], candidate_count=len(indices), count=len(indices) - max_count
        )
        dropped_ids |= {samples[indices[row]].id for row in evicted_rows}
    return dropped_ids


def _find_near_duplicates(
    faces: Nodes, member: Member, kind: SampleKind, space: EmbeddingSpace
) -> list[int]:
    """Return the ids of the `member`'s samples of `kind` that nearly duplicate one of `faces`."""
    samples = member.person.samples
    indices = [index for index, sample in enumerate(samples) if sample.kind == kind]
    if not indices or not len(faces):
        return []
    is_duplicate = space.find_near_duplicates(
        faces, space.create_nodes(member.embeddings[indices])
    ).any(axis=0)
    return [samples[index].id for index in np.array(indices)[is_duplicate]]


def _average_attributes(faces: Sequence[Face]) -> Cues:
    estimates = [face.attributes for face in faces]
    female = [estimate.female for estimate in estimates if estimate.female is not None]
    ages = [estimate.age for estimate in estimates if estimate.age is not None]
    return Cues(female=fmean(female), age=fmean(ages)) if female and ages else Cues()


def _select_redundant(embeddings: Floats, candidate_count: int, count: int) -> list[int]:
    """Greedily select `count` of the first `candidate_count` rows of the (N, D) `embeddings`.

    Each step selects the row with the highest cosine similarity to any remaining row.
    """
    if count <= 0:
        return []
    cosines = l2_normalize(embeddings) @ l2_normalize(embeddings).T
    np.fill_diagonal(cosines, -np.inf)
    rows = []
    for _ in range(min(count, candidate_count)):
        row = int(cosines[:candidate_count].max(axis=1).argmax())
        rows.append(row)
        cosines[row] = -np.inf
        cosines[:, row] = -np.inf
    return rows


@dataclass(frozen=True, slots=True, eq=False)
class LabelMismatch:
    """A probe face whose posterior for `person_name` is below `min_label_posterior`."""

    person_name: str
    probe_crop: Image
    nearest_sample_crop: Image  # of the person's sample with the highest cosine similarity


class LabelMismatchError(InputError):
    """A confirmation was refused, because the face is unlike the person. Nothing was stored."""

    def __init__(self, mismatch: LabelMismatch) -> None:
        super().__init__(
            f"This face is unlikely to be {mismatch.person_name}, so it was not stored. "
            "If the name is right, confirm it with force=True."
        )
        self.mismatch = mismatch


def find_label_mismatch(
    store: Store, gallery: Gallery, face: FaceResult, name: str
) -> LabelMismatch | None:
    """Return the crops to show the user if `name` is improbable for `face`, else None.

    Only the face counts, against the present gallery: not the soft cues, the other faces of its
    frame, or a rejection that the user now takes back.
    """
    member = _resolve_member(store, gallery, face, name)
    person = member.person
    if not person.face_samples:  # a person with only a voice has no face to compare with
        return None
    space = gallery.model_pack.space
    references = space.create_nodes(member.positive_embeddings)
    (llr,) = compute_match_log_odds(face.node, references, space).tolist()
    (scores,) = gallery.score_faces([face.node])
    # A stream's recent faces can support a pose that no sample covers.
    scores[person.id] = max(llr, face.face_scores.get(person.id, llr))
    (inference,) = gallery.network.decide([Evidence(scores)])
    posterior = inference.posterior[1 + inference.people.index(person.id)]
    if posterior >= space.config.min_label_posterior:
        return None
    nearest_index = (member.positive_embeddings @ face.node.vectors[0]).argmax()
    nearest_crop = read_crop(store, person.face_samples[nearest_index].id)
    return LabelMismatch(person.name, face.crop.image, nearest_crop.image)


def confirm_face(
    store: Store, gallery: Gallery, face: FaceResult, name: str | None, force: bool
) -> None:
    """Store `face`, key frames of its track and its cues under `name` (None: `face.name`).

    Raises `InputError` if there is no such person, or if none of the faces is enrollable.
    Raises `LabelMismatchError` if `name` is improbable for `face`, unless `force` is set.
    """
    member = _resolve_member(store, gallery, face, name)
    person_id = member.person.id
    space = gallery.model_pack.space
    track_faces = select_track_samples(face, space, _TRACK_KEY_FRAME_COUNT)
    faces = [track_face for track_face in track_faces if not track_face.quality.enrollment_issue]
    if not faces and (issue := face.quality.enrollment_issue):
        raise InputError(f"The face is {issue}, so it was not stored. {issue.advice}.")
    if name and not force and (mismatch := find_label_mismatch(store, gallery, face, name)):
        raise LabelMismatchError(mismatch)
    with store.edit("confirmation") as edit:
        remove_conflicting_samples(edit, faces, gallery, person_id, SampleKind.REJECTED)
        for other_id, score in face.face_scores.items():
            if score > 0 and other_id != person_id and other_id in gallery.members:
                remove_conflicting_samples(edit, faces, gallery, other_id, SampleKind.LEARNED)
        add_samples(edit, person_id, member, faces, SampleKind.LEARNED, space)
        add_encounter(edit, person_id, faces, face.cues, gallery)


def reject_face(store: Store, gallery: Gallery, face: FaceResult, name: str | None) -> None:
    """Store `face` and key frames of its track as rejected for `name` (None: `face.name`).

    Raises `InputError` if there is no such person.
    """
    member = _resolve_member(store, gallery, face, name)
    space = gallery.model_pack.space
    faces = select_track_samples(face, space, _TRACK_KEY_FRAME_COUNT)
    with store.edit("rejection") as edit:
        remove_conflicting_samples(edit, faces, gallery, member.person.id, SampleKind.LEARNED)
        add_samples(edit, member.person.id, member, faces, SampleKind.REJECTED, space)


def _resolve_member(store: Store, gallery: Gallery, face: FaceResult, name: str | None) -> Member:
    """Return the member called `name` or, if it is None, the one whom `face` is identified as."""
    if name is None and face.status != Status.KNOWN:
        raise InputError("This face has no name yet. Specify whose it is.")
    person_id = face.person if name is None else store.get_person(name).id
    if person_id not in gallery.members:
        raise InputError(f"{name or face.name} has been deleted.")
    return gallery.members[person_id]
