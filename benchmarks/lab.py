"""What if, sweeps and long recordings: `python benchmarks/lab.py [hour] [sweeps] [sliders]`.

It records the demo scene with both portraits, so it needs no data. `--video` records a video in a
loop instead, and enrolls the largest face of its first frame. Each time is given on the clock and
as process time, which is what a busy machine would take if it were idle.
"""

import argparse
import contextlib
import resource
import statistics
import sys
import tempfile
import threading
import time
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count, cycle, islice
from pathlib import Path

import cv2
from PySide6.QtCore import QEventLoop

from app.live.messages import PanelId
from app.live.session import Session
from app.preferences import Preferences
from app.sources.demo import DemoScene
from app.window.application import create_application, create_main_controller, show_main_window
from app.window.controllers.layouts import LayoutId
from recognition import Cues, Recognizer, Recorder, get_tunable, list_tunables
from recognition.inspection import Footage, Recording, WhatIf, count_errors, sweep_parameter
from recognition.media import read_stream

FRAME_RATE = 30
HOUR_FRAME_RATE = 10
NAME = "Ada"
PARAMETERS = (
    "threshold",
    "weight_face",
    "weight_age",
    "prior",
    "regularizer",
    "neighbors",
    "negatives",
)
SLOW_PARAMETERS = ("blur",)  # each frame is embedded again
SLIDER_FRACTIONS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


def get_foreground_time():
    """Return the process time without that of the window's background tasks. It needs Linux."""
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("task")]
    clocks = [time.pthread_getcpuclockid(thread.ident) for thread in threads]
    return time.process_time() - sum(map(time.clock_gettime, clocks))


@contextlib.contextmanager
def measure_time(samples):
    """Append the block's clock time and process time to `samples`, in seconds."""
    start_time = time.perf_counter()
    start_process_time = get_foreground_time()
    yield
    samples.append((time.perf_counter() - start_time, get_foreground_time() - start_process_time))


def get_peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def iter_results(recognizer, video_path):
    """Enroll `NAME` if the gallery is empty, and yield the results of an endless stream."""
    if video_path:
        images = (frame.image for _ in count() for frame in read_stream(video_path))
        first_image = next(images)
    else:
        scene = DemoScene()
        first_image = scene.render_frame(0)
        scene.invite_stranger()
        images = (scene.render_frame(2 + index / FRAME_RATE) for index in count())
    start = datetime.now()
    if not recognizer.people():
        recognizer.enroll(NAME, recognizer.look(first_image)[:1], cues=Cues(time=start))
    for index, image in enumerate(images):
        seconds = index / FRAME_RATE
        yield recognizer.process(image, seconds, Cues(time=start + timedelta(seconds=seconds)))


def record(recognizer, results, path, on_frame=lambda index: None):
    """Record `results`, and label each track by its first answer: only the time is measured."""
    labeled_tracks = set()
    with Recorder(recognizer, path) as recorder:
        for index, result in enumerate(results, 1):
            recorder.add(result)
            for face in result.faces:
                if face.track not in labeled_tracks:
                    labeled_tracks.add(face.track)
                    recorder.set_ground_truth(face, face.name)
            on_frame(index)
    return recorder.path


