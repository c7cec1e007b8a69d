"""Lucide's icons, in any color and size."""

from functools import cache, lru_cache
from importlib.resources import files
from io import BytesIO
from zipfile import ZipFile

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

# The package's public interface is for Django and Jinja templates, so its archive is read directly.
_ICON_ARCHIVE = files("lucide") / "lucide.zip"


def draw_icon(painter: QPainter, area: QRectF, name: str, color: QColor) -> None:
    """Fill a square with the icon that Lucide calls `name`."""
    side = max(round(area.width() * painter.device().devicePixelRatioF()), 1)
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    pixel_rect = QRectF(round(area.left()), round(area.top()), *[round(area.width())] * 2)
    painter.drawImage(pixel_rect, _render_icon(name, color.name(), side))


@cache
def _open_icon_archive() -> ZipFile:
    return ZipFile(BytesIO(_ICON_ARCHIVE.read_bytes()))


@lru_cache(256)
def _render_icon(name: str, color: str, side: int) -> QImage:
    svg_data = _open_icon_archive().read(f"{name}.svg").replace(b"currentColor", color.encode())
    image = QImage(side, side, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        QSvgRenderer(svg_data).render(painter)
    return image
