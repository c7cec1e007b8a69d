from dataclasses import replace

import cv2
import numpy as np
import pytest

from recognition.errors import EnrollmentError, InputError
from recognition.evaluation.occluders import Occluder, draw_occluder
from recognition.faces.defects import load_defect_classifier
from recognition.faces.geometry import LEFT_EYE, RIGHT_EYE
from recognition.faces.issues import QualityIssue
from recognition.fitting.occluders import draw_mask
from recognition.training.defects import draw_doodle
from tests.faces import get_analyzed_face, render_scene

# These scenes use other code than the training examples, so the classifier has not seen their kind.


def get_landmarks(person, *indices):
    return get_analyzed_face(person).mesh.points[list(indices), :2].astype(np.int32)


def render_mask(person):
    outline = get_landmarks(person, 197, 345, 361, 397, 152, 172, 132, 116)
    return cv2.fillPoly(render_scene((person, 320)), [outline], (150, 190, 220))


def render_sunglasses(person):
    image = render_scene((person, 320))
    for eye in (LEFT_EYE, RIGHT_EYE):
        x, y = get_landmarks(person, *eye).mean(axis=0).astype(int).tolist()
        cv2.rectangle(image, (x - 23, y - 14), (x + 23, y + 19), (25, 20, 15), -1)
    return image


def render_doodle(_):
    image = np.full((400, 400, 3), 245, np.uint8)
    color = (20, 20, 60)
    cv2.ellipse(image, (200, 200), (105, 135), 0, 0, 360, color, 4)
    for x in (160, 240):
        cv2.ellipse(image, (x, 175), (20, 11), 0, 0, 360, color, 3)
        cv2.circle(image, (x, 175), 7, color, -1)
        cv2.line(image, (x - 22, 148), (x + 22, 148), color, 5)
    cv2.polylines(image, [np.array([(200, 185), (188, 228), (208, 230)])], False, color, 3)
    return cv2.ellipse(image, (200, 255), (42, 20), 0, 0, 180, color, 4)


def render_upscaled(person):
    scale = 24 / get_analyzed_face(person).mesh.size
    small = cv2.resize(render_scene((person, 320)), None, None, scale, scale, cv2.INTER_AREA)
    return cv2.resize(small, (640, 480), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("person", ["eileen", "grace"])
@pytest.mark.parametrize(
    ("render", "defect"),
    [
        (render_mask, QualityIssue.MOUTH_OCCLUDED),
        (render_sunglasses, QualityIssue.EYES_OCCLUDED),
        (render_doodle, QualityIssue.DRAWING),
        (render_upscaled, QualityIssue.UPSCALED),
    ],
)
def test_enroll_rejects_defect_with_reason_and_advice(recognizer, render, defect, person):
    with pytest.raises(EnrollmentError, match=f"{defect} .{defect.advice.lower()}"):
        recognizer.enroll("Ada", [render(person)])


@pytest.mark.parametrize("person", ["eileen", "grace"])
def test_upside_down_face_is_rotated_or_unclear(recognizer, person):
    (face,) = recognizer.identify(render_scene((person, 320, 1.6, 180))).faces
    assert face.status == "unclear" or abs(face.mesh.pose.roll) > 150


def test_masked_face_is_unclear_and_cannot_be_confirmed(recognizer):
    recognizer.enroll("Ada", [render_scene(("eileen", 320))])
    (face,) = recognizer.process(render_mask("eileen"), 0).faces
    assert (face.status, face.reason) == ("unclear", QualityIssue.MOUTH_OCCLUDED)
    with pytest.raises(InputError, match=QualityIssue.MOUTH_OCCLUDED.advice):
        recognizer.confirm(face, "Ada")


@pytest.mark.parametrize(("angle", "expected"), [(50, QualityIssue.MOUTH_OCCLUDED), (10, None)])
def test_defect_persists_until_face_is_frontal(recognizer, angle, expected):
    (masked,) = recognizer.look(render_mask("eileen"))
    clear = get_analyzed_face()
    later = replace(clear, quality=replace(clear.quality, off_axis_angle=angle))
    assert later.with_defect_of(masked).quality.enrollment_issue == expected


@pytest.mark.parametrize("person", ["eileen", "grace"])  # Grace Hopper wears glasses
@pytest.mark.parametrize(
    "transform",
    [
        lambda image: image // 5,
        lambda image: np.dstack([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)] * 3),
        lambda image: (image * np.linspace(-1, 2, 640).clip(0.1, 1)[:, None]).astype(np.uint8),
        lambda image: cv2.resize(image, (320, 240), interpolation=cv2.INTER_AREA),
    ],
    ids=["dark", "gray", "lit from one side", "far"],
)
def test_clear_face_has_no_defect(recognizer, transform, person):
    (face,) = recognizer.look(transform(render_scene((person, 320))))
    assert face.quality.enrollment_issue is None


@pytest.mark.parametrize("occluder", [Occluder.HEADSCARF, Occluder.BEARD, Occluder.THICK_FRAMES])
def test_everyday_accessory_is_no_defect(recognizer, occluder):
    image = draw_occluder(render_scene(("eileen", 320)), get_analyzed_face().mesh, occluder)
    (face,) = recognizer.look(image)
    assert face.quality.enrollment_issue is None


@pytest.mark.parametrize(
    ("case", "defect"),
    [
        ("masks/ada", QualityIssue.MOUTH_OCCLUDED),
        ("sunglasses/ada", QualityIssue.EYES_OCCLUDED),
        ("upside-down/ada", QualityIssue.UPSIDE_DOWN),
        ("doodle", QualityIssue.DRAWING),
        ("upscaled-24px", QualityIssue.UPSCALED),
    ],
)
def test_enroll_rejects_recorded_cases(recognizer, research_data, case, defect):
    with pytest.raises(EnrollmentError, match=defect):
        recognizer.enroll("Ada", [research_data / "cases" / case])


def test_enroll_accepts_thick_frames_with_clear_lenses(recognizer, research_data):
    photo = research_data / "cases" / "thick-frames" / "clear-lenses.jpg"
    recognizer.enroll("Ada", photo)
    assert recognizer.identify(photo).faces[0].name == "Ada"


def test_train_requires_output_path(run_cli, synthetic_dataset):
    assert run_cli("train", synthetic_dataset, "--flaws")[0] == 2


def test_trained_classifier_finds_defects(run_cli, synthetic_dataset, tmp_path):
    path = tmp_path / "flaws.npz"
    assert run_cli("train", synthetic_dataset, "--flaws", "--output", path)[0] == 0
    classifier = load_defect_classifier(path)
    crop = get_analyzed_face().crop
    rng = np.random.default_rng(0)
    assert classifier.classify_crop(crop) == (None, None)
    for draw, expected in (
        (draw_mask, QualityIssue.MOUTH_OCCLUDED),
        (draw_doodle, QualityIssue.DRAWING),
    ):
        edited = replace(crop, image=draw(crop, rng))
        assert classifier.classify_crop(edited).likely_defect == expected
