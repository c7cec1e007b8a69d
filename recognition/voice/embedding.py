"""Speaker embeddings: vectors that depend on the speaker, and little on the room or channel."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recognition.arrays import Floats, l2_normalize
from recognition.voice.features import (
    CEPSTRUM_SIZE,
    LOG_PITCH_COLUMN,
    PERIODICITY_COLUMN,
    VOICING_THRESHOLD,
)

_VARIANCE_FLOOR = 0.02  # relative to each column's total variance


@dataclass(frozen=True, slots=True, eq=False)
class DiagonalGMM:
    """A mixture of K Gaussians with diagonal covariances."""

    weights: Floats  # (K,)
    means: Floats  # (K, D)
    variances: Floats  # (K, D)

    def compute_posteriors(self, points: Floats, temperature: float = 1.0) -> Floats:
        """Return the (N, K) component posteriors of (N, D) `points`; rows sum to 1.

        A higher `temperature` spreads each point over more components.
        """
        scaled_means = self.means / self.variances
        normalizers = (self.means * scaled_means + np.log(self.variances)).sum(axis=1) / 2
        offsets = np.log(self.weights) - normalizers
        logits = points @ scaled_means.T - points**2 @ (0.5 / self.variances).T + offsets
        logits = (logits - logits.max(axis=1, keepdims=True)) / temperature
        odds = np.exp(np.maximum(logits, -30))  # denormal numbers are a hundred times slower
        return odds / odds.sum(axis=1, keepdims=True)

    @classmethod
    def fit(
        cls, points: Floats, component_count: int, seed: int = 0, max_iterations: int = 15
    ) -> Self:
        """Fit (N, D) `points` by expectation maximization, initialized at random points."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        scale = points.std(axis=0) + 1e-4
        estimator = GaussianMixture(
            component_count,
            covariance_type="diag",
            reg_covar=1e-4,  # sufficient for single precision
            max_iter=max_iterations,
            init_params="random_from_data",
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(points / scale)  # a background model does not need convergence
        variances = np.maximum(estimator.covariances_, _VARIANCE_FLOOR) * scale**2
        return cls(estimator.weights_, estimator.means_ * scale, variances)


_UBM_COMPONENT_COUNT = 64
_UBM_CEPSTRUM_SIZE = 28
_UBM_DELTA_COUNT = 20
# The mean spectrum depends partly on the microphone and partly on the speaker.
_MEAN_SUBTRACTION_FRACTION = 0.5
_ALIGNMENT_TEMPERATURE = 4.0  # soft alignments are robust to reverberation and noise
_RELEVANCE_FACTOR = 4.0  # the frame count at which adaptation moves a mean halfway
_CORRELATION_INDICES = np.triu_indices(20, 1)


@dataclass(frozen=True, slots=True, eq=False)
class UniversalBackgroundModel:
    """The speaker-independent distribution of feature frames (UBM)."""

    mixture: DiagonalGMM

    @classmethod
    def fit(cls, frame_sets: list[Floats]) -> Self:
        """Fit `frame_sets`, one (F, FEATURE_COUNT) array per utterance."""
        points = np.vstack([_select_ubm_features(frames) for frames in frame_sets])
        return cls(DiagonalGMM.fit(points, _UBM_COMPONENT_COUNT))

    def compute_supervector(self, frames: Floats) -> Floats:
        """Return the L2-normalized shifts of all means under MAP adaptation to `frames`.

        See Reynolds, Quatieri and Dunn (2000).
        """
        mixture = self.mixture
        points = _select_ubm_features(frames)
        posteriors = mixture.compute_posteriors(points, _ALIGNMENT_TEMPERATURE)
        counts = posteriors.sum(axis=0)[:, None]
        shifts = (posteriors.T @ points - counts * mixture.means) / (counts + _RELEVANCE_FACTOR)
        return l2_normalize(
            (shifts * np.sqrt(mixture.weights[:, None] / mixture.variances)).ravel()
        )


def _select_ubm_features(frames: Floats) -> Floats:
    frames = frames.astype(np.float32)
    cepstra = frames[:, :_UBM_CEPSTRUM_SIZE]
    cepstra = cepstra - _MEAN_SUBTRACTION_FRACTION * cepstra.mean(axis=0)
    deltas = frames[:, CEPSTRUM_SIZE : CEPSTRUM_SIZE + _UBM_DELTA_COUNT]
    return np.hstack([cepstra, deltas, frames[:, LOG_PITCH_COLUMN:]])


def compute_statistics(frames: Floats) -> Floats:
    """Return long-term statistics of `frames`: mean cepstra, deviations, correlations and pitch."""
    frames = frames.astype(np.float32)
    is_voiced = frames[:, PERIODICITY_COLUMN] > VOICING_THRESHOLD
    voiced_frames = frames[is_voiced] if is_voiced.any() else frames
    loud_frames = frames[frames[:, 0] >= np.median(frames[:, 0])]
    deviations = frames[:, :LOG_PITCH_COLUMN].std(axis=0) + 1e-3
    cepstra = frames[:, :CEPSTRUM_SIZE]
    standardized = (cepstra - cepstra.mean(axis=0)) / deviations[:CEPSTRUM_SIZE]
    subsets = (frames, voiced_frames, loud_frames)
    statistics = [
        *(subset[:, :CEPSTRUM_SIZE].mean(axis=0) for subset in subsets),
        np.log(deviations),
        (standardized.T @ standardized)[_CORRELATION_INDICES] / len(frames),
        np.percentile(voiced_frames[:, LOG_PITCH_COLUMN], [10, 25, 50, 75, 90]),
        [voiced_frames[:, PERIODICITY_COLUMN].mean()],
    ]
    return np.concatenate(statistics, dtype=np.float32)


_SUPERVECTOR_WEIGHT = 0.36  # its fraction of an embedding's squared norm


@dataclass(frozen=True, slots=True, eq=False)
class Projection:
    """An affine map, scaled so that the training examples' mean squared norm is 1."""

    mean: Floats  # (D,)
    matrix: Floats  # (D, E)

    def __call__(self, descriptors: Floats) -> Floats:
        return (descriptors - self.mean) @ self.matrix


@dataclass(frozen=True, slots=True, eq=False)
class Whitening:
    """Maps both descriptors to a *channel vector*, which has equal variance in all directions.

    Unlike an embedding it preserves the channel, and amplifies directions that were rare in
    training. The dot product of two is near 0, unless both are outliers in the same direction.
    """

    supervector_axes: Floats  # (D, A) the principal axes of the supervectors
    projection: Projection

    def __call__(self, supervectors: Floats, statistics: Floats) -> Floats:
        return self.projection(np.hstack([supervectors @ self.supervector_axes, statistics]))


@dataclass(frozen=True, slots=True, eq=False)
class SpeakerEmbedder:
    """The trained maps from feature frames to an embedding and a channel vector."""

    ubm: UniversalBackgroundModel
    supervector_projection: Projection
    statistics_projection: Projection
    whitening: Whitening

    @property
    def embedding_size(self) -> int:
        projections = (self.supervector_projection, self.statistics_projection)
        return sum(projection.matrix.shape[1] for projection in projections)

    def __call__(self, frame_sets: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Return the mean embedding and channel vector of `frame_sets`, one array per utterance.

        Both are zero if there are no frames. An utterance's weight is only the square root of
        its frame count, because all its frames come from one room.
        """
        frame_sets = [frames for frames in frame_sets if len(frames)]
        if not frame_sets:
            channel_vector_size = self.whitening.projection.matrix.shape[1]
            return np.zeros(self.embedding_size), np.zeros(channel_vector_size)
        weights = np.sqrt([len(frames) for frames in frame_sets], dtype=np.float32)
        supervector = np.average(
            [self.ubm.compute_supervector(frames) for frames in frame_sets], axis=0, weights=weights
        )
        statistics = np.average(
            [compute_statistics(frames) for frames in frame_sets], axis=0, weights=weights
        )
        return self.project(supervector, statistics), self.whitening(supervector, statistics)

    def project(self, supervectors: Floats, statistics: Floats) -> Floats:
        """Return the embeddings of `supervectors` and `statistics`, for one row or for many."""
        return np.hstack(
            [
                _SUPERVECTOR_WEIGHT**0.5 * self.supervector_projection(supervectors),
                (1 - _SUPERVECTOR_WEIGHT) ** 0.5 * self.statistics_projection(statistics),
            ]
        )
