"""Reading image files as upright 8-bit sRGB arrays, and writing them."""

import contextlib
import io
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageFile, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base
from pillow_heif import HeifImageFile, is_supported

from recognition.arrays import Image
from recognition.errors import CORRUPT_FILE_ERRORS, InputError
from recognition.media.color import apply_icc_profile, tone_map
from recognition.media.files import is_audio, is_video, open_atomic
from recognition.overrides import SharedOverride

MAX_PIXELS = 210_000_000  # just above the largest phone sensors
_MAX_FULL_SIZE_PIXELS = 65_000_000  # a larger image is read at half its width and height
_ANIMATED_FORMATS = ("GIF", "WEBP", "PNG", "TIFF")  # further JPEG or HEIC images are auxiliary
_TIFF_PREVIEW_OR_MASK_BITS = 0b101  # in a page's NewSubfileType tag
_HIGH_BYTE_LIMIT_14_BIT = 64  # the high byte of a value of 14 bits or fewer is below it


def read_image(path: Path, full_size: bool = False) -> Image:
    """Decode an image file to (H, W, 3) uint8 sRGB, applying its EXIF orientation.

    An oversized image is decoded at half size, unless `full_size` is set. Raises `InputError` if
    the file is unreadable, truncated or larger than `MAX_PIXELS`.
    """
    return read_image_and_shape(path, full_size)[0]


def read_image_and_shape(path: Path, full_size: bool = False) -> tuple[Image, tuple[int, ...]]:
    """Return the result of `read_image`, and the shape of the image at its full size."""
    with _open_image(path) as pil_image:
        _check_pixel_count(pil_image, path)
        width, height = pil_image.size
        if full_size or not is_oversized(width * height):
            # Loading the pixels clears `tile`.
            is_16_bit_rgb = pil_image.mode == "RGB" and ";16" in str(pil_image.tile)
            with _translate_tag_errors():
                ImageOps.exif_transpose(pil_image, in_place=True)
            image = _convert_to_rgb(pil_image)
            if is_16_bit_rgb and image.max() < _HIGH_BYTE_LIMIT_14_BIT:
                image = _read_16_bit_rgb(path, fallback=image)
            return image, image.shape
        with _translate_tag_errors():
            half_image = _decode_half_size(pil_image)
            ImageOps.exif_transpose(half_image, in_place=True)
        is_transposed = (half_image.width > half_image.height) != (width > height)
        full_shape = (width, height, 3) if is_transposed else (height, width, 3)
        return _convert_to_rgb(half_image), full_shape


def is_animated(path: Path) -> bool:
    """Return whether an image file has several frames or pages, besides previews and depth maps."""
    with contextlib.suppress(InputError), _open_image(path) as pil_image:
        if pil_image.format in _ANIMATED_FORMATS:
            return len(list(islice(_iter_pages(pil_image), 2))) > 1
    return False


def read_animation(path: Path) -> Iterator[tuple[Image, float]]:
    """Yield each frame or page with its duration in seconds, which is 0 if the file has none."""
    with _open_image(path) as pil_image:
        for page in _iter_pages(pil_image):
            _check_pixel_count(page, path)
            with _translate_tag_errors():
                upright_page = ImageOps.exif_transpose(page)
            yield _convert_to_rgb(upright_page), page.info.get("duration", 0) / 1000


def _iter_pages(pil_image: Pillow.Image) -> Iterator[Pillow.Image]:
    with _translate_tag_errors():
        for page in ImageSequence.Iterator(pil_image):
            subfile_type = getattr(page, "tag_v2", {}).get(Base.NewSubfileType, 0)
            if not subfile_type & _TIFF_PREVIEW_OR_MASK_BITS:
                yield page


@contextlib.contextmanager
def _translate_tag_errors() -> Iterator[None]:
    """Pillow assumes that each EXIF or TIFF tag has its standard type, and fails otherwise."""
    try:
        yield
    except (TypeError, AttributeError, struct.error) as error:
        raise ValueError("its tags are damaged") from error


def _check_pixel_count(pil_image: Pillow.Image, path: Path) -> None:
    if pil_image.width * pil_image.height > MAX_PIXELS:
        raise _create_pixel_limit_error(path)


def _create_pixel_limit_error(path: Path) -> InputError:
    return InputError(f"{path} has more than {MAX_PIXELS // 10**6} megapixels. Scale it down.")


@contextlib.contextmanager
def _set_pillow_limit() -> Iterator[None]:
    """Pillow's decompression-bomb limit is process-wide, and by default below `MAX_PIXELS`."""
    host_limit = Pillow.MAX_IMAGE_PIXELS
    Pillow.MAX_IMAGE_PIXELS = host_limit and max(host_limit, MAX_PIXELS)
    try:
        yield
    finally:
        Pillow.MAX_IMAGE_PIXELS = host_limit


