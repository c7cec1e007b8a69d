"""Tools > Compare clips."""

from functools import cached_property, partial
from pathlib import Path

from PySide6.QtWidgets import QMenu, QWidget

from app.window.menus import add_action
from app.window.progress_dialogs import ProgressDialogs
from recognition.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from widgets.dialogs.comparison import ClipPane, ComparisonDialog
from widgets.dialogs.files import choose_directory, choose_file, format_file_filter


class ComparisonController:
    """Collects two paths in the comparison dialog, and compares them in the background."""

    def __init__(self, *, window: QWidget, menu: QMenu, progress_dialogs: ProgressDialogs) -> None:
        self._window = window
        self._progress_dialogs = progress_dialogs
        self._path_by_pane: dict[ClipPane, Path] = {}
        self.action = add_action(menu, "&Compare clips…", self._open_dialog)

    @cached_property
    def dialog(self) -> ComparisonDialog:
        """The comparison dialog, which is created on first use."""
        dialog = ComparisonDialog(self._window)
        for pane in dialog.clip_panes:
            pane.file_button.clicked.connect(partial(self._choose_file, pane))
            pane.directory_button.clicked.connect(partial(self._choose_directory, pane))
            pane.files_dropped.connect(partial(self._on_files_dropped, pane))
        dialog.files_dropped.connect(partial(self._on_files_dropped, None))
        dialog.compare_button.clicked.connect(self._compare_clips)
        return dialog

    def _open_dialog(self) -> None:
        self.dialog.show()
        self.dialog.raise_()

    def _choose_file(self, pane: ClipPane, *_: object) -> None:
        file_filter = format_file_filter("Videos and photos", IMAGE_SUFFIXES | VIDEO_SUFFIXES)
        if path := choose_file(self.dialog, "Choose a video or a photo", file_filter):
            self._set_paths({pane: path})

    def _choose_directory(self, pane: ClipPane, *_: object) -> None:
        if path := choose_directory(self.dialog, "Choose a folder of frames or photos"):
            self._set_paths({pane: path})

    def _on_files_dropped(self, pane: ClipPane | None, paths: list[Path]) -> None:
        first_pane, second_pane = self.dialog.clip_panes
        if len(paths) == 1:
            default_pane = second_pane if first_pane in self._path_by_pane else first_pane
            self._set_paths({pane or default_pane: paths[0]})
        elif len(paths) == 2:
            self._set_paths({first_pane: paths[0], second_pane: paths[1]})
        else:
            self.dialog.show_message("Drop one or two. For more photos, drop their folder.")

    def _set_paths(self, path_by_pane: dict[ClipPane, Path]) -> None:
        self._path_by_pane |= path_by_pane
        for pane, path in path_by_pane.items():
            pane.show_path(path)
        if len(self._path_by_pane) == 2:
            self.dialog.compare_button.setEnabled(True)
            self._compare_clips()

    def _compare_clips(self) -> None:
        first_path, second_path = (self._path_by_pane[pane] for pane in self.dialog.clip_panes)
        self.dialog.show_message("Not compared yet.")
        self._progress_dialogs.run_task(
            "Comparing",
            lambda recognizer, progress: recognizer.compare(first_path, second_path, progress),
            self.dialog.show_comparison,
            parent=self.dialog,
            on_error_text=self.dialog.show_message,
        )
