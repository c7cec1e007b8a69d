"""The sources that an enrollment or a comparison skipped."""

from enum import Enum, auto
from typing import NamedTuple


class SkipCause(Enum):
    """Why a source was skipped."""

    UNREADABLE = auto()
    UNUSABLE = auto()  # it contains no face or speech of sufficient quality
    AMBIGUOUS = auto()  # its face or speech cannot be attributed to one person
    OTHER_PERSON = auto()  # enrolled or not


class SkippedSource(NamedTuple):
    """A source that was skipped. `reason` is text for the user; code reads `cause`."""

    source: str
    reason: str  # for an unreadable source, the error's message, which names the source
    cause: SkipCause = SkipCause.UNUSABLE

    def __str__(self) -> str:
        return self.reason if self.is_unreadable else f"{self.source}: {self.reason}"

    @property
    def is_unreadable(self) -> bool:
        """Whether reading the source failed."""
        return self.cause is SkipCause.UNREADABLE

    @classmethod
    def from_error(cls, source: str, error: Exception) -> SkippedSource:
        """Return the entry for a `source` whose reading raised `error`."""
        return cls(source, str(error), SkipCause.UNREADABLE)

    @classmethod
    def from_other_person(cls, source: str, action: str = "enroll") -> SkippedSource:
        """Return the entry for a `source` of another person. `action` is the verb in the remedy."""
        reason = f"it seems to be someone else; if it is not, {action} it on its own"
        return cls(source, reason, SkipCause.OTHER_PERSON)
