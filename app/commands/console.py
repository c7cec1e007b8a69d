"""Terminal input and output for commands: progress bars, warnings, prompts and tables."""

import contextlib
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from recognition import Progress, ignore_progress

_MAX_LISTED_FILES = 20


@contextlib.contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a callback that draws one bar at a time on standard error, if that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield ignore_progress
        return
    bar_by_task: dict[str, Any] = {}

    def close_bars() -> None:
        while bar_by_task:
            _, bar = bar_by_task.popitem()
            bar.close()

    def update_bar(task: str, completed: int, total: int) -> None:
        if task not in bar_by_task:
            from tqdm import tqdm  # slow to import, and most commands draw no bar

            close_bars()
            bar_by_task[task] = tqdm(desc=task, total=total or None, leave=False, unit="")
        bar = bar_by_task[task]
        bar.update(completed - bar.n)
        if completed == total > 0:
            close_bars()

    try:
        yield update_bar
    finally:
        close_bars()


def print_warning(message: str) -> None:
    """Print `message` to standard error, with the prefix "Warning:"."""
    click.echo(f"Warning: {message}", err=True)


def warn_unsupported_files(paths: Iterable[Path]) -> None:
    """Print a warning for each directory in `paths` that holds files of an unsupported type."""
    from recognition.media import list_unsupported_files

    for directory in paths:
        if files := list_unsupported_files(directory):
            listed_files = files[:_MAX_LISTED_FILES]
            listing = ", ".join(str(file.relative_to(directory)) for file in listed_files)
            if omitted_files := files[_MAX_LISTED_FILES:]:
                suffixes = sorted({file.suffix.lower() or "no suffix" for file in omitted_files})
                listing += f" and {len(omitted_files)} more ({', '.join(suffixes)})"
            print_warning(f"skipped in {directory}, as not a photo, video or sound: {listing}.")


def is_interactive() -> bool:
    """Whether standard input is a terminal."""
    return bool(sys.stdin and sys.stdin.isatty())


def require_confirmation(question: str, assume_yes: bool) -> None:
    """Ask `question` unless `assume_yes`.

    Raises `click.Abort` if the user declines, and `click.UsageError` without a terminal.
    """
    if assume_yes:
        return
    if not is_interactive():
        raise click.UsageError(f"{question} There is no terminal to prompt on, so add --yes.")
    click.confirm(question, abort=True, err=True)


def confirm_overwrite(path: Path) -> None:
    """At a terminal, ask before replacing the file `path`. Raises `click.Abort` if declined."""
    if is_interactive() and os.path.isfile(path):
        click.confirm(f"{path} exists. Replace it?", abort=True, err=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` of equal length in left-aligned columns."""
    widths = [max(map(_measure_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell + " " * (width - _measure_width(cell))
            for cell, width in zip(row, widths, strict=True)
        )
        click.echo("  ".join(cells).rstrip())


def _measure_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


class PromptPrinter:
    """Prints a per-frame prompt to standard error, without consecutive duplicates."""

    def __init__(self) -> None:
        self._previous_prompt = ""

    def __call__(self, prompt: str) -> None:
        if prompt != self._previous_prompt:
            self._previous_prompt = prompt
            click.echo(prompt, err=True)
