"""Grouping the identified faces of one stream into visits."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from recognition.config import VisitConfig
from recognition.events import EventKind, Visit, VisitEvent
from recognition.faces.detection import has_overlap
from recognition.gallery.gallery import Gallery
from recognition.gallery.identification import create_evidence, identify_frame
from recognition.results import FaceLabel, FaceResult
from recognition.visits.log import VisitLogWriter
from recognition.visits.state import VisitState
from recognition.visits.visitors import VisitorRegistry

_MIN_RETAINED_PROBABILITY = 0.5  # of a visit's name after an edit: likelier than not


class VisitTracker:
    """The visits of one stream. A visit follows a person across tracks."""

    def __init__(
        self,
        gallery: Gallery,
        *,
        visit_ids: Iterator[int],
        visitors: VisitorRegistry,
        log: VisitLogWriter,
        events: list[VisitEvent],
    ) -> None:
        """The keyword arguments are shared by all streams. New events are appended to `events`."""
        self.states: list[VisitState] = []  # oldest first
        self._gallery = gallery
        self._config: VisitConfig = gallery.config.visits
        self._visit_ids = visit_ids
        self._visitors = visitors
        self._log = log
        self._events = events
        self._time_reference: tuple[datetime, float] | None = None  # a time cue and its seconds

    def list_visits(self) -> list[Visit]:
        """Return the visits that have arrived and not departed."""
        return [state.to_visit() for state in self.states if state.id is not None]

    def update(
        self, faces: Sequence[FaceResult], seconds: float, time: datetime | None
    ) -> dict[int, FaceLabel]:
        """Advance by the `faces` of the frame at `seconds`, and return their labels by track.

        `time` is the frame's time cue, if it has one.
        """
        if time and (not self._time_reference or self._time_reference[0] != time):
            self._time_reference = (time, seconds)
        self._end_expired_visits(seconds)
        state_by_face = self._assign_faces(faces)
        for state in self.states:
            state.is_visible = state in state_by_face.values()
        self._end_expired_visits(seconds)
        for face in faces:
            if face not in state_by_face:
                state_by_face[face] = self._create_state(face, seconds)
            state_by_face[face].add_face(face, seconds)
        for state in state_by_face.values():
            self._advance_visit(state)
        return {face.track: state_by_face[face].update_label(face) for face in faces}

    def set_gallery(self, gallery: Gallery) -> None:
        """Check each visit's identity against the edited `gallery`, which has the same model pack.

        A visit loses a name that was deleted, undone or rejected, and gains a new enrollment's.
        """
        self._gallery = gallery
        for state in list(self.states):
            state.discard_results()
            face = state.best_face or next(reversed(state.samples), None)
            if state.id is None or face is None:
                continue
            evidence = create_evidence(face, gallery.score_faces([face.node])[0], face.cues)
            (face,) = identify_frame([face], [evidence], gallery)
            if state.person and not any(
                candidate.person == state.person
                and candidate.probability > _MIN_RETAINED_PROBABILITY
                for candidate in face.candidates
            ):
                state.set_identity(None)
                if not state.is_visible:  # a deleted person must not remain as a visitor
                    state.samples = ()
            if state.person:
                state.name = gallery.get_name(state.person)
            elif not (face.person and self._identify_visit(state, face)):
                self._assign_visitor(state)
            self._log.add(state.to_visit())

    def end_visits(self) -> None:
        """End every visit, as at the end of the stream."""
        for state in list(self.states):
            self._end_visit(state)

    def _end_expired_visits(self, seconds: float) -> None:
        config = self._config
        for state in list(self.states):
            timeout = config.max_pause_seconds if state.is_visible else config.departure_seconds
            if not 0 <= seconds - state.last_seconds <= timeout:
                self._end_visit(state)

    def _assign_faces(self, faces: Sequence[FaceResult]) -> dict[FaceResult, VisitState]:
        """Match `faces` to visits one to one, greedily.

        Visits that have arrived go first, so that a face returns to its visit after a weak frame
        has started a tentative one. Within each group, a face's own track goes first.
        """
        state_by_face: dict[FaceResult, VisitState] = {}
        for has_arrived in (True, False):
            for is_same_track in (True, False):
                pairs = [
                    (state.compute_margin(face), face, state)
                    for state in self.states
                    if (state.id is not None) == has_arrived and state not in state_by_face.values()
                    for face in faces
                    if (face.track == state.last_face.track) == is_same_track
                    and face not in state_by_face
                ]
                for margin, face, state in sorted(pairs, key=lambda pair: -pair[0]):
                    if margin > 0 and state not in state_by_face.values():
                        state_by_face.setdefault(face, state)
        return state_by_face

    def _create_state(self, face: FaceResult, seconds: float) -> VisitState:
        time, time_seconds = self._time_reference or (datetime.now(), seconds)
        state = VisitState(
            config=self._config,
            space=self._gallery.model_pack.space,
            start_time=time + timedelta(seconds=seconds - time_seconds),
            start_seconds=seconds,
            last_seconds=seconds,
            start_box=face.box,
            last_face=face,
        )
        self.states.append(state)
        return state

    def _advance_visit(self, state: VisitState) -> None:
        """Emit the events that are due for the visible `state`."""
        config = self._config
        named_face = state.find_majority_face() if state.has_lasted(config.min_seconds) else None
        if state.id is None:
            if named_face or state.has_lasted(config.unknown_arrival_seconds):
                self._end_displaced_visits(state, include_arrived=True)
                self._start_visit(state, named_face)
            return
        self._end_displaced_visits(state, include_arrived=False)
        if named_face and not state.person:
            self._identify_visit(state, named_face)
        elif named_face and named_face.person != state.person:  # a look-alike has taken over
            self._end_visit(state)
            return
        self._log.add_if_due(state.to_visit())

    def _end_displaced_visits(self, state: VisitState, include_arrived: bool) -> None:
        """End the visits whose last position the face of `state` now occupies."""
        for other in list(self.states):
            if other.is_visible or (other.id is not None and not include_arrived):
                continue
            if has_overlap(other.last_face.mesh.region, [state.last_face.mesh]):
                if other.id is None:  # a few weak frames of the person who is there now
                    self.states.remove(other)
                else:
                    self._end_visit(other)

    def _start_visit(self, state: VisitState, named_face: FaceResult | None) -> None:
        state.id = next(self._visit_ids)
        if not (named_face and self._claim_name(state, named_face)):
            self._assign_visitor(state)
        self._emit_event(state, EventKind.ARRIVAL)

    def _identify_visit(self, state: VisitState, named_face: FaceResult) -> bool:
        is_claimed = self._claim_name(state, named_face)
        if is_claimed:
            self._emit_event(state, EventKind.IDENTIFICATION)
        return is_claimed

    def _claim_name(self, state: VisitState, named_face: FaceResult) -> bool:
        """Give `state` the name of `named_face`, unless another visible visit has it."""
        for other in list(self.states):
            if other.person == named_face.person:
                if other.is_visible:
                    return False
                self._end_visit(other)
        state.set_identity(named_face)
        if state.visitor is not None:
            self._visitors.remove(state.visitor)
        return True

    def _assign_visitor(self, state: VisitState) -> None:
        if state.visitor is not None:
            return
        numbers_in_view = {other.visitor for other in self.states if other.is_visible}
        number = self._visitors.assign_number(state.samples, state.space, numbers_in_view)
        for other in list(self.states):
            if other.visitor == number:
                self._end_visit(other)
        state.visitor = number

    def _end_visit(self, state: VisitState) -> None:
        if state not in self.states:
            return
        self.states.remove(state)
        if state.id is None:
            if not state.has_lasted(self._config.min_seconds):
                return
            self._start_visit(state, state.find_majority_face())
        if state.visitor is not None and not state.person:
            self._visitors.add_faces(state.visitor, state.samples, state.space)
        self._emit_event(state, EventKind.DEPARTURE)

    def _emit_event(self, state: VisitState, kind: EventKind) -> None:
        self._events.append(state.create_event(kind))
        self._log.add(state.to_visit(), has_ended=kind is EventKind.DEPARTURE)
