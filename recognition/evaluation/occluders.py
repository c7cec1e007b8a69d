"""Occluders for the occlusion protocol, drawn by the face mesh and identical on everyone.

Training draws its own occluders with other code, so these also test generalization.
"""

from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import ArrayLike

from recognition.arrays import Floats, Image
from recognition.faces.geometry import LEFT_EYE, NOSE_TIP, RIGHT_EYE, Mesh

# Indices into the face mesh, each in order along its contour.
_JAW = [93, 132, 58, 172, 136, 150, 176, 152, 400, 379, 365, 397, 288, 361, 323]
_HAIRLINE = [454, 356, 251, 298, 333, 151, 104, 68, 21, 127, 234]
_BEARD_TOP = [411, 426, 2, 206, 187]
_MASK_TOP = [345, 197, 116]
_LIPS = [61, 40, 37, 267, 270, 291, 321, 314, 84, 91]
_TEMPLES = [127, 356]
_TEXTURE_SPAN = 3.0  # face sizes that a texture covers


class Occluder(StrEnum):
    HEADSCARF = "headscarf"
    BEARD = "beard"
    HAND = "hand"
    THICK_FRAMES = "thick frames"
    SUNGLASSES = "sunglasses"
    MASK = "mask"


def draw_occluder(image: Image, mesh: Mesh, occluder: Occluder) -> Image:
    """Return a copy of the RGB `image` with `occluder` on the face that `mesh` was fitted to."""
    painter = _FacePainter(image, mesh)
    points = mesh.points[:, :2]
    match occluder:
        case Occluder.HEADSCARF:
            hood = [(0.72 * np.cos(t), -0.2 - 0.75 * np.sin(t)) for t in np.linspace(0, np.pi, 15)]
            outline = painter.to_pixels(
                [*hood, (-0.55, 0.45), (-0.8, 1.2), (0.8, 1.2), (0.55, 0.45)]
            )
            cloth = painter.create_texture((45, 42, 85), cell_counts=(60, 8), contrast=0.15)
            painter.fill([outline, points[_JAW + _HAIRLINE]], cloth)
        case Occluder.BEARD:
            jaw = points[NOSE_TIP] + 1.08 * (points[_JAW[1:-1]] - points[NOSE_TIP])
            hair = painter.create_texture((60, 42, 30), cell_counts=(260, 120), contrast=0.5)
            painter.fill([np.vstack([jaw, points[_BEARD_TOP]]), points[_LIPS]], hair)
        case Occluder.HAND:
            _draw_hand(painter)
        case Occluder.THICK_FRAMES | Occluder.SUNGLASSES:
            _draw_eyewear(painter, points, is_tinted=occluder is Occluder.SUNGLASSES)
        case Occluder.MASK:
            cloth = painter.create_texture((150, 190, 220), cell_counts=(4, 50), contrast=0.06)
            painter.fill([points[_JAW + _MASK_TOP]], cloth)
    return painter.image


class _FacePainter:
    """Paints a copy of an image in face coordinates: face sizes from the nose tip, level."""

    def __init__(self, image: Image, mesh: Mesh) -> None:
        self.image = image.copy()
        self._face_size = mesh.size
        self._origin = mesh.points[NOSE_TIP, :2]
        cos = np.cos(mesh.region.angle)
        sin = np.sin(mesh.region.angle)
        self._basis = mesh.size * np.array([[cos, -sin], [sin, cos]])

    def to_pixels(self, points: ArrayLike, origin: Floats | None = None) -> Floats:
        return np.asarray(points) @ self._basis.T + (self._origin if origin is None else origin)

    def create_texture(
        self, color: tuple[int, int, int], cell_counts: tuple[int, int], contrast: float
    ) -> Image:
        """The same log-normal pattern for every face, which moves and scales with it."""
        gains = np.random.default_rng(0).lognormal(0, contrast, cell_counts[::-1])
        pattern = np.clip(gains[..., None] * color, 0, 255).astype(np.uint8)
        corner = self.to_pixels([-_TEXTURE_SPAN / 2] * 2)
        to_image = np.column_stack([self._basis * _TEXTURE_SPAN / cell_counts, corner])
        return cv2.warpAffine(pattern, to_image, self.image.shape[1::-1])

    def fill(self, contours: list[Floats], texture: Image) -> None:
        """A contour inside another is a hole."""
        mask = np.zeros(self.image.shape[:2], np.uint8)
        cv2.fillPoly(mask, [np.rint(contour).astype(np.int32) for contour in contours], 255)
        alpha = cv2.GaussianBlur(mask, (3, 3), 0) / np.float32(255)
        self.image = cv2.blendLinear(texture, self.image, alpha, 1 - alpha)

    def stroke(self, points: Floats, color: tuple[int, int, int], width: float) -> None:
        """`width` is in face sizes."""
        thickness = max(round(width * self._face_size), 1)
        line = np.rint(points).astype(np.int32)
        cv2.polylines(self.image, [line], False, color, thickness, cv2.LINE_AA)


def _draw_hand(painter: _FacePainter) -> None:
    skin = (165, 115, 92)
    for y in (0.08, 0.165, 0.25, 0.335):
        finger = painter.to_pixels([(-0.27, y), (0.3, y + 0.04)])
        painter.stroke(finger, (110, 72, 58), 0.105)
        painter.stroke(finger, skin, 0.08)
    painter.stroke(painter.to_pixels([(0.35, 0.27), (0.55, 1.0)]), skin, 0.36)


def _draw_eyewear(painter: _FacePainter, points: Floats, is_tinted: bool) -> None:
    black = (18, 15, 15)
    lens = [(-0.17, 0), (-0.16, -0.09), (0.16, -0.09), (0.17, 0), (0.13, 0.13), (-0.13, 0.13)]
    left, right = (
        painter.to_pixels([*lens, lens[0]], points[eye].mean(axis=0))
        for eye in (LEFT_EYE, RIGHT_EYE)
    )
    if is_tinted:
        glass = painter.create_texture((28, 24, 24), cell_counts=(12, 12), contrast=0.2)
        for rim in (left, right):
            painter.fill([rim], glass)
    left_temple, right_temple = points[_TEMPLES]
    bars = np.array([[left_temple, left[0]], [left[3], right[0]], [right[3], right_temple]])
    for line in (left, right, *bars):
        painter.stroke(line, black, 0.045)
