import csv
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import weibull_min

from recognition.engines.model_pack import get_built_in_pack
from recognition.errors import InputError
from recognition.evaluation.datasets import DatasetReader
from recognition.evaluation.evm import fit_weibull, predict_incrementally
from recognition.evaluation.long_term import evaluate_stream
from recognition.evaluation.long_term_dataset import read_encounters, read_naoqi_predictions
from recognition.evaluation.long_term_scoring import score_stream
from recognition.evaluation.metrics import CurveAxes
from recognition.media.cache import FeatureCache
from recognition.progress import ignore_progress
from tests.faces import render_scene, save_image
from tests.recognition.evaluation.outputs import (
    compute_accept_rates,
    evaluate_json,
    evaluate_with_outputs,
)


@pytest.fixture
def reader():
    return DatasetReader(get_built_in_pack(), "mediapipe", FeatureCache(), ignore_progress)


@pytest.fixture
def stream_directory(tmp_path):
    """Two users with five encounters each. NAOqi has two true accepts and one false accept."""
    directory = tmp_path / "stream"
    directory.mkdir()
    info_rows = ["N,id,image,height,time,R"]
    naoqi_rows = ["I,F,G,A,H,T"]
    for index in range(10):
        user = index % 2 + 1
        visit = index // 2 + 1
        frame = render_scene((("eileen", "grace")[user - 1], 320, 1 + visit / 10, visit))
        save_image(frame, tmp_path / "images" / f"{user}_{visit}.jpg")
        cues = f"\"[{140 + 20 * user}.5, 0.08]\",\"['10:05:00', '{user}']\""
        info_rows.append(f"{index + 1},{user},{user}_{visit}.jpg,{cues},{int(visit == 1)}")
        prediction = {1: 1, 2: 1, 3: 2, 4: 2}.get(index, 0)
        naoqi_rows.append(f"0,{prediction},F,1,1,1")
        if visit == 1:
            naoqi_rows.append(f"{user},{user},F,1,1,1")
    user_rows = ["id,name,gender,age,height", "1,E,Female,40,160", "2,G,Female,75,180"]
    for name, rows in (("info", info_rows), ("simplifiedData", naoqi_rows), ("db", user_rows)):
        (directory / f"{name}.csv").write_text("\n".join(rows))
    return directory


def test_last_fifth_of_encounters_has_learning_off(stream_directory):
    encounters = read_encounters(stream_directory)
    assert [encounter.is_learning for encounter in encounters] == [True] * 8 + [False] * 2


def test_stream_command_reports_every_method(run_cli, stream_directory, data_directory, tmp_path):
    result, rows, plots = evaluate_with_outputs(run_cli, tmp_path, "stream", stream_directory)
    methods = result["methods"]
    networks = ["face", "soft", "mmibn", "mmibn-online"]
    assert list(methods) == ["naoqi", *networks, "evm-face", "evm-soft", "evm-all", "default"]
    assert not data_directory.exists()
    naoqi = methods["naoqi"]
    assert (naoqi["dir"], naoqi["far"], naoqi["loss"]) == pytest.approx((0.25, 0.5, 0.725))
    assert methods["face"]["loss"] == methods["mmibn"]["loss"] == 0
    assert methods["soft"]["dir"] == 1
    assert result["default_loss"] == methods["default"]["loss"]
    assert result["cues"]["all cues"]["dir"] == methods["default"]["dir"]
    for method, row in methods.items():
        assert compute_accept_rates(rows, method=method) == (row["dir"], row["far"])
    assert {"Table: phases", "ROC: methods", "Loss against people met"} <= {*plots}

    without_face = evaluate_json(run_cli, "stream", stream_directory, "--weight", "face", 0)[
        "methods"
    ]
    changed = [name for name in methods if without_face[name]["dir"] != methods[name]["dir"]]
    assert changed == ["default"]


def test_cue_table_credits_cue_that_separates_one_face(stream_directory, reader):
    images = stream_directory.parent / "images"
    for visit in range(1, 6):
        shutil.copy(images / f"1_{visit}.jpg", images / f"2_{visit}.jpg")
    heights = stream_directory / "info.csv"
    heights.write_text(heights.read_text().replace("180.5", "199.5"))
    result = evaluate_stream(stream_directory, reader)
    cues = result.tables["cues"]
    assert cues["face alone"]["dir"] < cues["face and height"]["dir"]
    assert cues["face alone"]["misses_removed"] == 0
    assert result.metrics["misses_removed_by_cues"] > 0.5


