"""`minuteface engine`."""

from pathlib import Path

import click

from app.commands.console import require_confirmation, show_progress
from app.commands.options import DIRECTORY, open_store, yes_option


@click.group(invoke_without_command=True, short_help="Show or switch the face engine.")
@click.pass_context
def engine(context: click.Context) -> None:
    """Print the current face engine, and below it the other installed ones."""
    if context.invoked_subcommand is not None:
        return
    from recognition import Recognizer, list_installed_engines

    store = open_store()
    recognizer = Recognizer(store)
    _ = recognizer.pack  # raises if the model pack is corrupt
    current_name = recognizer.engine
    click.echo(current_name)
    for name in list_installed_engines(store.packs_directory):
        if name != current_name:
            click.echo(f"Also installed: {name}")


@engine.command("use")
@click.argument("name", metavar="pcanet|sface|NAME|MODEL.onnx|PACK.npz")
@click.option(
    "--faces", "face_directory", type=DIRECTORY, help="Faces to build the pack from, such as LFW."
)
@yes_option
def use_engine(name: str, face_directory: Path | None, yes: bool) -> None:
    """Switch engine. Everyone stays enrolled. NAME is any that `minuteface engine` prints."""
    from recognition import Recognizer, get_required_download

    store = open_store()
    recognizer = Recognizer(store)
    if download := get_required_download(name, store):
        require_confirmation(f"Download {download}?", assume_yes=yes)
    with show_progress() as progress:
        recognizer.use_engine(name, face_directory, progress)
    click.echo(f"The engine is now {recognizer.engine}. People kept: {len(store.list_people())}.")
