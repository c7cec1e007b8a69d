"""Audio tracks in videos, and audio-only files with video suffixes, in `enroll` and `identify`."""

import json

import numpy as np
import pytest

from recognition.media.audio import SAMPLE_RATE, Sound, read_audio
from recognition.media.video import read_video
from tests.faces import load_portrait, render_scene, save_image
from tests.media import write_media
from tests.voices import make_voice, write_voice


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture
def talking_video_path(tmp_path):
    return write_media(tmp_path / "a.mp4", [render_scene(("grace", 320))] * 3, make_voice(1, 0, 8))


def test_soundtrack_is_enrolled_only_on_request(run_cli, recognizer, talking_video_path):
    assert run_cli("enroll", "Grace", talking_video_path)[::2] == (0, "")
    assert recognizer.people()[0].voices == ()
    assert run_cli("enroll", "Grace", talking_video_path, "--voice")[::2] == (0, "")
    assert recognizer.identify_voice(make_voice(1, take=1)).name == "Grace"


def test_soundtrack_of_other_person_is_skipped_with_their_video(recognizer, talking_video_path):
    recognizer.enroll("Grace", load_portrait("grace"))
    recognizer.enroll("Eileen", load_portrait("eileen"))
    sources = [render_scene(("eileen", 320)), talking_video_path]
    enrollment = recognizer.enroll("Eileen", sources, voice=True)
    assert enrollment.utterance_count == 0
    assert [skipped.source for skipped in enrollment.skipped] == [str(talking_video_path)] * 2


@pytest.mark.parametrize("amplitude", [0, 0.3])
def test_silence_and_music_are_ignored_without_error(run_cli, tmp_path, amplitude):
    frequencies = np.repeat([262, 330, 392, 523], SAMPLE_RATE // 2)
    audio = Sound(amplitude * np.sin(2 * np.pi * np.cumsum(frequencies) / SAMPLE_RATE), SAMPLE_RATE)
    video_path = write_media(tmp_path / "a.mp4", [render_scene(("grace", 320))] * 3, audio)
    status, _, errors = run_cli("enroll", "Grace", video_path)
    assert (status, errors) == (0, "")
    status, output, _ = run_cli("identify", video_path, "--json")
    assert status == 0
    assert ["voice" in record for record in parse_json_lines(output)] == [False] * 3


def test_voice_over_is_identified_separately_from_face(run_cli, recognizer, tmp_path):
    recognizer.enroll("Eileen", [load_portrait("eileen"), make_voice(1, seconds=8)])
    video_path = write_media(
        tmp_path / "a.mp4", [render_scene(("grace", 320))] * 3, make_voice(1, take=1)
    )
    _, output, _ = run_cli("identify", video_path, "--json")
    records = parse_json_lines(output)
    assert [face["name"] for record in records for face in record["faces"]] == [None] * 3
    assert [record.get("voice", {}).get("name") for record in records] == [None, None, "Eileen"]
    assert recognizer.identify_voice(video_path).name == "Eileen"
    assert recognizer.enroll("Grace", video_path).utterance_count == 0


def test_audio_only_containers_are_read_and_unsupported_files_are_listed(run_cli, tmp_path):
    directory = tmp_path / "memos"
    write_media(directory / "a.m4a", sound=make_voice(1))
    write_media(directory / "b.mp4", sound=make_voice(1, take=1))
    write_media(directory / "c.webm", sound=make_voice(1, take=2), sound_codec="libopus")
    for name in ("notes.txt", "raw.cr2", "Thumbs.db", ".DS_Store"):
        (directory / name).touch()

    status, output, enroll_errors = run_cli("enroll", "Ada", directory)
    assert (status, output) == (0, "Enrolled Ada with 3 samples.\n")
    assert enroll_errors.endswith(": notes.txt, raw.cr2.\n")

    write_voice(directory / "d.wav", 1, take=3)
    status, output, identify_errors = run_cli("identify", directory, "--json")
    assert (status, identify_errors) == (0, enroll_errors)
    records = parse_json_lines(output)
    assert [record["voice"]["name"] for record in records] == ["Ada"] * 4
    assert not any("faces" in record for record in records)


def test_long_list_of_unsupported_files_is_truncated(run_cli, tmp_path):
    save_image(render_scene(), tmp_path / "photos" / "a.jpg")
    for index in range(25):
        (tmp_path / "photos" / f"{index}.aae").touch()
    _, _, errors = run_cli("identify", tmp_path / "photos")
    assert errors.endswith("19.aae and 5 more (.aae).\n")


def test_real_video_with_other_speakers_sound_stores_no_voice(recognizer, research_data, tmp_path):
    directory = research_data / "video" / "talking"
    images = [frame.image for frame in read_video(directory / "lbbc2a.mp4")]
    sound = read_audio(directory / "bbaf2n.wav")
    enrollment = recognizer.enroll("Bo", write_media(tmp_path / "a.mp4", images, sound, rate=25))
    assert enrollment.face_count > 0
    assert enrollment.utterance_count == 0
