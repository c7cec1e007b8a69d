"""Any ArcFace-style ONNX face network."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from recognition.arrays import Floats, Image, l2_normalize
from recognition.engines.base import Engine, EngineKind, EngineOutput
from recognition.engines.onnx_network import OnnxNetwork
from recognition.engines.sface_network import SFACE_SHA256, SfaceNetwork
from recognition.faces.alignment import FaceCrop, align_five_points
from recognition.media.model_io import Arrays
from recognition.serialization import from_stored, stored_keys, to_stored

# The least margin of a user's network, for impostors at one camera, whom its calibration data
# lacks. At 3, MobileFaceNet accepted such a pair. At this margin it still misses no webcam clip.
MIN_MARGIN_LLR = 6.5
# By stored name: the offsets subtracted from the RGB values, and the divisors applied next.
SCALINGS = {
    "-1 to 1": ((127.5,) * 3, (127.5,) * 3),
    "0 to 255": ((0.0,) * 3, (1.0,) * 3),
    "0 to 1": ((0.0,) * 3, (255.0,) * 3),
    "ImageNet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "-128 to 127": ((127.5,) * 3, (1.0,) * 3),
}


@stored_keys("size", "channels_last", "scaling", "bgr", flip_above_yaw="mirror_beyond")
@dataclass(frozen=True, slots=True)
class InputFormat:
    """A network's preprocessing. An ONNX file does not declare it, so fitting measures it."""

    size: int = 112  # pixels on each side
    channels_last: bool = False
    scaling: str = "-1 to 1"  # a key of `SCALINGS`
    bgr: bool = False
    flip_above_yaw: float = 20.0  # degrees; above it, adding the mirror image is worth a second run

    def create_tensor(self, face: Image) -> Floats:
        """Convert an aligned RGB `face` to the network's input, with a batch axis."""
        offset, scale = np.array(SCALINGS[self.scaling], np.float32)
        tensor = (face - offset) / scale
        if self.bgr:
            tensor = tensor[..., ::-1]
        if not self.channels_last:
            tensor = tensor.transpose(2, 0, 1)
        return np.ascontiguousarray(tensor)[None]


def suppress_nuisance(vectors: Floats, nuisance: Floats) -> Floats:
    """Shrink `vectors` along each of the (K, D) `nuisance` axes by that axis's squared norm."""
    return l2_normalize(vectors - vectors @ nuisance.T @ nuisance)


class OnnxEngine(Engine):
    """An ArcFace-style network, with the input format that was measured for it."""

    kind = EngineKind.ONNX

    def __init__(
        self, model: bytes, input_format: InputFormat, nuisance: Floats | None = None
    ) -> None:
        self.model = model
        self.input_format = input_format
        self.nuisance = nuisance  # see `suppress_nuisance`
        is_sface = hashlib.sha256(model).hexdigest() == SFACE_SHA256
        self.network = SfaceNetwork(model) if is_sface else OnnxNetwork(model)

    @property
    def embedding_size(self) -> int:
        size = self.input_format.size
        return len(self.run(self.input_format.create_tensor(np.zeros((size, size, 3), np.uint8))))

    def embed_crops(self, crops: Sequence[FaceCrop]) -> Iterator[EngineOutput]:
        pending_embeddings = [self._submit_face(crop, self.input_format) for crop in crops]
        embeddings = (get_embedding() for get_embedding in pending_embeddings)
        if self.nuisance is not None:
            embeddings = (suppress_nuisance(embedding, self.nuisance) for embedding in embeddings)
        return map(EngineOutput, embeddings)

    def embed(self, crop: FaceCrop, input_format: InputFormat) -> Floats:
        """Return the unit embedding of `crop` under `input_format`, with no nuisance removed."""
        return self._submit_face(crop, input_format)()

    def _submit_face(self, crop: FaceCrop, input_format: InputFormat) -> Callable[[], Floats]:
        """Start the network. Call the returned function to wait for it."""
        face = align_five_points(crop, input_format.size)
        is_turned = abs(crop.mesh.pose.yaw) > input_format.flip_above_yaw
        pending_vectors = [
            self.network.submit(partial(self.run, input_format.create_tensor(view)))
            for view in ([face, face[:, ::-1]] if is_turned else [face])
        ]
        return lambda: l2_normalize(np.sum([get_vector() for get_vector in pending_vectors], 0))

    def run(self, tensor: Floats) -> Floats:
        """Return the network's flattened output, clipped to finite values."""
        return np.clip(np.nan_to_num(self.network.run(tensor).ravel()), -1e15, 1e15)

    def get_onnx_model(self) -> bytes:
        return self.model

    def to_arrays(self) -> Arrays:
        return {
            "model": np.frombuffer(self.model, np.uint8),
            "input": np.array(json.dumps(to_stored(self.input_format))),
            "nuisance": np.asarray(self.nuisance),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        input_format = from_stored(InputFormat, json.loads(str(arrays["input"])))
        return cls(arrays["model"].tobytes(), input_format, arrays["nuisance"])
