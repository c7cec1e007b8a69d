"""What if at every stage, against a recognizer that really has the changed parameters."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition import (
    CategoricalCue,
    Cues,
    InputError,
    Recognizer,
    Settings,
    Stage,
    WithheldReason,
    list_tunables,
)
from recognition.fusion.evidence import Evidence
from recognition.gallery.identification import identify_frame
from recognition.inspection import (
    Inspector,
    Stroke,
    WhatIf,
    compare_scenarios,
    compute_feature_maps,
    compute_graph_layout,
    compute_history,
    get_tunable_values,
)
from recognition.inspection.batch_inference import FrameEvidence, decide_frames
from recognition.results import FrameResult
from tests.faces import (
    get_analyzed_face,
    make_face,
    make_session_faces,
    make_similar_vector,
    make_unit_vector,
    render_scene,
)
from tests.recognition.inspection.conftest import TUESDAY
from tests.recognition.inspection.test_replay import ManualExecutor

STORED_TUNABLES = [tunable for tunable in list_tunables() if tunable.stage is not Stage.FACE]


@pytest.fixture(scope="module")
def synthetic_recognizer():
    with Recognizer.temporary() as recognizer:
        recognizer.add_cue(CategoricalCue("badge", ["red", "blue"]))
        for seed, name in enumerate(("Ada", "Bo", "Cy")):
            faces = make_session_faces(make_unit_vector(seed), 4, seed=100 * (seed + 1))
            cues = replace(TUESDAY, custom={"badge": "red"})
            recognizer.enroll(name, faces, age=20 + 20 * seed, cues=cues)
        yield recognizer


@pytest.fixture(scope="module")
def drifting_faces():
    """Frames in which Ada drifts away from her samples, beside an unknown face that moves."""
    frames = []
    for index, cosine in enumerate(np.linspace(0.9, 0.2, 10)):
        ada = make_similar_vector(make_unit_vector(0), make_unit_vector(50), cosine)
        other = make_similar_vector(make_unit_vector(60), make_unit_vector(61 + index), 0.9)
        frames.append([replace(make_face(ada), track=1), replace(make_face(other), track=2)])
    return frames


def run_stream(recognizer, frames):
    """Return an inspector of `frames`, whose faces are linked to the recognizer's negatives."""
    recognizer.new_stream()
    inspector = Inspector(recognizer)
    gallery = recognizer.get_gallery()
    space = gallery.model_pack.space
    image = np.zeros((8, 8, 3), np.uint8)
    for seconds, faces in enumerate(frames):
        faces = [
            replace(
                face,
                attributes=Cues(age=40),  # beyond the child's margin
                node=space.create_nodes(face.node.vectors),
                quality=replace(face.quality, config=gallery.config.quality),
            )
            for face in faces
        ]
        results = recognizer.get_stream().identify_faces(faces, seconds, gallery, TUESDAY)
        inspector.add(FrameResult(image, results, seconds, gallery.generation))
    return inspector


@pytest.mark.parametrize("tunable", STORED_TUNABLES, ids=lambda tunable: tunable.name)
def test_what_if_equals_a_live_run_with_the_stored_value(
    synthetic_recognizer, drifting_faces, tunable
):
    recognizer = synthetic_recognizer
    frames = [faces[:1] for faces in drifting_faces]
    inspector = run_stream(recognizer, frames)
    is_switch = tunable.value_type is bool
    default_value = get_tunable_values(recognizer.settings)[tunable.name]
    value = 1 - default_value if is_switch else tunable.from_fraction(0.3)
    inspector.what_if = WhatIf({tunable.name: value})
    inspector.cursor = 6
    context = inspector.create_context()
    settings = inspector.what_if.apply_to_settings(recognizer.settings)
    assert get_tunable_values(settings)[tunable.name] == value != default_value
    changes = settings.find_differences(recognizer.settings)
    expected_records = run_stream(Recognizer(recognizer.store, **changes), frames).timeline.records
    expected_face = expected_records[6].faces[0]
    assert context.face.face_scores == pytest.approx(expected_face.face_scores, abs=1e-3)
    assert context.face.withheld == expected_face.withheld
    for (outcome,), record in zip(context.hypothetical_outcomes, expected_records, strict=True):
        (face,) = record.faces
        assert (outcome.identity.name, outcome.withheld) == (face.name, face.withheld)
        assert outcome.unknown == pytest.approx(face.unknown, rel=1e-3, abs=1e-12)


def test_past_frame_is_scored_among_its_recent_and_cannot_link_faces(
    synthetic_recognizer, drifting_faces
):
    inspector = run_stream(synthetic_recognizer, drifting_faces)
    for index, record in enumerate(inspector.timeline.records):
        inspector.cursor = index
        solution = inspector.create_context().solution
        for scores, face in zip(solution.compute_scores(), record.faces, strict=True):
            assert scores == pytest.approx(face.face_scores, abs=1e-3)
    assert solution.recent_count > 2 and solution.cannot_link


