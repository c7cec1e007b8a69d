"""Reading a camera or a network stream from a loop that may be slower than the source."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from numbers import Integral

from recognition.errors import InputError
from recognition.media.video import Frame
from recognition.sources.base import FrameFeed, Source, SourceFault
from recognition.sources.camera import Camera
from recognition.sources.camera_devices import PERMISSION_PENDING, request_permission
from recognition.sources.network import NetworkStream
from recognition.urls import is_stream_url

FAULT_TIMEOUT_SECONDS = 3.0
RECONNECT_TIMEOUT_SECONDS = 30.0  # long enough for a phone to rejoin a wireless network
PERMISSION_TIMEOUT_SECONDS = 120.0  # for the user to answer the system's prompt
_JOIN_TIMEOUT_SECONDS = 4.0  # above the sources' read timeouts


def create_live_source(specifier: object) -> Source | None:
    """Return the source for an integer camera number or a stream's URL, or else None."""
    if isinstance(specifier, Integral) and not isinstance(specifier, bool):
        return Camera(int(specifier))
    return NetworkStream(str(specifier)) if is_stream_url(specifier) else None


def iter_valid_frames(
    source: Source,
    reconnect_timeout_seconds: float | None = None,
    on_fault: Callable[[SourceFault], object] = lambda _: None,
) -> Generator[Frame]:
    """Yield the frames of `source`; of a camera, always the newest.

    Raises `InputError` at a file's first fault, or if a camera's fault outlasts its timeout. That
    is `FAULT_TIMEOUT_SECONDS`, or `reconnect_timeout_seconds` once a frame has arrived.
    `on_fault` receives the first fault of each interruption that the latter applies to.
    """
    feed = source.iter_frames()
    if source.is_camera:
        request_permission()
        feed = _iter_newest_items(feed)
    onset_by_timeout: dict[float, float] = {}
    is_reconnectable = False
    with contextlib.closing(feed):
        for item in feed:
            if not isinstance(item, SourceFault):
                is_reconnectable = True
                onset_by_timeout.clear()
                yield item
                continue
            timeout_seconds = FAULT_TIMEOUT_SECONDS
            if item is PERMISSION_PENDING:
                timeout_seconds = PERMISSION_TIMEOUT_SECONDS
            elif is_reconnectable and reconnect_timeout_seconds is not None:
                timeout_seconds = reconnect_timeout_seconds
                if not onset_by_timeout:
                    on_fault(item)
            now = time.monotonic()
            onset_seconds = onset_by_timeout.setdefault(timeout_seconds, now)
            if not source.is_camera or now - onset_seconds >= timeout_seconds:
                raise InputError(str(item))


def _iter_newest_items(feed: FrameFeed) -> FrameFeed:
    """Drain `feed` on a separate thread, so that no buffer of old frames builds up before it."""
    newest = deque[Frame | SourceFault](maxlen=1)
    outcome: list[BaseException | None] = []  # gets one element when `feed` has ended
    condition = threading.Condition()
    stop_event = threading.Event()

    def drain_feed() -> None:
        error = None
        try:
            with contextlib.closing(feed):
                for item in feed:
                    if stop_event.is_set():
                        break
                    with condition:
                        newest.append(item)
                        condition.notify()
        except BaseException as caught_error:
            error = caught_error
        with condition:
            outcome.append(error)
            condition.notify()

    thread = threading.Thread(target=drain_feed, name="live source", daemon=True)
    thread.start()
    try:
        while True:
            with condition:
                condition.wait_for(lambda: newest or outcome)
                if not newest:
                    break
                item = newest.pop()
            yield item
        if outcome[0]:
            raise outcome[0]
    finally:
        stop_event.set()
        thread.join(_JOIN_TIMEOUT_SECONDS)
