"""The files that the window writes, and its handling of corrupt recordings."""

import contextlib
import json
import random
import sqlite3
from collections import Counter

import numpy as np
import pytest

from app.window.docks import DOCKED_PANELS
from recognition import FaceLabel
from recognition.errors import InputError
from recognition.inspection import (
    RECORDING_SUFFIX,
    Recording,
    WhatIf,
    create_replay,
    save_recording,
)
from recognition.inspection.context import NoContentError
from recognition.inspection.csv_export import export_csv
from recognition.inspection.inspector import Inspector
from tests.app.sources.fakes import raise_disk_full
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource
from tests.faces import render_scene
from tests.recognition.inspection.conftest import TUESDAY
from widgets.common.avatars import Avatars
from widgets.common.panel import Panel
from widgets.live.result_sidebar import ResultSidebar
from widgets.live.video_view import VideoView
from widgets.panels.time_bar import TimeBar
from widgets.theme import PersonColors

SEED = 0
ROUNDS = 20
JSON_COLUMNS = (("frames", "results"), ("nodes", "properties"), ("run_configs", "config"))
BLOB_COLUMNS = (
    *(("frames", column) for column in ("landmarks", "jpeg")),
    *(("nodes", column) for column in ("landmarks", "jpeg", "embedding")),
)
INVALID_VALUES = (
    *(None, True, 0, -1, 1, 0.5, 1e-320, 9e5, -9e5, 1e308, 10**400, float("nan"), float("inf")),
    *("", "known", "<b>x", "\ud800", "0001-01-01T00:00+23:00", [], [[]], {}, {"prior": 1}),
)


@pytest.mark.parametrize("item", ["Save the last minute", "Export the history"])
def test_saving_never_destroys_gallery_or_existing_file(
    driver, enrolled_recognizer, data_directory, tmp_path, monkeypatch, item
):
    def assert_save_fails(path, expected_text):
        driver.trigger_action(item, path)
        error_dialog = driver.wait_for_dialog("did not work")
        assert expected_text in error_dialog.text.text()
        driver.click(error_dialog.accept_button)

    suffix = RECORDING_SUFFIX if item == "Save the last minute" else ".csv"
    (tmp_path / f"link{suffix}").symlink_to(data_directory / "gallery.sqlite")
    assert_save_fails(tmp_path / f"link{suffix}", "a gallery's own name")
    assert enrolled_recognizer.people()[0].name == "Ada"
    (tmp_path / f"old{suffix}").write_text("original")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    assert_save_fails(tmp_path / f"old{suffix}", "No space left")
    assert (tmp_path / f"old{suffix}").read_text() == "original"


def test_inspecting_an_unknown_face_writes_no_data(
    launch_window, enrolled_recognizer, data_directory, tmp_path, monkeypatch
):
    def read_files():
        files = (file for file in tmp_path.rglob("*") if file.is_file())
        return {file: file.read_bytes() for file in files if file.name != "window.json"}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = read_files()
    driver = launch_window(ScriptedSource([GRACE]))
    driver.wait_for_captions("unknown")
    driver.trigger_action("Inspect")
    for title in DOCKED_PANELS:
        driver.show_panel(title)
    driver.controller.layouts.time_bar.step(-1)
    driver.trigger_action("Save the last minute")  # and cancel
    driver.wait_for_jobs()
    driver.window.close()
    assert read_files() == before
    assert set(json.loads((data_directory / "window.json").read_text())) == {
        "layout",
        "docks",
        "dock_sizes",
        "geometry",
    }


def test_mutated_recording_is_rejected_or_renders(qtbot, enrolled_recognizer, tmp_path):
    path = tmp_path / f"minute{RECORDING_SUFFIX}"
    inspector = Inspector(enrolled_recognizer)
    generator = random.Random(SEED)
    for seconds in (0.0, 0.5):
        inspector.add(enrolled_recognizer.process(render_scene(EILEEN, GRACE), seconds, TUESDAY))
    save_recording(inspector.timeline.records, path)
    original_bytes = path.read_bytes()
    views = ViewSet(qtbot)
    outcomes = Counter()
    for mutate in (flip_bytes, mutate_array, *[mutate_json] * 8) * ROUNDS:
        path.write_bytes(original_bytes)
        mutate(path, generator)
        try:
            with Recording(path) as recording:
                records = list(recording)
                replayed = create_replay(recording, enrolled_recognizer)(records)
            inspector.open(generator.choice([records, replayed]))
            views.draw(inspector, generator)
            export_csv(inspector.recording, tmp_path / "history.csv")
            outcomes["drawn"] += 1
        except InputError:
            outcomes["refused"] += 1
    assert min(outcomes["drawn"], outcomes["refused"]) > ROUNDS / 2


