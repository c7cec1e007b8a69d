"""Installation and selection of engines. A switch recomputes embeddings from the stored crops."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from recognition.engines import sface
from recognition.engines.download import Download, download_file
from recognition.engines.model_pack import (
    ModelPack,
    get_built_in_pack,
    load_pack,
    read_pack_name,
    save_pack,
)
from recognition.errors import InputError, ModelPackError
from recognition.gallery.gallery import load_embeddings
from recognition.gallery.store import Store
from recognition.media.cache import FeatureCache
from recognition.media.files import write_file
from recognition.media.model_io import load_cached
from recognition.progress import Progress, ignore_progress
from recognition.values import to_path

PCANET = "PCANet"
SFACE = "SFace"
_SFACE_STEM = "sface"  # of its pack's filename
_BACKUP_DIRECTORY = "replaced"  # holds overwritten packs, for undo


class FacesRequiredError(InputError):
    """An ONNX model has no pack yet, and no directory of faces was given to fit one."""


def load_active_model_pack(store: Store) -> ModelPack:
    """Return the model pack that the settings of `store` select; by default, the built-in one."""
    return _load_installed_pack(store, store.read_settings().pack)


def list_installed_engines(packs_directory: Path | None) -> dict[str, str | None]:
    """Map each engine's name, which is unique ignoring case, to its value of the setting `pack`."""
    engines: dict[str, str | None] = {PCANET: None}
    for path in sorted(packs_directory.glob("*.npz")) if packs_directory else ():
        with contextlib.suppress(ModelPackError):  # a corrupt pack is reported when it is active
            name = SFACE if path.stem == _SFACE_STEM else read_pack_name(path)
            is_duplicate = path.stem != _SFACE_STEM and _find_name(name, [SFACE, *engines])
            engines[f"{name}-{path.stem[:8]}" if is_duplicate else name] = path.name
    return engines


def get_active_engine_name(store: Store) -> str:
    """Return the active engine's name, as `list_installed_engines` lists it."""
    active_filename = store.read_settings().pack
    engines = list_installed_engines(store.packs_directory)
    names = (name for name, filename in engines.items() if filename == active_filename)
    return next(names, None) or load_active_model_pack(store).name


def get_required_download(engine: str, store: Store) -> Download | None:
    """Return what `use_engine` would download for `engine`, so that the caller can ask first."""
    is_missing = _find_name(engine, [SFACE]) and not _is_installed(store, _SFACE_STEM)
    return sface.SFACE_DOWNLOAD if is_missing else None


def use_engine(
    store: Store,
    engine: str | Path,
    faces_directory: Path | None = None,
    progress: Progress = ignore_progress,
) -> ModelPack:
    """Activate `engine`: an installed engine's name, "sface", or an ONNX or pack file's path.

    With `faces_directory`, an ONNX model's pack is fitted to the faces in it. An `InputError` or
    a `ModelPackError` leaves the active engine unchanged.
    """
    engine = str(to_path(engine, "engine"))
    if faces_directory and not faces_directory.is_dir():
        raise InputError(f"{faces_directory} is not a directory. Check the spelling.")
    if download := get_required_download(engine, store):
        with tempfile.TemporaryDirectory(prefix="minuteface-") as download_directory:
            model_path = download_file(download, Path(download_directory), progress)
            return _activate_onnx_model(store, model_path, faces_directory, progress)
    engines = list_installed_engines(store.packs_directory)
    if name := _find_name(engine, list(engines)):
        return _activate_installed_pack(store, engines[name], faces_directory, progress)
    path = _require_engine_file(engine, engines)
    if path.suffix.lower() == ".npz":
        return install_model_pack(store, load_pack(path), progress)
    return _activate_onnx_model(store, path, faces_directory, progress)


def load_engine_pack(
    store: Store, engine: str | Path, progress: Progress = ignore_progress
) -> ModelPack:
    """Return the model pack of `engine`, which is as in `use_engine`, without installing it.

    Raises `InputError` if `engine` needs a download or fitting first.
    """
    engine = str(to_path(engine, "engine"))
    directory = store.packs_directory
    engines = list_installed_engines(directory)
    if name := _find_name(engine, list(engines)):
        filename = engines[name]
        model_pack = (
            load_pack(directory / filename) if directory and filename else get_built_in_pack()
        )
        return model_pack if model_pack.name == name else replace(model_pack, name=name)
    if not _find_name(engine, [SFACE]):
        path = _require_engine_file(engine, engines)
        if path.suffix.lower() == ".npz":
            return load_pack(path)
        model, stem = _read_onnx_model(path)
        if directory and _is_installed(store, stem):
            return load_pack(directory / f"{stem}.npz")
        if stem == _SFACE_STEM:
            return sface.create_sface_pack(model, progress)
    raise InputError(f"{engine} is not installed yet. Install it with `minuteface engine use`.")


