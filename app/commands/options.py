"""Options and parameter types that commands share, and the objects that the options select."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.commands.console import show_progress
from recognition import CUE_NAMES, DETECTOR_NAMES, Store, is_stream_url
from recognition.media import get_default_data_directory

if TYPE_CHECKING:
    from recognition import Recognizer
    from recognition.media import FeatureCache

ANY_PATH = click.Path(path_type=Path, readable=False)  # `recognition` validates and reports it
DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
METRIC = click.Choice(["margin", "ldml", "discriminant"])  # objectives of PCANet's projection

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
detector_option = click.option(
    "--detector", type=click.Choice(DETECTOR_NAMES), help="For this run; by default, as set."
)
no_cache_option = click.option(
    "--no-cache", is_flag=True, help="Store no landmarks or embeddings on disk."
)


def _parse_cue_name(name: str) -> str:
    """Return `name`. Raises `ValueError` unless it is built in, or a custom cue of the gallery."""
    if name not in CUE_NAMES:
        names = open_store().read_settings().get_parameters().weights
        if name not in names:
            raise ValueError(f"There is no cue {name!r}. Choose from {', '.join(names)}.")
    return name


CUE_WEIGHT = (click.types.FuncParamType(_parse_cue_name), click.FLOAT)


def parse_inputs(
    arguments: Sequence[str], source: str | None
) -> tuple[tuple[Path, ...], int | str | None]:
    """Return the paths, and the camera number or stream URL, of PATHS and `--source`.

    At most one of the two is returned. A stream's URL may stand in place of PATHS.
    """
    inputs = [*arguments, *([] if source is None else [source])]
    if len(inputs) > 1 and (source is not None or any(map(is_stream_url, inputs))):
        raise click.UsageError("Give either PATHS or --source, and a stream on its own.")
    if source is not None and source.isdecimal():
        return (), int(source)
    if inputs and is_stream_url(inputs[0]):
        return (), inputs[0]
    return tuple(map(Path, inputs)), None


def add_override_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add `--engine`, `--threshold` and `--weight` to `command`, for `open_recognizer`."""
    help_text = "For this run only."
    for option in (
        click.option(
            "--weight",
            "weights",
            type=CUE_WEIGHT,
            multiple=True,
            metavar="CUE W",
            help=help_text,
        ),
        click.option("--threshold", type=float, help=help_text),
        click.option("--engine", metavar="NAME|FILE", help=help_text),
    ):
        command = option(command)
    return command


def open_recognizer(weights: Iterable[tuple[str, float]] = (), **overrides: Any) -> Recognizer:
    """Load the user's gallery, with `weights` and `overrides` applied over its stored settings."""
    from recognition import Recognizer

    store = open_store()
    with show_progress() as progress:
        merged_weights = {**store.read_settings().weights, **dict(weights)}
        recognizer = Recognizer(store, weights=merged_weights, **overrides)
        recognizer.get_gallery(progress)
    return recognizer


def open_store() -> Store:
    """Open the store in the user's data directory. It is closed when the command ends."""
    store = Store(get_default_data_directory())
    click.get_current_context().call_on_close(store.close)
    return store


def open_cache(no_cache: bool) -> FeatureCache:
    """Open the user's cache of landmarks and embeddings, or a disabled one if `no_cache`."""
    from recognition.media import FeatureCache, get_default_cache_directory

    return FeatureCache(None if no_cache else get_default_cache_directory())
