"""A projection of the similarity graph around one face onto a plane."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from recognition.arrays import Floats
from recognition.engines.similarity import Nodes
from recognition.graph.attribution import EdgeKind, ScoreAttribution
from recognition.graph.online import GraphSolution
from recognition.graph.person_nodes import PersonNodes
from recognition.graph.propagation import propagate_labels
from recognition.inspection.context import InspectionContext

_PROPAGATION_TOLERANCE = 1e-3  # further steps would change no displayed digit
_axes_cache: WeakKeyDictionary[PersonNodes, Floats] = WeakKeyDictionary()


class UnlabeledEdge(NamedTuple):
    """An edge between two nodes of a `LabelPropagation`."""

    first_index: int
    second_index: int
    fraction: float  # of the total weight of its lighter end


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class LabelPropagation:
    """T steps of label propagation on N nodes: recent faces, support nodes, the selected face."""

    steps: tuple[int, ...]  # the first is 0, and the last gives the harmonic solution
    coverage: Floats  # (T, N) the fraction of a node that any label has reached
    values: Floats  # (T, N) the person's fraction of that, against unknown
    edges: tuple[UnlabeledEdge, ...]
    to_person: Floats  # (N,) the fraction of a node's weight on its edges to the person's nodes
    to_unknown: Floats  # (N,) the same for unknown


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class GraphLayout:
    """The positions of the nodes around a face.

    x is the cosine to the person's template, and y the principal direction orthogonal to it. Both
    axes depend on stored nodes only, so the layout is stable while the live face moves.
    """

    attribution: ScoreAttribution
    positions: Mapping[EdgeKind, Floats]  # (N, 2) for each kind of edge that leads to faces
    face_position: Floats  # (2,) of the selected face
    similarity: Floats  # (S + 1, S + 1) cosines of the person's S samples and, last, the face
    propagation: LabelPropagation


def compute_graph_layout(context: InspectionContext) -> GraphLayout:
    """Project the selected face's neighbors and the best candidate's nodes onto a plane.

    Raises `NoContentError` unless `context.has_samples`.
    """
    person_id = context.sample_cache.person.id
    person_nodes = context.gallery.get_person_nodes(person_id)
    attribution = context.attribution
    if person_nodes not in _axes_cache:
        _axes_cache[person_nodes] = _compute_axes(person_nodes)
    axes = _axes_cache[person_nodes]
    vectors = Nodes.join([person_nodes.samples, attribution.face]).vectors
    positions = {
        group.kind: group.vectors @ axes
        for group in attribution.edge_groups
        if group.vectors is not None
    }
    return GraphLayout(
        attribution=attribution,
        positions=positions,
        face_position=attribution.face.vectors[0] @ axes,
        similarity=vectors @ vectors.T,
        propagation=compute_propagation(context.solution, context.face_index, person_id),
    )


def compute_propagation(
    solution: GraphSolution, face_index: int, person_id: str
) -> LabelPropagation:
    """Propagate the labels on the graph of `solution`, for the person with `person_id`.

    The result covers the background and the face `face_index`. Other faces only take part.
    """
    nodes = solution.nodes
    face_count, background_count = solution.edges.shape
    weights = np.block(
        [
            [solution.background.edges, solution.edges.T],
            [solution.edges, np.zeros((face_count, face_count))],
        ]
    )
    to_person = nodes.to_person(solution.labels.ids.index(person_id))
    to_others = np.maximum(nodes.to_people.sum(axis=1) - to_person, 0)
    to_labels = np.column_stack([to_person, nodes.to_unknown, to_others])
    steps, history = zip(*propagate_labels(weights, to_labels, _PROPAGATION_TOLERANCE), strict=True)
    rows = [*range(background_count), background_count + face_index]
    fractions = np.array(history)[:, rows]
    degrees = (weights.sum(axis=1) + to_labels.sum(axis=1))[rows]
    edge_fractions = weights[np.ix_(rows, rows)] / np.minimum.outer(degrees, degrees)
    pair_totals = np.maximum(fractions[..., :2].sum(axis=2), np.finfo(float).tiny)
    return LabelPropagation(
        steps=steps,
        coverage=fractions.sum(axis=2),
        values=fractions[..., 0] / pair_totals,
        edges=tuple(
            UnlabeledEdge(first, second, float(edge_fractions[first, second]))
            for first, second in np.argwhere(np.triu(edge_fractions)).tolist()
        ),
        to_person=to_person[rows] / degrees,
        to_unknown=nodes.to_unknown[rows] / degrees,
    )


def _compute_axes(person_nodes: PersonNodes) -> Floats:
    """Return the (D, 2) projection matrix."""
    space = person_nodes.space
    x_axis = person_nodes.template.vectors[0]
    negatives = space.negatives[space.compute_negative_edges(x_axis[None])[0][0]]
    y_axis = sum(
        _compute_principal_direction(nodes, orthogonal_to=x_axis)
        for nodes in (person_nodes.samples, negatives)
    )
    return np.column_stack([x_axis, y_axis]).astype(float)


def _compute_principal_direction(nodes: Nodes, orthogonal_to: Floats) -> Floats:
    residuals = nodes.vectors - np.outer(nodes.vectors @ orthogonal_to, orthogonal_to)
    return np.linalg.svd(residuals, full_matrices=False)[2][0]
