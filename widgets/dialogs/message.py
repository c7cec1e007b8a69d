"""Modal dialogs that return at once, and report through a callback."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QLayout, QVBoxLayout, QWidget

from widgets.common.buttons import Button
from widgets.common.controls import create_column, create_paragraph
from widgets.common.painting import scale_font

_ButtonRole = QDialogButtonBox.ButtonRole


class ConfirmDialog(QDialog):
    """A window-modal question that opens itself on construction."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        text: str,
        accept_text: str,
        on_accept: Callable[[], object] | None = None,
        *fields: QWidget | QLayout,
        reject_text: str | None = "Cancel",
        default_to_cancel: bool = False,
    ) -> None:
        """Show `title`, `text` and `fields`, and call `on_accept` if the user accepts.

        `accept_text` and `reject_text` label the buttons; with `reject_text` None there is only
        one. If `default_to_cancel` is set, the Enter key rejects.
        """
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.heading = create_paragraph(title, 1.6, bold=True)
        self.text = create_paragraph(text)
        button_box = QDialogButtonBox()
        self.accept_button = Button(accept_text)
        self.reject_button = Button(reject_text) if reject_text else None
        for button, role in (
            (self.accept_button, _ButtonRole.AcceptRole),
            (self.reject_button, _ButtonRole.RejectRole),
        ):
            if button:
                button.setAutoDefault(True)  # Enter activates the focused button
                button.setMinimumWidth(
                    max(button.sizeHint().width(), 5 * self.fontMetrics().height())
                )
                button_box.addButton(button, role)
        button_box.accepted.connect(self.accept)
        button_box.rejected.connect(self.reject)
        if on_accept:
            self.accepted.connect(on_accept)
        layout = create_column(self.heading, self.text, *fields, button_box, margin=22)
        layout.setSpacing(12)
        self.setLayout(layout)
        self.setFont(scale_font(QApplication.font(), 1.1))
        default_button = (
            self.reject_button if default_to_cancel and self.reject_button else self.accept_button
        )
        default_button.setDefault(True)
        if default_to_cancel or not fields:
            default_button.setFocus()
        self.present(layout)

    def present(self, layout: QVBoxLayout) -> None:
        """Show `layout` in a window of its own."""
        self.text.setFixedWidth(32 * self.fontMetrics().height())
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.open()


def show_message(parent: QWidget, title: str, text: str) -> ConfirmDialog:
    """Open a dialog that shows `title` and `text` with a single OK button."""
    return ConfirmDialog(parent, title, text, "OK", reject_text=None)
