"""The protocols on clips and sketches."""

import itertools
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from recognition.engines.model_pack import get_built_in_pack
from recognition.errors import InputError
from recognition.evaluation.clips import evaluate_clips, evaluate_pairs, read_splits
from recognition.evaluation.datasets import DatasetReader
from recognition.evaluation.plots import create_plots
from recognition.evaluation.report import write_probes, write_report
from recognition.evaluation.sketch import compute_rank, evaluate_sketch
from recognition.media.cache import FeatureCache
from recognition.progress import ignore_progress
from tests.faces import make_session_faces, make_similar_vector, make_unit_vector, save_image
from tests.recognition.evaluation.outputs import compute_accuracy, filter_rows, read_rows
from tests.recognition.sketch.drawings import save_pairs

SPLITS_HEADER = "split number, pair number, first name, second name, is same\n"


@pytest.fixture
def reader():
    return DatasetReader(get_built_in_pack(), "mediapipe", FeatureCache(), ignore_progress)


def create_fake_reader(directory, embedding_by_clip):
    """Create empty frames for each PERSON/CLIP, and a reader that returns synthetic faces."""
    face_by_path = {}
    for clip_index, (clip, embedding) in enumerate(embedding_by_clip.items()):
        (directory / clip).mkdir(parents=True)
        seed = 1000 + 3 * clip_index
        faces = [None] * 3 if embedding is None else make_session_faces(embedding, 3, seed=seed)
        for index, face in enumerate(faces):
            path = directory / clip / f"{index}.jpg"
            path.touch()
            face_by_path[path] = face
    return SimpleNamespace(
        model_pack=get_built_in_pack(),
        progress=ignore_progress,
        read_faces=lambda paths: {path: face_by_path[path] for path in paths},
    )


def write_splits(directory, person_count):
    """Write folds of two people, with a genuine and an impostor pair for each person."""
    rows = []
    for person, is_genuine in itertools.product(range(person_count), (0, 1)):
        other_person = person if is_genuine else person ^ 1
        rows.append(f"{person // 2 + 1}, 1, {person}/0, {other_person}/1, {is_genuine}\n")
    (directory / "splits.txt").write_text(SPLITS_HEADER + "".join(rows))


def write_outputs(result, directory):
    """Write both output files, assert that each plot is labeled, and return rows and titles."""
    write_probes(result, directory / "probes.csv")
    write_report(result, ["title"], directory / "report.html")
    report_html = (directory / "report.html").read_text()
    titles = []
    for figure in create_plots(result):
        axes = figure.axes[0]
        assert axes.get_xlabel()
        assert axes.get_ylabel()
        assert figure.legends[0].texts
        assert axes.get_title() in report_html
        titles.append(axes.get_title())
    return read_rows(directory / "probes.csv"), titles


def test_clips_count_false_rejects_false_accepts_and_missing_faces(tmp_path):
    ada = make_unit_vector(1)
    bo = make_unit_vector(2)
    embeddings = {"ada/1": ada, "ada/2": ada, "bo/1": bo, "bo/2": None, "twin/1": bo}
    reader = create_fake_reader(tmp_path, embeddings)

    result = evaluate_clips(tmp_path, reader, group_size=None, frame_count=2)

    assert result.metrics == {
        "clips": 5,
        "clips_without_face": 1,
        "same_pairs": 2,
        "same_pairs_missed": 1,
        "stranger_pairs": 8,
        "stranger_pairs_called_same": 1,
    }
    assert list(result.tables["methods"]) == ["key frames", "random frames", "mean of all"]
    assert all(7 / 16 <= row["area_under_roc"] <= 0.5 for row in result.tables["methods"].values())
    rows, plots = write_outputs(result, tmp_path)
    compare_rows = filter_rows(rows, method="compare")
    assert Counter((row["truth"], row["answer"]) for row in compare_rows) == {
        ("same", "same"): 1,
        ("same", ""): 1,
        ("different", "same"): 1,
        ("different", "different"): 4,
        ("different", ""): 3,
    }
    assert len(filter_rows(rows, table="methods", answer="")) == 30
    assert plots[:4] == ["Table: methods", "ROC: overall", "ROC: methods", "Scores: compare"]


def test_clips_raise_without_genuine_pair(tmp_path):
    reader = create_fake_reader(tmp_path, {"ada": make_unit_vector(1), "bo": make_unit_vector(2)})
    with pytest.raises(InputError, match="--group"):
        evaluate_clips(tmp_path, reader, group_size=None, frame_count=9)


def test_group_size_splits_images_into_clips(tmp_path):
    reader = create_fake_reader(tmp_path, {"ada": make_unit_vector(1), "bo": make_unit_vector(2)})
    metrics = evaluate_clips(tmp_path, reader, group_size=1, frame_count=9).metrics
    assert (metrics["same_pairs"], metrics["stranger_pairs"]) == (6, 9)


