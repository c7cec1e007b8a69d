"""Face scores for one frame at a time, on a graph that includes a stream's recent faces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from recognition.arrays import Bools, Floats, Ints
from recognition.engines.similarity import Nodes
from recognition.graph.config import GraphConfig
from recognition.graph.edges import ClusterStatistics, Neighbors
from recognition.graph.harmonic import FactoredGraph
from recognition.graph.nodes import Labels, Scores, UnlabeledNodes


class Quantizer:
    """Incremental k-centers (Charikar et al., 1997): a bounded summary of an unbounded stream."""

    def __init__(self, config: GraphConfig) -> None:
        self.radius = config.initial_radius
        self._config = config
        self._timestamps: Floats = np.zeros(0)  # seconds when each center last represented a face

    def has_expired_centers(self, seconds: float) -> bool:
        """Return whether `select_centers` would drop a center for its age at the time `seconds`."""
        return not self._find_unexpired(self._timestamps, seconds).all()

    def select_centers(self, centers: Floats, faces: Floats, seconds: float) -> Bools:
        """Return a (C + F,) mask of the new centers among the (C, D) `centers` and (F, D) `faces`.

        `centers` are those that the previous call selected, and `seconds` is the stream's time.
        """
        config = self._config
        vectors = np.concatenate([centers, faces])
        timestamps = np.concatenate([self._timestamps, np.full(len(faces), seconds)])
        keep_mask = self._find_unexpired(timestamps, seconds)
        if not keep_mask.all() and keep_mask.sum() < config.max_recent_faces / 2:
            self.radius = config.initial_radius  # expired centers have freed capacity
        indices = range(len(centers), len(vectors))
        while True:
            for index in indices:
                self._merge(index, vectors, keep_mask, timestamps)
            if keep_mask.sum() <= config.max_recent_faces:
                self._timestamps = timestamps[keep_mask]
                return keep_mask
            self.radius *= config.radius_growth
            indices = range(1, len(vectors))

    def _find_unexpired(self, timestamps: Floats, seconds: float) -> Bools:
        return np.abs(seconds - timestamps) <= self._config.max_recent_age_seconds

    def _merge(self, index: int, vectors: Floats, keep_mask: Bools, timestamps: Floats) -> None:
        """Drop vector `index` if an earlier center is within `radius`. Centers never move."""
        distances = np.linalg.norm(vectors[:index] - vectors[index], axis=1)
        distances[~keep_mask[:index]] = np.inf
        if keep_mask[index] and distances.min(initial=np.inf) < self.radius:
            keep_mask[index] = False
            nearest = distances.argmin()
            timestamps[nearest] = max(timestamps[nearest], timestamps[index])


class ShortlistCache:
    """The shortlists of the last frame's faces, each with the embedding that selected it."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._entries: list[tuple[Nodes, Ints]] = []

    def get_shortlists(self, faces: Nodes) -> Ints:
        """Return the (F, K) shortlists of the next frame's `faces`."""
        labels = self._labels
        if not faces or len(labels.ids) < labels.config.min_people_to_reuse_shortlists:
            self._entries = []
            return labels.select_shortlists(faces)
        self._entries = [self._get_entry(faces[row : row + 1]) for row in range(len(faces))]
        return np.concatenate([shortlist for _, shortlist in self._entries])

    def _get_entry(self, face: Nodes) -> tuple[Nodes, Ints]:
        for anchor, shortlist in self._entries:
            if self._labels.space.find_near_duplicates(face, anchor).item():
                return anchor, shortlist
        return face, self._labels.select_shortlists(face)


@dataclass(frozen=True, slots=True, eq=False)
class BackgroundGraph:
    """The U unlabeled nodes that a frame's faces connect to: recent faces, then support nodes."""

    faces: UnlabeledNodes
    clusters: ClusterStatistics
    edges: Floats  # (U, U)
    graph: FactoredGraph

    @classmethod
    def build(cls, faces: UnlabeledNodes, labels: Labels) -> Self:
        """Connect each of `faces` to its neighbors, and invert the Laplacian."""
        neighbors = Neighbors.find(faces, faces, labels, np.eye(len(faces), dtype=bool))
        edges = neighbors.to_dense(neighbors.clusters, labels)
        edges = np.maximum(edges, edges.T)
        return cls(faces, neighbors.clusters, edges, FactoredGraph(edges, faces.to_labels))

    def compute_edges(self, faces: UnlabeledNodes, labels: Labels) -> Floats:
        """Return the (F, U) weights from a frame's `faces`."""
        return Neighbors.find(faces, self.faces, labels).to_dense(self.clusters, labels)


