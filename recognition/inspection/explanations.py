"""Explanations of a decision: its posterior and each cue's contribution."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from recognition.cues.built_in import format_cues
from recognition.faces.issues import QualityIssue
from recognition.formatting import format_percent
from recognition.fusion.decision import WithheldReason
from recognition.graph.attribution import EdgeKind
from recognition.inspection.context import InspectionContext
from recognition.people import Person
from recognition.results import FaceResult

# Log likelihood ratios at which the wording changes. They affect no decision.
_STRONG_MATCH_LLR = 4.0
_WEAK_MATCH_LLR = 0.0
_MISMATCH_LLR = -4.0
_MIN_NOTABLE_LOG_ODDS = 0.5  # smaller contributions are not mentioned
_MIN_BRIGHTNESS_RATIO = 1.4  # to every sample, above which the lighting is mentioned
_MIN_POSE_GAP_DEGREES = 15.0  # to the nearest sample, above which the pose is mentioned
_RECENT_ENCOUNTER_COUNT = 6
_MIN_MISS_COUNT = 3  # among the recent encounters

# Why a face that resembles the person is not named, by the decisive kind of edge.
_REJECTION_TEXTS = {
    EdgeKind.REJECTED: "a stored rejection says that it is not. If that was a mistake, undo it or "
    "remove it in People",
    EdgeKind.CANNOT_LINK: "it was seen beside {name}, so it is someone else",
    EdgeKind.CHILD: "small children look alike, so a child's face must fit better than this",
    EdgeKind.SUPPORT: "it is just as close to strangers who resemble {name}",
    EdgeKind.RECENT: "the recent faces that it is linked to do not",
    EdgeKind.EARLIER: "the graph of that moment spoke against it",
}
_FACE_CUE_NOTES: dict[EdgeKind | None, str] = {
    EdgeKind.REJECTED: EdgeKind.REJECTED,
    EdgeKind.CANNOT_LINK: "seen beside",
    EdgeKind.CHILD: "child's margin",
    EdgeKind.SUPPORT: "look-alikes",
    EdgeKind.RECENT: "recent faces",
}


class PosteriorEntry(NamedTuple):
    """The posterior probability of one identity."""

    person_id: str | None  # None is "unknown"
    name: str
    probability: float


def list_posterior(context: InspectionContext) -> tuple[PosteriorEntry, ...]:
    """Return the selected face's candidates in descending probability, then unknown."""
    face = context.face
    entries = (
        PosteriorEntry(candidate.person, candidate.name, candidate.probability)
        for candidate in face.candidates
    )
    return (*entries, PosteriorEntry(None, "unknown", face.unknown))


def format_explanation(context: InspectionContext) -> str:
    """Return a few plain sentences on what determined the selected face's decision.

    Raises `NoContentError` if the face has no candidate.
    """
    face = context.face
    candidate = context.best_candidate
    name = candidate.name
    if advice := format_quality_advice(face):
        return advice
    if candidate.person not in face.face_scores:
        return _format_without_face_score(context)
    score = face.face_scores[candidate.person]
    decisive_kind = _find_decisive_edge_kind(context)
    if face.named_candidate and decisive_kind == EdgeKind.RECENT:
        return (
            f"Recent faces carry the name {name} to this one, which the samples alone would "
            "not name. Confirm it to add this look."
        )
    if face.named_candidate and (cue_name := _find_deciding_cue(face)):
        rival_name = face.candidates[1].name
        return f"The face fits both {name} and {rival_name}, and the {cue_name} decides for {name}."
    if score >= _STRONG_MATCH_LLR and face.named_candidate:
        return f"The face fits {name} well{_format_opposing_cue(context)}."
    if WithheldReason.NAME_TAKEN in face.withheld and score >= _WEAK_MATCH_LLR:
        return f"Another face in view fits {name} better, and a name is given only once."
    if not face.named_candidate and decisive_kind:
        rejection_text = _REJECTION_TEXTS[decisive_kind].format(name=name)
        return f"The face looks like {name}, but {rejection_text}."
    if WithheldReason.VOICE_DISPUTED in face.withheld:
        return f"The voice fits {name}, but the face does not, so no name is given."
    cause = _format_condition_mismatch(context) if context.has_samples else ""
    if score < _MISMATCH_LLR:
        return f"The face does not fit {name}{cause}. If it is someone new, enroll them."
    cause = cause or _format_opposing_cue(context)
    summary = f"The face fits {name} {_format_match_strength(score)}{cause}"
    if face.named_candidate:
        return f"{summary}. Confirm it to add this look."
    return f"{summary}. {_format_withheld(context)} If it is {name}, say so to add this look."


