"""The Network panel: the identity node, and each cue's evidence with its learned likelihood."""

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPen, QPolygonF
from PySide6.QtWidgets import QComboBox

from recognition import Floats, format_percent
from recognition.inspection import PRIOR_TABLE, CueChart, CueNode, NetworkSnapshot
from widgets.common.charts import Bar, draw_bar
from widgets.common.controls import STRETCH, create_column, create_row, with_accessible_name
from widgets.common.diagram import Diagram, PaintContext, inset, take_bottom, take_left, take_top
from widgets.common.images import create_tint_image
from widgets.common.painting import LEFT, RIGHT, draw_rounded_rect
from widgets.glossary import GLOSSARY
from widgets.panels.contributions import AXIS_STEP_LOG_ODDS
from widgets.panels.probability_table import draw_table, format_table
from widgets.theme import UNKNOWN, PersonColors, get_contrast_color, with_opacity

_DAY_LETTERS = "MTWTFSS"
_SLOTS_PER_DAY = 48
_SMALL_TEXT_SCALE = 0.82
_MAX_NODE_WIDTH_LINES = 14
_MARGIN = 8  # pixels
_MAX_STATED_RATIO = 1e6  # the calibration has too few impostors to support a larger one


class NetworkView(Diagram[NetworkSnapshot]):
    """The Network panel: the diagram, or the table of the node that the user selects."""

    def __init__(self, colors: PersonColors) -> None:
        super().__init__(colors, "Bayesian network")
        self.table_name: str | None = None  # None shows the diagram
        self.node_rects: dict[str, QRectF] = {}  # by table name, as last painted
        self._table_names: list[str] = []
        self.table_box = with_accessible_name(QComboBox(), "Diagram or table")
        self.table_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.table_box.activated.connect(lambda _: self.show_table(self.table_box.currentData()))
        self.setLayout(create_column(create_row(STRETCH, self.table_box), STRETCH, margin=_MARGIN))
        self.setMinimumSize(360, 12 * self.line_height)

    def show_content(self, content: NetworkSnapshot) -> None:
        super().show_content(content)
        if list(content.tables) != self._table_names:
            self._table_names = list(content.tables)
            self.table_box.clear()
            self.table_box.addItem("Diagram")
            for name in self._table_names:
                self.table_box.addItem(f"Table: {name}", name)
        self.show_table(self.table_name if self.table_name in content.tables else None)

    def show_table(self, name: str | None) -> None:
        """Show the table called `name`, or with None the diagram."""
        self.table_name = name
        index = self._table_names.index(name) + 1 if name else 0
        if index != self.table_box.currentIndex() and not self.table_box.view().isVisible():
            self.table_box.setCurrentIndex(index)
        if content := self.content:
            headings = ", ".join(map(_format_heading, content.nodes))
            self.setAccessibleDescription(format_table(content.tables[name]) if name else headings)
        self.update()

    def advance(self) -> None:
        """Show the next table, and after the last one the diagram."""
        names = [None, *self._table_names, None]
        self.show_table(names[names.index(self.table_name) + 1])

    def copy(self, colors: PersonColors) -> NetworkView:
        """Return a new view of the same table and without controls, for an exported figure."""
        view = NetworkView(colors)
        view.table_name = self.table_name
        view.table_box.hide()
        return view

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """A click on a node opens its table, and a click on a table closes it."""
        names = (name for name, rect in self.node_rects.items() if rect.contains(event.position()))
        self.show_table(next(names, None))

    def paint_content(self, context: PaintContext, rect: QRectF, content: NetworkSnapshot) -> None:
        context = context.scale_to_fit(rect, 44, 18, max_scale=1.4)
        rect = inset(rect, _MARGIN)
        self.node_rects = {}
        if self.table_name:
            draw_table(context, rect, content.tables[self.table_name])
        else:
            self.node_rects = _draw_network(context, rect, content)


