"""The Why panel: the explanation's text above a waterfall chart of each cue's log-odds."""

import math
from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtWidgets import QWidget

from recognition.inspection import Explanation
from widgets.common.charts import Bar, draw_bars, format_bars
from widgets.common.controls import create_column, create_paragraph, with_accessible_name
from widgets.common.diagram import Diagram, PaintContext, take_bottom
from widgets.common.painting import LEFT, RIGHT
from widgets.theme import PersonColors

AXIS_STEP_LOG_ODDS = 4  # axis limits are quantized, so that the bars do not jitter


class ExplanationView(QWidget):
    """The Why panel."""

    def __init__(self, colors: PersonColors) -> None:
        super().__init__()
        self.text_label = with_accessible_name(create_paragraph(), "Explanation")
        # Reserve a typical text's height, so that the bars move only for a longer one.
        self.text_label.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.text_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.waterfall = _WaterfallChart(colors)
        self.setLayout(
            create_column(self.text_label, self.waterfall, margin=8, grow=self.waterfall)
        )

    def show_content(self, explanation: Explanation) -> None:
        """Display `explanation`."""
        self.text_label.setText(explanation.text)
        self.waterfall.show_content(explanation)


class _WaterfallChart(Diagram[Explanation]):
    def __init__(self, colors: PersonColors) -> None:
        super().__init__(colors, "Waterfall of log-odds")
        self.bars: Sequence[Bar] = ()
        self.setMinimumHeight(6 * self.line_height)

    def show_content(self, content: Explanation) -> None:
        super().show_content(content)
        self.bars = create_waterfall_bars(content, self._colors)
        self.setAccessibleDescription(format_bars(self.bars))

    def paint_content(self, context: PaintContext, rect: QRectF, content: Explanation) -> None:
        fitted_context = context.scale_to_fit(rect, 30, 2.2 * len(self.bars) + 2, max_scale=1.5)
        is_larger = fitted_context.line_height > context.line_height
        draw_waterfall(fitted_context if is_larger else context, rect, content)


def create_waterfall_bars(explanation: Explanation, colors: PersonColors) -> list[Bar]:
    """Return a bar for each step of `explanation`, and a last one for their sum."""

    def create_bar(label: str, start: float, end: float, term: str) -> Bar:
        favored = explanation.best if end >= start else explanation.alternative
        return Bar(label, start, end, colors(favored.person_id), f"{end - start:+z.1f}", term)

    bars = [
        create_bar(f"{cue} ({value_text})" if value_text else cue, start, end, term=cue)
        for cue, value_text, start, end in explanation.steps
    ]
    return [*bars, create_bar("= posterior", 0, explanation.total_log_odds, term="log-odds")]


def draw_waterfall(context: PaintContext, rect: QRectF, explanation: Explanation) -> None:
    """Draw the cumulative log-odds of `explanation`, on an axis from alternative to best."""
    rect = QRectF(rect)
    small_context = context.scale(0.85)
    color = context.secondary_color
    ends = [step.end / AXIS_STEP_LOG_ODDS for step in explanation.steps]
    minimum = AXIS_STEP_LOG_ODDS * min(math.floor(min(ends)), -0.5)
    maximum = AXIS_STEP_LOG_ODDS * max(math.ceil(max(ends)), 0.5)
    take_bottom(rect, 2 * small_context.line_height)
    bars = create_waterfall_bars(explanation, context.colors)
    tracks = draw_bars(context, rect, bars, minimum, maximum)
    zero_x = tracks.left() - tracks.width() * minimum / (maximum - minimum)
    context.draw_line(QPointF(zero_x, tracks.top()), QPointF(zero_x, tracks.bottom()), color, 0)
    axis = QRectF(tracks.left(), tracks.bottom(), tracks.width(), small_context.line_height)
    small_context.draw_text(axis, f"{minimum:+g}", LEFT, color)
    small_context.draw_text(axis, f"{maximum:+g}", RIGHT, color)
    caption = f"◂ {explanation.alternative.name}   ·   log-odds   ·   {explanation.best.name} ▸"
    caption_rect = QRectF(rect.left(), axis.bottom(), rect.width(), small_context.line_height)
    small_context.draw_text(caption_rect, caption, color=color, term="log-odds")
