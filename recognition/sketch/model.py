"""The sketch model: random subspaces in which sketches and photos are comparable."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

import numpy as np

from recognition.arrays import Floats, Ints, l2_normalize
from recognition.engines.model_pack import get_built_in_pack
from recognition.media.files import ASSETS_DIRECTORY
from recognition.media.model_io import Arrays, read_model, write_model
from recognition.sketch.alignment import AlignedFace
from recognition.sketch.descriptors import CHANNEL_COUNT, PATCH_COUNT, compute_descriptors


class Modality(IntEnum):
    """The kind of an image. The values index the first axis of the model's arrays."""

    PHOTO = 0
    SKETCH = 1


# Maps one bag's (people, copies, D) photo and sketch descriptors to (1 or 2, D, K) projections.
type ProjectionFitter = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, slots=True, eq=False)
class RandomSubspaces:
    """One projection per channel and random bag of patches."""

    bags: Ints  # (bags, patches per bag) patch indices
    projections: Floats  # (2, channels, bags, D, K) by modality, or (1, …) if both share them

    @classmethod
    def fit(cls, bags: Ints, photos: Floats, sketches: Floats, fit_bag: ProjectionFitter) -> Self:
        """Apply `fit_bag` to centered (people, copies, channels, patches, values) descriptors."""
        projections = [
            [
                fit_bag(
                    l2_normalize(_select_patches(photos[:, :, channel], bag)),
                    l2_normalize(_select_patches(sketches[:, :, channel], bag)),
                )
                for bag in bags
            ]
            for channel in range(photos.shape[2])
        ]
        return cls(bags, np.moveaxis(np.array(projections, np.float32), 2, 0))

    def project(self, descriptors: Floats, modality: Modality) -> Floats:
        """Map (channels, patches, values) `descriptors` to a unit vector.

        The dot product of two such vectors is the mean cosine over all channels and bags.
        """
        projections = self.projections[modality % len(self.projections)]
        projected = _select_patches(descriptors, self.bags)[..., None, :] @ projections
        return l2_normalize(l2_normalize(projected).ravel())


def _select_patches(descriptors: Floats, bags: Ints) -> Floats:
    selected = descriptors[..., bags, :]
    return selected.reshape(*selected.shape[:-2], -1)


# The fusion weights. The paper normalizes each score over the gallery; these are fixed, so that a
# photo's score does not depend on the other photos.
_DIRECT_WEIGHT = 0.55
_PROTOTYPE_WEIGHT = 0.05
_EMBEDDING_WEIGHT = 0.4


@dataclass(frozen=True, slots=True, eq=False)
class SketchModel:
    """The learned maps from photos and sketches to comparable templates."""

    patch_bases: Sequence[Floats]  # per channel, the (descriptor size, values) principal axes
    means: Floats  # (2, channels, patches, values) by modality
    direct: RandomSubspaces
    prototype: RandomSubspaces
    pair_count: int  # in the training set
    id: str = ""  # a hash of the loaded parameters, which keys cached templates

    def compute_template(self, face: AlignedFace, modality: Modality) -> Floats:
        """Return the vector of `face`. The dot product of two is their score, from -1 to 1."""
        descriptors = reduce_descriptors(compute_descriptors(face.gray), self.patch_bases)
        descriptors = descriptors - self.means[modality]
        pack = get_built_in_pack()
        # The face embedding was trained on thousands of people, which helps with rough sketches.
        embedding = (
            pack.engine.embed_crop(face.crop).embedding
            if face.crop
            else np.zeros_like(pack.space.negatives.vectors[0])
        )
        components = (
            math.sqrt(_DIRECT_WEIGHT) * self.direct.project(descriptors, modality),
            math.sqrt(_PROTOTYPE_WEIGHT) * self.prototype.project(descriptors, modality),
            math.sqrt(_EMBEDDING_WEIGHT) * embedding,
        )
        return np.concatenate(components, dtype=np.float32)


def reduce_descriptors(descriptors: Sequence[Floats], bases: Sequence[Floats]) -> Floats:
    """Project each channel of `descriptors` on its basis; return (channels, patches, values)."""
    return np.array([channel @ basis for channel, basis in zip(descriptors, bases, strict=True)])


FORMAT_VERSION = 1  # increment it when the alignment or the descriptors change
MODEL_FILE_NAME = "sketch.npz"
BUILTIN_MODEL_PATH = ASSETS_DIRECTORY / MODEL_FILE_NAME
_SUBSPACE_KEYS = ("direct", "prototype")


def load_active_sketch_model(data_directory: Path | None) -> SketchModel:
    """Load the model trained in `data_directory`, or else the built-in one."""
    if data_directory and (data_directory / MODEL_FILE_NAME).exists():
        return load_sketch_model(data_directory / MODEL_FILE_NAME)
    return load_sketch_model(BUILTIN_MODEL_PATH)


def save_sketch_model(model: SketchModel, path: Path) -> None:
    """Write `model` to the `.npz` file `path`."""
    arrays: dict[str, Any] = {"pairs": model.pair_count, "means": model.means}
    arrays |= {f"basis{channel}": basis for channel, basis in enumerate(model.patch_bases)}
    for key, subspaces in zip(_SUBSPACE_KEYS, (model.direct, model.prototype), strict=True):
        arrays |= {f"{key}.bags": subspaces.bags, key: _quantize_int8(subspaces.projections)}
    write_model(path, arrays, FORMAT_VERSION)


def load_sketch_model(path: Path) -> SketchModel:
    """Read the `.npz` file `path`. Raises `ModelPackError` if it is missing, corrupt or too new."""
    return read_model(path, _from_arrays, FORMAT_VERSION, "Train it again, or delete it")


def _from_arrays(arrays: Arrays) -> SketchModel:
    direct, prototype = (
        RandomSubspaces(arrays[f"{key}.bags"], arrays[key].astype(np.float32))
        for key in _SUBSPACE_KEYS
    )
    bases = [arrays[f"basis{channel}"] for channel in range(CHANNEL_COUNT)]
    means = arrays["means"].reshape(len(Modality), CHANNEL_COUNT, PATCH_COUNT, bases[0].shape[1])
    return SketchModel(
        patch_bases=bases,
        means=means,
        direct=direct,
        prototype=prototype,
        pair_count=int(arrays["pairs"]),
        id=hashlib.sha256(means.tobytes() + direct.projections.tobytes()).hexdigest()[:16],
    )


def _quantize_int8(projections: Floats) -> np.ndarray:
    """The scale is discarded, because each projected bag is L2-normalized."""
    max_abs = np.abs(projections).max(axis=(-2, -1), keepdims=True)
    return np.ascontiguousarray(np.round(projections * 127 / np.maximum(max_abs, 1e-12)), np.int8)
