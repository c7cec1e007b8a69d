from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from scipy.optimize import brentq

from recognition.faces.detection import FaceDetector
from recognition.faces.geometry import Mesh
from recognition.faces.quality import QualityIssue
from recognition.faces.tracking import Tracker, TrackerConfig
from recognition.people import Cues
from recognition.recognizer import Recognizer
from recognition.stream.processor import StreamProcessor
from tests.faces import (
    load_portrait,
    make_face,
    make_session_faces,
    make_similar_vector,
    make_unit_vector,
    process_frames,
    render_scene,
)

ADA = make_unit_vector(1)
BO = make_unit_vector(2)


@pytest.fixture
def eileen_recognizer(recognizer):
    recognizer.enroll("Eileen", render_scene(("eileen", 320)))
    return recognizer


@pytest.fixture
def ada_recognizer(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 7))
    return recognizer


def list_names(result):
    """Return the names of the faces in `result`, from left to right."""
    return [face.name for face in sorted(result.faces, key=lambda face: face.box.left)]


def identify_tracks(recognizer, *tracks):
    """Return the results for each frame of synthetic faces. Each track is a list of embeddings."""
    results = []
    for index, vectors in enumerate(zip(*tracks, strict=True)):
        faces = [
            replace(make_face(vector), track=track_id, attributes=Cues())
            for track_id, vector in enumerate(vectors)
        ]
        stream = recognizer.get_stream()
        results.append(stream.identify_faces(faces, index / 10, recognizer.get_gallery()))
    return results


def identify_names(recognizer, vectors):
    """Return the name in each frame of one track with the embeddings `vectors`."""
    return [face.name for (face,) in identify_tracks(recognizer, vectors)]


def test_two_people_keep_separate_tracks(eileen_recognizer):
    frames = [
        render_scene(("eileen", 160 + 4 * index), ("grace", 490 - 3 * index)) for index in range(10)
    ]
    results = process_frames(eileen_recognizer, frames)
    assert {tuple(list_names(result)) for result in results} == {("Eileen", None)}
    assert len({(face.track, face.name) for result in results for face in result.faces}) == 2


@pytest.mark.parametrize("person_count", [0, 1, 50])
def test_motionless_impostor_stays_unknown_without_gaining_confidence(person_count):
    with Recognizer.temporary() as recognizer:
        for index in range(person_count):
            recognizer.enroll(f"P{index}", make_session_faces(make_unit_vector(index + 1), 2))
        impostor = make_similar_vector(ADA, make_unit_vector(999), 0.28)
        faces = [face for (face,) in identify_tracks(recognizer, [impostor] * 150)]
    assert {face.status for face in faces} == {"unknown"}
    assert faces[-1].unknown >= faces[0].unknown - 0.001


def test_scene_cut_at_same_position_starts_new_track(eileen_recognizer):
    frames = [render_scene(("eileen", 320))] * 5 + [render_scene(("grace", 320))] * 2
    results = process_frames(eileen_recognizer, frames)
    before = results[4].faces[0]
    after = results[5].faces[0]
    assert (before.name, after.name) == ("Eileen", None)
    assert after.track != before.track
    assert after.track_samples == ()
    assert after.unknown > 0.9


def test_crossing_tracks_do_not_swap_names(eileen_recognizer):
    positions = [(150 + 17 * index, 490 - 17 * index) for index in range(21)]
    frames = [
        render_scene(("eileen", eileen_x), ("grace", grace_x)) for eileen_x, grace_x in positions
    ]
    results = process_frames(eileen_recognizer, frames)
    for (eileen_x, _), result in zip(positions, results, strict=True):
        assert all(abs(face.mesh.region.x - eileen_x) < 30 for face in result.faces if face.name)
    assert list_names(results[-1]) == [None, "Eileen"]


def test_departed_face_is_dropped_immediately_and_new_face_detected_soon(eileen_recognizer):
    frames = [render_scene(("eileen", 160))] * 2 + [render_scene()] * 10
    results = process_frames(eileen_recognizer, frames, rate=30)
    assert list_names(results[2]) == []
    frames = [render_scene(("grace", 500, 0.5, 0))] * 8
    results = process_frames(eileen_recognizer, frames, start=0.4, rate=30)
    assert list_names(results[-1]) == [None]


@pytest.mark.parametrize("detector", ["mediapipe", "viola-jones"])
def test_new_face_beside_moving_face_is_detected_without_duplicates(detector):
    frames = [render_scene(("eileen", 160 + 6 * index)) for index in range(3)]
    frames += [render_scene(("eileen", 160 + 6 * index), ("grace", 490)) for index in range(3, 9)]
    with Recognizer.temporary(detector=detector) as recognizer:
        results = process_frames(recognizer, frames)
    tracks = [sorted(face.track for face in result.faces) for result in results]
    assert tracks[:3] == [[1]] * 3
    assert tracks[4:] == [[1, 2]] * 5