def install_model_pack(
    store: Store,
    model_pack: ModelPack,
    progress: Progress = ignore_progress,
    stem: str | None = None,
) -> ModelPack:
    """Save `model_pack` as `{stem}.npz` (by default, under its id), and activate it.

    Raises `InputError` for an in-memory `store`.
    """
    if store.packs_directory is None:
        raise InputError("A temporary gallery can use only the built-in engine.")
    path = store.packs_directory / f"{stem or model_pack.id}.npz"
    _update_embeddings(store, model_pack, progress)
    with contextlib.suppress(OSError):  # saving the pack reports the error
        store.packs_directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _update_backups(store, path)
    save_pack(model_pack, path)
    store.configure(pack=path.name)
    return model_pack


def _load_installed_pack(store: Store, filename: str | None) -> ModelPack:
    if not filename or store.packs_directory is None:
        return get_built_in_pack()
    return load_cached(load_pack, store.packs_directory / filename)


def _update_backups(store: Store, path: Path) -> None:
    """Back up the pack at `path` for undo, and delete the backups that no edit refers to."""
    reachable = store.list_reachable_packs()
    for backup_path in (path.parent / _BACKUP_DIRECTORY).glob("*.npz"):
        if f"{_BACKUP_DIRECTORY}/{backup_path.name}" not in reachable:
            with contextlib.suppress(OSError):
                backup_path.unlink()
    if path.name in reachable and _is_installed(store, path.stem):
        content = path.read_bytes()
        backup_filename = f"{_BACKUP_DIRECTORY}/{hashlib.sha256(content).hexdigest()[:16]}.npz"
        write_file(path.parent / backup_filename, content)
        store.replace_pack_filename(path.name, backup_filename)


def _activate_installed_pack(
    store: Store, filename: str | None, faces_directory: Path | None, progress: Progress
) -> ModelPack:
    model_pack = _load_installed_pack(store, filename)
    if faces_directory and filename and (model := model_pack.engine.get_onnx_model()):
        fitted_pack = _fit_onnx_pack(model, model_pack.name, faces_directory, progress)
        return install_model_pack(store, fitted_pack, progress, Path(filename).stem)
    if faces_directory:
        raise InputError("To build a PCANet pack from your own faces, use `minuteface train`.")
    _update_embeddings(store, model_pack, progress)
    store.configure(pack=filename)
    return model_pack


def _activate_onnx_model(
    store: Store, path: Path, faces_directory: Path | None, progress: Progress
) -> ModelPack:
    model, stem = _read_onnx_model(path)
    is_sface = stem == _SFACE_STEM
    if faces_directory:
        name = SFACE if is_sface else path.stem
        fitted_pack = _fit_onnx_pack(model, name, faces_directory, progress)
        return install_model_pack(store, fitted_pack, progress, stem)
    if _is_installed(store, stem):
        return _activate_installed_pack(store, f"{stem}.npz", None, progress)
    if is_sface:
        return install_model_pack(store, sface.create_sface_pack(model, progress), progress, stem)
    raise FacesRequiredError(
        f"{path} needs a pack built once. Add --faces DIR, a directory of faces like LFW."
    )


def _require_engine_file(engine: str, installed_names: Iterable[str]) -> Path:
    if not Path(engine).is_file():
        choices = ", ".join(dict.fromkeys([*installed_names, SFACE]))
        raise InputError(f"There is no engine or file {engine}. Give {choices}, or a model's path.")
    return Path(engine)


def _read_onnx_model(path: Path) -> tuple[bytes, str]:
    """Return the content of the ONNX file at `path`, and the filename stem of its pack."""
    try:
        model = path.read_bytes()
    except OSError as error:
        raise ModelPackError(f"{path} cannot be read ({error.strerror}). Check the file.") from None
    digest = hashlib.sha256(model).hexdigest()
    return model, _SFACE_STEM if digest == sface.SFACE_DOWNLOAD.sha256 else digest[:16]


def _update_embeddings(store: Store, model_pack: ModelPack, progress: Progress) -> None:
    sample_ids = [sample.id for person in store.list_people() for sample in person.samples]
    load_embeddings(store, model_pack, sample_ids, progress)


def _find_name(query: str, names: list[str]) -> str | None:
    """Return the first of `names` that equals `query` ignoring case, or None."""
    return next((name for name in names if name.casefold() == query.casefold()), None)


def _is_installed(store: Store, stem: str) -> bool:
    """Return whether `{stem}.npz` loads. A corrupt pack is thus built again."""
    directory = store.packs_directory
    try:
        return bool(directory and load_cached(load_pack, directory / f"{stem}.npz"))
    except ModelPackError:
        return False


def _fit_onnx_pack(model: bytes, name: str, faces_directory: Path, progress: Progress) -> ModelPack:
    # Imported here, because importing SciPy and scikit-learn is slow.
    from recognition.fitting.datasets import FaceLocator, list_labeled_images
    from recognition.fitting.onnx import build_onnx_pack

    images = list_labeled_images(faces_directory)
    return build_onnx_pack(model, name, images, FaceLocator(FeatureCache()), progress)
