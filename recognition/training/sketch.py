"""Training of the sketch model on a directory of photo-sketch pairs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

from recognition.arrays import Floats, Ints
from recognition.errors import InputError
from recognition.faces.detection import FaceDetector
from recognition.media.images import read_image
from recognition.progress import Progress, ignore_progress, track_progress
from recognition.sketch.alignment import NoFaceError, align_face
from recognition.sketch.augmentation import apply_elastic_distortion
from recognition.sketch.descriptors import PATCH_COUNT, compute_descriptors
from recognition.sketch.model import (
    MODEL_FILE_NAME,
    RandomSubspaces,
    SketchModel,
    reduce_descriptors,
    save_sketch_model,
)
from recognition.sketch.pairs import list_pairs

_DIRECT_LDA_SIZE = 96
_PROTOTYPE_LDA_SIZE = 24
_MAX_PROTOTYPE_COUNT = 200  # prototypes beyond a bag's dimensionality add nothing
_LDA_RIDGE = 0.3
_KERNEL_ALIGNMENT_RIDGE = 0.03
_WITHIN_SCATTER_WEIGHT = 0.3


def fit_direct_projection(photos: Floats, sketches: Floats) -> Floats:
    """D-RS: fit one (1, D, K) discriminant to the descriptors of both modalities."""
    return fit_discriminant(photos, sketches, _DIRECT_LDA_SIZE)[None]


def fit_prototype_projection(photos: Floats, sketches: Floats) -> Floats:
    """P-RS: fit a discriminant to each image's cosines to the prototypes of its modality.

    The cosine kernel is linear in a unit vector, so kernel, alignment and discriminant fold into
    one matrix per modality, (2, D, K) in all, and the model stores no prototype's face.
    """
    photo_prototypes = photos[:_MAX_PROTOTYPE_COUNT, 0].T
    sketch_prototypes = sketches[:_MAX_PROTOTYPE_COUNT, 0].T
    photo_kernel = photo_prototypes.T @ photo_prototypes
    sketch_kernel = sketch_prototypes.T @ sketch_prototypes
    # Without the ridge every training pair would coincide, and the within-class scatter be zero.
    ridge = _KERNEL_ALIGNMENT_RIDGE * np.eye(len(sketch_kernel), dtype=np.float32)
    alignment = np.linalg.solve(sketch_kernel @ sketch_kernel + ridge, sketch_kernel @ photo_kernel)
    aligned_prototypes = sketch_prototypes @ alignment
    basis = fit_discriminant(
        photos @ photo_prototypes, sketches @ aligned_prototypes, _PROTOTYPE_LDA_SIZE
    )
    return np.array([photo_prototypes @ basis, aligned_prototypes @ basis])


def fit_discriminant(photos: Floats, sketches: Floats, component_count: int) -> Floats:
    """Fit a regularized linear discriminant analysis to (people, copies, D) descriptors.

    Returns (D, K) axes, with K at most `component_count`.
    """
    class_means = (photos.mean(axis=1) + sketches.mean(axis=1)) / 2
    within = _compute_scatter(np.concatenate([photos, sketches], axis=1) - class_means[:, None])
    # A few dozen class means span few directions of facial variation; the residuals add more.
    between = _compute_scatter(class_means) + _WITHIN_SCATTER_WEIGHT * within
    regularized_within = within + _LDA_RIDGE * np.eye(len(within), dtype=np.float32)
    _, basis = scipy.linalg.eigh(between, regularized_within)
    return basis[:, ::-1][:, :component_count]


def _compute_scatter(vectors: Floats) -> Floats:
    """The matrix is scaled to a mean variance of 1, so that one ridge suits any data."""
    rows = vectors.reshape(-1, vectors.shape[-1])
    return rows.T @ rows / max(float(np.mean(rows**2)) * len(rows), 1e-12)


MIN_PAIR_COUNT = 5
_BAG_COUNT = 30
_BAG_SIZE = math.ceil(0.1 * PATCH_COUNT)
_PATCH_PCA_SIZE = 12
_MAX_PCA_PAIR_COUNT = 100
_DISTORTED_PHOTO_COUNT = 1  # per pair
_DISTORTED_SKETCH_COUNT = 3
_DISTORTION_STRENGTH = 0.025


class SketchTrainingResult(NamedTuple):
    """The path of a trained sketch model, and a summary of its training data."""

    path: Path
    pair_count: int
    skipped: list[str]  # one message per skipped file


def train_sketch_model(
    directory: Path,
    data_directory: Path,
    output_path: Path | None = None,
    progress: Progress = ignore_progress,
) -> SketchTrainingResult:
    """Train on the pairs in `directory`; save to `output_path`, or else in `data_directory`.

    Raises `InputError` with fewer than `MIN_PAIR_COUNT` usable pairs.
    """
    pairs, unpaired = list_pairs(directory, "training")
    skipped = [f"{path} has no counterpart of the same name." for path in unpaired]
    detector = FaceDetector()
    face_pairs = []
    for pair in track_progress(pairs, "Finding faces", progress):
        try:
            face_pairs.append([align_face(detector, read_image(path)).gray for path in pair])
        except NoFaceError:
            skipped.append(f"No face was found in {pair.photo} or in {pair.sketch}.")
        except InputError as error:
            skipped.append(str(error))
    if len(face_pairs) < MIN_PAIR_COUNT:
        raise InputError(
            f"{directory} has {len(face_pairs)} usable pairs, "
            f"and training needs {MIN_PAIR_COUNT}. Add more."
        )
    path = output_path or data_directory / MODEL_FILE_NAME
    save_sketch_model(fit_sketch_model(face_pairs, progress), path)
    return SketchTrainingResult(path, len(face_pairs), skipped)


def fit_sketch_model(
    pairs: Sequence[Sequence[Floats]], progress: Progress = ignore_progress
) -> SketchModel:
    """Fit a model to `pairs`, each the aligned grayscale photo and sketch of one person."""
    rng = np.random.default_rng(0)
    bases = _fit_patch_bases(pairs[:: math.ceil(len(pairs) / _MAX_PCA_PAIR_COUNT)], progress)

    def extract_augmented(gray: Floats, distorted_count: int) -> list[Floats]:
        distorted = [
            apply_elastic_distortion(gray, rng, _DISTORTION_STRENGTH)
            for _ in range(distorted_count)
        ]
        images = (gray, *distorted)
        return [reduce_descriptors(compute_descriptors(image), bases) for image in images]

    def sample_bags() -> Ints:
        return np.array(
            [rng.choice(PATCH_COUNT, _BAG_SIZE, replace=False) for _ in range(_BAG_COUNT)]
        )

    # Each mirrored pair is an additional class.
    mirrored_pairs = [[gray[:, ::-1].copy() for gray in pair] for pair in pairs]
    photo_rows = []
    sketch_rows = []
    for photo, sketch in track_progress([*pairs, *mirrored_pairs], "Extracting features", progress):
        photo_rows.append(extract_augmented(photo, _DISTORTED_PHOTO_COUNT))
        sketch_rows.append(extract_augmented(sketch, _DISTORTED_SKETCH_COUNT))
    photos = np.array(photo_rows)
    sketches = np.array(sketch_rows)
    means = np.array([photos.mean(axis=(0, 1)), sketches.mean(axis=(0, 1))])
    photos -= means[0]
    sketches -= means[1]
    fitters = [fit_direct_projection, fit_prototype_projection]
    with threadpool_limits(1):  # the problems are small, so BLAS threads only add overhead
        direct, prototype = (
            RandomSubspaces.fit(sample_bags(), photos, sketches, fitter)
            for fitter in track_progress(fitters, "Learning", progress)
        )
    return SketchModel(bases, means, direct, prototype, pair_count=len(pairs))


def _fit_patch_bases(pairs: Sequence[Sequence[Floats]], progress: Progress) -> list[Floats]:
    """Return each channel's principal axes of the patch descriptors, centered per modality."""
    descriptors = [
        compute_descriptors(gray)
        for pair in track_progress(pairs, "Sampling", progress)
        for gray in pair
    ]
    bases = []
    for channel in zip(*descriptors, strict=True):
        patches = np.reshape(channel, (len(pairs), 2, PATCH_COUNT, -1))
        rows = (patches - patches.mean(axis=0)).reshape(-1, patches.shape[-1])
        _, eigenvectors = np.linalg.eigh(rows.T @ rows)
        bases.append(eigenvectors[:, ::-1][:, :_PATCH_PCA_SIZE])
    return bases
