"""Status messages below the video, and error dialogs."""

import time

from PySide6.QtWidgets import QLabel, QWidget

from app.live.errors import format_error
from widgets.dialogs.message import show_message

_STATUS_TIMEOUT_SECONDS = 7.0


class Notifier:
    """Shows statuses in `status_label`, and errors in dialogs over `window`."""

    def __init__(self, window: QWidget, status_label: QLabel) -> None:
        self._window = window
        self._status_label = status_label
        self._status = ""
        self._status_time = 0.0
        self._is_pending = False
        self._open_errors: set[str] = set()

    @property
    def status(self) -> str:
        """The latest status, or an empty string once it has timed out."""
        age_seconds = time.monotonic() - self._status_time
        return self._status if age_seconds < _STATUS_TIMEOUT_SECONDS else ""

    def show_status(self, text: str, is_pending: bool = False) -> None:
        """Show `text` for a few seconds. `is_pending` marks it for `clear_pending_status`."""
        self._status = text
        self._status_time = time.monotonic()
        self._is_pending = is_pending
        self._status_label.setText(text)

    def clear_pending_status(self) -> None:
        """Remove the status if it describes an operation in progress."""
        if self._is_pending:
            self.show_status("")

    def show_progress(self, stage: str, completed: int, total: int) -> None:
        """Show a `Progress` report as a status, until `completed` reaches `total`."""
        text = f"{stage}: {completed:,} of {total:,}…" if completed < total else ""
        self.show_status(text, is_pending=True)

    def show_error(self, error: BaseException) -> None:
        """Open a dialog for `error`, unless an identical one is open: errors can recur."""
        text = format_error(error)
        if text not in self._open_errors:
            self._open_errors.add(text)
            dialog = show_message(self._window, "That did not work", text)
            dialog.finished.connect(lambda _: self._open_errors.discard(text))
