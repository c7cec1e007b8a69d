"""The Microphone action, and the badge that shows while the device is open."""

from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from app.live.errors import format_error
from app.live.messages import FrameUpdate
from app.live.session import Session
from app.live.speech_monitor import AudioStatus
from app.live.worker import RecognitionWorker
from app.sources.microphone import Microphone
from app.window.controllers.playback import PlaybackController
from app.window.gallery_model import GalleryModel
from app.window.menus import add_toggle
from widgets.dialogs.message import show_message
from widgets.live.overlays import Badge

_BADGE_TEXT = "● Microphone on"


class MicrophoneController:
    """Keeps the microphone open exactly while `action` is checked and playback is running."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        worker: RecognitionWorker,
        gallery: GalleryModel,
        badge: Badge,
        playback: PlaybackController,
    ) -> None:
        self._window = window
        self._worker = worker
        self._gallery = gallery
        self._badge = badge
        self._playback = playback
        self._microphone: Microphone | None = None
        self.action = add_toggle(menu, "&Microphone", self._sync_device, "Ctrl+Shift+M")
        self.action.setWhatsThis("Microphone: use the voice as a cue. No recording is kept")
        playback.pause_action.toggled.connect(self._sync_device)
        worker.frame_ready.connect(self._on_frame_ready)
        self._sync_device()

    def enable(self) -> Microphone:
        """Resume playback, switch the microphone on, and return it."""
        self._playback.resume()
        self.action.setChecked(True)
        self._sync_device()
        assert self._microphone
        return self._microphone

    def close(self) -> None:
        """Release the device."""
        if self._microphone:
            self._microphone.close()

    def _sync_device(self, *_: object) -> None:
        is_enabled = self.action.isChecked()
        should_record = is_enabled and not self._playback.is_paused
        state_text = "on" if should_record else "paused" if is_enabled else "off"
        self.action.setIconText(f"Microphone {state_text}")
        self._badge.show_text(_BADGE_TEXT if should_record else "")
        if should_record == bool(self._microphone):
            return
        if self._microphone:
            self._microphone.stop()
            self._microphone = None
        else:
            self._microphone = Microphone(partial(self._worker.post, self._on_device_error))
            self._microphone.start()
        self._worker.call_session(Session.set_microphone, self._microphone)

    def _on_device_error(self, microphone: Microphone, error: Exception) -> None:
        if microphone is self._microphone:
            self.action.setChecked(False)
            self._sync_device()
            show_message(self._window, "The microphone is off", format_error(error))

    def _on_frame_ready(self, update: FrameUpdate) -> None:
        if self._microphone:
            detail = f": {self._format_audio_status(update)}" if update.audio_status else ""
            self._badge.show_text(_BADGE_TEXT + detail)

    def _format_audio_status(self, update: FrameUpdate) -> str:
        if update.audio_status is AudioStatus.SILENCE:
            return "silent; is it muted or blocked?"
        if update.audio_status is AudioStatus.NO_SPEECH:
            return "no speech"
        if update.prompt:
            return "speech"
        if any(face.voice_scores for face in update.faces):
            return "the voice is a cue"
        if not any(person.voices for person in self._gallery.state.people):
            return "speech, but no voice is enrolled"
        return "speech, but not clearly from one face"
