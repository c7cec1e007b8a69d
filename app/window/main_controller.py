"""Creates the window's controllers, and gives each its dependencies."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction

from app.live.messages import GalleryState
from app.live.session import Session
from app.live.tasks import TaskRunner
from app.live.worker import RecognitionWorker
from app.sources.capture import create_source
from app.sources.twins import create_demo_scene
from app.window.controllers.comparison import ComparisonController
from app.window.controllers.corrections import CorrectionController
from app.window.controllers.engine import EngineController
from app.window.controllers.enrollment import EnrollmentController
from app.window.controllers.figure_export import FigureExportController
from app.window.controllers.guest_mode import GuestModeController
from app.window.controllers.guided_enrollment import GuidedEnrollmentController
from app.window.controllers.help import HelpController
from app.window.controllers.layouts import LAYOUTS, LayoutController, LayoutId
from app.window.controllers.microphone import MicrophoneController
from app.window.controllers.people import PeopleController
from app.window.controllers.playback import PlaybackController
from app.window.controllers.recordings import RecordingController
from app.window.controllers.settings import SettingsController, list_status_chips
from app.window.controllers.sketch_search import SketchSearchController
from app.window.controllers.source_menu import SourceMenuController
from app.window.controllers.verification import VerificationController
from app.window.controllers.video import VideoController
from app.window.frame import MainWindow
from app.window.gallery_model import GalleryModel
from app.window.garbage_collector import GarbageCollector
from app.window.menus import Menus, add_action
from app.window.notifier import Notifier
from app.window.progress_dialogs import ProgressDialogs
from widgets.common.avatars import Avatars
from widgets.common.buttons import ActionButton, Button
from widgets.live.result_sidebar import ResultSidebar
from widgets.live.video_pane import VideoPane
from widgets.theme import PersonColors
from widgets.toolbar import StatusBar, Toolbar

if TYPE_CHECKING:
    from app.window.controllers.inspection import InspectionController


class MainController:
    """The composition root of the window. No controller refers back to it."""

    def __init__(
        self, window: MainWindow, data_directory: Path, source: str | None, demo: bool
    ) -> None:
        """Populate `window`, and play `source`: a camera number, a path, or None for the default.

        With `demo`, `source` names a demo scene, which plays on an in-memory gallery.
        """
        self._garbage_collector = GarbageCollector()
        self.window = window
        self.menus = Menus(window.menuBar())
        avatars = Avatars(PersonColors())
        self.video_pane = VideoPane(avatars)
        self.sidebar = ResultSidebar(avatars)
        self.notifier = Notifier(window, self.video_pane.hint)
        self.worker = RecognitionWorker(data_directory, is_guest=demo)
        self.worker.job_failed.connect(self.notifier.show_error)
        self.worker.progress_reported.connect(self.notifier.show_progress)
        self.tasks = TaskRunner(self.worker)
        self.progress_dialogs = ProgressDialogs(window, self.worker, self.tasks, self.notifier)
        self.gallery = GalleryModel(self.worker, self.notifier, avatars)

        # The order of creation is the order of the actions within each menu.
        self._create_video_controllers()
        self._create_gallery_controllers(data_directory)
        self._create_tool_controllers()
        self.menus.file.addSeparator()
        add_action(self.menus.file, "&Quit", window.close, "Ctrl+Q")

        self.enroll_button = ActionButton(self.enrollment.action, "user-plus")
        window.addToolBar(self._create_toolbar())
        self.status_bar = StatusBar(self.engine.button, self.source_menu.button)
        window.setStatusBar(self.status_bar)
        self.worker.frame_ready.connect(self._update_primary_button)
        self.gallery.changed.connect(self._update_status_chips)
        window.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)  # it could hide the toolbar
        window.closing.connect(self._close)

        self.layouts.set_layout(window.preferences.get_enum("layout", LayoutId.LIVE))
        self.playback.play(
            create_demo_scene(source) if demo else create_source(source, window.preferences)
        )
        # Load the models while the camera opens. An error recurs, and is shown, on the first frame.
        self.worker.submit_job(_load_models, on_error=lambda _: None)

    def _create_video_controllers(self) -> None:
        self.layouts = LayoutController(
            window=self.window,
            menu=self.menus.view,
            worker=self.worker,
            video_pane=self.video_pane,
            sidebar=self.sidebar,
            colors=self.gallery.avatars.colors,
        )
        self.playback = PlaybackController(
            menu=self.menus.view,
            worker=self.worker,
            notifier=self.notifier,
            video_pane=self.video_pane,
        )
        self.guest_mode = GuestModeController(
            window=self.window,
            menu=self.menus.people,
            worker=self.worker,
            notifier=self.notifier,
            gallery=self.gallery,
            playback=self.playback,
        )
        self.source_menu = SourceMenuController(
            window=self.window,
            menus=self.menus,
            worker=self.worker,
            video_pane=self.video_pane,
            playback=self.playback,
            guest_mode=self.guest_mode,
        )
        self.video = VideoController(
            worker=self.worker,
            notifier=self.notifier,
            gallery=self.gallery,
            video_pane=self.video_pane,
            sidebar=self.sidebar,
            playback=self.playback,
        )
        self.microphone = MicrophoneController(
            window=self.window,
            menu=self.menus.recognition,
            worker=self.worker,
            gallery=self.gallery,
            badge=self.video_pane.microphone_badge,
            playback=self.playback,
        )

    def _create_gallery_controllers(self, data_directory: Path) -> None:
        self.guided_enrollment = GuidedEnrollmentController(
            worker=self.worker,
            notifier=self.notifier,
            video=self.video_pane.video,
            sidebar=self.sidebar,
            playback=self.playback,
        )
        self.guided_enrollment.enrolling_name_changed.connect(self.layouts.set_enrolling_name)
        self.guided_enrollment.enrolling_name_changed.connect(self.video.set_enrolling_name)
        self.enrollment = EnrollmentController(
            window=self.window,
            menu=self.menus.people,
            worker=self.worker,
            progress_dialogs=self.progress_dialogs,
            notifier=self.notifier,
            gallery=self.gallery,
            playback=self.playback,
            microphone=self.microphone,
            guided_enrollment=self.guided_enrollment,
        )
        self.window.files_dropped.connect(self.enrollment.enroll_files)
        self.video_pane.correction_bar.enrollment_requested.connect(self.enrollment.enroll_face)
        self.video_pane.correction_bar.visitor_enrollment_requested.connect(
            self.enrollment.enroll_visitor
        )
        self.video_pane.visit_bar.visitor_selected.connect(self.enrollment.enroll_visitor)
        self.verification = VerificationController(
            window=self.window,
            menu=self.menus.people,
            worker=self.worker,
            tasks=self.tasks,
            notifier=self.notifier,
            gallery=self.gallery,
            playback=self.playback,
            video=self.video,
        )
        self.corrections = CorrectionController(
            window=self.window,
            menu=self.menus.people,
            worker=self.worker,
            notifier=self.notifier,
            gallery=self.gallery,
            correction_bar=self.video_pane.correction_bar,
        )
        self.people = PeopleController(
            progress_dialogs=self.progress_dialogs,
            window=self.window,
            menu=self.menus.people,
            worker=self.worker,
            tasks=self.tasks,
            notifier=self.notifier,
            gallery=self.gallery,
            enrollment=self.enrollment,
        )
        self.video_pane.visit_bar.person_selected.connect(self.people.show_person)
        self.engine = EngineController(
            window=self.window,
            menu=self.menus.recognition,
            progress_dialogs=self.progress_dialogs,
            notifier=self.notifier,
            gallery=self.gallery,
            data_directory=data_directory,
        )
        self.settings = SettingsController(
            window=self.window,
            menu=self.menus.recognition,
            worker=self.worker,
            notifier=self.notifier,
            gallery=self.gallery,
            video_pane=self.video_pane,
            playback=self.playback,
        )

    def _create_tool_controllers(self) -> None:
        self.inspection: InspectionController | None = None
        self.layouts.layout_changed.connect(self._ensure_inspection_controllers)
        self.recordings = RecordingController(
            window=self.window,
            menu=self.menus.file,
            worker=self.worker,
            tasks=self.tasks,
            notifier=self.notifier,
            gallery=self.gallery,
            playback=self.playback,
            layouts=self.layouts,
            badge=self.video_pane.recording_badge,
        )
        self.figure_export = FigureExportController(
            window=self.window,
            menu=self.menus.file,
            tasks=self.tasks,
            notifier=self.notifier,
            colors=self.gallery.avatars.colors,
            video=self.video,
            layouts=self.layouts,
        )
        self.comparison = ComparisonController(
            window=self.window, menu=self.menus.tools, progress_dialogs=self.progress_dialogs
        )
        self.sketch_search = SketchSearchController(
            window=self.window,
            menu=self.menus.tools,
            progress_dialogs=self.progress_dialogs,
            gallery=self.gallery,
        )
        self.help = HelpController(window=self.window, menus=self.menus)

    def _ensure_inspection_controllers(self) -> None:
        """Create the controllers of the docks when Inspect is first shown, as the docks are."""
        if self.inspection or self.layouts.layout_id != LayoutId.INSPECT:
            return
        from app.window.controllers.inspection import InspectionController
        from app.window.controllers.sweep import SweepController

        self.inspection = InspectionController(
            worker=self.worker,
            tasks=self.tasks,
            gallery=self.gallery,
            playback=self.playback,
            layouts=self.layouts,
            engine=self.engine,
        )
        self.sweep = SweepController(
            window=self.window,
            worker=self.worker,
            tasks=self.tasks,
            notifier=self.notifier,
            gallery=self.gallery,
            playback=self.playback,
            layouts=self.layouts,
        )
        gc.freeze()  # as in `_load_models`, for pyqtgraph

    def _create_toolbar(self) -> Toolbar:
        people_buttons = [
            self.enroll_button,
            ActionButton(self.people.action, "users"),
            _create_icon_button(self.corrections.undo_action, "undo-2"),
            _create_icon_button(self.corrections.redo_action, "redo-2"),
        ]
        layout_buttons = [
            ActionButton(action, LAYOUTS[layout_id].icon)
            for layout_id, action in self.layouts.actions.items()
        ]
        for button in layout_buttons:
            button.setFlat(True)
        toggle_buttons = [
            _create_icon_button(self.microphone.action, "mic-off", checked_icon="mic"),
            _create_icon_button(self.playback.pause_action, "pause", checked_icon="play"),
            _create_icon_button(self.layouts.full_screen_action, "maximize"),
        ]
        return Toolbar(people_buttons, layout_buttons, toggle_buttons)

    def _update_primary_button(self) -> None:
        """Highlight Enroll, unless the correction bar highlights a suggested name."""
        self.enroll_button.set_primary(not self.video_pane.correction_bar.confirm_button.is_primary)

    def _update_status_chips(self, state: GalleryState) -> None:
        self.status_bar.chips.show_chips(list_status_chips(state))

    def _close(self) -> None:
        self.microphone.close()
        self.playback.close()
        self.tasks.close()
        self.worker.close()
        self._garbage_collector.stop()


def _create_icon_button(action: QAction, icon: str, checked_icon: str = "") -> Button:
    button = ActionButton(action, icon, checked_icon)
    button.set_compact(True)
    button.setFlat(True)
    return button


def _load_models(session: Session) -> None:
    session.recognizer.get_stream()
    gc.freeze()  # a full collection over all the libraries' objects would stall the window
