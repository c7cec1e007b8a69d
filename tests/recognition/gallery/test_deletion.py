from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

from recognition.errors import InputError
from recognition.media.cache import FeatureCache, get_default_cache_directory
from recognition.recognizer import Recognizer
from tests.faces import (
    load_portrait,
    make_face,
    make_session_faces,
    make_similar_vector,
    make_unit_vector,
)
from tests.voices import make_voice

ADA = make_unit_vector(1)
BO = make_unit_vector(2)


def make_face_with_llr(llr, seed):
    """Return a face whose log likelihood ratio against `BO` is `llr`."""
    with Recognizer.temporary() as recognizer:
        space = recognizer.get_gallery().model_pack.space
    reference = make_face(BO).node

    def make_probe(cosine):
        return make_face(make_similar_vector(BO, make_unit_vector(seed), cosine), seed)

    def compute_residual(cosine):
        return space.compute_llrs(make_probe(cosine).node, reference)[0, 0] - llr

    return make_probe(brentq(compute_residual, 0, 0.99))


def test_delete_removes_only_rejected_faces_that_match_the_person(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 2))
    faces = [
        make_face_with_llr(5, seed=10),
        make_face_with_llr(1.5, seed=11),
        make_face_with_llr(-0.5, seed=12),
        make_face(make_unit_vector(13)),
    ]
    for face in faces:
        recognizer.reject(recognizer.judge([face])[0], "Ada")
    expected = recognizer.people()[0].samples[-2:]
    recognizer.enroll("Bo", make_face(BO))
    assert "2 erased as theirs, 2 kept" in str(recognizer.delete("Bo"))
    assert recognizer.people()[0].samples[2:] == expected


def test_delete_keeps_rejected_face_of_enrolled_look_alike(recognizer):
    sibling = make_face_with_llr(5, seed=10)
    recognizer.enroll("Ada", make_session_faces(ADA, 2))
    recognizer.enroll("Bo", make_face(BO))
    recognizer.enroll("Sibling", make_session_faces(sibling.node.vectors[0], 1, cosine=0.98))
    recognizer.reject(recognizer.judge([sibling])[0], "Ada")
    assert recognizer.delete("Bo").retained_rejection_count == 1


def test_delete_keeps_removed_sample_that_matches_its_owner_better(recognizer):
    recognizer.enroll("Bo", make_face(BO))
    ada_vector = make_face_with_llr(-1, seed=10).node.vectors[0]
    recognizer.enroll("Ada", make_session_faces(ada_vector, 2, cosine=0.99))
    expected = recognizer.people()[1].samples
    recognizer.remove_sample("Ada", expected[0].id)
    recognizer.delete("Bo")
    with pytest.raises(InputError, match="cannot be undone"):
        recognizer.undo()
    recognizer.undo()
    assert recognizer.people()[0].samples == expected


def test_delete_removes_face_confirmed_under_wrong_name(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 2))
    recognizer.enroll("Bo", make_session_faces(BO, 2, seed=2000))
    (genuine,) = make_session_faces(ADA, 1, seed=3000, cosine=0.8)
    (mislabeled,) = make_session_faces(BO, 1, seed=4000, cosine=0.8)
    for face in (genuine, mislabeled):
        recognizer.confirm(recognizer.judge([face])[0], "Ada", force=True)
    samples = recognizer.people()[0].samples
    assert "under other names: 1 erased" in str(recognizer.delete("Bo"))
    assert recognizer.people()[0].samples == samples[:3]


def test_delete_of_second_name_keeps_and_reports_first_name(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 2, cosine=0.8))
    recognizer.confirm(recognizer.judge(make_session_faces(ADA, 1, seed=3000))[0], "Ada")
    recognizer.enroll("Ada again", make_session_faces(ADA, 2, seed=2000))
    assert "kept under Ada:" in str(recognizer.delete("Ada again"))
    assert len(recognizer.people()[0].samples) == 3


@pytest.mark.parametrize("is_removed", [False, True])
def test_delete_permanently_removes_speech_under_another_name(recognizer, is_removed):
    recognizer.enroll("Ada", make_voice(1))
    recognizer.enroll("Ada", make_voice(2))
    genuine, mislabeled = recognizer.people()[0].voices
    if is_removed:
        recognizer.remove_voice("Ada", mislabeled.id)
    recognizer.enroll("Bo", [make_voice(2, take) for take in (1, 2)])
    recognizer.delete("Bo")
    assert [voice.id for voice in recognizer.store.list_stored_voices()] == [genuine.id]


