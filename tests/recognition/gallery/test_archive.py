import json
import sqlite3
import zipfile
from contextlib import closing
from datetime import datetime
from unittest.mock import Mock

import pytest

from recognition.errors import InputError
from recognition.gallery.archive_import import import_gallery
from recognition.gallery.settings import Settings
from recognition.people import Cues, Details
from recognition.recognizer import Recognizer
from tests.faces import load_portrait, render_scene
from tests.test_released import VERSION_2
from tests.voices import make_voice


@pytest.fixture
def exporter():
    """A temporary recognizer with two people, a voice sample and a confirmation."""
    with Recognizer.temporary() as recognizer:
        sources = [load_portrait("eileen"), make_voice(1)]
        recognizer.enroll("=1+1", sources, gender="female", age=40, height=168)
        recognizer.enroll("李", load_portrait("grace"))
        result = recognizer.identify(load_portrait("grace")[9:], Cues(time=datetime(2026, 1, 2)))
        recognizer.confirm(result.faces[0])
        yield recognizer


@pytest.fixture
def export_path(exporter, tmp_path):
    path = tmp_path / "people.zip"
    assert exporter.export_people(path) == 2
    return path


def mutate_archive(path, mutate):
    """Rewrite the export at `path` after `mutate(index, members)` has modified it in place."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["gallery.json"])
    mutate(index, members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members | {"gallery.json": json.dumps(index)}).items():
            archive.writestr(name, content)


def summarize_people(recognizer):
    return [
        (person.name, len(person.samples), len(person.encounters)) for person in recognizer.people()
    ]


def test_import_reproduces_exporter_results_and_can_be_undone(recognizer, exporter, export_path):
    assert recognizer.import_people(export_path) == ["=1+1", "李"]
    cues = Cues(time=datetime(2026, 1, 9), height=170)
    for image in (load_portrait("eileen"), load_portrait("grace")):
        actual = recognizer.identify(image, cues).faces[0].candidates[0]
        expected = exporter.identify(image, cues).faces[0].candidates[0]
        assert actual.name == expected.name
        assert actual.contributions == pytest.approx(expected.contributions, abs=1e-3)
    assert recognizer.identify_voice(make_voice(1, 1)).candidates[0].name == "=1+1"
    assert recognizer.import_people(export_path) == []
    assert recognizer.undo() == "import"
    assert recognizer.people() == []


def test_import_adds_suffix_for_same_name_with_different_face(recognizer, export_path):
    recognizer.enroll("李", load_portrait("eileen"))
    assert recognizer.import_people(export_path) == ["=1+1", "李 (2)"]


def test_import_merges_same_name_with_matching_face(recognizer, export_path):
    recognizer.enroll("李", render_scene(("grace", 320, 1.5, 12)))
    assert recognizer.import_people(export_path) == ["=1+1", "李"]
    assert [person.name for person in recognizer.people()] == ["李", "=1+1"]


@pytest.mark.parametrize(("speaker", "expected_name"), [(1, "=1+1"), (2, "=1+1 (2)")])
def test_import_compares_voices_for_same_name_without_face(
    recognizer, export_path, speaker, expected_name
):
    recognizer.enroll("=1+1", make_voice(speaker, 5))
    assert recognizer.import_people(export_path)[0] == expected_name


def test_import_does_not_restore_merged_person(recognizer, exporter, export_path):
    recognizer.import_people(export_path)
    for importer in (exporter, recognizer):
        importer.merge("=1+1", into="李")
        assert importer.import_people(export_path) == []
        assert len(importer.people()) == 1


def test_import_of_later_export_adds_only_new_data(recognizer, exporter, export_path):
    recognizer.import_people(export_path)
    exporter.enroll("李", render_scene(("grace", 320, 1.5, 12)))
    exporter.export_people(export_path)
    assert recognizer.import_people(export_path) == ["李"]
    assert summarize_people(recognizer) == summarize_people(exporter)


def test_import_fills_missing_details_and_keeps_existing_details(exporter, export_path):
    birth_year = exporter.people()[0].details.birth_year
    exporter.set_details("=1+1", Details(height=150))
    assert exporter.import_people(export_path) == ["=1+1"]
    assert exporter.people()[0].details == Details("female", birth_year, 150)


def test_import_restores_settings_into_empty_gallery(recognizer, exporter, export_path, run_cli):
    calibration = {"base": 150.0, "tilt": 0.1, "aspect": 1.5}
    exporter.configure(weights={"age": 0.7}, online_graph=False, height_calibration=calibration)
    exporter.export_people(export_path)
    assert "restored: weights, online graph, height" in run_cli("people", "import", export_path)[1]
    assert recognizer.settings == exporter.settings
    recognizer.undo()
    assert recognizer.settings == Settings()
    assert recognizer.people() == []


@pytest.mark.parametrize("existing_data", ["settings", "people"])
def test_import_keeps_settings_of_used_gallery_unless_requested(
    recognizer, exporter, export_path, run_cli, existing_data
):
    exporter.configure(threshold=0.8)
    exporter.export_people(export_path)
    if existing_data == "settings":
        recognizer.configure(threshold=0.99)
    else:
        recognizer.enroll("Ada", load_portrait("eileen"))
    expected = recognizer.settings
    assert "--settings restores them" in run_cli("people", "import", export_path)[1]
    assert recognizer.settings == expected
    run_cli("people", "import", export_path, "--settings")
    assert recognizer.settings.threshold == 0.8


def test_import_skips_unsafe_preset_and_missing_engine(recognizer, exporter, export_path, run_cli):
    exporter.configure(preset="patterned", threshold=0.02, detector="viola-jones", pack="../x.npz")
    exporter.export_people(export_path)
    output = run_cli("people", "import", export_path, "--settings")[1]
    assert "names strangers. It was not restored" in output
    assert "not installed" in output
    assert recognizer.settings == Settings(detector="viola-jones")


def test_import_does_not_duplicate_renamed_person(exporter, export_path):
    exporter.rename("李", "Li")
    assert exporter.import_people(export_path) == []
    assert len(exporter.people()) == 2


def test_import_accepts_person_with_only_rejected_samples(recognizer, exporter, export_path):
    exporter.remove_sample("李", exporter.people()[1].samples[0].id)
    exporter.reject(exporter.identify(load_portrait("grace")).faces[0], "李")
    assert exporter.people()[1].face_samples == ()
    exporter.export_people(export_path)
    assert recognizer.import_people(export_path) == ["=1+1", "李"]


def test_export_of_empty_gallery_does_not_overwrite_file(recognizer, export_path):
    expected = export_path.read_bytes()
    with pytest.raises(InputError, match="nothing to export"):
        recognizer.export_people(export_path)
    assert export_path.read_bytes() == expected


@pytest.mark.parametrize(
    ("mutate", "message"),
    [
        (lambda index, _: index.update(format=99), "newer"),
        (
            lambda index, _: index["settings"].update(height_calibration={"a": 1}),
            "must have the keys",
        ),
        (lambda index, _: index["settings"].update(threshold="low"), "could not be loaded"),
        (lambda index, _: index["people"][1].update(name=" "), "blank"),
        (lambda index, _: index["people"][1].update(samples=None), "could not be loaded"),
        (
            lambda index, _: index["people"][1]["samples"][0].update(id="../../x"),
            "could not be loaded",
        ),
        (lambda index, _: index["people"][1]["details"].update(usual_slots=[999]), "from 0 to 335"),
        (lambda _, members: members.update({"samples/2.png": bytes(10**7)}), "could not be loaded"),
        (
            lambda _, members: members.update({"samples/2.landmarks": b"\xff" * 5616}),
            "could not be loaded",
        ),
    ],
)
def test_invalid_export_raises_and_imports_nothing(recognizer, export_path, mutate, message):
    mutate_archive(export_path, mutate)
    with pytest.raises(InputError, match=message):
        recognizer.import_people(export_path)
    assert recognizer.people() == []
    assert recognizer.store.get_undo_label() is None


def test_import_rejects_export_above_size_limit(
    recognizer, export_path, monkeypatch, data_directory
):
    monkeypatch.setattr("recognition.gallery.archive_import.MAX_UNCOMPRESSED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more"):
        recognizer.import_people(export_path)
    assert not data_directory.exists()


def test_export_does_not_overwrite_gallery_file(recognizer, data_directory):
    recognizer.enroll("Ada", load_portrait("grace"))
    with pytest.raises(InputError, match="gallery's own name"):
        recognizer.export_people(data_directory / "gallery.sqlite")


def test_import_embeds_faces_before_it_takes_the_write_lock(
    recognizer, export_path, data_directory
):
    def edit_from_other_connection(*_):
        with closing(sqlite3.connect(data_directory / "gallery.sqlite", timeout=0)) as connection:
            connection.execute("BEGIN EXCLUSIVE")

    recognizer.configure(threshold=0.9)
    import_progress = Mock(side_effect=edit_from_other_connection)
    import_gallery(recognizer.store, export_path, progress=import_progress)
    assert import_progress.called
    load_progress = Mock()
    assert len(recognizer.get_gallery(load_progress).members) == 2
    assert not load_progress.called


def test_recognition_continues_while_another_connection_writes(recognizer, data_directory):
    frame = load_portrait("grace")
    recognizer.enroll("Ada", frame)
    recognizer.process(frame, 0.0)
    with closing(sqlite3.connect(data_directory / "gallery.sqlite")) as connection, connection:
        connection.execute("BEGIN EXCLUSIVE")
        connection.execute("UPDATE details SET name = 'Bo'")
        connection.execute("UPDATE people SET revision = 'new'")
        assert recognizer.process(frame, 0.1).faces[0].name == "Ada"
    assert recognizer.process(frame, 0.2).faces[0].name == "Bo"


def test_second_import_of_released_export_adds_nothing(recognizer):
    assert recognizer.import_people(VERSION_2 / "people.zip")
    assert recognizer.import_people(VERSION_2 / "people.zip") == []


def test_only_a_failed_checksum_is_reported_as_damage(recognizer, export_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "recognition.gallery.archive_import.analyze_crop", Mock(side_effect=ValueError("bug"))
        )
        with pytest.raises(InputError, match=r"is intact.*ValueError: bug"):
            recognizer.import_people(export_path)
    content = bytearray(export_path.read_bytes())
    content[1000] ^= 1
    export_path.write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        recognizer.import_people(export_path)
