"""Building a pack like the built-in one: a residual network, its negatives and its calibration."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from recognition.arrays import Floats
from recognition.engines.backbone_converter import quantize_weights
from recognition.engines.base import Engine
from recognition.engines.model_pack import ModelPack, get_built_in_engine, load_pack, make_pack
from recognition.engines.network import INPUT_SIZE, ResidualNetwork
from recognition.engines.network_engine import NetworkEngine
from recognition.engines.similarity import EmbeddingSpace
from recognition.errors import InputError
from recognition.faces.alignment import FaceCrop
from recognition.fitting.augmentation import Augmenter
from recognition.fitting.calibration import (
    PROVISIONAL_CALIBRATION,
    calibrate,
    create_embedding_space,
)
from recognition.fitting.datasets import (
    FaceLocator,
    LabeledImage,
    LocatedFace,
    limit_per_person,
    select_best_covered,
    split_for_calibration,
)
from recognition.fitting.linear import validate_held_out_count, validate_person_count
from recognition.media.model_io import Arrays, read_model
from recognition.progress import Progress
from recognition.training.head import HeadPlan, require_torch

_MAX_OTHER_PHOTOS = 15_000  # up to a third to calibrate on, and the rest for negatives
_MAX_CALIBRATION_PHOTOS_PER_PERSON = 5
_LAYER_PREFIXES = ("pcanet.", "stem.", "block", "widen.", "pool.", "project.")


def train_network_pack(
    labeled_images: Sequence[LabeledImage],
    negative_images: Sequence[LabeledImage],
    plan: HeadPlan,
    locator: FaceLocator,
    progress: Progress,
) -> ModelPack:
    """Train on `labeled_images`, with the negatives and the calibration from `negative_images`.

    Without `negative_images`, a fifth of the people are held out to calibrate on, and the rest are
    negatives. A plan of 0 samples needs no PyTorch.
    """
    if plan.sample_count:
        require_torch()
    elif not plan.start:
        raise InputError("With 0 samples no head is trained. Say which one to start from.")
    weights = load_start_weights(plan.start) if plan.start else None
    if negative_images:
        training = [
            labeled_image for labeled_image in labeled_images if not _is_test_image(labeled_image)
        ]
        trials, negatives = split_for_calibration(negative_images, _MAX_OTHER_PHOTOS)
    else:
        training = [
            labeled_image for labeled_image in labeled_images if not labeled_image.is_held_out
        ]
        held_out = [labeled_image for labeled_image in labeled_images if labeled_image.is_held_out]
        trials = select_best_covered(
            held_out, _MAX_CALIBRATION_PHOTOS_PER_PERSON, _MAX_OTHER_PHOTOS // 3
        )
        negatives = limit_per_person(training, 1)[:_MAX_OTHER_PHOTOS]
    # Located first, so that too few faces are reported before hours of training.
    trial_faces = locator.locate(trials, progress)
    negative_faces = locator.locate(negatives, progress)
    validate_person_count(trial_faces + negative_faces)
    validate_held_out_count(trial_faces)

    if plan.sample_count:
        from recognition.training.head.pipeline import train_network

        attribute_images = [
            labeled_image
            for labeled_image in dict.fromkeys([*labeled_images, *negative_images])
            if labeled_image.age is not None and not _is_test_image(labeled_image)
        ]
        faces = locator.locate(training, progress)
        weights = train_network(faces, attribute_images, weights, plan, locator, progress)
    assert weights is not None
    engine = create_network_engine(weights)
    space = calibrate_engine(engine, trial_faces, negative_faces, locator, progress)
    notes = {
        "faces": len(training),
        "people": len({labeled_image.person for labeled_image in training}),
        "head_samples": plan.sample_count,
        "teacher": plan.teacher_path and plan.teacher_path.name,
    }
    return make_pack("PCANet", engine, space, notes)


def create_network_engine(weights: Arrays) -> NetworkEngine:
    """Quantize float `weights` under training's layer names."""
    return NetworkEngine(ResidualNetwork.from_quantized_weights(quantize_weights(weights)))


def calibrate_engine(
    engine: Engine,
    trial_faces: Sequence[LocatedFace],
    negative_faces: Sequence[LocatedFace],
    locator: FaceLocator,
    progress: Progress,
) -> EmbeddingSpace:
    """Choose the negatives among `negative_faces`, and fit the calibration on `trial_faces`."""

    def compute_embedding(crop: FaceCrop) -> Floats:
        return engine.embed_crop(crop).embedding

    augmenter = Augmenter(negative_faces, locator)
    trials = augmenter.create_examples(trial_faces, compute_embedding, 1, progress)
    negatives = augmenter.create_examples(
        negative_faces, compute_embedding, 1, progress, share_conditions=False
    )
    progress("Calibrating", 0, 0)
    calibration = calibrate(trials, create_embedding_space(negatives, PROVISIONAL_CALIBRATION))
    return create_embedding_space(negatives, calibration)


def load_start_weights(start: str) -> Arrays:
    """Return the network of `start`: "pcanet", a pack, a file of weights or a checkpoint.

    Raises `ModelPackError` for a missing or damaged file, and `InputError` for a pack without one.
    """
    if start.casefold() == "pcanet":
        weights = get_built_in_engine().get_trainable_weights()
    else:
        remedy = "Start from pcanet, a pack or a head's weights"
        weights = read_model(Path(start), _extract_weights, None, remedy)
        weights = weights or load_pack(Path(start)).engine.get_trainable_weights()
    if weights is None:
        raise InputError(f"{start} has no head. Start from pcanet, or from a pack that has one.")
    return weights


def _extract_weights(arrays: Arrays) -> Arrays | None:
    """Return the network among `arrays`, under whatever prefix, or None if they are a pack."""
    if "about" in arrays:
        return None
    (first_name,) = (name for name in arrays if name.endswith("stem.conv.weight"))
    prefix = first_name.removesuffix("stem.conv.weight")
    layer_prefixes = tuple(prefix + layer for layer in _LAYER_PREFIXES)
    weights = {
        name.removeprefix(prefix): arrays[name]
        for name in arrays
        if name.startswith(layer_prefixes) and not name.endswith("num_batches_tracked")
    }
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise ValueError("weights must be finite")
    network = create_network_engine(weights).network  # raises if the layers do not fit together
    network.run(network.compute_histograms(np.zeros((INPUT_SIZE, INPUT_SIZE), np.float32)))
    return weights


def _is_test_image(labeled_image: LabeledImage) -> bool:
    """The held-out fifth of a set with ages stays unseen, because `evaluate groups` needs it."""
    return labeled_image.is_held_out and labeled_image.age is not None
