"""A host program's own loop, and network streams in the API and the commands."""

import json
from itertools import islice

import numpy as np
import pytest

from recognition import Cues, InputError, ModelPackError, Recognizer, Recorder, explain, replay
from recognition.sources import live
from tests.app.sources.fakes import FakeCameras, make_noisy_reader
from tests.faces import load_portrait, render_scene, save_image
from tests.media import write_media
from tests.stream_servers import StreamServer

SCENE = render_scene(("eileen", 170, 1.3, 0), ("grace", 480))
UNREACHABLE_URL = "rtsp://ada:hunter2@127.0.0.1:0/video"  # port 0 is refused before connecting


@pytest.fixture
def enrolled_recognizer(recognizer):
    recognizer.enroll("Ada", load_portrait("eileen"))
    return recognizer


@pytest.fixture
def server():
    with StreamServer("http", lambda _: SCENE) as instance:
        instance.interval_seconds = 0.1
        yield instance


def test_bgr_arrays_give_same_results_as_rgb_arrays(enrolled_recognizer, data_directory, tmp_path):
    expected = enrolled_recognizer.look(SCENE)[0].embedding
    frame = SCENE[..., ::-1]
    with Recognizer(data_directory, channel_order="BGR") as bgr_recognizer:
        faces = [
            bgr_recognizer.look(frame)[0],
            bgr_recognizer.identify(frame).faces[0],
            bgr_recognizer.identify_together([frame])[0].faces[0],
            bgr_recognizer.identify(save_image(SCENE, tmp_path / "a.png")).faces[0],
        ]
        assert [face.embedding for face in faces] == [pytest.approx(expected, abs=1e-5)] * 4
        assert np.array_equal(bgr_recognizer.process(frame).image, SCENE)
        assert bgr_recognizer.enroll("Ada", load_portrait("eileen")[..., ::-1]).added == 0
    with pytest.raises(InputError, match="'rgb' or 'bgr', not 'gbr'"):
        Recognizer.temporary(channel_order="gbr")


def test_overwritten_opencv_names_the_remedy_for_viola_jones(monkeypatch):
    monkeypatch.delattr("cv2.CascadeClassifier")
    with (
        Recognizer.temporary(detector="viola-jones") as recognizer,
        pytest.raises(ModelPackError, match="reinstall --no-deps opencv-contrib-python"),
    ):
        recognizer.identify(SCENE)


def test_embedding_is_a_copy_of_the_unit_vector(enrolled_recognizer):
    ada, stranger = enrolled_recognizer.identify(SCENE).faces
    (portrait,) = enrolled_recognizer.look(load_portrait("eileen"))
    ada.embedding[:] = 0
    assert np.linalg.norm(ada.embedding) == pytest.approx(1, abs=1e-4)
    assert ada.embedding @ portrait.embedding > stranger.embedding @ portrait.embedding + 0.3


def test_drawing_marks_each_face_on_a_copy_in_host_order(enrolled_recognizer):
    result = enrolled_recognizer.identify(SCENE.copy())
    drawing = enrolled_recognizer.draw(result)
    assert np.array_equal(result.image, SCENE)
    known, unknown = (drawing[face.box.bottom, face.box.right] for face in result.faces)
    assert (known.argmax(), unknown.argmax()) == (1, 0)  # green and orange
    left, top, _, bottom = result.faces[0].box
    assert (drawing[top - 20 : top, left : left + 60].sum(axis=2) < 60).any()  # the caption's text
    assert np.array_equal(drawing[top + 5 : bottom - 5, 170], SCENE[top + 5 : bottom - 5, 170])
    with Recognizer.temporary(channel_order="bgr") as bgr_recognizer:
        assert np.array_equal(bgr_recognizer.draw(result), drawing[..., ::-1])


def test_explanation_covers_known_and_unknown_faces(recognizer):
    assert explain(recognizer.identify(SCENE).faces[0], recognizer).startswith("No face is enr")
    recognizer.enroll("Ada", load_portrait("eileen"))
    for faces in (
        recognizer.identify(SCENE).faces,
        recognizer.process(SCENE).faces,
        recognizer.identify_together([SCENE])[0].faces,
    ):
        assert explain(faces[0], recognizer) == "The face fits Ada well."
        assert explain(faces[1], recognizer).startswith("The face does not fit Ada")


