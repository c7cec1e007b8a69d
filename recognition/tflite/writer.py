"""Writing a convolutional network in TensorFlow Lite's format, with LiteRT's schema classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

Operator = schema.BuiltinOperator
_SCHEMA_VERSION = 3
_FILE_IDENTIFIER = b"TFL3"
_TENSOR_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
}


@dataclass(frozen=True, slots=True)
class Quantization:
    """real = scale · (integer − zero_point). A kernel has one scale per output channel."""

    scale: float | NDArray[np.float32]
    zero_point: int = 0


@dataclass(frozen=True, slots=True)
class FeatureMap:
    """A (1, side, side, channels) tensor: int8 if it has a `quantization`, otherwise float32."""

    index: int
    side: int
    channels: int
    quantization: Quantization | None


class ModelWriter:
    """Builds a model with one float32 input. Add layers in the order in which they run."""

    def __init__(self, side: int, channels: int) -> None:
        self._tensors: list[schema.TensorT] = []
        self._buffers = [schema.BufferT()]  # the format reserves index 0 for tensors without data
        self._operators: list[schema.OperatorT] = []
        self._operator_codes: list[int] = []
        self.input = self._add_feature_map(side, channels, None)

    def add_elementwise(
        self, operator: int, *inputs: FeatureMap, quantization: Quantization | None = None
    ) -> FeatureMap:
        """Add an `Operator` whose output has the shape of its `inputs`."""
        shapes = {(feature_map.side, feature_map.channels) for feature_map in inputs}
        if len(shapes) > 1:
            raise ValueError(f"inputs must have the same side and channels, got {shapes}")
        output = self._add_feature_map(*shapes.pop(), quantization)
        self._add_operator(operator, [feature_map.index for feature_map in inputs], output)
        return output

    def add_constant(self, values: NDArray[np.float32]) -> FeatureMap:
        """Add `values` of shape (side, side, channels)."""
        side = len(values)
        channels = values.shape[2]
        index = self._add_data(values.reshape(1, side, side, channels))
        return FeatureMap(index, side, channels, None)

    def add_convolution(
        self,
        source: FeatureMap,
        *,
        name: str,
        kernels: NDArray[np.int8],
        kernel_scales: NDArray[np.float32],
        bias: NDArray[np.floating[Any]],
        stride: int,
        quantization: Quantization,
    ) -> FeatureMap:
        """Add an int8 convolution, whose `kernels` `read_named_kernels` returns under `name`.

        `kernels` has shape (outputs, size, size, inputs), and `kernel_scales` is not negative.
        An odd size is padded equally on every side.
        """
        size = kernels.shape[1]
        if not (source.quantization and size) or kernels.shape[2:] != (size, source.channels):
            raise ValueError(f"kernels of {name} have shape {kernels.shape}, but input is {source}")
        output = self._add_feature_map(source.side // stride, len(kernels), quantization)
        source_index = self._pad_for_stride(source, size, stride).index
        input_scale = np.float32(source.quantization.scale)
        # The lower bound keeps the bias of a channel with a gain near 0 within int32.
        min_scale = np.float32(quantization.scale) / input_scale * 2**-22
        kernel_scales = np.maximum(kernel_scales, min_scale)
        bias_scales = kernel_scales * input_scale
        inputs = [
            source_index,
            self._add_data(kernels, Quantization(kernel_scales), name),
            self._add_data(
                np.round(bias / bias_scales).astype(np.int32), Quantization(bias_scales)
            ),
        ]
        self._add_convolution_operator(inputs, output, stride)
        return output

    def add_float_convolution(
        self,
        source: FeatureMap,
        kernels: NDArray[np.floating[Any]],
        bias: NDArray[np.floating[Any]],
        stride: int,
    ) -> FeatureMap:
        """As `add_convolution`, in float32. `kernels` with one input each are depthwise."""
        is_depthwise = kernels.shape[3] < source.channels
        output = self._add_feature_map(source.side // stride, len(kernels), None)
        inputs = [
            self._pad_for_stride(source, kernels.shape[1], stride).index,
            self._add_data(kernels.swapaxes(0, 3) if is_depthwise else kernels),
            self._add_data(bias),
        ]
        self._add_convolution_operator(inputs, output, stride, is_depthwise)
        return output

    def add_prelu(self, source: FeatureMap, slopes: NDArray[np.float32]) -> FeatureMap:
        """Multiply the negative values of a float32 `source` by their channels' `slopes`."""
        output = self._add_feature_map(source.side, source.channels, None)
        inputs = [source.index, self._add_data(slopes.reshape(1, 1, source.channels))]
        self._add_operator(Operator.PRELU, inputs, output)
        return output

    def add_average_pool(self, source: FeatureMap, output_side: int) -> FeatureMap:
        """Average a float32 `source` over a grid of `output_side` × `output_side` cells."""
        size, remainder = divmod(source.side, output_side)
        if remainder:
            raise ValueError(f"output_side={output_side} must divide the side {source.side}")
        output = self._add_feature_map(output_side, source.channels, None)
        operator = self._add_operator(Operator.AVERAGE_POOL_2D, [source.index], output)
        operator.builtinOptionsType = schema.BuiltinOptions.Pool2DOptions
        operator.builtinOptions = schema.Pool2DOptionsT(
            padding=schema.Padding.VALID,
            strideW=size,
            strideH=size,
            filterWidth=size,
            filterHeight=size,
        )
        return output

    def serialize(self, outputs: Sequence[FeatureMap]) -> bytes:
        """Return the bytes of a `.tflite` file."""
        subgraph = schema.SubGraphT(
            tensors=self._tensors,
            inputs=[self.input.index],
            outputs=[output.index for output in outputs],
            operators=self._operators,
        )
        model = schema.ModelT(
            version=_SCHEMA_VERSION,
            operatorCodes=[schema.OperatorCodeT(builtinCode=code) for code in self._operator_codes],
            subgraphs=[subgraph],
            buffers=self._buffers,
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), _FILE_IDENTIFIER)
        return bytes(builder.Output())

    def _add_convolution_operator(
        self, inputs: list[int], output: FeatureMap, stride: int, is_depthwise: bool = False
    ) -> None:
        if is_depthwise:
            operator = self._add_operator(Operator.DEPTHWISE_CONV_2D, inputs, output)
            operator.builtinOptionsType = schema.BuiltinOptions.DepthwiseConv2DOptions
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1)
        else:
            operator = self._add_operator(Operator.CONV_2D, inputs, output)
            operator.builtinOptionsType = schema.BuiltinOptions.Conv2DOptions
            options = schema.Conv2DOptionsT()
        options.padding = schema.Padding.VALID if stride > 1 else schema.Padding.SAME
        options.strideW = stride
        options.strideH = stride
        operator.builtinOptions = options

    def _pad_for_stride(self, source: FeatureMap, kernel_size: int, stride: int) -> FeatureMap:
        """With a stride, SAME would pad the bottom and right only."""
        if stride == 1 or kernel_size % 2 == 0:
            return source
        border = kernel_size // 2
        borders = np.array([[0, 0], [border, border], [border, border], [0, 0]], np.int32)
        side = source.side + 2 * border
        output = self._add_feature_map(side, source.channels, source.quantization)
        self._add_operator(Operator.PAD, [source.index, self._add_data(borders)], output)
        return output

    def _add_operator(self, code: int, inputs: list[int], output: FeatureMap) -> schema.OperatorT:
        if code not in self._operator_codes:
            self._operator_codes.append(code)
        operator = schema.OperatorT(
            opcodeIndex=self._operator_codes.index(code), inputs=inputs, outputs=[output.index]
        )
        self._operators.append(operator)
        return operator

    def _add_feature_map(
        self, side: int, channels: int, quantization: Quantization | None
    ) -> FeatureMap:
        dtype = "int8" if quantization else "float32"
        tensor = schema.TensorT(shape=[1, side, side, channels], type=_TENSOR_TYPES[dtype])
        return FeatureMap(self._add_tensor(tensor, quantization), side, channels, quantization)

    def _add_data(
        self,
        values: NDArray[Any],
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> int:
        tensor = schema.TensorT(
            shape=list(values.shape),
            type=_TENSOR_TYPES[values.dtype.name],
            buffer=len(self._buffers),
            name=name,
        )
        self._buffers.append(schema.BufferT(data=values.ravel().view(np.uint8)))
        return self._add_tensor(tensor, quantization)

    def _add_tensor(self, tensor: schema.TensorT, quantization: Quantization | None) -> int:
        if quantization:
            scales = np.array(quantization.scale, np.float32, ndmin=1)
            zero_points = np.full(len(scales), quantization.zero_point, np.int64)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=zero_points
            )
        self._tensors.append(tensor)
        return len(self._tensors) - 1


def read_named_kernels(content: bytes) -> dict[str, NDArray[np.int8]]:
    """Return the `kernels` that were passed to `ModelWriter.add_convolution`, by `name`."""
    model = schema.ModelT.InitFromPackedBuf(content)
    return {
        tensor.name.decode(): model.buffers[tensor.buffer].data.view(np.int8).reshape(tensor.shape)
        for tensor in model.subgraphs[0].tensors
        if tensor.name
    }
