"""Synthetic people and tiny face networks, for training and evaluation without research data."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.faces import load_portrait, save_image


def make_synthetic_photo(person, photo_index):
    """Return a portrait whose red channel has a random pattern, seeded by the number `person`."""
    person_rng = np.random.default_rng(person)
    photo_rng = np.random.default_rng([person, photo_index])
    photo = load_portrait("eileen") * 0.8
    pattern = person_rng.normal(0, 22, (30, 30))
    photo[..., 0] += cv2.resize(pattern, (240, 240), interpolation=cv2.INTER_CUBIC)
    photo = photo * photo_rng.uniform(0.9, 1.1) + photo_rng.normal(0, 3, photo.shape)
    photo = np.clip(photo, 0, 255).astype(np.uint8)
    degrees = photo_rng.uniform(-8, 8)
    scale = photo_rng.uniform(0.9, 1.1)
    transform = cv2.getRotationMatrix2D((120, 120), degrees, scale)
    return cv2.warpAffine(photo, transform, (240, 240), borderMode=cv2.BORDER_REPLICATE)


def write_synthetic_dataset(directory, person_count, photo_count):
    """Write `photo_count` photos per person into `directory`, in LFW's layout."""
    for person in range(person_count):
        for index in range(1, photo_count + 1):
            path = directory / f"P{person}" / f"P{person}_{index:04d}.jpg"
            save_image(make_synthetic_photo(person, index), path)
    return directory


def write_network(path, blind=False, channels_last=False):
    """Write an ONNX network that takes BGR from 0 to 1, and pools red minus green.

    With `blind`, its output is constant.
    """
    channel_weights = np.zeros((1, 3, 1, 1), np.float32)
    channel_weights[0, 1:, 0, 0] = (0, 0) if blind else (-1, 1)
    constants = {
        "low": np.float32(0),
        "high": np.float32(1),
        "mix": channel_weights,
        "bias": np.float32([-0.1]),
        "window": np.pad(np.ones((8, 8), np.float32), ((4, 2), (3, 3)))[None, None],
    }
    order = [0, 3, 1, 2] if channels_last else [0, 1, 2, 3]
    nodes = [
        helper.make_node("Transpose", ["input"], ["planes"], perm=order),
        helper.make_node("Clip", ["planes", "low", "high"], ["clipped"]),
        helper.make_node("Conv", ["clipped", "mix", "bias"], ["red"]),
        helper.make_node("AveragePool", ["red"], ["cells"], kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Mul", ["cells", "window"], ["face"]),
        helper.make_node("Flatten", ["face"], ["output"]),
    ]
    shape = [1, 112, 112, 3] if channels_last else [1, 3, 112, 112]
    return _write_onnx(path, nodes, constants, shape, output_size=196)


def write_small_sface(path):
    """Write a network with SFace's input and output: a random projection of a pooled image."""
    projection = np.random.default_rng(0).standard_normal((588, 128), np.float32)
    nodes = [
        helper.make_node("AveragePool", ["input"], ["cells"], kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Flatten", ["cells"], ["flat"]),
        helper.make_node("MatMul", ["flat", "projection"], ["output"]),
    ]
    constants = {"projection": projection - projection.mean(0)}
    return _write_onnx(path, nodes, constants, [1, 3, 112, 112], output_size=128)


def _write_onnx(path, nodes, constants, input_shape, output_size):
    """List the weights as inputs, before the image, as some exporters do."""
    weights = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    ]
    inputs = [*((tensor.name, tensor.dims) for tensor in weights), ("input", input_shape)]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims) for name, dims in inputs],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, output_size])],
        weights,
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path
