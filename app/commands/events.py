"""The output of `minuteface identify --events`."""

import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from recognition import EventKind, VisitEvent, format_duration, format_percent

if TYPE_CHECKING:
    from recognition import FileResult, Recognizer


def print_events(
    results: Iterable[FileResult],
    recognizer: Recognizer,
    as_json: bool,
    on_result: Callable[[FileResult], None] | None = None,
) -> None:
    """Print a line per event in `results`, and end the open visits, also after an interrupt.

    Exit with status 1 at the end if any result is an error.
    """
    has_error = False
    source = ""
    try:
        for result in results:
            if on_result:
                on_result(result)
            if result.error:
                has_error = True
                click.echo(f"Error: {result.error}", err=True)
                if as_json:
                    click.echo(json.dumps({"source": str(result.source), "error": result.error}))
            elif result.seconds is not None:
                source = str(result.source)
                for event in result.events:
                    _print_event(event, source, as_json)
    finally:
        for event in recognizer.end_visits():
            _print_event(event, source, as_json)
    if has_error:
        raise SystemExit(1)


def _print_event(event: VisitEvent, source: str, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({**event.to_json(), "source": source}))
    else:
        click.echo(f"{source} {event.seconds:.1f} s: {_format_event(event)}")


def _format_event(event: VisitEvent) -> str:
    probability = "" if event.probability is None else f" ({format_percent(event.probability)})"
    match event.kind:
        case EventKind.ARRIVAL:
            return f"{event.caption} arrived{probability}"
        case EventKind.IDENTIFICATION:
            visitor = "Someone" if event.visitor is None else f"Visitor {event.visitor}"
            return f"{visitor} is {event.name}{probability}"
        case EventKind.DEPARTURE:
            return f"{event.caption} left after {format_duration(event.duration_seconds)}"
