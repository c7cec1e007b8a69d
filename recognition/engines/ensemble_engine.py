"""The built-in engine: a residual network and a linear PCANet, which err on different faces."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from pcanet.filters import FilterBanks
from recognition.arrays import Floats, l2_normalize
from recognition.engines.attributes import AttributeEstimator
from recognition.engines.base import Engine, EngineKind, EngineOutput, resize_preserving_sum
from recognition.engines.linear_engine import LinearEngine
from recognition.engines.network import NetworkOutput
from recognition.engines.network_engine import NetworkEngine, read_attribute_cues
from recognition.faces.alignment import FaceCrop
from recognition.media.model_io import Arrays, add_key_prefix, select_by_key_prefix
from recognition.people import Cues

FEATURE_BLOCKS = ("block1", "block4")  # the attribute estimator reads their mean activations


@dataclass(frozen=True, eq=False)
class EnsembleEngine(Engine):
    """Concatenates the weighted embeddings of its two parts."""

    head: NetworkEngine
    linear: LinearEngine
    linear_fraction: float  # of a cosine between two embeddings
    attribute_estimator: AttributeEstimator | None  # for a head without attribute outputs

    kind = EngineKind.ENSEMBLE
    metric_name: ClassVar[str] = "residual network with a linear part"

    @property
    def embedding_size(self) -> int:
        return self.head.embedding_size + self.linear.embedding_size

    def embed_crops(self, crops: Sequence[FaceCrop]) -> Iterator[EngineOutput]:
        pending_outputs = [self.head.submit_face(crop) for crop in crops]
        pairs = zip(pending_outputs, self.linear.embed_crops(crops), strict=True)
        return (self._combine_parts(get_output(), linear.embedding) for get_output, linear in pairs)

    def estimate_attributes(self, crop: FaceCrop) -> Cues | None:
        return self._estimate_from_output(self.head.submit_face(crop)())

    def get_pcanet_view(self) -> Self:
        return self

    def get_pcanet_input(self, crop: FaceCrop) -> tuple[FilterBanks, Floats]:
        return self.head.get_pcanet_input(crop)

    def compute_agreement(self, crop: FaceCrop, template: Floats) -> Floats:
        head_template, linear_template = np.split(template, [self.head.embedding_size])
        head_map = self.head.compute_agreement(crop, head_template)
        linear_map = self.linear.compute_agreement(crop, linear_template)
        head_gain, linear_gain = self._compute_gains()
        resized_linear_map = resize_preserving_sum(linear_map, head_map.shape)
        return head_gain * head_map + linear_gain * resized_linear_map

    def get_trainable_weights(self) -> Arrays:
        return self.head.get_trainable_weights()

    def to_arrays(self) -> Arrays:
        estimator = self.attribute_estimator
        return {
            "linear_share": np.array(self.linear_fraction),
            **self.head.to_arrays(),
            **add_key_prefix("linear", self.linear.to_arrays()),
            **add_key_prefix("traits", estimator.to_arrays() if estimator else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        estimator_arrays = select_by_key_prefix(arrays, "traits")
        estimator = AttributeEstimator.from_arrays(estimator_arrays) if estimator_arrays else None
        return cls(
            head=NetworkEngine.from_arrays(arrays),
            linear=LinearEngine.from_arrays(select_by_key_prefix(arrays, "linear")),
            linear_fraction=float(arrays["linear_share"]),
            attribute_estimator=estimator,
        )

    def _compute_gains(self) -> tuple[float, float]:
        return math.sqrt(1 - self.linear_fraction), math.sqrt(self.linear_fraction)

    def _combine_parts(self, output: NetworkOutput, linear_embedding: Floats) -> EngineOutput:
        head_gain, linear_gain = self._compute_gains()
        parts = [head_gain * l2_normalize(output.embedding), linear_gain * linear_embedding]
        return EngineOutput(np.concatenate(parts), self._estimate_from_output(output))

    def _estimate_from_output(self, output: NetworkOutput) -> Cues | None:
        if self.attribute_estimator is None:
            return read_attribute_cues(output)
        block_means = [means.transpose(2, 0, 1) for means in output.block_means]
        features = np.concatenate([output.pooled_features, *block_means], axis=None)
        return self.attribute_estimator.estimate(features)