def format_quality_advice(face: FaceResult) -> str | None:
    """Return the quality issue of `face` with its remedy, or None if it has no issue."""
    if not face.reason:
        return None
    return f"The face is {face.reason}. {QualityIssue(face.reason).advice}."


def _find_decisive_edge_kind(context: InspectionContext) -> EdgeKind | None:
    """Return the kind of edge, beyond the base score, without which the decision would flip."""
    if not context.has_samples or context.best_candidate.person not in context.face.face_scores:
        return None
    score = context.attribution.score
    effects = context.attribution.effects
    required_score = context.required_score or _WEAK_MATCH_LLR
    if EdgeKind.HYPOTHETICAL in effects or not effects:
        return None
    if context.face.named_candidate:
        is_propagated = score - effects.get(EdgeKind.RECENT, 0.0) < required_score <= score
        return EdgeKind.RECENT if is_propagated else None
    # An edit that came after a past frame was identified did not cause its decision.
    if effects.get(EdgeKind.EARLIER, 0.0) > _MIN_NOTABLE_LOG_ODDS:
        return None
    worst_kind = min(effects, key=effects.__getitem__)
    unpenalized_score = score - sum(min(effect, 0) for effect in effects.values())
    if effects[worst_kind] < -_MIN_NOTABLE_LOG_ODDS and score < required_score <= unpenalized_score:
        return worst_kind
    return None


def _find_deciding_cue(face: FaceResult) -> str | None:
    """Return the cue that separates two fitting candidates more than the face does, if any."""
    if len(face.candidates) < 2 or face.candidates[1].score <= 0:
        return None
    best, runner_up = face.candidates[:2]
    leads = {cue: value - runner_up.contributions[cue] for cue, value in best.contributions.items()}
    cue_name = max(leads, key=leads.__getitem__)
    return None if cue_name == "face" or leads[cue_name] < _MIN_NOTABLE_LOG_ODDS else cue_name


def _format_withheld(context: InspectionContext) -> str:
    """Return a sentence on the condition that kept the best candidate from being named."""
    face = context.face
    candidate = context.best_candidate
    parameters = context.parameters
    if not parameters.weights["face"]:
        return "But the face cue is muted."
    match face.withheld[0]:
        case WithheldReason.NAME_TAKEN:
            return "Another face in view has that name."
        case WithheldReason.WARM_UP:
            return "This preset names nobody until it has met more people."
        case WithheldReason.LEAD:
            return f"{candidate.name} does not lead the other answers."
        case WithheldReason.FACE_FLOOR:
            return "Other cues cannot give a name to a face that is under the face floor."
    if not parameters.criterion.is_probability:
        return f"The lead of {candidate.name} is under the threshold of {parameters.threshold:g}."
    if len(face.candidates) > 1 and (runner_up := face.candidates[1]).probability > face.unknown:
        return f"It could also be {runner_up.name}, so neither reaches the threshold."
    threshold_text = f"{100 * parameters.threshold:g}%"
    return (
        f"At {format_percent(candidate.probability)} it is under the threshold of {threshold_text}."
    )


def _format_without_face_score(context: InspectionContext) -> str:
    face = context.face
    candidate = context.best_candidate
    member = context.gallery.members.get(candidate.person)
    if member and not member.person.face_samples:
        summary = f"{candidate.name} has no face enrolled"
    elif face.voice_scores:
        summary = "The face cannot be made out"
    else:
        return f"The face does not fit {candidate.name}. If it is someone new, enroll them."
    if (voice_score := face.voice_scores.get(candidate.person)) is None:
        return f"{summary}, and no voice is heard from this face."
    outcome = (
        ""
        if face.named_candidate
        else f" At {format_percent(candidate.probability)} no name is given."
    )
    strength = _format_match_strength(voice_score)
    return f"{summary}, and the voice fits {candidate.name} {strength}.{outcome}"


