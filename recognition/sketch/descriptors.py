"""SIFT and multiscale LBP descriptors of the patches of an aligned face."""

import cv2
import numpy as np
import skimage  # its submodules load lazily, so startup does not import SciPy
from numpy.lib.stride_tricks import sliding_window_view

from recognition.arrays import Floats, Ints
from recognition.sketch.alignment import FACE_HEIGHT, FACE_WIDTH

_STRIDE_PIXELS = 8  # a patch is twice as wide
PATCH_COUNT = (FACE_HEIGHT // _STRIDE_PIXELS - 1) * (FACE_WIDTH // _STRIDE_PIXELS - 1)
CHANNEL_COUNT = 6  # two descriptors of three filtered images

_ORIENTATION_COUNT = 8
_LBP_RADII = (1, 2, 3, 4)
_LBP_PATTERN_COUNT = 59
_PIXEL_ROWS, _PIXEL_COLUMNS = np.indices((FACE_HEIGHT, FACE_WIDTH))


def compute_descriptors(gray: Floats) -> list[Floats]:
    """Return one array per channel: (PATCH_COUNT, 128) for SIFT, (PATCH_COUNT, 236) for LBP."""
    images = apply_filters(gray)
    return [*map(compute_sift, images), *map(compute_multiscale_lbp, images)]


def apply_filters(gray: Floats) -> list[Floats]:
    """Return the difference of Gaussians, center-surround divisive normalization and blur."""
    surround = cv2.blur(gray, (_STRIDE_PIXELS, _STRIDE_PIXELS)) + 0.02  # avoids division by zero
    return [
        skimage.filters.difference_of_gaussians(gray, 1, 2),
        gray / surround,
        skimage.filters.gaussian(gray, 1),
    ]


def compute_sift(image: Floats) -> Floats:
    """Return the upright SIFT descriptor of each patch: 4 × 4 cells of 8 orientations.

    Orientations are unsigned (0° to 180°), because a pencil line has no contrast polarity.
    """
    gradient_y, gradient_x = np.gradient(image)
    magnitudes = np.hypot(gradient_y, gradient_x)
    orientations = (np.arctan2(gradient_y, gradient_x) / np.pi + 1) * _ORIENTATION_COUNT
    upper_weights, lower_bins = np.modf(orientations)
    votes = np.zeros((_ORIENTATION_COUNT, FACE_HEIGHT, FACE_WIDTH), np.float32)
    for offset, weights in enumerate((1 - upper_weights, upper_weights)):
        bins = (lower_bins.astype(int) + offset) % _ORIENTATION_COUNT
        votes[bins, _PIXEL_ROWS, _PIXEL_COLUMNS] = magnitudes * weights
    grid_size = (2 * FACE_WIDTH // _STRIDE_PIXELS, 2 * FACE_HEIGHT // _STRIDE_PIXELS)
    pooled_planes = [
        cv2.resize(cv2.GaussianBlur(plane, (0, 0), 1.5), grid_size, interpolation=cv2.INTER_AREA)
        for plane in votes
    ]
    cells = np.stack(pooled_planes, axis=-1, dtype=np.float32)
    return _normalize_hellinger(sliding_window_view(cells, (4, 4, _ORIENTATION_COUNT))[::2, ::2])


def compute_multiscale_lbp(image: Floats) -> Floats:
    """Return each patch's histograms of uniform local binary patterns at four radii."""
    levels = (image * 4096).astype(np.int32)  # quantized, so rounding noise creates no pattern
    row_count = FACE_HEIGHT // _STRIDE_PIXELS
    column_count = FACE_WIDTH // _STRIDE_PIXELS
    cell_indices = _PIXEL_ROWS // _STRIDE_PIXELS * column_count + _PIXEL_COLUMNS // _STRIDE_PIXELS
    bin_offsets = cell_indices * _LBP_PATTERN_COUNT
    histograms = []
    for radius in _LBP_RADII:
        patterns = skimage.feature.local_binary_pattern(levels, 8, radius, "nri_uniform")
        bins = bin_offsets + patterns.astype(int)
        counts = np.bincount(bins.ravel(), minlength=row_count * column_count * _LBP_PATTERN_COUNT)
        histograms.append(counts.reshape(row_count, column_count, _LBP_PATTERN_COUNT))
    window_shape = (2, 2, len(_LBP_RADII) * _LBP_PATTERN_COUNT)
    windows = sliding_window_view(np.dstack(histograms), window_shape)
    return _normalize_hellinger(windows.sum(axis=(3, 4)))


def _normalize_hellinger(histograms: Floats | Ints) -> Floats:
    """L1-normalize each patch and take the root, so a dot product is the Hellinger kernel."""
    rows = histograms.reshape(PATCH_COUNT, -1).astype(np.float32)
    return np.sqrt(rows / (rows.sum(axis=1, keepdims=True) + np.float32(1e-9)))
