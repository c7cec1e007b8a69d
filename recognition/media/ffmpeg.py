"""Video and audio decoding through FFmpeg. PyAV is imported only when such a file is opened."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recognition.errors import InputError

if TYPE_CHECKING:
    from av import AudioStream, VideoStream
    from av.container import InputContainer

# Self-contained formats only. Playlists and concat lists could reference other files or hosts.
_ALLOWED_FORMATS = (
    "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,gif,mpegvideo,m4v,h264,hevc,mjpeg,"
    "wav,w64,aiff,caf,au,flac,mp3,aac,amr"
)
_MAX_FRAME_SIDE = 8192  # of a square frame; the limit applies to the area
DECODER_OPTIONS = {"max_pixels": str(_MAX_FRAME_SIDE**2)}
_OPEN_OPTIONS = {
    "format_whitelist": _ALLOWED_FORMATS,
    "protocol_whitelist": "file",
    **DECODER_OPTIONS,
}
_DURATION_TOLERANCE_SECONDS = 0.25  # by which a complete file may be shorter than it declares
_PIPED_AVI_FRAME_COUNT = 1 << 30  # declared by an AVI whose writer could not seek


class TruncatedFileError(Exception):
    """Raised after the last frame of a file whose header declares more frames."""


@contextlib.contextmanager
def open_container(path: Path, corrupt_message: str, **options: str) -> Iterator[InputContainer]:
    """Open a media file, detecting its format from its content.

    Raises `InputError` if the file is unreadable or corrupt. In the second case, the message is
    `path` followed by `corrupt_message`. `options` are further options for FFmpeg.
    """
    import av

    try:
        path.open("rb").close()  # FFmpeg reports some kinds of corruption as OS errors
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    try:
        with av.open(f"file:{path}", options=_OPEN_OPTIONS | options) as container:
            yield container
    except av.FFmpegError:
        raise InputError(f"{path} {corrupt_message}") from None


def get_video_stream(container: InputContainer) -> VideoStream | None:
    """Return the default video stream, ignoring cover art, or None."""
    from av.stream import Disposition

    streams = container.streams.video
    return _select_default_stream(
        [stream for stream in streams if Disposition.attached_pic not in stream.disposition]
    )


def get_audio_stream(container: InputContainer) -> AudioStream | None:
    """Return the default audio stream, or None."""
    return _select_default_stream(list(container.streams.audio))


def is_audio_only(path: Path) -> bool:
    """Return whether a file has audio and no video. False if it cannot be opened."""
    with contextlib.suppress(InputError), open_container(path, "is damaged.") as container:
        return bool(container.streams.audio) and get_video_stream(container) is None
    return False


def check_frame_size(path: Path, corrupt_message: str) -> None:
    """Raise `InputError` if the video's header declares frames that the decoders refuse."""
    # A decoder that refuses a size also clears it, so none is opened.
    with open_container(path, corrupt_message, codec_whitelist="none") as container:
        if stream := get_video_stream(container):
            width = stream.codec_context.width
            height = stream.codec_context.height
            # Decoders pad each row to a multiple of 64 pixels before they apply the limit.
            if (width + -width % 64) * height > _MAX_FRAME_SIDE**2:
                raise InputError(
                    f"{path} has frames of {width}×{height} pixels, and the limit is "
                    f"{_MAX_FRAME_SIDE}×{_MAX_FRAME_SIDE}. Export it at a smaller size."
                )


def decode_frames(container: InputContainer, stream: AudioStream | VideoStream) -> Iterator[Any]:
    """Yield the frames of `stream`. As in a media player, corrupt packets are skipped.

    Raises `TruncatedFileError` after the last frame of a truncated file.
    """
    import av

    end_seconds = 0.0
    is_last_packet_corrupt = False
    for packet in container.demux():  # all streams: the declared duration is that of the longest
        if packet.size:
            is_last_packet_corrupt = packet.is_corrupt
        if packet.pts is not None:
            end_ticks = packet.pts + (packet.duration or 0)
            end_seconds = max(end_seconds, end_ticks * float(packet.time_base))
        if packet.stream is stream:
            with contextlib.suppress(av.FFmpegError):
                yield from packet.decode()
    if _is_truncated(container, stream, end_seconds, is_last_packet_corrupt):
        raise TruncatedFileError


def _is_truncated(
    container: InputContainer,
    stream: AudioStream | VideoStream,
    end_seconds: float,
    is_last_packet_corrupt: bool,
) -> bool:
    """Only some formats declare a duration. For the others, FFmpeg estimates it from the data."""
    format_name = container.format.name.split(",")[0]
    file_size = container.size or 0
    if format_name == "mov":  # uses the index, because an edit list excludes packets from duration
        last_entries = stream.index_entries[-1:]
        exceeds_file = any(entry.pos + entry.size > file_size for entry in last_entries)
        return is_last_packet_corrupt or exceeds_file
    if format_name == "avi":  # FFmpeg scales the duration to the file size, but not the frame count
        lacks_frames = (
            stream.type == "video"
            and (stream.duration or 0) < stream.frames < _PIPED_AVI_FRAME_COUNT
        )
        return is_last_packet_corrupt or lacks_frames
    declared_seconds = (container.duration or 0) / 1e6
    if format_name == "mp3":
        declared_size = declared_seconds * (stream.codec_context.bit_rate or 0) / 8
        if declared_size <= 1.01 * file_size:
            return False  # without a valid length tag, the duration is estimated from the size
    return (
        format_name in ("matroska", "flac", "mp3")
        and end_seconds + _DURATION_TOLERANCE_SECONDS < declared_seconds
    )


def _select_default_stream(streams: list[Any]) -> Any:
    from av.stream import Disposition

    decodable = [stream for stream in streams if stream.codec_context]
    return max(
        decodable, key=lambda stream: Disposition.default in stream.disposition, default=None
    )
