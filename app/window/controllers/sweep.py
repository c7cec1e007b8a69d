"""The Sweep panel: running a sweep in the background, and trying its values in What if."""

from concurrent.futures import CancelledError
from functools import partial

from app.live.messages import GalleryState, PanelId
from app.live.session import Session
from app.live.tasks import ProgressToken, TaskRunner
from app.live.worker import RecognitionWorker
from app.window.controllers.layouts import LayoutController
from app.window.controllers.playback import PlaybackController
from app.window.frame import MainWindow
from app.window.gallery_model import GalleryModel
from app.window.notifier import Notifier
from recognition import Recognizer, Tunable, list_tunables
from recognition.inspection import Footage, Sweep, WhatIf, get_tunable_values, sweep_parameter
from widgets.dialogs.files import choose_save_path
from widgets.panels.error_review import ErrorReviewView
from widgets.panels.sweep import SweepView
from widgets.panels.what_if import WhatIfView


class SweepController:
    """Keeps a sweep until its footage, its labels, the people or the engine change."""

    def __init__(
        self,
        *,
        window: MainWindow,
        worker: RecognitionWorker,
        tasks: TaskRunner,
        notifier: Notifier,
        gallery: GalleryModel,
        playback: PlaybackController,
        layouts: LayoutController,
    ) -> None:
        self._window = window
        self._worker = worker
        self._tasks = tasks
        self._notifier = notifier
        self._token: ProgressToken | None = None  # of the running sweep
        self._gallery_key: object = None
        panels = layouts.dock_manager.panels
        self._view: SweepView = panels[PanelId.SWEEP].view
        what_if_view: WhatIfView = panels[PanelId.WHAT_IF].view
        error_view: ErrorReviewView = panels[PanelId.MISTAKES].view
        self._view.sweep_requested.connect(self._request_sweep)
        self._view.value_tried.connect(what_if_view.set_value)
        self._view.apply_requested.connect(what_if_view.apply_button.click)
        self._view.csv_requested.connect(self._export_csv)
        what_if_view.changed.connect(self._view.show_what_if)
        gallery.changed.connect(self._on_gallery_changed)
        self._on_gallery_changed(gallery.state)
        for signal in (
            self._view.cancel_requested,
            error_view.person_labeled,
            error_view.unknown_labeled,
            error_view.label_cleared,
            playback.source_starting,
            window.closing,
        ):
            signal.connect(lambda *_: self._discard_sweep())

    def _on_gallery_changed(self, state: GalleryState) -> None:
        key = state.engine, [(person.id, person.name, person.revision) for person in state.people]
        if key != self._gallery_key:
            self._gallery_key = key
            self._discard_sweep()
        tunables = list_tunables(state.settings.get_parameters().cues)
        self._view.show_tunables(tunables, get_tunable_values(state.settings))

    def _discard_sweep(self) -> None:
        if self._token:
            self._token.cancel()
            self._token = None
        self._view.show_sweep(None)

    def _request_sweep(self, tunable: Tunable, every_frame: bool) -> None:
        self._discard_sweep()
        token = ProgressToken(self._worker, self._view.show_progress)
        self._token = token
        self._view.show_sweep(None, is_running=True)

        def run_sweep(footage: Footage, what_if: WhatIf, recognizer: Recognizer) -> Sweep:
            return sweep_parameter(
                [footage],
                recognizer,
                tunable,
                what_if=what_if,
                every_frame=every_frame,
                progress=token.report,
            )

        def show_sweep(sweep: Sweep) -> None:
            if not token.is_canceled:
                self._discard_sweep()
                self._view.show_sweep(sweep)

        def handle_error(error: Exception) -> None:
            if not (token.is_canceled or isinstance(error, CancelledError)):
                self._discard_sweep()
                self._notifier.show_error(error)

        self._worker.submit_job(
            Session.get_footage,
            lambda result: self._tasks.submit_with_recognizer(
                partial(run_sweep, *result), show_sweep, handle_error
            ),
            handle_error,
        )

    def _export_csv(self) -> None:
        sweep = self._view.sweep
        if sweep and (path := choose_save_path(self._window, "Export the sweep", "sweep.csv")):
            self._tasks.submit(
                partial(sweep.save_csv, path),
                lambda written_path: self._notifier.show_status(f"Wrote {written_path.name}."),
            )
