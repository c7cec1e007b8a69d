import math
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from recognition import parallel
from recognition.arrays import l2_normalize
from recognition.engines.backbone import Backbone, fold_batch_norm
from recognition.engines.backbone_converter import quantize_weights
from recognition.engines.model_pack import (
    get_built_in_engine,
    get_built_in_pack,
    load_pack,
    make_pack,
    save_pack,
)
from recognition.engines.network import (
    align_gray_face,
    decode_attributes,
    encode_attributes,
    preprocess_face,
)
from recognition.errors import ModelPackError
from recognition.media.model_io import select_by_key_prefix
from recognition.tflite import runtime
from recognition.training.network_pack import create_network_engine
from tests.faces import get_analyzed_face
from tests.inference_cache import disable_inference_cache

VERSION_2 = Path(__file__).parents[2] / "released" / "version2"
FORMAT_2_PACK = VERSION_2 / "head.npz"


def make_weights(encoded_attributes=()):
    """Return the built-in weights, with constant attribute outputs or with none."""
    weights = dict(get_built_in_engine().get_trainable_weights())
    extra_rows = {"norm.bias": encoded_attributes, "norm.running_var": 1}
    for name, array in select_by_key_prefix(weights, "project").items():
        rows = np.zeros((len(encoded_attributes), *array.shape[1:]), array.dtype)
        rows[:] = extra_rows.get(name, 0)
        weights[f"project.{name}"] = np.concatenate([array[:256], rows])
    return weights


