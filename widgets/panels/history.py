"""The History panel, which plots the posterior over time."""

import html
import math
from collections.abc import Sequence
from enum import StrEnum
from itertools import zip_longest
from typing import cast

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QBoxLayout, QSizePolicy

from recognition import MAX_CANDIDATES, Floats, format_count, format_percent
from recognition.inspection import ErrorKind, History
from widgets.common.controls import (
    create_paragraph,
)
from widgets.common.plot import Plot
from widgets.glossary import format_term_tooltip
from widgets.theme import UNKNOWN, PersonColors, with_opacity

_SPAN_STEP_SECONDS = 10  # the time axis grows in steps, so that it does not rescale every frame
_TICK_ROW_HEIGHT = 0.11  # in units of probability
_MAX_NAME_LENGTH = 16
_MAX_EDIT_LABEL_LENGTH = 40
_MIN_HEIGHT_FOR_TITLES_PIXELS = 360
# Both differ from every person's color.
FALSE_REJECT_COLOR = QColor("#8b5cf6")
FALSE_ACCEPT_COLOR = QColor("#e11d48")
_WITHHELD_COLOR = QColor("#b7791f")


class TickKind(StrEnum):
    """The events that are marked in rows below the curves."""

    WITHHELD = "withheld"
    CHANGED = "changed"
    FALSE_REJECT = "false reject"
    FALSE_ACCEPT = "false accept"
    HYPOTHETICAL_FALSE_REJECT = "hypothetical false reject"
    HYPOTHETICAL_FALSE_ACCEPT = "hypothetical false accept"


_ACTUAL_ERROR_TICKS = TickKind.FALSE_REJECT, TickKind.FALSE_ACCEPT
_HYPOTHETICAL_ERROR_TICKS = TickKind.HYPOTHETICAL_FALSE_REJECT, TickKind.HYPOTHETICAL_FALSE_ACCEPT

type _TickSeries = tuple[TickKind, Sequence[float], QColor]  # with the times of its events


