"""PCANet's histograms and the residual network that reads them: the head."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from pcanet.filters import FilterBanks
from recognition.arrays import Floats, Image
from recognition.engines.backbone import Backbone, fold_batch_norm
from recognition.faces.alignment import ALIGNED_SIZE, FaceCrop, align_five_points
from recognition.media.model_io import Arrays, add_key_prefix, select_by_key_prefix

INPUT_SIZE = 96  # pixels
BLOCK_SIZE = 4  # pixels on each side of a histogram's block
GRID_SIZE = INPUT_SIZE // BLOCK_SIZE
BLACK_OFFSET = 8.0  # gray levels added before the logarithm, so that it does not amplify noise

# The outputs are the scaled embedding and then, in most networks, the encoded attributes.
# The constants give every output a variance near 1, which suits the last batch normalization.
EMBEDDING_SIZE = 256
EMBEDDING_SCALE = 16.0
ATTRIBUTE_COUNT = 2
_LOGIT_SCALE = 4.0
_AGE_OFFSET_YEARS = 10.0
_LOG_AGE_MEAN = 3.7
_LOG_AGE_DEVIATION = 0.5


@dataclass(frozen=True, slots=True, eq=False)
class NetworkOutput:
    """The network's result for one face."""

    embedding: Floats  # (256,), not normalized
    attributes: Floats | None  # (2,) female logit and age in years, if the network has them
    pooled_features: Floats  # the input of the last layer
    block_means: list[Floats]  # (4, 4, channels) for each of the backbone's feature blocks


class ResidualNetwork:
    """PCANet's filters, the int8 backbone and the last layer. Thread-safe.

    The last layer is linear and runs in NumPy, so that `compute_agreement` can decompose it.
    """

    def __init__(self, backbone: bytes, weights: Arrays) -> None:
        """Take the two results of `convert_backbone`."""
        self._backbone = Backbone(backbone)
        self._weights = weights
        self.pcanet = FilterBanks(
            weights["pcanet.first"], weights["pcanet.second"], (BLOCK_SIZE, BLOCK_SIZE)
        )
        gain, bias = fold_batch_norm(select_by_key_prefix(weights, "project.norm"))
        self._projection = weights["project.linear.weight"].T * gain
        self._bias = (
            fold_batch_norm(select_by_key_prefix(weights, "pool.norm"))[1] @ self._projection + bias
        )
        has_attributes = len(bias) == EMBEDDING_SIZE + ATTRIBUTE_COUNT
        self.embedding_size = EMBEDDING_SIZE if has_attributes else len(bias)

    @classmethod
    def from_quantized_weights(cls, weights: Arrays, feature_blocks: Collection[str] = ()) -> Self:
        """Convert the result of `quantize_weights`, as is done once when a pack is built."""
        from recognition.engines.backbone_converter import convert_backbone

        backbone, other_weights = convert_backbone(
            weights, side=GRID_SIZE, max_count=BLOCK_SIZE**2, feature_blocks=feature_blocks
        )
        return cls(backbone, other_weights)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["backbone"].tobytes(), select_by_key_prefix(arrays, "weights"))

    def to_arrays(self) -> Arrays:
        backbone = np.frombuffer(self._backbone.content, np.uint8)
        return {"backbone": backbone, **add_key_prefix("weights", self._weights)}

    def get_trainable_weights(self) -> Arrays:
        """Return float weights under training's layer names."""
        from recognition.engines.backbone_converter import restore_weights

        return restore_weights(self._backbone.content, self._weights)

    def compute_histograms(self, face: Floats) -> Floats:
        """Return the (24, 24, bins) block counts of a `face` from `preprocess_face`."""
        return self.pcanet.block_counts(face[None]).reshape(GRID_SIZE, GRID_SIZE, -1)

    def run(self, histograms: Floats) -> NetworkOutput:
        """Run the layers on the result of `compute_histograms`. Most of it releases the GIL."""
        pooled, block_means = self._backbone.run(histograms)
        outputs = pooled @ self._projection + self._bias
        embedding, encoded = np.split(outputs, [self.embedding_size])
        attributes = decode_attributes(encoded) if len(encoded) else None
        return NetworkOutput(embedding / EMBEDDING_SCALE, attributes, pooled, block_means)

    def compute_agreement(self, face: Floats, template: Floats) -> Floats:
        """Split the unit embedding's product with `template` exactly over the last map's cells."""
        cells = self._backbone.pool_by_cell(self.compute_histograms(face))
        outputs = cells @ self._projection + self._bias / cells[..., 0].size
        terms = outputs[..., : self.embedding_size]
        return terms @ template / np.linalg.norm(terms.sum(axis=(0, 1)))


def align_gray_face(crop: FaceCrop) -> Image:
    """Return the face as (112, 112) gray bytes, aligned by its eyes, nose and mouth."""
    return cv2.cvtColor(align_five_points(crop, ALIGNED_SIZE), cv2.COLOR_RGB2GRAY)


def preprocess_face(gray: Image) -> Floats:
    """Convert the result of `align_gray_face` to PCANet's input: a zero-mean logarithm."""
    face = np.log(cv2.resize(gray.astype(np.float32), (INPUT_SIZE, INPUT_SIZE)) + BLACK_OFFSET)
    return face - face.mean()


def encode_attributes(attributes: Floats) -> Floats:
    """Convert (..., 2) female logits and ages in years to the network's outputs."""
    log_ages = np.log(attributes[..., 1] + _AGE_OFFSET_YEARS)
    encoded_ages = (log_ages - _LOG_AGE_MEAN) / _LOG_AGE_DEVIATION
    return np.stack([attributes[..., 0] / _LOGIT_SCALE, encoded_ages], axis=-1)


def decode_attributes(encoded: Floats) -> Floats:
    """The inverse of `encode_attributes`."""
    ages = np.exp(encoded[..., 1] * _LOG_AGE_DEVIATION + _LOG_AGE_MEAN) - _AGE_OFFSET_YEARS
    return np.stack([encoded[..., 0] * _LOGIT_SCALE, ages], axis=-1)
