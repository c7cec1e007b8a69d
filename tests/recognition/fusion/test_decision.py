from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.fusion.decision import WithheldReason
from recognition.fusion.evidence import Evidence
from recognition.fusion.mmibn import Mmibn
from recognition.fusion.parameters import PRESETS
from recognition.people import Details, Person

DEFAULT = PRESETS["default"]
PEOPLE = [Person(name, name, Details()) for name in ("ada", "bo")]


def decide(*frame, **changes):
    return Mmibn(PEOPLE, replace(DEFAULT, **changes)).decide(frame)


@pytest.mark.parametrize(
    ("evidence", "changes", "expected"),
    [
        (Evidence({"ada": 9.0}), {}, ()),
        (Evidence({}), {}, (WithheldReason.NO_CANDIDATE,)),
        (Evidence({"ada": 9.0}, quality_issue="too dark"), {}, (WithheldReason.UNCLEAR,)),
        (Evidence({"ada": 9.0}), {"warm_up": 5}, (WithheldReason.WARM_UP,)),
        (Evidence({"ada": -1.0}, voice_scores={"ada": 20.0}), {}, (WithheldReason.VOICE_DISPUTED,)),
        (Evidence({"ada": -1.0}, voice_scores={"ada": 20.0}), {"voice_needs_face": False}, ()),
        (Evidence({"ada": 9.0, "bo": 9.0}), {}, (WithheldReason.THRESHOLD,)),
        (Evidence({"ada": 9.0}), {"lead_floor": 3.0}, (WithheldReason.LEAD,)),
        (Evidence({"ada": 2.0}), {"threshold": 0.5}, (WithheldReason.FACE_FLOOR,)),
        (Evidence({"ada": 2.0}), {}, (WithheldReason.THRESHOLD, WithheldReason.FACE_FLOOR)),
    ],
)
def test_result_lists_failed_conditions(evidence, changes, expected):
    (result,) = decide(evidence, **changes)
    assert result.withheld == expected
    assert result.person == (None if expected else "ada")


def test_less_confident_face_reports_name_taken():
    weaker, _ = decide(Evidence({"ada": 9.0}), Evidence({"ada": 12.0}))
    assert weaker.withheld[0] == WithheldReason.NAME_TAKEN


@pytest.mark.parametrize(("largest_face_score", "expected"), [(0.0, "ada"), (2.0, None)])
def test_name_goes_to_most_prominent_face_that_probably_has_it(largest_face_score, expected):
    frame = [Evidence({"ada": score}) for score in (20.0, 9.0, largest_face_score)]
    results = Mmibn(PEOPLE, DEFAULT).decide(frame, prominences=[50, 100, 200])
    assert [result.person for result in results] == [None, expected, None]


def test_name_repeats_without_unique_names():
    results = decide(Evidence({"ada": 9.0}), Evidence({"ada": 12.0}), unique_names=False)
    assert [result.person for result in results] == ["ada", "ada"]


@given(st.floats(-20, 10), st.floats(0.1, 0.999), st.floats(0.5, 2))
def test_required_face_score_is_decision_boundary(rival_score, threshold, weight):
    def decide_at(score):
        weights = {**DEFAULT.weights, "face": weight}
        evidence = Evidence({"ada": score, "bo": rival_score})
        return decide(evidence, threshold=threshold, weights=weights)[0]

    required = decide_at(11.0).find_required_face_score()
    assert decide_at(required + 0.001).person == "ada"
    assert decide_at(required - 0.001).person != "ada"
