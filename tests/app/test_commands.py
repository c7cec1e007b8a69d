import json
import math
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from recognition.errors import MinutefaceError
from tests.faces import load_portrait, render_scene, save_image, save_video
from tests.output import remove_litert_log

MAIN_SCRIPT = Path(__file__).parents[2] / "main.py"


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def enrolled_image(tmp_path, run_cli):
    """The path of the image from which Eileen is enrolled."""
    path = save_image(render_scene(("eileen", 320)), tmp_path / "eileen.jpg")
    status, output, _ = run_cli("enroll", "Eileen", path, "--age", 40)
    assert (status, output) == (0, "Enrolled Eileen with 1 sample.\n")
    return path


def test_identify_prints_only_documented_json_and_stores_nothing(
    enrolled_image, tmp_path, data_directory
):
    path = save_image(render_scene(("eileen", 160, 1.3, 0), ("grace", 480)), tmp_path / "李.png")
    expected_database = (data_directory / "gallery.sqlite").read_bytes()

    command = [sys.executable, MAIN_SCRIPT, "identify", "--json", path]
    process = subprocess.run(command, capture_output=True, encoding="utf-8")

    assert (process.returncode, remove_litert_log(process.stderr)) == (0, "")
    record = json.loads(process.stdout)
    assert (record["source"], record["frame"]) == (str(path), 0)
    known, unknown = record["faces"]
    assert set(known) == {"box", "track", "status", "name", "unknown", "candidates", "cues"}
    assert (known["status"], known["name"]) == ("known", "Eileen")
    assert (unknown["status"], unknown["name"]) == ("unknown", None)
    assert known["box"][0] < 160 < known["box"][2] < unknown["box"][0]
    (candidate,) = unknown["candidates"]
    expected_score = math.log(candidate["probability"] / unknown["unknown"])
    assert candidate["score"] == pytest.approx(expected_score)
    assert (data_directory / "gallery.sqlite").read_bytes() == expected_database