def test_duplicate_face_is_named_once_and_not_added_to_graph(eileen_recognizer):
    frames = [render_scene(("eileen", 160), ("eileen", 480))] * 3
    for result in process_frames(eileen_recognizer, frames):
        named_face, duplicate = sorted(result.faces, key=lambda face: face.name is None)
        assert (named_face.name, duplicate.name) == ("Eileen", None)
        assert duplicate.unknown > 0.9
    assert len(eileen_recognizer.get_stream().graph.recent) == 0


def test_deleted_person_loses_name_in_next_frame(eileen_recognizer, data_directory):
    frame = render_scene(("eileen", 320))
    before = eileen_recognizer.process(frame, 0)
    with Recognizer(data_directory) as other_recognizer:
        other_recognizer.delete("Eileen")
    after = eileen_recognizer.process(frame, 0.1)
    assert list_names(before) == ["Eileen"]
    assert list_names(after) == [None]
    assert after.faces[0].candidates == ()
    assert after.generation > before.generation


def test_unclear_face_has_reason_and_candidates_but_no_name(eileen_recognizer):
    frame = render_scene(("eileen", 320))
    blurred_frame = cv2.GaussianBlur(frame, (0, 0), 5)
    (face,) = process_frames(eileen_recognizer, [frame, blurred_frame])[1].faces
    assert (face.status, face.name, face.reason) == ("unclear", None, "too blurred")
    assert face.candidates[0].name == "Eileen"


def test_slow_morph_loses_name_and_is_not_stored(eileen_recognizer, data_directory):
    database_path = data_directory / "gallery.sqlite"
    expected_bytes = database_path.read_bytes()
    eileen = load_portrait("eileen")
    grace = load_portrait("grace")
    weights = np.r_[np.linspace(0, 1, 60), np.ones(15)]
    blends = [cv2.addWeighted(eileen, 1 - weight, grace, weight, 0) for weight in weights]
    results = process_frames(eileen_recognizer, [render_scene((blend, 320)) for blend in blends])
    assert list_names(results[0]) == ["Eileen"]
    assert not any(face.name for result in results[50:] for face in result.faces)
    assert database_path.read_bytes() == expected_bytes


def test_online_graph_follows_slow_drift_over_bounded_distance(ada_recognizer):
    cosines = np.r_[np.linspace(0.99, 0, 300), np.zeros(100)]
    vectors = [make_similar_vector(ADA, BO, cosine) for cosine in cosines]

    def find_min_named_cosine(online_graph):
        ada_recognizer.configure(online_graph=online_graph)
        is_named = [bool(name) for name in identify_names(ada_recognizer, vectors)]
        return cosines[is_named].min()

    offline_cosine = find_min_named_cosine(online_graph=False)
    online_cosine = find_min_named_cosine(online_graph=True)
    assert 0.12 < online_cosine < offline_cosine - 0.1


def test_label_does_not_propagate_to_next_person_in_same_lighting(ada_recognizer):
    lighting = make_unit_vector(3)  # a larger common component than real lighting causes
    ada = [make_similar_vector(ADA, lighting, cosine) for cosine in np.linspace(0.99, 0.8, 30)]
    bo_center = make_similar_vector(BO, lighting, 0.9)
    bo = [make_similar_vector(bo_center, make_unit_vector(seed), 0.95) for seed in range(50, 110)]
    names = identify_names(ada_recognizer, ada + bo + ada[-1:])
    assert names == ["Ada"] * 30 + [None] * 60 + ["Ada"]


def make_vector_with_score(recognizer, score, direction=BO):
    """Return the embedding between `ADA` and `direction` whose face score for Ada is `score`."""

    def compute_residual(cosine):
        (face,) = recognizer.judge([make_face(make_similar_vector(ADA, direction, cosine))])
        return max(face.face_scores.values()) - score

    return make_similar_vector(ADA, direction, brentq(compute_residual, -0.5, 0.99, xtol=1e-3))


def test_impostor_beside_named_person_is_not_given_name_later(ada_recognizer):
    sister = make_vector_with_score(ada_recognizer, -1)
    later_sister = make_vector_with_score(ada_recognizer, 7)
    assert identify_names(ada_recognizer, [later_sister]) == ["Ada"]
    ada_recognizer.new_stream()
    identify_tracks(ada_recognizer, [ADA] * 2, [sister] * 2)
    assert identify_names(ada_recognizer, [later_sister]) == [None]
    assert identify_names(ada_recognizer, [ADA]) == ["Ada"]


@pytest.mark.parametrize(
    ("user_score", "portrait_score", "expected"),
    [
        (7, 15, ["Ada", None]),
        (7, 1, ["Ada", None]),
        (2, 15, [None, None]),
        (-1, 15, [None, "Ada"]),
    ],
)
def test_portrait_neither_takes_name_nor_rejects_user(
    ada_recognizer, user_score, portrait_score, expected
):
    user = make_face(make_vector_with_score(ada_recognizer, user_score))
    portrait = make_face(make_vector_with_score(ada_recognizer, portrait_score))
    faces = [
        replace(user, track=1, attributes=Cues()),
        replace(portrait, track=2, attributes=Cues(), mesh=Mesh(portrait.mesh.points / 2)),
    ]
    stream = ada_recognizer.get_stream()
    results = stream.identify_faces(faces, 0.0, ada_recognizer.get_gallery())
    assert [face.name for face in results] == expected
    assert identify_names(ada_recognizer, [make_vector_with_score(ada_recognizer, 7)]) == ["Ada"]


