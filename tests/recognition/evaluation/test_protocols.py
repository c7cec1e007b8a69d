"""The protocols on images, and the options that `minuteface evaluate` gives all protocols."""

import itertools
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest

from recognition.engines.model_pack import get_built_in_pack, save_pack
from recognition.evaluation import lfw
from recognition.faces.detection import FaceDetector
from recognition.fitting import linear
from recognition.fitting.datasets import LabeledImage
from tests.faces import render_scene, save_image
from tests.recognition.evaluation.outputs import (
    compute_accept_rates,
    compute_accuracy,
    evaluate_json,
    evaluate_with_outputs,
    filter_rows,
    read_rows,
)
from tests.synthetic import make_synthetic_photo
from tests.voices import write_voice

ZERO_FACE_WEIGHT = ("--weight", "face", 0)


def write_dataset(directory, sessions=("",)):
    """Write four frames per session for each of two people."""
    for person in ("eileen", "grace"):
        for session_index, session in enumerate(sessions):
            for index in range(4):
                frame = render_scene((person, 300 + 9 * index, 1.1 + session_index / 4, 3 * index))
                save_image(frame, directory / person / session / f"{index}.jpg")
    return directory


@pytest.fixture(scope="module")
def shared_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shared")
    write_dataset(directory / "dataset")
    return directory


@pytest.fixture
def dataset(shared_directory, monkeypatch):
    """A read-only dataset. Its tests share a cache, so that its faces are embedded once."""
    monkeypatch.setenv("MINUTEFACE_CACHE", str(shared_directory / "cache"))
    return shared_directory / "dataset"


def test_webcam_outputs_count_missing_face_as_false_reject(run_cli, tmp_path, data_directory):
    directory = write_dataset(tmp_path / "dataset", sessions=("day1", "<day2>"))
    blank_path = save_image(render_scene(), directory / "grace" / "day1" / "3.jpg")

    result, rows, plots = evaluate_with_outputs(run_cli, tmp_path, "webcam", directory, "--graphs")

    assert result["strangers_named"] == 0
    assert result["same_visit_named"] == 7 / 8
    assert result["other_days_named"] == 15 / 16
    assert result["stranger_probes"] == 32
    assert len(result["graphs"]) == 5
    assert "settings" not in result
    assert not data_directory.exists()

    assert plots == [
        "Table: graphs",
        "ROC: overall",
        "ROC: graphs",
        "Scores: default",
        "Reliability: default",
    ]
    assert "&lt;day2&gt;" in (tmp_path / "report.html").read_text()

    default_rows = filter_rows(rows, method="default")
    assert compute_accept_rates(default_rows, kind="same visit") == (7 / 8, None)
    assert compute_accept_rates(default_rows, kind="other day") == (15 / 16, None)
    assert compute_accept_rates(default_rows, kind="stranger") == (None, 0)
    (blank_row,) = filter_rows(default_rows, kind="same visit", score="")
    assert blank_row["file"] == str(blank_path)
    assert (blank_row["enrolled"], blank_row["enrolled_on"]) == ("grace", "day1")
    assert {row["method"] for row in filter_rows(rows, table="graphs")} == result["graphs"].keys()


def test_webcam_counts_second_session_of_a_day_as_same_day(run_cli, tmp_path):
    directory = write_dataset(tmp_path / "dataset", sessions=("day1", "day1b"))
    result = evaluate_json(run_cli, "webcam", directory, "--leave-one-out")
    assert result["same_visit_named"] == 1
    assert result["other_days_named"] is None
    assert result["calibration"]["refitted without the enrolled person"]["strangers_named"] == 0


def test_webcam_prints_percentages_without_json_option(run_cli, dataset):
    _, output, _ = run_cli("evaluate", "webcam", dataset)
    assert "100.00 %" in output


