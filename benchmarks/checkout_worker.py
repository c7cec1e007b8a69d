"""The worker that times one checkout of Minuteface. It runs in that checkout's environment.

Each input line is a JSON list of a method of `Worker` and its arguments, and each output line is
the method's result. The internals that it needs have other names in version 2.
"""

import json
import runpy
import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import app  # noqa: F401  (configures OpenCV as the product does, before it is imported)

# isort: split
import numpy as np

from recognition import Details, Recognizer

FRAME_RATE = 30  # frames per second, as from a webcam
IS_VERSION_2 = find_spec("recognition.analysis") is None


def add_synthetic_people(recognizer: Recognizer, image_path: Path | str, person_count: int) -> None:
    """Fill the gallery up to `person_count`, with blends of the model pack's impostors."""
    face = recognizer.look(image_path)[0]
    if IS_VERSION_2:
        from recognition.gallery.gallery import new_sample

        impostors = recognizer.gallery().pack.space.strangers.vectors
        sample = new_sample(face, "enrolled")
    else:
        from recognition import SampleKind
        from recognition.gallery.serialization import serialize_face

        impostors = recognizer.get_gallery().model_pack.space.validation_impostors.vectors
        sample = serialize_face(face, SampleKind.ENROLLED)
    rng = np.random.default_rng(person_count)
    with recognizer.store.edit("enrollment") as edit:
        for index in range(len(recognizer.people()), person_count):
            person = edit.add_person(str(index), Details())
            center = impostors[rng.integers(len(impostors), size=3)].sum(axis=0)
            for vector in center / np.linalg.norm(center) + rng.normal(0, 0.02, (3, len(center))):
                embedding = (vector / np.linalg.norm(vector)).astype("<f4").tobytes()
                edit.add_sample(
                    person, replace(sample, png=b"", landmarks=b"", embedding=embedding)
                )


class Worker:
    """Holds a recognizer for each gallery directory. Each `measure_` method returns seconds."""

    def __init__(self) -> None:
        self._recognizers: dict[str, Recognizer] = {}

    def create_gallery(
        self, directory: str, paths: list[str], engine_path: str | None, person_count: int
    ) -> None:
        """Enroll one person from `paths`, and add synthetic ones up to `person_count`."""
        recognizer = self._recognizers[directory] = Recognizer(directory)
        recognizer.enroll("Someone", paths)
        if engine_path:
            recognizer.use_engine(engine_path)
        if person_count > 1:
            add_synthetic_people(recognizer, paths[0], person_count)
        recognizer.process(paths[0])  # loads the models and the gallery

    def measure_frames(self, directory: str, paths: list[str], first_index: int) -> float:
        """Return the mean time of the next frames. A `first_index` of 0 starts a new stream."""
        recognizer = self._recognizers[directory]
        if first_index == 0:
            recognizer.new_stream()
        start_time = time.perf_counter()
        for index, path in enumerate(paths, first_index):
            recognizer.process(path, index / FRAME_RATE)
        return (time.perf_counter() - start_time) / len(paths)

    def measure_photo(self, directory: str, path: str) -> float:
        start_time = time.perf_counter()
        faces = self._recognizers[directory].identify(path).faces
        assert faces, f"no face was detected in {path}"
        return time.perf_counter() - start_time

    def measure_launch(self, directory: str, path: str) -> float:
        """Return the time to the window's first result, by the checkout's own benchmark."""
        functions = runpy.run_path("benchmarks/window.py")
        name = "launch_seconds" if IS_VERSION_2 else "measure_launch_seconds"
        _, result_seconds = functions[name](directory, path)
        return result_seconds


if __name__ == "__main__":
    worker = Worker()
    for line in sys.stdin:
        method_name, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method_name)(*arguments)), flush=True)
