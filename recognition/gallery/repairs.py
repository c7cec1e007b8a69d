"""SQL functions for the migration that repairs the values which earlier releases stored unchecked.

Each returns the value that the caller meant. One that has no such meaning becomes unspecified.
No release wrote text that is not JSON, so that is left as it is, and reported as damage.
"""

import contextlib
import json
import struct
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from recognition.errors import InputError
from recognition.gallery.settings import Settings
from recognition.people import Cues, Details
from recognition.serialization import get_stored_keys

# SQLite stored a NumPy scalar as its bytes. At most one reading of them is in the valid range.
_SCALAR_FORMATS = ("<q", "<d", "<i", "<f", "<h", "<e", "<B")
_FORMER_DEFAULTS = {"gender": 0.2, "age": 0.2, "height": 0.3, "time": 0.3}


def repair_detail(name: str, value: Any) -> Any:
    """Return the valid value of the column `name` of the table `details`."""
    if name == "usual_slots":
        return _repair_json(value, lambda slots: _select_valid(Details, name, [slots]))
    candidates = [value]
    if isinstance(value, bytes):
        formats = (format_ for format_ in _SCALAR_FORMATS if struct.calcsize(format_) == len(value))
        candidates = [struct.unpack(format_, value)[0] for format_ in formats]
    if name == "birth_year":
        candidates = [year // 1 for year in candidates if isinstance(year, int | float)]
    return _select_valid(Details, name, candidates)


def repair_cues(text: Any) -> Any:
    """Return the valid JSON of an encounter's cues."""

    def repair(stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        names = [name for name in get_stored_keys(Cues) if name in stored]
        stored["time"] = _parse_time(stored.get("time"))
        return {name: _select_valid(Cues, name, [stored[name]]) for name in names}

    return _repair_json(text, repair)


def repair_setting(name: str, text: Any) -> Any:
    """Return the valid JSON of the setting `name`."""
    if name not in get_stored_keys(Settings):
        return text

    def repair(value: Any) -> Any:
        if name == "weights" and isinstance(value, dict):  # they may be booleans
            return {key: float(item) if item in (0, 1) else item for key, item in value.items()}
        return _select_valid(Settings, name, [value])

    return _repair_json(text, repair)


def drop_former_defaults(weights: Mapping[str, float]) -> dict[str, float]:
    """Return the default preset's stored `weights`, without those that the user did not change.

    `network tune --apply` stored every weight, which would keep the defaults of its release.
    """
    return {cue: weight for cue, weight in weights.items() if weight != _FORMER_DEFAULTS.get(cue)}


def repair_weights(text: Any) -> Any:
    """Return the JSON of the setting `weights` after `drop_former_defaults`."""
    return _repair_json(
        text,
        lambda weights: drop_former_defaults(weights) if isinstance(weights, dict) else weights,
    )


def _select_valid(cls: type, name: str, candidates: list[Any]) -> Any:
    """Return the first of `candidates` that the field `name` of `cls` accepts, else its default."""
    for candidate in candidates:
        with contextlib.suppress(InputError):
            return getattr(cls(**{name: candidate}), name)
    return getattr(cls(), name)


def _parse_time(value: Any) -> datetime | None:
    try:
        if isinstance(value, str):
            return datetime.fromisoformat(value)
        return datetime.fromtimestamp(value)
    except TypeError, ValueError, OverflowError, OSError:
        return None


def _repair_json(text: Any, repair: Callable[[Any], Any]) -> Any:
    try:
        value = json.loads(text)
    except TypeError, ValueError:
        return text
    return json.dumps(repair(value), default=datetime.isoformat)
