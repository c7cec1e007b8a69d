"""Face crops, and their alignment to the canonical geometry that each engine expects."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from recognition.arrays import Floats, Image
from recognition.faces.geometry import LANDMARK_COUNT, Mesh, Region, warp_region

CROP_SIZE = 176  # pixels, of which the face spans about 112
_CROP_SCALE = 1.05  # relative to the mesh's region
_INNER_FACE = slice(48, CROP_SIZE - 48)  # from the eyes to the mouth
_MAX_DUPLICATE_DISTANCE = 0.2  # L2 distance, relative to the contrast of the face
LOG_LUT = np.log(np.arange(256, dtype=np.float32) + 8)


@dataclass(frozen=True, slots=True, eq=False)
class FaceCrop:
    """An upright square around one face: the input of every engine, for live and stored faces."""

    image: Image  # (CROP_SIZE, CROP_SIZE, 3) uint8 RGB
    mesh: Mesh  # in the crop's pixels

    @classmethod
    def from_image(cls, image: Image, mesh: Mesh) -> Self:
        """Crop the face whose landmarks in `image` are `mesh`."""
        region = mesh.region
        region = Region(region.x, region.y, region.side * _CROP_SCALE, region.angle)
        to_image = region.to_image(CROP_SIZE)
        to_crop = cv2.invertAffineTransform(to_image).astype(float)
        return cls(warp_region(image, to_image, CROP_SIZE), mesh.transform(to_crop))

    def is_near_duplicate(self, other: FaceCrop) -> bool:
        """Whether the pixels are so similar that `other` must be this face in a nearby frame."""
        first, second = (
            cv2.pyrDown(crop.image[_INNER_FACE, _INNER_FACE, 1]).astype(np.float32)
            for crop in (self, other)
        )
        contrast = cv2.norm(first - first.mean())
        return bool(cv2.norm(first, second) < _MAX_DUPLICATE_DISTANCE * contrast)

    def to_log_gray(self) -> Image:
        """Return float32 log intensities, in which illumination is additive and filters out."""
        return cv2.LUT(cv2.cvtColor(self.image, cv2.COLOR_RGB2GRAY), LOG_LUT)


ALIGNED_SIZE = 112
SPLINE_ANCHORS = np.arange(0, LANDMARK_COUNT, 3)  # landmark indices
# The eyes, nose tip and mouth corners in the 112 × 112 input of ArcFace-style networks.
_ARCFACE_TEMPLATE = np.array(
    [[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]]
)


def compute_spline_matrix(
    mean_shape: Floats, extent: tuple[float, float], size: tuple[int, int], stiffness: float
) -> Floats:
    """Return the thin-plate spline from `mean_shape` to any face, as an (H/2, W/2, anchors) matrix.

    The spline is linear in the landmarks, and smooth enough to be sampled at every other pixel.
    `size` is the output's (H, W) in pixels, and `extent` is half the (height, width) that it
    covers, in the units of `mean_shape`. A high `stiffness` makes the spline nearly affine, which
    preserves the face's proportions.
    """
    from scipy.interpolate import RBFInterpolator  # only training needs it

    y, x = (
        ((np.arange(pixel_count // 2) + 0.5) / (pixel_count // 2) * 2 - 1) * half_extent
        for half_extent, pixel_count in zip(extent, size, strict=True)
    )
    anchors = mean_shape[SPLINE_ANCHORS, :2]
    spline = RBFInterpolator(anchors, np.eye(len(anchors)), smoothing=stiffness)
    grid = np.stack(np.meshgrid(x, y), axis=-1)
    return spline(grid.reshape(-1, 2)).reshape(len(y), len(x), -1).astype(np.float32)


def warp_to_mean_shape(image: Image, points: Floats, spline: Floats) -> Image:
    """Resample `image`, with (468, 3) landmarks `points`, by a `compute_spline_matrix` result."""
    height, width, anchor_count = spline.shape
    coordinates = spline.reshape(-1, anchor_count) @ points[SPLINE_ANCHORS, :2]
    source_map = cv2.resize(coordinates.reshape(height, width, 2), (2 * width, 2 * height))
    return cv2.remap(image, source_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def align_five_points(crop: FaceCrop, size: int) -> Image:
    """Warp `crop` to the five-point ArcFace template, at `size` × `size` pixels."""
    matrix = compute_alignment(crop, size)
    return cv2.warpAffine(crop.image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)


def compute_alignment(crop: FaceCrop, size: int) -> Floats:
    """Return the (2, 3) matrix from the pixels of `crop` to those of `align_five_points`."""
    # Over complex numbers, fitting a similarity transform is a linear regression. Importing
    # scikit-image's estimator would add a third of a second to every startup.
    source = crop.mesh.five_points @ (1, 1j)
    target = _ARCFACE_TEMPLATE @ (1, 1j) * size / ALIGNED_SIZE
    centered = source - source.mean()
    slope = np.vdot(centered, target) / np.vdot(centered, centered)
    offset = target.mean() - slope * source.mean()
    return np.array([[slope.real, -slope.imag, offset.real], [slope.imag, slope.real, offset.imag]])
