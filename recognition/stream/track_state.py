"""Tracking and analyzing the faces of a stream, independently of any gallery."""

import itertools
import math
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from recognition.analysis import Face, FaceAnalyzer
from recognition.arrays import Image
from recognition.faces.alignment import FaceCrop
from recognition.faces.geometry import Mesh
from recognition.faces.lip_activity import is_speaking
from recognition.faces.tracking import DEFAULT_TRACKER_CONFIG, Track, Tracker, TrackerConfig
from recognition.media.video import Frame, read_stream
from recognition.parallel import prefetch
from recognition.people import Cues


@dataclass(slots=True, eq=False)
class _TrackState:
    """A track's history, for as long as it has confidently been one face. It is never stored."""

    track_id: int
    config: TrackerConfig
    samples: list[Face] = field(default_factory=list)  # distinct faces that could be enrolled
    attributes: Cues = field(default_factory=Cues)  # an exponential moving average
    attributes_seconds: float = -math.inf  # when `attributes` were last estimated
    last_face_seconds: float = -math.inf  # when `last_face` was analyzed
    last_face: Face | None = None
    current_face: Face | None = None  # `last_face` at its position in the last frame
    last_clear_face: Face | None = None
    mouth_openings: deque[tuple[float, float]] = field(default_factory=deque)  # (seconds, opening)

    def record_face(self, face: Face, seconds: float, has_new_attributes: bool) -> None:
        """Update the history with a `face` that was analyzed at `seconds`."""
        self.last_face = face
        self.last_face_seconds = seconds
        if face.quality.identification_issue:
            return
        self.last_clear_face = face
        if has_new_attributes:
            self._update_attributes(face.attributes, seconds)
        vector = face.node.vectors[0]
        max_cosine = self.config.max_sample_cosine
        is_distinct = all(sample.node.vectors[0] @ vector < max_cosine for sample in self.samples)
        if is_distinct and not face.quality.enrollment_issue:
            self.samples = [*self.samples, face][-self.config.max_samples :]

    def annotate_face(self, face: Face, seconds: float) -> Face:
        """Record the mouth opening of `face`, and return `face` with the track's data."""
        self.current_face = face
        self.mouth_openings.append((seconds, face.mesh.mouth_opening))
        while seconds - self.mouth_openings[0][0] > self.config.lip_window_seconds:
            self.mouth_openings.popleft()
        return replace(
            face,
            attributes=self.attributes,
            track=self.track_id,
            track_samples=tuple(sample for sample in self.samples if sample is not face),
            is_speaking=is_speaking([opening for _, opening in self.mouth_openings], self.config),
        )

    def _update_attributes(self, estimate: Cues, seconds: float) -> None:
        if estimate.female is None or estimate.age is None:
            return
        previous = self.attributes
        self.attributes = estimate
        self.attributes_seconds = seconds
        if previous.female is not None and previous.age is not None:
            weight = self.config.attribute_update_weight
            female = previous.female + weight * (estimate.female - previous.female)
            age = previous.age + weight * (estimate.age - previous.age)
            self.attributes = replace(estimate, female=female, age=age)


class TrackAnalyzer:
    """Tracks and analyzes the faces of one stream. A new identity gets a new track id."""

    def __init__(
        self, analyzer: FaceAnalyzer, config: TrackerConfig = DEFAULT_TRACKER_CONFIG
    ) -> None:
        self.config = config
        self.analyzer = analyzer
        self.timings: dict[str, float] = {}  # seconds per step, for the last frame
        self._tracker = Tracker(analyzer.detectors.get(), config)
        self._states: WeakKeyDictionary[Track, _TrackState] = WeakKeyDictionary()
        self._track_ids = itertools.count(1)

    def update_tracks(
        self, image: Image, seconds: float, meshes: Mapping[Track, Mesh] | None = None
    ) -> list[Face]:
        """Return the faces in the next frame, largest first. Unchanged faces are not reanalyzed.

        `image` is (H, W, 3) RGB, at the stream time `seconds`. `meshes` skip the tracking step, if
        `track_video` has already run it for this frame.
        """
        start_time = time.perf_counter()
        meshes = self._tracker.update(image, seconds) if meshes is None else meshes
        tracked_time = time.perf_counter()
        faces = [self._analyze_track(track, mesh, image, seconds) for track, mesh in meshes.items()]
        self.timings = {
            "find": tracked_time - start_time,
            "describe": time.perf_counter() - tracked_time,
        }
        return faces

    def _analyze_track(self, track: Track, mesh: Mesh, image: Image, seconds: float) -> Face:
        config = self.config
        space = self.analyzer.model_pack.space
        state = self._states.get(track) or _TrackState(0, config)
        last_face = state.last_face
        is_recent = seconds - state.last_face_seconds < config.max_embedding_age_seconds
        if is_recent and state.current_face and state.current_face.mesh is mesh:
            return state.annotate_face(state.current_face, seconds)  # the tracker saw no change
        crop = FaceCrop.from_image(image, mesh)
        if last_face and is_recent:
            unchanged_face = last_face.with_position(mesh, crop, config.max_size_change)
            if unchanged_face:
                return state.annotate_face(unchanged_face, seconds)

        are_attributes_due = seconds - state.attributes_seconds >= config.attribute_interval_seconds
        with_attributes = self.analyzer.with_attributes and are_attributes_due
        analyzer = replace(self.analyzer, with_attributes=with_attributes)
        (face,) = analyzer.analyze_detections([(image.shape, mesh, crop)], state.attributes)
        if last_face and config.carry_defects:
            face = face.with_defect_of(last_face)
        llr = math.inf
        reference = state.last_clear_face
        if config.verify_identity and reference and not face.quality.identification_issue:
            llr = float(space.compute_llrs(face.node, reference.node)[0, 0])
        if not last_face or llr < 0:
            state = _TrackState(next(self._track_ids), config)
        elif llr < space.config.high_confidence_llr:  # the id stays, but the history is reset
            state = _TrackState(state.track_id, config)
        state.record_face(face, seconds, with_attributes)
        self._states[track] = state
        return state.annotate_face(face, seconds)


def track_video(
    path: Path, analyzer: FaceAnalyzer, config: TrackerConfig
) -> Iterator[tuple[Frame, dict[Track, Mesh]]]:
    """Yield the frames at `path` with their meshes, decoded and tracked on a background thread."""

    def iter_frames() -> Generator[tuple[Frame, dict[Track, Mesh]]]:
        tracker = Tracker(analyzer.detectors.get(), config)
        for frame in read_stream(path):
            yield frame, tracker.update(frame.image, frame.seconds)

    return prefetch(iter_frames())
