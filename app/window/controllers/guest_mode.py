"""Switching between the stored gallery and the in-memory galleries of guest mode and the demo."""

from collections.abc import Callable

from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import GalleryState
from app.live.session import Session
from app.live.worker import RecognitionWorker
from app.sources.demo import DemoScene
from app.sources.file_sources import RecordingSource
from app.window.controllers.playback import PlaybackController
from app.window.gallery_model import GalleryModel
from app.window.menus import add_toggle
from app.window.notifier import Notifier
from recognition.sources import Source
from widgets.dialogs.message import ConfirmDialog

_MAX_LISTED_NAMES = 5


class GuestModeController:
    """Opens the gallery that fits the mode and the source, and confirms before guests are lost."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        worker: RecognitionWorker,
        notifier: Notifier,
        gallery: GalleryModel,
        playback: PlaybackController,
    ) -> None:
        self._window = window
        self._worker = worker
        self._notifier = notifier
        self._gallery = gallery
        self._playback = playback
        self._demo_scene: DemoScene | None = None  # whose gallery is open
        self.action = add_toggle(menu, "&Guest mode: forget everyone on exit", self._on_toggled)
        playback.source_starting.connect(self._on_source_starting)
        gallery.changed.connect(self._on_gallery_changed)

    def confirm_source_change(self, source: Source, on_accept: Callable[[], object]) -> None:
        """Call `on_accept`, after a confirmation if playing `source` would discard guests."""
        if isinstance(source, DemoScene):
            self._confirm_discard("Play the demo?", on_accept)
        elif self._demo_scene and not isinstance(source, RecordingSource):
            self._confirm_discard("Leave the demo?", on_accept)
        else:
            on_accept()

    def _confirm_discard(self, title: str, on_accept: Callable[[], object]) -> None:
        demo_names = self._demo_scene.person_names if self._demo_scene else ()
        names = [name for name in self._gallery.names if name not in demo_names]
        if not (names and self._gallery.state.is_guest):
            on_accept()
            return
        name_list = ", ".join(names[:_MAX_LISTED_NAMES])
        if len(names) > _MAX_LISTED_NAMES:
            name_list += f" and {len(names) - _MAX_LISTED_NAMES} more"
        text = f"The guests who were enrolled will be forgotten: {name_list}."
        ConfirmDialog(self._window, title, text, "Forget them", on_accept, default_to_cancel=True)

    def _on_toggled(self, is_guest: bool) -> None:
        def switch_gallery() -> None:
            self.action.setChecked(is_guest)
            self._worker.call_session(Session.open_gallery, is_guest)
            status = "Guest mode: nobody is saved." if is_guest else "Your own people are back."
            self._notifier.show_status(status)

        self.action.setChecked(not is_guest)  # until the user confirms
        self._confirm_discard("Leave guest mode?", switch_gallery)

    def _on_source_starting(self, source: Source) -> None:
        if isinstance(source, RecordingSource):  # a recording uses whichever gallery is open
            return
        is_demo = isinstance(source, DemoScene)
        if is_demo or self._demo_scene:
            self._worker.call_session(Session.open_gallery, is_demo or self.action.isChecked())
        self._demo_scene = source if isinstance(source, DemoScene) else None
        if scene := self._demo_scene:
            self._worker.submit_job(lambda session: scene.prepare_gallery(session.recognizer))
        self.action.setEnabled(not is_demo)

    def _on_gallery_changed(self, state: GalleryState) -> None:
        self._window.setWindowTitle("Minuteface (guest mode)" if state.is_guest else "Minuteface")
        source = self._playback.source
        if isinstance(source, DemoScene) and state.is_guest and state.people:
            source.invite_stranger()
