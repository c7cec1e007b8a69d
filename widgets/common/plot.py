"""A themed pyqtgraph plot. pyqtgraph is slow to import, so launch must not need this module."""

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtWidgets import QWidget

from widgets.common.controls import create_column


class Plot(QWidget):
    """A pyqtgraph plot, `item`, that follows the theme and has no mouse interaction."""

    def __init__(self, accessible_name: str) -> None:
        super().__init__()
        self.view = pg.PlotWidget(enableMenu=False)
        self.view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.item = self.view.getPlotItem()
        self.item.setMouseEnabled(False, False)
        self.item.hideButtons()
        self.item.disableAutoRange()
        self.setAccessibleName(accessible_name)
        self.setLayout(create_column(self.view, grow=self.view))
        self._apply_palette()

    def sizeHint(self) -> QSize:
        """Return a small size, so that the plot takes only the remaining space."""
        return QSize(240, 120)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._apply_palette()
        elif event.type() == QEvent.Type.FontChange:
            for side in ("left", "right", "bottom"):
                self.item.getAxis(side).setTickFont(self.font())

    def _apply_palette(self) -> None:
        palette = self.palette()
        self.view.setBackground(palette.base().color())
        for side in ("left", "right", "bottom"):
            axis = self.item.getAxis(side)
            axis.setPen(palette.mid().color())
            text_brush = palette.placeholderText() if side == "bottom" else palette.text()
            axis.setTextPen(text_brush.color())
