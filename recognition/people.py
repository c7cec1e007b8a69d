"""People, their declared details and their observed cues, as values that import without NumPy."""

import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from enum import StrEnum
from functools import partial
from typing import Literal

import msgspec

from recognition.errors import InputError
from recognition.serialization import from_stored, stored_keys, to_stored
from recognition.values import (
    Converter,
    allow_none,
    convert_fields,
    to_choice,
    to_datetime,
    to_dict,
    to_float,
    to_int,
    to_probability,
    to_str,
    to_tuple,
)

type Gender = Literal["female", "male"]
GENDERS: tuple[Gender, Gender] = ("female", "male")
SLOTS_PER_WEEK = 336
MAX_NAME_LENGTH = 200

_to_age = partial(to_float, low=0, high=130, unit=" years")
_to_height = partial(to_float, low=50, high=250, unit=" cm")
_CUE_CONVERTERS: dict[str, Converter[object]] = {
    "female": allow_none(to_probability),
    "age": allow_none(_to_age),
    "age_confidence": to_probability,
    "height": allow_none(_to_height),
    "height_confidence": to_probability,
    "time": allow_none(to_datetime),
    # The cues' declarations convert these values, in `validate_cues`.
    "custom": partial(to_dict, convert_item=lambda value, _: value),
}
_DETAIL_CONVERTERS: dict[str, Converter[object]] = {
    "gender": allow_none(partial(to_choice, choices=GENDERS)),
    "birth_year": allow_none(partial(to_int, low=1800, high=2999)),
    "height": allow_none(_to_height),
    "usual_slots": partial(to_tuple, convert_item=partial(to_int, high=SLOTS_PER_WEEK - 1)),
}


@stored_keys("female", "age", "age_confidence", "height", "height_confidence", "time", "custom")
@dataclass(frozen=True, slots=True)
class Cues:
    """Soft biometrics of one face, from the estimators or from the caller's sensors.

    A cue that is None was not measured, and is ignored. An invalid value raises `InputError`.
    """

    female: float | None = None  # probability
    age: float | None = None  # years
    age_confidence: float = 0.05  # P(correct to the year); 0.05 is a sigma of 8 years
    height: float | None = None  # centimeters
    height_confidence: float = 1.0  # below 0.01 disables the cue
    time: datetime | None = None  # local time
    # By name, the values of declared cues that have no field above.
    custom: Mapping[str, str | float | Mapping[str, float]] = field(
        default_factory=dict, hash=False
    )

    def __post_init__(self) -> None:
        convert_fields(self, _CUE_CONVERTERS)

    def get_measured_values(self) -> dict[str, object]:
        """Return the measured values as JSON values, by field name or custom cue name."""
        time = self.time.isoformat(timespec="seconds") if self.time else None
        values = {"female": self.female, "age": self.age, "height": self.height, "time": time}
        return {
            key: value for key, value in (values | dict(self.custom)).items() if value is not None
        }

    def to_json(self) -> str:
        """Serialize the cues as the gallery and its exports store them."""
        return json.dumps(to_stored(self), default=datetime.isoformat)

    @staticmethod
    def from_json(text: str) -> Cues:
        """Parse the output of `to_json`. Raises `ValueError` for any other `text`."""
        return from_stored(Cues, msgspec.json.decode(text))

    def merge_with_defaults(self, defaults: Cues) -> Cues:
        """Return these cues, with the unmeasured ones taken from `defaults`."""
        if self is defaults or NO_CUES in (self, defaults):
            return defaults if self == NO_CUES else self
        age_source = defaults if self.age is None else self
        height_source = defaults if self.height is None else self
        return Cues(
            female=defaults.female if self.female is None else self.female,
            age=age_source.age,
            age_confidence=age_source.age_confidence,
            height=height_source.height,
            height_confidence=height_source.height_confidence,
            time=self.time or defaults.time,
            custom={**defaults.custom, **self.custom},
        )


@stored_keys("gender", "birth_year", "height", "usual_slots")
@dataclass(frozen=True, slots=True)
class Details:
    """What a person declared about themselves. Every field is optional."""

    gender: Gender | None = None
    birth_year: int | None = None  # not the age, which would become outdated
    height: float | None = None  # centimeters
    usual_slots: tuple[int, ...] = ()  # when they are expected; see `compute_week_slot`

    def __post_init__(self) -> None:
        convert_fields(self, _DETAIL_CONVERTERS)

    def merge_with_defaults(self, defaults: Details) -> Details:
        """Return these details, with the missing ones taken from `defaults`."""
        names = [declaration.name for declaration in fields(self)]
        return Details(**{name: getattr(self, name) or getattr(defaults, name) for name in names})


def compute_birth_year(age: float, today: datetime) -> int:
    """Return the birth year for `age` in years. Raises `InputError` if `age` is out of range."""
    return today.year - round(_to_age(age, "age"))


def compute_week_slot(time: datetime) -> int:
    """Return the index of the half hour of the week, which is 0 at 00:00 on Monday."""
    return 48 * time.weekday() + 2 * time.hour + time.minute // 30


NO_CUES = Cues()


class SampleKind(StrEnum):
    """The origin of a face sample. The values are stored in galleries and exports."""

    ENROLLED = "enrolled"
    LEARNED = "learnt"  # from a confirmation
    REJECTED = "rejected"  # a face that is not this person's


@dataclass(frozen=True, slots=True)
class Sample:
    """The metadata of one stored face. Its image remains in the store."""

    id: int
    kind: SampleKind
    yaw: float
    pitch: float
    created: datetime


@dataclass(frozen=True, slots=True)
class VoiceSample:
    """The metadata of one stored utterance. The store keeps its features, but no audio."""

    id: int
    seconds: float  # of speech
    created: datetime


@dataclass(frozen=True, slots=True)
class Encounter:
    """An observation whose identity the user labeled, by an enrollment or a confirmation."""

    cues: Cues
    face_scores: Mapping[str, float]  # by person id, from before the face was stored
    created: datetime
    order: int = 0  # among all the gallery's encounters


@dataclass(frozen=True, slots=True)
class Person:
    """An enrolled person, with all their stored data except images and speech features."""

    id: str
    name: str
    details: Details
    samples: tuple[Sample, ...] = ()
    encounters: tuple[Encounter, ...] = ()
    revision: str = ""  # changes with every edit of this person
    voices: tuple[VoiceSample, ...] = ()

    @property
    def face_samples(self) -> tuple[Sample, ...]:
        """The samples of this person's face, which excludes rejected ones."""
        return tuple(sample for sample in self.samples if sample.kind != SampleKind.REJECTED)


def fold_case(name: str) -> str:
    """Return the key of `name` for Unicode's canonical caseless matching."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())


def clean_name(name: str) -> str:
    """Normalize the whitespace and the Unicode composition of `name`, and nothing else.

    Raises `InputError` if it is blank, unprintable or longer than `MAX_NAME_LENGTH`.
    """
    name = unicodedata.normalize("NFC", " ".join(to_str(name, "name").split()))
    categories = {unicodedata.category(character) for character in name}
    if categories <= {"Cf", "Zs"}:
        raise InputError("The name is blank. Type a name.")
    if categories & {"Cc", "Cs"}:
        raise InputError("The name holds characters that cannot be shown. Type it again.")
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"The name is longer than {MAX_NAME_LENGTH} characters. Shorten it.")
    return name