def flip_bytes(path, generator):
    """Corrupt bytes in the first pages, which hold the header, the schema and the tables' roots."""
    corrupt_bytes = bytearray(path.read_bytes())
    for _ in range(generator.randint(1, 3)):
        page_start = 4096 * generator.randrange(1, 6)
        corrupt_bytes[page_start + generator.randint(-600, 10)] = generator.randrange(256)
    path.write_bytes(
        corrupt_bytes[: generator.choice([None, None, generator.randrange(len(corrupt_bytes))])]
    )


def mutate_json(path, generator):
    def iter_slots(value):
        if isinstance(value, dict | list):
            for key in list(value) if isinstance(value, dict) else range(len(value)):
                yield value, key
                yield from iter_slots(value[key])

    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        documents = {
            (table, column, row_id): json.loads(text)
            for table, column in JSON_COLUMNS
            for row_id, text in connection.execute(f"SELECT id, {column} FROM {table}")
        }
        slots = [slot for document in documents.values() for slot in iter_slots(document)]
        key = generator.choice(list(dict.fromkeys(key for _, key in slots)))
        value = generator.choice(INVALID_VALUES)
        should_delete = generator.random() < 0.15
        for container in [container for container, slot_key in slots if slot_key == key]:
            if should_delete:
                del container[key]
            else:
                container[key] = value
        for (table, column, row_id), document in documents.items():
            statement = f"UPDATE {table} SET {column} = ? WHERE id = ?"
            connection.execute(statement, (json.dumps(document), row_id))


def mutate_array(path, generator):
    table, column = generator.choice(BLOB_COLUMNS)
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        (blob,) = connection.execute(f"SELECT {column} FROM {table}").fetchone()
        array = np.frombuffer(blob, np.uint8 if column == "jpeg" else np.float32).copy()
        start = generator.randrange(generator.choice([200, array.size]))
        values = [0, 200, 255] if column == "jpeg" else [0, 200, 1e30, np.nan]
        array[start : start + generator.choice([1, 50, 1400])] = generator.choice(values)
        connection.execute(f"UPDATE {table} SET {column} = ?", [array.tobytes()])


class ViewSet:
    """All views of a frame record, driven without threads."""

    def __init__(self, qtbot):
        colors = PersonColors()
        sidebar = ResultSidebar(Avatars(colors))
        self._video = VideoView(colors)
        self._time_bar = TimeBar()
        self._sidebar = sidebar
        self._panels = {
            Panel(spec.create_view(colors)): spec.request.compute_content
            for spec in DOCKED_PANELS.values()
        }
        self._views = [self._video, self._time_bar, self._sidebar, *self._panels]
        for view in self._views:
            qtbot.addWidget(view)

    def draw(self, inspector, generator):
        inspector.cursor = generator.randrange(len(inspector.timeline.records))
        inspector.what_if = WhatIf(generator.choice([{}, {"threshold": 0.5}, {"neighbors": 1}]))
        inspector.set_ground_truth(generator.choice([None, "Ada"]))
        record = inspector.record
        inspector.track = generator.choice([face.track for face in record.faces] or [None])
        self._video.show_frame(record.decode_image(), record.faces, inspector.get_selected_face())
        face = inspector.get_selected_face()
        self._sidebar.identity_card.show_face(face and FaceLabel(face), None)
        self._time_bar.show_position(0, 1, 0.0, inspector.timeline.compute_timings(inspector.index))
        for panel, content in self._panels.items() if record.faces else ():
            with contextlib.suppress(NoContentError):
                panel.show_content(content(inspector.create_context()))
        for view in self._views:
            view.grab()
