"""The values that describe visits: an open visit, and the events of its life cycle."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any


class EventKind(StrEnum):
    """The kind of a `VisitEvent`. Each member equals its value in the JSON."""

    ARRIVAL = "arrival"
    IDENTIFICATION = "identification"  # a visit without a name received one
    DEPARTURE = "departure"


def format_identity(name: str | None, visitor: int | None) -> str:
    """Return `name` or, if it is None, a label such as "Visitor 3"."""
    return name or f"Visitor {visitor}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Visit:
    """One person's uninterrupted presence in a stream, up to the frame that last showed them."""

    id: int  # counts from 1 for each recognizer
    person: str | None  # the id of the enrolled person
    name: str | None
    probability: float | None  # the highest posterior of `name` in any frame
    visitor: int | None  # the number of an unknown person; None if there is a `name`
    start_time: datetime  # the time cue of the first frame, or else the system clock
    start_seconds: float  # in stream time
    duration_seconds: float
    track: int | None  # of the face in the latest frame; None while it is out of view

    @property
    def caption(self) -> str:
        """The name, or a label such as "Visitor 3"."""
        return format_identity(self.name, self.visitor)


@dataclass(frozen=True, slots=True, kw_only=True)
class VisitEvent:
    """An arrival, an identification or a departure."""

    kind: EventKind
    visit: int  # `Visit.id`
    person: str | None
    name: str | None
    probability: float | None
    visitor: int | None  # in an identification, the number that the person had until then
    # In stream time: the visit's first frame, the frame that identified it, or its last frame.
    seconds: float
    duration_seconds: float  # from the visit's first frame to `seconds`
    box: tuple[int, int, int, int]  # of the face at `seconds`: left, top, right and bottom

    @property
    def caption(self) -> str:
        """The name, or a label such as "Visitor 3"."""
        return format_identity(self.name, self.visitor)

    def to_json(self) -> dict[str, Any]:
        """Return a line of `minuteface identify --events --json`, without its `source`."""
        line: dict[str, Any] = {"event": self.kind.value, "visit": self.visit, "name": self.name}
        if self.visitor is not None:
            line["visitor"] = self.visitor
        line["probability"] = self.probability
        line["seconds"] = round(self.seconds, 3)
        if self.kind is EventKind.DEPARTURE:
            line["duration_seconds"] = round(self.duration_seconds, 3)
        return line
