"""Displays each frame update in the video pane and the sidebar."""

import time
from typing import NamedTuple

from app.live.messages import FrameUpdate, GalleryState
from app.live.session import NO_FACE_MESSAGE, Session
from app.live.worker import RecognitionWorker
from app.window.controllers.playback import PlaybackController
from app.window.gallery_model import GalleryModel
from app.window.notifier import Notifier
from recognition import Candidate, FaceLabel, FaceResult, QualityIssue, Status
from widgets.live.result_sidebar import ResultSidebar
from widgets.live.video_pane import VideoPane

_MIN_SUGGESTION_PROBABILITY = 0.2  # for an unknown face's best candidate
_SUGGESTION_HOLD_SECONDS = 2.0  # bridges dips in the probability, so the button does not flicker


class _Suggestion(NamedTuple):
    track: int
    person_id: str
    expiry_time: float


class VideoController:
    """Updates the video, its overlays, the hint, the correction bar and the sidebar's answer."""

    def __init__(
        self,
        *,
        worker: RecognitionWorker,
        notifier: Notifier,
        gallery: GalleryModel,
        video_pane: VideoPane,
        sidebar: ResultSidebar,
        playback: PlaybackController,
    ) -> None:
        self.latest_update = FrameUpdate()
        self._worker = worker
        self._notifier = notifier
        self._gallery = gallery
        self._pane = video_pane
        self._sidebar = sidebar
        self._playback = playback
        self._enrolling_name = ""
        self._suggestion: _Suggestion | None = None
        worker.frame_ready.connect(self._on_frame_ready)
        gallery.changed.connect(self._on_gallery_changed)
        video_pane.video.track_selected.connect(self._select_track)
        video_pane.cancel_button.clicked.connect(self._cancel_workflow)

    @property
    def is_mirrored(self) -> bool:
        """Whether the video is flipped horizontally."""
        return self._pane.video.mirrored

    def set_enrolling_name(self, name: str) -> None:
        """While `name` is not empty, corrections and the sidebar's answer are suspended."""
        self._enrolling_name = name

    def _on_frame_ready(self, update: FrameUpdate) -> None:
        pane = self._pane
        previous = self.latest_update.position
        position = update.position
        if position and (not previous or previous.recording_name != position.recording_name):
            self._notifier.clear_pending_status()  # the source has opened
        self.latest_update = update
        person_ids = [face.person for face in update.faces if face.person]
        self._gallery.avatars.colors.resolve_collisions(person_ids)
        pane.video.show_frame(update.image, update.faces, update.selected, update.labels)
        is_busy = bool(update.prompt or self._enrolling_name)
        label = _get_label(update.selected, update)
        correctable = None if is_busy else _get_label(update.correctable, update)
        face = correctable.face if correctable else None
        suggestion = self._update_suggestion(face, update) if face else None
        pane.correction_bar.show_face(
            face, suggestion, correctable.visitor if correctable else None
        )
        pane.set_workflow_active(bool(update.prompt))
        pane.visit_bar.show_entries(() if is_busy else update.visits)
        if not self._enrolling_name:
            is_pending = update.image is not None and not (position or update.fault)
            self._sidebar.show_result(label, suggestion, is_pending)
        self._show_overlay_cards(update)
        pane.hint.setText("" if update.fault else self._notifier.status or self._get_hint(update))

    def _show_overlay_cards(self, update: FrameUpdate) -> None:
        pane = self._pane
        prompt = update.prompt
        pane.fault_card.setVisible(bool(update.fault))
        if update.fault:
            pane.fault_card.show_notice(update.fault.title, update.fault.remedy)
        pane.prompt_card.setVisible(bool(prompt and not prompt.finished and not update.fault))
        if prompt:
            has_ring = bool(prompt.guide and not prompt.script)
            pane.prompt_card.show_prompt(
                text="Paused" if has_ring and prompt.refusal else prompt.text,
                refusal=prompt.refusal,
                progress=None if has_ring else prompt.progress,
                script=prompt.script,
            )

    def _update_suggestion(self, face: FaceResult, update: FrameUpdate) -> Candidate | None:
        """Return the likely identity of an unknown `face`, excluding people named in `update`."""
        named_ids = {other_face.person for other_face in update.faces}
        best = next(
            (candidate for candidate in face.candidates if candidate.person not in named_ids), None
        )
        if face.status != Status.UNKNOWN or not best:
            return None
        now = time.monotonic()
        if best.probability >= _MIN_SUGGESTION_PROBABILITY:
            self._suggestion = _Suggestion(face.track, best.person, now + _SUGGESTION_HOLD_SECONDS)
        suggestion = self._suggestion
        if not suggestion or now > suggestion.expiry_time:
            return None
        return (
            best if (suggestion.track, suggestion.person_id) == (face.track, best.person) else None
        )

    def _get_hint(self, update: FrameUpdate) -> str:
        label = _get_label(update.selected, update)
        face = label.face if label else None
        position = update.position
        if position and position.recording_name:
            mode = "judged again" if position.is_reidentified else "with its saved results"
            engine = f" ({position.engine})" if position.engine else ""
            return f"A recording, {mode}{engine}."
        if self._playback.is_paused:
            return "Paused. Press P to go on."
        if self._enrolling_name and len(update.faces) > 1:
            return "The ring is on the wrong person? Click the right one."
        if update.prompt and update.prompt.guide and not update.prompt.script:
            return "Follow the arrow, and move slowly."
        if update.prompt or self._enrolling_name:
            return "Follow the prompts."
        if not position:
            return "Getting ready…"
        if not face:
            return NO_FACE_MESSAGE
        if face.reason:
            return f"The face is {face.reason}. {QualityIssue(face.reason).advice}."
        if not self._gallery.state.people:
            return "Press Enroll and type your name. It takes about ten seconds."
        if self._pane.correction_bar.confirm_button.is_primary:
            return "Been here before? Say so."
        if len(update.faces) > 1:
            return "Click a face to select it."
        return (
            "Wrong name? Correct it here." if face.named_candidate else "Someone new? Press Enroll."
        )

    def _on_gallery_changed(self, state: GalleryState) -> None:
        self._suggestion = None
        self._pane.video.clear_faces()
        self._pane.correction_bar.show_face(None)
        self._pane.visit_bar.show_entries(())
        if not self._enrolling_name:
            self._pane.video.enrollment_overlay.close()  # its greeting may name a deleted person

    def _select_track(self, track: int) -> None:
        self._worker.call_session(Session.select_track, track)

    def _cancel_workflow(self) -> None:
        self._worker.call_session(Session.set_workflow, None)
        self._notifier.show_status("Cancelled. Nothing was stored.")


def _get_label(face: FaceResult | None, update: FrameUpdate) -> FaceLabel | None:
    return update.labels.get(face.track, FaceLabel(face)) if face else None
