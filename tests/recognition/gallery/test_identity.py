"""On real photos: which are enrolled as one person, and which a deletion erases."""

import contextlib
from functools import cache

import pytest

from recognition import Recognizer, UnsureError

USERS = range(1, 41)


@pytest.fixture(scope="module")
def get_face(research_data):
    """A function that returns the main face of a user's photo, or None if it cannot be stored."""
    with Recognizer.temporary(estimate_traits=False) as recognizer:

        @cache
        def get_cached_face(user, visit):
            path = research_data / "mmltur" / "images" / f"{user}_{visit}.jpg"
            faces = recognizer.identify(path).faces
            return faces[0] if faces and not faces[0].quality.enrollment_issue else None

        yield get_cached_face


def count_enrolled_pairs(pairs):
    """Return for how many of the `pairs` of faces an enrollment stores both."""
    count = 0
    for pair in filter(all, pairs):
        with Recognizer.temporary() as recognizer, contextlib.suppress(UnsureError):
            count += recognizer.enroll("Ada", pair).added == 2
    return count


@pytest.mark.xfail(
    reason="with the built-in engine, a threshold that joins them joins strangers at one webcam",
    raises=AssertionError,
)
def test_two_photos_of_one_person_are_both_enrolled(get_face):
    pairs = [(get_face(user, 1), get_face(user, 2)) for user in USERS]
    assert count_enrolled_pairs(pairs) >= 0.75 * len(pairs)


def test_photos_of_two_people_stay_apart(get_face):
    pairs = [(get_face(user, 1), get_face(user % len(USERS) + 1, 2)) for user in USERS]
    assert count_enrolled_pairs(pairs) == 0


def test_deletion_keeps_rejections_of_third_people(get_face):
    faces = [face for user in USERS[20:] if (face := get_face(user, 1))]
    deleted_count = 0
    trial_count = 0
    with Recognizer.temporary() as recognizer:
        recognizer.enroll("Ada", get_face(1, 1))
        for face in faces:
            recognizer.reject(face, "Ada")
        for user in USERS[1:11]:
            for face in filter(None, [get_face(user, 1), get_face(user, 2)]):
                recognizer.enroll("Bo", face)
            report = recognizer.delete("Bo")
            deleted_count += report.deleted_rejection_count
            trial_count += report.deleted_rejection_count + report.retained_rejection_count
    assert trial_count > 150
    assert deleted_count <= 0.01 * trial_count
