from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from recognition.errors import InputError
from recognition.gallery.updates import MAX_FACE_SAMPLES, LabelMismatchError
from recognition.people import Cues, SampleKind
from recognition.recognizer import Recognizer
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
ADA_WITH_GLASSES = make_similar_vector(ADA, make_unit_vector(3), 0.25)
SISTER = make_similar_vector(ADA, make_unit_vector(4), 0.7)


@pytest.fixture
def enrolled_recognizer(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 7))
    return recognizer


def identify_vector(recognizer, vector, **cues):
    return recognizer.judge([make_face(vector)], Cues(**cues))[0]


def add_noise(vector):
    return make_similar_vector(vector, make_unit_vector(77), 0.95)


def list_sample_kinds(recognizer):
    """Return the kind of each of the first person's samples."""
    return [sample.kind for sample in recognizer.people()[0].samples]


def test_confirm_adds_new_appearance_until_undone(enrolled_recognizer):
    face = identify_vector(enrolled_recognizer, ADA_WITH_GLASSES)
    assert face.status == "unknown"
    enrolled_recognizer.confirm(face, "Ada")
    assert identify_vector(enrolled_recognizer, add_noise(ADA_WITH_GLASSES)).name == "Ada"
    assert identify_vector(enrolled_recognizer, ADA).name == "Ada"
    assert list_sample_kinds(enrolled_recognizer)[-2:] == ["enrolled", "learnt"]
    assert enrolled_recognizer.undo() == "confirmation of Ada"
    assert identify_vector(enrolled_recognizer, add_noise(ADA_WITH_GLASSES)).name is None


def test_rejection_persists_and_does_not_affect_genuine_face(enrolled_recognizer, data_directory):
    face = identify_vector(enrolled_recognizer, SISTER)
    assert face.name == "Ada"
    enrolled_recognizer.reject(face)
    with Recognizer(data_directory) as restarted:
        assert identify_vector(restarted, add_noise(SISTER)).name is None
        assert identify_vector(restarted, add_noise(ADA)).name == "Ada"
        restarted.undo()
        assert identify_vector(restarted, add_noise(SISTER)).name == "Ada"


def test_second_confirmation_moves_sample_to_other_person(enrolled_recognizer):
    enrolled_recognizer.enroll("Bo", make_session_faces(BO, 7, seed=2000))
    enrolled_recognizer.confirm(
        identify_vector(enrolled_recognizer, SISTER)
    )  # mislabels the face as Ada
    enrolled_recognizer.confirm(identify_vector(enrolled_recognizer, SISTER), "Bo", force=True)
    assert identify_vector(enrolled_recognizer, add_noise(SISTER)).name == "Bo"
    assert identify_vector(enrolled_recognizer, ADA).name == "Ada"
    assert set(list_sample_kinds(enrolled_recognizer)) == {"enrolled"}


def test_label_mismatch_is_reported_only_for_improbable_name(recognizer):
    recognizer.enroll("Eileen", load_portrait("eileen"))
    eileen = recognizer.identify(load_portrait("eileen")).faces[0]
    (grace,) = recognizer.look(load_portrait("grace"))
    (grace,) = recognizer.judge([replace(grace, node=make_face(-eileen.embedding).node)])
    assert recognizer.doubt(eileen, "Eileen") is None
    mismatch = recognizer.doubt(grace, "eileen")
    assert mismatch.person_name == "Eileen"
    np.testing.assert_array_equal(mismatch.probe_crop, grace.crop.image)
    np.testing.assert_array_equal(mismatch.nearest_sample_crop, eileen.crop.image)


def test_label_mismatch_is_reported_for_a_real_impostor_at_the_camera(recognizer):
    recognizer.enroll("Eileen", [render_scene(("eileen", 320, 1.2, roll)) for roll in (-5, 0, 5)])
    (grace,) = recognizer.identify(render_scene(("grace", 320))).faces
    assert recognizer.doubt(grace, "Eileen").person_name == "Eileen"


