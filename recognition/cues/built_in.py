"""The built-in cues. Gender, age, height and time have the states of Irfan et al. (2021)."""

from collections.abc import Iterable, Mapping
from statistics import NormalDist
from typing import Any

from recognition.cues.kinds import (
    MAX_CONFIDENCE,
    CategoricalCue,
    Cue,
    Gaussian,
    GaussianCue,
    Likelihood,
    NumberInput,
    SoftCue,
)
from recognition.people import GENDERS, SLOTS_PER_WEEK, Cues, Details, compute_week_slot

_MIN_CONFIDENCE = 0.01  # below it, an estimate counts as not measured


class GenderCue(CategoricalCue):
    """Its value is the probability of "female"."""

    def compute_likelihood(self, value: Any, cues: Cues) -> Likelihood:
        return value, 1 - value

    def list_declared(self, details: Details, first_cues: Cues, year: int) -> list[Likelihood]:
        female = MAX_CONFIDENCE if details.gender == "female" else 1 - MAX_CONFIDENCE
        return [(female, 1 - female)] if details.gender else []

    def format_value(self, value: Any) -> str:
        return "est. female" if value >= 0.5 else "est. male"


class AgeCue(GaussianCue):
    """`sigma` is that of a declared age. An estimate's follows from `Cues.age_confidence`."""

    def compute_likelihood(self, value: Any, cues: Cues) -> Likelihood | None:
        if cues.age_confidence < _MIN_CONFIDENCE:
            return None
        return Gaussian(value, compute_sigma(cues.age_confidence))

    def list_declared(self, details: Details, first_cues: Cues, year: int) -> list[Likelihood]:
        if details.birth_year is None:
            return []
        return [Gaussian(year - details.birth_year, self.sigma)]

    def compute_drift(self, cues: Cues, year: int) -> float:
        return year - cues.time.year if cues.time else 0.0

    def format_value(self, value: Any) -> str:
        return f"est. {super().format_value(value)}"


class HeightCue(GaussianCue):
    """`Cues.height_confidence` can only switch it off."""

    def compute_likelihood(self, value: Any, cues: Cues) -> Likelihood | None:
        return Gaussian(value, self.sigma) if cues.height_confidence >= _MIN_CONFIDENCE else None

    def list_declared(self, details: Details, first_cues: Cues, year: int) -> list[Likelihood]:
        return [Gaussian(details.height, self.sigma)] if details.height else []

    def format_value(self, value: Any) -> str:
        return f"est. {super().format_value(value)}"


class TimeCue(GaussianCue):
    """Its value is a `datetime`, and its states are the half hours of the week."""

    is_periodic = True

    @property
    def axis_labels(self) -> tuple[str, str]:
        return "Mon", "Sun"

    def compute_likelihood(self, value: Any, cues: Cues) -> Likelihood:
        return Gaussian(compute_week_slot(value), self.sigma)

    def list_declared(self, details: Details, first_cues: Cues, year: int) -> list[Likelihood]:
        """Without usual times, the time of the enrollment counts."""
        slots = details.usual_slots or (
            [compute_week_slot(first_cues.time)] if first_cues.time else []
        )
        return [Gaussian(slot, self.sigma) for slot in slots]

    def format_value(self, value: Any) -> str:
        return f"{value:%a %H:%M}"


def compute_sigma(confidence: float) -> float:
    """Return the standard deviation at which an error is under half a unit with `confidence`."""
    return 0.5 / NormalDist().inv_cdf((1 + min(confidence, MAX_CONFIDENCE)) / 2)


_DETAIL_COUNT = 4.0  # a declared detail outweighs the first estimates
_FROM_FACE = "An estimate from the face, against what was declared or seen before."

# The weights have the highest likelihood on the long-term stream's training phase, but for one
# constraint: a look-alike shares gender and age, which are read from the same pixels as the face,
# so together they may add only about 0.3 to a look-alike's log-odds.
BUILT_IN_CUES: tuple[Cue, ...] = (
    Cue(
        "face",
        description="The face score from the graph, times the weight of the face cue.",
        number_input=NumberInput(-30, 30, 0, " log-odds"),
    ),
    Cue(
        "voice",
        description="How much likelier the speech just heard is for this person than for a "
        "stranger.",
    ),
    GenderCue(
        "gender",
        GENDERS,
        field="female",
        weight=0.5,
        outlier_fraction=0.5,
        declared_count=_DETAIL_COUNT,
        is_from_face=True,
        description=_FROM_FACE,
        number_input=NumberInput(0, 100, 50, "% female", scale=100),
    ),
    AgeCue(
        "age",
        field="age",
        low=0,
        high=75,
        sigma=compute_sigma(MAX_CONFIDENCE),
        unit="years",
        weight=0.5,
        outlier_fraction=0.5,
        declared_count=_DETAIL_COUNT,
        is_from_face=True,
        description=_FROM_FACE,
        number_input=NumberInput(0, 100, 30, " years"),
    ),
    HeightCue(
        "height",
        field="height",
        low=50,
        high=240,
        sigma=6.3,  # the error of the paper's height estimates
        unit="cm",
        outlier_fraction=0.05,
        declared_count=_DETAIL_COUNT,
        description="An estimate from where the head is in the picture, once the camera is "
        "calibrated.",
        number_input=NumberInput(50, 250, 170, " cm"),
    ),
    TimeCue(
        "time",
        field="time",
        low=0,
        high=SLOTS_PER_WEEK - 1,
        sigma=2.0,  # people keep their times to about an hour
        unknown_count=2.0,  # a few encounters show only some of a person's hours
        outlier_fraction=0.1,
        description="The time of the week, against when this person has been met.",
    ),
)
CUE_NAMES = tuple(cue.name for cue in BUILT_IN_CUES)


def format_cues(cues: Cues, declarations: Iterable[Cue] = BUILT_IN_CUES) -> dict[str, str]:
    """Return the text of each value in `cues`, by the cue's name.

    A custom value that `declarations` do not allow is shown with its name.
    """
    values = ((cue, cue.get_value(cues)) for cue in declarations if isinstance(cue, SoftCue))
    texts = {cue.name: cue.format_value(value) for cue, value in values if value is not None}
    for name, value in cues.custom.items():
        if isinstance(value, Mapping):
            value = max(value, key=value.__getitem__, default="")
        texts.setdefault(
            name, f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
        )
    return texts
