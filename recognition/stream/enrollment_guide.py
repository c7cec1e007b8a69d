"""Guided enrollment: prompts one person through a ring of head directions, and takes snapshots."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from recognition.analysis import Face
from recognition.engines.similarity import EmbeddingSpace
from recognition.errors import NoUsableFaceError
from recognition.faces.detection import find_dominant_face
from recognition.gallery.matching import select_confident_matches
from recognition.gallery.subject_selection import select_key_frames
from recognition.results import FrameResult

PAUSE_TIMEOUT_SECONDS = 20.0  # after a pause this long, the guide finishes with what it has
MAX_DURATION_SECONDS = 15.0  # of usable frames, for a head that keeps moving and reaches no target
_PROMPT_READING_SECONDS = 0.6
# After these timeouts the best candidate is the snapshot, so a motionless head finishes too.
_FRONTAL_TIMEOUT_SECONDS = 2.0
_DIRECTION_TIMEOUT_SECONDS = 1.0
_MIN_PAUSE_SECONDS = 0.5  # brief blur is not a pause, and no frame counts for longer than this
_MAX_FRONTAL_YAW_DEGREES = 10.0
_RING_YAW_DEGREES = 18.0
_RING_PITCH_DEGREES = 10.0
_MIN_HEADING_COSINE = math.cos(math.radians(30))  # just over half the angle between directions
_MIN_PROGRESS_GAIN = 0.25  # of the ring's radius; so much progress restarts the timeout
# Both are distances from the pose of the nearest anchor.
_NEW_POSE_DEGREES = 6.0
_FAR_POSE_DEGREES = 20.0

NO_FACE_MESSAGE = "No face in view"
NO_DOMINANT_FACE_MESSAGE = "Several people are in view. Come closer than the others"
SUBJECT_LEFT_MESSAGE = "Come back into the picture"
DIFFERENT_PERSON_MESSAGE = "This seems to be someone else"
TURNED_TOO_FAR_MESSAGE = "Turn back a little, and move slowly"
FRONTAL_PROMPT = "Look straight at the camera"
# Counterclockwise from the image's right, which is the left of the person facing the camera.
DIRECTION_PROMPTS = (
    "Turn a little to your left",
    "Look up to your left",
    "Lift your chin",
    "Look up to your right",
    "Turn a little to your right",
    "Look down to your right",
    "Lower your chin",
    "Look down to your left",
)


class Direction(NamedTuple):
    """One segment of the ring. `x` and `y` point right and down in the unmirrored image."""

    x: float
    y: float
    progress: float = 0.0  # how far the head has turned in this direction, from 0 to 1
    has_snapshot: bool = False  # also true after a timeout, with `progress` below 1


_RING = tuple(
    Direction(math.cos(angle), -math.sin(angle))
    for angle in (
        math.tau * index / len(DIRECTION_PROMPTS) for index in range(len(DIRECTION_PROMPTS))
    )
)


@dataclass(frozen=True, slots=True)
class GuideState:
    """What to display after a frame."""

    prompt: str
    progress: float  # 0 to 1
    snapshots: tuple[Face, ...]
    refusal: str | None  # why the last frame was not used
    finished: bool
    ring: tuple[Direction, ...] = _RING
    target: Direction | None = None  # where to turn next; None for the frontal pose
    heading: tuple[float, float] = (0.0, 0.0)  # the head's (x, y) direction; the ring's radius is 1
    track: int | None = None  # of the subject
    seconds: float = 0.0  # since the start, excluding pauses
    paused: bool = False


class EnrollmentGuide:
    """Call `feed` with a stream's results until `state.finished`, then enroll `faces()`.

    The guide stores nothing in the gallery. A pause of `timeout_seconds` finishes it early.
    """

    def __init__(
        self, space: EmbeddingSpace, timeout_seconds: float = PAUSE_TIMEOUT_SECONDS
    ) -> None:
        self._subject = _SubjectTracker(space)
        self._ring = _PoseRing()
        self._timeout_seconds = timeout_seconds
        self._accepted_faces: list[Face] = []
        self._refusal_counts: Counter[str] = Counter()
        self._last_frame_seconds: float | None = None
        self._refused_seconds = 0.0  # since the last accepted face
        self.state = GuideState(
            prompt=FRONTAL_PROMPT, progress=0.0, snapshots=(), refusal=None, finished=False
        )

    def feed(self, result: FrameResult, track: int | None = None) -> GuideState:
        """Process the next frame's `result`, and return the new state.

        The subject is the face on `track`, or else the dominant face. It cannot change afterward.
        """
        if self.state.finished:
            return self.state
        ring = self._ring
        previous_seconds = self._last_frame_seconds
        interval = 0.0 if previous_seconds is None else max(result.seconds - previous_seconds, 0)
        self._last_frame_seconds = result.seconds
        active_interval = 0.0 if self.state.paused else interval
        face_or_refusal = self._subject.find_face(result.faces, track, ring.snapshots)
        refusal = None
        if isinstance(face_or_refusal, str):
            refusal = face_or_refusal
            self._refusal_counts[refusal] += 1
            self._refused_seconds += interval
        else:
            self._refused_seconds = 0.0
            self._accepted_faces.append(face_or_refusal)
            ring.update(face_or_refusal, min(active_interval, _MIN_PAUSE_SECONDS))
        is_paused = self._refused_seconds >= _MIN_PAUSE_SECONDS
        is_finished = ring.is_finished or self._refused_seconds >= self._timeout_seconds
        target_index = None if is_finished else ring.target_index
        self.state = GuideState(
            prompt="Done" if is_finished else ring.prompt,
            progress=1.0 if is_finished else ring.progress,
            snapshots=tuple(ring.snapshots),
            refusal=refusal,
            finished=is_finished,
            ring=tuple(ring.directions),
            target=None if target_index is None else ring.directions[target_index],
            heading=ring.heading,
            track=self._subject.track,
            seconds=self.state.seconds + (0.0 if is_paused else active_interval),
            paused=is_paused,
        )
        return self.state

    def faces(self) -> list[Face]:
        """Return the snapshots, and the intermediate poses that link them to one person.

        Raises `NoUsableFaceError`, with the most frequent refusal, if no face was accepted.
        """
        if not self._accepted_faces:
            counts = self._refusal_counts
            cause = counts.most_common(1)[0][0] if counts else NO_FACE_MESSAGE
            raise NoUsableFaceError(f"{cause}. Face the camera, and try again.")
        key_frames = select_key_frames(self._accepted_faces)
        return list(dict.fromkeys(self._ring.snapshots + self._subject.anchors + key_frames))


class _SubjectTracker:
    """Follows one person among the faces in view."""

    def __init__(self, space: EmbeddingSpace) -> None:
        self.track: int | None = None
        # One face per pose. Distant poses are dissimilar, so matches are chained from pose to
        # pose. They are not chained within a pose, or one face could drift into another.
        self.anchors: list[Face] = []
        self._space = space
        self._bystander_tracks: set[int] = set()  # in a frame with the subject, however similar

    def find_face(
        self, faces: Sequence[Face], requested_track: int | None, snapshots: list[Face]
    ) -> Face | str:
        """Return the subject's face if it can be enrolled, or else the refusal message."""
        candidates = [face for face in faces if face.track not in self._bystander_tracks]
        if not candidates:
            return SUBJECT_LEFT_MESSAGE if faces else NO_FACE_MESSAGE
        references = snapshots + self.anchors
        face = next((face for face in candidates if face.track == self.track), None)
        if not references:
            face = face or _select_initial_face(candidates, requested_track)
            if not face:
                return NO_DOMINANT_FACE_MESSAGE
        matches = [
            candidate
            for candidate in ([face] if face else candidates)
            if not references or select_confident_matches(candidate, references, self._space)
        ]
        face = matches[0] if matches else face or candidates[0]
        if matches:
            self.track = face.track
            self._bystander_tracks |= {other.track for other in faces if other is not face}
        if issue := face.quality.enrollment_issue:
            return f"The face is {issue}. {issue.advice}"
        distances = (math.dist(face.mesh.pose[:2], anchor.mesh.pose[:2]) for anchor in self.anchors)
        pose_distance = min(distances, default=math.inf)
        if not matches:
            has_turned_too_far = face.track == self.track and pose_distance > _FAR_POSE_DEGREES
            return TURNED_TOO_FAR_MESSAGE if has_turned_too_far else DIFFERENT_PERSON_MESSAGE
        face = replace(face, track_samples=())
        if pose_distance >= _NEW_POSE_DEGREES:
            self.anchors.append(face)
        return face