def _draw_network(
    context: PaintContext, rect: QRectF, network: NetworkSnapshot
) -> dict[str, QRectF]:
    """Draw the nodes, the weekly heatmap and the criterion. Return the nodes' rectangles."""
    rect = QRectF(rect)
    line_height = context.line_height
    color = context.colors(network.best.person_id)
    header = take_top(rect, 1.6 * line_height)
    identity_rect = header.adjusted(0.3 * header.width(), 0, -0.3 * header.width(), 0)
    take_top(rect, 1.2 * line_height)
    if network.week_likelihood is None:
        _draw_gauge(context, take_bottom(rect, 2.4 * line_height), network, color)
    else:
        footer = take_bottom(rect, max(0.38 * rect.height(), 5 * line_height))
        heatmap_rect = take_left(footer, 0.58 * footer.width())
        _draw_week(context, heatmap_rect, network, network.week_likelihood)
        _draw_gauge(context, footer.adjusted(1.5 * line_height, 0, 0, 0), network, color)
    take_bottom(rect, 0.5 * line_height)

    gap = 0.5 * line_height
    node_count = len(network.nodes)
    width = min((rect.width() + gap) / max(node_count, 1), _MAX_NODE_WIDTH_LINES * line_height)
    if not node_count:
        context.draw_text(rect, "Every cue is muted.", color=context.secondary_color)
    take_left(rect, (rect.width() + gap - node_count * width) / 2)
    node_rects = {PRIOR_TABLE: identity_rect}
    for node in network.nodes:
        node_rect = take_left(rect, width).adjusted(0, 0, -gap, 0)
        node_top = QPointF(node_rect.center().x(), node_rect.top())
        context.draw_line(identity_rect.center(), node_top, UNKNOWN, 0.08)
        _draw_node(context, node_rect, node, network.best.name, color)
        node_rects[node.cue] = node_rect

    fill = color if network.is_named else UNKNOWN
    draw_rounded_rect(context.painter, identity_rect, fill, radius=0.3 * line_height)
    text = f"identity: {network.best.name} {format_percent(network.best.probability)}"
    context.scale(1, bold=True).draw_text(
        inset(identity_rect, 4), text, color=get_contrast_color(fill), term="identity"
    )
    small_context = context.scale(_SMALL_TEXT_SCALE)
    legend = QRectF(header.topLeft(), QPointF(identity_rect.left(), header.center().y()))
    small_context.draw_text(legend, "■ evidence now", LEFT, context.secondary_color, "evidence now")
    legend.translate(0, small_context.line_height)
    small_context.draw_text(legend, "━ learnt likelihood", LEFT, color, "learnt likelihood")
    return node_rects


def _draw_node(
    context: PaintContext, rect: QRectF, node: CueNode, name: str, color: QColor
) -> None:
    line_height = context.line_height
    fill = context.palette.alternateBase().color()
    draw_rounded_rect(context.painter, rect, fill, context.palette.mid().color(), 0.3 * line_height)
    description = "" if node.cue in GLOSSARY else node.description
    context.add_tooltip(rect, node.cue, f"{description} Click for its table.".strip())
    rect = inset(rect, 0.3 * line_height)
    context.scale(1, bold=True).draw_text(take_top(rect, line_height), _format_heading(node))
    if node.chart:
        value_rect = take_top(rect, line_height)
        context.scale(0.9).draw_text(value_rect, node.value_text, color=context.secondary_color)
        take_top(rect, 0.25 * line_height)
        _draw_chart(context, rect, node.chart, color)
    else:
        _draw_ratio(context, rect, node.log_odds, name, color)


def _draw_axis(context: PaintContext, rect: QRectF, first_label: str, last_label: str) -> None:
    context = context.scale(_SMALL_TEXT_SCALE)
    color = context.secondary_color
    context.draw_text(take_left(rect, rect.width() / 2), first_label, LEFT, color)
    context.draw_text(rect, last_label, RIGHT, color)


def _draw_chart(context: PaintContext, rect: QRectF, chart: CueChart, color: QColor) -> None:
    painter = context.painter
    _draw_axis(context, take_bottom(rect, 0.9 * context.line_height), *chart.axis_labels)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(with_opacity(UNKNOWN, 0.5))
    points = _compute_points(chart.evidence, rect, chart.is_categorical)
    painter.drawPolygon(QPolygonF([rect.bottomLeft(), *points, rect.bottomRight()]))
    painter.setPen(QPen(color, 0.11 * context.line_height))
    painter.drawPolyline(QPolygonF(_compute_points(chart.likelihood, rect, chart.is_categorical)))


