import contextlib
import functools
import hashlib
import http.server
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from recognition.engines.model_pack import (
    BUILT_IN_PACK_PATH,
    get_built_in_pack,
    load_pack,
    save_pack,
)
from recognition.engines.onnx_engine import OnnxEngine
from recognition.engines.sface import SFACE_DOWNLOAD
from recognition.errors import InputError, ModelPackError
from recognition.fitting import onnx as onnx_fitting
from recognition.recognizer import Recognizer
from tests.faces import load_portrait, make_unit_vector, save_image
from tests.synthetic import make_synthetic_photo, write_network, write_small_sface

SMALL_PACK_PATH = Path(__file__).parents[2] / "released" / "onnx.npz"


@pytest.fixture(autouse=True)
def small_fitting_set(monkeypatch):
    monkeypatch.setattr(onnx_fitting, "_MAX_FACE_COUNT", 240)


@pytest.fixture
def server_directory(tmp_path, monkeypatch):
    """The root directory of a local HTTP server from which a stub SFace model is downloaded."""
    directory = tmp_path / "server"
    directory.mkdir()
    digest = hashlib.sha256(write_small_sface(directory / "SFace").read_bytes()).hexdigest()
    with serve_directory(directory, monkeypatch) as base_url:
        download = replace(SFACE_DOWNLOAD, urls=(f"{base_url}/SFace",), sha256=digest)
        monkeypatch.setattr("recognition.engines.sface.SFACE_DOWNLOAD", download)
        yield directory


