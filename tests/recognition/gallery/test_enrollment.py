import itertools
import re
import weakref
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from recognition.errors import EnrollmentError, InputError
from recognition.faces.geometry import Mesh
from recognition.gallery.subject_selection import (
    MAX_FACES_PER_ENROLLMENT,
    SubjectSelector,
    UnsureError,
    select_key_frames,
)
from recognition.gallery.updates import MAX_FACE_SAMPLES
from recognition.media.images import read_image
from recognition.people import SampleKind
from tests.faces import (
    load_portrait,
    make_face,
    make_session_faces,
    make_similar_vector,
    make_unit_vector,
    render_scene,
    save_image,
    save_video,
)

ADA = make_unit_vector(1)
BO = make_unit_vector(2)


class WeakReferenceableMesh(Mesh):
    """A `Mesh` without `__slots__`, so that it supports weak references."""


def render_moving_face(portrait_name, frame_count):
    return [
        render_scene((portrait_name, 300 + 3 * index, 1.1 + 0.02 * index, 2 * index - frame_count))
        for index in range(frame_count)
    ]


def identify_image(recognizer, image):
    """Return the name of the largest face in `image`, or None if it is unknown."""
    return recognizer.identify(image).faces[0].name


def identify_vector(recognizer, vector):
    """Return the name of a face with the embedding `vector`, or None if it is unknown."""
    return recognizer.judge([make_face(vector)])[0].name


def test_directory_enrollment_skips_other_people_and_invalid_files(recognizer, tmp_path):
    directory = tmp_path / "in"
    for index, frame in enumerate(render_moving_face("eileen", 3)):
        save_image(frame, directory / f"{index}.jpg")
    save_image(render_scene(("grace", 320)), directory / "other.jpg")
    save_image(render_scene(), directory / "wall.jpg")
    save_image(render_scene(("eileen", 160, 1, 9), ("grace", 480, 1, 0)), directory / "group.jpg")
    (directory / "empty.jpg").touch()
    enrollment = recognizer.enroll("Eileen", directory)
    reasons = {Path(skipped.source).name: skipped.reason for skipped in enrollment.skipped}
    assert set(reasons) == {"other.jpg", "wall.jpg", "empty.jpg"}
    assert "someone else" in reasons["other.jpg"]
    assert "no face" in reasons["wall.jpg"]
    assert enrollment.added == 4
    assert recognizer.identify(load_portrait("grace")).faces[0].status == "unknown"


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (render_scene(), "no face"),
        (render_scene(("eileen", 320, 0.36, 0)), "too small"),
        (cv2.GaussianBlur(render_scene(("eileen", 320)), (0, 0), 4.5), "too blurred"),
        (render_scene(("eileen", 160), ("grace", 480)), "several people"),
    ],
)
def test_unusable_image_raises_and_stores_nothing(recognizer, data_directory, image, message):
    with pytest.raises(EnrollmentError, match=message):
        recognizer.enroll("Eileen", image)
    assert not data_directory.exists()


def test_video_enrolls_key_frames_of_dominant_face(recognizer, tmp_path):
    frames = render_moving_face("eileen", 20) + render_moving_face("grace", 4)
    assert 2 <= recognizer.enroll("Eileen", save_video(frames, tmp_path / "a.avi")).added <= 9
    faces = recognizer.identify(render_scene(("eileen", 160), ("grace", 480))).faces
    assert {face.name for face in faces} == {"Eileen", None}


def test_video_shots_are_clustered_by_person_before_voting(recognizer, tmp_path):
    frames = [
        *render_moving_face("eileen", 4),
        *render_moving_face("grace", 6),
        *render_moving_face("eileen", 5),
    ]
    recognizer.enroll("Ada", save_video(frames, tmp_path / "a.avi"))
    assert identify_image(recognizer, load_portrait("eileen")) == "Ada"
    assert identify_image(recognizer, load_portrait("grace")) is None


def test_each_source_has_one_vote_regardless_of_frame_count(recognizer, tmp_path):
    video_path = save_video(render_moving_face("grace", 20), tmp_path / "a.avi")
    enrollment = recognizer.enroll("Ada", [video_path, *render_moving_face("eileen", 2)])
    assert [skipped.source for skipped in enrollment.skipped] == [str(video_path)]


