"""An incremental extreme value machine (EVM), the baseline of the long-term protocol."""

import numpy as np

from recognition.arrays import Floats, Ints, l2_normalize

_TAIL_SIZE = 3  # nearest points of other labels that a Weibull distribution is fitted to
_CHUNK_ROWS = 256


def predict_incrementally(
    points: Floats, labels: Ints, probes: Floats, point_counts: Ints
) -> tuple[Ints, Floats]:
    """Return the best label and its inclusion probability for each of the (N, D) `probes`.

    The (M, D) `points` arrive in order with their `labels`, and a probe sees as many as its entry
    in `point_counts`. Each point's Weibull is fitted once, as soon as there are enough points of
    other labels, and none is pruned. Before the first fit, both results are -1.
    """
    best_labels = np.full(len(probes), -1)
    probabilities = np.full(len(probes), -1.0)
    counts_at_fit = _count_points_at_fit(labels)
    if not len(counts_at_fit):
        return best_labels, probabilities
    points = l2_normalize(points)
    tails = np.zeros((len(counts_at_fit), _TAIL_SIZE))
    for start in range(0, len(tails), _CHUNK_ROWS):
        rows = slice(start, min(start + _CHUNK_ROWS, len(tails)))
        distances = _compute_distances(points[rows], points, counts_at_fit[rows])
        distances[labels[rows, None] == labels[: distances.shape[1]]] = np.inf
        tails[rows] = np.partition(distances, _TAIL_SIZE - 1)[:, :_TAIL_SIZE]
    shapes, scales = fit_weibull(tails / 2)

    fitted_counts = np.searchsorted(counts_at_fit, point_counts, side="right")
    answered = np.flatnonzero(fitted_counts)
    for start in range(0, len(answered), _CHUNK_ROWS):
        indices = answered[start : start + _CHUNK_ROWS]
        distances = _compute_distances(
            l2_normalize(probes[indices]), points, fitted_counts[indices]
        )
        count = distances.shape[1]
        # Compared in log space: far from every point, all the probabilities underflow to zero.
        exponents = shapes[:count] * np.log(distances / scales[:count])
        best_labels[indices] = labels[exponents.argmin(axis=1)]
        probabilities[indices] = np.exp(-np.exp(np.minimum(exponents.min(axis=1), 700)))
    return best_labels, probabilities


def fit_weibull(values: Floats) -> tuple[Floats, Floats]:
    """Return the maximum-likelihood shape and scale of each row of the positive (N, K) `values`."""
    maxima = values.max(axis=1)
    logs = np.log(values / maxima[:, None])
    low = np.full(len(values), 0.05)
    high = np.full(len(values), 500.0)
    for _ in range(24):  # bisection
        shapes = np.sqrt(low * high)
        powers = np.exp(shapes[:, None] * logs)
        is_above = (powers * logs).sum(axis=1) / powers.sum(axis=1) - logs.mean(axis=1) > 1 / shapes
        high = np.where(is_above, shapes, high)
        low = np.where(is_above, low, shapes)
    return shapes, maxima * powers.mean(axis=1) ** (1 / shapes)


def _count_points_at_fit(labels: Ints) -> Ints:
    """Return how many points have arrived when each is fitted. They are fitted in order."""
    counts = [0]
    for index, label in enumerate(labels):
        negative_indices = np.flatnonzero(labels != label)
        if len(negative_indices) < _TAIL_SIZE:
            break
        counts.append(max(counts[-1], index + 1, int(negative_indices[_TAIL_SIZE - 1]) + 1))
    return np.array(counts[1:], int)


def _compute_distances(probes: Floats, points: Floats, counts: Ints) -> Floats:
    """Return the cosine distances of unit vectors, with infinity beyond each probe's count."""
    distances = np.maximum(1 - probes @ points[: counts.max()].T, 1e-12)
    distances[np.arange(counts.max()) >= counts[:, None]] = np.inf
    return distances
