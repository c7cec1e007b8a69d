"""Label propagation (Zhu and Ghahramani, 2002), whose limit is the harmonic solution.

Recognition solves for that limit directly. The steps exist so that a view can play them.
"""

from collections.abc import Iterator

import numpy as np

from recognition.arrays import Floats

_CONSECUTIVE_STEP_COUNT = 4  # after it the step doubles, as heavy edges need thousands of steps
_MAX_STEP = 2**40  # beyond it, rounding errors outweigh the progress


def propagate_labels(
    edges: Floats, to_labels: Floats, tolerance: float = 1e-4
) -> Iterator[tuple[int, Floats]]:
    """Yield steps 0, 1, 2, 3, 4, 8, 16, … with the (N, K) label fractions of N unlabeled nodes.

    `edges` (N, N) connect the nodes, and `to_labels` (N, K) connect each to at least one of K
    labels. Nodes start with no label, and in each step take the weighted mean of their neighbors.
    The last step is the first at which every node is within `tolerance` of the harmonic solution.
    """
    degrees = (edges.sum(axis=1) + to_labels.sum(axis=1))[:, None]
    transitions = edges / degrees
    first_values = to_labels / degrees
    step = 0
    values = np.zeros_like(first_values)
    power = np.eye(len(edges))  # `transitions` to the power `step`
    yield step, values
    # A row sum of `power` is the fraction that is still unlabeled, which bounds the error.
    while power.sum(axis=1).max() > tolerance and step < _MAX_STEP:
        if step < _CONSECUTIVE_STEP_COUNT:
            values = first_values + transitions @ values
            power = transitions @ power
            step += 1
        else:
            values = values + power @ values
            power = power @ power
            step *= 2
        yield step, values
