"""The recording's file format, and the CSV export."""

import csv
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from recognition import CategoricalCue, Cues, InputError, Recorder, replay
from recognition.inspection import (
    Footage,
    Identity,
    Inspector,
    NoContentError,
    Recording,
    WhatIf,
    compare_scenarios,
    compute_graph_layout,
    count_errors,
    create_scenarios,
    explain_decision,
    export_csv,
    save_recording,
)
from tests.faces import render_scene

RELEASED_DIRECTORY = Path(__file__).parents[2] / "released"
FILE_NAME = "minute.minuteface-recording"


@pytest.fixture
def recording_path(populated_inspector, tmp_path):
    return save_recording(populated_inspector.timeline.records, tmp_path / "minute")


def execute_sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement, parameters)


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def assert_same_records(records, expected_records):
    for record, expected_record in zip(records, expected_records, strict=True):
        assert record.jpeg == expected_record.jpeg
        assert (record.seconds, record.label) == (expected_record.seconds, expected_record.label)
        assert record.run_config == expected_record.run_config
        for face, expected in zip(record.faces, expected_record.faces, strict=True):
            assert (face.candidates, face.cues) == (expected.candidates, expected.cues)
            assert (face.box, face.quality) == (expected.box, expected.quality)
            assert np.array_equal(face.mesh.points, expected.mesh.points)
            assert np.array_equal(face.node.vectors, expected.node.vectors)


def test_recording_keeps_its_results_in_another_gallery(
    populated_inspector, recording_path, recognizer
):
    assert recording_path.name == FILE_NAME
    inspector = Inspector(recognizer)
    inspector.open(Recording(recording_path))
    assert_same_records(inspector.timeline.records, populated_inspector.timeline.records)
    inspector.cursor = None
    expected_steps = explain_decision(populated_inspector.create_context()).steps
    assert explain_decision(inspector.create_context()).steps == expected_steps
    with pytest.raises(NoContentError, match="Press Judge again"):
        compute_graph_layout(inspector.create_context())


def test_files_left_by_a_crash_hold_every_frame_and_label(inspected_recognizer, tmp_path):
    with Recorder(inspected_recognizer, tmp_path / "live" / "take") as recorder:
        for index in range(3):
            result = inspected_recognizer.process(render_scene(("eileen", 320)), index)
            recorder.add(result)
        recorder.set_ground_truth(result.faces[0], "=1+1")
        for name in ("crashed", "overwritten"):  # the state of the disk if the process died now
            shutil.copytree(tmp_path / "live", tmp_path / name)
    assert [path.name for path in (tmp_path / "live").iterdir()] == [recorder.path.name]
    with Recording(tmp_path / "crashed" / "take") as recording:
        assert [record.faces[0].name for record in recording] == ["=1+1"] * 3
        assert [label.name for label in recording.ground_truth.values()] == ["=1+1"]
        save_recording(recording[:1], tmp_path / "overwritten" / "take")
    with Recording(tmp_path / "overwritten" / "take") as recording:
        assert (len(recording), recording.ground_truth) == (1, {})


def test_full_disk_ends_the_recording_and_keeps_its_frames(inspected_recognizer, tmp_path):
    inspector = Inspector(inspected_recognizer)
    stops = []
    inspector.start_recording(tmp_path / "take", False, lambda *arguments: stops.append(arguments))
    for index in range(4):
        if index == 2:
            inspector._writer[0]._connection.execute("PRAGMA max_page_count = 1")
        inspector.add(inspected_recognizer.process(render_scene(("eileen", 320)), index))
    ((writer, error),) = stops
    assert "disk is full" in str(error)
    assert (len(Recording(writer.path)), inspector.frame_count) == (2, 4)


@pytest.mark.parametrize("directory", [RELEASED_DIRECTORY, RELEASED_DIRECTORY / "version2"])
def test_released_recording_takes_a_label_and_stays_whole(directory, tmp_path):
    path = Path(shutil.copy(directory / FILE_NAME, tmp_path))
    with Recording(path) as recording:
        expected_records = list(recording)
        assert zipfile.is_zipfile(path)
        recording.set_ground_truth((0, 1), Identity("Eileen"))
        recording.set_ground_truth((0, 2), Identity(None))
    with Recording(path) as recording:
        assert_same_records(recording, expected_records)
        assert recording.ground_truth == {(0, 1): Identity("Eileen"), (0, 2): Identity(None)}
        recording.set_ground_truth((0, 2), None)
    assert list(Recording(path).ground_truth) == [(0, 1)]


def test_anonymous_recording_holds_no_name_and_still_evaluates(recognizer, tmp_path):
    recognizer.enroll("Zenobia", render_scene(("eileen", 320)))
    result = recognizer.process(render_scene(("eileen", 170), ("grace", 480, 1.0, 0)), 0)
    for anonymous in (False, True):
        with Recorder(recognizer, tmp_path / "take", anonymous=anonymous) as recorder:
            recorder.add(result, "Zenobia.avi")
            recorder.set_ground_truth(result.faces[0], "Zenobia")
        assert (b"Zenobia" in recorder.path.read_bytes()) is not anonymous
    recording = Recording(recorder.path)
    assert [face.name for face in recording[0].faces] == ["Person 1", None]
    assert [face.name for face in replay(recorder.path, recognizer)[0].faces] == ["Zenobia", None]
    (errors,) = count_errors(Footage.from_recording(recording), recognizer, [WhatIf()])
    assert errors.format_rates() == ("0 of 1 (0%)", "0 of 1 (0%)")


