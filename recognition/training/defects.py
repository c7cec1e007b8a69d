"""Training the defect classifier on synthetic defects."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from recognition.arrays import Floats, Image
from recognition.errors import InputError
from recognition.faces.alignment import CROP_SIZE, FaceCrop
from recognition.faces.defects import (
    DEFECTS,
    MAX_OFF_AXIS_DEGREES,
    DefectClassifier,
    compute_defect_features,
)
from recognition.faces.detection import FaceDetector
from recognition.faces.geometry import CHIN, FOREHEAD, LEFT_EYE, RIGHT_EYE
from recognition.faces.issues import QualityIssue
from recognition.fitting.augmentation import PhotometricAugmenter
from recognition.fitting.datasets import FaceLocator, LocatedFace, list_labeled_images
from recognition.fitting.occluders import (
    NOSE_BASE,
    NOSE_BRIDGE,
    create_superellipse,
    draw_beard,
    draw_headscarf,
    draw_mask,
    draw_polyline,
    draw_sunglasses,
    draw_thick_frames,
)
from recognition.media.cache import FeatureCache
from recognition.progress import Progress, track_progress

_CROP_SHAPE = (CROP_SIZE, CROP_SIZE)
_BROWS = ([70, 105, 107], [300, 334, 336])
_UPSCALED_FACE_SIZES = (14, 28)  # pixels; a face of 32 can still be identified
_INTERPOLATIONS = [cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4]

_MAX_TRAINING_FACES = 10_000  # the rest, at least half, set the thresholds
_MIN_FACE_COUNT = 100
_HIDDEN_UNIT_COUNT = 128  # the model then takes half a megabyte
_EPOCH_COUNT = 15
_WEIGHT_DECAY = 0.03
_GRAYSCALE_FRACTION = 0.15  # of the examples, so that color alone never decides
# The fraction of clear faces that each of `DEFECTS` may reject: at most 1 % in all at enrollment,
# and 0.1 % at identification. Web photos hold real sunglasses and enlargements, so those get most.
_ENROLLMENT_REJECT_RATES = (0.001, 0.003, 0.0002, 0.0002, 0.004)
_IDENTIFICATION_REJECT_RATES = (0.0002, 0.0002, 0.0002, 0.0001, 0.0001)
# Floors on the thresholds. Below these odds, 1 to 20, thick frames would count as sunglasses.
_MIN_ENROLLMENT_LOG_ODDS = -3.0
_MIN_IDENTIFICATION_LOG_ODDS = 0.0


def flip_upside_down(crop: FaceCrop, rng: Generator) -> Image:
    """Rotate about a point near the nose, as a detector may or may not take brows for a mouth."""
    center = (CROP_SIZE / 2, CROP_SIZE / 2 + rng.uniform(-12, 4))
    rotation = cv2.getRotationMatrix2D(center, rng.normal(180, 8), 1)
    return cv2.warpAffine(crop.image, rotation, _CROP_SHAPE, borderMode=cv2.BORDER_REPLICATE)


def draw_doodle(crop: FaceCrop, rng: Generator) -> Image:
    """Draw a cartoon in the face's rough proportions, or a tracing of its dark lines."""
    paper = rng.uniform(170, 255) * rng.uniform(0.9, 1, 3)
    if rng.random() < 0.2:
        gray = cv2.cvtColor(crop.image, cv2.COLOR_RGB2GRAY).astype(np.float32) + 1
        lines = cv2.GaussianBlur(gray, (0, 0), 0.8) / cv2.GaussianBlur(gray, (0, 0), 3)
        return (np.clip((lines - 0.85) * 10, 0.1, 1)[..., None] * paper).astype(np.uint8)
    points = crop.mesh.points[:, :2]
    image = np.full_like(crop.image, paper)
    color = rng.uniform(0, 90, 3)
    width = int(rng.integers(1, 5))
    head_radii = crop.mesh.size * rng.uniform((0.4, 0.5), (0.65, 0.75))
    head = (points[FOREHEAD] + points[CHIN]) / 2 + create_superellipse(head_radii)
    if rng.random() < 0.4:
        cv2.fillPoly(image, [head.astype(np.int32)], rng.uniform((200, 140, 30), 255).tolist())
    eye = create_superellipse(rng.uniform((5, 3), (14, 10)))
    pupil_radius = int(rng.integers(2, 7))
    strokes = [head]
    for center in points[[LEFT_EYE, RIGHT_EYE]].mean(axis=1):
        strokes.append(center + eye)
        pupil = center.astype(int).tolist()
        cv2.circle(image, pupil, pupil_radius, color.tolist(), cv2.FILLED, cv2.LINE_AA)
    if rng.random() < 0.75:
        strokes += [points[brow] + rng.normal(0, 1.5, (3, 2)) for brow in _BROWS]
    if rng.random() < 0.85:
        nose = [NOSE_BRIDGE, 98, NOSE_BASE] if rng.random() < 0.6 else [98, NOSE_BASE, 327]
        strokes.append(points[nose] + rng.normal(0, 2.5, (3, 2)))
    mouth = points[13] + create_superellipse(rng.uniform((12, 0), (30, 14)))
    strokes.append(mouth if rng.random() < 0.3 else mouth[: len(mouth) // 2 + 1])
    for stroke in strokes:
        draw_polyline(image, stroke, color, width)
    return image


def reduce_resolution(crop: FaceCrop, rng: Generator) -> Image:
    """Scale the image down until the face has a few pixels, and up again."""
    size = round(CROP_SIZE * rng.uniform(*_UPSCALED_FACE_SIZES) / crop.mesh.size)
    small = cv2.resize(crop.image, (size, size), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, _CROP_SHAPE, interpolation=int(rng.choice(_INTERPOLATIONS)))


_DEFECT_FUNCTIONS: dict[QualityIssue, Callable[[FaceCrop, Generator], Image]] = {
    QualityIssue.MOUTH_OCCLUDED: draw_mask,
    QualityIssue.EYES_OCCLUDED: draw_sunglasses,
    QualityIssue.UPSIDE_DOWN: flip_upside_down,
    QualityIssue.DRAWING: draw_doodle,
    QualityIssue.UPSCALED: reduce_resolution,
}
# These leave enough of the face visible, so they are hard negatives. Frames come twice, being the
# nearest to a defect.
_ACCESSORY_FUNCTIONS = (draw_thick_frames, draw_beard, draw_thick_frames, draw_headscarf)


def train_defect_classifier(
    directories: Sequence[Path], cache: FeatureCache, progress: Progress
) -> DefectClassifier:
    """Train on the faces in `directories` and on defective copies of them.

    Other faces from there set the thresholds. Raises `InputError` if there are too few faces.
    """
    locator = FaceLocator(cache)
    images = [image for directory in directories for image in list_labeled_images(directory)]
    faces = locator.locate(images, progress)
    if len(faces) < _MIN_FACE_COUNT:
        raise InputError(f"Training needs {_MIN_FACE_COUNT} faces, and {len(faces)} were found.")
    rng = np.random.default_rng(0)
    faces = [faces[index] for index in rng.permutation(len(faces))]
    training_count = min(_MAX_TRAINING_FACES, len(faces) // 2)
    features, labels = _create_examples(faces[:training_count], locator.detector, rng, progress)
    validation_faces = [
        face for face in faces[training_count:] if face.mesh.off_axis_angle <= MAX_OFF_AXIS_DEGREES
    ]
    validation_features = [
        compute_defect_features(face.load_crop())
        for face in track_progress(validation_faces, "Setting the thresholds", progress)
    ]
    return _fit_thresholds(_fit_classifier(features, labels), np.array(validation_features))


def _create_examples(
    faces: Sequence[LocatedFace], detector: FaceDetector, rng: Generator, progress: Progress
) -> tuple[Floats, list[int]]:
    """Return features and labels: 0 for a clear face, and then `DEFECTS` from 1."""
    augmenter = PhotometricAugmenter(np.mean([face.mesh.shape for face in faces], axis=0))
    features = []
    labels = []
    for index, face in enumerate(track_progress(faces, "Drawing defects", progress)):
        crop = face.load_crop()
        draw_accessory = _ACCESSORY_FUNCTIONS[index % len(_ACCESSORY_FUNCTIONS)]
        hard_negative = _refit_crop(crop, draw_accessory(crop, rng), detector) or crop
        if rng.random() < 0.5:
            hard_negative = augmenter.apply(hard_negative, index)
        examples = [(crop, 0), (augmenter.apply(crop, index), 0), (hard_negative, 0)]
        defect_index = index % len(DEFECTS)
        add_defect = _DEFECT_FUNCTIONS[DEFECTS[defect_index]]
        if positive := _refit_crop(crop, add_defect(crop, rng), detector):
            examples.append((positive, defect_index + 1))
            examples.append((augmenter.apply(positive, index), defect_index + 1))
        for example, label in examples:
            image = example.image
            if rng.random() < _GRAYSCALE_FRACTION:
                image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
            for view in (image, _mirror_and_jitter(image, rng)):
                features.append(compute_defect_features(replace(example, image=view)))
                labels.append(label)
    return np.array(features), labels


def _refit_crop(crop: FaceCrop, image: Image, detector: FaceDetector) -> FaceCrop | None:
    """Fit the mesh to an edited `image` of `crop`. Return None if that turns it upright again."""
    mesh = detector.fit(image, crop.mesh.region)
    if mesh is None:
        return FaceCrop(image, crop.mesh)
    return FaceCrop.from_image(image, mesh) if abs(mesh.pose.roll) < 90 else None


def _mirror_and_jitter(image: Image, rng: Generator) -> Image:
    """A second example at little cost, as misaligned as the mesh is in a hard image."""
    center = (CROP_SIZE / 2, CROP_SIZE / 2)
    transform = cv2.getRotationMatrix2D(center, rng.normal(0, 3), rng.normal(1, 0.05))
    transform[:, 2] = transform[:, 2] + rng.normal(0, 3, 2)
    return cv2.warpAffine(cv2.flip(image, 1), transform, _CROP_SHAPE, flags=cv2.INTER_CUBIC)


def _fit_classifier(features: Floats, labels: list[int]) -> DefectClassifier:
    if len(set(labels)) <= len(DEFECTS):
        raise InputError("These faces are too few or too poor to learn every defect from.")
    mean = features.mean(axis=0)
    deviation = features.std(axis=0) + 1e-6
    network = MLPClassifier(
        (_HIDDEN_UNIT_COUNT,), alpha=_WEIGHT_DECAY, max_iter=_EPOCH_COUNT, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((features - mean) / deviation, labels)
    hidden_weights, output_weights = network.coefs_
    hidden_bias, output_bias = network.intercepts_
    hidden_weights = hidden_weights / deviation[:, None]
    return DefectClassifier(
        hidden_weights=hidden_weights,
        hidden_bias=hidden_bias - mean @ hidden_weights,
        output_weights=output_weights[:, 1:] - output_weights[:, :1],
        output_bias=output_bias[1:] - output_bias[0],
        identification_thresholds=np.zeros(len(DEFECTS)),
        enrollment_thresholds=np.zeros(len(DEFECTS)),
    )


def _fit_thresholds(classifier: DefectClassifier, clear_features: Floats) -> DefectClassifier:
    log_odds = classifier.compute_log_odds(clear_features)

    def compute_thresholds(reject_rates: Sequence[float], floor: float) -> Floats:
        quantiles = np.quantile(log_odds, 1 - np.array(reject_rates), axis=0)
        return np.maximum(quantiles.diagonal(), floor)

    return replace(
        classifier,
        identification_thresholds=compute_thresholds(
            _IDENTIFICATION_REJECT_RATES, _MIN_IDENTIFICATION_LOG_ODDS
        ),
        enrollment_thresholds=compute_thresholds(
            _ENROLLMENT_REJECT_RATES, _MIN_ENROLLMENT_LOG_ODDS
        ),
    )
