"""`minuteface enroll`."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.commands.console import (
    PromptPrinter,
    is_interactive,
    print_warning,
    show_progress,
    warn_unsupported_files,
)
from app.commands.options import detector_option, open_store, parse_inputs
from recognition import GENDERS, Cues, is_stream_url

if TYPE_CHECKING:
    from recognition import Face, Recognizer
    from recognition.sources import Source


@click.command(short_help="Enroll someone from files or from the camera.")
@click.argument("name")
@click.argument("arguments", metavar="[PATHS]...", nargs=-1)
@click.option("--source", metavar="S", help="Run the guide on this camera number or stream.")
@click.option("--voice", is_flag=True, help="Store the sound of the videos as this person's voice.")
@click.option("--gender", type=click.Choice(GENDERS, case_sensitive=False))
@click.option("--age", type=click.FloatRange(0, 130), help="In years.")
@click.option("--height", type=click.FloatRange(50, 250), help="In centimetres.")
@click.option("--pick", type=click.IntRange(1), help="Which person, if enroll has listed several.")
@detector_option
def enroll(
    name: str, arguments: tuple[str, ...], source: str | None, detector: str | None, **options: Any
) -> None:
    """Enroll NAME from photos, videos, sound files or folders, or with no PATHS from the camera.

    If NAME is already enrolled, the new samples are added.
    """
    from recognition import Recognizer, clean_name
    from recognition.media import MEDIA_SUFFIXES
    from recognition.sources import create_live_source

    if Path(name).suffix.lower() in MEDIA_SUFFIXES and os.path.isfile(name):
        raise click.UsageError(f"{name} is a file. Give the person's NAME before the files.")
    if is_stream_url(name):
        raise click.UsageError("Give the person's NAME before the stream.")
    paths, camera = parse_inputs(arguments, source)
    if options["voice"] and not paths:
        raise click.UsageError("--voice needs a video among PATHS.")
    name = clean_name(name)
    recognizer = Recognizer(open_store(), detector=detector)
    warn_unsupported_files(paths)
    with show_progress() as progress:
        recognizer.get_gallery(progress)
        if paths:
            result = recognizer.enroll(name, paths, progress=progress, **options)
        else:
            faces, cues = capture_guided_faces(recognizer, create_live_source(camera))
            result = recognizer.enroll(name, faces, cues=cues, **options)
    for skipped in result.skipped:
        label = "a file" if skipped.is_unreadable else skipped.source  # an error names its file
        print_warning(f"skipped {label}: {skipped.reason.rstrip('.')}.")
    if result.doubtful and result.added:
        print_warning(
            f"this is unlike what is stored of {result.name}. `minuteface undo` takes it back."
        )
        if is_interactive() and not click.confirm(f"Is this really {result.name}?", err=True):
            recognizer.undo()
            raise click.Abort
    if result.look_alike:
        print_warning(f"{result.name} looks like {result.look_alike}, and the two may be confused.")
        question = f"Is this {result.look_alike}? Add the samples to them instead?"
        if result.is_new and is_interactive() and click.confirm(question, err=True):
            recognizer.merge(result.name, into=result.look_alike)
            result = replace(result, name=result.look_alike, is_new=False)
    samples_text = f"{result.added} sample{'s' * (result.added != 1)}"
    if result.is_new:
        click.echo(f"Enrolled {result.name} with {samples_text}.")
    else:
        click.echo(f"Added {samples_text} to {result.name}.")
    if any(skipped.is_unreadable for skipped in result.skipped):
        raise SystemExit(1)


def capture_guided_faces(
    recognizer: Recognizer, source: Source | None = None
) -> tuple[list[Face], Cues]:
    """Run the enrollment guide on `source`, by default the last used camera.

    Returns the faces to enroll and the source's cues.
    """
    from app.preferences import Preferences
    from app.sources.capture import create_source
    from recognition.sources import get_source_cues, iter_valid_frames

    source = source or create_source(None, Preferences(recognizer.store.data_directory))
    guide = recognizer.guide()
    print_prompt = PromptPrinter()
    with contextlib.closing(iter_valid_frames(source)) as frames:
        for frame in frames:
            state = guide.feed(
                recognizer.process(frame.image, frame.seconds, get_source_cues(source))
            )
            if state.finished:
                break
            print_prompt(f"Paused: {state.refusal}" if state.paused else state.prompt)
    return guide.faces(), get_source_cues(source)
