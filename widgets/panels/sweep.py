"""The Sweep panel: misses against false names, over the range of one parameter."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from recognition import Stage, Tunable
from recognition.inspection import ScenarioComparison, Sweep, SweepPoint, WhatIf
from widgets.common.controls import (
    STRETCH,
    create_button,
    create_check_box,
    create_column,
    create_paragraph,
    create_row,
    with_accessible_name,
)
from widgets.common.plot import Plot
from widgets.panels.history import FALSE_ACCEPT_COLOR, FALSE_REJECT_COLOR
from widgets.panels.tunable_controls import create_combo_box
from widgets.theme import UNKNOWN, PersonColors

_MIN_AXIS_PERCENT = 5.0
_MIN_LABEL_DISTANCE = 0.2  # between labeled points, in fractions of the axes
_MAX_VALUE_TICKS = 6
_HINT = (
    "Choose a parameter and press Sweep, to see its misses and false names on the labeled faces."
)
_UNLABELED_HINT = "First say who some faces really are, in the Mistakes panel."


class _SweepPlot(Plot):
    """Marks the best point with a star, and the one in use with a ring."""

    point_clicked = Signal(float)  # the parameter's value

    sweep: Sweep | None = None

    def __init__(self, accessible_name: str) -> None:
        super().__init__(accessible_name)
        self._value = 0.0
        self._best_marker = pg.ScatterPlotItem(symbol="star", size=17, pen=None)
        self._value_marker = pg.ScatterPlotItem(symbol="o", size=19, brush=None)
        self.view.scene().sigMouseClicked.connect(lambda event: self._on_click(event.scenePos()))
        self.view.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_sweep(self, sweep: Sweep | None) -> None:
        """Draw `sweep`, or nothing with None."""
        self.sweep = sweep
        self.item.clear()
        if sweep:
            self._draw_curves(sweep)
            self._best_marker.setData(
                pos=[self.locate_point(sweep.best)], brush=self.palette().highlight().color()
            )
            self.item.addItem(self._value_marker)
            self.item.addItem(self._best_marker)

    def show_value(self, value: float) -> None:
        """Ring the point at `value`, if there is one."""
        self._value = value
        points = (
            [point for point in self.sweep.points if point.value == value] if self.sweep else []
        )
        pen = pg.mkPen(self.palette().text().color(), width=2)
        self._value_marker.clear()
        if points:
            self._value_marker.setData(pos=[self.locate_point(points[0])], pen=pen)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if self.sweep and event.type() in (QEvent.Type.PaletteChange, QEvent.Type.FontChange):
            self.show_sweep(self.sweep)
            self.show_value(self._value)

    def locate_point(self, point: SweepPoint) -> tuple[float, float]:
        """Return the position of `point`, in data coordinates."""
        raise NotImplementedError

    def _draw_curves(self, sweep: Sweep) -> None:
        raise NotImplementedError

    def _measure_distance(self, point: SweepPoint, scene_position: QPointF) -> float:
        offset = self.item.vb.mapViewToScene(QPointF(*self.locate_point(point))) - scene_position
        return math.hypot(offset.x(), offset.y())

    def _set_titles(self, bottom: str, left: str) -> None:
        for side, title in (("bottom", bottom), ("left", left)):
            axis = self.item.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(tickFont=self.font(), maxTickLevel=0)
            axis.label.setFont(self.font())
            axis.setLabel(title)

    def _on_click(self, scene_position: QPointF) -> None:
        if self.sweep:  # of coinciding points, the first in this order wins
            points = sorted(self.sweep.points, key=self.sweep.get_rank)
            nearest = min(points, key=lambda point: self._measure_distance(point, scene_position))
            self.point_clicked.emit(nearest.value)


class TradeOffPlot(_SweepPlot):
    """Misses against false names. The nearer to the origin, the better."""

    def locate_point(self, point: SweepPoint) -> tuple[float, float]:
        return 100 * point.errors.false_accept_rate, 100 * point.errors.false_reject_rate

    def _draw_curves(self, sweep: Sweep) -> None:
        xs, ys = zip(*map(self.locate_point, sweep.points), strict=True)
        text_color = self.palette().text().color()
        self.item.plot(xs, ys, pen=pg.mkPen(UNKNOWN, width=2), **_create_dot_style(text_color))
        width = max(*xs, _MIN_AXIS_PERCENT)
        height = max(*ys, _MIN_AXIS_PERCENT)
        labeled: list[tuple[float, float]] = []
        for point in sorted(sweep.points, key=sweep.get_rank):
            x, y = self.locate_point(point)
            position = x / width, y / height
            if all(math.dist(position, other) > _MIN_LABEL_DISTANCE for other in labeled):
                labeled.append(position)
                text = sweep.tunable.format_value(point.value)
                label = pg.TextItem(text, text_color, anchor=(0, 1.25))
                label.setFont(self.font())
                label.setPos(x, y)
                self.item.addItem(label)
        self._set_titles("false names (%)", "misses (%)")
        self.item.setRange(
            xRange=(-0.06 * width, 1.25 * width), yRange=(-0.08 * height, 1.17 * height), padding=0
        )


class RatePlot(_SweepPlot):
    """Both error rates against the parameter's value."""

    def locate_point(self, point: SweepPoint) -> tuple[float, float]:
        assert self.sweep
        rate = max(point.errors.false_accept_rate, point.errors.false_reject_rate)
        return self.sweep.tunable.to_fraction(point.value), 100 * rate

    def _measure_distance(self, point: SweepPoint, scene_position: QPointF) -> float:
        x: float = self.item.vb.mapSceneToView(scene_position).x()
        return abs(self.locate_point(point)[0] - x)

    def _draw_curves(self, sweep: Sweep) -> None:
        tunable = sweep.tunable
        xs, ys = zip(*map(self.locate_point, sweep.points), strict=True)
        errors = [point.errors for point in sweep.points]
        for rates, color in (
            ([100 * counts.false_reject_rate for counts in errors], FALSE_REJECT_COLOR),
            ([100 * counts.false_accept_rate for counts in errors], FALSE_ACCEPT_COLOR),
        ):
            self.item.plot(xs, rates, pen=pg.mkPen(color, width=2), **_create_dot_style(color))
        ticks = [
            (x, tunable.format_value(point.value))
            for x, point in zip(xs, sweep.points, strict=True)
        ]
        self.item.getAxis("bottom").setTicks([ticks[:: math.ceil(len(ticks) / _MAX_VALUE_TICKS)]])
        self._set_titles(
            f"{tunable.title} ({tunable.unit})" if tunable.unit else tunable.title,
            f"<span style='color:{FALSE_REJECT_COLOR.name()}'>misses</span>, "
            f"<span style='color:{FALSE_ACCEPT_COLOR.name()}'>false names</span> (%)",
        )
        height = max(*ys, _MIN_AXIS_PERCENT)
        self.item.setRange(xRange=(-0.08, 1.08), yRange=(-0.08 * height, 1.17 * height), padding=0)