def test_photos_and_lfw_probe_rows_reproduce_metrics(run_cli, tmp_path):
    directory = write_dataset(tmp_path / "dataset")
    (directory / "eileen").rename(directory / "=Éileen")
    save_image(render_scene(), directory / "=Éileen" / "3.jpg")

    result, rows, plots = evaluate_with_outputs(run_cli, tmp_path, "photos", directory)
    assert (result["known_named"], result["strangers_named"]) == (0.5, 0)
    assert compute_accept_rates(rows, table="overall") == (0.5, 0)
    assert {row["truth"] for row in rows} == {"'=Éileen", ""}
    assert "ROC: album" in plots

    result, rows, plots = evaluate_with_outputs(run_cli, tmp_path, "lfw", directory)
    fold_accuracies = [compute_accuracy(filter_rows(rows, fold=fold)) for fold in "12"]
    assert np.mean(fold_accuracies) == pytest.approx(result["accuracy"])
    assert result["accuracy"] < 1
    assert len(rows) == result["pairs"]
    assert len(filter_rows(rows, answer="")) == result["pairs_without_face"]
    assert {"ROC: metrics", "Accuracy against fold"} <= {*plots}


def test_weight_option_applies_to_every_photos_table(run_cli, dataset):
    result = evaluate_json(run_cli, "photos", dataset, "--sizes", *ZERO_FACE_WEIGHT)
    rows = (result, result["album"]["judged together"], result["gallery_sizes"]["1 enrolled"])
    assert [row["known_named"] for row in rows] == [0, 0, 0]


def test_threshold_option_applies_to_every_webcam_table(run_cli, dataset):
    options = ("--leave-one-out", "--threshold", 1, "--weight", "face", 0.5)
    result = evaluate_json(run_cli, "webcam", dataset, *options)
    assert [row["same_visit_named"] for row in (result, *result["calibration"].values())] == [0, 0]
    assert result["settings"] == {"threshold": 1, "weights": {"face": 0.5}}


def test_stored_settings_are_neither_used_nor_changed(run_cli, dataset, recognizer):
    recognizer.configure(weights={"face": 0})
    expected_settings = recognizer.settings
    assert evaluate_json(run_cli, "photos", dataset, "--threshold", 0.96)["known_named"] == 1
    assert recognizer.settings == expected_settings


def test_engine_option_applies_to_one_run_and_is_reported(run_cli, dataset, tmp_path, recognizer):
    pack_path = tmp_path / "strict.npz"
    report_path = tmp_path / "report.html"
    save_pack(replace(get_built_in_pack().with_margin(9), name="Strict"), pack_path)
    expected_state = (recognizer.engine, recognizer.settings)

    result = evaluate_json(run_cli, "photos", dataset, "--engine", pack_path)
    assert (result["engine"], result["known_named"]) == ("Strict", 0)

    options = ("--engine", pack_path, "--weight", "age", 0, "--report", report_path)
    _, output, _ = run_cli("evaluate", "photos", dataset, *options)
    expected_heading = f"Set for this run: engine {pack_path}, age weight 0"
    assert expected_heading in output
    assert expected_heading in report_path.read_text("utf-8")
    assert (recognizer.engine, recognizer.settings) == expected_state


@pytest.mark.parametrize(
    "command_line",
    [
        *(f"{protocol} --threshold 0" for protocol in ("lfw", "clips", "pairs", "sketch")),
        "lfw --weight face 1",
        "sketch --engine pcanet",
        "voice --engine pcanet",
        "voice --detector mediapipe",
        "voice --weight face 1",
        "webcam --weight time 1",
        "stream --weight voice 1",
        "fusion --weight age 1",
    ],
)
def test_option_without_effect_is_usage_error(run_cli, tmp_path, command_line):
    protocol, option, *values = command_line.split()
    status, _, errors = run_cli("evaluate", protocol, tmp_path, option, *values)
    assert status == 2
    assert option in errors
    assert f"no effect on `{protocol}`" in errors


def test_threshold_out_of_range_fails_before_reading_dataset(run_cli, tmp_path):
    status, _, errors = run_cli("evaluate", "webcam", tmp_path, "--threshold", 2)
    assert status == 1
    assert "from 0 to 1" in errors


def test_second_run_uses_cache_unless_disabled(run_cli, tmp_path, monkeypatch):
    directory = write_dataset(tmp_path / "dataset")
    first = evaluate_json(run_cli, "photos", directory)
    assert (first["rank_1"], first["strangers_named"]) == (1, 0)

    monkeypatch.setattr(FaceDetector, "detect_faces", lambda *_: [])
    second = evaluate_json(run_cli, "photos", directory)
    assert second | {"album": 0} == pytest.approx(first | {"album": 0})
    assert evaluate_json(run_cli, "lfw", directory)["accuracy"] == 1
    assert evaluate_json(run_cli, "webcam", directory)["same_visit_named"] == 1
    assert evaluate_json(run_cli, "photos", directory, "--no-cache")["faces_not_found"] == 8


