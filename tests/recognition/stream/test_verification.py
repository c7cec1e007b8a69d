from dataclasses import replace

import cv2
import numpy as np
import pytest

from recognition.faces.geometry import LEFT_EYE, RIGHT_EYE
from recognition.recognizer import Recognizer
from recognition.stream.verification import PresenceCheck
from tests.faces import get_analyzed_face, load_portrait, process_frames, render_scene

OPEN_EYES_FRAME = render_scene(("eileen", 320))


def render_closed_eyes():
    """Return `OPEN_EYES_FRAME` with eyelids painted in the color of the cheek."""
    frame = OPEN_EYES_FRAME.copy()
    points = get_analyzed_face().mesh.points[:, :2]
    skin_color = frame[tuple(points[118, ::-1].astype(int))].tolist()
    for eye in (LEFT_EYE, RIGHT_EYE):
        center = points[eye].mean(axis=0).astype(int).tolist()
        cv2.ellipse(frame, center, (13, 8), 0, 0, 360, skin_color, -1, cv2.LINE_AA)
        cv2.ellipse(frame, center, (10, 3), 0, 0, 180, (70, 50, 40), 1, cv2.LINE_AA)
    return frame


def render_jittered_print(index):
    return render_scene((load_portrait("eileen"), 320 + index % 5, 1.2 + index % 3 / 50, index % 4))


def render_tilted_print(degrees):
    angle = np.radians(degrees)
    camera = np.array([[500, 0, 320], [0, 500, 240], [0, 0, 1.0]])
    plane = np.array([[np.cos(angle), 0, 0], [0, 1, 0], [np.sin(angle), 0, 1]])
    return cv2.warpPerspective(OPEN_EYES_FRAME, camera @ plane @ np.linalg.inv(camera), (640, 480))


def run_check(results, name="Eileen"):
    check = PresenceCheck(name)
    for result in results:
        check.feed(result)
    return check.finish()


def process_new_stream(recognizer, frames):
    recognizer.new_stream()
    return process_frames(recognizer, frames)


@pytest.fixture(scope="module")
def two_person_recognizer():
    with Recognizer.temporary() as recognizer:
        for name in ("eileen", "grace"):
            recognizer.enroll(name.title(), render_scene((name, 320)))
        yield recognizer


@pytest.fixture(scope="module")
def blink_results(two_person_recognizer):
    frames = [OPEN_EYES_FRAME] * 4 + [render_closed_eyes()] + [OPEN_EYES_FRAME] * 8
    return tuple(process_new_stream(two_person_recognizer, frames))


def test_blink_passes(blink_results):
    state = run_check(blink_results)
    assert state.passed
    assert "blinked" in state.reason


@pytest.mark.parametrize(
    "frames",
    [
        [render_jittered_print(index) for index in range(20)],
        [render_tilted_print(55 * np.sin(index / 5)) for index in range(40)],
    ],
    ids=["jitter", "tilted"],
)
def test_moving_print_fails(two_person_recognizer, frames):
    state = run_check(process_new_stream(two_person_recognizer, frames))
    assert state.passed is False
    assert "like a photo" in state.reason


def test_different_person_fails_with_reason(blink_results):
    assert run_check(blink_results, "Grace").reason == "the face was taken for Eileen"


def test_empty_scene_fails_with_reason(two_person_recognizer):
    results = process_new_stream(two_person_recognizer, [render_scene()] * 2)
    assert run_check(results).reason == "no face was seen"


def test_frames_below_minimum_interval_do_not_count(blink_results):
    results = [replace(result, seconds=result.seconds / 10) for result in blink_results]
    assert not run_check(results).passed


def test_frames_after_timeout_do_not_count(blink_results):
    first, *others = blink_results
    delayed = [replace(result, seconds=result.seconds + 11) for result in others]
    assert not run_check([first, *delayed]).passed


def test_evidence_from_different_tracks_is_not_combined(blink_results):
    on_other_track = [
        replace(result, faces=(replace(result.faces[0], track=9),)) for result in blink_results[6:]
    ]
    assert not run_check([*blink_results[:6], *on_other_track]).passed


def test_frame_with_other_name_cancels_matches(blink_results):
    first, *others = blink_results
    mismatch = replace(first, faces=(replace(first.faces[0], name="Grace"),))
    assert not run_check([mismatch, *others]).passed


def test_real_head_turn_passes(research_data, recognizer):
    video_path = research_data / "video" / "head-pose-face-detection-female.mp4"
    recognizer.enroll("Woman", video_path)
    state = run_check(recognizer.watch(video_path), "Woman")
    assert state.passed
    assert "three dimensions" in state.reason
