"""Training on labeled people, with a cosine margin (Wang et al., 2018)."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from recognition.engines.network import EMBEDDING_SIZE
from recognition.errors import ModelPackError
from recognition.fitting.datasets import LocatedFace
from recognition.training.head.attributes import compute_attribute_loss
from recognition.training.head.augmentation import augment_faces
from recognition.training.head.dataset import select_batch
from recognition.training.head.network import TrainableNetwork
from recognition.training.head.trainer import Objective, OptimizerConfig

MIN_PERSON_COUNT = 20
_BATCH_SIZE = 512
_MARGIN = 0.35
_MARGIN_RAMP_FRACTION = 0.25  # of a run from random weights
_LOGIT_SCALE = 28
_DROPOUT = 0.1
_ATTRIBUTE_WEIGHT = 0.3
_FINE_TUNING_RATE_FACTOR = 0.02


class MarginObjective(Objective):
    """Classifies each face among one learned center for each person.

    `person_indices` and the (N, 2) or (N, 0) `attributes` belong to the (N, 1, 112, 112) `pixels`.
    `start_embeddings` are those of a `network` that is already trained, and otherwise None.
    """

    config = OptimizerConfig(
        warmup_fraction=0.04, adamw_rate=0.005, adamw_decay=0.1, muon_rate=0.015, muon_decay=0.12
    )

    def __init__(
        self,
        network: TrainableNetwork,
        pixels: Tensor,
        person_indices: Tensor,
        attributes: Tensor,
        start_embeddings: Tensor | None,
    ) -> None:
        super().__init__()
        self.network = network
        self.batch_size = min(_BATCH_SIZE, len(pixels))
        self._pixels = pixels
        self._person_indices = person_indices
        self._attributes = attributes
        self._is_fine_tuning = start_embeddings is not None
        centers = torch.randn(int(person_indices.max()) + 1, EMBEDDING_SIZE)
        if start_embeddings is not None:
            self.rate_factor = _FINE_TUNING_RATE_FACTOR
            # The gradients of random centers would damage a trained network.
            centers.zero_().index_add_(0, person_indices, functional.normalize(start_embeddings))
        self.centers = nn.Parameter(functional.normalize(centers))

    def compute_loss(self, step: int, completed_fraction: float) -> Tensor:
        """Return the loss of batch number `step`, after augmentation."""
        margin = _MARGIN
        if self._is_fine_tuning:
            # A few batches would replace statistics that came from millions of samples.
            self.network.freeze_statistics()
        else:
            margin *= min(completed_fraction / _MARGIN_RAMP_FRACTION, 1)
        batch = select_batch(step, len(self._pixels), self.batch_size)
        device = self.centers.device
        faces = augment_faces(self._pixels[batch].to(device))
        embeddings, attributes = self.network(faces, _DROPOUT)
        person_indices = self._person_indices[batch].to(device)
        identity_loss = compute_margin_loss(embeddings, self.centers, person_indices, margin)
        attribute_loss = compute_attribute_loss(attributes, self._attributes[batch].to(device))
        return identity_loss + _ATTRIBUTE_WEIGHT * attribute_loss


def compute_margin_loss(
    embeddings: Tensor, centers: Tensor, person_indices: Tensor, margin: float
) -> Tensor:
    """Return the cross-entropy, with `margin` subtracted from the cosine to the true center."""
    cosines = functional.normalize(embeddings) @ functional.normalize(centers).T
    margins = torch.zeros_like(cosines).scatter_(1, person_indices[:, None], margin)
    return functional.cross_entropy(_LOGIT_SCALE * (cosines - margins), person_indices)


def select_repeated_people(faces: Sequence[LocatedFace]) -> list[LocatedFace]:
    """Drop people with a single photo, who would teach that another light is another person.

    Raises `ModelPackError` if fewer than `MIN_PERSON_COUNT` people remain.
    """
    person_indices = index_people(faces).tolist()
    photo_counts = Counter(person_indices)
    person_count = sum(count > 1 for count in photo_counts.values())
    if person_count < MIN_PERSON_COUNT:
        raise ModelPackError(
            f"Training the head needs at least {MIN_PERSON_COUNT} people with two or more photos "
            f"each, and found {person_count}. Add more, with one folder for each person, "
            "or give a --teacher."
        )
    pairs = zip(faces, person_indices, strict=True)
    return [face for face, index in pairs if photo_counts[index] > 1]


def index_people(faces: Sequence[LocatedFace]) -> Tensor:
    """Return the index of each face's person, in order of first appearance."""
    # The directory is part of the key, because two data sets may each have a person called 001.
    keys = [(face.labeled_image.path.parent, face.labeled_image.person) for face in faces]
    indices = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return torch.tensor([indices[key] for key in keys])
