"""Face datasets on disk, in their publishers' layouts or with one subdirectory per person."""

import csv
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recognition.arrays import Floats, Image
from recognition.errors import InputError
from recognition.faces.alignment import FaceCrop
from recognition.faces.detection import FaceDetector, select_main_face
from recognition.faces.geometry import LANDMARK_COUNT, Mesh
from recognition.media.cache import FeatureCache
from recognition.media.files import IMAGE_SUFFIXES, list_media_files
from recognition.media.images import read_image
from recognition.parallel import PerThread, map_threads
from recognition.progress import Progress, track_progress

ETHNICITIES = ("White", "Black", "Asian", "Indian", "Other")  # UTKFace's own labels
_MIN_CALIBRATION_IMAGES_PER_PERSON = 4  # people with fewer are used last
_MAX_CALIBRATION_IMAGES_PER_PERSON = 5
_EXCLUSIONS_FILE_NAME = "exclude-from-training.txt"
_UTKFACE_NAME = re.compile(r"(\d{1,3})_([01])_([0-4])_\d{6,}")
_CELEBA_LABELS_FILE_NAME = "identity_CelebA.txt"
_CELEBA_DIRECTORY_NAMES = ("img_align_celeba", "img_align_celeba_png", "img_celeba")
_ALL_AGE_FACES_STEM = re.compile(r"(\d{5})A(\d\d)")  # the person's number, and their age
_ALL_AGE_FACES_LAST_FEMALE = 7380
_FAIRFACE_SPLITS = ("train", "val")
_FAIRFACE_AGE_RANGES = {
    **{f"{low}-{low + 9}": (low, low + 9) for low in range(10, 70, 10)},
    "0-2": (0, 2),
    "3-9": (3, 9),
    "more than 70": (70, 95),
}


@dataclass(frozen=True, slots=True)
class LabeledImage:
    """An image file of one person, with their gender and age if the dataset labels them."""

    path: Path
    person: str
    female: bool | None = None
    age: int | None = None
    ethnicity: str | None = None
    age_range: tuple[int, int] | None = None  # if the label is a range, with `age` as its midpoint

    def get_age_range(self) -> tuple[int, int]:
        """Return the lowest and highest age in years, of an image that has an `age`."""
        assert self.age is not None
        return self.age_range or (self.age, self.age)

    @property
    def is_held_out(self) -> bool:
        """Whether the person is in the fixed fifth reserved for calibration and evaluation."""
        return zlib.crc32(self.person.encode(errors="replace")) % 5 == 0


def list_labeled_images(directory: Path) -> list[LabeledImage]:
    """Return the images under `directory`, except those of people in `exclude-from-training.txt`.

    A subdirectory is one person. An image outside any, or named as in UTKFace, is a person of its
    own. CelebA's people come from its identity list, and get names like `CelebA/2880`, which no
    file or directory can have. Gender and age come from the file names of UTKFace and
    All-Age-Faces, from FairFace's tables and from LFW's lists.

    Raises `InputError` if CelebA's list is missing or malformed, or FairFace's table is malformed.
    """
    excluded = _read_names(directory / _EXCLUSIONS_FILE_NAME)
    is_female_by_name = dict.fromkeys(_read_names(directory / "female_names.txt"), True)
    is_female_by_name |= dict.fromkeys(_read_names(directory / "male_names.txt"), False)
    paths = list_media_files(directory, IMAGE_SUFFIXES)
    parents = {path.parent for path in paths}
    is_flat = len(parents) == 1
    celeba = {
        parent: _read_celeba_labels(parent, excluded) for parent in parents if _is_celeba(parent)
    }
    fairface = {parent: _read_fairface_labels(parent) for parent in parents}
    celeba_stems: set[str] = set()  # each image is published both as JPEG and as PNG
    all_age_faces_stems: set[str] = set()  # each image is published both uncropped and aligned
    images = []
    for path in paths:
        if path.parent in celeba:
            if path.stem in celeba[path.parent] and path.stem not in celeba_stems:
                celeba_stems.add(path.stem)
                images.append(LabeledImage(path, celeba[path.parent][path.stem]))
        elif labels := _UTKFACE_NAME.match(path.name):
            age, female, ethnicity = map(int, labels.groups())
            images.append(LabeledImage(path, path.name, bool(female), age, ETHNICITIES[ethnicity]))
        elif labels := _ALL_AGE_FACES_STEM.fullmatch(path.stem):
            if path.stem not in all_age_faces_stems:
                all_age_faces_stems.add(path.stem)
                number, age = map(int, labels.groups())
                is_female = number <= _ALL_AGE_FACES_LAST_FEMALE
                images.append(LabeledImage(path, f"All-Age-Faces/{number}", is_female, age))
        elif fairface[path.parent]:
            unlabeled = LabeledImage(path, _get_fairface_person(path))
            images.append(fairface[path.parent].get(path.name, unlabeled))
        elif path.parent.name not in excluded:
            person = path.name if is_flat or path.parent == directory else path.parent.name
            images.append(LabeledImage(path, person, is_female_by_name.get(path.name)))
    return images


