import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.errors import ModelPackError
from recognition.faces import mediapipe_models
from recognition.faces.detection import FaceDetector
from recognition.faces.geometry import Region
from recognition.faces.mediapipe_models import DetectorModel, merge_detections
from tests.faces import load_portrait, render_scene


@pytest.mark.parametrize(
    ("variant", "size", "expected"),
    [
        ("near", 128, [(31.97, 63.82, 52.49, 0.06), (95.27, 63.55, 54.12, -0.011)]),
        ("far", 192, [(47.61, 96.5, 81.69, 0.051), (143.06, 96.18, 79.77, 0.022)]),
    ],
)
def test_detectors_match_mediapipes_own_decoding(variant, size, expected):
    """`expected` is (x, y, side, angle) from the anchors and NMS of MediaPipe 0.10.14."""
    image = cv2.resize(render_scene(("eileen", 200), ("grace", 440))[:, 80:560], (size, size))
    regions = DetectorModel(variant).start(image, Region(size / 2 - 0.5, size / 2 - 0.5, size))()
    actual = np.array([(region.x, region.y, region.side, region.angle) for region, _ in regions])
    assert actual[:, :3] == pytest.approx(np.array(expected)[:, :3], abs=0.2)
    assert actual[:, 3] == pytest.approx(np.array(expected)[:, 3], abs=0.01)


@pytest.mark.parametrize("shape", [(108, 192), (192, 108), (144, 192)])
def test_cropping_the_padding_keeps_the_face_in_position(shape):
    image = np.full((*shape, 3), 110, np.uint8)
    image[-100:, -100:] = cv2.resize(load_portrait("grace"), (100, 100))
    square = np.zeros((192, 192, 3), np.uint8)
    top, left = (192 - np.array(shape)) // 2
    square[top : 192 - top, left : 192 - left] = image
    model = DetectorModel("far")
    ((expected, _),) = model.start(square, Region(95.5, 95.5, 192))()
    ((actual, _),) = model.start(image, Region(95.5 - left, 95.5 - top, 192))()
    assert (actual.x + left, actual.y + top) == pytest.approx((expected.x, expected.y), abs=2)
    assert actual.side == pytest.approx(expected.side, rel=0.08)


def test_flat_view_is_skipped_and_dim_face_is_not():
    model = DetectorModel("far")
    view = Region(95.5, 95.5, 192)
    flat = np.full((192, 192, 3), 110, np.uint8)
    assert model.start(flat, view, min_score=0.01)()
    assert not model.start(flat, view, min_score=0.01, skip_if_flat=True)()
    dim = cv2.resize(load_portrait("grace"), (192, 192)) // 8
    assert len(model.start(dim, view, skip_if_flat=True)()) == 1


def test_merge_detections_weights_overlapping_boxes_by_score():
    # The second box overlaps the first with IoU 0.67, and the third overlaps it with IoU 0.25.
    detections = np.array([[0, 0, 10, 10], [2, 0, 10, 10], [0, 6, 10, 10]], float)
    merged, scores = zip(*merge_detections(detections, np.array([0.9, 0.6, 0.7])), strict=True)
    assert scores == (0.9, 0.7)
    np.testing.assert_allclose(merged, [[0.8, 0, 10, 10], [0, 6, 10, 10]])


@given(st.integers(0, 999))
def test_merge_detections_returns_one_box_per_face_in_any_order(seed):
    rng = np.random.default_rng(seed)
    faces = np.array([[50 * index, 0, 20, 20] for index in range(rng.integers(1, 6))])
    detections = rng.permutation(faces.repeat(4, axis=0) + rng.uniform(-1, 1, (4 * len(faces), 4)))
    merged = merge_detections(detections, rng.uniform(0.5, 1, len(detections)))
    np.testing.assert_allclose(sorted(tuple(box) for box, _ in merged), faces, atol=1)


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    directory = shutil.copytree(mediapipe_models.MODEL_DIRECTORY, tmp_path / "José 李")
    monkeypatch.setattr(mediapipe_models, "MODEL_DIRECTORY", directory)
    return directory


def test_models_load_from_a_non_ascii_directory(model_directory):
    assert len(FaceDetector().detect_faces(load_portrait("grace"))) == 1


@pytest.mark.parametrize("content", [None, b"", b"not a model"])
def test_missing_or_damaged_model_raises_with_the_remedy(model_directory, content):
    path = model_directory / "face_landmark.tflite"
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(
        ModelPackError, match=r"face_landmark\.tflite is missing or damaged. Reinstall"
    ):
        FaceDetector()


def test_identifying_imports_no_unused_library():
    code = """
import sys
from recognition import Recognizer
from tests.faces import load_portrait
assert len(Recognizer.temporary().identify(load_portrait("grace")).faces) == 1
assert not {"onnx", "sounddevice", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[3], check=True)
