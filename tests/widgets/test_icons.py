import pytest
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from widgets.icons import draw_icon

ICON_NAMES = """
    arrow-right camera chart-no-axes-combined check chevron-down cpu folder-open maximize merge
    mic mic-off pause pencil play redo-2 rotate-cw scan-face shield-check sliders-horizontal
    sparkles trash-2 undo-2 user-plus user-round user-round-search users venetian-mask video
    video-off workflow x
"""


@pytest.mark.parametrize("name", ICON_NAMES.split())
def test_icon_is_drawn_in_requested_color(qapp, name):
    image = QImage(48, 48, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.white)
    with QPainter(image) as painter:
        draw_icon(painter, QRectF(image.rect()), name, QColor("#ff0000"))
    colors = {image.pixelColor(x, y).name() for x in range(48) for y in range(48)}
    assert {"#ff0000", "#ffffff"} <= colors
