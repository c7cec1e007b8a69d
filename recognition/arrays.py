"""Array types and the few array helpers that the whole core shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Image = NDArray[Any]  # (H, W, 3) RGB, uint8; OpenCV's own annotations are no narrower

_MAX_BLOCKED_PROBE_COUNT = 16
_BLOCK_ROWS = 128


def l2_normalize(vectors: Floats) -> Floats:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(norms, 1e-12)


def compute_cosines(probes: Floats, references: Floats) -> Floats:
    """Return the (N, M) products of (N, D) `probes` and (M, D) `references`, all unit vectors.

    BLAS copies a large operand before it multiplies matrices, which for a few probes costs more
    than the product. It reads small blocks in place, in half the time.
    """
    if not 1 < len(probes) <= _MAX_BLOCKED_PROBE_COUNT:
        return probes @ references.T
    starts = range(0, len(references) or 1, _BLOCK_ROWS)
    return np.hstack([probes @ references[start : start + _BLOCK_ROWS].T for start in starts])