@pytest.fixture
def two_fold_reader(tmp_path):
    """Four people with two clips each. The last clip has no face."""
    embeddings = {
        f"{person}/{clip}": make_unit_vector(person) for person in range(4) for clip in (0, 1)
    }
    write_splits(tmp_path, person_count=4)
    return create_fake_reader(tmp_path / "frame_images_DB", embeddings | {"3/1": None})


def test_pair_without_face_counts_as_error(tmp_path, two_fold_reader):
    result = evaluate_pairs(tmp_path, two_fold_reader, "cosine")
    rows, plots = write_outputs(result, tmp_path)
    assert compute_accuracy(rows) == result.metrics["accuracy"] <= 0.75
    assert len(filter_rows(rows, fold="2", answer="")) == result.metrics["pairs_without_face"] == 2
    assert plots == ["ROC: overall", "Scores: cosine", "Accuracy against fold"]


def test_ldml_raises_with_too_few_training_people(tmp_path, two_fold_reader):
    with pytest.raises(InputError, match="LDML needs"):
        evaluate_pairs(tmp_path, two_fold_reader, "ldml")


def test_ldml_suppresses_lighting_component_that_dominates_cosine(tmp_path):
    basis = np.array([make_unit_vector(seed) for seed in range(12)])
    identities = np.random.default_rng(0).normal(size=(20, 12)) @ basis
    embeddings = {}
    for person, clip in itertools.product(range(20), (0, 1)):
        lighting = make_unit_vector(50) * (-1) ** (person + clip)  # equal within each impostor pair
        embeddings[f"{person}/{clip}"] = make_similar_vector(lighting, identities[person], 0.7)
    reader = create_fake_reader(tmp_path, embeddings)
    write_splits(tmp_path, person_count=20)
    assert evaluate_pairs(tmp_path, reader, "cosine").metrics["accuracy"] < 0.6
    assert evaluate_pairs(tmp_path, reader, "ldml").metrics["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("1, 1, a/0, a/0\n", "Line 2"),
        ("1, 1, a/0, b/0, 0\n", "not a directory"),
        ("1, 1, a/0, a/0, 1\n", "two folds"),
    ],
)
def test_invalid_splits_file_raises_with_cause(tmp_path, row, expected_message):
    (tmp_path / "a" / "0").mkdir(parents=True)
    (tmp_path / "splits.txt").write_text(SPLITS_HEADER + row)
    with pytest.raises(InputError, match=expected_message):
        read_splits(tmp_path / "splits.txt", tmp_path)


@pytest.mark.parametrize(
    "row_template", ["{};1;a/0;b/0;0;;", "{}\t1\ta/0\tb/0\t0", '"{}",1,"a/0"," b/0",0.0']
)
def test_splits_are_read_in_spreadsheet_dialects(tmp_path, row_template):
    clips = [tmp_path / name / "0" for name in "ab"]
    for clip in clips:
        clip.mkdir(parents=True)
    splits_path = tmp_path / "splits.txt"
    splits_path.write_text(SPLITS_HEADER + "\r\n".join(map(row_template.format, (1, 2))))
    assert read_splits(splits_path, tmp_path) == [(1, *clips, False), (2, *clips, False)]


def test_tied_scores_get_worst_rank():
    assert [compute_rank(np.array([0.9, 0.5, 0.5]), index) for index in range(3)] == [1, 3, 3]


def test_sketch_without_face_is_error_at_every_rank(tmp_path, reader):
    directory = save_pairs(tmp_path / "pairs", 3)
    save_image(np.full((99, 99, 3), 255, np.uint8), directory / "sketches" / "2.png")
    (directory / "photos" / "2.png").write_bytes(b"")
    distractor_directory = save_pairs(tmp_path / "distractors", 4) / "photos"
    for name in ("0.png", "1.png"):
        (distractor_directory / name).unlink()

    result = evaluate_sketch(directory, reader, None, distractor_directory, reframe=True)

    metrics = result.metrics
    rows, plots = write_outputs(result, tmp_path)
    assert [row["rank"] for row in rows] == ["1", "1", ""]
    assert compute_accuracy(rows) == metrics["rank_1"]
    assert plots == ["Scores: sketches", "Share found against rank"]
    assert metrics["rank_1"] == metrics["rank_50"] == pytest.approx(2 / 3)
    assert (metrics["photos"], metrics["pairs_without_face"]) == (4, 1)
    assert len(reader.read_errors) == 1


def test_cuhk_sketches_reach_minimum_rank_1_rate(research_data, reader):
    metrics = evaluate_sketch(research_data / "cuhk-sketches", reader, None).metrics
    assert metrics["sketches"] == 100
    assert metrics["rank_1"] >= 0.98
