import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from skimage.measure import blur_effect

from recognition.faces.alignment import (
    FaceCrop,
    align_five_points,
    compute_spline_matrix,
    warp_to_mean_shape,
)
from recognition.faces.detection import FaceDetector
from recognition.faces.geometry import Mesh
from recognition.faces.quality import measure_blur, measure_quality
from recognition.media.images import read_image
from tests.faces import get_analyzed_face, load_portrait, render_scene


@pytest.fixture(scope="module", params=["mediapipe", "viola-jones"])
def detector(request):
    return FaceDetector(request.param)


def test_both_detectors_give_the_same_mesh(detector):
    (mesh,) = detector.detect_faces(render_scene(("eileen", 320)))
    assert np.abs(mesh.points - get_analyzed_face().mesh.points)[:, :2].mean() < 1.5


def test_faces_are_sorted_largest_first(detector):
    frame = render_scene(("grace", 120, 0.8, 0), ("eileen", 380, 1.2, 0), ("grace", 580, 0.6, 0))
    assert [round(mesh.region.x, -2) for mesh in detector.detect_faces(frame)] == [400, 100, 600]


@pytest.mark.parametrize("side", [80, 1000])
def test_face_that_fills_the_image_is_detected(detector, side):
    left, top, right, bottom = get_analyzed_face().mesh.box
    tight_crop = render_scene(("eileen", 320))[top - 3 : bottom + 3, left - 3 : right + 3]
    (mesh,) = detector.detect_faces(
        cv2.resize(tight_crop, (side * tight_crop.shape[1] // len(tight_crop), side))
    )
    assert mesh.size > 0.8 * side


def test_small_face_in_24_megapixels_is_detected(detector):
    photo = np.full((4000, 6000, 3), 110, np.uint8)
    photo[2900:3140, 4400:4640] = load_portrait("grace")
    (mesh,) = detector.detect_faces(photo)
    assert (mesh.region.x, mesh.region.y) == pytest.approx((4520, 3010), abs=30)


@pytest.mark.parametrize("shape", [(700, 900), (1500, 2000), (500, 5000)])
def test_small_faces_are_detected_everywhere_beside_a_large_face(detector, shape):
    photo = np.full((*shape, 3), 110, np.uint8)
    photo[:360, :360] = cv2.resize(load_portrait("grace"), (360, 360))
    # The face in it is 40 pixels high.
    small = cv2.resize(load_portrait("eileen"), (92, 92), interpolation=cv2.INTER_AREA)
    corners = np.linspace((shape[0] - 92, 370), (0, shape[1] - 92), 6).astype(int)
    for top, left in corners:
        photo[top : top + 92, left : left + 92] = small
    large, *others = detector.detect_faces(photo)
    assert large.size > 120
    assert sorted(mesh.region.x for mesh in others) == pytest.approx(corners[:, 1] + 46, abs=10)


@pytest.mark.parametrize(("name", "count"), [("group", 24), ("panorama", 9)])
def test_every_face_of_a_large_group_is_detected(research_data, name, count):
    photo = read_image(research_data / "cases" / "small-faces" / f"{name}.jpg")
    assert len(FaceDetector().detect_faces(photo)) == count


@pytest.mark.parametrize("x", [-5, 645])
def test_truncated_face_is_detected_and_unclear(recognizer, x):
    faces = recognizer.identify(render_scene(("grace", 320, 1.6, 0), ("eileen", x, 1.4, 0))).faces
    assert [face.reason for face in faces] == [None, "partly outside the picture"]


def test_truncated_face_in_real_photo_is_unclear(recognizer, research_data):
    faces = recognizer.identify(research_data / "cases" / "edge-face" / "a.jpg").faces
    assert [face.status for face in faces] == ["unknown", "unclear"]


@pytest.mark.parametrize("shape", [(480, 640), (1, 1), (3, 900)])
def test_no_face_is_detected_in_noise(detector, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert detector.detect_faces(noise) == []


@given(st.floats(-50, 50), st.floats(-30, 30), st.floats(-40, 40))
def test_pose_recovers_a_rotation(yaw, pitch, roll):
    def estimate_rotated_pose(axis, degrees):
        rotation = Rotation.from_euler(axis, degrees, degrees=True)
        return Mesh(rotation.apply(get_analyzed_face().mesh.shape)).pose

    assert estimate_rotated_pose("y", -yaw) == pytest.approx((yaw, 0, 0), abs=0.01)
    assert estimate_rotated_pose("x", pitch) == pytest.approx((0, pitch, 0), abs=0.01)
    assert estimate_rotated_pose("z", roll) == pytest.approx((0, 0, roll), abs=0.01)


def test_alignment_is_invariant_to_scale_and_roll():
    detector = FaceDetector()
    spline = compute_spline_matrix(get_analyzed_face().mesh.shape, (1.4, 1.2), (64, 56), 0)
    frames = [render_scene(("eileen", 300, *pose)) for pose in ((1, 0), (2.2, 25))]
    crops = [FaceCrop.from_image(frame, detector.detect_faces(frame)[0]) for frame in frames]
    warped = [warp_to_mean_shape(crop.image, crop.mesh.points, spline) for crop in crops]
    for first, second in (warped, [align_five_points(crop, 112) for crop in crops]):
        assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.95


def make_lighting(face_gain, background):
    """Return a transform that scales the face and fills the others of a frame with one level."""

    def transform(frame):
        left, top, right, bottom = get_analyzed_face().mesh.box
        result = np.full_like(frame, background)
        result[top:bottom, left:right] = frame[top:bottom, left:right] * face_gain
        return result

    return transform


@pytest.mark.parametrize(
    ("transform", "expected_issue"),
    [
        (lambda frame: frame, None),
        (make_lighting(0.3, background=120), None),  # dark skin
        (make_lighting(1, background=0), None),  # a lit face in a dark room
        (make_lighting(0.25, background=255), None),  # backlit
        (lambda frame: frame // 40, "too dark"),
        (lambda frame: cv2.add(frame, (230,) * 3), "too bright"),
        (lambda frame: cv2.GaussianBlur(frame, (0, 0), 6), "too blurred"),
        (
            lambda frame: np.random.default_rng(0).integers(0, 256, frame.shape, np.uint8),
            "too noisy",
        ),
        (lambda frame: frame[:, :325].copy(), "partly outside the picture"),
    ],
)
def test_quality_depends_on_the_face_and_not_the_background(transform, expected_issue):
    frame = transform(render_scene(("eileen", 320)))
    mesh = get_analyzed_face().mesh
    quality = measure_quality(frame.shape, mesh, FaceCrop.from_image(frame, mesh))
    assert quality.identification_issue == quality.enrollment_issue == expected_issue


@pytest.mark.parametrize("smoothing", [0.1, 2, 1000])
def test_blur_matches_scikit_image(smoothing):
    gray = cv2.resize(get_analyzed_face().crop.image[..., 1], (64, 64)).astype(np.float32)
    gray = cv2.GaussianBlur(gray, (0, 0), smoothing).round()
    assert measure_blur(gray) == pytest.approx(blur_effect(gray, h_size=9), abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 900), (900, 1), (3, 1500)])
def test_no_face_is_detected_in_extreme_aspect_ratio(detector, shape):
    assert detector.detect_faces(np.full((*shape, 3), 128, np.uint8)) == []
