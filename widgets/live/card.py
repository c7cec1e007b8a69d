"""The base class of the sidebar's cards."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter

from widgets.common.painting import (
    LEFT,
    Canvas,
    create_pixel_font,
    draw_rounded_rect,
    draw_text,
)
from widgets.live.video_view import CORNER_RADIUS


class Card(Canvas):
    """A rounded card whose content scales with the window."""

    @property
    def em(self) -> float:
        """The base font size in pixels, which is the unit of all lengths on the card."""
        return min(self.width() / 22, self.window().height() / 38)

    def draw_background(self, painter: QPainter, rect: QRectF, title: str = "") -> QRectF:
        """Draw the card and its `title`, and return the rectangle for its content."""
        em = self.em
        draw_rounded_rect(painter, rect, self.palette().base().color(), radius=CORNER_RADIUS)
        content_rect = rect.adjusted(em, 0.7 * em, -em, -0.7 * em)
        if title:
            title_rect = QRectF(content_rect)
            title_rect.setHeight(1.2 * em)
            font = create_pixel_font(self, 0.8 * em)
            draw_text(painter, title_rect, title, font, self.secondary_color, LEFT)
            content_rect.setTop(title_rect.bottom() + 0.3 * em)
        return content_rect
