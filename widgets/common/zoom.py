"""Scales text, menus and dialogs with the size of the main window."""

from PySide6.QtCore import QChildEvent, QEvent, QObject, QSize, Qt, Signal
from PySide6.QtWidgets import QApplication, QDialog, QListView, QMenu, QToolTip, QWidget

from widgets.common.painting import scale_font

_REFERENCE_SIZE = QSize(1280, 720)  # the largest window at zoom 1


def get_window_zoom(widget: QWidget) -> float:
    """Return the size of the window of `widget` relative to 1280×720, but at least 1.

    It is rounded to one decimal, which avoids a new layout on every resize event.
    """
    window = widget.window()
    zoom = min(window.width() / _REFERENCE_SIZE.width(), window.height() / _REFERENCE_SIZE.height())
    return round(max(zoom, 1), 1)


def zoom_text(root: QWidget, zoom: float) -> None:
    """Scale all fonts under `root` to `zoom` times their original size, to one decimal."""
    zoom = round(zoom, 1)
    if zoom == root.property("zoom"):
        return
    root.setProperty("zoom", zoom)
    has_own_font = Qt.WidgetAttribute.WA_SetFont
    children = [
        child
        for child in root.findChildren(QWidget)
        if child.testAttribute(has_own_font) and child.window() is root.window()
    ]
    for widget in (root, *children):
        if widget.property("points") is None:  # an inherited font may be zoomed already
            font = widget.font() if widget.testAttribute(has_own_font) else QApplication.font()
            widget.setProperty("points", font.pointSizeF())
    for widget in (root, *children):
        font = widget.font()
        font.setPointSizeF(zoom * widget.property("points"))
        widget.setFont(font)


class WindowZoom(QObject):
    """Applies the zoom of `window` to its font, to menus and tooltips, and to all its dialogs.

    Widgets with a font of their own follow if their container passes `changed` to `zoom_text`.
    """

    changed = Signal(float)

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self.factor = 0.0  # until the first `update_factor`
        self._window = window
        window.installEventFilter(self)

    def update_factor(self) -> None:
        """Follow the window's current size."""
        factor = get_window_zoom(self._window)
        if factor != self.factor:
            self.factor = factor
            font = scale_font(QApplication.font(), factor)
            self._window.setFont(font)
            # Neither menus nor widgets that are added later inherit the window's font.
            QApplication.setFont(font, "QWidget")  # type: ignore[arg-type]
            for menu in self._window.findChildren(QMenu):
                menu.setFont(font)
            QToolTip.setFont(font)
            self.changed.emit(factor)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QChildEvent) and event.polished():
            if isinstance(child := event.child(), QDialog) and child.isWindow():
                child.installEventFilter(self)
        elif event.type() == QEvent.Type.Show and isinstance(watched, QDialog):
            _zoom_dialog(watched, self.factor or 1)
        return False


def _zoom_dialog(dialog: QDialog, zoom: float) -> None:
    ratio = zoom / (dialog.property("zoom") or 1)
    if ratio == 1:
        return
    size = dialog.size() * ratio
    zoom_text(dialog, zoom)
    for list_view in dialog.findChildren(QListView):
        if list_view.iconSize().isValid():
            list_view.setIconSize(list_view.iconSize() * ratio)
    for widget in dialog.findChildren(QWidget):
        if widget.minimumWidth() == widget.maximumWidth() and widget.window() is dialog:
            widget.setFixedWidth(round(widget.minimumWidth() * ratio))
    if layout := dialog.layout():
        layout.activate()
    dialog.resize(size.boundedTo(dialog.screen().availableSize()))
