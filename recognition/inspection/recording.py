"""The conversion of results to frame records, and the recorder that writes them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from recognition.errors import InputError
from recognition.faces.alignment import FaceCrop
from recognition.inspection.ground_truth import UNKNOWN_IDENTITY, Identity
from recognition.inspection.recording_writer import RecordingWriter
from recognition.inspection.timeline import EncodedCrop, FrameRecord, RunConfig, encode_frame
from recognition.media.images import read_image
from recognition.media.video import IMAGE_SEQUENCE_FPS
from recognition.recognizer import Recognizer
from recognition.results import FaceResult, FileResult, FrameResult


def create_run_config(recognizer: Recognizer, is_batch: bool = False) -> RunConfig:
    """Return the current configuration of `recognizer`."""
    gallery = recognizer.get_gallery()
    store = recognizer.store
    undone_edit = store.get_redo_label()
    return RunConfig(
        engine=recognizer.engine,
        model_pack_id=gallery.model_pack.id,
        gallery_fingerprint=gallery.fingerprint,
        settings=gallery.settings,
        last_edit=f"undo of {undone_edit}" if undone_edit else store.get_undo_label() or "",
        is_batch=is_batch,
    )


class RecordFactory:
    """Converts consecutive results to the records of one timeline."""

    def __init__(self, recognizer: Recognizer, is_batch: bool = False) -> None:
        self._recognizer = recognizer
        self._is_batch = is_batch
        self._cached_config: tuple[int, RunConfig] | None = None  # with its gallery generation
        self._previous_record: FrameRecord | None = None
        self._offset_seconds = 0.0  # from the stream's clock to the timeline's

    def create_record(
        self,
        result: FileResult,
        *,
        is_new_stream: bool,
        run_config: RunConfig,
        timings: Mapping[str, float] | None = None,
    ) -> FrameRecord:
        """Convert `result` to the timeline's next record."""
        previous = self._previous_record
        stream_seconds = result.seconds
        faces = result.faces or ()
        scene_index = 0
        if previous:
            is_new_scene = is_new_stream or None in (stream_seconds, previous.stream_seconds)
            scene_index = previous.scene_index + is_new_scene
            if is_new_scene or (stream_seconds or 0) + self._offset_seconds < previous.seconds:
                self._offset_seconds = (
                    previous.seconds + 1 / IMAGE_SEQUENCE_FPS - (stream_seconds or 0)
                )
        image = result.image
        if image is None:
            image = read_image(Path(result.source), full_size=True)
        crops = {}
        for face in faces:
            previous_face = previous.get_face(face.track) if previous else None
            if previous and previous_face and previous_face.node is face.node:
                crops[face.track] = previous.crops[face.track]
            else:  # the faces of a batch have dropped their crops
                crop = face.crop if face.crop.image.size else FaceCrop.from_image(image, face.mesh)
                crops[face.track] = EncodedCrop.from_crop(crop)
        source = str(result.source).encode(errors="replace").decode()
        source = source if Path(source).name else ""
        self._previous_record = FrameRecord(
            seconds=(stream_seconds or 0) + self._offset_seconds,
            faces=tuple(face.without_image() for face in faces),
            timings=timings or {},
            jpeg=encode_frame(image),
            crops=crops,
            source=source,
            frame_number=result.frame,
            stream_seconds=stream_seconds,
            scene_index=scene_index,
            run_config=run_config,
        )
        return self._previous_record

    def get_run_config(self, generation: int | None = None) -> RunConfig:
        """Return the configuration at the gallery's `generation`, by default the current one.

        The result is empty for an outdated `generation` that is no longer cached.
        """
        if self._cached_config and self._cached_config[0] == generation:
            return self._cached_config[1]
        current_generation = self._recognizer.get_gallery().generation
        if not self._cached_config or self._cached_config[0] != current_generation:
            run_config = create_run_config(self._recognizer, self._is_batch)
            self._cached_config = current_generation, run_config
        return self._cached_config[1] if generation in (None, current_generation) else RunConfig()


class Recorder:
    """Writes results to a recording of any length. Its memory use does not grow."""

    def __init__(
        self,
        recognizer: Recognizer,
        path: str | os.PathLike[str] | None = None,
        *,
        anonymous: bool = False,
        is_batch: bool = False,
    ) -> None:
        """Write each frame to `path` at once, or with None keep the frames for `save`.

        `anonymous` numbers people instead of naming them. `is_batch` states that the photos to be
        added were identified jointly, on one graph.
        """
        self._recognizer = recognizer
        self._factory = RecordFactory(recognizer, is_batch)
        self._writer = RecordingWriter(None if path is None else Path(path), anonymous)
        self._last_record: FrameRecord | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path | None:
        """The file that is being written, with the recording's suffix."""
        return self._writer.path

    @property
    def frame_count(self) -> int:
        """The number of frames so far."""
        return self._writer.frame_count

    def add(self, result: FrameResult | FileResult, source: str = "") -> None:
        """Append `result`, which comes from `process`, `watch` or the identification of a file.

        `source` names the camera or file of a `FrameResult`. A result without an image is ignored.
        Raises `InputError` if writing fails; the earlier frames then remain.
        """
        generation = None
        if isinstance(result, FrameResult):
            generation = result.generation
            result = FileResult.from_frame_result(
                result, source, self._get_frame_number(result.seconds)
            )
        if result.faces is not None:
            run_config = self._factory.get_run_config(generation)
            self._last_record = self._factory.create_record(
                result, is_new_stream=not result.frame, run_config=run_config
            )
            self._writer.append(self._last_record)

    def set_ground_truth(self, face: FaceResult, name: str | None) -> None:
        """Label the whole track of `face` as the enrolled person `name`, or with None as unknown.

        Raises `InputError` unless `face` is of the frame that was added last.
        """
        if not (self._last_record and self._last_record.get_face(face.track)):
            raise InputError("Add the frame of this face to the recording first.")
        label = UNKNOWN_IDENTITY
        if name is not None:
            person = self._recognizer.store.get_person(name)
            label = Identity(person.name, person.id)
        self._writer.set_ground_truth((self._last_record.scene_index, face.track), label)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the frames so far to `path`, and return that path with the recording's suffix.

        Raises `InputError` if there is no frame.
        """
        return self._writer.save(Path(path))

    def close(self) -> None:
        """Release the file."""
        self._writer.close()

    def _get_frame_number(self, seconds: float) -> int:
        """Return the next frame number, or 0 if `seconds` does not continue the last stream."""
        previous = self._last_record
        if previous and previous.stream_seconds is not None and previous.stream_seconds < seconds:
            return previous.frame_number + 1
        return 0
