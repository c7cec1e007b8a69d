"""The protocols at one camera: single frames, and whole sessions as streams."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from recognition.errors import InputError
from recognition.evaluation.datasets import (
    DatasetReader,
    FramePlayer,
    list_sessions_by_person,
    sample_evenly,
)
from recognition.evaluation.metrics import (
    EvaluationResult,
    Metrics,
    Trial,
    compute_accept_rate,
    compute_calibration_error,
    compute_dir_at_far,
    compute_rate,
    split_trials,
)
from recognition.evaluation.open_set import (
    SessionSplit,
    SessionTrials,
    compute_required_margins,
    create_ablation_methods,
    create_enrolled_recognizer,
    create_recognizer_method,
    fit_margin,
    run_splits,
)
from recognition.progress import track_progress
from recognition.recognizer import Recognizer

_ENROLLMENT_FRAME_COUNT = 7


def evaluate_webcam(
    directory: Path, reader: DatasetReader, compare_graphs: bool, leave_one_out: bool
) -> EvaluationResult:
    """Enroll each PERSON/DAY of `directory` alone, and identify single frames.

    See `evaluate_splits` for the options. Raises `InputError` with fewer than two people.
    """
    return evaluate_splits(
        "webcam",
        list_webcam_splits(directory),
        compute_webcam_metrics,
        reader,
        compare_graphs=compare_graphs,
        leave_one_out=leave_one_out,
    )


def list_webcam_splits(directory: Path) -> list[SessionSplit]:
    """Return a split for each PERSON/DAY of `directory`, with everyone else as impostors."""
    people = list_sessions_by_person(directory)
    person_by_path = {
        path: person
        for person, sessions in people.items()
        for frames in sessions.values()
        for path in frames
    }
    splits = []
    for person, sessions in people.items():
        impostors = {path: name for path, name in person_by_path.items() if name != person}
        splits += [_create_split(person, session, sessions, impostors) for session in sessions]
    return splits


def _create_split(
    person: str, session: str, sessions: Mapping[str, Sequence[Path]], impostors: Mapping[Path, str]
) -> SessionSplit:
    enrollment, same_day = split_session(sessions[session])
    other_days: list[Path] = []
    for other_session, frames in sessions.items():
        if get_day(other_session) != get_day(session):
            other_days += frames
        elif other_session != session:
            same_day += frames
    return SessionSplit(person, enrollment, same_day, other_days, impostors, session or None)


def split_session(frames: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return enrollment frames from the first half of `frames`, and the second half."""
    middle = max(len(frames) // 2, 1)
    return sample_evenly(frames[:middle], _ENROLLMENT_FRAME_COUNT), list(frames[middle:])


def get_day(session: str) -> str:
    """A letter after the number marks another session of one day: `day1b` is on `day1`."""
    return re.sub(r"(?<=\d)[a-z]$", "", session)


def evaluate_splits(
    protocol: str,
    splits: Sequence[SessionSplit],
    compute_metrics: Callable[[SessionTrials], Metrics],
    reader: DatasetReader,
    *,
    compare_graphs: bool,
    leave_one_out: bool,
) -> EvaluationResult:
    """Run `splits` with the settings of `reader`, and summarize them with `compute_metrics`.

    `compare_graphs` adds the graph ablations. `leave_one_out` adds a run in which the margin is
    refitted without the enrolled person.
    """
    faces = reader.read_faces(path for split in splits for path in split.paths)
    progress = reader.progress
    default_method = create_recognizer_method(reader.settings)
    default_trials = run_splits(
        splits, faces, default_method, lambda _: reader.model_pack, progress
    )
    tables: dict[str, dict[str, Metrics]] = defaultdict(dict)
    trials = defaultdict(dict, overall={"default": default_trials.all})
    if compare_graphs:
        for name, method in create_ablation_methods(reader.settings).items():
            ablation = run_splits(splits, faces, method, lambda _: reader.model_pack, progress)
            tables["graphs"][name] = {
                key: value
                for key, value in compute_metrics(ablation).items()
                if "dir_at_far" in key
            }
            trials["graphs"][name] = ablation.all
    if leave_one_out:
        # The margin belongs to the pack, so it is fitted as in training: under default settings.
        margins = compute_required_margins(splits, faces, reader.model_pack, progress)
        refit_pack = cache(lambda person: fit_margin(reader.model_pack, margins, person))
        refitted = run_splits(splits, faces, default_method, refit_pack, progress)
        name = "refitted without the enrolled person"
        tables["calibration"][name] = compute_metrics(refitted)
        trials["calibration"][name] = refitted.all
    metrics = {
        **compute_metrics(default_trials),
        "stranger_probes": len(default_trials.impostors),
        "faces_not_found": [*faces.values()].count(None),
    }
    return EvaluationResult(protocol, metrics, dict(tables), dict(trials))


def compute_webcam_metrics(trials: SessionTrials) -> Metrics:
    """Return the metrics of the webcam protocol for `trials`."""
    return {
        "strangers_named": compute_accept_rate(trials.impostors),
        "same_visit_named": compute_accept_rate(trials.same_day),
        "other_days_named": compute_accept_rate(trials.other_days),
        "same_visit_dir_at_far_1": compute_dir_at_far(trials.same_day, trials.impostors, 0.01),
        "other_days_dir_at_far_1": compute_dir_at_far(trials.other_days, trials.impostors, 0.01),
        "calibration_error": compute_calibration_error(trials.all),
    }


class _Adaptation(NamedTuple):
    online_graph: bool
    confirm_first_frame: bool


_ADAPTATIONS = {
    "no learning": _Adaptation(online_graph=False, confirm_first_frame=False),
    "online graph": _Adaptation(online_graph=True, confirm_first_frame=False),
    "one confirmation": _Adaptation(online_graph=False, confirm_first_frame=True),
    "one confirmation, online graph": _Adaptation(online_graph=True, confirm_first_frame=True),
}


def evaluate_days(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """Enroll on one day, play another, then play every impostor session into the same stream.

    Raises `InputError` if nobody in `directory` has sessions on two days.
    """
    people = list_sessions_by_person(directory)
    session_pairs = [
        (person, enrollment_session, probe_session)
        for person, sessions in people.items()
        for enrollment_session in sessions
        for probe_session in sessions
        if get_day(enrollment_session) != get_day(probe_session)
    ]
    if not session_pairs:
        raise InputError(f"{directory} needs PERSON/DAY/ directories, with someone on two days.")
    faces = reader.read_faces(
        path for sessions in people.values() for frames in sessions.values() for path in frames
    )
    player = FramePlayer(reader)
    trials_by_method: dict[str, list[Trial]] = defaultdict(list)
    for person, enrollment_session, probe_session in track_progress(
        session_pairs, "Playing days", reader.progress
    ):
        enrollment, _ = split_session(people[person][enrollment_session])
        probes = people[person][probe_session]
        impostor_sessions = [
            frames for name in people if name != person for frames in people[name].values()
        ]
        for method, adaptation in _ADAPTATIONS.items():
            with create_enrolled_recognizer(
                reader.model_pack, {person: enrollment}, faces, reader.settings
            ) as recognizer:
                recognizer.configure(online_graph=adaptation.online_graph)
                first_results = player.play(recognizer, probes[:1])[0]
                if first_results and adaptation.confirm_first_frame:
                    with contextlib.suppress(InputError):  # the quality is too low to store it
                        recognizer.confirm(first_results[0], person, force=True)
                trials = _play_session(player, recognizer, probes[1:], person)
                for frames in impostor_sessions:
                    trials += _play_session(player, recognizer, frames, true_name=None)
            trials_by_method[method] += [
                trial.with_metadata(
                    enrolled=person, enrolled_on=enrollment_session, played=probe_session
                )
                for trial in trials
            ]
    table = {method: _compute_days_metrics(trials) for method, trials in trials_by_method.items()}
    return EvaluationResult(
        "days",
        metrics={"pairs_of_days": len(session_pairs)},
        tables={"methods": table},
        trials={"methods": trials_by_method},
        primary_methods=["online graph"],
    )


def _play_session(
    player: FramePlayer, recognizer: Recognizer, paths: Sequence[Path], true_name: str | None
) -> list[Trial]:
    """Return a trial per frame, for its largest face. For an impostor, any accepted face counts."""
    trials = []
    for path, results in zip(paths, player.play(recognizer, paths), strict=True):
        false_accepts = [] if true_name else [face for face in results if face.name]
        face_result = next(iter(false_accepts or results), None)
        trials.append(Trial.from_face_result(path, true_name, face_result))
    return trials


def _compute_days_metrics(trials: Sequence[Trial]) -> Metrics:
    genuine, impostors = split_trials(trials)
    is_accepted = [trial.predicted_name is not None for trial in genuine]
    return {
        "later_frames_named": compute_rate(is_accepted),
        "strangers_named": compute_accept_rate(impostors),
    }