def test_equally_prominent_people_require_valid_pick(run_cli, recognizer, tmp_path):
    frames = [render_scene(("eileen", 160), ("grace", 480))] * 3
    video_path = save_video(frames, tmp_path / "a.avi")
    for options in ([], ["--pick", 3]):
        status, _, errors = run_cli("enroll", "Bo", video_path, *options)
        assert status == 1
        assert "--pick" in errors
        assert recognizer.people() == []
    pick = re.search(r"(\d): a.avi, right", errors)[1]
    assert run_cli("enroll", "Bo", video_path, "--pick", pick)[0] == 0
    assert identify_image(recognizer, load_portrait("eileen")) is None
    assert identify_image(recognizer, load_portrait("grace")) == "Bo"


def test_votes_are_preserved_when_face_buffer_is_reduced(recognizer):
    faces = make_session_faces(ADA, 390) + make_session_faces(BO, 150, seed=5000)
    assert recognizer.enroll("Ada", faces).added == MAX_FACES_PER_ENROLLMENT
    assert identify_vector(recognizer, ADA) == "Ada"
    assert identify_vector(recognizer, BO) is None


def test_interview_video_enrolls_only_dominant_person(recognizer, research_data):
    video_path = research_data / "cases" / "cuts" / "interview.mp4"
    recognizer.enroll("Woman", video_path)
    names = [face.name for result in recognizer.watch(video_path) for face in result.faces]
    assert 0.55 < names.count("Woman") / len(names) < 0.7  # she is visible for 6 of 9.4 seconds


@pytest.mark.parametrize(
    ("extra_source", "is_skipped"),
    [
        ("video/talking/swiz3n.mp4", True),
        ("cases/cuts/user96.mp4", False),
        ("mmltur/images/45_1.jpg", True),
    ],
)
def test_photo_batch_remains_subject_beside_extra_source(
    recognizer, research_data, extra_source, is_skipped
):
    extra_path = research_data / extra_source
    paths = [research_data / "mmltur" / "images" / f"96_{session}.jpg" for session in range(1, 9)]
    near_duplicates = [read_image(paths[0])[offset:] for offset in (1, 2, 3)]
    enrollment = recognizer.enroll("Ada", [extra_path, *paths, *near_duplicates])
    expected = [str(extra_path)] if is_skipped else []
    assert [skipped.source for skipped in enrollment.skipped] == expected


def test_video_enrollment_can_be_canceled_from_progress_callback(recognizer, tmp_path):
    def cancel_at_third_frame(task, completed, total):
        if completed == 3:
            raise KeyboardInterrupt

    video_path = save_video(render_moving_face("eileen", 6), tmp_path / "a.avi")
    with pytest.raises(KeyboardInterrupt):
        recognizer.enroll("Eileen", video_path, progress=cancel_at_third_frame)
    assert recognizer.people() == []


def test_video_with_many_tracks_buffers_few_faces(recognizer):
    face = recognizer.identify(render_scene(("eileen", 320))).faces[0]
    referenced_meshes = weakref.WeakSet()

    def generate_frames():
        for track in [0] * 5 + list(range(1, 100)):
            mesh = WeakReferenceableMesh(face.mesh.points + track)
            referenced_meshes.add(mesh)
            yield [replace(face, track=track, mesh=mesh)]
        assert len(referenced_meshes) < 40

    selector = SubjectSelector(recognizer.get_gallery().model_pack.space)
    selector.add_video("a.avi", generate_frames())
    assert selector.select_subject()[0].mesh.box == face.box


@pytest.mark.parametrize(("cosine", "added", "skipped_count"), [(0.95, 7, 1), (0.65, 8, 0)])
def test_outlier_is_skipped_in_session_but_accepted_in_batch(
    recognizer, cosine, added, skipped_count
):
    outlier = make_face(make_similar_vector(ADA, BO, 0.17))
    enrollment = recognizer.enroll("Ada", [*make_session_faces(ADA, 7, cosine=cosine), outlier])
    assert enrollment.added == added
    assert len(enrollment.skipped) == skipped_count


