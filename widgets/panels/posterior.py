"""The Posterior panel: one bar per identity."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF

from recognition import format_percent
from recognition.inspection import PosteriorEntry
from widgets.common.charts import Bar, draw_bars, format_bars
from widgets.common.diagram import Diagram, PaintContext, inset, take_bottom
from widgets.common.painting import LEFT, RIGHT
from widgets.theme import PersonColors


class PosteriorView(Diagram[Sequence[PosteriorEntry]]):
    """The Posterior panel. Its text grows with the available space."""

    def __init__(self, colors: PersonColors) -> None:
        super().__init__(colors, "Posterior")
        self.bars: Sequence[Bar] = ()
        self.setMinimumSize(10 * self.line_height, 4 * self.line_height)

    def show_content(self, content: Sequence[PosteriorEntry]) -> None:
        super().show_content(content)
        self.bars = _create_bars(content, self._colors)
        self.setAccessibleDescription(format_bars(self.bars))

    def paint_content(
        self, context: PaintContext, rect: QRectF, content: Sequence[PosteriorEntry]
    ) -> None:
        fitted_context = context.scale_to_fit(rect, 22, 2.2 * len(content) + 2, max_scale=2)
        factor = max(1.0, fitted_context.line_height / context.line_height)
        draw_posterior(context.scale(factor), inset(rect, 8), content)


def draw_posterior(
    context: PaintContext, rect: QRectF, posterior: Sequence[PosteriorEntry]
) -> None:
    """Draw `posterior` as bars, with an axis if `rect` is tall enough."""
    rect = QRectF(rect)
    small_context = context.scale(0.8)
    has_axis = rect.height() > (1.2 * len(posterior) + 1) * context.line_height
    take_bottom(rect, small_context.line_height * has_axis)
    tracks = draw_bars(context, rect, _create_bars(posterior, context.colors), 0, 1)
    if has_axis:
        axis = QRectF(tracks.left(), tracks.bottom(), tracks.width(), small_context.line_height)
        small_context.draw_text(axis, "0", LEFT, context.secondary_color)
        small_context.draw_text(axis, "100%", RIGHT, context.secondary_color, "posterior")


def _create_bars(posterior: Sequence[PosteriorEntry], colors: PersonColors) -> list[Bar]:
    return [
        Bar(
            label=entry.name,
            start=0,
            end=entry.probability,
            color=colors(entry.person_id),
            value_text=format_percent(entry.probability),
            term="posterior" if entry.person_id else "unknown",
        )
        for entry in posterior
    ]
