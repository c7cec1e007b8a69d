"""Face scores for a batch of photos, whose faces share one sparse graph."""

from typing import Any

import numpy as np

from recognition.arrays import Ints
from recognition.engines.similarity import CHUNK_ROWS, Nodes
from recognition.graph.edges import ClusterStatistics, Neighbors
from recognition.graph.harmonic import SparseGraph
from recognition.graph.nodes import Labels, Scores, UnlabeledNodes
from recognition.progress import Progress, ignore_progress, track_progress


def score_batch(
    labels: Labels, faces: Nodes, photo_indices: Ints, progress: Progress = ignore_progress
) -> list[Scores]:
    """Return the harmonic log-odds of N `faces`. Those with equal `photo_indices` share no edge."""
    probes = labels.attach(faces)
    nodes = UnlabeledNodes.join([probes, *map(labels.create_support_nodes, probes.top_people)])
    support_indices = -1 - np.arange(len(nodes) - len(probes))  # each counts as a separate photo
    edges = compute_batch_edges(nodes, np.r_[photo_indices, support_indices], labels, progress)
    graph = SparseGraph(edges, nodes.to_labels)
    to_unknown = graph.solve_flow(nodes.to_unknown)

    # One person at a time, keeping each face's largest flows, so memory is independent of P.
    rows = np.arange(len(nodes))
    flows = np.zeros((len(rows), labels.config.shortlist_size))
    people = np.zeros(flows.shape, int)
    person_indices = np.unique(probes.people).tolist()
    for person_index in track_progress(person_indices, "Solving the graph", progress):
        flow = graph.solve_flow(nodes.to_person(person_index))
        min_columns = flows.argmin(axis=1)
        is_larger = flow > flows[rows, min_columns]
        people[is_larger, min_columns[is_larger]] = person_index
        flows[is_larger, min_columns[is_larger]] = flow[is_larger]
    return [
        labels.convert_flows_to_scores(people[row, has_flow], flows[row, has_flow], to_unknown[row])
        for row, has_flow in enumerate(flows[: len(probes)] > 0)
    ]


def compute_batch_edges(
    faces: UnlabeledNodes, photo_indices: Ints, labels: Labels, progress: Progress
) -> Any:
    """Return the sparse, symmetric (N, N) weights between `faces` and neighbors in other photos."""
    from scipy.sparse import coo_array  # slow to import, and streams do not need it

    face_count = len(faces)
    slices = [slice(start, start + CHUNK_ROWS) for start in range(0, face_count, CHUNK_ROWS)]
    chunks = [
        Neighbors.find(faces[rows], faces, labels, photo_indices[rows, None] == photo_indices)
        for rows in track_progress(slices, "Finding neighbours", progress)
    ]
    statistics = zip(*(chunk.clusters for chunk in chunks), strict=True)
    clusters = ClusterStatistics(*map(np.concatenate, statistics))
    weights = np.vstack([chunk.compute_weights(clusters, labels) for chunk in chunks])
    neighbor_indices = np.vstack([chunk.indices for chunk in chunks])
    rows, columns = np.nonzero(weights)
    coordinates = (rows, neighbor_indices[rows, columns])
    edges = coo_array((weights[rows, columns], coordinates), shape=(face_count, face_count))
    return edges.tocsr().maximum(edges.T)
