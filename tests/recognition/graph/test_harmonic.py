from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recognition.graph.harmonic import FactoredGraph, SparseGraph

SEEDS = st.integers(0, 9999)


def solve_dense(edges, to_labels):
    return np.linalg.solve(np.diag(edges.sum(1) + to_labels.sum(1)) - edges, to_labels)


def make_random_graph(seed, node_count, sigma):
    """Return symmetric log-normal edges, and each node's edges to three labels."""
    rng = np.random.default_rng(seed)
    shape = (node_count, node_count)
    edges = np.triu(rng.lognormal(0, sigma, shape) * (rng.random(shape) < 0.6), 1)
    return edges + edges.T, rng.lognormal(0, sigma, (node_count, 3))


@given(SEEDS, st.integers(0, 30), st.integers(1, 4), st.sampled_from([0.5, 3]))
def test_inverse_rows_match_dense_solution(seed, base_count, added_count, sigma):
    edges, to_labels = make_random_graph(seed, base_count + added_count, sigma)
    base = slice(base_count)
    added = slice(base_count, None)
    edges[added, added] = 0
    graph = FactoredGraph(edges[base, base], to_labels[base].sum(axis=1))
    rows = graph.compute_inverse_rows(edges[added, base], to_labels[added].sum(axis=1))
    np.testing.assert_allclose(rows @ to_labels, solve_dense(edges, to_labels)[added], rtol=1e-6)


@given(SEEDS, st.integers(1, 40), st.sampled_from([1, 1e12]), st.sampled_from([2, 40]))
def test_sparse_flow_matches_dense_solution_with_extreme_weight(
    seed, node_count, weight_factor, max_factored_size
):
    edges, to_labels = make_random_graph(seed, node_count, sigma=2)
    to_labels[:, 0] += 1  # γ
    to_labels[0, 1] *= weight_factor
    with patch("recognition.graph.harmonic._MAX_FACTORED_COMPONENT_SIZE", max_factored_size):
        graph = SparseGraph(csr_array(edges), to_labels.sum(1))
    flows = np.column_stack([graph.solve_flow(column) for column in to_labels.T])
    expected = solve_dense(edges, to_labels)
    np.testing.assert_allclose(flows / flows.sum(1)[:, None], expected, rtol=1e-5)


def test_harmonic_value_decays_along_chain():
    chain = np.eye(3, k=1) + np.eye(3, k=-1)
    to_labels = np.array([[1.0, 1], [0, 1], [0, 1]])  # γ = 1; only node 0 has an edge to label 0
    values = FactoredGraph(chain, to_labels.sum(axis=1)).inverse @ to_labels
    np.testing.assert_allclose(values[:, 0], np.r_[5, 2, 1] / 13)
