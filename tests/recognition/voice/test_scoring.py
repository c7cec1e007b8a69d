import numpy as np
import pytest

from recognition.voice.scoring import Cohort, compute_scores


def score_pair(reference_channel, probe_channel):
    """Score two embeddings with cosine 0.96, cohort mean 0.7 and cohort deviation 0.1."""
    cohort = Cohort(np.eye(2))
    reference = cohort.create_template(np.array([0.4, 0.3]), np.array(reference_channel), seconds=3)
    probe = cohort.create_template(np.array([0.3, 0.4]), np.array(probe_channel), seconds=3)
    return compute_scores(probe, [reference])[0]


def test_typical_or_orthogonal_channel_vectors_do_not_change_score():
    expected = pytest.approx((0.96 - 0.7) / 0.1)
    assert score_pair([0.3, 0], [0.3, 0]) == score_pair([1, 0], [0, 1]) == expected


def test_shared_outlier_channel_lowers_score():
    assert score_pair([1, 0], [0.75, 0]) == pytest.approx((1 - 0.04 * 1.5 - 0.7) / 0.1)
