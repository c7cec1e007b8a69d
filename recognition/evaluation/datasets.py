"""Reading datasets: their directory layouts, their embedded faces, and their frames as streams.

A frame path is an image file's path, or a video's path plus a frame index, as in `clip.mp4/0`.
"""

import csv
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from recognition.analysis import Face, FaceAnalyzer, compute_embeddings, create_face
from recognition.arrays import Floats, Image
from recognition.engines.model_pack import ModelPack, get_built_in_pack
from recognition.errors import InputError
from recognition.faces.alignment import FaceCrop
from recognition.faces.detection import FaceDetector, select_main_face
from recognition.faces.geometry import Mesh
from recognition.faces.quality import measure_quality
from recognition.fitting.datasets import FaceLocator
from recognition.gallery.settings import Settings
from recognition.media.cache import FeatureCache
from recognition.media.files import is_audio, is_video, list_media_files
from recognition.media.images import read_image
from recognition.media.video import IMAGE_SEQUENCE_FPS, Frame, iter_frame_times, read_video
from recognition.parallel import PerThread, map_threads
from recognition.people import Cues
from recognition.progress import Progress, track_progress
from recognition.recognizer import Recognizer
from recognition.results import FaceResult
from recognition.stream.track_state import TrackAnalyzer

DEFAULT_SETTINGS = Settings()
_USER_VISIT_PATTERN = re.compile(r"(\d+)_(\d+)")
_MAX_HEADER_ROW = 10  # a spreadsheet may have title rows above the header


def list_sessions_by_person(directory: Path) -> dict[str, dict[str, list[Path]]]:
    """List the frame paths in `directory`, or in its `live` subdirectory, by person and session.

    The layout is PERSON/DAY/frames, or PERSON/frames for a single session named "".
    Raises `InputError` if there are fewer than two people.
    """
    if (directory / "live").is_dir():
        directory /= "live"
    people: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in list_media_files(directory):
        parts = path.relative_to(directory).parts[:-1]
        if parts and not is_audio(path):
            session = "/".join(parts[1:])
            people[parts[0]][session] += _iter_frame_paths(path) if is_video(path) else [path]
    if len(people) < 2:
        raise InputError(
            f"{directory} needs a subdirectory of photos or videos for each of two people."
        )
    return people


def _iter_frame_paths(video_path: Path) -> Iterator[Path]:
    """For a corrupt video, also yield the first missing frame, so that reading it reports why."""
    frame_count = 0
    try:
        for _ in iter_frame_times(video_path):
            yield video_path / str(frame_count)
            frame_count += 1
    except InputError:
        yield video_path / str(frame_count)


def list_images_by_person(directory: Path) -> dict[str, list[Path]]:
    """List frame paths by person, from USER_VISIT.jpg files or from a subdirectory per person."""
    image_directory = find_image_directory(directory)
    paths = [path for path in list_media_files(image_directory) if not is_video(path)]
    is_long_term_layout = bool(paths) and all(
        path.parent == image_directory and _USER_VISIT_PATTERN.fullmatch(path.stem)
        for path in paths
    )
    if not is_long_term_layout:
        return {
            person: [path for frames in sessions.values() for path in frames]
            for person, sessions in list_sessions_by_person(image_directory).items()
        }
    paths_by_user = defaultdict(list)
    for path in paths:
        paths_by_user[path.stem.split("_")[0]].append(path)
    return paths_by_user


def find_image_directory(directory: Path) -> Path:
    """Return `images` inside `directory`, or beside a stream's `directory`, or else `directory`."""
    candidates = [directory / "images"]
    if (directory / "info.csv").is_file():
        candidates.append(directory.absolute().parent / "images")
    return next((candidate for candidate in candidates if candidate.is_dir()), directory)


