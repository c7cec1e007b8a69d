"""The `minuteface` command."""

import atexit
import contextlib
import gc
import io
import os
import sys
import warnings

import click

from app.commands import (
    compare,
    doctor,
    engine,
    enroll,
    evaluate,
    identify,
    network,
    people,
    settings,
    sketch,
    train,
    verify,
    visits,
)
from app.commands.console import print_warning
from app.commands.demo import run_console_demo
from app.system_check import diagnose_display, diagnose_import_error
from recognition import InputError, MinutefaceError, Store, is_stream_url, redact_urls
from recognition.media import get_default_data_directory

_PRESET_CHANGING_COMMANDS = ("settings", "people", "undo", "redo")


class _RedactingGroup(click.Group):
    """Usage errors quote arguments, which may be a stream's URL with its password."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message = error.format_message()
            if (redacted := redact_urls(message)) == message:
                raise
            raise click.UsageError(redacted, error.ctx) from None


@click.group(
    cls=_RedactingGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "--source",
    metavar="S",
    help="A camera number, a stream's URL, a video, a folder of frames or a recording.",
)
@click.option("--demo", is_flag=True, help="Play a built-in scene in a temporary gallery.")
@click.option(
    "--scene",
    type=click.Choice(["stranger", "twins"]),
    help="Which demo to play. It implies --demo.",
)
@click.version_option(package_name="minuteface")
@click.pass_context
def cli(context: click.Context, source: str | None, demo: bool, scene: str | None) -> None:
    """Enroll at your webcam in under a minute, be recognized live, and see why.

    With no command, the window opens.
    """
    demo = demo or scene is not None
    if context.invoked_subcommand:
        if source is not None or demo:
            raise click.UsageError("--source and --demo before a command have no effect.")
        if context.invoked_subcommand in _PRESET_CHANGING_COMMANDS:
            context.call_on_close(_warn_about_stored_preset)
        else:
            _warn_about_stored_preset()
        return
    if source is not None and demo:
        raise click.UsageError("Choose either --source or --demo.")
    if source is not None and is_stream_url(source):
        from recognition.sources import NetworkStream

        NetworkStream(source)  # raises for a malformed URL before the window opens
    elif source is not None and not source.isdecimal() and not os.path.exists(source):
        raise InputError(f"{source} does not exist. Check the spelling.")
    if not (display_error := diagnose_display()):
        from app.window.application import run_window

        context.exit(run_window(get_default_data_directory(), scene or source, demo))
    if not demo:
        raise InputError(display_error)
    click.echo(display_error, err=True)
    run_console_demo(scene)


def _warn_about_stored_preset() -> None:
    # If the gallery is corrupt, the command that needs it reports the error.
    with (
        contextlib.suppress(MinutefaceError),
        contextlib.closing(Store(get_default_data_directory())) as store,
    ):
        if warning := store.read_settings().warning:
            print_warning(f"{warning} `minuteface settings --preset default` goes back.")


for command in (
    enroll.enroll,
    identify.identify,
    identify.replay,
    verify.verify,
    compare.compare,
    sketch.sketch,
    people.people,
    people.undo,
    people.redo,
    visits.visits,
    engine.engine,
    settings.settings,
    network.network,
    train.train,
    evaluate.evaluate,
    doctor.doctor,
):
    cli.add_command(command)


def main() -> None:
    """Run the command line. Errors become messages, without a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a legacy console cannot encode every name
            stream.reconfigure(errors="backslashreplace")
    # Pillow's DecompressionBombWarning would precede our own error for the same photo.
    warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    atexit.register(gc.freeze)  # the collections at shutdown would take a fifth of a short command
    try:
        cli(prog_name="minuteface")
    except MinutefaceError as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        if os.environ.get("MINUTEFACE_DEBUG"):
            raise
        if library_error := diagnose_import_error(error):
            sys.exit(f"Error: {library_error}")
        sys.exit(
            f"Error: {type(error).__name__}: {redact_urls(str(error))}\n"
            "Run `minuteface doctor`, or set MINUTEFACE_DEBUG=1 to see where this happened."
        )
