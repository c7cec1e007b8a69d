from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pyagrum
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.cues.built_in import compute_sigma
from recognition.errors import InputError
from recognition.fusion.cpts import GrowingTable, ProbabilityTables
from recognition.fusion.evidence import Evidence
from recognition.fusion.mmibn import Mmibn, _AgrumNetwork
from recognition.fusion.parameters import PRESETS
from recognition.people import Cues, Details, Encounter, Person, compute_week_slot

MONDAY = datetime(2024, 1, 1, 10)
PUBLISHED = replace(PRESETS["uniform"], warm_up=0)
DEFAULT = PRESETS["default"]
OBSERVED_CUES = Cues(
    female=0.8,
    age=31,
    age_confidence=0.5,
    height=167,
    height_confidence=0.08,
    time=MONDAY + timedelta(minutes=30),
)
PRESET_NAMES = st.sampled_from(list(PRESETS))
RANDOM_CUES = st.builds(
    Cues,
    female=st.none() | st.floats(0, 1),
    age=st.none() | st.floats(0, 130),
    age_confidence=st.floats(0, 1),
    height=st.none() | st.floats(50, 250),
    time=st.none() | st.datetimes(datetime(2024, 1, 1), datetime(2030, 1, 1)),
)


def make_person(name, gender, age, height, *times, first_order=0):
    """Return a person with one encounter at each of `times`."""
    encounters = tuple(
        Encounter(Cues(time=time), {name: 9}, time, order)
        for order, time in enumerate(times, first_order)
    )
    return Person(name, name, Details(gender, 2024 - age, height), (), encounters)


WOMAN = make_person("1", "female", 30, 165, MONDAY)
RETURNING_WOMAN = make_person("1", "female", 30, 165, *[MONDAY] * 4)
MAN = make_person("2", "male", 40, 180, MONDAY + timedelta(days=2, hours=4), first_order=100)


def to_llr(similarity):
    """Return the face score that the published presets map to `similarity`."""
    return 4 * np.log(similarity / (1 - similarity) * 0.6 / 0.4)


def decide_face(network, face_scores, cues):
    return network.decide([Evidence(face_scores, cues)])[0]


def compute_contribution(person, cue_name, cues, parameters=DEFAULT):
    result = decide_face(Mmibn([person], parameters), {person.id: 0.0}, cues)
    return result.contributions[cue_name][0]


def test_worked_example_posterior_and_likelihoods():
    network = Mmibn([WOMAN, MAN], PUBLISHED)
    result = decide_face(network, {"1": to_llr(0.30), "2": to_llr(0.35)}, OBSERVED_CUES)
    np.testing.assert_allclose(result.posterior, [0.155364, 0.469978, 0.374658], atol=1e-5)
    assert result.quality == pytest.approx(0.285960, abs=1e-5)
    assert result.person == "1"
    cpts = network.tables.get_cpts(("1", "2"), 2024)
    vectors = network.tables.compute_vectors(result.evidence)
    expected_likelihoods = {
        "face": [0.373810, 0.296167, 0.333333],
        "gender": [0.5, 0.501536, 0.498464],
        "age": [0.499999, 0.519325, 0.498888],
        "height": [0.00523560, 0.0164567, 0.0142903],
        "time": [0.00297619, 0.00346996, 0.00296446],
    }
    for cue_name, expected in expected_likelihoods.items():
        np.testing.assert_allclose(cpts[cue_name] @ vectors[cue_name], expected, rtol=1e-5)


def test_worked_example_face_update():
    table = GrowingTable([WOMAN, MAN], PUBLISHED)
    initial_row = table.get_rows("12")[1, :3]
    np.testing.assert_allclose(initial_row, [0.097561, 0.878049, 0.024390], atol=1e-6)
    table._online = True
    table.learn("1", {"1": to_llr(0.30), "2": to_llr(0.35)})
    updated_row = table.get_rows("12")[1, :3]
    np.testing.assert_allclose(updated_row, [0.106871, 0.867719, 0.025411], atol=1e-5)


def test_worked_example_gender_update():
    tables = ProbabilityTables([WOMAN], replace(PUBLISHED, online=True))
    tables.learn("1", WOMAN.details, Encounter(OBSERVED_CUES, {}, MONDAY))
    gender_row = tables.get_cpts(("1",), 2024)["gender"][1]
    np.testing.assert_allclose(gender_row, [0.555389, 0.444611], atol=1e-5)


@pytest.mark.parametrize(("confidence", "expected"), [(0.99, 0.194112), (0.5, 0.741301)])
def test_worked_example_sigma(confidence, expected):
    assert compute_sigma(confidence) == pytest.approx(expected, abs=1e-6)


