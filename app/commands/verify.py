"""`minuteface verify`."""

from pathlib import Path

import click

from app.commands.console import PromptPrinter, show_progress
from app.commands.options import ANY_PATH, detector_option, open_store


@click.command(short_help="Check that someone is really at the camera.")
@click.argument("name")
@click.option(
    "--source", metavar="S", help="A camera number, a stream, a video or a folder of frames."
)
@click.option(
    "--seconds",
    "timeout_seconds",
    type=click.FloatRange(1, 600),
    default=10,
    show_default=True,
    help="Time limit.",
)
@click.option(
    "--snapshot", "snapshot_path", type=ANY_PATH, help="Save the last frame here on a refusal."
)
@detector_option
def verify(
    name: str,
    source: str | None,
    timeout_seconds: float,
    snapshot_path: Path | None,
    detector: str | None,
) -> None:
    """Check that NAME is present: recognized, and turning their head or blinking.

    Exits with 0 or 1. A replayed video can pass, so do not use it for access control.
    """
    from app.preferences import Preferences
    from app.sources.capture import create_source
    from recognition import PresenceCheck, Recognizer
    from recognition.media import read_stream, save_image
    from recognition.sources import get_source_cues, iter_valid_frames

    store = open_store()
    check = PresenceCheck(store.get_person(name).name, timeout_seconds)
    recognizer = Recognizer(store, detector=detector)
    with show_progress() as progress:
        recognizer.get_gallery(progress)
    frame_source = create_source(source, Preferences(store.data_directory))
    # A file is read once: looping it would count its frames twice.
    frames = (
        iter_valid_frames(frame_source)
        if frame_source.is_camera
        else read_stream(Path(str(source)))
    )
    print_prompt = PromptPrinter()
    frame = None
    for frame in frames:
        state = check.feed(
            recognizer.process(frame.image, frame.seconds, get_source_cues(frame_source))
        )
        if state.passed is not None:
            break
        if frame_source.is_camera:
            print_prompt(state.prompt)
    state = check.finish()
    click.echo(f"{state.prompt}: {state.reason}.")
    if not state.passed:
        if snapshot_path and frame:
            save_image(frame.image, snapshot_path)
        raise SystemExit(1)
