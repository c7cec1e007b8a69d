"""The window's stored preferences, such as the layout, the theme and the last camera."""

import contextlib
import json
from enum import StrEnum
from pathlib import Path
from typing import Any

from recognition import InputError
from recognition.media import write_file


class Preferences:
    """A key-value store in `window.json`.

    The values are cheap to lose, so a corrupt or read-only file raises no error.
    """

    def __init__(self, data_directory: Path | None) -> None:
        """Load the file in `data_directory`. With None, the values stay in memory."""
        self._path = data_directory / "window.json" if data_directory else None
        self._values: dict[str, Any] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            self._values = dict(json.loads(self._path.read_bytes())) if self._path else {}

    def get[Value: (str, bool)](self, key: str, default: Value) -> Value:
        """Return the value of `key`, or `default` if it is missing or of another type."""
        value = self._values.get(key)
        return value if isinstance(value, type(default)) else default

    def get_enum[Member: StrEnum](self, key: str, default: Member) -> Member:
        """Return the enum member stored under `key`, or `default` if it is missing or invalid."""
        value = self._values.get(key)
        return next((member for member in type(default) if member == value), default)

    def set(self, **values: str | bool) -> None:
        """Update `values`, and write the file."""
        self._values |= values
        if self._path:
            with contextlib.suppress(OSError, InputError):
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_file(self._path, json.dumps(self._values, indent=1).encode())