def test_user_in_front_of_real_portrait_is_named(recognizer, research_data):
    directory = research_data / "cases" / "portrait-on-wall"
    recognizer.enroll("Ada", directory / "enroll")
    frames = [result.faces for result in recognizer.watch(directory / "with.mp4")]
    assert any(len(faces) == 2 for faces in frames)
    assert not any(face.name for faces in frames for face in faces[1:])
    assert all(faces[0].candidates[0].probability > 0.9 for faces in frames)
    assert all(faces[0].name == "Ada" for faces in frames[2:])


def render_grid(row_count):
    """Return a 1080p frame of a video call, with `row_count` rows and as many columns."""
    tile = render_scene(("eileen", 192, 0.8, 0), size=(216, 384))
    frame = np.full((1080, 1920, 3), 120, np.uint8)
    frame[: 216 * row_count, : 384 * row_count] = np.tile(tile, (row_count, row_count, 1))
    return frame


@pytest.mark.parametrize(("scale", "jump"), [(0.8, 60), (1.4, 84), (1.4, 105), (2, 150)])
def test_face_that_jumps_between_slow_frames_keeps_one_track(scale, jump):
    tracker = Tracker(FaceDetector(), TrackerConfig())
    for index, x in enumerate([250, 250 + jump] * 2):
        meshes = tracker.update(render_scene(("eileen", x, scale, 0)), index / 2)
        assert [mesh.region.x for mesh in meshes.values()] == pytest.approx([x], abs=10 * scale)
    assert len(tracker.tracks) == 1


@pytest.mark.parametrize(("step", "expected_fit_count"), [(0.5, 4), (8, 8)])
def test_steady_face_is_fitted_in_every_other_frame(step, expected_fit_count):
    tracker = Tracker(FaceDetector(), TrackerConfig())
    frames = [render_scene(("eileen", 300 + step * index, 1.4, 0)) for index in range(9)]
    meshes = [
        mesh
        for index, frame in enumerate(frames)
        for mesh in tracker.update(frame, index / 30).values()
    ]
    assert len(set(meshes[1:])) == expected_fit_count
    assert meshes[-1].region.x - meshes[0].region.x == pytest.approx(8 * step, abs=2)


def test_tracker_finds_all_tiles_of_a_call_within_a_second():
    tracker = Tracker(FaceDetector(), TrackerConfig())
    assert len(tracker.update(render_grid(2), 0.0)) == 4
    frame = render_grid(5)
    counts = [len(tracker.update(frame, seconds)) for seconds in (0.3, 0.6, 0.9)]
    assert counts[-1] == 25


def test_tracker_searches_tiles_only_once_for_a_person_at_a_desk(monkeypatch):
    detector = FaceDetector()
    search = Mock(wraps=detector.search)
    monkeypatch.setattr(detector, "search", search)
    tracker = Tracker(detector, TrackerConfig())
    search_counts = []
    for seconds in range(14):
        frame = render_scene(("eileen", 640 + 4 * seconds, 2.5, 0), size=(720, 1280))
        assert len(tracker.update(frame, seconds)) == 1
        search_counts.append(search.call_count)
    assert search_counts == [0] * 4 + [1] * 10


def test_background_poster_keeps_one_track_and_is_not_stored(eileen_recognizer, data_directory):
    database_path = data_directory / "gallery.sqlite"
    expected_bytes = database_path.read_bytes()
    poster = ("grace", 110, 0.7, 0)
    frames = [render_scene(poster, ("eileen", 420 + index % 9)) for index in range(40)]
    results = process_frames(eileen_recognizer, frames)[3:]
    poster_faces = [min(result.faces, key=lambda face: face.box.left) for result in results]
    assert len({(face.track, face.status) for face in poster_faces}) == 1
    assert poster_faces[0].status == "unknown"
    assert database_path.read_bytes() == expected_bytes


@pytest.mark.parametrize(
    ("defect", "expected_names"),
    [(None, ["Ada", "Ada"]), (QualityIssue.EYES_OCCLUDED, ["Ada", None])],
)
def test_occluded_face_is_identified_but_propagates_no_label(
    ada_recognizer, defect, expected_names
):
    glasses = make_unit_vector(3)
    faces = []
    for vector in (ADA, make_similar_vector(ADA, BO, 0.35)):
        face = make_face(make_similar_vector(vector, glasses, 0.6))
        faces.append(replace(face, quality=replace(face.quality, likely_defect=defect)))
    stream = StreamProcessor(ada_recognizer.get_analyzer())
    gallery = ada_recognizer.get_gallery()
    stream_results = [
        stream.identify_faces([replace(face, attributes=Cues())], 0, gallery) for face in faces
    ]
    assert [face.name for (face,) in stream_results] == expected_names
    batch_results = ada_recognizer.judge_together([[face] for face in faces])
    assert [face.name for (face,) in batch_results] == expected_names
