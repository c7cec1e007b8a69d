"""Detecting speech from the motion of the lips."""

from collections.abc import Sequence

from recognition.faces.tracking import DEFAULT_TRACKER_CONFIG, TrackerConfig


def is_speaking(openings: Sequence[float], config: TrackerConfig = DEFAULT_TRACKER_CONFIG) -> bool:
    """Return whether mouth `openings`, in face sizes, oscillate as in speech and unlike a yawn.

    `openings` should span `config.lip_window_seconds`, and must not be empty.
    """
    travel = 0.0
    previous = openings[0]
    for opening in openings:
        if abs(opening - previous) > config.lip_jitter:
            travel += abs(opening - previous)
            previous = opening
    amplitude = max(openings) - min(openings)
    return travel > max(config.min_lip_travel, config.min_lip_swings * amplitude)
