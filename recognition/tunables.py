"""The tunable parameters, each declared once.

What if, the sweep, `evaluate recording`, the CSV and the stored settings all read `list_tunables`.
They are plain data, so that the command line can list them without loading NumPy.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from functools import reduce
from numbers import Real
from typing import Any

from recognition.cues.built_in import BUILT_IN_CUES
from recognition.cues.kinds import Cue
from recognition.errors import InputError
from recognition.fusion.parameters import MAX_WEIGHT

type TunableValues = Mapping[str, float]  # by `Tunable.name`; a switch is 0 or 1

_MIN_PROBABILITY = 0.001  # where a logit scale ends


class Stage(StrEnum):
    """The stage of the pipeline that a parameter acts on. The values are titles."""

    FACE = "Face"  # changes the image, so it is never stored
    GRAPH = "Graph"
    NETWORK = "Network"
    NAMING = "Naming"


class Scale(Enum):
    """How a slider and a sweep space a parameter's values."""

    LINEAR = auto()
    LOG = auto()
    LOGIT = auto()

    def transform(self, value: float) -> float:
        """Return `value` on the axis along which values are evenly spaced."""
        if self is Scale.LOGIT:
            value = min(max(value, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
            return math.log(value / (1 - value))
        return math.log(value) if self is Scale.LOG else value

    def invert(self, coordinate: float) -> float:
        """Return the value that `transform` maps to `coordinate`."""
        if self is Scale.LOGIT:
            return 1 / (1 + math.exp(-coordinate))
        return math.exp(coordinate) if self is Scale.LOG else coordinate


@dataclass(frozen=True, slots=True, kw_only=True)
class Tunable:
    """A number from `minimum` to `maximum`, or a switch."""

    name: str  # in commands, files and stored settings, so it never changes
    stage: Stage
    description: str
    # The attributes that lead to it in a `PipelineConfig`, separated by dots.
    path: str = ""
    minimum: float = 0
    maximum: float = 1
    value_type: type[float | int | bool] = float
    decimals: int = 2  # of a float
    scale: Scale = Scale.LINEAR
    unit: str = ""
    is_off_at_minimum: bool = False  # `minimum` stands for minus infinity
    cue: str | None = None  # the cue whose weight it is

    @property
    def title(self) -> str:
        """The name as panels and figures show it."""
        return f"weight of {self.cue}" if self.cue else self.name.replace("_", " ")

    @property
    def precision(self) -> int:
        """The number of decimals that a value is entered with."""
        return self.decimals if self.value_type is float else 0

    def validate(self, value: object) -> float:
        """Return `value` as a float. Raises `InputError` if it is not in this parameter's range."""
        number = float(value) if isinstance(value, Real) else math.nan
        is_allowed_type = self.value_type is float or number.is_integer()
        if is_allowed_type and self.minimum <= number <= self.maximum:
            return number
        kind = "number" if self.value_type is float else "whole number"
        raise InputError(
            f"{self.name} must be a {kind} from {self.minimum:g} to {self.maximum:g}, "
            f"not {value!r}."
        )

    def format_value(self, value: float) -> str:
        """Return `value` as text, without the unit."""
        if self.value_type is bool:
            return "on" if value else "off"
        return "off" if self.is_off_at_minimum and value <= self.minimum else f"{value:g}"

    def to_fraction(self, value: float) -> float:
        """Return the position of `value` on `scale`, from 0 at `minimum` to 1 at `maximum`."""
        start = self.scale.transform(self.minimum)
        return (self.scale.transform(value) - start) / (self.scale.transform(self.maximum) - start)

    def from_fraction(self, fraction: float) -> float:
        """Return the value at the position `fraction`, rounded to `precision`."""
        start = self.scale.transform(self.minimum)
        end = self.scale.transform(self.maximum)
        return round(self.scale.invert(start + fraction * (end - start)), self.precision) + 0.0

    def list_values(self, count: int, included: Iterable[float] = ()) -> list[float]:
        """Return about `count` ascending values that span the range.

        Each of `included` takes the place of the value that is nearest to it, except for an end.
        """
        values = {self.from_fraction(index / (count - 1)) for index in range(count)}
        if self.scale is not Scale.LOGIT:
            values = {min(float(f"{value:.2g}"), self.maximum) for value in values}
        required = set(included)
        nearest = {min(values, key=lambda other: abs(other - value)) for value in required}
        return sorted(values - nearest | required | {min(values), max(values)})

    def get_value(self, config: Any) -> float:
        """Return the value in `config`, a `PipelineConfig` whose `network` is set."""
        if self.cue:
            return float(config.network.weights[self.cue])
        if not self.path:
            return self.minimum
        value = float(reduce(getattr, self.path.split("."), config))
        return max(value, self.minimum) if self.is_off_at_minimum else value


_FIXED_TUNABLES = (
    Tunable(
        name="threshold",
        stage=Stage.NAMING,
        description="The posterior that a name needs. A published preset compares the quality of "
        "estimation with it instead.",
        path="network.threshold",
        decimals=3,
        scale=Scale.LOGIT,
    ),
    Tunable(
        name="min_face_score",
        stage=Stage.NAMING,
        description="Part of the face floor: the log-odds that the face and the voice must give "
        "without any other cue.",
        path="network.min_face_score",
        minimum=-5,
        maximum=14,
        decimals=1,
        is_off_at_minimum=True,
    ),
    Tunable(
        name="face_floor",
        stage=Stage.NAMING,
        description="The log-odds that the face and the voice must give together with the prior.",
        path="network.face_floor",
        minimum=-5,
        maximum=14,
        decimals=1,
        is_off_at_minimum=True,
    ),
    Tunable(
        name="lead",
        stage=Stage.NAMING,
        description="The lead over the next answer that a name must exceed: the difference of "
        "their posteriors, times the number of answers.",
        path="network.lead_floor",
        minimum=-0.25,
        maximum=4.5,
        is_off_at_minimum=True,
    ),
    Tunable(
        name="warm_up",
        stage=Stage.NAMING,
        description="Nobody is named until the gallery has this many answers or confirmed "
        "encounters.",
        path="network.warm_up",
        maximum=19,
        value_type=int,
    ),
    Tunable(
        name="min_size",
        stage=Stage.NAMING,
        description="A face that measures less from forehead to chin is unclear.",
        path="quality.identification.min_size",
        maximum=152,
        decimals=0,
        unit="pixels",
    ),
    Tunable(
        name="min_contrast",
        stage=Stage.NAMING,
        description="A face whose gray levels have a smaller standard deviation is unclear.",
        path="quality.identification.min_contrast",
        maximum=19,
        decimals=1,
    ),
    Tunable(
        name="max_blur",
        stage=Stage.NAMING,
        description="A more blurred face is unclear. A sharp one measures about 0.55.",
        path="quality.identification.max_blur",
        minimum=0.43,
    ),
    Tunable(
        name="unique_names",
        stage=Stage.NAMING,
        description="A name is given to one face of a frame at most.",
        path="network.unique_names",
        value_type=bool,
    ),
    Tunable(
        name="voice_needs_face",
        stage=Stage.NAMING,
        description="A voice never names someone whose face score is negative.",
        path="network.voice_needs_face",
        value_type=bool,
    ),
    Tunable(
        name="prior",
        stage=Stage.NETWORK,
        description="Unknown is (people + 1) to this power times as likely as any one person. "
        "0 is a uniform prior.",
        path="network.prior_exponent",
        maximum=9.5,
    ),
    Tunable(
        name="regularizer",
        stage=Stage.GRAPH,
        description="γ, the edge from every node to unknown. Ten times as much lowers a face "
        "score by about 2.3.",
        path="similarity.regularizer",
        minimum=0.001,
        maximum=1e6,
        decimals=3,
        scale=Scale.LOG,
    ),
    Tunable(
        name="neighbors",
        stage=Stage.GRAPH,
        description="The recent faces and support nodes that each face is linked to. With 0, only "
        "the stored samples count.",
        path="graph.neighbor_count",
        maximum=19,
        value_type=int,
    ),
    Tunable(
        name="negatives",
        stage=Stage.GRAPH,
        description="The nearest faces of people who are not enrolled. A face is linked to them, "
        "and its similarities are measured against theirs.",
        path="similarity.cohort_size",
        minimum=1,
        maximum=100,
        value_type=int,
        scale=Scale.LOG,
    ),
    Tunable(
        name="template_weight",
        stage=Stage.GRAPH,
        description="The fraction of a person's edge weight that goes to the mean of their "
        "samples. The samples share the rest.",
        path="graph.template_weight",
    ),
    Tunable(
        name="graph_search",
        stage=Stage.GRAPH,
        description="Tries several weightings of each person's edges, and keeps the one that best "
        "separates their samples from similar strangers.",
        path="graph.use_search",
        value_type=bool,
    ),
    Tunable(
        name="support_nodes",
        stage=Stage.GRAPH,
        description="Adds the strangers who most resemble a person as unlabeled nodes, which pull "
        "similar faces toward unknown.",
        path="graph.use_support_nodes",
        value_type=bool,
    ),
    Tunable(
        name="dim",
        stage=Stage.FACE,
        description="Darkens every face. Each stop halves the pixel values.",
        maximum=7.6,
        decimals=1,
        unit="stops",
    ),
    Tunable(
        name="blur",
        stage=Stage.FACE,
        description="Blurs every face with a Gaussian of this standard deviation, as a percentage "
        "of the face's height.",
        maximum=9.5,
        decimals=1,
        unit="%",
    ),
    Tunable(
        name="shrink",
        stage=Stage.FACE,
        description="Leaves every face the pixels that it would have this many times as far away.",
        minimum=1,
        maximum=20,
        decimals=1,
        scale=Scale.LOG,
        unit="×",
    ),
)
# Those that `Settings.tuning` holds. The threshold and the weights have fields of their own.
STORED_TUNABLES = {
    tunable.name: tunable
    for tunable in _FIXED_TUNABLES
    if tunable.path and tunable.name != "threshold"
}


def list_tunables(cues: Iterable[Cue] = BUILT_IN_CUES) -> list[Tunable]:
    """Return all tunable parameters, with a weight for each of `cues`."""
    weights = (
        Tunable(
            name=f"weight_{cue.name}",
            stage=Stage.NETWORK,
            description=f"The exponent of the evidence of {cue.name}. 0 mutes it.",
            maximum=MAX_WEIGHT,
            decimals=3,
            cue=cue.name,
        )
        for cue in cues
    )
    return [_FIXED_TUNABLES[0], *weights, *_FIXED_TUNABLES[1:]]


def get_tunable(name: str, tunables: Iterable[Tunable]) -> Tunable:
    """Return the one of `tunables` that is called `name`. Raises `InputError` if there is none."""
    tunable_by_name = {tunable.name: tunable for tunable in tunables}
    if name not in tunable_by_name:
        raise InputError(
            f"There is no parameter {name!r}. Choose from {', '.join(tunable_by_name)}."
        )
    return tunable_by_name[name]


def apply_tuning[Config](config: Config, tuning: TunableValues, *, is_network: bool) -> Config:
    """Return `config` with the values of `tuning` that belong to it.

    `config` is the network's `Parameters` if `is_network`, and else a `PipelineConfig`.
    Raises `InputError` for a name that is not in `STORED_TUNABLES`, or a value out of range.
    """
    for name, value in tuning.items():
        tunable = get_tunable(name, STORED_TUNABLES.values())
        number = tunable.validate(value)
        if tunable.is_off_at_minimum and number == tunable.minimum:
            number = -math.inf
        if tunable.path.startswith("network.") == is_network:
            path = tunable.path.removeprefix("network.").split(".")
            config = _replace_nested(config, path, tunable.value_type(number))
    return config


def _replace_nested(owner: Any, path: Sequence[str], value: object) -> Any:
    name, *rest = path
    if rest:
        value = _replace_nested(getattr(owner, name), rest, value)
    return replace(owner, **{name: value})
