"""Frame records: compact enough to buffer for a minute, and complete enough to re-identify."""

import contextlib
import io
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Self

import cv2
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from recognition.analysis import Face, compute_embeddings, create_face
from recognition.arrays import Image
from recognition.engines.model_pack import ModelPack
from recognition.errors import CORRUPT_FILE_ERRORS, InputError
from recognition.faces.alignment import FaceCrop
from recognition.faces.geometry import Mesh
from recognition.faces.quality import measure_quality
from recognition.gallery.settings import Settings
from recognition.inspection.ground_truth import DecisionRun, Identity, TrackKey, list_decision_runs
from recognition.inspection.outcomes import Outcome
from recognition.media.files import IMAGE_SUFFIXES
from recognition.results import FaceResult, FileResult
from recognition.serialization import stored_keys
from recognition.urls import parse_source

MAX_FRAME_SIDE_PIXELS = 512
_FRAME_JPEG_QUALITY = 75  # a frame is only displayed
_CROP_JPEG_QUALITY = 95  # a crop may be embedded again
_MAX_TIMELINE_SECONDS = 60.0
_MAX_TIMELINE_FRAMES = 3600
_TIMING_WINDOW_FRAMES = 30


@stored_keys(
    engine="engine",
    model_pack_id="pack",
    gallery_fingerprint="gallery",
    settings="settings",
    last_edit="change",
    is_batch="together",
)
@dataclass(frozen=True, slots=True)
class RunConfig:
    """The configuration under which a frame was identified. Empty in recordings of format 1."""

    engine: str = ""
    model_pack_id: str = ""
    gallery_fingerprint: str = ""
    settings: Settings = field(default_factory=Settings)
    last_edit: str = ""  # the description of the gallery's latest edit
    is_batch: bool = False  # the photos were identified jointly, on one graph

    def format_change(self, previous: RunConfig) -> str:
        """Return a short label for the difference from `previous`, or "" if there is none."""
        if self.model_pack_id != previous.model_pack_id:
            return f"engine: {self.engine}"
        is_same_gallery = self.gallery_fingerprint == previous.gallery_fingerprint
        if is_same_gallery and self.settings == previous.settings:
            return ""
        return self.last_edit or "change"


@dataclass(frozen=True, eq=False)
class EncodedCrop:
    """A face's crop as a JPEG. Frames in which the face did not change share one instance."""

    jpeg: bytes
    mesh: Mesh

    @classmethod
    def from_crop(cls, crop: FaceCrop) -> Self:
        """Encode `crop`."""
        return cls(_encode_jpeg(crop.image, _CROP_JPEG_QUALITY), crop.mesh)


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameRecord:
    """One frame or photo of a timeline. Its faces hold no pixels: see `restore_face`."""

    seconds: float  # on the timeline, which is monotonic across streams
    faces: tuple[FaceResult, ...]  # largest first
    timings: Mapping[str, float]  # seconds, by processing step
    jpeg: bytes  # the whole frame, downscaled
    crops: Mapping[int, EncodedCrop] = field(default_factory=dict)  # by track
    source: str = ""
    frame_number: int = 0
    stream_seconds: float | None = None  # on its stream's clock; None for a photo
    scene_index: int = 0  # increments with each stream or photo, where track numbers restart
    run_config: RunConfig = field(default_factory=RunConfig)

    @property
    def label(self) -> str:
        """The name of the file or camera, with the frame number unless it is a still image."""
        name = Path(self.source).name
        is_still = self.stream_seconds is None or Path(name).suffix.lower() in IMAGE_SUFFIXES
        return name if is_still else f"{name} frame {self.frame_number}".strip()

    @cached_property
    def outcomes(self) -> tuple[Outcome, ...]:
        """The reduced decision of each face."""
        return tuple(map(Outcome.from_face, self.faces))

    @cached_property
    def decisions(self) -> dict[TrackKey, Identity]:
        """Who each face was identified as."""
        return {(self.scene_index, outcome.track): outcome.identity for outcome in self.outcomes}

    def to_file_result(self) -> FileResult:
        """Return the result in the form that `identify` yields."""
        return FileResult(
            parse_source(self.source), self.frame_number, self.faces, seconds=self.stream_seconds
        )

    def decode_image(self) -> Image:
        """Return the whole frame, with sides of at most `MAX_FRAME_SIDE_PIXELS`.

        Raises `InputError` if `jpeg` is corrupt.
        """
        return _decode_jpeg(self.jpeg)

    def get_face(self, track: int | None) -> FaceResult | None:
        """Return the face of `track`, or None if it is not in this frame."""
        for face in self.faces:
            if face.track == track:
                return face
        return None

    def restore_face(self, face: FaceResult, model_pack: ModelPack) -> FaceResult:
        """Return `face` with its crop, embedded again unless `model_pack` embedded it."""
        if encoded_crop := self.crops.get(face.track):
            crop = FaceCrop(_decode_jpeg(encoded_crop.jpeg), encoded_crop.mesh)
        else:  # format 1 stores only the whole frame
            crop = FaceCrop.from_image(self.decode_image(), face.mesh)
        if is_embedded_by(face, model_pack):
            return replace(face, crop=crop)
        embedding, _ = next(compute_embeddings(model_pack, [crop], with_attributes=False))
        detection = face.image_shape, face.mesh, crop
        quality = face.quality if encoded_crop else measure_quality(*detection)
        node = create_face(model_pack, detection, quality, embedding, face.cues).node
        return replace(face, crop=crop, node=node, pack_id=model_pack.id, quality=quality)


