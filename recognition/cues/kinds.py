"""The kinds of cue, from which the built-in and the custom ones are declared."""

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple

from recognition.errors import InputError
from recognition.people import Cues, Details
from recognition.serialization import stored_keys

MAX_CONFIDENCE = 0.99  # that of a declared value; certainty would have no spread
_MAX_STATE_COUNT = 2001  # a table has this many numbers for each person
_BIF_KEYWORDS = (
    "network",
    "variable",
    "type",
    "discrete",
    "probability",
    "property",
    "table",
    "default",
)
_SUM_TOLERANCE = 0.05  # allows rounded probabilities


class Gaussian(NamedTuple):
    """A likelihood over numeric states, in the cue's unit."""

    mean: float
    sigma: float


type Likelihood = Gaussian | tuple[float, ...]  # or else a probability for each state


class NumberInput(NamedTuple):
    """The spin box in which What if overrides a cue's value."""

    minimum: float
    maximum: float
    initial: float
    suffix: str
    scale: float = 1.0  # displayed units in one unit of the value
    decimals: int = 0


@dataclass(frozen=True)
class Cue:
    """A child node of identity. Face and voice are plain cues: their evidence is scores."""

    name: str
    _: KW_ONLY
    weight: float = 1.0  # the default exponent of its evidence
    description: str = ""  # for tooltips
    number_input: NumberInput | None = None


@dataclass(frozen=True, kw_only=True)
class SoftCue(Cue):
    """A cue with a value in `Cues`, whose distribution is learned for each person."""

    field: str | None = None  # of `Cues`; None for a value in `Cues.custom`
    # How often a person shows a value unlike their earlier ones. A mismatch multiplies their odds
    # by no less than this, so no cue vetoes.
    outlier_fraction: float = 0.03
    unknown_count: float = 0.0  # pseudo-encounters of the unknown row, which raise it at first
    declared_count: float = 1.0  # pseudo-encounters of the declared value
    is_from_face: bool = False  # then `Settings.estimate_traits` switches it off

    is_periodic: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not _is_between(self.outlier_fraction, 1e-3, 1):
            raise InputError(f"The outlier_fraction of {self.name} must be from 0.001 to 1.")

    @property
    def state_values(self) -> range:
        """The number that stands for each state."""
        raise NotImplementedError

    @property
    def axis_labels(self) -> tuple[str, str]:
        """The labels of the first and the last state."""
        raise NotImplementedError

    def get_value(self, cues: Cues) -> Any:
        """Return this cue's value in `cues`, or None if it was not measured.

        A stored or recorded value that the present declaration does not allow counts as unmeasured.
        """
        if self.field:
            return getattr(cues, self.field)
        try:
            return self.parse_value(cues.custom[self.name])
        except KeyError, InputError:
            return None

    @property
    def state_labels(self) -> Sequence[str]:
        """The names of the states in the BIF export, which allows no minus sign."""
        return [str(value).replace("-", "minus") for value in self.state_values]

    def parse_value(self, value: Any) -> Any:
        """Return a custom `value` as JSON values. Raises `InputError` if it is not allowed."""
        raise NotImplementedError

    def replace_value(self, cues: Cues, value: Any) -> Cues:
        """Return `cues` with `value` for this cue."""
        if self.field:
            return replace(cues, **{self.field: value})
        return replace(cues, custom={**cues.custom, self.name: value})

    def compute_likelihood(self, value: Any, cues: Cues) -> Likelihood | None:
        """Return the likelihood of `value`, or None if `cues` mark it as unreliable."""
        raise NotImplementedError

    def list_declared(self, details: Details, first_cues: Cues, year: int) -> list[Likelihood]:
        """Return what `details` declare as of `year`. `first_cues` are those of the enrollment.

        A custom cue has no detail, so its value at the enrollment counts as declared.
        """
        value = self.get_value(first_cues)
        likelihood = None if value is None else self.compute_likelihood(value, first_cues)
        return [likelihood] if likelihood else []

    def compute_drift(self, cues: Cues, year: int) -> float:
        """Return by how many states the value in `cues` has moved on by `year`."""
        return 0.0

    def format_value(self, value: Any) -> str:
        """Return `value` as a panel shows it."""
        raise NotImplementedError


