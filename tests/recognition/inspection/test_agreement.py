"""Every explanation has the sign of the decision, and names what determined it."""

import math
from dataclasses import replace

import numpy as np
import pytest

from recognition import EdgeKind
from recognition.engines.similarity import SimilarityConfig
from recognition.formatting import format_percent
from recognition.inspection import (
    Inspector,
    PipelineStage,
    WhatIf,
    compute_feature_maps,
    compute_graph_layout,
    create_network_snapshot,
    create_pipeline_snapshot,
    explain_decision,
)
from recognition.results import FrameResult
from tests.faces import (
    make_face,
    make_session_faces,
    make_similar_vector,
    make_unit_vector,
    render_scene,
)
from tests.recognition.inspection.conftest import TUESDAY

ADA_VECTOR = make_unit_vector(1)
IMPOSTOR_VECTOR = make_unit_vector(2)


@pytest.mark.parametrize(
    ("case", "heaviest_kind", "expected_text"),
    [
        ("genuine", EdgeKind.TEMPLATE, "fits =1+1 well"),
        ("impostor", EdgeKind.REGULARIZER, "does not fit =1+1"),
        ("rejected", EdgeKind.REJECTED, "a stored rejection"),
    ],
)
def test_each_explanation_has_the_sign_of_the_decision(
    inspected_recognizer, populated_inspector, case, heaviest_kind, expected_text
):
    if case == "rejected":
        frame = render_scene(("eileen", 320, 1.3, 3))
        inspected_recognizer.reject(inspected_recognizer.process(frame, 2.0).faces[0])
        populated_inspector.add(inspected_recognizer.process(frame, 2.1))
    populated_inspector.track = 2 if case == "impostor" else 1
    context = populated_inspector.create_context()
    is_named = case == "genuine"
    assert bool(context.face.named_candidate) == is_named

    score_map = compute_feature_maps(context).score_map
    log_odds = score_map.pixel_log_odds
    assert log_odds.sum() == pytest.approx(score_map.score - score_map.required_score, abs=1e-2)
    assert (log_odds.sum() > 0) == is_named
    assert (score_map.penalty_kind == EdgeKind.REJECTED) == (case == "rejected")
    if case != "rejected":  # a rejected face does resemble the person
        assert ((log_odds > 0).mean() > 0.6) == is_named
        assert ((log_odds < 0).mean() < 0.6) == is_named

    attribution = compute_graph_layout(context).attribution
    heaviest_group = max(attribution.edge_groups, key=lambda group: group.weights.max())
    assert (attribution.value > 0.5) == is_named
    assert attribution.flows[0][:2] == (heaviest_kind, is_named)
    assert heaviest_group.kind == heaviest_kind

    explanation = explain_decision(context)
    assert (explanation.total_log_odds > 0) == is_named
    assert expected_text in explanation.text
    assert (create_network_snapshot(context).nodes[0].log_odds > 0) == is_named
    graph_caption = create_pipeline_snapshot(context).captions[PipelineStage.GRAPH]
    assert f"face alone, =1+1 has {format_percent(attribution.value)}" in graph_caption


def test_withheld_name_of_matching_face_is_reported(inspected_recognizer, populated_inspector):
    inspector = populated_inspector
    inspector.add(inspected_recognizer.process(render_scene(("eileen", 170), ("eileen", 480)), 5.0))
    for face in inspector.record.faces:
        inspector.track = face.track
        score_map = compute_feature_maps(inspector.create_context()).score_map
        assert score_map.is_withheld == (not face.named_candidate)
    inspector.what_if = WhatIf({"weight_face": 0})
    assert "the face cue is muted" in explain_decision(inspector.create_context()).text


def test_pipeline_snapshot_elides_long_name(inspected_recognizer, populated_inspector):
    inspected_recognizer.rename("=1+1", "W" * 200)
    populated_inspector.add(inspected_recognizer.process(render_scene(("eileen", 320)), 5.0))
    snapshot = create_pipeline_snapshot(populated_inspector.create_context())
    assert "WWW…" in snapshot.summary
    assert max(map(len, snapshot.captions.values())) < 90


class SyntheticStream:
    """Enrolls Ada with synthetic embeddings, so that a face can be given any score."""

    def __init__(self, recognizer):
        recognizer.enroll("Ada", make_session_faces(ADA_VECTOR, 6))
        self.recognizer = recognizer
        self.inspector = Inspector(recognizer)
        self._seconds = 0.0

    def make_face_with_score(self, score):
        """Return a face whose score for Ada, without recent faces, is close to `score`."""
        gallery = self.recognizer.get_gallery()
        cosines = np.linspace(0.05, 0.95, 181)
        vectors = [make_similar_vector(ADA_VECTOR, IMPOSTOR_VECTOR, cosine) for cosine in cosines]
        nodes = gallery.model_pack.space.create_nodes(np.array(vectors))
        ada_id = gallery.labels.ids[0]
        scores = [gallery.labels.score_person(ada_id, nodes[[row]]) for row in range(len(nodes))]
        return make_face(vectors[np.abs(np.subtract(scores, score)).argmin()])

    def process_frame(self, *faces):
        """Identify `faces` as one frame, and return the context of the last face."""
        self._seconds += 0.1
        gallery = self.recognizer.get_gallery()
        faces = [replace(face, track=track) for track, face in enumerate(faces, 1)]
        results = self.recognizer.get_stream().identify_faces(faces, self._seconds, gallery)
        self.inspector.add(FrameResult(render_scene(), results, self._seconds, gallery.generation))
        self.inspector.track = len(faces)
        return self.inspector.create_context()