def test_watch_reads_camera_with_time_cue_and_releases_it(enrolled_recognizer, monkeypatch):
    cameras = FakeCameras(monkeypatch, make_noisy_reader(SCENE))
    results = enrolled_recognizer.watch(np.int64(0), lambda _: Cues(height=170))
    first, second = islice(results, 2)
    assert [face.name for face in first.faces] == ["Ada", None]
    assert 0 == first.seconds < second.seconds
    assert first.faces[0].cues.height == 170
    assert first.faces[0].cues.time is not None
    results.close()
    assert (cameras.opened_numbers, cameras.open_count) == ([0], 0)


def test_watch_raises_for_missing_camera(recognizer, monkeypatch):
    FakeCameras(monkeypatch, None)
    monkeypatch.setattr(live, "FAULT_TIMEOUT_SECONDS", 0)
    with pytest.raises(InputError, match="No camera was found"):
        next(recognizer.watch(7))


def test_watch_reconnects_to_stream_and_records_no_password(enrolled_recognizer, server, tmp_path):
    def restore_server(fault):
        faults.append(fault)
        server.is_online = True

    faults = []
    recorder = Recorder(enrolled_recognizer)
    for result in enrolled_recognizer.watch(server.url, on_fault=restore_server):
        recorder.add(result, server.url)
        if faults:
            break
        server.is_online = False
    assert result.faces[0].name == "Ada"
    path = recorder.save(tmp_path / "a")
    assert b"hunter2" not in path.read_bytes()
    assert {answer.source for answer in replay(path, enrolled_recognizer)} == {server.public_url}


@pytest.mark.parametrize("option", [[], ["--source"]])
def test_identify_prints_stream_without_password(
    enrolled_recognizer, run_cli, server, tmp_path, option
):
    server.body = write_media(tmp_path / "a.mp4", [SCENE] * 2).read_bytes()
    status, output, errors = run_cli("identify", *option, server.url, "--json")
    line = json.loads(output.splitlines()[0])
    assert (status, errors) == (0, "")
    assert (line["source"], line["faces"][0]["name"]) == (server.public_url, "Ada")


def test_verify_and_enroll_read_stream(enrolled_recognizer, run_cli, server, monkeypatch):
    server.render_frame = lambda _: render_scene(("eileen", 320))
    status, output, _ = run_cli("verify", "Ada", "--source", server.url, "--seconds", 1)
    assert (status, output.split(":")[0]) == (1, "Not verified")  # a still photo
    server.render_frame = lambda _: render_scene(("grace", 320))
    guide = Recognizer.guide
    monkeypatch.setattr(Recognizer, "guide", lambda self: guide(self, patience=1))
    assert run_cli("enroll", "Grace", server.url)[0] == 0
    assert enrolled_recognizer.identify(load_portrait("grace")).faces[0].name == "Grace"


@pytest.mark.parametrize(
    "arguments",
    [
        [UNREACHABLE_URL],
        ["--source", UNREACHABLE_URL],
        ["identify", "--json", "--source", UNREACHABLE_URL],
        ["identify", "--json", UNREACHABLE_URL.replace("rtsp", "rtps")],
        ["identify", "a.jpg", UNREACHABLE_URL],
        ["enroll", UNREACHABLE_URL],
        ["verify", UNREACHABLE_URL],
        ["verify", "Ada", UNREACHABLE_URL],
        ["compare", UNREACHABLE_URL, UNREACHABLE_URL],
        ["replay", UNREACHABLE_URL],
    ],
    ids=lambda arguments: " ".join(argument[:8] for argument in arguments),
)
def test_misplaced_or_malformed_url_fails_without_its_password(run_cli, arguments):
    status, output, errors = run_cli(*arguments)
    assert status in (1, 2)
    assert "Error" in errors
    assert "hunter2" not in output + errors