def test_long_recording_is_inspected_in_parts(inspected_recognizer, recording_path, monkeypatch):
    monkeypatch.setattr("recognition.inspection.replay._MAX_SEGMENT_FRAMES", 4)
    recording = Recording(recording_path)
    inspector = Inspector(inspected_recognizer)
    inspector.open(recording)
    inspector.cursor = 7
    assert (inspector.record.seconds, len(inspector.timeline.records)) == (0.7, 4)
    inspector.set_ground_truth(None)
    comparison = compare_scenarios(inspector.create_context())
    assert comparison.error_counts[0].false_accept_count == 4
    assert comparison.recording_errors.false_accept_count == 10
    inspector.cursor = 8
    inspector.seek_error(1)
    assert inspector.index == 0
    inspector.seek_unlabeled()
    assert inspector.track == 2
    assert len(replay(recording_path, inspected_recognizer)) == 10


def test_corrupt_or_newer_recording_raises_input_error(recording_path):
    original_bytes = recording_path.read_bytes()
    for content in (b"", b"not a recording", original_bytes[: len(original_bytes) // 2]):
        recording_path.write_bytes(content)
        with pytest.raises(InputError, match="damaged or is no recording"):
            list(Recording(recording_path))
    for statement, message in (
        ("DELETE FROM frames", "could not be loaded"),
        ("DELETE FROM frames WHERE id = 3", "could not be loaded"),
        ("DELETE FROM nodes", "could not be loaded"),
        ("UPDATE frames SET landmarks = 5", "damaged"),
        ("UPDATE frames SET results = json_set(results, '$.seconds', -id)", "could not be loaded"),
        ("INSERT INTO ground_truth VALUES (0, 'x', NULL, NULL)", "damaged"),
        ("CREATE VIEW other AS SELECT 1", "could not be loaded"),
        ("PRAGMA application_id = 0", "no recording"),
        ("PRAGMA user_version = 99", "newer Minuteface"),
    ):
        recording_path.write_bytes(original_bytes)
        execute_sql(recording_path, statement)
        with pytest.raises(InputError, match=message):
            list(Recording(recording_path))


def test_corrupt_archive_raises_input_error(tmp_path):
    arrays = dict(np.load(RELEASED_DIRECTORY / "version2" / FILE_NAME))
    metadata = json.loads(arrays["about"].tobytes())
    metadata["frames"].reverse()
    for save, replacements in (
        (np.savez_compressed, {}),  # it could be a decompression bomb
        (np.savez, {"points": np.array([{}], object)}),
        (np.savez, {"points": arrays["points"][:1]}),
        (np.savez, {"about": np.frombuffer(json.dumps(metadata).encode(), np.uint8)}),
    ):
        with (tmp_path / FILE_NAME).open("wb") as file:
            save(file, **arrays | replacements)
        with pytest.raises(InputError, match="could not be loaded"):
            list(Recording(tmp_path / FILE_NAME))


def test_oversized_image_is_not_decoded(populated_inspector):
    wide_jpeg = cv2.imencode(".jpg", np.zeros((8, 60_000), np.uint8))[1].tobytes()
    with pytest.raises(InputError, match="damaged"):
        replace(populated_inspector.record, jpeg=wide_jpeg).decode_image()


def test_recording_without_faces_round_trips(populated_inspector, recording_path):
    save_recording([replace(populated_inspector.record, faces=())], recording_path)
    assert [record.faces for record in Recording(recording_path)] == [()]


def test_csv_holds_contributions_truth_and_what_if(
    inspected_recognizer, populated_inspector, tmp_path
):
    populated_inspector.set_ground_truth("=1+1")
    footage = populated_inspector.get_footage()
    (scenario,) = create_scenarios(footage, inspected_recognizer, [WhatIf({"weight_face": 0})])
    path = export_csv(footage.records, tmp_path / "rows", footage.ground_truth, scenario=scenario)
    rows = read_rows(path)
    assert len(rows) == 20
    assert [(row["name"], row["candidate"]) for row in rows[-2:]] == [("'=1+1",) * 2, ("", "'=1+1")]
    columns = ("truth", "error", "what_if", "what_if_status", "what_if_error")
    assert [[row[column] for column in columns] for row in rows[-2:]] == [
        ["'=1+1", "", "weight of face 0", "unknown", "miss"],
        ["", "", "weight of face 0", "unknown", ""],
    ]
    row = rows[-1]
    face = footage.records[-1].faces[1]
    total = sum(float(row[cue]) for cue in ("prior", "face", "gender", "age", "time"))
    assert total == pytest.approx(face.candidates[0].score)
    assert [int(row[edge]) for edge in ("left", "top", "right", "bottom")] == list(face.box)
    assert (row["engine"], row["threshold"], row["weight_face"]) == ("PCANet", "0.95", "1.0")
    assert float(row["measured_age"]) == face.cues.age
    assert (row["measured_time"], row["measured_height"]) == ("2027-01-05T09:40:00", "")


def test_custom_cue_does_not_overwrite_a_csv_column(inspected_recognizer, tmp_path):
    inspected_recognizer.add_cue(CategoricalCue("status", ["staff", "guest"]))
    inspector = Inspector(inspected_recognizer)
    cues = Cues(custom={"status": "guest"})
    inspector.add(inspected_recognizer.process(render_scene(("eileen", 320)), 0, cues))
    (row,) = read_rows(export_csv([inspector.record], tmp_path / "rows"))
    assert (row["status"], row["measured_status"]) == ("known", "guest")
    expected_log_odds = inspector.record.faces[0].candidates[0].contributions["status"]
    assert float(row["cue status"]) == expected_log_odds
