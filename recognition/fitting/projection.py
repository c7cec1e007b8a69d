"""The projection from PCANet features to embeddings: a discriminant, then metric learning."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.random import Generator

from recognition.arrays import Floats, Ints, l2_normalize
from recognition.fitting.augmentation import Examples
from recognition.progress import Progress, track_progress

_AUGMENTED_SCATTER_WEIGHT = 0.4  # of the within-class scatter; real image pairs give the rest
_RIDGE_ALPHA = 0.3


def fit_discriminant_basis(examples: Examples, max_components: int) -> tuple[Floats, Floats]:
    """Fit a regularized LDA with K <= `max_components` directions.

    Returns the (D, K) basis and the (K,) ratios of between- to within-class variance, descending.
    """
    vectors = examples.vectors
    labels = examples.labels
    image_counts = np.bincount(labels).astype(np.float32)
    image_means = vectors.mean(axis=1)
    augmented_scatter = sum(
        _compute_scatter(vectors[:, index] - image_means) for index in range(vectors.shape[1])
    )
    within = _AUGMENTED_SCATTER_WEIGHT * _normalize_trace(np.asarray(augmented_scatter))

    denoised = (vectors[:, 0] + image_means) / 2
    has_genuine_pair = image_counts[labels] > 1
    if has_genuine_pair.any():
        residuals = denoised - compute_class_means(denoised, labels)[labels]
        residuals = residuals * image_counts[labels, None] ** -0.15
        real_scatter = _compute_scatter(residuals[has_genuine_pair])
        within += (1 - _AUGMENTED_SCATTER_WEIGHT) * _normalize_trace(real_scatter)
    within[np.diag_indices_from(within)] += _RIDGE_ALPHA

    centers = compute_class_means(image_means, labels)
    # Datasets differ in framing and sharpness, which must not be learned as identity.
    dataset_indices = np.zeros(len(centers), int)
    dataset_indices[labels] = [image.age is not None for image in examples.images]
    centers -= compute_class_means(centers, dataset_indices)[dataset_indices]
    class_weights = np.sqrt(np.minimum(image_counts, 6))
    between = _compute_scatter(centers * class_weights[:, None]) / len(centers)

    feature_count = len(within)
    component_count = min(max_components, feature_count, len(centers) - 2)
    leading = (feature_count - component_count, feature_count - 1)
    ratios, basis = scipy.linalg.eigh(between, within, subset_by_index=leading)
    return basis[:, ::-1], np.maximum(ratios[::-1], 1e-6)


def compute_class_means(vectors: Floats, labels: Ints) -> Floats:
    """Return the (C, D) class means of (N, D) `vectors`, whose `labels` run from 0 to C - 1."""
    weights = (1 / np.bincount(labels)[labels]).astype(np.float32)
    return scipy.sparse.csr_array((weights, (labels, np.arange(len(labels))))) @ vectors


def _compute_scatter(rows: Floats) -> Floats:
    return rows.T @ rows


def _normalize_trace(scatter: Floats) -> Floats:
    """Scale `scatter` to a mean eigenvalue of 1."""
    return scatter * (len(scatter) / max(scatter.trace(), 1e-12))


_BATCH_SIZE = 1024


class Objective(Protocol):
    """A metric learning loss, with its batch sampler."""

    def sample_batch(self, rng: Generator) -> Ints:
        """Return the example indices of the next batch."""

    def compute_gradient(self, embeddings: Floats, labels: Ints, learning_rate: float) -> Floats:
        """Return the loss gradient for (N, D) `embeddings`; update the objective's parameters."""


