"""A whole training run: from located faces, through its stages, to the network's weights."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from recognition.engines.network import EMBEDDING_SIZE
from recognition.errors import ModelPackError
from recognition.fitting.datasets import FaceLocator, LabeledImage, LocatedFace
from recognition.media.model_io import Arrays
from recognition.progress import Progress
from recognition.training.head import HeadPlan
from recognition.training.head.attributes import (
    MIN_LABELED_FACE_COUNT,
    estimate_with_built_in_engine,
    estimate_with_teacher,
)
from recognition.training.head.dataset import align_faces
from recognition.training.head.devices import select_device
from recognition.training.head.distillation import DistillationObjective
from recognition.training.head.histograms import preprocess_faces
from recognition.training.head.margin import MarginObjective, index_people, select_repeated_people
from recognition.training.head.network import DEFAULT_ARCHITECTURE, TrainableNetwork
from recognition.training.head.stages import StageRunner
from recognition.training.head.teachers import load_teacher
from recognition.training.head.trainer import Objective, Trainer

MIN_FACE_COUNT = 40
_FILTER_FACE_COUNT = 300


@torch.random.fork_rng(devices=[])
def train_network(
    faces: Sequence[LocatedFace],
    attribute_images: Sequence[LabeledImage],
    start_weights: Arrays | None,
    plan: HeadPlan,
    finder: FaceLocator,
    progress: Progress,
) -> Arrays:
    """Train on `faces` as `plan` says, and return PCANet's filters and the network's weights.

    `attribute_images` have a gender and an age, and serve only to fine-tune a teacher. A network
    with `start_weights` keeps their filters, widths and outputs. After an interruption, the same
    call continues from the plan's checkpoint; delete that file once the result is stored.
    """
    device = select_device()
    teacher = None
    if plan.teacher_path:
        _require_faces(faces)
        teacher = load_teacher(plan.teacher_path, faces, finder, device, progress)
    else:
        faces = select_repeated_people(faces)
    fingerprint = _compute_fingerprint(faces, attribute_images, start_weights, plan)
    runner = StageRunner(plan.checkpoint_path, fingerprint, progress)
    aligned = align_faces(faces, progress)
    network = _create_network(aligned.pixels, start_weights)
    network.to(device, memory_format=torch.channels_last).eval()

    backbone = teacher.backbone if teacher else None
    if not network.has_attributes:
        attributes = torch.empty(len(faces), 0)
    elif backbone is not None and len(attribute_images) >= MIN_LABELED_FACE_COUNT:
        labeled_faces = finder.locate(attribute_images, progress)
        _require_faces(labeled_faces)
        attributes = estimate_with_teacher(
            aligned.pixels, backbone, labeled_faces, runner, progress
        )
    else:
        attributes = estimate_with_built_in_engine(faces, runner)

    start_embeddings = None
    if start_weights:
        start_embeddings = runner.compute_rows(
            lambda batch: network(aligned.pixels[batch].to(device))[0],
            shape=(len(faces), EMBEDDING_SIZE),
            key="start",
            description="Describing faces",
        )
    objective: Objective
    if teacher:
        objective = DistillationObjective(
            network, aligned, attributes, start_embeddings, teacher=teacher, runner=runner
        )
    else:
        objective = MarginObjective(
            network, aligned.pixels, index_people(faces), attributes, start_embeddings
        )
    trainer = Trainer(objective.to(device), plan.sample_count)
    runner.run_stage(trainer, "student", "Training the head")
    return network.export_weights()


def _require_faces(faces: Sequence[LocatedFace]) -> None:
    if len(faces) < MIN_FACE_COUNT:
        raise ModelPackError(
            f"Distillation needs at least {MIN_FACE_COUNT} faces, and found {len(faces)}. "
            "Add more: tens of thousands make a good network."
        )


def _create_network(pixels: Tensor, start_weights: Arrays | None) -> TrainableNetwork:
    torch.manual_seed(0)
    if start_weights:
        if len(start_weights["project.linear.weight"]) < EMBEDDING_SIZE:
            raise ModelPackError(
                f"Only a head with {EMBEDDING_SIZE} dimensions can be trained further. "
                "Train one from the beginning."
            )
        return TrainableNetwork.from_weights(start_weights)
    network = TrainableNetwork(DEFAULT_ARCHITECTURE)
    indices = torch.linspace(0, len(pixels) - 1, min(_FILTER_FACE_COUNT, len(pixels))).long()
    network.pcanet.fit(preprocess_faces(pixels[indices]))
    return network


def _compute_fingerprint(
    faces: Sequence[LocatedFace],
    attribute_images: Sequence[LabeledImage],
    start_weights: Arrays | None,
    plan: HeadPlan,
) -> str:
    """Landmarks represent the images: they are in memory, and the same in a moved directory."""
    digest = hashlib.sha256(plan.teacher_path.read_bytes() if plan.teacher_path else b"")
    digest.update(np.array([plan.sample_count, len(attribute_images)]).tobytes())
    digest.update(index_people(faces).numpy().tobytes())
    for array in (*(start_weights or {}).values(), *(face.mesh.points for face in faces)):
        digest.update(array.tobytes())
    return digest.hexdigest()
