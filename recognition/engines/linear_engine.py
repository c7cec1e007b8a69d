"""PCANet as in its paper: several views of a face, concatenated and projected linearly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import cv2
import numpy as np

from pcanet.filters import FilterBanks
from recognition.arrays import Floats, Image, l2_normalize
from recognition.engines.attributes import AttributeEstimator
from recognition.engines.base import Engine, EngineKind, EngineOutput, resize_preserving_sum
from recognition.faces.alignment import FaceCrop, warp_to_mean_shape
from recognition.media.model_io import Arrays, add_key_prefix, quantize_int8, select_by_key_prefix

_YAW_SCALE_DEGREES = 25.0  # at this yaw, the near half weighs e times as much as the far half


@dataclass(frozen=True, slots=True, eq=False)
class Aligner:
    """Warps a face to the mean shape, at one view's extent and resolution."""

    spline: Floats  # from `compute_spline_matrix`
    smoothing: float  # sigma in pixels of the anti-aliasing blur

    def align_face(self, gray: Image, crop: FaceCrop) -> Floats:
        """Return the zero-mean (H, W) face. `gray` is `crop.to_log_gray()`."""
        if self.smoothing:
            gray = cv2.GaussianBlur(gray, (5, 5), self.smoothing)
        face = warp_to_mean_shape(gray, crop.mesh.points, self.spline)
        return face - face.mean()  # so that zero padding creates no edge

    def align_halves(self, gray: Image, crop: FaceCrop) -> Floats:
        """Return the left half and the mirrored right half of `align_face`, as (2, H, W / 2)."""
        face = self.align_face(gray, crop)
        middle = face.shape[1] // 2
        return np.stack([face[:, :middle], face[:, : middle - 1 : -1]])


def compute_root_histograms(banks: FilterBanks, halves: Floats, yaw: float) -> Floats:
    """Return the (blocks, bins) square-rooted histograms, averaged over both `halves`.

    The warp distorts the far half of a turned head, so `yaw`, in degrees, lowers its weight.
    """
    counts = banks.block_counts(halves)
    left, right = np.sqrt(counts, out=counts).reshape(2, counts.shape[1], -1)
    left_weight = np.float32(1 / (1 + np.exp(-yaw / _YAW_SCALE_DEGREES)))
    return right + left_weight * (left - right)


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """One feature extractor: an alignment, PCANet's filters, and a PCA for each block."""

    aligner: Aligner
    banks: FilterBanks
    components: Floats  # (blocks, components, bins)

    def compute_features(self, gray: Image, crop: FaceCrop) -> Floats:
        """Return uncentered (blocks, components) features. `gray` is `crop.to_log_gray()`."""
        halves = self.aligner.align_halves(gray, crop)
        histograms = compute_root_histograms(self.banks, halves, crop.mesh.pose.yaw)
        return (self.components @ histograms[..., None])[..., 0]

    def to_arrays(self) -> Arrays:
        components, scales = quantize_int8(self.components)
        return {
            "spline": self.aligner.spline.astype(np.float16),
            "smoothing": np.array(self.aligner.smoothing),
            "first_filters": self.banks.first,
            "second_filters": self.banks.second,
            "block": np.array(self.banks.block),
            "components": components,
            "components_step": scales,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        block_shape = tuple(arrays["block"].tolist())
        return cls(
            aligner=Aligner(arrays["spline"].astype(np.float32), float(arrays["smoothing"])),
            banks=FilterBanks(arrays["first_filters"], arrays["second_filters"], block_shape),
            components=arrays["components"].astype(np.float32) * arrays["components_step"],
        )


def compute_view_features(views: Sequence[View], crops: Sequence[FaceCrop]) -> Floats:
    """Return the (N, features) concatenation of all `views` for N `crops`."""
    inputs = [(crop.to_log_gray(), crop) for crop in crops]
    # Each view processes all crops in turn, so that its weights stay in the CPU cache.
    return np.hstack(
        [[view.compute_features(gray, crop).ravel() for gray, crop in inputs] for view in views]
    )


@dataclass(frozen=True, slots=True, eq=False)
class LinearEngine(Engine):
    """Centers the views' features and projects them to an embedding."""

    views: Sequence[View]
    mean: Floats  # (features,)
    projection: Floats  # (features, embedding)
    attribute_estimator: AttributeEstimator | None

    kind = EngineKind.LINEAR
    is_linear = True
    metric_name: ClassVar[str] = "linear projection"

    @property
    def embedding_size(self) -> int:
        return self.projection.shape[1]

    def embed_crops(self, crops: Sequence[FaceCrop]) -> list[EngineOutput]:
        estimator = self.attribute_estimator
        return [
            EngineOutput(
                embedding=l2_normalize(features @ self.projection),
                attributes=estimator.estimate(features) if estimator else None,
            )
            for features in compute_view_features(self.views, crops) - self.mean
        ]

    def get_pcanet_view(self) -> Self:
        return self

    def get_pcanet_input(self, crop: FaceCrop) -> tuple[FilterBanks, Floats]:
        view = self.views[0]
        return view.banks, view.aligner.align_face(crop.to_log_gray(), crop)

    def compute_agreement(self, crop: FaceCrop, template: Floats) -> Floats:
        """Split the cosine to `template` over the face of `get_pcanet_input`.

        The projection is linear, so each block's term is exact. The two halves of a face are
        averaged, so the map is symmetric.
        """
        (features,) = compute_view_features(self.views, [crop]) - self.mean
        shape = self.get_pcanet_input(crop)[1].shape
        terms = features * (self.projection @ template) / np.linalg.norm(features @ self.projection)
        maps = []
        start = 0
        for view in self.views:
            block_count, component_count = view.components.shape[:2]
            row_count = 2 * len(view.aligner.spline) // view.banks.block[0]
            stop = start + block_count * component_count
            half = terms[start:stop].reshape(row_count, -1, component_count).sum(axis=2)
            maps.append(resize_preserving_sum(np.hstack([half, half[:, ::-1]]) / 2, shape))
            start = stop
        return np.sum(maps, axis=0)

    def to_arrays(self) -> Arrays:
        # Scaled to fit float16. Embeddings are normalized, so the scale has no effect.
        projection = self.projection / np.abs(self.projection).max()
        arrays = {"mean": self.mean, "projection": projection.astype(np.float16)}
        for index, view in enumerate(self.views):
            arrays |= add_key_prefix(f"view{index}", view.to_arrays())
        if self.attribute_estimator:
            arrays |= add_key_prefix("traits", self.attribute_estimator.to_arrays())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        views: list[View] = []
        while view_arrays := select_by_key_prefix(arrays, f"view{len(views)}"):
            views.append(View.from_arrays(view_arrays))
        estimator_arrays = select_by_key_prefix(arrays, "traits")
        estimator = AttributeEstimator.from_arrays(estimator_arrays) if estimator_arrays else None
        return cls(views, arrays["mean"], arrays["projection"].astype(np.float32), estimator)
