"""The regularized harmonic solution (Zhu et al., 2003; Kveton et al., 2010).

With W the edges between unlabeled nodes, T their edges to each label, and L = diag(W1 + T1) − W,
the solution is L⁻¹T. The regularizer γ is an edge to the label "unknown", so its rows sum to 1.
"""

from typing import Any

import numpy as np

from recognition.arrays import Floats

_RESIDUAL_TOLERANCE = 1e-11  # γ keeps L's eigenvalues above 1, so the error is smaller still
_MAX_FACTORED_COMPONENT_SIZE = 2000  # nodes; a factorization's memory is quadratic in it


class FactoredGraph:
    """The inverse Laplacian of U unlabeled nodes, which can be extended by a few nodes cheaply."""

    def __init__(self, edges: Floats, to_labels: Floats) -> None:
        """`edges` (U, U) connect the nodes; `to_labels` (U,) sums their edges to all labels."""
        laplacian = np.diag(edges.sum(axis=1) + to_labels) - edges
        # Scaled to a unit diagonal, because edge weights span many orders of magnitude.
        scale = 1 / np.sqrt(np.diag(laplacian))
        self.inverse = np.linalg.inv(laplacian * scale * scale[:, None]) * scale * scale[:, None]

    def compute_inverse_rows(self, edges: Floats, to_labels: Floats) -> Floats:
        """Return the (F, U + F) rows of L⁻¹ for F added nodes that share no edge.

        `edges` (F, U) connect them to the graph; `to_labels` (F,) sums their edges to all labels.
        In the equivalent resistor network, `inverse` summarizes everything behind their k
        neighbors, so this Woodbury update costs a k × k solve rather than a U × U one.
        """
        (neighbors,) = np.nonzero(edges.any(axis=0))
        if not len(neighbors):
            return np.hstack([edges, np.diag(1 / to_labels)])
        weights = edges[:, neighbors]
        fractions = weights / weights.sum(axis=0)
        resistance = self.inverse[neighbors[:, None], neighbors] + np.diag(1 / weights.sum(axis=0))
        currents = np.linalg.solve(resistance, fractions.T).T
        coupling = weights @ fractions.T - currents @ fractions.T
        schur_complement = np.diag(to_labels + weights.sum(axis=1)) - coupling
        right_side = np.hstack([currents @ self.inverse[neighbors], np.eye(len(edges))])
        rows = np.linalg.solve(schur_complement, right_side)
        return np.maximum(rows, 0)  # rounding can give tiny negative values


class SparseGraph:
    """The Laplacian of N unlabeled nodes with few edges each, solved by conjugate gradients.

    The preconditioner is exact on small connected components, so a batch of many people needs one
    iteration for each label. On a large component it is the diagonal, which bounds the memory.
    """

    def __init__(self, edges: Any, to_labels: Floats) -> None:
        """`edges` is a sparse (N, N) array; `to_labels` (N,) sums the edges to all labels."""
        from scipy.sparse import diags_array  # slow to import, and streams do not need it
        from scipy.sparse.csgraph import connected_components
        from scipy.sparse.linalg import LinearOperator, splu

        self._edges = edges
        self._to_labels = to_labels
        self._to_unlabeled = edges.sum(axis=1)
        degrees = diags_array(self._to_unlabeled + to_labels)
        self._laplacian = degrees - edges
        _, components = connected_components(edges, directed=False)
        is_factored = np.bincount(components)[components] <= _MAX_FACTORED_COMPONENT_SIZE
        factored = degrees - diags_array(is_factored.astype(float)) @ edges
        # It is symmetric and diagonally dominant, so it needs no pivoting.
        factors = splu(factored.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)
        self._preconditioner = LinearOperator(shape=edges.shape, matvec=factors.solve, dtype=float)

    def solve_flow(self, to_label: Floats) -> Floats:
        """Return one label's (N,) column of the solution, each value times its node's degree.

        `to_label` (N,) holds the edges to this label. The degree is the same for every label, so
        it cancels in the odds.
        """
        from scipy.sparse.linalg import cg

        isolated_values = to_label / self._to_labels  # the solution without edges between nodes
        # Solving for the difference from `isolated_values` keeps huge weights out of the residual.
        correction, _ = cg(
            self._laplacian,
            self._edges @ isolated_values - self._to_unlabeled * isolated_values,
            rtol=_RESIDUAL_TOLERANCE / 1000,
            atol=_RESIDUAL_TOLERANCE,
            M=self._preconditioner,
        )
        return to_label + self._edges @ np.maximum(isolated_values + correction, 0)
