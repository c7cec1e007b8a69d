from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.cues.built_in import CUE_NAMES
from recognition.errors import InputError
from recognition.fusion.evidence import Evidence
from recognition.fusion.mmibn import Mmibn
from recognition.fusion.parameters import PRESETS
from recognition.fusion.tuning import (
    LabeledEncounter,
    TuningResults,
    WeightSearch,
    evaluate_parameters,
    find_best_threshold,
    list_labeled_encounters,
    tune_parameters,
)
from recognition.people import Cues, Details, Encounter, Person
from recognition.progress import ignore_progress

PRESET_NAMES = st.sampled_from(list(PRESETS))
SEEDS = st.integers(0, 9999)


def make_random_encounters(rng):
    """Return two years of encounters with random shortlists. Some lack a face or are not stored."""
    encounters = []
    enrolled = set()
    for index, name in enumerate(rng.choice(list("abcdef"), 16).tolist()):
        time = datetime(2024, 1, 1) + timedelta(weeks=6 * index, hours=rng.integers(4).item())
        cues = Cues(
            female=rng.random(),
            age=rng.uniform(20, 40),
            age_confidence=0.3,
            height=rng.uniform(160, 180),
            height_confidence=1,
            time=time,
        )
        shortlist = [other for other in sorted(enrolled) if rng.random() < 0.7]
        scores = {other: rng.normal(4 if other == name else -2, 4) for other in shortlist}
        stored_scores = {name: 9.0} | scores if rng.random() < 0.8 else None
        details = Details("male", 1900 + ord(name), None if name == "a" else 170)
        is_first = name not in enrolled
        encounters.append(LabeledEncounter(name, is_first, details, cues, scores, stored_scores))
        if stored_scores:
            enrolled.add(name)
    return encounters


def make_triplet_encounters():
    """Return encounters of three people with equal face scores and different heights."""
    heights = {"a": 160, "b": 172, "c": 184}
    encounters = []
    for index, name in enumerate("abc" * 12):
        is_first = index < 3
        scores = dict.fromkeys("abc"[:index], -9.0 if is_first else 9.0)
        details = Details(height=heights[name])
        cues = Cues(height=heights[name], time=datetime(2024, 1, 1))
        encounters.append(LabeledEncounter(name, is_first, details, cues, scores, scores))
    return encounters


@given(PRESET_NAMES, SEEDS)
def test_replay_matches_gallery_with_same_encounters(preset, seed):
    encounters = make_random_encounters(np.random.default_rng(seed))
    people = {}
    expected = []
    for order, encounter in enumerate(encounters):
        network = Mmibn(list(people.values()), PRESETS[preset])
        expected += network.decide([Evidence(encounter.face_scores, encounter.cues)])
        if encounter.stored_scores:
            name = encounter.person
            person = people.get(name, Person(name, name, encounter.details))
            stored = Encounter(encounter.cues, encounter.stored_scores, encounter.cues.time, order)
            people[name] = replace(person, encounters=(*person.encounters, stored))
    actual = evaluate_parameters(encounters, PRESETS[preset])
    expected_confidence = [result.confidence for result in expected]
    np.testing.assert_allclose(actual.confidence, expected_confidence, atol=1e-9)
    assert actual.is_named.tolist() == [result.person is not None for result in expected]
    assert list_labeled_encounters(list(people.values())) == [
        replace(encounter, face_scores=encounter.stored_scores)
        for encounter in encounters
        if encounter.stored_scores
    ]


@given(PRESET_NAMES, SEEDS)
def test_weight_search_matches_replay(preset, seed):
    rng = np.random.default_rng(seed)
    encounters = make_random_encounters(rng)
    weights = dict(zip(CUE_NAMES, rng.choice([0, 0.3, 1], len(CUE_NAMES)).tolist(), strict=True))
    weights["height"] = 0.5  # prevents ties
    parameters = replace(PRESETS[preset], weights=weights, threshold=rng.random())
    actual = WeightSearch(encounters, PRESETS[preset]).evaluate(parameters)
    expected = evaluate_parameters(encounters, parameters)
    # A lead of 0 is ineligible, and rounding decides whether a lead of 1e-16 is.
    np.testing.assert_allclose(actual.confidence.clip(0), expected.confidence.clip(0), atol=1e-9)
    assert (actual.is_named == expected.is_named).all()
    assert (actual.is_correct == expected.is_correct).all()


@given(SEEDS)
def test_best_threshold_minimizes_loss(seed):
    rng = np.random.default_rng(seed)
    is_first = rng.random(40) < 0.3
    is_correct = rng.random(40) < 0.7
    confidence = rng.integers(1, 9, 40) / 10

    def apply_threshold(threshold):
        return TuningResults(is_first, is_correct, confidence >= threshold, confidence)

    losses = [apply_threshold(threshold).compute_loss() for threshold in np.arange(0.05, 1, 0.1)]
    best_threshold = find_best_threshold(apply_threshold(0))
    assert apply_threshold(best_threshold).compute_loss() == pytest.approx(min(losses))


def test_tuning_uses_informative_cue_and_keeps_face_floor():
    encounters = make_triplet_encounters()
    (_, before), (tuned, after) = tune_parameters(encounters, PRESETS["default"], ignore_progress)
    assert before.dir < after.dir == 1
    assert after.far == 0
    assert tuned.threshold >= 0.5
    assert tuned.face_floor == PRESETS["default"].face_floor


def test_tuning_raises_with_too_few_encounters():
    with pytest.raises(InputError, match="there are 5 of 3"):
        tune_parameters(make_triplet_encounters()[:5], PRESETS["default"], ignore_progress)
