"""Directories of photo-sketch pairs, for training and evaluation."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from recognition.errors import InputError
from recognition.media.files import IMAGE_SUFFIXES, list_media_files

_PHOTO_DIRECTORY_NAMES = ("photos", "photo", "visible", "vis")


class SketchPair(NamedTuple):
    """A photo and a sketch of the same person."""

    photo: Path
    sketch: Path


class PairListing(NamedTuple):
    """The pairs in a directory, and the files without a counterpart."""

    pairs: list[SketchPair]
    unpaired: list[Path]


def list_pairs(directory: Path, split: Literal["training", "testing"]) -> PairListing:
    """Pair the files of `photos` and of the one other subdirectory by name.

    Uses `directory / split` if it exists. Raises `InputError` for another layout or no pairs.
    """
    if (directory / split).is_dir():
        directory = directory / split
    subdirectories = [path for path in directory.glob("[!.]*") if path.is_dir()]
    subdirectories.sort(key=lambda path: path.name.casefold() not in _PHOTO_DIRECTORY_NAMES)
    if len(subdirectories) != 2 or subdirectories[0].name.casefold() not in _PHOTO_DIRECTORY_NAMES:
        raise InputError(
            f"{directory} needs exactly two subfolders: `photos`, and one such as `sketches`."
        )
    photo_directory, sketch_directory = subdirectories
    photo_paths = list_media_files(photo_directory, IMAGE_SUFFIXES)
    sketch_paths = list_media_files(sketch_directory, IMAGE_SUFFIXES)
    photos = {_get_pair_key(path.relative_to(photo_directory)): path for path in photo_paths}
    sketches = {_get_pair_key(path.relative_to(sketch_directory)): path for path in sketch_paths}
    pairs = [SketchPair(photo, sketches[key]) for key, photo in photos.items() if key in sketches]
    if not pairs:
        raise InputError(
            f"No file in {sketch_directory} is named like one in {photo_directory}. Rename them."
        )
    paired = {path for pair in pairs for path in pair}
    unpaired = [path for path in (*photo_paths, *sketch_paths) if path not in paired]
    return PairListing(pairs, unpaired)


def _get_pair_key(path: Path) -> str:
    """CUHK names the sketch of f-005-01 either f-005-01-sz1 or F2-005-01-sz1."""
    name = path.with_suffix("").as_posix().casefold()
    return re.sub(r"^([fm])2?(1?-.*)-sz1$", r"\1\2", name).removesuffix("-sz1")
