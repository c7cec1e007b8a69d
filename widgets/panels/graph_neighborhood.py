"""A face between its nearest nodes: the compact drawing of the graph for an audience."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF

from recognition import EdgeGroup, EdgeKind, Image, ScoreAttribution, format_percent
from widgets.common.diagram import PaintContext, take_bottom, take_top
from widgets.common.painting import LEFT, RIGHT, create_square, draw_rounded_rect
from widgets.glossary import get_term_title
from widgets.panels.graph_nodes import (
    MIN_FLOW_FRACTION,
    PROBE,
    SINK_SYMBOLS,
    Node,
    draw_edges,
    draw_node,
    draw_thumbnail,
    get_value_color,
)
from widgets.theme import get_contrast_color, with_opacity

# How many nodes of each kind to show. The default is 1.
_NEIGHBOR_COUNTS = {
    EdgeKind.SAMPLE: 3,
    EdgeKind.NEGATIVE: 4,
    EdgeKind.RECENT: 2,
    EdgeKind.SUPPORT: 2,
}
# Offsets from the face, as fractions of the width and of the height between the two rows. They are
# fixed, so that no node moves when another appears.
_SIDE_OFFSETS = {
    EdgeKind.TEMPLATE: (-0.37, -0.27),
    EdgeKind.RECENT: (0.37, -0.27),
    EdgeKind.CHILD: (-0.37, 0.02),
    EdgeKind.SUPPORT: (0.37, 0.02),
    EdgeKind.REJECTED: (-0.37, 0.36),
    EdgeKind.CANNOT_LINK: (0.37, 0.36),
}


def draw_neighborhood(
    context: PaintContext, rect: QRectF, attribution: ScoreAttribution, face_image: Image
) -> None:
    """Draw `face_image` between its nearest nodes: the person's above, and unknown's below."""
    rect = QRectF(rect)
    line_height = context.line_height
    secondary_color = context.secondary_color
    small_context = context.scale(0.75)
    thumbnail_side = min(rect.width() / 3.3, rect.height() / 5.5)
    if attribution.person:
        _draw_total_flow(context, take_top(rect, 1.5 * line_height), attribution, to_person=True)
        take_top(rect, 0.3 * line_height)
    else:
        header = take_top(rect, 1.8 * line_height)
        small_context.draw_text(header, "no face enrolled", color=secondary_color)
    _draw_total_flow(context, take_bottom(rect, 1.5 * line_height), attribution, to_person=False)
    footer = take_bottom(rect, 1.1 * line_height)
    small_context.draw_text(
        footer, "γ and nearest negatives", color=secondary_color, term=EdgeKind.NEGATIVE
    )
    samples = _select_neighbors(attribution, EdgeKind.SAMPLE)
    nodes = _arrange_in_row(samples, take_top(rect, thumbnail_side))
    negatives = _select_neighbors(attribution, EdgeKind.NEGATIVE)
    regularizer = _select_neighbors(attribution, EdgeKind.REGULARIZER)
    bottom_row = take_bottom(rect, 1.7 * line_height)
    nodes += _arrange_in_row([*negatives[:2], *regularizer, *negatives[2:]], bottom_row)

    center = rect.center()
    visible_kinds = {flow.kind for flow in attribution.flows if flow.fraction >= MIN_FLOW_FRACTION}
    visible_kinds.add(EdgeKind.TEMPLATE)
    caption_centers = {}
    for kind, (x_fraction, y_fraction) in _SIDE_OFFSETS.items():
        if kind in visible_kinds and (neighbors := _select_neighbors(attribution, kind)):
            position = center + QPointF(x_fraction * rect.width(), y_fraction * rect.height())
            nodes += _arrange_in_row(neighbors, create_square(position, 1.5 * line_height))
            radius = 0.4 * thumbnail_side if kind == EdgeKind.REJECTED else 0.8 * line_height
            caption_centers[kind] = position - QPointF(0, radius + 0.4 * line_height)
    draw_edges(context, attribution, center, nodes)
    for node in nodes:
        is_marker = node.group.kind not in SINK_SYMBOLS and not node.group.images
        side = thumbnail_side * (0.8 if node.group.kind == EdgeKind.REJECTED else 1)
        draw_node(context.scale(1.5) if is_marker else context, attribution, node, side)
    margin = 0.12 * rect.width()
    for kind, position in caption_centers.items():
        cell = create_square(position, line_height).adjusted(-margin, 0, margin, 0)
        context.scale(0.68).draw_text(cell, get_term_title(kind), color=secondary_color, term=kind)
    probe_rect = create_square(center, 1.25 * thumbnail_side)
    probe_color = get_value_color(context, attribution, attribution.value)
    draw_thumbnail(context, probe_rect, face_image, probe_color)
    context.add_tooltip(probe_rect, PROBE, f"Harmonic value {attribution.value:.2f}")


def _select_neighbors(attribution: ScoreAttribution, kind: EdgeKind) -> list[tuple[EdgeGroup, int]]:
    """Return the group and row of the heaviest edges of `kind`, in row order."""
    count = _NEIGHBOR_COUNTS.get(kind, 1)
    return [
        (group, row)
        for group in attribution.edge_groups
        if group.kind == kind
        for row in sorted(np.argsort(-group.weights)[:count].tolist())
        if group.weights[row] > 0
    ]


def _arrange_in_row(neighbors: list[tuple[EdgeGroup, int]], rect: QRectF) -> list[Node]:
    spacing = rect.width() / max(len(neighbors), 1)
    return [
        Node(group, row, QPointF(rect.left() + (index + 0.5) * spacing, rect.center().y()))
        for index, (group, row) in enumerate(neighbors)
    ]


def _draw_total_flow(
    context: PaintContext, rect: QRectF, attribution: ScoreAttribution, *, to_person: bool
) -> None:
    fraction = attribution.value if to_person else 1 - attribution.value
    is_majority = fraction > 0.5
    color = get_value_color(context, attribution, to_person)
    fill = color if is_majority else with_opacity(color, 0.2)
    draw_rounded_rect(context.painter, rect, fill, radius=0.3 * context.line_height)
    text_color = get_contrast_color(color) if is_majority else None
    margin = 0.4 * context.line_height
    text_rect = rect.adjusted(margin, 0, -margin, 0)
    bold_context = context.scale(0.9, bold=True)
    bold_context.draw_text(text_rect, format_percent(fraction), RIGHT, text_color)
    text_rect.setRight(text_rect.right() - bold_context.measure_width(" >99%"))
    name = attribution.name if to_person else "unknown"
    name = bold_context.abbreviate_name(name, text_rect.width())
    bold_context.draw_text(text_rect, name, LEFT, text_color)
    context.add_tooltip(rect, "harmonic value")
