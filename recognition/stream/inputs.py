"""Converting the inputs of the API (arrays, media files, directories) into analyzed faces."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from recognition.analysis import Face, FaceAnalyzer
from recognition.arrays import Image
from recognition.errors import InputError
from recognition.faces.geometry import Mesh
from recognition.faces.tracking import TrackerConfig
from recognition.gallery.skipped import SkippedSource
from recognition.gallery.speakers import AudioSource
from recognition.gallery.subject_selection import SubjectSelector, select_track_samples
from recognition.media.audio import Sound
from recognition.media.files import (
    IMAGE_SUFFIXES,
    MEDIA_SUFFIXES,
    VIDEO_SUFFIXES,
    is_audio,
    is_video,
    list_media_files,
)
from recognition.media.images import (
    create_memory_error,
    is_animated,
    is_oversized,
    read_image,
    read_image_and_shape,
    read_pixel_count,
)
from recognition.parallel import map_processes, map_threads, split_by_weight
from recognition.progress import Progress, track_progress, track_unsized_progress
from recognition.results import FileResult
from recognition.stream.track_state import TrackAnalyzer, track_video
from recognition.voice.utterance import Utterance

_MAX_BATCH_PIXELS = 10_000_000  # per task of a process: 32 webcam frames, or one phone photo
_MIN_PHOTO_COST_PIXELS = 200_000  # a smaller photo is no faster to analyze
MIN_PHOTOS_FOR_PROCESSES = 600  # for fewer, threads finish sooner

type ImageSource = Image | str | os.PathLike[str]
type FaceSource = ImageSource | Face
type VisualSource = Path | Image | Face


class ChannelOrder(StrEnum):
    """The order of the color channels in a host program's arrays."""

    RGB = "rgb"
    BGR = "bgr"

    def convert_image(self, image: Image) -> Image:
        """Convert `image` from this order to RGB, or from RGB to this order."""
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if self is ChannelOrder.BGR else image


def to_channel_order(value: object) -> ChannelOrder:
    """Return the order that `value` names in either case, or raise `InputError`."""
    try:
        return ChannelOrder(str(value).lower())
    except ValueError:
        raise InputError(f"channel_order must be 'rgb' or 'bgr', not {value!r}.") from None


def load_image(source: ImageSource, channel_order: ChannelOrder = ChannelOrder.RGB) -> Image:
    """Return `source`, a path or an array in `channel_order`, as an (H, W, 3) uint8 RGB array.

    Raises `InputError` if the file is unreadable, or the array has another shape or dtype.
    """
    if isinstance(source, str | os.PathLike):
        return read_image(Path(source), full_size=True)
    image = np.asarray(source)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        is_audio_like = image.ndim == 1 or (image.ndim == 2 and min(image.shape) <= 2)
        raise InputError(
            f"An image must be (H, W, 3) uint8 {channel_order.name}, "
            f"not {image.shape} of {image.dtype}."
            + (" Pass audio as Sound(samples, rate)." if is_audio_like else "")
        )
    return channel_order.convert_image(np.ascontiguousarray(image))


def list_visual_sources(
    sources: FaceSource | Iterable[FaceSource], channel_order: ChannelOrder
) -> list[VisualSource]:
    """Return one or more `sources` as a list, with directories expanded to photos and videos."""
    return _expand_sources(sources, IMAGE_SUFFIXES | VIDEO_SUFFIXES, channel_order)


def list_image_sources(
    sources: ImageSource | Iterable[ImageSource], channel_order: ChannelOrder
) -> list[Path | Image]:
    """Return one or more `sources` as a list, with directories expanded to photos."""
    return _expand_sources(sources, IMAGE_SUFFIXES, channel_order)


def split_sources(
    sources: FaceSource | AudioSource | Iterable[FaceSource | AudioSource],
    channel_order: ChannelOrder,
    with_soundtracks: bool,
) -> tuple[list[VisualSource], list[AudioSource]]:
    """Return the visual and the audio `sources`, with directories expanded to media files.

    If `with_soundtracks` is set, a video is in both lists.
    """
    visual_sources: list[Any] = []
    audio_sources: list[Any] = []
    for source in _expand_sources(sources, MEDIA_SUFFIXES, channel_order):
        is_audio_file = isinstance(source, Path) and is_audio(source)
        if is_audio_file or isinstance(source, Sound | Utterance):
            audio_sources.append(source)
            continue
        visual_sources.append(source)
        if with_soundtracks and isinstance(source, Path) and is_video(source):
            audio_sources.append(source)
    return visual_sources, audio_sources


