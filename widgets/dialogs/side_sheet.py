"""A dialog inside the main window, which leaves the video in sight."""

from PySide6.QtCore import QEvent, QObject, QRect, QRectF, Qt, QTimer
from PySide6.QtGui import QHideEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QMainWindow, QVBoxLayout

from widgets.common.painting import draw_rounded_rect
from widgets.common.zoom import get_window_zoom, zoom_text
from widgets.dialogs.message import ConfirmDialog

_WIDTH_FRACTION = 0.315  # of the window: the sidebar's width in the Live layout
_MARGIN_PIXELS = 10
_CORNER_RADIUS = 14


class SideSheet(ConfirmDialog):
    """Covers the right side of its parent, a `QMainWindow`, and replaces any other sheet there.

    It is a child widget, because GNOME, Wayland and macOS ignore a modal window's position.
    """

    def present(self, layout: QVBoxLayout) -> None:
        """Show `layout` beside the video."""
        window = self.parentWidget()
        assert isinstance(window, QMainWindow)
        for sheet in window.findChildren(SideSheet):
            if sheet is not self:
                sheet.reject()
        central_widget = window.centralWidget()
        assert central_widget
        self._window = window
        self._central_widget = central_widget
        self.setWindowFlags(Qt.WindowType.Widget)
        layout.insertStretch(layout.count() - 1)
        layout.setContentsMargins(16, 16, 16, 16)
        # Deferred, so that it follows the window's layout, and is raised above the docks.
        self._geometry_timer = QTimer(self, singleShot=True, interval=0)
        self._geometry_timer.timeout.connect(self._update_geometry)
        central_widget.installEventFilter(self)
        self._update_geometry()
        self.show()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._geometry_timer.start()
        return False

    def hideEvent(self, event: QHideEvent) -> None:
        if (widget := self.focusWidget()) and widget.hasFocus():
            self._central_widget.setFocus()

    def paintEvent(self, event: QPaintEvent) -> None:
        palette = self.palette()
        rect = QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            fill = palette.window().color()
            draw_rounded_rect(painter, rect, fill, palette.accent().color(), _CORNER_RADIUS)

    def _update_geometry(self) -> None:
        window = self._window
        zoom_text(self, get_window_zoom(window))
        width = round(_WIDTH_FRACTION * window.width())
        top = self._central_widget.y()
        height = window.statusBar().y() - top
        self.setGeometry(QRect(window.width() - width - _MARGIN_PIXELS, top, width, height))
        self.raise_()
