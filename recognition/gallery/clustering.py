"""Agglomerative clustering, for faces and for voices."""

from collections.abc import Callable, Sequence

import numpy as np

from recognition.arrays import Bools, Floats


def merge_clusters[Model](
    clusters: Sequence[list[int]],
    build_model: Callable[[list[int]], Model],
    score_pairs: Callable[[list[list[int]], list[Model]], Floats],
) -> list[list[int]]:
    """Merge the two most similar clusters while their log-odds of being one person exceed 0.

    `clusters` hold item indices. `build_model` summarizes one cluster, and `score_pairs` gives the
    (C, C) log-odds of being one person for C clusters and their models. A merged cluster takes
    the lower of its two indices.
    """
    merged = list(clusters)
    if len(merged) < 2:
        return merged
    models = [build_model(cluster) for cluster in merged]
    while len(merged) > 1:
        log_odds = score_pairs(merged, models)
        log_odds[np.tri(len(merged), dtype=bool)] = -np.inf
        if log_odds.max() <= 0:
            break
        target, source = divmod(int(log_odds.argmax()), len(merged))
        merged[target] = merged[target] + merged.pop(source)
        models[target] = build_model(merged[target])
        del models[source]
    return merged


def find_connected_components(adjacency: Bools) -> list[list[int]]:
    """Return the components of the (N, N) `adjacency`, ordered by their first nodes."""
    components = []
    unassigned = np.ones(len(adjacency), bool)
    while unassigned.any():
        frontier = np.arange(len(adjacency)) == unassigned.argmax()
        visited = frontier
        while frontier.any():
            frontier = adjacency[frontier].any(axis=0) & unassigned & ~visited
            visited = visited | frontier
        components.append(np.flatnonzero(visited).tolist())
        unassigned &= ~visited
    return components
