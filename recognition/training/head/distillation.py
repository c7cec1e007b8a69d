"""Distillation: the network sees an augmented face, and predicts a teacher's clean embedding."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from recognition.engines.network import EMBEDDING_SIZE
from recognition.training.head.attributes import compute_attribute_loss
from recognition.training.head.augmentation import augment_faces
from recognition.training.head.dataset import AlignedFaces, select_batch
from recognition.training.head.morphs import morph_faces, select_pairs
from recognition.training.head.network import TrainableNetwork
from recognition.training.head.stages import StageRunner
from recognition.training.head.teachers import Teacher
from recognition.training.head.trainer import Objective, OptimizerConfig

_BATCH_SIZE = 512
_REAL_FRACTION = 0.2  # of a batch; the rest are morphs
# A teacher costs several times as much as the student, so each morph serves about six samples.
_NEW_MORPH_FRACTION = 0.125  # of a batch
_MORPH_BUFFER_STEPS = 512  # for which a morph is kept: 430 MB at the full batch size
_ATTRIBUTE_WEIGHT = 0.02
_PAIRING_ATTRIBUTE_WEIGHT = 0.5  # against the embedding, when similar faces are paired
_FINE_TUNING_RATE_FACTOR = 0.05


class DistillationObjective(Objective):
    """The squared error to the teacher's embeddings of real `faces` and of their morphs.

    That loss is lowest at the expected embedding, which is shorter the less of a face is visible.
    `attributes` has shape (N, 2) or (N, 0). `start_embeddings` are those of a `network` that is
    already trained, and otherwise None.
    """

    config = OptimizerConfig(
        warmup_fraction=0.02,
        adamw_rate=0.004,
        adamw_decay=0.02,
        adamw_betas=(0.9, 0.99),
        muon_rate=0.015,
        muon_decay=0.025,
    )

    def __init__(
        self,
        network: TrainableNetwork,
        faces: AlignedFaces,
        attributes: Tensor,
        start_embeddings: Tensor | None,
        *,
        teacher: Teacher,
        runner: StageRunner,
    ) -> None:
        super().__init__()
        self.network = network
        self.batch_size = min(_BATCH_SIZE, len(faces.pixels))
        self._faces = faces
        self._attributes = attributes
        self._teacher = teacher
        self._device = next(network.parameters()).device
        teacher_embeddings = runner.compute_rows(
            lambda batch: _embed_with_mirror(teacher, faces.pixels[batch]),
            shape=(len(faces.pixels), teacher.embedding_size),
            key="teacher",
            description="Running the teacher",
        )
        self._basis = compute_principal_basis(teacher_embeddings)
        if start_embeddings is not None:
            self.rate_factor = _FINE_TUNING_RATE_FACTOR
            rotation, scale = solve_procrustes(self._project(teacher_embeddings), start_embeddings)
            self._basis = self._basis @ rotation
            network.scale_embeddings(scale)
        self._targets = self._project(teacher_embeddings)
        self._pairing_keys = torch.cat([self._targets, _PAIRING_ATTRIBUTE_WEIGHT * attributes], 1)
        self._morphs = MorphBuffer(_MORPH_BUFFER_STEPS)

    def compute_loss(self, step: int, completed_fraction: float) -> Tensor:
        """Add new morphs to the buffer, and return the loss of a batch of real faces and morphs."""
        self._add_morphs(math.ceil(_NEW_MORPH_FRACTION * self.batch_size))
        real_count = math.ceil(_REAL_FRACTION * self.batch_size)
        batch = select_batch(step, len(self._targets), real_count)
        morph_pixels, morph_targets = self._morphs.sample(self.batch_size - real_count)
        pixels = torch.cat([self._faces.pixels[batch], morph_pixels]).to(self._device)
        targets = torch.cat([self._targets[batch], morph_targets]).to(self._device)
        embeddings, attributes = self.network(augment_faces(pixels))
        identity_loss = (embeddings - targets).square().sum(1).mean()
        attribute_targets = self._attributes[batch].to(self._device)
        attribute_loss = compute_attribute_loss(attributes[:real_count], attribute_targets)
        return identity_loss + _ATTRIBUTE_WEIGHT * attribute_loss

    @torch.no_grad()
    def _add_morphs(self, count: int) -> None:
        pair = select_pairs(self._faces.landmarks, self._pairing_keys, count)
        pixels = [self._faces.pixels[indices].to(self._device) for indices in pair]
        landmarks = [self._faces.landmarks[indices].to(self._device) for indices in pair]
        morphs = morph_faces(pixels[0], pixels[1], landmarks[0], landmarks[1]).cpu()
        self._morphs.add(morphs, self._project(self._teacher.compute_embeddings(morphs)))

    def _project(self, teacher_embeddings: Tensor) -> Tensor:
        return functional.normalize(teacher_embeddings @ self._basis)


class MorphBuffer:
    """A ring buffer of the last `capacity` equally large batches of morphs, with their targets.

    It is not part of a checkpoint: a resumed run fills it with new morphs.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._batch_count = 0
        self._pixels = torch.empty(0)
        self._targets = torch.empty(0)

    def add(self, pixels: Tensor, targets: Tensor) -> None:
        """Store a batch, in place of the oldest one if the buffer is full."""
        if not self._batch_count:
            self._pixels = pixels.new_empty(self._capacity, *pixels.shape)
            self._targets = targets.new_empty(self._capacity, *targets.shape)
        self._pixels[self._batch_count % self._capacity] = pixels
        self._targets[self._batch_count % self._capacity] = targets
        self._batch_count += 1

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Draw the pixels and targets of `count` morphs, with replacement."""
        pixels = self._pixels[: self._batch_count].flatten(0, 1)
        targets = self._targets[: self._batch_count].flatten(0, 1)
        indices = torch.randint(len(pixels), (count,))
        return pixels[indices], targets[indices]


def compute_principal_basis(embeddings: Tensor) -> Tensor:
    """Return the (D, `EMBEDDING_SIZE`) main directions of (N, D) `embeddings`, not centered.

    Columns beyond D are zero.
    """
    _, eigenvectors = torch.linalg.eigh((embeddings.T @ embeddings).double())
    basis = eigenvectors.flip(1)[:, :EMBEDDING_SIZE].float()
    return functional.pad(basis, (0, EMBEDDING_SIZE - basis.shape[1]))


def solve_procrustes(targets: Tensor, embeddings: Tensor) -> tuple[Tensor, float]:
    """Return the orthogonal R and the scale s that minimize |`targets` R - s `embeddings`|."""
    left, singular_values, right = torch.linalg.svd((targets.T @ embeddings).double())
    return (left @ right).float(), float(singular_values.sum() / embeddings.square().sum())


def _embed_with_mirror(teacher: Teacher, pixels: Tensor) -> Tensor:
    total = teacher.compute_embeddings(pixels) + teacher.compute_embeddings(pixels.flip(3))
    return functional.normalize(total)
