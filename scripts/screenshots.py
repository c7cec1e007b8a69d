"""Render the README's animation and the guide's screenshots from the demo scene.

    xvfb-run -s "-screen 0 1920x1080x24" python scripts/screenshots.py [DIR] [--review]

The real window plays frame by frame on the scene's clock, so only the displayed timings depend on
the machine. With --review it also captures every layout, stage and panel at two sizes in both
themes, into a subdirectory for each.
"""

import argparse
import tempfile
import threading
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

from PIL import Image, ImageFilter, ImageOps, ImageQt
from PySide6.QtCore import QEventLoop, QTimer

from app.live.session import Session
from app.preferences import Preferences
from app.sources.demo import DemoScene
from app.sources.twins import TwinScene
from app.window.application import create_application, create_main_controller, show_main_window
from app.window.controllers import guided_enrollment
from app.window.controllers.layouts import LayoutId
from recognition.inspection import PipelineStage
from widgets.dialogs.side_sheet import SideSheet
from widgets.live import enrollment_overlay
from widgets.theme import Theme, apply_theme

ANIMATION_FPS = 10
ANIMATION_WIDTH = 880
TIMEOUT_SECONDS = 25
SIZES = ((1366, 768), (1920, 1080))  # the guide uses the first


def process_events_until(condition):
    while not condition():
        loop = QEventLoop()  # QTest.qWait would hold the GIL, and starve recognition
        QTimer.singleShot(10, loop.quit)
        loop.exec()


class ScreenRecorder:
    """Steps a scene through the window of `controller`, and saves screenshots and an animation."""

    def __init__(self, controller, output_directory):
        self.frames = []
        self.is_recording = False
        self.seconds = 0.0  # the scene's clock
        self._controller = controller
        self._window = controller.window
        self._output_directory = output_directory
        self._frame_requests = threading.Semaphore(0)
        # The overlay's animations and the stopwatch follow the scene's clock too.
        clock = SimpleNamespace(monotonic=lambda: self.seconds)
        enrollment_overlay.time = clock
        guided_enrollment.time = clock

    def play(self, scene):
        """Make `scene` the source. It yields a frame only when `wait` requests one."""
        frames = scene.iter_frames()
        self._frame_requests = threading.Semaphore(0)

        def iter_requested_frames(requests):
            while requests.acquire():
                yield next(frames)

        scene.iter_frames = lambda: iter_requested_frames(self._frame_requests)
        self._controller.playback.play(scene)
        self.wait_for_jobs()

    def resume(self):
        """End a pause. The previous capture thread keeps waiting on its own semaphore."""
        self._frame_requests = threading.Semaphore(0)
        self._controller.playback.set_paused(False)

    def wait(self, seconds=0.0, until=lambda: True):
        """Play for at least `seconds`, and then until the condition `until` holds."""
        end_seconds = self.seconds + seconds
        while self.seconds < end_seconds or not until():
            if self.seconds > end_seconds + TIMEOUT_SECONDS:
                raise TimeoutError(
                    f"the condition did not hold in {TIMEOUT_SECONDS} s of the scene"
                )
            self.seconds += 1 / ANIMATION_FPS
            if not self._controller.playback.is_paused:
                self._play_frame()
            self.wait_for_jobs()
            if self.is_recording:
                self.frames.append((self.seconds, self._window.grab().toImage()))

    def wait_for_jobs(self):
        """Wait until the recognition thread has finished all queued jobs."""
        results = []
        self._controller.worker.submit_job(lambda _: None, results.append)
        process_events_until(lambda: results)

    def _play_frame(self):
        video = self._controller.video
        previous_position = video.latest_update.position
        self._frame_requests.release()
        process_events_until(
            lambda: (position := video.latest_update.position) and position is not previous_position
        )

    def save_screenshot(self, name, widget=None):
        path = self._output_directory / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        (widget or self._window).grab().save(str(path))

    def save_animation(self, name):
        times, images = zip(*self.frames, strict=True)
        first, *rest = (
            ImageOps.contain(
                ImageQt.fromqimage(image).convert("RGB"), (ANIMATION_WIDTH, ANIMATION_WIDTH)
            )
            for image in images
        )
        durations_ms = [
            round(1000 * (end - start))
            for start, end in zip(times, [*times[1:], times[-1] + 1], strict=True)
        ]
        path = self._output_directory / f"{name}.webp"
        first.save(
            path, save_all=True, append_images=rest, duration=durations_ms, loop=0, quality=50
        )


