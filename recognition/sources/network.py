"""An RTSP or HTTP video stream as a source that reconnects."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from recognition.errors import InputError
from recognition.media.ffmpeg import DECODER_OPTIONS, get_video_stream
from recognition.media.video import Frame, FrameConverter
from recognition.sources.base import FrameFeed, SourceFault
from recognition.urls import is_stream_url, redact_urls

if TYPE_CHECKING:
    from av import FFmpegError
    from av.container import InputContainer

RETRY_SECONDS = 0.5
OPEN_TIMEOUT_SECONDS = 8.0
READ_TIMEOUT_SECONDS = 3.0
_OPEN_OPTIONS = {
    # No playlist or session description, which could reference files or other hosts.
    "format_whitelist": "rtsp,mpjpeg,mjpeg,mpegts,flv,mov,matroska,ogg,asf,avi,h264,hevc",
    "protocol_whitelist": "http,https,tcp,tls,rtp,udp",
    "rtsp_flags": "prefer_tcp",  # lost UDP packets would corrupt faces
    "allowed_media_types": "video",
    "tls_verify": "1",
    # Frames are timed by their arrival, so seconds of probing for a frame rate are unnecessary.
    "fpsprobesize": "0",
    "analyzeduration": "500000",
    **DECODER_OPTIONS,
}
_INVALID_URL_MESSAGE = (
    "The stream's address is malformed. It needs a host, and a port must be a number. "
    "In a user name or password, write @ as %40, / as %2F, ? as %3F and # as %23."
)


class NetworkStream:
    """A network camera. Its URL's credentials appear in neither `name` nor any fault."""

    is_camera = True

    def __init__(self, url: str) -> None:
        """Raises `InputError` if `url` is malformed. No connection is made yet."""
        self._url = _normalize_url(url)
        self.name = redact_urls(self._url)

    def iter_frames(self) -> FrameFeed:
        """Only a video file on a web server ends. A live stream is reopened after any fault."""
        import ssl

        import av

        options = dict(_OPEN_OPTIONS)
        if ca_file := ssl.get_default_verify_paths().cafile:  # FFmpeg knows only its builder's
            options["ca_file"] = ca_file
        timeouts = (OPEN_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
        while True:
            has_frames = False
            error = None
            try:
                with av.open(self._url, options=options, timeout=timeouts) as container:
                    for frame in _decode_frames(container):
                        has_frames = True
                        yield frame
                    if has_frames and _is_finite(container):
                        return
            except av.FFmpegError as caught_error:
                error = caught_error
            yield self._create_fault(error, has_frames)
            time.sleep(RETRY_SECONDS)

    def _create_fault(self, error: FFmpegError | None, has_frames: bool) -> SourceFault:
        """The text of `error` is unused, because it contains the whole URL."""
        from av import error as errors

        if has_frames:
            return SourceFault("The stream was interrupted", f"Check the network and {self.name}.")
        match error:
            case errors.HTTPUnauthorizedError() | errors.HTTPForbiddenError():
                title = "The stream refused access"
                remedy = f"Check the user name and password for {self.name}."
            case errors.ExitError() | errors.TimeoutError():
                title = "The stream does not answer"
                remedy = f"Check the network and {self.name}."
            case None | errors.InvalidDataError() | errors.ArgumentError() | errors.EOFError():
                title = "The address gives no video"
                remedy = f"Check that {self.name} is the video itself, not a page or a playlist."
            case _:
                title = f"The stream cannot be opened ({error.strerror})"
                remedy = f"Check that the camera is on and serves {self.name}."
                if self._url.startswith(("https:", "rtsps:")):
                    remedy += " Its certificate must be valid for that address."
        return SourceFault(title, remedy)


def _normalize_url(url: str) -> str:
    """Lowercase the scheme for FFmpeg. Refuse a URL in which a password could pass for the host."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        has_stray_at_sign = url.count("@") != parts.netloc.count("@")
        is_valid = is_stream_url(url) and url.isprintable() and not has_stray_at_sign
        if is_valid and parts.hostname and parts.port != 0:
            return parts.scheme + url[len(parts.scheme) :]
    raise InputError(_INVALID_URL_MESSAGE)


def _is_finite(container: InputContainer) -> bool:
    return bool(container.duration and container.size and container.size > 0)


def _decode_frames(container: InputContainer) -> Iterator[Frame]:
    """Yield frames as they arrive, or at their own rate for a file. Corrupt ones are skipped."""
    import av

    if (stream := get_video_stream(container)) is None:
        return
    stream.codec_context.options = dict(DECODER_OPTIONS)
    converter = FrameConverter(stream)
    is_finite = _is_finite(container)
    origin_seconds = None  # the monotonic time of a file's timestamp 0
    for packet in container.demux(stream):
        try:
            frames = [] if packet.is_corrupt else packet.decode()
        except av.FFmpegError:
            continue
        for frame in frames:
            if is_finite and frame.time is not None:
                origin_seconds = origin_seconds or time.monotonic() - frame.time
                time.sleep(max(origin_seconds + frame.time - time.monotonic(), 0))
            yield Frame(converter.convert_frame(frame), time.monotonic())
