"""The video with a box and a caption for each face."""

from collections.abc import Mapping

from PySide6.QtCore import QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QFocusEvent,
    QFontMetricsF,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPen,
)
from PySide6.QtWidgets import QWidget

from recognition import FaceLabel, FaceResult, Image
from widgets.common.images import fit_image_rect, to_qimage
from widgets.common.painting import Canvas, create_pixel_font, draw_rounded_rect, draw_text
from widgets.live.enrollment_overlay import EnrollmentOverlay
from widgets.theme import VIDEO_BACKGROUND, WHITE, PersonColors, get_contrast_color

CORNER_RADIUS = 14  # pixels, for the video and the cards beside it
_MIN_FILL_FRACTION = 0.88
_ANIMATION_INTERVAL_MS = 45  # keeps the ring smooth at a low frame rate


class VideoView(Canvas):
    """Emits `track_selected` on a click on a face, or on the up and down keys."""

    track_selected = Signal(int)

    def __init__(self, colors: PersonColors) -> None:
        super().__init__()
        self.faces: tuple[FaceResult, ...] = ()
        self.mirrored = False
        self._colors = colors
        self._selected: FaceResult | None = None
        self._labels: Mapping[int, FaceLabel] = {}
        self._image = QImage()
        self.enrollment_overlay = EnrollmentOverlay(self)
        self.top_card: QWidget | None = None  # covers the top of the image
        self._animation_timer = QTimer(self, singleShot=True, interval=_ANIMATION_INTERVAL_MS)
        self._animation_timer.timeout.connect(self.update)
        self._has_keyboard_focus = False
        self.setAccessibleName("Picture")
        self.setMinimumSize(320, 200)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def show_frame(
        self,
        image: Image | None,
        faces: tuple[FaceResult, ...],
        selected: FaceResult | None,
        labels: Mapping[int, FaceLabel] | None = None,
    ) -> None:
        """Show `image` (H, W, 3) uint8 RGB with its `faces`, and highlight `selected`.

        `labels` are by track. A face without one shows its own decision.
        """
        self._image = QImage() if image is None else to_qimage(image)
        self._image.convertTo(QImage.Format.Format_RGB32)  # the format that Qt scales fastest
        if self.mirrored:
            self._image.flip(Qt.Orientation.Horizontal)
        self.faces = faces
        self._selected = selected
        self._labels = labels or {}
        if self.enrollment_overlay.has_expired:
            self.enrollment_overlay.close()
        self.setAccessibleDescription(", ".join(self.captions))
        self.update()

    @property
    def captions(self) -> list[str]:
        """The captions drawn beside the faces. There are none during a guided enrollment."""
        if self.enrollment_overlay.is_open:
            return []
        return [self._get_label(face).caption for face in self.faces]

    def _get_label(self, face: FaceResult) -> FaceLabel:
        return self._labels.get(face.track) or FaceLabel(face)

    def clear_faces(self) -> None:
        """Remove the boxes and captions, and keep the image."""
        self.faces = ()
        self.update()

    def get_face_rect(self, face: FaceResult) -> QRectF:
        """Return the box of `face` in widget coordinates."""
        image_rect = self._image_rect
        (left, top, right, bottom) = face.relative_box
        x = image_rect.left() + image_rect.width() * (1 - right if self.mirrored else left)
        y = image_rect.top() + image_rect.height() * top
        return QRectF(
            x, y, image_rect.width() * (right - left), image_rect.height() * (bottom - top)
        )

    @property
    def _image_rect(self) -> QRectF:
        """The image's rectangle: cropped to fill the view if it nearly does, else letterboxed."""
        rect = QRectF(self.rect())
        image_rect = fit_image_rect(self._image, rect)
        fraction = min(image_rect.width() / rect.width(), image_rect.height() / rect.height())
        if fraction >= _MIN_FILL_FRACTION:
            image_rect.setSize(image_rect.size() / fraction)
            image_rect.moveCenter(rect.center())
        return image_rect

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        painter.fillRect(rect, VIDEO_BACKGROUND)
        if self.enrollment_overlay.has_expired:
            self.enrollment_overlay.close()
        if not self._image.isNull():
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.drawImage(self._image_rect, self._image)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.enrollment_overlay.is_open:
                self._draw_enrollment_overlay(painter, rect)
            else:
                for face in sorted(self.faces, key=lambda face: face is self._selected):
                    self._draw_face(painter, face, rect)
        corners = QPainterPath()
        corners.addRect(rect)
        corners.addRoundedRect(rect, CORNER_RADIUS, CORNER_RADIUS)
        painter.fillPath(corners, self.palette().window())
        width = 3 if self._has_keyboard_focus else 1  # the dark theme needs a border
        color = self.palette().accent() if self._has_keyboard_focus else self.palette().mid()
        painter.setPen(QPen(color, width))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        inset = width / 2
        painter.drawRoundedRect(
            rect.adjusted(inset, inset, -inset, -inset), CORNER_RADIUS, CORNER_RADIUS
        )

    def _draw_enrollment_overlay(self, painter: QPainter, rect: QRectF) -> None:
        face = next(
            (face for face in self.faces if face.track == self.enrollment_overlay.track), None
        )
        top = (
            self.top_card.geometry().bottom() + 4
            if self.top_card and self.top_card.isVisible()
            else 0
        )
        box = self.get_face_rect(face) if face else None
        self.enrollment_overlay.draw(painter, rect, box, self.mirrored, top)
        self._animation_timer.start()

    def _draw_face(self, painter: QPainter, face: FaceResult, rect: QRectF) -> None:
        scale = max(min(rect.height(), 0.8 * rect.width()) / 330, 1.0)
        label = self._get_label(face)
        color = self._colors(label.face.person)
        box = self.get_face_rect(face)
        box = box.adjusted(*(fraction * box.width() for fraction in (-0.08, -0.1, 0.08, 0.06)))
        style = Qt.PenStyle.DashLine if label.face.reason else Qt.PenStyle.SolidLine
        radius = 0.16 * box.width()
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if face is self._selected and len(self.faces) > 1:
            painter.setPen(QPen(WHITE, 4.4 * scale))
            painter.drawRoundedRect(box, radius, radius)
        painter.setPen(QPen(color, 2 * scale, style))
        painter.drawRoundedRect(box, radius, radius)

        font = create_pixel_font(self, 13 * scale, bold=True)
        width = QFontMetricsF(font).horizontalAdvance(label.caption) + 20 * scale
        caption_rect = QRectF(0, 0, min(width, 0.6 * rect.width()), 22 * scale)
        caption_rect.moveLeft(
            min(
                max(box.center().x() - caption_rect.width() / 2, 0),
                rect.right() - caption_rect.width(),
            )
        )
        caption_rect.moveBottom(max(box.top() - 6 * scale, caption_rect.height()))
        draw_rounded_rect(painter, caption_rect, color, radius=caption_rect.height() / 2)
        text_rect = caption_rect.adjusted(8 * scale, 0, -8 * scale, 0)
        draw_text(painter, text_rect, label.caption, font, get_contrast_color(color))

    def focusInEvent(self, event: QFocusEvent) -> None:
        tab_reasons = (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
        self._has_keyboard_focus = event.reason() in tab_reasons
        super().focusInEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._has_keyboard_focus = False
        super().focusOutEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for face in reversed(self.faces):  # smallest first, since a larger box may contain it
            if self.get_face_rect(face).contains(event.position()):
                self.track_selected.emit(face.track)
                return

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Down.value: 1, Qt.Key.Key_Up.value: -1}.get(event.key())
        tracks = sorted(face.track for face in self.faces)
        current = self.enrollment_overlay.track or (self._selected and self._selected.track)
        if step and tracks:
            index = tracks.index(current) + step if current in tracks else 0
            self.track_selected.emit(tracks[index % len(tracks)])
        else:
            super().keyPressEvent(event)
