"""Reading audio as mono samples at the sample rate of the voice model."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from recognition.arrays import Floats
from recognition.errors import InputError
from recognition.media.ffmpeg import (
    TruncatedFileError,
    decode_frames,
    get_audio_stream,
    get_video_stream,
    open_container,
)
from recognition.media.files import AUDIO_SUFFIXES as AUDIO_SUFFIXES

if TYPE_CHECKING:
    from av import AudioFrame

SAMPLE_RATE = 16_000  # Hz
_MAX_DURATION_HOURS = 2
_MAX_DURATION_SECONDS = _MAX_DURATION_HOURS * 3600
_MIN_RATE_HZ = 1000
_MAX_RATE_HZ = 768_000
_MAX_CHANNEL_COUNT = 64
_INVERTED_CORRELATION = -0.5  # a channel that correlates less with the others has reversed polarity
_BLOCK_SAMPLES = 1 << 15
_MAX_AMPLITUDE = 1e10  # float files may use the int32 range; above it, the power overflows
_UNKNOWN_FRAME_COUNT = 1 << 62
_PIPED_WAV_BYTES = 0x7FFF0000  # a recorder that writes to a pipe declares at least this size
_CORRUPT_MESSAGE = "is damaged or is no sound file. Use a whole WAV, M4A, MP3, FLAC or Ogg."


@dataclass(frozen=True, slots=True, eq=False)
class Sound:
    """Audio samples and their sample rate. Several channels are mixed to mono.

    Raises `InputError` unless `samples` are numbers of shape (N,), (N, channels) or (channels, N),
    and `rate` is in hertz.
    """

    samples: Floats  # (N,) float32, full scale at 1
    rate: int  # Hz

    def __post_init__(self) -> None:
        if not (isinstance(self.rate, Real) and _MIN_RATE_HZ <= self.rate <= _MAX_RATE_HZ):
            raise InputError(
                f"A sound's rate must be from {_MIN_RATE_HZ:,} to {_MAX_RATE_HZ:,} Hz, "
                f"not {self.rate!r:.40}."
            )
        object.__setattr__(self, "samples", _convert_to_mono(self.samples))
        object.__setattr__(self, "rate", round(self.rate))

    @property
    def seconds(self) -> float:
        """The duration."""
        return len(self.samples) / self.rate


def _convert_to_mono(samples: ArrayLike) -> Floats:
    try:
        array = np.asarray(samples)
    except ValueError:  # rows of different lengths
        array = np.array(None)
    is_multichannel = array.ndim == 2 and min(array.shape) <= _MAX_CHANNEL_COUNT
    if array.dtype.kind not in "iuf" or not (array.ndim == 1 or is_multichannel):
        raise InputError(
            "A sound's samples must be numbers of shape (N,) or (N, channels), "
            f"not {array.shape} of {array.dtype}."
        )
    if array.ndim == 1 or not array.size:
        return array.astype(np.float32, copy=False).reshape(-1)
    return _mix_channels(array if array.shape[0] < array.shape[1] else array.T)


def _mix_channels(channels: Floats) -> Floats:
    """Average (C, N) `channels`. One with reversed polarity is negated, or it would cancel."""
    total, *others = _sanitize_samples(channels).astype(np.float64)
    for channel in others:
        limit = _INVERTED_CORRELATION * np.linalg.norm(total) * np.linalg.norm(channel)
        total = total - channel if total @ channel < limit else total + channel
    return (total / len(channels)).astype(np.float32)


def resample_audio(samples: Floats, rate: float) -> Floats:
    """Resample (N,) `samples` from `rate` Hz to `SAMPLE_RATE`. Non-finite values become 0."""
    import soxr

    samples = _sanitize_samples(samples)
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)


def read_audio(path: Path) -> Sound:
    """Read an audio file, or a video's audio stream, as mono at `SAMPLE_RATE`.

    Raises `InputError` if the file is empty, corrupt, truncated or longer than 2 hours.
    """
    with contextlib.suppress(OSError):
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. Record or copy it again.")
    buffer = bytearray()  # grows in place, whereas concatenating blocks would double the memory
    with open_container(path, _CORRUPT_MESSAGE) as container:
        if stream := get_audio_stream(container):
            if not container.duration or container.duration > _MAX_DURATION_SECONDS * 1e6:
                _check_duration(path)
            try:
                if container.format.name in ("wav", "ogg") and _is_truncated_wav_or_ogg(path):
                    raise TruncatedFileError
                frames = _limit_duration(decode_frames(container, stream), path)
                for block in _iter_mono_blocks(frames):
                    buffer += block.tobytes()
            except TruncatedFileError:
                raise InputError(f"{path} is cut short. Record or copy it again.") from None
    if not buffer:
        raise InputError(f"{path} holds no sound. Record or copy it again.")
    return Sound(np.frombuffer(buffer, np.float32), SAMPLE_RATE)


def read_soundtrack(video_path: Path) -> Sound | None:
    """Read a video's audio, aligned to its first frame. None if it is missing or unreadable."""
    try:
        with open_container(video_path, _CORRUPT_MESSAGE) as container:
            video_stream = get_video_stream(container)
            audio_stream = get_audio_stream(container)
            if not video_stream or not audio_stream:
                return None
            video_start = (video_stream.start_time or 0) * (video_stream.time_base or 0)
            audio_start = (audio_stream.start_time or 0) * (audio_stream.time_base or 0)
        samples = read_audio(video_path).samples
    except InputError:
        return None
    delay_samples = round((audio_start - video_start) * SAMPLE_RATE)
    if delay_samples + len(samples) > _MAX_DURATION_SECONDS * SAMPLE_RATE:
        return None
    if delay_samples > 0:
        return Sound(np.pad(samples, (delay_samples, 0)), SAMPLE_RATE)
    return Sound(samples[-delay_samples:], SAMPLE_RATE)


