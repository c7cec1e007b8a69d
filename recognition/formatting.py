"""Text and CSV formatting of numbers, personal details and tables."""

import codecs
import csv
import io
from collections.abc import Iterable, Mapping
from typing import BinaryIO

from recognition.people import Details

_FORMULA_PREFIXES = tuple("=+-@\t\r")


def format_percent(probability: float) -> str:
    """Format `probability` as a percentage, but never as 0% or 100%, which imply certainty."""
    if probability > 0.99:
        return ">99%"
    if probability < 0.01:
        return "<1%"
    return f"{probability:.0%}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`, such as "1 sample" or "3 samples"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_duration(seconds: float) -> str:
    """Format `seconds` in one or two units, such as "42 s", "5 min" or "2 h 05 min"."""
    if round(seconds) < 60:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


def format_details(details: Details) -> list[str]:
    """Return a short phrase for each of gender, birth year and height that `details` contains."""
    phrases = (
        details.gender,
        details.birth_year and f"born {details.birth_year}",
        details.height and f"{details.height:.0f} cm",
    )
    return [phrase for phrase in phrases if phrase]


def encode_csv(rows: Iterable[Mapping[str, object]], columns: Iterable[str] = ()) -> bytes:
    """Encode `rows` as CSV, with `columns` first and then the rows' other keys.

    None or a missing key gives an empty cell. The encoding is UTF-8 with a byte order mark,
    without which Excel guesses another encoding.
    """
    rows = list(rows)
    buffer = io.BytesIO()
    write_csv(buffer, rows, dict.fromkeys(columns) | {key: None for row in rows for key in row})
    return buffer.getvalue()


def write_csv(file: BinaryIO, rows: Iterable[Mapping[str, object]], columns: Iterable[str]) -> None:
    """Write `rows` one at a time, as `encode_csv` does. Keys that are not `columns` are omitted."""
    # A file name may be invalid Unicode.
    writer = csv.DictWriter(
        codecs.getwriter("utf-8-sig")(file, "replace"), list(columns), extrasaction="ignore"
    )
    writer.writeheader()
    writer.writerows({key: _escape_formula(cell) for key, cell in row.items()} for row in rows)


def _escape_formula(cell: object) -> object:
    """A leading apostrophe prevents a spreadsheet from evaluating a string as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) else cell
