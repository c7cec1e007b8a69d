"""The protocol that every frame source implements."""

import textwrap
from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, Self

from recognition.arrays import Image
from recognition.media.video import Frame
from recognition.people import Cues


@dataclass(frozen=True, slots=True, eq=False)
class SourceFault:
    """Yielded instead of a frame while a source has no usable frame."""

    title: str
    remedy: str
    image: Image | None = None  # the unusable frame, if there is one

    @classmethod
    def from_exception(cls, title: str, error: Exception) -> Self:
        """Create the fault for an unexpected `error`."""
        cause = textwrap.shorten(str(error), 200, placeholder="…") or type(error).__name__
        return cls(title, f"It said: {cause}")

    def __str__(self) -> str:
        return f"{self.title}. {self.remedy}"


type FrameFeed = Generator[Frame | SourceFault]


class Source(Protocol):
    """A camera, a network stream, a file, a recording or the demo scene."""

    @property
    def name(self) -> str: ...

    @property
    def is_camera(self) -> bool:
        """True if it delivers frames in real time. Other sources are paced by their timestamps."""

    def iter_frames(self) -> FrameFeed:
        """Closing the generator releases the device. A new call resumes at the same position."""


def get_source_cues(source: Source) -> Cues:
    """Return the current time as a cue for a camera. For a file, it is no evidence."""
    return Cues(time=datetime.now().replace(microsecond=0) if source.is_camera else None)
