"""Feeds the microphone's audio to the recognizer as a cue."""

from enum import Enum, auto

from app.sources.microphone import Microphone
from recognition import MinutefaceError, Recognizer, SpeechIssue

_WINDOW_SECONDS = 3.0
_INTERVAL_SECONDS = 1.0


class AudioStatus(Enum):
    """What the most recent audio window contained."""

    SILENCE = auto()
    NO_SPEECH = auto()
    SPEECH = auto()


class SpeechMonitor:
    """Passes the last three seconds of `microphone` to the recognizer once per second."""

    def __init__(self, microphone: Microphone) -> None:
        self.status: AudioStatus | None = None  # None until the first window is analyzed
        self._microphone = microphone
        self._last_poll_seconds = 0.0

    def poll(self, recognizer: Recognizer) -> None:
        """Call `recognizer.listen` if a window is due. Call this before every frame."""
        microphone = self._microphone
        if (
            not microphone.is_recording
            or microphone.recorded_seconds - self._last_poll_seconds < _INTERVAL_SECONDS
        ):
            return
        self._last_poll_seconds = microphone.recorded_seconds
        try:
            issue = recognizer.listen(microphone.get_recent_audio(_WINDOW_SECONDS)).quality_issue
        except MinutefaceError as error:  # a corrupt voice model must not stop face recognition
            microphone.fail(error)
            return
        if issue == SpeechIssue.SILENT:
            self.status = AudioStatus.SILENCE
        else:
            self.status = AudioStatus.NO_SPEECH if issue else AudioStatus.SPEECH
