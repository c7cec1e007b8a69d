"""The options of a figure export."""

from collections.abc import Sequence

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QComboBox, QFormLayout, QSpinBox, QWidget

from widgets.common.controls import with_accessible_name
from widgets.figure_export import FORMAT_WRITERS

_MIN_PIXELS = 200
_MAX_PIXELS = 8000


class FigureForm(QWidget):
    """Selects one of `titles`, a format and a size in pixels, preset to `suffix` and `size`."""

    def __init__(self, titles: Sequence[str], suffix: str, size: QSize) -> None:
        super().__init__()
        self.figure_field = with_accessible_name(QComboBox(), "What")
        self.figure_field.addItems(titles)
        self.format_field = with_accessible_name(QComboBox(), "Format")
        for format_suffix in FORMAT_WRITERS:
            self.format_field.addItem(format_suffix[1:].upper(), format_suffix)
        self.format_field.setCurrentIndex(self.format_field.findData(suffix))
        self.width_field = _create_pixel_field("Width", size.width())
        self.height_field = _create_pixel_field("Height", size.height())
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for field in (self.figure_field, self.format_field, self.width_field, self.height_field):
            layout.addRow(field.accessibleName(), field)


def _create_pixel_field(name: str, value: int) -> QSpinBox:
    field = QSpinBox(minimum=_MIN_PIXELS, maximum=_MAX_PIXELS, singleStep=100, suffix=" px")
    field.setValue(value)
    return with_accessible_name(field, name)
