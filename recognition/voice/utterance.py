"""The speech frames of one recording, and their stored format."""

import struct
import zlib
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from recognition.arrays import Floats
from recognition.voice.features import FEATURE_COUNT


class SpeechIssue(StrEnum):
    """Why an utterance cannot identify a speaker. The values appear in results as `reason`."""

    SILENT = "silent"
    NO_SPEECH = "no speech"
    TOO_SHORT = "too little speech"
    NO_SUBJECT = "no face stands out"  # in the photo that the audio belongs to; never stored


FORMAT_VERSION = 1  # of the features, which are independent of any trained model
MAX_FRAME_COUNT = 1000
# The header stores an index into this tuple.
_STORED_ISSUES = (None, SpeechIssue.SILENT, SpeechIssue.NO_SPEECH, SpeechIssue.TOO_SHORT)
_HEADER = struct.Struct("<BBd")  # format version, issue index, seconds
_FRAME_DTYPE = np.dtype("<f2")
_CHECKSUM_BYTES = 4


@dataclass(frozen=True, slots=True, eq=False)
class Utterance:
    """The speech in one recording, as an unordered set of feature frames."""

    frames: Floats  # (F, FEATURE_COUNT) float16, F <= MAX_FRAME_COUNT
    seconds: float  # duration of the speech, without pauses
    quality_issue: SpeechIssue | None = None

    @classmethod
    def from_frames(cls, frames: Floats, seconds: float, quality_issue: SpeechIssue | None) -> Self:
        """Subsample `frames` to at most `MAX_FRAME_COUNT`, and discard their temporal order.

        The frames are sorted by value, because a seeded shuffle could be inverted.
        """
        indices = np.linspace(0, len(frames) - 1, min(len(frames), MAX_FRAME_COUNT)).astype(int)
        subsampled = frames[indices].astype(_FRAME_DTYPE)
        return cls(subsampled[np.lexsort(subsampled.T)], seconds, quality_issue)

    def to_bytes(self) -> bytes:
        """Serialize for the gallery: a header, the frames and a CRC-32."""
        issue_index = _STORED_ISSUES.index(self.quality_issue)
        header = _HEADER.pack(FORMAT_VERSION, issue_index, self.seconds)
        payload = header + self.frames.astype(_FRAME_DTYPE).tobytes()
        return payload + _compute_checksum(payload)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Invert `to_bytes`. Raises `ValueError` if `data` is corrupt or of a newer format."""
        payload = data[:-_CHECKSUM_BYTES]
        if len(payload) < _HEADER.size or data[-_CHECKSUM_BYTES:] != _compute_checksum(payload):
            raise ValueError("the voice sample is damaged")
        version, issue_index, seconds = _HEADER.unpack_from(payload)
        if version != FORMAT_VERSION:
            raise ValueError("the voice sample comes from a newer Minuteface")
        values = np.frombuffer(payload, _FRAME_DTYPE, offset=_HEADER.size)
        frames = values.reshape(-1, FEATURE_COUNT)
        if issue_index >= len(_STORED_ISSUES) or not np.isfinite(frames).all():
            raise ValueError("the voice sample is damaged")
        return cls(frames, seconds, _STORED_ISSUES[issue_index])


def _compute_checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES, "little")