class HistoryPlot(Plot):
    """Plots actual curves solid and hypothetical ones dashed, above rows of event ticks."""

    clicked = Signal(float)  # seconds relative to the newest frame, so never positive

    def __init__(self, colors: PersonColors) -> None:
        super().__init__("History of the posterior")
        self._colors = colors
        # What is displayed, to skip updates that would change nothing.
        self._axes_state: object = None
        self._edit_labels: tuple[str, ...] = ()
        self.curves = _create_curve_items()
        self.hypothetical_curves = _create_curve_items()
        for curve in self.curves:
            curve.setSegmentedLineMode("on")  # much faster than a thick path
        threshold_pen = pg.mkPen(UNKNOWN, style=Qt.PenStyle.DotLine)
        self.threshold_line = pg.InfiniteLine(angle=0, pen=threshold_pen)
        floor_pen = pg.mkPen(_WITHHELD_COLOR, style=Qt.PenStyle.DotLine)
        self.floor_line = pg.InfiniteLine(angle=0, pen=floor_pen)
        self.face_curve = pg.PlotCurveItem(connect="finite", pen=pg.mkPen(_WITHHELD_COLOR))
        self.cursor_line = pg.InfiniteLine(pen=pg.mkPen(UNKNOWN, width=2))
        self.tick_items = {kind: pg.PlotCurveItem(connect="pairs") for kind in TickKind}
        self.edit_markers: list[pg.InfiniteLine] = []
        for item in (
            self.threshold_line,
            self.floor_line,
            self.cursor_line,
            *reversed(self.curves),
            *reversed(self.hypothetical_curves),
            self.face_curve,
            *self.tick_items.values(),
        ):
            self.item.addItem(item)
        self.item.showAxis("right")
        self.legend_label = create_paragraph(scale=0.9)
        self.legend_label.setTextFormat(Qt.TextFormat.RichText)
        self.legend_label.setIndent(8)
        # Beside wrapped text, a scroll area would grant the plot its whole preferred height.
        self.view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        layout = cast(QBoxLayout, self.layout())
        layout.insertWidget(0, self.legend_label)
        layout.setStretchFactor(self.view, 1)
        layout.setSpacing(0)
        self.view.scene().sigMouseClicked.connect(lambda event: self._on_click(event.scenePos()))
        self.threshold_line.hide()
        self.floor_line.hide()
        self.setToolTip(format_term_tooltip("history"))
        self._update_axes(_SPAN_STEP_SECONDS, (), None)

    def show_placeholder(self, text: str) -> None:
        """Hide the curves. The axes stay, so that the plot does not flicker when a face is lost."""
        for item in (*self.curves, *self.hypothetical_curves, self.face_curve, self.cursor_line):
            item.hide()

    def show_content(self, history: History) -> None:
        """Display `history`."""
        pen_width = 2 * self.devicePixelRatio()  # cosmetic pens are measured in device pixels
        self._update_curves(history, pen_width)
        self.threshold_line.setVisible(history.threshold is not None)
        self.threshold_line.setPos(history.threshold or 0)
        self.floor_line.setVisible(bool(history.face_floor))
        self.face_curve.setVisible(bool(history.face_floor))
        if floor := history.face_floor:
            self.floor_line.setPos(floor.probability)
            self.face_curve.setData(history.seconds, floor.probabilities)
        self.cursor_line.setVisible(history.cursor_seconds < 0)
        self.cursor_line.setPos(history.cursor_seconds)
        row_titles = self._update_ticks(history, 1.5 * pen_width)
        self._update_edit_markers(history.edits)
        self._update_legend(history)
        has_titles = self.height() > _MIN_HEIGHT_FOR_TITLES_PIXELS
        for side, title in (("left", "posterior"), ("bottom", "time before the last frame")):
            axis = self.item.getAxis(side)
            if axis.label.isVisible() != has_titles:
                axis.setLabel(title if has_titles else None)
        duration = -history.seconds[0]
        step = 2 if duration < _SPAN_STEP_SECONDS else _SPAN_STEP_SECONDS
        self._update_axes(step * (int(duration / step) + 1), row_titles, history.threshold)

    def _update_curves(self, history: History, pen_width: float) -> None:
        items = zip_longest(self.curves, self.hypothetical_curves, history.curves)
        for actual_item, hypothetical_item, curve in items:
            has_hypothetical = curve is not None and curve.hypothetical_probabilities is not None
            actual_item.setVisible(curve is not None)
            hypothetical_item.setVisible(has_hypothetical)
            if curve is None:
                continue
            color = self._colors(curve.person_id)
            actual_color = with_opacity(color, 0.55) if has_hypothetical else color
            pen = pg.mkPen(actual_color, width=pen_width)
            actual_item.setData(history.seconds, curve.probabilities, pen=pen)
            if has_hypothetical:
                pen = pg.mkPen(color, width=pen_width, style=Qt.PenStyle.DashLine)
                probabilities = curve.hypothetical_probabilities
                hypothetical_item.setData(history.seconds, probabilities, pen=pen)

    def _update_ticks(self, history: History, pen_width: float) -> tuple[str, ...]:
        """Draw a tick at the time of each event, and return the titles of the rows in use."""
        rows: dict[str, list[_TickSeries]] = {
            reason.value: [(TickKind.WITHHELD, times, _WITHHELD_COLOR)]
            for reason, times in history.withheld_times.items()
        }
        if history.changed_times is not None:
            text_color = self.palette().text().color()
            rows["changed"] = [(TickKind.CHANGED, history.changed_times, text_color)]
        for title, errors, kinds in (
            ("wrong", history.actual_errors, _ACTUAL_ERROR_TICKS),
            ("what if", history.hypothetical_errors, _HYPOTHETICAL_ERROR_TICKS),
        ):
            if errors:
                rows[title] = [
                    (kinds[0], errors[ErrorKind.FALSE_REJECT], FALSE_REJECT_COLOR),
                    (kinds[1], errors[ErrorKind.FALSE_ACCEPT], FALSE_ACCEPT_COLOR),
                ]
        segments: dict[TickKind, list[Floats]] = {kind: [np.zeros((2, 0))] for kind in TickKind}
        for index, series in enumerate(rows.values()):
            center = _get_row_center(index)
            y_range = [center - 0.4 * _TICK_ROW_HEIGHT, center + 0.4 * _TICK_ROW_HEIGHT]
            for kind, times, color in series:
                self.tick_items[kind].setPen(pg.mkPen(color, width=pen_width))
                segments[kind].append(np.array([np.repeat(times, 2), np.tile(y_range, len(times))]))
        for kind, item in self.tick_items.items():
            item.setData(*np.hstack(segments[kind]))
        return tuple(rows)

    def _update_edit_markers(self, edits: Sequence[tuple[float, str]]) -> None:
        labels = tuple(label for _, label in edits)
        if labels != self._edit_labels:
            self._edit_labels = labels
            for marker in self.edit_markers:
                self.item.removeItem(marker)
            color = self.palette().text().color()
            self.edit_markers = [
                _create_edit_marker(label, index, color) for index, label in enumerate(labels)
            ]
            for marker in self.edit_markers:
                self.item.addItem(marker)
        for marker, (seconds, _) in zip(self.edit_markers, edits, strict=True):
            marker.setPos(seconds)

    def _update_legend(self, history: History) -> None:
        text_color = self.palette().text().color()
        entries = [
            ("━", self._colors(curve.person_id), curve.name[:_MAX_NAME_LENGTH])
            for curve in history.curves
        ]
        if floor := history.face_floor:
            entries.append(("─", _WITHHELD_COLOR, "face alone"))
            entries.append(
                ("┈", _WITHHELD_COLOR, f"face floor {format_percent(floor.probability)}")
            )
        if history.changed_times is not None:
            frames_text = format_count(len(history.changed_times), "frame")
            entries.append(("╍", text_color, f"what if: {frames_text} changed"))
        if history.actual_errors:
            entries.append(("▮", FALSE_REJECT_COLOR, "miss"))
            entries.append(("▮", FALSE_ACCEPT_COLOR, "false name"))
        entries_html = "&nbsp; ".join(
            f"<span style='color:{color.name()}'>{symbol}</span>&nbsp;"
            + html.escape(text).replace(" ", "&nbsp;")
            for symbol, color, text in entries
        )
        self.legend_label.setText(entries_html)
        description = ", ".join(text for _, _, text in entries)
        self.setAccessibleDescription(f"{history.frame_label}: {description}")

    def _update_axes(
        self, span_seconds: int, row_titles: Sequence[str], threshold: float | None
    ) -> None:
        state = (
            span_seconds,
            row_titles,
            threshold,
            self.font(),
            self.item.getAxis("left").label.isVisible(),
        )
        if state == self._axes_state:
            return
        self._axes_state = state
        title_width = 14 + self.item.getAxis("left").label.isVisible() * self.fontMetrics().height()
        longest_title = max(["changed", *row_titles], key=len)
        for side, longest_label in (("left", longest_title), ("right", "threshold")):
            axis = self.item.getAxis(side)
            axis.setStyle(tickLength=0, tickFont=self.font())
            axis.setWidth(self.fontMetrics().horizontalAdvance(longest_label) + title_width)
        self.item.getAxis("bottom").setStyle(tickFont=self.font())
        step = _choose_tick_step(span_seconds)
        time_ticks = [(-seconds, f"−{seconds} s") for seconds in range(step, span_seconds, step)]
        row_ticks = [(_get_row_center(index), title) for index, title in enumerate(row_titles)]
        self.item.getAxis("bottom").setTicks([time_ticks])
        self.item.getAxis("left").setTicks([[(0, "0%"), (0.5, "50%"), (1, "100%"), *row_ticks]])
        self.item.getAxis("right").setTicks([[(threshold, "threshold")] if threshold else []])
        self.item.setRange(
            xRange=(-span_seconds, span_seconds / 200),
            yRange=(_get_row_center(len(row_titles)), 1.08),
            padding=0,
        )

    def _on_click(self, scene_position: QPointF) -> None:
        self.clicked.emit(min(self.item.vb.mapSceneToView(scene_position).x(), 0.0))


def _create_curve_items() -> list[pg.PlotCurveItem]:
    return [pg.PlotCurveItem(connect="finite") for _ in range(MAX_CANDIDATES + 1)]


def _create_edit_marker(label: str, index: int, color: QColor) -> pg.InfiniteLine:
    """Labels are staggered by `index`, so that neighbors do not overlap."""
    options = {"position": 0.75 - 0.2 * (index % 3), "color": color, "anchors": [(1, 0.5)] * 2}
    pen = pg.mkPen(with_opacity(color, 0.6), style=Qt.PenStyle.DashDotLine)
    # pyqtgraph treats the label as a format string.
    escaped_label = label[:_MAX_EDIT_LABEL_LENGTH].replace("{", "{{").replace("}", "}}")
    return pg.InfiniteLine(pen=pen, label=escaped_label, labelOpts=options)


def _choose_tick_step(span_seconds: int) -> int:
    if span_seconds <= 10:
        return max(span_seconds // 5, 1)
    return 5 if span_seconds <= 20 else 10 * math.ceil(span_seconds / 80)


def _get_row_center(index: int) -> float:
    return -0.22 - 2 * _TICK_ROW_HEIGHT * index