def test_identify_reports_invalid_inputs_in_order_and_continues(enrolled_image, run_cli, tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.mp4").write_text("no video")
    (tmp_path / "text.wav").write_text("no sound")
    paths = [tmp_path / name for name in ("empty.jpg", "missing.png", "text.mp4", "text.wav")]
    status, output, _ = run_cli("identify", "--json", *paths, enrolled_image)
    *error_records, valid_record = parse_json_lines(output)
    assert status == 1
    assert valid_record["faces"][0]["name"] == "Eileen"
    for path, record in zip(paths, error_records, strict=True):
        assert str(path) in record["error"]


def test_videos_and_sequences_have_frame_indices_and_tracks(enrolled_image, run_cli, tmp_path):
    frames = [
        render_scene(("eileen", 160 + i, 1 + i / 8, 0), ("grace", 480, 1.1, 0)) for i in range(3)
    ]
    for index, frame in enumerate(frames):
        save_image(frame, tmp_path / "frames" / f"{index}.png")
    video_path = save_video(frames, tmp_path / "a.avi")
    for arguments in ([video_path], ["--sequence", tmp_path / "frames"]):
        _, output, _ = run_cli("identify", "--json", *arguments)
        records = parse_json_lines(output)
        assert [record["frame"] for record in records] == [0, 1, 2]
        tracks = {(face["name"], face["track"]) for record in records for face in record["faces"]}
        assert len(tracks) == 2


def test_time_is_cue_only_with_at_option(run_cli, recognizer, tmp_path):
    recognizer.enroll("Eileen", load_portrait("eileen"), usual_times=[datetime(2026, 3, 2, 10)])
    path = save_image(load_portrait("eileen"), tmp_path / "a.png")

    def get_score(*options):
        _, output, _ = run_cli("identify", "--json", path, *options)
        return json.loads(output)["faces"][0]["candidates"][0]["score"]

    unusual_time_score = get_score("--at", "2026-03-12 03:00")
    usual_time_score = get_score("--at", "2026-03-09T10:00")
    assert unusual_time_score < get_score() < usual_time_score


def test_enroll_succeeds_with_warnings_for_similar_person_and_skipped_file(
    enrolled_image, run_cli, tmp_path
):
    blank_path = save_image(render_scene(), tmp_path / "wall.jpg")
    status, output, errors = run_cli("enroll", "Twin", enrolled_image, blank_path)
    assert status == 0
    assert "Enrolled Twin" in output
    assert "looks like Eileen" in errors
    assert "wall.jpg: no face" in errors


def test_enroll_merges_into_similar_person_after_confirmation(
    enrolled_image, run_cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("app.commands.enroll.is_interactive", lambda: True)
    monkeypatch.setattr("click.confirm", lambda *_, **__: True)
    _, output, _ = run_cli(
        "enroll", "E", save_image(load_portrait("eileen") // 3, tmp_path / "b.png")
    )
    assert output == "Added 1 sample to Eileen.\n"
    _, output, _ = run_cli("people", "list", "--json")
    assert [person["name"] for person in json.loads(output)] == ["Eileen"]


def test_people_rename_is_listed_and_undone(enrolled_image, run_cli):
    assert run_cli("people", "rename", "Eileen", "<b>x")[0] == 0
    (person,) = json.loads(run_cli("people", "list", "--json")[1])
    assert (person["name"], person["age"], person["samples"]) == ("<b>x", 40, 1)
    assert run_cli("undo")[1] == "Undid the renaming of <b>x.\n"
    (person,) = json.loads(run_cli("people", "list", "--json")[1])
    assert person["name"] == "Eileen"


def test_people_import_restores_deleted_person(enrolled_image, run_cli, tmp_path):
    assert run_cli("people", "export", tmp_path / "a.zip")[0] == 0
    assert run_cli("people", "delete", "Eileen")[0] == 2
    assert run_cli("people", "delete", "Eileen", "--yes")[0] == 0
    assert "Nobody is enrolled" in run_cli("people", "list")[1]
    assert run_cli("people", "import", tmp_path / "a.zip")[1] == "Imported Eileen.\n"
    assert run_cli("identify", enrolled_image)[1] == f"{enrolled_image}: Eileen (>99%)\n"


def test_every_command_warns_while_stored_preset_accepts_impostors(enrolled_image, run_cli):
    expected_warning = "patterned-online names strangers"
    assert expected_warning in run_cli("settings", "--preset", "patterned-online")[2]
    for arguments in (("identify", "--json", enrolled_image), ("people", "list", "--json")):
        _, output, errors = run_cli(*arguments)
        assert json.loads(output)
        assert errors.count(expected_warning) == 1
    assert expected_warning in run_cli("engine")[2]
    assert expected_warning in run_cli("verify", "Eileen", "--source", enrolled_image)[2]
    assert expected_warning in run_cli("compare", enrolled_image, enrolled_image)[2]
    assert expected_warning in run_cli("enroll", "Eileen", enrolled_image)[2]
    assert run_cli("undo") == (0, "Undid the change of settings.\n", "")
    _, output, errors = run_cli("redo")
    assert output == "Redid the change of settings.\n"
    assert expected_warning in errors
    assert run_cli("settings", "--preset", "default")[2] == ""


def test_settings_are_stored_and_preset_resets_weights(enrolled_image, run_cli, recognizer):
    assert (
        "time 0.9" in run_cli("settings", "--weight", "time", 0.9, "--detector", "viola-jones")[1]
    )
    assert "time 0.346" in run_cli("settings", "--preset", "patterned-online")[1]
    assert recognizer.settings.get_parameters().online
    assert recognizer.settings.detector == "viola-jones"
    assert run_cli("identify", enrolled_image)[1].endswith("unknown\n")  # the published warm-up


def test_settings_reject_threshold_out_of_range(run_cli):
    assert run_cli("settings", "--threshold", 7)[0] == 1


def test_network_is_exported_but_not_tuned_without_confirmations(enrolled_image, run_cli, tmp_path):
    run_cli("settings", "--preset", "patterned-online")
    assert run_cli("network", "export", tmp_path / "a.bif")[0] == 0
    assert "probability (time | identity)" in (tmp_path / "a.bif").read_text()
    assert "Confirm faces" in run_cli("network", "tune")[2]


@pytest.mark.parametrize(
    "arguments",
    [["identify"], ["enroll", "A", "--age", "-1"], ["identify", "a", "--at", "noon"], ["train"]],
)
def test_usage_error_exits_with_2(run_cli, arguments):
    assert run_cli(*arguments)[0] == 2


def test_corrupt_store_gives_error_message_without_traceback(run_cli, data_directory, tmp_path):
    data_directory.mkdir()
    (data_directory / "gallery.sqlite").write_text("damaged " * 99)
    for arguments in (
        ["people", "list"],
        ["identify", tmp_path],
        ["enroll", "A", tmp_path],
        ["undo"],
        ["redo"],
    ):
        status, _, errors = run_cli(*arguments)
        assert status == 1
        assert "damaged" in errors
        assert "backup" in errors


@pytest.mark.parametrize("arguments", [["--help"], ["people", "list"]])
def test_quick_commands_import_neither_numpy_nor_qt(arguments):
    command = [sys.executable, "-X", "importtime", MAIN_SCRIPT, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "click" in modules
    assert not modules & {"numpy", "PySide6"}


def test_enroll_rejects_image_path_as_name(run_cli, tmp_path):
    path = save_image(load_portrait("grace"), tmp_path / "a.jpg")
    status, _, errors = run_cli("enroll", path, path)
    assert status == 2
    assert "NAME before" in errors


def test_export_does_not_overwrite_image(run_cli, tmp_path):
    path = save_image(load_portrait("grace"), tmp_path / "a.jpg")
    expected_bytes = path.read_bytes()
    assert run_cli("enroll", "Ada", path)[0] == 0
    assert run_cli("people", "export", path)[0] == 1
    assert path.read_bytes() == expected_bytes


def test_engine_use_accepts_printed_engine_name(run_cli):
    _, output, _ = run_cli("engine")
    assert run_cli("engine", "use", output.strip())[0] == 0


def test_together_preserves_order_reports_errors_and_stores_nothing(
    run_cli, data_directory, tmp_path
):
    run_cli("enroll", "Ada", save_image(render_scene(("eileen", 320)), tmp_path / "ada.png"))
    expected_database = (data_directory / "gallery.sqlite").read_bytes()
    for index, people in enumerate([[("grace", 320)], [], [("eileen", 160), ("eileen", 480)]]):
        save_image(render_scene(*people), tmp_path / "batch" / f"{index}.png")
    (tmp_path / "batch" / "1b.jpg").touch()

    status, output, _ = run_cli("identify", tmp_path / "batch", "--together", "--json")

    records = parse_json_lines(output)
    names = [sorted(str(face["name"]) for face in record["faces"]) for record in records]
    assert status == 1
    assert names == [["None"], [], [], ["Ada", "None"]]
    assert "error" in records[2]
    assert (data_directory / "gallery.sqlite").read_bytes() == expected_database


def test_together_and_sequence_are_mutually_exclusive(run_cli, tmp_path):
    assert run_cli("identify", tmp_path, "--together", "--sequence")[0] == 2


def test_identify_together_accepts_arrays_and_returns_faces_without_crops(recognizer):
    (result,) = recognizer.identify_together([render_scene(("eileen", 320))])
    assert [face.status for face in result.faces] == ["unknown"]
    with pytest.raises(MinutefaceError, match="keep no picture"):
        recognizer.enroll("Ada", result.faces[0])


def test_merging_different_people_warns_and_prompts_at_terminal(
    enrolled_image, run_cli, recognizer, monkeypatch
):
    recognizer.enroll("Grace", render_scene(("grace", 320)))
    recognizer.enroll("Eileen again", render_scene(("eileen", 320, 1.5, 12)))
    status, _, errors = run_cli("people", "merge", "Eileen again", "Eileen")
    assert (status, errors) == (0, "")

    status, _, errors = run_cli("people", "merge", "Grace", "Eileen")
    assert status == 0
    assert "seem to be two people" in errors

    recognizer.undo()
    monkeypatch.setattr("app.commands.people.is_interactive", lambda: True)
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: "n")
    assert run_cli("people", "merge", "Grace", "Eileen")[0] == 1
    assert len(recognizer.people()) == 2
    assert run_cli("people", "merge", "Grace", "Eileen", "--yes")[0] == 0


def test_process_pool_and_threads_give_identical_output(run_cli, tmp_path, monkeypatch):
    directory = tmp_path / "photos"
    for index, person in enumerate(["eileen", "grace"] * 3):
        save_image(render_scene((person, 200 + 30 * index)), directory / f"{index}.png")
    (directory / "3.png").write_text("not an image")
    run_cli("enroll", "Ada", directory / "0.png")
    save_image(render_scene(), directory / "nobody.png")
    expected_status, expected_output, _ = run_cli("identify", directory)
    assert expected_output.count("Ada") == 3

    monkeypatch.setattr("recognition.stream.inputs.MIN_PHOTOS_FOR_PROCESSES", 4)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    monkeypatch.delattr("recognition.stream.inputs.map_threads")
    status, output, errors = run_cli("identify", directory)
    assert (status, output) == (expected_status, expected_output)
    assert "3.png is empty or not a picture" in errors  # after each worker's LiteRT INFO line
