"""Who the faces of a timeline really are, and the errors that follow from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self


class Identity(NamedTuple):
    """Who a face is, by a label or by a decision."""

    name: str | None  # None for a person who is not enrolled
    person_id: str | None = None

    def matches(self, other: Identity) -> bool:
        """Return whether both are one person. An id survives a rename, and a name an import."""
        return self.name == other.name or bool(self.person_id and self.person_id == other.person_id)

    @property
    def text(self) -> str:
        """The name, or a placeholder for a person who is not enrolled."""
        return self.name or "(a stranger)"


UNKNOWN_IDENTITY = Identity(None)

type TrackKey = tuple[int, int]  # the scene index and the track
type GroundTruth = Mapping[TrackKey, Identity]


class ErrorKind(StrEnum):
    """How a decision differs from the ground truth. The values are in the CSV."""

    FALSE_REJECT = "miss"
    FALSE_ACCEPT = "false name"


def classify_error(decision: Identity, label: Identity | None) -> ErrorKind | None:
    """Return the error in `decision`, or None if it is correct or there is no `label`."""
    if label is None or decision.matches(label):
        return None
    return ErrorKind.FALSE_ACCEPT if decision.name else ErrorKind.FALSE_REJECT


@dataclass(slots=True)
class DecisionRun:
    """Consecutive frames in which one track got the same decision."""

    key: TrackKey
    decision: Identity
    start_index: int
    frame_count: int = 0


def list_decision_runs(
    frames: Iterable[Mapping[TrackKey, Identity]], start_index: int = 0
) -> list[DecisionRun]:
    """Run-length encode the decisions of `frames`, the first of which has `start_index`."""
    runs = []
    open_runs: dict[TrackKey, DecisionRun] = {}
    for index, decisions in enumerate(frames, start_index):
        previous_runs = open_runs
        open_runs = {}
        for key, decision in decisions.items():
            run = previous_runs.get(key)
            if run is None or run.decision != decision:
                run = DecisionRun(key, decision, index)
                runs.append(run)
            run.frame_count += 1
            open_runs[key] = run
    return runs


@dataclass(frozen=True, slots=True)
class ErrorCounts:
    """The errors among the labeled faces. A face counts once for each frame that it is in."""

    face_count: int = 0
    genuine_count: int = 0  # faces that are labeled with a name
    false_reject_count: int = 0
    false_accept_count: int = 0

    @classmethod
    def from_runs(cls, runs: Iterable[DecisionRun], ground_truth: GroundTruth) -> Self:
        """Count the errors in those of `runs` that `ground_truth` labels."""
        face_count = 0
        genuine_count = 0
        count_by_kind = dict.fromkeys(ErrorKind, 0)
        for run in runs:
            if label := ground_truth.get(run.key):
                face_count += run.frame_count
                genuine_count += run.frame_count if label.name else 0
                if kind := classify_error(run.decision, label):
                    count_by_kind[kind] += run.frame_count
        return cls(
            face_count=face_count,
            genuine_count=genuine_count,
            false_reject_count=count_by_kind[ErrorKind.FALSE_REJECT],
            false_accept_count=count_by_kind[ErrorKind.FALSE_ACCEPT],
        )

    def __add__(self, other: ErrorCounts) -> ErrorCounts:
        return ErrorCounts(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    @property
    def false_reject_rate(self) -> float:
        """The fraction of the genuine faces that got no name."""
        return self.false_reject_count / max(self.genuine_count, 1)

    @property
    def false_accept_rate(self) -> float:
        """The fraction of all labeled faces that got a wrong name."""
        return self.false_accept_count / max(self.face_count, 1)

    def format_rates(self) -> tuple[str, str]:
        """Return the false rejects and the false accepts as text."""
        return (
            _format_rate(self.false_reject_count, self.genuine_count),
            _format_rate(self.false_accept_count, self.face_count),
        )

    def to_json(self) -> dict[str, int]:
        """Return the counts under the keys of `evaluate recording --json` and of a sweep's CSV."""
        return {
            "faces": self.face_count,
            "known_faces": self.genuine_count,
            "misses": self.false_reject_count,
            "false_names": self.false_accept_count,
        }


def _format_rate(error_count: int, total_count: int) -> str:
    if not total_count:
        return "–"
    return f"{error_count} of {total_count} ({error_count / total_count:.0%})"
