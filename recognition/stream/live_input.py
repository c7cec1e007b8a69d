"""The frames and cues that `Recognizer.watch` takes from its source and its caller."""

import contextlib
from collections.abc import Callable, Generator
from dataclasses import replace

from recognition.analysis import Face
from recognition.arrays import Image
from recognition.gallery.identification import CueSource, evaluate_cue_source
from recognition.media.video import Frame
from recognition.people import Cues
from recognition.sources.base import Source, SourceFault, get_source_cues
from recognition.sources.live import iter_valid_frames

type FrameCueFunction = Callable[[Image, Face], Cues | None]


def iter_live_frames(
    source: Source, timeout_seconds: float, on_fault: Callable[[SourceFault], object]
) -> Generator[Frame]:
    """Yield the newest frames of `source`, timed from the first. See `iter_valid_frames`."""
    start_seconds = None
    with contextlib.closing(iter_valid_frames(source, timeout_seconds, on_fault)) as frames:
        for frame in frames:
            if start_seconds is None:
                start_seconds = frame.seconds
            yield replace(frame, seconds=frame.seconds - start_seconds)


def add_source_cues(cues: CueSource, source: Source) -> CueSource:
    """Return `cues` with the current time as the default for their `time`."""
    return merge_cue_sources(cues, get_source_cues(source))


def merge_cue_sources(cues: CueSource, defaults: CueSource) -> CueSource:
    """Return `cues` with the unmeasured ones from `defaults`. It is a function if either is one."""

    def merge_cues(face: Face | None) -> Cues:
        return evaluate_cue_source(cues, face).merge_with_defaults(
            evaluate_cue_source(defaults, face)
        )

    return merge_cues if callable(cues) or callable(defaults) else merge_cues(None)
