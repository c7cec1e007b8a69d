"""Measure frame time and memory over 1,000 visits by 200 unknown and 10 enrolled people.

The embeddings are synthetic, and replace detection and the engine, whose cost does not depend on
earlier visits. Each face has its own crop. The graph, the network, the visits and the log are real.
"""

import argparse
import gc
import tempfile
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
import psutil
from skimage import data

from recognition import EventKind, Face, Recognizer, read_visit_log
from recognition.arrays import l2_normalize
from recognition.faces.geometry import Mesh

ENROLLED_COUNT = 10
FRAMES_PER_VISIT = 12
FRAME_INTERVAL_SECONDS = 0.25
SESSION_COSINE = 0.9  # of each face to its person's mean
ROW_COUNT = 10


class FaceGenerator:
    def __init__(self, recognizer: Recognizer, person_count: int) -> None:
        self._rng = np.random.default_rng(0)
        self._face = recognizer.look(data.astronaut())[0]
        self._space = recognizer.pack.space
        dimension = self._space.negatives.vectors.shape[1]
        self._means = l2_normalize(self._rng.standard_normal((person_count, dimension)))

    def create_face(self, person: int, track: int) -> Face:
        face = self._face
        noise = l2_normalize(self._rng.standard_normal(self._means.shape[1]))
        vector = SESSION_COSINE * self._means[person] + (1 - SESSION_COSINE**2) ** 0.5 * noise
        return replace(
            face,
            mesh=Mesh(face.mesh.points + self._rng.normal(0, 0.3, face.mesh.points.shape)),
            crop=replace(face.crop, image=face.crop.image.copy()),
            node=self._space.create_nodes(l2_normalize(vector).astype(np.float32)[None]),
            track=track,
        )


def run_benchmark(recognizer: Recognizer, visit_count: int, visitor_count: int) -> None:
    person_count = ENROLLED_COUNT + visitor_count
    generator = FaceGenerator(recognizer, person_count)
    for person in range(ENROLLED_COUNT):
        recognizer.enroll(f"Person {person}", [generator.create_face(person, 0) for _ in range(5)])
    recognizer.configure(log_visits=True)
    faces: list[Face] = []
    recognizer.get_stream().tracks.update_tracks = lambda *_: faces
    image = np.zeros((4, 4, 3), np.uint8)
    order = np.random.default_rng(1).permutation(person_count)
    arrivals = []
    frame_times = []
    seconds = 0.0
    print(f"{'visits':>7}{'visitors':>10}{'ms a frame':>12}{'resident MB':>13}")
    for index in range(visit_count):
        person = order[index % person_count]
        for _ in range(FRAMES_PER_VISIT):
            faces[:] = [generator.create_face(person, index + 1)]
            seconds += FRAME_INTERVAL_SECONDS
            start_time = time.process_time()
            events = recognizer.process(image, seconds).events
            frame_times.append(time.process_time() - start_time)
            arrivals += [(person, event) for event in events if event.kind == EventKind.ARRIVAL]
        if (index + 1) % (visit_count // ROW_COUNT) == 0:
            gc.collect()
            megabytes = psutil.Process().memory_info().rss / 1e6
            numbers = {event.visitor for _, event in arrivals} - {None}
            milliseconds = 1000 * np.mean(frame_times)
            print(
                f"{index + 1:7}{len(numbers):10}{milliseconds:12.2f}{megabytes:13.1f}", flush=True
            )
            frame_times = []
    recognizer.end_visits()
    captions_by_person = defaultdict(set)
    for person, event in arrivals:
        captions_by_person[person].add(event.caption)
    split_count = sum(len(captions) > 1 for captions in captions_by_person.values())
    print(f"{len(arrivals)} arrivals, {len(read_visit_log(recognizer.store))} logged visits")
    print(f"{split_count} people with more than one name or number")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=1000)
    parser.add_argument("--visitors", type=int, default=200)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, Recognizer(directory) as recognizer:
        run_benchmark(recognizer, arguments.visits, arguments.visitors)


if __name__ == "__main__":
    main()
