"""The timings of this checkout's features, through the API and the command line."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle, islice, product
from pathlib import Path

import cv2
import numpy as np
from checkout import Checkout
from checkout_worker import FRAME_RATE, add_synthetic_people
from inputs import VGA_SIZE, Inputs
from peer import DlibWorker
from timing import compare_with_dlib, measure_seconds, print_timing

from recognition import Recognizer, Recorder, replay
from recognition.analysis import Face
from recognition.arrays import l2_normalize
from recognition.media.images import read_image

BENCHMARK_DIRECTORY = Path(__file__).parent


def measure_stream(recognizer: Recognizer, paths: list[Path]) -> float:
    """Return the mean seconds per frame; a median would omit the periodic face detection."""
    warm_up(recognizer, paths[0])
    start_time = time.perf_counter()
    for index, path in enumerate(paths):
        recognizer.process(path, index / FRAME_RATE)
    return (time.perf_counter() - start_time) / len(paths)


def warm_up(recognizer: Recognizer, path: Path) -> None:
    recognizer.process(path)
    recognizer.new_stream()


def run_script(name: str, *arguments: Path) -> None:
    subprocess.run([sys.executable, BENCHMARK_DIRECTORY / name, *arguments], check=True)


class FeatureBenchmark:
    """The shared galleries, and a `run_*` method for each part."""

    def __init__(self, inputs: Inputs, checkout: Checkout, dlib_environment: Path) -> None:
        self.inputs = inputs
        self.work_directory = checkout.work_directory
        self.dlib = DlibWorker(dlib_environment)
        self.measure_command = partial(checkout.measure_command, "pcanet")
        self.pcanet = Recognizer(self.work_directory / "pcanet")
        self.pcanet.enroll("Someone", self.inputs.enrollment_frames)

    @cached_property
    def sface(self) -> Recognizer:
        recognizer = Recognizer(self.work_directory / "onnx")
        recognizer.enroll("Someone", self.inputs.enrollment_frames)
        seconds = measure_seconds(recognizer.use_engine, str(self.inputs.sface_path))
        seconds += measure_seconds(recognizer.identify, self.inputs.sparse_frames[0])
        print_timing("API: from SFace's file to its first name", seconds)
        return recognizer

    def measure_dlib(self, paths: list[Path]) -> float:
        """Return seconds per image in one process. These faces need no upsampling."""
        sample = paths[:: len(paths) // 12 + 1]
        return statistics.mean(self.dlib.run(path, upsample_count=0)["seconds"] for path in sample)

    def measure_interleaved(
        self, recognizer: Recognizer, paths: list[Path], as_stream: bool = True
    ) -> tuple[float, float]:
        """Return our mean seconds and dlib's, interleaved because a machine's speed drifts."""
        warm_up(recognizer, paths[0])
        timings = []
        dlib_timings = []
        for start in range(0, len(paths), FRAME_RATE):
            batch = paths[start : start + FRAME_RATE]
            for index, path in enumerate(batch, start):
                if as_stream:
                    timings.append(measure_seconds(recognizer.process, path, index / FRAME_RATE))
                else:
                    timings.append(measure_seconds(recognizer.identify, path))
            dlib_timings += [
                self.dlib.run(path, upsample_count=0)["seconds"] for path in batch[::3]
            ]
        return statistics.mean(timings), statistics.mean(dlib_timings)

    def measure_against_single_person(self, recognizer: Recognizer) -> list[float]:
        """Return mean seconds per frame for `recognizer` and for a gallery of one, interleaved.

        There is one pass, so that the cost of first shortlisting each person counts in full.
        """
        paths = self.inputs.sparse_frames
        total_seconds = dict.fromkeys((recognizer, self.pcanet), 0.0)
        for candidate in total_seconds:
            warm_up(candidate, paths[0])
        for start, candidate in product(range(0, len(paths), FRAME_RATE), total_seconds):
            for index, path in enumerate(paths[start : start + FRAME_RATE], start):
                seconds = measure_seconds(candidate.process, path, index / FRAME_RATE)
                total_seconds[candidate] += seconds
        return [seconds / len(paths) for seconds in total_seconds.values()]

    def run_frames(self) -> None:
        """One face at 640 × 480, from JPEG file to posterior, besides the rows of `targets`."""
        for name, recognizer in (("PCANet", self.pcanet), ("SFace", self.sface)):
            compare_with_dlib(
                f"API: {name} photo (both detect and embed)",
                partial(
                    self.measure_interleaved, recognizer, self.inputs.sparse_frames, as_stream=False
                ),
            )
        with Recognizer(self.work_directory / "pcanet", detector="viola-jones") as recognizer:
            compare_with_dlib(
                "API: PCANet frame, talking, Viola-Jones",
                partial(self.measure_interleaved, recognizer, self.inputs.talking_frames),
            )

    def run_sizes(self) -> None:
        """Larger images, and more faces per frame."""

        def time_stream(label: str, images: Iterable[np.ndarray]) -> None:
            paths = self.inputs.write_jpegs(label, images)
            seconds = measure_stream(self.pcanet, paths)
            print_timing(f"API: frame, {label}", seconds, self.measure_dlib(paths))

        for size in ((1280, 720), (1920, 1080)):
            time_stream(
                f"{size[1]}p", (cv2.resize(image, size) for image in self.inputs.talking_clips[0])
            )
        for face_count in (2, 4):
            clips = [
                [image * (index < face_count) for image in clip]
                for index, clip in enumerate(self.inputs.talking_clips)
            ]
            grids = (
                np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
                for tiles in zip(*clips, strict=False)
            )
            time_stream(f"{face_count} faces", (cv2.resize(grid, VGA_SIZE) for grid in grids))
        path = self.inputs.data_directory / "cases" / "small-faces" / "group.jpg"
        seconds = measure_seconds(self.pcanet.identify, path)
        print_timing("API: photo of a group, 12 megapixels", seconds, self.measure_dlib([path]))

    def run_people(self) -> None:
        """Large galleries of synthetic embeddings, blended from the model pack's impostors."""
        faces = [self.pcanet.look(path)[0] for path in self.inputs.enrollment_frames]
        with Recognizer(self.work_directory / "large-gallery") as recognizer:
            recognizer.get_gallery()
            seconds = measure_seconds(recognizer.enroll, "Someone", faces)
            seconds += measure_seconds(recognizer.judge, faces[:1])
            print_timing("API: computing after 7 snapshots", seconds)
            for size in (100, 1000, 10_000):
                add_synthetic_people(recognizer, self.inputs.enrollment_frames[0], size)
                seconds = measure_seconds(recognizer.get_gallery)
                print_timing(f"API: open a gallery of {size:,}", seconds)
                seconds, baseline_seconds = self.measure_against_single_person(recognizer)
                ratio = seconds / baseline_seconds
                print_timing(f"API: frame with {size:,} people ({ratio:.2f}× that with 1)", seconds)
                seconds = measure_seconds(recognizer.enroll, f"New {size}", faces)
                print_timing(f"API: enroll into {size:,}", seconds)

    def run_album(self) -> None:
        """Batch identification of synthetic embeddings: 100 enrolled people and 200 impostors."""
        face = self.pcanet.look(self.inputs.sparse_frames[0])[0]
        space = self.pcanet.get_gallery().model_pack.space
        identities = space.validation_impostors.vectors[:300]
        rng = np.random.default_rng(0)

        def create_faces(person_indices: np.ndarray) -> list[Face]:
            centers = identities[person_indices]
            noise = l2_normalize(rng.standard_normal(centers.shape, np.float32))
            nodes = space.create_nodes(l2_normalize(centers + noise))
            return [replace(face, node=nodes[index : index + 1]) for index in range(len(centers))]

        with Recognizer.temporary() as recognizer:
            for person in range(100):
                recognizer.enroll(str(person), create_faces(np.full(1, person)))
            for size in (2000, 20_000):
                probes = create_faces(rng.integers(len(identities), size=size))
                batch = [[probe] for probe in probes]
                seconds = measure_seconds(recognizer.judge_together, batch)
                tracemalloc.start()
                recognizer.judge_together(batch)
                _, peak_bytes = tracemalloc.get_traced_memory()
                tracemalloc.stop()
                label = f"API: identify {size:,} photos together ({peak_bytes / 1e6:.0f} MB)"
                print_timing(label, seconds)

    def run_idle(self) -> None:
        """CPU time per second of static camera frames with sensor noise."""
        rng = np.random.default_rng(0)
        person_image = read_image(self.inputs.sparse_frames[0])
        duration_seconds = 20
        for name, image in (
            ("an empty room", cv2.resize(person_image[:90, :120], VGA_SIZE)),
            ("someone sitting still", person_image),
        ):
            frames = [
                np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8)
                for _ in range(10)
            ]
            self.pcanet.new_stream()
            start_time = time.process_time()
            for index, frame in enumerate(islice(cycle(frames), duration_seconds * FRAME_RATE)):
                self.pcanet.process(frame, index / FRAME_RATE)
            cpu_load = (time.process_time() - start_time) / duration_seconds
            print(f"{'API: share of one core, ' + name:70}{cpu_load:10.1%}")

    def run_replay(self) -> None:
        """Saving and replaying one minute of someone talking, at `FRAME_RATE`."""
        recorder = Recorder(self.pcanet)
        self.pcanet.new_stream()
        for index, path in enumerate(islice(cycle(self.inputs.talking_frames), 60 * FRAME_RATE)):
            recorder.add(self.pcanet.process(path, index / FRAME_RATE))
        start_time = time.perf_counter()
        recording_path = recorder.save(self.work_directory / "minute")
        seconds = time.perf_counter() - start_time
        print_timing(f"API: save a minute ({recording_path.stat().st_size / 1e6:.0f} MB)", seconds)
        weights = {"face": 0.7, "age": 0.5}
        with Recognizer(self.work_directory / "pcanet", weights=weights) as recognizer:
            seconds = measure_seconds(replay, recording_path, recognizer)
        print_timing("API: read a minute and replay it under new weights", seconds)
        seconds = self.measure_command("replay", recording_path, "--threshold", 0.9)
        print_timing("Command: replay a minute", seconds)

    def run_commands(self) -> None:
        """Whole commands, including their startup."""
        for arguments in (["--help"], ["people", "list"]):
            seconds = min(self.measure_command(*arguments) for _ in range(5))
            print_timing(f"Command: {' '.join(arguments)}", seconds)
        video_path = self.work_directory / "long.mp4"
        writer = cv2.VideoWriter(str(video_path), cv2.VideoWriter.fourcc(*"mp4v"), 25, VGA_SIZE)
        images = cycle(image for clip in self.inputs.talking_clips for image in clip)
        for image in islice(images, 120 * 25):
            writer.write(cv2.resize(image[..., ::-1], VGA_SIZE))
        writer.release()
        for label, arguments in (
            ("identify one photo", ["identify", self.inputs.sparse_frames[0]]),
            ("enroll 7 photos", ["enroll", "Someone", *self.inputs.enrollment_frames]),
            ("compare two 3-second clips", ["compare", *self.inputs.talking_videos[:2]]),
            ("identify a two-minute video", ["identify", video_path]),
        ):
            print_timing(f"Command: {label}", self.measure_command(*arguments))

    def run_voice(self) -> None:
        run_script("voice.py", self.inputs.data_directory / "speech" / "speakers")

    def run_sketch(self) -> None:
        run_script("sketch.py", self.inputs.data_directory / "cuhk-sketches")

    def run_window(self) -> None:
        run_script("window.py")
