"""The dialog that asks for a network stream's address."""

from collections.abc import Callable

from PySide6.QtWidgets import QLineEdit, QWidget

from recognition import is_stream_url
from widgets.common.controls import with_accessible_name
from widgets.dialogs.message import ConfirmDialog

_TEXT = (
    "Enter the address of a network camera, or of a phone's camera app. It starts with rtsp://, "
    "http:// or https://. It is not stored, and neither is a password in it."
)


def open_stream_dialog(parent: QWidget, on_accept: Callable[[str], object]) -> ConfirmDialog:
    """Open the dialog. `on_accept` receives the URL."""
    url_field = QLineEdit(placeholderText="rtsp://user:password@192.168.1.20:554/stream")
    dialog = ConfirmDialog(
        parent,
        "Open a network stream",
        _TEXT,
        "Open",
        lambda: on_accept(url_field.text().strip()),
        with_accessible_name(url_field, "Address"),
    )
    dialog.accept_button.setEnabled(False)
    url_field.textChanged.connect(
        lambda text: dialog.accept_button.setEnabled(is_stream_url(text.strip()))
    )
    url_field.setFocus()
    return dialog