def test_improbable_confirmation_raises_and_stores_nothing_unless_forced(enrolled_recognizer):
    face = identify_vector(enrolled_recognizer, BO)
    with pytest.raises(LabelMismatchError, match="force=True") as error:
        enrolled_recognizer.confirm(face, "Ada")
    assert error.value.mismatch.person_name == "Ada"
    assert identify_vector(enrolled_recognizer, BO).name is None
    enrolled_recognizer.confirm(face, "Ada", force=True)
    assert identify_vector(enrolled_recognizer, BO).name == "Ada"


def test_confirmation_is_judged_against_present_gallery(enrolled_recognizer):
    face = identify_vector(enrolled_recognizer, BO)
    enrolled_recognizer.enroll("Bo", make_session_faces(BO, 3, seed=2000))
    enrolled_recognizer.confirm(face, "Bo")
    assert enrolled_recognizer.undo() == "confirmation of Bo"


def test_latest_label_overrides_earlier_label(enrolled_recognizer):
    enrolled_recognizer.reject(identify_vector(enrolled_recognizer, SISTER))
    enrolled_recognizer.confirm(identify_vector(enrolled_recognizer, SISTER), "Ada")
    assert identify_vector(enrolled_recognizer, add_noise(SISTER)).name == "Ada"
    enrolled_recognizer.reject(identify_vector(enrolled_recognizer, SISTER))
    assert identify_vector(enrolled_recognizer, add_noise(SISTER)).name is None


def test_rejection_overrides_enrolled_sample(enrolled_recognizer):
    enrolled_recognizer.reject(identify_vector(enrolled_recognizer, ADA))
    assert identify_vector(enrolled_recognizer, ADA).name is None


def test_learned_samples_are_limited_and_do_not_evict_enrolled_samples(enrolled_recognizer):
    max_count = MAX_FACE_SAMPLES[SampleKind.LEARNED]
    for face in make_session_faces(ADA, max_count + 3, seed=5000):
        enrolled_recognizer.confirm(enrolled_recognizer.judge([face])[0])
    kinds = list_sample_kinds(enrolled_recognizer)
    assert kinds.count(SampleKind.ENROLLED) == 7
    assert kinds.count(SampleKind.LEARNED) == max_count


def test_confirm_learns_cues_given_by_caller(enrolled_recognizer):
    cues = {"time": datetime(2026, 3, 6, 9), "height": 158.0}
    face = identify_vector(enrolled_recognizer, ADA, **cues)
    assert face.candidates[0].contributions["time"] == pytest.approx(0, abs=1e-9)
    enrolled_recognizer.confirm(face)
    contributions = identify_vector(enrolled_recognizer, ADA, **cues).candidates[0].contributions
    assert contributions["time"] > 0.2
    assert contributions["height"] > 0.2


def test_attribute_estimation_can_be_disabled(recognizer):
    recognizer.enroll("Eileen", load_portrait("eileen"))
    (eileen,) = recognizer.identify(load_portrait("eileen")).faces
    (grace,) = recognizer.identify(load_portrait("grace")).faces
    assert eileen.cues.female > 0.5
    assert 12 < eileen.cues.age < 60 < grace.cues.age
    recognizer.configure(estimate_traits=False)
    (eileen,) = recognizer.identify(load_portrait("eileen")).faces
    assert eileen.cues == Cues()
    assert set(eileen.candidates[0].contributions) == {"prior", "face"}


def test_enrolling_tracked_face_adds_samples_from_its_track(recognizer):
    gain_ranges = [(1, 1), (0, 0.5), (0.5, 0), (0.1, 0.1)]  # from the left edge to the right
    frames = []
    for index, (left, right) in enumerate(gain_ranges):
        gain = np.linspace(left, right, 640)[:, None]
        frames.append((render_scene(("grace", 320, 1.2 - index / 8, 0)) * gain).astype("u1"))
    results = process_frames(recognizer, [render_scene(("eileen", 320)), *frames, frames[0]])
    assert recognizer.enroll("Grace", results[-1].faces[0]).added > 1
    assert recognizer.identify(load_portrait("grace")).faces[0].name == "Grace"
    assert recognizer.identify(load_portrait("eileen")).faces[0].name is None


