"""Memoizes inference, because hundreds of tests run the models on the same few images.

A network is a pure function of its file and its input, and the built-in engine of its crop. All
other code still runs in every test, and subprocesses run without the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

from recognition.engines.model_pack import get_built_in_engine
from recognition.engines.onnx_network import OnnxNetwork
from recognition.tflite.runtime import Model

_MAX_MODEL_COUNT = 16
_MAX_OUTPUT_COUNT = 20_000
_BUILT_IN_ENGINE = get_built_in_engine()
_ENGINE_TYPE = type(_BUILT_IN_ENGINE)
_initialize_model = Model.__init__
_run_model = Model.run
_run_onnx_network = OnnxNetwork.run
_embed_crops = _ENGINE_TYPE.embed_crops


def enable_inference_cache(monkeypatch):
    """Share one interpreter per model file, and reuse the output for a repeated input."""
    monkeypatch.setattr(Model, "__init__", _initialize_shared_model)
    monkeypatch.setattr(Model, "run", _run_model_cached)
    monkeypatch.setattr(OnnxNetwork, "run", _run_onnx_network_cached)
    monkeypatch.setattr(_ENGINE_TYPE, "embed_crops", _embed_crops_cached)


def disable_inference_cache(monkeypatch):
    """Undo `enable_inference_cache`, for a test of inference itself."""
    monkeypatch.setattr(Model, "__init__", _initialize_model)
    monkeypatch.setattr(Model, "run", _run_model)
    monkeypatch.setattr(OnnxNetwork, "run", _run_onnx_network)
    monkeypatch.setattr(_ENGINE_TYPE, "embed_crops", _embed_crops)


def _initialize_shared_model(model, content):
    vars(model).update(vars(_load_model(content)))


@lru_cache(_MAX_MODEL_COUNT)
def _load_model(content):
    model = object.__new__(Model)
    _initialize_model(model, content)
    return model


def _run_model_cached(model, tensor):
    outputs = _get_output(model._interpreter, [tensor], partial(_run_model, model, tensor))
    return [output.copy() for output in outputs]


def _run_onnx_network_cached(network, tensor):
    compute = partial(_run_onnx_network, network, tensor)
    return _get_output(hash(network._model), [tensor], compute).copy()


def _embed_crops_cached(engine, crops):
    def embed_crop(crop):
        (output,) = _embed_crops(engine, [crop])
        output.embedding.setflags(write=False)  # later tests get the same array
        return output

    if engine is not _BUILT_IN_ENGINE:
        return _embed_crops(engine, crops)
    return (
        _get_output(engine, [crop.image, crop.mesh.points], partial(embed_crop, crop))
        for crop in crops
    )


@dataclass(frozen=True)
class _CacheKey:
    """Holds a hash of the inputs, which are far larger than the output."""

    model: object
    input_hash: int
    pending_calls: list[Callable] = field(compare=False)


def _get_output(model, arrays, compute):
    input_hash = hash(tuple((array.shape, array.dtype, array.tobytes()) for array in arrays))
    return _compute_output(_CacheKey(model, input_hash, [compute]))


@lru_cache(_MAX_OUTPUT_COUNT)
def _compute_output(key):
    return key.pending_calls.pop()()  # popped, so that the key does not retain the inputs
