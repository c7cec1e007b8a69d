"""Compatibility with stored data. Released versions wrote these files, which never change.

Version 1 (7650865) wrote `released/`, and version 2 (3e1cc2b) wrote `released/version2/`.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import tempfile
from datetime import datetime
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from recognition.engines.model_pack import load_pack, save_pack
from recognition.errors import InputError, StoreError
from recognition.faces.alignment import FaceCrop
from recognition.faces.geometry import Mesh
from recognition.gallery.store import Store
from recognition.inspection import Recording
from recognition.inspection.replay import replay
from recognition.people import Details
from recognition.recognizer import Recognizer
from tests.faces import load_portrait, render_scene
from tests.synthetic import make_synthetic_photo
from tests.voices import make_voice

RELEASED = Path(__file__).parent / "released"
VERSION_2 = RELEASED / "version2"


def assert_version_1_people(recognizer):
    eileen, zoe = recognizer.people()
    assert (eileen.name, eileen.details) == ("Eileen", Details("female", 1986, 168))
    assert [sample.kind for sample in eileen.samples] == ["enrolled", "enrolled", "rejected"]
    assert (len(eileen.encounters), zoe.name, len(zoe.voices)) == (1, "Zoë 李", 1)
    names = [recognizer.identify(load_portrait(name)).faces[0].name for name in ("eileen", "grace")]
    assert names == ["Eileen", None]
    assert recognizer.identify_voice(make_voice(1, seconds=3)).candidates[0].name == "Zoë 李"


def test_version_1_gallery_keeps_people_and_recomputes_embeddings_once(data_directory):
    data_directory.mkdir()
    shutil.copy(RELEASED / "gallery.sqlite", data_directory)
    for expected in ([0, 1, 2, 3], []):  # completed counts at the first and second opening
        progress = Mock()
        with Recognizer(data_directory, progress=progress) as recognizer:
            assert_version_1_people(recognizer)
            assert recognizer.settings.threshold == 0.9
            assert [call.args[1] for call in progress.call_args_list] == expected
    with Recognizer(data_directory) as recognizer:
        assert recognizer.undo() == "enrollment of Zoë 李"


def test_version_1_history_can_be_undone_and_redone(recognizer, data_directory):
    data_directory.mkdir()
    shutil.copy(RELEASED / "gallery.sqlite", data_directory)
    history = ["enrollment of Zoë 李", "rejection of Eileen", "enrollment of Eileen"]
    assert [recognizer.undo() for _ in history] == history
    assert (recognizer.people(), recognizer.settings.threshold) == ([], 0.9)
    assert [recognizer.redo() for _ in history] == history[::-1]
    assert_version_1_people(recognizer)


def rename_in_database(directory, name):
    """Rename the second person as version 1 did, with no check for names that differ in case."""
    with (
        contextlib.closing(sqlite3.connect(directory / "gallery.sqlite")) as connection,
        connection,
    ):
        connection.execute("UPDATE details SET name = ? WHERE id = 2", [name])


def test_version_1_names_that_differ_only_in_case_stay_accessible(
    recognizer, data_directory, tmp_path
):
    data_directory.mkdir()
    shutil.copy(RELEASED / "gallery.sqlite", data_directory)
    rename_in_database(data_directory, "eileen")
    recognizer.set_details("eileen", Details(height=150))
    assert recognizer.store.get_person("Eileen").details.height == 168
    assert recognizer.store.get_person("eileen").details.height == 150
    with pytest.raises(InputError, match="could be Eileen or eileen"):
        recognizer.delete("EILEEN")
    recognizer.export_people(tmp_path / "both.zip")
    with Recognizer.temporary() as other:
        assert other.import_people(tmp_path / "both.zip") == ["Eileen", "eileen (2)"]
    recognizer.rename("eileen", "Zoë")
    recognizer.undo()
    recognizer.delete("Eileen")
    assert [(person.name, len(person.voices)) for person in recognizer.people()] == [("eileen", 1)]


@contextlib.contextmanager
def make_read_only(path):
    """Remove write permission from `path`. Root ignores permissions, so it drops its user id."""
    mode = path.stat().st_mode
    user_id = os.geteuid()
    path.chmod(mode & ~0o222)
    os.seteuid(user_id or 65534)
    try:
        yield
    finally:
        os.seteuid(user_id)
        path.chmod(mode)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
@pytest.mark.parametrize("read_only_name", ["gallery.sqlite", "."], ids=["file", "directory"])
def test_read_only_gallery_opens_rejects_edits_and_detects_external_changes(read_only_name):
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(Store(Path(directory))) as store,
    ):
        file = Path(shutil.copy(RELEASED / "gallery.sqlite", directory))
        file.chmod(0o666)
        file.parent.chmod(0o777)
        with make_read_only(file.parent / read_only_name):
            assert store.get_undo_label() == "enrollment of Zoë 李"
            with pytest.raises(StoreError, match="cannot be written"):
                store.rename_person("Eileen", "Ada")
        assert_version_1_people(Recognizer(store))
        assert file.read_bytes() == (RELEASED / "gallery.sqlite").read_bytes()
        version = store.get_version()
        rename_in_database(file.parent, "Bo")
        with make_read_only(file.parent / read_only_name):
            assert store.get_version() != version
            assert store.find_person("bo").name == "Bo"


def test_version_1_export_keeps_people(recognizer):
    recognizer.import_people(RELEASED / "people.zip")
    assert_version_1_people(recognizer)


@pytest.mark.parametrize("file", ["trained.npz", "onnx.npz"])
def test_version_1_pack_identifies_before_and_after_saving(
    recognizer, data_directory, tmp_path, file
):
    recognizer.configure(pack=file)
    (data_directory / "packs").mkdir()
    shutil.copy(RELEASED / file, data_directory / "packs")
    save_pack(load_pack(RELEASED / file), tmp_path / "again.npz")
    recognizer.enroll("Ada", [make_synthetic_photo(100, index) for index in range(3)])
    for _ in range(2):
        genuine = recognizer.identify(make_synthetic_photo(100, 9)).faces[0]
        impostor = recognizer.identify(make_synthetic_photo(101, 9)).faces[0]
        assert genuine.candidates[0].score > impostor.candidates[0].score + 3
        assert impostor.name is None
        assert recognizer.get_gallery().model_pack.id == load_pack(RELEASED / file).id
        recognizer.use_engine(str(tmp_path / "again.npz"))


def assert_version_2_people(recognizer):
    eileen, zoe = recognizer.people()
    assert (eileen.name, eileen.details) == ("Eileen", Details("female", 1986, 168, (18, 19)))
    kinds = [sample.kind for sample in eileen.samples]
    assert kinds == ["enrolled", "enrolled", "rejected", "learnt"]
    _, confirmation = eileen.encounters
    assert (confirmation.cues.height, confirmation.cues.time) == (167, datetime(2027, 1, 4, 9, 15))
    assert (zoe.name, [sample.seconds for sample in zoe.voices]) == ("Zoë 李", [8.76])
    assert (recognizer.settings.threshold, recognizer.settings.weights) == (0.9, {"age": 0.5})
    names = [recognizer.identify(load_portrait(name)).faces[0].name for name in ("eileen", "grace")]
    assert names == ["Eileen", None]
    assert recognizer.identify_voice(make_voice(1, seconds=3)).candidates[0].name == "Zoë 李"


def test_version_2_gallery_keeps_people_settings_and_history(recognizer, data_directory):
    data_directory.mkdir()
    shutil.copy(VERSION_2 / "gallery.sqlite", data_directory)
    assert_version_2_people(recognizer)
    recognizer.redo()  # a rename that was undone before the file was saved
    assert recognizer.people()[0].name == "Ada"
    recognizer.undo()
    history = [
        "change of settings",
        "enrollment of Zoë 李",
        "confirmation of Eileen",
        "rejection of Eileen",
        "change of details of Eileen",
        "enrollment of Eileen",
        "change of settings",
    ]
    assert [recognizer.undo() for _ in history] == history
    assert (recognizer.people(), recognizer.settings.threshold) == ([], None)
    assert [recognizer.redo() for _ in history] == history[::-1]
    assert_version_2_people(recognizer)


def test_version_2_export_keeps_people_and_settings(recognizer):
    recognizer.import_people(VERSION_2 / "people.zip", settings=True)
    assert_version_2_people(recognizer)


def test_version_2_recording_keeps_results_and_replays(recognizer):
    path = VERSION_2 / "minute.minuteface-recording"
    frames = Recording(path)
    captions = [[face.caption for face in frame.faces] for frame in frames]
    assert captions == [["Eileen >99%", "unknown"]] * 3
    assert [frame.faces[0].box.left for frame in frames] == [98, 102, 105]
    assert [frame.source for frame in frames] == ["scene.avi"] * 3
    assert [frame.frame_number for frame in frames] == [0, 1, 2]
    assert {frame.run_config.settings.threshold for frame in frames} == {0.9}
    recognizer.enroll("Grace", load_portrait("grace"))
    names = [[face.name for face in frame.faces] for frame in replay(path, recognizer)]
    assert names == [[None, "Grace"]] * 3


@pytest.mark.parametrize(
    ("kind", "pack_id", "margin", "negative_count", "age"),
    [
        ("linear", "8888d5a1d434c853", 0.37, 36, None),
        ("onnx", "331b972823e80b4d", 0.2422, 24, None),
        ("head", "b7c02a6eadf1f8c0", 0.1756, 30, 16.14),
    ],
)
def test_version_2_pack_computes_the_released_embedding(
    tmp_path, kind, pack_id, margin, negative_count, age
):
    expected = np.load(VERSION_2 / "expected.npz")
    crop = FaceCrop(expected["crop"], Mesh(expected["landmarks"]))
    migrated = load_pack(VERSION_2 / f"{kind}.npz")
    save_pack(migrated, tmp_path / "saved.npz")
    for pack in (migrated, load_pack(tmp_path / "saved.npz")):
        output = pack.engine.embed_crop(crop)
        assert output.embedding @ expected[kind] > 0.999
        assert (output.attributes and output.attributes.age) == pytest.approx(age, abs=0.5)
        assert (pack.id, len(pack.space.negatives.vectors)) == (pack_id, negative_count)
        assert pack.space.calibration.margin == pytest.approx(margin, abs=1e-4)


def test_version_2_onnx_pack_gains_margin_for_impostors_at_one_camera(tmp_path):
    arrays = dict(np.load(VERSION_2 / "onnx.npz"))
    metadata = json.loads(str(arrays["about"]))
    slope = metadata["calibration"]["slope"]
    metadata["calibration"]["margin"] = 3 / slope  # the least that version 2 fitted
    np.savez(tmp_path / "pack.npz", **arrays | {"about": json.dumps(metadata)})
    assert load_pack(tmp_path / "pack.npz").space.calibration.margin == pytest.approx(6.5 / slope)


@pytest.mark.parametrize("kind", ["linear", "onnx", "head"])
def test_version_2_pack_ranks_the_enrolled_person_above_an_impostor(recognizer, kind):
    recognizer.use_engine(str(VERSION_2 / f"{kind}.npz"))
    recognizer.enroll("Ada", load_portrait("eileen"))
    genuine = recognizer.identify(render_scene(("eileen", 320))).faces[0]
    impostor = recognizer.identify(load_portrait("grace")).faces[0]
    assert genuine.candidates[0].score > impostor.candidates[0].score + 3