def test_delete_keeps_redo_stack_of_another_person(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 2))
    recognizer.enroll("Bo", make_session_faces(BO, 2, seed=2000))
    recognizer.undo()
    recognizer.delete("Ada")
    assert recognizer.redo() == "enrollment of Bo"
    (person,) = recognizer.people()
    assert person.name == "Bo"
    assert len(person.face_samples) == 2
    assert recognizer.undo() == "enrollment of Bo"


def test_delete_keeps_rejected_impostor_who_resembles_only_one_sample(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 2))
    recognizer.reject(recognizer.judge([make_face_with_llr(-1, seed=10)])[0], "Ada")
    typical_vector = make_similar_vector(BO, -make_unit_vector(10), 0.7)
    typical_faces = make_session_faces(typical_vector, 4, seed=2000, cosine=0.8)
    recognizer.enroll("Bo", [make_face(BO), *typical_faces])
    assert len(recognizer.people()[1].face_samples) == 5
    assert recognizer.delete("Bo").retained_rejection_count == 1


def test_delete_removes_real_faces_rejected_in_three_sessions(recognizer, research_data):
    directory = research_data / "webcam" / "live"
    recognizer.enroll("Ada", min((directory / "0001" / "day1").iterdir()))
    sessions = [sorted((directory / "0007" / f"day{day}").iterdir()) for day in (1, 2, 3)]
    for frame_paths in sessions:
        recognizer.reject(recognizer.identify(frame_paths[-1]).faces[0], "Ada")
    recognizer.enroll("Bo", sessions[0][0])
    assert recognizer.delete("Bo").deleted_rejection_count == 3
    assert [sample.kind for sample in recognizer.people()[0].samples] == ["enrolled"]


@pytest.mark.parametrize("undo_count", [0, 1, 2, 3])
def test_delete_leaves_no_bytes_in_undo_or_redo_history(
    recognizer, data_directory, run_cli, undo_count
):
    image = load_portrait("grace")
    recognizer.enroll("Eileen", load_portrait("eileen"))
    recognizer.reject(recognizer.identify(image).faces[0], "Eileen")
    recognizer.enroll("First Name", image)
    recognizer.confirm(recognizer.identify(image[10:] // 3).faces[0], "First Name")
    recognizer.rename("First Name", "Second Name")
    eileen, grace = recognizer.people()
    patterns = [b"First Name", b"first name", b"Second Name", b"second name", grace.id.encode()]
    for sample in (*grace.samples, eileen.samples[-1]):
        png, _ = recognizer.store.read_crop(sample.id)
        patterns.append(png[9000:9020])
    for _ in range(undo_count):
        recognizer.undo()
    database_path = data_directory / "gallery.sqlite"
    assert all(pattern in database_path.read_bytes() for pattern in patterns)
    name = "First Name" if undo_count else "Second Name"
    assert run_cli("people", "delete", name, "--yes")[0] == 0
    assert not any(pattern in database_path.read_bytes() for pattern in patterns)
    assert "nothing to redo" in run_cli("redo")[2]


@pytest.fixture
def populated_cache():
    """An open cache with one entry, and an unrelated file in its directory."""
    with closing(FeatureCache(get_default_cache_directory())) as cache:
        cache.get_or_compute(Path(__file__), "embedding", lambda: np.ones(4))
        (get_default_cache_directory() / "notes.txt").touch()
        yield cache


def list_cache_files():
    return sorted(path.name for path in get_default_cache_directory().iterdir())


def test_delete_in_temporary_gallery_keeps_cache(populated_cache):
    expected = list_cache_files()
    assert len(expected) > 1
    with Recognizer.temporary() as recognizer:
        recognizer.enroll("Bo", make_face(BO))
        recognizer.delete("Bo")
    assert list_cache_files() == expected


def test_delete_clears_cache_and_reports_unreachable_data(recognizer, run_cli, populated_cache):
    recognizer.enroll("Bo", make_face(BO))
    assert "cannot reach exports, recordings" in run_cli("people", "delete", "Bo", "--yes")[1]
    assert list_cache_files() == ["notes.txt"]


def test_delete_reports_cache_that_cannot_be_cleared(recognizer):
    cache_directory = get_default_cache_directory()
    (cache_directory / "faces.sqlite").mkdir(parents=True)
    recognizer.enroll("Bo", make_face(BO))
    assert f"{cache_directory} could not be emptied" in str(recognizer.delete_everything())
    assert recognizer.people() == []