@pytest.mark.parametrize(
    "path_template",
    ["Personne0{0}/personne0{0}{1}46+0{2:+}.jpg", "0{0}/series{1}/46_tilt0_pan{2}.jpg"],
)
def test_pointing_reads_published_and_nested_layouts(run_cli, tmp_path, path_template):
    directory = tmp_path / "dataset"
    for number, person in enumerate(("eileen", "grace"), 1):
        for series, pan in itertools.product((1, 2), (-60, 0, 15)):
            frame = render_scene((person, 320, 1 + series / 5, pan / 5))
            save_image(frame, directory / path_template.format(number, series, pan))

    result, rows, plots = evaluate_with_outputs(run_cli, tmp_path, "pointing", directory)
    assert (result["known_named"], result["strangers_named"]) == (1, 0)
    assert result["stranger_probes"] == 4
    assert [row["known_named"] for row in result["stream"].values()] == [1]
    assert compute_accept_rates(rows, table="overall") == (1, 0)
    assert compute_accept_rates(rows, table="stream") == (1, 0)
    assert "ROC: stream" in plots

    without_face = evaluate_json(run_cli, "pointing", directory, *ZERO_FACE_WEIGHT)
    rows = (without_face, *without_face["stream"].values())
    assert [row["known_named"] for row in rows] == [0, 0]


def test_days_plays_sessions_as_streams(run_cli, tmp_path):
    directory = write_dataset(tmp_path / "dataset", sessions=("a", "b"))
    save_image(render_scene(), directory / "grace" / "b" / "3.jpg")

    result, rows, plots = evaluate_with_outputs(run_cli, tmp_path, "days", directory)
    expected = {"later_frames_named": 11 / 12, "strangers_named": 0}
    assert result["methods"]["one confirmation"] == expected
    for method, row in result["methods"].items():
        assert compute_accept_rates(rows, method=method) == tuple(row.values())
    assert plots[:3] == ["Table: methods", "ROC: methods", "Scores: online graph"]

    without_face = evaluate_json(run_cli, "days", directory, *ZERO_FACE_WEIGHT)["methods"]
    assert [row["later_frames_named"] for row in without_face.values()] == [0] * 4


def test_fold_accuracy_uses_threshold_of_other_folds_and_counts_nan_as_error():
    scores = np.array([0.1, 0.9, 0.6, 0.7, math.nan, 0.8])
    is_genuine = np.array([False, True] * 3)
    folds = np.arange(6) // 2
    assert lfw.compute_fold_accuracies(scores, is_genuine, folds) == [1.0, 0.5, 0.5]


def test_lfw_refits_each_fold_without_its_people(run_cli, synthetic_dataset, tmp_path, monkeypatch):
    directory = shutil.copytree(synthetic_dataset, tmp_path / "lfw")
    first_fold = ["P0 1 2", "P1 1 2", "P0 1 P1 1", "P1 3 P0 3"]
    second_fold = [line.replace("P", "P1") for line in first_fold]
    (directory / "pairs.txt").write_text("\r\n".join(["2\t2", *first_fold, *second_fold]))
    monkeypatch.setattr(
        linear, "VIEW_CONFIGS", [linear.ViewConfig((1.2, 1.1), (40, 40), 10, 24, 0, 1.0)]
    )
    training_people = []
    original = lfw.fit_projections

    def record_people(examples, *arguments):
        training_people.append({image.person for image in examples.images})
        return original(examples, *arguments)

    monkeypatch.setattr(lfw, "fit_projections", record_people)
    assert evaluate_json(run_cli, "lfw", directory, "--metric", "margin")["accuracy"] >= 0.75
    all_people = {f"P{index}" for index in range(48)}
    assert [all_people - people for people in training_people] == [{"P0", "P1"}, {"P10", "P11"}]


