"""PCANet's intermediate maps for a face, and its face score per pixel."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from recognition.arrays import Floats, Image
from recognition.engines.base import PCANetView
from recognition.engines.model_pack import get_built_in_engine, get_built_in_pack
from recognition.graph.attribution import EdgeKind
from recognition.graph.person_nodes import PersonNodes
from recognition.inspection.context import InspectionContext, SampleCache

_BASELINE_BLUR_FRACTION = 0.06  # of the face's width: enough to remove one sample's details
_MIN_PENALTY_LOG_ODDS = 1.0  # smaller penalties are not reported
_baseline_cache: WeakKeyDictionary[PersonNodes, Floats] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ScoreMap:
    """The face score for the best candidate, distributed over the pixels of the aligned face."""

    name: str
    pixel_log_odds: Floats  # (H, W); sums to `score - required_score`
    score: float  # the face score; PCANet's own while another engine is active
    required_score: float | None  # for a name; None, treated as 0, if no single score decides
    penalty_kind: EdgeKind | None  # the kind of edge that lowers the score most
    is_withheld: bool  # the score suffices, but the face is unclear or its name is taken


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class FeatureMaps:
    """The stages of PCANet for one face, as 8-bit grayscale images."""

    aligned: Image
    first_filters: tuple[Image, ...]
    second_filters: tuple[Image, ...]
    responses: tuple[Image, ...]  # one per first-stage filter
    codes: tuple[Image, ...]  # one per first-stage filter
    metric_name: str  # the active engine's model that outputs the embedding
    scaled_embedding: Floats  # (D,) the active engine's, in [0, 1], where 0.5 stands for 0
    score_map: ScoreMap | None  # None if there is no enrolled face to compare with
    is_active_engine: bool  # False while the active engine is not based on PCANet


def compute_feature_maps(context: InspectionContext) -> FeatureMaps:
    """Return the selected face at each stage of PCANet, and its score map."""
    active_view = context.gallery.model_pack.engine.get_pcanet_view()
    is_active_engine = active_view is not None
    view = active_view or get_built_in_engine().get_pcanet_view()
    assert view is not None
    network, aligned = view.get_pcanet_input(context.restored_face.crop)
    score_map = _compute_score_map(context, view, is_active_engine) if context.has_samples else None
    embedding = context.restored_face.node.vectors[0]
    return FeatureMaps(
        aligned=_normalize_range(np.exp(aligned)),
        first_filters=tuple(map(_normalize_range, network.first)),
        second_filters=tuple(map(_normalize_range, network.second)),
        responses=tuple(map(_normalize_signed, network.first_maps(aligned[None])[0])),
        codes=tuple(map(_normalize_range, network.codes(aligned[None])[0])),
        metric_name=active_view.metric_name if active_view else "deep network",
        scaled_embedding=np.clip(0.5 + embedding * np.sqrt(len(embedding)) / 4, 0, 1),
        score_map=score_map,
        is_active_engine=is_active_engine,
    )


def _compute_score_map(
    context: InspectionContext, view: PCANetView, is_active_engine: bool
) -> ScoreMap:
    """Any two faces correlate somewhat, so the cosine that a name requires is subtracted."""
    cache = context.sample_cache
    attribution = context.attribution
    required_score = context.required_score or 0.0
    person_nodes = context.gallery.get_person_nodes(cache.person.id)
    space = person_nodes.space if is_active_engine else get_built_in_pack().space
    template = person_nodes.template.vectors[0] if is_active_engine else cache.pcanet_template
    pixel_cosines = view.compute_agreement(context.restored_face.crop, template)
    score = attribution.score
    if not is_active_engine:
        node = replace(
            space.create_nodes(template[None]),
            sample_correlation=person_nodes.template.sample_correlation,
        )
        # The template's cohort approximates the face's, which would cost another embedding.
        log_ratio = space.calibration.compute_llr(
            pixel_cosines.sum() - node.cohort_mean, node.sample_correlation
        )
        score += float(log_ratio[0]) - attribution.base_score
    if person_nodes not in _baseline_cache:
        _baseline_cache[person_nodes] = _compute_baseline(view, cache, person_nodes, template)
    log_odds = space.calibration.slope * pixel_cosines
    log_odds = log_odds - _baseline_cache[person_nodes] * (log_odds.sum() - score + required_score)
    effects = attribution.effects
    penalty_kinds = (kind for kind, effect in effects.items() if effect < -_MIN_PENALTY_LOG_ODDS)
    return ScoreMap(
        name=attribution.name,
        pixel_log_odds=log_odds,
        score=score,
        required_score=context.required_score,
        penalty_kind=min(penalty_kinds, key=effects.__getitem__, default=None),
        is_withheld=not context.face.named_candidate and attribution.score > required_score,
    )


def _compute_baseline(
    view: PCANetView, cache: SampleCache, person_nodes: PersonNodes, template: Floats
) -> Floats:
    """Return (H, W) weights that sum to 1: where the person's main sample matches `template`.

    With uniform weights, the border of the face would always count against the person.
    """
    main_sample = cache.person.face_samples[int(person_nodes.sample_weights.argmax())]
    cosines = view.compute_agreement(cache.crops[main_sample.id], template).astype(np.float32)
    sigma = _BASELINE_BLUR_FRACTION * len(cosines)
    blurred = cv2.GaussianBlur(cosines, (0, 0), sigma).clip(1e-12)
    return blurred / blurred.sum()


def _normalize_range(values: Image) -> Image:
    """Map the minimum of `values` to 0 and the maximum to 255."""
    minimum = float(values.min())
    maximum = float(values.max())
    return ((values - minimum) * (255 / (maximum - minimum or 1))).astype(np.uint8)


def _normalize_signed(values: Floats) -> Image:
    """Map 0 to mid-gray. Outliers are clipped, or they would hide the other responses."""
    return (127.5 + values * (50 / (float(values.std()) or 1))).clip(0, 255).astype(np.uint8)
