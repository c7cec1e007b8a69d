import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from recognition.errors import EnrollmentError
from recognition.faces.geometry import Mesh
from recognition.media.video import read_stream
from recognition.stream.enrollment_guide import (
    DIFFERENT_PERSON_MESSAGE,
    DIRECTION_PROMPTS,
    FRONTAL_PROMPT,
    NO_DOMINANT_FACE_MESSAGE,
    NO_FACE_MESSAGE,
    SUBJECT_LEFT_MESSAGE,
)
from tests.faces import (
    load_portrait,
    make_face,
    make_similar_vector,
    make_unit_vector,
    render_scene,
)

SINGLE_FACE_FRAME = render_scene(("eileen", 160))
TWO_FACE_FRAME = render_scene(("eileen", 160), ("grace", 480, 1.05, 0))
SMALL_FACE_FRAME = render_scene(("eileen", 160, 0.36, 0), size=(240, 320))
EMPTY_FRAME = render_scene()


def run_guide(recognizer, get_frame, frame_rate=5):
    """Feed a new guide with `get_frame(seconds)` until it finishes. Return it and its states."""
    guide = recognizer.guide()
    states = []
    while not guide.state.finished:
        seconds = len(states) / frame_rate
        states.append(guide.feed(recognizer.process(get_frame(seconds), seconds)))
        assert seconds < 60
    return guide, states


def rotate_head(result, yaw, pitch):
    """Return `result` with its only face's mesh rotated by `yaw` and `pitch` degrees."""
    (face,) = result.faces
    mesh = Mesh(Rotation.from_euler("yx", [-yaw, pitch], degrees=True).apply(face.mesh.points))
    assert np.subtract(mesh.pose, face.mesh.pose)[:2] == pytest.approx((yaw, pitch), abs=3)
    return replace(result, faces=(replace(face, mesh=mesh),))


def sort_left_to_right(result):
    return sorted(result.faces, key=lambda face: face.box)


def test_guide_finishes_in_about_ten_seconds_with_nearly_still_head(recognizer):
    def get_frame(seconds):
        return render_scene(("eileen", 320 + seconds, 1.2, seconds / 4))

    guide, states = run_guide(recognizer, get_frame, frame_rate=8)
    prompts = list(dict.fromkeys(state.prompt for state in states))
    assert prompts == [FRONTAL_PROMPT, *DIRECTION_PROMPTS, "Done"]
    assert len(states[-1].snapshots) == 9
    assert (np.diff([state.progress for state in states]) >= 0).all()
    assert states[-1].seconds <= 10.5
    assert max(direction.progress for direction in states[-1].ring) < 1
    assert recognizer.people() == []
    recognizer.enroll("Eileen", guide.faces())
    assert recognizer.identify(load_portrait("eileen")).faces[0].name == "Eileen"


def test_guide_finishes_sooner_when_head_follows_target(recognizer):
    result = recognizer.process(SINGLE_FACE_FRAME, 0)
    guide = recognizer.guide()
    pose = np.zeros(2)
    for index in range(300):
        state = guide.feed(replace(rotate_head(result, *pose), seconds=index / 30))
        offset = np.multiply(state.target[:2], (24, 15)) - pose if state.target else -pose
        pose = pose + offset / max(np.linalg.norm(offset), 1)  # 30 degrees per second
    assert state.finished
    assert state.seconds < 7
    assert {direction.progress for direction in state.ring} == {1}


def test_guide_accepts_unprompted_direction_and_prompts_for_nearest_pending(recognizer):
    result = recognizer.process(SINGLE_FACE_FRAME, 0)
    guide = recognizer.guide()
    for index, pitch in enumerate((0, 0, 0, 14)):
        state = guide.feed(replace(rotate_head(result, 0, pitch), seconds=0.4 * index))
    completed = [direction[:2] for direction in state.ring if direction.has_snapshot]
    assert completed == [pytest.approx((0, 1))]
    assert state.prompt == "Look down to your left"


@pytest.mark.parametrize("face_index", [0, 1])
def test_guide_follows_first_requested_track(recognizer, face_index):
    result = recognizer.process(TWO_FACE_FRAME, 0)
    guide = recognizer.guide()
    tracks = [face.track for face in sort_left_to_right(result)]
    for index in range(30):
        # A later request for the other track must not change the subject.
        track = tracks[face_index] if index <= 3 else tracks[1 - face_index]
        state = guide.feed(replace(result, seconds=index / 2), track)
        assert state.refusal is None
    assert state.finished
    assert {face.track for face in guide.faces()} == {tracks[face_index]}


def test_guide_waits_for_dominant_face_without_requested_track(recognizer):
    def get_frame(seconds):
        return SINGLE_FACE_FRAME if 2 < seconds < 4 else TWO_FACE_FRAME

    _, states = run_guide(recognizer, get_frame, frame_rate=2)
    assert states[2].refusal == NO_DOMINANT_FACE_MESSAGE
    assert states[-1].refusal is None
    assert len(states[-1].snapshots) == 9