@contextlib.contextmanager
def serve_directory(directory, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    monkeypatch.setattr(handler.func, "log_message", lambda *_: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def identify_synthetic_person(recognizer, person_index):
    return recognizer.identify(make_synthetic_photo(person_index, 9)).faces[0]


def test_engine_switch_detects_input_format_and_keeps_people(
    recognizer, synthetic_dataset, data_directory, tmp_path
):
    recognizer.enroll("Ada", [make_synthetic_photo(100, take) for take in range(3)])
    pcanet_face = identify_synthetic_person(recognizer, 100)
    model_path = write_network(tmp_path / "tiny.onnx")
    recognizer.use_engine(str(model_path), synthetic_dataset)
    input_format = recognizer.get_gallery().model_pack.engine.input_format
    assert (input_format.scaling, input_format.bgr, input_format.size) == ("0 to 1", True, 112)
    assert identify_synthetic_person(recognizer, 100).name == "Ada"
    assert identify_synthetic_person(recognizer, 101).name is None
    assert recognizer.identify(load_portrait("grace")).faces[0].cues.age > 40  # still from PCANet
    with pytest.raises(InputError, match="engine has changed"):
        recognizer.confirm(pcanet_face, "Ada")

    recognizer.use_engine("pcanet")
    score = identify_synthetic_person(recognizer, 100).candidates[0].score
    assert score == pytest.approx(pcanet_face.candidates[0].score, abs=1e-3)

    recognizer.use_engine(str(model_path))  # its pack is installed, so it needs no dataset
    model_path.unlink()
    with Recognizer(shutil.copytree(data_directory, tmp_path / "copy")) as copy:
        assert copy.get_gallery().model_pack.name == "tiny"
        assert identify_synthetic_person(copy, 100).name == "Ada"


def test_pack_is_fitted_to_single_images_with_utkface_names(recognizer, tmp_path, monkeypatch):
    # The stub network is not invariant to the lighting augmentation.
    monkeypatch.setattr(onnx_fitting, "_MIN_SEPARATION", -9)
    directory = tmp_path / "faces"
    for index in range(64):
        save_image(make_synthetic_photo(index, 0), directory / f"30_0_0_{10**9 + index}.jpg")
    recognizer.use_engine(str(write_network(tmp_path / "tiny.onnx")), directory)
    assert 40 <= recognizer.get_gallery().model_pack.notes["faces"] < 64  # a fifth is held out


def test_channels_last_network_receives_only_its_input_shape(
    recognizer, synthetic_dataset, tmp_path, monkeypatch
):
    """OpenCV accepts another shape, reads out of bounds, and crashes intermittently."""
    shapes = set()
    original_run = OnnxEngine.run

    def record_shape(engine, batch):
        shapes.add(batch.shape)
        return original_run(engine, batch)

    monkeypatch.setattr(OnnxEngine, "run", record_shape)
    model_path = write_network(tmp_path / "a.onnx", channels_last=True)
    recognizer.use_engine(str(model_path), synthetic_dataset)
    assert recognizer.get_gallery().model_pack.engine.input_format.channels_last
    assert shapes == {(1, 112, 112, 3)}


@pytest.mark.parametrize(
    ("write_model", "message"),
    [
        (lambda path: write_network(path, blind=True), "cannot tell faces apart"),
        (lambda path: path.write_bytes(b"<html>Sign in</html>"), "cannot load"),
        (lambda path: path.touch(), "cannot load"),
    ],
)
def test_unusable_model_raises_and_changes_nothing(
    recognizer, synthetic_dataset, data_directory, tmp_path, write_model, message
):
    write_model(tmp_path / "a.onnx")
    with pytest.raises(ModelPackError, match=message):
        recognizer.use_engine(str(tmp_path / "a.onnx"), synthetic_dataset)
    assert not data_directory.exists()


def test_sface_is_downloaded_once_after_confirmation(run_cli, server_directory):
    status, _, errors = run_cli("engine", "use", "sface")
    assert status == 2
    assert "11 MB" in errors
    assert run_cli("engine", "use", "sface", "--yes")[0] == 0
    shutil.rmtree(server_directory)
    assert run_cli("engine", "use", "pcanet")[0] == 0
    assert run_cli("engine", "use", "sface")[0] == 0
    assert run_cli("engine")[1] == "SFace\nAlso installed: PCANet\n"


def test_renamed_sface_file_needs_no_dataset(run_cli, server_directory):
    model_path = (server_directory / "SFace").rename(server_directory / "model (1).onnx")
    assert run_cli("engine", "use", model_path)[0] == 0
    assert run_cli("engine")[1].startswith("SFace\n")


def test_real_sface_is_downloaded_and_identifies_faces(recognizer, research_data, monkeypatch):
    with serve_directory(research_data / "models", monkeypatch) as base_url:
        filename = SFACE_DOWNLOAD.urls[0].rpartition("/")[2]
        download = replace(SFACE_DOWNLOAD, urls=(f"{base_url}/{filename}",))
        monkeypatch.setattr("recognition.engines.sface.SFACE_DOWNLOAD", download)
        recognizer.enroll("Ada", load_portrait("eileen"))
        recognizer.use_engine("sface")
    eileen = recognizer.identify(load_portrait("eileen")[:, ::-1]).faces[0]
    grace = recognizer.identify(load_portrait("grace")[:, ::-1]).faces[0]
    assert eileen.name == "Ada"
    assert grace.name is None
    assert grace.cues.age > 40


def test_listed_engine_names_are_unique_and_selectable(run_cli, tmp_path):
    pack_path = tmp_path / "custom.npz"
    for number, name in enumerate(("My pack", "my PACK", "sface")):
        save_pack(replace(load_pack(SMALL_PACK_PATH), name=name, id=f"{number}" * 16), pack_path)
        assert run_cli("engine", "use", pack_path)[0] == 0
    names = [line.removeprefix("Also installed: ") for line in run_cli("engine")[1].splitlines()]
    assert names == ["sface-22222222", "PCANet", "My pack", "my PACK-11111111"]
    for name in names:
        assert run_cli("engine", "use", name.upper())[0] == 0
        assert run_cli("engine")[1].splitlines()[0] == name
    assert "My pack" in run_cli("engine", "use", "nonsense")[2]


@pytest.mark.parametrize(("content", "message"), [(b"tampered", "wrong checksum"), (None, "404")])
def test_failed_download_changes_nothing(
    recognizer, server_directory, data_directory, content, message
):
    if content is None:
        (server_directory / "SFace").unlink()
    else:
        (server_directory / "SFace").write_bytes(content)
    tasks = set()
    with pytest.raises(ModelPackError, match=f"{message}.*Nothing was changed"):
        recognizer.use_engine("sface", progress=lambda task, *_: tasks.add(task))
    assert "Downloading SFace" in tasks
    assert not data_directory.exists()


def test_corrupt_or_newer_pack_is_reported_and_built_in_pack_remains_usable(
    run_cli, data_directory, tmp_path, monkeypatch
):
    model_pack = replace(get_built_in_pack(), name="Custom")
    save_pack(model_pack, tmp_path / "custom.npz")
    assert run_cli("engine", "use", tmp_path / "custom.npz")[0] == 0
    (installed_path,) = (data_directory / "packs").iterdir()
    with monkeypatch.context() as patch:
        patch.setattr("recognition.engines.model_pack.FORMAT", 99)
        save_pack(model_pack, installed_path)
    assert "newer Minuteface" in run_cli("engine")[2]
    installed_path.write_bytes(installed_path.read_bytes()[:-999])
    assert "damaged" in run_cli("engine")[2]
    assert run_cli("engine", "use", "pcanet")[0] == 0
    assert run_cli("engine")[1] == "PCANet\n"


def test_built_in_pack_is_at_most_15_megabytes():
    assert BUILT_IN_PACK_PATH.stat().st_size <= 15_000_000


def test_built_in_pack_round_trips_through_file(tmp_path):
    save_pack(get_built_in_pack(), tmp_path / "a.npz")
    embeddings = make_unit_vector(1)[None]
    expected = get_built_in_pack().space.create_nodes(embeddings)
    actual = load_pack(tmp_path / "a.npz").space.create_nodes(embeddings)
    np.testing.assert_allclose(expected.cohort_mean, actual.cohort_mean, atol=1e-6)
