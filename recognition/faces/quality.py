"""Whether a face is clear enough to identify or to store: its size, pose, light and blur.

Everything is measured inside the face, so dark skin, a dark room or a bright window behind the
head do not count against it.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from recognition.arrays import Image
from recognition.faces.alignment import FaceCrop
from recognition.faces.defects import load_built_in_defect_classifier
from recognition.faces.geometry import Mesh
from recognition.faces.issues import QualityIssue
from recognition.serialization import stored_keys

_PATCH_SIZE = 64  # pixels, at which the inner face is measured
_MIN_PATCH_SIZE = 8  # pixels of the crop
_INNER_FACE_LANDMARKS = [33, 263, 105, 334, 17, 1]  # eye corners, brows, lower lip and nose tip
_MID_GRAY = 128  # separates a flat face that is dark from one that is overexposed
_MAX_UNSATURATED_GRAY = 252


@dataclass(frozen=True, slots=True)
class QualityLimits:
    """The range in which each measure of `Quality` is acceptable."""

    min_size: float  # pixels
    min_inside_fraction: float
    max_off_axis_degrees: float
    min_contrast: float  # gray levels
    max_blur: float
    # Sharper than any face: only noise changes from each pixel to the next.
    min_blur: float = 0.25
    max_saturated_fraction: float = 0.85  # a face in direct sun still has its eyes and mouth
    refuse_defects: bool = True  # those in `DEFECTS`


@dataclass(frozen=True, slots=True)
class QualityConfig:
    """Which faces are identified, stored, and allowed to pass a name on in the graph."""

    # Past these the mesh itself is unreliable: too few pixels, a part missing, or no detail to fit.
    identification: QualityLimits = QualityLimits(
        min_size=32,
        min_inside_fraction=0.7,
        max_off_axis_degrees=75,
        min_contrast=2.5,
        max_blur=0.78,
    )
    # Stricter, because a bad sample stays, and resembles every other bad image.
    enrollment: QualityLimits = QualityLimits(
        min_size=44,
        min_inside_fraction=0.85,
        max_off_axis_degrees=65,
        min_contrast=4,
        max_blur=0.74,
    )
    defects_block_propagation: bool = True  # a shared occluder makes faces similar


DEFAULT_QUALITY_CONFIG = QualityConfig()


@stored_keys(
    "size",
    "brightness",
    "contrast",
    "blur",
    inside_fraction="inside",
    off_axis_angle="turn",
    saturated_fraction="burnt",
    defect="flaw",
    likely_defect="likely_flaw",
)
@dataclass(frozen=True, slots=True)
class Quality:
    """The measurements of one face. The defaults are those of a clear face."""

    size: float = math.inf  # forehead to chin, in the image's pixels
    inside_fraction: float = 1.0  # of the landmarks that lie in the image
    off_axis_angle: float = 0.0  # degrees away from facing the camera
    brightness: float = _MID_GRAY  # mean of the brightest channel, 0 to 255
    contrast: float = math.inf  # standard deviation of the gray levels
    saturated_fraction: float = 0.0  # of pixels that are pure white
    blur: float = 0.55  # Crete et al. (2007): about 0.55 for a sharp face, 0.2 for noise, 1 for fog
    defect: QualityIssue | None = None  # see `DefectVerdict`
    likely_defect: QualityIssue | None = None
    config: QualityConfig = DEFAULT_QUALITY_CONFIG

    @property
    def identification_issue(self) -> QualityIssue | None:
        """Why this face cannot be identified, or None."""
        return self._find_issue(self.config.identification, self.defect)

    @property
    def enrollment_issue(self) -> QualityIssue | None:
        """Why this face cannot become a sample, or None."""
        return self._find_issue(self.config.enrollment, self.likely_defect)

    @property
    def can_propagate_label(self) -> bool:
        """Whether this face may pass a name on to others in the graph."""
        is_blocked = self.likely_defect and self.config.defects_block_propagation
        return not (self.identification_issue or is_blocked)

    def _find_issue(
        self, limits: QualityLimits, defect: QualityIssue | None
    ) -> QualityIssue | None:
        is_flat = self.contrast < limits.min_contrast
        is_saturated = self.saturated_fraction > limits.max_saturated_fraction
        checks = (
            (QualityIssue.TOO_SMALL, self.size < limits.min_size),
            (QualityIssue.TRUNCATED, self.inside_fraction < limits.min_inside_fraction),
            (QualityIssue.TURNED_AWAY, self.off_axis_angle > limits.max_off_axis_degrees),
            (QualityIssue.TOO_DARK, is_flat and self.brightness < _MID_GRAY),
            (QualityIssue.TOO_BRIGHT, is_flat or is_saturated),
            (QualityIssue.TOO_BLURRED, self.blur > limits.max_blur),
            (QualityIssue.TOO_NOISY, self.blur < limits.min_blur),
            (defect, limits.refuse_defects),
        )
        return next((issue for issue, applies in checks if applies), None)


def measure_quality(
    image_shape: tuple[int, ...],
    mesh: Mesh,
    crop: FaceCrop,
    config: QualityConfig = DEFAULT_QUALITY_CONFIG,
) -> Quality:
    """Measure the face in `crop`.

    `mesh` is in the pixels of an image of `image_shape`. `config` sets the result's limits.
    """
    height, width = image_shape[:2]
    x, y = mesh.points[:, :2].T
    patch = _extract_inner_face(crop)
    gray = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).astype(np.float32)
    verdict = load_built_in_defect_classifier().classify_crop(crop)
    return Quality(
        size=mesh.size,
        inside_fraction=float(np.mean((x >= 0) & (x < width) & (y >= 0) & (y < height))),
        off_axis_angle=mesh.off_axis_angle,
        brightness=float(max(cv2.mean(patch))),
        contrast=float(gray.std()),
        saturated_fraction=float(np.mean(gray > _MAX_UNSATURATED_GRAY)),
        blur=measure_blur(gray),
        defect=verdict.defect,
        likely_defect=verdict.likely_defect,
        config=config,
    )


def measure_blur(gray: Image) -> float:
    """Return the fraction of the edge strength that remains after more blur, on the worse axis.

    This is scikit-image's `blur_effect`, without the time and memory of importing SciPy for it.
    """
    fractions = []
    for image in (gray, cv2.transpose(gray)):
        sharp = _compute_edge_strength(image)
        blurred = _compute_edge_strength(cv2.blur(image, (9, 1), borderType=cv2.BORDER_REFLECT))
        fractions.append(float(np.minimum(sharp, blurred).sum() / sharp.sum()))
    return max(fractions)


def _compute_edge_strength(gray: Image) -> Image:
    gradient = cv2.Sobel(gray, -1, 1, 0, borderType=cv2.BORDER_REFLECT)
    return np.maximum(np.abs(gradient)[2:-1, 2:-1], 1e-15)


def _extract_inner_face(crop: FaceCrop) -> Image:
    points = crop.mesh.points[_INNER_FACE_LANDMARKS, :2]
    left, top = np.maximum(points.min(axis=0).astype(int), 0)
    right, bottom = points.max(axis=0).astype(int)
    rows = slice(top, max(bottom, top + _MIN_PATCH_SIZE))
    columns = slice(left, max(right, left + _MIN_PATCH_SIZE))
    return cv2.resize(crop.image[rows, columns], (_PATCH_SIZE, _PATCH_SIZE))