def _format_match_strength(log_likelihood_ratio: float) -> str:
    if log_likelihood_ratio >= _STRONG_MATCH_LLR:
        return "well"
    return "weakly" if log_likelihood_ratio >= _WEAK_MATCH_LLR else "poorly"


def _format_condition_mismatch(context: InspectionContext) -> str:
    """Return a clause on how lighting or pose differ from the samples', or ""."""
    cache = context.sample_cache
    brightness = context.restored_face.quality.brightness
    if brightness * _MIN_BRIGHTNESS_RATIO < min(cache.brightness_values):
        return "; the light is much darker than at enrollment"
    if brightness > _MIN_BRIGHTNESS_RATIO * max(cache.brightness_values):
        return "; the light is much brighter than at enrollment"
    yaw, pitch, _ = context.restored_face.mesh.pose
    pose_gap = min(
        max(abs(yaw - sample.yaw), abs(pitch - sample.pitch))
        for sample in cache.person.face_samples
    )
    if pose_gap > _MIN_POSE_GAP_DEGREES:
        return "; the head is turned further than in any sample"
    return ""


def _format_opposing_cue(context: InspectionContext) -> str:
    """Return a clause on the soft cue that most lowers the best candidate's odds, or ""."""
    contributions = context.best_candidate.contributions
    soft_cues = (cue for cue in contributions if cue not in ("prior", "face"))
    worst_cue = min(soft_cues, key=contributions.__getitem__, default=None)
    if worst_cue and contributions[worst_cue] < -_MIN_NOTABLE_LOG_ODDS:
        return f", though the {worst_cue} speaks against it"
    return ""


def find_often_missed_person(people: Iterable[Person]) -> Person | None:
    """Return the first of `people` whose face score was low in several recent confirmations."""
    for person in people:
        encounters = person.encounters[1:][-_RECENT_ENCOUNTER_COUNT:]
        scores = (item.face_scores.get(person.id, _STRONG_MATCH_LLR) for item in encounters)
        if sum(score < _WEAK_MATCH_LLR for score in scores) >= _MIN_MISS_COUNT:
            return person
    return None


class LogOddsStep(NamedTuple):
    """The cumulative log-odds before and after one cue."""

    cue: str
    value_text: str  # the cue's measured value; may be empty
    start: float
    end: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """The log-odds of the best candidate against the alternative, accumulated cue by cue."""

    best: PosteriorEntry
    alternative: PosteriorEntry  # the runner-up, or unknown if that is more probable
    steps: tuple[LogOddsStep, ...]
    total_log_odds: float  # log(P(best) / P(alternative)), which is the last step's end
    text: str


def explain_decision(context: InspectionContext) -> Explanation:
    """Return the selected face's decision as a waterfall of the measured cues, and as text.

    Raises `NoContentError` if the face has no candidate.
    """
    candidate = context.best_candidate
    face = context.face
    posterior = list_posterior(context)
    has_runner_up = len(face.candidates) > 1 and face.candidates[1].score > 0
    alternative_contributions = face.candidates[1].contributions if has_runner_up else {}
    value_texts = format_cues(face.cues, context.parameters.cues)
    value_texts["face"] = _FACE_CUE_NOTES.get(_find_decisive_edge_kind(context), "")
    steps = []
    total = 0.0
    for cue, log_odds in candidate.contributions.items():
        start = total
        total = start + log_odds - alternative_contributions.get(cue, 0.0)
        steps.append(LogOddsStep(cue, value_texts.get(cue, ""), start, total))
    return Explanation(
        best=posterior[0],
        alternative=posterior[1 if has_runner_up else -1],
        steps=tuple(steps),
        total_log_odds=total,
        text=format_explanation(context),
    )