def _check_duration(path: Path) -> None:
    """Sums the packets without decoding, as a header's duration may be absent or an estimate."""
    with open_container(path, _CORRUPT_MESSAGE) as container:
        seconds = 0.0
        stream = get_audio_stream(container)
        assert stream  # `read_audio` has checked it
        for packet in container.demux(stream):
            seconds += (packet.duration or 0) * float(packet.time_base or 0)
            if seconds > _MAX_DURATION_SECONDS:
                raise _create_duration_error(path)


def _limit_duration(frames: Iterable[AudioFrame], path: Path) -> Iterator[AudioFrame]:
    """Enforces the maximum duration on a file that is longer than its header declares."""
    seconds = 0.0
    for frame in frames:
        seconds += frame.samples / frame.rate
        if seconds > _MAX_DURATION_SECONDS + 1:
            raise _create_duration_error(path)
        yield frame


def _create_duration_error(path: Path) -> InputError:
    return InputError(f"{path} is longer than {_MAX_DURATION_HOURS} hours. Split it into parts.")


def _iter_mono_blocks(frames: Iterable[AudioFrame]) -> Iterator[Floats]:
    """Converts block by block, so memory is independent of the sample rate and channel count."""
    import soxr
    from av import AudioResampler

    # The audio format can change within a file that was concatenated from several.
    segments = itertools.groupby(
        frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)
    )
    for (rate, _, _), segment in segments:
        converter = AudioResampler("flt", frame_size=min(_BLOCK_SAMPLES, 10 * rate), threads=1)
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")
        for frame in itertools.chain(segment, [None]):  # None flushes the converter
            for block in converter.resample(frame):
                channels = np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1).T
                yield resampler.resample_chunk(_mix_channels(channels))
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _is_truncated_wav_or_ogg(path: Path) -> bool:
    """FFmpeg reads a truncated WAV or Ogg file as a shorter one. libsndfile's log reveals it."""
    import soundfile

    with contextlib.suppress(soundfile.SoundFileError), path.open("rb") as file:
        header = soundfile.info(file)
        log = header.extra_info
        if match := re.search(r"^data : (\d+) \(should be (\d+)\)", log, re.MULTILINE):
            declared_bytes, actual_bytes = map(int, match.groups())
            return actual_bytes < declared_bytes < _PIPED_WAV_BYTES
        return header.frames >= _UNKNOWN_FRAME_COUNT or "lacks an end-of-stream" in log
    return False


def _sanitize_samples(samples: Floats) -> Floats:
    """Convert to float32, replacing NaN and magnitudes from `_MAX_AMPLITUDE` upward with 0."""
    samples = np.asarray(samples, np.float32)
    return np.where(np.abs(samples) < _MAX_AMPLITUDE, samples, np.float32(0))
