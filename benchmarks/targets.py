"""The headline timings of this checkout, an earlier release and dlib, interleaved in one run.

A machine's speed drifts, so the contenders take turns, and each figure is the median of its rounds.
"""

import csv
import itertools
import os
import shutil
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
from checkout import Checkout
from checkout_worker import FRAME_RATE
from inputs import Inputs
from peer import DlibWorker
from timing import format_duration

from recognition.media.images import read_image

BUILT_IN = "built-in engine"
SFACE = "SFace"
_DLIB_FRAME_STEP = 6  # dlib keeps no state, so a sample of the frames gives its time
_ROW_FORMAT = "{:50}{:>11}{:>11}{:>11}{:>14}{:>10}"


@dataclass(frozen=True, slots=True)
class Workload:
    """The size of a run. None stands for all that the dataset has."""

    round_count: int = 3
    photo_count: int = 640  # `identify` uses processes from 600 photos on
    frame_count: int | None = None
    large_photo_size: tuple[int, int] = (6000, 4000)
    person_count: int = 10_000
    encounter_count: int | None = None


SMOKE_TEST_WORKLOAD = Workload(
    round_count=1,
    photo_count=20,
    frame_count=12,
    large_photo_size=(2000, 1000),
    person_count=20,
    encounter_count=30,
)


