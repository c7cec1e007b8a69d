"""The visits of all streams of one recognizer, which share visitors, visit ids and the log."""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from recognition.config import VisitConfig
from recognition.errors import InputError
from recognition.events import Visit, VisitEvent
from recognition.gallery.gallery import Gallery
from recognition.gallery.identification import CueSource
from recognition.gallery.store import Store
from recognition.parallel import limit_blas_threads
from recognition.people import Cues
from recognition.results import FaceResult, FrameResult
from recognition.visits.log import VisitLogWriter
from recognition.visits.tracker import VisitTracker
from recognition.visits.visitors import VisitorRegistry


class VisitMonitor:
    """Adds events and labels to frame results. Events between frames join the next result."""

    def __init__(self, store: Store, config: VisitConfig) -> None:
        self.visitors = VisitorRegistry(config)
        self._visit_ids = itertools.count(1)
        self._log = VisitLogWriter(store)
        self._trackers: dict[Hashable, VisitTracker] = {}  # by stream
        self._events: list[VisitEvent] = []
        self._gallery: Gallery | None = None

    def set_gallery(self, gallery: Gallery) -> None:
        """Follow an edit. A new model pack ends all visits, and outdates the visitors."""
        previous = self._gallery
        self._gallery = gallery
        self._log.is_enabled = gallery.settings.log_visits
        if previous and previous.model_pack.id != gallery.model_pack.id:
            self.clear()
        for tracker in self._trackers.values():
            tracker.set_gallery(gallery)

    @limit_blas_threads()
    def update(
        self, stream: Hashable, result: FrameResult, cues: CueSource, is_last: bool = False
    ) -> FrameResult:
        """Return the next `result` of `stream` with its events and labels.

        `cues` are the frame's, and may hold its time. `is_last` ends the stream, and so its visits.
        """
        assert self._gallery
        if stream not in self._trackers:
            self._trackers[stream] = VisitTracker(
                self._gallery,
                visit_ids=self._visit_ids,
                visitors=self.visitors,
                log=self._log,
                events=self._events,
            )
        time = cues.time if isinstance(cues, Cues) else None
        labels = self._trackers[stream].update(result.faces, result.seconds, time)
        if is_last:
            self.end_stream(stream)
        return replace(result, events=self.collect_events(), labels=labels)

    def end_stream(self, stream: Hashable) -> None:
        """End the visits of `stream`, if it has any."""
        if tracker := self._trackers.pop(stream, None):
            tracker.end_visits()
            self._log.flush()

    def end_all_streams(self) -> None:
        """End every open visit."""
        for stream in list(self._trackers):
            self.end_stream(stream)

    def clear(self) -> None:
        """End every open visit, and remove all visitors."""
        self.end_all_streams()
        self.visitors.clear()

    def collect_events(self) -> tuple[VisitEvent, ...]:
        """Write the log, and return the events that no result has carried yet."""
        self._log.flush()
        events = tuple(self._events)
        self._events.clear()
        return events

    def list_visits(self) -> list[Visit]:
        """Return the open visits, in the order of arrival."""
        visits = (visit for tracker in self._trackers.values() for visit in tracker.list_visits())
        return sorted(visits, key=lambda visit: visit.id)

    def list_visitor_faces(self, number: int) -> list[FaceResult]:
        """Return the retained faces of the visitor `number`, oldest first; none if unknown."""
        faces = list(self.visitors.get_faces(number))
        for tracker in self._trackers.values():
            for state in tracker.states:
                if state.visitor == number and not state.person:
                    faces += state.samples
        return faces


def mark_last[Item](items: Iterable[Item]) -> Iterator[tuple[Item, bool]]:
    """Yield each of `items` with whether it is the last, also before an `InputError`."""
    pending: list[Item] = []
    try:
        for item in items:
            if pending:
                yield pending.pop(), False
            pending.append(item)
    except InputError:
        if pending:
            yield pending.pop(), True
        raise
    if pending:
        yield pending.pop(), True