def run_hour(recognizer, video_path, directory):
    """Record an hour from a loop of small frames, each with a new face crop, and evaluate it."""
    results = [
        replace(result, image=cv2.resize(result.image, (256, 192)), faces=result.faces[:1])
        for result in islice(iter_results(recognizer, video_path), 20)
    ]
    frame_count = 3600 * HOUR_FRAME_RATE
    peaks = []

    def sample_memory(index):
        if index in (frame_count // 60, frame_count // 6, frame_count):
            peaks.append(get_peak_megabytes())

    stream = (
        replace(result, seconds=index / HOUR_FRAME_RATE)
        for index, result in enumerate(islice(cycle(results), frame_count))
    )
    times = []
    with measure_time(times):
        path = record(recognizer, stream, directory / "hour", sample_memory)
    print(
        f"Recording an hour, {frame_count:,} frames, {path.stat().st_size / 1e6:,.0f} MB: "
        f"{times[0][0]:.0f} s, process time {times[0][1]:.0f} s. Peak memory after 1, 10 and 60 "
        f"minutes: {', '.join(f'{peak:.0f}' for peak in peaks)} MB"
    )
    peak_by_frame = {}
    with Recording(path) as recording, measure_time(times):
        count_errors(
            Footage.from_recording(recording),
            recognizer,
            [WhatIf()],
            progress=lambda _, index, __: peak_by_frame.update({index: get_peak_megabytes()}),
        )
    early_peak = max(peak for index, peak in peak_by_frame.items() if index <= frame_count // 6)
    print(
        f"Evaluating it: {times[1][0]:.0f} s, process time {times[1][1]:.0f} s. Peak memory after "
        f"10 and 60 minutes: {early_peak:.0f}, {get_peak_megabytes():.0f} MB"
    )
    path.unlink()


def run_sweeps(recognizer, path, parameters):
    """Each time includes reading the file."""
    for name in parameters:
        times = []
        with measure_time(times), Recording(path) as recording:
            tunable = get_tunable(name, list_tunables())
            sweep = sweep_parameter([Footage.from_recording(recording)], recognizer, tunable)
        print(
            f"Sweep of {name:<12}{len(sweep.points):3} values, "
            f"{sweep.best.errors.face_count:5} faces: "
            f"{times[0][0]:5.1f} s, process time {times[0][1]:5.1f} s"
        )


def run_sliders(data_directory, path, parameters):
    """Time each move of a slider until Posterior, Why and What if are painted with its effect."""
    application = create_application()
    window = show_main_window(Preferences(None))
    window.resize(1366, 768)
    controller = create_main_controller(window, data_directory, str(path), False)
    controller.layouts.set_layout(LayoutId.INSPECT)
    docks = controller.layouts.dock_manager
    docks.docks[PanelId.WHAT_IF].raise_()
    controller.playback.pause()
    controller.worker.call_session(Session.seek_frame, 0)
    panel = docks.panels[PanelId.WHAT_IF]

    def wait_until(condition):
        while isinstance(panel.content, str) or not condition(panel.content):
            application.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        application.processEvents()  # paints

    wait_until(lambda content: content.frame_count > 1)
    for name in parameters:
        control = panel.view.controls[name]
        times = []
        for fraction in SLIDER_FRACTIONS:
            with measure_time(times):
                control.slider.setValue(round(fraction * control.slider.maximum()))
                expected = panel.view.what_if.list_changes(
                    controller.gallery.state.settings.get_parameters()
                )
                wait_until(lambda content, expected=expected: content.changes == expected)
        start_process_time = time.process_time()
        if name not in SLOW_PARAMETERS:
            wait_until(lambda content: not content.pending_count)
        rest_seconds = time.process_time() - start_process_time
        clock_times, process_times = zip(*times, strict=True)
        print(
            f"Slider of {name:<12}median {1000 * statistics.median(clock_times):4.0f} ms, "
            f"process time {1000 * statistics.median(process_times):4.0f} ms "
            f"(first move {1000 * process_times[0]:4.0f} ms)"
            + f"; History complete after {rest_seconds:4.1f} s more"
            * (name not in SLOW_PARAMETERS)
        )
        panel.view.reset_controls()
        wait_until(lambda content: not content.changes)
    window.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["hour", "sweeps", "sliders"])
    parser.add_argument("--video", type=Path)
    parser.add_argument("--parameters", nargs="+", default=[*PARAMETERS, *SLOW_PARAMETERS])
    parser.add_argument("--directory", type=Path, help="keeps the minute for the next run")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    parts = options.parts or ["hour", "sweeps", "sliders"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = options.directory or Path(temporary_directory)
        path = directory / "minute.minuteface-recording"
        with Recognizer(directory / "home") as recognizer:
            if "hour" in parts:  # first, since the peak never falls
                run_hour(recognizer, options.video, directory)
            if parts != ["hour"] and not path.exists():
                recognizer.new_stream()
                results = islice(iter_results(recognizer, options.video), 60 * FRAME_RATE)
                record(recognizer, results, path)
            if "sweeps" in parts:
                run_sweeps(recognizer, path, options.parameters)
        if "sliders" in parts:
            run_sliders(directory / "home", path, options.parameters)


if __name__ == "__main__":
    main()
