"""The toolbar and the status bar, which all layouts share."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QStatusBar, QToolBar, QWidget

from widgets.common.buttons import Button
from widgets.common.controls import (
    STRETCH,
    create_row,
    with_accessible_name,
)
from widgets.common.painting import LEFT, Canvas, create_square, draw_rounded_rect, draw_text
from widgets.common.zoom import get_window_zoom, zoom_text
from widgets.icons import draw_icon
from widgets.theme import CAUTION, blend


class Toolbar(QToolBar):
    """Spreads `groups` of buttons over its width, and hides their labels when space runs out."""

    def __init__(self, *groups: Sequence[Button]) -> None:
        super().__init__("Main actions")
        self.setObjectName("toolbar")
        self.setMovable(False)
        self._labeled_buttons = [
            button for group in groups for button in group if not button.is_compact
        ]
        self._content = QWidget()
        self._row = create_row(*[item for group in groups for item in (STRETCH, *group)][1:])
        self._row.setContentsMargins(8, 4, 8, 2)
        self._content.setLayout(self._row)
        self._content.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self._content.setMinimumWidth(1)  # so that zoomed text does not block shrinking
        self.addWidget(self._content)

    def paintEvent(self, event: object) -> None:
        """Draw no frame, so that the bar blends into the window."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        zoom_text(self._content, 1.1 * get_window_zoom(self))
        for button in self._labeled_buttons:
            button.set_compact(False)
        for button in self._labeled_buttons[1:]:
            self._row.invalidate()
            button.set_compact(self._row.sizeHint().width() > self.width() - 12)
        super().resizeEvent(event)


class Chip(NamedTuple):
    """A Lucide icon name and a short text that describe an active mode or setting."""

    icon: str
    text: str


class ChipBar(Canvas):
    """A row of chips that wraps onto further lines."""

    def __init__(self) -> None:
        super().__init__()
        self.chips: Sequence[Chip] = ()

    def show_chips(self, chips: Sequence[Chip]) -> None:
        """Replace the displayed chips with `chips`."""
        self.chips = chips
        self.setAccessibleDescription(", ".join(chip.text for chip in chips))
        self._update_minimum_height()
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_minimum_height()

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        chip_rects = self._compute_chip_rects()
        line_height = self.line_height
        palette = self.palette()
        painter.translate(0, (rect.height() - chip_rects[-1].bottom()) // 2 if chip_rects else 0)
        for chip, chip_rect in zip(self.chips, chip_rects, strict=True):
            draw_rounded_rect(
                painter,
                chip_rect,
                blend(palette.window().color(), CAUTION, 0.3),
                radius=0.8 * line_height,
            )
            icon_rect = create_square(
                QPointF(chip_rect.left() + 1.1 * line_height, chip_rect.center().y()), line_height
            )
            draw_icon(painter, icon_rect, chip.icon, palette.text().color())
            text_rect = chip_rect.adjusted(2 * line_height, 0, 0, 0)
            draw_text(painter, text_rect, chip.text, self.font(), palette.text().color(), LEFT)

    def _update_minimum_height(self) -> None:
        self.setMinimumHeight(
            round(max((rect.bottom() for rect in self._compute_chip_rects()), default=0))
        )

    def _compute_chip_rects(self) -> list[QRectF]:
        chip_rects = []
        line_height = self.line_height
        x = 0.0
        y = 0.0
        for chip in self.chips:
            width = self.fontMetrics().horizontalAdvance(chip.text) + 2.8 * line_height
            if x and x + width > self.width():
                x = 0.0
                y = y + 1.8 * line_height
            chip_rects.append(QRectF(x, y, width, 1.6 * line_height))
            x += width + 0.4 * line_height
        return chip_rects


class StatusBar(QStatusBar):
    """Shows `buttons`, followed by the chips of all non-default settings."""

    def __init__(self, *buttons: Button) -> None:
        super().__init__(sizeGripEnabled=False)
        self.chips = with_accessible_name(ChipBar(), "Modes and changed settings")
        self._content = QWidget()
        layout = create_row(*buttons, self.chips, grow=self.chips)
        layout.setContentsMargins(6, 0, 6, 0)
        for button in buttons:
            button.setFlat(True)
            layout.setAlignment(button, Qt.AlignmentFlag.AlignVCenter)
        self._content.setLayout(layout)
        self._content.setMinimumWidth(1)
        self.addPermanentWidget(self._content, 1)

    def paintEvent(self, event: object) -> None:
        """Draw no frame, so that the bar blends into the window."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        zoom_text(self._content, get_window_zoom(self))
        super().resizeEvent(event)
