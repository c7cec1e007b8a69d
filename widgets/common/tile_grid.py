"""A grid of captioned images."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QMouseEvent, QPainter

from widgets.common.controls import create_plain_tooltip
from widgets.common.images import fit_image_rect
from widgets.common.painting import CENTER, Canvas, draw_rounded_rect, draw_text

_GAP = 6  # pixels


class Tile(NamedTuple):
    """One image of a `TileGrid`, with a caption per line of text."""

    image: QImage
    captions: tuple[str, ...] = ()
    is_marked: bool = False
    tooltip: str = ""


class TileGrid(Canvas):
    """Shows square tiles in at most `column_count` columns."""

    def __init__(self, accessible_name: str, column_count: int) -> None:
        super().__init__()
        self.tiles: Sequence[Tile] = ()
        self.message = ""
        self._column_count = column_count
        self.setAccessibleName(accessible_name)
        self.setMinimumSize(60 * column_count, 110)
        self.setMouseTracking(True)

    def show_tiles(self, tiles: Sequence[Tile], message: str = "") -> None:
        """Show `tiles`, or `message` if there are none."""
        self.tiles = tiles
        self.message = message
        captions = (" ".join(tile.captions) for tile in tiles if tile.captions)
        self.setAccessibleDescription(message or ", ".join(captions))
        self.setToolTip("")
        self.update()

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        draw_rounded_rect(painter, rect, self.palette().base().color())
        if not self.tiles:
            painter.setPen(self.secondary_color)
            flags = CENTER.value | Qt.TextFlag.TextWordWrap.value
            painter.drawText(rect.adjusted(20, 0, -20, 0), flags, self.message)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        for tile, tile_rect in zip(self.tiles, self._compute_tile_rects(), strict=True):
            if tile.is_marked:
                draw_rounded_rect(
                    painter, tile_rect.adjusted(-4, -4, 4, 4), self.palette().highlight().color()
                )
            painter.drawImage(fit_image_rect(tile.image, tile_rect), tile.image)
            for index, caption in enumerate(tile.captions):
                top = tile_rect.bottom() + 3 + index * self.line_height
                caption_rect = QRectF(tile_rect.left(), top, tile_rect.width(), self.line_height)
                color = self.secondary_color if index else self.palette().text().color()
                draw_text(painter, caption_rect, caption, self.font(), color, min_scale=1)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        tiles_with_rects = zip(self.tiles, self._compute_tile_rects(), strict=True)
        tooltip = next(
            (
                tile.tooltip
                for tile, tile_rect in tiles_with_rects
                if tile_rect.contains(event.position())
            ),
            "",
        )
        self.setToolTip(tooltip and create_plain_tooltip(tooltip))

    def _compute_tile_rects(self) -> list[QRectF]:
        if not self.tiles:
            return []
        column_count = min(self._column_count, len(self.tiles))
        row_count = math.ceil(len(self.tiles) / column_count)
        caption_height = self.line_height * len(self.tiles[0].captions)
        cell_size = min(
            (self.width() - _GAP) / column_count,
            (self.height() - _GAP) / row_count - caption_height,
        )
        left = (self.width() - column_count * cell_size) / 2 + _GAP
        top = (self.height() - row_count * (cell_size + caption_height)) / 2 + _GAP
        side = cell_size - 2 * _GAP
        return [
            QRectF(
                left + i % column_count * cell_size,
                top + i // column_count * (cell_size + caption_height),
                side,
                side,
            )
            for i in range(len(self.tiles))
        ]
