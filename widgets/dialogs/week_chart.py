"""A person's logged visits in the last seven days, as a bar for each day."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter

from recognition import DaySummary, format_count, format_duration
from widgets.common.painting import Canvas, draw_rounded_rect, draw_text
from widgets.theme import UNKNOWN, with_opacity

_HEIGHT_LINES = 5
_MIN_BAR_PIXELS = 3


class WeekChart(Canvas):
    """A bar's height is the day's total duration."""

    def __init__(self) -> None:
        super().__init__()
        self._days: Sequence[DaySummary] = ()
        self._color = UNKNOWN
        self.setAccessibleName("The last seven days")
        self.setFixedHeight(_HEIGHT_LINES * self.line_height)

    def show_days(self, days: Sequence[DaySummary], color: QColor) -> None:
        """Show `days` from left to right, with bars in `color`."""
        self._days = days
        self._color = color
        texts = (f"{day.day:%A}: {_format_totals(day)}" for day in days if day.visit_count)
        self.setAccessibleDescription("; ".join(texts))
        self.update()

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        line_height = self.line_height
        max_seconds = max((day.duration_seconds for day in self._days), default=0) or 1
        max_bar_height = rect.height() - 2 * line_height - _MIN_BAR_PIXELS
        text_color = self.palette().text().color()
        for index, day in enumerate(self._days):
            width = rect.width() / len(self._days)
            label_rect = QRectF(index * width, rect.bottom() - line_height, width, line_height)
            draw_text(painter, label_rect, f"{day.day:%a %d}", self.font(), self.secondary_color)
            height = _MIN_BAR_PIXELS + max_bar_height * day.duration_seconds / max_seconds
            bar = QRectF(
                label_rect.left() + width / 4, label_rect.top() - height, width / 2, height
            )
            color = self._color if day.visit_count else with_opacity(UNKNOWN, 0.25)
            draw_rounded_rect(painter, bar, color, radius=2)
            if day.visit_count:
                label_rect.moveBottom(bar.top())
                draw_text(painter, label_rect, _format_totals(day), self.font(), text_color)


def _format_totals(day: DaySummary) -> str:
    return f"{format_count(day.visit_count, 'visit')}, {format_duration(day.duration_seconds)}"
