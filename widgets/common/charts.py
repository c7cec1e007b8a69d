"""Horizontal bar charts."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from widgets.common.diagram import PaintContext, take_left, take_top
from widgets.common.painting import RIGHT, draw_rounded_rect
from widgets.theme import UNKNOWN, with_opacity

_MAX_ROW_HEIGHT_LINES = 2.2  # so that a chart of two bars does not fill a tall panel
_MAX_LABEL_FRACTION = 0.45  # of the chart's width
_MIN_BAR_PIXELS = 2.0  # so that a bar of near-zero length still shows its position


class Bar(NamedTuple):
    """A row of a bar chart."""

    label: str
    start: float
    end: float
    color: QColor
    value_text: str
    term: str  # the glossary key of its tooltip


def format_bars(bars: Sequence[Bar]) -> str:
    """Return the labels and values of `bars`, as an accessible description."""
    return ", ".join(f"{bar.label} {bar.value_text}" for bar in bars)


def draw_bars(
    context: PaintContext, rect: QRectF, bars: Sequence[Bar], minimum: float, maximum: float
) -> QRectF:
    """Draw `bars` with labels and values, on an axis from `minimum` to `maximum`.

    Returns the part of `rect` that the bars' tracks cover.
    """
    row_count = max(len(bars), 1)
    context = context.scale_to_fit(rect, 10, 1.05 * row_count)
    rect = QRectF(rect)
    line_height = context.line_height
    row_height = min(rect.height() / row_count, _MAX_ROW_HEIGHT_LINES * line_height)
    rect.setHeight(row_height * len(bars))
    label_width = max((context.measure_width(bar.label) for bar in bars), default=0)
    label_width = min(label_width, _MAX_LABEL_FRACTION * rect.width())
    gap = 0.4 * line_height
    tracks = rect.adjusted(label_width + gap, 0, -context.measure_width(">99%") - gap, 0)
    for bar in bars:
        row = take_top(rect, row_height)
        context.add_tooltip(row, bar.term, bar.label if bar.term == "posterior" else "")
        context.draw_text(take_left(row, label_width), bar.label, RIGHT)
        context.draw_text(row, bar.value_text, RIGHT)
        track_top = row.top() + 0.19 * row_height
        track = QRectF(tracks.left(), track_top, tracks.width(), 0.62 * row_height)
        draw_bar(context, track, bar, minimum, maximum)
    return tracks


def draw_bar(
    context: PaintContext, track: QRectF, bar: Bar, minimum: float, maximum: float
) -> None:
    """Draw `bar` without text, in a `track` that spans `minimum` to `maximum`."""
    start, end = sorted(
        track.width() * (value - minimum) / (maximum - minimum) for value in (bar.start, bar.end)
    )
    width = max(end - start, _MIN_BAR_PIXELS)
    bar_rect = QRectF(track.left() + start, track.top(), width, track.height())
    radius = 0.15 * context.line_height
    draw_rounded_rect(context.painter, track, with_opacity(UNKNOWN, 0.14), radius=radius)
    draw_rounded_rect(context.painter, bar_rect, bar.color, radius=radius)
