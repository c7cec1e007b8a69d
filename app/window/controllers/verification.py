"""People > Check presence."""

from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import GalleryState
from app.live.tasks import TaskRunner
from app.live.worker import RecognitionWorker
from app.live.workflows import PresenceWorkflow
from app.window.controllers.playback import PlaybackController
from app.window.controllers.video import VideoController
from app.window.gallery_model import GalleryModel
from app.window.menus import add_action
from app.window.notifier import Notifier
from recognition import Image, PresenceState
from recognition.media import save_image
from widgets.dialogs.choosers import choose_person
from widgets.dialogs.files import choose_save_path
from widgets.dialogs.message import ConfirmDialog, show_message

_EXPLANATION = (
    "It passes if the person is recognized and turns their head or blinks. "
    "A replayed video can fool this check, so it is no lock."
)


class VerificationController:
    """Runs the presence check for a chosen person, and shows its result."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        worker: RecognitionWorker,
        tasks: TaskRunner,
        notifier: Notifier,
        gallery: GalleryModel,
        playback: PlaybackController,
        video: VideoController,
    ) -> None:
        self._window = window
        self._worker = worker
        self._tasks = tasks
        self._notifier = notifier
        self._gallery = gallery
        self._playback = playback
        self._video = video
        self.action = add_action(menu, "&Check presence…", self._prompt_for_person, "Ctrl+K")
        self.action.setEnabled(False)
        gallery.changed.connect(self._on_gallery_changed)

    def _on_gallery_changed(self, state: GalleryState) -> None:
        self.action.setEnabled(any(person.face_samples for person in state.people))

    def _prompt_for_person(self) -> None:
        visible_names = [face.name for face in self._video.latest_update.faces]
        names = [person.name for person in self._gallery.avatars.people if person.face_samples]
        names.sort(key=lambda name: name not in visible_names)
        people = self._gallery.create_avatar_icons(names)
        choose_person(
            self._window, "Check presence", _EXPLANATION, "Start", people, self._start_check
        )

    def _start_check(self, name: str) -> None:
        self._playback.resume()
        self._worker.start_workflow(lambda _: PresenceWorkflow(name), self._show_result)

    def _show_result(self, state: PresenceState) -> None:
        image = self._video.latest_update.image
        title = f"{'✓' if state.passed else '✕'} {state.prompt}"
        text = f"Reason: {state.reason}."
        if state.passed or image is None:
            show_message(self._window, title, text)
        else:
            ConfirmDialog(
                self._window,
                title,
                text,
                accept_text="Save a snapshot…",
                on_accept=partial(self._save_snapshot, image),
                reject_text="Close",
                default_to_cancel=True,
            )

    def _save_snapshot(self, image: Image) -> None:
        if path := choose_save_path(self._window, "Save a snapshot", "refusal.png"):
            self._tasks.submit(
                lambda: save_image(image, path),
                lambda _: self._notifier.show_status(f"Wrote {path.name}."),
            )
