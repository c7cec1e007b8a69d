"""Label propagation and the probability tables agree with what recognition computes."""

import math
from datetime import datetime

import numpy as np
import pytest

from recognition import CUE_NAMES, CategoricalCue, Cues, GaussianCue
from recognition.graph.online import OnlineGraph
from recognition.inspection import (
    Inspector,
    PipelineStage,
    RowKind,
    WhatIf,
    create_network_snapshot,
    create_pipeline_snapshot,
    explain_decision,
)
from recognition.inspection.graph_layout import compute_propagation
from tests.faces import (
    make_face,
    make_session_faces,
    make_similar_vector,
    make_unit_vector,
    render_scene,
)

FRIDAY = Cues(time=datetime(2027, 1, 8, 16, 0))


def get_tables(inspector):
    return create_network_snapshot(inspector.create_context()).tables


def get_row(table, kind):
    return next(row for row in table.rows if row.kind is kind)


def test_propagation_ends_at_the_score_that_recognition_solves(recognizer):
    vector = make_unit_vector(1)
    recognizer.enroll("Ada", make_session_faces(vector, 4))
    recognizer.enroll("Bo", make_session_faces(make_unit_vector(2), 4, seed=50))
    labels = recognizer.get_gallery().labels
    graph = OnlineGraph(labels)
    step_counts = []
    # The face drifts away from Ada, so recent faces come to lie between it and her samples.
    for seconds, cosine in enumerate(np.linspace(0.95, 0.05, 13)):
        face = make_face(make_similar_vector(vector, make_unit_vector(3), cosine))
        nodes = graph.attach(face.node)
        solution = graph.solve(nodes)
        propagation = compute_propagation(solution, 0, labels.ids[0])
        people, flows, to_unknown = solution.compute_flows(0)
        to_person = flows[people == 0].sum()
        expected = to_person / (to_person + to_unknown)
        assert propagation.values[-1, -1] == pytest.approx(expected, abs=2e-3)
        assert propagation.coverage[-1] == pytest.approx(1, abs=1e-3)
        step_counts.append(len(propagation.steps))
        graph.add(nodes, seconds)
    assert max(step_counts) > 4


@pytest.mark.parametrize("preset", ["default", "patterned-online"])
def test_every_cue_has_a_table_of_probabilities(inspected_recognizer, preset):
    recognizer = inspected_recognizer
    recognizer.add_cue(CategoricalCue("room", [f"room {number}" for number in range(30)]))
    recognizer.add_cue(GaussianCue("tilt", low=-2.5, high=2.5, sigma=0.3, unit="rad"))
    recognizer.enroll("Bo", render_scene(("grace", 320)))
    recognizer.configure(preset=preset)
    inspector = Inspector(recognizer)
    cues = Cues(custom={"room": "room 27", "tilt": -1.2})
    inspector.add(recognizer.process(render_scene(("eileen", 320)), 0.0, cues))
    tables = get_tables(inspector)
    assert list(tables) == ["prior", *CUE_NAMES, "time by day", "room", "tilt"]
    for table in tables.values():
        assert len(table.column_labels) <= 10
        for row in table.rows:
            assert len(row.values) == len(table.column_labels)
            assert row.values.sum() == pytest.approx(1)
    for name, expected_label in (("room", "room 27"), ("tilt", "-2 to -1.1")):
        evidence = get_row(tables[name], RowKind.EVIDENCE)
        assert tables[name].column_labels[evidence.values.argmax()] == expected_label
    contributions = inspector.get_selected_face().candidates[0].contributions
    prior = tables["prior"].rows[0].values
    assert math.log(prior[0] / prior[-1]) == pytest.approx(contributions["prior"])
    person_row, *_, unknown_row, evidence_row = tables["gender"].rows
    ratio = (person_row.values @ evidence_row.values) / (unknown_row.values @ evidence_row.values)
    assert math.log(ratio) == pytest.approx(contributions["gender"]) == person_row.log_odds


def test_table_shows_the_change_by_the_last_confirmation(inspected_recognizer, populated_inspector):
    recognizer = inspected_recognizer
    inspector = populated_inspector
    image = render_scene(("eileen", 320))
    original_table = get_tables(inspector)["time by day"]
    assert RowKind.CHANGE not in {row.kind for row in original_table.rows}
    recognizer.confirm(recognizer.process(image, 2.0, FRIDAY).faces[0])
    inspector.add(recognizer.process(image, 2.1, FRIDAY))
    hourly_table = get_tables(inspector)["time"]
    hourly_changes = get_row(hourly_table, RowKind.CHANGE).values
    assert hourly_table.title.endswith("on Friday")
    assert hourly_table.column_labels[hourly_changes.argmax()] == "15–18"
    table = get_tables(inspector)["time by day"]
    previous_values = get_row(table, RowKind.PREVIOUS).values
    changes = get_row(table, RowKind.CHANGE).values
    assert previous_values == pytest.approx(original_table.rows[0].values)
    assert previous_values + changes == pytest.approx(table.rows[0].values)
    assert table.column_labels[changes.argmax()] == "Fri"
    assert table.column_labels[changes.argmin()] == "Tue"
    assert "which saw Fri 16:00" in table.note
    recognizer.undo()
    inspector.add(recognizer.process(image, 2.2, FRIDAY))
    assert RowKind.CHANGE not in {row.kind for row in get_tables(inspector)["time"].rows}


def test_captions_say_why_the_two_percentages_differ(populated_inspector):
    populated_inspector.what_if = WhatIf(values={f"weight_{name}": 0.0 for name in CUE_NAMES})
    captions = create_pipeline_snapshot(populated_inspector.create_context()).captions
    assert "By the face alone, =1+1 has >99%" in captions[PipelineStage.GRAPH]
    assert "With the prior and all cues, =1+1 has 33%" in captions[PipelineStage.POSTERIOR]


def test_twins_differ_in_their_tables_and_in_the_explanation(recognizer):
    image = render_scene(("eileen", 320))
    faces = recognizer.look(image)
    recognizer.enroll("Short", faces, height=160)
    recognizer.enroll("Tall", faces, height=188)
    recognizer.configure(threshold=0.7)
    recognizer.confirm(recognizer.judge(faces, Cues(height=180))[0], "Tall")
    inspector = Inspector(recognizer)
    inspector.add(recognizer.process(image, 0.0, Cues(height=161)))
    table = get_tables(inspector)["height"]
    assert [row.label for row in table.rows[:5]] == ["Short", "Tall", "before", "change", "unknown"]
    assert table.column_labels[table.rows[1].values.argmax()] == "180–189"
    assert table.column_labels[table.rows[0].values.argmax()] in ("150–159", "160–169")
    text = explain_decision(inspector.create_context()).text
    assert text == "The face fits both Short and Tall, and the height decides for Short."
