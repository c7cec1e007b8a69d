"""Replaying recordings from the command line, the API and the inspector."""

import io
import json
import shutil
from concurrent.futures import Future
from pathlib import Path

import pytest

from recognition import Recognizer, Recorder, replay
from recognition.inspection import (
    Inspector,
    Recording,
    WhatIf,
    compare_scenarios,
    compute_history,
)
from recognition.media.video import Frame
from tests.faces import load_portrait, render_scene, save_image, save_video

RELEASED_DIRECTORY = Path(__file__).parents[2] / "released"
FRAMES = [
    render_scene(("eileen", 160 + 4 * index, 1.3, 3 * index), ("grace", 480, 1.0, -index))
    for index in range(8)
]


def parse_json_lines(output):
    """Rounds floats, because pyAgrum sums in no fixed order and the last digits vary."""
    return [
        json.loads(line, parse_float=lambda text: round(float(text), 8))
        for line in output.splitlines()
    ]


def list_scores(lines):
    return [face["candidates"][0]["score"] for line in lines for face in line["faces"]]


def list_names(lines):
    return [[face["name"] for face in line["faces"]] for line in lines]


@pytest.fixture
def enrolled_recognizer(recognizer):
    images = [render_scene(("eileen", 320, 1.3, 0)), render_scene(("eileen", 320, 0.8, 9))]
    recognizer.enroll("Ada", images)
    return recognizer


@pytest.fixture
def run_json(run_cli):
    """A function that runs a command with `--json`, and returns its parsed lines."""
    return lambda *arguments: parse_json_lines(run_cli(*arguments, "--json")[1])


@pytest.mark.parametrize("mode", ["video", "photos", "--sequence", "--together"])
def test_replay_equals_live_run(enrolled_recognizer, run_json, tmp_path, mode):
    for index, frame in enumerate(FRAMES[:4]):
        save_image(frame, tmp_path / "photos" / f"{index}.png")
    source = save_video(FRAMES, tmp_path / "a.avi") if mode == "video" else tmp_path / "photos"
    options = ["--at", "2027-01-05T09:40", *([mode] if mode.startswith("--") else [])]
    live = run_json("identify", source, *options, "--record", tmp_path / "run")
    recording_path = tmp_path / "run.minuteface-recording"
    assert run_json("replay", recording_path) == live
    assert list_names(live) == [["Ada", None]] * len(live)

    # Imported people get new ids, so every face is rescored.
    enrolled_recognizer.export_people(tmp_path / "people.zip")
    with Recognizer.temporary() as other_recognizer:
        other_recognizer.import_people(tmp_path / "people.zip")
        replayed = [result.to_json() for result in replay(recording_path, other_recognizer)]
    assert list_scores(replayed) == pytest.approx(list_scores(live), abs=1e-3)
    assert list_names(replayed) == list_names(live)


def test_replay_options_match_live_run_and_are_not_stored(
    enrolled_recognizer, run_cli, run_json, tmp_path
):
    video_path = save_video(FRAMES, tmp_path / "a.avi")
    recording_path = tmp_path / "a.minuteface-recording"
    run_cli("identify", video_path, "--record", recording_path)

    options = ["--weight", "face", "0.1", "--threshold", "0.6"]
    live = run_json("identify", video_path, *options)
    replayed = run_json("replay", recording_path, *options)
    assert list_scores(replayed) == pytest.approx(list_scores(live), abs=0.01)
    assert max(list_scores(live)) < 4

    options = ["--engine", RELEASED_DIRECTORY / "trained.npz", "--threshold", "0.9"]
    live = run_json("identify", video_path, *options)
    replayed = run_json("replay", recording_path, *options)
    assert list_scores(replayed) == pytest.approx(list_scores(live), abs=1)
    assert list_names(replayed) == list_names(live)
    default_scores = list_scores(run_json("replay", recording_path))
    assert list_scores(live) != pytest.approx(default_scores, abs=1)

    assert enrolled_recognizer.settings.weights == {}
    assert enrolled_recognizer.engine == "PCANet"
    assert enrolled_recognizer.undo() == "enrollment of Ada"