class SweepChart(QWidget):
    """Both plots of a sweep, below a summary. An exported figure shows only this."""

    def __init__(self) -> None:
        super().__init__()
        self.plots = (
            TradeOffPlot("Misses against false names"),
            RatePlot("Misses and false names at each value"),
        )
        self.summary_label = with_accessible_name(create_paragraph(), "Result of the sweep")
        plot_row = create_row(*self.plots)
        self.summary_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setLayout(create_column(self.summary_label, plot_row, grow=plot_row))

    def show_sweep(self, sweep: Sweep | None, value: float = 0.0) -> None:
        """Draw `sweep`, in which the parameter now has `value`."""
        for plot in self.plots:
            plot.setVisible(sweep is not None)
            if plot.sweep is not sweep:
                plot.show_sweep(sweep)
            plot.show_value(value)
        if sweep:
            self.summary_label.setText(_format_summary(sweep, value))


class SweepView(QWidget):
    """Requests a sweep, shows it, and lets the user try and apply its values."""

    sweep_requested = Signal(Tunable, bool)  # and whether every frame is to be counted
    cancel_requested = Signal()
    value_tried = Signal(str, float)  # the parameter's name and value
    apply_requested = Signal()
    csv_requested = Signal()

    def __init__(self, colors: PersonColors) -> None:
        super().__init__()
        self.sweep: Sweep | None = None
        self._tunables: Sequence[Tunable] = ()
        self._stored_values: Mapping[str, float] = {}
        self._what_if = WhatIf()
        self._is_running = False
        self._has_labels = False
        self.parameter_box = create_combo_box("Parameter to sweep", min_length=13)
        self.parameter_box.setMaxVisibleItems(30)
        self.parameter_box.currentIndexChanged.connect(self._update_controls)
        self.run_button = create_button("Sweep", self._on_run_clicked)
        self.every_frame_box = create_check_box("every frame", "Count every frame")
        self.every_frame_box.setToolTip("Slower. Otherwise about one frame a second is counted")
        self.best_button = create_button("Try the best", self._try_best)
        self.apply_button = create_button("Apply", self.apply_requested.emit)
        self.apply_button.setToolTip("Store the values that What if holds")
        self.csv_button = create_button("CSV…", self.csv_requested.emit)
        self.chart = SweepChart()
        for plot in self.chart.plots:
            plot.point_clicked.connect(self._try_value)
        heading = create_row(
            self.parameter_box,
            self.run_button,
            self.every_frame_box,
            STRETCH,
            self.best_button,
            self.apply_button,
            self.csv_button,
        )
        self.setLayout(create_column(heading, self.chart, margin=8, grow=self.chart))
        self._update_controls()

    def show_tunables(
        self, tunables: Sequence[Tunable], stored_values: Mapping[str, float]
    ) -> None:
        """Offer `tunables`, which have `stored_values` by name."""
        self._stored_values = stored_values
        if tunables != self._tunables:
            self._tunables = tunables
            with QSignalBlocker(self.parameter_box):
                self.parameter_box.clear()
                self.parameter_box.addItems([tunable.title for tunable in tunables])
            if self.sweep and self.sweep.tunable not in tunables:
                self.sweep = None
        self._update_controls()

    def show_sweep(self, sweep: Sweep | None, is_running: bool = False) -> None:
        """Display `sweep`, or with None no result."""
        self.sweep = sweep
        self._is_running = is_running
        self._update_controls()

    def show_progress(self, stage: str, completed: int, total: int) -> None:
        """Display a `Progress` report of the running sweep."""
        self.chart.summary_label.setText(f"{stage}: {completed / max(total, 1):.0%}")

    def show_what_if(self, what_if: WhatIf) -> None:
        """Mark the value that `what_if` gives the parameter."""
        self._what_if = what_if
        self._update_controls()

    def show_content(self, comparison: ScenarioComparison) -> None:
        """Note whether any face is labeled."""
        if self._has_labels != bool(comparison.labeled_track_count):
            self._has_labels = not self._has_labels
            self._update_controls()

    def show_placeholder(self, text: str) -> None:
        """Do nothing, since a sweep does not depend on the face in view."""

    def capture_figure(self) -> Callable[[], QWidget] | None:
        """Return a factory of the present chart, or None without a sweep."""
        sweep = self.sweep
        return partial(_create_figure, sweep, self._get_value(sweep)) if sweep else None

    def _get_value(self, sweep: Sweep) -> float:
        name = sweep.tunable.name
        return self._what_if.values.get(name, self._stored_values[name])

    def _update_controls(self) -> None:
        sweep = self.sweep
        index = self.parameter_box.currentIndex()
        may_sample = index >= 0 and self._tunables[index].stage in (Stage.FACE, Stage.GRAPH)
        self.every_frame_box.setVisible(may_sample)
        self.run_button.setText("Stop" if self._is_running else "Sweep")
        self.best_button.setEnabled(bool(sweep))
        self.csv_button.setEnabled(bool(sweep))
        self.apply_button.setEnabled(bool(sweep) and self._what_if.is_storable)
        self.chart.show_sweep(sweep, self._get_value(sweep) if sweep else 0.0)
        if not sweep:
            hint = _HINT if self._has_labels else _UNLABELED_HINT
            self.chart.summary_label.setText("Sweeping…" if self._is_running else hint)

    def _on_run_clicked(self) -> None:
        if self._is_running:
            self.cancel_requested.emit()
        elif self._tunables:
            tunable = self._tunables[self.parameter_box.currentIndex()]
            self.sweep_requested.emit(tunable, self.every_frame_box.isChecked())

    def _try_best(self) -> None:
        if self.sweep:
            self._try_value(self.sweep.best.value)

    def _try_value(self, value: float) -> None:
        if self.sweep:
            self.value_tried.emit(self.sweep.tunable.name, value)


