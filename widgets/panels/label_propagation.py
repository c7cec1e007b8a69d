"""The Graph panel's playback of label propagation: its controls, its drawing and its chart."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QHideEvent
from PySide6.QtWidgets import QSlider, QWidget

from recognition import EdgeKind, format_percent
from recognition.inspection import GraphLayout
from widgets.common.controls import create_button, create_row, with_accessible_name
from widgets.common.diagram import PaintContext, take_bottom, take_left, take_top
from widgets.common.painting import LEFT, create_square, draw_rounded_rect
from widgets.panels.graph_nodes import PROBE, Node, draw_marker, draw_node, get_value_color
from widgets.theme import UNKNOWN, blend, with_opacity

_FRAME_INTERVAL_MS = 50
_FRAMES_PER_STEP = 25
_MIN_EDGE_FRACTION = 2e-3  # of a node's weight; lighter edges would clutter the plot
_UNLABELED_KINDS = (EdgeKind.RECENT, EdgeKind.SUPPORT)  # in the order of `LabelPropagation`
_TOP_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop


class PropagationControls(QWidget):
    """Plays, pauses and scrubs the steps."""

    position_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        # An index into the steps, with a fraction between two. None shows the solved graph.
        self.position: float | None = None
        self._timer = QTimer(self, interval=_FRAME_INTERVAL_MS)
        self._timer.timeout.connect(self._advance_frame)
        self.play_button = create_button("", self.toggle_playback, "play")
        self.pause_button = create_button("Pause", self.toggle_playback, "pause")
        self.slider = with_accessible_name(QSlider(Qt.Orientation.Horizontal), "Step")
        self.slider.setPageStep(1)
        self.slider.valueChanged.connect(self._seek_step)
        self.close_button = create_button("Done", lambda: self._seek_step(None))
        self.setLayout(
            create_row(self.slider, self.play_button, self.pause_button, self.close_button)
        )
        self.set_position(None)

    def set_step_count(self, step_count: int) -> None:
        """Follow the graph in view, which has `step_count` steps."""
        self.slider.blockSignals(True)
        self.slider.setMaximum(step_count - 1)
        self.slider.blockSignals(False)

    def toggle_playback(self) -> None:
        """Pause at the current step, or play: from the start, if the last step was reached."""
        position = self.position
        if self._timer.isActive():
            self._seek_step(math.floor(position or 0))
        else:
            self._timer.start()
            self.set_position(0 if position is None or self._is_last(position) else position)

    def hideEvent(self, event: QHideEvent) -> None:
        if self._timer.isActive():
            self.toggle_playback()

    def _is_last(self, position: float) -> bool:
        return position >= self.slider.maximum()

    def _advance_frame(self) -> None:
        position = round((self.position or 0) + 1 / _FRAMES_PER_STEP, 6)
        if self._is_last(position):
            self._seek_step(position)
        else:
            self.set_position(position)

    def _seek_step(self, position: float | None) -> None:
        self._timer.stop()
        # Infinity stays at the solution when a later frame needs more steps.
        self.set_position(math.inf if position and self._is_last(position) else position)

    def set_position(self, position: float | None) -> None:
        """Show `position`, without starting or stopping the playback."""
        self.position = position
        is_playing = self._timer.isActive()
        had_focus = self.isAncestorOf(self.window().focusWidget() or self.window())
        self.slider.blockSignals(True)
        self.slider.setValue(int(min(position or 0, self.slider.maximum())))
        self.slider.blockSignals(False)
        label = "Play the spreading" if position is None else "Play"
        if label != self.play_button.text():
            self.play_button.set_label(label)
            self.slider.setFixedWidth(6 * self.fontMetrics().height())
        self.play_button.setVisible(not is_playing)
        self.pause_button.setVisible(is_playing)
        self.slider.setVisible(position is not None)
        self.close_button.setVisible(position is not None)
        if had_focus and not self.slider.hasFocus():
            (self.pause_button if is_playing else self.play_button).setFocus()
        self.position_changed.emit()


class _Transfer(NamedTuple):
    """An edge, in the direction in which it carries a label to an unlabeled node."""

    source: QPointF
    target: QPointF
    fraction: float  # of the target's weight
    value: float  # of the source, from unknown at 0 to the person at 1
    coverage: float  # of the source


def draw_propagation(
    context: PaintContext,
    layout: GraphLayout,
    center: QPointF,
    nodes: Sequence[Node],
    position: float,
) -> None:
    """Draw `nodes`, and the selected face at `center`, at `position` among the steps.

    Between two steps, dots carry the labels along the edges.
    """
    attribution = layout.attribution
    propagation = layout.propagation
    line_height = context.line_height
    index = int(position)
    progress = position - index
    unlabeled = [node for kind in _UNLABELED_KINDS for node in nodes if node.group.kind == kind]
    labeled = [node for node in nodes if node.group.kind not in _UNLABELED_KINDS]
    points = [*(node.position for node in unlabeled), center]
    transfers = [
        transfer
        for transfer in _list_transfers(layout, labeled, points, index)
        if transfer.fraction > _MIN_EDGE_FRACTION
    ]
    for source, target, fraction, _, _ in transfers:
        context.draw_line(source, target, with_opacity(UNKNOWN, 0.3), 0.3 * math.sqrt(fraction))
    for node in labeled:
        draw_node(context, attribution, node)
    kinds = [*(node.group.kind for node in unlabeled), PROBE]
    for row, (kind, point) in enumerate(zip(kinds, points, strict=True)):
        value = propagation.values[index, row]
        coverage = propagation.coverage[index, row]
        color = get_value_color(context, attribution, value)
        fill = blend(context.palette.base().color(), color, coverage)
        draw_marker(context.scale(1.25), kind, point, fill, context.text_color)
        detail = f"Labels have reached {coverage:.0%} of it; its value is {value:.2f}"
        context.add_tooltip(create_square(point, 0.8 * line_height), kind, detail)
    for source, target, fraction, value, coverage in transfers if progress else ():
        side = line_height * (0.2 + 0.5 * math.sqrt(fraction)) * math.sqrt(coverage)
        dot = create_square(source + (target - source) * progress, side)
        color = get_value_color(context, attribution, value)
        draw_rounded_rect(context.painter, dot, color, context.palette.base().color(), side)


def _list_transfers(
    layout: GraphLayout, labeled: Sequence[Node], points: Sequence[QPointF], index: int
) -> Iterator[_Transfer]:
    """Only the selected face has all its edges. The others' are bundled, to the template and γ."""
    propagation = layout.propagation
    total_weight = sum(float(group.weights.sum()) for group in layout.attribution.edge_groups)
    bundles = {
        EdgeKind.TEMPLATE: propagation.to_person,
        EdgeKind.REGULARIZER: propagation.to_unknown,
    }
    for group, row, source in labeled:
        value = group.values[row]
        yield _Transfer(source, points[-1], group.weights[row] / total_weight, value, 1)
        for target, fraction in zip(points[:-1], bundles.get(group.kind, ()), strict=False):
            yield _Transfer(source, target, fraction, value, 1)
    for first, second, fraction in propagation.edges:
        for source_row, target_row in ((first, second), (second, first)):
            value = propagation.values[index, source_row]
            coverage = propagation.coverage[index, source_row]
            yield _Transfer(points[source_row], points[target_row], fraction, value, coverage)


