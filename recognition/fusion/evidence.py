"""What is observed and what is declared, as vectors over the states of the soft nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

import numpy as np

from recognition.arrays import Floats
from recognition.cues.kinds import Gaussian, Likelihood, SoftCue
from recognition.fusion.parameters import Normalization, Parameters
from recognition.people import NO_CUES, Cues

MIN_LIKELIHOOD = 1e-75  # no state is impossible, so every logarithm is finite
_TANH_SLOPE = 0.01  # per standard deviation, as usual in tanh score normalization


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that is known of one face or voice. Scores are log likelihood ratios, by person id.

    Someone who has only one of the two scores gets no evidence from the other.
    """

    face_scores: Mapping[str, float]
    cues: Cues = NO_CUES
    voice_scores: Mapping[str, float] = field(default_factory=dict)
    quality_issue: str | None = None  # a `QualityIssue` or `SpeechIssue`, which rules out a name

    @property
    def shortlist(self) -> tuple[str, ...]:
        """The sorted ids of the people whom inference covers."""
        return tuple(sorted({*self.face_scores, *self.voice_scores}))


def compute_evidence_vectors(cues: Cues, parameters: Parameters) -> dict[str, Floats]:
    """Return a likelihood vector, by name, for each soft cue that is measured and not muted."""
    vectors = {}
    for cue in parameters.soft_cues:
        value = cue.get_value(cues)
        weight = parameters.weights[cue.name]
        if weight and value is not None and (likelihood := cue.compute_likelihood(value, cues)):
            normalization = parameters.normalizations.get(cue.name, Normalization.SUM)
            vectors[cue.name] = _compute_evidence_vector(cue, likelihood, weight, normalization)
    return vectors


@lru_cache(maxsize=64)  # most cues stay the same from one frame to the next
def _compute_evidence_vector(
    cue: SoftCue, likelihood: Likelihood, weight: float, normalization: Normalization
) -> Floats:
    return _NORMALIZATIONS[normalization](evaluate_likelihood(cue, likelihood, weight))


def evaluate_likelihood(cue: SoftCue, likelihood: Likelihood, weight: float) -> Floats:
    """Return `likelihood` at each state of `cue`, floored and raised to the power `weight`."""
    if not isinstance(likelihood, Gaussian):
        return np.maximum(likelihood, MIN_LIKELIHOOD) ** weight
    states = np.arange(cue.state_values.start, cue.state_values.stop, dtype=float)
    distance = np.abs(states - min(max(likelihood.mean, states[0]), states[-1]))
    if cue.is_periodic:
        distance = np.minimum(distance, len(states) - distance)
    sigma = likelihood.sigma
    density = np.exp(-0.5 * (distance / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    return np.maximum(density, MIN_LIKELIHOOD) ** weight


def get_reference_year(cues: Cues) -> int:
    """Return the year that ages refer to: that of `cues.time`, or else the current one."""
    return (cues.time or datetime.now()).year


def create_uniform_row(cue: SoftCue) -> Floats:
    """Return P(state | unknown) for `cue`."""
    state_count = len(cue.state_values)
    return np.full(state_count, 1 / state_count)


def normalize_sum(vector: Floats) -> Floats:
    """Return `vector` scaled to a sum of 1."""
    return vector / vector.sum()


def _normalize_tanh(vector: Floats) -> Floats:
    return 0.5 * (np.tanh(_TANH_SLOPE * (vector - vector.mean()) / (vector.std() or 1)) + 1)


def _normalize_softmax(vector: Floats) -> Floats:
    return normalize_sum(np.exp(vector))


_NORMALIZATIONS = {
    Normalization.SUM: normalize_sum,
    Normalization.TANH: _normalize_tanh,
    Normalization.SOFTMAX: _normalize_softmax,
}
