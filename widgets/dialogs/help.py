"""The help window, which renders Markdown."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt, QUrl, Signal
from PySide6.QtGui import QImage, QTextCursor, QTextDocument, QTextTable
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from widgets.common.controls import (
    STRETCH,
    create_button,
    create_column,
    create_row,
    with_accessible_name,
)
from widgets.common.painting import scale_font

_DIALOG_SIZE = QSize(900, 680)
_IMAGE_WIDTH = 720


class _MarkdownBrowser(QTextBrowser):
    image_directory = Path()

    def loadResource(self, kind: int, name: QUrl | str) -> QImage:
        image = QImage(str(self.image_directory / QUrl(name).path()))
        if image.isNull():
            return image
        ratio = self.devicePixelRatioF()
        mode = Qt.TransformationMode.SmoothTransformation
        image = image.scaledToWidth(round(_IMAGE_WIDTH * ratio), mode)
        image.setDevicePixelRatio(ratio)
        return image


class HelpDialog(QDialog):
    """A Markdown page below one button for each of `topics`, a map from key to title."""

    topic_selected = Signal(str)

    def __init__(self, parent: QWidget, topics: Mapping[str, str]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Help")
        self.resize(self.screen().availableSize().boundedTo(_DIALOG_SIZE))
        self.page = with_accessible_name(_MarkdownBrowser(openLinks=False), "Help text")
        self.page.setFont(scale_font(self.font(), 1.15))
        self.page.document().setDocumentMargin(22)
        self._topic_buttons = {
            key: create_button(text, partial(self.topic_selected.emit, key))
            for key, text in topics.items()
        }
        top = create_row(*self._topic_buttons.values(), STRETCH, create_button("Close", self.close))
        self.setLayout(create_column(top, self.page, margin=12))

    def show_page(
        self, topic: str, markdown: str, image_directory: Path, heading: str = ""
    ) -> None:
        """Render `markdown`, check the button of `topic`, and raise the window.

        Image paths are relative to `image_directory`. `heading` is the URL fragment to scroll to.
        """
        for key, button in self._topic_buttons.items():
            button.setCheckable(True)
            button.setChecked(key == topic)
        self.page.image_directory = image_directory
        document = self.page.document()
        document.setMarkdown(markdown, QTextDocument.MarkdownFeature.MarkdownDialectGitHub)
        for table in document.rootFrame().childFrames():
            if isinstance(table, QTextTable):
                table_format = table.format()
                table_format.setCellPadding(6)
                table_format.setBorderBrush(self.palette().mid())
                table.setFormat(table_format)
        self.show()
        self.raise_()
        block = document.begin()
        top = 0.0
        while block.isValid():
            if (block_format := block.blockFormat()).headingLevel():
                block_format.setTopMargin(22)
                block_format.setBottomMargin(8)
                QTextCursor(block).setBlockFormat(block_format)
                if block.text().lower().replace(" ", "-") == heading:
                    top = document.documentLayout().blockBoundingRect(block).top()
            block = block.next()
        self.page.verticalScrollBar().setValue(round(top))
