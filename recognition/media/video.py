"""Reading videos and image sequences as timestamped frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from recognition.arrays import Image
from recognition.errors import InputError
from recognition.media.color import tone_map
from recognition.media.ffmpeg import (
    DECODER_OPTIONS,
    TruncatedFileError,
    check_frame_size,
    decode_frames,
    get_video_stream,
    open_container,
)
from recognition.media.files import is_video, list_media_files
from recognition.media.images import is_animated, read_animation, read_image

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream

IMAGE_SEQUENCE_FPS = 10.0
_DEFAULT_VIDEO_FPS = 25.0
_MAX_PIXEL_ASPECT_RATIO = 4  # no camera exceeds it, and memory use is proportional to it
_UNSPECIFIED_COLORSPACE = 2  # ITU-T H.273
_CORRUPT_MESSAGE = "is empty, damaged or not a video. Export it again as MP4."


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One RGB image of a stream, with its timestamp."""

    image: Image
    seconds: float  # since the start of its stream
    file: Path | None = None
    index: int = 0  # within `file`


class FrameConverter:
    """Converts the frames of one `stream` to images as a media player displays them.

    They are upright, in sRGB and have square pixels.
    """

    def __init__(self, stream: VideoStream) -> None:
        from av.video.reformatter import VideoReformatter

        ratio = float(stream.sample_aspect_ratio or 1)
        is_plausible = 1 / _MAX_PIXEL_ASPECT_RATIO <= ratio <= _MAX_PIXEL_ASPECT_RATIO
        self._pixel_aspect_ratio = ratio if is_plausible else 1.0
        self._reformatter = VideoReformatter()
        self._display_matrix: list[int] = []

    def convert_frame(self, frame: VideoFrame) -> Image:
        """Return `frame` as an (H, W, 3) uint8 RGB array."""
        self._display_matrix = self._display_matrix or _get_display_matrix(frame)
        rgb_frame = self._reformatter.reformat(
            frame,
            width=round(frame.width * max(self._pixel_aspect_ratio, 1)),
            height=round(frame.height / min(self._pixel_aspect_ratio, 1)),
            format="rgb24",
            src_colorspace="itu709" if _is_untagged_hd(frame) else None,
            threads=1,
        )
        image = tone_map(rgb_frame.to_ndarray(), frame.color_trc)
        return _apply_display_matrix(image, *self._display_matrix)


def read_video(path: Path) -> Iterator[Frame]:
    """Yield each frame of the video at `path`, converted by `FrameConverter`.

    Raises `InputError` if the file is corrupt, or after the last valid frame if it is truncated.
    """
    for frame, seconds, converter in _iter_timed_frames(path):
        yield Frame(converter.convert_frame(frame), seconds)


def _is_untagged_hd(frame: VideoFrame) -> bool:
    """Players assume BT.709 for such a frame, whereas FFmpeg assumes BT.601 at any size."""
    short_side, long_side = sorted((frame.width, frame.height))
    return frame.colorspace == _UNSPECIFIED_COLORSPACE and (long_side >= 1280 or short_side > 576)


def iter_frame_times(path: Path) -> Iterator[float]:
    """Yield the timestamp in seconds of each frame of `read_video`, without converting images."""
    return (seconds for _, seconds, _ in _iter_timed_frames(path))


def _iter_timed_frames(path: Path) -> Iterator[tuple[VideoFrame, float, FrameConverter]]:
    """Yield each frame, its seconds since the first frame, and its stream's converter."""
    with open_container(path, _CORRUPT_MESSAGE) as container:
        if (stream := get_video_stream(container)) is None:
            if container.streams.audio and not container.streams.video:
                raise InputError(f"{path} holds only sound, and a picture is needed here.")
            raise InputError(f"{path} {_CORRUPT_MESSAGE}")
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.options = dict(DECODER_OPTIONS)
        converter = FrameConverter(stream)
        interval_seconds = 1 / float(stream.guessed_rate or _DEFAULT_VIDEO_FPS)
        is_avi = container.format.name == "avi"  # stores decoding times, but no presentation times
        frame_count = 0
        first_ticks = 0
        seconds = -interval_seconds
        try:
            for frame_count, frame in enumerate(decode_frames(container, stream), 1):
                ticks = (frame.dts if is_avi else frame.pts) or 0
                if frame_count == 1:
                    first_ticks = ticks
                timestamp = float((ticks - first_ticks) * (stream.time_base or 0))
                seconds = timestamp if timestamp > seconds else seconds + interval_seconds
                yield frame, seconds, converter
        except TruncatedFileError:
            message = f"{path} breaks off after {frame_count} frames. Copy it again."
            raise InputError(message) from None
        if not frame_count:
            check_frame_size(path, _CORRUPT_MESSAGE)
            raise InputError(f"{path} {_CORRUPT_MESSAGE}")


def _get_display_matrix(frame: VideoFrame) -> list[int]:
    """Return a, b, c and d of the rotation or flip that maps (x, y) to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].tolist() if matrix else [1, 0, 0, 1]


def _apply_display_matrix(image: Image, a: int, b: int, c: int, d: int) -> Image:
    is_transposed = abs(b) > abs(a)
    if is_transposed:
        image = cv2.transpose(image)
    flip_x = (c if is_transposed else a) < 0
    flip_y = (b if is_transposed else d) < 0
    if flip_x or flip_y:
        image = cv2.flip(image, -1 if flip_x and flip_y else int(flip_x))
    return np.ascontiguousarray(image)


def read_stream(
    path: Path, start_seconds: float = 0.0, on_error: Callable[[InputError], None] | None = None
) -> Iterator[Frame]:
    """Yield a video, an image or a directory of them as one stream that begins at `start_seconds`.

    An unreadable file raises `InputError`. If `on_error` is given, it receives the error instead,
    and the stream continues with the next file.
    """
    for file in list_media_files(path):
        offset_seconds = start_seconds
        try:
            frames = read_video(file) if is_video(file) else _iter_image_frames(file)
            for index, frame in enumerate(frames):
                seconds = offset_seconds + frame.seconds
                yield Frame(frame.image, seconds, file, index)
                start_seconds = seconds + 1 / IMAGE_SEQUENCE_FPS
        except InputError as error:
            if not on_error:
                raise
            on_error(error)


def _iter_image_frames(path: Path) -> Iterator[Frame]:
    pages = read_animation(path) if is_animated(path) else [(read_image(path, full_size=True), 0.0)]
    seconds = 0.0
    for image, duration_seconds in pages:
        yield Frame(image, seconds)
        seconds += duration_seconds or 1 / IMAGE_SEQUENCE_FPS
