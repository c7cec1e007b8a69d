"""Conversions from NumPy arrays to Qt images."""

import numpy as np
from PySide6.QtCore import QBuffer, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QIcon, QImage, QPainter, QPixmap

from recognition import Floats, Image

_FORMATS = {
    (): QImage.Format.Format_Grayscale8,
    (3,): QImage.Format.Format_RGB888,
    (4,): QImage.Format.Format_RGBA8888,
}


def to_qimage(image: Image) -> QImage:
    """Copy a uint8 array of shape (H, W), (H, W, 3) RGB or (H, W, 4) RGBA into a `QImage`."""
    pixels = np.ascontiguousarray(image)
    height, width = pixels.shape[:2]
    return QImage(pixels.data, width, height, pixels.strides[0], _FORMATS[pixels.shape[2:]]).copy()


def create_tint_image(opacity: Floats, color: QColor) -> QImage:
    """Return an image in `color` with the per-pixel `opacity` (H, W), clipped to [0, 1]."""
    pixels = np.empty((*opacity.shape, 4), np.uint8)
    pixels[..., :3] = color.red(), color.green(), color.blue()
    pixels[..., 3] = 255 * np.clip(opacity, 0, 1)
    return to_qimage(pixels)


def fit_image_rect(image: QImage, rect: QRectF) -> QRectF:
    """Return the largest rectangle with the aspect ratio of `image`, centered in `rect`."""
    size = QSizeF(image.size()).scaled(rect.size(), Qt.AspectRatioMode.KeepAspectRatio)
    image_rect = QRectF(rect.topLeft(), size)
    image_rect.moveCenter(rect.center())
    return image_rect


def create_image_tooltip(image: Image) -> str:
    """Return rich text that embeds `image` as a PNG."""
    buffer = QBuffer()
    to_qimage(image).save(buffer, "PNG")  # type: ignore[call-overload]
    return f"<img src='data:image/png;base64,{buffer.data().toBase64().toStdString()}'>"


def create_rounded_image(image: Image, roundness: float = 0.5) -> QImage:
    """Return the square `image` with transparent corners.

    `roundness` is the corner radius as a fraction of the width, so 0.5 gives a disc.
    """
    source = to_qimage(image)
    result = QImage(source.size(), QImage.Format.Format_ARGB32_Premultiplied)
    result.fill(Qt.GlobalColor.transparent)
    radius = roundness * result.width()
    with QPainter(result) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(source)
        painter.drawRoundedRect(QRectF(result.rect()), radius, radius)
    return result


def to_qicon(image: QImage) -> QIcon:
    """Convert `image` to an icon that is not tinted when its item is selected."""
    pixmap = QPixmap.fromImage(image)
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon
