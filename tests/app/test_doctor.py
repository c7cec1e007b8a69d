from itertools import cycle

import numpy as np
import pytest
from click.testing import CliRunner

from app.cli import cli
from app.commands import doctor
from recognition.sources.camera_devices import Device
from recognition.voice.model import BUILTIN_MODEL_PATH
from tests.app.sources.fakes import WEBCAM, FakeCameras, FakeSounddevice, make_noisy_reader
from tests.faces import render_scene


@pytest.fixture
def cameras(monkeypatch):
    monkeypatch.setattr(doctor, "_CAPTURE_SECONDS", 0.1)
    return FakeCameras(monkeypatch, make_noisy_reader(render_scene(("eileen", 320))))


@pytest.fixture(autouse=True)
def microphone(monkeypatch):
    return FakeSounddevice(monkeypatch)


def run_doctor():
    return CliRunner().invoke(cli, ["doctor"])


def test_working_installation_passes(cameras):
    result = run_doctor()
    assert result.exit_code == 0
    assert "ok    Models       PCANet" in result.stdout
    assert "ok    Voice model" in result.stdout
    assert "ok    Camera       Desk camera gives" in result.stdout
    assert "ok    Microphone   Desk microphone, 44100 Hz" in result.stdout


def test_format_1_voice_model_is_note_with_remedy(cameras, data_directory):
    data_directory.mkdir()
    with np.load(BUILTIN_MODEL_PATH) as archive:
        arrays = {name: archive[name] for name in archive if not name.startswith("trace")}
    np.savez(data_directory / "voice.npz", **arrays | {"format": 1})
    (line,) = (line for line in run_doctor().stdout.splitlines() if "Voice model" in line)
    assert line.startswith("note")
    assert "Run `minuteface train --speech DIR` again, or delete the file" in line


def test_corrupt_gallery_is_failure_and_missing_camera_is_note(cameras, data_directory):
    cameras.devices = []
    data_directory.mkdir()
    (data_directory / "gallery.sqlite").write_bytes(b"not a database" * 99)
    result = run_doctor()
    assert result.exit_code == 1
    assert "FAIL  Data folder" in result.stdout
    assert "note  Camera       No camera was found" in result.stdout


def test_frozen_camera_is_reported_unless_another_works(cameras, monkeypatch):
    monkeypatch.setattr("recognition.sources.live.FAULT_TIMEOUT_SECONDS", 0.3)
    frozen_image = cameras.read_frame()
    cameras.readers_by_number[0] = lambda: frozen_image
    assert "note  Camera       The camera has frozen" in run_doctor().stdout
    cameras.devices = [WEBCAM, Device(1, "Spare camera", "spare")]
    assert "ok    Camera       Spare camera gives" in run_doctor().stdout


def test_intermittent_camera_times_out(cameras, monkeypatch):
    monkeypatch.setattr(doctor, "_CAMERA_TIMEOUT_SECONDS", 0.3)
    cameras.read_frame = cycle([cameras.read_frame(), *[None] * 5]).__next__
    assert "note  Camera       The camera has frozen" in run_doctor().stdout
