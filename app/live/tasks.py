"""A second thread for slow work, so that the recognition thread keeps processing frames."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial

from app.live.worker import Callback, RecognitionWorker
from recognition import Progress, Recognizer, Store

_PROGRESS_INTERVAL_SECONDS = 0.05


class ProgressToken:
    """Forwards a task's progress to the GUI thread, and cancels the task on request."""

    def __init__(self, worker: RecognitionWorker, on_progress: Progress) -> None:
        self._worker = worker
        self._on_progress = on_progress
        self._canceled = threading.Event()
        self._last_report_time = 0.0

    @property
    def is_canceled(self) -> bool:
        """Whether `cancel` has been called."""
        return self._canceled.is_set()

    def cancel(self) -> None:
        """Make the task's next `report` raise `CancelledError`."""
        self._canceled.set()

    def report(self, stage: str, completed: int, total: int) -> None:
        """Act as the task's `Progress` callback. Reports are rate-limited."""
        if self.is_canceled:
            raise CancelledError
        now = time.monotonic()
        if now - self._last_report_time >= _PROGRESS_INTERVAL_SECONDS:
            self._last_report_time = now
            self._worker.post(self._forward, stage, completed, total)

    def _forward(self, stage: str, completed: int, total: int) -> None:
        if not self.is_canceled:
            self._on_progress(stage, completed, total)


class TaskRunner:
    """Runs tasks one at a time. Callbacks behave like those of `RecognitionWorker.submit_job`."""

    def __init__(self, worker: RecognitionWorker) -> None:
        self._worker = worker
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="task")

    def submit[Result](
        self,
        task: Callable[[], Result],
        on_success: Callback[Result],
        on_error: Callback[Exception] | None = None,
    ) -> None:
        """Queue `task`, which must not access the session or its recognizer."""

        def report_result(future: Future[Result]) -> None:
            # As a job, so that the window has seen the task's edits when the callback runs.
            self._worker.submit_job(lambda _: future.result(), on_success, on_error)

        self._executor.submit(task).add_done_callback(report_result)

    def submit_from_session[Result](self, task: Callable[[], Result]) -> Future[Result]:
        """Queue `task` from the recognition thread, which polls the returned future."""
        future = self._executor.submit(task)
        # While paused, only a job makes the session compute the panels again.
        future.add_done_callback(lambda _: self._worker.submit_job(lambda _: None))
        return future

    def submit_with_recognizer[Result](
        self,
        task: Callable[[Recognizer], Result],
        on_success: Callback[Result],
        on_error: Callback[Exception] | None = None,
    ) -> None:
        """Queue `task` with a recognizer of its own, on the gallery that the session has open."""
        self._worker.submit_job(
            lambda session: session.recognizer.store,
            lambda store: self.submit(partial(_run_on_store, task, store), on_success, on_error),
            on_error,
        )

    def close(self) -> None:
        """Accept no more tasks. The process waits for the queued ones before it exits."""
        self._executor.shutdown(wait=False)


def _run_on_store[Result](task: Callable[[Recognizer], Result], store: Store) -> Result:
    if store.data_directory is None:  # an in-memory gallery has one connection, which `Store` locks
        return task(Recognizer(store))
    with Recognizer(store.data_directory) as recognizer:
        return task(recognizer)
