"""Verification of two clips or photos by their key frames (Xiang and Tran, 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recognition.analysis import Face, FaceAnalyzer, collect_nodes
from recognition.arrays import Floats
from recognition.engines.similarity import EmbeddingSpace, Nodes
from recognition.errors import InputError
from recognition.faces.tracking import TrackerConfig
from recognition.gallery.skipped import SkippedSource
from recognition.gallery.subject_selection import SubjectSelector, UnsureError, select_key_frames
from recognition.progress import Progress
from recognition.stream.inputs import VisualSource, collect_faces

SAME_PERSON_THRESHOLD = 0.95  # a probability; a false accept costs more than a false reject
_MAX_REPORTED_CAUSES = 3


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    """A video, a directory of frames or a photo, reduced to one person's key frames."""

    key_frames: tuple[Face, ...]  # one to nine; `crop.image` is the image to display
    template: Nodes
    skipped: tuple[SkippedSource, ...] = ()

    @classmethod
    def read(
        cls,
        sources: Sequence[VisualSource],
        analyzer: FaceAnalyzer,
        progress: Progress,
        config: TrackerConfig,
    ) -> Self:
        """Analyze `sources`, and return the clip of their subject. See `from_selector`."""
        selector = SubjectSelector(analyzer.model_pack.space, action="compare")
        collect_faces(sources, analyzer, selector, progress, config)
        return cls.from_selector(selector)

    @classmethod
    def from_selector(cls, selector: SubjectSelector) -> Self:
        """Return the clip of the subject of `selector`. Raises `InputError` if there is none."""
        try:
            faces = selector.select_subject()
        except UnsureError as error:
            raise InputError(
                f"There are several people, and none stands out ({error.choices_text}). "
                "Comparing needs one: crop or trim the file."
            ) from None
        if not faces:
            reported = selector.skipped[:_MAX_REPORTED_CAUSES]
            causes = "; ".join(str(skipped).rstrip(".") for skipped in reported)
            raise InputError(
                f"{causes or 'No picture was given'}. Comparing needs a clear view of one face."
            )
        template = selector.space.create_template(collect_nodes(faces))
        return cls(tuple(select_key_frames(faces)), template, tuple(selector.skipped))


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    """The similarity of two clips."""

    first: Clip
    second: Clip
    similarities: Floats  # (first's key frames, second's key frames)
    probability: float  # that both show the same person, with a prior of 0.5

    @property
    def score(self) -> float:
        """The similarity of the best pair."""
        return float(self.similarities.max())

    @property
    def same(self) -> bool:
        """Whether `probability` reaches `SAME_PERSON_THRESHOLD`."""
        return self.probability >= SAME_PERSON_THRESHOLD

    @property
    def verdict(self) -> str:
        """The decision as a short text for the user."""
        if self.same:
            return "Same person"
        return "Not sure enough" if self.probability >= 0.5 else "No match"

    @property
    def best_pair(self) -> tuple[int, int]:
        """The indices of the most similar pair of key frames."""
        return divmod(int(self.similarities.argmax()), self.similarities.shape[1])

    def to_json(self) -> dict[str, Any]:
        return {"score": self.score, "probability": self.probability, "same": self.same}


def compare_clips(first: Clip, second: Clip, space: EmbeddingSpace) -> Comparison:
    """Score each clip's key frames against the other's template, as in the calibration.

    The scores are averaged, because a maximum would grow with clip length and with one outlier.
    """
    first_nodes = collect_nodes(first.key_frames)
    second_nodes = collect_nodes(second.key_frames)
    pairs = ((first_nodes, second.template), (second_nodes, first.template))
    llr = np.mean([space.compute_llrs(probes, template).mean() for probes, template in pairs])
    ages = [face.attributes.age for face in first.key_frames + second.key_frames]
    llr -= np.mean([space.config.compute_child_margin(age) for age in ages])
    probability = float(np.exp(-np.logaddexp(0, -llr)))  # the logistic function, without overflow
    return Comparison(first, second, first_nodes.compute_similarity(second_nodes), probability)
