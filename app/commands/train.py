"""`minuteface train`."""

from pathlib import Path
from typing import Any

import click

from app.commands.console import print_warning, show_progress
from app.commands.options import (
    ANY_PATH,
    DIRECTORY,
    FILE,
    METRIC,
    no_cache_option,
    open_cache,
    open_store,
)
from recognition.media import get_default_data_directory

_NEW_SAMPLE_COUNT = 16_000_000
_FINE_TUNING_SAMPLE_COUNT = 100_000
_CHECKPOINT_FILE_NAME = "head-checkpoint.npz"


@click.command(short_help="Train a face pack, the voice model or the sketch model.")
@click.argument("directories", metavar="[FOLDERS]...", nargs=-1, type=DIRECTORY)
@click.option("--head", is_flag=True, help="Train a residual network. Needs the `train` extra.")
@click.option("--start", metavar="pcanet|FILE", help="Train this head further. Implies --head.")
@click.option(
    "--teacher",
    type=FILE,
    help="Distill this ONNX or EdgeFace network, with no labels. Implies --head.",
)
@click.option(
    "--samples",
    type=click.IntRange(0),
    help=f"For the head: {_NEW_SAMPLE_COUNT:,}, or {_FINE_TUNING_SAMPLE_COUNT:,} with --start.",
)
@click.option("--checkpoint", type=ANY_PATH, help="Where the head's training is kept.")
@click.option("--negatives", type=DIRECTORY, multiple=True, help="Other people, for a head's pack.")
@click.option(
    "--sittings",
    "footage_directories",
    type=DIRECTORY,
    multiple=True,
    help="PERSON/DAY/ frames to set the margin.",
)
@click.option("--metric", type=METRIC, default="margin", help="For a linear PCANet's projection.")
@click.option("--sface", type=FILE, help="Rebuild the kit that ships for this SFace file.")
@click.option(
    "--flaws", "train_defects", is_flag=True, help="Rebuild the check for covered and drawn faces."
)
@click.option("--speech", type=DIRECTORY, help="Train the voice model on these speakers.")
@click.option("--sketches", type=DIRECTORY, help="Train the sketch model on these pairs.")
@click.option("--output", type=ANY_PATH, help="Write the model here instead of using it.")
@no_cache_option
def train(
    directories: tuple[Path, ...],
    speech: Path | None,
    sketches: Path | None,
    output: Path | None,
    **face_options: Any,
) -> None:
    """Train a PCANet pack on FOLDERS of faces, one subfolder per person, and switch to it.

    Or train the voice model, or the sketch model.
    """
    if sum(map(bool, (directories, speech, sketches))) != 1:
        raise click.UsageError("Give one of: folders of faces, --speech DIR, --sketches DIR.")
    if output and (output.is_dir() or not output.absolute().parent.is_dir()):
        raise click.UsageError(f"--output must name a file in an existing folder, not {output}.")
    if speech:
        _train_voice(speech, output)
    elif sketches:
        _train_sketches(sketches, output)
    else:
        _train_faces(directories, output, **face_options)
    click.echo(f"Wrote {output}." if output else "It is now in use.")


def _train_faces(
    directories: tuple[Path, ...],
    output: Path | None,
    *,
    head: bool,
    start: str | None,
    teacher: Path | None,
    samples: int | None,
    checkpoint: Path | None,
    negatives: tuple[Path, ...],
    footage_directories: tuple[Path, ...],
    metric: str,
    sface: Path | None,
    train_defects: bool,
    no_cache: bool,
) -> None:
    from recognition.training import (
        HeadPlan,
        save_or_use_pack,
        train_defect_classifier,
        train_pack,
        train_sface_kit,
    )

    plan = None
    if head or start or teacher:
        if samples is None:
            samples = _FINE_TUNING_SAMPLE_COUNT if start else _NEW_SAMPLE_COUNT
        checkpoint = checkpoint or get_default_data_directory() / _CHECKPOINT_FILE_NAME
        plan = HeadPlan(samples, checkpoint, start, teacher)
    elif samples is not None or checkpoint or negatives:
        raise click.UsageError(
            "--samples, --checkpoint and --negatives need --head, --start or --teacher."
        )
    if teacher and not samples:
        raise click.UsageError("With --samples 0 nothing is learned from --teacher. Ask for more.")
    if sface and (plan or not output):
        raise click.UsageError("--sface needs --output, and trains no head.")
    if train_defects and (plan or sface or not output):
        raise click.UsageError("--flaws needs --output, and trains nothing else.")
    store = open_store()
    store.check_integrity()  # fail before training, which takes minutes
    with show_progress() as progress:
        cache = open_cache(no_cache)
        if train_defects and output:
            train_defect_classifier(directories, cache, progress).save(output)
            return
        if sface and output:
            train_sface_kit(sface, directories, footage_directories, cache, progress).save(output)
            return
        pack = train_pack(
            directories, footage_directories, metric, cache, progress, plan, negatives
        )
        save_or_use_pack(pack, store, output, progress)
    if plan and plan.sample_count:
        plan.checkpoint_path.unlink(missing_ok=True)
    click.echo(f"Trained on {pack.notes['faces']:,} faces of {pack.notes['people']:,} people.")


def _train_voice(directory: Path, output: Path | None) -> None:
    from recognition.training import train_voice_model

    with show_progress() as progress:
        train_voice_model(directory, get_default_data_directory(), output, progress)
    click.echo("Trained the voice model.")


def _train_sketches(directory: Path, output: Path | None) -> None:
    from recognition.training import train_sketch_model

    with show_progress() as progress:
        result = train_sketch_model(directory, get_default_data_directory(), output, progress)
    for skipped in result.skipped:
        print_warning(skipped)
    click.echo(f"Trained the sketch model on {result.pair_count} pairs.")