def _draw_ratio(
    context: PaintContext, rect: QRectF, log_odds: float, name: str, color: QColor
) -> None:
    """Draw `log_odds` as a sentence, and as a bar from even odds toward the person or unknown."""
    line_height = context.line_height
    _draw_axis(context, take_bottom(rect, 0.9 * line_height), "◂ against", "for ▸")
    track = take_bottom(rect, min(line_height, 0.3 * rect.height()))
    limit = AXIS_STEP_LOG_ODDS * (abs(log_odds) // AXIS_STEP_LOG_ODDS + 1)
    bar = Bar("", 0, log_odds, color if log_odds > 0 else UNKNOWN, "", "")
    draw_bar(context, track, bar, -limit, limit)
    x = track.center().x()
    context.draw_line(QPointF(x, track.top()), QPointF(x, track.bottom()), context.text_color, 0)
    ratio_text = "over a million"
    if abs(log_odds) < math.log(_MAX_STATED_RATIO):
        ratio_text = f"{float(f'{math.exp(abs(log_odds)):.2g}'):,g}"
    take_top(rect, max(rect.height() / 2 - 2.2 * line_height, 0))
    context.scale(1.4, bold=True).draw_text(take_top(rect, 1.7 * line_height), ratio_text)
    likelier, other = (name, "a stranger") if log_odds >= 0 else ("a stranger", name)
    text = f"times likelier for {likelier} than for {other}"
    context.draw_paragraph(rect, text, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)


def _draw_week(
    context: PaintContext, rect: QRectF, network: NetworkSnapshot, likelihood: Floats
) -> None:
    painter = context.painter
    line_height = context.line_height
    secondary_color = context.secondary_color
    color = context.colors(network.best.person_id)
    context.add_tooltip(rect, "time")
    suffix = "" if likelihood.any() else ": no usual times yet"
    title = f"When {network.best.name} is expected{suffix}"
    context.draw_text(take_top(rect, 1.2 * line_height), title, LEFT)
    hour_axis = take_bottom(rect, 0.9 * line_height)
    day_axis = take_left(rect, line_height)
    painter.fillRect(rect, context.palette.alternateBase())
    painter.setRenderHint(painter.RenderHint.SmoothPixmapTransform, False)
    upscaled = likelihood.repeat(8, axis=0).repeat(4, axis=1)
    painter.drawImage(rect, create_tint_image(upscaled, color))
    slot_width = rect.width() / _SLOTS_PER_DAY
    day_height = rect.height() / len(_DAY_LETTERS)
    for letter in _DAY_LETTERS:
        cell = take_top(day_axis, day_height)
        fitted_context = context.scale_to_fit(cell, 1, 0.9, max_scale=0.7)
        fitted_context.draw_text(cell, letter, color=secondary_color)
        row_end = QPointF(rect.right(), cell.top())
        context.draw_line(cell.topRight(), row_end, context.palette.base().color(), 0)
    for hour in range(0, 24, 6):
        left = rect.left() + 2 * hour * slot_width
        cell = QRectF(left, hour_axis.top(), 12 * slot_width, line_height)
        context.scale(_SMALL_TEXT_SCALE).draw_text(cell, f"{hour}:00", LEFT, secondary_color)
    if network.slot_index is not None:
        day, slot = divmod(network.slot_index, _SLOTS_PER_DAY)
        cell = QRectF(rect.left(), rect.top(), slot_width, day_height)
        cell.translate(slot * slot_width, day * day_height)
        draw_rounded_rect(painter, cell, with_opacity(color, 0), context.text_color, 1)


def _draw_gauge(
    context: PaintContext, rect: QRectF, network: NetworkSnapshot, color: QColor
) -> None:
    line_height = context.line_height
    value = network.criterion_value
    name = network.criterion_name
    entries = [
        (f"{name} {value:.3f}", context.text_color, name.lower()),
        (f"Threshold {network.threshold:g}", context.secondary_color, "threshold"),
    ]
    context.draw_legend(take_top(rect, 1.3 * line_height), entries)
    track = take_top(rect, line_height)
    maximum = max(value, 1)
    draw_rounded_rect(context.painter, track, with_opacity(UNKNOWN, 0.2), radius=2)
    bar = track.adjusted(0, 0, track.width() * (value / maximum - 1), 0)
    draw_rounded_rect(context.painter, bar, color if network.is_named else UNKNOWN, radius=2)
    threshold_x = track.left() + track.width() * network.threshold / maximum
    top = QPointF(threshold_x, track.top() - 2)
    bottom = QPointF(threshold_x, track.bottom() + 2)
    context.draw_line(top, bottom, context.text_color, 0.12)


def _format_heading(node: CueNode) -> str:
    return f"{node.cue} {node.log_odds:+z.1f}"


def _compute_points(values: Floats, rect: QRectF, is_categorical: bool) -> list[QPointF]:
    """Return the outline of `values` in [0, 1]: columns if `is_categorical`, or else a curve."""
    ys = (rect.bottom() - rect.height() * values).tolist()
    if is_categorical:
        fractions = [(index + side) / len(ys) for index in range(len(ys)) for side in (0, 1)]
        ys = [y for y in ys for _ in range(2)]
    else:
        fractions = [index / (len(ys) - 1) for index in range(len(ys))]
    return [
        QPointF(rect.left() + rect.width() * fraction, y)
        for fraction, y in zip(fractions, ys, strict=True)
    ]
