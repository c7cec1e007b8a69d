"""Changing the input size of a fully convolutional TensorFlow Lite model."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema


def resize_input(content: bytes, height: int, width: int) -> bytes:
    """Return the `.tflite` file `content` with an input of `height` × `width` pixels.

    Both must be multiples of the model's total stride. LiteRT derives every other shape from the
    input's, except for the output sizes of bilinear upsampling, which are constants.
    """
    buffer = bytearray(content)  # the arrays below are views of it
    model = schema.Model.GetRootAs(buffer)
    graph = model.Subgraphs(0)
    input_size = graph.Tensors(graph.Inputs(0)).ShapeAsNumpy()[1:3]
    upsampling_indices = [
        index
        for index in range(model.OperatorCodesLength())
        if model.OperatorCodes(index).BuiltinCode() == schema.BuiltinOperator.RESIZE_BILINEAR
    ]
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        if operator.OpcodeIndex() in upsampling_indices:
            size_buffer = model.Buffers(graph.Tensors(operator.Inputs(1)).Buffer())
            output_size = graph.Tensors(operator.Outputs(0)).ShapeAsNumpy()[1:3]
            size_buffer.DataAsNumpy().view(np.int32)[:] = (
                output_size * (height, width) // input_size
            )
    input_size[:] = height, width
    return bytes(buffer)
