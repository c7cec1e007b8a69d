"""Fitting a pack's `OcclusionModel` on faces under drawn occluders."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from recognition.arrays import Floats, Ints
from recognition.engines.model_pack import ModelPack
from recognition.engines.occlusion import OcclusionModel
from recognition.engines.similarity import EmbeddingSpace
from recognition.faces.alignment import FaceCrop
from recognition.fitting import occluders
from recognition.fitting.augmentation import Augmenter
from recognition.fitting.datasets import FaceLocator, LabeledImage, split_for_calibration
from recognition.parallel import map_threads
from recognition.progress import Progress, track_progress

_DRAW_FUNCTIONS = (
    occluders.draw_headscarf,
    occluders.draw_beard,
    occluders.draw_hand,
    occluders.draw_thick_frames,
    occluders.draw_sunglasses,
    occluders.draw_mask,
)
_GROUP_SIZE = 5  # different people who wear one and the same occluder
_MIN_FACE_COUNT = 300  # with fewer, the margin cannot be estimated
_MAX_FACE_COUNT = 3000
_L2_PENALTY = 1 / 3


def add_occlusion_model(
    pack: ModelPack, images: Sequence[LabeledImage], locator: FaceLocator, progress: Progress
) -> ModelPack:
    """Return `pack`, which has none yet, with an occlusion model.

    It is fitted on one of `images` a person. With fewer than 300 faces, `pack` is not changed.
    """
    _, candidates = split_for_calibration(images, len(images))
    indices = np.random.default_rng(0).permutation(len(candidates))[:_MAX_FACE_COUNT]
    faces = locator.locate([candidates[index] for index in indices], progress)
    if len(faces) < _MIN_FACE_COUNT:
        return pack
    augmenter = Augmenter(faces, locator)
    groups = np.arange(len(faces)) // _GROUP_SIZE
    kinds = groups % len(_DRAW_FUNCTIONS)
    is_relit = groups // len(_DRAW_FUNCTIONS) % 2 == 1

    def embed_occluded_face(index: int) -> Floats:
        crop = faces[index].load_crop()
        seed = int(groups[index])
        image = _DRAW_FUNCTIONS[kinds[index]](crop, np.random.default_rng(seed))
        if is_relit[index]:
            crop = augmenter.augment(FaceCrop(image, crop.mesh), seed)
        else:
            crop = FaceCrop(image, locator.detector.fit(image, crop.mesh.region) or crop.mesh)
        return pack.engine.embed_crop(crop).embedding

    tasks = track_progress(range(len(faces)), "Drawing occluders", progress)
    embeddings = np.array(list(map_threads(embed_occluded_face, tasks)))
    space = pack.space
    # The calibration's own margin already covers shared lighting.
    margin = _measure_impostor_shift(embeddings[~is_relit], groups[~is_relit], space)
    negatives = space.negatives.vectors
    classifier = LogisticRegression(alpha=_L2_PENALTY, max_iter=300)
    classifier.fit(np.vstack([negatives, embeddings]), np.pad(kinds + 1, (len(negatives), 0)))
    model = OcclusionModel(
        weights=(classifier.coef_[1:] - classifier.coef_[0]).T.astype(np.float32),
        bias=(classifier.intercept_[1:] - classifier.intercept_[0]).astype(np.float32),
        margin=margin,
    )
    return replace(pack, space=space.with_occlusion_model(model))


def _measure_impostor_shift(embeddings: Floats, groups: Ints, space: EmbeddingSpace) -> float:
    """Return how far the impostors' median similarity rises within `groups`."""
    occluded = space.create_nodes(embeddings)
    clear = space.validation_impostors
    shares_occluder = np.triu(groups[:, None] == groups, 1)
    occluded_similarities = occluded.compute_similarity(occluded)[shares_occluder]
    clear_similarities = clear.compute_similarity(clear)[np.triu_indices(len(clear), 1)]
    return max(float(np.median(occluded_similarities) - np.median(clear_similarities)), 0.0)