@pytest.mark.parametrize(
    ("normal_frame", "pause_frame", "expected_refusal"),
    [
        (TWO_FACE_FRAME, render_scene(("grace", 480, 1.05, 0)), SUBJECT_LEFT_MESSAGE),
        (SINGLE_FACE_FRAME, render_scene(("grace", 160)), DIFFERENT_PERSON_MESSAGE),
        (SINGLE_FACE_FRAME, EMPTY_FRAME, NO_FACE_MESSAGE),
    ],
)
def test_pause_stops_clock_and_adds_no_other_person(
    recognizer, normal_frame, pause_frame, expected_refusal
):
    def get_frame(seconds):
        if seconds < 1:
            return SINGLE_FACE_FRAME
        return pause_frame if 3 < seconds < 19 else normal_frame

    guide, states = run_guide(recognizer, get_frame, frame_rate=2)
    paused_states = [state for state in states if state.paused]
    assert len(paused_states) > 28
    assert {state.refusal for state in paused_states} == {expected_refusal}
    assert len({(state.seconds, state.progress) for state in paused_states}) == 1
    assert len(states[-1].snapshots) == 9
    recognizer.enroll("Eileen", guide.faces())
    assert recognizer.identify(load_portrait("grace")).faces[0].status == "unknown"


@pytest.mark.parametrize(
    ("degrees_per_frame", "expected_refusal"), [(3, None), (0, DIFFERENT_PERSON_MESSAGE)]
)
def test_guide_accepts_embedding_drift_only_while_head_turns(
    recognizer, degrees_per_frame, expected_refusal
):
    result = recognizer.identify(render_scene(("eileen", 320)))
    guide = recognizer.guide()
    for index, cosine in enumerate(np.cos(np.linspace(0, 1.5, 13))):
        face = make_face(make_similar_vector(make_unit_vector(1), make_unit_vector(2), cosine))
        rotation = Rotation.from_euler("y", degrees_per_frame * index, degrees=True)
        mesh = Mesh(rotation.apply(face.mesh.points))
        face_result = replace(result.faces[0], mesh=mesh, node=face.node)
        state = guide.feed(replace(result, faces=(face_result,), seconds=index / 30))
    assert state.refusal == expected_refusal


@pytest.mark.parametrize("subject", ["female", "male"])
def test_guided_samples_identify_every_frame_of_real_clip(recognizer, research_data, subject):
    clip_path = research_data / "video" / f"head-pose-face-detection-{subject}.mp4"
    frames = [frame.image for frame in read_stream(clip_path)]
    looped_frames = frames + frames[::-1]

    def get_frame(seconds):
        return looped_frames[round(12 * seconds) % len(looped_frames)]

    guide, states = run_guide(recognizer, get_frame, frame_rate=12)
    sample_count = recognizer.enroll("Ann", guide.faces()).face_count
    print(f"{subject}: {len(states) / 12:.1f} s, {sample_count} samples, {len(frames)} frames")
    assert DIFFERENT_PERSON_MESSAGE not in {state.refusal for state in states}
    assert len(states) < 12 * 11
    assert {recognizer.identify(frame).faces[0].name for frame in frames} == {"Ann"}


@pytest.mark.parametrize(
    ("frame", "expected_message"),
    [(SMALL_FACE_FRAME, r"too small\. Come closer"), (EMPTY_FRAME, "No face in view")],
)
def test_guide_raises_after_timeout_without_usable_face(recognizer, frame, expected_message):
    guide, _ = run_guide(recognizer, lambda _: frame, frame_rate=1)
    with pytest.raises(EnrollmentError, match=expected_message):
        guide.faces()


@pytest.mark.parametrize("frame", [SMALL_FACE_FRAME, EMPTY_FRAME])
def test_guide_keeps_waiting_with_infinite_timeout(recognizer, frame):
    guide = recognizer.guide(patience=math.inf)
    result = recognizer.process(frame, 0)
    for seconds in (0, 500, 1000):
        assert not guide.feed(replace(result, seconds=seconds)).finished


@pytest.mark.parametrize("face_index", [0, 1])
def test_guide_enrolls_only_requested_face_of_real_clip(recognizer, research_data, face_index):
    clip_path = research_data / "video" / "head-pose-face-detection-female-and-male.mp4"
    frames = [frame.image for frame in read_stream(clip_path)]
    guide = recognizer.guide()
    for index, frame in enumerate((frames + frames[::-1]) * 9):
        result = recognizer.process(frame, index / 12)
        track = sort_left_to_right(result)[face_index].track if index == 0 else None
        if guide.feed(result, track).finished:
            break
    recognizer.enroll("Ann", guide.faces())
    for frame in frames[::3]:
        faces = sort_left_to_right(recognizer.identify(frame))
        assert faces[face_index].name == "Ann"
        assert faces[1 - face_index].name is None
