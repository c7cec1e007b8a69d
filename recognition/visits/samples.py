"""Bounded sets of one person's faces."""

from collections.abc import Sequence

import numpy as np

from recognition.analysis import collect_nodes
from recognition.arrays import Floats
from recognition.results import FaceResult


def select_diverse_rows(vectors: Floats, max_count: int) -> list[int]:
    """Return the indices of at most `max_count` of the (N, D) unit `vectors`, in order.

    Each step drops the older row of the most similar pair.
    """
    indices = list(range(len(vectors)))
    while len(indices) > max_count:
        cosines = vectors[indices] @ vectors[indices].T
        cosines[np.tri(len(indices), dtype=bool)] = -np.inf
        del indices[int(cosines.max(axis=1).argmax())]
    return indices


def select_diverse_faces(faces: Sequence[FaceResult], max_count: int) -> tuple[FaceResult, ...]:
    """Return at most `max_count` of `faces`, in order. Unenrollable ones are dropped first."""
    excess_count = max(len(faces) - max_count, 0)
    dropped = [face for face in faces if face.quality.enrollment_issue][:excess_count]
    remaining = [face for face in faces if face not in dropped]
    if len(remaining) <= max_count:
        return tuple(remaining)
    indices = select_diverse_rows(collect_nodes(remaining).vectors, max_count)
    return tuple(remaining[index] for index in indices)
