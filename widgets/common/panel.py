"""The container that shows either a view's content or a placeholder text."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QStackedWidget

from widgets.common.controls import create_paragraph


class Panel(QStackedWidget):
    """Wraps `view`, a widget with a `show_content` method.

    A view that also has `show_placeholder` stays visible while there is no content.
    """

    def __init__(self, view: Any) -> None:
        super().__init__()
        self.view = view
        self.content: object = ""  # the latest argument of `show_content`
        self.what_if_text = ""  # the overrides that it shows, which an export must state
        self.placeholder_label = create_paragraph(secondary=True)
        self.placeholder_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setAutoFillBackground(True)
        self.addWidget(self.placeholder_label)
        self.addWidget(view)
        self.show_content("")

    def show_content(self, content: object) -> None:
        """Pass `content` to the view. A string is shown as a placeholder instead."""
        self.content = content
        if not isinstance(content, str):
            self.setCurrentWidget(self.view)
            self.view.show_content(content)
        elif hasattr(self.view, "show_placeholder"):
            self.setCurrentWidget(self.view)
            self.view.show_placeholder(content)
        else:
            self.placeholder_label.setText(content)
            self.setCurrentWidget(self.placeholder_label)

    def heightForWidth(self, width: int) -> int:
        """Return the minimum, since a scroll area would enforce a plot's preferred height."""
        layout = self.view.layout()
        return int(layout.minimumHeightForWidth(width)) if layout else -1
