"""Weights that a release stored at their defaults follow the present defaults."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from recognition import CategoricalCue, Recognizer, Store

VERSION_2 = Path(__file__).parent / "released" / "version2"
TUNED = {"face": 1.0, "voice": 1.0, "gender": 0.2, "age": 0.75, "height": 0.3, "time": 0.3}
CHANGED = {"face": 1.0, "voice": 1.0, "age": 0.75}


@pytest.mark.parametrize(("preset", "expected"), [("default", CHANGED), ("patterned", TUNED)])
def test_migration_drops_only_former_defaults(tmp_path, preset, expected):
    path = shutil.copy(VERSION_2 / "gallery.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM settings")
        rows = [("preset", json.dumps(preset)), ("weights", json.dumps(TUNED))]
        connection.executemany("INSERT INTO settings (key, value) VALUES (?, ?)", rows)
    with closing(Store(tmp_path)) as store:
        assert store.read_settings().weights == expected
        store.configure(weights=TUNED)
    with closing(Store(tmp_path)) as store:  # a weight that is chosen afterwards stays
        assert store.read_settings().weights == TUNED


def test_released_gallery_takes_custom_cue(tmp_path):
    shutil.copy(VERSION_2 / "gallery.sqlite", tmp_path)
    with Recognizer(tmp_path) as recognizer:
        people = recognizer.people()
        recognizer.add_cue(CategoricalCue("badge", ["red", "blue"]))
    with Recognizer(tmp_path) as recognizer:
        assert recognizer.settings.get_parameters().cues[-1].states == ("red", "blue")
        assert recognizer.people() == people != []


@pytest.mark.parametrize(("keys", "expected"), [({}, CHANGED), ({"custom_cues": {}}, TUNED)])
def test_import_drops_former_defaults_only_from_earlier_export(tmp_path, keys, expected):
    with zipfile.ZipFile(tmp_path / "people.zip", "w") as archive:
        index = {"format": 2, "people": [], "settings": {"weights": TUNED, **keys}}
        archive.writestr("gallery.json", json.dumps(index))
    with Recognizer.temporary() as recognizer:
        recognizer.import_people(tmp_path / "people.zip")
        assert recognizer.settings.weights == expected
