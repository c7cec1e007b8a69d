"""Drives the real window through its menus and buttons, on a source that the test controls."""

import threading

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QFileDialog, QMenu

from app.live.messages import PanelId
from app.live.worker import RecognitionWorker
from app.preferences import Preferences
from app.window import main_controller
from app.window.application import create_main_controller, show_main_window
from recognition.media.video import Frame
from tests.faces import render_scene
from widgets.dialogs.message import ConfirmDialog
from widgets.dialogs.person_form import PersonForm

# Faces for `scene`: portrait, x position in pixels, scale, and roll in degrees.
EILEEN = ("eileen", 170, 1.3, 0)
GRACE = ("grace", 480, 1.0, 0)
_TIMEOUT_MS = 30_000


def drop_files(widget, *paths):
    """Send `widget` the drop event for `paths`."""
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    button = Qt.MouseButton.LeftButton
    modifiers = Qt.KeyboardModifier.NoModifier
    widget.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, button, modifiers))


class ScriptedSource:
    """Renders `people`, one frame per result, on a clock that is faster than real time.

    The clock stops while a frame is pending, so that a loaded machine drops none.
    """

    name = "Scripted"
    is_camera = True

    def __init__(self, people):
        self.people = people
        self.frame_interval_seconds = 0.3
        self.frame_shown = threading.Event()
        self.is_frame_pending = lambda: False  # the driver replaces it
        self.seconds = 0.0
        self.frame_count = 0  # including the repeats of a pending frame

    def iter_frames(self):
        while True:
            if not self.is_frame_pending():
                self.seconds += self.frame_interval_seconds
            self.frame_count += 1
            roll_offset = self.seconds % 6
            self.frame_shown.clear()
            faces = [(image, x, scale, roll + roll_offset) for image, x, scale, roll in self.people]
            yield Frame(render_scene(*faces), self.seconds)
            self.frame_shown.wait(0.3)


class WindowDriver:
    """Opens the window on `source`, or on the default camera if that is None."""

    def __init__(self, qtbot, monkeypatch, data_directory, source, demo=False):
        self._qtbot = qtbot
        self._monkeypatch = monkeypatch
        self.source = source
        if source:
            monkeypatch.setattr(main_controller, "create_source", lambda *_: source)
        self.window = show_main_window(Preferences(data_directory))
        self.window.resize(1280, 720)
        self.controller = create_main_controller(self.window, data_directory, None, demo)
        self.video_pane = self.controller.video_pane
        self.position = None  # of the last processed frame; a busy worker also shows others
        worker = self.controller.worker
        worker.frame_ready.connect(self._on_frame_ready)
        if isinstance(source, ScriptedSource):
            source.is_frame_pending = lambda: worker._pending_frame is not None
        self._job_count = 0
        monkeypatch.setattr(worker, "submit_job", self._submit_counted_job)
        self.wait_for_jobs()  # the first job loads the models

    @property
    def latest_update(self):
        return self.controller.video.latest_update

    def wait_until(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=_TIMEOUT_MS)

    def wait_for_captions(self, *prefixes):
        """Wait until the faces' captions start with `prefixes`, from left to right."""

        def has_expected_captions():
            captions = [face.caption for face in self.list_faces()]
            return len(captions) == len(prefixes) and all(
                map(str.startswith, captions, prefixes, strict=True)
            )

        self.wait_until(has_expected_captions)

    def wait_for_status(self, text):
        self.wait_until(lambda: text in self.video_pane.hint.text())

    def wait_for_dialog(self, title):
        """Wait for a visible dialog whose title contains `title`, and return it."""

        def find_dialog():
            for dialog in self.window.findChildren(ConfirmDialog):
                if dialog.isVisible() and title in dialog.windowTitle():
                    return dialog
            return None

        self.wait_until(find_dialog)
        return find_dialog()

    def wait_for_greeting(self):
        """Wait for the greeting that ends a guided enrollment, and return it."""
        overlay = self.video_pane.video.enrollment_overlay
        self.wait_until(lambda: overlay.greeting)
        return overlay.greeting

    def wait_for_jobs(self):
        """Wait for all queued jobs, and for those that their results cause.

        While paused, only the last job refreshes every panel.
        """
        expected_job_count = None
        while self._job_count != expected_job_count:
            expected_job_count = self._job_count + 1
            self.run_job(lambda _: None)

    def run_job(self, job):
        """Run `job` on the recognition thread, and return its result."""
        results = []
        self.controller.worker.submit_job(job, results.append)
        self.wait_until(lambda: results)
        return results[0]

    def list_faces(self):
        """Return the displayed faces from left to right."""
        return sorted(self.video_pane.video.faces, key=lambda face: face.box)

    def find_action(self, prefix):
        """Return the first menu action whose text starts with `prefix`."""
        actions = (action for menu in self.window.findChildren(QMenu) for action in menu.actions())
        return next(
            action for action in actions if action.text().replace("&", "").startswith(prefix)
        )

    def trigger_action(self, prefix, path=None):
        """Trigger a menu action. A file dialog returns `path`, or is canceled with None."""
        for method in ("getOpenFileName", "getSaveFileName"):
            self._monkeypatch.setattr(QFileDialog, method, lambda *_: (str(path or ""), ""))
        action = self.find_action(prefix)
        assert action.isEnabled()
        action.trigger()

    def click(self, button):
        # Until a new window is exposed, X11 may shrink it, and the click would miss.
        self.wait_until(lambda: button.isEnabled() and button.window().windowHandle().isExposed())
        self._qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    def select_face(self, index):
        """Click the face at `index` from the left, and wait until it is selected."""
        video = self.video_pane.video
        face = self.list_faces()[index]
        center = video.get_face_rect(face).center().toPoint()
        self._qtbot.mouseClick(video, Qt.MouseButton.LeftButton, pos=center)
        self.wait_until(
            lambda: (selected := self.latest_update.selected) and selected.track == face.track
        )

    def submit_name(self, title, name):
        """Enter `name` in the dialog called `title`, and accept it."""
        dialog = self.wait_for_dialog(title)
        dialog.findChild(PersonForm).name_field.setText(name)
        self.click(dialog.accept_button)

    def start_enrollment(self, name):
        self.click(self.controller.enroll_button)
        self.submit_name("Enroll", name)

    def show_panel(self, title):
        """Raise the Inspect panel called `title`, wait for its content, and return its view."""
        layouts = self.controller.layouts
        panel_id = PanelId(title)
        layouts.dock_manager.docks[panel_id].raise_()
        panel = layouts.dock_manager.panels[panel_id]
        self.wait_until(
            lambda: panel_id in layouts.visible_panels and panel.currentWidget() is panel.view
        )
        self.wait_for_jobs()
        return panel.view

    def pause(self):
        """Pause, and wait until all panels show the last processed frame."""
        self.trigger_action("Pause")
        self.wait_for_jobs()

    def _submit_counted_job(self, *args, **kwargs):
        self._job_count += 1
        RecognitionWorker.submit_job(self.controller.worker, *args, **kwargs)

    def _on_frame_ready(self, update):
        self.position = update.position or self.position
        if isinstance(self.source, ScriptedSource):
            self.source.frame_shown.set()
