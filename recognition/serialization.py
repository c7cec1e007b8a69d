"""The keys under which dataclass fields are stored, pinned so that a rename changes no file.

msgspec ignores a stored key that it does not know, so a renamed field would otherwise lose its
stored value without an error.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from typing import Any

import msgspec

_KEYS: dict[type, dict[str, str]] = {}  # by class: the stored key of each field name


def stored_keys[Class: type](*keys: str, **renamed_fields: str) -> Callable[[Class], Class]:
    """Declare which fields of a dataclass are stored, and under which keys.

    Each of `keys` belongs to the field of the same name. After renaming a field, pass
    `new_field_name="stored_key"` instead. A field that is not listed is not stored.
    Raises `TypeError` if a listed field does not exist.
    """

    def register(cls: Class) -> Class:
        key_by_field = {key: key for key in keys} | renamed_fields
        if missing := key_by_field.keys() - {field.name for field in fields(cls)}:
            raise TypeError(f"{cls.__name__} has no field for the stored keys {sorted(missing)}")
        _KEYS[cls] = key_by_field
        return cls

    return register


def get_stored_keys(cls: type) -> Mapping[str, str]:
    """Return the stored key of each stored field of `cls`, by field name."""
    return _KEYS[cls]


def to_stored(value: object) -> dict[str, Any]:
    """Return the stored fields of `value` by key. Nested stored dataclasses become dicts too."""
    items = ((key, getattr(value, name)) for name, key in _KEYS[type(value)].items())
    return {key: to_stored(item) if type(item) in _KEYS else item for key, item in items}


def from_stored[Value](cls: type[Value], data: object, **unstored_fields: object) -> Value:
    """Build a `cls` from the output of `to_stored`, as JSON returns it, and `unstored_fields`.

    Raises `ValueError` if `data` is no dict, lacks a required key, or holds a value of a wrong
    type.
    """
    values: Any = _rename_keys(cls, data)
    try:
        return msgspec.convert(values | unstored_fields if unstored_fields else values, cls)
    except msgspec.ValidationError as error:
        raise error.__cause__ or error from None  # msgspec wraps a bug in `__post_init__` too


def _rename_keys(cls: Any, data: object) -> object:
    if cls not in _KEYS or not isinstance(data, Mapping):
        return data
    return {
        name: _rename_keys(field_type, data[key]) if field_type else data[key]
        for name, key, field_type in _list_stored_fields(cls)
        if key in data
    }


@cache
def _list_stored_fields(cls: Any) -> list[tuple[str, str, object]]:
    """Return each stored field's name and key, and its type if that is a stored dataclass."""
    types = {field.name: field.type for field in fields(cls) if field.type in _KEYS}
    return [(name, key, types.get(name)) for name, key in _KEYS[cls].items()]
