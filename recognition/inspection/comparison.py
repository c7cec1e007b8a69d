"""The actual results beside the hypothetical ones: the content of What if, Mistakes and Sweep."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from recognition.arrays import Image
from recognition.cues.built_in import format_cues
from recognition.formatting import format_percent
from recognition.fusion.decision import WithheldReason
from recognition.inspection.context import InspectionContext
from recognition.inspection.ground_truth import ErrorCounts, Identity
from recognition.inspection.outcomes import Outcome
from recognition.people import Sample, SampleKind
from recognition.results import FaceResult

_FRONTAL_DEGREES = 8.0  # a smaller turn is not mentioned


class SampleChoice(NamedTuple):
    """A stored sample that a what-if can exclude."""

    id: int
    caption: str  # what sets it apart from the person's other samples
    description: str
    image: Image


class Condition(NamedTuple):
    """One of the conditions for a name, as the selected face's best candidate meets it."""

    reason: WithheldReason  # that it gives when it fails
    text: str
    is_met: bool


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ScenarioComparison:
    """The selected face and the whole timeline, as they are and under the what-if."""

    actual_caption: str
    hypothetical_caption: str | None  # None without a what-if
    conditions: tuple[Condition, ...]  # under the what-if
    crop: Image  # under the what-if
    measured_cues: frozenset[str]
    changes: Mapping[str, str]  # see `WhatIf.list_changes`
    changed_count: int  # frames whose names differ
    frame_count: int
    pending_count: int  # frames that are still being computed under the what-if
    error_counts: tuple[ErrorCounts, ...]  # actual, then hypothetical if there is a what-if
    recording_errors: ErrorCounts | None  # saved in a whole recording that exceeds the timeline
    label: Identity | None  # of the selected track
    labeled_track_count: int
    track_count: int
    samples: tuple[SampleChoice, ...]  # of the best candidate
    candidate_names: tuple[str, ...]  # a recording may hold names from another gallery


def compare_scenarios(context: InspectionContext) -> ScenarioComparison:
    """Return the selected face's result in both scenarios, and their errors on the timeline."""
    face = context.actual_face
    scenario = context.scenario
    labels = context.ground_truth
    runs = (
        [context.get_actual_runs(), context.hypothetical_runs]
        if scenario
        else [context.get_actual_runs()]
    )
    track_keys = {run.key for run in context.recording_runs or context.get_actual_runs()}
    measured_cues = {"face", *format_cues(face.cues, context.parameters.cues)}
    return ScenarioComparison(
        actual_caption=_format_caption(face),
        hypothetical_caption=_format_caption(context.face) if scenario else None,
        conditions=list_conditions(context.face),
        crop=context.restored_face.crop.image,
        measured_cues=frozenset(measured_cues | ({"voice"} if face.voice_scores else set())),
        changes=scenario.what_if.list_changes(context.parameters) if scenario else {},
        changed_count=len(context.changed_indices),
        frame_count=len(context.records),
        pending_count=context.hypothetical_outcomes.count(None),
        error_counts=tuple(ErrorCounts.from_runs(item, labels) for item in runs),
        recording_errors=(
            ErrorCounts.from_runs(context.recording_runs, labels)
            if context.recording_runs
            else None
        ),
        label=context.label,
        labeled_track_count=len(track_keys & labels.keys()),
        track_count=len(track_keys),
        samples=_list_sample_choices(context),
        candidate_names=tuple(candidate.name for candidate in face.candidates),
    )


def list_conditions(face: FaceResult) -> tuple[Condition, ...]:
    """Return the conditions with a number that apply to `face`, and any other that it fails."""
    belief = face.belief
    parameters = belief.rule.parameters
    text_by_reason = {}
    if face.candidates:
        if parameters.criterion.is_probability:
            threshold_text = _format_limit(100 * belief.measure, 100 * parameters.threshold, "%")
        else:
            threshold_text = _format_limit(belief.measure, parameters.threshold)
        text_by_reason[WithheldReason.THRESHOLD] = f"threshold: {threshold_text}"
        if math.isfinite(floor := get_face_floor(face)):
            score = Outcome.from_face(face).biometric_log_odds - _get_prior(face)
            floor_text = _format_limit(score, floor - _get_prior(face))
            text_by_reason[WithheldReason.FACE_FLOOR] = f"face floor: face score {floor_text}"
        if math.isfinite(parameters.lead_floor):
            lead = math.copysign(belief.quality, face.candidates[0].probability - face.unknown)
            text_by_reason[WithheldReason.LEAD] = (
                f"lead: {_format_limit(lead, parameters.lead_floor)}"
            )
    if face.reason:
        text_by_reason[WithheldReason.UNCLEAR] = f"unclear: {face.reason}"
    return tuple(
        Condition(reason, text_by_reason.get(reason, reason.value), reason not in face.withheld)
        for reason in dict.fromkeys([*text_by_reason, *face.withheld])
    )


def get_face_floor(face: FaceResult) -> float:
    """Return the `Outcome.biometric_log_odds` that a name for `face` needs; may be -inf."""
    parameters = face.belief.rule.parameters
    return max(parameters.face_floor, parameters.min_face_score + _get_prior(face))


def _get_prior(face: FaceResult) -> float:
    return face.candidates[0].contributions["prior"] if face.candidates else 0.0


def _format_limit(value: float, limit: float, unit: str = "") -> str:
    text = f"{value:z.{1 if abs(value - limit) > 0.1 else 3}f}{unit}"
    text = {"100.0%": "over 99.9%", "0.0%": "under 0.1%"}.get(text, text)  # never certainty
    return f"{text}, needs {limit:.3g}{unit}"


def _list_sample_choices(context: InspectionContext) -> tuple[SampleChoice, ...]:
    candidates = context.actual_face.candidates
    member = context.actual_gallery.members.get(candidates[0].person) if candidates else None
    if not member:
        return ()
    person = member.person
    crops = context.get_sample_cache(person).crops
    return tuple(
        SampleChoice(
            id=sample.id,
            caption=_format_pose(sample) if sample.kind == SampleKind.ENROLLED else sample.kind,
            description=f"{person.name}: {sample.kind} {sample.created:%d %b %H:%M}",
            image=crops[sample.id].image,
        )
        for sample in reversed(person.samples)  # a recent correction is the likeliest culprit
    )


def _format_pose(sample: Sample) -> str:
    if max(abs(sample.yaw), abs(sample.pitch)) < _FRONTAL_DEGREES:
        return "front"
    if abs(sample.yaw) >= abs(sample.pitch):
        return f"turn {sample.yaw:+.0f}°"
    return f"tilt {sample.pitch:+.0f}°"


def _format_caption(face: FaceResult) -> str:
    if face.named_candidate or not face.candidates:
        return face.caption
    candidate = face.candidates[0]
    return f"{face.caption} ({candidate.name} {format_percent(candidate.probability)})"
