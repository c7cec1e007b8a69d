"""Estimating gender and age from an engine's features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recognition.arrays import Floats
from recognition.media.model_io import Arrays
from recognition.people import Cues

_MAX_GENDER_LOGIT = 4.6  # 99 %: an estimate from appearance is never more certain
_MAX_AGE_YEARS = 100.0  # about the oldest training face


def create_attribute_cues(attributes: Floats) -> Cues:
    """Convert a female logit and an age in years to cues within plausible limits."""
    logit, age = attributes.tolist()
    female = 1 / (1 + np.exp(-np.clip(logit, -_MAX_GENDER_LOGIT, _MAX_GENDER_LOGIT)))
    return Cues(female=float(female), age=min(max(age, 0.0), _MAX_AGE_YEARS))


@dataclass(frozen=True, slots=True, eq=False)
class AttributeEstimator:
    """A few linear readouts of the features, followed by a perceptron with one hidden layer."""

    readouts: Floats  # (features, R)
    hidden: Floats  # (R + 1, H); the last row is the bias
    output: Floats  # (H + 1, 2); the last row is the bias

    def predict(self, features: Floats) -> Floats:
        """Return (..., 2) female logits and ages in years."""
        hidden = np.maximum(features @ self.readouts @ self.hidden[:-1] + self.hidden[-1], 0)
        return hidden @ self.output[:-1] + self.output[-1]

    def estimate(self, features: Floats) -> Cues:
        """Return the gender and age cues for one face's `features`."""
        return create_attribute_cues(self.predict(features))

    def to_arrays(self) -> Arrays:
        return {"readouts": self.readouts, "hidden": self.hidden, "output": self.output}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["readouts"], arrays["hidden"], arrays["output"])
