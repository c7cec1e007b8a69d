from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognition import InputError, PipelineConfig, Recognizer, VisitConfig
from recognition.visits.monitor import mark_last
from tests.faces import (
    make_face,
    make_similar_vector,
    make_unit_vector,
    process_frames,
    render_scene,
    save_video,
)
from tests.visits import SyntheticStream, enroll_person, make_frames, summarize_events

ADA = 1
BO = 2


@pytest.fixture
def stream(recognizer):
    enroll_person(recognizer, "Ada", ADA)
    return SyntheticStream(recognizer)


def make_unclear(frames):
    return [[replace(face, quality=replace(face.quality, blur=0.9))] for (face,) in frames]


def test_visit_has_one_arrival_and_one_departure_at_its_first_and_last_frame(stream):
    stream.wait(1)
    assert stream.play(make_frames(ADA, 11)) == [("arrival", 1, "Ada")]
    (visit,) = stream.recognizer.list_visits()
    assert (visit.name, visit.visitor, visit.track) == ("Ada", None, ADA)
    assert stream.wait(2.9) == []
    assert stream.recognizer.list_visits()[0].track is None
    assert stream.wait(0.3) == [("departure", 1, "Ada")]
    assert stream.recognizer.list_visits() == []
    arrival, departure = (event for result in stream.results for event in result.events)
    assert arrival.seconds == 1
    assert departure.to_json() == {
        "event": "departure",
        "visit": 1,
        "name": "Ada",
        "probability": pytest.approx(1, abs=0.05),
        "seconds": 2,
        "duration_seconds": 1,
    }


@pytest.mark.parametrize("person", [ADA, BO])
def test_visit_survives_a_gap_and_a_new_track(stream, person):
    assert len(stream.play(make_frames(person, 10))) == 1
    assert stream.wait(2) == []
    assert stream.play(make_frames(person, 10, track=7, x_offset=200, seed=2000)) == []
    assert stream.recognizer.list_visits()[0].duration_seconds == pytest.approx(3.9)


@pytest.mark.parametrize(("offset_seconds", "visit_id"), [(20, 1), (100, 2), (-5, 2)])
def test_visit_survives_a_short_pause_of_the_stream(stream, offset_seconds, visit_id):
    stream.play(make_frames(ADA, 5))
    stream.offset_seconds = offset_seconds
    stream.play(make_frames(ADA, 5))
    assert [visit.id for visit in stream.recognizer.list_visits()] == [visit_id]


def test_mismatching_frames_within_a_visit_start_no_other(stream):
    frames = [*make_frames(ADA, 5), *make_frames(9, 5), *make_frames(ADA, 5, track=3)]
    assert stream.play(frames) + stream.wait(4) == [("arrival", 1, "Ada"), ("departure", 1, "Ada")]


def test_single_frame_and_unclear_faces_are_no_visit(stream):
    frames = [*make_frames(ADA, 1), *make_unclear(make_frames(BO, 20, x_offset=200))]
    assert stream.play(frames) + stream.wait(4) == []


def test_short_visit_of_a_stranger_is_reported_when_it_ends(stream):
    assert stream.play(make_frames(BO, 5)) == []
    assert stream.wait(4) == [("arrival", 1, "Visitor 1"), ("departure", 1, "Visitor 1")]


@pytest.mark.parametrize("track", [ADA, BO], ids=["same track", "new track"])
def test_face_in_the_same_position_ends_the_visit_and_never_gets_its_name(stream, track):
    stream.play(make_frames(ADA, 10))
    events = []
    for frame in [*make_unclear(make_frames(BO, 3, track)), *make_frames(BO, 10, track)]:
        events += stream.play([frame])
        assert "Ada" not in stream.get_captions()[0]
    assert events == [("departure", 1, "Ada"), ("arrival", 2, "Visitor 1")]


def test_name_is_held_through_weak_frames_for_a_bounded_time(stream):
    stream.play(make_frames(ADA, 10))
    expected = stream.get_captions()
    assert stream.play(make_unclear(make_frames(ADA, 19))) == []
    assert stream.results[-1].faces[0].name is None
    assert stream.get_captions() == expected
    assert stream.play(make_unclear(make_frames(ADA, 30))) == []
    assert stream.get_captions() == ["unclear: too blurred"]


def test_minority_of_named_frames_names_no_visit(recognizer):
    recognizer.configure(online_graph=False)
    enroll_person(recognizer, "Ada", ADA)

    def make_frame(cosine):
        vector = make_similar_vector(make_unit_vector(ADA), make_unit_vector(BO), cosine)
        return [replace(make_face(vector), track=1)]

    cosines = np.linspace(0.1, 0.9, 17)
    is_named = [bool(recognizer.judge(make_frame(cosine))[0].name) for cosine in cosines]
    unnamed, named = map(make_frame, cosines[is_named.index(True) - 1 :][:2])
    stream = SyntheticStream(recognizer)
    assert stream.play([unnamed, unnamed, unnamed, named] * 6) == [("arrival", 1, "Visitor 1")]
    assert stream.play([named] * 6) == [("identification", 1, "Ada")]
    assert stream.results[-1].faces[0].name == "Ada"
    assert recognizer.list_visitor_faces(1) == []