def test_json_holds_time_cues_and_contributions(enrolled_recognizer, run_json, tmp_path):
    video_path = save_video(FRAMES[:2], tmp_path / "a.avi")
    _, line = run_json("identify", "--source", video_path, "--at", "2027-01-05T09:40")
    face = line["faces"][0]
    assert line["seconds"] == pytest.approx(0.1)
    assert face["cues"]["time"] == "2027-01-05T09:40:00"
    candidate = face["candidates"][0]
    assert set(candidate["contributions"]) == {"prior", "face", "gender", "age", "time"}
    assert sum(candidate["contributions"].values()) == pytest.approx(candidate["score"])


def test_interrupted_camera_run_saves_its_recording(
    enrolled_recognizer, run_cli, run_json, tmp_path, monkeypatch
):
    def iter_frames(*_):
        yield from (Frame(frame, 500 + index / 10) for index, frame in enumerate(FRAMES[:3]))
        raise KeyboardInterrupt

    monkeypatch.setattr("recognition.stream.live_input.iter_valid_frames", iter_frames)
    status, output, _ = run_cli("identify", "--source", 0, "--json", "--record", tmp_path / "cam")
    live = parse_json_lines(output)
    assert status == 0
    assert [line["seconds"] for line in live] == pytest.approx([0, 0.1, 0.2])
    assert run_json("replay", tmp_path / "cam.minuteface-recording") == live


def test_recording_started_mid_stream_replays_with_same_scores(enrolled_recognizer, tmp_path):
    recorder = Recorder(enrolled_recognizer)
    results = [enrolled_recognizer.process(frame, index / 10) for index, frame in enumerate(FRAMES)]
    for result in results[5:]:
        recorder.add(result)
    replayed = replay(recorder.save(tmp_path / "end"), enrolled_recognizer)
    expected = [result.faces[0].candidates for result in results[5:]]
    assert [result.faces[0].candidates for result in replayed] == expected


def test_recording_replays_under_the_name_that_it_was_given(
    enrolled_recognizer, run_cli, run_json, tmp_path
):
    save_image(FRAMES[0], tmp_path / "take" / "a.png")
    run_cli("identify", tmp_path / "take", "--record", tmp_path / "take", "--anonymous")
    assert list_names(run_json("replay", tmp_path / "take")) == [["Ada", None]]
    assert Recording(tmp_path / "take")[0].faces[0].name == "Person 1"


def test_declining_to_replace_a_recording_keeps_it(run_cli, monkeypatch, tmp_path):
    photo_path = save_image(FRAMES[0], tmp_path / "a.png")
    run_cli("identify", photo_path, "--record", tmp_path / "take")
    monkeypatch.setattr("app.commands.console.is_interactive", lambda: True)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    status, _, errors = run_cli("identify", photo_path, photo_path, "--record", tmp_path / "take")
    assert status != 0
    assert "take.minuteface-recording exists" in errors
    assert len(Recording(tmp_path / "take")) == 1


def test_format_1_recording_loads_and_replays(recognizer, data_directory):
    recording_path = RELEASED_DIRECTORY / "minute.minuteface-recording"
    records = Recording(recording_path)
    captions = [[face.caption for face in record.faces] for record in records]
    assert captions == [["Eileen >99%", "unknown"]] * 3
    data_directory.mkdir()
    shutil.copy(RELEASED_DIRECTORY / "gallery.sqlite", data_directory)
    recognizer.rename("Eileen", "Ada")
    replayed = replay(recording_path, recognizer)
    assert [[face.name for face in result.faces] for result in replayed] == [["Ada", None]] * 3


def test_saved_and_reidentified_results_are_not_mixed(enrolled_recognizer, tmp_path):
    recorder = Recorder(enrolled_recognizer)
    inspector = Inspector(enrolled_recognizer)
    for index, frame in enumerate(FRAMES[:4]):
        if index == 2:
            enrolled_recognizer.enroll("Bo", load_portrait("grace"))
        recorder.add(enrolled_recognizer.process(frame, index / 10))
    records = Recording(recorder.save(tmp_path / "a"))
    inspector.open(records)
    edits = compute_history(inspector.create_context()).edits
    assert edits == ((pytest.approx(-0.1), "enrollment of Bo"),)

    executor = ManualExecutor()
    inspector.submit_task = executor.submit
    inspector.should_reidentify = True
    assert not inspector.is_reidentified
    executor.run_tasks()
    assert [record.faces[1].name for record in inspector.timeline.records] == ["Bo"] * 4
    inspector.should_reidentify = False
    names = [record.faces[1].name for record in inspector.timeline.records]
    assert names == [None, None, "Bo", "Bo"]


