"""Selecting a pack's negatives, and calibrating it on people that its engine has not seen."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from recognition.arrays import Floats, Ints, l2_normalize
from recognition.engines.similarity import Calibration, EmbeddingSpace, Nodes
from recognition.fitting.augmentation import Examples

# A placeholder until `calibrate` has run. Similarities do not depend on it.
PROVISIONAL_CALIBRATION = Calibration(
    slope=1.0,
    midpoint=0.0,
    single_sample_offset=0.0,
    margin=0.0,
    photo_cosine=0.5,
    near_duplicate_cosine=0.8,
)

_MAX_NEGATIVE_COUNT = 5000
_MAX_VALIDATION_IMPOSTOR_COUNT = 1500
_MIN_TRANSFER_FACE_COUNT = 200  # with fewer, the transferred negatives would only repeat them

_TEMPLATE_SIZES = (1, 2, 4, 7)  # from one photo to a guided enrollment
_MIN_GENUINE_PAIR_COUNT = 40  # of real photos; with fewer, augmented copies are used
_PRIOR_LOG_ODDS = -4.0  # weights the fit toward the impostors' tail, where the threshold lies
_L2_PENALTY = 2e-5  # keeps the slope finite when the classes are separable
_MAX_IMPOSTOR_PAIR_COUNT = 150_000  # per template size; more change the fit by under 1 %
_NEAR_DUPLICATE_QUANTILE = 0.95  # of the cosines between independent photos of one person
_MAX_COSINE = 0.9  # for both fitted cosines, which a set of near-duplicates would push to 1
_IMPOSTOR_TAIL_QUANTILE = 0.999  # the default threshold accepts about one impostor in a thousand


def create_embedding_space(
    examples: Examples, calibration: Calibration, extra_negatives: Floats | None = None
) -> EmbeddingSpace:
    """Build a space from one embedding per person of `examples`, two in three of them augmented.

    The first rows of `extra_negatives` are appended, and make up at most half of the negatives.
    """
    first_indices = np.unique(examples.labels, return_index=True)[1]
    face_indices = np.random.default_rng(0).permutation(first_indices)
    copy_indices = np.minimum(np.arange(len(face_indices)) % 3, examples.vectors.shape[1] - 1)
    vectors = examples.vectors[face_indices, copy_indices]
    impostor_count = min(_MAX_VALIDATION_IMPOSTOR_COUNT, len(vectors) // 4)
    negatives = vectors[impostor_count:][:_MAX_NEGATIVE_COUNT]
    if extra_negatives is not None:
        negatives = np.vstack([negatives, extra_negatives[: len(negatives)]])
    return EmbeddingSpace.build(negatives, vectors[:impostor_count], calibration)


def transfer_negatives(negatives: Floats, source: Floats, target: Floats) -> Floats | None:
    """Map a source engine's `negatives` to a target engine's space, the most distinctive first.

    `source` and `target` are both engines' embeddings of the same faces; returns None if there are
    too few. A linear map between them preserves group traits such as age, and so covers groups
    that those faces lack: LFW has almost no children, and a deep network confuses all children.
    """
    if len(target) < _MIN_TRANSFER_FACE_COUNT:
        return None
    mapped = Ridge(alpha=0.1).fit(source, target).predict(negatives) - target.mean(axis=0)
    order = np.argsort(-np.linalg.norm(mapped, axis=1))
    return l2_normalize(mapped[order]).astype(np.float32)


def calibrate(examples: Examples, space: EmbeddingSpace) -> Calibration:
    """Fit every field of a calibration to `examples` that hold embeddings.

    The margin covers only the simulated capture conditions. Real footage can raise it.
    """
    labels = examples.labels
    photos = examples.vectors[:, 0]
    augmented = examples.vectors[:, 1]
    genuine_cosines = (photos @ photos.T)[np.triu(labels[:, None] == labels, 1)]
    if len(genuine_cosines) >= _MIN_GENUINE_PAIR_COUNT:
        # Press photos are easier than most, so every second probe is an augmented copy.
        probes = np.where(np.arange(len(labels))[:, None] % 2, augmented, photos)
    else:  # copies overstate the genuine similarity, which makes the calibration strict
        genuine_cosines = (photos * augmented).sum(axis=1)
        labels = np.tile(labels, 2)
        photos = np.vstack([photos, augmented])
        probes = photos
    quantiles = np.quantile(genuine_cosines, [0.5, _NEAR_DUPLICATE_QUANTILE])
    photo_cosine, near_duplicate_cosine = quantiles.clip(0, _MAX_COSINE).tolist()
    calibration = replace(
        PROVISIONAL_CALIBRATION,
        photo_cosine=photo_cosine,
        near_duplicate_cosine=near_duplicate_cosine,
    )
    space = replace(space, calibration=calibration)
    genuine, impostor = _create_trials(photos, space.create_nodes(probes), labels, space)
    slope, midpoint, single_sample_offset = fit_log_ratio(genuine, impostor, _PRIOR_LOG_ODDS)
    return replace(
        calibration,
        slope=slope,
        midpoint=midpoint,
        single_sample_offset=single_sample_offset,
        margin=_estimate_condition_margin(examples, space),
    )


def fit_log_ratio(genuine: Floats, impostor: Floats, prior: float = 0.0) -> list[float]:
    """Fit LLR = slope · (score − midpoint − offsets · covariates) by logistic regression.

    Each row of `genuine` and `impostor` is a score followed by any covariates. The classes are
    weighted to `prior` log-odds, which is then subtracted. Returns [slope, midpoint, *offsets].
    """
    class_sizes = [len(genuine), len(impostor)]
    weights = np.repeat(np.array([1, np.exp(-prior)]) / class_sizes, class_sizes)
    model = LogisticRegression(alpha=_L2_PENALTY, tol=1e-8, max_iter=500)
    model.fit(np.vstack([genuine, impostor]), np.repeat([True, False], class_sizes), weights)
    slope, *coefficients = model.coef_[0].tolist()
    intercept = float(model.intercept_[0]) - prior
    slope = max(slope, 1.0)
    return [slope, *(-coefficient / slope for coefficient in (intercept, *coefficients))]


def _create_trials(
    photos: Floats, probes: Nodes, labels: Ints, space: EmbeddingSpace
) -> tuple[Floats, Floats]:
    """Return genuine and impostor rows of (similarity, sample correlation), at all template sizes.

    Each person's first `photos` form a template, and the `probes` of all other rows are scored.
    """
    repeated_labels = np.flatnonzero(np.bincount(labels) > 1)
    groups = [np.flatnonzero(labels == label) for label in repeated_labels]
    genuine = []
    impostor = []
    for size in _TEMPLATE_SIZES:
        enrolled = [indices[: min(size, len(indices) - 1)] for indices in groups]
        means = np.array([photos[indices].mean(axis=0) for indices in enrolled])
        templates = space.create_templates(means)
        probe_indices = np.setdiff1d(np.arange(len(labels)), np.concatenate(enrolled))
        similarity = templates.compute_similarity(probes[probe_indices])
        columns = np.broadcast_arrays(similarity, templates.sample_correlation[:, None])
        rows = np.stack(columns, axis=-1)
        is_genuine = repeated_labels[:, None] == labels[probe_indices]
        stride = (~is_genuine).sum() // _MAX_IMPOSTOR_PAIR_COUNT + 1
        genuine.append(rows[is_genuine])
        impostor.append(rows[~is_genuine][::stride])
    return np.vstack(genuine), np.vstack(impostor)


def _estimate_condition_margin(examples: Examples, space: EmbeddingSpace) -> float:
    """Return how far the impostors' tail rises when both faces share simulated conditions."""
    same_conditions = examples.condition_seeds[:, None] == examples.condition_seeds
    pair_mask = same_conditions & (examples.labels[:, None] != examples.labels)
    if not pair_mask.any():
        return 0.0

    def compute_tail(copy_index: int) -> np.floating:
        nodes = space.create_nodes(examples.vectors[:, copy_index])
        return np.quantile(nodes.compute_similarity(nodes)[pair_mask], _IMPOSTOR_TAIL_QUANTILE)

    return max(float(compute_tail(1) - compute_tail(0)), 0.0)