def _expand_sources(
    sources: Any, suffixes: Collection[str], channel_order: ChannelOrder
) -> list[Any]:
    is_single = isinstance(sources, np.ndarray | str) or not isinstance(sources, Iterable)
    expanded: list[Any] = []
    for source in [sources] if is_single else sources:
        if isinstance(source, str | os.PathLike):
            expanded += list_media_files(Path(source), suffixes)
        elif isinstance(source, Face | Sound | Utterance):
            expanded.append(source)
        else:
            expanded.append(load_image(source, channel_order))
    return expanded


def analyze_photos(
    photos: Iterable[Path | Image], analyzer: FaceAnalyzer, count: int
) -> Iterator[tuple[FileResult, list[Face]]]:
    """Yield each photo's `FileResult`, which holds its source and any error, and its faces.

    The work runs on all cores. `count`, the approximate number of `photos`, selects threads or
    processes.
    """
    use_processes = count >= MIN_PHOTOS_FOR_PROCESSES
    map_parallel = map_processes if use_processes else map_threads
    max_batch_pixels = _MAX_BATCH_PIXELS if use_processes else 0
    analyze_batch = partial(_analyze_batch, analyzer)
    sized_photos = (
        ((number, photo), _count_pixels(photo)) for number, photo in enumerate(photos, 1)
    )
    # An oversized photo is analyzed alone: concurrent native code would crash without memory.
    for is_serial, group in itertools.groupby(sized_photos, lambda pair: is_oversized(pair[1])):
        costs = ((item, max(pixel_count, _MIN_PHOTO_COST_PIXELS)) for item, pixel_count in group)
        batches = split_by_weight(costs, max_batch_pixels)
        for results in (map if is_serial else map_parallel)(analyze_batch, batches):
            yield from results


def _count_pixels(photo: Path | Image) -> int:
    return read_pixel_count(photo) if isinstance(photo, Path) else photo[..., 0].size


def _analyze_batch(
    analyzer: FaceAnalyzer, batch: Sequence[tuple[int, Path | Image]]
) -> list[tuple[FileResult, list[Face]]]:
    results = {}
    images = {}
    full_shapes = {}
    for number, photo in batch:
        source = photo if isinstance(photo, Path) else Path(f"picture {number}")
        try:
            images[number], full_shapes[number] = (
                read_image_and_shape(photo) if isinstance(photo, Path) else (photo, photo.shape)
            )
            results[number] = FileResult(source)
        except InputError as error:
            results[number] = FileResult(source, error=str(error))
    try:
        faces = dict(zip(images, analyzer.analyze_images(list(images.values())), strict=True))
    except MemoryError:
        return [
            (
                replace(
                    result, error=result.error or str(create_memory_error(Path(result.source)))
                ),
                [],
            )
            for result in results.values()
        ]
    return [
        (result, [_scale_face(face, full_shapes[number]) for face in faces.get(number, [])])
        for number, result in results.items()
    ]


def _scale_face(face: Face, image_shape: tuple[int, ...]) -> Face:
    """Return `face`, found in a downscaled image, in the coordinates of the full `image_shape`."""
    if image_shape == face.image_shape:
        return face
    mesh = Mesh(face.mesh.points * (image_shape[0] / face.image_shape[0]))
    return replace(face, mesh=mesh, image_shape=image_shape)


def collect_faces(
    sources: Sequence[VisualSource],
    analyzer: FaceAnalyzer,
    selector: SubjectSelector,
    progress: Progress,
    config: TrackerConfig,
) -> None:
    """Add the faces in `sources` to `selector`. Unreadable sources go to `selector.skipped`."""
    for number, source in enumerate(track_progress(sources, "Reading faces", progress), 1):
        label = str(source) if isinstance(source, Path) else f"picture {number}"
        try:
            if isinstance(source, Face):
                selector.add_faces(label, select_track_samples(source, selector.space))
            elif isinstance(source, Path) and (is_video(source) or is_animated(source)):
                tracks = TrackAnalyzer(analyzer, config)
                frames = track_unsized_progress(
                    track_video(source, analyzer, config), f"Watching {source.name}", progress
                )
                faces_by_frame = (
                    tracks.update_tracks(frame.image, frame.seconds, meshes)
                    for frame, meshes in frames
                )
                selector.add_video(label, faces_by_frame)
            else:
                image = read_image(source) if isinstance(source, Path) else source
                selector.add_photo(label, analyzer.analyze_image(image))
        except InputError as error:
            selector.skipped.append(SkippedSource.from_error(label, error))
