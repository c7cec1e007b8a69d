"""Videos are decoded as a media player displays them, and oversized images at half size."""

import json
import os
import socket
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from recognition.errors import InputError
from recognition.media import images
from recognition.media.audio import read_audio
from recognition.media.video import read_video
from tests.faces import load_portrait, render_scene, save_image
from tests.media import write_media
from tests.voices import make_voice

ROOT = Path(__file__).parents[3]


def compute_mean_error(frame, expected_image):
    return np.abs(frame.image.astype(int) - expected_image).mean()


@pytest.mark.parametrize(("aspect_ratio", "stored_size"), [(2, (320, 480)), (0.5, (640, 240))])
def test_non_square_pixels_are_stretched(tmp_path, aspect_ratio, stored_size):
    expected = render_scene(("grace", 200))
    stored = cv2.resize(expected, stored_size, interpolation=cv2.INTER_AREA)
    video = write_media(tmp_path / "a.mp4", [stored], pixel_aspect_ratio=Fraction(aspect_ratio))
    (frame,) = read_video(video)
    assert compute_mean_error(frame, expected) < 3


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_rotation_and_mirroring_are_applied_after_stretching(tmp_path, quarter_turns, is_mirrored):
    image = np.roll(render_scene(("grace", 200)), 80, axis=0)
    video = write_media(
        tmp_path / "a.mp4",
        [cv2.resize(image, (320, 480))],
        pixel_aspect_ratio=Fraction(2),
        rotation=(90 * quarter_turns, is_mirrored),
    )
    (frame,) = read_video(video)
    expected = np.rot90(image, quarter_turns)[:, :: -1 if is_mirrored else 1]
    assert compute_mean_error(frame, expected) < 3


def test_face_in_real_anamorphic_video_is_identified(recognizer, research_data):
    recognizer.enroll("Ada", research_data / "video" / "talking" / "bbaf2n.mp4")
    results = recognizer.watch(research_data / "cases" / "anamorphic" / "sar2.mp4")
    assert [face.name for result in results for face in result.faces] == ["Ada"] * 5


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_variable_frame_rate_keeps_timestamps(tmp_path, suffix):
    video = write_media(tmp_path / f"a{suffix}", [render_scene()] * 4, times=[2, 2.04, 2.5, 4])
    assert [frame.seconds for frame in read_video(video)] == pytest.approx([0, 0.04, 0.5, 2])


def test_avi_with_reordered_frames_has_uniform_timestamps(tmp_path):
    frames = [render_scene(("grace", 100 + x), size=(96, 160)) for x in range(12)]
    video = write_media(tmp_path / "a.avi", frames, codec="h264")
    assert [frame.seconds for frame in read_video(video)] == pytest.approx(np.arange(12) / 10)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_video_with_longer_audio_raises_only_if_truncated(tmp_path, suffix):
    frames = [render_scene(("grace", 100 + 9 * x)) for x in range(20)]
    video = write_media(tmp_path / f"a{suffix}", frames, make_voice(0))
    assert len(list(read_video(video))) == 20
    content = video.read_bytes()
    for fraction in (0.3, 0.5, 0.7):
        video.write_bytes(content[: int(fraction * len(content))])
        with pytest.raises(InputError, match=r"breaks off after [1-9]"):
            list(read_video(video))


