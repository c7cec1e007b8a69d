"""The visits protocol: everyone's sessions, one after another, as a single stream."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recognition.errors import InputError
from recognition.evaluation.datasets import DatasetReader, list_sessions_by_person, read_frames
from recognition.evaluation.metrics import EvaluationResult, Metrics, Trial, compute_rate
from recognition.evaluation.open_set import create_enrolled_recognizer
from recognition.evaluation.webcam import get_day, split_session
from recognition.events import EventKind, VisitEvent
from recognition.progress import track_progress
from recognition.recognizer import Recognizer

_FOLD_COUNT = 2  # each half of the people is enrolled once
_EMPTY_FRAME = np.zeros((48, 64, 3), np.uint8)


class _Clip(NamedTuple):
    """Half of a session: one true visit. Tuples sort in the order of playback."""

    day: str
    session: str
    half_index: int
    person: str
    paths: Sequence[Path]


@dataclass(slots=True)
class _PlayedClip:
    """The results for a clip's subject: its largest face. A bystander's identity is not known."""

    clip: _Clip
    true_name: str | None  # None for a person who is not enrolled
    frame_names: list[str | None] = field(default_factory=list)  # each frame's own decision
    label_names: list[str | None] = field(default_factory=list)  # as displayed
    visit_ids: set[int] = field(default_factory=set)
    events: list[VisitEvent] = field(default_factory=list)  # of those visits

    @property
    def is_exact(self) -> bool:
        """Whether the subject has exactly one arrival and one departure."""
        kinds = [event.kind for event in self.events]
        return kinds.count(EventKind.ARRIVAL) == kinds.count(EventKind.DEPARTURE) == 1

    @property
    def names(self) -> set[str]:
        """Every name in `events`."""
        return {event.name for event in self.events if event.name}

    @property
    def visitors(self) -> set[int]:
        """Every visitor number in `events`."""
        return {event.visitor for event in self.events if event.visitor}


def evaluate_visits(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """Play each half of each PERSON/DAY of `directory` as a visit, with half the people enrolled.

    Raises `InputError` with fewer than two people, or if a frame is unreadable.
    """
    people = list_sessions_by_person(directory)
    folds = [
        _run_fold(people, list(people)[index::_FOLD_COUNT], reader) for index in range(_FOLD_COUNT)
    ]
    trials = [
        Trial(
            played.clip.paths[0],
            played.true_name,
            predicted_name=min(played.names - {played.true_name} or played.names, default=None),
        ).with_metadata(
            fold=index,
            visits=len(played.visit_ids),
            visitors=" ".join(map(str, sorted(played.visitors))),
        )
        for index, fold in enumerate(folds, 1)
        for played in fold
    ]
    return EvaluationResult(
        "visits", _compute_metrics(folds), trials={"overall": {"default": trials}}
    )


def _run_fold(
    people: Mapping[str, Mapping[str, Sequence[Path]]],
    enrolled_people: Collection[str],
    reader: DatasetReader,
) -> list[_PlayedClip]:
    """A person is enrolled from the first half of their first session, which is not played."""
    enrollment = {}
    clips = []
    for person, sessions in people.items():
        for session, paths in sessions.items():
            enrollment_paths, second_half = split_session(paths)
            halves = [paths[: len(paths) - len(second_half)], second_half]
            if person in enrolled_people and person not in enrollment:
                enrollment[person] = enrollment_paths
                halves[0] = []
            clips += [
                _Clip(get_day(session), session, index, person, half)
                for index, half in enumerate(halves)
                if half
            ]
    faces = reader.read_faces(path for paths in enrollment.values() for path in paths)
    with create_enrolled_recognizer(
        reader.model_pack, enrollment, faces, reader.settings
    ) as recognizer:
        return _play_clips(recognizer, sorted(clips), enrolled_people, reader)


def _play_clips(
    recognizer: Recognizer,
    clips: Sequence[_Clip],
    enrolled_people: Collection[str],
    reader: DatasetReader,
) -> list[_PlayedClip]:
    """Clips follow without a gap, unless a person would return before their visit has timed out."""
    timeout_seconds = recognizer.config.visits.departure_seconds
    played_clips = []
    events: list[VisitEvent] = []
    clip_by_subject: dict[tuple[float, tuple[int, ...]], _PlayedClip] = {}  # by seconds and box
    end_seconds_by_person: dict[str, float] = {}
    seconds = 0.0
    for clip in track_progress(clips, "Playing visits", reader.progress):
        if seconds - end_seconds_by_person.get(clip.person, -np.inf) <= timeout_seconds:
            seconds += timeout_seconds + 1
            events += recognizer.process(_EMPTY_FRAME, seconds).events
        played = _PlayedClip(clip, clip.person if clip.person in enrolled_people else None)
        for frame in read_frames(clip.paths):
            if isinstance(frame, InputError):
                raise frame
            seconds += frame.seconds
            result = recognizer.process(frame.image, seconds)
            events += result.events
            face = next(iter(result.faces), None)
            played.frame_names.append(face.name if face else None)
            played.label_names.append(result.get_label(face).face.name if face else None)
            if face:
                clip_by_subject[seconds, face.box] = played
                visits = recognizer.list_visits()
                played.visit_ids |= {visit.id for visit in visits if visit.track == face.track}
        end_seconds_by_person[clip.person] = seconds
        played_clips.append(played)

    events += recognizer.end_visits()
    for event in events:  # a visit's first frames, and all of a short one, precede its report
        if subject_clip := clip_by_subject.get((event.seconds, event.box)):
            subject_clip.visit_ids.add(event.visit)
    for played in played_clips:
        played.events = [event for event in events if event.visit in played.visit_ids]
    return played_clips


def _compute_metrics(folds: Sequence[Sequence[_PlayedClip]]) -> Metrics:
    clips = [played for fold in folds for played in fold]
    genuine = [played for played in clips if played.true_name]
    is_exact = []
    has_same_number = []
    shared_number_count = 0
    for fold in folds:
        clip_counts = Counter(visit_id for played in fold for visit_id in played.visit_ids)
        is_exact += [played.is_exact and clip_counts[min(played.visit_ids)] == 1 for played in fold]
        first_numbers: dict[tuple[str, str], set[int]] = {}
        people_by_number = defaultdict(set)
        for played in fold:
            for number in played.visitors:
                people_by_number[number].add(played.clip.person)
            if played.true_name:
                continue
            key = (played.clip.person, played.clip.day)
            if key in first_numbers:
                has_same_number.append(bool(played.visitors & first_numbers[key]))
            first_numbers.setdefault(key, played.visitors)
        shared_number_count += sum(len(people) > 1 for people in people_by_number.values())
    return {
        "visits": len(clips),
        "one_arrival_one_departure": compute_rate(is_exact),
        "visits_wrongly_named": sum(bool(played.names - {played.true_name}) for played in clips),
        "enrolled_visits": len(genuine),
        "enrolled_visits_named": compute_rate(
            [played.names == {played.true_name} for played in genuine]
        ),
        "same_day_returns": len(has_same_number),
        "returns_with_same_number": compute_rate(has_same_number),
        "numbers_shared_by_two_people": shared_number_count,
        "enrolled_frames_named": compute_rate(
            [name == played.true_name for played in genuine for name in played.frame_names]
        ),
        "enrolled_frames_labeled": compute_rate(
            [name == played.true_name for played in genuine for name in played.label_names]
        ),
        "frames_wrongly_labeled": sum(
            name not in (None, played.true_name) for played in clips for name in played.label_names
        ),
    }
