"""One face's score split by kind of edge: its edges, and the flows along them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from recognition.arrays import Floats, Image
from recognition.engines.similarity import EmbeddingSpace, Nodes
from recognition.graph.online import GraphSolution

_TOLERANCE = 0.02  # log-odds, or a fraction of a weight: smaller differences are rounding
_MAX_EXPONENT = 300.0  # keeps exp() inside double precision


class EdgeKind(StrEnum):
    """What an edge of a face leads to. The values are terms of the panels' glossary."""

    TEMPLATE = "template"
    SAMPLE = "sample"
    NEGATIVE = "negative"
    REGULARIZER = "regularizer"
    CHILD = "child"  # the margin for small children
    REJECTED = "rejected"
    CANNOT_LINK = "companion"  # a face from the same frame as the person
    SUPPORT = "support"
    RECENT = "recent"
    # These two are not edges, but the difference to a score from another graph.
    EARLIER = "earlier"
    HYPOTHETICAL = "supposed"


class EdgeGroup(NamedTuple):
    """A face's edges to the N nodes of one kind."""

    kind: EdgeKind
    weights: Floats  # (N,) as in the graph; 0 where there is no edge
    values: Floats  # (N,) harmonic: the fraction of each node that flows to the person
    vectors: Floats | None = None  # (N, D); the regularizer and the child's margin have none
    images: tuple[Image, ...] = ()  # of stored nodes, if a caller with the store has added them


class Flow(NamedTuple):
    """The part of a face's weight that takes one kind of edge to one label."""

    kind: EdgeKind
    to_person: bool  # or else to unknown
    fraction: float  # all of a face's flows sum to 1


@dataclass(frozen=True, slots=True, eq=False)
class ScoreAttribution:
    """A face between one person and unknown. Without a person, all its edges lead to unknown."""

    person: str | None  # id
    face: Nodes
    edge_groups: tuple[EdgeGroup, ...]  # only the kinds that have nodes
    flows: tuple[Flow, ...]  # largest first
    score: float  # the log-odds of the flows to the person
    base_score: float  # from samples, template, negatives and regularizer alone
    effects: Mapping[EdgeKind, float]  # what each other kind adds to `base_score` to make `score`
    name: str = ""  # of the person, if a caller with the gallery has added it

    @property
    def value(self) -> float:
        """The face's harmonic value: the fraction that flows to the person."""
        return sum(flow.fraction for flow in self.flows if flow.to_person)

    def with_score(self, score: float, kind: EdgeKind) -> Self:
        """Return this attribution with one more flow, of `kind`, that brings it to `score`."""
        gap = score - self.score
        if abs(gap) <= _TOLERANCE:
            return replace(self, score=score)
        weights = {(flow.kind, flow.to_person): flow.fraction for flow in self.flows}
        deficient_flow = sum(flow.fraction for flow in self.flows if flow.to_person == (gap > 0))
        weights[kind, gap > 0] = deficient_flow * math.expm1(min(abs(gap), _MAX_EXPONENT))
        return replace(
            self, score=score, flows=_normalize_flows(weights), effects={**self.effects, kind: gap}
        )


def attribute_to_unknown(face: Nodes, space: EmbeddingSpace) -> ScoreAttribution:
    """Return the attribution of one `face` that has no enrolled face to be compared with."""
    groups = tuple(_list_unknown_edges(face, space))
    flows = _normalize_flows({(group.kind, False): float(group.weights.sum()) for group in groups})
    return ScoreAttribution(
        person=None,
        face=face,
        edge_groups=groups,
        flows=flows,
        score=-math.inf,
        base_score=-math.inf,
        effects={},
    )


