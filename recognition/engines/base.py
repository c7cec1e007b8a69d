"""The protocol that every engine implements."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, Protocol, Self

import cv2
import numpy as np

from pcanet.filters import FilterBanks
from recognition.arrays import Floats
from recognition.faces.alignment import FaceCrop
from recognition.media.model_io import Arrays
from recognition.people import Cues


class EngineKind(StrEnum):
    """The key under which a pack names its engine's loader. The values are stored."""

    NETWORK = "network"
    ENSEMBLE = "head"
    LINEAR = "pcanet"
    ONNX = "onnx"


@dataclass(frozen=True, slots=True, eq=False)
class EngineOutput:
    """An engine's output for one crop."""

    embedding: Floats  # float32, with unit norm
    attributes: Cues | None = None  # estimated gender and age, if this engine has them
    # The norm before normalization, if the embedding is one network's. After distillation it
    # estimates how much of the identity was visible, from 0 to about 1.
    embedding_norm: float | None = None


class PCANetView(Protocol):
    """What the inspection views show of an engine that is built on PCANet."""

    metric_name: ClassVar[str]  # what turns the histograms into the embedding, as a noun phrase

    def get_pcanet_input(self, crop: FaceCrop) -> tuple[FilterBanks, Floats]:
        """Return the filters to show, and the (H, W) face that they are applied to."""

    def compute_agreement(self, crop: FaceCrop, template: Floats) -> Floats:
        """Return an (H, W) map over that face, which sums to the cosine with `template`."""


class Engine(Protocol):
    """Computes embeddings of face crops. A `get_` method returns None if it is unsupported."""

    kind: ClassVar[EngineKind]
    is_linear: ClassVar[bool] = False  # its metric is a projection, which is fast to refit

    @property
    def embedding_size(self) -> int:
        """The number of values in an embedding."""

    def embed_crops(self, crops: Sequence[FaceCrop]) -> Iterable[EngineOutput]:
        """Return one output for each of `crops`, independent of the others. Thread-safe.

        A spare core may still be computing an output until the iterator yields it.
        """

    def embed_crop(self, crop: FaceCrop) -> EngineOutput:
        """As `embed_crops`, for one `crop`."""
        (output,) = self.embed_crops([crop])
        return output

    def estimate_attributes(self, crop: FaceCrop) -> Cues | None:
        """Return gender and age alone, without the work that only the embedding needs."""
        return self.embed_crop(crop).attributes

    def get_pcanet_view(self) -> PCANetView | None:
        """Return the inner stages for inspection."""
        return None

    def get_trainable_weights(self) -> Arrays | None:
        """Return the residual network's float weights, from which training can continue."""
        return None

    def get_onnx_model(self) -> bytes | None:
        """Return the ONNX file, from which a pack can be built with other faces."""
        return None

    def to_arrays(self) -> Arrays:
        """Return everything that `from_arrays` needs."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Load an engine from the result of `to_arrays`."""


def resize_preserving_sum(values: Floats, shape: tuple[int, ...]) -> Floats:
    """Interpolate a 2-D map of `values` to `shape`, with the same sum."""
    resized = cv2.resize(values, shape[::-1]) * (values.size / np.prod(shape))
    return resized + (values.sum() - resized.sum()) / resized.size
