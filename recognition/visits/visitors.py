"""The unknown people of one run. They are held in memory only."""

import itertools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from recognition.analysis import collect_nodes
from recognition.config import VisitConfig
from recognition.engines.similarity import ACCEPT_LLR, EmbeddingSpace, Nodes
from recognition.results import FaceResult
from recognition.visits.samples import select_diverse_faces, select_diverse_rows


@dataclass(frozen=True, slots=True, eq=False)
class _Visitor:
    nodes: Nodes  # up to `max_samples`, from all their visits
    template: Nodes


class VisitorRegistry:
    """Numbers unknown people, and recognizes them when they return.

    It is a least-recently-seen cache of `max_visitors` embedding sets. Crops, which are 60 times as
    large, are kept for `max_visitors_with_crops`.
    """

    def __init__(self, config: VisitConfig) -> None:
        self._config = config
        self._numbers = itertools.count(1)
        self._visitors: dict[int, _Visitor] = {}  # least recently seen first
        self._faces: dict[int, tuple[FaceResult, ...]] = {}  # in the same order

    def assign_number(
        self, faces: Sequence[FaceResult], space: EmbeddingSpace, excluded: Container[int | None]
    ) -> int:
        """Return the number of the visitor whom `faces` show, or else an unused number.

        A visitor needs the odds that the default settings require for a name in a gallery of the
        same size. The numbers in `excluded` belong to people who are in view.
        """
        numbers = [number for number in self._visitors if number not in excluded]
        if faces and numbers:
            probes = collect_nodes(faces)
            templates = Nodes.join([self._visitors[number].template for number in numbers])
            llrs = space.compute_llrs(probes, templates) - np.log(probes.to_unknown)[:, None]
            # The frames of one visit are not independent evidence, so they are not summed.
            scores = np.median(llrs, axis=0)
            if scores.max() > ACCEPT_LLR + math.log((len(numbers) + 1) / 2):
                return numbers[int(scores.argmax())]
        return next(self._numbers)

    def add_faces(self, number: int, faces: Sequence[FaceResult], space: EmbeddingSpace) -> None:
        """Add the `faces` of a finished visit to the visitor `number`."""
        if not faces:
            return
        config = self._config
        previous = self._visitors.pop(number, None)
        nodes = Nodes.join([*([previous.nodes] if previous else []), collect_nodes(faces)])
        nodes = nodes[select_diverse_rows(nodes.vectors, config.max_samples)]
        self._visitors[number] = _Visitor(nodes, space.create_template(nodes))
        all_faces = [*self._faces.pop(number, ()), *faces]
        self._faces[number] = select_diverse_faces(all_faces, config.max_samples)
        if len(self._visitors) > config.max_visitors:
            self.remove(next(iter(self._visitors)))
        if len(self._faces) > config.max_visitors_with_crops:
            del self._faces[next(iter(self._faces))]

    def get_faces(self, number: int) -> tuple[FaceResult, ...]:
        """Return the faces from the finished visits of `number`; none if they were evicted."""
        return self._faces.get(number, ())

    def remove(self, number: int) -> None:
        """Remove the visitor `number`, if present. A number is never reused."""
        self._visitors.pop(number, None)
        self._faces.pop(number, None)

    def clear(self) -> None:
        """Remove all visitors."""
        self._visitors = {}
        self._faces = {}
