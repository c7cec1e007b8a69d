"""`minuteface sketch`."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.commands.console import print_table, print_warning, show_progress
from app.commands.options import (
    ANY_PATH,
    detector_option,
    json_option,
    no_cache_option,
    open_cache,
    open_store,
)
from recognition import InputError

if TYPE_CHECKING:
    from recognition import SketchGallery, SketchSearch


@click.command()
@click.argument("sketches", nargs=-1, required=True, type=ANY_PATH)
@click.option(
    "--gallery",
    "gallery_directory",
    type=ANY_PATH,
    metavar="DIR",
    help="A folder of photos; by default, the enrolled people.",
)
@click.option(
    "--top",
    "match_count",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    help="Matches to list.",
)
@click.option(
    "--eyes",
    "eye_coordinates",
    type=float,
    nargs=4,
    metavar="X1 Y1 X2 Y2",
    help="The eyes' pixels in a single sketch, if they are not found.",
)
@json_option
@detector_option
@no_cache_option
def sketch(
    sketches: tuple[Path, ...],
    gallery_directory: Path | None,
    match_count: int,
    eye_coordinates: tuple[float, ...] | None,
    as_json: bool,
    detector: str | None,
    no_cache: bool,
) -> None:
    """Rank photos by their similarity to each sketch. It is a ranking, and names nobody."""
    if eye_coordinates and (len(sketches) > 1 or sketches[0].is_dir()):
        raise click.UsageError("--eyes applies to one sketch. Give a single file.")
    from recognition import Recognizer

    search = Recognizer(open_store(), detector=detector).sketch_search()
    with show_progress() as progress:
        if gallery_directory:
            with contextlib.closing(open_cache(no_cache)) as cache:
                gallery = search.index_photos(gallery_directory, cache, progress)
        else:
            gallery = search.index_people(progress)
    for message in gallery.read_errors:
        print_warning(f"{message} It is left out.")
    for path in gallery.paths_without_face:
        print_warning(f"No face was found in {path}. It is left out.")

    has_error = bool(gallery.read_errors)
    for record in _rank_sketches(search, gallery, sketches, match_count, eye_coordinates):
        has_error |= "error" in record
        _print_record(record, as_json, gallery_size=len(gallery.entries))
    if has_error:
        raise SystemExit(1)


def _rank_sketches(
    search: SketchSearch,
    gallery: SketchGallery,
    sources: Sequence[Path],
    match_count: int,
    eye_coordinates: Sequence[float] | None,
) -> Iterator[dict[str, Any]]:
    """Yield a JSON record for each sketch in `sources`, with its matches or its error."""
    from recognition import NoFaceError
    from recognition.media import IMAGE_SUFFIXES, list_media_files

    eyes = (eye_coordinates[:2], eye_coordinates[2:]) if eye_coordinates else None
    for source in sources:
        try:
            paths = list_media_files(source, IMAGE_SUFFIXES)
        except InputError as error:
            yield _create_error_record(source, str(error))
            continue
        for path in paths:
            try:
                ranking = search.rank(path, gallery, match_count, eyes)
            except NoFaceError:
                message = f"No face was found in {path}. Add --eyes X1 Y1 X2 Y2."
                yield _create_error_record(path, message)
            except InputError as error:
                yield _create_error_record(path, str(error))
            else:
                matches = [match.to_json() for match in ranking.matches]
                yield {"source": str(path), "matches": matches}


def _create_error_record(path: Path, message: str) -> dict[str, Any]:
    return {"source": str(path), "matches": [], "error": message}


def _print_record(record: dict[str, Any], as_json: bool, gallery_size: int) -> None:
    if "error" in record:
        click.echo(f"Error: {record['error']}", err=True)
    if as_json:
        click.echo(json.dumps(record))
    elif record["matches"]:
        click.echo(
            f"{record['source']}: the most alike of {gallery_size:,}. A ranking names nobody."
        )
        print_table(
            [
                [f"{rank:>3}", f"{match['score']: .3f}", match["path"] or match["name"]]
                for rank, match in enumerate(record["matches"], 1)
            ]
        )