def capture_live_layouts(controller, recorder):
    """Capture the enrollment, the greeting, an unknown face and the pipeline layout."""
    video = controller.video_pane.video

    def count_snapshots():
        prompt = controller.video.latest_update.prompt
        return len(prompt.guide.snapshots) if prompt and prompt.guide else 0

    recorder.wait(until=count_snapshots)
    recorder.is_recording = True
    recorder.wait(until=lambda: count_snapshots() >= 6)
    recorder.wait(0.7)  # until the thumbnail's animation ends
    recorder.save_screenshot("enrolling")
    recorder.wait(
        until=lambda: (
            any(face.name for face in video.faces) and not controller.guided_enrollment.is_active
        )
    )
    recorder.wait(1)
    recorder.save_screenshot("hello")
    recorder.wait(until=lambda: len(video.faces) == 2 and not video.enrollment_overlay.is_open)
    recorder.wait(3)
    recorder.save_screenshot("live")
    controller.layouts.set_layout(LayoutId.PIPELINE)
    recorder.wait(3)
    recorder.save_screenshot("chain")
    recorder.is_recording = False


def capture_inspect_layout(controller, recorder):
    """Capture the panels on one paused frame, which shows a known and an unknown face."""
    video = controller.video_pane.video
    layouts = controller.layouts

    def capture_view(name, panel=None, is_known=True):
        video.track_selected.emit(
            next(face.track for face in video.faces if bool(face.name) == is_known)
        )
        if panel:
            layouts.dock_manager.docks[panel].raise_()
        recorder.wait(0.25)
        recorder.save_screenshot(name)

    layouts.set_layout(LayoutId.INSPECT)
    recorder.wait(1, until=lambda: {bool(face.name) for face in video.faces} == {True, False})
    controller.playback.set_paused(True)
    recorder.wait(0.25)
    capture_view("graph", "Graph", is_known=False)
    capture_view("window", "Network")
    capture_view("features", "Features")
    what_if_view = controller.inspection.what_if_view
    what_if_view.tabs.setCurrentIndex(3)
    what_if_view.paint_buttons["Cover the eyes"].click()
    what_if_panel = layouts.dock_manager.panels["What if"]
    layouts.dock_manager.docks["What if"].raise_()
    recorder.wait(
        until=lambda: (
            getattr(what_if_panel.content, "changes", None)
            and not what_if_panel.content.pending_count
        )
    )
    capture_view("what-if", "What if")
    what_if_view.reset_controls()
    what_if_view.tabs.setCurrentIndex(0)
    error_view = layouts.dock_manager.panels["Mistakes"].view
    for face in video.faces:
        video.track_selected.emit(face.track)
        controller.worker.call_session(Session.set_ground_truth, face.name)
    sweep_view = layouts.dock_manager.panels["Sweep"].view
    sweep_view.parameter_box.setCurrentText("weight of face")
    sweep_view.run_button.click()
    recorder.wait(until=lambda: sweep_view.sweep)
    capture_view("sweep", "Sweep")
    for face in reversed(video.faces):
        video.track_selected.emit(face.track)
        error_view.label_cleared.emit()


def capture_spreading(controller, recorder):
    """Capture the label propagation, under a regularizer that makes it take several steps."""
    controller.layouts.set_layout(LayoutId.INSPECT)
    what_if_view = controller.inspection.what_if_view
    what_if_view.set_value("regularizer", 1e5)
    what_if_view.apply_button.click()
    pipeline_view = controller.layouts.pipeline_view
    controller.layouts.set_layout(LayoutId.PIPELINE)
    pipeline_view.set_enlarged_stage(PipelineStage.GRAPH)
    recorder.resume()
    recorder.wait(3)
    pipeline_view.graph_view.controls.set_position(3.6)
    recorder.save_screenshot("spreading")


