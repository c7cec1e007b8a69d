"""`minuteface evaluate recording`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.commands.console import confirm_overwrite, print_table, print_warning, show_progress
from app.commands.options import ANY_PATH, add_override_options, json_option, open_recognizer
from recognition import InputError, get_tunable, list_tunables

if TYPE_CHECKING:
    from recognition import Recognizer
    from recognition.inspection import ErrorCounts, Recording, Sweep

_PARAMETER_NAMES = ", ".join(tunable.name for tunable in list_tunables())


@click.command("recording", epilog=f"A PARAMETER is one of {_PARAMETER_NAMES}, or weight_CUE.")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=ANY_PATH)
@json_option
@click.option("--sweep", "parameter", metavar="PARAMETER", help="Try about 20 values of it.")
@click.option(
    "--set",
    "values",
    type=(str, float),
    multiple=True,
    metavar="PARAMETER VALUE",
    help="For this run only. A switch is 0 or 1.",
)
@click.option("--every-frame", is_flag=True, help="Never sample the frames of a sweep.")
@click.option("--csv", "csv_path", type=ANY_PATH, metavar="FILE", help="Also write the sweep.")
@add_override_options
def evaluate_recording(
    paths: tuple[Path, ...],
    as_json: bool,
    parameter: str | None,
    values: Sequence[tuple[str, float]],
    every_frame: bool,
    csv_path: Path | None,
    **overrides: Any,
) -> None:
    """Misses and false names in labeled recordings, under your own gallery and settings."""
    from recognition.inspection import Footage, WhatIf, count_errors, sweep_parameter

    if not parameter and (every_frame or csv_path):
        raise click.UsageError("--csv and --every-frame need --sweep.")
    recognizer = open_recognizer(**overrides)
    tunables = list_tunables(recognizer.settings.get_parameters().cues)
    try:
        tunable = get_tunable(parameter, tunables) if parameter else None
        what_if = WhatIf(
            {name: get_tunable(name, tunables).validate(value) for name, value in values}
        )
    except InputError as error:
        raise click.UsageError(str(error)) from None
    if csv_path:
        confirm_overwrite(csv_path)
    recordings = _open_recordings(paths, recognizer)
    footages = [Footage.from_recording(recording) for recording in recordings]
    if tunable and footages:
        with show_progress() as progress:
            sweep = sweep_parameter(
                footages,
                recognizer,
                tunable,
                what_if=what_if,
                every_frame=every_frame,
                progress=progress,
            )
        _print_sweep(sweep, as_json)
        if csv_path:
            click.echo(f"Wrote {sweep.save_csv(csv_path)}.", err=True)
    elif footages:
        with show_progress() as progress:
            counts = [
                count_errors(footage, recognizer, [what_if], progress=progress)[0]
                for footage in footages
            ]
        _print_counts([str(recording.path) for recording in recordings], counts, as_json)
    if len(recordings) < len(paths):
        raise SystemExit(1)


def _open_recordings(paths: Sequence[Path], recognizer: Recognizer) -> list[Recording]:
    """Return those of `paths` that are labeled recordings, and print an error for each other."""
    from recognition.inspection import Identity, Recording, format_labels

    people = [Identity(person.name, person.id) for person in recognizer.people()]
    recordings = []
    for path in paths:
        try:
            recording = click.get_current_context().with_resource(Recording(path))
            if not recording.ground_truth:
                raise InputError(
                    f"{recording.path} has no ground truth. Open it in the window, and say in the "
                    "Mistakes panel who its faces are."
                )
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            continue
        labels = recording.ground_truth.values()
        if missing := [
            label for label in labels if label.name and not any(map(label.matches, people))
        ]:
            print_warning(
                f"{recording.path} shows people who are not enrolled, so each of their faces "
                f"counts as an error: {format_labels(missing)}."
            )
        recordings.append(recording)
    return recordings


def _print_counts(sources: Sequence[str], counts: Sequence[ErrorCounts], as_json: bool) -> None:
    rows = list(zip(sources, counts, strict=True))
    total = sum(counts[1:], counts[0])
    if as_json:
        files = [{"source": source, **errors.to_json()} for source, errors in rows]
        click.echo(json.dumps({**total.to_json(), "recordings": files}))
        return
    rows += [("all", total)] if len(rows) > 1 else []
    table = [[source, *errors.format_rates()] for source, errors in rows]
    print_table([["recording", "misses", "false names"], *table])


def _print_sweep(sweep: Sweep, as_json: bool) -> None:
    best = sweep.best
    if as_json:
        result = {
            "parameter": sweep.tunable.name,
            "current": sweep.current_value,
            "best": best.value,
            "sampled": sweep.is_sampled,
            "points": [{"value": point.value, **point.errors.to_json()} for point in sweep.points],
        }
        click.echo(json.dumps(result))
        return
    rows = [[sweep.tunable.name, "misses", "false names", ""]]
    for point in sweep.points:
        marks = {"best": point is best, "current": point.value == sweep.current_value}
        marks_text = ", ".join(mark for mark, applies in marks.items() if applies)
        value_text = sweep.tunable.format_value(point.value)
        rows.append([value_text, *point.errors.format_rates(), marks_text])
    print_table(rows)
    if sweep.is_sampled:
        click.echo("The frames were sampled. --every-frame counts them all.", err=True)