def is_embedded_by(face: Face, model_pack: ModelPack) -> bool:
    """Return whether the embedding of `face` lies in the space of `model_pack`."""
    return (
        face.pack_id == model_pack.id
        and face.node.vectors.shape[1] == model_pack.space.negatives.vectors.shape[1]
    )


def encode_frame(image: Image) -> bytes:
    """Return `image` as a JPEG, downscaled to sides of at most `MAX_FRAME_SIDE_PIXELS`."""
    scale = min(MAX_FRAME_SIDE_PIXELS / max(image.shape), 1.0)
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return _encode_jpeg(cv2.resize(image, size), _FRAME_JPEG_QUALITY)


def _encode_jpeg(image: Image, quality: int) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def _decode_jpeg(jpeg: bytes) -> Image:
    image = None
    with contextlib.suppress(*CORRUPT_FILE_ERRORS):
        # The header is checked first, because a few bytes can declare gigabytes of pixels.
        if max(JpegImageFile(io.BytesIO(jpeg)).size) <= MAX_FRAME_SIDE_PIXELS:
            image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    if image is None:
        raise InputError("This frame of the recording is damaged. Step to another.")
    return image


@dataclass(frozen=True, slots=True)
class FrameTimings:
    """The frame rate, and the mean duration of each processing step."""

    frames_per_second: float
    milliseconds_by_step: dict[str, float]


class Timeline:
    """Frame records in chronological order: a part of a recording, or the last minute."""

    def __init__(self, records: Iterable[FrameRecord] = ()) -> None:
        self.records = deque(records)
        self._decision_runs: list[DecisionRun] | None = None

    def add(self, record: FrameRecord) -> None:
        """Append `record`, and drop the oldest records beyond the time and frame limits."""
        self.records.append(record)
        self._decision_runs = None
        while (
            record.seconds - self.records[0].seconds > _MAX_TIMELINE_SECONDS
            or len(self.records) > _MAX_TIMELINE_FRAMES
        ):
            self.records.popleft()

    def get_decision_runs(self) -> list[DecisionRun]:
        """Return the decisions in `records`."""
        if self._decision_runs is None:
            self._decision_runs = list_decision_runs(record.decisions for record in self.records)
        return self._decision_runs

    def compute_timings(self, index: int) -> FrameTimings:
        """Return the moving averages over the records that end at `index`."""
        start_index = max(index + 1 - _TIMING_WINDOW_FRAMES, 0)
        window = list(islice(self.records, start_index, index + 1))
        duration = window[-1].seconds - window[0].seconds
        milliseconds_by_step = {
            step: 1000 * fmean(record.timings.get(step, 0.0) for record in window)
            for step in window[-1].timings
        }
        frames_per_second = (len(window) - 1) / duration if duration > 0 else 0.0
        return FrameTimings(frames_per_second, milliseconds_by_step)
