import contextlib
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognition.engines.model_pack import get_built_in_pack, load_pack, save_pack
from recognition.errors import InputError
from recognition.gallery.store import Store
from recognition.people import Details
from recognition.recognizer import Recognizer
from tests.faces import make_face, make_session_faces, make_unit_vector
from tests.voices import make_voice

ADA = make_unit_vector(1)
BO = make_unit_vector(2)
IMPOSTOR = make_unit_vector(3)
SMALL_PACK_PATH = Path(__file__).parents[2] / "released" / "onnx.npz"


def get_state(recognizer):
    return [replace(person, revision="") for person in recognizer.people()], recognizer.settings


def test_every_edit_type_is_undone_and_redone_across_restarts(recognizer, data_directory, tmp_path):
    pack_path = tmp_path / "custom.npz"
    export_path = tmp_path / "cy.zip"
    save_pack(replace(get_built_in_pack(), name="Custom", id="custom"), pack_path)
    with Recognizer.temporary() as exporter:
        exporter.enroll("Cy", make_session_faces(make_unit_vector(4), 1))
        exporter.configure(online_graph=False)
        exporter.export_people(export_path)

    def identify_impostor():
        return recognizer.judge([make_face(IMPOSTOR)])[0]

    edits = {
        "enrollment of Ada": lambda: recognizer.enroll(
            "Ada", [*make_session_faces(ADA, 3), make_voice(1, seconds=3)]
        ),
        "change of settings": lambda: recognizer.configure(threshold=0.9, weights={"age": 0.7}),
        "enrollment of Bo": lambda: recognizer.enroll("Bo", make_session_faces(BO, 2), height=170),
        "confirmation of Ada": lambda: recognizer.confirm(identify_impostor(), "Ada", force=True),
        "rejection of Ada": lambda: recognizer.reject(identify_impostor(), "Ada"),
        "renaming of Bob": lambda: recognizer.rename("Bo", "Bob"),
        "change of details of Ada": lambda: recognizer.set_details("Ada", Details("female")),
        "removal of a sample of Ada": lambda: recognizer.remove_sample(
            "Ada", recognizer.people()[0].face_samples[0].id
        ),
        "merging of Ada": lambda: recognizer.merge("Bob", "Ada"),
        "import of Cy": lambda: recognizer.import_people(export_path, settings=True),
        "switch of engine": lambda: recognizer.use_engine(str(pack_path)),
    }
    states = [get_state(recognizer)]
    for apply_edit in edits.values():
        apply_edit()
        states.append(get_state(recognizer))
        assert states[-1] != states[-2]
    undo_steps = [(Recognizer.undo, *pair) for pair in zip(edits, states[:-1], strict=True)][::-1]
    redo_steps = [(Recognizer.redo, *pair) for pair in zip(edits, states[1:], strict=True)]
    for method, expected_label, expected_state in 2 * (undo_steps + redo_steps):
        with Recognizer(data_directory) as restarted:
            assert method(restarted) == expected_label
            assert get_state(recognizer) == expected_state
    assert recognizer.get_gallery().model_pack.name == "Custom"
    with pytest.raises(InputError, match="nothing to redo"):
        recognizer.redo()


def apply_operation(store, operation, name, other_name):
    if operation == "enroll":
        with store.edit("enrollment") as edit:
            edit.add_person(name, Details())
    elif operation == "rename":
        store.rename_person(name, other_name)
    elif operation == "configure":
        store.configure(threshold=ord(name) / 200)
    elif (source := store.get_person(name)) != (target := store.get_person(other_name)):
        with store.edit("merging") as edit:
            edit.mark_merged(source.id, target.id)
            edit.update_person(target.id, target.name, target.details)


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["enroll", "rename", "configure", "merge", "undo", "undo", "redo"]),
            *[st.sampled_from("AaB")] * 2,
        ),
        min_size=20,
    )
)
def test_history_matches_two_stack_model(steps):
    def take_snapshot():
        return [(person.id, person.name) for person in store.list_people()], store.read_settings()

    with contextlib.closing(Store(None)) as store:
        stacks = {"undo": [], "redo": []}
        for operation, name, other_name in steps:
            snapshot = take_snapshot()
            if operation in stacks:
                label = getattr(store, f"get_{operation}_label")()
                assert bool(label) == bool(stacks[operation])
                if stacks[operation]:
                    getattr(store, operation)()
                    assert take_snapshot() == stacks[operation].pop()
                    stacks["redo" if operation == "undo" else "undo"].append(snapshot)
                continue
            with contextlib.suppress(InputError):
                apply_operation(store, operation, name, other_name)
            if take_snapshot() != snapshot:
                stacks["undo"].append(snapshot)
                stacks["redo"].clear()


def test_only_effective_edit_clears_redo_stack_and_its_bytes(recognizer, data_directory):
    faces = make_session_faces(ADA, 2)
    recognizer.enroll("Ada", faces)
    recognizer.enroll("Undone Name", make_session_faces(BO, 2))
    recognizer.undo()
    recognizer.enroll("Ada", faces)
    recognizer.configure(preset="default")
    with pytest.raises(InputError):
        recognizer.rename("Ada", " ")
    assert recognizer.store.get_redo_label() == "enrollment of Undone Name"
    recognizer.configure(threshold=0.9)
    assert recognizer.store.get_redo_label() is None
    assert b"undone name" not in (data_directory / "gallery.sqlite").read_bytes().lower()


def test_deletion_does_not_cascade_through_undone_merge(recognizer):
    recognizer.enroll("Ada", make_session_faces(ADA, 2))
    recognizer.enroll("Bo", make_session_faces(BO, 2))
    recognizer.merge("Bo", into="Ada")
    recognizer.undo()
    recognizer.delete("Ada")
    (person,) = recognizer.people()
    assert person.name == "Bo"
    assert len(person.face_samples) == 2


def test_overwritten_model_pack_is_kept_until_unreachable(recognizer, data_directory, tmp_path):
    def install_pack(name):
        save_pack(replace(load_pack(SMALL_PACK_PATH), name=name), tmp_path / "custom.npz")
        recognizer.use_engine(str(tmp_path / "custom.npz"))

    install_pack("First")
    install_pack("Second")
    assert recognizer.undo() == "switch of engine"
    assert recognizer.get_gallery().model_pack.name == "First"
    assert recognizer.redo() == "switch of engine"
    assert recognizer.get_gallery().model_pack.name == "Second"
    recognizer.undo()
    recognizer.undo()
    recognizer.configure(threshold=0.9)
    install_pack("Third")
    assert len(list((data_directory / "packs").rglob("*.npz"))) == 1
