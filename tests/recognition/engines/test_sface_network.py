"""SFace gives the same output in LiteRT as its ONNX file does in OpenCV."""

import numpy as np

from recognition.engines.onnx_engine import InputFormat, OnnxEngine
from recognition.engines.onnx_network import OnnxNetwork
from recognition.engines.sface_network import SfaceNetwork


def test_converted_sface_matches_onnx_file(research_data):
    model = (research_data / "models" / "face_recognition_sface_2021dec_int8bq.onnx").read_bytes()
    tensor = np.random.default_rng(0).uniform(0, 255, (1, 3, 112, 112)).astype(np.float32)
    network = OnnxEngine(model, InputFormat()).network
    assert isinstance(network, SfaceNetwork)
    np.testing.assert_allclose(network.run(tensor), OnnxNetwork(model).run(tensor), atol=1e-4)
