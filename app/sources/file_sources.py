"""Sources that play a video, an image sequence or a recording in a loop."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from recognition.inspection import Recording
from recognition.media import IMAGE_SEQUENCE_FPS, Frame, is_video, read_stream
from recognition.sources import FrameFeed, SourceFault

_RETRY_SECONDS = 0.5


class FileSource:
    """Loops over a video, an image or a directory of them, skipping unreadable files."""

    is_camera = False

    def __init__(self, path: Path) -> None:
        self.name = path.resolve().name
        self._path = path
        self._playback = self._play()

    def iter_frames(self) -> FrameFeed:
        # `yield from` would also close `_playback`, and so lose the position at a pause.
        while item := next(self._playback, None):
            yield item

    def _play(self) -> Iterator[Frame | SourceFault]:
        next_seconds = 0.0
        while True:
            start_seconds = next_seconds
            errors: list[Exception] = []
            try:
                frames = read_stream(self._path, start_seconds, errors.append)
                for index, frame in enumerate(frames):
                    # An image is a frame of its directory, whereas a video numbers its own.
                    is_image = frame.file and not is_video(frame.file)
                    yield replace(frame, index=index) if is_image else frame
                    next_seconds = frame.seconds + 1 / IMAGE_SEQUENCE_FPS
            except Exception as error:  # a decoder can raise anything, and playback must continue
                errors.append(error)
            if next_seconds == start_seconds:
                yield SourceFault("This cannot be played", str(errors[-1]))
                time.sleep(_RETRY_SECONDS)  # the file may still be being copied


class RecordingSource:
    """Loops over a recording. Each frame's `index` selects its stored results in `records`."""

    is_camera = False

    def __init__(self, path: Path) -> None:
        self.records = Recording(path)
        self.name = self.records.path.name
        _ = self.records.decision_runs  # one pass over the file, which would stall the window later
        self.position = 0  # the index of the next frame; the user may change it while paused

    def iter_frames(self) -> FrameFeed:
        offset_seconds = 0.0
        while True:
            index = self.position
            record = self.records[index]
            yield Frame(record.decode_image(), offset_seconds + record.seconds, index=index)
            self.position = (index + 1) % len(self.records)
            if self.position == 0:
                offset_seconds += record.seconds - self.records[0].seconds + 1 / IMAGE_SEQUENCE_FPS
