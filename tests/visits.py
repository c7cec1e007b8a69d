"""Streams of synthetic faces, for tests of visits."""

from dataclasses import replace

import numpy as np

from recognition.faces.geometry import Mesh
from tests.faces import make_session_faces, make_unit_vector

_IMAGE = np.zeros((4, 4, 3), np.uint8)


def make_frames(person, count, track=None, x_offset=0, seed=1000):
    """Return `count` frames with one face of the synthetic `person`, whose number is the track."""
    offset = np.array([x_offset, 0, 0])
    return [
        [replace(face, track=track or person, mesh=Mesh(face.mesh.points + offset))]
        for face in make_session_faces(make_unit_vector(person), count, seed)
    ]


def enroll_person(recognizer, name, person):
    recognizer.enroll(name, make_session_faces(make_unit_vector(person), 3, seed=5000))


class SyntheticStream:
    """Feeds `Recognizer.process` with given faces in place of detections, at 10 frames a second."""

    def __init__(self, recognizer):
        self.recognizer = recognizer
        self.results = []
        self.offset_seconds = 0

    def play(self, frames, **options):
        """Process `frames`, each a list of faces, and return their events as tuples."""
        start_index = len(self.results)
        for faces in frames:
            self.recognizer.get_stream().tracks.update_tracks = lambda *_, faces=faces: faces
            seconds = self.offset_seconds + len(self.results) / 10
            self.results.append(self.recognizer.process(_IMAGE, seconds, **options))
        return summarize_events(
            event for result in self.results[start_index:] for event in result.events
        )

    def wait(self, seconds):
        """Process frames without a face for `seconds`, and return their events."""
        return self.play([[]] * round(10 * seconds))

    def get_captions(self):
        """Return the displayed captions of the last frame."""
        result = self.results[-1]
        return [result.get_label(face).caption for face in result.faces]


def summarize_events(events):
    return [(event.kind, event.visit, event.caption) for event in events]
