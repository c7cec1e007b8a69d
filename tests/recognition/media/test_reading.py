import os
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from recognition.errors import InputError
from recognition.media.files import list_media_files
from recognition.media.images import MAX_PIXELS, read_image
from recognition.media.video import read_stream, read_video
from recognition.recognizer import Recognizer
from tests.faces import load_portrait, render_scene, save_image, save_video

# Registers only the encoder, so that decoding goes through the product's code.
Image.register_save("HEIF", lambda photo, file, _: pillow_heif.from_pillow(photo).save(file))
Image.register_extension("HEIF", ".heic")


@pytest.fixture(autouse=True)
def unregister_heif_opener(monkeypatch):
    """imageio registers it when it loads the test portraits, but the product cannot rely on it."""
    load_portrait("eileen")
    Image.init()
    monkeypatch.setattr(Image, "ID", [name for name in Image.ID if name != "HEIF"])


@pytest.fixture(scope="module")
def enrolled_recognizer():
    with Recognizer.temporary() as recognizer:
        recognizer.enroll("Eileen", load_portrait("eileen"))
        recognizer.enroll("Grace", load_portrait("grace"))
        yield recognizer


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("grey.jpg", "L"),
        ("cmyk.jpg", "CMYK"),
        ("alpha.png", "RGBA"),
        ("palette.png", "P"),
        ("deep.png", "I;16"),
        ("deep.tif", "I;16"),
        ("a.webp", "RGB"),
        ("a.heic", "RGB"),
        ("é 李/A.JPG", "RGB"),
    ],
)
def test_identity_is_independent_of_image_format(enrolled_recognizer, tmp_path, name, mode):
    photo = Image.fromarray(load_portrait("eileen"))
    gray_16_bit = Image.fromarray(np.asarray(photo.convert("L")).astype(np.uint16) * 257)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (gray_16_bit if mode == "I;16" else photo.convert(mode)).save(tmp_path / name)
    (path,) = list_media_files(tmp_path)
    assert [face.name for face in enrolled_recognizer.identify(path).faces] == ["Eileen"]


@pytest.mark.parametrize(("orientation", "quarter_turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(tmp_path, orientation, quarter_turns):
    upright = render_scene(("grace", 200))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.rot90(upright, quarter_turns)).save(
        tmp_path / "a.jpg", exif=exif, quality=95
    )
    assert np.abs(read_image(tmp_path / "a.jpg").astype(int) - upright).mean() < 2


def test_image_format_is_detected_from_content(tmp_path):
    path = save_image(load_portrait("grace"), tmp_path / "a.png").rename(tmp_path / "a.jpg")
    np.testing.assert_array_equal(read_image(path), load_portrait("grace"))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".heic", ".avif"])
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_error_names_empty_or_truncated_image(tmp_path, suffix, fraction):
    path = save_image(load_portrait("grace"), tmp_path / f"broken{suffix}")
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="broken"):
        read_image(path)


@pytest.mark.filterwarnings("ignore:Image size .* exceeds limit")
def test_image_above_pixel_limit_raises(tmp_path):
    Image.new("1", (15000, MAX_PIXELS // 15000 + 1)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="210 megapixels"):
        read_image(tmp_path / "huge.png")


def test_directory_is_listed_in_natural_order_without_hidden_files(tmp_path):
    for name in ("10.jpg", "2.JPG", "b/1.png", "Thumbs.db", ".DS_Store", "._2.JPG", ".git/3.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    names = [path.relative_to(tmp_path).as_posix() for path in list_media_files(tmp_path)]
    assert names == ["2.JPG", "10.jpg", "b/1.png"]


def test_error_names_corrupt_avif(tmp_path):
    path = save_image(load_portrait("grace"), tmp_path / "broken.avif")
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b"mdat") + 4].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="broken"):
        read_image(path)


def test_overlong_path_raises(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        list_media_files(tmp_path / ("x" * 300))


def test_unreadable_directory_is_listed_and_raises_when_read(tmp_path, monkeypatch):
    photo = save_image(render_scene(), tmp_path / "a.jpg")
    unreadable = tmp_path / "closed"
    unreadable.mkdir()

    def scan_directory(path, scandir=os.scandir):
        if path == str(unreadable):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_directory)
    assert list_media_files(tmp_path) == [photo, unreadable]
    with pytest.raises(InputError, match="closed cannot be read"):
        read_image(unreadable)


def test_video_frames_have_their_own_timestamps(tmp_path):
    video = save_video([render_scene()] * 4, tmp_path / "é.avi", rate=4)
    assert [frame.seconds for frame in read_stream(video)] == pytest.approx([0, 0.25, 0.5, 0.75])


def test_image_sequence_has_ten_frames_per_second(tmp_path):
    for name in "123":
        save_image(render_scene(), tmp_path / "frames" / f"{name}.jpg")
    timestamps = [frame.seconds for frame in read_stream(tmp_path / "frames")]
    assert timestamps == pytest.approx([0, 0.1, 0.2])


