import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.errors import InputError
from recognition.faces.geometry import Mesh
from recognition.faces.height import FACE_SIZE_CM, HeadPosition, HeightCalibration
from tests.faces import get_analyzed_face, render_scene


def simulate_view(height_cm, distance_m, tilt, field_of_view):
    """Project a face 12 cm below `height_cm` through a pinhole camera at a height of 120 cm."""
    elevation_cm = height_cm - 12 - 120
    distance_cm = 100 * distance_m
    focal_length = 320 / math.tan(field_of_view / 2)
    above_axis = elevation_cm * math.cos(tilt) - distance_cm * math.sin(tilt)
    depth = elevation_cm * math.sin(tilt) + distance_cm * math.cos(tilt)
    unit_mesh = Mesh(get_analyzed_face().mesh.shape)
    points = unit_mesh.points * (focal_length * FACE_SIZE_CM / depth / unit_mesh.size)
    center = (320, 240 - focal_length * above_axis / depth, 0)
    return HeadPosition.from_mesh(Mesh(points + center), image_shape=(480, 640, 3))


@given(st.floats(150, 195), st.floats(0.8, 2.5), st.floats(0, 0.3), st.floats(0.9, 1.25))
def test_calibration_generalizes_to_other_heights_and_distances(
    height_cm, distance_m, tilt, field_of_view
):
    near, far = ([simulate_view(172, distance, tilt, field_of_view)] for distance in (1, 2))
    calibration = HeightCalibration.fit(near, far, height=172)
    estimate = calibration.estimate(simulate_view(height_cm, distance_m, tilt, field_of_view))
    assert estimate == pytest.approx(height_cm, abs=1)


def test_calibration_rejects_similar_distances():
    with pytest.raises(InputError, match="too similar"):
        HeightCalibration.fit([simulate_view(172, 1, 0, 1)], [simulate_view(172, 1.1, 0, 1)], 172)


def test_height_cue_requires_calibration_for_same_aspect_ratio(recognizer):
    frame = render_scene(("eileen", 320))
    assert recognizer.process(frame, 0).faces[0].cues.height is None
    recognizer.configure(height_calibration={"base": 170.0, "tilt": 0.0, "aspect": 4 / 3})
    assert recognizer.process(frame, 0.1).faces[0].cues.height == pytest.approx(170, abs=3)
    assert recognizer.process(frame[:, 80:560], 0.2).faces[0].cues.height is None