@stored_keys("states", "weight", "description", "outlier_fraction")
@dataclass(frozen=True)
class CategoricalCue(SoftCue):
    """A cue whose value is one of `states`, or their probabilities as a mapping or a sequence."""

    states: Sequence[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        states = () if isinstance(self.states, str) else tuple(self.states)
        are_labels = all(isinstance(state, str) and state.isprintable() for state in states)
        if not (are_labels and 2 <= len(set(states)) == len(states) <= _MAX_STATE_COUNT):
            raise InputError(
                f"The cue {self.name} needs a list of 2 to {_MAX_STATE_COUNT} different strings "
                f"as its states, not {self.states!r}."
            )
        object.__setattr__(self, "states", tuple(map(str, states)))  # so that it can be hashed

    @property
    def state_values(self) -> range:
        return range(len(self.states))

    @property
    def axis_labels(self) -> tuple[str, str]:
        return self.states[0], self.states[-1]

    @property
    def state_labels(self) -> Sequence[str]:
        """A custom cue's own states if BIF allows them all, and otherwise their indices."""
        are_allowed = not self.field and all(map(is_bif_identifier, self.states))
        return self.states if are_allowed else super().state_labels

    def parse_value(self, value: Any) -> str | dict[str, float]:
        """The states that a mapping omits share the remaining probability."""
        if isinstance(value, str) and value in self.states:
            return str(value)
        given = {}
        if isinstance(value, Mapping):
            given = dict(value)
        else:
            with contextlib.suppress(TypeError, ValueError):  # no sequence, or of another length
                given = dict(zip(self.states, value, strict=True))
        are_valid = all(key in self.states and _is_between(given[key], 0, 1) for key in given)
        if given and are_valid:
            omitted_count = max(len(self.states) - len(given), 1)
            remainder = max(1 - sum(given.values()), 0) / omitted_count
            probabilities = {state: float(given.get(state, remainder)) for state in self.states}
            if abs(sum(probabilities.values()) - 1) <= _SUM_TOLERANCE:
                return probabilities
        raise InputError(
            f"The {self.name} must be one of {', '.join(self.states)}, or probabilities for them "
            f"that sum to 1, not {value!r}."
        )

    def compute_likelihood(self, value: Any, cues: Cues) -> Likelihood | None:
        if isinstance(value, Mapping):
            return tuple(value[state] for state in self.states)
        remainder = (1 - MAX_CONFIDENCE) / (len(self.states) - 1)
        return tuple(MAX_CONFIDENCE if state == value else remainder for state in self.states)

    def format_value(self, value: Any) -> str:
        return max(value, key=value.__getitem__) if isinstance(value, Mapping) else str(value)


@stored_keys("low", "high", "sigma", "unit", "weight", "description", "outlier_fraction")
@dataclass(frozen=True, kw_only=True)
class GaussianCue(SoftCue):
    """A numeric cue from `low` to `high`, whose measurements have the standard error `sigma`."""

    low: float
    high: float
    sigma: float
    unit: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        numbers = {"low": self.low, "high": self.high, "sigma": self.sigma}
        are_finite = all(_is_between(number, -1e9, 1e9) for number in numbers.values())
        if not (are_finite and 1e-9 <= self.sigma <= self.high - self.low):
            raise InputError(f"The cue {self.name} needs numbers with 0 < sigma ≤ high − low.")
        for name, number in numbers.items():
            object.__setattr__(self, name, float(number))
        if len(self.state_values) > _MAX_STATE_COUNT:
            raise InputError(
                f"The cue {self.name} would have more than {_MAX_STATE_COUNT} states. "
                "Give it a narrower range, or a larger sigma."
            )
        if self.number_input is None:
            number_input = NumberInput(
                minimum=self.low,
                maximum=self.high,
                initial=(self.low + self.high) / 2,
                suffix=f" {self.unit}".rstrip(),
                decimals=self._decimals,
            )
            object.__setattr__(self, "number_input", number_input)

    @property
    def step(self) -> float:
        """The interval between states: 1 for a built-in cue, else a power of ten up to `sigma`."""
        return 1.0 if self.field else 10.0 ** math.floor(math.log10(self.sigma))

    @property
    def state_values(self) -> range:
        """The states, as multiples of `step`."""
        return range(round(self.low / self.step), round(self.high / self.step) + 1)

    @property
    def axis_labels(self) -> tuple[str, str]:
        return f"{self.low:g}", f"{self.high:g} {self.unit}".rstrip()

    @property
    def _decimals(self) -> int:
        return max(-round(math.log10(self.step)), 0)

    def parse_value(self, value: Any) -> float:
        if not _is_between(value, self.low, self.high):
            raise InputError(
                f"The {self.name} must be a number from {self.low:g} to {self.high:g}, "
                f"not {value!r}."
            )
        return float(value)

    def compute_likelihood(self, value: Any, cues: Cues) -> Likelihood | None:
        return Gaussian(value / self.step, self.sigma / self.step)

    def format_value(self, value: Any) -> str:
        return f"{value:.{self._decimals}f} {self.unit}".rstrip()


def is_bif_identifier(text: str) -> bool:
    """Return whether `text` can name a node or a state in a BIF file."""
    return bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text)) and text not in _BIF_KEYWORDS


def _is_between(value: Any, low: float, high: float) -> bool:
    """Return whether `value` is a Python or NumPy number from `low` to `high`. NaN is not."""
    return isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high
