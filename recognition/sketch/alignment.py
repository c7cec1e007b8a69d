"""Detection and geometric normalization of the face in a sketch or a photo."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from recognition.arrays import Floats, Image
from recognition.errors import InputError
from recognition.faces.alignment import FaceCrop
from recognition.faces.defects import (
    DEFECTS,
    compute_defect_features,
    load_built_in_defect_classifier,
)
from recognition.faces.detection import FaceDetector, select_main_face
from recognition.faces.geometry import Mesh, Region, warp_region
from recognition.faces.issues import QualityIssue

type EyePositions = Sequence[Sequence[float]] | Floats  # two (x, y) points in image pixels

# The paper's geometry at half its resolution; its filters remove all finer detail.
FACE_HEIGHT = 120
FACE_WIDTH = 96
_EYE_DISTANCE_PIXELS = 37.5
_EYE_MIDPOINT = (47.5, 56.0)
_EYE_TO_MOUTH_RATIO = 1.07  # relative to the eye distance
_MIN_EYE_DISTANCE_PIXELS = 8
_MAX_EYE_ERROR = 0.2  # between a given eye and that of the mesh, relative to the eye distance
_FALLBACK_VIEW_PIXELS = 320
_FALLBACK_ANGLES_DEGREES = (0, -45, 45, -90, 90, 180)
_MAX_UPRIGHT_LOG_ODDS = -8.0  # on CUHK's training sketches: upright below -17, inverted above -1


class NoFaceError(InputError):
    """No face was detected. The caller may ask the user for the eye positions."""


@dataclass(frozen=True, slots=True, eq=False)
class AlignedFace:
    """A face from a photo or a sketch, rotated and scaled to the canonical eye positions."""

    eyes: Floats  # (2, 2) in the pixels of the source image, the left one in the image first
    gray: Floats  # (FACE_HEIGHT, FACE_WIDTH), from 0 to 1
    crop: FaceCrop | None  # None if the mesh does not fit the sketch

    @classmethod
    def from_mesh(cls, image: Image, mesh: Mesh) -> Self:
        """Align the face of `image` that has the landmarks `mesh`."""
        points = mesh.five_points
        gray = _warp_to_canonical(image, eyes=points[:2], mouth=points[3:].mean(axis=0))
        return cls(points[:2], gray, FaceCrop.from_image(image, mesh))


def align_face(
    detector: FaceDetector, image: Image, eyes: EyePositions | None = None
) -> AlignedFace:
    """Align the face at `eyes`, or else the main face, at any scale, rotation and paper tone.

    Raises `NoFaceError` if no face is detected, and `InputError` if `eyes` is invalid.
    """
    if eyes is not None:
        return _align_at_eyes(detector, image, _validate_eyes(eyes, image))
    candidates = []
    for mesh in _iter_meshes(detector, image):
        log_odds = _compute_upside_down_log_odds(FaceCrop.from_image(image, mesh))
        candidates.append((log_odds, mesh))
        if log_odds < _MAX_UPRIGHT_LOG_ODDS:
            break
    if not candidates:
        raise NoFaceError("No face was found in the sketch. Say where its eyes are.")
    _, mesh = min(candidates, key=lambda candidate: candidate[0])
    return AlignedFace.from_mesh(image, mesh)


def _iter_meshes(detector: FaceDetector, image: Image) -> Iterator[Mesh]:
    """Yield the main face's mesh as fitted in `image`, then as fitted in each fallback view."""
    if meshes := detector.detect_faces(image):
        yield select_main_face(meshes, image)
    for view, to_image in _iter_fallback_views(image):
        if meshes := detector.detect_faces(view):
            yield select_main_face(meshes, view).transform(to_image)


def _compute_upside_down_log_odds(crop: FaceCrop) -> float:
    """The mesh also fits an inverted face, with its eyes on the mouth."""
    log_odds = load_built_in_defect_classifier().compute_log_odds(compute_defect_features(crop))
    return float(log_odds[DEFECTS.index(QualityIssue.UPSIDE_DOWN)])


def _iter_fallback_views(image: Image) -> Iterator[tuple[Image, Floats]]:
    """Yield rotated views, each with its (2, 3) transform to `image`.

    Blurring makes strokes resemble shading, and contrast stretching darkens faint ones.
    """
    height, width = image.shape[:2]
    for angle in _FALLBACK_ANGLES_DEGREES:
        region = Region(width / 2, height / 2, 1.2 * max(height, width), math.radians(angle))
        to_image = region.to_image(_FALLBACK_VIEW_PIXELS)
        gray = cv2.cvtColor(warp_region(image, to_image, _FALLBACK_VIEW_PIXELS), cv2.COLOR_RGB2GRAY)
        for sigma in (0.5, 2.0):
            blurred = cv2.GaussianBlur(gray.astype(np.float32), (0, 0), sigma)
            stretched = np.interp(blurred, np.percentile(blurred, (0.5, 90)), (0, 255))
            yield np.dstack([stretched.astype(np.uint8)] * 3), to_image


def _align_at_eyes(detector: FaceDetector, image: Image, eyes: Floats) -> AlignedFace:
    eye_vector = eyes[1] - eyes[0]
    eye_distance = math.hypot(*eye_vector)
    angle = math.atan2(eye_vector[1], eye_vector[0])
    x, y = eyes.mean(axis=0) + 0.4 * _rotate_90(eye_vector)
    mesh = detector.fit(image, Region(x, y, 3.6 * eye_distance, angle))
    if mesh and np.abs(mesh.five_points[:2] - eyes).max() < _MAX_EYE_ERROR * eye_distance:
        return AlignedFace.from_mesh(image, mesh)  # the photos are aligned by their meshes too
    mouth = eyes.mean(axis=0) + _EYE_TO_MOUTH_RATIO * _rotate_90(eye_vector)
    return AlignedFace(eyes, _warp_to_canonical(image, eyes, mouth), crop=None)


def _validate_eyes(eyes: EyePositions, image: Image) -> Floats:
    """Return `eyes` as a (2, 2) array sorted by x."""
    height, width = image.shape[:2]
    try:
        points = np.array(eyes, float).reshape(2, 2)
    except ValueError, TypeError:
        raise InputError("Give the eyes as two points, each x and y in pixels.") from None
    if not ((points >= 0) & (points <= (width, height))).all():
        raise InputError(
            f"An eye lies outside the {width}×{height} image. Give its position in pixels."
        )
    if math.dist(*points) < _MIN_EYE_DISTANCE_PIXELS:
        raise InputError("The two eyes are almost the same point. Give the center of each.")
    return points[np.argsort(points[:, 0], kind="stable")]


def _warp_to_canonical(image: Image, eyes: Floats, mouth: Floats) -> Floats:
    """Scale and rotation are averaged over eyes and mouth, as an artist may misplace either."""
    midpoint = eyes.mean(axis=0)
    eye_vector_from_mouth = -_rotate_90(mouth - midpoint) / _EYE_TO_MOUTH_RATIO
    x_axis = (eyes[1] - eyes[0] + eye_vector_from_mouth) / (2 * _EYE_DISTANCE_PIXELS)
    linear = np.column_stack([x_axis, _rotate_90(x_axis)])
    to_image = np.column_stack([linear, midpoint - linear @ _EYE_MIDPOINT])
    warped = warp_region(image, to_image, FACE_HEIGHT)[:, :FACE_WIDTH]
    return cv2.cvtColor(warped, cv2.COLOR_RGB2GRAY).astype(np.float32) / np.float32(255)


def _rotate_90(vector: Floats) -> Floats:
    return np.array([-vector[1], vector[0]])
