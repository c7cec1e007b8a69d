"""Enrollment: storing one subject's faces and speech in one edit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from recognition.analysis import Face, collect_nodes
from recognition.errors import EnrollmentError
from recognition.gallery.edits import Edit
from recognition.gallery.gallery import Gallery, Member
from recognition.gallery.identification import CueSource, identify_faces, read_cues
from recognition.gallery.matching import matches_template
from recognition.gallery.skipped import SkippedSource
from recognition.gallery.speaker_selection import (
    MAX_VOICE_SAMPLES,
    extract_utterances,
    is_voice_mismatch,
    select_speaker,
)
from recognition.gallery.speakers import AudioSource
from recognition.gallery.store import Store
from recognition.gallery.subject_selection import SubjectSelector
from recognition.gallery.updates import add_encounter, add_samples, remove_conflicting_samples
from recognition.people import NO_CUES, Cues, Details, SampleKind
from recognition.progress import Progress
from recognition.voice.utterance import Utterance

# Fractions of the new samples, so that a single outlier frame causes no warning.
_MIN_MATCH_FRACTION = 1 / 2
_MIN_LOOK_ALIKE_FRACTION = 1 / 3
_MAX_REPORTED_REASONS = 3


@dataclass(frozen=True, slots=True)
class Enrollment:
    """The result of an enrollment: what was stored, and warnings for the user."""

    name: str
    face_count: int  # excludes duplicates of stored samples
    utterance_count: int  # excludes duplicates of stored samples
    is_new: bool
    skipped: tuple[SkippedSource, ...] = ()
    look_alike: str | None = None  # the name of another person whom the samples match
    doubtful: bool = False  # the samples do not match those already stored under `name`

    @property
    def added(self) -> int:
        """The number of faces and utterances that were stored."""
        return self.face_count + self.utterance_count


def create_subject_selector(
    name: str, pick: int | None, store: Store, gallery: Gallery
) -> SubjectSelector:
    """Return an empty selector, with the face samples stored under `name` as its references."""
    member = _find_member(store, gallery, name)
    space = gallery.model_pack.space
    if not (member and member.person.face_samples):
        return SubjectSelector(space, pick=pick)

    def identify_other(face: Face) -> str | None:
        identified_name = identify_faces([face], NO_CUES, gallery)[0].name
        return None if identified_name == name else identified_name

    references = space.create_nodes(member.positive_embeddings)
    return SubjectSelector(space, references, pick, identify_other)


def enroll_person(
    store: Store,
    gallery: Gallery,
    name: str,
    details: Details,
    selector: SubjectSelector,
    audio_sources: Sequence[AudioSource],
    cue_source: CueSource,
    default_cues: Cues,
    progress: Progress,
) -> Enrollment:
    """Store the subject of `selector` and their speech in `audio_sources` under `name`.

    `default_cues` supply the values that `cue_source` leaves unmeasured.
    Raises `EnrollmentError` if no source is usable or no subject is dominant.
    """
    member = _find_member(store, gallery, name)
    space = gallery.model_pack.space
    faces = selector.select_subject()
    given_cues = read_cues(cue_source, faces[0] if faces else None, gallery)
    labels, skipped_audio = extract_utterances(
        audio_sources, selector.skipped, gallery.speakers, progress
    )
    utterances, skipped_speakers = select_speaker(
        labels, member.person if member else None, gallery
    )
    skipped = (*selector.skipped, *skipped_audio, *skipped_speakers)
    if not (faces or utterances):
        reasons = "; ".join(str(source).rstrip(".") for source in skipped[:_MAX_REPORTED_REASONS])
        raise EnrollmentError(
            f"Nobody was enrolled. {reasons or 'No image was given'}. "
            "Use a clear image of one face, or clear speech."
        )

    look_alike = _find_look_alike(
        faces, utterances, gallery, excluded_id=member.person.id if member else None
    )
    is_mismatch = False
    if faces and selector.references:
        match_fraction = matches_template(collect_nodes(faces), selector.references, space).mean()
        is_mismatch = bool(match_fraction < _MIN_MATCH_FRACTION)
    if utterances and member and member.person.voices:
        is_mismatch |= is_voice_mismatch(utterances, member.person.id, gallery.speakers)

    with store.edit("enrollment") as edit:
        person_id = _upsert_person(edit, name, details, member)
        new_utterances = _add_utterances(edit, person_id, member, utterances, store)
        face_count = 0
        if faces and member:
            remove_conflicting_samples(edit, faces, gallery, person_id, SampleKind.REJECTED)
        if faces:
            face_count = add_samples(edit, person_id, member, faces, SampleKind.ENROLLED, space)
        if face_count or given_cues.custom:
            cues = given_cues.merge_with_defaults(default_cues)
            add_encounter(edit, person_id, faces, cues, gallery)
    return Enrollment(
        name=name,
        face_count=face_count,
        utterance_count=len(new_utterances),
        is_new=member is None,
        skipped=skipped,
        look_alike=look_alike,
        doubtful=is_mismatch,
    )


def _find_member(store: Store, gallery: Gallery, name: str) -> Member | None:
    person = store.find_person(name)
    return gallery.members.get(person.id) if person else None


def _upsert_person(edit: Edit, name: str, details: Details, member: Member | None) -> str:
    """Add a person, or merge `details` into those of `member`. Return the person's id."""
    if member is None:
        return edit.add_person(name, details)
    merged_details = details.merge_with_defaults(member.person.details)
    if merged_details != member.person.details:
        edit.update_person(member.person.id, name, merged_details)
    return member.person.id


def _add_utterances(
    edit: Edit, person_id: str, member: Member | None, utterances: Sequence[Utterance], store: Store
) -> list[Utterance]:
    """Store and return the new `utterances`. Above `MAX_VOICE_SAMPLES`, evict the oldest."""
    old_ids = [voice.id for voice in member.person.voices] if member and utterances else []
    stored_data = {store.read_voice(voice_id) for voice_id in old_ids}
    new_utterances = {
        data: utterance
        for utterance in utterances
        if (data := utterance.to_bytes()) not in stored_data
    }
    created = datetime.now()
    for data, utterance in new_utterances.items():
        edit.add_voice(person_id, data, utterance.seconds, created)
    excess_count = max(len(old_ids) + len(new_utterances) - MAX_VOICE_SAMPLES, 0)
    edit.remove_voices(person_id, old_ids[:excess_count])
    return list(new_utterances.values())


def _find_look_alike(
    faces: Sequence[Face],
    utterances: Sequence[Utterance],
    gallery: Gallery,
    excluded_id: str | None,
) -> str | None:
    """Return the name of a person whom `faces` match or, with no faces, whom `utterances` match."""
    if faces:
        sample_scores = [gallery.score_faces([face.node])[0] for face in faces]
    else:
        sample_scores = [gallery.speakers.score_speakers(utterance) for utterance in utterances]
    min_llr = gallery.model_pack.space.config.look_alike_llr
    votes = Counter(
        person_id
        for scores in sample_scores
        for person_id, llr in scores.items()
        if llr > min_llr and person_id != excluded_id
    )
    if not votes:
        return None
    person_id, vote_count = votes.most_common(1)[0]
    if vote_count < _MIN_LOOK_ALIKE_FRACTION * len(sample_scores):
        return None
    return gallery.get_name(person_id)
