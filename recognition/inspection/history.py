"""The selected face's posterior over time, as it is and under the what-if."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recognition.arrays import Floats
from recognition.fusion.decision import WithheldReason
from recognition.inspection.comparison import get_face_floor
from recognition.inspection.context import InspectionContext
from recognition.inspection.ground_truth import DecisionRun, ErrorKind, GroundTruth, classify_error
from recognition.inspection.outcomes import Outcome
from recognition.results import MAX_CANDIDATES

# A point is dropped if, quantized to this step, it equals both of its neighbors in every curve.
_PROBABILITY_STEP = 0.004

type ErrorTimes = Mapping[ErrorKind, Sequence[float]]


class Curve(NamedTuple):
    """One person's posterior at N times; NaN where the face was out of view."""

    person_id: str | None  # None is "unknown"
    name: str
    probabilities: Floats  # (N,)
    hypothetical_probabilities: Floats | None  # (N,); None without a what-if


class FaceFloor(NamedTuple):
    """The condition that the best candidate's face must fit without the soft cues."""

    probability: float  # against unknown, that a name needs
    probabilities: Floats  # (N,) that the face reached


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class History:
    """The selected face's posterior over time. All times are relative to the newest frame."""

    seconds: Floats  # (N,), ending at 0
    curves: tuple[Curve, ...]
    cursor_seconds: float
    frame_label: str  # of the frame at the cursor
    edits: tuple[tuple[float, str], ...]  # time and label of each change of gallery or settings
    # The conditions for a name, under the what-if.
    threshold: float | None  # None unless the naming rule thresholds the posterior
    face_floor: FaceFloor | None  # None unless it lies above `threshold` or withheld a name
    withheld_times: Mapping[WithheldReason, Sequence[float]]  # although `threshold` was reached
    changed_times: Sequence[float] | None  # where the what-if gives other names; None without one
    actual_errors: ErrorTimes | None  # None without ground truth
    hypothetical_errors: ErrorTimes | None  # None without either ground truth or a what-if


def compute_history(context: InspectionContext) -> History:
    """Return the selected track's history from its first frame on, for both scenarios."""
    records = context.records
    track = context.actual_face.track
    has_what_if = context.scenario is not None
    all_seconds = np.array([record.seconds for record in records]) - records[-1].seconds
    start_index = next(index for index, record in enumerate(records) if record.get_face(track))
    seconds = all_seconds[start_index:]
    hypothetical_frames: list[tuple[Outcome, ...] | None] = [None]
    for frame in context.hypothetical_outcomes:  # one that is being computed repeats the last
        hypothetical_frames.append(hypothetical_frames[-1] if frame is None else frame)
    frames_by_scenario: list[Sequence[tuple[Outcome, ...] | None]] = [
        [record.outcomes for record in records],
        hypothetical_frames[1:],
    ]
    runs = [
        [_find_outcome(outcomes, track) for outcomes in frames[start_index:]]
        for frames in frames_by_scenario[: 1 + has_what_if]
    ]
    candidates = (*context.face.candidates, *context.actual_face.candidates)
    id_by_name = {candidate.name: candidate.person for candidate in candidates}
    names = [*list(id_by_name)[:MAX_CANDIDATES], None]  # unlike ids, they match across galleries
    probabilities = np.array([_collect_probabilities(run, names) for run in runs])
    withheld_times = _find_withheld_times(runs[-1], seconds)
    parameters = context.parameters
    threshold = parameters.threshold if parameters.criterion.is_probability else None
    floor_probability = float(_to_probability(np.array(get_face_floor(context.face))))
    has_floor = WithheldReason.FACE_FLOOR in withheld_times or floor_probability > (threshold or 1)
    drawn = probabilities.reshape(-1, len(seconds))
    if has_floor:
        log_odds = [outcome.biometric_log_odds if outcome else math.nan for outcome in runs[-1]]
        drawn = np.vstack([drawn, _to_probability(np.array(log_odds))])
    is_step = np.diff(np.nan_to_num(drawn, nan=-1) // _PROBABILITY_STEP).any(axis=0)
    keep_mask = np.r_[True, is_step] | np.r_[is_step, True]
    curves = tuple(
        Curve(
            person_id=name and id_by_name[name],
            name=name or "unknown",
            probabilities=probabilities[0, index, keep_mask],
            hypothetical_probabilities=probabilities[1, index, keep_mask] if has_what_if else None,
        )
        for index, name in enumerate(names)
    )
    edits = tuple(
        (record.seconds - records[-1].seconds, label)
        for previous, record in pairwise(records[start_index:])
        if record.run_config is not previous.run_config
        and (label := record.run_config.format_change(previous.run_config))
    )
    labels = context.ground_truth
    return History(
        seconds=seconds[keep_mask],
        curves=curves,
        cursor_seconds=float(all_seconds[context.index]),
        frame_label=context.record.label,
        edits=edits,
        threshold=threshold,
        face_floor=FaceFloor(floor_probability, drawn[-1, keep_mask]) if has_floor else None,
        withheld_times=withheld_times,
        changed_times=all_seconds[context.changed_indices].tolist() if has_what_if else None,
        actual_errors=(
            _find_error_times(context.get_actual_runs(), labels, all_seconds) if labels else None
        ),
        hypothetical_errors=(
            _find_error_times(context.hypothetical_runs, labels, all_seconds)
            if labels and has_what_if
            else None
        ),
    )


def _find_outcome(outcomes: Sequence[Outcome] | None, track: int) -> Outcome | None:
    for outcome in outcomes or ():
        if outcome.track == track:
            return outcome
    return None


def _collect_probabilities(
    outcomes: Sequence[Outcome | None], names: Sequence[str | None]
) -> list[list[float]]:
    return [
        [outcome.get_probability(name) if outcome else math.nan for outcome in outcomes]
        for name in names
    ]


def _to_probability(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _find_withheld_times(
    outcomes: Sequence[Outcome | None], seconds: Floats
) -> dict[WithheldReason, list[float]]:
    times_by_reason = defaultdict(list)
    for outcome, time in zip(outcomes, seconds.tolist(), strict=True):
        if outcome and outcome.names and WithheldReason.THRESHOLD not in outcome.withheld:
            for reason in outcome.withheld:
                times_by_reason[reason].append(time)
    return dict(times_by_reason)


def _find_error_times(
    runs: Sequence[DecisionRun], ground_truth: GroundTruth, seconds: Floats
) -> ErrorTimes:
    times_by_kind: dict[ErrorKind, list[float]] = {kind: [] for kind in ErrorKind}
    for run in runs:
        if kind := classify_error(run.decision, ground_truth.get(run.key)):
            times_by_kind[kind] += seconds[run.start_index :][: run.frame_count].tolist()
    return times_by_kind
