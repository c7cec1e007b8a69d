"""Declaring, storing, validating and learning a host program's own cues."""

import json
import re
import runpy
from math import log
from pathlib import Path

import numpy as np
import pyagrum
import pytest

from recognition import CategoricalCue, Cues, GaussianCue, InputError, Recognizer, Recorder, replay
from tests.faces import get_analyzed_face, render_scene, save_image

BADGE = CategoricalCue("badge", ["red", "blue"])
WEIGHT = GaussianCue("weight_kg", low=30, high=150, sigma=4)
ROOT = Path(__file__).parents[2]
EXAMPLE_PATH = ROOT / "examples" / "clothing_color.py"


def make_cues(**values):
    return Cues(custom=values)


def identify(recognizer, **values):
    return recognizer.judge([get_analyzed_face()], make_cues(**values))[0]


@pytest.fixture
def twins(recognizer):
    """A recognizer in which Ada and Bo have one face, and differ in their custom cues."""
    recognizer.add_cue(BADGE)
    recognizer.add_cue(WEIGHT)
    recognizer.enroll("Ada", get_analyzed_face(), cues=make_cues(badge="red", weight_kg=55))
    recognizer.enroll("Bo", get_analyzed_face(), cues=lambda _: make_cues(badge="blue"))
    return recognizer


@pytest.mark.parametrize("online_learning", [True, False])
def test_stored_cue_separates_twins_after_reopening(twins, data_directory, online_learning):
    with Recognizer(data_directory, online_learning=online_learning) as reopened:
        values = [None, "red", "blue", {"red": 0.001}, np.array([1, 0], np.float32)]
        names = [identify(reopened, badge=value).name for value in values]
    assert names == [None, "Ada", "Bo", "Bo", "Ada"]


def test_function_gives_each_face_its_own_cues(twins):
    frame = render_scene(("eileen", 160), ("eileen", 480))

    def read_badge(face):
        return make_cues(badge="red" if face.box.left < 320 else "blue")

    for result in (twins.identify(frame, read_badge), twins.process(frame, cues=read_badge)):
        faces = sorted(result.faces, key=lambda face: face.box.left)
        assert [face.name for face in faces] == ["Ada", "Bo"]


def test_watch_gives_frame_cues_each_image_in_channel_order(twins, data_directory, tmp_path):
    (tmp_path / "frames").mkdir()
    for index, color in enumerate([(255, 0, 0), (0, 0, 255)]):
        frame = render_scene(("eileen", 320)).copy()
        frame[:20, :20] = color
        save_image(frame, tmp_path / "frames" / f"{index}.png")

    def read_badge(image, face):
        blue, _, red = image[5, 5]
        return make_cues(badge="red" if red > blue else "blue")

    with Recognizer(data_directory, channel_order="bgr") as recognizer:
        results = recognizer.watch(tmp_path / "frames", Cues(height=170), frame_cues=read_badge)
        faces = [result.faces[0] for result in results]
    assert [(face.name, face.cues.height) for face in faces] == [("Ada", 170), ("Bo", 170)]


def test_confirmation_teaches_cue(twins):
    def get_contribution():
        candidates = identify(twins, weight_kg=np.float32(90)).candidates
        return next(item for item in candidates if item.name == "Bo").contributions["weight_kg"]

    assert get_contribution() == pytest.approx(0)  # Bo has no value yet
    twins.confirm(identify(twins, badge="blue", weight_kg=np.float32(91)))
    assert get_contribution() > 0.5


def test_cue_never_names_stranger_nor_rejects_clear_face(recognizer):
    recognizer.add_cue(GaussianCue("weight_kg", low=30, high=150, sigma=1, weight=2))
    recognizer.enroll("Ada", get_analyzed_face(), cues=make_cues(weight_kg=55))
    assert recognizer.judge([get_analyzed_face("grace")], make_cues(weight_kg=55))[0].name is None
    face = identify(recognizer, weight_kg=140)
    assert face.name == "Ada"
    assert face.candidates[0].contributions["weight_kg"] == pytest.approx(log(0.03))


def test_numeric_cue_resolves_fractions_of_its_unit(recognizer):
    recognizer.add_cue(GaussianCue("stride", low=0.4, high=1.1, sigma=0.03, unit="m"))
    for name, stride in (("Ada", 0.6), ("Bo", 0.8)):
        recognizer.enroll(name, get_analyzed_face(), cues=make_cues(stride=stride))
    assert [identify(recognizer, stride=stride).name for stride in (0.61, 0.79)] == ["Ada", "Bo"]


@pytest.mark.parametrize(
    "values",
    [
        {"badge": "green"},
        {"badge": 1},
        {"badge": {"red": 0.9, "blue": 0.9}},
        {"badge": {"red": 0, "blue": 0}},
        {"badge": [1.0]},
        {"badge": np.array(1.0)},
        {"weight_kg": float("nan")},
        {"weight_kg": "60"},
        {"weight_kg": 151},
        {"undeclared": "red"},
        {"height": 170},
    ],
)
def test_invalid_value_raises_before_any_write(recognizer, values):
    recognizer.add_cue(BADGE)
    recognizer.add_cue(WEIGHT)
    with pytest.raises(InputError, match=next(iter(values))):
        recognizer.enroll("Ada", get_analyzed_face(), cues=make_cues(**values))
    assert recognizer.people() == []
    with pytest.raises(InputError, match=next(iter(values))):
        identify(recognizer, **values)


