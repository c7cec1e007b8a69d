"""A host program's own cues: their stored form, and the validation of their values."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from recognition.cues.built_in import CUE_NAMES
from recognition.cues.kinds import CategoricalCue, Cue, GaussianCue, SoftCue, is_bif_identifier
from recognition.errors import InputError
from recognition.people import Cues
from recognition.serialization import from_stored, to_stored

type CustomCue = CategoricalCue | GaussianCue

_CLASS_BY_KIND: dict[str, type[CustomCue]] = {
    "categorical": CategoricalCue,
    "gaussian": GaussianCue,
}
_KIND_BY_CLASS = {cls: kind for kind, cls in _CLASS_BY_KIND.items()}
_MAX_NAME_LENGTH = 40
_RESERVED_NAMES = frozenset({*CUE_NAMES, "prior", "identity", "female"})  # keys of JSON and BIF


def serialize_cue(cue: CustomCue) -> dict[str, Any]:
    """Return the declaration of `cue` as JSON values, without its name.

    Raises `InputError` for any other class, including a subclass, whose code cannot be stored.
    """
    if type(cue) not in _KIND_BY_CLASS:
        raise InputError(f"A custom cue is a CategoricalCue or a GaussianCue, not {cue!r}.")
    _validate_name(cue.name)
    stored = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in to_stored(cue).items()
    }
    return {"kind": _KIND_BY_CLASS[type(cue)], **stored}


def deserialize_cue(name: str, declaration: Mapping[str, Any]) -> CustomCue:
    """Return the cue that `serialize_cue` stored. Raises `InputError` if it is invalid."""
    _validate_name(name)
    try:
        return from_stored(_CLASS_BY_KIND[declaration["kind"]], declaration, name=name)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The declaration of the cue {name} is invalid: {error}.") from error


def validate_cues(cues: Cues, declarations: Iterable[Cue]) -> Cues:
    """Return `cues` with its custom values converted to JSON values, and without None.

    Raises `InputError` for a value that none of `declarations` allows.
    """
    if not cues.custom:
        return cues
    cue_by_name = {
        cue.name: cue for cue in declarations if isinstance(cue, SoftCue) and not cue.field
    }
    values = {}
    for name, value in cues.custom.items():
        if name not in cue_by_name:
            raise InputError(f"There is no custom cue {name!r}. Declare it with add_cue first.")
        if value is not None:
            values[name] = cue_by_name[name].parse_value(value)
    return replace(cues, custom=values)


def _validate_name(name: str) -> None:
    is_identifier = isinstance(name, str) and is_bif_identifier(name)
    if not is_identifier or len(name) > _MAX_NAME_LENGTH or name in _RESERVED_NAMES:
        raise InputError(
            f"A cue cannot be called {name!r}. Use up to {_MAX_NAME_LENGTH} ASCII letters, digits "
            "and underscores, starting with a letter, and no built-in name or keyword of BIF."
        )
