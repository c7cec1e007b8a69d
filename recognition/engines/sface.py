"""SFace: its download, and the model pack that is built from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from recognition.arrays import Floats, Image, l2_normalize
from recognition.engines.download import Download
from recognition.engines.model_pack import ModelPack, make_pack
from recognition.engines.onnx_engine import InputFormat, OnnxEngine
from recognition.engines.sface_network import SFACE_SHA256
from recognition.engines.similarity import Calibration, EmbeddingSpace
from recognition.media.files import ASSETS_DIRECTORY
from recognition.media.model_io import Arrays, quantize_int8, read_model, write_model
from recognition.parallel import map_threads
from recognition.progress import Progress, track_progress
from recognition.serialization import from_stored, to_stored

_FILE_NAME = "face_recognition_sface_2021dec_int8bq.onnx"
SFACE_DOWNLOAD = Download(
    name="SFace",
    urls=(
        f"https://huggingface.co/opencv/face_recognition_sface/resolve/main/{_FILE_NAME}",
        f"https://github.com/opencv/opencv_zoo/raw/main/models/face_recognition_sface/{_FILE_NAME}",
    ),
    sha256=SFACE_SHA256,
    megabytes=11,
    terms="Apache-2.0, from huggingface.co or github.com",
)

_KIT_PATH = ASSETS_DIRECTORY / "sface-kit.npz"
_KIT_FORMAT = 1
_INPUT_FORMAT = InputFormat(scaling="0 to 255")
_EMBEDDING_SIZE = 128
_VALIDATION_IMPOSTOR_COUNT = 48  # of the synthetic faces; the rest are negatives


@dataclass(frozen=True, slots=True, eq=False)
class SfaceKit:
    """The data that ships for SFace. Only the calibration is derived from the network.

    The negatives are synthetic faces: random mixtures of eigenfaces, which show no real person.
    """

    mean: Floats  # (side, side, 3) of aligned RGB faces
    eigenfaces: Floats  # (K, side · side · 3)
    mixtures: Floats  # (faces, K)
    calibration: Calibration
    notes: dict[str, float]

    def render_face(self, index: int) -> Image:
        """Return the synthetic face at `index`, at the network's input size."""
        face = self.mean + (self.mixtures[index] @ self.eigenfaces).reshape(self.mean.shape)
        size = _INPUT_FORMAT.size
        return cv2.resize(face.clip(0, 255), (size, size), interpolation=cv2.INTER_CUBIC)

    def save(self, path: Path) -> None:
        eigenfaces, scales = quantize_int8(self.eigenfaces)
        metadata = {"calibration": to_stored(self.calibration), "notes": self.notes}
        arrays = {
            "mean": self.mean,
            "eigenfaces": eigenfaces,
            "step": scales,
            "about": np.array(json.dumps(metadata)),
            "mixtures": self.mixtures.astype(np.float16),
        }
        write_model(path, arrays, _KIT_FORMAT)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        metadata = json.loads(str(arrays["about"]))
        return cls(
            mean=arrays["mean"],
            eigenfaces=arrays["eigenfaces"] * arrays["step"],
            mixtures=arrays["mixtures"].astype(np.float32),
            calibration=from_stored(Calibration, metadata["calibration"]),
            notes=metadata["notes"],
        )


def create_sface_pack(model: bytes, progress: Progress, kit: SfaceKit | None = None) -> ModelPack:
    """Build a pack from `model`, SFace's ONNX file. `kit` defaults to the one that ships."""
    kit = kit or read_model(_KIT_PATH, SfaceKit.from_arrays, _KIT_FORMAT, "Reinstall Minuteface")
    engine = OnnxEngine(model, _INPUT_FORMAT, nuisance=np.zeros((0, _EMBEDDING_SIZE), np.float32))

    def embed_face(index: int) -> Floats:
        return engine.run(_INPUT_FORMAT.create_tensor(kit.render_face(index)))

    indices = track_progress(range(len(kit.mixtures)), "Making negatives", progress)
    embeddings = l2_normalize(np.array(list(map_threads(embed_face, indices))))
    impostors, negatives = np.split(embeddings, [_VALIDATION_IMPOSTOR_COUNT])
    space = EmbeddingSpace.build(negatives, impostors, kit.calibration)
    return make_pack("SFace", engine, space, {**kit.notes, "made_up_negatives": len(embeddings)})
