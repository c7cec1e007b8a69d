"""`minuteface compare`."""

import json
from pathlib import Path

import click

from app.commands.console import print_warning, show_progress
from app.commands.options import ANY_PATH, detector_option, json_option, open_store


@click.command(short_help="Say whether two clips or photos show one person.")
@click.argument("first_path", metavar="A", type=ANY_PATH)
@click.argument("second_path", metavar="B", type=ANY_PATH)
@json_option
@detector_option
def compare(first_path: Path, second_path: Path, as_json: bool, detector: str | None) -> None:
    """Say whether two videos, folders of frames or photos show the same person."""
    from recognition import Recognizer

    recognizer = Recognizer(open_store(), detector=detector)
    with show_progress() as progress:
        result = recognizer.compare(first_path, second_path, progress)
    skipped_inputs = result.first.skipped + result.second.skipped
    for skipped in skipped_inputs:
        print_warning(f"Skipped: {skipped}")
    if as_json:
        click.echo(json.dumps(result.to_json()))
    else:
        frame_counts = " and ".join(map(str, result.similarities.shape))
        click.echo(
            f"{result.verdict}: probability {result.probability:.1%}, "
            f"score {result.score:.3f}, from {frame_counts} key frames."
        )
    if any(skipped.is_unreadable for skipped in skipped_inputs):
        raise SystemExit(1)
