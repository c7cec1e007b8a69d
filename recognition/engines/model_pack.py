"""A model pack: an engine with its negatives and calibration, in one `.npz` file."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypedDict

import msgspec
import numpy as np

from recognition.arrays import Floats, l2_normalize
from recognition.engines.base import Engine, EngineKind
from recognition.engines.ensemble_engine import FEATURE_BLOCKS, EnsembleEngine
from recognition.engines.linear_engine import LinearEngine
from recognition.engines.network import ResidualNetwork
from recognition.engines.network_engine import NetworkEngine
from recognition.engines.occlusion import OcclusionModel
from recognition.engines.onnx_engine import MIN_MARGIN_LLR, OnnxEngine
from recognition.engines.similarity import (
    ACCEPT_LLR,
    Calibration,
    EmbeddingSpace,
    Nodes,
    create_unlinked_nodes,
)
from recognition.media.files import ASSETS_DIRECTORY
from recognition.media.model_io import (
    Arrays,
    add_key_prefix,
    quantize_int8,
    read_model,
    select_by_key_prefix,
    write_model,
)
from recognition.serialization import from_stored, to_stored

FORMAT = 3
BUILT_IN_PACK_PATH = ASSETS_DIRECTORY / "pcanet.npz"
_ENGINE_TYPES: tuple[type[Engine], ...] = (NetworkEngine, EnsembleEngine, LinearEngine, OnnxEngine)
_LOADERS = {engine_type.kind: engine_type.from_arrays for engine_type in _ENGINE_TYPES}
_MIN_COSINE_GAP = 0.2  # from independent photos to near-duplicates, about as in the built-in pack
_REMEDY = "Choose an engine with `minuteface engine use`"


@dataclass(frozen=True, slots=True, eq=False)
class ModelPack:
    """An engine with its negatives and calibration."""

    name: str
    engine: Engine
    space: EmbeddingSpace
    id: str  # differs whenever the engine's embeddings would
    notes: dict[str, Any]  # training parameters and measurements

    def with_margin(self, margin: float) -> Self:
        """Return this pack with its calibration's `margin` replaced."""
        calibration = replace(self.space.calibration, margin=margin)
        return replace(self, space=replace(self.space, calibration=calibration))


def make_pack(name: str, engine: Engine, space: EmbeddingSpace, notes: dict[str, Any]) -> ModelPack:
    """Return a pack whose id is a digest of the engine's weights."""
    digest = hashlib.sha256()
    for array in engine.to_arrays().values():
        digest.update(array.tobytes())
    return ModelPack(name, engine, space, digest.hexdigest()[:16], notes)


def save_pack(pack: ModelPack, path: Path) -> None:
    """Write `pack` to `path` as one `.npz` file."""
    space = pack.space
    metadata = _Metadata(
        name=pack.name,
        kind=pack.engine.kind,
        id=pack.id,
        calibration=to_stored(space.calibration),
        notes=pack.notes,
    )
    arrays = {
        "about": np.array(json.dumps(metadata)),
        **add_key_prefix("engine", pack.engine.to_arrays()),
        **add_key_prefix("negatives", _serialize_nodes(space.negatives)),
        **add_key_prefix("strangers", _serialize_nodes(space.validation_impostors)),
    }
    if space.occlusion_model:
        arrays |= add_key_prefix("occlusion", space.occlusion_model.to_arrays())
    write_model(path, arrays, FORMAT)


def load_pack(path: Path) -> ModelPack:
    """Load a pack of this or an earlier format. Raises `ModelPackError` for any other file."""
    return read_model(path, _from_arrays, FORMAT, _REMEDY)


def read_pack_name(path: Path) -> str:
    """Return the name of the pack at `path`, without loading its weights."""
    return read_model(path, lambda arrays: _read_metadata(arrays)["name"], FORMAT, _REMEDY)


@cache
def get_built_in_pack() -> ModelPack:
    """Return the PCANet pack that ships. It is loaded once."""
    return load_pack(BUILT_IN_PACK_PATH)


def get_built_in_engine() -> Engine:
    """Return the built-in pack's engine, which also estimates gender and age."""
    return get_built_in_pack().engine