def _read_fairface_labels(image_directory: Path) -> dict[str, LabeledImage]:
    """Return the images by file name, or none if `image_directory` is not FairFace's."""
    directory = Path(os.path.abspath(image_directory))
    if directory.name not in _FAIRFACE_SPLITS:
        return {}
    # The tables are a separate download, which lies beside the splits or beside their parent.
    tables = (parent / f"fairface_label_{directory.name}.csv" for parent in directory.parents[:2])
    table = next(filter(Path.is_file, tables), None)
    if table is None:
        return {}
    images = {}
    try:
        for row in csv.DictReader(_read_text(table).splitlines(), restval=""):
            path = image_directory / Path(row["file"]).name
            # A spreadsheet program may have turned a range such as 3-9 into a date.
            age_range = _FAIRFACE_AGE_RANGES.get(row["age"])
            images[path.name] = LabeledImage(
                path,
                person=_get_fairface_person(path),
                female=row["gender"] == "Female",
                age=sum(age_range) // 2 if age_range else None,
                age_range=age_range,
            )
    except KeyError, csv.Error:
        raise InputError(
            f"{table} is no table with the columns file, age and gender. Download it again."
        ) from None
    return images


def _get_fairface_person(path: Path) -> str:
    return f"FairFace/{Path(os.path.abspath(path)).parent.name}/{path.name}"


def _is_celeba(image_directory: Path) -> bool:
    if Path(os.path.abspath(image_directory)).name in _CELEBA_DIRECTORY_NAMES:
        return True
    return os.path.isfile(image_directory / _CELEBA_LABELS_FILE_NAME)


def _read_celeba_labels(image_directory: Path, excluded: set[str]) -> dict[str, str]:
    """Return the person in each image by file stem, except the `excluded` people."""
    absolute = Path(os.path.abspath(image_directory))
    # As published, the images are in Img/img_align_celeba and the list is in Anno.
    directories = [
        directory
        for ancestor in (absolute, *absolute.parents[:2])
        for directory in (ancestor, ancestor / "Anno")
    ]
    candidates = (directory / _CELEBA_LABELS_FILE_NAME for directory in directories)
    labels_path = next(filter(Path.is_file, candidates), None)
    if labels_path is None:
        raise InputError(
            f"{image_directory} holds CelebA's photos, but its {_CELEBA_LABELS_FILE_NAME} is "
            "missing. Put that file beside the directory."
        )
    rows = re.findall(r"^(\d+)\.\w+[ \t,]+(\d+)\s*$", _read_text(labels_path), re.MULTILINE)
    if not rows:
        raise InputError(f"{labels_path} has no lines like '000001.jpg 2880'. Download it again.")
    for directory in directories:
        excluded = excluded | _read_names(directory / _EXCLUSIONS_FILE_NAME)
    return {stem: f"CelebA/{person}" for stem, person in rows if person not in excluded}


