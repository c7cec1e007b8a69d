"""Multi-frame procedures that prompt the user: enrollment, presence check and calibration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from app.sources.microphone import BUFFER_SECONDS, Microphone
from recognition import (
    Cues,
    Enrollment,
    EnrollmentError,
    Face,
    FrameResult,
    GuideState,
    NoUsableFaceError,
    PresenceCheck,
    PresenceState,
    Recognizer,
    SkippedSource,
    Sound,
    SpeechIssue,
    Utterance,
)


@dataclass(frozen=True, slots=True, eq=False)
class Prompt:
    """The instruction that a workflow shows after a frame."""

    text: str
    progress: float  # 0 to 1
    finished: bool = False
    refusal: str | None = None  # why the last frame was not used
    script: str = ""  # text to read aloud
    guide: GuideState | None = None  # set during a guided enrollment


class Workflow[Result](Protocol):
    """Consumes frame results on the recognition thread until its prompt is `finished`."""

    def process_result(self, result: FrameResult, selected_track: int | None = None) -> Prompt:
        """Advance by the frame `result`, and return the next prompt."""

    def finish(self, cues: Cues) -> Result:
        """Act on the collected frames, with the source's `cues`, and return the result."""


_MIN_FOREGROUND_SCALE = 0.6  # relative to the largest face; smaller faces are background


class FaceEnrollmentWorkflow:
    """Guides one face through the poses, with no timeout on pauses, and enrolls it."""

    def __init__(
        self, recognizer: Recognizer, name: str, details: dict[str, Any], use_selected_track: bool
    ) -> None:
        """`details` are keyword arguments for `Recognizer.enroll`.

        Unless `use_selected_track` is set, the subject is chosen among the foreground faces.
        """
        self._recognizer = recognizer
        self._name = name
        self._details = details
        self._use_selected_track = use_selected_track
        self._guide = recognizer.guide(patience=math.inf)

    def process_result(self, result: FrameResult, selected_track: int | None = None) -> Prompt:
        track = selected_track if self._use_selected_track else self._select_subject_track(result)
        state = self._guide.feed(result, track)
        refusal = state.refusal if state.paused else None
        return Prompt(state.prompt, state.progress, state.finished, refusal=refusal, guide=state)

    def get_faces(self) -> Sequence[Face]:
        """Return the collected faces. Raises `NoUsableFaceError` if there are none."""
        return self._guide.faces()

    def finish(self, cues: Cues) -> Enrollment:
        return self._recognizer.enroll(self._name, self.get_faces(), cues=cues, **self._details)

    def _select_subject_track(self, result: FrameResult) -> int | None:
        """Prefer a face that already has the name, then an unknown one, over enrolled people."""
        faces = result.faces
        foreground = [
            face for face in faces if face.mesh.size >= _MIN_FOREGROUND_SCALE * faces[0].mesh.size
        ]
        name = self._name.casefold()
        same_name = [face for face in foreground if face.name and face.name.casefold() == name]
        unknown = [face for face in foreground if not face.name]
        return next((face.track for face in (*same_name, *unknown, *foreground)), None)


class PresenceWorkflow:
    """Runs a `PresenceCheck` for the person `name`."""

    def __init__(self, name: str) -> None:
        self._check = PresenceCheck(name)

    def process_result(self, result: FrameResult, selected_track: int | None = None) -> Prompt:
        state = self._check.feed(result)
        self._state = state
        return Prompt(state.prompt, state.progress, finished=state.passed is not None)

    def finish(self, cues: Cues) -> PresenceState:
        return self._state


class _CalibrationPhase(NamedTuple):
    end_seconds: float
    prompt: str
    faces: list[Face] | None = None  # collects this phase's faces, if it measures any


