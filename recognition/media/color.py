"""Converting wide-gamut and HDR pixels to the sRGB that the face models were trained on."""

import contextlib
import functools
import io
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageCms

from recognition.arrays import Image


class HdrTransfer(IntEnum):
    """The HDR transfer characteristics of ITU-T H.273, as videos and HEIF files tag them."""

    PQ = 16
    HLG = 18


_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_HLG_PEAK_NITS = 1000  # of the nominal display, whose system gamma is 1.2
_HIGHLIGHT_KNEE = 0.7  # of reference white; brighter values are compressed, not clipped
_LINEAR_WHITE = 8192  # reference white in 16-bit linear light, which leaves 3 stops of headroom
_BT2020_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
_BT2020_TO_BT709 = np.array(  # ITU-R BT.2407
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def apply_icc_profile(image: Pillow.Image, profile: bytes | None) -> Pillow.Image:
    """Convert an RGB, L or CMYK `image` from `profile` to sRGB.

    As in a viewer, a profile that is corrupt or for another color space is ignored.
    """
    if isinstance(profile, bytes) and (transform := _create_icc_transform(profile, image.mode)):
        return transform.apply(image)
    return image


@functools.lru_cache(8)
def _create_icc_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if `profile` is unusable, or is sRGB already."""
    with contextlib.suppress(ImageCms.PyCMSError):
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if not ImageCms.getProfileDescription(source).startswith("sRGB"):
            # Without its one-pixel cache, LittleCMS lets threads share a transform.
            return ImageCms.buildTransform(
                source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
            )
    return None


def tone_map(image: Image, transfer: int) -> Image:
    """Convert BT.2100 RGB to sRGB. An `image` whose `transfer` is no `HdrTransfer` is unchanged.

    FFmpeg's `scale` filter does this too, but takes 7 s to start and 170 ms per 1080p frame.
    """
    if transfer not in HdrTransfer:
        return image
    import cv2

    linear = cv2.LUT(image, _compute_decoding_table(HdrTransfer(transfer)))
    if transfer == HdrTransfer.HLG:
        gain = cv2.LUT(cv2.transform(linear, _BT2020_LUMINANCE), _compute_hlg_gain_table())
        linear = cv2.multiply(linear, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), scale=1 / 65_535)
    return np.asarray(cv2.LUT(cv2.transform(linear, _BT2020_TO_BT709), _compute_encoding_table()))


@functools.cache
def _compute_decoding_table(transfer: HdrTransfer) -> NDArray[np.uint16]:
    """From 8-bit signal to linear light, by ITU-R BT.2100. For HLG this is scene light."""
    signal = np.linspace(0, 1, 256)
    if transfer is HdrTransfer.PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        upper_segment = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene_light = np.where(signal <= 0.5, signal**2 / 3, upper_segment)
        nits = _HLG_PEAK_NITS * scene_light
    linear = nits / _REFERENCE_WHITE_NITS * _LINEAR_WHITE
    return linear.round().clip(0, 65_535).astype(np.uint16)


@functools.cache
def _compute_hlg_gain_table() -> NDArray[np.uint16]:
    """From scene luminance to the factor that gives display light (HLG's OOTF), in 16 bits."""
    peak = _HLG_PEAK_NITS / _REFERENCE_WHITE_NITS * _LINEAR_WHITE
    gain = np.minimum(np.arange(65_536) / peak, 1) ** 0.2
    return (65_535 * gain).round().astype(np.uint16)


@functools.cache
def _compute_encoding_table() -> NDArray[np.uint8]:
    """From 16-bit linear light to 8-bit sRGB."""
    linear = np.arange(65_536) / _LINEAR_WHITE
    excess = np.maximum(linear - _HIGHLIGHT_KNEE, 0)
    linear = linear - excess + excess / (1 + excess / (1 - _HIGHLIGHT_KNEE))
    signal = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (255 * signal).round().astype(np.uint8)