def test_online_learning_updates_unknown_row_at_enrollment():
    table = GrowingTable([WOMAN], replace(PUBLISHED, online=True))
    table.learn("2", {"1": to_llr(0.6), "2": 9.0})
    learned_row = (np.array([0.9, 0.1]) + np.array([0.36, 0.06]) / 0.42) / 2
    np.testing.assert_allclose(table.get_rows("12")[0, :3], np.r_[2 * learned_row, 0.05] / 2.05)


@pytest.mark.parametrize(
    ("people", "preset", "scores", "expected"),
    [
        ([WOMAN, MAN], "uniform", {"1": 20.0, "2": -9.0}, None),
        ([RETURNING_WOMAN, MAN], "uniform", {"1": 20.0, "2": -9.0}, "1"),
        ([WOMAN], "default", {"1": 20.0}, "1"),
    ],
)
def test_only_published_presets_warm_up(people, preset, scores, expected):
    assert decide_face(Mmibn(people, PRESETS[preset]), scores, OBSERVED_CUES).person == expected


@given(PRESET_NAMES, st.floats(-200, 200), st.floats(-200, 200), RANDOM_CUES)
def test_pyagrum_posterior_matches_sum_of_contributions(preset, first_score, second_score, cues):
    network = Mmibn([WOMAN, MAN], PRESETS[preset])
    result = decide_face(network, {"1": first_score, "2": second_score}, cues)
    odds = np.exp(np.r_[0, result.log_odds] - max(0, result.log_odds.max()))
    np.testing.assert_allclose(result.posterior, odds / odds.sum(), atol=1e-9)
    assert np.isfinite(result.log_odds).all()
    (batch_result,) = Mmibn([WOMAN, MAN], PRESETS[preset]).decide([result.evidence], is_batch=True)
    np.testing.assert_allclose(batch_result.posterior, result.posterior, atol=1e-9)


@given(st.floats(-30, DEFAULT.min_face_score - 0.01))
def test_soft_cues_never_name_face_below_floor(score):
    person = make_person("1", "female", 30, 165, *[MONDAY] * 50)
    parameters = replace(DEFAULT, weights=dict.fromkeys(DEFAULT.weights, 1.0))
    assert decide_face(Mmibn([person], parameters), {"1": score}, OBSERVED_CUES).person is None


@pytest.mark.parametrize(
    ("person_count", "score", "expected"),
    [(1, 2.8, None), (9, 2.8, None), (9, 3.0, "1"), (39, 3.5, None), (39, 3.8, "1")],
)
def test_soft_cues_name_only_plausible_face_in_any_gallery(person_count, score, expected):
    person = make_person("1", "female", 30, 165, *[MONDAY] * 50)
    others = [replace(MAN, id=f"other {index}") for index in range(person_count - 1)]
    network = Mmibn([person, *others], DEFAULT)
    assert decide_face(network, {"1": score}, OBSERVED_CUES).person == expected


@given(RANDOM_CUES)
def test_each_cue_is_bounded_by_outlier_fraction_and_prior(cues):
    person = make_person("1", "female", 30, 165, *[MONDAY] * 50)
    result = decide_face(Mmibn([person, MAN], DEFAULT), {"1": 11.0}, cues)
    assert result.person == "1"
    for cue in DEFAULT.soft_cues:
        log_odds = result.contributions.get(cue.name, [0])[0]
        assert np.log(cue.outlier_fraction) - 1e-9 <= log_odds <= np.log(3) + 1e-9


def test_value_that_everyone_shares_is_little_evidence():
    people = [replace(RETURNING_WOMAN, id=str(index)) for index in range(20)]
    result = decide_face(Mmibn(people, DEFAULT), {"0": 0.0}, OBSERVED_CUES)
    assert 0 < result.contributions["time"][0] < 0.05


def test_unusual_hour_costs_little_for_person_with_irregular_hours():
    unusual = Cues(time=MONDAY + timedelta(days=6))
    irregular_times = [MONDAY + timedelta(hours=9 * index) for index in range(12)]
    irregular = make_person("1", None, 30, None, *irregular_times)
    regular = make_person("1", None, 30, None, *[MONDAY] * 12)
    assert compute_contribution(irregular, "time", unusual) == pytest.approx(np.log(13 / 15))
    assert compute_contribution(regular, "time", unusual) == pytest.approx(np.log(2 / 15))


def test_soft_cues_break_tie_between_face_scores():
    network = Mmibn([WOMAN, MAN], DEFAULT)
    assert decide_face(network, {"1": 6.0, "2": 6.0}, Cues()).person is None
    assert decide_face(network, {"1": 6.0, "2": 6.0}, OBSERVED_CUES).posterior[1] > 0.8