def test_stream_scores_equal_recognizer_scores(stream_directory, reader, recognizer):
    encounters = read_encounters(stream_directory)
    stream = score_stream(encounters, reader)
    faces = reader.read_faces(encounter.image_path for encounter in encounters)
    for row, encounter in enumerate(encounters):
        (face,) = recognizer.judge([faces[encounter.image_path]], encounter.cues)
        gallery = recognizer.get_gallery()
        expected = {gallery.get_name(person): score for person, score in face.face_scores.items()}
        assert stream.observations[row].face_scores == pytest.approx(expected, abs=1e-3)
        assert stream.observations[row].cues == face.cues
        all_scores = [gallery.labels.score_person(person, face.node) for person in gallery.members]
        assert stream.face_scores[row, : len(all_scores)] == pytest.approx(all_scores, abs=1e-3)
        if encounter.is_first:
            recognizer.enroll(encounter.user, face)
        elif encounter.is_learning:
            recognizer.confirm(face, encounter.user, force=True)


@pytest.mark.parametrize("preset", ["default", "patterned-online"])
def test_replayed_dir_equals_recognizer_dir(stream_directory, reader, recognizer, preset):
    recognizer.configure(preset=preset)
    is_identified = []
    for encounter in read_encounters(stream_directory):
        (face,) = recognizer.judge(recognizer.look(encounter.image_path), encounter.cues)
        if encounter.is_first:
            details = encounter.details
            age = encounter.cues.time.year - details.birth_year
            recognizer.enroll(
                encounter.user, face, gender=details.gender, age=age, height=details.height
            )
            continue
        is_identified.append(face.name == encounter.user)
        if encounter.is_learning:
            recognizer.confirm(face, encounter.user, force=True)

    methods = evaluate_stream(stream_directory, reader, preset).tables["methods"]
    assert methods[f"preset-{preset}"]["dir"] == np.mean(is_identified) > 0
    assert methods["default"]["loss"] == 0
    assert methods["default"]["dir_at_far_5"] == 1


def test_loss_curve_starts_after_first_returning_user(stream_directory, reader):
    result = evaluate_stream(stream_directory, reader)
    assert result.curves[CurveAxes("Loss", "people met")]["face"] == ([2], [0])


def test_tables_are_read_in_spreadsheet_dialect(stream_directory):
    expected_encounters = read_encounters(stream_directory)
    expected_predictions = read_naoqi_predictions(stream_directory, expected_encounters)
    for path in stream_directory.glob("*.csv"):
        header, *rows = csv.reader(path.read_text().splitlines())
        header = [name.swapcase() for name in header]
        rows = [[f"{cell},00" if cell.isdecimal() else cell for cell in row] for row in rows]
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows([["Title"], [], header, *rows, ["", ""]])
    assert read_encounters(stream_directory) == expected_encounters
    assert read_naoqi_predictions(stream_directory, expected_encounters) == expected_predictions


def test_malformed_row_error_names_row_and_value(stream_directory):
    (stream_directory / "db.csv").write_text("id,gender,age,height\n1,Female,forty,160")
    with pytest.raises(InputError, match=r"Row 1 of .*db\.csv.*forty"):
        read_encounters(stream_directory)


def test_unknown_user_error_names_id(stream_directory):
    (stream_directory / "db.csv").write_text("id,gender,age,height\n1,Female,40,160")
    with pytest.raises(InputError, match=r"info\.csv.*id=2.*db\.csv has no such id"):
        read_encounters(stream_directory)


@given(st.integers(0, 999))
def test_weibull_fit_matches_scipy(seed):
    values = np.random.default_rng(seed).uniform(0.05, 0.5, 5)
    shape, _, scale = weibull_min.fit(values, floc=0)
    assert np.concatenate(fit_weibull(values[None])) == pytest.approx([shape, scale], rel=1e-2)


def test_evm_includes_near_points_and_rejects_far_points():
    rng = np.random.default_rng(0)
    basis = np.eye(5)
    labels = np.arange(12) % 3
    points = basis[labels] + rng.normal(0, 0.05, (12, 5))
    probes = basis[[1, 4, 1]]
    best, probabilities = predict_incrementally(points, labels, probes, np.array([12, 12, 4]))
    assert best[0] == 1
    assert probabilities[0] > 0.99
    assert probabilities[1] < 0.01
    assert best[2] == -1  # the first point has only two neighbors of other labels so far
