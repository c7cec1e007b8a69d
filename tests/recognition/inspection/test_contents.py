"""The content of each panel, for actual and hypothetical settings."""

import math
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from recognition import EdgeKind
from recognition.inspection import (
    WhatIf,
    compare_scenarios,
    compute_feature_maps,
    compute_graph_layout,
    compute_history,
    create_network_snapshot,
    explain_decision,
    find_often_missed_person,
    list_posterior,
)
from recognition.inspection.explanations import format_explanation
from recognition.people import Cues, Details, Encounter, Person
from tests.faces import render_scene


@pytest.fixture
def recognizer(inspected_recognizer):
    return inspected_recognizer


@pytest.fixture
def inspector(populated_inspector):
    return populated_inspector


def add_frame_with_duplicate_face(recognizer, inspector):
    inspector.add(recognizer.process(render_scene(("eileen", 170), ("eileen", 480)), 5.0))


def assert_total_is_posterior_log_odds(explanation):
    odds = explanation.best.probability / explanation.alternative.probability
    assert explanation.total_log_odds == pytest.approx(math.log(odds))


@pytest.mark.parametrize(
    ("track", "expected_text"), [(1, "fits =1+1 well"), (2, "does not fit =1+1")]
)
def test_waterfall_sums_to_posterior_log_odds(inspector, track, expected_text):
    inspector.track = track
    explanation = explain_decision(inspector.create_context())
    steps = explanation.steps
    assert [step.cue for step in steps] == ["prior", "face", "gender", "age", "time"]
    assert [step.start for step in steps] == [0, *(step.end for step in steps[:-1])]
    assert_total_is_posterior_log_odds(explanation)
    assert expected_text in explanation.text


def test_alternative_is_runner_up_if_more_probable_than_unknown(recognizer, inspector):
    recognizer.enroll("Twin", render_scene(("eileen", 320, 1.1, 4)))
    inspector.add(recognizer.process(render_scene(("eileen", 170)), 1.0))
    explanation = explain_decision(inspector.create_context())
    assert {explanation.best.name, explanation.alternative.name} == {"=1+1", "Twin"}
    assert_total_is_posterior_log_odds(explanation)


