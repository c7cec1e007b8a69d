"""The keys in every file format. A rename of a field must leave each of these as it is."""

import json
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest

from recognition import Recorder, Settings
from recognition.engines.model_pack import get_built_in_pack, save_pack
from recognition.engines.onnx_engine import InputFormat
from recognition.faces.defects import load_built_in_defect_classifier
from recognition.faces.height import HeightCalibration
from recognition.people import Cues
from recognition.serialization import from_stored, get_stored_keys, stored_keys, to_stored
from tests.faces import render_scene

SETTINGS = (
    "detector pack preset weights threshold online_learning online_graph estimate_traits "
    "height_calibration custom_cues log_visits tuning"
)
CUES = "female age age_confidence height height_confidence time custom"


def assert_keys(stored, expected):
    assert set(stored) == set(expected.split())


@stored_keys("size", max_turn="turn")
@dataclass
class Renamed:
    size: int
    max_turn: float = 0.0
    cache: str = ""


def test_renamed_field_is_written_under_its_stored_key():
    assert to_stored(Renamed(1, 2.0, "not stored")) == {"size": 1, "turn": 2.0}


def test_renamed_field_is_read_from_its_stored_key():
    assert from_stored(Renamed, {"size": 1, "turn": 2.0}) == Renamed(1, 2.0)


def test_stored_key_without_field_raises():
    with pytest.raises(TypeError, match="turn"):
        stored_keys("size", "turn")(Renamed)


def test_every_setting_is_stored():
    assert set(get_stored_keys(Settings)) == set(Settings.__dataclass_fields__)


def test_gallery_keys(recognizer, data_directory):
    recognizer.configure(estimate_traits=False, online_graph=False)
    recognizer.enroll("Ada", render_scene(("eileen", 320)), cues=Cues(height=170))
    with closing(sqlite3.connect(data_directory / "gallery.sqlite")) as connection:
        settings = dict(connection.execute("SELECT key, value FROM settings"))
        (cues,) = connection.execute("SELECT cues FROM encounters").fetchone()
    assert_keys(settings, "estimate_traits online_graph")
    assert_keys(json.loads(cues), CUES)


def test_export_keys(recognizer, tmp_path):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    recognizer.export_people(tmp_path / "people.zip")
    with zipfile.ZipFile(tmp_path / "people.zip") as archive:
        index = json.loads(archive.read("gallery.json"))
    (person,) = index["people"]
    assert_keys(index, "format people settings")
    assert_keys(index["settings"], SETTINGS)
    assert_keys(person, "id name details samples voices encounters")
    assert_keys(person["details"], "gender birth_year height usual_slots")
    assert_keys(person["samples"][0], "id kind yaw pitch created")
    assert_keys(person["encounters"][0], "cues face_scores created order")


def test_recording_keys(recognizer, tmp_path):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    recorder = Recorder(recognizer)
    recorder.add(recognizer.process(render_scene(("eileen", 320)), 0.0))
    with closing(sqlite3.connect(recorder.save(tmp_path / "frame"))) as connection:
        row = connection.execute(
            "SELECT results, properties, config FROM frames, nodes, run_configs"
        ).fetchone()
    frame, node, run_config = map(json.loads, row)
    (face,) = frame["faces"]
    assert_keys(node, "cohort to_unknown occlusion_term")
    assert_keys(run_config, "engine pack gallery settings change together")
    assert_keys(run_config["settings"], SETTINGS)
    assert_keys(frame, "seconds timings faces shape source frame clock scene setup")
    assert_keys(
        face,
        "track status person reason unknown candidates cues face_scores voice_scores quality "
        "description measured withheld",
    )
    assert_keys(face["candidates"][0], "person name probability score contributions")
    assert_keys(face["cues"], CUES)
    assert_keys(
        face["measured"], "size inside turn brightness contrast burnt blur flaw likely_flaw"
    )


def test_model_pack_keys(tmp_path):
    save_pack(get_built_in_pack(), tmp_path / "pack.npz")
    with np.load(tmp_path / "pack.npz") as arrays:
        about = json.loads(str(arrays["about"]))
    assert_keys(about, "name kind id calibration notes")
    assert_keys(about["calibration"], "slope midpoint lone_shift margin photo_cosine copy_cosine")


def test_defect_classifier_keys(tmp_path):
    load_built_in_defect_classifier().save(tmp_path / "flaws.npz")
    with np.load(tmp_path / "flaws.npz") as arrays:
        assert_keys(arrays, "format hidden hidden_bias output output_bias to_judge to_store")


@pytest.mark.parametrize(
    ("cls", "expected"),
    [
        (HeightCalibration, "base tilt aspect"),
        (InputFormat, "size channels_last scaling bgr mirror_beyond"),
    ],
)
def test_nested_value_keys(cls, expected):
    assert_keys(get_stored_keys(cls).values(), expected)