def attribute_score(solution: GraphSolution, index: int, person: str) -> ScoreAttribution:
    """Split the score that `solution` gives its face `index` for the id `person`."""
    background = solution.background
    person_index = solution.labels.ids.index(person)
    probe_row = len(background.faces) + index
    attached = solution.nodes[probe_row : probe_row + 1]
    face = attached.nodes
    groups = [
        *_list_person_edges(face, solution, person),
        *_list_unknown_edges(face, solution.labels.space),
    ]
    person_kinds = EdgeKind.TEMPLATE, EdgeKind.SAMPLE
    weights = {
        (group.kind, group.kind in person_kinds): float(group.weights.sum()) for group in groups
    }
    # Faces that were rejected for other people on the shortlist lead to unknown too.
    unlisted = float(attached.to_unknown[0]) - _sum_weights(weights, to_person=False)
    if unlisted > _TOLERANCE * attached.to_unknown[0]:
        weights[EdgeKind.REJECTED, False] = weights.get((EdgeKind.REJECTED, False), 0.0) + unlisted

    rows = np.arange(len(solution.nodes))
    is_support = (rows >= solution.recent_count) & (rows < len(background.faces))
    is_recent = ~is_support & (rows != probe_row)  # with the frame's other faces
    values = background.graph.inverse @ background.faces.to_person(person_index)
    probe_influence = float(
        solution.influence[index, probe_row]
    )  # the unit of the face's own edges
    for kind, via in ((EdgeKind.SUPPORT, is_support), (EdgeKind.RECENT, is_recent)):
        if (members := via[: len(background.faces)]).any():
            vectors = background.faces.nodes.vectors[members]
            groups.append(EdgeGroup(kind, solution.edges[index, members], values[members], vectors))
        if via.any():
            people, flows, to_unknown = solution.compute_flows(index, via)
            weights[kind, True] = float(flows[people == person_index].sum()) / probe_influence
            weights[kind, False] = to_unknown / probe_influence

    kinds = {*person_kinds, EdgeKind.NEGATIVE, EdgeKind.REGULARIZER}
    base_score = _compute_log_odds(weights, kinds)
    score = base_score
    effects = {}
    for kind in EdgeKind:
        if kind not in kinds and (kind, False) in weights:
            kinds.add(kind)
            effects[kind] = _compute_log_odds(weights, kinds) - score
            score += effects[kind]
    return ScoreAttribution(
        person=person,
        face=face,
        edge_groups=tuple(groups),
        flows=_normalize_flows(weights),
        score=score,
        base_score=base_score,
        effects=effects,
    )


def _list_person_edges(face: Nodes, solution: GraphSolution, person: str) -> Iterator[EdgeGroup]:
    """Yield the edges to the nodes of `person`, and to faces that are known not to be theirs."""
    nodes = solution.labels.get_person_nodes(person)
    edges = nodes.compute_edges(face)
    yield EdgeGroup(EdgeKind.TEMPLATE, edges[0, -1:], np.ones(1), nodes.template.vectors)
    yield EdgeGroup(
        EdgeKind.SAMPLE, edges[0, :-1], np.ones(len(nodes.samples)), nodes.samples.vectors
    )
    rejections = {
        EdgeKind.REJECTED: nodes.rejected,
        EdgeKind.CANNOT_LINK: solution.cannot_link.get(person),
    }
    for kind, rejected in rejections.items():
        if rejected:
            weights = np.zeros(len(rejected))
            nearest = nodes.space.compute_llrs(face, rejected).argmax()
            weights[nearest] = nodes.compute_rejection_edges(face, edges.sum(axis=1), rejected)[0]
            yield EdgeGroup(kind, weights, np.zeros(len(rejected)), rejected.vectors)


def _list_unknown_edges(face: Nodes, space: EmbeddingSpace) -> Iterator[EdgeGroup]:
    """Yield the edges that `face.to_unknown` is the sum of."""
    (nearest,), _, (weights,) = space.compute_negative_edges(face.vectors)
    yield EdgeGroup(
        EdgeKind.NEGATIVE, weights, np.zeros(len(weights)), space.negatives.vectors[nearest]
    )
    yield EdgeGroup(EdgeKind.REGULARIZER, np.array([space.config.regularizer]), np.zeros(1))
    adult_weight = space.config.regularizer + weights.sum()
    if face.to_unknown[0] > adult_weight * (1 + _TOLERANCE):
        yield EdgeGroup(EdgeKind.CHILD, face.to_unknown - adult_weight, np.zeros(1))


def _sum_weights(weights: Mapping[tuple[EdgeKind, bool], float], to_person: bool) -> float:
    return sum(weight for (_, side), weight in weights.items() if side == to_person)


def _compute_log_odds(
    weights: Mapping[tuple[EdgeKind, bool], float], kinds: set[EdgeKind]
) -> float:
    selected = {key: weight for key, weight in weights.items() if key[0] in kinds}
    return math.log(
        _sum_weights(selected, to_person=True) / _sum_weights(selected, to_person=False)
    )


def _normalize_flows(weights: Mapping[tuple[EdgeKind, bool], float]) -> tuple[Flow, ...]:
    total = sum(weights.values())
    flows = (Flow(*key, weight / total) for key, weight in weights.items() if weight > 0)
    return tuple(sorted(flows, key=lambda flow: -flow.fraction))
