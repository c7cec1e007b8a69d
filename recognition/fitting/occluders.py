"""Random occluders for fitting and training.

Each `draw_*` function returns the image of `crop` with the occluder on its face. Generators in
the same state give different faces the same occluder.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator

from recognition.arrays import Floats, Image
from recognition.faces.alignment import CROP_SIZE, FaceCrop
from recognition.faces.geometry import LEFT_EYE, NOSE_TIP, RIGHT_EYE

# Indices into the face mesh. Contours are in order.
NOSE_BRIDGE = 168
NOSE_BASE = 2
_JAW = [454, 323, 361, 288, 397, 365, 379, 400, 152, 176, 150, 136, 172, 58, 132, 93, 234]
_HAIRLINE = [21, 54, 103, 67, 10, 297, 332, 284, 251]
_BROW_LINE = [156, 70, 105, 107, 9, 336, 334, 300, 383]
_BEARD_TOP = [207, NOSE_BASE, 427]
_LIPS = [61, 39, 0, 269, 291, 405, 17, 181]
_TEMPLES = [127, 356]
_Y, _X = np.mgrid[-1 : 1 : CROP_SIZE * 1j, -1 : 1 : CROP_SIZE * 1j].astype(np.float32)


def draw_mask(crop: FaceCrop, rng: Generator) -> Image:
    """Plain, pleated or printed cloth from the nose down."""
    points = crop.mesh.points[:, :2]
    top = points[NOSE_BRIDGE] + rng.uniform(0.15, 0.8) * (points[NOSE_TIP] - points[NOSE_BRIDGE])
    jaw = points[_JAW[1:-1] if rng.random() < 0.4 else _JAW]
    jaw = top + (jaw - top) * rng.uniform((0.8, 0.92), (1.08, 1.15))
    half_width = np.array([rng.uniform(3, 35), 0])
    corners = np.vstack([jaw, top - half_width, top + half_width]).astype(np.float32)
    outline = np.asarray(cv2.convexHull(corners)[:, 0], np.float32)
    tint = rng.uniform(0.3, 1, 3) if rng.random() < 0.4 else (rng.uniform(0.6, 1), 0.95, 1)
    color = np.multiply(tint, rng.uniform(15, 255))
    pleats = np.sin((_Y + rng.normal(0, 0.4) * _X**2) * rng.uniform(20, 80))
    shading = 1 + pleats * rng.uniform(0, 0.4) ** 2 + rng.normal(0, 0.3) * _X
    shading = shading - rng.uniform(0, 1.5) * _X**2
    cloth = shading[..., None] * _sample_gain(rng, 10, rng.uniform(0, 0.15)) * color
    if rng.random() < 0.2:
        cloth *= _sample_gain(rng, int(rng.integers(15, 60)), 0.4)
    return _fill_polygons(crop.image, cloth, [outline])


def draw_sunglasses(crop: FaceCrop, rng: Generator) -> Image:
    """Round to square lenses, dark or mirrored, that hide the eyes."""
    opacity = min(rng.uniform(0.85, 1.15), 1)
    return _draw_eyewear(crop, rng, opacity, frame_width=int(rng.integers(0, 8)))


def draw_thick_frames(crop: FaceCrop, rng: Generator) -> Image:
    """Heavy frames with clear lenses."""
    opacity = max(rng.uniform(-0.3, 0.15), 0)
    return _draw_eyewear(crop, rng, opacity, frame_width=int(rng.integers(3, 8)))


def draw_beard(crop: FaceCrop, rng: Generator) -> Image:
    """Hair over the jaw and the upper lip. The nose and the lips stay visible."""
    points = crop.mesh.points[:, :2]
    jaw = points[NOSE_TIP] + (points[_JAW[2:-2]] - points[NOSE_TIP]) * rng.uniform(1, (1.1, 1.4))
    outline = np.vstack([jaw, points[_BEARD_TOP] + rng.normal(0, (2, 3), (3, 2))])
    color = rng.uniform(4, 14) ** 2 * np.array([1, 0.8, 0.7]) ** rng.uniform(0, 2)
    grain = _sample_gain(rng, int(rng.integers(60, CROP_SIZE)), rng.uniform(0.1, 0.7))
    hair = cv2.blur(grain, (1, int(rng.integers(1, 6))))[..., None] * color
    bearded = _fill_polygons(crop.image, hair, [outline], rng.uniform(0.8, 1))
    return _fill_polygons(bearded, crop.image, [points[_LIPS]])


def draw_headscarf(crop: FaceCrop, rng: Generator) -> Image:
    """Cloth over everything but the face, from the brows or the hairline to the chin."""
    points = crop.mesh.points[:, :2]
    top = points[_HAIRLINE] + rng.uniform(0, 0.8) * (points[_BROW_LINE] - points[_HAIRLINE])
    opening = np.vstack([points[_JAW], top]) - points[NOSE_TIP]
    opening = points[NOSE_TIP] + opening * rng.uniform((0.85, 0.93), (1.05, 1.03))
    color = rng.uniform(0.3, 1, 3) * rng.uniform(4, 16) ** 2
    deviation = rng.uniform(0.1, 0.55) ** 2
    cloth = _sample_gain(rng, np.exp(rng.uniform(1.2, 4.2, 2)).astype(int), deviation) * color
    return _fill_polygons(np.clip(cloth, 0, 255).astype(np.uint8), crop.image, [opening])


def draw_hand(crop: FaceCrop, rng: Generator) -> Image:
    """Four fingers over the mouth, mostly in a skin tone."""
    if rng.random() < 0.3:
        tint = rng.uniform(0.3, 1, 3)
    else:
        tint = np.array([1, 0.75, 0.6]) ** rng.uniform(0.6, 1.6)
    color = tint * rng.uniform(50, 240)
    angle = rng.normal(0, 0.4)
    direction = rng.choice([-1, 1]) * np.array([np.cos(angle), np.sin(angle)])
    tip = crop.mesh.points[NOSE_BASE, :2] + rng.normal((0, 6), 4) - direction * rng.uniform(15, 40)
    width = int(rng.integers(7, 14))
    shadow = color * rng.uniform(0.5, 1)
    image = crop.image.copy()
    for index in range(4):
        finger = tip + np.outer([0, 75], direction) + np.array([0, index * width])
        draw_polyline(image, finger, shadow, width + 2)
        draw_polyline(image, finger, color, width - 2)
    wrist = finger[1] + np.array([[0, -1.5 * width], [rng.normal(0, 30), 80]])
    draw_polyline(image, wrist, color, 3 * width)
    return image


def create_superellipse(radii: Floats, roundness: float = 1) -> Floats:
    """Return a closed (33, 2) contour around the origin. A `roundness` below 1 squares it."""
    angles = np.linspace(0, 2 * math.pi, 33)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.sign(circle) * abs(circle) ** roundness * radii


def draw_polyline(image: Image, points: Floats, color: Floats, width: int) -> None:
    """Draw (N, 2) `points` into `image` in place, `width` pixels wide."""
    line = np.rint(points).astype(np.int32)
    cv2.polylines(image, [line], False, color.tolist(), width, cv2.LINE_AA)


def _draw_eyewear(crop: FaceCrop, rng: Generator, lens_opacity: float, frame_width: int) -> Image:
    """A `frame_width` of 0 pixels is rimless."""
    points = crop.mesh.points[:, :2]
    eye_distance = 0.42 * crop.mesh.size
    radii = eye_distance * rng.uniform((0.34, 0.23), (0.52, 0.44))
    rim = create_superellipse(radii, rng.uniform(0.3, 1.1))
    offset = np.array([0, eye_distance * rng.uniform(0, 0.12)])
    left, right = (points[eye].mean(axis=0) + offset + rim for eye in (LEFT_EYE, RIGHT_EYE))
    is_mirrored = rng.random() < 0.15
    tint = rng.uniform(20, 200, 3) if is_mirrored else rng.uniform(0.6, 1, 3) * rng.uniform(2, 45)
    glass = _sample_gain(rng, 24, rng.uniform(0, 0.7) ** 2) * tint
    image = _fill_polygons(crop.image, glass, [left, right], lens_opacity)
    left_temple, right_temple = points[_TEMPLES]
    bars = np.array([[left_temple, left[17]], [left[-2], right[17]], [right[-2], right_temple]])
    color = rng.random() ** 4 * rng.uniform(150, 255, 3)
    for line in (left, right, *bars) if frame_width else bars:
        draw_polyline(image, line, color, max(frame_width, 1))
    return image


def _sample_gain(rng: Generator, cell_counts: int | Floats, deviation: float) -> Floats:
    """Return a (CROP_SIZE, CROP_SIZE, 1) log-normal field with `cell_counts` on its axes."""
    gains = rng.lognormal(0, deviation, np.broadcast_to(cell_counts, 2).tolist()).astype(np.float32)
    return np.asarray(cv2.resize(gains, (CROP_SIZE, CROP_SIZE)), np.float32)[..., None]


def _fill_polygons(
    image: Image, texture: Floats | Image, outlines: list[Floats], opacity: float = 1
) -> Image:
    mask = np.zeros(image.shape[:2], np.uint8)
    for outline in outlines:
        cv2.fillPoly(mask, [np.rint(outline).astype(np.int32)], 255, cv2.LINE_AA)
    alpha = mask * np.float32(opacity / 255)
    return cv2.blendLinear(np.clip(texture, 0, 255).astype(np.uint8), image, alpha, 1 - alpha)
