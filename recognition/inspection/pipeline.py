"""A snapshot of every pipeline stage from the frame to the decision, with a caption for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from recognition.arrays import Floats, Image
from recognition.cues.built_in import format_cues
from recognition.faces.alignment import align_five_points
from recognition.formatting import format_count, format_percent
from recognition.fusion.decision import WithheldReason
from recognition.graph.attribution import ScoreAttribution
from recognition.inspection.context import InspectionContext
from recognition.inspection.explanations import (
    Explanation,
    PosteriorEntry,
    explain_decision,
    format_quality_advice,
    list_posterior,
)
from recognition.inspection.feature_maps import FeatureMaps, compute_feature_maps
from recognition.inspection.graph_layout import GraphLayout, compute_graph_layout
from recognition.inspection.network import NetworkSnapshot, create_network_snapshot

_ALIGNED_SIDE_PIXELS = 224  # the engines' 112 would look coarse on a projector
_MAX_NAME_LENGTH = 30
_MIN_NOTABLE_LOG_ODDS = 0.5
_EMPTY_GALLERY_TEXT = "Nobody is enrolled yet, so every face is unknown."


class PipelineStage(StrEnum):
    """The stages in processing order."""

    CAMERA = auto()
    ALIGNMENT = auto()
    FEATURES = auto()
    GRAPH = auto()
    NETWORK = auto()
    POSTERIOR = auto()


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class PipelineSnapshot:
    """The intermediate results for one face. Fields that need a candidate are None without one."""

    person_id: str | None  # of the named person
    label: str  # a name, "unknown" or "unclear"
    summary: str  # the reason for `label`
    captions: Mapping[PipelineStage, str]
    crop: Image
    landmarks: Floats  # (468, 2) as fractions of the crop's side
    aligned: Image
    engine: str
    feature_maps: FeatureMaps
    attribution: ScoreAttribution
    graph_layout: GraphLayout | None
    cue_texts: Mapping[str, str]  # the measured value of each soft cue
    explanation: Explanation | None
    network: NetworkSnapshot | None
    posterior: tuple[PosteriorEntry, ...]
    threshold: float | None  # None unless the naming rule thresholds the posterior


def create_pipeline_snapshot(context: InspectionContext) -> PipelineSnapshot:
    """Return every stage for the selected face. It also works with an empty gallery."""
    face = context.face
    crop = context.restored_face.crop
    parameters = context.parameters
    feature_maps = compute_feature_maps(context)
    attribution = context.attribution
    explanation = explain_decision(context) if face.candidates else None
    is_enrolled = face.candidates and context.best_candidate.person in context.gallery.members
    point_count = len(crop.mesh.points)
    captions = {
        PipelineStage.CAMERA: _format_camera_caption(len(context.record.faces)),
        PipelineStage.ALIGNMENT: f"{point_count} points on the face set its angle and size.",
        PipelineStage.FEATURES: _format_features_caption(feature_maps),
        PipelineStage.GRAPH: _format_graph_caption(attribution),
        PipelineStage.NETWORK: _format_network_caption(explanation),
        PipelineStage.POSTERIOR: _format_posterior_caption(context),
    }
    summary = explanation.text if explanation else format_quality_advice(face)
    return PipelineSnapshot(
        person_id=face.person,
        label=face.name or face.status,
        summary=_elide_names(summary or _EMPTY_GALLERY_TEXT, context),
        captions={stage: _elide_names(caption, context) for stage, caption in captions.items()},
        crop=crop.image,
        landmarks=crop.mesh.points[:, :2] / len(crop.image),
        aligned=align_five_points(crop, _ALIGNED_SIDE_PIXELS),
        engine="PCANet" if feature_maps.is_active_engine else context.gallery.model_pack.name,
        feature_maps=feature_maps,
        attribution=attribution,
        graph_layout=compute_graph_layout(context) if context.has_samples else None,
        cue_texts=format_cues(face.cues, parameters.cues),
        explanation=explanation,
        network=create_network_snapshot(context) if is_enrolled else None,
        posterior=list_posterior(context),
        threshold=parameters.threshold if parameters.criterion.is_probability else None,
    )


def _elide_names(text: str, context: InspectionContext) -> str:
    """Truncate long names in `text`, which would otherwise shrink to an illegible font size."""
    names = (candidate.name for candidate in context.face.candidates)
    for name in sorted(names, key=len, reverse=True):
        if len(name) > _MAX_NAME_LENGTH:
            text = text.replace(name, f"{name[: _MAX_NAME_LENGTH - 1].rstrip()}…")
    return text


def _format_camera_caption(face_count: int) -> str:
    pronoun = "it" if face_count == 1 else "this one"
    return f"The camera sees {format_count(face_count, 'face')}, and we follow {pronoun}."


def _format_features_caption(feature_maps: FeatureMaps) -> str:
    size = len(feature_maps.scaled_embedding)
    if feature_maps.is_active_engine:
        return f"Filters find edges. A {feature_maps.metric_name} makes {size} numbers of them."
    return f"A {feature_maps.metric_name} turns the face into {size} numbers."


def _format_graph_caption(attribution: ScoreAttribution) -> str:
    if attribution.person is None:
        return "With no enrolled face to link to, every link leads to unknown."
    fraction_text = format_percent(attribution.value)
    return f"Similar faces are linked. By the face alone, {attribution.name} has {fraction_text}."


def _format_network_caption(explanation: Explanation | None) -> str:
    if not explanation:
        return "Cues are measured, with nobody to weigh them for."
    cue, _, start, end = max(explanation.steps, key=lambda step: abs(step.end - step.start))
    if abs(end - start) < _MIN_NOTABLE_LOG_ODDS:
        return "Each cue shifts the odds, but none says much here."
    favored = explanation.best if end > start else explanation.alternative
    return f"Each cue shifts the odds; the {cue} points to {favored.name}."


def _format_posterior_caption(context: InspectionContext) -> str:
    face = context.face
    parameters = context.parameters
    if not face.candidates:
        return "Unknown is the only answer until someone enrolls."
    if not parameters.criterion.is_probability:
        return f"A name needs a clear lead, and {face.name or 'nobody'} has it."
    # The first sentence says why this percentage differs from the graph's.
    candidate = context.best_candidate
    probability_text = format_percent(candidate.probability)
    result = f"With the prior and all cues, {candidate.name} has {probability_text}."
    requirement = f"A name needs {100 * parameters.threshold:g}%"
    if face.named_candidate or WithheldReason.THRESHOLD in face.withheld:
        return f"{result} {requirement}."
    return f"{result} A name also needs a clear face that fits."