def test_neutral_what_if_gives_same_curves(populated_inspector):
    populated_inspector.what_if = WhatIf({"threshold": 0.95}, excluded_sample_ids=frozenset([-1]))
    populated_inspector.track = 2
    history = compute_history(populated_inspector.create_context())
    for curve in history.curves:
        assert curve.hypothetical_probabilities == pytest.approx(curve.probabilities, rel=1e-9)
    assert history.changed_times == []


def test_excluding_mislabeled_sample_removes_false_accepts(enrolled_recognizer):
    impostor_face = enrolled_recognizer.identify(load_portrait("grace")).faces[0]
    enrolled_recognizer.confirm(impostor_face, "Ada", force=True)
    original_people = enrolled_recognizer.people()
    inspector = Inspector(enrolled_recognizer)
    frames = [render_scene(), render_scene(("grace", 320)), render_scene(("grace", 330))]
    for index, frame in enumerate(frames):
        inspector.add(enrolled_recognizer.process(frame, index))
    inspector.set_ground_truth(None)
    samples = compare_scenarios(inspector.create_context()).samples
    (mislabeled_id,) = (sample.id for sample in samples if "learnt" in sample.description)
    inspector.what_if = WhatIf(excluded_sample_ids=frozenset([mislabeled_id]))
    actual, hypothetical = compare_scenarios(inspector.create_context()).error_counts
    assert actual.format_rates() == ("–", "2 of 2 (100%)")
    assert hypothetical.format_rates() == ("–", "0 of 2 (0%)")
    inspector.seek_error(1)
    assert inspector.index == 1
    assert enrolled_recognizer.people() == original_people


class ManualExecutor:
    """Queues tasks until `run_tasks` is called."""

    def __init__(self):
        self.tasks = []

    def submit(self, task):
        self.tasks.append((task, Future()))
        return self.tasks[-1][1]

    def run_tasks(self):
        while self.tasks:
            task, future = self.tasks.pop(0)
            if future.set_running_or_notify_cancel():
                future.set_result(task())


def test_background_what_if_drops_stale_results_and_catches_up(enrolled_recognizer):
    executor = ManualExecutor()
    inspector = Inspector(enrolled_recognizer)
    inspector.submit_task = executor.submit
    synchronous_inspector = Inspector(enrolled_recognizer)

    def add_frames(indices):
        for index in indices:
            result = enrolled_recognizer.process(render_scene(("eileen", 320)), index / 10)
            inspector.add(result)
            synchronous_inspector.add(result)

    add_frames(range(2))
    previous_what_if = WhatIf({"threshold": 0.5})
    stale_what_if = WhatIf(excluded_sample_ids=frozenset([-1]))
    what_if = WhatIf(engine=enrolled_recognizer.engine)
    for selected_what_if in (previous_what_if, stale_what_if, what_if):
        inspector.what_if = selected_what_if
        assert inspector.create_context().scenario.what_if == previous_what_if
    assert [future.cancelled() for _, future in executor.tasks] == [True, False]
    add_frames(range(2, 14))
    executor.run_tasks()
    assert inspector.create_context().scenario.what_if == previous_what_if  # 12 frames behind
    executor.run_tasks()
    context = inspector.create_context()
    assert context.scenario.what_if == what_if
    synchronous_inspector.what_if = what_if
    expected_scores = synchronous_inspector.create_context().face.face_scores
    assert context.face.face_scores == pytest.approx(expected_scores)


def test_face_of_past_frame_can_be_rejected(inspected_recognizer, populated_inspector):
    populated_inspector.cursor = 0
    inspected_recognizer.reject(populated_inspector.restore_selected_face())
    result = inspected_recognizer.identify(render_scene(("eileen", 160, 1.3, 0)))
    assert result.faces[0].name is None


def test_result_from_before_an_edit_is_rescored(enrolled_recognizer, tmp_path):
    recorder = Recorder(enrolled_recognizer)
    outdated_result = enrolled_recognizer.process(FRAMES[0], 0)
    enrolled_recognizer.enroll("Bo", load_portrait("grace"))
    recorder.add(outdated_result)
    (replayed,) = replay(recorder.save(tmp_path / "a"), enrolled_recognizer)
    assert [face.name for face in replayed.faces] == ["Ada", "Bo"]