def read_table(path: Path, columns: Sequence[str]) -> list[dict[str, str]]:
    """Read `columns` from each row of the CSV file `path`, in any common spreadsheet dialect.

    Raises `InputError` if the file is unreadable or lacks one of `columns`.
    """
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror}). Check the directory."
        ) from None
    try:
        for delimiter in ",;\t":
            reader = csv.reader(lines, delimiter=delimiter)
            rows = [[_normalize_cell(cell) for cell in row] for row in reader]
            for header_index, header in enumerate(rows[:_MAX_HEADER_ROW]):
                indices = {name.lower(): index for index, name in enumerate(header)}
                if all(column.lower() in indices for column in columns):
                    padding = [""] * len(header)
                    body = (row + padding for row in rows[header_index + 1 :] if any(row))
                    return [
                        {column: row[indices[column.lower()]] for column in columns} for row in body
                    ]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as UTF-8 CSV.") from None
    raise InputError(f"{path} needs the columns {', '.join(columns)}. Save it as UTF-8 CSV.")


def split_cells(line: str) -> list[str]:
    """Split `line` at commas, semicolons and tabs, and return the nonempty cells."""
    cells = (_normalize_cell(part.strip(' "')) for part in re.split(r"[,;\t]", line))
    return [cell for cell in cells if cell]


def _normalize_cell(text: str) -> str:
    """Strip whitespace and zero decimals: a spreadsheet may write the id 7 as 7.00."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", text.strip())


def sample_evenly(paths: Sequence[Path], count: int) -> list[Path]:
    """Return up to `count` (at least 2) evenly spaced `paths`, including the first and the last."""
    last_index = len(paths) - 1
    indices = (round(step * last_index / (count - 1)) for step in range(count))
    return list(dict.fromkeys(paths[index] for index in indices))


def read_frames(paths: Iterable[Path]) -> Iterator[Frame | InputError]:
    """Yield each frame path's `Frame` or error. `seconds` is the time since the previous frame."""
    for video_path, group in itertools.groupby(paths, get_video_path):
        frame_paths = list(group)
        if video_path:
            yield from _read_video_frames(video_path, frame_paths)
        else:
            yield from map(_read_still_frame, frame_paths)


def read_frame_image(path: Path) -> Image:
    """Return the RGB image at the frame path `path`. Raises `InputError` if it is unreadable."""
    (frame,) = read_frames([path])
    if isinstance(frame, InputError):
        raise frame
    return frame.image


def get_video_path(path: Path) -> Path | None:
    """Return `clip.mp4` for a frame path such as `clip.mp4/0`, and None for any other `path`."""
    return path.parent if path.name.isdecimal() and is_video(path.parent) else None


def _read_still_frame(path: Path) -> Frame | InputError:
    try:
        return Frame(read_image(path), 1 / IMAGE_SEQUENCE_FPS)
    except InputError as error:
        return error


def _read_video_frames(video_path: Path, paths: Iterable[Path]) -> Iterator[Frame | InputError]:
    """Decode in one pass while the frame indices increase; otherwise reopen the video."""
    frames = read_video(video_path)
    next_index = 0
    previous_seconds = None
    for index in (int(path.name) for path in paths):
        if index < next_index:
            frames = read_video(video_path)
            next_index = 0
            previous_seconds = None
        try:
            frame = next(itertools.islice(frames, index - next_index, None), None)
        except InputError as error:
            yield error
            continue
        if frame is None:
            yield InputError(f"{video_path} has no frame {index}.")
            continue
        interval = (
            1 / IMAGE_SEQUENCE_FPS if previous_seconds is None else frame.seconds - previous_seconds
        )
        yield Frame(frame.image, interval)
        next_index = index + 1
        previous_seconds = frame.seconds


class _FrameCache(FeatureCache):
    """Keys a video frame's entries by the video file, which is what can change on disk."""

    def __init__(self, cache: FeatureCache) -> None:
        super().__init__()
        self._cache = cache

    def get_or_compute(self, path: Path, step: str, compute: Callable[[], Floats]) -> Floats:
        """Return the cached result of `step` for the frame `path`, or else `compute` it."""
        if video_path := get_video_path(path):
            return self._cache.get_or_compute(video_path, f"{step} frame {path.name}", compute)
        return self._cache.get_or_compute(path, step, compute)


