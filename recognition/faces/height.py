"""Estimation of a person's height from the position and size of their face in the image.

Adult faces have about the same size, so the size in pixels gives the distance. A near and a far
view of one person of known height then determine the camera's height and tilt.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple, Self

from recognition.errors import InputError
from recognition.faces.geometry import Mesh
from recognition.serialization import stored_keys

FACE_SIZE_CM = 17.5  # from the mesh's forehead landmark to the chin
# In image widths, for a laptop camera's 60° field of view. The fitted tilt absorbs an error.
_FOCAL_LENGTH = 0.87
_MIN_HEIGHT_CM = 100.0
_MAX_HEIGHT_CM = 220.0
_MIN_DISTANCE_RATIO = 1.25  # between the two calibration views
_ASPECT_RATIO_TOLERANCE = 0.01


class HeadPosition(NamedTuple):
    """A head's position in the camera's coordinate system."""

    above_axis_cm: float
    distance_cm: float
    aspect_ratio: float  # of the image

    @classmethod
    def from_mesh(cls, mesh: Mesh, image_shape: tuple[int, ...]) -> Self:
        """Locate the head whose landmarks are `mesh`, in an image of shape (H, W, ...)."""
        height, width = image_shape[:2]
        cm_per_pixel = FACE_SIZE_CM / mesh.size
        return cls(
            above_axis_cm=(height / 2 - float(mesh.points[:, 1].mean())) * cm_per_pixel,
            distance_cm=_FOCAL_LENGTH * width * cm_per_pixel,
            aspect_ratio=width / height,
        )


@stored_keys("base", "tilt", "aspect")
@dataclass(frozen=True, slots=True)
class HeightCalibration:
    """Valid for a fixed camera, and for the posture (sitting or standing) used to calibrate."""

    # The field names are stored keys in the gallery's settings.
    base: float  # centimeters: the height of a person whose face is level with the lens
    tilt: float  # radians, upward
    aspect: float  # the image's width divided by its height

    @classmethod
    def fit(cls, near: Sequence[HeadPosition], far: Sequence[HeadPosition], height: float) -> Self:
        """Calibrate from `near` and `far` views of one person who is `height` centimeters tall.

        Raises `InputError` if `height` is implausible, a view is missing, or the distances are
        too similar.
        """
        if not _is_plausible(height):
            raise InputError(
                f"Calibrate with someone from {_MIN_HEIGHT_CM:g} to {_MAX_HEIGHT_CM:g} cm tall."
            )
        if not near or not far:
            raise InputError("No clear face was seen. Face the camera alone and calibrate again.")
        near_head = _compute_median(near)
        far_head = _compute_median(far)
        distances = (near_head.distance_cm, far_head.distance_cm)
        if max(distances) < _MIN_DISTANCE_RATIO * min(distances):
            raise InputError("The two views were too similar. Move further back for the second.")
        tilt = math.atan(
            (near_head.above_axis_cm - far_head.above_axis_cm)
            / (far_head.distance_cm - near_head.distance_cm)
        )
        return cls(height - _compute_elevation(near_head, tilt), tilt, near_head.aspect_ratio)

    def estimate(self, head: HeadPosition) -> float | None:
        """Return the height in centimeters; None if it is implausible or the camera differs."""
        height = self.base + _compute_elevation(head, self.tilt)
        is_same_camera = abs(head.aspect_ratio - self.aspect) < _ASPECT_RATIO_TOLERANCE
        return height if is_same_camera and _is_plausible(height) else None


def _is_plausible(height_cm: float) -> bool:
    return _MIN_HEIGHT_CM <= height_cm <= _MAX_HEIGHT_CM


def _compute_median(heads: Sequence[HeadPosition]) -> HeadPosition:
    return HeadPosition(*map(median, zip(*heads, strict=True)))


def _compute_elevation(head: HeadPosition, tilt: float) -> float:
    """Return the vertical distance of `head` above the lens, in centimeters."""
    return head.above_axis_cm * math.cos(tilt) + head.distance_cm * math.sin(tilt)
