import json

import pytest

from recognition.evaluation.datasets import list_sessions_by_person, read_frames
from recognition.media.video import read_video
from tests.faces import render_scene, save_image
from tests.media import write_media
from tests.recognition.evaluation.outputs import evaluate_with_outputs, filter_rows
from tests.voices import make_voice


def parse_rounded_json(output):
    return json.loads(output, parse_float=lambda text: round(float(text), 5))


@pytest.fixture
def video_dataset(tmp_path):
    directory = tmp_path / "videos"
    for person, day in (("grace", "day1"), ("grace", "day2"), ("eileen", "day1")):
        frames = [render_scene((person, 150 + 5 * index), size=(320, 320)) for index in range(4)]
        write_media(directory / person / day / "clip.mp4", frames)
    write_media(directory / "grace" / "day1" / "memo.mp4", sound=make_voice(0, seconds=1))
    return directory


@pytest.mark.parametrize("protocol", ["webcam", "days", "clips", "photos"])
def test_videos_and_extracted_frames_give_equal_metrics(run_cli, video_dataset, tmp_path, protocol):
    frame_dataset = tmp_path / "frames"
    for video_path in video_dataset.rglob("clip.mp4"):
        session_directory = frame_dataset / video_path.parent.relative_to(video_dataset)
        for index, frame in enumerate(read_video(video_path)):
            save_image(frame.image, session_directory / f"{index}.png")
    report_path = tmp_path / "report.html"
    status, output, _ = run_cli(
        "evaluate", protocol, video_dataset, "--json", "--report", report_path
    )
    _, expected_output, _ = run_cli("evaluate", protocol, frame_dataset, "--json")
    assert status == 0
    assert parse_rounded_json(output) == parse_rounded_json(expected_output)


def test_video_probe_row_has_frame_index(run_cli, video_dataset, tmp_path):
    _, rows, _ = evaluate_with_outputs(run_cli, tmp_path, "webcam", video_dataset)
    clip = str(video_dataset / "eileen" / "day1" / "clip.mp4")
    locations = [(row["file"], row["frame"]) for row in filter_rows(rows, truth="eileen")]
    assert locations == [(clip, "2"), (clip, "3")]


def test_frames_are_read_in_any_order_with_video_intervals(tmp_path):
    images = [render_scene() // 120 * level for level in (0, 60, 120, 180)]
    video_path = write_media(tmp_path / "a.mp4", images, times=[0, 0.04, 0.5, 2])
    frames = list(read_frames(video_path / str(index) for index in (0, 2, 3, 1)))
    assert [frame.image.mean() for frame in frames] == pytest.approx([0, 120, 180, 60], abs=3)
    assert [frame.seconds for frame in frames] == pytest.approx([0.1, 0.5, 1.5, 0.1])


def test_corrupt_video_is_reported_and_counts_as_missing_face(run_cli, video_dataset):
    (video_dataset / "eileen" / "day1" / "empty.mp4").touch()
    assert len(list_sessions_by_person(video_dataset)["eileen"]["day1"]) == 5
    status, output, errors = run_cli("evaluate", "webcam", video_dataset, "--json")
    assert status == 0
    assert json.loads(output)["faces_not_found"] == 1
    assert "empty.mp4" in errors
