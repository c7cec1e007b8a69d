"""The edges between unlabeled nodes: each face is connected to its nearest neighbors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from recognition.arrays import Bools, Floats, Ints
from recognition.engines.similarity import ACCEPT_LLR, convert_llrs_to_weights
from recognition.graph.nodes import Labels, UnlabeledNodes


class ClusterStatistics(NamedTuple):
    """For each of N faces, its cluster: itself and the unlabeled faces that match it."""

    size: Floats  # (N,)
    sample_correlation: Floats  # (N,) of the cluster's mean
    fit: Floats  # (N,) the face's total weight to all people, capped at γ


@dataclass(frozen=True, slots=True, eq=False)
class Neighbors:
    """The K nearest of M candidates for each of N faces. K is at most `neighbor_count`."""

    indices: Ints  # (N, K) into the candidates
    similarity: Floats  # (N, K)
    clusters: ClusterStatistics  # of the N faces

    @classmethod
    def find(
        cls,
        faces: UnlabeledNodes,
        candidates: UnlabeledNodes,
        labels: Labels,
        is_excluded: Bools | None = None,
    ) -> Self:
        """Find the neighbors of `faces` among `candidates`.

        The (N, M) `is_excluded` marks pairs without an edge: a face and itself, or two in a photo.
        """
        calibration = labels.edge_calibration
        similarity = faces.nodes.compute_similarity(candidates.nodes)
        if is_excluded is not None:
            similarity[is_excluded] = -np.inf
        membership = (similarity > calibration.compute_similarity_at(ACCEPT_LLR)).astype(np.float32)
        size = 1 + membership.sum(axis=1)
        means = (faces.nodes.vectors + membership @ candidates.nodes.vectors) / size[:, None]
        fit = np.minimum(faces.to_people.sum(axis=1), labels.space.config.regularizer)
        count = min(labels.config.neighbor_count, len(candidates))
        indices = np.argpartition(-similarity, max(count - 1, 0), axis=1)[:, :count].copy()
        clusters = ClusterStatistics(size, calibration.compute_sample_correlation(means), fit)
        return cls(indices, np.take_along_axis(similarity, indices, axis=1), clusters)

    def compute_weights(self, candidate_clusters: ClusterStatistics, labels: Labels) -> Floats:
        """Return the (N, K) edge weights: likelihood ratios that both nodes show one person."""
        config = labels.config
        source = ClusterStatistics(*(values[:, None] for values in self.clusters))
        target = ClusterStatistics(*(values[self.indices] for values in candidate_clusters))
        correlation = None
        if config.fade_margin_in_clusters:
            correlation = source.sample_correlation * target.sample_correlation
        calibration = labels.edge_calibration
        llrs = calibration.compute_llr(self.similarity, margin_correlation=correlation)
        weights = convert_llrs_to_weights(llrs)
        if config.discount_large_clusters:
            weights *= np.minimum(config.neighbor_count / np.maximum(source.size, target.size), 1)
        regularizer = labels.space.config.regularizer
        fit = np.minimum(source.fit, target.fit) if config.limit_edges_by_fit else regularizer
        capped = np.minimum(weights, config.max_edge_weight * (len(labels.ids) + 1) * fit)
        return np.where(capped < config.min_edge_weight * regularizer, 0, capped)

    def to_dense(self, candidate_clusters: ClusterStatistics, labels: Labels) -> Floats:
        """Return the result of `compute_weights` as an (N, M) matrix."""
        edges = np.zeros((len(self.indices), len(candidate_clusters.size)))
        weights = self.compute_weights(candidate_clusters, labels)
        np.put_along_axis(edges, self.indices, weights, axis=1)
        return edges