class DatasetReader:
    """Embeds a dataset's faces with one model pack, and holds the settings of the evaluation."""

    def __init__(
        self,
        model_pack: ModelPack,
        detector: str,
        cache: FeatureCache,
        progress: Progress,
        settings: Settings = DEFAULT_SETTINGS,
    ) -> None:
        self.model_pack = model_pack
        self.settings = settings
        self.progress = progress
        self._cache = _FrameCache(cache)
        self.locator = FaceLocator(self._cache, detector)
        self.detector = detector
        self.read_errors: list[str] = []

    def read_faces(
        self, paths: Iterable[Path], transform: Callable[[Image, Mesh], Image] | None = None
    ) -> dict[Path, Face | None]:
        """Map each frame path to its main face, or to None, which counts as a false reject.

        `transform` maps an image and its main face's mesh to a new image, in which the face is
        detected again. The message of each unreadable file is appended to `read_errors`.
        """
        unique_paths = list(dict.fromkeys(paths))
        # Video frames must be decoded sequentially; the worker threads decode still images.
        video_frames = read_frames(filter(get_video_path, unique_paths))
        tasks = (
            (path, next(video_frames) if get_video_path(path) else None)
            for path in track_progress(unique_paths, "Reading faces", self.progress)
        )
        faces = map_threads(lambda task: self._read_face(*task, transform), tasks)
        return dict(zip(unique_paths, faces, strict=True))

    def _read_face(
        self,
        path: Path,
        video_frame: Frame | InputError | None,
        transform: Callable[[Image, Mesh], Image] | None,
    ) -> Face | None:
        frame = video_frame or _read_still_frame(path)
        if isinstance(frame, InputError):
            self.read_errors.append(str(frame))
            return None
        image = frame.image
        mesh = self.locator.find_main_face(path, image)
        if mesh and transform:
            image = transform(image, mesh)
            meshes = self.locator.detector.detect_faces(image)
            mesh = select_main_face(meshes, image) if meshes else None
        if mesh is None:
            return None
        crop = FaceCrop.from_image(image, mesh)

        def compute_values() -> Floats:
            embedding, attributes = next(
                compute_embeddings(self.model_pack, [crop], with_attributes=True)
            )
            return np.r_[np.array([attributes.female, attributes.age], float), embedding]

        cache_key = f"{self.detector} {self.model_pack.id} {get_built_in_pack().id}"
        if transform:
            values = compute_values()
        else:
            values = self._cache.get_or_compute(path, cache_key, compute_values)
        female, age = values[:2].tolist()
        attributes = Cues() if math.isnan(age) else Cues(female=female, age=age)
        detection = (image.shape, mesh, crop)
        quality = measure_quality(*detection)
        return create_face(self.model_pack, detection, quality, values[2:], attributes)


class FramePlayer:
    """Plays frames as a stream. Tracks and embeddings depend on no gallery, so they are cached."""

    def __init__(self, reader: DatasetReader) -> None:
        detectors = PerThread(partial(FaceDetector, reader.detector))
        self._analyzer = FaceAnalyzer(reader.model_pack, detectors, with_attributes=True)
        self._track_faces_cached = cache(self._track_faces)
        self._elapsed_seconds = 0.0

    def play(self, recognizer: Recognizer, paths: Sequence[Path]) -> list[tuple[FaceResult, ...]]:
        """Continue the stream of `recognizer` with the frames at `paths`; return their results.

        Raises `InputError` if a frame is unreadable.
        """
        stream = recognizer.get_stream()
        gallery = recognizer.get_gallery()
        results = []
        for interval, faces in self._track_faces_cached(tuple(paths)):
            self._elapsed_seconds += interval
            results.append(stream.identify_faces(faces, self._elapsed_seconds, gallery))
        return results

    def _track_faces(self, paths: tuple[Path, ...]) -> list[tuple[float, list[Face]]]:
        """Return, for each frame, the seconds since the previous frame and its faces."""
        tracks = TrackAnalyzer(self._analyzer)
        seconds = 0.0
        tracked_frames: list[tuple[float, list[Face]]] = []
        for frame in read_frames(paths):
            if isinstance(frame, InputError):
                raise frame
            seconds = round(seconds + frame.seconds, 6) if tracked_frames else 0.0
            tracked_frames.append((frame.seconds, tracks.update_tracks(frame.image, seconds)))
        return tracked_frames
