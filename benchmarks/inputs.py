"""The images that the speed benchmarks run on. Nothing is tuned to them."""

from collections.abc import Iterable
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from recognition.media.video import read_stream

VGA_SIZE = (640, 480)


class Inputs:
    """Files of the datasets in `data_directory`, and derived ones in `work_directory`."""

    def __init__(self, data_directory: Path, work_directory: Path) -> None:
        self.data_directory = data_directory
        self.work_directory = work_directory
        # These frames are far apart in time, so each differs from the previous one.
        self.sparse_frames = sorted((data_directory / "webcam" / "live").glob("*/day3/*.jpg"))
        self.enrollment_frames = self.sparse_frames[:18:3] + self.sparse_frames[17:18]
        self.talking_videos = sorted((data_directory / "video" / "talking").glob("*.mp4"))[:4]
        self.sface_path = data_directory / "models" / "face_recognition_sface_2021dec_int8bq.onnx"

    @cached_property
    def talking_clips(self) -> list[list[np.ndarray]]:
        """The consecutive RGB frames of each of `talking_videos`."""
        return [[frame.image for frame in read_stream(path)] for path in self.talking_videos]

    @cached_property
    def talking_frames(self) -> list[Path]:
        images = (cv2.resize(image, VGA_SIZE) for clip in self.talking_clips for image in clip)
        return self.write_jpegs("talking", images)

    def write_jpegs(self, name: str, images: Iterable[np.ndarray]) -> list[Path]:
        """Write RGB `images` to a new directory called `name`, and return their paths."""
        directory = self.work_directory / name
        directory.mkdir()
        paths = []
        for index, image in enumerate(images):
            paths.append(directory / f"{index}.jpg")
            Image.fromarray(image).save(paths[-1], quality=90)
        return paths

    def create_photo_directory(self, photo_count: int) -> Path:
        """Return a new directory of `photo_count` links to `sparse_frames`."""
        directory = self.work_directory / f"photos-{photo_count}"
        directory.mkdir()
        for index, path in enumerate(islice(cycle(self.sparse_frames), photo_count)):
            (directory / f"{index}.jpg").symlink_to(path)
        return directory
