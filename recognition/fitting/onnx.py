"""Building the model pack for an ONNX face network, whose input format must be inferred first."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Self

import cv2
import numpy as np

from recognition.arrays import Floats, Ints, l2_normalize
from recognition.engines.model_pack import ModelPack, get_built_in_pack, make_pack
from recognition.engines.onnx_engine import (
    MIN_MARGIN_LLR,
    SCALINGS,
    InputFormat,
    OnnxEngine,
    suppress_nuisance,
)
from recognition.errors import ModelPackError
from recognition.faces.alignment import FaceCrop
from recognition.fitting.augmentation import Augmenter
from recognition.fitting.calibration import (
    PROVISIONAL_CALIBRATION,
    calibrate,
    create_embedding_space,
    transfer_negatives,
)
from recognition.fitting.datasets import (
    FaceLocator,
    LabeledImage,
    LocatedFace,
    split_for_calibration,
)
from recognition.fitting.linear import validate_person_count
from recognition.parallel import map_threads
from recognition.progress import Progress, track_progress
from recognition.serialization import to_stored

_COMMON_INPUT_SIZES = (112, 128, 160, 96, 224)
_VALID_INPUT_SIZES = range(32, 513)  # tried only if the model declares one
# Augmented copies are tinted, which removes the identity information in color. On them both channel
# orders perform about equally, so the usual RGB is chosen unless BGR is clearly better.
_AUGMENTED_MIN_BGR_RATIO = 1.15
_MIN_SEPARATION = 2.5  # d′ between genuine and impostor pairs; a good network has 3 to 6

_MIN_FACE_COUNT = 200
_MAX_FACE_COUNT = 2000
_TIME_BUDGET_SECONDS = 80.0  # a slower network or machine gets fewer faces
_INFERENCES_PER_FACE = 3.2
_OVERHEAD_SECONDS_PER_FACE = 0.012  # mesh fitting, augmentation and PCANet


@dataclass(frozen=True, slots=True, eq=False)
class ValidationSet:
    """Face crops with several per person, on which input formats are compared."""

    crops: list[FaceCrop]
    labels: Ints
    min_bgr_ratio: float  # the factor by which BGR's separation must exceed RGB's

    @classmethod
    def from_faces(cls, faces: Sequence[LocatedFace], augmenter: Augmenter) -> Self:
        """Use `faces` as they are or, if few people have a second image, with augmented copies."""
        names = [face.labeled_image.person for face in faces]
        _, labels = np.unique(names, return_inverse=True)
        crops = [face.load_crop() for face in faces]
        if len(set(names)) < 0.6 * len(names):
            return cls(crops, labels, min_bgr_ratio=1.0)
        pair_count = len(crops) // 2
        paired_crops = []
        for seed, crop in enumerate(crops[:pair_count]):
            paired_crops += [crop, augmenter.augment(crop, seed)]
        return cls(paired_crops, np.repeat(labels[:pair_count], 2), _AUGMENTED_MIN_BGR_RATIO)


def build_onnx_pack(
    model: bytes,
    name: str,
    images: Sequence[LabeledImage],
    locator: FaceLocator,
    progress: Progress,
) -> ModelPack:
    """Build a pack for the ONNX `model`, with its input format and calibration fitted on `images`.

    Raises `ModelPackError` if `model` is not a face network, or if `images` show too few people.
    """
    face_count = _estimate_face_budget(_load_engine(model, name))
    calibration_images, negative_images = split_for_calibration(images, face_count)
    faces = locator.locate(calibration_images + negative_images, progress)
    validate_person_count(faces)

    augmenter = Augmenter(faces, locator)
    validation = ValidationSet.from_faces(faces[: max(face_count // 10, 48)], augmenter)
    engine, separation = measure_onnx_engine(model, name, validation, progress)
    # The network is not trained here, so calibration only has to exclude the negatives' people.
    calibration_people = {image.person for image in calibration_images}

    def is_negative(image: LabeledImage) -> bool:
        return image.person not in calibration_people

    examples = augmenter.create_examples(
        faces, lambda crop: engine.embed_crop(crop).embedding, copy_count=1, progress=progress
    )
    negative_faces = [face for face in faces if is_negative(face.labeled_image)]
    built_in_embeddings = _embed_with_built_in_engine(negative_faces, progress)
    progress("Calibrating", 0, 0)
    pairs = examples.filter(is_negative).vectors
    engine.nuisance = fit_nuisance_axes(pairs[:, 1] - pairs[:, 0])
    examples = replace(examples, vectors=suppress_nuisance(examples.vectors, engine.nuisance))
    negatives = examples.filter(is_negative)
    calibration_examples = examples.filter(lambda image: not is_negative(image))
    extra_negatives = transfer_negatives(
        get_built_in_pack().space.negatives.vectors, built_in_embeddings, negatives.vectors[:, 0]
    )
    provisional_space = create_embedding_space(negatives, PROVISIONAL_CALIBRATION, extra_negatives)
    calibration = calibrate(calibration_examples, provisional_space)
    margin = max(calibration.margin, MIN_MARGIN_LLR / calibration.slope)
    space = create_embedding_space(negatives, replace(calibration, margin=margin), extra_negatives)
    notes = {"faces": len(faces), "separation": separation, "input": to_stored(engine.input_format)}
    return make_pack(name, engine, space, notes)


def measure_onnx_engine(
    model: bytes, name: str, validation: ValidationSet, progress: Progress
) -> tuple[OnnxEngine, float]:
    """Return an engine with the input format that suits `model`, and its d′ on `validation`.

    Raises `ModelPackError` if `model` is not a face network.
    """
    engine = _load_engine(model, name)
    # If the model has a dynamic input shape, the first layout may run and still be wrong.
    for layout in islice(_iter_input_layouts(engine), 2):
        engine.input_format, separation = select_input_format(engine, layout, validation, progress)
        if separation >= _MIN_SEPARATION:
            return engine, separation
    raise ModelPackError(
        f"{name} cannot tell faces apart (separation {separation:.1f}; at least "
        f"{_MIN_SEPARATION:g} is needed). Use an ArcFace-style face recognition network."
    )


def _load_engine(model: bytes, name: str) -> OnnxEngine:
    """Return an engine with the first input layout that runs."""
    engine = OnnxEngine(model, InputFormat())
    layout = next(_iter_input_layouts(engine), None)
    if layout is None:
        raise ModelPackError(
            f"{name} does not map a square color image to a vector of 16 to 4,096 values. "
            "Use an ArcFace-style face recognition network."
        )
    engine.input_format = layout
    return engine


def _iter_input_layouts(engine: OnnxEngine) -> Iterator[InputFormat]:
    """Yield the sizes and axis orders that the model allows and that run, most likely first."""
    declared_shape = engine.network.input_shape[1:] or [0, 0, 0]  # not positive where dynamic
    declared_sizes = [size for size in declared_shape if size in _VALID_INPUT_SIZES]
    sizes = dict.fromkeys([*_COMMON_INPUT_SIZES, *declared_sizes])
    for size, channels_last in product(sizes, (False, True)):
        layout = InputFormat(size, channels_last)
        tensor = _create_blank_tensor(layout)
        shape = tensor.shape[1:]
        if len(declared_shape) != len(shape) or any(
            0 < declared != actual for declared, actual in zip(declared_shape, shape, strict=True)
        ):
            continue
        try:
            output = engine.run(tensor)
        except cv2.error:
            continue
        if 16 <= output.size <= 4096:
            yield layout


def _create_blank_tensor(layout: InputFormat) -> Floats:
    return layout.create_tensor(np.zeros((layout.size, layout.size, 3), np.uint8))


def select_input_format(
    engine: OnnxEngine, layout: InputFormat, validation: ValidationSet, progress: Progress
) -> tuple[InputFormat, float]:
    """Return `layout` with the scaling and channel order that maximize d′, and that d′."""

    def score_formats(
        formats: list[InputFormat], count: int, task: str
    ) -> dict[InputFormat, float]:
        jobs = track_progress(list(product(formats, validation.crops[:count])), task, progress)
        embeddings = np.array(list(map_threads(lambda job: engine.embed(job[1], job[0]), jobs)))
        return {
            input_format: _compute_separation(batch, validation.labels[:count])
            for input_format, batch in zip(formats, np.split(embeddings, len(formats)), strict=True)
        }

    def compute_adjusted_score(input_format: InputFormat) -> float:
        return scores[input_format] / (validation.min_bgr_ratio if input_format.bgr else 1)

    crop_count = len(validation.crops)
    candidates = [replace(layout, scaling=scaling) for scaling in SCALINGS]
    scores = score_formats(candidates, max(crop_count // 4, 24), "Measuring the input scaling")
    best_two = sorted(scores, key=scores.__getitem__)[-2:]
    candidates = [replace(candidate, bgr=bgr) for candidate in best_two for bgr in (False, True)]
    scores = score_formats(candidates, crop_count, "Measuring the channel order")
    best_format = max(scores, key=compute_adjusted_score)
    return best_format, scores[best_format]


def _compute_separation(embeddings: Floats, labels: Ints) -> float:
    """Return d′ between the cosines of genuine pairs and of impostor pairs."""
    cosines = l2_normalize(embeddings) @ l2_normalize(embeddings).T
    is_genuine = labels[:, None] == labels
    genuine = cosines[is_genuine & ~np.eye(len(labels), dtype=bool)]
    impostor = cosines[~is_genuine]
    pooled_std = np.sqrt((genuine.var() + impostor.var()) / 2)
    return float((genuine.mean() - impostor.mean()) / max(pooled_std, 1e-4))


def _embed_with_built_in_engine(faces: Sequence[LocatedFace], progress: Progress) -> Floats:
    engine = get_built_in_pack().engine
    jobs = track_progress(faces, "Widening the negatives", progress)
    return np.array(
        list(map_threads(lambda face: engine.embed_crop(face.load_crop()).embedding, jobs))
    )


def fit_nuisance_axes(differences: Floats) -> Floats:
    """Return axes for `suppress_nuisance` from (N, D) `differences` due to augmentation.

    This is within-class whitening, regularized by the mean variance so that no axis is amplified.
    """
    _, singular_values, axes = np.linalg.svd(differences, full_matrices=False)
    gains = 1 / np.sqrt(1 + singular_values**2 / np.mean(singular_values**2))
    return (np.sqrt(1 - gains)[:, None] * axes).astype(np.float32)


def _estimate_face_budget(engine: OnnxEngine) -> int:
    """Return the number of faces that fit in `_TIME_BUDGET_SECONDS`, timed on all cores."""
    tensors = [_create_blank_tensor(engine.input_format)] * 48
    # The first runs are excluded: each thread loads the network in them.
    end_times = [time.perf_counter() for _ in map_threads(engine.run, tensors)][16:]
    inference_seconds = (end_times[-1] - end_times[0]) / (len(end_times) - 1)
    seconds_per_face = _INFERENCES_PER_FACE * inference_seconds + _OVERHEAD_SECONDS_PER_FACE
    return int(np.clip(_TIME_BUDGET_SECONDS / seconds_per_face, _MIN_FACE_COUNT, _MAX_FACE_COUNT))
