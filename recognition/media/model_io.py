"""Reading and writing trained models as `.npz` files of plain arrays with a format version."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recognition.errors import CORRUPT_FILE_ERRORS, ModelPackError
from recognition.media.damage import format_load_failure
from recognition.media.files import ASSETS_DIRECTORY, open_atomic

type Arrays = Mapping[str, NDArray[Any]]
_model_cache: dict[object, tuple[object, Any]] = {}  # by loader: the file's signature and the model


def write_model(path: Path, arrays: Mapping[str, Any], version: int) -> None:
    """Atomically write `arrays` and the format `version` to the `.npz` file `path`."""
    with open_atomic(path) as file:
        np.savez(file, **{**arrays, "format": version})


def load_cached[Model](load: Callable[[Path], Model], path: Path) -> Model:
    """Return `load(path)`, cached until the file changes. One model is cached per `load`."""
    signature = (path, path.exists() and path.stat().st_mtime_ns)
    if load not in _model_cache or _model_cache[load][0] != signature:
        _model_cache[load] = (signature, load(path))
    return _model_cache[load][1]


def read_model[Model](
    path: Path, build: Callable[[Arrays], Model], max_version: int | None, remedy: str
) -> Model:
    """Return `build` applied to the arrays of the `.npz` file `path`.

    Raises `ModelPackError` if the format exceeds `max_version`, or with `remedy` if the file is
    missing or corrupt, or if `build` raises one of `CORRUPT_FILE_ERRORS`.
    """
    if path.parent == ASSETS_DIRECTORY:
        remedy = "Reinstall Minuteface"
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            if max_version and archive["format"] > max_version:
                raise ModelPackError(f"{path} comes from a newer Minuteface. Upgrade to use it.")
            return build(archive)
    except FileNotFoundError:
        raise ModelPackError(f"The model {path} is missing. {remedy}.") from None
    except CORRUPT_FILE_ERRORS as error:
        message = f"The model {path} {format_load_failure(path, error, 'model')}. {remedy}."
        raise ModelPackError(message) from error


def add_key_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return `arrays` with `prefix` and a dot before each key."""
    return {f"{prefix}.{key}": array for key, array in arrays.items()}


def select_by_key_prefix(arrays: Arrays, prefix: str) -> Arrays:
    """Return the arrays that `add_key_prefix` gave `prefix`, under their original keys."""
    dotted = f"{prefix}."
    return {key.removeprefix(dotted): arrays[key] for key in arrays if key.startswith(dotted)}


def quantize_int8(values: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Quantize (..., D) `values`. Return the integers and the (..., 1) scale of each row.

    Quantization changes a cosine similarity by less than 0.001.
    """
    scale = np.maximum(np.abs(values).max(axis=-1, keepdims=True), 1e-12).astype(np.float32) / 127
    return np.round(values / scale).astype(np.int8), scale
