"""The network's settings: our default and the paper's four presets, as values of one type.

They are plain data, so that the command line can list them without loading NumPy.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self

from recognition.cues.built_in import BUILT_IN_CUES
from recognition.cues.kinds import Cue, SoftCue
from recognition.errors import InputError

MAX_WEIGHT = 2  # allows a cue more than its calibrated weight; the paper's limit is 1


@dataclass(frozen=True, slots=True)
class Criterion:
    """What the threshold is compared with."""

    name: str
    measure: Callable[[Any, Any], Any]  # of the best person's posterior, and of their lead
    is_probability: bool


POSTERIOR = Criterion("Posterior", lambda posterior, lead: posterior, is_probability=True)
QUALITY = Criterion("Quality of estimation", lambda posterior, lead: lead, is_probability=False)


class FaceTableKind(Enum):
    """The face node's conditional probability table."""

    DIRECT = auto()  # the identity matrix, for calibrated likelihood ratios
    GROWING = auto()  # the paper's table of the best-matching face


class Normalization(Enum):
    """How a soft cue's evidence is normalized."""

    SUM = auto()
    TANH = auto()
    SOFTMAX = auto()


class UpdateRule(Enum):
    """What a confirmed encounter adds to a person's row."""

    EVIDENCE = auto()
    PRODUCT = auto()  # the row times the evidence, as in the paper


@dataclass(frozen=True, slots=True, kw_only=True)
class Parameters:
    """Everything in which one MMIBN differs from another."""

    title: str
    cues: tuple[Cue, ...] = BUILT_IN_CUES
    weights: Mapping[str, float]  # an exponent per cue; 0 mutes it
    threshold: float  # the minimum of `criterion.measure` for a name
    online: bool  # learn the likelihoods from confirmed encounters

    prior_exponent: float  # unknown is (people + 1) to this power times as likely as one person
    face_table: FaceTableKind
    normalizations: Mapping[str, Normalization]  # by cue name; `SUM` for the others
    pool_unknown: bool = True  # see `SoftCueTables`; otherwise the soft rows of unknown are uniform
    declared_count: float | None = None  # overrides each soft cue's `declared_count`
    update: UpdateRule

    criterion: Criterion
    lead_floor: float  # a named person's lead over every other state must exceed this
    face_floor: float  # the minimum log-odds of a named person from the prior, face and voice alone
    min_face_score: float  # the same without the prior, which matters in a small gallery
    warm_up: int  # states or confirmed encounters needed before anyone is named
    voice_needs_face: bool = True  # a voice never names someone with a negative face score
    unique_names: bool = True  # in one frame
    # The highest face or voice score for a person who is assigned to another face. At
    # odds of 1 to 55 they no longer suppress the runner-up, and the score stays finite.
    max_taken_score: float = -4.0

    def __post_init__(self) -> None:
        names = [cue.name for cue in self.cues]
        if unknown_names := self.weights.keys() - names:
            raise InputError(
                f"There is no cue {min(unknown_names)!r}. Choose from {', '.join(names)}."
            )
        for name in names:
            if not 0 <= self.weights.get(name, math.nan) <= MAX_WEIGHT:
                raise InputError(f"Give {name} a weight from 0 to {MAX_WEIGHT}.")
        if not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, not {self.threshold:g}.")

    @property
    def soft_cues(self) -> list[SoftCue]:
        """The cues other than face and voice."""
        return [cue for cue in self.cues if isinstance(cue, SoftCue)]

    def with_cue(self, cue: SoftCue) -> Self:
        """Return these parameters with `cue` at its default weight, replacing its namesake."""
        cues = {other.name: other for other in (*self.cues, cue)}
        weights = {**self.weights, cue.name: cue.weight}
        return replace(self, cues=tuple(cues.values()), weights=weights)


_DEFAULT = Parameters(
    title="Default",
    weights={cue.name: cue.weight for cue in BUILT_IN_CUES},
    threshold=0.95,  # a false accept is the worst error
    online=True,
    prior_exponent=1.0,  # unknown outweighs everyone together, however many they are
    face_table=FaceTableKind.DIRECT,
    normalizations={},
    update=UpdateRule.EVIDENCE,
    criterion=POSTERIOR,
    lead_floor=-math.inf,
    # So that soft cues never name a face that does not match, it must be likelier to be the person
    # than unknown, and give odds of 9 to 1 if they were the only person enrolled.
    face_floor=0.0,
    min_face_score=2.9,
    warm_up=0,
)
PAPER_SOFT_CUES = ("gender", "age", "height", "time")


def _create_paper_preset(
    times: str, weights: tuple[float, ...], threshold: float, online: bool
) -> Parameters:
    """Return the model of Irfan et al. (2021), with their `weights` for `PAPER_SOFT_CUES`."""
    return Parameters(
        title=f"Published: {times} times{', online learning' * online}",
        weights={**_DEFAULT.weights, **dict(zip(PAPER_SOFT_CUES, weights, strict=True))},
        threshold=threshold,
        online=online,
        prior_exponent=0.0,  # a uniform prior
        face_table=FaceTableKind.GROWING,
        normalizations={"age": Normalization.TANH, "time": Normalization.SOFTMAX},
        pool_unknown=False,
        declared_count=1.0,
        update=UpdateRule.PRODUCT,
        criterion=QUALITY,
        lead_floor=0.0,  # the answer is the most probable state, and a tie is unknown
        face_floor=-math.inf,
        min_face_score=-math.inf,
        warm_up=5,  # the paper's N_min
    )


PRESETS = {
    "default": _DEFAULT,
    "uniform": _create_paper_preset("uniform", (0.044, 0.538, 0.136, 0.906), 0.037, online=False),
    "uniform-online": _create_paper_preset("uniform", (0.35, 0.72, 0.03, 0.63), 0.01, online=True),
    "patterned": _create_paper_preset("patterned", (0.19, 0.589, 0.15, 0.34), 0.013, online=False),
    "patterned-online": _create_paper_preset(
        "patterned", (0.634, 0.534, 0.169, 0.346), 0.028, online=True
    ),
}