@pytest.mark.parametrize("read", [read_audio, lambda path: list(read_video(path))])
def test_playlist_references_to_files_or_urls_are_not_followed(tmp_path, read):
    write_media(tmp_path / "other.ts", [render_scene()] * 5, make_voice(0))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in (
            ("a.mp4", "ffconcat version 1.0\nfile other.ts\n"),
            ("a.m3u8", playlist.format("other.ts")),
            ("b.m3u8", playlist.format(f"http://127.0.0.1:{server.getsockname()[1]}/a.ts")),
        ):
            (tmp_path / name).write_text(text)
            with pytest.raises(InputError, match="damaged"):
                read(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_identifying_photo_does_not_import_ffmpeg(tmp_path):
    program = (
        "import sys; from app.cli import cli\n"
        "cli(['identify', sys.argv[1]], standalone_mode=False); sys.exit('av' in sys.modules)"
    )
    path = save_image(load_portrait("grace"), tmp_path / "a.jpg")
    subprocess.run([sys.executable, "-c", program, path], cwd=ROOT, check=True)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_half_size_decoding_keeps_full_size_boxes(run_cli, tmp_path, monkeypatch, suffix):
    upright = render_scene(("grace", 400, 2, 0))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.rot90(upright)).save(path, exif=exif)
    (expected,) = json.loads(run_cli("identify", path, "--json")[1])["faces"]

    monkeypatch.setattr(images, "_MAX_FULL_SIZE_PIXELS", 100_000)
    image, full_shape = images.read_image_and_shape(path)
    assert image.shape == (240, 320, 3)
    assert full_shape == upright.shape
    assert images.read_image(path, full_size=True).shape == upright.shape
    (face,) = json.loads(run_cli("identify", path, "--json")[1])["faces"]
    assert face["box"] == pytest.approx(expected["box"], abs=6)


def test_oversized_image_is_not_decoded_concurrently_with_others(run_cli, tmp_path, monkeypatch):
    widths = []

    def convert_slowly(pil_image, convert=images._convert_to_rgb):
        widths.append(pil_image.width)
        time.sleep(0.1)
        widths.append(pil_image.width)
        return convert(pil_image)

    monkeypatch.setattr(images, "_convert_to_rgb", convert_slowly)
    monkeypatch.setattr(images, "_MAX_FULL_SIZE_PIXELS", 100_000)
    small_path = save_image(render_scene(size=(9, 9)), tmp_path / "a.jpg")
    oversized_path = save_image(render_scene(), tmp_path / "b.jpg")
    assert run_cli("identify", small_path, oversized_path, small_path)[0] == 0
    assert widths == [9, 9, 320, 320, 9, 9]


def test_memory_error_affects_only_its_own_file(run_cli, tmp_path, monkeypatch):
    def convert_if_small(pil_image, convert=images._convert_to_rgb):
        if pil_image.width > 240:
            raise MemoryError
        return convert(pil_image)

    monkeypatch.setattr(images, "_convert_to_rgb", convert_if_small)
    large_path = save_image(render_scene(), tmp_path / "a.jpg")
    small_path = save_image(load_portrait("grace"), tmp_path / "b.jpg")
    exit_code, stdout, _ = run_cli("identify", large_path, small_path, "--json")
    large_result, small_result = map(json.loads, stdout.splitlines())
    assert exit_code == 1
    assert "memory" in large_result["error"]
    assert len(small_result["faces"]) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_200_megapixel_image_is_identified_within_memory_limit(tmp_path):
    image = Image.new("RGB", (16320, 12240), "gray")
    image.paste(Image.fromarray(load_portrait("grace")).resize((4800, 4800)), (9000, 4000))
    image.save(tmp_path / "a.jpg")
    image.close()
    save_image(load_portrait("grace"), tmp_path / "b.jpg")
    program = (
        "import resource; from app.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2_500_000_000,) * 2); main()"
    )
    stdout = subprocess.check_output(
        [sys.executable, "-c", program, "identify", "--json", *sorted(tmp_path.glob("*.jpg"))],
        cwd=ROOT,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    large_box, small_box = (json.loads(line)["faces"][0]["box"] for line in stdout.splitlines())
    assert large_box == pytest.approx(np.array(small_box) * 20 + [9000, 4000] * 2, abs=150)


def test_video_above_size_limit_is_refused_with_its_size(tmp_path):
    path = tmp_path / "a.avi"
    jpeg = cv2.imencode(".jpg", np.zeros((8400, 8400), np.uint8))[1].tobytes()
    with av.open(path, "w") as container:
        stream = container.add_mux_stream("mjpeg", 10, width=8400, height=8400)
        packet = av.Packet(jpeg)
        packet.stream = stream
        packet.pts = 0
        container.mux(packet)
    with pytest.raises(InputError, match="frames of 8400×8400 pixels, and the limit is 8192×8192"):
        list(read_video(path))
