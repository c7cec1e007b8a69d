"""Face geometry: rotated square regions, the 468-landmark mesh and head pose."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from recognition.arrays import Floats, Image, l2_normalize


@dataclass(frozen=True, slots=True)
class Region:
    """A rotated square in an image."""

    x: float  # center, in pixels
    y: float
    side: float
    angle: float = 0.0  # radians, clockwise on screen

    def to_image(self, size: int) -> Floats:
        """Return the (2, 3) affine transform from a `size` × `size` crop to the image."""
        scale = self.side / size
        crop_center = (size - 1) / 2
        cos = math.cos(self.angle) * scale
        sin = math.sin(self.angle) * scale
        offset_x = self.x - (cos - sin) * crop_center
        offset_y = self.y - (sin + cos) * crop_center
        return np.array([[cos, -sin, offset_x], [sin, cos, offset_y]])

    def rescale(self, factor: float) -> Region:
        """Return the corresponding region of the image resized by `factor`."""
        x = (self.x + 0.5) * factor - 0.5
        y = (self.y + 0.5) * factor - 0.5
        return Region(x, y, self.side * factor, self.angle)

    def compute_offset(self, other: Region) -> float:
        """Return the distance between the centers, relative to the larger side."""
        return math.hypot(self.x - other.x, self.y - other.y) / max(self.side, other.side)

    def compute_drift(self, other: Region) -> float:
        """Return `compute_offset` plus the weighted differences in size and angle."""
        size_change = abs(self.side / other.side - 1)
        angle_change = abs(self.angle - other.angle)
        return self.compute_offset(other) + size_change / 2 + angle_change / 4


def warp_region(
    image: Image, to_image: Floats, size: int, border: int = cv2.BORDER_REPLICATE
) -> Image:
    """Resample a `size` × `size` crop of `image` through the (2, 3) transform `to_image`.

    `border` is an OpenCV border mode. Large regions are downsampled first, to prevent aliasing.
    """
    columns, rows = (
        _compute_source_slice(affine_row, size, length)
        for affine_row, length in zip(to_image.tolist(), image.shape[1::-1], strict=True)
    )
    image = image[rows, columns]
    to_image = to_image - ((0, 0, columns.start), (0, 0, rows.start))
    while math.hypot(*to_image[0, :2]) > 1.9:
        image = cv2.pyrDown(image)
        to_image = to_image / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_image, (size, size), flags=flags, borderMode=border)


def _compute_source_slice(affine_row: list[float], size: int, length: int) -> slice:
    """Return the pixel range that `affine_row` reads on its axis, with a margin for smoothing."""
    step_x, step_y, origin = affine_row
    corners = [origin + size * step for step in (0, step_x, step_y, step_x + step_y)]
    start = min(max(int(min(corners)) - 4, 0), length - 1)
    return slice(start, min(max(int(max(corners)) + 5, start + 1), length))


LANDMARK_COUNT = 468
# Indices into MediaPipe's mesh. Left and right refer to the image.
LEFT_EYE = [33, 133, 159, 145]  # outer corner, inner corner, top, bottom
RIGHT_EYE = [263, 362, 386, 374]
NOSE_TIP = 1
FOREHEAD = 10
CHIN = 152
MOUTH_LEFT = 61
MOUTH_RIGHT = 291
_UPPER_INNER_LIP = 13
_LOWER_INNER_LIP = 14
_LEFT_SIDE = [33, 234, 127, 93, 61]
_RIGHT_SIDE = [263, 454, 356, 323, 291]
_REGION_SCALE = 1.5  # the mesh model expects a margin of a quarter of the face on each side


class Box(NamedTuple):
    """A face's bounding box, in pixels."""

    left: int
    top: int
    right: int
    bottom: int


class Pose(NamedTuple):
    """Head angles in degrees. Positive: facing the image's right, facing down, rolled clockwise."""

    yaw: float
    pitch: float
    roll: float


@dataclass(frozen=True, eq=False)
class Mesh:
    """A face's 468 landmarks, and the geometry derived from them."""

    points: Floats  # (468, 3) x, y and depth, in image pixels

    @cached_property
    def box(self) -> Box:
        x = self.points[:, 0]
        y = self.points[:, 1]
        return Box(round(x.min()), round(y.min()), round(x.max()), round(y.max()))

    @cached_property
    def axes(self) -> Floats:
        """(3, 3) rows: the head's right, down and backward unit vectors."""
        right = l2_normalize((self.points[_RIGHT_SIDE] - self.points[_LEFT_SIDE]).sum(axis=0))
        down = self.points[CHIN] - self.points[FOREHEAD]
        down = l2_normalize(down - (down @ right) * right)
        # The cross product; `np.cross` takes ten times as long.
        back = right[[1, 2, 0]] * down[[2, 0, 1]] - right[[2, 0, 1]] * down[[1, 2, 0]]
        return np.array([right, down, back])

    @cached_property
    def pose(self) -> Pose:
        right, down, _ = self.axes
        return Pose(
            yaw=math.degrees(math.asin(right[2])),
            pitch=math.degrees(math.atan2(down[2], math.hypot(down[0], down[1]))),
            roll=math.degrees(math.atan2(right[1], right[0])),
        )

    @property
    def off_axis_angle(self) -> float:
        """The angle between the face's normal and the camera's axis, in degrees."""
        cosine = float(self.axes[2, 2])
        return math.degrees(math.acos(min(max(cosine, -1), 1)))

    @cached_property
    def size(self) -> float:
        """The 3D distance from forehead to chin in pixels, which is independent of the pose."""
        return float(np.linalg.norm(self.points[CHIN] - self.points[FOREHEAD]))

    @cached_property
    def region(self) -> Region:
        """The input region with which the mesh model can fit this face again."""
        dx, dy = self.points[RIGHT_EYE[0], :2] - self.points[LEFT_EYE[0], :2]
        angle = math.atan2(dy, dx)
        cos = math.cos(angle)
        sin = math.sin(angle)
        rotation = np.array([[cos, sin], [-sin, cos]])
        upright_points = rotation @ self.points[:, :2].T
        min_corner = upright_points.min(axis=1)
        max_corner = upright_points.max(axis=1)
        x, y = (min_corner + max_corner) / 2 @ rotation
        side = float((max_corner - min_corner).max()) * _REGION_SCALE
        return Region(float(x), float(y), side, angle)

    @property
    def mouth_opening(self) -> float:
        """The distance between the inner lips, as a fraction of `size`."""
        gap = self.points[_UPPER_INNER_LIP] - self.points[_LOWER_INNER_LIP]
        return float(np.linalg.norm(gap)) / self.size

    @property
    def five_points(self) -> Floats:
        """(5, 2) eye centers, nose tip and mouth corners."""
        eyes = self.points[[LEFT_EYE, RIGHT_EYE], :2].mean(axis=1)
        return np.vstack([eyes, self.points[[NOSE_TIP, MOUTH_LEFT, MOUTH_RIGHT], :2]])

    @property
    def shape(self) -> Floats:
        """(468, 3) `points`, normalized for translation, rotation and scale."""
        centered = (self.points - self.points.mean(axis=0)) @ self.axes.T
        return centered / np.sqrt((centered**2).sum(axis=1).mean())

    def transform(self, affine: Floats) -> Mesh:
        """Return the mesh under the (2, 3) similarity transform `affine`; depth scales too."""
        xy = self.points[:, :2] @ affine[:, :2].T + affine[:, 2]
        depth = self.points[:, 2] * math.hypot(*affine[0, :2])
        return Mesh(np.column_stack([xy, depth]).astype(np.float32))
