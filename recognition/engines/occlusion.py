"""Discounting the similarity that two faces owe to a shared occluder, such as a headscarf."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recognition.arrays import Floats
from recognition.media.model_io import Arrays

# A node's term when nothing is known of its occlusion. No other term can make the sum positive.
NO_OCCLUSION = -1.0
# A term is 0 at the first log-odds, which about four in five clear faces stay below.
# It is greatest from the second, which about 19 in 20 occluded faces reach.
_NEUTRAL_LOG_ODDS = -2.0
_OCCLUDED_LOG_ODDS = -0.5


@dataclass(frozen=True, slots=True, eq=False)
class OcclusionModel:
    """A linear classifier of K kinds of occluder, on one engine's embeddings.

    An occluder can make impostors similar only as far as it shows in their embeddings, so no
    image is needed, and templates and stored samples are treated like live faces.
    """

    weights: Floats  # (D, K) log-odds of each kind against a clear face
    bias: Floats  # (K,)
    margin: float  # the similarity that two occluded faces lose

    def compute_terms(self, embeddings: Floats) -> Floats:
        """Return (N,) terms for (N, D) unit `embeddings`, from -`margin` / 2 to `margin` / 2.

        A pair loses the sum of its two terms if that is positive, so a clear face cancels an
        occluded one.
        """
        log_odds = np.logaddexp.reduce(embeddings @ self.weights + self.bias, axis=1)
        levels = (log_odds - _NEUTRAL_LOG_ODDS) / (_OCCLUDED_LOG_ODDS - _NEUTRAL_LOG_ODDS)
        return self.margin / 2 * np.clip(levels, -1, 1)

    def to_arrays(self) -> Arrays:
        return {"weights": self.weights, "bias": self.bias, "margin": np.array(self.margin)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["weights"], arrays["bias"], float(arrays["margin"]))