def test_explanation_mentions_darker_lighting(recognizer, inspector):
    inspector.add(recognizer.process(render_scene(("eileen", 170)) // 3, 1.0))
    inspector.what_if = WhatIf(face_score=0.5)
    text = format_explanation(inspector.create_context())
    assert "=1+1 weakly; the light is much darker than at enrollment" in text


def test_explanation_mentions_name_taken_by_duplicate_face(recognizer, inspector):
    add_frame_with_duplicate_face(recognizer, inspector)
    inspector.track = next(face.track for face in inspector.record.faces if not face.name)
    assert "a name is given only once" in format_explanation(inspector.create_context())


def test_what_if_changes_posterior_and_history_without_storing(recognizer, inspector):
    original_settings = recognizer.settings
    assert compute_history(inspector.create_context()).curves[0].probabilities.min() > 0.99
    inspector.what_if = WhatIf({f"weight_{cue}": 0 for cue in ("face", "gender", "age", "time")})
    context = inspector.create_context()
    assert [entry.probability for entry in list_posterior(context)] == pytest.approx([1 / 3, 2 / 3])
    curve = compute_history(context).curves[0]
    assert curve.hypothetical_probabilities == pytest.approx(1 / 3)
    assert curve.probabilities.min() > 0.99
    comparison = compare_scenarios(context)
    assert comparison.actual_caption == "=1+1 >99%"
    assert comparison.hypothetical_caption == "unknown (=1+1 33%)"
    assert comparison.changed_count == 10
    assert recognizer.settings == original_settings


def test_what_if_equals_recognizer_with_same_settings(recognizer, inspector):
    face = inspector.restore_selected_face()
    cues = Cues(age=70, female=0.1)
    weights = {"face": 0.1, "age": 1.0}
    inspector.what_if = WhatIf({"weight_face": 0.1, "weight_age": 1.0, "threshold": 0.6}, cues)
    hypothetical_face = inspector.create_context().face
    recognizer.configure(weights=weights, threshold=0.6)
    evidence = replace(face.belief.evidence, cues=cues.merge_with_defaults(face.cues))
    (expected,) = recognizer.get_gallery().network.decide([evidence])
    assert hypothetical_face.unknown == pytest.approx(expected.posterior[0])
    assert hypothetical_face.person == expected.person


@pytest.mark.parametrize("preset", ["default", "patterned-online"])
def test_neutral_what_if_equals_live_result_for_duplicate_face(recognizer, inspector, preset):
    for _ in range(4):  # past the warm-up
        recognizer.confirm(inspector.restore_selected_face(), "=1+1", force=True)
    recognizer.configure(preset=preset)
    add_frame_with_duplicate_face(recognizer, inspector)
    assert sorted(face.status for face in inspector.record.faces) == ["known", "unknown"]
    inspector.what_if = WhatIf({"threshold": recognizer.settings.get_parameters().threshold})
    for live_face in inspector.record.faces:
        inspector.track = live_face.track
        face = inspector.create_context().face
        assert face is not live_face
        assert (face.status, face.person) == (live_face.status, live_face.person)
        assert face.unknown == pytest.approx(live_face.unknown)
        assert face.candidates[0].score == pytest.approx(live_face.candidates[0].score)


def test_what_if_passes_a_name_on_when_its_face_no_longer_fits(recognizer, inspector):
    add_frame_with_duplicate_face(recognizer, inspector)
    unnamed, named = sorted(inspector.record.faces, key=lambda face: face.status == "known")
    inspector.track = named.track
    inspector.what_if = WhatIf(face_score=-9)
    outcomes = inspector.create_context().hypothetical_outcomes[-1]
    person_by_track = {outcome.track: outcome.identity.person_id for outcome in outcomes}
    assert person_by_track == {named.track: None, unnamed.track: named.person}


def test_network_snapshot_holds_learned_week(recognizer, inspector):
    network = create_network_snapshot(inspector.create_context())
    node_by_cue = {node.cue: node for node in network.nodes}
    assert np.unravel_index(network.week_likelihood.argmax(), (7, 48)) == (1, 19)
    assert divmod(network.slot_index, 48) == (1, 19)
    assert list(node_by_cue) == ["face", "gender", "age", "time"]  # without voice and height
    assert node_by_cue["time"].chart.evidence.argmax() == network.slot_index
    assert network.threshold == recognizer.settings.get_parameters().threshold
    assert network.criterion_value > network.threshold


def test_graph_layout_separates_genuine_face_from_impostor(recognizer, inspector):
    genuine = compute_graph_layout(inspector.create_context())
    inspector.track = 2
    impostor = compute_graph_layout(inspector.create_context())
    assert len(genuine.positions[EdgeKind.SAMPLE]) == len(recognizer.people()[0].face_samples)
    assert genuine.positions[EdgeKind.TEMPLATE][0] == pytest.approx([1, 0], abs=1e-4)
    assert genuine.face_position[0] > 0.8 > genuine.positions[EdgeKind.NEGATIVE][:, 0].max()
    assert impostor.face_position[0] < 0.5
    assert genuine.similarity[-1, :-1].min() > impostor.similarity[-1, :-1].max()


def test_agreement_map_sums_to_cosine(recognizer, inspector):
    gallery = recognizer.get_gallery()
    (member,) = gallery.members.values()
    engine = gallery.model_pack.engine
    for track in (1, 2):
        inspector.track = track
        context = inspector.create_context()
        crop = context.restored_face.crop
        cosine = engine.embed_crop(crop).embedding @ member.centroid
        agreement = engine.get_pcanet_view().compute_agreement(crop, member.centroid)
        assert agreement.sum() == pytest.approx(cosine, abs=1e-3)
        maps = compute_feature_maps(context)
        assert maps.score_map.pixel_log_odds.shape == maps.aligned.shape == maps.codes[0].shape


def test_past_frame_retains_its_face(inspector):
    inspector.cursor = 2
    assert inspector.restore_selected_face().crop.image.shape == (176, 176, 3)
    assert compute_graph_layout(inspector.create_context()).face_position[0] > 0.8
    assert compute_history(inspector.create_context()).cursor_seconds == pytest.approx(-0.7)


def test_history_starts_at_first_frame_of_track(inspector):
    records = list(inspector.timeline.records)
    inspector.open([replace(record, faces=()) for record in records[:6]] + records[6:])
    inspector.cursor = None
    assert compute_history(inspector.create_context()).seconds[[0, -1]] == pytest.approx([-0.3, 0])


def test_timeline_measures_frame_rate_and_keeps_one_minute(inspector):
    timeline = inspector.timeline
    assert timeline.compute_timings(9).frames_per_second == pytest.approx(10)
    timeline.add(replace(timeline.records[-1], seconds=60.75))
    assert [record.seconds for record in timeline.records] == [0.8, 0.9, 60.75]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([-9, -2, -1], False), ([9, -2, 5, -1, -3], True), ([9, 5, 6, 7], False)],
)
def test_often_missed_person_has_several_low_scoring_confirmations(scores, expected):
    encounters = tuple(Encounter(Cues(), {"a": score}, datetime(2027, 1, 1)) for score in scores)
    person = Person("a", "Ada", Details(), encounters=encounters)
    assert bool(find_often_missed_person([person])) is expected
