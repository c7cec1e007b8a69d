"""The Inspect layout's controls: What if, ground truth, and seeking on the timeline."""

from app.live.messages import GalleryState, PanelId
from app.live.session import Session
from app.live.tasks import TaskRunner
from app.live.worker import RecognitionWorker
from app.window.controllers.engine import EngineController
from app.window.controllers.layouts import LayoutController, LayoutId
from app.window.controllers.playback import PlaybackController
from app.window.gallery_model import GalleryModel
from recognition.inspection import WhatIf
from widgets.panels.error_review import ErrorReviewView
from widgets.panels.what_if import WhatIfView

# These show actual and hypothetical results side by side, so their titles stay unmarked.
_COMPARING_PANELS = (PanelId.WHAT_IF, PanelId.MISTAKES, PanelId.SWEEP)


class InspectionController:
    """Forwards the signals of the time bar and the interactive panels to the session."""

    def __init__(
        self,
        *,
        worker: RecognitionWorker,
        tasks: TaskRunner,
        gallery: GalleryModel,
        playback: PlaybackController,
        layouts: LayoutController,
        engine: EngineController,
    ) -> None:
        self._worker = worker
        self._tasks = tasks
        self._gallery = gallery
        self._playback = playback
        self._engine = engine
        self._layouts = layouts
        self._dock_manager = layouts.dock_manager
        panels = layouts.dock_manager.panels
        self.what_if_view: WhatIfView = panels[PanelId.WHAT_IF].view
        self.what_if_view.changed.connect(self._set_what_if)
        self.what_if_view.applied.connect(self._apply_what_if)
        layouts.layout_changed.connect(lambda: self._set_what_if(self.what_if_view.what_if))
        layouts.time_bar.seek_started.connect(playback.pause)
        layouts.time_bar.seek_requested.connect(self._seek_frame)
        panels[PanelId.HISTORY].view.clicked.connect(self._seek_time)
        self._error_review_view: ErrorReviewView = panels[PanelId.MISTAKES].view
        self._error_review_view.person_labeled.connect(self._set_ground_truth)
        self._error_review_view.unknown_labeled.connect(lambda: self._set_ground_truth(None))
        self._error_review_view.label_cleared.connect(self._clear_ground_truth)
        self._error_review_view.seek_requested.connect(self._seek_error)
        self._error_review_view.unlabeled_requested.connect(self._seek_unlabeled)
        self._names: set[str] = set()
        gallery.changed.connect(self._on_gallery_changed)
        self._on_gallery_changed(gallery.state)

    def _on_gallery_changed(self, state: GalleryState) -> None:
        names = {person.name for person in state.people}
        if self._names - names:
            self.what_if_view.forget_samples()
        self._names = names
        self.what_if_view.show_settings(state.settings)
        self.what_if_view.show_engines(state.installed_engines, state.engine)
        self._error_review_view.show_names([person.name for person in state.people])
        self._set_what_if(self.what_if_view.what_if)  # another gallery starts without one

    def _set_what_if(self, what_if: WhatIf) -> None:
        if self._layouts.layout_id != LayoutId.INSPECT:
            what_if = WhatIf()  # the other layouts show actual results; the controls keep theirs
        self._worker.call_session(Session.set_what_if, what_if, self._tasks.submit_from_session)
        title_suffix = " (what if)" if what_if else ""
        changes_text = what_if.format_changes(self._gallery.state.settings.get_parameters())
        for panel_id, panel in self._dock_manager.panels.items():
            panel.what_if_text = changes_text
            if panel_id not in _COMPARING_PANELS:
                self._dock_manager.docks[panel_id].setWindowTitle(panel_id + title_suffix)

    def _apply_what_if(self, what_if: WhatIf) -> None:
        settings = what_if.apply_to_settings(self._gallery.state.settings)
        self._gallery.configure(
            weights=settings.weights, threshold=settings.threshold, tuning=settings.tuning
        )
        if what_if.engine:
            self._engine.switch_engine(what_if.engine)

    def _set_ground_truth(self, name: str | None) -> None:
        self._worker.call_session(Session.set_ground_truth, name)

    def _clear_ground_truth(self) -> None:
        self._worker.call_session(Session.clear_ground_truth)

    def _seek_frame(self, frames_back: int) -> None:
        self._worker.call_session(Session.seek_frame, frames_back)

    def _seek_time(self, seconds: float) -> None:
        self._playback.pause()
        self._worker.call_session(Session.seek_time, seconds)

    def _seek_unlabeled(self) -> None:
        self._playback.pause()
        self._worker.call_session(Session.seek_unlabeled)

    def _seek_error(self, direction: int) -> None:
        self._playback.pause()
        self._worker.call_session(Session.seek_error, direction)