def test_soft_cues_do_not_override_high_face_score():
    network = Mmibn([WOMAN, MAN], DEFAULT)
    assert decide_face(network, {"1": -9.0, "2": 12.0}, OBSERVED_CUES).person == "2"


def test_posterior_equals_prior_without_measured_cues():
    cues = Cues(age=30, age_confidence=0)
    result = decide_face(Mmibn([WOMAN, MAN], DEFAULT), {"1": 0.0, "2": 0.0}, cues)
    assert set(result.contributions) == {"prior", "face"}
    np.testing.assert_allclose(result.posterior, [0.6, 0.2, 0.2])


@pytest.mark.parametrize("parameters", [DEFAULT, PUBLISHED])
def test_time_wraps_at_end_of_week(parameters):
    sunday_night = datetime(2024, 1, 7, 23, 30)
    assert compute_week_slot(sunday_night) == 335
    person = make_person("1", None, 30, None, sunday_night)
    step = timedelta(minutes=30)
    before = compute_contribution(person, "time", Cues(time=sunday_night - step), parameters)
    after = compute_contribution(person, "time", Cues(time=sunday_night + step), parameters)
    assert after == pytest.approx(before)
    assert after > 0


def test_new_weekday_is_learned_only_with_online_learning():
    friday = MONDAY + timedelta(days=4)
    person = make_person("1", None, 30, None, MONDAY, friday, friday, friday)
    cues = Cues(time=friday)
    assert compute_contribution(person, "time", cues) > 0.3
    assert compute_contribution(person, "time", cues, replace(DEFAULT, online=False)) < 0


@pytest.mark.parametrize(("year", "true_age", "other_age"), [(2024, 30, 50), (2044, 50, 30)])
def test_expected_age_increases_with_year(year, true_age, other_age):
    time = MONDAY.replace(year=year)
    true_log_odds = compute_contribution(WOMAN, "age", Cues(age=true_age, time=time))
    other_log_odds = compute_contribution(WOMAN, "age", Cues(age=other_age, time=time))
    assert true_log_odds > other_log_odds


@given(PRESET_NAMES, st.integers(0, 9999))
def test_names_are_unique_order_independent_and_withheld_from_unclear_face(preset, seed):
    rng = np.random.default_rng(seed)
    network = Mmibn([RETURNING_WOMAN, MAN], PRESETS[preset])
    frame = []
    for issue in (None, None, None, "too dark"):
        scores = dict(zip("12", rng.normal(5, 8, 2), strict=True))
        frame.append(Evidence(scores, OBSERVED_CUES, quality_issue=issue))
    names = [result.person for result in network.decide(frame)]
    assert names.count("1") <= 1
    assert names.count("2") <= 1
    assert names[-1] is None
    assert [result.person for result in network.decide(frame[::-1])] == names[::-1]


def test_face_gets_second_best_name_if_best_is_taken():
    frame = [Evidence({"1": 15.0, "2": 9.0}), Evidence({"1": 20.0, "2": -9.0})]
    assert [result.person for result in Mmibn([WOMAN, MAN], DEFAULT).decide(frame)] == ["2", "1"]


def test_unclear_face_does_not_take_name_from_clear_face():
    frame = [Evidence({"1": 20.0}, quality_issue="blurred"), Evidence({"1": 9.0})]
    assert [result.person for result in Mmibn([WOMAN], DEFAULT).decide(frame)] == [None, "1"]


@pytest.mark.parametrize("vector", [[np.nan, 1], [-1, 1], [0, 0], [np.inf, 1]])
def test_invalid_evidence_raises_before_inference(vector):
    network = _AgrumNetwork(["a", "b"], {"face": np.eye(2)})
    with pytest.raises(ValueError, match="face evidence"):
        network.compute_posterior({"face": np.array(vector, float)})


def test_exported_network_gives_same_posterior(tmp_path):
    network = Mmibn([WOMAN, MAN], DEFAULT)
    path = tmp_path / "network.bif"
    network.save_bif(path)
    result = decide_face(network, {"1": 1.0, "2": 2.0}, Cues(female=0.9, age=33))
    vectors = network.tables.compute_vectors(result.evidence)
    evidence = {cue_name: vector.tolist() for cue_name, vector in vectors.items()}
    loaded_network = pyagrum.loadBN(str(path))
    posterior = pyagrum.getPosterior(loaded_network, evs=evidence, target="identity").tolist()
    np.testing.assert_allclose(posterior, result.posterior, atol=1e-4)


@pytest.mark.parametrize("values", [{"female": 2}, {"age": float("nan")}, {"height": 1.8}])
def test_out_of_range_cue_raises(values):
    with pytest.raises(InputError, match=r"must be (from|a finite number)"):
        Cues(**values)
