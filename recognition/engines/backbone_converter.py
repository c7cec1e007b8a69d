"""Converting the head's convolutions between training's named weights and an int8 model.

Import this module only where a pack is built or migrated: LiteRT's schema is slow to import.
"""

import itertools
import math
from collections.abc import Collection

import numpy as np

from recognition.arrays import Floats
from recognition.engines.backbone import fold_batch_norm
from recognition.media.model_io import Arrays, quantize_int8, select_by_key_prefix
from recognition.tflite.writer import (
    FeatureMap,
    ModelWriter,
    Operator,
    Quantization,
    read_named_kernels,
)

_FEATURE_GRID_SIDE = 4
_FLOAT_LAYERS = ("pcanet.", "pool.", "project.")
# Standard deviations from a channel's mean that int8 must span. On LFW, 6 to 8 lose the least.
_RANGE_DEVIATIONS = 7.0


def quantize_weights(weights: Arrays) -> Arrays:
    """Round the backbone's kernels to int8, with each one's scales under `NAME_step`."""
    quantized = dict(weights)
    for name, kernels in weights.items():
        if kernels.ndim == 4 and not name.startswith(_FLOAT_LAYERS):
            integers, scales = quantize_int8(kernels.reshape(len(kernels), -1).astype(np.float32))
            quantized[name] = integers.reshape(kernels.shape)
            quantized[f"{name}_step"] = scales.ravel()
    return quantized


def convert_backbone(
    weights: Arrays, *, side: int, max_count: int, feature_blocks: Collection[str] = ()
) -> tuple[bytes, Arrays]:
    """Return the model for `Backbone`, and `weights` without the kernels that it now contains.

    `weights` comes from `quantize_weights`, and determines the widths and the number of blocks.
    A block with a `skip_conv` has stride 2. The input is `side` × `side` histograms with counts
    up to `max_count`. The model also outputs the mean activations of the `feature_blocks`.
    """
    writer = ModelWriter(side, weights["stem.conv.weight"].shape[1])

    def add_layer(
        source: FeatureMap, layer: str, *, relu: bool, stride: int = 1
    ) -> tuple[FeatureMap, Floats]:
        """Return the output of a convolution with batch normalization, and its moments."""
        norm = _get_norm(weights, layer)
        gain, bias = fold_batch_norm(norm)
        kernels = _apply_gain_signs(weights[f"{layer}.weight"], gain).transpose(0, 2, 3, 1)
        kernel_scales = abs(gain) * weights[f"{layer}.weight_step"]
        if kernels.shape[1] < stride:  # fuses the average pooling before a skip convolution
            kernels = np.tile(kernels, (1, stride, stride, 1))
            kernel_scales = kernel_scales / stride**2
        moments = np.array([norm["bias"], norm["weight"] ** 2])
        output = writer.add_convolution(
            source,
            name=layer,
            kernels=kernels,
            kernel_scales=kernel_scales,
            bias=bias,
            stride=stride,
            quantization=_estimate_quantization(moments, relu=relu),
        )
        return output, moments

    roots = writer.add_elementwise(Operator.SQRT, writer.input)
    quantization = _create_relu_quantization(math.sqrt(max_count))
    features = writer.add_elementwise(Operator.QUANTIZE, roots, quantization=quantization)
    features, moments = add_layer(features, "stem.conv", relu=True)
    block_means = []
    for block in _list_blocks(weights):
        skip = features
        stride = 2 if f"{block}.skip_conv.weight" in weights else 1
        if stride > 1:
            skip, moments = add_layer(features, f"{block}.skip_conv", relu=False, stride=stride)
        features, _ = add_layer(features, f"{block}.conv1", relu=True, stride=stride)
        features, residual_moments = add_layer(features, f"{block}.conv2", relu=False)
        moments = moments + residual_moments
        quantization = _estimate_quantization(moments, relu=True)
        features = writer.add_elementwise(Operator.ADD, features, skip, quantization=quantization)
        if block in feature_blocks:
            dequantized = writer.add_elementwise(Operator.DEQUANTIZE, features)
            block_means.append(writer.add_average_pool(dequantized, _FEATURE_GRID_SIDE))

    features, _ = add_layer(features, "widen.conv", relu=True)
    features = writer.add_elementwise(Operator.DEQUANTIZE, features)
    pool_gain = fold_batch_norm(select_by_key_prefix(weights, "pool.norm"))[0] * features.side**2
    pool_kernels = weights["pool.conv.weight"].squeeze(1).transpose(1, 2, 0) * pool_gain
    weighted = writer.add_elementwise(Operator.MUL, features, writer.add_constant(pool_kernels))
    content = writer.serialize([weighted, writer.add_average_pool(weighted, 1), *block_means])
    return content, {name: weights[name] for name in weights if f"{name}_step" not in weights}


def restore_weights(content: bytes, other_weights: Arrays) -> Arrays:
    """Return float weights to train from, given both results of `convert_backbone`."""
    weights = dict(other_weights)
    for layer, model_kernels in read_named_kernels(content).items():
        kernels = model_kernels.transpose(0, 3, 1, 2)
        if layer.endswith("skip_conv"):
            kernels = kernels[..., :1, :1]
        kernels = _apply_gain_signs(kernels, _get_norm(weights, layer)["weight"])
        scales = weights.pop(f"{layer}.weight_step")
        weights[f"{layer}.weight"] = np.ascontiguousarray(kernels * scales[:, None, None, None])
    return weights


def _list_blocks(weights: Arrays) -> list[str]:
    names = (f"block{index}" for index in itertools.count())
    return list(itertools.takewhile(lambda block: select_by_key_prefix(weights, block), names))


def _get_norm(weights: Arrays, layer: str) -> Arrays:
    return select_by_key_prefix(weights, layer.replace("conv", "norm"))


def _apply_gain_signs(kernels: np.ndarray, gain: Floats) -> np.ndarray:
    """Negate the kernels whose `gain` is negative, because the format needs positive scales."""
    return np.where(gain[:, None, None, None] < 0, -kernels, kernels)


def _estimate_quantization(moments: Floats, *, relu: bool) -> Quantization:
    """No calibration images are needed: batch normalization sets each mean and variance."""
    mean, variance = moments
    limit = float(np.max((mean if relu else abs(mean)) + _RANGE_DEVIATIONS * np.sqrt(variance)))
    return _create_relu_quantization(limit) if relu else Quantization(limit / 127)


def _create_relu_quantization(limit: float) -> Quantization:
    """Saturating to the range from 0 to `limit` applies the ReLU."""
    return Quantization(limit / 255, -128)
