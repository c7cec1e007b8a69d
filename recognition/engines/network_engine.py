"""An engine in which one network gives the embedding, gender and age."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from pcanet.filters import FilterBanks
from recognition.arrays import Floats, l2_normalize
from recognition.engines.attributes import create_attribute_cues
from recognition.engines.base import Engine, EngineKind, EngineOutput, resize_preserving_sum
from recognition.engines.network import (
    INPUT_SIZE,
    NetworkOutput,
    ResidualNetwork,
    align_gray_face,
    preprocess_face,
)
from recognition.faces.alignment import FaceCrop
from recognition.media.model_io import Arrays
from recognition.parallel import submit_background
from recognition.people import Cues


@dataclass(frozen=True, eq=False)
class NetworkEngine(Engine):
    """PCANet's histograms, with a residual network as their metric."""

    network: ResidualNetwork

    kind = EngineKind.NETWORK
    metric_name: ClassVar[str] = "residual network"

    @property
    def embedding_size(self) -> int:
        return self.network.embedding_size

    def embed_crops(self, crops: Sequence[FaceCrop]) -> Iterator[EngineOutput]:
        pending_outputs = [self.submit_face(crop) for crop in crops]
        return (_create_engine_output(get_output()) for get_output in pending_outputs)

    def submit_face(self, crop: FaceCrop) -> Callable[[], NetworkOutput]:
        """Start the network on a spare core. Call the returned function to wait for it."""
        histograms = self.network.compute_histograms(preprocess_face(align_gray_face(crop)))
        return submit_background(partial(self.network.run, histograms))

    def get_pcanet_view(self) -> Self:
        return self

    def get_pcanet_input(self, crop: FaceCrop) -> tuple[FilterBanks, Floats]:
        return self.network.pcanet, preprocess_face(align_gray_face(crop))

    def compute_agreement(self, crop: FaceCrop, template: Floats) -> Floats:
        cells = self.network.compute_agreement(preprocess_face(align_gray_face(crop)), template)
        return resize_preserving_sum(cells, (INPUT_SIZE, INPUT_SIZE))

    def get_trainable_weights(self) -> Arrays:
        return self.network.get_trainable_weights()

    def to_arrays(self) -> Arrays:
        return self.network.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(ResidualNetwork.from_arrays(arrays))


def read_attribute_cues(output: NetworkOutput) -> Cues | None:
    """Return the gender and age in `output`, or None if its network has no such outputs."""
    return None if output.attributes is None else create_attribute_cues(output.attributes)


def _create_engine_output(output: NetworkOutput) -> EngineOutput:
    norm = float(np.linalg.norm(output.embedding))
    return EngineOutput(l2_normalize(output.embedding), read_attribute_cues(output), norm)