_raised_pillow_limit = SharedOverride(_set_pillow_limit)


def _read_header(path: Path) -> ImageFile.ImageFile:
    try:
        with _raised_pillow_limit:
            return Pillow.open(path)
    except UnidentifiedImageError:
        if not is_supported(path):
            raise
        # Registering the plugin would change the host program's Pillow.
        return HeifImageFile(path)  # type: ignore[no-untyped-call]


@contextlib.contextmanager
def _open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with _read_header(path) as pil_image:
            checks_limit_on_load = pil_image.format in ("TIFF", "GIF")
            with _raised_pillow_limit if checks_limit_on_load else contextlib.nullcontext():
                yield pil_image
    except Pillow.DecompressionBombError:
        raise _create_pixel_limit_error(path) from None
    except MemoryError:
        raise create_memory_error(path) from None
    except UnidentifiedImageError:
        raise _create_file_type_error(path) from None
    except CORRUPT_FILE_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read ({cause}). Check or copy it again.") from None


def read_pixel_count(path: Path) -> int:
    """Return the pixel count from an image file's header, or 0 if the header is unreadable."""
    with contextlib.suppress(InputError), _open_image(path) as pil_image:
        return pil_image.width * pil_image.height
    return 0


def is_oversized(pixel_count: int) -> bool:
    """Return whether decoding an image of `pixel_count` pixels can use most of the memory."""
    return pixel_count > _MAX_FULL_SIZE_PIXELS


def create_memory_error(path: Path) -> InputError:
    """Return the error for an image file that does not fit into memory."""
    return InputError(f"{path} is too large for the memory that is free. Scale it down.")


def _decode_half_size(pil_image: Pillow.Image) -> Pillow.Image:
    full_size = pil_image.size
    pil_image.draft(None, (pil_image.width // 2, pil_image.height // 2))  # affects only a JPEG
    if pil_image.size != full_size:
        return pil_image
    with contextlib.closing(pil_image):  # frees the full-size pixels before the conversion
        pil_image.load()  # loading may rotate a TIFF
        half_size = ((pil_image.width + 1) // 2, (pil_image.height + 1) // 2)
        return pil_image.resize(half_size, Pillow.Resampling.BOX)


def _create_file_type_error(path: Path) -> InputError:
    if is_audio(path):
        return InputError(f"{path} is a sound, and a picture is needed here.")
    if is_video(path):
        return InputError(f"{path} is a video, and a picture is needed here.")
    return InputError(f"{path} is empty or not a picture. Export it again as JPEG.")


def save_image(image: Image, path: Path) -> None:
    """Write an RGB `image` atomically, as JPEG if `path` has a JPEG suffix and otherwise as PNG."""
    image_format = "JPEG" if path.suffix.lower() in (".jpg", ".jpeg") else "PNG"
    with open_atomic(path, is_image=True) as file:
        Pillow.fromarray(image).save(file, image_format)


def encode_png(image: Image) -> bytes:
    """Encode an RGB `image` as PNG."""
    buffer = io.BytesIO()
    Pillow.fromarray(image).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def decode_png(data: bytes) -> Image:
    """Decode PNG `data` to an RGB image."""
    return np.asarray(Pillow.open(io.BytesIO(data), formats=["PNG"]).convert("RGB"))


def _reduce_to_8_bits(values: NDArray[Any]) -> Image:
    """Keep the highest 8 bits in use: scanners and cameras store 8 to 14 bits in a wider type."""
    shift = max(int(values.max()).bit_length() - 8, 0)
    return (values.clip(0) >> shift).astype(np.uint8)


def _read_16_bit_rgb(path: Path, fallback: Image) -> Image:
    """Decode with OpenCV, because Pillow keeps only the high byte of 16-bit color."""
    import cv2

    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    return fallback if bgr is None else _reduce_to_8_bits(bgr[..., ::-1])


def _convert_to_rgb(pil_image: Pillow.Image) -> Image:
    icc_profile = pil_image.info.get("icc_profile")
    transfer = pil_image.info.get("nclx_profile", {}).get("transfer_characteristics", 0)
    if pil_image.mode.startswith("I"):  # Pillow would clip 16-bit and 32-bit gray, not scale it
        pil_image = Pillow.fromarray(_reduce_to_8_bits(np.asarray(pil_image)))
    if pil_image.has_transparency_data:  # an image viewer also composites onto white
        pil_image = Pillow.alpha_composite(
            Pillow.new("RGBA", pil_image.size, "white"), pil_image.convert("RGBA")
        )
    if pil_image.mode not in ("RGB", "L", "CMYK"):
        pil_image = pil_image.convert("RGB")
    pil_image = apply_icc_profile(pil_image, icc_profile)
    image = np.asarray(pil_image if pil_image.mode == "RGB" else pil_image.convert("RGB"))
    return image if icc_profile else tone_map(image, transfer)
