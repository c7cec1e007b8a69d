import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.graph.harmonic import FactoredGraph
from recognition.graph.propagation import propagate_labels


def make_graph(seed, node_count):
    """Return sparse symmetric edges, and edges to three labels, over six orders of magnitude."""
    rng = np.random.default_rng(seed)
    shape = (node_count, node_count)
    edges = np.triu(10 ** rng.uniform(-2, 4, shape) * (rng.random(shape) < 0.4), 1)
    to_labels = 10 ** rng.uniform(-2, 4, (node_count, 3)) * (rng.random((node_count, 3)) < 0.2)
    to_labels[:, 0] += 1  # the regularizer
    return edges + edges.T, to_labels


@given(st.integers(0, 2**32), st.integers(1, 25), st.sampled_from([1e-2, 1e-4, 1e-7]))
def test_propagation_rises_to_the_harmonic_solution(seed, node_count, tolerance):
    edges, to_labels = make_graph(seed, node_count)
    expected = FactoredGraph(edges, to_labels.sum(axis=1)).inverse @ to_labels
    values = np.array([values for _, values in propagate_labels(edges, to_labels, tolerance)])
    assert np.abs(values[-1] - expected).max() <= tolerance + 1e-9
    assert np.diff(values, axis=0).min() >= -1e-12
    assert not values[0].any()


@given(st.integers(0, 2**32), st.integers(1, 10))
def test_doubled_steps_equal_repeated_averaging(seed, node_count):
    edges, to_labels = make_graph(seed, node_count)
    values_by_step = dict(propagate_labels(edges, to_labels))
    degrees = edges.sum(axis=1) + to_labels.sum(axis=1)
    expected = np.zeros_like(to_labels)
    for step in range(65):
        if step in values_by_step:
            assert values_by_step[step] == pytest.approx(expected, abs=1e-12)
        expected = (edges @ expected + to_labels) / degrees[:, None]


def test_label_moves_one_edge_per_step():
    chain = np.diag([1.0, 1.0], 1) + np.diag([1.0, 1.0], -1)
    to_labels = np.array([[1.0, 2.0], [1.0, 0.0], [1.0, 0.0]])
    values_by_step = dict(propagate_labels(chain, to_labels))
    assert [np.count_nonzero(values_by_step[step][:, 1]) for step in range(4)] == [0, 1, 2, 3]
