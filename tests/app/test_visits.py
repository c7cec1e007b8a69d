import csv
import json
import runpy
from pathlib import Path

import pytest

from tests.faces import render_scene, save_image, save_video

GREETER_PATH = Path(__file__).parents[2] / "examples" / "greeter.py"


def render_visits(*people):
    """Return nine frames of each of `people`, all in the same position."""
    return [render_scene((person, 160), size=(320, 320)) for person in people for _ in range(9)]


@pytest.fixture
def video_path(tmp_path):
    return save_video(render_visits("grace", "eileen", "grace"), tmp_path / "door.avi")


def test_events_are_printed_and_logged_only_on_request(run_cli, recognizer, video_path, tmp_path):
    name = '=1+1,"Ada"'
    recognizer.enroll(name, render_scene(("eileen", 320)))
    status, stdout, _ = run_cli("identify", video_path, "--events", "--json")
    events = [json.loads(line) for line in stdout.splitlines()]
    assert status == 0
    assert [(event["event"], event["visit"], event.get("visitor")) for event in events] == [
        (kind, visit, visitor)
        for visit, visitor in [(1, 1), (2, None), (3, 1)]
        for kind in ("arrival", "departure")
    ]
    assert events[3] == {
        "event": "departure",
        "visit": 2,
        "name": name,
        "probability": pytest.approx(1, abs=0.05),
        "seconds": 1.7,
        "duration_seconds": 0.8,
        "source": str(video_path),
    }
    status, stdout, stderr = run_cli("visits", "--json")
    assert (status, stdout) == (0, "[]\n")
    assert "settings --log-visits" in stderr

    run_cli("settings", "--log-visits")
    run_cli("identify", video_path)
    stdout = run_cli("identify", video_path, "--events", "--at", "2026-03-02T10:30")[1]
    assert stdout.splitlines()[1] == f"{video_path} 0.8 s: Visitor 1 left after 1 s"
    assert "1 visit by enrolled people, and 2 by unknown people." in run_cli("visits")[1]
    assert json.loads(run_cli("visits", "--json", "--csv", tmp_path / "log.csv")[1])[1] == {
        "name": name,
        "arrival": "2026-03-02T10:30:00",
        "departure": "2026-03-02T10:30:01",
        "duration_seconds": 0.8,
    }
    with open(tmp_path / "log.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["", f"'{name}", ""]
    assert run_cli("visits", "--clear")[0] == 2
    assert run_cli("visits", "--clear", "--yes")[1] == "Erased 3 visits.\n"
    assert run_cli("visits", "--json")[1] == "[]\n"


def test_directory_is_one_stream_whose_end_is_a_departure(run_cli, tmp_path):
    for index, frame in enumerate(render_visits("grace")):
        save_image(frame, tmp_path / "frames" / f"{index}.png")
    status, stdout, stderr = run_cli(
        "identify", tmp_path / "frames", tmp_path / "missing.avi", "--events", "--json"
    )
    arrival, error, departure = map(json.loads, stdout.splitlines())
    assert (status, arrival["event"], departure["event"]) == (1, "arrival", "departure")
    assert departure["source"] == str(tmp_path / "frames" / "8.png")
    assert error["error"] in stderr
    assert run_cli("identify", tmp_path / "frames", "--events", "--together")[0] == 2


def test_greeter_meets_asks_and_learns(video_path, recognizer, monkeypatch, capsys):
    answers = ["", "Ada"]
    monkeypatch.setattr("builtins.input", lambda _: answers.pop(0))
    monkeypatch.setattr("sys.argv", ["greeter.py", str(video_path)])
    runpy.run_path(str(GREETER_PATH), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "Goodbye, Visitor 1.",
        "Nice to meet you, Ada.",
        "Hello, Ada!",
        "Goodbye, Ada.",
        "Welcome back, Visitor 1.",
        "Goodbye, Visitor 1.",
    ]
    assert recognizer.identify(render_scene(("eileen", 320))).faces[0].name == "Ada"
    assert len(GREETER_PATH.read_text("utf-8").splitlines()) <= 40


def test_greeter_adds_no_stranger_to_a_taken_name(recognizer, tmp_path, monkeypatch, capsys):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    path = save_video(render_visits("grace"), tmp_path / "door.avi")
    monkeypatch.setattr("builtins.input", lambda _: "Ada")
    runpy.run_path(str(GREETER_PATH))["main"](str(path))
    assert "I know another Ada" in capsys.readouterr().out
    assert len(recognizer.people()[0].samples) == 1
