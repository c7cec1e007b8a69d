"""Sweeps, and `evaluate recording`."""

import csv
import json
from dataclasses import replace

import pytest

from recognition import Recorder, get_tunable, list_tunables, replay
from recognition.inspection import (
    Footage,
    Identity,
    Recording,
    WhatIf,
    count_errors,
    get_tunable_values,
    sweep_parameter,
)
from tests.faces import render_scene


@pytest.fixture
def recording_path(recognizer, tmp_path):
    """Four frames of Ada and of an unknown face, both labeled."""
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    with Recorder(recognizer, tmp_path / "take") as recorder:
        for index in range(4):
            image = render_scene(("eileen", 160, 1.3, 4 * index), ("grace", 480, 1.0, 0))
            result = recognizer.process(image, index / 10)
            recorder.add(result)
        recorder.set_ground_truth(result.faces[0], "Ada")
        recorder.set_ground_truth(result.faces[1], None)
    return recorder.path


def test_every_sweep_has_valid_values_and_the_default(recognizer):
    defaults = get_tunable_values(recognizer.settings)
    for tunable in list_tunables():
        values = tunable.list_values(20, [defaults[tunable.name]])
        assert defaults[tunable.name] in list(map(tunable.validate, values))
        assert len(values) == 2 if tunable.value_type is bool else 15 <= len(values) <= 21


def test_command_counts_errors_over_many_files(recognizer, recording_path, run_cli, tmp_path):
    recognizer.rename("Ada", "Ada L.")  # the labels follow
    arguments = ("evaluate", "recording", recording_path, tmp_path / "take", "--json")
    status, output, errors = run_cli(*arguments)
    result = json.loads(output)
    assert (status, errors, len(result.pop("recordings"))) == (0, "", 2)
    assert result == {"faces": 16, "known_faces": 8, "misses": 0, "false_names": 0}
    assert json.loads(run_cli(*arguments, "--set", "min_size", 152)[1])["misses"] == 8
    status, output, errors = run_cli("evaluate", "recording", tmp_path / "none", recording_path)
    assert (status, "cannot be read" in errors, "0 of 4 (0%)" in output) == (1, True, True)
    for options in (["--sweep", "nothing"], ["--set", "neighbors", "-1"], ["--every-frame"]):
        assert run_cli(*arguments, *options)[0] == 2


def test_command_refuses_an_unlabeled_recording(recording_path, run_cli):
    with Recording(recording_path) as recording:
        for key in recording.ground_truth:
            recording.set_ground_truth(key, None)
    status, output, errors = run_cli("evaluate", "recording", recording_path)
    assert (status, output, "has no ground truth" in errors) == (1, "", True)


def test_sweep_agrees_with_replay_at_every_value(recognizer, recording_path, run_cli, tmp_path):
    recognizer.configure(weights={"face": 0.05})
    options = ("--sweep", "weight_face", "--json", "--csv", tmp_path / "sweep")
    result = json.loads(run_cli("evaluate", "recording", recording_path, *options)[1])
    assert (result["current"], result["best"], len(result["points"])) == (0.05, 1, 21)
    assert {point["misses"] for point in result["points"]} >= {0, 4}
    for point in result["points"]:
        recognizer.configure(weights={"face": point["value"]})
        names = [frame.faces[0].name for frame in replay(recording_path, recognizer)]
        assert point["misses"] == names.count(None)
    rows = list(csv.DictReader((tmp_path / "sweep.csv").read_text("utf-8-sig").splitlines()))
    assert [float(row["value"]) for row in rows] == [point["value"] for point in result["points"]]
    assert {row["truth"] for row in rows} == {"(a stranger), Ada"}


def test_best_value_prefers_misses_to_false_names(recognizer, recording_path):
    recording = Recording(recording_path)
    # A look-alike: in a quarter of the frames, Ada's face is labeled as unknown.
    records = [*recording[:3], replace(recording[3], scene_index=1)]
    labels = {**recording.ground_truth, (1, 1): Identity(None)}
    tunable = get_tunable("min_size", list_tunables())
    sweep = sweep_parameter([Footage(records, labels)], recognizer, tunable)
    assert sweep.points[0].errors.format_rates() == ("0 of 3 (0%)", "1 of 7 (14%)")
    assert sweep.best.errors.format_rates() == ("3 of 3 (100%)", "0 of 7 (0%)")


def test_graph_sweep_samples_a_long_stream(recognizer, recording_path):
    recording = Recording(recording_path)
    first = recording[0]
    records = [replace(first, seconds=i / 10, stream_seconds=i / 10) for i in range(180)]
    footage = Footage(records, recording.ground_truth)
    tunable = get_tunable("support_nodes", list_tunables())
    sweep = sweep_parameter([footage], recognizer, tunable)
    assert (sweep.is_sampled, sweep.best.errors.genuine_count) == (True, 60)
    sweep = sweep_parameter([footage], recognizer, tunable, every_frame=True)
    assert not sweep.is_sampled
    assert [sweep.best.errors] == count_errors(footage, recognizer, [WhatIf()])
