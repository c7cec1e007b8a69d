"""Fitting a linear PCANet model pack: its views, its projection and its calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.linalg

from pcanet.network import PCANet
from recognition.arrays import Floats, l2_normalize
from recognition.engines.linear_engine import (
    Aligner,
    LinearEngine,
    View,
    compute_root_histograms,
    compute_view_features,
)
from recognition.engines.model_pack import ModelPack, make_pack
from recognition.errors import ModelPackError
from recognition.faces.alignment import FaceCrop, compute_spline_matrix
from recognition.fitting.attributes import fit_attribute_estimator
from recognition.fitting.augmentation import Augmenter, Examples
from recognition.fitting.calibration import (
    PROVISIONAL_CALIBRATION,
    calibrate,
    create_embedding_space,
)
from recognition.fitting.datasets import FaceLocator, LabeledImage, LocatedFace, limit_per_person
from recognition.fitting.projection import fit_projection
from recognition.parallel import map_threads
from recognition.progress import Progress, track_progress

MIN_PERSON_COUNT = 40
MAX_IMAGES_PER_PERSON = 30  # LFW has 530 images of one man
MAX_FACE_COUNT = 40_000  # bounds memory at about 8 GB
COPY_COUNT = 3  # augmented copies per image
_MIN_HELD_OUT_PERSON_COUNT = 3
_MAX_FACES_FOR_VIEWS = 4000
_MAX_FACES_FOR_FILTERS = 150


@dataclass(frozen=True, slots=True)
class ViewConfig:
    """The face region and the resolution of one PCANet view."""

    extent: tuple[float, float]  # half height and width; the face's outline is at (1.6, 1.33)
    shape: tuple[int, int]  # pixels
    block_size: int  # pixels
    component_count: int  # per block
    stiffness: float
    smoothing: float


VIEW_CONFIGS = (
    # Brows to lips, at high resolution.
    ViewConfig((1.2, 1.12), (80, 80), block_size=10, component_count=48, stiffness=0, smoothing=0),
    # The whole face.
    ViewConfig((1.6, 1.28), (80, 64), block_size=8, component_count=32, stiffness=0, smoothing=0.5),
    # Proportions and outline.
    ViewConfig((1.9, 1.5), (60, 48), block_size=6, component_count=40, stiffness=10, smoothing=0.9),
)


def fit_views(crops: Sequence[FaceCrop], mean_shape: Floats, progress: Progress) -> list[View]:
    """Fit a view for each of `VIEW_CONFIGS` on `crops`, aligned to the mesh `mean_shape`."""
    configs = track_progress(VIEW_CONFIGS, "Learning filters", progress)
    return [_fit_view(config, crops, mean_shape) for config in configs]


def _fit_view(config: ViewConfig, crops: Sequence[FaceCrop], mean_shape: Floats) -> View:
    spline = compute_spline_matrix(mean_shape, config.extent, config.shape, config.stiffness)
    aligner = Aligner(spline, config.smoothing)
    halves = [aligner.align_halves(crop.to_log_gray(), crop) for crop in crops]
    pcanet = PCANet(
        filter_size=5,
        first_filters=8,
        second_filters=6,
        block=(config.block_size, config.block_size),
    )
    banks = pcanet.fit(np.concatenate(halves[:_MAX_FACES_FOR_FILTERS])).banks()
    histograms = np.stack(
        [
            compute_root_histograms(banks, pair, crop.mesh.pose.yaw)
            for pair, crop in zip(halves, crops, strict=True)
        ],
        axis=1,
    )
    histograms -= histograms.mean(axis=1, keepdims=True)
    bin_count = histograms.shape[2]
    leading = (bin_count - config.component_count, bin_count - 1)
    components = np.stack(
        [scipy.linalg.eigh(block.T @ block, subset_by_index=leading)[1].T for block in histograms]
    )
    components /= (components @ histograms.swapaxes(1, 2)).std()  # equal variance for all views
    return View(aligner, banks, components.astype(np.float16).astype(np.float32))


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    """Fitted PCANet views, and the training faces' features with `mean` subtracted."""

    views: Sequence[View]
    mean: Floats
    examples: Examples


