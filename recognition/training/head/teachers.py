"""The face networks that can be distilled. They see the same gray faces as the student."""

import math
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from recognition.arrays import Floats, Image, l2_normalize
from recognition.engines.onnx_engine import OnnxEngine
from recognition.errors import CORRUPT_FILE_ERRORS, ModelPackError
from recognition.fitting.augmentation import Augmenter
from recognition.fitting.datasets import FaceLocator, LocatedFace
from recognition.fitting.onnx import ValidationSet, measure_onnx_engine
from recognition.parallel import map_threads
from recognition.progress import Progress
from recognition.training.head.devices import use_mixed_precision

# The backbones of EdgeFace XXS, XS, S and Base (George et al., 2024), as timm names them.
_EDGEFACE_BACKBONES = ("edgenext_xx_small", "edgenext_x_small", "edgenext_small", "edgenext_base")
_EDGEFACE_EMBEDDING_SIZE = 512
_TRIAL_FACE_COUNT = 200  # on which an ONNX network's input format is measured


class Teacher(Protocol):
    """A face network that is stronger than its student."""

    embedding_size: int
    backbone: nn.Module | None  # a timm model, if the teacher can be fine-tuned

    def compute_embeddings(self, pixels: Tensor) -> Tensor:
        """Embed (N, 1, 112, 112) gray bytes as (N, D) unit vectors, both in main memory."""


def load_teacher(
    path: Path,
    faces: Sequence[LocatedFace],
    finder: FaceLocator,
    device: torch.device,
    progress: Progress,
) -> Teacher:
    """Load an ONNX face network, whose input format is measured on `faces`, or EdgeFace.

    Raises `ModelPackError` if `path` is neither.
    """
    if path.suffix.lower() == ".onnx":
        # Consecutive faces may all show one person.
        trial_faces = faces[:: math.ceil(len(faces) / _TRIAL_FACE_COUNT)]
        trials = ValidationSet.from_faces(trial_faces, Augmenter(faces, finder))
        engine, _ = measure_onnx_engine(path.read_bytes(), path.name, trials, progress)
        return OnnxTeacher(engine)
    return EdgeFaceTeacher(load_edgeface(path), device)


class OnnxTeacher:
    """An ONNX face network. It runs on the processor."""

    backbone = None

    def __init__(self, engine: OnnxEngine) -> None:
        self._engine = engine
        self.embedding_size = engine.embedding_size

    def compute_embeddings(self, pixels: Tensor) -> Tensor:
        embeddings = np.array(list(map_threads(self._embed_face, pixels[:, 0].numpy())))
        return torch.from_numpy(l2_normalize(embeddings))

    def _embed_face(self, gray: Image) -> Floats:
        input_format = self._engine.input_format
        resized = cv2.resize(gray, (input_format.size, input_format.size))
        return self._engine.run(
            input_format.create_tensor(cv2.cvtColor(resized, cv2.COLOR_GRAY2RGB))
        )


class EdgeFaceTeacher:
    """An EdgeFace network in PyTorch."""

    def __init__(self, backbone: nn.Module, device: torch.device) -> None:
        self.backbone = backbone.to(device, memory_format=torch.channels_last).eval()
        self.embedding_size = _EDGEFACE_EMBEDDING_SIZE
        self._device = device

    @torch.no_grad()
    def compute_embeddings(self, pixels: Tensor) -> Tensor:
        return functional.normalize(run_backbone(self.backbone, pixels.to(self._device))).cpu()


def run_backbone(backbone: nn.Module, pixels: Tensor) -> Tensor:
    """Run EdgeFace, or a fine-tuned copy, on (N, 1, H, W) gray values from 0 to 255."""
    images = (pixels / 127.5 - 1).expand(-1, 3, -1, -1)
    with use_mixed_precision(pixels.device):
        return backbone(images.contiguous(memory_format=torch.channels_last)).float()


def load_edgeface(path: Path) -> nn.Module:
    """Load a checkpoint as EdgeFace's authors publish it. No code in the file is executed."""
    message = (
        f"{path} is not a checkpoint of EdgeFace, or is damaged. "
        "Give one such as edgeface_base.pt, or a face network whose name ends in .onnx."
    )
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True)
        weights = {name.removeprefix("model."): checkpoint[name].float() for name in checkpoint}
        weights = _merge_low_rank_layers(weights)
    except (*CORRUPT_FILE_ERRORS, pickle.UnpicklingError, AttributeError, TypeError) as error:
        raise ModelPackError(message) from error
    for name in _EDGEFACE_BACKBONES:
        backbone = timm.create_model(name, num_classes=_EDGEFACE_EMBEDDING_SIZE)
        if _get_shapes(backbone.state_dict()) == _get_shapes(weights):
            backbone.load_state_dict(weights)
            return backbone
    raise ModelPackError(message)


def _merge_low_rank_layers(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The smaller networks store a linear layer as the factors `linear1` and `linear2`."""
    merged = {}
    for name, tensor in weights.items():
        if name.endswith(".linear2.weight"):
            tensor = tensor @ weights[name.replace(".linear2.", ".linear1.")]
        if ".linear1." not in name:
            merged[name.replace(".linear2.", ".")] = tensor
    return merged


def _get_shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}
