import sys
from pathlib import Path

import numpy as np
import pytest

from recognition.engines.model_pack import get_built_in_engine, get_built_in_pack, load_pack
from recognition.errors import InputError, ModelPackError
from recognition.fitting.datasets import FaceLocator
from recognition.inspection import Inspector, create_pipeline_snapshot
from recognition.media.model_io import add_key_prefix
from recognition.training.network_pack import load_start_weights
from tests.faces import load_portrait

VERSION_2 = Path(__file__).parents[2] / "released" / "version2"


@pytest.fixture
def weights():
    return load_pack(VERSION_2 / "head.npz").engine.get_trainable_weights()


def test_pack_is_built_without_pytorch_and_then_used(
    run_cli, recognizer, synthetic_dataset, monkeypatch
):
    monkeypatch.setitem(sys.modules, "torch", None)
    recognizer.enroll("Ada", load_portrait("grace"))
    assert run_cli("train", synthetic_dataset, "--start", "pcanet", "--samples", 0)[0] == 0

    pack = recognizer.get_gallery().model_pack
    name = "block3.conv1.weight"
    expected = get_built_in_engine().get_trainable_weights()[name]
    np.testing.assert_allclose(pack.engine.get_trainable_weights()[name], expected, rtol=1e-6)
    assert pack.engine.embedding_size == 256
    assert pack.space.calibration.margin >= get_built_in_pack().space.calibration.margin
    (face,) = recognizer.identify(load_portrait("grace")).faces
    assert face.name == "Ada"
    assert face.cues.age is not None
    inspector = Inspector(recognizer)
    inspector.add(recognizer.process(load_portrait("grace"), 0.0))
    features = create_pipeline_snapshot(inspector.create_context()).feature_maps
    assert features.is_active_engine
    assert features.score_map.pixel_log_odds.shape == features.aligned.shape
    current, other = run_cli("engine")[1].splitlines()
    assert current.startswith("PCANet-")
    assert other == "Also installed: PCANet"


@pytest.mark.parametrize("option", [["--head"], ["--start", "pcanet"], ["--teacher", __file__]])
def test_missing_extra_is_reported_before_any_work(run_cli, synthetic_dataset, monkeypatch, option):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(FaceLocator, "locate", None)
    status, _, errors = run_cli("train", synthetic_dataset, *option)
    assert status == 1
    assert ".[train]" in errors


@pytest.mark.parametrize(
    ("option", "message"),
    [(["--head"], "which one to start from"), (["--teacher", __file__], "nothing is learned")],
)
def test_zero_samples_need_a_start_and_no_teacher(run_cli, synthetic_dataset, option, message):
    status, _, errors = run_cli("train", synthetic_dataset, "--samples", 0, *option)
    assert status != 0
    assert message in errors


@pytest.mark.parametrize("prefix", [None, "head"], ids=["weights", "version 2 checkpoint"])
def test_start_is_read_from_a_file_with_other_arrays(tmp_path, weights, prefix):
    arrays = {**weights, "stem.norm.num_batches_tracked": np.array(3)}
    arrays = add_key_prefix(prefix, arrays) if prefix else arrays
    np.savez(tmp_path / "start.npz", **arrays, **{"check.face": np.zeros(3)})
    np.testing.assert_equal(load_start_weights(str(tmp_path / "start.npz")), weights)


def test_start_is_read_from_a_released_pack(weights):
    np.testing.assert_equal(load_start_weights(str(VERSION_2 / "head.npz")), weights)


@pytest.mark.parametrize("name", ["linear", "onnx"])
def test_pack_without_a_network_is_no_start(name):
    with pytest.raises(InputError, match="has no head"):
        load_start_weights(str(VERSION_2 / f"{name}.npz"))


@pytest.mark.parametrize("name", ["pcanet.second", "stem.norm.bias", "project.linear.weight"])
@pytest.mark.parametrize("corrupt", [lambda array: array[1:], lambda array: array * np.nan])
def test_invalid_start_is_refused(tmp_path, weights, name, corrupt):
    np.savez(tmp_path / "start.npz", **{**weights, name: corrupt(weights[name])})
    with pytest.raises(ModelPackError, match=r"start\.npz is intact, but could not be loaded"):
        load_start_weights(str(tmp_path / "start.npz"))