def draw_propagation_chart(
    context: PaintContext, rect: QRectF, layout: GraphLayout, position: float
) -> None:
    """Draw the selected face's labels at each step up to `position`, under an explanation."""
    rect = QRectF(rect)
    propagation = layout.propagation
    line_height = context.line_height
    secondary_color = context.secondary_color
    small_context = context.scale(0.9)
    person_color = get_value_color(context, layout.attribution)
    index = int(position)
    step = propagation.steps[index]
    title = f"Step {step:,}"
    text = "Each unlabelled face takes the weighted mean of its neighbours."
    if index == len(propagation.steps) - 1:
        title += ": the harmonic solution"
        text = "Nothing changes any more: each face is the weighted mean of its neighbours."
        if step == 1:
            text = "One step is enough for a clear case. A borderline face takes more."
    elif not step:
        text = "Samples carry the name, and negatives and γ carry unknown. The rest has no label."
    title_rect = take_top(rect, 1.3 * line_height)
    context.scale(1, bold=True).draw_text(title_rect, title, LEFT, term="propagation")
    small_context.draw_paragraph(
        take_top(rect, 2.9 * line_height), text, _TOP_LEFT, secondary_color
    )

    coverages = propagation.coverage[:, -1]
    person_fractions = coverages * propagation.values[:, -1]
    unknown_fractions = coverages - person_fractions
    legend: list[tuple[str, float, QColor]] = [
        (layout.attribution.name, person_fractions[index], person_color),
        ("unknown", unknown_fractions[index], UNKNOWN),
        ("no label yet", 1 - coverages[index], with_opacity(UNKNOWN, 0.16)),
    ]
    for label, fraction, color in legend:
        row = take_top(rect, 1.1 * line_height)
        swatch = create_square(take_left(row, line_height).center(), 0.7 * line_height)
        draw_rounded_rect(context.painter, swatch, color, radius=2)
        percent_text = format_percent(fraction) if step else f"{fraction:.0%}"
        small_context.draw_text(take_left(row, 2.8 * line_height), percent_text)
        small_context.draw_text(row, label, LEFT)
    take_top(rect, 0.4 * line_height)
    axis_context = context.scale(0.8)
    caption_rect = take_bottom(rect, 1.3 * line_height)
    axis_context.draw_text(caption_rect, "This face, by step", color=secondary_color)
    axis = take_bottom(rect, axis_context.line_height)
    width = rect.width() / len(propagation.steps)
    for column, column_step in enumerate(propagation.steps):
        track = take_left(rect, width).adjusted(0.1 * width, 0, -0.1 * width, 0)
        label = f"{column_step // 1000}k" if column_step >= 1000 else str(column_step)
        label_color = None if column == index else secondary_color
        axis_context.draw_text(take_left(axis, width), label, color=label_color)
        context.painter.fillRect(track, with_opacity(UNKNOWN, 0.16))
        if column <= index:
            height = track.height()
            person_rect = take_bottom(track, person_fractions[column] * height)
            context.painter.fillRect(person_rect, person_color)
            context.painter.fillRect(take_top(track, unknown_fractions[column] * height), UNKNOWN)
