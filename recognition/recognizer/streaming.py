"""The methods of `Recognizer` for videos, cameras and visits."""

import math
import os
import time
from collections.abc import Callable, Generator, Iterable
from functools import partial

from recognition.arrays import Image
from recognition.events import Visit, VisitEvent
from recognition.faces.geometry import Mesh
from recognition.faces.tracking import Track
from recognition.gallery.identification import (
    CueSource,
)
from recognition.media.video import Frame
from recognition.parallel import limit_blas_threads
from recognition.people import (
    NO_CUES,
)
from recognition.recognizer.base import RecognizerBase
from recognition.results import FrameResult
from recognition.sources.base import SourceFault
from recognition.sources.live import RECONNECT_TIMEOUT_SECONDS, create_live_source
from recognition.stream.drawing import draw_result
from recognition.stream.inputs import (
    ImageSource,
    load_image,
)
from recognition.stream.live_input import (
    FrameCueFunction,
    add_source_cues,
    iter_live_frames,
    merge_cue_sources,
)
from recognition.stream.track_state import track_video
from recognition.values import to_float, to_path
from recognition.visits.monitor import mark_last


class StreamingMixin(RecognizerBase):
    """Identification of consecutive frames, with tracks and visits."""

    @limit_blas_threads()  # once, rather than in each of its steps
    def process(
        self, frame: ImageSource, seconds: float | None = None, cues: CueSource = NO_CUES
    ) -> FrameResult:
        """Identify the next `frame` of the stream, at the timestamp `seconds` (by default, now)."""
        seconds = time.monotonic() if seconds is None else to_float(seconds, "seconds")
        gallery = self.get_gallery()
        self._stream = self._ensure_stream(self._stream, gallery)
        image = load_image(frame, self._channel_order)
        result = self._stream.process(image, seconds, gallery, cues)
        return self._visits.update(self._stream, result, cues)

    def watch(
        self,
        path: str | os.PathLike[str] | int,
        cues: CueSource = NO_CUES,
        *,
        frame_cues: FrameCueFunction | None = None,
        timeout_seconds: float = RECONNECT_TIMEOUT_SECONDS,
        on_fault: Callable[[SourceFault], object] = lambda _: None,
    ) -> Generator[FrameResult]:
        """Identify the frames of a video, a directory, a camera number or a stream's URL.

        A file gives every frame. A camera or a stream gives its newest, with the time as a cue.
        When it is interrupted, `on_fault` is called and it is reopened. If that takes more than
        `timeout_seconds`, `InputError` is raised.

        `frame_cues` is called with each frame's image, in `channel_order`, and each of its faces.
        The values that it returns override those of `cues`.
        """
        if timeout_seconds != math.inf:
            timeout_seconds = to_float(timeout_seconds, "timeout_seconds", low=0)
        frames: Iterable[tuple[tuple[Frame, dict[Track, Mesh] | None], bool]]
        if source := create_live_source(path):
            live_frames = iter_live_frames(source, timeout_seconds, on_fault)
            # `mark_last` would delay each live frame until the next.
            frames = (((frame, None), False) for frame in live_frames)
        else:
            analyzer = self.get_analyzer()
            frames = mark_last(track_video(to_path(path, "path"), analyzer, self.config.tracker))
        stream = None
        try:
            for (frame, meshes), is_last in frames:
                gallery = self.get_gallery()
                stream = self._ensure_stream(stream, gallery)
                source_cues = add_source_cues(cues, source) if source else cues
                face_cues = source_cues
                if frame_cues:
                    image = self._channel_order.convert_image(frame.image)
                    face_cues = merge_cue_sources(partial(frame_cues, image), source_cues)
                result = stream.process(frame.image, frame.seconds, gallery, face_cues, meshes)
                yield self._visits.update(stream, result, source_cues, is_last)
        finally:
            if source:
                live_frames.close()  # releases the device
            self._visits.end_stream(stream)

    def draw(self, result: FrameResult, font: str | os.PathLike[str] = "sans") -> Image:
        """Return a copy of `result.image` in `channel_order`, with each face's box and caption.

        `font` is a TrueType file, for names in scripts that OpenCV's own font lacks.
        """
        return self._channel_order.convert_image(draw_result(result, os.fspath(font)))

    def list_visits(self) -> list[Visit]:
        """Return the open visits of `process` and `watch`, in the order of arrival."""
        self.get_gallery()  # an edit may have changed their names
        return self._visits.list_visits()

    def end_visits(self) -> tuple[VisitEvent, ...]:
        """End the open visits, and return the events that no result has carried yet."""
        self.get_gallery()
        self._visits.end_all_streams()
        return self._visits.collect_events()
