"""The presence check: verifies that a claimed person is in view, and is not a photo.

A replayed video can pass it, so it is not suitable for access control.
"""

from dataclasses import dataclass, field

from recognition.people import clean_name
from recognition.results import FrameResult, Status
from recognition.stream.liveness import LivenessDetector

REQUIRED_MATCH_COUNT = 5
_MIN_FRAME_INTERVAL_SECONDS = 0.19  # closer frames are not independent, so they do not count
_MISMATCH_PENALTY = 2  # a frame that names someone else cancels this many matches


@dataclass(frozen=True, slots=True)
class PresenceState:
    """The progress and result of a presence check."""

    prompt: str
    progress: float  # 0 to 1
    passed: bool | None  # None while the check is running
    reason: str  # for the result, or for what is still missing


@dataclass(slots=True)
class _TrackEvidence:
    """Identity and liveness of one track. Both must come from the same face."""

    match_count: int = 0  # less the penalties for mismatches
    last_counted_seconds: float = float("-inf")
    liveness: LivenessDetector = field(default_factory=LivenessDetector)

    @property
    def progress(self) -> float:
        match_fraction = min(max(self.match_count, 0) / REQUIRED_MATCH_COUNT, 1)
        return (match_fraction + bool(self.liveness.sign)) / 2


class PresenceCheck:
    """Call `feed` with a stream's results until `state.passed` is no longer None."""

    def __init__(self, name: str, seconds: float = 10.0) -> None:
        """Verify the person `name`, with a timeout of `seconds` from the first frame."""
        self._name = clean_name(name)
        self._timeout_seconds = seconds
        self._tracks: dict[int, _TrackEvidence] = {}
        self._start_seconds: float | None = None
        self._last_observation = "no face was seen"
        self.state = PresenceState("Look at the camera", 0.0, None, self._last_observation)

    def feed(self, result: FrameResult) -> PresenceState:
        """Process the next frame's `result`, and return the new state."""
        if self.state.passed is not None:
            return self.state
        if self._start_seconds is None:
            self._start_seconds = result.seconds
        if result.seconds - self._start_seconds > self._timeout_seconds:
            return self.finish()
        for face in result.faces:
            evidence = self._tracks.setdefault(face.track, _TrackEvidence())
            if face.name == self._name:
                evidence.liveness.update(face.crop, result.seconds)
            interval = result.seconds - evidence.last_counted_seconds
            if face.name and interval >= _MIN_FRAME_INTERVAL_SECONDS:
                evidence.last_counted_seconds = result.seconds
                evidence.match_count += 1 if face.name == self._name else -_MISMATCH_PENALTY
        if result.faces:
            face = result.faces[0]
            self._last_observation = {
                Status.KNOWN: f"the face was taken for {face.name}",
                Status.UNKNOWN: f"the face was not recognized as {self._name}",
                Status.UNCLEAR: f"the face was {face.reason}",
            }[face.status]
        self.state = self._compute_state()
        return self.state

    def finish(self) -> PresenceState:
        """End the check at the timeout or the end of the source. It fails unless it has passed."""
        if self.state.passed is None:
            self.state = PresenceState("Not verified", 1.0, False, self.state.reason)
        return self.state

    def _compute_state(self) -> PresenceState:
        name = self._name
        best = max(
            self._tracks.values(), key=lambda track: track.progress, default=_TrackEvidence()
        )
        is_recognized = best.match_count >= REQUIRED_MATCH_COUNT
        if is_recognized and best.liveness.sign:
            reason = f"{name} was recognized, and {best.liveness.sign}"
            return PresenceState("Verified", 1.0, True, reason)
        if best.match_count <= 0:
            return PresenceState("Look at the camera", 0.0, None, self._last_observation)
        if is_recognized:
            reason = f"the face is {name}'s, but it neither turned nor blinked, like a photo"
        else:
            reason = (
                f"only {best.match_count} of the {REQUIRED_MATCH_COUNT} frames needed named {name}"
            )
        prompt = "Look at the camera" if best.liveness.sign else "Turn your head slowly, or blink"
        return PresenceState(prompt, best.progress, None, reason)