@given(st.data(), st.sampled_from(["default", "patterned-online"]))
def test_batch_inference_equals_the_network(synthetic_recognizer, data, preset):
    gallery = synthetic_recognizer.get_gallery()
    gallery = gallery.with_settings(gallery.settings.with_changes(preset=preset))
    scores = st.dictionaries(st.sampled_from(list(gallery.members)), st.integers(-9, 12))
    cues = st.sampled_from([Cues(), TUESDAY, Cues(age=60, custom={"badge": "blue"})])
    evidence = st.builds(Evidence, scores, cues, st.just({}) | scores, st.sampled_from([None, "x"]))
    frames = [
        FrameEvidence([get_analyzed_face()] * len(items), items)
        for items in data.draw(st.lists(st.lists(evidence, max_size=3), max_size=4))
    ]
    for frame, outcomes in zip(frames, decide_frames(frames, gallery), strict=True):
        for outcome, face in zip(outcomes, identify_frame(*frame, gallery), strict=True):
            assert outcome.identity == (face.name, face.person)
            assert outcome.unknown == pytest.approx(face.unknown)
            for candidate in face.candidates:
                probability = outcome.get_probability(candidate.name)
                assert probability == pytest.approx(candidate.probability)


@pytest.mark.parametrize(
    "what_if",
    [
        WhatIf({"dim": 7}),
        WhatIf({"blur": 9}),
        WhatIf({"shrink": 20}),
        WhatIf(strokes=(Stroke(((0.3, 0.4), (0.7, 0.4)), 0.6),)),
    ],
)
def test_changed_face_changes_codes_graph_and_posterior(populated_inspector, what_if):
    before = populated_inspector.create_context()
    populated_inspector.what_if = what_if
    after = populated_inspector.create_context()
    assert (before.face.name, after.face.name) == ("=1+1", None)
    assert after.face.candidates[0].score < before.face.candidates[0].score - 1
    codes = [np.array(compute_feature_maps(context).codes) for context in (before, after)]
    assert np.mean(codes[0] != codes[1]) > 0.1
    positions = [compute_graph_layout(context).face_position for context in (before, after)]
    assert positions[1][0] < positions[0][0] - 0.02
    assert after.attribution.score == pytest.approx(after.face.candidates[0].contributions["face"])


def test_selected_frame_is_ready_before_the_timeline(populated_inspector):
    executor = ManualExecutor()
    populated_inspector.submit_task = executor.submit
    populated_inspector.what_if = WhatIf({"regularizer": 1e6, "weight_face": 0.3})
    comparison = compare_scenarios(populated_inspector.create_context())
    assert comparison.hypothetical_caption.startswith("unknown")
    assert (comparison.pending_count, comparison.changed_count) == (10, 0)
    while executor.tasks:
        executor.run_tasks()
        comparison = compare_scenarios(populated_inspector.create_context())
    assert (comparison.pending_count, comparison.changed_count) == (0, 10)


def test_condition_that_withholds_a_name_above_the_threshold_is_named(populated_inspector):
    populated_inspector.what_if = WhatIf({"threshold": 0.8}, face_score=2.5)
    context = populated_inspector.create_context()
    assert context.face.candidates[0].probability > 0.8 and not context.face.name
    conditions = {item.reason: item.is_met for item in compare_scenarios(context).conditions}
    assert conditions == {WithheldReason.THRESHOLD: True, WithheldReason.FACE_FLOOR: False}
    history = compute_history(context)
    assert len(history.withheld_times[WithheldReason.FACE_FLOOR]) == 10
    assert history.face_floor.probability == pytest.approx(0.9, abs=0.005)
    assert history.face_floor.probabilities == pytest.approx(1 / (1 + 2 * np.exp(-2.5)))


def test_stored_tuning_reaches_photos_and_is_reset_by_a_preset(inspected_recognizer):
    image = render_scene(("grace", 320))
    (before,) = inspected_recognizer.identify(image).faces
    inspected_recognizer.configure(tuning={"regularizer": 10, "min_size": 150})
    (after,) = inspected_recognizer.identify(image).faces
    assert after.candidates[0].score == pytest.approx(
        before.candidates[0].score - np.log(10), abs=0.1
    )
    assert (before.reason, after.reason) == (None, "too small")
    inspected_recognizer.configure(preset="default")
    (restored,) = inspected_recognizer.identify(image).faces
    assert restored.face_scores == pytest.approx(before.face_scores)
    assert restored.reason is None


@pytest.mark.parametrize(
    "tuning", [{"dim": 1}, {"neighbors": 1.5}, {"regularizer": 0}, {"prior": float("nan")}]
)
def test_invalid_tuning_is_refused(tuning):
    with pytest.raises(InputError, match=next(iter(tuning))):
        Settings(tuning=tuning)