def test_returning_strangers_keep_their_numbers(stream):
    arrivals = []
    for index, person in enumerate([2, 3, 2, 4, 3]):
        events = stream.play(make_frames(person, 10, track=10 + index, seed=100 * index + 100))
        arrivals += [caption for kind, _, caption in events if kind == "arrival"]
    assert arrivals == [f"Visitor {number}" for number in (1, 2, 1, 3, 2)]
    assert stream.get_captions() == ["Visitor 2"]


def test_two_matching_faces_in_one_frame_are_two_visitors(stream):
    pairs = zip(make_frames(BO, 10), make_frames(BO, 10, track=5, x_offset=200), strict=True)
    stream.play([first + second for first, second in pairs])
    assert stream.get_captions() == ["Visitor 1", "Visitor 2"]


def test_enrolling_a_visitor_stores_the_faces_of_all_visits_and_identifies_the_open_one(stream):
    recognizer = stream.recognizer
    stream.play(make_frames(BO, 10))
    stream.wait(4)
    stream.play(make_frames(BO, 10, seed=2000))
    assert recognizer.enroll_visitor(1, "Bo", height=170).face_count == 10
    assert [visit.name for visit in recognizer.list_visits()] == ["Bo"]
    identification, departure = recognizer.end_visits()
    assert (identification.kind, identification.name) == ("identification", "Bo")
    assert (identification.visitor, departure.visitor) == (1, None)
    with pytest.raises(InputError, match="Visitor 1"):
        recognizer.enroll_visitor(1, "Cy")


def test_visitors_are_bounded_and_never_written(data_directory):
    config = PipelineConfig(visits=VisitConfig(max_visitors=2, max_visitors_with_crops=1))
    with Recognizer(data_directory, config=config) as recognizer:
        stream = SyntheticStream(recognizer)
        for person in (2, 3, 4, 3, 2):
            stream.play(make_frames(person, 10))
        assert stream.get_captions() == ["Visitor 4"]  # person 2 was evicted, and person 3 was not
        assert [bool(recognizer.list_visitor_faces(number)) for number in (1, 2, 3)] == [0, 1, 0]
    assert not data_directory.exists()


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda recognizer, _: recognizer.rename("Ada", "Ann"), "Ann"),
        (lambda recognizer, _: recognizer.configure(online_graph=False), "Ada"),
        (lambda recognizer, _: recognizer.delete("Ada"), "Visitor 1"),
        (lambda recognizer, _: recognizer.undo(), "Visitor 1"),
        (lambda recognizer, face: recognizer.reject(face), "Visitor 1"),
    ],
    ids=["rename", "configure", "delete", "undo", "reject"],
)
def test_open_visit_follows_an_edit(stream, edit, expected):
    frames = make_frames(ADA, 1) * 10
    stream.play(frames)
    edit(stream.recognizer, stream.results[-1].faces[0])
    assert [visit.caption for visit in stream.recognizer.list_visits()] == [expected]
    assert stream.play(frames[:3]) == []
    assert stream.get_captions()[0].startswith(expected)
    assert stream.wait(4) == [("departure", 1, expected)]


def test_new_stream_ends_the_visits_and_keeps_the_visitors(stream):
    stream.play(make_frames(BO, 10))
    stream.recognizer.new_stream()
    assert stream.recognizer.list_visits() == []
    events = stream.play(make_frames(BO, 10))
    assert events == [("departure", 1, "Visitor 1"), ("arrival", 2, "Visitor 1")]


@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 3), st.integers(1, 10)), max_size=8))
def test_every_visit_arrives_once_and_departs_once(segments):
    with Recognizer.temporary() as recognizer:
        enroll_person(recognizer, "Ada", ADA)
        stream = SyntheticStream(recognizer)
        events = []
        for person, track, count in segments:
            if person:
                events += stream.play(make_frames(person, count, track, x_offset=60 * track))
            else:
                events += stream.wait(count / 2)
        events += summarize_events(recognizer.end_visits())
    for visit_id in range(1, len({event[1] for event in events}) + 1):
        kinds = [kind for kind, visit, _ in events if visit == visit_id]
        assert kinds == ["arrival", "departure"]


def test_watch_ends_every_visit_with_its_last_frame(recognizer, tmp_path):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    frames = [render_scene(("eileen", 320))] * 5 + [render_scene(("grace", 320))] * 10
    results = list(recognizer.watch(save_video(frames, tmp_path / "door.avi")))
    assert len(results) == len(frames)
    assert summarize_events(event for result in results for event in result.events) == [
        ("arrival", 1, "Ada"),
        ("departure", 1, "Ada"),
        ("arrival", 2, "Visitor 1"),
        ("departure", 2, "Visitor 1"),
    ]


@pytest.mark.parametrize(("person", "expected"), [("eileen", "Ada"), ("grace", None)])
def test_dark_frame_holds_the_name_for_the_same_person_only(recognizer, person, expected):
    recognizer.enroll("Ada", render_scene(("eileen", 320)))
    dark_frame = (render_scene((person, 320)) * 0.06).astype(np.uint8)
    result = process_frames(recognizer, [render_scene(("eileen", 320))] * 5 + [dark_frame])[-1]
    (face,) = result.faces
    assert face.name is None
    assert result.get_label(face).face.name == expected


def test_mark_last_marks_the_item_before_an_error():
    def iter_items():
        yield from "ab"
        raise InputError("truncated")

    items = mark_last(iter_items())
    assert [next(items), next(items)] == [("a", False), ("b", True)]
    with pytest.raises(InputError, match="truncated"):
        next(items)
