"""The user's recognition settings, which are stored in the gallery."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

from recognition.custom_cues import CustomCue, deserialize_cue, serialize_cue
from recognition.errors import InputError
from recognition.fusion.parameters import PRESETS, Parameters
from recognition.serialization import stored_keys
from recognition.tunables import apply_tuning
from recognition.values import (
    Converter,
    allow_none,
    convert_fields,
    to_bool,
    to_choice,
    to_dict,
    to_float,
    to_str,
)

DETECTOR_NAMES = ("mediapipe", "viola-jones")
PRESET_FIELDS = ("preset", "weights", "threshold", "online_learning", "tuning")  # valid as a set
_HEIGHT_CALIBRATION_KEYS = ("base", "tilt", "aspect")  # `HeightCalibration` would import NumPy


def _to_height_calibration(value: object, name: str) -> dict[str, float]:
    calibration = to_dict(value, name, to_float)
    if calibration.keys() != set(_HEIGHT_CALIBRATION_KEYS):
        raise InputError(f"The {name} must have the keys {', '.join(_HEIGHT_CALIBRATION_KEYS)}.")
    return calibration


_CONVERTERS: dict[str, Converter[object]] = {
    "detector": partial(to_choice, choices=DETECTOR_NAMES),
    "pack": allow_none(to_str),
    "preset": partial(to_choice, choices=PRESETS),
    "weights": partial(to_dict, convert_item=to_float),
    "threshold": allow_none(to_float),
    "online_learning": allow_none(to_bool),
    "tuning": partial(to_dict, convert_item=to_float),
    "online_graph": to_bool,
    "estimate_traits": to_bool,
    "log_visits": to_bool,
    "height_calibration": allow_none(_to_height_calibration),
    "custom_cues": partial(
        to_dict, convert_item=partial(to_dict, convert_item=lambda item, _: item)
    ),
}


@stored_keys(
    "detector",
    "pack",
    "preset",
    "weights",
    "threshold",
    "online_learning",
    "online_graph",
    "estimate_traits",
    "height_calibration",
    "custom_cues",
    "log_visits",
    "tuning",
)
@dataclass(frozen=True, slots=True)
class Settings:
    """Each field can be passed to `Recognizer` for one instance, or stored with `configure`.

    An invalid value raises `InputError`.
    """

    detector: str = "mediapipe"
    pack: str | None = None  # a file in the data directory's `packs`; None: the built-in PCANet
    preset: str = "default"
    weights: Mapping[str, float] = field(default_factory=dict)  # overrides of the preset's weights
    threshold: float | None = None  # None: the preset's value
    online_learning: bool | None = None  # of the likelihoods; None: the preset's value
    online_graph: bool = True
    estimate_traits: bool = True  # gender and age
    height_calibration: Mapping[str, float] | None = None
    # By name, in the form of `serialize_cue`.
    custom_cues: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    log_visits: bool = False
    tuning: Mapping[str, float] = field(default_factory=dict)  # other tunable parameters, by name

    def __post_init__(self) -> None:
        convert_fields(self, _CONVERTERS)
        self.get_parameters()  # validates `custom_cues`, `weights`, `threshold` and `tuning`

    def get_default_parameters(self, preset: Parameters | None = None) -> Parameters:
        """Return `preset`, by default the one that `self.preset` names, with the custom cues."""
        parameters = preset or PRESETS[self.preset]
        for name, declaration in self.custom_cues.items():
            parameters = parameters.with_cue(deserialize_cue(name, declaration))
        return parameters

    def get_parameters(self, preset: Parameters | None = None) -> Parameters:
        """Return `get_default_parameters(preset)`, with the overrides in these settings."""
        preset = self.get_default_parameters(preset)
        weights = {**preset.weights, **self.weights}
        if not self.estimate_traits:
            weights |= {cue.name: 0.0 for cue in preset.soft_cues if cue.is_from_face}
        return replace(
            apply_tuning(preset, self.tuning, is_network=True),
            weights=weights,
            threshold=preset.threshold if self.threshold is None else self.threshold,
            online=preset.online if self.online_learning is None else self.online_learning,
        )

    @property
    def warning(self) -> str | None:
        """The warning to show with results if the preset has no minimum face score, else None."""
        if math.isfinite(PRESETS[self.preset].face_floor):
            return None
        return f"The preset {self.preset} names strangers."

    def find_differences(self, other: Settings) -> dict[str, Any]:
        """Return the values of the fields that differ from `other`, by field name."""
        return {key: value for key, value in asdict(self).items() if value != getattr(other, key)}

    def with_cue(self, cue: CustomCue) -> Self:
        """Return a copy that declares `cue`. Raises `InputError` if it cannot be stored."""
        declaration = serialize_cue(cue)
        return replace(self, custom_cues={**self.custom_cues, cue.name: declaration})

    def without_cue(self, name: str) -> Self:
        """Return a copy without the custom cue `name`. Raises `InputError` if there is none."""
        if name not in self.custom_cues:
            raise InputError(f"There is no custom cue {name!r}.")
        return replace(
            self,
            custom_cues={key: value for key, value in self.custom_cues.items() if key != name},
            weights={key: weight for key, weight in self.weights.items() if key != name},
        )

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied. A new `preset` resets the other `PRESET_FIELDS`.

        Raises `InputError` for an unknown field name.
        """
        if unknown_names := set(changes) - {setting.name for setting in fields(self)}:
            raise InputError(f"There is no setting {min(unknown_names)!r}.")
        if "preset" in changes:
            changes = {key: getattr(Settings(), key) for key in PRESET_FIELDS} | changes
        return replace(self, **changes)