def test_lfw_pairs_are_read_in_spreadsheet_dialect(tmp_path):
    a1, a2, b1 = (
        save_image(render_scene(), tmp_path / f"{name}.jpg")
        for name in ("A/A_0001", "A/A_0002", "B/B_0001")
    )
    pairs_path = tmp_path / "pairs.txt"
    pairs_path.write_text("2;1;;\r\n" + "A;1;2;\r\nA;1;B;1\r\n" * 2)
    expected = [(a1, a2, 0), (a1, b1, 0), (a1, a2, 1), (a1, b1, 1)]
    assert lfw.read_pairs(pairs_path, tmp_path) == expected


def test_groups_use_only_held_out_images(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr("recognition.evaluation.photos._GROUP_DRAW_COUNT", 2)
    directory = tmp_path / "utk"
    names = [f"30_1_0_{20170000 + index}.jpg" for index in range(260)]
    held_out_names = [name for name in names if LabeledImage(None, name).is_held_out][:41]
    training_name = next(name for name in names if name not in held_out_names)
    for person, name in enumerate([*held_out_names, training_name]):
        save_image(make_synthetic_photo(person, 0), directory / name)

    result, rows, plots = evaluate_with_outputs(run_cli, tmp_path, "groups", directory)
    assert result["photos"] == 41
    assert list(result["groups"]) == ["female", "age 30-49", "White"]
    female = result["groups"]["female"]
    assert female["at_1_overall"] == pytest.approx(0.01, abs=0.01)
    rates = compute_accept_rates(rows, table="groups", method="female")
    assert rates == (None, female["strangers_named"])
    assert plots[:2] == ["Table: groups", "False names: groups"]

    zero_weights = (*ZERO_FACE_WEIGHT, "--weight", "gender", 0, "--weight", "age", 0)
    evaluate_json(run_cli, "groups", directory, *zero_weights, "--probes", tmp_path / "prior.csv")
    rows = filter_rows(read_rows(tmp_path / "prior.csv"), table="groups")
    assert len({row["score"] for row in rows}) == 1  # only the prior remains


@pytest.fixture
def fusion_dataset(tmp_path):
    """Images and audio files paired by stem. One development target has no image."""
    directory = tmp_path / "dataset"
    subsets = [  # name, speaker, sample count
        ("target_train", 0, 4),
        ("non_target_train", 1, 2),
        ("target_dev", 0, 2),
        ("non_target_dev", 2, 2),
    ]
    for subset_index, (name, speaker, sample_count) in enumerate(subsets):
        person = "grace" if speaker else "eileen"
        for index in range(sample_count):
            stem = directory / name / f"m{speaker}_0{index // 2}_{subset_index}{index}"
            image = render_scene((person, 40, 0.55 + index / 50, subset_index), size=(80, 80))
            save_image(image, stem.with_suffix(".png"))
            write_voice(stem.with_suffix(".wav"), speaker, 10 * subset_index + index)
    (directory / "target_dev" / "m0_00_20.png").unlink()
    return directory


def test_fusion_scores_samples_by_stem(run_cli, fusion_dataset, tmp_path):
    scores_path = tmp_path / "scores.txt"
    scoring = ("--score", fusion_dataset / "target_dev", "--output", scores_path)

    result, rows, plots = evaluate_with_outputs(
        run_cli, tmp_path, "fusion", fusion_dataset, *scoring
    )
    systems = result["systems"]
    assert len(systems) == 6
    assert (systems["face"]["cdet"], systems["network"]["cdet"]) == (0.25, 0)
    lines = [line.split() for line in scores_path.read_text().splitlines()]
    decisions = [(stem, decision) for stem, _, decision in lines]
    assert decisions == [("m0_00_20", "1"), ("m0_00_21", "1")]
    for system, row in systems.items():
        assert compute_accuracy(filter_rows(rows, method=system)) == row["accuracy"]
    assert plots[:3] == ["Table: systems", "ROC: systems", "Scores: network"]

    without_voice = evaluate_json(run_cli, "fusion", fusion_dataset, "--weight", "voice", 0)[
        "systems"
    ]
    assert without_voice["network"]["cdet"] == 0.25  # the target without an image is rejected

    strict = evaluate_json(run_cli, "fusion", fusion_dataset, "--threshold", 1, *scoring)["systems"]
    assert {(row["accuracy"], row["cdet"]) for row in strict.values()} == {(0.5, 0.5)}
    assert scores_path.read_text().split()[2::3] == ["0", "0"]
