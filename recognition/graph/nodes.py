"""The graph's labels, and unlabeled faces with their edges to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recognition.arrays import Floats, Ints, compute_cosines
from recognition.engines.similarity import (
    CHUNK_ROWS,
    Calibration,
    EmbeddingSpace,
    Nodes,
    RowIndex,
    convert_llrs_to_weights,
)
from recognition.graph.config import GraphConfig
from recognition.graph.person_nodes import PersonNodes

# Faces are compared with everyone on their chunk's shortlists, so larger chunks waste more work.
_ATTACH_CHUNK_ROWS = 64

type Scores = dict[str, float]  # log-odds against unknown, by person id


@dataclass(frozen=True, slots=True, eq=False)
class UnlabeledNodes:
    """N faces, each with its edges to the K people on its shortlist and to unknown."""

    nodes: Nodes
    people: Ints  # (N, K) indices into `Labels.ids`
    to_people: Floats  # (N, K)
    to_unknown: Floats  # (N,)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: RowIndex) -> UnlabeledNodes:
        return UnlabeledNodes(
            self.nodes[index], self.people[index], self.to_people[index], self.to_unknown[index]
        )

    @property
    def to_labels(self) -> Floats:
        """The (N,) total weight to all labels."""
        return self.to_people.sum(axis=1) + self.to_unknown

    @property
    def top_people(self) -> Ints:
        """The sorted indices of the people who are some face's best match."""
        best_columns = self.to_people.argsort()[:, -1:]
        return np.unique(np.take_along_axis(self.people, best_columns, axis=1))

    def to_person(self, person_index: int) -> Floats:
        """Return the (N,) weights to one person, 0 where they are not on the shortlist."""
        return (self.to_people * (self.people == person_index)).sum(axis=1)

    @staticmethod
    def join(parts: Sequence[UnlabeledNodes]) -> UnlabeledNodes:
        """Concatenate `parts` in order."""
        if len(parts) == 1:
            return parts[0]
        return UnlabeledNodes(
            nodes=Nodes.join([part.nodes for part in parts]),
            people=np.concatenate([part.people for part in parts]),
            to_people=np.concatenate([part.to_people for part in parts]),
            to_unknown=np.concatenate([part.to_unknown for part in parts]),
        )


class Labels:
    """The graph's labels other than unknown: the P people of one gallery."""

    def __init__(
        self,
        ids: Sequence[str],
        centers: Floats,
        list_person_nodes: Callable[[Sequence[str]], list[PersonNodes]],
        space: EmbeddingSpace,
        config: GraphConfig,
    ) -> None:
        """`centers` (P, D) select shortlists. `list_person_nodes` takes ids, and may be lazy."""
        self.ids = ids
        self._list_person_nodes = list_person_nodes
        self.space = space
        self.config = config
        self._centers = centers
        self._shortlist_size = min(config.shortlist_size, len(ids))

    @cached_property
    def edge_calibration(self) -> Calibration:
        """The calibration of edges between unlabeled nodes, which has a smaller margin."""
        calibration = self.space.calibration
        margin = calibration.margin - self.config.edge_margin_reduction / calibration.slope
        return replace(calibration, margin=max(margin, 0))

    def get_person_nodes(self, person_id: str) -> PersonNodes:
        """Return the nodes of one person."""
        return self._list_person_nodes([person_id])[0]

    def select_shortlists(self, faces: Nodes) -> Ints:
        """Return the (N, K) indices of the people whose centers are nearest to `faces`."""
        size = self._shortlist_size
        if size == len(self.ids):
            return np.tile(np.arange(size), (len(faces), 1))
        starts = range(0, len(faces) or 1, CHUNK_ROWS)
        chunks = (faces.vectors[start : start + CHUNK_ROWS] for start in starts)
        partitions = (
            np.argpartition(compute_cosines(chunk, self._centers), -size) for chunk in chunks
        )
        return np.concatenate([partition[:, -size:].copy() for partition in partitions])

    def attach(
        self,
        faces: Nodes,
        cannot_link: Mapping[str, Nodes] | None = None,
        shortlists: Ints | None = None,
    ) -> UnlabeledNodes:
        """Return `faces` with edges to their nearest people and to unknown.

        `cannot_link` holds further faces that count as rejected, by person id. The (N, K)
        `shortlists` replace the result of `select_shortlists`.
        """
        people = self.select_shortlists(faces) if shortlists is None else shortlists
        to_people = np.zeros(people.shape)
        to_unknown = faces.to_unknown.copy()
        for start in range(0, len(faces) if self.ids else 0, _ATTACH_CHUNK_ROWS):
            rows = slice(start, start + _ATTACH_CHUNK_ROWS)
            to_people[rows], to_rejected = self._compute_edges(
                faces[rows], people[rows], cannot_link or {}
            )
            to_unknown[rows] += to_rejected
        return UnlabeledNodes(faces, people, to_people, to_unknown)

    def create_support_nodes(self, person_index: int) -> UnlabeledNodes:
        """Return one person's support nodes, which pull similar faces toward unknown."""
        person = self.get_person_nodes(self.ids[person_index])
        nodes = person.support
        to_people = np.zeros((len(nodes), self._shortlist_size))
        to_people[:, 0] = person.compute_edges(nodes).sum(axis=1)
        to_unknown = nodes.to_unknown + self.config.support_unknown_ratio * to_people[:, 0]
        return UnlabeledNodes(nodes, np.full(to_people.shape, person_index), to_people, to_unknown)

    def score_person(self, person_id: str, face: Nodes) -> float:
        """Return the log-odds of one `face` for `person_id` alone, ignoring the shortlist."""
        person = self.get_person_nodes(person_id)
        to_person = person.compute_edges(face).sum(axis=1)
        to_rejected = person.compute_rejection_edges(face, to_person, person.rejected)
        to_unknown = face.to_unknown + to_rejected
        return float(np.log(to_person[0] / to_unknown[0]))

    def convert_flows_to_scores(self, people: Ints, to_people: Floats, to_unknown: float) -> Scores:
        """Return one face's best scores, from its (K,) flows to the (K,) indices `people`."""
        ranking = np.argsort(-to_people, kind="stable")[: self.config.shortlist_size]
        ids = [self.ids[index] for index in people[ranking].tolist()]
        return dict(zip(ids, np.log(to_people[ranking] / to_unknown).tolist(), strict=True))

    def _compute_edges(
        self, faces: Nodes, shortlists: Ints, cannot_link: Mapping[str, Nodes]
    ) -> tuple[Floats, Floats]:
        """Return the (F, K) weights to `shortlists`, and the (F,) total to their rejected faces."""
        person_indices, columns = np.unique(shortlists, return_inverse=True)
        ids = [self.ids[index] for index in person_indices.tolist()]
        people = self._list_person_nodes(ids)
        llrs = self.space.compute_llrs(faces, Nodes.join([person.labeled for person in people]))
        factors = np.concatenate([person.edge_factors for person in people])
        starts = np.cumsum([0, *(len(person.edge_factors) for person in people[:-1])])
        totals = np.add.reduceat(convert_llrs_to_weights(llrs) * factors, starts, axis=1)
        to_rejected = np.zeros(len(faces))
        for column, (person_id, person) in enumerate(zip(ids, people, strict=True)):
            for rejected in (person.rejected, cannot_link.get(person_id)):
                if rejected:
                    rows = (columns == column).any(axis=1)
                    to_rejected[rows] += person.compute_rejection_edges(
                        faces[rows], totals[rows, column], rejected
                    )
        return np.take_along_axis(totals, columns, axis=1), to_rejected
