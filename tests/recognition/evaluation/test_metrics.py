from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from recognition.evaluation.metrics import (
    Trial,
    compute_accept_rate,
    compute_calibration_error,
    compute_detection_cost,
    compute_dir_at_far,
    compute_equal_error_rate,
    compute_min_detection_cost,
    fit_weight_by_decisions,
    fit_weight_by_margins,
    fuse_by_weighted_sum,
)
from recognition.evaluation.plots import compute_roc

score_arrays = st.lists(st.integers(-5, 5), min_size=1, max_size=20).map(
    lambda scores: np.array(scores, float)
)
fusion_rows = st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.booleans()), min_size=1)

GENUINE_TRIALS = [
    Trial(Path(), "a", predicted_name="a", top_name="a", score=5, probability=0.9),
    Trial(Path(), "a", predicted_name=None, top_name="a", score=1, probability=0.6),
    Trial(Path(), "a", predicted_name="b", top_name="b", score=9, probability=0.9),
    Trial(Path(), "a"),
]
IMPOSTOR_TRIALS = [
    Trial(Path(), None, predicted_name="a", top_name="a", score=3, probability=0.6),
    *[Trial(Path(), None, predicted_name=None, top_name="a", score=0, probability=0.0)] * 9,
]


def test_accept_rate_requires_correct_name_for_genuine_trials_only():
    assert compute_accept_rate(GENUINE_TRIALS) == 0.25
    assert compute_accept_rate(IMPOSTOR_TRIALS) == 0.1


@pytest.mark.parametrize(("far", "expected"), [(0.01, 0.25), (0.1, 0.5)])
def test_dir_at_far_matches_known_values(far, expected):
    assert compute_dir_at_far(GENUINE_TRIALS, IMPOSTOR_TRIALS, far) == expected


def test_calibration_error_matches_known_value():
    error = compute_calibration_error(GENUINE_TRIALS + IMPOSTOR_TRIALS)
    assert error == pytest.approx((2 * 0.4 + 2 * 0.1) / 13)


def test_roc_steps_at_each_impostor_and_never_accepts_missing_score():
    far, tar = compute_roc(np.array([5, 3, 1, -np.inf]), np.array([3, 0]))
    assert far.tolist() == [0, 0.5, 1]
    assert tar.tolist() == [0.25, 0.75, 0.75]


@pytest.mark.parametrize(
    ("genuine", "impostor", "expected_eer", "expected_min_cost"),
    [
        ([2, 3], [0, 1], 0, 0),
        ([0, 1], [2, 3], 1, 0.5),
        ([1, 1], [1, 1, 1], 0.5, 0.5),
        ([1, 3, 4, 5], [-2, -1, 0, 2], 0.25, 0.125),
        ([-np.inf, 3, 4, 5], [-np.inf, 0, 1, 2], 0.25, 0.125),
    ],
)
def test_eer_and_min_cost_match_known_values(genuine, impostor, expected_eer, expected_min_cost):
    genuine = np.array(genuine, float)
    impostor = np.array(impostor, float)
    assert compute_equal_error_rate(genuine, impostor) == pytest.approx(expected_eer)
    assert compute_min_detection_cost(genuine, impostor) == pytest.approx(expected_min_cost)


def test_eer_of_two_normal_distributions_is_at_their_midpoint():
    impostor = norm.ppf(np.linspace(0, 1, 5001)[1:-1])
    eer = compute_equal_error_rate(impostor + 2, impostor)
    assert eer == pytest.approx(norm.cdf(-1), abs=1e-3)


def test_detection_cost_is_independent_of_class_imbalance():
    assert compute_detection_cost(np.array([0.5]), np.zeros(99), threshold=0.5) == 0.5


def test_eer_raises_without_impostor_scores():
    with pytest.raises(ValueError, match="both"):
        compute_equal_error_rate(np.ones(3), np.array([]))


@given(score_arrays, score_arrays, st.floats(-6, 6))
def test_min_detection_cost_is_lower_bound(genuine, impostor, threshold):
    min_cost = compute_min_detection_cost(genuine, impostor)
    assert min_cost <= compute_detection_cost(genuine, impostor, threshold) + 1e-12
    assert min_cost <= compute_equal_error_rate(genuine, impostor) + 1e-12


@given(score_arrays, score_arrays)
def test_eer_depends_only_on_score_order(genuine, impostor):
    eer = compute_equal_error_rate(genuine, impostor)
    assert compute_equal_error_rate(np.exp(genuine), np.exp(impostor)) == pytest.approx(eer)
    assert compute_equal_error_rate(impostor, genuine) == pytest.approx(1 - eer)


def test_weighted_sum_ignores_missing_cue():
    voice = np.array([0.8, np.nan, 0.3])
    face = np.array([0.4, 0.9, np.nan])
    assert fuse_by_weighted_sum(voice, face, voice_weight=0.25) == pytest.approx([0.5, 0.9, 0.3])


def test_fitted_weights_match_known_values():
    is_target = np.array([True, True, False, False])
    voice = np.array([0.6, 0.4, 0.3, 0.3])
    face = np.array([0.9, 0.8, 0.1, 0.4])
    assert fit_weight_by_decisions(voice, face, is_target) == pytest.approx(0.5 - 1 / 8)
    assert fit_weight_by_margins(voice, face, is_target) == pytest.approx(0.4 / 1.6)
    assert fit_weight_by_margins(1 - voice, face, is_target) == 0


def test_cue_that_rejects_every_trial_gets_zero_margin_weight():
    is_target = np.arange(10) == 0
    assert fit_weight_by_margins(np.zeros(10), np.where(is_target, 0.6, 0.4), is_target) == 0


@pytest.mark.parametrize("fit_weight", [fit_weight_by_decisions, fit_weight_by_margins])
@given(fusion_rows)
def test_fitted_weights_are_in_unit_interval_and_sum_to_one(fit_weight, rows):
    voice, face, is_target = map(np.array, zip(*rows, strict=True))
    voice_weight = fit_weight(voice, face, is_target)
    assert 0 <= voice_weight <= 1
    assert voice_weight + fit_weight(face, voice, is_target) == pytest.approx(1)