def test_image_padding_does_not_change_results(recognizer):
    def identify_padded(padding):
        def pad_image(image):
            return np.pad(image, ((padding, padding), (padding, padding), (0, 0)), "edge")

        eileen = pad_image(load_portrait("eileen"))
        grace = pad_image(load_portrait("grace"))
        recognizer.enroll("Ada", [eileen, eileen[:, ::-1]])
        faces = [recognizer.identify(image).faces[0] for image in (eileen, grace)]
        recognizer.delete("Ada")
        return [face.name for face in faces], [face.candidates[0].score for face in faces]

    names, scores = identify_padded(0)
    padded_names, padded_scores = identify_padded(200)
    assert names == padded_names == ["Ada", None]
    # The mesh converges slightly differently, and the occlusion margin is sensitive to that.
    assert padded_scores == pytest.approx(scores, abs=3)


def test_impostor_under_existing_name_is_reported_as_doubtful(recognizer, run_cli, tmp_path):
    recognizer.enroll("Ada", make_session_faces(ADA, 5))
    genuine_faces = make_session_faces(make_similar_vector(ADA, BO, 0.5), 3, seed=2000)
    assert not recognizer.enroll("Ada", genuine_faces).doubtful
    impostor_faces = make_session_faces(make_unit_vector(3), 3, seed=3000)
    assert recognizer.enroll("Ada", impostor_faces).doubtful
    impostor_path = save_image(render_scene(("grace", 320)), tmp_path / "a.jpg")
    status, _, errors = run_cli("enroll", "Ada", impostor_path)
    assert status == 0
    assert "unlike what is stored of Ada" in errors


def test_enrolled_person_is_selected_over_more_prominent_impostor(recognizer):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    group_photo = render_scene(("grace", 380, 1.6, 0), ("eileen", 90, 0.8, 5))
    enrollment = recognizer.enroll("Ada", group_photo)
    assert enrollment.added == 1
    assert not enrollment.doubtful
    assert identify_image(recognizer, render_scene(("grace", 320))) is None


def test_impostor_images_do_not_outvote_enrolled_person(recognizer):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    images = [render_scene(("eileen", 300, 1, 8)), *render_moving_face("grace", 3)]
    sources = [skipped.source for skipped in recognizer.enroll("Ada", images).skipped]
    assert sources == ["picture 2", "picture 3", "picture 4"]
    assert identify_image(recognizer, render_scene(("grace", 320))) is None


def test_new_appearance_is_stored_if_one_frame_matches_stored_samples(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 5))
    new_appearance = make_unit_vector(2)
    intermediate_face = make_face(make_similar_vector(new_appearance, ADA, 0.7), seed=7)
    faces = [intermediate_face, *make_session_faces(new_appearance, 6, seed=2000)]
    enrollment = recognizer.enroll("Ada", faces)
    assert enrollment.added == 7
    assert enrollment.skipped == ()


def test_cropped_images_of_two_sessions_accept_no_impostor_at_same_camera(
    recognizer, research_data
):
    directory = research_data / "webcam" / "live"
    first = read_image(directory / "0001" / "day1" / "005.jpg")
    second = read_image(directory / "0001" / "day2" / "005.jpg")
    assert recognizer.enroll("Ada", [first, second[:, :-1]]).added == 2
    names = [face.name for result in recognizer.watch(directory / "0002") for face in result.faces]
    assert names
    assert not any(names)


def test_key_frames_are_distinct_deterministic_subset_of_input():
    faces = make_session_faces(ADA, 40)
    key_frames = select_key_frames(faces)
    assert len(set(key_frames)) == 9
    assert set(key_frames) <= set(faces)
    assert key_frames == select_key_frames(faces)


def test_key_frames_omit_repeated_poses():
    first, second = make_session_faces(ADA, 2)
    assert select_key_frames([first] * 20 + [second]) == [first, second]


def test_existing_name_gains_samples_without_duplicates_up_to_limit(recognizer):
    assert recognizer.enroll("Ada", make_session_faces(ADA, 3), age=30).is_new
    enrollment = recognizer.enroll("Ada", make_session_faces(ADA, 5), height=170)
    assert not enrollment.is_new
    assert enrollment.added == 2
    for seed in (2000, 3000, 4000):
        recognizer.enroll("Ada", make_session_faces(ADA, 20, seed))
    (ada,) = recognizer.people()
    assert len(ada.samples) == MAX_FACE_SAMPLES[SampleKind.ENROLLED]
    assert ada.details.birth_year
    assert ada.details.height == 170