def _create_dot_style(color: QColor) -> dict[str, object]:
    return {"symbol": "o", "symbolSize": 6, "symbolBrush": color, "symbolPen": None}


def _format_summary(sweep: Sweep, value: float) -> str:
    def format_point(point: SweepPoint) -> str:
        misses, false_names = point.errors.format_rates()
        text = sweep.tunable.format_value(point.value)
        return f"{sweep.tunable.title} {text}: misses {misses}, false names {false_names}"

    lines = [f"★ Best, {format_point(sweep.best)}"]
    lines += [f"○ In use, {format_point(point)}" for point in sweep.points if point.value == value]
    if sweep.is_sampled:
        lines[-1] += ". Frames were sampled"
    return "\n".join(lines)


def _create_figure(sweep: Sweep, value: float) -> QWidget:
    chart = SweepChart()
    chart.show_sweep(sweep, value)
    values_text = ", ".join(sweep.tunable.format_value(point.value) for point in sweep.points)
    notes = [f"Truth: {sweep.truth_text}.", f"Values tried: {values_text}."]
    if sweep.changes_text:
        notes.append(f"With {sweep.changes_text}.")
    view = QWidget()
    note_label = create_paragraph(" ".join(notes), scale=0.9, secondary=True)
    view.setLayout(create_column(chart, note_label, grow=chart))
    return view
