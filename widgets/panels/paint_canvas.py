"""A face's crop that the user can paint over."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QImage, QMouseEvent, QPainter
from PySide6.QtWidgets import QSizePolicy

from recognition import Image
from recognition.inspection import Stroke
from widgets.common.images import fit_image_rect, to_qimage
from widgets.common.painting import Canvas

_BRUSH_WIDTH = 0.12  # of the crop's side: about the height of an eye with its brow


class PaintCanvas(Canvas):
    """Collects `strokes`. It draws none itself, because the image that it is given has them."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.strokes: tuple[Stroke, ...] = ()
        self._image = QImage()
        self.setAccessibleName("The face. Drag to paint over it")
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def minimumSizeHint(self) -> QSize:
        return QSize(110, 110)

    @property
    def image_rect(self) -> QRectF:
        """Where the image is drawn."""
        return fit_image_rect(self._image, QRectF(self.rect()))

    def show_image(self, image: Image) -> None:
        """Display the square `image`."""
        self._image = to_qimage(image)
        self.update()

    def set_strokes(self, strokes: tuple[Stroke, ...]) -> None:
        """Replace `strokes`, and emit `changed`."""
        self.strokes = strokes
        self.changed.emit()

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(fit_image_rect(self._image, rect), self._image)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and not self._image.isNull():
            stroke = Stroke((self._to_crop(event.position()),), _BRUSH_WIDTH)
            self.set_strokes((*self.strokes, stroke))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton and self.strokes:
            *earlier, stroke = self.strokes
            points = (*stroke.points, self._to_crop(event.position()))
            self.set_strokes((*earlier, stroke._replace(points=points)))

    def _to_crop(self, position: QPointF) -> tuple[float, float]:
        rect = self.image_rect
        offset = (position - rect.topLeft()) / rect.width()
        return offset.x(), offset.y()
