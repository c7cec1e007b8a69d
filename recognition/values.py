"""The boundary for values: each function converts a caller's value to a built-in type.

NumPy scalars and zero-dimensional arrays are unwrapped. Any value that cannot be converted without
a guess raises `InputError`, whose message names the parameter `name`. SQLite and JSON would
otherwise store such a value in a form that cannot be read back.
"""

import math
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

from recognition.errors import InputError

type Converter[Value] = Callable[[object, str], Value]  # of a value and its parameter's name

_MAX_INTEGER = 2**63 - 1  # SQLite's


def convert_fields(instance: object, converters: Mapping[str, Converter[Any]]) -> None:
    """Convert the fields of a frozen dataclass in place. Call it from `__post_init__`."""
    for name, convert in converters.items():
        object.__setattr__(instance, name, convert(getattr(instance, name), name))


def allow_none[Value](convert: Converter[Value]) -> Converter[Value | None]:
    """Return a converter that passes None through."""
    return lambda value, name: None if value is None else convert(value, name)


def to_float(
    value: object, name: str, low: float = -math.inf, high: float = math.inf, unit: str = ""
) -> float:
    """Return a finite number from `low` to `high`. A boolean is not a number."""
    if type(value) is float and low < value < high:  # the usual case, several times in each frame
        return value
    number = _unwrap(value)
    if isinstance(number, bool) or not isinstance(number, float | int | Real | Decimal):
        raise _create_error(value, name, "a number")
    try:
        result = float(number)
    except OverflowError, ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise _create_error(value, name, "a finite number")
    if not low <= result <= high:
        raise InputError(f"The {name} must be from {low:g} to {high:g}{unit}, not {result:g}.")
    return result


def to_probability(value: object, name: str) -> float:
    """Return a number from 0 to 1. False is 0, and True is 1."""
    number = _unwrap(value)
    return float(number) if isinstance(number, bool) else to_float(number, name, 0, 1)


def to_int(value: object, name: str, low: int = 0, high: int = _MAX_INTEGER // 2) -> int:
    """Return a whole number from `low` to `high`."""
    number = to_float(value, name, low, high)
    if not number.is_integer():
        raise _create_error(value, name, "a whole number")
    return int(number)


def to_bool(value: object, name: str) -> bool:
    """Return a boolean, which may be given as 0 or 1."""
    flag = _unwrap(value)
    if not (isinstance(flag, int | float) and flag in (0, 1)):
        raise _create_error(value, name, "True or False")
    return bool(flag)


def to_str(value: object, name: str) -> str:
    """Return a string."""
    text = _unwrap(value)
    if not isinstance(text, str):
        raise _create_error(value, name, "a string")
    return str(text)


def to_choice[Choice: str](value: object, name: str, choices: Iterable[Choice]) -> Choice:
    """Return the one of `choices` that equals `value`."""
    text = _unwrap(value)
    for choice in choices:
        if isinstance(text, str) and text == choice:
            return choice
    raise InputError(f"There is no {name} {reprlib.repr(text)}. Choose from {', '.join(choices)}.")


def to_datetime(value: object, name: str) -> datetime:
    """Return a date with a time of day."""
    time = _unwrap(value)
    if not isinstance(time, datetime):
        raise _create_error(value, name, "a datetime")
    return datetime.combine(time.date(), time.timetz())  # a subclass may serialize differently


def to_path(value: object, name: str) -> Path:
    """Return a path, which may be given as a string."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        raise _create_error(value, name, "a path")
    return Path(os.fsdecode(value))


def to_tuple[Item](value: object, name: str, convert_item: Converter[Item]) -> tuple[Item, ...]:
    """Return the converted items of a collection or an iterator."""
    items = _unwrap(value)
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise _create_error(value, name, "a list")
    return tuple(convert_item(item, f"item of {name}") for item in items)


def to_dict[Item](value: object, name: str, convert_item: Converter[Item]) -> dict[str, Item]:
    """Return a copy of a mapping with string keys, with its values converted."""
    if not isinstance(value, Mapping):
        raise _create_error(value, name, "a mapping")
    return {
        to_str(key, f"key of {name}"): convert_item(item, f"{name}[{key!r}]")
        for key, item in value.items()
    }


def _unwrap(value: Any) -> object:
    """Return the Python scalar in a NumPy scalar or a zero-dimensional array or tensor."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _create_error(value: object, name: str, expected: str) -> InputError:
    return InputError(f"The {name} must be {expected}, not {reprlib.repr(value)}.")