def test_look_alike_is_reported_and_identified_regardless_of_sample_count(recognizer):
    twin_faces = make_session_faces(make_similar_vector(ADA, BO, 0.8), 5, seed=2000)
    unrelated_faces = make_session_faces(make_unit_vector(3), 5, seed=3000)
    assert recognizer.enroll("Ada", make_session_faces(ADA, 200)).look_alike is None
    assert recognizer.enroll("Twin", twin_faces).look_alike == "Ada"
    assert recognizer.enroll("Bo", unrelated_faces).look_alike is None
    assert identify_vector(recognizer, make_similar_vector(ADA, BO, 0.99)) == "Ada"
    assert identify_vector(recognizer, make_similar_vector(ADA, BO, 0.87)) == "Twin"


@pytest.mark.parametrize("name", ["A-B", "a/b", "<b>x", "=1+1", "unknown", "李", "'; DROP--", "%s"])
def test_name_with_special_characters_is_stored_verbatim(recognizer, name):
    recognizer.enroll(name, make_face(ADA))
    assert identify_vector(recognizer, ADA) == name
    assert recognizer.people()[0].name == name


@pytest.mark.parametrize("name", ["", "  ", "\u200b", "a\x00", "x" * 201])
def test_blank_unprintable_or_long_name_raises(recognizer, name):
    with pytest.raises(InputError, match="name"):
        recognizer.enroll(name, make_face(ADA))


def test_name_is_normalized_in_unicode_form_and_whitespace(recognizer):
    recognizer.enroll("Zoe\u0308  A", make_session_faces(ADA, 1))
    assert not recognizer.enroll(" Zoë A", make_session_faces(ADA, 2)).is_new


def test_video_key_frames_span_yaw_range(recognizer, research_data):
    video_path = research_data / "video" / "head-pose-face-detection-female.mp4"
    assert recognizer.enroll("Woman", video_path).added == 9
    yaws = [sample.yaw for sample in recognizer.people()[0].samples]
    assert min(yaws) < -40
    assert max(yaws) > 25


def test_other_enrolled_person_is_not_added_to_existing_name(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 5))
    recognizer.enroll("Bo", make_session_faces(BO, 5, seed=2000))
    with pytest.raises(EnrollmentError, match="it shows Bo"):
        recognizer.enroll("Ada", make_session_faces(BO, 6, seed=3000))
    assert [len(person.face_samples) for person in recognizer.people()] == [5, 5]


@pytest.mark.parametrize("duplicates", [[make_face(BO)] * 20, make_session_faces(BO, 4, seed=2000)])
def test_duplicates_of_impostor_do_not_outvote_distinct_photos(recognizer, duplicates):
    recognizer.enroll("Ada", [*duplicates, *make_session_faces(ADA, 3, cosine=0.8)])
    assert identify_vector(recognizer, ADA) == "Ada"
    assert identify_vector(recognizer, BO) is None


def test_brief_occlusion_does_not_make_other_person_dominant(recognizer, tmp_path):
    two_people = render_scene(("eileen", 160), ("grace", 480))
    single_person = render_scene(("grace", 480))
    frames = [two_people] * 25 + [single_person] * 9 + [two_people] * 25
    with pytest.raises(UnsureError) as error:
        recognizer.enroll("Ada", save_video(frames, tmp_path / "a.avi"))
    assert len(error.value.choices) == 2


def test_sessions_of_two_people_at_same_camera_raise_unsure_error(recognizer, research_data):
    sessions = []
    for person_directory in sorted((research_data / "webcam" / "live").iterdir()):
        frame_paths = sorted(min(person_directory.iterdir()).iterdir())[:7]
        sessions.append([recognizer.look(path)[0] for path in frame_paths])
    for first, second in itertools.combinations(sessions, 2):
        with pytest.raises(UnsureError):
            recognizer.enroll("Ada", first + second)


def test_batch_outlier_identifies_no_probe_until_enrolled_individually(recognizer):
    outlier = make_similar_vector(ADA, BO, 0.14)
    probes = make_session_faces(outlier, 1, seed=3000, cosine=0.7)
    batch = [*make_session_faces(ADA, 9, cosine=0.65), make_face(outlier)]
    assert recognizer.enroll("Ada", batch).added == 10
    assert recognizer.judge(probes)[0].name is None
    recognizer.enroll("Ada", make_session_faces(outlier, 1, seed=4000, cosine=0.9))
    assert recognizer.judge(probes)[0].name == "Ada"