class TargetBenchmark:
    """Prints one table. `checkouts` holds this one, and then the baseline if there is one."""

    def __init__(
        self, inputs: Inputs, checkouts: list[Checkout], dlib_environment: Path, workload: Workload
    ) -> None:
        self._inputs = inputs
        self._checkouts = checkouts
        self._workload = workload
        self._dlib_environment = dlib_environment
        self._dlib = DlibWorker(dlib_environment)
        self._sparse_frames = inputs.sparse_frames[: workload.frame_count]

    def run(self) -> None:
        print(_ROW_FORMAT.format("", "Ours", "Baseline", "dlib", "vs. baseline", "vs. dlib"))
        inputs = self._inputs
        photo_directory = inputs.create_photo_directory(self._workload.photo_count)
        self._dlib.run(self._sparse_frames[0], upsample_count=0)  # loads its models
        for gallery_name, engine_path in ((BUILT_IN, None), (SFACE, inputs.sface_path)):
            self._create_galleries(gallery_name, engine_path)
            self._compare_directory(gallery_name, photo_directory)
            self._compare_stream(gallery_name, "frames that all differ", self._sparse_frames)
            talking_frames = inputs.talking_frames[: self._workload.frame_count]
            self._compare_stream(gallery_name, "someone talking", talking_frames)
        self._compare_large_photo()
        self._compare_gallery_sizes()
        self._compare_startup()
        self._compare_stream_evaluation()

    def _create_galleries(
        self, name: str, engine_path: Path | None = None, person_count: int = 1
    ) -> None:
        paths = self._inputs.enrollment_frames
        for checkout in self._checkouts:
            checkout.call("create_gallery", name, paths, engine_path, person_count)

    def _compare(
        self,
        label: str,
        measure: Callable[[Checkout], float],
        measure_dlib: Callable[[], float] | None = None,
    ) -> None:
        rounds = [
            [*map(measure, self._checkouts), *([measure_dlib()] if measure_dlib else [])]
            for _ in range(self._workload.round_count)
        ]
        self._print_row(label, rounds)

    def _print_row(self, label: str, rounds: Sequence[Sequence[float]]) -> None:
        """Each of `rounds` holds the seconds of every checkout, and then dlib's if it competes."""
        column_indices = [0, 1, 2] if len(self._checkouts) > 1 else [0, 2]
        durations = ["", "", ""]
        speedups = ["", "", ""]
        columns = list(zip(*rounds, strict=True))
        for index, column in zip(column_indices, columns, strict=False):
            durations[index] = format_duration(statistics.median(column))
            ratios = [seconds / ours for seconds, ours in zip(column, columns[0], strict=True)]
            speedups[index] = f"{statistics.median(ratios):.2f}×"
        print(_ROW_FORMAT.format(label, *durations, *speedups[1:]), flush=True)

    def _measure_dlib(self, paths: Sequence[Path], worker: DlibWorker | None = None) -> float:
        """Return the mean seconds per image. These faces need no upsampling."""
        worker = worker or self._dlib
        return statistics.mean(worker.run(path, upsample_count=0)["seconds"] for path in paths)

    def _compare_directory(self, gallery_name: str, photo_directory: Path) -> None:
        """Equal work for all: detect and embed the faces of every image, on every core."""
        workers = [
            DlibWorker(self._dlib_environment, single_threaded=True)
            for _ in range(min(os.process_cpu_count(), 8))
        ]

        def measure_dlib_parallel(paths: Sequence[Path]) -> float:
            with ThreadPoolExecutor(len(workers)) as pool:
                seconds = pool.map(partial(self._measure_dlib, paths), workers)
                return statistics.mean(seconds) / len(workers)

        measure_dlib_parallel(self._sparse_frames[:1])  # waits for their startup
        self._compare(
            f"Folder, each photo, {gallery_name}",
            lambda checkout: checkout.measure_directory(gallery_name, photo_directory),
            partial(measure_dlib_parallel, self._sparse_frames[::_DLIB_FRAME_STEP]),
        )
        for worker in workers:
            worker.close()

    def _measure_streams(
        self, streams: Sequence[tuple[Checkout, str]], paths: Sequence[Path], with_dlib: bool
    ) -> list[float]:
        """Return the mean seconds per frame of each (checkout, gallery name), and then dlib's.

        They take turns after each second of video. A median would omit the periodic detection.
        """
        turns = []
        for start in range(0, len(paths), FRAME_RATE):
            batch = paths[start : start + FRAME_RATE]
            turn = [
                checkout.call("measure_frames", name, batch, start) for checkout, name in streams
            ]
            if with_dlib:
                turn.append(self._measure_dlib(batch[::_DLIB_FRAME_STEP]))
            turns.append(turn)
        return [statistics.mean(column) for column in zip(*turns, strict=True)]

    def _compare_stream(self, gallery_name: str, description: str, paths: Sequence[Path]) -> None:
        streams = [(checkout, gallery_name) for checkout in self._checkouts]
        rounds = [
            self._measure_streams(streams, paths, with_dlib=True)
            for _ in range(self._workload.round_count)
        ]
        self._print_row(f"Stream of {description}, {gallery_name}", rounds)

    def _compare_large_photo(self) -> None:
        width, height = self._workload.large_photo_size
        image = cv2.resize(read_image(self._sparse_frames[0]), (width, height))
        paths = self._inputs.write_jpegs("large", [image])
        self._compare(
            f"Photo of {width * height / 1e6:.0f} megapixels",
            lambda checkout: checkout.call("measure_photo", BUILT_IN, paths[0]),
            partial(self._measure_dlib, paths),
        )

    def _compare_gallery_sizes(self) -> None:
        """There is one pass, so that the cost of first shortlisting each person counts in full."""
        person_count = self._workload.person_count
        self._create_galleries("large", person_count=person_count)
        streams = list(itertools.product(self._checkouts, ("large", BUILT_IN)))
        seconds = self._measure_streams(streams, self._sparse_frames, with_dlib=False)
        self._print_row(f"Frame with {person_count:,} people", [seconds[::2]])
        ratios = [
            f"{large / single:.2f}×" for large, single in itertools.batched(seconds, 2, strict=True)
        ]
        print(_ROW_FORMAT.format("  against a frame with 1 person", *ratios, *[""] * 4))

    def _compare_startup(self) -> None:
        path = self._sparse_frames[0]

        def measure_dlib_process() -> float:
            start_time = time.perf_counter()
            with closing(DlibWorker(self._dlib_environment)) as worker:
                self._measure_dlib([path], worker)
            return time.perf_counter() - start_time

        self._compare(
            "`identify` of one photo, with the startup",
            lambda checkout: checkout.measure_command(BUILT_IN, "identify", path),
            measure_dlib_process,
        )
        self._compare(
            "Launch to the window's first result",
            lambda checkout: checkout.call("measure_launch", BUILT_IN, path),
        )

    def _compare_stream_evaluation(self) -> None:
        """One round, from the image files to the tuned figures."""
        directory = self._inputs.data_directory / "mmltur" / "N10_gaussianT"
        if encounter_count := self._workload.encounter_count:
            directory = _truncate_stream(directory, self._inputs.work_directory, encounter_count)
        wall_seconds = []
        cpu_seconds = []
        for checkout in self._checkouts:
            start_seconds = _get_child_cpu_seconds()
            arguments = ["evaluate", "stream", directory, "--no-cache"]
            wall_seconds.append(checkout.measure_command(BUILT_IN, *arguments))
            cpu_seconds.append(_get_child_cpu_seconds() - start_seconds)
        self._print_row(f"`evaluate stream` on {directory.name}", [wall_seconds])
        self._print_row("  in processor time", [cpu_seconds])


def _get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _truncate_stream(directory: Path, work_directory: Path, encounter_count: int) -> Path:
    """Return a copy of the stream in `directory` with only its first encounters."""
    copy = shutil.copytree(directory, work_directory / "truncated", copy_function=shutil.copyfile)
    copy.chmod(0o700)
    (copy / "images").symlink_to(directory.parent / "images")
    lines = (copy / "info.csv").read_text().splitlines(keepends=True)[: encounter_count + 1]
    (copy / "info.csv").write_text("".join(lines))
    # The robot's log has a second row for each enrollment.
    line_count = len(lines) + sum(int(row["R"]) for row in csv.DictReader(lines))
    log_path = copy / "simplifiedData.csv"
    log_path.write_text("".join(log_path.read_text().splitlines(keepends=True)[:line_count]))
    return copy
