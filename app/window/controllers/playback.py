"""Playing and pausing a source."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMenu

from app.live.session import Session
from app.live.worker import RecognitionWorker
from app.sources.capture import CaptureThread
from app.window.menus import add_toggle
from app.window.notifier import Notifier
from recognition.sources import Source, request_permission
from widgets.live.video_pane import VideoPane


class PlaybackController(QObject):
    """Owns the capture thread and the Pause action."""

    source_starting = Signal(Source)  # emitted while `source` is still the previous one
    source_started = Signal(Source)

    def __init__(
        self, *, menu: QMenu, worker: RecognitionWorker, notifier: Notifier, video_pane: VideoPane
    ) -> None:
        super().__init__(menu)
        self.source: Source | None = None  # stays set while paused
        self._worker = worker
        self._notifier = notifier
        self._video_pane = video_pane
        self._capture = CaptureThread(worker.submit_frame)
        self.pause_action = add_toggle(menu, "&Pause", self.set_paused, "P")
        self.pause_action.setWhatsThis("Pause: stop the picture, and release camera and microphone")

    @property
    def is_paused(self) -> bool:
        """Whether the Pause action is checked."""
        return self.pause_action.isChecked()

    def play(self, source: Source) -> None:
        """Switch to `source`, with new tracks and an empty timeline."""
        self.source_starting.emit(source)
        if source.is_camera:
            request_permission()
        self.source = source
        self._set_active_source(source, reset=True)
        self._video_pane.video.show_frame(None, (), None)
        self._video_pane.fault_card.hide()
        self._notifier.show_status(f"Opening {source.name}…", is_pending=True)
        self.source_started.emit(source)

    def set_paused(self, is_paused: bool) -> None:
        """Stop or restart the capture. Either one cancels the active workflow."""
        if is_paused or self.source:
            self._set_active_source(None if is_paused else self.source, reset=False)

    def pause(self) -> None:
        """Stop the capture, if it is running."""
        if not self.is_paused:
            self.set_paused(True)

    def resume(self) -> None:
        """Restart the capture, if it is paused."""
        if self.is_paused:
            self.set_paused(False)

    def close(self) -> None:
        """Stop the capture thread, and release the device."""
        self._capture.close()

    def _set_active_source(self, source: Source | None, reset: bool) -> None:
        self._worker.call_session(Session.set_source, source, reset)
        self.pause_action.setChecked(source is None)
        if source:
            self._capture.start(source)
        else:
            self._capture.stop()
