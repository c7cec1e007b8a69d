import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from app.commands import evaluate
from app.commands.compare import compare
from app.commands.sketch import sketch
from tests.faces import load_portrait, render_scene, save_image
from tests.recognition.sketch.drawings import save_pairs

BLANK_IMAGE = np.full((200, 200, 3), 255, np.uint8)


def invoke_command(command, *arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def dataset(tmp_path):
    """A directory with photos/ and sketches/ of two people."""
    return save_pairs(tmp_path / "pairs", 2)


def test_compare_prints_json_and_exits_with_0_for_different_people(dataset):
    result = invoke_command(compare, dataset / "photos/0.png", dataset / "photos/1.png", "--json")
    record = json.loads(result.stdout)
    assert result.exit_code == 0
    assert list(record) == ["score", "probability", "same"]
    assert record["same"] is False
    assert record["probability"] < 0.1


def test_compare_reports_unreadable_frame_and_continues(dataset, tmp_path):
    save_image(render_scene(("eileen", 320)), tmp_path / "frames" / "1.jpg")
    (tmp_path / "frames" / "2.jpg").touch()
    result = invoke_command(compare, tmp_path / "frames", dataset / "photos/0.png")
    assert result.stdout.startswith("Same person")
    assert result.exit_code == 1
    assert "2.jpg" in result.stderr


def test_sketch_prints_record_for_every_input_including_errors(dataset, tmp_path):
    blank_path = save_image(BLANK_IMAGE, dataset / "photos" / "wall.png")
    (dataset / "photos" / "broken.jpg").touch()
    inputs = (tmp_path / "missing.png", blank_path, dataset / "sketches")

    result = invoke_command(sketch, *inputs, "--gallery", dataset / "photos", "--top", 1, "--json")

    missing_record, blank_record, *records = map(json.loads, result.stdout.splitlines())
    assert "does not exist" in missing_record["error"]
    assert "--eyes" in blank_record["error"]
    for name, record in zip(("0.png", "1.png"), records, strict=True):
        assert record["source"] == str(dataset / "sketches" / name)
        assert [match["path"] for match in record["matches"]] == [str(dataset / "photos" / name)]
    assert result.exit_code == 1
    assert "wall.png" in result.stderr
    assert "broken.jpg" in result.stderr


def test_sketch_ranks_enrolled_people_with_disclaimer(recognizer, dataset, tmp_path):
    for person in ("eileen", "grace"):
        recognizer.enroll(person, load_portrait(person))
    heading, first, second = invoke_command(sketch, dataset / "sketches/1.png").stdout.splitlines()
    assert "names nobody" in heading
    assert first.endswith("grace")
    assert second.endswith("eileen")
    assert not (tmp_path / "cache").exists()


def test_eyes_option_requires_single_sketch(dataset, tmp_path):
    options = ("--gallery", dataset / "photos", "--eyes", 70, 90, 130, 90)
    blank_path = save_image(BLANK_IMAGE, tmp_path / "blank.png")
    assert invoke_command(sketch, blank_path, *options).exit_code == 0
    assert invoke_command(sketch, dataset / "sketches", *options).exit_code == 2


def test_evaluate_sketch_plots_rank_curve(dataset, tmp_path):
    report_path = tmp_path / "report.html"
    result = invoke_command(evaluate.sketch, dataset, "--json", "--report", report_path)
    assert json.loads(result.stdout)["rank_1"] == 1
    assert "against rank" in report_path.read_text()


def test_evaluate_clips_and_pairs_read_frame_directories(tmp_path):
    for person in ("eileen", "grace"):
        for clip in (0, 1):
            save_image(
                render_scene((person, 320, 1.2, 10 * clip)), tmp_path / person / str(clip) / "0.jpg"
            )
    (tmp_path / "splits.txt").write_text(
        "1,1,eileen/0,eileen/1,1\n"
        "1,2,eileen/0,grace/0,0\n"
        "2,1,grace/0,grace/1,1\n"
        "2,2,eileen/1,grace/1,0\n"
    )
    clips = json.loads(invoke_command(evaluate.clips, tmp_path, "--json").stdout)
    pairs = json.loads(invoke_command(evaluate.pairs, tmp_path, "--json").stdout)
    assert (clips["same_pairs_missed"], clips["stranger_pairs_called_same"]) == (0, 0)
    assert pairs["accuracy"] == 1


def test_importing_commands_does_not_import_numpy():
    code = (
        "import sys\n"
        "from app.commands import compare, evaluate, sketch\n"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
