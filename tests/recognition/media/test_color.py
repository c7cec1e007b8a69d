"""Known sRGB colors, encoded in another color space, must decode to the same values."""

import struct

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from recognition.media.images import read_image
from recognition.media.video import read_video

SRGB_COLORS = np.array([[200, 140, 110], [110, 70, 50], [60, 160, 70], [128, 128, 128]])
LINEAR_COLORS = ((SRGB_COLORS / 255 + 0.055) / 1.055) ** 2.4
BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
BT709_TO_P3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
P3_COLORANTS = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
PQ = 16
HLG = 18


def render_stripes(colors, width=256, height=64):
    return np.tile(np.repeat(colors, width // len(colors), axis=0), (height, 1, 1))


def measure_color_error(image):
    stripe_width = image.shape[1] // len(SRGB_COLORS)
    colors = image[len(image) // 2, stripe_width // 2 :: stripe_width]
    return np.abs(colors - SRGB_COLORS).max()


def create_srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def create_display_p3_profile():
    """Display P3 is sRGB with other colorants."""
    name = "sRGB".encode("utf-16-be")
    profile = bytearray(create_srgb_profile().replace(name, "P3  ".encode("utf-16-be")))
    for tag, colorant in zip((b"rXYZ", b"gXYZ", b"bXYZ"), P3_COLORANTS, strict=True):
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * value) for value in colorant))
    return bytes(profile)


def encode_hdr(transfer):
    """The BT.2100 signal of the colors, from 0 to 1, with white at 203 nits."""
    nits = 203 * LINEAR_COLORS @ np.transpose(BT709_TO_BT2020)
    if transfer == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    luminance = nits @ [0.2627, 0.6780, 0.0593] / 1000
    scene = nits / 1000 * luminance[:, None] ** (1 / 1.2 - 1)
    logarithmic = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)


def write_video(path, frame, **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 10, width=frame.width, height=frame.height)
        stream.codec_context.pix_fmt = frame.format.name
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "RGB"), ("a.png", "RGBA"), ("a.tif", "RGB"), ("a.heic", "RGB")]
)
def test_icc_profile_is_converted_to_srgb(tmp_path, name, mode):
    p3_colors = 1.055 * (LINEAR_COLORS @ np.transpose(BT709_TO_P3)) ** (1 / 2.4) - 0.055
    pixels = render_stripes((255 * p3_colors).round().astype(np.uint8))
    assert measure_color_error(pixels) > 20
    pil_image = Image.fromarray(pixels).convert(mode)
    if name.endswith(".heic"):
        pil_image = pillow_heif.from_pillow(pil_image)
    pil_image.save(tmp_path / name, icc_profile=create_display_p3_profile(), quality=100)
    assert measure_color_error(read_image(tmp_path / name)) <= 4


@pytest.mark.parametrize(
    ("mode", "profile"),
    [
        ("RGB", create_srgb_profile()),
        ("RGB", b"corrupt"),
        ("RGB", create_display_p3_profile()[:200]),
        ("L", create_display_p3_profile()),
        ("CMYK", create_display_p3_profile()),
    ],
    ids=["srgb", "corrupt", "truncated", "gray-mismatch", "cmyk-mismatch"],
)
def test_srgb_or_unusable_icc_profile_leaves_pixels_unchanged(tmp_path, mode, profile):
    pil_image = Image.fromarray(render_stripes(SRGB_COLORS.astype(np.uint8))).convert(mode)
    pil_image.save(tmp_path / "a.tif", icc_profile=profile)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), pil_image.convert("RGB"))


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_video_is_tone_mapped(tmp_path, transfer):
    pixels = render_stripes((65535 * encode_hdr(transfer)).astype(np.uint16))
    assert measure_color_error(pixels >> 8) > 30
    frame = av.VideoFrame.from_ndarray(pixels, "rgb48le").reformat(
        format="yuv420p10le", dst_colorspace="bt2020", dst_color_range="MPEG"
    )
    path = write_video(tmp_path / "a.mkv", frame, colorspace=9, color_trc=transfer)
    assert measure_color_error(next(read_video(path)).image) <= 8


def test_hdr_heif_is_tone_mapped(tmp_path):
    pixels = render_stripes((65535 * encode_hdr(PQ)).astype(np.uint16))
    heif = pillow_heif.from_bytes("RGB;16", pixels.shape[1::-1], pixels.tobytes())
    heif.save(tmp_path / "a.heic", quality=100, color_primaries=9, transfer_characteristics=PQ)
    assert measure_color_error(read_image(tmp_path / "a.heic")) <= 5


@pytest.mark.parametrize(
    ("width", "height", "matrix", "tag"),
    [
        (1280, 720, "itu709", 2),  # 2 is "unspecified"
        (720, 1280, "itu709", 2),
        (640, 480, "itu601", 2),
        (480, 640, "itu601", 2),
        (1280, 720, "itu601", 6),
        (640, 480, "itu709", 1),
    ],
)
def test_yuv_matrix_follows_tag_or_else_frame_size(tmp_path, width, height, matrix, tag):
    pixels = render_stripes(SRGB_COLORS.astype(np.uint8), width, height)
    frame = av.VideoFrame.from_ndarray(pixels).reformat(
        format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG"
    )
    path = write_video(tmp_path / "a.mkv", frame, colorspace=tag)
    assert measure_color_error(next(read_video(path)).image) <= 4