@pytest.mark.parametrize(
    "create_cue",
    [
        lambda: CategoricalCue("height", ["low", "high"]),
        lambda: CategoricalCue("two words", ["a", "b"]),
        lambda: CategoricalCue("badge", "red"),
        lambda: CategoricalCue("badge", ["red", "red"]),
        lambda: CategoricalCue("badge", [1, 2]),
        lambda: CategoricalCue("badge", ["a", "b"], weight=3),
        lambda: CategoricalCue("badge", ["a", "b"], outlier_fraction=0),
        lambda: GaussianCue("mass", low=5, high=1, sigma=1),
        lambda: GaussianCue("mass", low=0, high=1e6, sigma=1),
        lambda: "badge",
    ],
)
def test_invalid_declaration_raises_and_stores_nothing(recognizer, data_directory, create_cue):
    with pytest.raises(InputError):
        recognizer.add_cue(create_cue())
    assert not (data_directory / "gallery.sqlite").exists()


def test_repeated_declaration_is_no_edit(twins):
    twins.add_cue(BADGE)
    assert twins.undo() == "enrollment of Bo"


def test_new_declaration_ignores_but_keeps_values_that_it_disallows(twins):
    twins.add_cue(CategoricalCue("badge", ["red", "green"]))
    assert identify(twins, badge="green").candidates[0].contributions["badge"] == pytest.approx(0)
    twins.undo()
    assert identify(twins, badge="blue").name == "Bo"


def test_removed_cue_is_ignored_in_replay(twins, tmp_path):
    recorder = Recorder(twins)
    recorder.add(twins.process(render_scene(("eileen", 320)), 0.0, make_cues(badge="blue")))
    path = recorder.save(tmp_path / "frame")
    assert [result.faces[0].name for result in replay(path, twins)] == ["Bo"]
    twins.configure(weights={"badge": 0.5})
    twins.remove_cue("badge")
    assert [result.faces[0].name for result in replay(path, twins)] == [None]


def test_import_brings_declarations_even_without_settings(twins, tmp_path):
    twins.configure(weights={"badge": 0})
    twins.export_people(tmp_path / "people.zip")
    with Recognizer.temporary() as other:
        other.import_people(tmp_path / "people.zip", settings=False)
        assert identify(other, badge="blue").name == "Bo"
        other.undo()
        assert other.settings.custom_cues == {}


def test_network_export_has_custom_nodes(twins, tmp_path):
    twins.add_cue(GaussianCue("tilt", low=-1, high=1, sigma=0.2))
    twins.export_network(tmp_path / "network.bif")
    network = pyagrum.loadBN(str(tmp_path / "network.bif"))
    assert network.variable("badge").labels() == ("red", "blue")
    assert network.variable("tilt").domainSize() == 21
    assert network.cpt("badge").toarray()[1, 0] > 0.95


def test_weight_option_takes_custom_cue(twins, run_cli, tmp_path):
    assert "badge 0.5, weight_kg 1" in run_cli("settings", "--weight", "badge", 0.5)[1]
    status, _, error = run_cli("settings", "--weight", "bdage", 0.5)
    assert status == 2
    assert "no cue 'bdage'" in error
    recorder = Recorder(twins)
    recorder.add(twins.process(render_scene(("eileen", 320)), 0.0, make_cues(badge="blue")))
    output = run_cli("replay", recorder.save(tmp_path / "frame"), "--json", "--weight", "badge", 1)
    (face,) = json.loads(output[1])["faces"]
    assert (face["name"], face["cues"]["badge"]) == ("Bo", "blue")


def test_documented_example_runs_unmodified(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_image(render_scene(("eileen", 320)), tmp_path / "ada" / "1.jpg")
    save_image(render_scene(("eileen", 160), ("grace", 480)), tmp_path / "party.jpg")
    page = (ROOT / "docs" / "cues.md").read_text("utf-8")
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), namespace)
    with namespace["recognizer"] as recognizer:
        assert recognizer.people()[0].encounters[-1].cues.custom["weight_kg"] == 61.5
    assert sorted(capsys.readouterr().out.splitlines())[0].startswith("Ada 0.2")


def test_clothing_example_separates_one_face_by_color(tmp_path, monkeypatch, capsys):
    paths = []
    for color in ((200, 50, 40), (40, 70, 180)):
        frame = render_scene(("eileen", 320))
        frame[get_analyzed_face().box.bottom + 20 :] = color
        paths.append(str(save_image(frame, tmp_path / f"{color[0]}.png")))
    monkeypatch.setattr("sys.argv", ["example", f"Ada={paths[0]}", f"Bo={paths[1]}", *paths])
    runpy.run_path(str(EXAMPLE_PATH))
    first_line, second_line = capsys.readouterr().out.splitlines()
    assert ": Ada 9" in first_line
    assert ": Bo 9" in second_line
    assert len(EXAMPLE_PATH.read_text("utf-8").splitlines()) <= 40