class Ldml:
    """Logistic discriminant metric learning (Guillaumin et al., 2009), low-rank, on all pairs.

    p = sigmoid(`bias` − `SCALE` · d), with d the squared distance of L2-normalized embeddings.
    """

    SCALE = 10.0
    _IMPOSTOR_WEIGHT = 0.1  # a batch has a thousand times more impostor pairs than genuine ones

    def __init__(self, embeddings: Floats, labels: Ints) -> None:
        self._sorted_indices = np.argsort(labels, kind="stable")
        self._image_counts = np.bincount(labels)
        self._offsets = np.cumsum(self._image_counts) - self._image_counts
        self.bias = 1.5 * self.SCALE

    def sample_batch(self, rng: Generator) -> Ints:
        """Sample people without replacement, then two examples of each."""
        weights = np.minimum(self._image_counts, 6) ** 1.5
        person_count = min(_BATCH_SIZE // 2, len(weights))
        people = rng.choice(len(weights), person_count, replace=False, p=weights / weights.sum())
        labels = np.tile(people, 2)
        positions = self._offsets[labels] + rng.integers(self._image_counts[labels])
        return self._sorted_indices[positions]

    def compute_gradient(self, embeddings: Floats, labels: Ints, learning_rate: float) -> Floats:
        """Return the gradient of the pairs' negative log-likelihood, and update `bias`."""
        is_genuine = labels[:, None] == labels
        squared_norms = (embeddings**2).sum(axis=1)
        distances = self.SCALE * (
            squared_norms[:, None] + squared_norms - 2 * embeddings @ embeddings.T
        )
        residuals = is_genuine - 1 / (1 + np.exp(distances - self.bias))
        pair_weights = np.where(is_genuine, 1, self._IMPOSTOR_WEIGHT)
        residuals = (residuals * pair_weights).astype(embeddings.dtype)
        np.fill_diagonal(residuals, 0)
        self.bias += 6000 * learning_rate * float(residuals.sum()) / len(labels)
        laplacian = np.diag(residuals.sum(axis=1)) - residuals
        return 2 * self.SCALE * laplacian @ embeddings


class CosineMargin:
    """Softmax over all training people with an additive cosine margin (Wang et al., 2018)."""

    _SCALE = 22.0
    _MARGIN = 0.35

    def __init__(self, embeddings: Floats, labels: Ints) -> None:
        self._centers = l2_normalize(compute_class_means(embeddings, labels))
        self._momentum = Momentum()
        # People with several images are oversampled: real variation beats augmentation.
        weights = np.where(np.bincount(labels)[labels] > 1, 2.0, 1.0)
        self._probabilities = weights / weights.sum()

    def sample_batch(self, rng: Generator) -> Ints:
        """Sample examples independently, with replacement."""
        example_count = len(self._probabilities)
        return rng.choice(example_count, min(_BATCH_SIZE, example_count), p=self._probabilities)

    def compute_gradient(self, embeddings: Floats, labels: Ints, learning_rate: float) -> Floats:
        """Return the gradient of the cross-entropy, and update the class centers."""
        targets = (np.arange(len(labels)), labels)
        # One buffer holds the logits, then the probabilities, then the gradient of the logits.
        errors = (self._SCALE * embeddings) @ self._centers.T
        errors[targets] -= self._SCALE * self._MARGIN
        np.exp(errors, out=errors)
        errors /= errors.sum(axis=1, keepdims=True)
        errors[targets] -= 1
        gradient = errors @ self._centers
        velocity = self._momentum.step(errors.T @ embeddings)
        self._centers = l2_normalize(self._centers - learning_rate * velocity)
        return gradient


class Momentum:
    """A moving average of unit-variance gradients, so that one learning rate suits any dataset."""

    def __init__(self) -> None:
        self._velocity: Floats = np.zeros((), np.float32)

    def step(self, gradient: Floats) -> Floats:
        """Accumulate `gradient`, normalized by its standard deviation; return the velocity."""
        self._velocity = 0.9 * self._velocity + gradient * (0.1 / (float(gradient.std()) + 1e-20))
        return self._velocity


EMBEDDING_SIZE = 384
# Each metric starts from the discriminant projection, and refines it for its objective.
METRICS: dict[str, Callable[[Floats, Ints], Objective] | None] = {
    "margin": CosineMargin,
    "ldml": Ldml,
    "discriminant": None,
}
_BASIS_SIZE = 1024
_EPOCH_COUNT = 5
_LEARNING_RATE = 3e-4
# Regularization: with a few images per person, the projection quickly overfits.
_NOISE_STD = 0.7
_DROPOUT_RATE = 0.2


def fit_projection(
    examples: Examples, metric: str, progress: Progress, embedding_size: int = EMBEDDING_SIZE
) -> Floats:
    """Return the projection that `fit_projections` fits for the single `metric`."""
    return fit_projections(examples, [metric], progress, embedding_size)[metric]


def fit_projections(
    examples: Examples,
    metrics: Sequence[str],
    progress: Progress,
    embedding_size: int = EMBEDDING_SIZE,
) -> dict[str, Floats]:
    """Fit a (D, K) projection, K <= `embedding_size`, for each of `metrics` (keys of `METRICS`).

    `examples` must hold centered features.
    """
    progress("Separating people", 0, 0)
    basis, ratios = fit_discriminant_basis(examples, _BASIS_SIZE)
    scales = ((ratios / ratios[0]) ** 0.3).astype(np.float32)
    initial_weights = np.diag(scales)[:, :embedding_size]
    face_count, copy_count, feature_count = examples.vectors.shape
    reduced = examples.vectors.reshape(-1, feature_count) @ basis
    reduced = reduced.reshape(face_count, copy_count, -1)
    reduced /= reduced[..., len(ratios) * 3 // 10].std()

    def fit_weights(metric: str) -> Floats:
        create_objective = METRICS[metric]
        if create_objective is None:
            return initial_weights
        objective = create_objective(
            l2_normalize(reduced.mean(axis=1) @ initial_weights), examples.labels
        )
        return _refine_weights(initial_weights, reduced, examples.labels, objective, progress)

    return {metric: basis @ fit_weights(metric) for metric in metrics}


def _refine_weights(
    weights: Floats, vectors: Floats, labels: Ints, objective: Objective, progress: Progress
) -> Floats:
    """Minimize `objective` by SGD with momentum and a linearly decaying learning rate."""
    rng = np.random.default_rng(0)
    momentum = Momentum()
    face_count, copy_count, _ = vectors.shape
    step_count = _EPOCH_COUNT * face_count * copy_count // _BATCH_SIZE + 1
    for step in track_progress(range(step_count), "Refining the projection", progress):
        learning_rate = _LEARNING_RATE * (1 - step / step_count)
        batch = objective.sample_batch(rng)
        inputs = vectors[batch, rng.integers(copy_count, size=len(batch))]
        keep_mask = rng.random(inputs.shape, np.float32) > _DROPOUT_RATE
        inputs = inputs * keep_mask / (1 - _DROPOUT_RATE)
        inputs += _NOISE_STD * rng.standard_normal(inputs.shape, np.float32)
        projected = inputs @ weights
        norms = np.linalg.norm(projected, axis=1, keepdims=True)
        embeddings = projected / norms
        gradient = objective.compute_gradient(embeddings, labels[batch], learning_rate)
        gradient -= embeddings * (gradient * embeddings).sum(axis=1, keepdims=True)
        weights = weights - learning_rate * momentum.step(inputs.T @ (gradient / norms))
    return weights
