from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.engines.model_pack import get_built_in_pack
from recognition.fusion.decision import compute_posterior
from recognition.fusion.parameters import PRESETS
from recognition.fusion.relaxation import compute_relaxation
from tests.faces import make_face, make_session_faces, make_similar_vector, make_unit_vector

DEFAULT = PRESETS["default"]
ADA = make_unit_vector(1)


@given(st.lists(st.floats(-15, 15), min_size=1, max_size=5), st.floats(0, 8), st.floats(0.5, 1))
def test_relaxation_keeps_ranking_and_names(log_odds, margin, threshold):
    strict = np.array([log_odds])
    parameters = replace(DEFAULT, threshold=threshold)
    relaxed = strict + compute_relaxation(strict, np.full(len(log_odds), margin), parameters)
    assert np.diff(relaxed) == pytest.approx(np.diff(strict))
    is_named = [compute_posterior(values)[0, 1:].max() >= threshold for values in (strict, relaxed)]
    assert is_named[0] == is_named[1]


def test_published_presets_are_not_relaxed():
    assert not compute_relaxation(np.array([-9.0]), np.array([6.0]), PRESETS["uniform"]).any()


def measure_relaxation(recognizer):
    probe = make_face(make_similar_vector(ADA, make_unit_vector(2), 0.05))
    (result,) = recognizer.judge([probe])
    (candidate,) = result.candidates
    assert candidate.probability == pytest.approx(1 / (1 + np.exp(-candidate.score)))
    return candidate.contributions["face"] - result.face_scores[candidate.person]


def test_margin_of_one_photo_is_left_out_of_low_odds(recognizer):
    calibration = get_built_in_pack().space.calibration
    recognizer.enroll("Ada", [make_face(ADA)])
    expected = calibration.slope * calibration.margin
    assert measure_relaxation(recognizer) == pytest.approx(expected, abs=0.2)


def test_margin_of_camera_session_stays(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 5))
    assert measure_relaxation(recognizer) == pytest.approx(0)


def test_margin_stays_after_rejection(recognizer):
    recognizer.enroll("Ada", [make_face(ADA)])
    (result,) = recognizer.judge([make_face(make_similar_vector(ADA, make_unit_vector(3), 0.4))])
    recognizer.reject(result, "Ada")
    assert measure_relaxation(recognizer) == pytest.approx(0)
