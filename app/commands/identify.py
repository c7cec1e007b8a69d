"""`minuteface identify` and `replay`."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from app.commands.console import (
    confirm_overwrite,
    print_warning,
    show_progress,
    warn_unsupported_files,
)
from app.commands.events import print_events
from app.commands.options import (
    ANY_PATH,
    add_override_options,
    detector_option,
    json_option,
    open_recognizer,
    parse_inputs,
)
from recognition import Cues, format_percent, ignore_progress

if TYPE_CHECKING:
    from recognition import FileResult, Recognizer


def _parse_time(
    _context: click.Context, _parameter: click.Parameter, text: str | None
) -> datetime | None:
    try:
        return datetime.fromisoformat(text) if text else None
    except ValueError:
        raise click.BadParameter("use the ISO format, such as 2026-03-02T10:30.") from None


@click.command(short_help="Name the faces or the voice in files.")
@click.argument("arguments", metavar="[PATHS]...", nargs=-1)
@json_option
@click.option("--sequence", is_flag=True, help="Treat the photos as frames of one stream.")
@click.option("--together", is_flag=True, help="Use easy photos to identify hard ones.")
@click.option("--events", is_flag=True, help="Print a stream's visits instead of its frames.")
@click.option(
    "--at",
    "timestamp",
    metavar="TIME",
    callback=_parse_time,
    help="Use this ISO date and time as a cue.",
)
@click.option(
    "--source", metavar="S", help="Read this camera or stream until stopped, or this file once."
)
@click.option(
    "--record", "recording_path", type=ANY_PATH, metavar="FILE", help="Also write a recording."
)
@click.option("--anonymous", is_flag=True, help="Number the people in the recording.")
@add_override_options
@detector_option
def identify(
    arguments: tuple[str, ...],
    as_json: bool,
    sequence: bool,
    together: bool,
    events: bool,
    timestamp: datetime | None,
    source: str | None,
    recording_path: Path | None,
    anonymous: bool,
    **overrides: Any,
) -> None:
    """Name the faces or the voice in photos, videos, sound files or folders. Nothing is learned.

    A photo and a sound file with the same stem are also identified jointly.
    The voice in a video's soundtrack is reported with its last frame.
    """
    from recognition import PhotoMode, identify_all

    sequence |= events
    if sequence and together:
        raise click.UsageError("--together cannot be combined with --sequence or --events.")
    paths, camera = parse_inputs(arguments, source)
    if not (paths or camera is not None) or (together and (source is not None or not paths)):
        raise click.UsageError("Give either PATHS or --source. --together needs PATHS.")
    sequence |= source is not None
    if anonymous and not recording_path:
        raise click.UsageError("--anonymous needs --record.")
    # Validated now, so that the error does not come after the recording.
    if recording_path and not recording_path.absolute().parent.is_dir():
        raise click.UsageError(
            f"--record must name a file in an existing directory, not {recording_path}."
        )
    mode = PhotoMode.SEQUENCE if sequence else PhotoMode.BATCH if together else PhotoMode.SINGLE
    recognizer = open_recognizer(log_visits=None if events else False, **overrides)
    recorder = None
    if recording_path:
        from recognition import Recorder

        recorder = Recorder(recognizer, recording_path, anonymous=anonymous, is_batch=together)
        confirm_overwrite(recorder.path or recording_path)
    cues = Cues(time=timestamp)
    warn_unsupported_files(paths)
    with show_progress() as progress:
        # On a terminal the output lines show the progress, unless they all come at the end.
        visible_progress = ignore_progress if sys.stdout.isatty() and not together else progress
        results = (
            identify_all(recognizer, paths, mode, cues, visible_progress)
            if camera is None
            else _identify_camera_frames(recognizer, camera, cues)
        )
        try:
            on_result = recorder.add if recorder else None
            if events:
                print_events(results, recognizer, as_json, on_result)
            else:
                _print_results(results, as_json, on_result)
        except KeyboardInterrupt:
            if paths:  # for a camera, Ctrl+C is the normal way to stop
                raise
        finally:
            if recorder:
                recorder.close()
                if recorder.frame_count:
                    click.echo(f"Wrote {recorder.path}.", err=True)


@click.command(short_help="Identify the faces in a recording again.")
@click.argument("recording", type=ANY_PATH)
@json_option
@add_override_options
def replay(recording: Path, as_json: bool, **overrides: Any) -> None:
    """Identify a RECORDING's faces with the current gallery, and print as `identify` does."""
    from recognition.inspection import iter_replay

    recognizer = open_recognizer(**overrides)
    with show_progress() as progress:
        # On a terminal the output lines show the progress.
        visible_progress = ignore_progress if sys.stdout.isatty() else progress
        _print_results(iter_replay(recording, recognizer, visible_progress), as_json)


def _identify_camera_frames(
    recognizer: Recognizer, camera: int | str, cues: Cues
) -> Iterator[FileResult]:
    from recognition import FileResult

    results = recognizer.watch(camera, cues, on_fault=lambda fault: print_warning(str(fault)))
    with contextlib.closing(results):
        for frame_index, result in enumerate(results):
            yield FileResult.from_frame_result(result, str(camera), frame_index)


def _print_results(
    results: Iterable[FileResult],
    as_json: bool,
    on_result: Callable[[FileResult], None] | None = None,
) -> None:
    """Print a line per result. Exit with status 1 at the end if any result is an error."""
    has_error = False
    for result in results:
        record = result.to_json()
        if result.error:
            has_error = True
            click.echo(f"Error: {result.error}", err=True)
        if on_result:
            on_result(result)
        if as_json:
            click.echo(json.dumps(record))
        elif not result.error:
            frame_suffix = "" if result.seconds is None else f" frame {result.frame}"
            click.echo(f"{result.source}{frame_suffix}: {_format_record(record)}")
    if has_error:
        raise SystemExit(1)


def _format_record(record: dict[str, Any]) -> str:
    parts = []
    if "faces" in record:
        parts.append(", ".join(map(_format_decision, record["faces"])) or "no face")
    parts += [
        f"{key} {_format_decision(record[key])}" for key in ("voice", "fused") if key in record
    ]
    return "; ".join(parts)


def _format_decision(decision: dict[str, Any]) -> str:
    if decision["status"] == "known":
        return f"{decision['name']} ({format_percent(decision['candidates'][0]['probability'])})"
    reason = decision.get("reason") or decision.get("disagreement")
    return f"{decision['status']} ({reason})" if reason else str(decision["status"])
