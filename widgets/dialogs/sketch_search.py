"""The dialog that ranks faces against a sketch."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QDialog, QWidget

from recognition import Floats, Image, format_count
from recognition.inspection import SketchResult
from widgets.common.controls import (
    FileDropMixin,
    create_button,
    create_column,
    create_elided_label,
    create_paragraph,
    create_row,
)
from widgets.common.images import fit_image_rect, to_qimage
from widgets.common.painting import Canvas, draw_rounded_rect, draw_text
from widgets.common.tile_grid import Tile, TileGrid
from widgets.theme import NEGATIVE

_MARKER_RADIUS = 7
_CURSOR_STEPS: dict[int, QPointF] = {
    Qt.Key.Key_Left: QPointF(-0.01, 0),
    Qt.Key.Key_Right: QPointF(0.01, 0),
    Qt.Key.Key_Up: QPointF(0, -0.01),
    Qt.Key.Key_Down: QPointF(0, 0.01),
}


class SketchView(Canvas):
    """Shows a sketch and its eye markers. Coordinates are fractions of the image's size."""

    eyes_marked = Signal(np.ndarray)  # (2, 2): x and y of each eye

    def __init__(self) -> None:
        super().__init__()
        self.eyes: list[tuple[float, float]] = []
        self.is_marking = False
        self._image = QImage()
        self.setAccessibleName("Sketch")
        self._cursor = QPointF(0.4, 0.4)  # for marking with the keyboard
        self.setMinimumSize(280, 280)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def show_sketch(self, image: Image | None, eyes: Floats | None) -> None:
        """Show `image`, with markers at `eyes` (2, 2). Either may be None."""
        self._image = QImage() if image is None else to_qimage(image)
        self.eyes = [] if eyes is None else [(x, y) for x, y in eyes]
        self._set_marking(False)

    def start_marking(self) -> None:
        """Clear the markers, and emit `eyes_marked` once the user has set two."""
        self.eyes = []
        self._set_marking(True)
        self.setFocus()

    def to_widget_point(self, x: float, y: float) -> QPointF:
        """Convert the image fractions `x` and `y` to widget coordinates."""
        return self._image_rect.topLeft() + QPointF(
            x * self._image_rect.width(), y * self._image_rect.height()
        )

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        draw_rounded_rect(painter, rect, self.palette().base().color())
        if self._image.isNull():
            draw_text(painter, rect, "Drop a sketch here", self.font(), self.secondary_color)
            return
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(self._image_rect, self._image)
        painter.setPen(QPen(NEGATIVE, 2))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for eye in self.eyes:
            painter.drawEllipse(self.to_widget_point(*eye), _MARKER_RADIUS, _MARKER_RADIUS)
        if self.is_marking and self.hasFocus():
            cursor = self.to_widget_point(self._cursor.x(), self._cursor.y())
            for arm in (QPointF(_MARKER_RADIUS, 0), QPointF(0, _MARKER_RADIUS)):
                painter.drawLine(cursor - arm, cursor + arm)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.is_marking and event.key() in _CURSOR_STEPS:
            moved = self._cursor + _CURSOR_STEPS[event.key()]
            self._cursor = QPointF(
                *(min(max(coordinate, 0), 1) for coordinate in (moved.x(), moved.y()))
            )
            self.update()
        elif event.key() == Qt.Key.Key_Space:
            self._mark_eye(self.to_widget_point(self._cursor.x(), self._cursor.y()))
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._mark_eye(event.position())

    def _mark_eye(self, position: QPointF) -> None:
        image_rect = self._image_rect
        if self.is_marking and image_rect.contains(position):
            distances = (QLineF(self.to_widget_point(*eye), position).length() for eye in self.eyes)
            # A click on an existing marker is a double click or a correction.
            if any(distance < 2 * _MARKER_RADIUS for distance in distances):
                self.eyes = []
            offset = position - image_rect.topLeft()
            self.eyes.append((offset.x() / image_rect.width(), offset.y() / image_rect.height()))
            self._set_marking(len(self.eyes) < 2)
            if not self.is_marking:
                self.eyes_marked.emit(np.array(self.eyes))

    @property
    def _image_rect(self) -> QRectF:
        return fit_image_rect(self._image, QRectF(self.rect()).adjusted(6, 6, -6, -6))

    def _set_marking(self, is_marking: bool) -> None:
        self.is_marking = is_marking
        self.setCursor(Qt.CursorShape.CrossCursor if is_marking else Qt.CursorShape.ArrowCursor)
        self.update()


