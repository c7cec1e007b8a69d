"""A sketch search whose result includes the images to display."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from recognition.arrays import Floats, Image
from recognition.faces.detection import select_main_face
from recognition.media.cache import FeatureCache, get_default_cache_directory
from recognition.media.images import read_image
from recognition.progress import Progress, track_progress
from recognition.recognizer import Recognizer
from recognition.sketch.alignment import NoFaceError
from recognition.sketch.search import SketchMatch

_MAX_PREVIEW_SIDE_PIXELS = 900


class MatchPreview(NamedTuple):
    """A ranked match with its image."""

    title: str
    source: str  # the photo's full path, or the person's name
    score: float
    image: Image


@dataclass(frozen=True, slots=True, eq=False)
class SketchResult:
    """A sketch's preview and its best matches."""

    sketch: Image
    eyes: Floats | None  # (2, 2) as fractions of the sketch's width and height
    matches: tuple[MatchPreview, ...] = ()  # empty without eyes, or with an empty gallery
    gallery_size: int = 0
    skipped_count: int = 0  # photos that are unreadable or show no face


@dataclass(frozen=True, slots=True, eq=False)
class SketchQuery:
    """A sketch, and the photos or people to rank against it."""

    sketch_path: Path
    photo_directory: Path | None  # None searches the enrolled people
    eyes: Floats | None  # (2, 2) as fractions of the sketch's size; None detects them

    def run(self, recognizer: Recognizer, progress: Progress) -> SketchResult:
        """Run the search. Raises `InputError` if `sketch_path` is no readable image."""
        image = read_image(self.sketch_path)
        preview = _downscale(image)
        size = np.array(image.shape[1::-1])
        if not self.photo_directory and not any(
            person.face_samples for person in recognizer.people()
        ):
            return SketchResult(preview, self.eyes)
        search = recognizer.sketch_search()
        if self.photo_directory:
            # Guest mode must leave no files.
            cache_directory = (
                get_default_cache_directory() if recognizer.store.data_directory else None
            )
            with contextlib.closing(FeatureCache(cache_directory)) as cache:
                gallery = search.index_photos(self.photo_directory, cache, progress)
        else:
            gallery = search.index_people(progress)
        gallery_size = len(gallery.entries)
        skipped_count = len(gallery.paths_without_face) + len(gallery.read_errors)
        eyes = None if self.eyes is None else self.eyes * size
        try:
            ranking = search.rank(image, gallery, eyes=eyes)
        except NoFaceError:
            return SketchResult(preview, None, (), gallery_size, skipped_count)
        matches = track_progress(ranking.matches, "Fetching the best photos", progress)
        previews = tuple(_create_preview(match, recognizer) for match in matches)
        return SketchResult(preview, ranking.eyes / size, previews, gallery_size, skipped_count)


def _create_preview(match: SketchMatch, recognizer: Recognizer) -> MatchPreview:
    """A sketch gallery stores no pixels of its photos, so their main face is detected again."""
    entry = match.entry
    if entry.path is None:
        assert entry.name and entry.image is not None
        return MatchPreview(entry.name, entry.name, match.score, entry.image)
    photo = read_image(entry.path)
    faces = recognizer.look(photo)
    main_mesh = select_main_face([face.mesh for face in faces], photo) if faces else None
    crop = next((face.crop.image for face in faces if face.mesh is main_mesh), None)
    image = _downscale(photo) if crop is None else crop
    return MatchPreview(entry.path.name, str(entry.path), match.score, image)


def _downscale(image: Image) -> Image:
    scale = min(_MAX_PREVIEW_SIDE_PIXELS / max(image.shape), 1.0)
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