def _select_initial_face(faces: Sequence[Face], requested_track: int | None) -> Face | None:
    """Return the face on `requested_track`, or else the dominant face, if there is one."""
    dominant_mesh = find_dominant_face([face.mesh for face in faces], faces[0].image_shape)
    requested_face = next((face for face in faces if face.track == requested_track), None)
    return requested_face or next((face for face in faces if face.mesh is dominant_mesh), None)


class _PoseRing:
    """Takes a frontal snapshot, then one in each direction, in the order that the head moves."""

    def __init__(self) -> None:
        self.snapshots: list[Face] = []
        self.directions = list(_RING)
        self.target_index: int | None = None  # the prompted direction; None for the frontal pose
        self.heading = (0.0, 0.0)
        self._candidates: list[Face] = []  # the faces since the last snapshot
        self._elapsed_seconds = 0.0
        self._waited_seconds = 0.0  # toward the timeout of the current prompt
        self._progress_at_restart = 0.0  # summed over the directions, when that timeout restarted

    @property
    def prompt(self) -> str:
        return FRONTAL_PROMPT if self.target_index is None else DIRECTION_PROMPTS[self.target_index]

    @property
    def progress(self) -> float:
        snapshot_fraction = len(self.snapshots) / (len(_RING) + 1)
        return max(snapshot_fraction, self._elapsed_seconds / MAX_DURATION_SECONDS)

    @property
    def is_finished(self) -> bool:
        return self.progress >= 1

    def update(self, face: Face, interval_seconds: float) -> None:
        self._elapsed_seconds += interval_seconds
        self._waited_seconds += interval_seconds
        self._candidates.append(face)
        if self.target_index is None:
            self._update_frontal(face)
        else:
            self._update_directions(face, self.target_index)

    def _update_frontal(self, face: Face) -> None:
        has_read_prompt = self._waited_seconds >= _PROMPT_READING_SECONDS
        is_frontal = has_read_prompt and abs(face.mesh.pose.yaw) <= _MAX_FRONTAL_YAW_DEGREES
        if is_frontal or self._waited_seconds >= _FRONTAL_TIMEOUT_SECONDS:
            best = min(self._candidates, key=lambda candidate: abs(candidate.mesh.pose.yaw))
            self.snapshots.append(face if is_frontal else best)
            self.target_index = 0
            self._candidates = []
            self._waited_seconds = -_PROMPT_READING_SECONDS

    def _update_directions(self, face: Face, target_index: int) -> None:
        self.heading = self._compute_heading(face)
        projections = [self._project_heading(face, direction) for direction in _RING]
        min_projection = _MIN_HEADING_COSINE * math.hypot(*self.heading)
        for index, projection in enumerate(projections):
            direction = self.directions[index]
            if projection > direction.progress and projection >= min_projection:
                self.directions[index] = direction._replace(progress=min(projection, 1.0))
        total_progress = sum(direction.progress for direction in self.directions)
        if total_progress - self._progress_at_restart >= _MIN_PROGRESS_GAIN:
            self._progress_at_restart = total_progress
            self._waited_seconds = min(self._waited_seconds, 0.0)
        reached = [index for index in self._list_pending() if self.directions[index].progress == 1]
        if reached:
            self._take_snapshot(max(reached, key=projections.__getitem__), face)
        elif self._waited_seconds >= _DIRECTION_TIMEOUT_SECONDS:
            target = _RING[target_index]
            best = max(self._candidates, key=lambda other: self._project_heading(other, target))
            self._take_snapshot(target_index, best)

    def _take_snapshot(self, index: int, face: Face) -> None:
        self.snapshots.append(face)
        self.directions[index] = self.directions[index]._replace(has_snapshot=True)
        self._candidates = []
        self._waited_seconds = 0.0

        def compute_distance(pending_index: int) -> float:
            # A tie goes to the counterclockwise direction, so that the head traces a circle.
            step_count = (pending_index - index) % len(_RING)
            return min(step_count, len(_RING) - step_count + 0.5)

        self.target_index = min(self._list_pending(), key=compute_distance, default=index)

    def _list_pending(self) -> list[int]:
        """Return the indices of the directions that have no snapshot."""
        return [
            index for index, direction in enumerate(self.directions) if not direction.has_snapshot
        ]

    def _compute_heading(self, face: Face) -> tuple[float, float]:
        """Return the pose of `face` relative to the frontal snapshot, in units of ring radius."""
        pose = face.mesh.pose
        frontal_pose = self.snapshots[0].mesh.pose
        x = (pose.yaw - frontal_pose.yaw) / _RING_YAW_DEGREES
        y = (pose.pitch - frontal_pose.pitch) / _RING_PITCH_DEGREES
        return x, y

    def _project_heading(self, face: Face, direction: Direction) -> float:
        x, y = self._compute_heading(face)
        return x * direction.x + y * direction.y
