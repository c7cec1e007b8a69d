"""A guided enrollment, from the name's entry to the person's first recognition."""

import time
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.live.messages import FrameUpdate
from app.live.session import Session
from app.live.worker import RecognitionWorker
from app.live.workflows import FaceEnrollmentWorkflow, VoiceEnrollmentWorkflow, Workflow
from app.sources.microphone import Microphone
from app.window.controllers.playback import PlaybackController
from app.window.notifier import Notifier
from recognition import Enrollment, GuideState, clean_name
from widgets.live.enrollment_overlay import Greeting
from widgets.live.result_sidebar import ResultSidebar
from widgets.live.video_view import VideoView

_RECOGNITION_TIMEOUT_SECONDS = 4.0  # by then the person has left, or has a look-alike


class _Step(IntEnum):
    """Indices into the sidebar's list of steps."""

    FACING_CAMERA = 1
    TURNING_HEAD = 2
    SPEAKING = 3  # without a microphone, the sidebar shows the last step instead
    RECOGNIZING = 4


@dataclass(slots=True, eq=False)
class _Attempt:
    name: str
    details: dict[str, Any]
    microphone: Microphone | None
    workflow: Workflow[Enrollment] | None = None  # set on the recognition thread
    guide_seconds: float = 0.0  # the guide's elapsed time, excluding pauses
    guide_update_time: float = 0.0  # `time.monotonic()` when `guide_seconds` was read
    stored_time: float | None = None  # `time.monotonic()` when the samples were stored


class GuidedEnrollmentController(QObject):
    """Drives the enrollment overlay and the sidebar's stopwatch, and greets the enrolled person."""

    enrolling_name_changed = Signal(str)
    enrolled = Signal(Enrollment)

    def __init__(
        self,
        *,
        worker: RecognitionWorker,
        notifier: Notifier,
        video: VideoView,
        sidebar: ResultSidebar,
        playback: PlaybackController,
    ) -> None:
        super().__init__(video)
        self._worker = worker
        self._notifier = notifier
        self._video = video
        self._overlay = video.enrollment_overlay
        self._sidebar = sidebar
        self._playback = playback
        self._attempt: _Attempt | None = None
        self._clicked_track: int | None = None  # cleared when that track ends
        worker.frame_ready.connect(self._on_frame_ready)
        video.track_selected.connect(self._on_track_selected)

    @property
    def is_active(self) -> bool:
        """Whether someone is being enrolled, or has been but is not recognized yet."""
        return self._attempt is not None

    def start(self, name: str, details: dict[str, Any], microphone: Microphone | None) -> None:
        """Enroll `name` with the `details` of `PersonForm`. With `microphone`, speech follows.

        Raises `InputError` if `name` is invalid.
        """
        name = clean_name(name)
        attempt = _Attempt(name, details, microphone)
        use_selected_track = self._clicked_track is not None

        def create_workflow(session: Session) -> Workflow[Enrollment]:
            recognizer = session.recognizer
            face_workflow = FaceEnrollmentWorkflow(recognizer, name, details, use_selected_track)
            if microphone:
                attempt.workflow = VoiceEnrollmentWorkflow(
                    recognizer, microphone, name=name, details=details, face_workflow=face_workflow
                )
            else:
                attempt.workflow = face_workflow
            return attempt.workflow

        self._attempt = attempt
        self.enrolling_name_changed.emit(name)
        self._notifier.show_status("")
        self._overlay.open()
        self._show_step(attempt, _Step.FACING_CAMERA, seconds=0.0)
        self._worker.start_workflow(create_workflow, partial(self._on_stored, attempt))

    def reset_tracks(self) -> None:
        """Drop all state that refers to a track id, because a new source reuses the ids."""
        self._clicked_track = None
        self._sidebar.identity_card.greeting = None
        self._overlay.close()

    def _on_track_selected(self, track: int) -> None:
        """Restart with the clicked face, so that two people's samples never mix."""
        self._clicked_track = track
        attempt = self._attempt
        if not attempt:
            self._overlay.close()
        elif not attempt.stored_time and track != self._overlay.track:
            self.start(attempt.name, attempt.details, attempt.microphone)

    def _on_frame_ready(self, update: FrameUpdate) -> None:
        attempt = self._attempt
        if update.position and all(face.track != self._clicked_track for face in update.faces):
            self._clicked_track = None
        if not attempt:
            if update.prompt and self._overlay.is_open:  # another workflow ends the greeting
                self._overlay.close()
        elif attempt.stored_time:
            self._check_recognition(attempt, attempt.stored_time, update)
        elif update.prompt and update.prompt.guide:
            self._show_guide(attempt, update.prompt.guide)
        else:
            self._abort_if_workflow_ended(attempt)

    def _show_guide(self, attempt: _Attempt, guide: GuideState) -> None:
        attempt.guide_seconds = guide.seconds
        attempt.guide_update_time = time.monotonic()
        self._overlay.show_guide(guide, self._video.mirrored)
        if guide.finished:
            self._show_step(attempt, _Step.SPEAKING, guide.seconds)
        else:
            step = _Step.TURNING_HEAD if guide.snapshots else _Step.FACING_CAMERA
            self._show_step(attempt, step, guide.seconds, is_paused=guide.paused)

    def _abort_if_workflow_ended(self, attempt: _Attempt) -> None:
        """Ask the session, since an update without a prompt may also predate the start."""

        def is_running(session: Session) -> bool:
            return session.workflow is not None and session.workflow is attempt.workflow

        def handle_reply(running: bool) -> None:
            if not (running or attempt.stored_time):
                self._abort(attempt)

        self._worker.submit_job(is_running, handle_reply)

    def _on_stored(self, attempt: _Attempt, enrollment: Enrollment) -> None:
        attempt.name = enrollment.name
        attempt.stored_time = time.monotonic()
        if not enrollment.face_count:  # only a voice was stored, so no face will be recognized
            self._abort(attempt)
        self.enrolled.emit(enrollment)

    def _check_recognition(
        self, attempt: _Attempt, stored_time: float, update: FrameUpdate
    ) -> None:
        now = time.monotonic()
        seconds = attempt.guide_seconds + now - attempt.guide_update_time
        has_timed_out = now - stored_time > _RECOGNITION_TIMEOUT_SECONDS
        face = next((face for face in update.faces if face.name == attempt.name), None)
        if face and face.named_candidate:
            greeting = Greeting(attempt.name, face.named_candidate.probability, seconds, face.track)
            self._end_attempt()
            self._overlay.show_greeting(greeting)
            self._sidebar.identity_card.greeting = greeting
            self._worker.call_session(Session.select_track, face.track)
        elif has_timed_out or update.prompt or self._playback.is_paused:
            self._abort(attempt)
        else:
            self._show_step(attempt, _Step.RECOGNIZING, seconds)

    def _show_step(
        self, attempt: _Attempt, step: _Step, seconds: float, is_paused: bool = False
    ) -> None:
        self._sidebar.show_steps().show_progress(
            attempt.name, step, seconds, is_paused=is_paused, has_speech=bool(attempt.microphone)
        )

    def _end_attempt(self) -> None:
        self._attempt = None
        self._clicked_track = None
        self.enrolling_name_changed.emit("")

    def _abort(self, attempt: _Attempt) -> None:
        if attempt is self._attempt:
            self._end_attempt()
            self._overlay.close()
            self._worker.submit_job(lambda _: None)  # any job republishes a paused frame
