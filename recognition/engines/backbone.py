"""The convolutional layers of the head, as a pack stores them and LiteRT runs them."""

from functools import partial

import numpy as np

from recognition.arrays import Floats
from recognition.media.model_io import Arrays
from recognition.parallel import PerThread
from recognition.tflite.runtime import Model


def fold_batch_norm(norm: Arrays, epsilon: float = 1e-5) -> tuple[Floats, Floats]:
    """Return the gain and bias that are equivalent to a batch normalization layer."""
    gain = norm["weight"] / np.sqrt(norm["running_var"] + epsilon)
    return gain, norm["bias"] - gain * norm["running_mean"]


class Backbone:
    """Runs a model from `convert_backbone` on (side, side, bins) float32 counts. Thread-safe."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._models = PerThread(partial(Model, content))

    def run(self, counts: Floats) -> tuple[Floats, list[Floats]]:
        """Return the (channels,) pooled features, and each feature block's (4, 4, C) means."""
        _, pooled, *block_means = self._models.get().run(counts)
        return pooled.ravel(), block_means

    def pool_by_cell(self, counts: Floats) -> Floats:
        """Return (H, W, channels) terms whose sum over the cells is `run`'s pooled features."""
        weighted = self._models.get().run(counts)[0]
        return weighted / weighted[..., 0].size
