"""Whatever a program passes is converted or refused, and the gallery always opens again."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recognition import CategoricalCue, Cues, Details, InputError, Recognizer, Settings, Store
from recognition.gallery import people_reader
from tests.faces import get_analyzed_face, make_face, make_unit_vector
from tests.test_released import VERSION_2

MONDAY = datetime(2027, 1, 4, 9, 15)
NUMBER_TYPES = [int, float, str, Decimal, Fraction, np.int64, np.int16, np.float32, np.array]
NUMBERS = st.builds(
    lambda convert, number: convert(number),
    st.sampled_from(NUMBER_TYPES),
    st.sampled_from([-1, 0, 0.5, 1, 2, 36, 171, 171.5, 1990, 1990.5]),
)
OTHER_VALUES = st.sampled_from(
    [
        *(None, True, False, np.True_, float("nan"), float("inf"), 10**400, 1j, object()),
        *("", "female", "patterned", "red", np.str_("male"), "\ud800", b"Bo", Path("Bo")),
        *(MONDAY, MONDAY.replace(tzinfo=UTC), date(2027, 1, 4), np.datetime64(MONDAY), [MONDAY]),
        *(np.zeros(0), np.array([171]), np.arange(3), np.ones((2, 2)), np.zeros((9, 9), np.uint8)),
    ]
)
SCALARS = NUMBERS | OTHER_VALUES
VALUES = (
    SCALARS
    | st.lists(SCALARS, max_size=2)
    | st.dictionaries(st.sampled_from(["age", "badge", 1]), SCALARS, max_size=1)
    | st.fixed_dictionaries(dict.fromkeys(["base", "tilt", "aspect"], NUMBERS))
)


def enroll_bo(recognizer, **options):
    recognizer.enroll("Bo", make_face(make_unit_vector(2)), **options)


CALLS = {
    "name": lambda recognizer, value: recognizer.enroll(value, get_analyzed_face()),
    "new_name": lambda recognizer, value: recognizer.rename("Ada", value),
    "details": lambda recognizer, value: recognizer.set_details("Ada", value),
    "sample_id": lambda recognizer, value: recognizer.remove_sample("Ada", value),
    "seconds": lambda recognizer, value: recognizer.process(np.zeros((9, 9, 3), np.uint8), value),
    "import path": lambda recognizer, value: recognizer.import_people(value),
    **{
        f"enroll {key}": lambda recognizer, value, key=key: enroll_bo(recognizer, **{key: value})
        for key in ("gender", "age", "height", "usual_times", "pick", "cues")
    },
    **{
        f"Cues {key}": lambda recognizer, value, key=key: enroll_bo(
            recognizer, cues=Cues(**{key: value})
        )
        for key in Cues.__slots__
    },
    **{
        f"Details {key}": lambda recognizer, value, key=key: recognizer.set_details(
            "Ada", Details(**{key: value})
        )
        for key in Details.__slots__
    },
    **{
        f"configure {key}": lambda recognizer, value, key=key: recognizer.configure(**{key: value})
        for key in Settings.__slots__
        if key != "pack"  # any filename is valid; a missing model is reported as such
    },
}


@pytest.fixture(scope="module")
def shared_recognizer():
    with Recognizer.temporary() as recognizer:
        recognizer.add_cue(CategoricalCue("badge", ["red", "blue"]))
        recognizer.enroll("Ada", [get_analyzed_face()])
        yield recognizer


def read_state(recognizer):
    """Read the people and the settings from the database, with no cached value."""
    store = Store(None)
    store.database = recognizer.store.database
    return store.list_people(), store.read_settings(), store.get_undo_label()


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(sorted(CALLS)), VALUES)
def test_any_value_is_stored_readably_or_refused(shared_recognizer, call_name, value):
    recognizer = shared_recognizer
    state = read_state(recognizer)
    try:
        CALLS[call_name](recognizer, value)
    except InputError:
        assert read_state(recognizer) == state
    if read_state(recognizer) != state:
        json.dumps(recognizer.judge([get_analyzed_face()])[0].to_json(), allow_nan=False)
        recognizer.undo()


def test_numpy_scalars_and_booleans_keep_their_meaning(recognizer, data_directory):
    cues = Cues(female=True, height=np.float32(170.5), time=np.datetime64(MONDAY))
    enroll_bo(recognizer, age=np.uint8(36), height=np.int64(171), cues=cues)
    recognizer.configure(online_graph=0, threshold=np.float32(0.75), weights={"age": np.int8(1)})
    with Recognizer(data_directory) as reopened:
        (person,) = reopened.people()
        assert reopened.settings == Settings(online_graph=False, threshold=0.75, weights={"age": 1})
    assert person.details == Details(birth_year=1991, height=171)
    stored_cues = person.encounters[0].cues
    assert (stored_cues.female, stored_cues.height, stored_cues.time) == (1, 170.5, MONDAY)


def test_numpy_integer_selects_a_sample(recognizer):
    enroll_bo(recognizer)
    recognizer.enroll("Bo", make_face(make_unit_vector(3)))
    first, second = recognizer.people()[0].samples
    assert recognizer.sample_crop(np.int64(first.id)).image.size
    recognizer.remove_sample("Bo", np.int64(first.id))
    assert recognizer.people()[0].samples == (second,)


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: Details(birth_year=1990.5), "birth_year must be a whole number, not 1990.5"),
        (lambda: Details(height="171"), "height must be a number, not '171'"),
        (lambda: Cues(age=True), "age must be a number, not True"),
        (lambda: Cues(time=date(2027, 1, 4)), "time must be a datetime"),
        (lambda: Settings(online_graph="no"), "online_graph must be True or False"),
    ],
)
def test_ambiguous_value_raises_with_the_parameter_name(create, message):
    with pytest.raises(InputError, match=message):
        create()


@pytest.fixture
def edit_released_gallery(data_directory):
    """A function that runs SQL on a version 2 gallery. It binds values as that version did."""
    data_directory.mkdir()
    path = shutil.copy(VERSION_2 / "gallery.sqlite", data_directory)

    def execute(statement, *parameters):
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement, parameters)

    return execute


@pytest.mark.parametrize(
    ("column", "stored", "expected"),
    [
        *(
            ("height", convert(171), 171)
            for convert in (np.int64, np.int32, np.int16, np.uint8, np.float32, np.float16)
        ),
        ("height", np.array([171.5]), 171.5),
        ("birth_year", 1990.5, 1990),
        ("birth_year", np.int64(1990), 1990),
        ("birth_year", 36, None),
        ("usual_slots", "[18.0, 19.0]", (18, 19)),
        ("usual_slots", "null", ()),
    ],
)
def test_released_gallery_with_unchecked_detail_opens(
    recognizer, edit_released_gallery, column, stored, expected
):
    edit_released_gallery(f"UPDATE details SET {column} = ?", stored)
    eileen, _ = recognizer.people()
    assert getattr(eileen.details, column) == expected
    assert (eileen.details.gender, len(eileen.samples)) == ("female", 4)


def test_released_gallery_with_unchecked_cues_and_settings_opens(recognizer, edit_released_gallery):
    cues = {"female": True, "age_confidence": None, "height": 167, "time": MONDAY.timestamp()}
    edit_released_gallery("UPDATE encounters SET cues = ?", json.dumps(cues))
    edit_released_gallery("INSERT INTO settings (key, value) VALUES ('online_graph', '0')")
    assert recognizer.people()[0].encounters[0].cues == Cues(female=1, height=167, time=MONDAY)
    assert recognizer.settings == Settings(threshold=0.9, weights={"age": 0.5}, online_graph=False)


@pytest.mark.parametrize(
    ("owner", "name"), [(people_reader, "Sample"), (Settings, "get_default_parameters")]
)
def test_bug_while_reading_gallery_is_not_reported_as_damage(recognizer, monkeypatch, owner, name):
    def raise_bug(*_):
        raise ValueError("a bug")

    enroll_bo(recognizer)
    monkeypatch.setattr(owner, name, raise_bug)
    with pytest.raises(ValueError, match="a bug"):
        read_state(recognizer)
