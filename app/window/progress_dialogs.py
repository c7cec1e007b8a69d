"""Background tasks behind a modal progress dialog."""

from collections.abc import Callable
from concurrent.futures import CancelledError

from PySide6.QtWidgets import QProgressBar, QWidget

from app.live.errors import format_error
from app.live.tasks import ProgressToken, TaskRunner
from app.live.worker import Callback, RecognitionWorker
from app.window.frame import MainWindow
from app.window.notifier import Notifier
from recognition import Progress, Recognizer
from widgets.common.controls import with_accessible_name
from widgets.dialogs.message import ConfirmDialog


class ProgressDialogs:
    """Runs cancelable tasks, each with its own dialog. Recognition continues behind it."""

    def __init__(
        self, window: MainWindow, worker: RecognitionWorker, tasks: TaskRunner, notifier: Notifier
    ) -> None:
        self._window = window
        self._worker = worker
        self._tasks = tasks
        self._notifier = notifier

    def run_task[Result](
        self,
        title: str,
        task: Callable[[Recognizer, Progress], Result],
        on_success: Callback[Result],
        *,
        parent: QWidget | None = None,
        on_error_text: Callback[str] | None = None,
    ) -> None:
        """Run `task` behind a dialog called `title` over `parent`, by default the main window.

        If `on_error_text` is given, it receives the text of an error, and no error dialog opens.
        """
        progress_bar = with_accessible_name(QProgressBar(maximum=0), "Progress")
        dialog = ConfirmDialog(parent or self._window, title, "Starting…", "", None, progress_bar)
        dialog.accept_button.hide()

        def show_progress(stage: str, completed: int, total: int) -> None:
            dialog.text.setText(stage)
            progress_bar.setMaximum(100 if total else 0)
            progress_bar.setValue(100 * completed // max(total, 1))

        token = ProgressToken(self._worker, show_progress)
        dialog.finished.connect(lambda _: token.cancel())
        self._window.closing.connect(dialog.reject)

        def close_dialog() -> None:
            if not token.is_canceled:  # otherwise it is closed and deleted already
                dialog.accept()

        def handle_result(result: Result) -> None:
            close_dialog()
            on_success(result)

        def handle_error(error: Exception) -> None:
            close_dialog()
            if isinstance(error, CancelledError):
                self._notifier.show_status("Cancelled. Nothing was changed.")
            elif on_error_text:
                on_error_text(format_error(error))
            else:
                self._notifier.show_error(error)

        self._tasks.submit_with_recognizer(
            lambda recognizer: task(recognizer, token.report), handle_result, handle_error
        )