_CAUTION = (
    "This is a ranking, and it names nobody: someone comes first even if the subject is absent. "
    "A score is no probability."
)
_MARKING_HINT = "Click the centre of each eye in the sketch, or use the arrow keys and Space."


class SketchDialog(FileDropMixin, QDialog):
    """A sketch beside its best matches."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Search by sketch")
        self.setAcceptDrops(True)
        self.resize(1080, 540)
        self.sketch = SketchView()
        self.matches = TileGrid("Ranking", 5)
        self.name = create_elided_label("Sketch", bold=True)
        self.gallery_label = create_elided_label(bold=True)
        self.choose_button = create_button("Choose…")
        self.mark_button = create_button("Mark the eyes", self._start_marking)
        self.mark_button.setEnabled(False)
        self.people_button = create_button("Enrolled people")
        self.directory_button = create_button("Folder…")
        self.summary = create_elided_label(secondary=True)
        self.caution = create_paragraph(_CAUTION)

        left = create_column(
            create_row(self.name, self.mark_button, self.choose_button, grow=self.name),
            self.sketch,
            grow=self.sketch,
        )
        top = create_row(
            self.gallery_label, self.people_button, self.directory_button, grow=self.gallery_label
        )
        columns = create_row(
            left, create_column(top, self.matches, self.summary, grow=self.matches)
        )
        columns.setSpacing(14)
        columns.setStretch(0, 1)
        columns.setStretch(1, 2)
        bottom_row = create_row(self.caution, create_button("Close", self.close), grow=self.caution)
        self.setLayout(create_column(columns, bottom_row, margin=14, grow=columns))
        self.show_gallery_name(None)
        self.show_message("Choose a sketch, and a folder of photos or the enrolled people.")

    def show_sketch_name(self, name: str) -> None:
        """Show the file name `name` of a sketch that has not been loaded yet."""
        self.name.setText(name)
        self.sketch.show_sketch(None, None)
        self.mark_button.setEnabled(False)

    def show_gallery_name(self, directory: Path | None) -> None:
        """Name what is searched: the photos in `directory`, or the enrolled people for None."""
        description = f"the photos in “{directory.name}”" if directory else "the enrolled people"
        self.gallery_label.setText(f"Among {description}")

    def show_message(self, text: str) -> None:
        """Show `text` instead of a ranking."""
        self.matches.show_tiles((), text)
        self.summary.setText("")

    def show_result(self, result: SketchResult) -> None:
        """Show the ranking of `result`, or ask for the eyes if it found no face."""
        self.sketch.show_sketch(result.sketch, result.eyes)
        self.mark_button.setEnabled(True)
        if not result.gallery_size:
            self.show_message("Nobody's face is enrolled. Choose a folder of photos.")
        elif result.eyes is None:
            self.sketch.start_marking()
            self.show_message(f"No face was found. {_MARKING_HINT}")
        else:
            self._show_ranking(result)

    def _show_ranking(self, result: SketchResult) -> None:
        tiles = [
            Tile(
                to_qimage(match.image),
                (f"{rank}. {match.title}", f"score {match.score:.2f}"),
                tooltip=match.source,
            )
            for rank, match in enumerate(result.matches, 1)
        ]
        self.matches.show_tiles(tiles)
        skipped_text = (
            f" · {format_count(result.skipped_count, 'photo')} left out (unreadable, or no face)"
        )
        self.summary.setText(
            f"The most alike of {result.gallery_size:,}" + skipped_text * bool(result.skipped_count)
        )

    def _start_marking(self) -> None:
        self.sketch.start_marking()
        self.show_message(_MARKING_HINT)
