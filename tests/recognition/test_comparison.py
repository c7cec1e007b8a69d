import math

import numpy as np
import pytest

from recognition.analysis import collect_nodes
from recognition.errors import InputError
from recognition.media.video import read_video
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


def render_head_roll(person):
    return [render_scene((person, 320, 1.2, degrees)) for degrees in range(-12, 12, 2)]


def test_shared_outlier_frame_does_not_match_different_people(recognizer):
    outlier = make_face(make_unit_vector(3))
    first, second = (
        [*make_session_faces(make_unit_vector(seed), 8, seed=100 * seed), outlier]
        for seed in (1, 2)
    )
    assert recognizer.compare(first, second).probability < 0.5


def test_repeated_frames_do_not_change_probability(recognizer):
    vector = make_unit_vector(1)
    similar_vector = make_similar_vector(vector, make_unit_vector(2), 0.35)
    other = make_session_faces(similar_vector, 1, seed=2000)
    single = recognizer.compare(make_session_faces(vector, 1, cosine=0.995), other)
    repeated = recognizer.compare(make_session_faces(vector, 20, cosine=0.995), other)
    assert 0.2 < single.probability < 0.995
    assert repeated.probability == pytest.approx(single.probability, abs=0.05)


def test_video_matches_only_its_own_person(recognizer, tmp_path):
    video = save_video(render_head_roll("eileen"), tmp_path / "eileen.avi")
    genuine = recognizer.compare(video, load_portrait("eileen"))
    impostor = recognizer.compare(video, load_portrait("grace"))
    assert genuine.same
    assert genuine.probability > 0.99
    assert not impostor.same
    assert impostor.probability < 0.1
    assert genuine.similarities.shape == (9, 1)
    assert len(genuine.first.key_frames) == 9
    assert recognizer.people() == []


def test_best_pair_indexes_most_similar_frames_in_either_order(recognizer):
    first = make_session_faces(make_unit_vector(1), 4, cosine=0.9)
    second = [*make_session_faces(make_unit_vector(1), 2, seed=2000, cosine=0.9), first[1]]
    forward = recognizer.compare(first, second)
    backward = recognizer.compare(second, first)
    assert forward.best_pair == (1, 2)
    assert backward.best_pair == (2, 1)
    assert forward.score == forward.similarities[1, 2]
    assert forward.probability == pytest.approx(backward.probability)


def test_correlated_frames_need_higher_similarity_than_separate_photos(recognizer):
    def find_min_accepted_similarity(session_cosine):
        vector = make_unit_vector(1)
        for cosine in np.arange(0.1, 0.9, 0.02):
            other_vector = make_similar_vector(vector, make_unit_vector(2), cosine)
            first = make_session_faces(vector, 6, seed=100, cosine=session_cosine)
            second = make_session_faces(other_vector, 6, seed=200, cosine=session_cosine)
            comparison = recognizer.compare(first, second)
            if comparison.same:
                return comparison.first.template.compute_similarity(collect_nodes(second)).mean()
        return math.inf

    assert find_min_accepted_similarity(0.66) < find_min_accepted_similarity(0.95) - 0.05


def test_other_person_in_directory_is_skipped_and_cannot_match(recognizer, tmp_path):
    frames = [*render_head_roll("eileen")[:4], render_scene(("grace", 320))]
    for index, frame in enumerate(frames):
        save_image(frame, tmp_path / "frames" / f"{index}.jpg")
    comparison = recognizer.compare(tmp_path / "frames", load_portrait("grace"))
    (skipped,) = comparison.first.skipped
    assert not comparison.same
    assert skipped.source.endswith("4.jpg")
    assert "enroll" not in skipped.reason


@pytest.mark.parametrize(
    ("people", "cause"), [((), "no face"), ((("eileen", 170), ("eileen", 470)), "several people")]
)
def test_compare_raises_without_exactly_one_subject(recognizer, people, cause):
    with pytest.raises(InputError, match=f"{cause}.*Comparing needs"):
        recognizer.compare(load_portrait("grace"), render_scene(*people))


def test_subject_of_real_interview_is_person_visible_longest(recognizer, research_data):
    subject_image = next(read_video(research_data / "video" / "talking" / "lbbc2a.mp4")).image
    interview_path = research_data / "cases" / "cuts" / "interview.mp4"
    assert recognizer.compare(interview_path, subject_image).same
