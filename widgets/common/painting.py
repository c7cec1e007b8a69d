"""The base class of custom-painted views, and the drawing functions that they share."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
CENTER = Qt.AlignmentFlag.AlignCenter

_MIN_FONT_PIXELS = 9
_FONT_SCALE_STEP = 0.08  # discrete sizes keep neighboring labels alike


class Canvas(QWidget):
    """A widget whose `draw` method paints on any device: the screen, or an exported figure."""

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        """Paint the content into `rect`, in widget coordinates."""
        raise NotImplementedError

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self.draw(painter, QRectF(self.rect()))

    @property
    def line_height(self) -> int:
        """The font's line height in pixels, which is the unit of length in these views."""
        return self.fontMetrics().height()

    @property
    def secondary_color(self) -> QColor:
        """The color of secondary text."""
        return self.palette().placeholderText().color()


def scale_font(font: QFont, scale: float, bold: bool = False) -> QFont:
    """Return a copy of `font` at `scale` times its size, in points or in pixels."""
    scaled_font = QFont(font)
    if font.pixelSize() > 0:
        scaled_font.setPixelSize(max(int(font.pixelSize() * scale), _MIN_FONT_PIXELS))
    else:
        scaled_font.setPointSizeF(font.pointSizeF() * scale)
    scaled_font.setBold(bold)
    return scaled_font


def create_pixel_font(widget: QWidget, pixel_size: float, bold: bool = False) -> QFont:
    """Return the font of `widget` at `pixel_size`, for text that scales with its background."""
    font = QFont(widget.font())
    font.setPixelSize(max(round(pixel_size), _MIN_FONT_PIXELS))
    font.setBold(bold)
    return font


def draw_text(
    painter: QPainter,
    rect: QRectF,
    text: str,
    font: QFont,
    color: QColor,
    alignment: Qt.AlignmentFlag = CENTER,
    min_scale: float = 0.55,
    *,
    word_wrap: bool = False,
) -> None:
    """Draw plain `text` so that it fits into `rect`.

    `font` shrinks down to `min_scale` times its size. Text that still overflows is elided, or
    clipped if `word_wrap` is set.
    """
    flags = alignment | (Qt.TextFlag.TextWordWrap if word_wrap else Qt.TextFlag.TextDontClip)
    for step in range(round((1 - min_scale) / _FONT_SCALE_STEP) + 1):
        fitted_font = scale_font(font, 1 - step * _FONT_SCALE_STEP, font.bold())
        metrics = QFontMetricsF(fitted_font)
        if word_wrap:
            bounds = metrics.boundingRect(rect, flags, text)
            if bounds.width() <= rect.width() and bounds.height() <= rect.height():
                break
        elif metrics.horizontalAdvance(text) <= rect.width():
            break
    else:
        if not word_wrap:
            text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, rect.width())
    painter.setFont(fitted_font)
    painter.setPen(color)
    painter.drawText(rect, flags, text)


def create_square(center: QPointF, side: float) -> QRectF:
    """Return the square with the side length `side` around `center`."""
    return QRectF(center.x() - side / 2, center.y() - side / 2, side, side)


def draw_rounded_rect(
    painter: QPainter, rect: QRectF, fill: QColor, border: QColor | None = None, radius: float = 5
) -> None:
    """Fill `rect` with corners of `radius` pixels, and outline it if `border` is given."""
    painter.setPen(border or Qt.PenStyle.NoPen)
    painter.setBrush(fill)
    painter.drawRoundedRect(rect, radius, radius)
