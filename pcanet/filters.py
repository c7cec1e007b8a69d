"""PCANet's computation: two filter stages, binary hashing and block histograms."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

type FloatArray = NDArray[np.float32]


def learn_filters(maps: FloatArray, filter_size: int, filter_count: int) -> FloatArray:
    """Return the leading eigenvectors of the mean-removed patches of (N, H, W) `maps`.

    The result has shape (filter_count, filter_size, filter_size).
    """
    patch_area = filter_size * filter_size
    scatter = np.zeros((patch_area, patch_area))
    for feature_map in maps:
        windows = sliding_window_view(feature_map, (filter_size, filter_size))
        patches = windows.reshape(-1, patch_area)
        patches = patches - patches.mean(axis=1, keepdims=True)
        scatter += patches.T @ patches
    _, eigenvectors = np.linalg.eigh(scatter)
    filters = eigenvectors.T[::-1][:filter_count]
    # An eigenvector's sign is arbitrary; fixing it makes training reproducible across machines.
    filters = filters * np.sign(filters @ np.sqrt(np.arange(patch_area)))[:, None]
    return filters.reshape(filter_count, filter_size, filter_size).astype(np.float32)


def _correlate(rows: FloatArray, filters: FloatArray) -> FloatArray:
    """Return the (H, filters, W) correlations of (H, W) `rows`, which are padded with zeros.

    The filters sum to zero, so patch means need not be removed.
    """
    height, width = rows.shape
    size = filters.shape[-1]
    padding = size // 2
    # With every row stored at each horizontal shift, the patches of one output row are a
    # contiguous matrix. That is a fifth of the copying of a full patch matrix.
    shifted = np.zeros((height + size - 1, size, width), np.float32)
    for index in range(size):
        start = max(padding - index, 0)
        stop = width - max(index - padding, 0)
        source = rows[:, start + index - padding : stop + index - padding]
        shifted[padding : padding + height, index, start:stop] = source
    patches = sliding_window_view(shifted.reshape(-1, width), size * size, axis=0)[::size].mT
    return filters.reshape(len(filters), -1) @ patches


@dataclass(frozen=True, eq=False)
class FilterBanks:
    """The inference of a fitted PCANet, without scikit-learn's half second of import time.

    All methods take (N, H, W) grayscale `images`, and raise `ValueError` for other shapes.
    """

    first: FloatArray  # (L1, filter_size, filter_size)
    second: FloatArray  # (L2, filter_size, filter_size)
    block: tuple[int, int]  # height, width
    overlap: float = 0.0  # fraction of a block

    def first_maps(self, images: ArrayLike) -> FloatArray:
        """Return the (N, L1, H, W) responses of the first stage."""
        return self._unpack_maps(map(self._apply_first_stage, self._validate(images)))

    def codes(self, images: ArrayLike) -> NDArray[np.uint8]:
        """Return the (N, L1, H, W) sign bits of the second stage; filter 0 is the highest bit."""
        return self._unpack_maps(map(self._compute_codes, self._validate(images)))

    def block_counts(self, images: ArrayLike) -> FloatArray:
        """Return the (N, blocks, L1, 2^L2) histograms of the codes, blocks in row-major order."""
        array = self._validate(images)
        shape = (array.shape[1], len(self.first), array.shape[2])
        bin_count = 2 ** len(self.second)
        pixel_indices, bin_offsets = _compute_block_indices(
            shape, self._padding, self.block, self.overlap, bin_count
        )
        counts = np.zeros((len(array), len(pixel_indices), len(self.first), bin_count), np.float32)
        for image, histograms in zip(array, counts, strict=True):
            # The indices are valid, and clipping is faster than checking them.
            bins = self._compute_codes(image).take(pixel_indices, mode="clip").ravel() + bin_offsets
            # Faster than `bincount`, whose 64-bit result would have to be converted.
            np.add.at(histograms.ravel(), bins, np.float32(1))
        return counts

    @property
    def _padding(self) -> int:
        return self.first.shape[-1] // 2

    def _validate(self, images: ArrayLike) -> FloatArray:
        return validate_images(images, self.block, self.first.shape[-1])

    def _apply_first_stage(self, image: FloatArray) -> FloatArray:
        """Return (H, L1, W + padding): the maps packed side by side, separated by zeros."""
        height, width = image.shape
        packed = np.zeros((height, len(self.first), width + self._padding), np.float32)
        packed[..., :width] = _correlate(image, self.first)
        return packed

    def _compute_codes(self, image: FloatArray) -> NDArray[np.uint8]:
        """Return the codes in the layout of `_apply_first_stage`."""
        packed = self._apply_first_stage(image)
        signs = _correlate(packed.reshape(len(packed), -1), self.second) > 0
        codes = np.zeros(signs[:, 0].shape, np.uint8)
        for bits in signs.view(np.uint8).swapaxes(0, 1):
            codes += codes
            codes += bits
        return codes.reshape(packed.shape)

    def _unpack_maps(self, packed: Iterable[NDArray[Any]]) -> NDArray[Any]:
        return np.array(
            [maps[..., : maps.shape[-1] - self._padding].swapaxes(0, 1) for maps in packed]
        )


def validate_images(
    images: ArrayLike, block_shape: tuple[int, int], filter_size: int
) -> FloatArray:
    """Convert `images` to a float32 array of shape (N, H, W).

    Raises `ValueError` if N is 0, or if H or W is smaller than `block_shape` or `filter_size`.
    """
    array = np.asarray(images, np.float32)
    min_height, min_width = np.maximum(block_shape, filter_size)
    if array.ndim != 3 or len(array) == 0:
        raise ValueError(f"images must have shape (N, H, W) with N >= 1, got {array.shape}")
    if array.shape[1] < min_height or array.shape[2] < min_width:
        raise ValueError(
            f"images must be at least {min_height}x{min_width} for block={block_shape} "
            f"and filter_size={filter_size}, got {array.shape[1]}x{array.shape[2]}"
        )
    return array


@lru_cache(maxsize=16)
def _compute_block_indices(
    shape: tuple[int, int, int],
    padding: int,
    block_shape: tuple[int, int],
    overlap: float,
    bin_count: int,
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return flat (blocks, L1, block pixels) indices into packed codes.

    `shape` is (H, L1, W), without the `padding` that ends each row. The second result is the
    offset of each such pixel's histogram in the flattened output.
    """
    height, map_count, width = shape
    block_area = block_shape[0] * block_shape[1]
    stride_y, stride_x = (max(1, round((1 - overlap) * side)) for side in block_shape)
    indices = np.arange(height * map_count * (width + padding)).reshape(height, map_count, -1)
    indices = indices[..., :width].swapaxes(0, 1)
    windows = sliding_window_view(indices, block_shape, axis=(1, 2))[:, ::stride_y, ::stride_x]
    pixel_indices = windows.reshape(map_count, -1, block_area).swapaxes(0, 1)
    bin_offsets = np.repeat(np.arange(len(pixel_indices) * map_count) * bin_count, block_area)
    return np.ascontiguousarray(pixel_indices), bin_offsets
