"""Preparation of a `Replay` on another thread, while its timeline keeps growing."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any

from recognition.inspection.replay import Replay
from recognition.inspection.timeline import FrameRecord
from recognition.progress import Progress

type SubmitTask = Callable[[Callable[[], Any]], Future[Any]]

_MAX_BACKLOG = 10  # records that the caller's thread replays without a noticeable delay


class ReplayTask:
    """Creates a replay and applies it to `records`. One thread at a time uses the replay."""

    def __init__(
        self,
        create_replay: Callable[[Progress], Replay],
        records: Sequence[FrameRecord],
        submit_task: SubmitTask,
        progress: Progress,
    ) -> None:
        self._submit_task = submit_task
        self._progress = progress
        self._canceled = threading.Event()
        self._previous_backlog = math.inf
        self._submit(lambda: create_replay(self._report_progress), records)

    def poll_replay(self, records: Sequence[FrameRecord]) -> Replay | None:
        """Return the replay once it has nearly caught up with `records`, and None until then.

        Raises the task's exception, if it failed.
        """
        if not self._future.done():
            return None
        replay: Replay = self._future.result()
        backlog = sum(record not in self._submitted_records for record in records)
        # A backlog that does not shrink would never reach `_MAX_BACKLOG`.
        if _MAX_BACKLOG < backlog < self._previous_backlog:
            self._previous_backlog = backlog
            self._submit(lambda: replay, records)
            return None
        return replay

    def cancel(self) -> None:
        """Dequeue the task, or stop it at its next progress report."""
        self._canceled.set()
        self._future.cancel()

    def _submit(self, get_replay: Callable[[], Replay], records: Sequence[FrameRecord]) -> None:
        snapshot = list(records)

        def replay_snapshot() -> Replay:
            replay = get_replay()
            replay(snapshot)
            return replay

        self._submitted_records = set(snapshot)
        self._future = self._submit_task(replay_snapshot)

    def _report_progress(self, stage: str, completed: int, total: int) -> None:
        if self._canceled.is_set():
            raise CancelledError
        self._progress(stage, completed, total)