def capture_dialogs(controller, recorder, temporary_directory):
    scene = DemoScene()
    for second in range(18):
        (temporary_directory / "ab"[second % 2]).mkdir(exist_ok=True)
        Image.fromarray(scene.render_frame(second)).save(
            temporary_directory / "ab"[second % 2] / f"{second}.png"
        )
    (temporary_directory / "photos").mkdir()
    scene.invite_stranger()
    frame = Image.fromarray(scene.render_frame(9))
    for name, left in (("collins", 0), ("hopper", 320)):
        (half := frame.crop((left, 60, left + 320, 420))).save(
            temporary_directory / "photos" / f"{name}.png"
        )
    contours = half.convert("L").filter(ImageFilter.GaussianBlur(1)).filter(ImageFilter.CONTOUR)
    Image.blend(ImageOps.autocontrast(contours), half.convert("L"), 0.35).save(
        temporary_directory / "sketch.png"
    )

    controller.people.action.trigger()
    recorder.wait(1)
    recorder.save_screenshot("people", controller.people.dialog)
    controller.people.dialog.close()
    for name, tool, files, has_result in (
        ("compare", controller.comparison, ["a", "b"], lambda dialog: dialog.best_pair.tiles),
        (
            "sketch",
            controller.sketch_search,
            ["photos", "sketch.png"],
            lambda dialog: dialog.matches.tiles,
        ),
    ):
        tool.action.trigger()
        tool.dialog.files_dropped.emit([temporary_directory / file for file in files])
        recorder.wait(1, until=partial(has_result, tool.dialog))
        recorder.wait(0.5)
        recorder.save_screenshot(name, tool.dialog)
        tool.dialog.close()


def capture_twins(controller, recorder):
    """Capture the table of the time cue, which tells the twins apart."""
    layouts = controller.layouts
    layouts.set_layout(LayoutId.PIPELINE)
    layouts.pipeline_view.set_enlarged_stage(PipelineStage.NETWORK)
    recorder.play(TwinScene(rate=2))
    recorder.wait(until=lambda: layouts.pipeline_view.network_view.isVisible())
    layouts.pipeline_view.network_view.show_table("time")
    recorder.wait(
        until=lambda: any(
            face.cues.time and face.name for face in controller.video_pane.video.faces
        )
    )
    controller.playback.set_paused(True)
    recorder.wait(0.25)
    face = controller.video.latest_update.correctable
    # A confirmation of the other twin at this hour changes their row.
    controller.gallery.edit(lambda recognizer: recognizer.confirm(face, face.candidates[1].name))
    recorder.wait(0.25)
    recorder.save_screenshot("table")


def capture_every_view(controller, recorder, directory_name):
    """Capture the paused frame in every layout, stage and panel, and the main dialogs."""
    layouts = controller.layouts

    def capture(name, widget=None):
        recorder.wait(0.25)
        recorder.save_screenshot(f"{directory_name}/{name.lower().replace(' ', '-')}", widget)

    layouts.set_layout(LayoutId.LIVE)
    capture("live")
    controller.enrollment.action.trigger()
    capture("enroll")
    controller.window.findChild(SideSheet).reject()
    controller.people.action.trigger()
    capture("people", controller.people.dialog)
    controller.people.dialog.close()
    layouts.set_layout(LayoutId.PIPELINE)
    for stage in (*PipelineStage, None):
        layouts.pipeline_view.set_enlarged_stage(stage)
        capture(f"stage-{stage or 'all'}")
    layouts.set_layout(LayoutId.INSPECT)
    for panel_id, dock in layouts.dock_manager.docks.items():
        if controller.window.tabifiedDockWidgets(dock):
            dock.raise_()
            capture(f"panel-{panel_id}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output_directory", nargs="?", type=Path, default=Path(__file__).parents[1] / "docs/images"
    )
    parser.add_argument("--review", action="store_true")
    options = parser.parse_args()
    application = create_application()
    window = show_main_window(Preferences(None))
    apply_theme(Theme.LIGHT)
    window.resize(*SIZES[0])
    with tempfile.TemporaryDirectory() as temporary:
        controller = create_main_controller(window, Path(temporary), None, demo=True)
        recorder = ScreenRecorder(controller, options.output_directory)
        recorder.play(DemoScene(ANIMATION_FPS))
        capture_live_layouts(controller, recorder)
        capture_inspect_layout(controller, recorder)
        capture_dialogs(controller, recorder, Path(temporary))
        if options.review:
            for size, theme in product(SIZES, (Theme.LIGHT, Theme.DARK)):
                window.resize(*size)
                apply_theme(theme)
                capture_every_view(controller, recorder, f"{size[0]}x{size[1]}-{theme}")
            window.resize(*SIZES[0])
            apply_theme(Theme.LIGHT)
        capture_spreading(controller, recorder)
        capture_twins(controller, recorder)
        application.closeAllWindows()
    recorder.save_animation("demo")