@pytest.fixture
def stream(recognizer):
    return SyntheticStream(recognizer)


def test_attribution_has_the_graphs_edges_and_sums_to_the_face_score(stream):
    stream.process_frame(stream.make_face_with_score(9))
    context = stream.process_frame(stream.make_face_with_score(2))
    attribution = context.attribution
    (score,) = context.face.face_scores.values()
    weights = {group.kind: group.weights.sum() for group in attribution.edge_groups}
    attached = stream.recognizer.get_stream().graph.attach(attribution.face)
    person_weight = weights[EdgeKind.TEMPLATE] + weights[EdgeKind.SAMPLE]
    unknown_weight = weights[EdgeKind.NEGATIVE] + weights[EdgeKind.REGULARIZER]
    assert person_weight == pytest.approx(attached.to_people.sum())
    assert unknown_weight == pytest.approx(attached.to_unknown[0])
    assert weights[EdgeKind.RECENT] > 1
    assert EdgeKind.EARLIER not in attribution.effects  # although the graph now holds this frame
    assert math.log(attribution.value / (1 - attribution.value)) == pytest.approx(score, abs=1e-4)
    total_effect = sum(attribution.effects.values())
    assert attribution.base_score + total_effect == pytest.approx(score, abs=1e-4)


def test_label_propagation_is_explained_and_kept_for_past_frame(stream):
    weak_face = stream.make_face_with_score(1.5)
    assert not stream.process_frame(weak_face).face.named_candidate
    for score in (12, 9, 6):
        stream.process_frame(stream.make_face_with_score(score))
    context = stream.process_frame(weak_face)
    assert context.face.named_candidate
    assert explain_decision(context).text.startswith("Recent faces carry the name Ada")

    stream.process_frame(weak_face)
    stream.inspector.cursor = 4
    past_attribution = stream.inspector.create_context().attribution
    assert past_attribution.flows[0].kind == EdgeKind.RECENT
    assert past_attribution.value == pytest.approx(context.attribution.value, 1e-2)


def test_cannot_link_constraint_is_explained(stream):
    stream.process_frame(make_face(ADA_VECTOR), stream.make_face_with_score(-1))
    context = stream.process_frame(stream.make_face_with_score(8))
    assert not context.face.named_candidate
    assert "it was seen beside Ada" in explain_decision(context).text
    assert EdgeKind.CANNOT_LINK in {group.kind for group in context.attribution.edge_groups}


def test_child_margin_is_attributed_and_explained(stream):
    margin = SimilarityConfig().child_margin
    face = stream.make_face_with_score(6)
    child_node = replace(face.node, to_unknown=face.node.to_unknown * math.exp(margin))
    context = stream.process_frame(replace(face, node=child_node))
    explanation = explain_decision(context)
    assert context.attribution.effects[EdgeKind.CHILD] == pytest.approx(-margin)
    assert "small children look alike" in explanation.text
    assert explanation.steps[1].value_text == "child's margin"


@pytest.mark.parametrize(
    ("threshold", "expected_text"),
    [(0.95, "under the threshold of 95%"), (0.4, "under the face floor")],
)
def test_explanation_states_the_rule_that_withheld_the_name(stream, threshold, expected_text):
    stream.recognizer.configure(threshold=threshold)
    context = stream.process_frame(stream.make_face_with_score(1.5))
    assert not context.face.named_candidate
    assert expected_text in explain_decision(context).text


@pytest.mark.parametrize("changes", [{}, {"threshold": 0.5}, {"weights": {"face": 0.5}}])
def test_decision_flips_at_required_score(inspected_recognizer, populated_inspector, changes):
    inspector = populated_inspector
    inspected_recognizer.configure(**changes)
    inspector.add(inspected_recognizer.process(render_scene(("eileen", 320)), 2.0, TUESDAY))
    required_score = inspector.create_context().required_score
    for offset in (-0.01, 0.01):
        inspector.what_if = WhatIf(face_score=required_score + offset)
        context = inspector.create_context()
        assert bool(context.face.named_candidate) == (offset > 0)
        assert (compute_feature_maps(context).score_map.pixel_log_odds.sum() > 0) == (offset > 0)
