"""Running a TensorFlow Lite model in LiteRT: one tensor in, tensors out."""

import threading

from ai_edge_litert.interpreter import Interpreter

from recognition.arrays import Floats


class Model:
    """A loaded model with one input. Concurrent calls of `run` take turns."""

    def __init__(self, content: bytes) -> None:
        """Load the bytes of a `.tflite` file. Native code cannot open every path on Windows."""
        self._interpreter = Interpreter(model_content=content)
        self._interpreter.allocate_tensors()
        (input_details,) = self._interpreter.get_input_details()
        self._input_index = input_details["index"]
        self._output_indices = [
            details["index"] for details in self._interpreter.get_output_details()
        ]
        self._lock = threading.Lock()

    def run(self, tensor: Floats) -> list[Floats]:
        """Return every output for a float32 `tensor`. Neither has the batch axis."""
        with self._lock:
            self._interpreter.set_tensor(self._input_index, tensor[None])
            self._interpreter.invoke()  # releases the GIL
            return [self._interpreter.get_tensor(index)[0] for index in self._output_indices]
