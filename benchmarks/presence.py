"""Measure the pass rate of the presence check on live people, printed photos and impostors.

It uses the engine of the data directory, and temporary galleries.
"""

import argparse
import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from peer import DATASET_DIRECTORY

from recognition.gallery.engine_manager import load_active_model_pack
from recognition.gallery.store import Store
from recognition.media.files import get_default_data_directory
from recognition.media.video import read_stream
from recognition.recognizer import Recognizer
from recognition.results import FrameResult
from recognition.stream.verification import PresenceCheck

PERSON_NAME = "Someone"


def run_check(results: Iterable[FrameResult]) -> bool:
    check = PresenceCheck(PERSON_NAME)
    for result in results:
        if check.feed(result).passed is not None:
            break
    return bool(check.finish().passed)


@contextlib.contextmanager
def create_enrolled_recognizer(*clips: Path) -> Iterator[Recognizer]:
    with Recognizer.temporary(
        pack=load_active_model_pack(Store(get_default_data_directory()))
    ) as recognizer:
        for clip in clips:
            recognizer.enroll(PERSON_NAME, clip)
        yield recognizer


def process_jittered_still(recognizer: Recognizer, image: np.ndarray) -> Iterator[FrameResult]:
    rng = np.random.default_rng(0)
    height, width = image.shape[:2]
    recognizer.new_stream()
    for index in range(100):
        affine = cv2.getRotationMatrix2D(
            (width / 2, height / 2), rng.normal(0, 2), rng.normal(1, 0.02)
        )
        affine[:, 2] += rng.normal(0, 3, 2)
        jittered = cv2.warpAffine(image, affine, (width, height)) + rng.normal(0, 2, image.shape)
        yield recognizer.process(np.clip(jittered, 0, 255).astype(np.uint8), index / 10)


def print_pass_count(label: str, passed: list[bool]) -> None:
    print(f"{label:40}{sum(passed)} of {len(passed)} pass", flush=True)


def main(dataset_directory: Path) -> None:
    female_clip = dataset_directory / "video" / "head-pose-face-detection-female.mp4"
    talking_clips = sorted((dataset_directory / "video" / "talking").glob("*.mp4"))
    with create_enrolled_recognizer(female_clip) as recognizer:
        print_pass_count("The woman, turning her head", [run_check(recognizer.watch(female_clip))])
        stills = islice(read_stream(female_clip), 0, None, 8)
        print_pass_count(
            "Stills of her, with jitter",
            [run_check(process_jittered_still(recognizer, frame.image)) for frame in stills],
        )
        impostor_clips = [
            female_clip.with_name("head-pose-face-detection-male.mp4"),
            *talking_clips,
        ]
        print_pass_count(
            "Other people, as her", [run_check(recognizer.watch(clip)) for clip in impostor_clips]
        )
    live_passed = []
    print_passed = []
    talking_passed = []
    for person_directory in sorted((dataset_directory / "webcam" / "live").iterdir()):
        sessions = sorted(person_directory.iterdir())
        with create_enrolled_recognizer(*sessions) as recognizer:
            live_passed += [run_check(recognizer.watch(session)) for session in sessions]
            print_directory = dataset_directory / "webcam" / "printed" / person_directory.name
            print_clips = print_directory.glob("*")
            print_passed += [run_check(recognizer.watch(clip)) for clip in print_clips]
    for clip in talking_clips:
        with create_enrolled_recognizer(clip) as recognizer:
            talking_passed.append(run_check(recognizer.watch(clip)))
    print_pass_count("Printed photos, turned and bent", print_passed)
    print_pass_count("Webcam days, unprompted", live_passed)
    print_pass_count("Talking heads, unprompted", talking_passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATASET_DIRECTORY)
    main(parser.parse_args().data)
