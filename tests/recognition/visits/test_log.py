import shutil
import sqlite3
from contextlib import closing
from datetime import date, datetime
from pathlib import Path

import pytest

from recognition import (
    Cues,
    LoggedVisit,
    Recognizer,
    StoreError,
    read_visit_log,
    summarize_week,
)
from recognition.gallery import undo
from recognition.visits import log
from tests.visits import SyntheticStream, enroll_person, make_frames

RELEASED_DIRECTORY = Path(__file__).parents[2] / "released"


@pytest.fixture
def stream(recognizer):
    recognizer.configure(log_visits=True)
    enroll_person(recognizer, "Ada", 1)
    enroll_person(recognizer, "Bo", 2)
    return SyntheticStream(recognizer)


def play_visits(stream, *people):
    for person in people:
        stream.play(make_frames(person, 10))
    stream.recognizer.end_visits()


def read_names(recognizer):
    return [visit.name for visit in read_visit_log(recognizer.store)]


def read_rows(data_directory):
    with closing(sqlite3.connect(data_directory / "gallery.sqlite")) as connection:
        return connection.execute("SELECT * FROM visits").fetchall()


def test_nothing_is_logged_by_default(recognizer, data_directory):
    enroll_person(recognizer, "Ada", 1)
    content = (data_directory / "gallery.sqlite").read_bytes()
    play_visits(SyntheticStream(recognizer), 1, 3)
    assert (data_directory / "gallery.sqlite").read_bytes() == content


def test_log_has_times_and_for_strangers_nothing_else(stream, data_directory):
    generation = stream.recognizer.get_gallery().generation
    start_time = datetime(2026, 3, 2, 10, 30)
    stream.play([[]] * 10 + make_frames(1, 11) + make_frames(3, 10), cues=Cues(time=start_time))
    stream.recognizer.close()
    timestamp = start_time.timestamp()
    ada_id = stream.recognizer.people()[0].id
    assert read_rows(data_directory) == [
        (1, ada_id, timestamp + 1, 1),
        (2, None, pytest.approx(timestamp + 2.1, abs=1e-3), pytest.approx(0.9)),
    ]
    assert stream.results[-1].generation == generation
    assert stream.recognizer.store.get_undo_label() == "enrollment of Bo"


def test_open_visit_is_saved_at_intervals(stream, monkeypatch):
    monkeypatch.setattr(log, "_SAVE_INTERVAL_SECONDS", 0.95)
    stream.play(make_frames(1, 20))
    (visit,) = read_visit_log(stream.recognizer.store)
    assert visit.duration_seconds == pytest.approx(1.3)


def test_switching_the_log_off_stops_it(stream):
    play_visits(stream, 1)
    stream.recognizer.configure(log_visits=False)
    play_visits(stream, 2)
    assert read_names(stream.recognizer) == ["Ada"]


def test_enrolled_visitor_gets_the_open_visit(stream):
    stream.play(make_frames(3, 10))
    stream.recognizer.enroll_visitor(1, "Cy")
    stream.recognizer.end_visits()
    assert read_names(stream.recognizer) == ["Cy"]


def test_deletion_erases_past_and_open_visits_for_good(stream, data_directory):
    recognizer = stream.recognizer
    ada_id = recognizer.people()[0].id
    play_visits(stream, 1, 2, 3)
    recognizer.rename("Ada", "Ann")
    stream.play(make_frames(1, 10))
    assert read_names(recognizer) == ["Ann", "Bo", None, "Ann"]
    recognizer.delete("Ann")
    recognizer.end_visits()
    assert read_names(recognizer) == ["Bo", None]
    assert len(read_rows(data_directory)) == 2
    assert ada_id.encode() not in (data_directory / "gallery.sqlite").read_bytes()
    stream.play(make_frames(3, 10))
    recognizer.delete_everything()
    recognizer.end_visits()
    assert read_rows(data_directory) == []


def test_deleting_an_undone_enrollment_erases_its_visits(stream, data_directory):
    play_visits(stream, 2)
    stream.recognizer.undo()
    stream.recognizer.redo()
    assert read_names(stream.recognizer) == ["Bo"]
    stream.recognizer.undo()
    stream.recognizer.delete("Bo")
    assert read_rows(data_directory) == []


@pytest.mark.parametrize("max_undo_steps", [100, 1])
def test_visits_follow_a_merge(stream, data_directory, monkeypatch, max_undo_steps):
    monkeypatch.setattr(undo, "MAX_UNDO_STEPS", max_undo_steps)
    recognizer = stream.recognizer
    play_visits(stream, 1, 2)
    recognizer.merge("Ada", "Bo")
    recognizer.undo()
    assert read_names(recognizer) == ["Ada", "Bo"]
    recognizer.redo()
    recognizer.rename("Bo", "Cy")
    recognizer.undo()
    recognizer.rename("Bo", "Di")  # clears the redo stack, and with it unreachable people
    assert read_names(recognizer) == ["Di", "Di"]
    assert len(read_visit_log(recognizer.store, recognizer.people()[0].id)) == 2
    recognizer.delete("Di")
    assert read_rows(data_directory) == []


def test_log_drops_its_oldest_rows(stream, monkeypatch):
    monkeypatch.setattr(log, "MAX_LOGGED_VISITS", 2)
    play_visits(stream, 1, 2, 3)
    assert read_names(stream.recognizer) == ["Bo", None]


def test_failed_write_loses_neither_the_event_nor_the_row(stream):
    stream.play(make_frames(1, 3))
    with stream.recognizer.store.database.transaction() as connection:
        connection.execute("PRAGMA query_only = ON")
    with pytest.raises(StoreError, match="cannot be written"):
        stream.play(make_frames(1, 1))
    connection.execute("PRAGMA query_only = OFF")
    assert stream.play(make_frames(1, 1)) == [("arrival", 1, "Ada")]
    assert read_names(stream.recognizer) == ["Ada"]


def test_import_does_not_switch_the_log_on(stream, tmp_path):
    stream.recognizer.export_people(tmp_path / "people.zip")
    with Recognizer.temporary() as other:
        other.import_people(tmp_path / "people.zip", settings=True)
        assert not other.settings.log_visits


@pytest.mark.parametrize("path", ["gallery.sqlite", "version2/gallery.sqlite"])
def test_released_gallery_gains_an_empty_log_that_is_off(data_directory, path):
    data_directory.mkdir()
    shutil.copyfile(RELEASED_DIRECTORY / path, data_directory / "gallery.sqlite")
    with closing(sqlite3.connect(data_directory / "gallery.sqlite")) as connection:
        rows = connection.execute("SELECT name FROM details WHERE removed IS NULL").fetchall()
    with Recognizer(data_directory) as recognizer:
        assert {(person.name,) for person in recognizer.people()} == set(rows)
        assert not recognizer.settings.log_visits
        assert read_names(recognizer) == []
        recognizer.configure(log_visits=True)
        play_visits(SyntheticStream(recognizer), 3)
        assert read_names(recognizer) == [None]


def test_week_sums_the_seven_days_up_to_the_given_one():
    visits = [
        LoggedVisit("Ada", datetime(2026, 3, day, 23, 59), seconds)
        for day, seconds in [(1, 1), (2, 10), (8, 100), (8, 200), (9, 1000)]
    ]
    week = summarize_week(visits, date(2026, 3, 8))
    assert [(day.day.day, day.visit_count, day.duration_seconds) for day in week] == [
        (2, 1, 10),
        *((day, 0, 0) for day in range(3, 8)),
        (8, 2, 300),
    ]
