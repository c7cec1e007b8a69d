"""Same-person tests for faces. Each one is a threshold on `EmbeddingSpace.compute_llrs`."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from recognition.analysis import Face, collect_nodes
from recognition.arrays import Bools, Floats, Ints
from recognition.engines.similarity import EmbeddingSpace, Nodes
from recognition.gallery.clustering import find_connected_components, merge_clusters


def find_confident_pairs(first: Nodes, second: Nodes, space: EmbeddingSpace) -> Bools:
    """Return which (N, M) pairs have a log likelihood ratio above `high_confidence_llr`."""
    return space.compute_llrs(first, second) > space.config.high_confidence_llr


def select_confident_matches(
    face: Face, candidates: Sequence[Face], space: EmbeddingSpace
) -> list[Face]:
    """Return the `candidates` that match `face` directly, not transitively."""
    if not candidates:
        return []
    is_match = find_confident_pairs(face.node, collect_nodes(candidates), space)[0]
    return list(compress(candidates, is_match))


def compute_match_log_odds(
    probes: Nodes, references: Nodes, space: EmbeddingSpace, template: Nodes | None = None
) -> Floats:
    """Return the (N,) log-odds that each of `probes` is the person of `references`.

    The maximum over many references overestimates an impostor in the same room, so it is used only
    above `high_confidence_llr`. Otherwise the score against their `template` is used, which a
    caller may have cached.
    """
    nearest_llr = space.compute_llrs(probes, references).max(axis=1)
    template_llr = space.compute_llrs(probes, template or space.create_template(references))[:, 0]
    is_confident = nearest_llr > space.config.high_confidence_llr
    return np.where(is_confident, np.maximum(nearest_llr, template_llr), template_llr)


def matches_template(probes: Nodes, references: Nodes, space: EmbeddingSpace) -> Bools:
    """Return which of the (N,) `probes` have positive log-odds against `references`."""
    return compute_match_log_odds(probes, references, space) > 0


def are_different_people(first: Nodes, second: Nodes, space: EmbeddingSpace) -> bool:
    """Return whether `cluster_faces` separates two sets of faces, each of one person."""
    is_first = np.arange(len(first) + len(second)) < len(first)
    labels = cluster_faces(Nodes.join([first, second]), space, is_first[:, None] == is_first)
    return bool(labels[0] != labels[-1])


def cluster_faces(
    faces: Nodes,
    space: EmbeddingSpace,
    must_link: Bools | bool = False,
    cannot_link: Bools | None = None,
) -> Ints:
    """Cluster N `faces` by person, and return (N,) labels: each cluster's first index.

    Confident pairs are joined first, so that a head rotation stays in one cluster. The (N, N)
    pairs in `must_link` are known to be one person, and those in `cannot_link` to be two.
    """
    conflicts = np.zeros((len(faces), len(faces)), bool) if cannot_link is None else cannot_link

    def score_pairs(clusters: list[list[int]], templates: list[Nodes]) -> Floats:
        membership = np.zeros((len(clusters), len(faces)), bool)
        for row, cluster in enumerate(clusters):
            membership[row, cluster] = True
        log_odds = _score_clusters(Nodes.join(templates), membership, faces, space)
        indicators = membership.astype(np.float32)
        return np.where(indicators @ conflicts @ indicators.T > 0, -np.inf, log_odds)

    adjacency = (find_confident_pairs(faces, faces, space) & ~conflicts) | must_link
    clusters = merge_clusters(
        find_connected_components(adjacency),
        lambda cluster: space.create_template(faces[sorted(cluster)]),
        score_pairs,
    )
    labels = np.empty(len(faces), int)
    for cluster in clusters:
        labels[cluster] = cluster[0]
    return labels


def _score_clusters(
    templates: Nodes, membership: Bools, faces: Nodes, space: EmbeddingSpace
) -> Floats:
    """Return the (C, C) log-odds of being one person, for clusters with a (C, N) `membership`.

    All the faces outside the smaller cluster set the margin: a batch needs none, though its first
    two photos alone would, and one session's frames need all of it.
    """
    sizes = membership.sum(axis=1)
    outside_means = ~membership @ faces.vectors / (len(faces) - sizes)[:, None]
    outside_correlation = space.calibration.compute_sample_correlation(outside_means)
    correlation = np.where(
        sizes[:, None] < sizes, outside_correlation[:, None], outside_correlation
    )
    has_single_face = np.minimum.outer(sizes, sizes) == 1
    cluster_redundancy = _compute_redundancy(templates, sizes)
    redundancy = np.maximum.outer(cluster_redundancy, cluster_redundancy)
    return space.compute_llrs(
        templates,
        templates,
        margin_correlation=correlation,
        batch_weight=has_single_face * (1 - redundancy),
        redundancy=redundancy,
    )


def _compute_redundancy(templates: Nodes, sizes: Ints) -> Floats:
    """Return 0 for a single face or separate photos, up to 1 for frames of a motionless face."""
    return np.clip((templates.sample_correlation * sizes - 1) / np.maximum(sizes - 1, 1), 0, 1)