@pytest.mark.parametrize(("name", "message"), [(None, "no name yet"), ("adda", "Did you mean Ada")])
def test_confirm_raises_without_valid_name(enrolled_recognizer, name, message):
    with pytest.raises(InputError, match=message):
        enrolled_recognizer.confirm(identify_vector(enrolled_recognizer, BO), name)


def test_confirm_raises_for_deleted_person(enrolled_recognizer):
    face = identify_vector(enrolled_recognizer, ADA)
    enrolled_recognizer.delete("Ada")
    with pytest.raises(InputError, match="deleted"):
        enrolled_recognizer.confirm(face)


def test_merge_can_be_undone_and_later_deletion_removes_both_people(
    enrolled_recognizer, data_directory
):
    enrolled_recognizer.enroll(
        "Second name", make_session_faces(ADA_WITH_GLASSES, 3, seed=2000), height=171
    )
    expected = [(person.name, person.samples) for person in enrolled_recognizer.people()]
    enrolled_recognizer.merge("Second name", into="Ada")
    (ada,) = enrolled_recognizer.people()
    assert len(ada.samples) == 10
    assert ada.details.height == 171
    assert identify_vector(enrolled_recognizer, ADA_WITH_GLASSES).name == "Ada"

    enrolled_recognizer.undo()
    assert [(person.name, person.samples) for person in enrolled_recognizer.people()] == expected

    enrolled_recognizer.merge("Second name", into="Ada")
    enrolled_recognizer.delete("Ada")
    content = (data_directory / "gallery.sqlite").read_bytes()
    assert b"Second name" not in content
    assert b"IHDR" not in content  # the first chunk of every PNG


def test_merge_drops_rejection_that_shows_other_person(enrolled_recognizer):
    enrolled_recognizer.enroll("Second name", make_session_faces(SISTER, 3, seed=2000))
    enrolled_recognizer.reject(identify_vector(enrolled_recognizer, SISTER), "Ada")
    enrolled_recognizer.merge("Second name", into="Ada")
    assert set(list_sample_kinds(enrolled_recognizer)) == {"enrolled"}
    assert identify_vector(enrolled_recognizer, SISTER).name == "Ada"


@pytest.mark.parametrize("was_confirmed", [False, True])
def test_delete_removes_face_rejected_under_another_name(
    recognizer, data_directory, run_cli, was_confirmed
):
    recognizer.enroll("Eileen", load_portrait("eileen"))
    face = recognizer.identify(load_portrait("grace")).faces[0]
    if was_confirmed:  # the face is then also a removed sample in the undo history
        recognizer.confirm(face, "Eileen", force=True)
    recognizer.reject(face, "Eileen")
    recognizer.reject(identify_vector(recognizer, BO), "Eileen")
    recognizer.enroll("Grace", face)
    png, _ = recognizer.store.read_crop(recognizer.people()[1].samples[0].id)
    assert run_cli("people", "delete", "Grace", "--yes")[0] == 0
    assert png[1000:1040] not in (data_directory / "gallery.sqlite").read_bytes()
    assert list_sample_kinds(recognizer) == ["enrolled", "rejected"]


def test_edit_without_effect_adds_no_undo_step(enrolled_recognizer):
    enrolled_recognizer.rename("Ada", " Ada ")
    enrolled_recognizer.set_details("Ada", enrolled_recognizer.people()[0].details)
    assert enrolled_recognizer.undo() == "enrollment of Ada"


def test_remove_sample_raises_only_for_last_sample(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 2))
    first, second = recognizer.people()[0].samples
    recognizer.remove_sample("Ada", first.id)
    with pytest.raises(InputError, match="last sample"):
        recognizer.remove_sample("Ada", second.id)
    crop = recognizer.sample_crop(second.id)
    np.testing.assert_array_equal(crop.image, make_face(ADA).crop.image)


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9)), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), "u1"), None]
)
def test_identify_raises_for_invalid_array(recognizer, image):
    with pytest.raises(InputError, match="uint8 RGB"):
        recognizer.identify(image)
