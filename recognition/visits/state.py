"""The evidence that one visit has accumulated: its faces, its votes and its identity."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from datetime import datetime

from recognition.config import VisitConfig
from recognition.engines.similarity import ACCEPT_LLR, EmbeddingSpace, Nodes
from recognition.events import EventKind, Visit, VisitEvent
from recognition.faces.geometry import Box
from recognition.gallery.matching import compute_match_log_odds
from recognition.results import FaceLabel, FaceResult, Status
from recognition.visits.samples import select_diverse_faces

MIN_FRAME_COUNT = 2  # for an arrival or a name: a single frame decides nothing


@dataclass(slots=True, eq=False)
class VisitState:
    """A visit. It is tentative, and produces no event, until it has an `id`."""

    config: VisitConfig
    space: EmbeddingSpace
    start_time: datetime
    start_seconds: float
    last_seconds: float
    start_box: Box
    last_face: FaceResult
    is_visible: bool = True  # in the latest frame
    id: int | None = None
    visitor: int | None = None  # is retained with a name, in case an edit revokes that
    best_face: FaceResult | None = None  # the highest-scoring face with the visit's name
    name: str | None = None  # follows a renaming, unlike that of `best_face`
    samples: tuple[FaceResult, ...] = ()  # diverse faces among the confident matches
    _reference_face: FaceResult | None = None  # the latest confident match
    _cached_template: tuple[list[Nodes], Nodes] | None = None  # of the nodes in the list
    _first_clear_seconds: float = math.inf
    _sample_seconds: float = -math.inf
    _votes: deque[tuple[float, FaceResult]] = field(default_factory=deque)  # recent clear faces
    _held_face: FaceResult | None = None  # the last face whose own result agreed with the visit
    _held_seconds: float = -math.inf

    @property
    def person(self) -> str | None:
        """The id of the identified person, or None."""
        return self.best_face.person if self.best_face else None

    def set_identity(self, named_face: FaceResult | None) -> None:
        """Make this the visit of the person whom `named_face` names, or with None of nobody."""
        self.best_face = named_face
        self.name = named_face.name if named_face else None

    def has_lasted(self, min_seconds: float) -> bool:
        """Return whether at least `min_seconds` have passed since the first of two clear faces."""
        duration_seconds = self.last_seconds - self._first_clear_seconds
        return len(self._votes) >= MIN_FRAME_COUNT and duration_seconds >= min_seconds

    def compute_margin(self, face: FaceResult) -> float:
        """Return the log-odds that `face` continues this visit, less those that a name requires.

        The track is no evidence, since it also follows whoever takes the position. Only an unclear
        face, whose embedding is unreliable, is matched by its track.
        """
        if face.person and face.person == self.person:
            return math.inf
        if face.status == Status.UNCLEAR or not self._reference_face:
            return math.inf if face.track == self.last_face.track else -math.inf
        return self._compute_llr(face) - ACCEPT_LLR

    def add_face(self, face: FaceResult, seconds: float) -> None:
        """Continue the visit with `face`, from the frame at `seconds`."""
        face = replace(face, track_samples=())  # or it would keep the track's crops alive
        self.last_face = face
        self.last_seconds = seconds
        if face.status == Status.UNCLEAR:
            return
        self._first_clear_seconds = min(self._first_clear_seconds, seconds)
        # Only a confident match vouches for later faces, so one false accept cannot take over.
        if self._compute_llr(face) > self.space.config.high_confidence_llr:
            self._reference_face = face
            self._add_sample(face, seconds)
        self._votes.append((seconds, face))
        window_start = seconds - self.config.vote_window_seconds
        while len(self._votes) > MIN_FRAME_COUNT and self._votes[0][0] < window_start:
            self._votes.popleft()
        if self.best_face and face.person == self.person:
            self.best_face = max(self.best_face, face, key=_get_score)

    def find_majority_face(self) -> FaceResult | None:
        """Return the best face of the person whom most recent clear frames name, or None."""
        faces = [face for _, face in self._votes]
        counts = Counter(face.person for face in faces if face.person)
        for person, count in counts.items():
            if count >= MIN_FRAME_COUNT and 2 * count > len(faces):
                return max((face for face in faces if face.person == person), key=_get_score)
        return None

    def discard_results(self) -> None:
        """Discard the votes and the held label, which an edit of the gallery has outdated."""
        self._votes.clear()
        self._held_face = None

    def update_label(self, face: FaceResult) -> FaceLabel:
        """Return the label for `face`, which `add_face` has just received.

        A face without a name of its own holds the last label for `hold_seconds`, if it matches the
        face that had that label.
        """
        if self.id is None or face.person not in (None, self.person):
            return FaceLabel(face)
        visitor = None if self.person else self.visitor
        if face.status != Status.UNCLEAR and face.person == self.person:
            self._held_face = self.last_face
            self._held_seconds = self.last_seconds
            return FaceLabel(face, visitor)
        held_face = self._held_face
        if (
            held_face
            and held_face.person == self.person
            and self.last_seconds - self._held_seconds <= self.config.hold_seconds
            and self._compare(face, held_face) > ACCEPT_LLR
        ):
            return FaceLabel(held_face, visitor)
        return FaceLabel(face)

    def to_visit(self) -> Visit:
        """Return a snapshot of a visit that has arrived."""
        assert self.id is not None
        candidate = self.best_face.named_candidate if self.best_face else None
        return Visit(
            id=self.id,
            person=self.person,
            name=self.name,
            probability=candidate.probability if candidate else None,
            visitor=None if candidate else self.visitor,
            start_time=self.start_time,
            start_seconds=self.start_seconds,
            duration_seconds=self.last_seconds - self.start_seconds,
            track=self.last_face.track if self.is_visible else None,
        )

    def create_event(self, kind: EventKind) -> VisitEvent:
        """Return an event of `kind` with the visit's current identity."""
        visit = self.to_visit()
        is_arrival = kind is EventKind.ARRIVAL
        seconds = self.start_seconds if is_arrival else self.last_seconds
        return VisitEvent(
            kind=kind,
            visit=visit.id,
            person=visit.person,
            name=visit.name,
            probability=visit.probability,
            visitor=self.visitor if kind is EventKind.IDENTIFICATION else visit.visitor,
            seconds=seconds,
            duration_seconds=seconds - self.start_seconds,
            box=self.start_box if is_arrival else self.last_face.box,
        )

    def _add_sample(self, face: FaceResult, seconds: float) -> None:
        if (
            seconds - self._sample_seconds >= self.config.sample_interval_seconds
            and face.quality.can_propagate_label
            and not any(sample.node is face.node for sample in self.samples)
        ):
            self._sample_seconds = seconds
            self.samples = select_diverse_faces([*self.samples, face], self.config.max_samples)

    def _compute_llr(self, face: FaceResult) -> float:
        """Return the LLR of `face` against the visit's faces. The first face matches trivially."""
        if not self._reference_face or face.node is self._reference_face.node:  # or is unchanged
            return math.inf
        llr = self._compare(face, self._reference_face)
        if llr > self.space.config.high_confidence_llr:  # most frames: no template is needed
            return llr
        nodes = [reference.node for reference in (*self.samples, self._reference_face)]
        references = Nodes.join(nodes)
        if not self._cached_template or self._cached_template[0] != nodes:
            self._cached_template = (nodes, self.space.create_template(references))
        template = self._cached_template[1]
        return float(compute_match_log_odds(face.node, references, self.space, template)[0])

    def _compare(self, face: FaceResult, reference: FaceResult) -> float:
        return float(self.space.compute_llrs(face.node, reference.node)[0, 0])


def _get_score(face: FaceResult) -> float:
    return face.candidates[0].score
