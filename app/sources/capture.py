"""Creating a source, and reading it on the capture thread."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from app.preferences import Preferences
from app.sources.file_sources import FileSource, RecordingSource
from recognition.inspection import RECORDING_SUFFIX, find_recording
from recognition.media import Frame
from recognition.sources import Camera, Source, SourceFault, create_live_source

_RETRY_SECONDS = 0.5
_JOIN_TIMEOUT_SECONDS = 2.0  # a driver that blocks for longer is abandoned
_MAX_LAG_SECONDS = 0.5


def create_default_camera(preferences: Preferences) -> Camera:
    """Return the camera that was last used, with a fallback to any other."""
    return Camera(preferences.get("camera", ""), allow_fallback=True)


def create_source(specifier: str | None, preferences: Preferences) -> Source:
    """Create the source for a camera number, a URL or a path. None means the camera last used."""
    if specifier is None:
        return create_default_camera(preferences)
    if source := create_live_source(int(specifier) if specifier.isdecimal() else specifier):
        return source
    path = Path(specifier) if os.path.exists(specifier) else find_recording(specifier)
    return RecordingSource(path) if path.suffix.lower() == RECORDING_SUFFIX else FileSource(path)


class CaptureThread:
    """Reads one source at a time in the background, and paces a file by its timestamps."""

    def __init__(self, on_frame: Callable[[Source, Frame | SourceFault], None]) -> None:
        """`on_frame` is called on the capture thread."""
        self._on_frame = on_frame
        self._stop_event = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, source: Source) -> None:
        """Stop the current source, and start reading `source`."""
        self.stop()
        self._stop_event = threading.Event()
        arguments = (source, self._stop_event, self._thread)
        self._thread = threading.Thread(
            target=self._run, name="capture", args=arguments, daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        """Return immediately. The device is released after its next frame."""
        self._stop_event.set()

    def close(self) -> None:
        """Stop, and wait for the device to be released."""
        self.stop()
        if self._thread:
            self._thread.join(_JOIN_TIMEOUT_SECONDS)

    def _run(
        self, source: Source, stop_event: threading.Event, previous_thread: threading.Thread | None
    ) -> None:
        if previous_thread:
            previous_thread.join(_JOIN_TIMEOUT_SECONDS)
        while not stop_event.is_set():
            try:
                self._play(source, stop_event)
            except Exception as error:  # a decoder can raise anything
                self._on_frame(source, SourceFault.from_exception("The source failed", error))
            stop_event.wait(_RETRY_SECONDS)

    def _play(self, source: Source, stop_event: threading.Event) -> None:
        origin_seconds = -float("inf")  # the monotonic time of the source's timestamp 0
        with contextlib.closing(source.iter_frames()) as feed:
            for item in feed:
                if isinstance(item, Frame) and not source.is_camera:
                    now = time.monotonic()
                    if now - (origin_seconds + item.seconds) > _MAX_LAG_SECONDS:
                        origin_seconds = now - item.seconds
                    stop_event.wait(origin_seconds + item.seconds - now)
                if stop_event.is_set():
                    return
                self._on_frame(source, item)
