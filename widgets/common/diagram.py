"""Font-relative painting with tooltips, so that one drawing serves a panel and a full screen."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QHelpEvent, QImage, QPainter, QPalette, QPen
from PySide6.QtWidgets import QToolTip

from recognition import Image
from widgets.common.images import create_image_tooltip, fit_image_rect, to_qimage
from widgets.common.painting import CENTER, LEFT, Canvas, draw_text, scale_font
from widgets.glossary import format_term_tooltip
from widgets.theme import PersonColors

_MIN_TEXT_SCALE = 0.68  # text shrinks to this size before it is elided
_MAX_PIXELATED_SIDE = 32  # pixels; smaller images are upscaled without interpolation

type _Tooltips = list[tuple[QRectF, Callable[[], str]]]  # each text is built on demand


@dataclass(frozen=True, slots=True)
class PaintContext:
    """A painter with a font. Callers give lengths in `line_height`s, so that drawings scale."""

    painter: QPainter
    palette: QPalette
    font: QFont
    colors: PersonColors
    tooltips: _Tooltips = field(default_factory=list)

    @property
    def line_height(self) -> float:
        """The font's line height in pixels."""
        return QFontMetricsF(self.font).height()

    @property
    def text_color(self) -> QColor:
        """The color of primary text."""
        return self.palette.text().color()

    @property
    def secondary_color(self) -> QColor:
        """The color of secondary text."""
        return self.palette.placeholderText().color()

    def scale(self, factor: float, bold: bool = False) -> Self:
        """Return a copy whose font is `factor` times as large."""
        return replace(self, font=scale_font(self.font, factor, bold))

    def scale_to_fit(
        self, rect: QRectF, width_lines: float, height_lines: float, max_scale: float = 1.0
    ) -> Self:
        """Return a scaled copy in which `rect` spans at least `width_lines` by `height_lines`."""
        factor = min(
            rect.width() / width_lines / self.line_height,
            rect.height() / height_lines / self.line_height,
            max_scale,
        )
        return self.scale(max(factor, 0.1))

    def measure_width(self, text: str) -> float:
        """Return the width in pixels that `text` needs on one line."""
        return QFontMetricsF(self.font).horizontalAdvance(text) + 1

    def abbreviate_name(self, name: str, width: float) -> str:
        """Return `name` if `draw_text` can fit it into `width`, or else with initials."""
        first_word, *other_words = name.split() or [name]
        if _MIN_TEXT_SCALE * self.measure_width(name) < 0.95 * width:
            return name
        return " ".join([first_word, *(f"{word[0]}." for word in other_words)])

    def draw_text(
        self,
        rect: QRectF,
        text: str,
        alignment: Qt.AlignmentFlag = CENTER,
        color: QColor | None = None,
        term: str = "",
    ) -> None:
        """Draw one line of plain `text`, shrunk and then elided to fit into `rect`.

        A glossary `term` adds its tooltip.
        """
        if not text:
            return
        color = color or self.text_color
        draw_text(self.painter, rect, text, self.font, color, alignment, _MIN_TEXT_SCALE)
        if term:
            self.add_tooltip(rect, term)

    def draw_paragraph(
        self, rect: QRectF, text: str, alignment: Qt.AlignmentFlag, color: QColor | None = None
    ) -> None:
        """Draw plain `text` with word wrap, shrunk to fit into `rect`."""
        color = color or self.text_color
        draw_text(
            self.painter, rect, text, self.font, color, alignment, _MIN_TEXT_SCALE, word_wrap=True
        )

    def draw_legend(self, rect: QRectF, entries: list[tuple[str, QColor, str]]) -> None:
        """Draw `entries` on one line. Each is a text, its color and its glossary term."""
        # The limit keeps one long name from shrinking all entries.
        widths = [
            min(self.measure_width(text), rect.width()) + self.line_height for text, _, _ in entries
        ]
        factor = min(rect.width() / sum(widths), 1)
        scaled_context = self.scale(factor)
        left = rect.left()
        for (text, color, term), width in zip(entries, widths, strict=True):
            cell = QRectF(left, rect.top(), width * factor, rect.height())
            scaled_context.draw_text(cell, text, LEFT, color, term)
            left = cell.right()

    def draw_line(
        self, start: QPointF, end: QPointF, color: QColor, width_lines: float, dashed: bool = False
    ) -> None:
        """Draw a line that is `width_lines` line heights thick, and at least one pixel."""
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        width = max(width_lines * self.line_height, 1)
        self.painter.setPen(QPen(color, width, style, Qt.PenCapStyle.RoundCap))
        self.painter.drawLine(start, end)

    def draw_image(self, rect: QRectF, image: Image | QImage, term: str = "") -> QRectF:
        """Draw `image` centered and as large as fits into `rect`; return the rectangle covered."""
        qimage = image if isinstance(image, QImage) else to_qimage(image)
        image_rect = fit_image_rect(qimage, rect)
        if (side := max(qimage.width(), qimage.height())) <= _MAX_PIXELATED_SIDE:
            # A PDF viewer would blur it otherwise.
            qimage = qimage.scaled(qimage.size() * (4 * _MAX_PIXELATED_SIDE // side))
        self.painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        self.painter.drawImage(image_rect, qimage)
        if term:
            self.add_tooltip(image_rect, term)
        return image_rect

    def add_tooltip(
        self, rect: QRectF, term: str, detail: str = "", image: Image | None = None
    ) -> None:
        """Give `rect` the tooltip of the glossary `term`, followed by `detail` and `image`."""
        self.tooltips.append((QRectF(rect), partial(_format_tooltip, term, detail, image)))


def _format_tooltip(term: str, detail: str, image: Image | None) -> str:
    image_html = "" if image is None else create_image_tooltip(image)
    return format_term_tooltip(term, detail) + image_html


def take_top(rect: QRectF, height: float) -> QRectF:
    """Remove a strip of `height` from the top of `rect` in place, and return the strip."""
    strip = QRectF(rect.left(), rect.top(), rect.width(), height)
    rect.setTop(strip.bottom())
    return strip


def take_bottom(rect: QRectF, height: float) -> QRectF:
    """Remove a strip of `height` from the bottom of `rect` in place, and return the strip."""
    rect.setBottom(rect.bottom() - height)
    return QRectF(rect.left(), rect.bottom(), rect.width(), height)


def take_left(rect: QRectF, width: float) -> QRectF:
    """Remove a strip of `width` from the left of `rect` in place, and return the strip."""
    strip = QRectF(rect.left(), rect.top(), width, rect.height())
    rect.setLeft(strip.right())
    return strip


def inset(rect: QRectF, margin: float) -> QRectF:
    """Return `rect` shrunk by `margin` on every side."""
    return rect.adjusted(margin, margin, -margin, -margin)


class Diagram[Content](Canvas):
    """A view that paints its content with a `PaintContext`, and shows the tooltips added there."""

    def __init__(self, colors: PersonColors, accessible_name: str) -> None:
        super().__init__()
        self.content: Content | None = None
        self._colors = colors
        self._tooltips: _Tooltips = []
        self.setAccessibleName(accessible_name)

    def show_content(self, content: Content) -> None:
        """Store `content`, and schedule a repaint."""
        self.content = content
        self.update()

    def paint_content(self, context: PaintContext, rect: QRectF, content: Content) -> None:
        """Paint `content` into `rect`."""
        raise NotImplementedError

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        context = PaintContext(painter, self.palette(), self.font(), self._colors)
        if self.content is not None:
            self.paint_content(context, rect, self.content)
        self._tooltips = context.tooltips

    def get_tooltip_at(self, point: QPointF) -> str:
        """Return the topmost tooltip at `point` in the latest painting, or ""."""
        for rect, format_tooltip in reversed(self._tooltips):
            if rect.contains(point):
                return format_tooltip()
        return ""

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            QToolTip.showText(event.globalPos(), self.get_tooltip_at(QPointF(event.pos())), self)
            return True
        return super().event(event)
