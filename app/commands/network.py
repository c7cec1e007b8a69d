"""`minuteface network`."""

from pathlib import Path

import click

from app.commands.console import confirm_overwrite, print_table, show_progress
from app.commands.options import ANY_PATH, DIRECTORY, no_cache_option, open_cache, open_store


@click.group()
def network() -> None:
    """Tune or export the Bayesian network."""


@network.command("export")
@click.argument("file", type=ANY_PATH)
def export_network(file: Path) -> None:
    """Write the network to FILE in BIF format."""
    from recognition import Recognizer

    confirm_overwrite(file)
    Recognizer(open_store()).export_network(file)
    click.echo(f"Wrote {file}.")


@network.command("tune")
@click.option(
    "--stream", "stream_directory", type=DIRECTORY, help="Tune on this long-term stream instead."
)
@click.option("--apply", is_flag=True, help="Store the result; otherwise it is only shown.")
@no_cache_option
def tune_network(stream_directory: Path | None, apply: bool, no_cache: bool) -> None:
    """Fit the weights and the threshold to your confirmed encounters."""
    from recognition import Recognizer

    recognizer = Recognizer(open_store())
    with show_progress() as progress:
        encounters = None
        if stream_directory:
            from recognition.evaluation import DatasetReader, score_training_phase

            reader = DatasetReader(
                recognizer.pack, recognizer.settings.detector, open_cache(no_cache), progress
            )
            encounters = score_training_phase(stream_directory, reader)
        current_and_tuned = recognizer.tune(encounters, progress)
    tuned, _ = current_and_tuned[-1]
    rows = [["", *tuned.weights, "threshold", "DIR", "FAR"]]
    for label, (parameters, results) in zip(("now", "tuned"), current_and_tuned, strict=True):
        cells = (f"{value:.3g}" for value in (*parameters.weights.values(), parameters.threshold))
        rows.append([label, *cells, f"{results.dir:.1%}", f"{results.far:.1%}"])
    print_table(rows)
    if apply:
        # A weight that is left out follows its default, also in a later release.
        defaults = recognizer.settings.get_default_parameters().weights
        weights = {cue: weight for cue, weight in tuned.weights.items() if weight != defaults[cue]}
        recognizer.configure(weights=weights, threshold=tuned.threshold)
    click.echo("Stored. `minuteface undo` goes back." if apply else "Add --apply to store it.")
