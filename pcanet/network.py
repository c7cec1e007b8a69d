"""PCANet as a scikit-learn transformer."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pcanet.filters import FilterBanks, FloatArray, learn_filters, validate_images

_MAX_SECOND_FILTERS = 8  # each contributes one bit to a uint8 code


class PCANet(TransformerMixin, BaseEstimator):
    """Transforms (N, H, W) grayscale images into histograms of binary filter codes.

    `filter_size` is the odd side of a filter in pixels. `first_filters` (L1) and `second_filters`
    (L2) are the filter counts of the two stages. `block` is the (height, width) of a histogram
    block, and `overlap` the fraction of it that the next block covers. Rows and columns that fill
    no whole block are ignored. `fit` sets `first_bank_` and `second_bank_`, and `banks()` exposes
    the intermediate stages.
    """

    def __init__(
        self,
        filter_size: int = 5,
        first_filters: int = 8,
        second_filters: int = 8,
        block: tuple[int, int] = (8, 8),
        overlap: float = 0.0,
    ) -> None:
        self.filter_size = filter_size
        self.first_filters = first_filters
        self.second_filters = second_filters
        self.block = block
        self.overlap = overlap

    @classmethod
    def from_filters(
        cls, first: FloatArray, second: FloatArray, block: tuple[int, int], overlap: float = 0.0
    ) -> Self:
        """Create a fitted network from saved `first_bank_` and `second_bank_`."""
        network = cls(first.shape[-1], len(first), len(second), block, overlap)
        network.first_bank_ = first
        network.second_bank_ = second
        return network

    def fit(self, images: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn both filter banks from (N, H, W) `images` by PCA. `y` is ignored.

        Raises `ValueError` if a parameter or the shape of `images` is invalid.
        """
        if self.filter_size < 3 or self.filter_size % 2 == 0:
            raise ValueError(f"filter_size must be odd and at least 3, not {self.filter_size}")
        max_first_filters = self.filter_size**2 - 1
        if not 0 < self.first_filters <= max_first_filters:
            raise ValueError(
                f"first_filters must be from 1 to {max_first_filters}, not {self.first_filters}"
            )
        if not 0 < self.second_filters <= _MAX_SECOND_FILTERS:
            raise ValueError(
                f"second_filters must be from 1 to {_MAX_SECOND_FILTERS}, not {self.second_filters}"
            )
        if not 0 <= self.overlap < 1:
            raise ValueError(f"overlap must be at least 0 and below 1, not {self.overlap}")
        array = validate_images(images, self.block, self.filter_size)
        self.first_bank_ = learn_filters(array, self.filter_size, self.first_filters)
        first_stage = FilterBanks(self.first_bank_, self.first_bank_[:0], self.block)
        maps = first_stage.first_maps(array).reshape(-1, *array.shape[1:])
        self.second_bank_ = learn_filters(maps, self.filter_size, self.second_filters)
        return self

    def transform(self, images: ArrayLike) -> FloatArray:
        """Return (N, blocks · L1 · 2^L2) histograms, each scaled to sum to its bin count."""
        counts = self.banks().block_counts(images)
        scale = 2**self.second_filters / (self.block[0] * self.block[1])
        return counts.reshape(len(counts), -1) * np.float32(scale)

    def banks(self) -> FilterBanks:
        """Return the fitted filters, whose methods compute responses, codes and histograms."""
        check_is_fitted(self, msg="this %(name)s has no filters yet: call fit first")
        return FilterBanks(self.first_bank_, self.second_bank_, self.block, self.overlap)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags
