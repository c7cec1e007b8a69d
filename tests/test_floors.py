"""Lower bounds on the documented accuracy, on the research data."""

import contextlib
import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from recognition.errors import EnrollmentError
from recognition.gallery.serialization import serialize_face
from recognition.media.images import read_image
from recognition.people import Details
from recognition.recognizer import Recognizer

SFACE_PATH = "models/face_recognition_sface_2021dec_int8bq.onnx"


@pytest.fixture(autouse=True)
def shared_feature_cache(data_directory, tmp_path_factory, monkeypatch):
    """Share one cache between the protocols, several of which read the webcam frames."""
    monkeypatch.setenv("MINUTEFACE_CACHE", str(tmp_path_factory.getbasetemp() / "research-cache"))


@pytest.fixture(scope="session")
def sface_packs(research_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sface")
    with Recognizer(directory) as recognizer:
        recognizer.use_engine(str(research_data / SFACE_PATH))
    return directory / "packs"


def run_evaluation(run_cli, *arguments):
    return json.loads(run_cli("evaluate", *arguments, "--json")[1])


def test_webcam_protocol_meets_accuracy_bounds(research_data, run_cli):
    metrics = run_evaluation(run_cli, "webcam", research_data / "webcam")
    assert metrics["strangers_named"] == 0
    assert metrics["same_visit_named"] >= 0.99
    assert metrics["other_days_named"] >= 0.7
    assert metrics["other_days_dir_at_far_1"] >= 0.9


def test_webcam_protocol_meets_accuracy_bounds_with_sface(
    research_data, run_cli, data_directory, sface_packs
):
    shutil.copytree(sface_packs, data_directory / "packs")
    assert run_cli("engine", "use", "sface")[0] == 0
    metrics = run_evaluation(run_cli, "webcam", research_data / "webcam")
    assert metrics["engine"] == "SFace"
    assert metrics["strangers_named"] <= 0.001
    assert metrics["other_days_named"] >= 0.99
    assert metrics["same_visit_named"] >= 0.995


def test_pointing_protocol_meets_accuracy_bounds_for_photos_and_streams(research_data, run_cli):
    metrics = run_evaluation(run_cli, "pointing", research_data / "pointing04")
    (stream,) = metrics["stream"].values()
    assert metrics["known_named"] >= 0.95
    assert metrics["strangers_named"] <= 0.003
    assert stream["known_named"] >= 0.9
    assert stream["strangers_named"] <= 0.003


def test_clip_comparison_meets_accuracy_bounds_across_days(research_data, run_cli):
    metrics = run_evaluation(run_cli, "clips", research_data / "webcam")
    assert metrics["same_pairs_missed"] <= 3
    assert metrics["stranger_pairs_called_same"] == 0


def test_four_day_enrollment_rejects_impostors_at_the_same_camera(research_data, recognizer):
    live = research_data / "webcam" / "live"
    impostor_frames = [
        recognizer.look(read_image(frame))
        for day in sorted(live.glob("*/*"))
        if day.parent.name != "0007"
        for frame in sorted(day.iterdir())[::6]
    ]
    days = [sorted(day.iterdir()) for day in sorted((live / "0007").iterdir())]
    is_accepted = []
    for shift in range(0, 36, 3):
        recognizer.enroll("Ada", [day[shift * number % 36] for number, day in enumerate(days, 1)])
        is_accepted += [
            bool(face.name) for faces in impostor_frames for face in recognizer.judge(faces)
        ]
        recognizer.delete("Ada")
    assert np.mean(is_accepted) <= 0.005


def test_only_the_enrolled_person_of_two_in_a_video_is_identified(research_data, recognizer):
    recognizer.enroll("Woman", research_data / "video" / "head-pose-face-detection-female.mp4")
    video_path = research_data / "video" / "head-pose-face-detection-female-and-male.mp4"
    track_ids = set()
    is_accepted = []
    for result in recognizer.watch(video_path):
        woman, man = sorted(result.faces, key=lambda face: face.box.left)
        assert man.name is None
        track_ids.add(woman.track)
        is_accepted.append(woman.name == "Woman")
    assert len(track_ids) == 1
    assert np.mean(is_accepted) >= 0.8


def test_mislabeled_enrollment_photo_causes_few_false_accepts(research_data):
    with Recognizer.temporary() as recognizer:
        batches = [
            [
                face
                for session in range(1, 10)
                for face in recognizer.look(research_data / f"mmltur/images/{user}_{session}.jpg")[
                    :1
                ]
            ]
            for user in range(81, 101)
        ]
    batches.sort(key=lambda batch: np.mean([face.attributes.female for face in batch]))
    is_accepted = []
    for batch, (mislabeled, *probes) in itertools.pairwise(batches):  # mostly of one gender
        with Recognizer.temporary() as recognizer:
            recognizer.enroll("Ada", [*batch, mislabeled])
            is_accepted += [recognizer.judge([face])[0].name == "Ada" for face in probes]
    assert len(is_accepted) > 140
    assert np.mean(is_accepted) <= 0.02


def test_toddlers_are_not_confused(research_data, data_directory, sface_packs):
    shutil.copytree(sface_packs, data_directory / "packs")
    with Recognizer(data_directory) as recognizer:
        recognizer.use_engine("sface")
        pair = [research_data / "cases" / "toddlers" / name for name in ("a.jpg", "b.jpg")]
        recognizer.enroll("Ada", pair[0])
        assert [recognizer.identify(path).faces[0].name for path in pair] == ["Ada", None]
        assert not recognizer.compare(*pair).same


@pytest.mark.parametrize("case", ["masks", "sunglasses", "upside-down"])
@pytest.mark.parametrize("engine", ["pcanet", "sface"])
def test_defect_shared_with_a_stored_sample_gives_no_positive_score(
    research_data, data_directory, sface_packs, case, engine
):
    shutil.copytree(sface_packs, data_directory / "packs")
    with Recognizer(data_directory) as recognizer:
        photos = sorted((research_data / "cases" / case).rglob("*.jpg"))
        faces = [recognizer.look(photo)[0] for photo in photos[:-1]]
        with recognizer.store.edit("enrollment") as edit:  # as version 0.1.0 stored them
            person = edit.add_person("Ada", Details())
            for face in faces:
                sample = replace(serialize_face(face, "enrolled"), model_pack_id="")
                edit.add_sample(person, sample)
        recognizer.use_engine(engine)
        assert recognizer.identify(photos[-1]).faces[0].candidates[0].score < 0


@pytest.mark.parametrize("engine", ["pcanet", "sface"])
def test_visits_protocol_meets_its_floors_for_backlit_people_in_one_seat(
    research_data, run_cli, data_directory, sface_packs, tmp_path, engine
):
    shutil.copytree(sface_packs, data_directory / "packs")
    for person in ("0001", "0002", "0007"):  # a fifth of the frames, and the most similar impostors
        session = research_data / "webcam" / "live" / person / "day1"
        shutil.copytree(session, tmp_path / "people" / person)
    metrics = run_evaluation(run_cli, "visits", tmp_path / "people", "--engine", engine)
    assert (metrics["visits"], metrics["same_day_returns"]) == (9, 3)
    assert metrics["one_arrival_one_departure"] >= 0.95
    assert metrics["visits_wrongly_named"] == metrics["frames_wrongly_labeled"] == 0
    assert metrics["enrolled_visits_named"] >= 0.9
    assert metrics["returns_with_same_number"] >= 0.9
    assert metrics["numbers_shared_by_two_people"] == 0


def test_sface_enrolls_both_of_two_photos_of_one_person(
    research_data, recognizer, data_directory, sface_packs
):
    shutil.copytree(sface_packs, data_directory / "packs")
    recognizer.configure(pack="sface.npz", estimate_traits=False)
    directory = research_data / "mmltur" / "images"
    pair_count = 0
    for user in range(1, 41):
        paths = [directory / f"{user}_{visit}.jpg" for visit in (1, 2)]
        with contextlib.suppress(EnrollmentError):
            pair_count += recognizer.enroll(f"User {user}", paths).added == 2
    assert pair_count >= 30