def train_pcanet(
    images: Sequence[LabeledImage], locator: FaceLocator, metric: str, progress: Progress
) -> ModelPack:
    """Train a linear PCANet pack on `images`, with its projection fitted for `metric`.

    Raises `ModelPackError` if `images` show too few people.
    """
    selected_images = limit_per_person(images, MAX_IMAGES_PER_PERSON)[:MAX_FACE_COUNT]
    faces = locator.locate(selected_images, progress)
    validate_person_count(faces)
    validate_held_out_count([face for face in faces if face.labeled_image.is_held_out])
    view_faces = [face for face in faces if not face.labeled_image.is_held_out]
    return _fit_model_pack(extract_features(faces, view_faces, locator, progress), metric, progress)


def extract_features(
    faces: Sequence[LocatedFace],
    view_faces: Sequence[LocatedFace],
    locator: FaceLocator,
    progress: Progress,
    copy_count: int = COPY_COUNT,
) -> Features:
    """Fit views on `view_faces`; return the features of `faces` with `copy_count` copies each."""
    augmenter = Augmenter(view_faces, locator)
    indices = np.random.default_rng(0).permutation(len(view_faces))[:_MAX_FACES_FOR_VIEWS].tolist()
    crops = map_threads(
        partial(augmenter.sample_crop, view_faces),
        track_progress(indices, "Sampling faces", progress),
    )
    views = fit_views(list(crops), augmenter.mean_shape, progress)
    examples = augmenter.create_examples(
        faces, lambda crop: compute_view_features(views, [crop])[0], copy_count, progress
    )
    mean = examples.vectors.mean(axis=(0, 1))
    examples.vectors[:] -= mean
    return Features(views, mean, examples)


def _fit_model_pack(features: Features, metric: str, progress: Progress) -> ModelPack:
    """Calibrate on the held-out people, then refit with them, except for those from UTKFace."""
    examples = features.examples
    training = examples.filter(lambda image: not image.is_held_out)
    projection = fit_projection(training, metric, progress)
    progress("Calibrating", 0, 0)
    space = create_embedding_space(project_examples(training, projection), PROVISIONAL_CALIBRATION)
    held_out = project_examples(examples.filter(lambda image: image.is_held_out), projection)
    calibration = calibrate(held_out, space)

    training = examples.filter(lambda image: image.age is None or not image.is_held_out)
    progress("Learning gender and age", 0, 0)
    attribute_estimator = fit_attribute_estimator(training)
    projection = fit_projection(training, metric, progress)
    engine = LinearEngine(features.views, features.mean, projection, attribute_estimator)
    space = create_embedding_space(project_examples(training, projection), calibration)
    notes = {"metric": metric, "faces": len(training.images), "people": len(set(training.labels))}
    return make_pack("PCANet", engine, space, notes)


def project_examples(examples: Examples, projection: Floats) -> Examples:
    """Return `examples` with their vectors multiplied by `projection` (D, K) and L2-normalized."""
    face_count, copy_count, feature_count = examples.vectors.shape
    vectors = examples.vectors.reshape(-1, feature_count) @ projection
    return replace(examples, vectors=l2_normalize(vectors).reshape(face_count, copy_count, -1))


def validate_person_count(faces: Sequence[LocatedFace]) -> None:
    """Raise `ModelPackError` if `faces` show fewer than `MIN_PERSON_COUNT` people."""
    person_count = len({face.labeled_image.person for face in faces})
    if person_count < MIN_PERSON_COUNT:
        raise ModelPackError(
            f"Faces of {person_count} people were found, and a pack needs at least "
            f"{MIN_PERSON_COUNT}; thousands make a good one. Give each person a subdirectory."
        )


def validate_held_out_count(held_out_faces: Sequence[LocatedFace]) -> None:
    """Raise `ModelPackError` if `held_out_faces` show too few people for calibration."""
    person_count = len({face.labeled_image.person for face in held_out_faces})
    if person_count < _MIN_HELD_OUT_PERSON_COUNT:
        raise ModelPackError(
            f"Too few of these people are held out for calibration ({person_count}; at least "
            f"{_MIN_HELD_OUT_PERSON_COUNT} are needed). Add more people."
        )