def limit_per_person(images: Iterable[LabeledImage], max_per_person: int) -> list[LabeledImage]:
    """Return each person's first `max_per_person` of `images`, in their original order."""
    counts: Counter[str] = Counter()
    selected = []
    for image in images:
        counts[image.person] += 1
        if counts[image.person] <= max_per_person:
            selected.append(image)
    return selected


def select_best_covered(
    images: Iterable[LabeledImage], max_per_person: int, max_count: int
) -> list[LabeledImage]:
    """Return up to `max_count` of `images`, starting with the people who have the most."""
    selected = limit_per_person(images, max_per_person)
    counts = Counter(image.person for image in selected)
    return sorted(selected, key=lambda image: (-counts[image.person], image.person))[:max_count]


def split_for_calibration(
    images: Sequence[LabeledImage], max_count: int
) -> tuple[list[LabeledImage], list[LabeledImage]]:
    """Return several images each of up to a third of the people, and one each of the others.

    The first list is for calibration. Together they have about `max_count` images at most.
    """
    images_by_person = defaultdict(list)
    for image in images:
        if image.age is None or not image.is_held_out:  # `evaluate groups` tests on the others
            images_by_person[image.person].append(image)
    groups = [group[:_MAX_CALIBRATION_IMAGES_PER_PERSON] for group in images_by_person.values()]
    groups = [groups[index] for index in np.random.default_rng(0).permutation(len(groups))]
    groups.sort(key=lambda group: len(group) < _MIN_CALIBRATION_IMAGES_PER_PERSON)
    available_count = sum(
        len(group) for group in groups if len(group) >= _MIN_CALIBRATION_IMAGES_PER_PERSON
    )
    target_count = min(max_count / 3, available_count or max_count / 3)
    min_remaining_people = 2 * len(groups) / 3
    calibration_images: list[LabeledImage] = []
    while len(calibration_images) < target_count and len(groups) > min_remaining_people:
        calibration_images += groups.pop(0)
    other_groups = groups[: max_count - len(calibration_images)]
    return calibration_images, [group[0] for group in other_groups]


@dataclass(frozen=True, slots=True, eq=False)
class LocatedFace:
    """An image file and its main face's mesh. It holds no crop, as all would take gigabytes."""

    labeled_image: LabeledImage
    mesh: Mesh

    def load_crop(self) -> FaceCrop:
        """Read the image file, and return the face's crop."""
        return FaceCrop.from_image(read_image(self.labeled_image.path), self.mesh)


class FaceLocator:
    """Detects the main face in dataset files, and caches its mesh. Thread-safe."""

    def __init__(self, cache: FeatureCache, detector_name: str = "mediapipe") -> None:
        self._cache = cache
        self._detector_name = detector_name
        self._detectors = PerThread(lambda: FaceDetector(detector_name))

    @property
    def detector(self) -> FaceDetector:
        """The calling thread's detector."""
        return self._detectors.get()

    def find_main_face(self, path: Path, image: Image | None = None) -> Mesh | None:
        """Return the main face at `path`, or None. Pass its `image` if it is already decoded."""

        def detect_landmarks() -> Floats:
            pixels = read_image(path) if image is None else image
            meshes = self.detector.detect_faces(pixels)
            return select_main_face(meshes, pixels).points if meshes else np.zeros(0)

        points = self._cache.get_or_compute(path, self._detector_name, detect_landmarks)
        return Mesh(points.reshape(LANDMARK_COUNT, 3)) if len(points) else None

    def locate(self, images: Sequence[LabeledImage], progress: Progress) -> list[LocatedFace]:
        """Return the main face of each of `images`, skipping unreadable and faceless files."""

        def locate_face(image: LabeledImage) -> LocatedFace | None:
            try:
                mesh = self.find_main_face(image.path)
            except InputError, OSError:  # a large dataset always has a few
                return None
            return LocatedFace(image, mesh) if mesh else None

        faces = map_threads(locate_face, track_progress(images, "Finding faces", progress))
        return [face for face in faces if face]


def _read_names(path: Path) -> set[str]:
    return set(_read_text(path).split()) if path.is_file() else set()


def _read_text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace")
