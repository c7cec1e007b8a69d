"""File types, directory listing, the data directory and atomic writes."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
import platformdirs

from recognition.errors import InputError
from recognition.media.ffmpeg import is_audio_only
from recognition.urls import is_stream_url

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".avif"}
    | {".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".3gp"}
    | {".mts", ".m2ts", ".flv", ".ogv"}
)
AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".amr", ".wma"}
    | {".aif", ".aiff", ".caf", ".mka", ".weba"}
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | AUDIO_SUFFIXES
_WINDOWS_HIDDEN_FILENAMES = ("thumbs.db", "desktop.ini")

# Located by path, because a host program's `assets` package would shadow ours in an import.
ASSETS_DIRECTORY = Path(__file__).parents[2] / "assets"
GALLERY_FILENAME = "gallery.sqlite"


def is_audio(path: Path) -> bool:
    """Return whether `path` has an audio suffix, or is a video container with only audio."""
    return path.suffix.lower() in AUDIO_SUFFIXES or (is_video(path) and is_audio_only(path))


def is_video(path: Path) -> bool:
    """Return whether `path` has a video suffix."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def get_stem_path(path: Path) -> Path:
    """Return the absolute `path` without its suffix, which pairs an image with its audio file."""
    return path.absolute().parent / path.stem


def list_media_files(
    path: Path, suffixes: Collection[str] = IMAGE_SUFFIXES | VIDEO_SUFFIXES
) -> list[Path]:
    """List the files with `suffixes` under a directory, in natural order. A file lists itself.

    Raises `InputError` if `path` does not exist, or is a directory without such files.
    """
    if not os.path.exists(path):
        if is_stream_url(path.as_posix().replace(":/", "://", 1)):
            raise InputError(f"{path} is a stream, and a file or a folder is needed here.")
        raise InputError(f"{path} does not exist. Check the spelling.")
    if not path.is_dir():
        return [path]
    errors: list[OSError] = []
    files = [file for file in _walk_files(path, errors.append) if file.suffix.lower() in suffixes]
    # An unreadable directory is listed as an input, so that reading it reports the cause.
    files += [Path(error.filename) for error in errors]
    if not files:
        raise InputError(f"{path} holds no files of a kind that can be used here, such as JPEG.")
    return sorted(files, key=get_natural_sort_key)


def list_unsupported_files(directory: Path) -> list[Path]:
    """List the visible files under `directory` that are not images, videos or audio."""
    files = (
        file
        for file in _walk_files(directory)
        if file.suffix.lower() not in MEDIA_SUFFIXES
        and file.name.lower() not in _WINDOWS_HIDDEN_FILENAMES
    )
    return sorted(files, key=get_natural_sort_key)


def _walk_files(root: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """Follows symlinks, but visits each directory once and never an ancestor of `root`."""
    visited = {root.resolve(), *root.resolve().parents}
    for directory, child_names, filenames in os.walk(root, onerror=on_error, followlinks=True):
        children = [Path(directory, name) for name in child_names if not name.startswith(".")]
        child_names.clear()
        for child in sorted(children, key=lambda child: (os.path.islink(child), child)):
            if (resolved := child.resolve()) not in visited:
                visited.add(resolved)
                child_names.append(child.name)
        yield from (Path(directory, name) for name in filenames if not name.startswith("."))


def get_natural_sort_key(path: Path) -> list[list[str | int]]:
    """Return a case-insensitive sort key that orders frame2 before frame10."""
    tokens_by_part = (re.split(r"(\d+)", part) for part in path.parts)
    return [
        [int(token) if index % 2 else token.casefold() for index, token in enumerate(tokens)]
        for tokens in tokens_by_part
    ]


def get_default_data_directory() -> Path:
    """Return `MINUTEFACE_HOME` if it is set, or else the platform's data directory."""
    if directory := os.environ.get("MINUTEFACE_HOME"):
        return Path(directory).expanduser()
    return platformdirs.user_data_path("minuteface", appauthor=False)


def get_model_pack_directory(data_directory: Path | None) -> Path | None:
    """Return the model pack directory in `data_directory`, or None for an in-memory gallery."""
    return data_directory / "packs" if data_directory else None


@contextlib.contextmanager
def open_atomic(path: Path, is_image: bool = False) -> Iterator[BinaryIO]:
    """Open an owner-only temporary file that replaces `path` when the context exits normally.

    Raises `InputError` if writing fails, or if `path` is a gallery, a directory or a device. An
    existing media file is overwritten only if `is_image` is set.
    """
    try:
        target = path.resolve()
        if target.name.casefold() == GALLERY_FILENAME:
            raise InputError(f"{path} is a gallery's own name. Name another file.")
        if target.exists() and not target.is_file():
            raise InputError(f"{path} is a folder or a device. Name a file.")
        if target.exists() and target.suffix.lower() in MEDIA_SUFFIXES and not is_image:
            raise InputError(f"{path} is a photo, video or sound. Name another file.")
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary_path = target.with_name(f".{os.urandom(8).hex()}.partial")
        temporary_path.touch(mode=0o600)
        try:
            with temporary_path.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Nothing was changed: try elsewhere."
        ) from None


def write_file(path: Path, data: bytes, is_image: bool = False) -> None:
    """Write `data` to `path` atomically. See `open_atomic` for `is_image` and the errors."""
    with open_atomic(path, is_image) as file:
        file.write(data)


def decode_versioned_json[Schema](
    data: bytes, schema: type[Schema], max_version: int, path: Path
) -> Schema:
    """Decode the JSON `data`, which was read from `path`, as a `schema`.

    Raises `InputError` if its `format` exceeds `max_version`, and `ValueError` if it is corrupt.
    """
    if msgspec.json.decode(data, type=_VersionHeader).format > max_version:
        raise InputError(f"{path} comes from a newer Minuteface. Upgrade to open it.")
    try:
        return msgspec.json.decode(data, type=schema)
    except InputError as error:  # a validator's message is written for typed input, not for a file
        raise ValueError(error) from None


class _VersionHeader(msgspec.Struct):
    format: int
