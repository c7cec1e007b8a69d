"""The markers, colors and edges that all drawings of the graph share."""

import math
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPen, QPolygonF

from recognition import EdgeGroup, EdgeKind, Image, ScoreAttribution
from widgets.common.diagram import PaintContext, inset
from widgets.common.painting import create_square, draw_rounded_rect
from widgets.theme import UNKNOWN, blend, get_contrast_color, with_opacity


class _Marker(NamedTuple):
    radii: tuple[float, ...]  # of the vertices, in line heights; a single radius is a circle
    rotation: float = 0.0  # of the first vertex from straight up, in revolutions


class Node(NamedTuple):
    """A neighbor of the selected face, at its position in the drawing."""

    group: EdgeGroup
    row: int  # in the arrays of `group`
    position: QPointF


PROBE = "this face"  # the glossary term of the selected face
MARKERS: dict[str, _Marker] = {  # in drawing order
    EdgeKind.NEGATIVE: _Marker((0.24,) * 4, 1 / 8),
    EdgeKind.SUPPORT: _Marker((0.32,) * 3),
    EdgeKind.RECENT: _Marker((0.3,) * 4),
    EdgeKind.CANNOT_LINK: _Marker((0.42, 0.16) * 4),
    EdgeKind.REJECTED: _Marker((0.5, 0.16) * 4, 1 / 8),
    EdgeKind.SAMPLE: _Marker((0.3,)),
    EdgeKind.TEMPLATE: _Marker((0.5,) * 6),
    PROBE: _Marker((0.8, 0.34) * 5),
}
SINK_SYMBOLS = {EdgeKind.REGULARIZER: "γ", EdgeKind.CHILD: "+"}  # direct edges to unknown
MIN_FLOW_FRACTION = 0.005  # of the face's weight; smaller flows are not listed


def get_value_color(
    context: PaintContext, attribution: ScoreAttribution, value: float = 1.0
) -> QColor:
    """Interpolate by harmonic `value`, from unknown's color at 0 to the person's at 1."""
    return blend(UNKNOWN, context.colors(attribution.person), min(max(value, 0), 1))


def draw_edges(
    context: PaintContext,
    attribution: ScoreAttribution,
    center: QPointF,
    nodes: list[Node],
    min_fraction: float = 0.0,
) -> None:
    """Draw the edges from `center` to `nodes` that carry over `min_fraction` of the weight."""
    total_weight = sum(float(group.weights.sum()) for group in attribution.edge_groups)
    for group, row, position in nodes:
        if (fraction := float(group.weights[row]) / total_weight) > min_fraction:
            strength = math.sqrt(fraction)
            color = get_value_color(context, attribution, group.values[row])
            color = with_opacity(color, 0.45 + 0.5 * strength)
            context.draw_line(center, position, color, 0.55 * strength)


def draw_node(
    context: PaintContext, attribution: ScoreAttribution, node: Node, thumbnail_side: float = 0.0
) -> None:
    """Draw `node`. With a `thumbnail_side` in pixels, a stored face is drawn as its image."""
    group, row, position = node
    color = get_value_color(context, attribution, group.values[row])
    image = group.images[row] if group.images else None
    if symbol := SINK_SYMBOLS.get(group.kind):
        rect = create_square(position, 1.6 * context.line_height)
        draw_rounded_rect(context.painter, rect, color, radius=rect.width() / 2)
        context.scale(1, bold=True).draw_text(rect, symbol, color=get_contrast_color(color))
    elif thumbnail_side and image is not None:
        rect = create_square(position, thumbnail_side)
        draw_thumbnail(context, rect, image, color)
    else:
        rect = create_square(position, 0.8 * context.line_height)
        draw_marker(context, group.kind, position, color, context.palette.base().color())
    detail = f"Edge of weight {group.weights[row]:.3g}; harmonic value {group.values[row]:.2f}"
    context.add_tooltip(rect, group.kind, detail, image)


def draw_thumbnail(context: PaintContext, rect: QRectF, image: Image, border: QColor) -> None:
    """Draw `image` into the square `rect`, with a frame in the color `border`."""
    draw_rounded_rect(context.painter, rect, border, radius=0.2 * context.line_height)
    context.draw_image(inset(rect, 0.13 * context.line_height), image)


def draw_marker(
    context: PaintContext, kind: str, center: QPointF, fill: QColor, border: QColor
) -> None:
    """Draw the shape of `kind`, a key of `MARKERS`, around `center`."""
    radii, rotation = MARKERS[kind]
    line_height = context.line_height
    context.painter.setPen(QPen(border, 1))
    context.painter.setBrush(fill)
    if len(radii) == 1:
        context.painter.drawEllipse(center, radii[0] * line_height, radii[0] * line_height)
        return
    vertices = []
    for index, radius in enumerate(radii):
        angle = math.tau * (rotation + index / len(radii))
        vertices.append(center + QPointF(math.sin(angle), -math.cos(angle)) * radius * line_height)
    context.painter.drawPolygon(QPolygonF(vertices))