def run_in_floats(weights, counts):
    """Return the network's outputs as training defines them."""

    def convolve(maps, conv, stride=1):
        kernels = weights[f"{conv}.weight"]
        gain, bias = fold_batch_norm(select_by_key_prefix(weights, conv.replace("conv", "norm")))
        size = kernels.shape[-1]
        padded = np.pad(maps, [(size // 2,) * 2] * 2 + [(0, 0)])
        windows = sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]
        return np.tensordot(windows, kernels, [(2, 3, 4), (1, 2, 3)]) * gain + bias

    maps = convolve(np.sqrt(counts), "stem.conv").clip(0)
    for block in sorted({name.split(".")[0] for name in weights if name.startswith("block")}):
        skip = maps
        stride = 2 if f"{block}.skip_conv.weight" in weights else 1
        if stride > 1:
            means = maps.reshape(len(maps) // 2, 2, len(maps) // 2, 2, -1).mean(axis=(1, 3))
            skip = convolve(means, f"{block}.skip_conv")
        inner = convolve(maps, f"{block}.conv1", stride).clip(0)
        maps = (skip + convolve(inner, f"{block}.conv2")).clip(0)
    maps = convolve(maps, "widen.conv").clip(0)
    pool_gain, pool_bias = fold_batch_norm(select_by_key_prefix(weights, "pool.norm"))
    pooled = np.einsum("hwc,chw->c", maps, weights["pool.conv.weight"][:, 0]) * pool_gain
    gain, bias = fold_batch_norm(select_by_key_prefix(weights, "project.norm"))
    return weights["project.linear.weight"] @ (pooled + pool_bias) * gain + bias


@pytest.mark.parametrize("spare_core", [False, True])
def test_output_is_independent_of_batch_and_core(monkeypatch, spare_core):
    disable_inference_cache(monkeypatch)
    engine = get_built_in_engine()
    crops = [get_analyzed_face(name).crop for name in ("eileen", "grace")]
    expected_outputs = [engine.embed_crop(crop) for crop in crops]
    thread_ids = set()
    run = Backbone.run

    def run_and_record_thread(*arguments):
        thread_ids.add(threading.get_ident())
        return run(*arguments)

    monkeypatch.setattr(parallel, "has_spare_core", lambda: spare_core)
    monkeypatch.setattr(Backbone, "run", run_and_record_thread)
    for output, expected in zip(engine.embed_crops(crops * 3), expected_outputs * 3, strict=True):
        assert np.array_equal(output.embedding, expected.embedding)
        assert output.attributes == expected.attributes
    assert (threading.get_ident() in thread_ids) != spare_core


@pytest.mark.parametrize("gain", [1, -1, 0], ids=["as trained", "negative gains", "zero gains"])
@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
def test_int8_network_matches_float_network(monkeypatch, gain, resolver):
    disable_inference_cache(monkeypatch)
    interpreter = partial(Interpreter, experimental_op_resolver_type=OpResolverType[resolver])
    monkeypatch.setattr(runtime, "Interpreter", interpreter)
    weights = make_weights()
    skip_name = next(name for name in weights if name.endswith("skip_norm.weight"))
    for name in ("block0.norm1.weight", skip_name, "block4.norm2.weight"):
        weights[name] = weights[name].copy()
        weights[name][::16] *= gain
    engine = create_network_engine(weights)
    crop = get_analyzed_face().crop
    counts = engine.network.compute_histograms(preprocess_face(align_gray_face(crop)))
    expected = run_in_floats(weights, counts)
    output = engine.embed_crop(crop)
    assert output.embedding @ l2_normalize(expected) > 0.99
    assert output.embedding_norm == pytest.approx(np.linalg.norm(expected) / 16, rel=0.03)


def test_published_weights_give_their_check_embedding(research_data):
    weights = dict(np.load(research_data / "models" / "pcanet-head.npz"))
    network = create_network_engine(weights).network
    output = network.run(network.compute_histograms(preprocess_face(weights["check.face"])))
    assert l2_normalize(output.embedding) @ weights["check.embedding"] > 0.99


def test_gender_and_age_are_decoded_from_the_last_two_outputs():
    engine = create_network_engine(make_weights([0.25, 2 * (math.log(30 + 10) - 3.7)]))
    output = engine.embed_crop(get_analyzed_face().crop)
    assert output.embedding.shape == (256,)
    assert output.attributes.female == pytest.approx(1 / (1 + math.exp(-1)))
    assert output.attributes.age == pytest.approx(30, abs=1e-3)


def test_extreme_attributes_are_clipped():
    attributes = (
        create_network_engine(make_weights([-9, -9]))
        .embed_crop(get_analyzed_face().crop)
        .attributes
    )
    assert (attributes.female, attributes.age) == pytest.approx((0.01, 0), abs=1e-3)


def test_network_without_attribute_outputs_estimates_none():
    assert (
        create_network_engine(make_weights()).embed_crop(get_analyzed_face().crop).attributes
        is None
    )


@given(st.floats(-10, 10), st.floats(0, 120))
def test_decoding_inverts_encoding(logit, age):
    decoded = decode_attributes(encode_attributes(np.array([logit, age])))
    assert decoded == pytest.approx([logit, age], abs=1e-9)


@pytest.fixture(params=["network", "head", "linear"])
def pcanet_engine(request):
    if request.param == "network":
        return create_network_engine(make_weights([1, 1]))
    return load_pack(VERSION_2 / f"{request.param}.npz").engine


def test_agreement_map_covers_the_face_and_sums_to_the_cosine(pcanet_engine):
    crop = get_analyzed_face("eileen").crop
    template = pcanet_engine.embed_crop(get_analyzed_face("grace").crop).embedding
    view = pcanet_engine.get_pcanet_view()
    agreement = view.compute_agreement(crop, template)
    assert agreement.shape == view.get_pcanet_input(crop)[1].shape
    cosine = pcanet_engine.embed_crop(crop).embedding @ template
    assert agreement.sum() == pytest.approx(cosine, abs=1e-3)


@pytest.mark.parametrize("name", ["head", "linear", "onnx"])
def test_embedding_size_is_that_of_the_embeddings(name):
    engine = load_pack(VERSION_2 / f"{name}.npz").engine
    assert engine.embed_crop(get_analyzed_face().crop).embedding.shape == (engine.embedding_size,)


def test_saved_network_pack_gives_the_same_output(tmp_path):
    engine = create_network_engine(make_weights([1, 1]))
    save_pack(make_pack("PCANet", engine, get_built_in_pack().space, {}), tmp_path / "pack.npz")
    output = load_pack(tmp_path / "pack.npz").engine.embed_crop(get_analyzed_face().crop)
    expected = engine.embed_crop(get_analyzed_face().crop)
    assert np.array_equal(output.embedding, expected.embedding)
    assert (output.attributes, output.embedding_norm) == (
        expected.attributes,
        expected.embedding_norm,
    )


def test_saved_pack_restores_trainable_weights_and_stores_kernels_once(tmp_path):
    stored = select_by_key_prefix(np.load(FORMAT_2_PACK), "engine.weights")
    save_pack(load_pack(FORMAT_2_PACK), tmp_path / "pack.npz")
    requantized = quantize_weights(load_pack(tmp_path / "pack.npz").engine.get_trainable_weights())
    assert requantized.keys() == stored.keys()
    for name, expected in stored.items():
        np.testing.assert_allclose(requantized[name], expected, rtol=1e-6, err_msg=name)
    assert "engine.weights.block3.conv1.weight" not in np.load(tmp_path / "pack.npz")


def test_loading_a_current_pack_converts_nothing(tmp_path, monkeypatch):
    pack = load_pack(FORMAT_2_PACK)
    save_pack(pack, tmp_path / "pack.npz")
    monkeypatch.setitem(sys.modules, "recognition.engines.backbone_converter", None)
    crop = get_analyzed_face().crop
    embedding = load_pack(tmp_path / "pack.npz").engine.embed_crop(crop).embedding
    assert embedding @ pack.engine.embed_crop(crop).embedding == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "name", ["block3.conv1.weight", "block2.skip_conv.weight", "pool.conv.weight"]
)
@pytest.mark.parametrize("axis", range(4))
def test_pack_with_mismatched_layers_is_rejected(tmp_path, name, axis):
    arrays = dict(np.load(FORMAT_2_PACK))
    key = f"engine.weights.{name}"
    arrays[key] = np.delete(arrays[key], 0, axis)
    np.savez(tmp_path / "pack.npz", **arrays)
    with pytest.raises(ModelPackError, match="could not be loaded"):
        load_pack(tmp_path / "pack.npz")
