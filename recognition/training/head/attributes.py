"""The targets of the gender and age outputs, encoded as the network outputs them."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recognition.engines.model_pack import get_built_in_engine
from recognition.engines.network import ATTRIBUTE_COUNT, encode_attributes
from recognition.fitting.datasets import LocatedFace
from recognition.parallel import map_threads
from recognition.progress import Progress
from recognition.training.head.dataset import align_faces, select_batch
from recognition.training.head.stages import StageRunner
from recognition.training.head.teachers import run_backbone
from recognition.training.head.trainer import Objective, OptimizerConfig, Trainer

MIN_LABELED_FACE_COUNT = 5000  # to fine-tune a teacher on
_EPOCH_COUNT = 4
_BATCH_SIZE = 64
_AGE_BIN_COUNT = 101  # one for each year
_EXPECTED_AGE_WEIGHT = 0.15
_GENDER_SMOOTHING = 0.005
# UTKFace's and FairFace's images end at the forehead, so the teacher sees no more of any face.
_CROP_ROWS = slice(26, 112)
_CROP_COLUMNS = slice(13, 99)
_CROP_SIZE = 96
_DESCRIPTION = "Estimating gender and age"


def compute_attribute_loss(attributes: Tensor, targets: Tensor) -> Tensor:
    """Return the robust error of (N, 2) encoded `attributes`, or 0 if they are (N, 0)."""
    return functional.smooth_l1_loss(attributes, targets, reduction="sum", beta=0.2) / len(targets)


def estimate_with_built_in_engine(faces: Sequence[LocatedFace], runner: StageRunner) -> Tensor:
    """Return (N, 2) targets from the built-in engine's estimates."""
    engine = get_built_in_engine()

    def estimate_face(face: LocatedFace) -> tuple[float, float]:
        estimate = engine.embed_crop(face.load_crop()).attributes
        assert estimate and estimate.female is not None and estimate.age is not None
        return math.log(estimate.female / (1 - estimate.female)), estimate.age

    def estimate_batch(batch: slice) -> Tensor:
        estimates = np.array(list(map_threads(estimate_face, faces[batch])))
        return torch.from_numpy(encode_attributes(estimates))

    shape = (len(faces), ATTRIBUTE_COUNT)
    return runner.compute_rows(estimate_batch, shape, "attributes", _DESCRIPTION)


def estimate_with_teacher(
    pixels: Tensor,
    backbone: nn.Module,
    labeled_faces: Sequence[LocatedFace],
    runner: StageRunner,
    progress: Progress,
) -> Tensor:
    """Return (N, 2) targets for `pixels`, from a copy of `backbone` tuned on `labeled_faces`."""
    labeled_images = [face.labeled_image for face in labeled_faces]
    objective = AttributeObjective(
        backbone,
        pixels=align_faces(labeled_faces, progress).pixels,
        is_female=torch.tensor([labeled_image.female for labeled_image in labeled_images]),
        age_ranges=torch.tensor(
            [labeled_image.get_age_range() for labeled_image in labeled_images]
        ),
    )
    trainer = Trainer(objective, _EPOCH_COUNT * len(labeled_faces))
    runner.run_stage(trainer, "attribute_teacher", "Learning gender and age")
    objective.eval()

    def estimate_batch(batch: slice) -> Tensor:
        return torch.from_numpy(encode_attributes(objective.estimate(pixels[batch]).numpy()))

    shape = (len(pixels), ATTRIBUTE_COUNT)
    return runner.compute_rows(estimate_batch, shape, "attributes", _DESCRIPTION)


class AttributeObjective(Objective):
    """Fine-tunes a copy of `backbone` to output a logit for each year of age, and one for female.

    `age_ranges` holds the lowest and highest age in years for each of the `pixels`.
    """

    config = OptimizerConfig(warmup_fraction=0.08, adamw_rate=1.5e-4, adamw_decay=0.05)

    def __init__(
        self, backbone: nn.Module, pixels: Tensor, is_female: Tensor, age_ranges: Tensor
    ) -> None:
        super().__init__()
        self.batch_size = min(_BATCH_SIZE, len(pixels))
        self._device = next(backbone.parameters()).device
        self._pixels = pixels
        self._female_targets = is_female.float().clamp(_GENDER_SMOOTHING, 1 - _GENDER_SMOOTHING)
        self._age_ranges = age_ranges.float().clamp(max=_AGE_BIN_COUNT - 1)
        self.backbone = copy.deepcopy(backbone)
        self.backbone.reset_classifier(_AGE_BIN_COUNT + 1)
        self.backbone.to(self._device)

    def compute_loss(self, step: int, completed_fraction: float) -> Tensor:
        """Return the loss of batch number `step`, after a slight augmentation."""
        batch = select_batch(step, len(self._pixels), self.batch_size)
        images = _jitter_images(_crop_faces(self._pixels[batch].to(self._device)))
        logits = run_backbone(self.backbone, images)
        age_loss = compute_age_loss(logits[:, :-1], self._age_ranges[batch].to(self._device))
        female_targets = self._female_targets[batch].to(self._device)
        return age_loss + functional.binary_cross_entropy_with_logits(logits[:, -1], female_targets)

    @torch.no_grad()
    def estimate(self, pixels: Tensor) -> Tensor:
        """Return the (N, 2) female logits and ages in years, in main memory."""
        logits = run_backbone(self.backbone, _crop_faces(pixels.to(self._device))).cpu()
        return torch.stack([logits[:, -1], _compute_expected_ages(logits[:, :-1])], 1)


def compute_age_loss(logits: Tensor, age_ranges: Tensor) -> Tensor:
    """Penalize (N, 101) `logits` for probability, and for a mean, outside the (N, 2) ranges."""
    min_ages, max_ages = age_ranges.split(1, dim=1)
    ages = torch.arange(_AGE_BIN_COUNT, device=logits.device)
    distances = ages - ages.clamp(min_ages, max_ages)
    deviations = 1 + 0.04 * min_ages  # in years; labels are less certain for older faces
    log_likelihoods = (logits.log_softmax(1) - (distances / deviations).square() / 2).logsumexp(1)
    expected_ages = _compute_expected_ages(logits)[:, None]
    errors = (expected_ages - expected_ages.detach().clamp(min_ages, max_ages)).abs()
    return _EXPECTED_AGE_WEIGHT * errors.mean() - log_likelihoods.mean()


def _compute_expected_ages(logits: Tensor) -> Tensor:
    return logits.softmax(1) @ torch.arange(float(_AGE_BIN_COUNT), device=logits.device)


def _crop_faces(pixels: Tensor) -> Tensor:
    cropped = pixels[..., _CROP_ROWS, _CROP_COLUMNS].float()
    return functional.interpolate(cropped, _CROP_SIZE, mode="bilinear")


def _jitter_images(images: Tensor) -> Tensor:
    """Mirror every other image, and change the tone curve and the geometry slightly."""
    count = len(images)
    device = images.device
    exponents = (0.25 * torch.randn(count, 1, 1, 1, device=device)).exp()
    matrices = torch.eye(2, 3, device=device) + 0.03 * torch.randn(count, 2, 3, device=device)
    matrices[::2, 0] *= -1
    grid = functional.affine_grid(matrices, images.shape, align_corners=True).clamp(-1, 1)
    toned = 255 * (images / 255) ** exponents
    return functional.grid_sample(toned, grid, "bicubic", align_corners=True)
