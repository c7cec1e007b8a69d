"""Factories for labels, buttons and box layouts.

Qt interprets markup in any string, so user-provided text must go through these functions.
"""

import html
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QEvent, QMimeData, QRectF, Qt, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from widgets.common.buttons import Button
from widgets.common.painting import draw_text, scale_font
from widgets.theme import UNKNOWN, with_opacity

STRETCH = None


def create_label(
    text: str = "", scale: float = 1.0, bold: bool = False, secondary: bool = False
) -> QLabel:
    """Create a plain-text label at `scale` times the default font size.

    `secondary` selects the secondary text color.
    """
    return _style_label(QLabel(text), scale, bold, secondary)


def create_paragraph(
    text: str = "", scale: float = 1.0, bold: bool = False, secondary: bool = False
) -> QLabel:
    """Like `create_label`, but the text wraps and never widens the window."""
    label = create_label(text, scale, bold, secondary)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    return label


def create_elided_label(text: str = "", bold: bool = False, secondary: bool = False) -> QLabel:
    """Like `create_label`, but the text is elided and never widens the window."""
    label = _style_label(_ElidedLabel(text), 1.0, bold, secondary)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return label


class _ElidedLabel(QLabel):
    def paintEvent(self, event: QPaintEvent) -> None:
        color = self.palette().color(self.foregroundRole())
        rect = QRectF(self.rect())
        with QPainter(self) as painter:
            draw_text(painter, rect, self.text(), self.font(), color, self.alignment(), min_scale=1)


def _style_label(label: QLabel, scale: float, bold: bool, secondary: bool) -> QLabel:
    label.setTextFormat(Qt.TextFormat.PlainText)
    if scale != 1 or bold:
        label.setFont(scale_font(label.font(), scale, bold))
    if secondary:
        label.setForegroundRole(QPalette.ColorRole.PlaceholderText)
    return label


def create_button(
    text: str, on_click: Callable[[], object] | None = None, icon: str = ""
) -> Button:
    """Create a button that calls `on_click`. `icon` is the name of a Lucide icon."""
    button = Button(text, icon)
    if on_click:
        button.clicked.connect(lambda: on_click())
    return button


class _CheckBox(QCheckBox):
    """Its indicator scales with its font."""

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            side = self.fontMetrics().height()
            style_sheet = f"QCheckBox::indicator {{ width: {side}px; height: {side}px; }}"
            if style_sheet != self.styleSheet():
                self.setStyleSheet(style_sheet)


def create_check_box(text: str, accessible_name: str) -> QCheckBox:
    """Create a check box labeled `text`, which screen readers call `accessible_name`."""
    check_box = _CheckBox(text)
    palette = QPalette()
    # The default base color is invisible in the dark theme.
    palette.setColor(QPalette.ColorRole.Base, with_opacity(UNKNOWN, 0.3))
    check_box.setPalette(palette)
    return with_accessible_name(check_box, accessible_name)


def with_accessible_name[Control: QWidget](control: Control, name: str) -> Control:
    """Set the `name` that screen readers announce for `control`, and return `control`."""
    control.setAccessibleName(name)
    return control


def truncate_label(text: str, max_length: int = 18) -> str:
    """Truncate `text` to `max_length` characters, and escape `&` for a button or a menu."""
    truncated = text if len(text) <= max_length else f"{text[: max_length - 1]}…"
    return truncated.replace("&", "&&")


def create_plain_tooltip(text: str) -> str:
    """Escape `text`, so that a tooltip shows it literally."""
    return f"<p style='white-space:pre'>{html.escape(text)}</p>"


def create_row(
    *items: QWidget | QLayout | None, margin: int = 0, grow: object = None
) -> QHBoxLayout:
    """Lay out `items` horizontally, with `margin` pixels around them.

    A `STRETCH` item adds flexible space, and the item `grow` takes the spare width.
    """
    return _fill_layout(QHBoxLayout(), items, margin, grow)


def create_column(
    *items: QWidget | QLayout | None, margin: int = 0, grow: object = None
) -> QVBoxLayout:
    """Like `create_row`, but vertical."""
    return _fill_layout(QVBoxLayout(), items, margin, grow)


def _fill_layout[Layout: QBoxLayout](
    box: Layout, items: tuple[QWidget | QLayout | None, ...], margin: int, grow: object
) -> Layout:
    box.setContentsMargins(margin, margin, margin, margin)
    for item in items:
        if item is STRETCH:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item, item is grow)
        elif item:
            box.addWidget(item, item is grow)
    return box


class FileDropMixin:
    """Emits `files_dropped` with the local paths that are dropped on a widget.

    List it before the widget class among the bases, and call `setAcceptDrops`.
    """

    files_dropped = Signal(list)  # list[Path]

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _get_local_paths(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.files_dropped.emit(_get_local_paths(event.mimeData()))  # type: ignore[call-overload]


def _get_local_paths(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
