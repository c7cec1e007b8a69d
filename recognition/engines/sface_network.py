"""Running SFace in LiteRT, which needs a third less processor time for it than `cv2.dnn`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from recognition.arrays import Floats
from recognition.engines.backbone import fold_batch_norm
from recognition.engines.onnx_network import OnnxNetwork
from recognition.parallel import PerThread, submit_background
from recognition.tflite.runtime import Model

SFACE_SHA256 = "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee"
_INPUT_SIZE = 112
_CONVOLUTION_EPSILON = 1e-3  # of the batch normalization after each convolution
_PROJECTION_EPSILON = 2e-5  # of those before and after the last layer


@dataclass(frozen=True, slots=True, eq=False)
class _Layers:
    convolutions: PerThread[Model]
    input_offset: Floats
    input_gain: Floats
    feature_norm: tuple[Floats, Floats]  # gain and bias
    projection: Floats  # (embedding, features)
    projection_bias: Floats
    embedding_norm: tuple[Floats, Floats]


class SfaceNetwork(OnnxNetwork):
    """The file whose digest is `SFACE_SHA256`: a chain of convolutions, then a linear layer."""

    def run(self, tensor: Floats) -> Floats:
        layers = self._layers
        image = (tensor[0].transpose(1, 2, 0) - layers.input_offset) * layers.input_gain
        (features,) = layers.convolutions.get().run(image)
        gain, bias = layers.feature_norm
        features = (gain * features + bias).transpose(2, 0, 1).ravel()
        gain, bias = layers.embedding_norm
        return gain * (layers.projection @ features + layers.projection_bias)[None] + bias

    def submit(self, task: Callable[[], Floats]) -> Callable[[], Floats]:
        return submit_background(task)

    @cached_property
    def _layers(self) -> _Layers:
        import onnx  # slow to import, like LiteRT's schema

        from recognition.tflite.writer import ModelWriter

        graph = onnx.load_model_from_string(self._model).graph
        weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}

        def dequantize(name: str) -> Floats:
            scales = weights[f"{name}_scales"][..., None]
            blocks = weights[f"{name}_quantized"].reshape(*scales.shape[:-1], -1).astype(np.float32)
            blocks -= weights[f"{name}_zero_point"][..., None]
            blocks *= scales
            return blocks.reshape(weights[f"{name}_quantized"].shape)

        def read_norm(name: str, epsilon: float) -> tuple[Floats, Floats]:
            keys = ("weight", "bias", "running_mean", "running_var")
            suffixes = ("gamma", "beta", "moving_mean", "moving_var")
            arrays = (weights[f"{name}_{suffix}"] for suffix in suffixes)
            return fold_batch_norm(dict(zip(keys, arrays, strict=True)), epsilon)

        writer = ModelWriter(_INPUT_SIZE, 3)
        features = writer.input
        for node in graph.node:
            if node.op_type != "Conv":
                continue
            layer = node.output[0].removesuffix("_conv2d")
            gain, bias = read_norm(f"{layer}_batchnorm", _CONVOLUTION_EPSILON)
            kernels = dequantize(f"{layer}_conv2d_weight") * gain[:, None]
            kernels = kernels.reshape(weights[f"{layer}_conv2d_weight_shape"]).transpose(0, 2, 3, 1)
            stride = onnx.helper.get_node_attr_value(node, "strides")[0]
            features = writer.add_float_convolution(features, kernels, bias, stride)
            features = writer.add_prelu(features, weights[f"{layer}_relu_gamma"].ravel())
        return _Layers(
            convolutions=PerThread(partial(Model, writer.serialize([features]))),
            input_offset=weights["scalar_op1"],
            input_gain=weights["scalar_op2"],
            feature_norm=read_norm("bn1", _PROJECTION_EPSILON),
            projection=dequantize("pre_fc1_weight"),
            projection_bias=dequantize("pre_fc1_bias"),
            embedding_norm=read_norm("fc1", _PROJECTION_EPSILON),
        )
