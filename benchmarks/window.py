"""The window's speed and memory: `python benchmarks/window.py [--seconds S] [--frames N]`.

It plays the demo scene, so it needs no data. On a server, run it on a screen with room for every
panel: `xvfb-run -s "-screen 0 2560x1440x24" python benchmarks/window.py`.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from itertools import count, islice, pairwise
from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QTimer

from app.preferences import Preferences
from app.sources.demo import DemoScene
from app.window.application import create_application, create_main_controller, show_main_window
from app.window.controllers.layouts import LayoutId
from recognition.media.images import encode_png
from recognition.media.video import Frame
from recognition.recognizer import Recognizer

FRAME_RATE = 30
WARMUP_FRAME_COUNT = 2500  # enough to fill the one-minute timeline
LAUNCH_SCRIPT = """
import os, sys, pathlib, app.cli
from app.preferences import Preferences
from app.window.application import create_main_controller, create_application, show_main_window
application = create_application()
window = show_main_window(Preferences(None))
print(flush=True)
controller = create_main_controller(window, pathlib.Path(sys.argv[1]), sys.argv[2], False)
controller.worker.frame_ready.connect(lambda update: update.faces and os._exit(0))
application.exec()
"""


class LoopingSource:
    """Loops over pre-rendered `images`, so that rendering is not measured."""

    name = "Benchmark"

    def __init__(self, images, is_paced):
        self.is_camera = not is_paced
        self.frame_requested = threading.Event()
        self._images = images + images[::-1]

    def iter_frames(self):
        for index in count():
            self.frame_requested.clear()
            yield Frame(self._images[index % len(self._images)], index / FRAME_RATE)
            if self.is_camera:
                self.frame_requested.wait(0.1)


def measure_launch_seconds(data_directory, image_path):
    """Return the seconds from launch to the visible window, and to the first result."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", LAUNCH_SCRIPT, data_directory, image_path], stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        window_seconds = time.perf_counter() - start
    return window_seconds, time.perf_counter() - start


def run_until(condition):
    """Run the event loop until `condition()`, and return its longest stall in seconds."""
    loop = QEventLoop()
    ticks = [time.perf_counter()]
    timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: loop.quit() if condition() else ticks.append(time.perf_counter()))
    timer.start()
    loop.exec()
    return max(later - earlier for earlier, later in pairwise([*ticks, time.perf_counter()]))


def run_for(seconds):
    end = time.perf_counter() + seconds
    return run_until(lambda: time.perf_counter() >= end)


def measure_layout(title, controller, seconds):
    positions = []
    worker = controller.worker
    run_for(1.5)
    connection = worker.frame_ready.connect(
        lambda update: update.position and positions.append(update.position)
    )
    cpu_time = time.process_time()
    gui_time = time.thread_time()
    max_stall_seconds = run_for(seconds)
    cpu_time = 1000 * (time.process_time() - cpu_time) / max(len(positions), 1)
    gui_time = 1000 * (time.thread_time() - gui_time) / max(len(positions), 1)
    worker.disconnect(connection)
    print(
        f"{title:<28}{len(positions) / seconds:5.1f} frames/s processed and shown, "
        f"longest GUI stall {1000 * max_stall_seconds:3.0f} ms, "
        f"{cpu_time:4.1f} ms of CPU time per frame, "
        f"{gui_time:4.1f} of them in the GUI thread"
    )


def open_every_panel(controller):
    """Float the tabbed panels, so that all panels are visible at once."""
    dock_manager = controller.layouts.dock_manager
    dock_manager.reset_arrangement()
    for index, title in enumerate(
        sorted(set(dock_manager.docks) - {"Posterior", "Why", "History"})
    ):
        dock_manager.docks[title].setFloating(True)
        dock_manager.docks[title].setGeometry(
            1290 + 630 * (index % 2), 370 * (index // 2), 620, 360
        )
    run_for(0.3)
    assert set(controller.layouts.visible_panels) == set(dock_manager.docks)


def get_peak_megabytes():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # Linux's ru_maxrss starts from the parent process's.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10


def measure_memory(controller, images, frame_count):
    """Print the peak memory at the maximum frame rate, excluding `images` themselves."""
    source = LoopingSource(images, is_paced=False)
    updates = []
    image_megabytes = sum(image.nbytes for image in images) / 2**20
    controller.worker.frame_ready.connect(
        lambda _: (updates.append(None), source.frame_requested.set())
    )
    controller.playback.play(source)
    peaks = []
    for total in (WARMUP_FRAME_COUNT, WARMUP_FRAME_COUNT + frame_count):
        start = time.perf_counter()
        start_count = len(updates)
        while len(updates) < total:
            run_for(0.2)
        peaks.append(get_peak_megabytes() - image_megabytes)
        frame_ms = 1000 * (time.perf_counter() - start) / (len(updates) - start_count)
        print(f"Peak memory after {total} frames: {peaks[-1]:.0f} MB ({frame_ms:.1f} ms per frame)")
    print(f"Growth over {frame_count} frames: {peaks[1] / peaks[0] - 1:.1%}")


def main(data_directory, seconds, frames):
    images = [frame.image for frame in islice(DemoScene(FRAME_RATE).iter_frames(), FRAME_RATE)]
    with Recognizer(data_directory) as recognizer:
        recognizer.enroll(
            DemoScene.person_names[0], [DemoScene().render_frame(second) for second in range(12)]
        )
    image_path = data_directory / "frame.png"
    image_path.write_bytes(encode_png(images[0]))
    times = zip(
        *(measure_launch_seconds(data_directory, image_path) for _ in range(3)), strict=True
    )
    print(
        "Launch to window {:.2f} s, to first result {:.2f} s".format(*map(statistics.median, times))
    )

    application = create_application()
    controller = create_main_controller(
        show_main_window(Preferences(None)), data_directory, str(image_path), demo=False
    )
    controller.playback.play(LoopingSource(images, is_paced=True))
    run_until(lambda: controller.video.latest_update.faces)
    window = controller.window
    original_size = controller.window.size()
    window.resize(1920, 1080)
    measure_layout("Live, 1920 × 1080", controller, seconds)
    controller.enrollment.enroll_with_guide(DemoScene.person_names[0], {})
    measure_layout("Live, enrolling", controller, min(seconds, 6))  # the guide ends after 10 s
    assert controller.guided_enrollment.is_active
    controller.video_pane.cancel_button.click()
    controller.layouts.set_layout(LayoutId.PIPELINE)
    measure_layout("How it works, 1920 × 1080", controller, seconds)
    window.resize(original_size)
    controller.layouts.set_layout(LayoutId.INSPECT)
    measure_layout("Inspect, as on first use", controller, seconds)
    for dock in controller.layouts.dock_manager.docks.values():
        dock.close()
    measure_layout("Inspect, all panels hidden", controller, seconds)
    open_every_panel(controller)
    measure_layout("Inspect, every panel open", controller, seconds)
    if frames:
        measure_memory(controller, images, frames)
    application.closeAllWindows()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each layout")
    parser.add_argument("--frames", type=int, default=20_000, help="for memory growth; 0 skips it")
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), **vars(parser.parse_args()))
