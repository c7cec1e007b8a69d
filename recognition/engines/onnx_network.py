"""Running a user's ONNX network with `cv2.dnn`."""

import contextlib
from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from recognition.arrays import Floats
from recognition.errors import ModelPackError
from recognition.parallel import PerThread


class OnnxNetwork:
    """A network with one image as its input. Thread-safe."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._networks = PerThread(self._load)  # a cv2.dnn network holds its input

    def run(self, tensor: Floats) -> Floats:
        """Return the first output for an input `tensor` that includes the batch axis."""
        network = self._networks.get()
        network.setInput(tensor, self._image_input[0])
        return np.asarray(network.forward(), np.float32)

    def submit(self, task: Callable[[], Floats]) -> Callable[[], Floats]:
        """Start a `task` that calls `run`, and return a getter for its result.

        It runs at once, as OpenCV uses every core, and each thread would load the network again.
        """
        output = task()
        return lambda: output

    @property
    def input_shape(self) -> list[int]:
        """The declared shape, with 0 for a dynamic axis; empty if the file declares none.

        OpenCV does not check the shape, and reads past its buffers when given another.
        """
        self._networks.get()  # raises `ModelPackError` for an invalid file
        return self._image_input[1]

    @cached_property
    def _image_input(self) -> tuple[str, list[int]]:
        """The name and shape of the input that is no initializer. Many exports list those too."""
        import onnx  # slow to import, and the built-in engine does not need it

        graph = onnx.load_model_from_string(self._model).graph
        initializer_names = {initializer.name for initializer in graph.initializer}
        for value in graph.input:
            if value.name not in initializer_names:
                return value.name, [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        return "", []

    def _load(self) -> cv2.dnn.Net:
        with contextlib.suppress(cv2.error):
            network = cv2.dnn.readNetFromONNX(np.frombuffer(self._model, np.uint8))
            if not network.empty():
                return network
        raise ModelPackError(
            "OpenCV cannot load this model: the file is damaged, is not ONNX, or uses layers "
            "that OpenCV lacks. Download it again, or try another model."
        )
