"""The recognizer's result types. Their arrays are never modified after construction."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from recognition.analysis import Face
from recognition.arrays import Image
from recognition.events import VisitEvent, format_identity
from recognition.formatting import format_percent
from recognition.fusion.decision import InferenceResult, WithheldReason
from recognition.people import Cues
from recognition.urls import parse_source, redact_urls

MAX_CANDIDATES = 5  # in a decision: enough to show a close call, and few enough to plot


class Status(StrEnum):
    """The outcome of a decision. Each member equals its value in the JSON."""

    KNOWN = "known"
    UNKNOWN = "unknown"
    UNCLEAR = "unclear"  # the face or the speech has a quality issue


@dataclass(frozen=True, slots=True)
class Candidate:
    """An enrolled person as a hypothesis for a face or a voice."""

    person: str  # id
    name: str
    probability: float
    score: float  # log-odds against unknown: the sum of the contributions
    contributions: Mapping[str, float]  # of "prior", "face" and each other cue that was measured


@dataclass(frozen=True, eq=False)
class Decision:
    """The identification of a face, a voice or both together."""

    status: Status
    name: str | None  # only if known
    unknown: float  # the posterior probability of a person who is not enrolled
    candidates: tuple[Candidate, ...]  # the best `MAX_CANDIDATES`, for any status
    reason: str | None  # why it is unclear: a `QualityIssue` or a `SpeechIssue`
    belief: InferenceResult  # the full posterior and its evidence
    disagreement: str | None  # a message, if the face contradicts the best match of the voice

    @property
    def person(self) -> str | None:
        """The id of the identified person, or None."""
        return self.belief.person

    @property
    def named_candidate(self) -> Candidate | None:
        """The candidate of the identified person, or None."""
        matches = (candidate for candidate in self.candidates if candidate.person == self.person)
        return next(matches, None)

    @property
    def withheld(self) -> tuple[WithheldReason, ...]:
        """The conditions that kept the best candidate from being named, the most basic first."""
        return self.belief.withheld

    @property
    def cues(self) -> Cues:
        """The measured cues other than face and voice."""
        return self.belief.evidence.cues

    @property
    def face_scores(self) -> Mapping[str, float]:
        """The graph's log likelihood ratios, by person id."""
        return self.belief.evidence.face_scores

    @property
    def voice_scores(self) -> Mapping[str, float]:
        """The voice's log likelihood ratios, by person id; empty without speech."""
        return self.belief.evidence.voice_scores

    @property
    def caption(self) -> str:
        """The short label to display beside the face."""
        if candidate := self.named_candidate:
            return f"{candidate.name} {format_percent(candidate.probability)}"
        return f"unclear: {self.reason}" if self.reason else "unknown"

    def to_json(self) -> dict[str, Any]:
        """Return the object that `minuteface identify --json` prints."""
        return {
            "status": self.status.value,
            "name": self.name,
            **({"reason": str(self.reason)} if self.reason else {}),
            **({"disagreement": self.disagreement} if self.disagreement else {}),
            **({"withheld": [reason.value for reason in self.withheld]} if self.withheld else {}),
            "unknown": self.unknown,
            "candidates": [
                {
                    "name": candidate.name,
                    "probability": candidate.probability,
                    "score": candidate.score,
                    "contributions": dict(candidate.contributions),
                }
                for candidate in self.candidates
            ],
            "cues": self.cues.get_measured_values(),
        }


@dataclass(frozen=True, eq=False)
class FaceResult(Decision, Face):
    """An analyzed face with its decision. It is accepted wherever a `Face` is."""

    @classmethod
    def from_decision(cls, face: Face, decision: Decision) -> Self:
        """Combine `face` and `decision`, replacing any earlier decision of `face`."""
        return cls(**vars(face) | vars(decision))

    def to_json(self) -> dict[str, Any]:
        """Return the object that `minuteface identify --json` prints."""
        return {"box": list(self.box), "track": self.track, **super().to_json()}


@dataclass(frozen=True, slots=True, eq=False)
class FaceLabel:
    """What to display beside a face. Unlike its decision, it is steady through a weak frame."""

    face: FaceResult  # whose decision is displayed: the face itself, or one from an earlier frame
    visitor: int | None = None

    @property
    def caption(self) -> str:
        """The text to display, such as "Ada 97%" or "Visitor 3"."""
        return self.face.caption if self.visitor is None else format_identity(None, self.visitor)


@dataclass(frozen=True, slots=True, eq=False)
class FrameResult:
    """The identified faces of one photo or frame."""

    image: Image  # (H, W, 3) RGB; the faces' boxes are in its coordinates
    faces: tuple[FaceResult, ...]  # largest first; may be empty
    seconds: float  # the timestamp in the stream; 0 for a photo
    generation: int  # of the gallery; a result from an earlier one is out of date
    timings: Mapping[str, float] = field(default_factory=dict)  # seconds per step
    events: tuple[VisitEvent, ...] = ()  # since the previous result; none for a photo
    labels: Mapping[int, FaceLabel] = field(default_factory=dict)  # by track; none for a photo

    def get_label(self, face: FaceResult) -> FaceLabel:
        """Return the label to display for `face`, which is one of `faces`."""
        return self.labels.get(face.track) or FaceLabel(face)


@dataclass(frozen=True, slots=True)
class FileResult:
    """The result for one file of many, or for one frame of it."""

    source: Path | str  # a string only for a network stream: its URL without credentials
    frame: int = 0
    faces: tuple[FaceResult, ...] | None = None  # None for an audio file
    voice: Decision | None = None  # on a video's last frame, that of its whole soundtrack
    fused: Decision | None = None  # a photo and its audio file together
    error: str | None = None
    seconds: float | None = None  # the timestamp in the stream; None for a photo
    image: Image | None = None  # only for a frame of a stream; a photo is read from `source`
    events: tuple[VisitEvent, ...] = ()  # only for a frame of a stream

    @classmethod
    def from_frame_result(cls, result: FrameResult, source: str | Path, frame: int) -> Self:
        """Wrap the `result` for the frame with index `frame` in the stream `source`."""
        return cls(
            source=parse_source(source),
            frame=frame,
            faces=result.faces,
            seconds=result.seconds,
            image=result.image,
            events=result.events,
        )

    def to_json(self) -> dict[str, Any]:
        """Return one output line of `minuteface identify --json`."""
        line: dict[str, Any] = {"source": redact_urls(str(self.source)), "frame": self.frame}
        if self.seconds is not None:
            line["seconds"] = self.seconds
        if self.faces is not None or not self.voice:
            line["faces"] = [face.to_json() for face in self.faces or ()]
        for key, decision in (("voice", self.voice), ("fused", self.fused)):
            if decision:
                line[key] = Decision.to_json(decision)
        if self.error:
            line["error"] = self.error
        return line
