"""The recognition thread, and the GUI thread's only interface to it."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Concatenate

from PySide6.QtCore import QObject, Qt, Signal
from threadpoolctl import threadpool_limits

from app.live.messages import FrameUpdate, GalleryState, PanelId, PanelUpdate
from app.live.session import Session
from app.live.workflows import Workflow
from recognition.media import Frame
from recognition.sources import Source, SourceFault

type Job[Result] = Callable[[Session], Result]
type Callback[Value] = Callable[[Value], object]

_MAX_FRAME_WAIT_SECONDS = 0.5  # after this long, frames are shown until there is a first result
_SHUTDOWN_TIMEOUT_SECONDS = 10.0
_PAINT_SECONDS = 0.05  # for which the GUI thread has the GIL to itself, to paint the quick panels
_GALLERY_POLL_SECONDS = 0.5  # while no frame arrives


class RecognitionWorker(QObject):
    """Runs jobs in order, and processes the newest frame whenever no job is queued.

    Signals and callbacks arrive on the GUI thread. Jobs delay frames, so slow work belongs in a
    `TaskRunner`.
    """

    frame_ready = Signal(FrameUpdate)
    panels_ready = Signal(PanelUpdate)
    gallery_changed = Signal(GalleryState)
    job_failed = Signal(Exception)  # for jobs without `on_error`
    progress_reported = Signal(str, int, int)  # the arguments of `Progress`
    _call_posted = Signal(partial)

    def __init__(self, data_directory: Path, is_guest: bool) -> None:
        """Start the thread on the gallery in `data_directory`, or in memory if `is_guest`."""
        super().__init__()
        progress = partial(self.post, self.progress_reported.emit)
        self._session = Session(data_directory, is_guest, progress)
        self._condition = threading.Condition()
        self._jobs: deque[Callable[[], None]] = deque()
        self._pending_frame: tuple[Source, Frame | SourceFault] | None = None
        self._pending_since = 0.0
        self._result_source: Source | None = None  # of the displayed result, while that is valid
        self._pending_update: FrameUpdate | None = None
        self._pending_contents: dict[PanelId, object] = {}
        self._on_workflow_success: Callback[Any] | None = None
        self._is_closed = False
        self._call_posted.connect(self._invoke, Qt.ConnectionType.QueuedConnection)
        self._thread = threading.Thread(target=self._run, name="recognition", daemon=True)
        self._thread.start()

    def submit_job[Result](
        self,
        job: Job[Result],
        on_success: Callback[Result] | None = None,
        on_error: Callback[Exception] | None = None,
    ) -> None:
        """Queue `job`, and pass its result to `on_success` or its exception to `on_error`.

        If the job changes the gallery, `gallery_changed` is emitted before either callback.
        """
        with self._condition:
            self._jobs.append(partial(self._run_job, job, on_success, on_error))
            self._condition.notify()

    def call_session[**Parameters](
        self,
        method: Callable[Concatenate[Session, Parameters], object],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> None:
        """Queue a call of `method`, such as `Session.select_track`, and discard its result."""
        self.submit_job(lambda session: method(session, *args, **kwargs))

    def start_workflow[Result](
        self, create_workflow: Job[Workflow[Result]], on_success: Callback[Result]
    ) -> None:
        """Run the workflow from `create_workflow`, and pass its result to `on_success`."""

        def start(session: Session) -> None:
            session.set_workflow(create_workflow(session))
            self._on_workflow_success = on_success

        self.submit_job(start)

    def submit_frame(self, source: Source, item: Frame | SourceFault) -> None:
        """Replace the pending frame with `item` from `source`. The capture thread calls this."""
        now = time.monotonic()
        with self._condition:
            if not self._pending_frame:
                self._pending_since = now
            elif now - self._pending_since > _MAX_FRAME_WAIT_SECONDS:
                # A displayed result keeps its own image, since a newer one may show someone else.
                fault = item if isinstance(item, SourceFault) else None
                if fault or source is not self._result_source:
                    self._publish(FrameUpdate(image=item.image, fault=fault))
            self._pending_frame = source, item
            self._condition.notify()

    def post(self, function: Callable[..., object], *args: object) -> None:
        """Call `function(*args)` on the GUI thread. Any thread may call this."""
        if not self._is_closed:
            self._call_posted.emit(partial(function, *args))

    def close(self) -> None:
        """Stop the thread after its current job, and drop all undelivered results."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join(_SHUTDOWN_TIMEOUT_SECONDS)

    def _run(self) -> None:
        # A frame's matrices are small, so more BLAS threads would only compete with the GUI.
        with threadpool_limits(1, "blas"):
            while work := self._wait_for_work():
                work()
        self._session.close()

    def _wait_for_work(self) -> Callable[[], None] | None:
        with self._condition:
            while not self._is_closed:
                if self._jobs:
                    return self._jobs.popleft()
                if self._pending_frame:
                    source, item = self._pending_frame
                    self._pending_frame = None
                    if source is self._session.source:
                        return partial(self._process_frame, item)
                if not self._condition.wait(_GALLERY_POLL_SECONDS):
                    return self._poll_gallery
        return None

    def _poll_gallery(self) -> None:
        """Show the edits of other processes, which no frame would reveal while paused."""
        with contextlib.suppress(Exception):  # the next job or frame reports it, once
            if self._publish_gallery_change():
                self._publish_paused_update()

    def _process_frame(self, item: Frame | SourceFault) -> None:
        session = self._session
        try:
            self._publish_gallery_change()
            update = session.process_frame(item)
            steps = session.plan_panel_refresh(refresh_all=False)
            self._publish(update, steps[0]() if steps else None)
        except Exception as error:
            self._publish(session.handle_error(item, error))
        if session.is_workflow_finished:
            self._run_job(Session.finish_workflow, self._on_workflow_success, None)

    def _run_job[Result](
        self,
        job: Job[Result],
        on_success: Callback[Result] | None,
        on_error: Callback[Exception] | None,
    ) -> None:
        session = self._session
        self._poll_gallery()  # a job must not save a name that was just deleted
        reply: Callable[[], object] | None
        try:
            result = job(session)
            reply = partial(on_success, result) if on_success else None
        except Exception as error:
            reply = partial(on_error or self.job_failed.emit, error)
        try:
            self._publish_gallery_change()
            self._publish_paused_update()
        except Exception as error:
            self._publish(session.handle_error(None, error))
        if reply:
            self.post(reply)

    def _publish_paused_update(self) -> None:
        session = self._session
        if session.source or self._jobs:  # the next frame or job shows it
            return
        update = session.build_update()
        steps = session.plan_panel_refresh(refresh_all=True)
        self._publish(update, steps[0]() if steps else None)
        for index, compute_contents in enumerate(steps[1:]):
            with self._condition:  # a dragged slider's next value goes before the slow panels
                if self._condition.wait_for(lambda: self._jobs, 0 if index else _PAINT_SECONDS):
                    return
            contents = compute_contents()
            with self._condition:
                self._pending_contents |= contents
            self.post(self._emit_pending)

    def _publish_gallery_change(self) -> bool:
        if state := self._session.poll_gallery():
            with self._condition:  # undelivered results predate the change
                self._result_source = None
                self._pending_update = None
                self._pending_contents = {}
            self.post(self.gallery_changed.emit, state)
        return state is not None

    def _publish(self, update: FrameUpdate, contents: dict[PanelId, object] | None = None) -> None:
        with self._condition:
            if not self._pending_update:
                self.post(self._emit_pending)
            if update.position and self._session.source:
                self._result_source = self._session.source
            elif update.fault:
                self._result_source = None
            self._pending_update = update
            self._pending_contents |= contents or {}

    def _emit_pending(self) -> None:
        with self._condition:
            update = self._pending_update
            contents = self._pending_contents
            self._pending_update = None
            self._pending_contents = {}
        if update:
            self.frame_ready.emit(update)
        if contents:
            self.panels_ready.emit(PanelUpdate(contents))

    def _invoke(self, function: Callable[[], object]) -> None:
        if not self._is_closed:
            function()