class _Metadata(TypedDict):
    name: str
    kind: EngineKind
    id: str
    calibration: dict[str, Any]  # its shape depends on the format
    notes: dict[str, Any]


def _read_metadata(arrays: Arrays) -> _Metadata:
    return msgspec.convert(json.loads(str(arrays["about"])), _Metadata)  # notes may hold NaN


def _from_arrays(arrays: Arrays) -> ModelPack:
    metadata = _read_metadata(arrays)
    calibration = metadata["calibration"]
    if arrays["format"] == 1:
        calibration = _migrate_format_1_calibration(calibration)
        arrays = _migrate_format_1_arrays(arrays)
    if arrays["format"] == 2 and metadata["kind"] is EngineKind.ENSEMBLE:
        arrays = _migrate_format_2_head(arrays)
    if arrays["format"] <= 2 and "separation" in metadata["notes"]:  # a user's ONNX network
        calibration = _raise_onnx_margin(calibration)
    space = EmbeddingSpace(
        negatives=_deserialize_nodes(select_by_key_prefix(arrays, "negatives")),
        validation_impostors=_deserialize_nodes(select_by_key_prefix(arrays, "strangers")),
        calibration=from_stored(Calibration, calibration),
    )
    if occlusion_arrays := select_by_key_prefix(arrays, "occlusion"):
        space = space.with_occlusion_model(OcclusionModel.from_arrays(occlusion_arrays))
    engine = _LOADERS[metadata["kind"]](select_by_key_prefix(arrays, "engine"))
    return ModelPack(metadata["name"], engine, space, metadata["id"], metadata["notes"])


def _serialize_nodes(nodes: Nodes) -> Arrays:
    return {"vectors": quantize_int8(nodes.vectors)[0], "cohort": nodes.cohort_mean}


def _deserialize_nodes(arrays: Arrays) -> Nodes:
    vectors: Floats = l2_normalize(arrays["vectors"].astype(np.float32))
    return create_unlinked_nodes(vectors, arrays["cohort"])


def _migrate_format_2_head(arrays: Arrays) -> Arrays:
    """Format 2 stored the int8 kernels as named arrays, and had no converted backbone."""
    weights = select_by_key_prefix(arrays, "engine.weights")
    head = ResidualNetwork.from_quantized_weights(weights, FEATURE_BLOCKS)
    other_arrays = {key: arrays[key] for key in arrays if not key.startswith("engine.weights.")}
    return {**other_arrays, **add_key_prefix("engine", head.to_arrays())}


def _raise_onnx_margin(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 had a smaller margin for a user's ONNX network."""
    calibration = from_stored(Calibration, stored)
    min_margin = MIN_MARGIN_LLR / max(calibration.slope, 1)
    return to_stored(replace(calibration, margin=max(calibration.margin, min_margin)))


def _migrate_format_1_calibration(calibration: dict[str, Any]) -> dict[str, float]:
    """Format 1 had one line for photos and two for a camera. The margin keeps their thresholds."""
    lines = msgspec.convert(calibration, dict[str, dict[str, float]])

    def compute_threshold(name: str) -> float:
        if not lines[name]["slope"]:
            raise ValueError(f"the calibration for {name!r} has slope 0")
        return lines[name]["midpoint"] + ACCEPT_LLR / lines[name]["slope"]

    camera_threshold = min(compute_threshold("camera"), compute_threshold("sitting"))
    near_duplicate_cosine = lines["neighbours"]["midpoint"]
    return {
        **lines["photos"],
        "lone_shift": 0.0,
        "margin": max(camera_threshold - compute_threshold("photos"), 0),
        "copy_cosine": near_duplicate_cosine,
        "photo_cosine": min(lines["days"]["midpoint"], near_duplicate_cosine - _MIN_COSINE_GAP),
    }


def _migrate_format_1_arrays(arrays: Arrays) -> Arrays:
    """Format 1 had another key for the cohort means, and did not quantize PCA components."""
    renamed = {key.replace(".crowding", ".cohort"): arrays[key] for key in arrays}
    component_keys = [key for key in arrays if key.endswith("components")]
    return renamed | {f"{key}_step": np.ones((), np.float32) for key in component_keys}