def write_clip(path):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (640, 480))
    for x in range(40):
        writer.write(render_scene(("grace", 100 + 9 * x)))
    writer.release()
    return path


@pytest.mark.parametrize("suffix", [".avi", ".mkv", ".mp4", ".mov"])
def test_video_raises_only_if_truncated(tmp_path, suffix):
    video = write_clip(tmp_path / f"a{suffix}")
    complete_content = video.read_bytes()
    for content in (complete_content, complete_content + b"a phone's trailer"):
        video.write_bytes(content)
        assert len(list(read_video(video))) == 40
    video.write_bytes(complete_content[:-9000])
    with pytest.raises(InputError, match=r"breaks off|damaged"):
        list(read_video(video))


def test_video_trimmed_by_edit_list_is_not_truncated(tmp_path):
    video = write_clip(tmp_path / "a.mp4")
    content = bytearray(video.read_bytes())
    struct.pack_into(">I", content, content.rindex(b"elst") + 12, 1000)  # show one second of four
    video.write_bytes(content)
    assert len(list(read_video(video))) == 10


@pytest.mark.parametrize(("name", "message"), [("a.m4a", "a sound"), ("a.mp4", "a video")])
def test_read_image_error_names_actual_file_type(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypM4A ")
    with pytest.raises(InputError, match=message):
        read_image(tmp_path / name)


@pytest.mark.parametrize(("fraction", "message"), [(0, "not a video"), (0.4, "breaks off")])
def test_empty_or_truncated_video_raises(tmp_path, fraction, message):
    video = save_video([render_scene(("grace", 100 + x)) for x in range(40)], tmp_path / "a.avi")
    video.write_bytes(video.read_bytes()[: int(fraction * video.stat().st_size)])
    with pytest.raises(InputError, match=message):
        list(read_video(video))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_composited_onto_white(tmp_path, mode):
    drawing = Image.new(mode, (2, 1))
    drawing.putpixel((0, 0), (0,) * (len(mode) - 1) + (255,))
    drawing.save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").tolist() == [[[0, 0, 0], [255, 255, 255]]]


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege there")
def test_symlinked_directories_are_listed_once_without_cycles(tmp_path):
    root = tmp_path / "root"
    external = tmp_path / "external"
    for file in (root / "child" / "a.png", external / "b.png", tmp_path / "beside.png"):
        save_image(load_portrait("grace"), file)
    for name, target in {"linked": external, "again": root / "child", "up": tmp_path}.items():
        (root / name).symlink_to(target)
    (external / "back").symlink_to(root)
    (external / "loop").symlink_to(external / "loop")
    assert list_media_files(root) == [root / "child" / "a.png", root / "linked" / "b.png"]


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png", ".tif"])
def test_every_frame_of_animation_is_used(recognizer, run_cli, tmp_path, suffix):
    people = [("grace", 320), *(("eileen", 320, 1.2, degrees) for degrees in range(9))]
    first, *rest = (Image.fromarray(render_scene(person)) for person in people)
    path = tmp_path / f"a{suffix}"
    first.save(path, save_all=True, append_images=rest, duration=100)
    recognizer.enroll("Eileen", path)
    names = [
        recognizer.identify(load_portrait(person)).faces[0].name for person in ("eileen", "grace")
    ]
    assert names == ["Eileen", None]
    assert len(run_cli("identify", "--json", path)[1].splitlines()) == 10


def test_embedded_previews_are_not_frames(tmp_path):
    photo = Image.fromarray(load_portrait("grace"))
    preview = Image.fromarray(load_portrait("grace")[::4, ::4])
    photo.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[preview.copy()])
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    photo.save(tmp_path / "b.tif", save_all=True, append_images=[preview])
    heic = pillow_heif.from_pillow(photo)
    heic.add_from_pillow(preview)
    heic.save(tmp_path / "c.heic")
    assert [frame.image.shape for frame in read_stream(tmp_path)] == [(240, 240, 3)] * 3


@pytest.mark.parametrize(
    ("name", "dtype", "shift", "channels"),
    [("a.png", "u2", 4, 1), ("a.png", "u2", 4, slice(3)), ("a.tif", "i4", 0, 1)],
)
def test_low_bit_depth_in_wide_type_is_scaled_to_8_bits(tmp_path, name, dtype, shift, channels):
    image = load_portrait("eileen")
    cv2.imwrite(str(tmp_path / name), image[..., ::-1][..., channels].astype(dtype) << shift)
    assert (read_image(tmp_path / name)[..., channels] == image[..., channels]).all()


def test_face_is_detected_in_first_frame_after_cut(recognizer, tmp_path):
    frame = render_scene(("eileen", 320))
    video = save_video([frame * 0, frame, frame, frame], tmp_path / "a.avi", rate=25)
    assert [len(result.faces) for result in recognizer.watch(video)] == [0, 1, 1, 1]
