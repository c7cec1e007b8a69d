"""The Graph panel: the nodes around a face, its heaviest edges and the flows of its weight."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF

from recognition import EdgeKind, Floats, format_percent
from recognition.inspection import GraphLayout
from widgets.common.charts import Bar, draw_bars
from widgets.common.controls import STRETCH, create_column, create_row
from widgets.common.diagram import Diagram, PaintContext, inset, take_bottom, take_left, take_top
from widgets.common.images import create_tint_image
from widgets.common.painting import LEFT, create_square, draw_rounded_rect
from widgets.glossary import get_term_title
from widgets.panels.graph_nodes import (
    MARKERS,
    MIN_FLOW_FRACTION,
    PROBE,
    SINK_SYMBOLS,
    Node,
    draw_edges,
    draw_marker,
    draw_node,
    get_value_color,
)
from widgets.panels.label_propagation import (
    PropagationControls,
    draw_propagation,
    draw_propagation_chart,
)
from widgets.theme import UNKNOWN, PersonColors, with_opacity

_MIN_EDGE_FRACTION = 1e-4  # of the face's weight; lighter edges would clutter the scatter plot
_MAX_FLOW_COUNT = 5
_MARGIN = 8  # pixels


class GraphView(Diagram[GraphLayout]):
    """The Graph panel. It shows the harmonic solution, or the steps that lead to it."""

    def __init__(self, colors: PersonColors) -> None:
        super().__init__(colors, "Graph of faces")
        self.controls = PropagationControls()
        self.controls.position_changed.connect(self.update)
        self.setLayout(create_column(STRETCH, create_row(STRETCH, self.controls), margin=_MARGIN))
        self.setMinimumSize(360, 12 * self.line_height)

    def show_content(self, content: GraphLayout) -> None:
        super().show_content(content)
        self.controls.set_step_count(len(content.propagation.steps))
        attribution = content.attribution
        self.setAccessibleDescription(
            f"{format_percent(attribution.value)} flows to {attribution.name}"
        )

    def advance(self) -> None:
        """Play or pause the propagation."""
        self.controls.toggle_playback()

    def copy(self, colors: PersonColors) -> GraphView:
        """Return a new view at the same step and without controls, for an exported figure."""
        view = GraphView(colors)
        view.controls.position = self.controls.position
        view.controls.hide()
        return view

    def paint_content(self, context: PaintContext, rect: QRectF, content: GraphLayout) -> None:
        context = context.scale_to_fit(rect, 44, 18, max_scale=1.4)
        rect = inset(rect, _MARGIN)
        line_height = context.line_height
        controls_rect = QRect() if self.controls.isHidden() else self.controls.geometry()
        footer = take_bottom(rect, max(1.3 * line_height, controls_rect.height()))
        footer.setRight(footer.right() - controls_rect.width())
        _draw_legend(context.scale(0.85), footer, content)
        position = self.controls.position
        if position is not None:
            position = min(position, len(content.propagation.steps) - 1)
        _draw_scatter_plot(context, take_left(rect, 0.6 * rect.width()), content, position)
        take_left(rect, line_height)
        if position is None:
            _draw_flows(context, rect, content)
        else:
            draw_propagation_chart(context, rect, content, position)


def _draw_flows(context: PaintContext, rect: QRectF, layout: GraphLayout) -> None:
    """Draw the face score and its flows, above the similarity matrix."""
    line_height = context.line_height
    secondary_color = context.secondary_color
    small_context = context.scale(0.9)
    attribution = layout.attribution
    heading = f"Face score {attribution.score:+z.1f}"
    heading_rect = take_top(rect, 1.2 * line_height)
    context.scale(1, bold=True).draw_text(heading_rect, heading, LEFT, term="face score")
    subtitle_rect = take_top(rect, 1.1 * line_height)
    small_context.draw_text(subtitle_rect, "Where its weight flows", LEFT, secondary_color, "edge")
    bars = [
        Bar(
            label=_format_flow_label(flow.kind),
            start=0,
            end=flow.fraction,
            color=get_value_color(context, attribution, flow.to_person),
            value_text=format_percent(flow.fraction),
            term=flow.kind,
        )
        for flow in attribution.flows[:_MAX_FLOW_COUNT]
        if flow.fraction >= MIN_FLOW_FRACTION
    ]
    draw_bars(small_context, take_top(rect, 1.15 * line_height * max(len(bars), 3)), bars, 0, 1)
    entries = [
        ("■ to unknown", secondary_color, "harmonic value"),
        (f"■ to {attribution.name}", get_value_color(context, attribution), "harmonic value"),
    ]
    small_context.draw_legend(take_top(rect, 1.3 * line_height), entries)
    _draw_matrix(small_context, rect.adjusted(0, 0.3 * line_height, 0, -0.3 * line_height), layout)


def _format_flow_label(kind: EdgeKind) -> str:
    """Unlabeled nodes are intermediate: they pass weight on to either label."""
    title = get_term_title(kind)
    return f"via {title}" if kind in (EdgeKind.RECENT, EdgeKind.SUPPORT) else title


def _draw_scatter_plot(
    context: PaintContext, rect: QRectF, layout: GraphLayout, step_position: float | None
) -> None:
    """Draw the nodes at `step_position` of the propagation, or with None as solved."""
    line_height = context.line_height
    secondary_color = context.secondary_color
    small_context = context.scale(0.85)
    attribution = layout.attribution
    title = f"Cosine to the template of {attribution.name}"
    title_rect = take_bottom(rect, line_height)
    small_context.draw_text(title_rect, title, color=secondary_color, term="cosine")
    axis = take_bottom(rect, line_height)
    sink_column = take_left(rect, 5 * line_height)
    plot = inset(rect, 0.8 * line_height)
    coordinates = np.vstack([layout.face_position, *layout.positions.values()])
    # The limits are quantized, so that the plot does not jitter.
    minimum = np.floor(coordinates.min(axis=0) * 5) / 5
    maximum = np.ceil(coordinates.max(axis=0) * 5 + 1e-6) / 5
    minimum[0] = min(minimum[0], 0)
    maximum[0] = 1

    def to_point(position: Floats) -> QPointF:
        x, y = ((position - minimum) / (maximum - minimum)).tolist()
        return QPointF(plot.left() + x * plot.width(), plot.bottom() - y * plot.height())

    context.draw_line(rect.bottomLeft(), rect.bottomRight(), context.palette.mid().color(), 0)
    for cosine in (0, 0.5, 1):
        x = to_point(np.array([cosine, 0])).x()
        cell = QRectF(x - line_height, axis.top(), 2 * line_height, line_height)
        small_context.draw_text(cell, f"{cosine:g}", color=secondary_color)
    points_by_kind = {kind: list(map(to_point, rows)) for kind, rows in layout.positions.items()}
    sink_kinds = (group.kind for group in attribution.edge_groups if group.kind in SINK_SYMBOLS)
    for index, kind in enumerate(sink_kinds):
        point = sink_column.center() + QPointF(0, 2.9 * line_height * index)
        points_by_kind[kind] = [point]
        top = point.y() + 0.8 * line_height
        cell = QRectF(sink_column.left(), top, sink_column.width(), line_height)
        small_context.draw_text(cell, get_term_title(kind), color=secondary_color, term=kind)

    center = to_point(layout.face_position)
    nodes = [
        Node(group, row, point)
        for group in attribution.edge_groups
        for row, point in enumerate(points_by_kind[group.kind])
    ]
    drawing_order = [*MARKERS, *SINK_SYMBOLS]
    nodes.sort(key=lambda node: drawing_order.index(node.group.kind))
    if step_position is not None:
        draw_propagation(context, layout, center, nodes, step_position)
        return
    draw_edges(context, attribution, center, nodes, _MIN_EDGE_FRACTION)
    for node in nodes:
        draw_node(context, attribution, node)
    probe_color = get_value_color(context, attribution, attribution.value)
    draw_marker(context, PROBE, center, probe_color, context.text_color)
    detail = f"Harmonic value {attribution.value:.2f}"
    context.add_tooltip(create_square(center, 0.8 * line_height), PROBE, detail)


def _draw_legend(context: PaintContext, rect: QRectF, layout: GraphLayout) -> None:
    kinds = [kind for kind in reversed(MARKERS) if kind in layout.positions or kind == PROBE]
    required_width = sum(
        context.measure_width(get_term_title(kind)) + 2 * context.line_height for kind in kinds
    )
    context = context.scale(min(rect.width() / required_width, 1))
    color = context.secondary_color
    for kind in kinds:
        center = take_left(rect, 1.3 * context.line_height).center()
        marker_context = context.scale(min(0.45 / MARKERS[kind].radii[0], 1.2))
        draw_marker(marker_context, kind, center, color, color)
        title = get_term_title(kind)
        cell = take_left(rect, context.measure_width(title) + 0.6 * context.line_height)
        context.draw_text(cell, title, LEFT, color, kind)


def _draw_matrix(context: PaintContext, rect: QRectF, layout: GraphLayout) -> None:
    minimum = min(math.floor(layout.similarity.min() * 20) / 20, 0.95)
    opacity = (layout.similarity - minimum) / (1 - minimum)
    image = create_tint_image(opacity, get_value_color(context, layout.attribution))
    side = min(rect.height(), 0.45 * rect.width())
    rect.setHeight(side)
    image_rect = context.draw_image(take_left(rect, side), image, "similarity")
    last_row = image_rect.adjusted(0, image_rect.height() * (1 - 1 / image.height()), 0, 0)
    draw_rounded_rect(context.painter, last_row, with_opacity(UNKNOWN, 0), context.text_color, 0)
    take_left(rect, 0.5 * context.line_height)
    caption = f"Similarity of the samples, {minimum:g} to 1. Last row: this face."
    context.draw_paragraph(rect, caption, LEFT, context.secondary_color)
    context.add_tooltip(rect, "similarity")
