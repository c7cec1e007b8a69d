"""The Engine menu, and the suggestion to switch to SFace."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu

from app.live.messages import GalleryState
from app.window.frame import MainWindow
from app.window.gallery_model import GalleryModel
from app.window.menus import add_action
from app.window.notifier import Notifier
from app.window.progress_dialogs import ProgressDialogs
from recognition import (
    PCANET,
    SFACE,
    SFACE_DOWNLOAD,
    FacesRequiredError,
    Progress,
    Recognizer,
    list_installed_engines,
)
from recognition.inspection import find_often_missed_person
from recognition.media import get_model_pack_directory
from widgets.common.controls import create_button, truncate_label, with_accessible_name
from widgets.dialogs.files import choose_directory, choose_file, format_file_filter
from widgets.dialogs.message import ConfirmDialog

_SFACE_DESCRIPTION = (
    "SFace is a deep face network. It holds a face through poor light, glasses and a turned head "
    "better than PCANet, and takes a little longer per frame. Everyone stays enrolled, "
    "and you can switch back."
)


class EngineController:
    """Owns the status bar's engine button, and switches engines in the background."""

    def __init__(
        self,
        *,
        window: MainWindow,
        menu: QMenu,
        progress_dialogs: ProgressDialogs,
        notifier: Notifier,
        gallery: GalleryModel,
        data_directory: Path,
    ) -> None:
        self._window = window
        self._progress_dialogs = progress_dialogs
        self._notifier = notifier
        self._gallery = gallery
        self._pack_directory = get_model_pack_directory(data_directory)
        self._previous_state: GalleryState | None = None
        self.button = with_accessible_name(create_button("Engine", icon="cpu"), "Engine")
        self.menu = menu.addMenu("&Engine")
        self.menu.aboutToShow.connect(self._populate_menu)
        self.button.setMenu(self.menu)
        gallery.changed.connect(self._on_gallery_changed)

    def switch_engine(self, name: str, faces_directory: Path | None = None) -> None:
        """Switch to the engine or model file `name` behind a progress dialog.

        It is downloaded if necessary. A new ONNX model is fitted to `faces_directory`.
        """

        def switch(recognizer: Recognizer, progress: Progress) -> str | None:
            try:
                recognizer.use_engine(name, faces_directory, progress)
            except FacesRequiredError:
                return None
            return recognizer.engine

        def handle_result(engine_name: str | None) -> None:
            if engine_name:
                status = f"The engine is now {engine_name}. Everyone is still enrolled."
                self._notifier.show_status(status)
            else:
                self._prompt_for_faces(name)

        self._progress_dialogs.run_task(f"Switching to {Path(name).name}", switch, handle_result)

    def _open_model_file(self) -> None:
        file_filter = format_file_filter("Face networks and model packs", (".onnx", ".npz"))
        if path := choose_file(self._window, "Open a model file", file_filter):
            self.switch_engine(str(path))

    def _prompt_for_faces(self, model_path: str) -> None:
        def choose_faces() -> None:
            if directory := choose_directory(self._window, "Choose a folder of faces"):
                self.switch_engine(model_path, directory)

        text = (
            f"{Path(model_path).name} has to be calibrated once. That takes a folder of photos "
            "with a subfolder for each person, such as LFW."
        )
        ConfirmDialog(
            self._window, "Calibrate this network?", text, "Choose a folder…", choose_faces
        )

    def _populate_menu(self) -> None:
        # Read from disk, because a broken engine yields no gallery state but must be replaceable.
        engine_names = list_installed_engines(self._pack_directory)
        self.menu.clear()
        for name in engine_names:
            action = add_action(
                self.menu, name.replace("&", "&&"), partial(self.switch_engine, name)
            )
            action.setCheckable(True)
            action.setChecked(name == self._gallery.state.engine)
        if SFACE not in engine_names:
            text = f"Download SFace and switch ({SFACE_DOWNLOAD.megabytes} MB)"
            add_action(self.menu, text, partial(self.switch_engine, SFACE))
        add_action(self.menu, "Open a model file…", self._open_model_file)

    def _on_gallery_changed(self, state: GalleryState) -> None:
        self.button.set_label(f"Engine: {truncate_label(state.engine)}")
        # Suggest SFace once, right after the correction that makes a person count as often missed.
        old_revisions = {person.revision for person in (self._previous_state or state).people}
        self._previous_state = state
        changed_people = (person for person in state.people if person.revision not in old_revisions)
        missed_person = find_often_missed_person(changed_people) if state.engine == PCANET else None
        preferences = self._window.preferences
        if missed_person and not preferences.get("suggested_engine", False):
            preferences.set(suggested_engine=True)
            self._prompt_for_sface(missed_person.name)

    def _prompt_for_sface(self, missed_name: str) -> None:
        is_installed = SFACE in list_installed_engines(self._pack_directory)
        download_notice = "" if is_installed else f"\n\nThis downloads {SFACE_DOWNLOAD}, once."
        ConfirmDialog(
            self._window,
            "Switch to SFace?",
            f"PCANet has missed {missed_name} several times. {_SFACE_DESCRIPTION}{download_notice}",
            accept_text="Switch" if is_installed else "Download and switch",
            on_accept=partial(self.switch_engine, SFACE),
            reject_text="Not now",
            default_to_cancel=True,
        )
