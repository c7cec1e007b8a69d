"""Ranking of a directory of photos, or of the enrolled people, against sketches."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recognition.arrays import Floats, Image
from recognition.engines.model_pack import get_built_in_pack
from recognition.errors import InputError
from recognition.fitting.datasets import FaceLocator
from recognition.gallery.serialization import read_crop
from recognition.gallery.store import Store
from recognition.media.cache import FeatureCache
from recognition.media.files import IMAGE_SUFFIXES, list_media_files
from recognition.media.images import read_image
from recognition.parallel import map_threads
from recognition.people import Person
from recognition.progress import Progress, ignore_progress, track_progress
from recognition.sketch.alignment import AlignedFace, EyePositions, align_face
from recognition.sketch.model import Modality, load_active_sketch_model
from recognition.stream.inputs import ImageSource, load_image

DEFAULT_MATCH_COUNT = 10
_SAMPLES_PER_PERSON = 3


@dataclass(frozen=True, slots=True, eq=False)
class GalleryEntry:
    """Either a photo's `path`, or an enrolled person's `name` and face `image`."""

    path: Path | None = None
    name: str | None = None
    image: Image | None = None


class SketchMatch(NamedTuple):
    """A gallery entry, with its score against a sketch."""

    entry: GalleryEntry
    score: float  # from -1 to 1; it orders the entries, and is not a probability

    def to_json(self) -> dict[str, Any]:
        """Return the object that `minuteface sketch --json` prints."""
        entry = self.entry
        fields = {"path": entry.path and str(entry.path), "score": self.score}
        return fields | ({"name": entry.name} if entry.name else {})


@dataclass(frozen=True, slots=True, eq=False)
class SketchGallery:
    """The faces that sketches are ranked against, and the files that were skipped."""

    entries: tuple[GalleryEntry, ...]
    templates: Floats  # (entries, template size)
    paths_without_face: tuple[Path, ...] = ()
    read_errors: tuple[str, ...] = ()  # one message per unreadable file

    def find_top_matches(self, template: Floats, match_count: int) -> tuple[SketchMatch, ...]:
        """Return the `match_count` entries most similar to `template`, by descending score."""
        scores = self.templates @ template
        order = np.argsort(-scores, kind="stable")[:match_count]
        return tuple(SketchMatch(self.entries[index], float(scores[index])) for index in order)


@dataclass(frozen=True, slots=True, eq=False)
class SketchRanking:
    """Matches by descending score. There is a top match even if the subject is absent."""

    matches: tuple[SketchMatch, ...]
    eyes: Floats  # (2, 2) the positions used for alignment, in the sketch's pixels


class SketchSearch:
    """Builds a `SketchGallery` once, and ranks it against any number of sketches."""

    def __init__(self, store: Store, detector: str = "mediapipe") -> None:
        self.model = load_active_sketch_model(store.data_directory)
        self._store = store
        self._detector_name = detector
        self._face_finder = FaceLocator(FeatureCache(), detector)

    def rank(
        self,
        sketch: ImageSource,
        gallery: SketchGallery,
        match_count: int = DEFAULT_MATCH_COUNT,
        eyes: EyePositions | None = None,
    ) -> SketchRanking:
        """Rank `gallery` against `sketch`. Raises `NoFaceError` with no face and no `eyes`."""
        if match_count < 1:
            raise InputError(f"The number of matches must be at least 1, not {match_count}.")
        face = align_face(self._face_finder.detector, load_image(sketch), eyes)
        template = self.model.compute_template(face, Modality.SKETCH)
        return SketchRanking(gallery.find_top_matches(template, match_count), face.eyes)

    def index_photos(
        self,
        directory: str | os.PathLike[str],
        cache: FeatureCache | None = None,
        progress: Progress = ignore_progress,
    ) -> SketchGallery:
        """Build a gallery of the main face of each photo in `directory`.

        With a `cache`, only new and changed files are processed. Raises `InputError` if no photo
        has a face.
        """
        template_cache = cache or FeatureCache()
        cache_key = f"sketch {self._detector_name} {self.model.id} {get_built_in_pack().id}"

        def load_template_or_error(path: Path) -> Floats | str:
            try:
                return template_cache.get_or_compute(
                    path, cache_key, lambda: self._process_photo(path)
                )
            except InputError as error:
                return str(error)
            except OSError as error:
                return f"{path} cannot be read ({error.strerror}). Check the file."

        paths = list_media_files(Path(directory), IMAGE_SUFFIXES)
        results = map_threads(
            load_template_or_error, track_progress(paths, "Indexing photos", progress)
        )
        templates = {}
        paths_without_face = []
        read_errors = []
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, str):
                read_errors.append(result)
            elif len(result):
                templates[path] = result
            else:
                paths_without_face.append(path)
        if not templates:
            message = f"No face was found in {directory}. Choose a folder of portraits."
            raise InputError(message if paths_without_face else read_errors[0])
        return SketchGallery(
            entries=tuple(map(GalleryEntry, templates)),
            templates=np.array(list(templates.values())),
            paths_without_face=tuple(paths_without_face),
            read_errors=tuple(read_errors),
        )

    def index_people(self, progress: Progress = ignore_progress) -> SketchGallery:
        """Build an in-memory gallery of the enrolled people. Raises `InputError` with none."""
        people = [person for person in self._store.list_people() if person.face_samples]
        if not people:
            raise InputError("Nobody's face is enrolled. Enroll someone, or give a photo folder.")
        results = map(self._process_person, track_progress(people, "Indexing people", progress))
        entries, templates = zip(*results, strict=True)
        return SketchGallery(entries, np.array(templates))

    def _process_photo(self, path: Path) -> Floats:
        """Return the template of the photo's main face, or an empty array if it has none."""
        image = read_image(path)
        mesh = self._face_finder.find_main_face(path, image)
        if not mesh:
            return np.zeros(0)
        return self.model.compute_template(AlignedFace.from_mesh(image, mesh), Modality.PHOTO)

    def _process_person(self, person: Person) -> tuple[GalleryEntry, Floats]:
        """Sketches are frontal, so the template is the mean of the most frontal samples."""
        samples = sorted(person.face_samples, key=lambda sample: sample.yaw**2 + sample.pitch**2)
        crops = [read_crop(self._store, sample.id) for sample in samples[:_SAMPLES_PER_PERSON]]
        faces = [AlignedFace.from_mesh(crop.image, crop.mesh) for crop in crops]
        templates = [self.model.compute_template(face, Modality.PHOTO) for face in faces]
        return GalleryEntry(name=person.name, image=crops[0].image), np.mean(templates, axis=0)
