"""The bare window. It needs nothing but Qt, so it can be shown before the rest is imported."""

from PySide6.QtCore import QByteArray, QMargins, QRect, QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QMainWindow

from app.preferences import Preferences
from widgets.common.controls import FileDropMixin, create_label
from widgets.common.zoom import WindowZoom

_DEFAULT_SIZE = QSize(1280, 720)
# Every layout fits into it. Without an explicit minimum, Qt enlarges a window to its content's.
MINIMUM_SIZE = QSize(960, 540)
# Upper bounds of the title bar and borders, which Qt knows only after the window is shown.
_DECORATION_MARGINS = QMargins(2, 38, 2, 2)


class MainWindow(FileDropMixin, QMainWindow):
    painted = Signal()
    resized = Signal()  # after `zoom` has followed
    closing = Signal()

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self.preferences = preferences
        self.setWindowTitle("Minuteface")
        self.setAcceptDrops(True)
        self.zoom = WindowZoom(self)
        starting = create_label("Starting…", scale=1.9, secondary=True)
        starting.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setCentralWidget(starting)
        geometry = compute_default_geometry(self.screen().availableGeometry())
        self.setMinimumSize(MINIMUM_SIZE.boundedTo(geometry.size()))
        self.setGeometry(geometry)
        self.restoreGeometry(from_text(preferences.get("geometry", "")))

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self.painted.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.zoom.update_factor()
        self.resized.emit()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.preferences.set(geometry=to_text(self.saveGeometry()))
        self.closing.emit()


def compute_default_geometry(available_rect: QRect) -> QRect:
    """The client area, centered so that it fits into `available_rect` with its decorations."""
    client_bounds = available_rect.marginsRemoved(_DECORATION_MARGINS)
    geometry = QRect(client_bounds.topLeft(), client_bounds.size().boundedTo(_DEFAULT_SIZE))
    geometry.moveCenter(client_bounds.center())
    return geometry


def to_text(state: QByteArray) -> str:
    return state.toBase64().toStdString()


def from_text(text: str) -> QByteArray:
    return QByteArray.fromBase64(text.encode())
