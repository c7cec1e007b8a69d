"""A cue that is only declared reaches the network, every file and every panel."""

import csv
from math import log

import pytest

from recognition import (
    CategoricalCue,
    Cues,
    GaussianCue,
    InputError,
    Recognizer,
    Settings,
    format_cues,
)
from recognition.inspection import (
    Inspector,
    Recording,
    WhatIf,
    create_network_snapshot,
    explain_decision,
    export_csv,
    save_recording,
)
from tests.faces import render_scene
from widgets.panels.what_if import WhatIfView
from widgets.theme import PersonColors

BADGE = CategoricalCue("badge", ["red", "blue"])
MASS = GaussianCue("mass", low=30, high=150, sigma=4, unit="kg")
CUES = Cues(custom={"badge": "red", "mass": 60.0})


@pytest.fixture(scope="module")
def enrolled_recognizer():
    with Recognizer.temporary() as recognizer:
        recognizer.add_cue(BADGE)
        recognizer.add_cue(MASS)
        recognizer.enroll("Ada", render_scene(("eileen", 320)), cues=CUES)
        yield recognizer


@pytest.fixture
def inspector(enrolled_recognizer):
    inspector = Inspector(enrolled_recognizer)
    enrolled_recognizer.new_stream()
    inspector.add(enrolled_recognizer.process(render_scene(("eileen", 320)), 0.0, CUES))
    return inspector


def test_json_holds_declared_cues(inspector):
    face = inspector.get_selected_face().to_json()
    assert face["cues"].items() >= CUES.custom.items()
    # The unknown row is the mean of Ada's and the uniform row, and 3 % of hers is that row.
    own = 0.99**2 + 0.01**2
    expected = log(0.97 * own / ((own + 0.5) / 2) + 0.03)
    assert face["candidates"][0]["contributions"]["badge"] == pytest.approx(expected)
    assert face["candidates"][0]["contributions"]["mass"] > 0.5


def test_panels_show_declared_cues(inspector):
    context = inspector.create_context()
    assert [step[:2] for step in explain_decision(context).steps[-2:]] == [
        ("badge", "red"),
        ("mass", "60 kg"),
    ]
    assert [node.chart.axis_labels for node in create_network_snapshot(context).nodes[-2:]] == [
        ("red", "blue"),
        ("30", "150 kg"),
    ]


def test_value_without_declaration_is_formatted_with_its_name():
    cues = Cues(custom={"badge": {"red": 0.2, "blue": 0.8}, "mass": 60.0})
    assert format_cues(cues) == {"badge": "badge blue", "mass": "mass 60"}


def test_recording_keeps_declared_cues(inspector, tmp_path):
    (record,) = Recording(save_recording(list(inspector.timeline.records), tmp_path / "frame"))
    assert record.faces[0].to_json() == inspector.get_selected_face().to_json()


def test_csv_has_declared_cues(inspector, tmp_path):
    path = export_csv(list(inspector.timeline.records), tmp_path / "frame")
    (row,) = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert float(row["badge"]) == inspector.get_selected_face().candidates[0].contributions["badge"]


def test_override_changes_declared_cue(inspector):
    inspector.what_if = WhatIf(cues=Cues(custom={"badge": "blue"}))
    assert inspector.create_context().best_candidate.contributions["badge"] < -0.5


def test_what_if_view_edits_declared_cues(qtbot):
    view = WhatIfView(PersonColors())
    qtbot.addWidget(view)
    view.show_settings(Settings().with_cue(BADGE).with_cue(MASS))
    view.cue_rows["badge"].editor.setCurrentText("blue")
    for name in ("badge", "mass", "gender"):
        view.cue_rows[name].override_box.setChecked(True)
    assert view.what_if.cues == Cues(female=0.5, custom={"badge": "blue", "mass": 90.0})
    view.set_value("weight_mass", 0.5)
    assert view.what_if.values == {"weight_mass": 0.5}
    view.show_settings(Settings().with_cue(MASS))
    assert "badge" not in view.cue_rows and not view.what_if


@pytest.mark.parametrize("custom", [{"badge": "green"}, {"badge": {"red": 2.0}}, {"mass": 500.0}])
def test_value_outside_declaration_raises(enrolled_recognizer, custom):
    with pytest.raises(InputError, match=f"The {next(iter(custom))} must be"):
        enrolled_recognizer.identify(render_scene(("eileen", 320)), Cues(custom=custom))
