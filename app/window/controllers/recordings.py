"""Recording, saving and opening recordings, and the CSV export."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import FrameUpdate
from app.live.session import Session
from app.live.tasks import ProgressToken, TaskRunner
from app.live.worker import RecognitionWorker
from app.sources.file_sources import RecordingSource
from app.window.controllers.layouts import LayoutController, LayoutId
from app.window.controllers.playback import PlaybackController
from app.window.gallery_model import GalleryModel
from app.window.menus import add_action, add_toggle
from app.window.notifier import Notifier
from recognition import InputError, Recognizer, format_count
from recognition.inspection import (
    RECORDING_SUFFIX,
    Footage,
    RecordingWriter,
    WhatIf,
    add_recording_suffix,
    create_replay,
    create_scenarios,
    export_csv,
    save_recording,
)
from recognition.sources import Source
from widgets.dialogs.files import choose_file, choose_save_path
from widgets.dialogs.message import ConfirmDialog
from widgets.live.overlays import Badge

_SAVE_MINUTE_TEXT = "&Save the last minute…"
_SAVE_COPY_TEXT = "&Save a copy of the recording…"


class RecordingController:
    """Owns the File menu's recording actions. All slow work runs in `tasks`."""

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
        layouts: LayoutController,
        badge: Badge,
    ) -> None:
        self._window = window
        self._worker = worker
        self._tasks = tasks
        self._notifier = notifier
        self._playback = playback
        self._layouts = layouts
        self._badge = badge
        self._should_reidentify = False
        self._recording_path: Path | None = None  # of the recording that is being written
        menu.addSeparator()
        self._record_action = add_toggle(menu, "R&ecord…", self._set_recording, "Ctrl+R")
        self._save_action = add_action(menu, _SAVE_MINUTE_TEXT, self._save_timeline, "Ctrl+S")
        self._anonymous_action = add_toggle(menu, "Leave &names out of recordings", lambda _: None)
        add_action(menu, "Open a &recording…", self._open_recording)
        add_action(menu, "Export the history as &CSV…", self._export_history)
        layouts.time_bar.reidentify_toggled.connect(self._set_reidentified)
        worker.frame_ready.connect(self._on_frame_ready)
        gallery.changed.connect(self._on_gallery_changed)
        playback.source_starting.connect(self._on_source_starting)
        badge.show_text("")

    def _on_frame_ready(self, update: FrameUpdate) -> None:
        if update.position:
            is_recording = bool(update.position.recording_name)
            self._layouts.time_bar.show_recording(is_recording, self._should_reidentify)

    def _on_gallery_changed(self) -> None:
        if self._should_reidentify:  # another gallery starts with the saved results
            self._set_reidentified(True)

    def _on_source_starting(self, source: Source) -> None:
        is_recording = isinstance(source, RecordingSource)
        self._should_reidentify = False
        self._record_action.setEnabled(not is_recording)
        self._save_action.setText(_SAVE_COPY_TEXT if is_recording else _SAVE_MINUTE_TEXT)

    def _set_reidentified(self, is_enabled: bool) -> None:
        self._should_reidentify = is_enabled
        self._notifier.clear_pending_status()
        submit_task = self._tasks.submit_from_session
        self._worker.call_session(Session.set_reidentified, is_enabled, submit_task)

    def _set_recording(self, is_enabled: bool) -> None:
        self._record_action.setChecked(not is_enabled)  # until the session confirms it
        if is_enabled:
            self._choose_recording_path("Record", "take", self._start_recording)
        else:
            self._worker.call_session(Session.stop_recording)

    def _start_recording(self, path: Path) -> None:
        is_anonymous = self._anonymous_action.isChecked()
        on_stop = partial(self._worker.post, self._on_recording_stopped)
        self._show_recording_path(path)
        self._worker.call_session(Session.start_recording, path, is_anonymous, on_stop)
        self._playback.resume()

    def _on_recording_stopped(self, writer: RecordingWriter, error: InputError | None) -> None:
        self._show_recording_path(None)
        if error:
            self._notifier.show_error(error)
        elif writer.path and writer.frame_count:
            frames_text = format_count(writer.frame_count, "frame")
            self._notifier.show_status(f"Wrote {writer.path.name}, with {frames_text}.")
        else:
            self._notifier.show_status("No frame came, so nothing was recorded.")

    def _show_recording_path(self, path: Path | None) -> None:
        self._recording_path = path
        self._record_action.setChecked(bool(path))
        self._anonymous_action.setEnabled(not path)
        self._badge.show_text("● Recording. Ctrl+R stops it" if path else "")

    def _choose_recording_path(
        self, title: str, default_stem: str, on_chosen: Callable[[Path], object]
    ) -> None:
        chosen_path = choose_save_path(self._window, title, default_stem + RECORDING_SUFFIX)
        if not chosen_path:
            return
        path = add_recording_suffix(chosen_path)
        source = self._playback.source
        open_path = source.records.path if isinstance(source, RecordingSource) else None
        paths_in_use = filter(None, (open_path, self._recording_path))
        if any(path.resolve() == other.resolve() for other in paths_in_use):
            self._notifier.show_error(InputError(f"{path.name} is in use. Name another file."))
        elif path != chosen_path and path.exists():  # the file dialog checked a different name
            ConfirmDialog(
                self._window,
                "Replace the file?",
                f"{path.name} exists already.",
                "Replace",
                partial(on_chosen, path),
                default_to_cancel=True,
            )
        else:
            on_chosen(path)

    def _request_footage(self, on_ready: Callable[[Footage, WhatIf], object]) -> None:
        """The timeline is copied first, because it advances while a file dialog is open."""

        def check_footage(result: tuple[Footage, WhatIf]) -> None:
            if result[0].records:
                on_ready(*result)
            else:
                status = "There is nothing to save yet. Let the picture run for a moment."
                self._notifier.show_status(status)

        self._worker.submit_job(Session.get_footage, check_footage)

    def _save_timeline(self) -> None:
        def save(footage: Footage, path: Path) -> None:
            is_anonymous = self._anonymous_action.isChecked()

            def write(recognizer: Recognizer) -> Path:
                footage.validate_people(recognizer)
                return save_recording(footage.records, path, footage.ground_truth, is_anonymous)

            self._tasks.submit_with_recognizer(write, self._report_written)

        self._request_footage(
            lambda footage, _: self._choose_recording_path(
                "Save a recording", "minute" if footage.is_live else "copy", partial(save, footage)
            )
        )

    def _export_history(self) -> None:
        def export(footage: Footage, what_if: WhatIf) -> None:
            if not (path := choose_save_path(self._window, "Export the history", "history.csv")):
                return
            should_reidentify = self._should_reidentify
            progress = ProgressToken(self._worker, self._notifier.show_progress).report

            def write(recognizer: Recognizer) -> Path:
                footage.validate_people(recognizer)
                records = footage.records
                scenarios = create_scenarios(footage, recognizer, [what_if] if what_if else [])
                return export_csv(
                    records,
                    path,
                    footage.ground_truth,
                    scenario=scenarios[0] if scenarios else None,
                    replay=create_replay(records, recognizer) if should_reidentify else None,
                    progress=progress,
                )

            self._tasks.submit_with_recognizer(write, self._report_written)

        self._request_footage(export)

    def _report_written(self, path: Path) -> None:
        self._notifier.show_status(f"Wrote {path.name}.")

    def _open_recording(self) -> None:
        if path := choose_file(
            self._window, "Open a recording", f"Recordings (*{RECORDING_SUFFIX})"
        ):
            self._worker.submit_job(
                Session.stop_recording,  # first, since it may be writing this file
                lambda _: self._tasks.submit(partial(RecordingSource, path), self._play_recording),
            )

    def _play_recording(self, recording: RecordingSource) -> None:
        self._layouts.set_layout(LayoutId.INSPECT)
        self._playback.play(recording)
