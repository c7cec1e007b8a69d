"""Tools > Search by sketch."""

from functools import cached_property
from pathlib import Path

from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import GalleryState
from app.window.gallery_model import GalleryModel
from app.window.menus import add_action
from app.window.progress_dialogs import ProgressDialogs
from recognition import Floats
from recognition.inspection import SketchQuery
from recognition.media import IMAGE_SUFFIXES
from widgets.dialogs.files import choose_directory, choose_file, format_file_filter
from widgets.dialogs.sketch_search import SketchDialog


class SketchSearchController:
    """Collects a query in the sketch dialog, and runs it in the background."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        progress_dialogs: ProgressDialogs,
        gallery: GalleryModel,
    ) -> None:
        self._window = window
        self._progress_dialogs = progress_dialogs
        self._sketch_path: Path | None = None
        self._photo_directory: Path | None = None  # None searches the enrolled people
        self._eyes: Floats | None = None  # (2, 2), if the user has marked them
        self._people = gallery.state.people
        self.action = add_action(menu, "&Search by sketch…", self._open_dialog)
        gallery.changed.connect(self._on_gallery_changed)

    @cached_property
    def dialog(self) -> SketchDialog:
        """The sketch dialog, which is created on first use."""
        dialog = SketchDialog(self._window)
        dialog.choose_button.clicked.connect(self._choose_sketch)
        dialog.directory_button.clicked.connect(self._choose_directory)
        dialog.people_button.clicked.connect(self._select_enrolled_people)
        dialog.files_dropped.connect(self._set_paths)
        dialog.sketch.eyes_marked.connect(self._set_eyes)
        return dialog

    def _open_dialog(self) -> None:
        self.dialog.show()
        self.dialog.raise_()

    def _choose_sketch(self) -> None:
        file_filter = format_file_filter("Pictures", IMAGE_SUFFIXES)
        if path := choose_file(self.dialog, "Choose a sketch", file_filter):
            self._set_paths([path])

    def _choose_directory(self) -> None:
        if path := choose_directory(self.dialog, "Choose a folder of photos"):
            self._set_paths([path])

    def _set_paths(self, paths: list[Path]) -> None:
        """Use a directory in `paths` as the photos, and a file as the sketch."""
        for path in paths:
            if path.is_dir():
                self._photo_directory = path
            else:
                self._sketch_path = path
                self._eyes = None
                self.dialog.show_sketch_name(path.name)
        self._run_search()

    def _select_enrolled_people(self) -> None:
        self._photo_directory = None
        self._run_search()

    def _set_eyes(self, eyes: Floats) -> None:
        self._eyes = eyes
        self._run_search()

    def _run_search(self) -> None:
        self.dialog.show_gallery_name(self._photo_directory)
        if self._sketch_path:
            self.dialog.show_message("Not searched yet.")
            self._progress_dialogs.run_task(
                "Searching",
                SketchQuery(self._sketch_path, self._photo_directory, self._eyes).run,
                self.dialog.show_result,
                parent=self.dialog,
                on_error_text=self.dialog.show_message,
            )

    def _on_gallery_changed(self, state: GalleryState) -> None:
        """Clear a ranking of the enrolled people, which could show a deleted person."""
        if state.people != self._people and self._sketch_path and not self._photo_directory:
            self.dialog.show_message("The people have changed. Press Enrolled people to search.")
        self._people = state.people
