"""Confirming and rejecting the selected face, and undo and redo."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import GalleryState
from app.live.worker import RecognitionWorker
from app.window.gallery_model import GalleryModel
from app.window.menus import add_action
from app.window.notifier import Notifier
from recognition import FaceResult, LabelMismatch, Recognizer
from widgets.common.controls import truncate_label
from widgets.dialogs.choosers import create_face_row
from widgets.dialogs.message import ConfirmDialog
from widgets.live.correction_bar import CorrectionBar


class CorrectionController:
    """Turns the correction bar's signals into gallery edits, and owns the Undo and Redo actions."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        worker: RecognitionWorker,
        notifier: Notifier,
        gallery: GalleryModel,
        correction_bar: CorrectionBar,
    ) -> None:
        self._window = window
        self._worker = worker
        self._notifier = notifier
        self._gallery = gallery
        undo = partial(self._step_history, Recognizer.undo, "Undid")
        redo = partial(self._step_history, Recognizer.redo, "Redid")
        self.undo_action = _add_history_action(menu, "Undo", undo, QKeySequence.StandardKey.Undo)
        self.redo_action = _add_history_action(menu, "Redo", redo, QKeySequence.StandardKey.Redo)
        correction_bar.confirmed.connect(self._confirm_face)
        correction_bar.rejected.connect(self._reject_face)
        gallery.changed.connect(self._on_gallery_changed)

    def _step_history(self, step: Callable[[Recognizer], str], past_tense: str) -> None:
        self._worker.submit_job(
            lambda session: step(session.recognizer),
            lambda description: self._notifier.show_status(f"{past_tense} the {description}."),
        )

    def _confirm_face(self, face: FaceResult, name: str) -> None:
        def store_sample() -> None:
            status = f"Stored this look of {name}."
            self._gallery.edit(
                lambda recognizer: recognizer.confirm(face, name, force=True), status
            )

        def handle_mismatch(mismatch: LabelMismatch | None) -> None:
            if not mismatch:
                store_sample()
                return
            ConfirmDialog(
                self._window,
                "Is this the same person?",
                f"This face is under 1% likely to be {name}. If it is someone else, "
                f"that person will be named {name} from now on.",
                f"That's {truncate_label(name)}",
                store_sample,
                create_face_row(
                    ("In view", mismatch.probe_crop), (name, mismatch.nearest_sample_crop)
                ),
                default_to_cancel=True,
            )

        self._worker.submit_job(
            lambda session: session.recognizer.doubt(face, name), handle_mismatch
        )

    def _reject_face(self, face: FaceResult) -> None:
        status = f"Noted: this is not {face.name}."
        self._gallery.edit(lambda recognizer: recognizer.reject(face), status)

    def _on_gallery_changed(self, state: GalleryState) -> None:
        descriptions = {self.undo_action: state.next_undo, self.redo_action: state.next_redo}
        for action, description in descriptions.items():
            label = truncate_label(description or "", max_length=40)
            action.setEnabled(description is not None)
            action.setText(f"&{action.iconText()} {label}".strip())


def _add_history_action(
    menu: QMenu, verb: str, on_trigger: Callable[[], object], key: QKeySequence.StandardKey
) -> QAction:
    action = add_action(menu, f"&{verb}", on_trigger)
    action.setShortcuts(key)
    action.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)  # also in the People dialog
    action.setIconText(verb)
    action.setEnabled(False)
    return action