class HeightCalibrationWorkflow:
    """Calibrates the camera from a near and a far view of a person who is `height_cm` tall."""

    def __init__(self, recognizer: Recognizer, height_cm: float) -> None:
        self._recognizer = recognizer
        self._height_cm = height_cm
        self._near_faces: list[Face] = []
        self._far_faces: list[Face] = []
        self._phases = (
            _CalibrationPhase(2.0, "Come close and face the camera"),
            _CalibrationPhase(4.0, "Hold still", self._near_faces),
            _CalibrationPhase(9.0, "Move twice as far away, at the same height"),
            _CalibrationPhase(11.0, "Hold still", self._far_faces),
        )
        self._start_seconds: float | None = None

    def process_result(self, result: FrameResult, selected_track: int | None = None) -> Prompt:
        if self._start_seconds is None:
            self._start_seconds = result.seconds
        elapsed_seconds = result.seconds - self._start_seconds
        total_seconds = self._phases[-1].end_seconds
        if elapsed_seconds >= total_seconds:
            return Prompt("Done", 1.0, finished=True)
        phase = next(phase for phase in self._phases if elapsed_seconds < phase.end_seconds)
        is_usable = len(result.faces) == 1 and not result.faces[0].reason
        if is_usable and phase.faces is not None:
            phase.faces.append(result.faces[0].without_image())
        refusal = None if is_usable else "Exactly one clear face must be in view"
        return Prompt(phase.prompt, elapsed_seconds / total_seconds, refusal=refusal)

    def finish(self, cues: Cues) -> None:
        self._recognizer.calibrate_height(self._near_faces, self._far_faces, self._height_cm)


_SPEECH_PROMPT = "Read this aloud, or say anything"
_SPEECH_SCRIPT = (
    "Early on Thursday we took the yellow boat across the bay, watched a few gulls chase each "
    "other above the huge stone bridge, and then enjoyed fresh bread with plum jam on the shore."
)
_SPEECH_ISSUE_MESSAGES = {
    SpeechIssue.SILENT: "The microphone was silent; check that it is not muted.",
    SpeechIssue.NO_SPEECH: "No speech was heard; speak up, or move closer.",
    SpeechIssue.TOO_SHORT: "Too little speech was heard; keep talking until the bar is full.",
}


class VoiceEnrollmentWorkflow:
    """Records ten seconds of speech on the microphone's clock, and enrolls it."""

    def __init__(
        self,
        recognizer: Recognizer,
        microphone: Microphone,
        *,
        name: str,
        details: dict[str, Any],
        face_workflow: FaceEnrollmentWorkflow | None = None,
    ) -> None:
        """`face_workflow`, if given, runs first, and both are stored in one edit.

        If only the face or only the voice is usable, that one is enrolled.
        """
        self._recognizer = recognizer
        self._microphone = microphone
        self._name = name
        self._details = details
        self._face_workflow = face_workflow
        self._face_prompt: Prompt | None = None
        self._start_seconds: float | None = None

    def process_result(self, result: FrameResult, selected_track: int | None = None) -> Prompt:
        if self._face_workflow and not (self._face_prompt and self._face_prompt.finished):
            self._face_prompt = self._face_workflow.process_result(result, selected_track)
            return replace(self._face_prompt, finished=False)
        if self._start_seconds is None:
            self._start_seconds = self._microphone.recorded_seconds
        progress = min(
            (self._microphone.recorded_seconds - self._start_seconds) / BUFFER_SECONDS, 1.0
        )
        guide = self._face_prompt.guide if self._face_prompt else None
        return Prompt(
            _SPEECH_PROMPT,
            progress,
            finished=progress == 1 or not self._microphone.is_recording,
            refusal="Only one of you should speak" if len(result.faces) > 1 else None,
            script=_SPEECH_SCRIPT,
            guide=guide and replace(guide, seconds=guide.seconds + progress * BUFFER_SECONDS),
        )

    def finish(self, cues: Cues) -> Enrollment:
        sources: list[Face | Utterance] = []
        skipped = []
        try:
            sources += self._face_workflow.get_faces() if self._face_workflow else []
        except NoUsableFaceError as error:
            skipped.append(SkippedSource("Face", error.reason))
        try:
            sources.append(
                self._extract_utterance(self._microphone.get_recent_audio(BUFFER_SECONDS))
            )
        except EnrollmentError as error:
            skipped.append(SkippedSource("Voice", str(error)))
        if not sources:
            reasons = " ".join(source.reason for source in skipped)
            raise EnrollmentError(f"Nothing was stored. {reasons}")
        enrollment = self._recognizer.enroll(self._name, sources, cues=cues, **self._details)
        return replace(enrollment, skipped=(*enrollment.skipped, *skipped))

    def _extract_utterance(self, sound: Sound) -> Utterance:
        if not self._microphone.is_recording:
            raise EnrollmentError("The microphone went off.")
        utterance = self._recognizer.hear(sound)
        if utterance.quality_issue:
            raise EnrollmentError(_SPEECH_ISSUE_MESSAGES[utterance.quality_issue])
        return utterance