@dataclass(frozen=True, slots=True, eq=False)
class GraphSolution:
    """The harmonic solution for one frame's F faces, connected to a background of U nodes."""

    labels: Labels
    cannot_link: Mapping[str, Nodes]  # as in `OnlineGraph`, at the time of the solve
    background: BackgroundGraph
    recent_count: int  # the first nodes of `background`; the others are support nodes
    nodes: UnlabeledNodes  # the U nodes of `background`, then the F faces
    edges: Floats  # (F, U)
    influence: Floats  # (F, U + F) the faces' rows of the inverse Laplacian

    def compute_flows(self, index: int, via: Bools | bool = True) -> tuple[Ints, Floats, float]:
        """Return what flows from the face `index` to the labels through the (U + F,) nodes `via`.

        The result is the (K,) indices of the people reached, the (K,) flows to them, and the flow
        to unknown. Through all nodes, the flows sum to 1.
        """
        is_reached = (self.influence[index] > 0) & via
        weights = self.influence[index, is_reached]
        people, columns = np.unique(self.nodes.people[is_reached].ravel(), return_inverse=True)
        to_people = self.nodes.to_people[is_reached] * weights[:, None]
        flows = np.bincount(columns, to_people.ravel()).astype(float)
        return people, flows, float(weights @ self.nodes.to_unknown[is_reached])

    def compute_scores(self) -> list[Scores]:
        """Return each face's log-odds against unknown, for the people with the largest flows."""
        return [
            self.labels.convert_flows_to_scores(*self.compute_flows(index))
            for index in range(len(self.edges))
        ]


class OnlineGraph:
    """Scores the faces of one frame at a time. It has no recent faces until `add` is called."""

    def __init__(self, labels: Labels) -> None:
        self.labels = labels
        self.recent = labels.attach(labels.space.negatives[:0])
        self.cannot_link: dict[str, Nodes] = {}  # by person id: faces from the same frame as theirs
        self._quantizer = Quantizer(labels.config)
        self._shortlists = ShortlistCache(labels)
        self._cached_background: tuple[list[int], BackgroundGraph] | None = None

    def attach(self, faces: Nodes) -> UnlabeledNodes:
        """Return `faces` with their edges to the labels, under the constraints in `cannot_link`."""
        return self.labels.attach(faces, self.cannot_link)

    def attach_frame(self, faces: Nodes) -> UnlabeledNodes:
        """Call `attach` for the `faces` of a stream's next frame, with cached shortlists."""
        return self.labels.attach(faces, self.cannot_link, self._shortlists.get_shortlists(faces))

    def compute_scores(self, faces: UnlabeledNodes) -> list[Scores]:
        """Return the harmonic log-odds of one frame's `faces`, which share no edge."""
        return self.solve(faces).compute_scores() if len(faces) else []

    def solve(self, faces: UnlabeledNodes) -> GraphSolution:
        """Solve the graph for one or more `faces` of a frame. The result is immutable."""
        background = self.get_background(faces)
        edges = background.compute_edges(faces, self.labels)
        return GraphSolution(
            labels=self.labels,
            cannot_link=dict(self.cannot_link),
            background=background,
            recent_count=len(self.recent),
            nodes=UnlabeledNodes.join([background.faces, faces]),
            edges=edges,
            influence=background.graph.compute_inverse_rows(edges, faces.to_labels),
        )

    def get_background(self, faces: UnlabeledNodes) -> BackgroundGraph:
        """Return the recent faces and the support nodes of the best matches of `faces`, cached."""
        people = faces.top_people.tolist() if self.labels.config.use_support_nodes else []
        if self._cached_background is None or self._cached_background[0] != people:
            support_nodes = map(self.labels.create_support_nodes, people)
            nodes = UnlabeledNodes.join([self.recent, *support_nodes])
            self._cached_background = (people, BackgroundGraph.build(nodes, self.labels))
        return self._cached_background[1]

    def remove_expired(self, seconds: float) -> None:
        """Drop the recent faces that are older than `max_recent_age_seconds` at time `seconds`."""
        if self._quantizer.has_expired_centers(seconds):
            self.add(self.recent[:0], seconds)

    def add(self, faces: UnlabeledNodes, seconds: float) -> None:
        """Add the `faces` of the frame at `seconds`, except those that a recent face represents."""
        recent_count = len(self.recent)
        centers = self.recent.nodes.vectors
        keep_mask = self._quantizer.select_centers(centers, faces.nodes.vectors, seconds)
        if not keep_mask[:recent_count].all() or keep_mask[recent_count:].any():
            self.recent = UnlabeledNodes.join([self.recent, faces])[keep_mask]
            self._cached_background = None

    def add_cannot_link(self, person_id: str, face: Nodes) -> None:
        """Record that `face` was in the same frame as `person_id`, and so is someone else."""
        if not (max_count := self.labels.config.max_cannot_link_faces):
            return
        existing = self.cannot_link.get(person_id, face[:0])
        if not self.labels.space.find_near_duplicates(face, existing).any():
            self.cannot_link[person_id] = Nodes.join([existing, face])[-max_count:]
            self.recent = self.labels.attach(
                self.recent.nodes, self.cannot_link, self.recent.people
            )
            self._cached_background = None
