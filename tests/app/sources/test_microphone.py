import queue

import numpy as np
import pytest

from app.sources.microphone import Microphone, get_default_device
from recognition.errors import InputError
from tests.app.sources.fakes import FakeSounddevice


@pytest.fixture
def device(monkeypatch):
    return FakeSounddevice(monkeypatch)


def test_microphone_buffers_recent_audio_until_closed(device, qtbot):
    microphone = Microphone(print)
    microphone.start()
    qtbot.waitUntil(lambda: device.is_open, timeout=30_000)
    samples = np.arange(25 * device.rate, dtype=np.float32)
    device.push_samples(samples)
    assert microphone.recorded_seconds == 25
    assert microphone.get_recent_audio(3).rate == device.rate
    assert microphone.get_recent_audio(60).seconds == 10
    assert np.array_equal(microphone.get_recent_audio(3).samples, samples[-3 * device.rate :])
    microphone.close()
    assert microphone.get_recent_audio(60).seconds == 0
    qtbot.waitUntil(lambda: not device.is_open, timeout=30_000)


@pytest.mark.parametrize(
    ("faulty_state", "message"),
    [
        ({"plugged_in": False}, "No microphone was found"),
        ({"busy": True}, "Desk microphone is busy or blocked"),
        ({}, "Desk microphone has stopped"),
    ],
)
def test_microphone_reports_device_error(device, monkeypatch, faulty_state, message):
    vars(device).update(faulty_state)
    monkeypatch.setattr("app.sources.microphone.STALL_TIMEOUT_SECONDS", 0.01)
    errors = queue.Queue()
    microphone = Microphone(lambda _, error: errors.put(error))
    microphone.start()
    assert message in str(errors.get(timeout=30))
    assert not microphone.is_recording
    microphone.close()


def test_microphone_recovers_after_failed_portaudio_restart(device, qtbot):
    device.can_initialize = False
    errors = queue.Queue()
    failing = Microphone(lambda _, error: errors.put(error))
    failing.start()
    assert "The sound system does not start" in str(errors.get(timeout=30))
    failing.close()

    device.can_initialize = True
    recovered = Microphone(lambda _, error: errors.put(error))
    recovered.start()
    qtbot.waitUntil(lambda: device.is_open or not errors.empty(), timeout=30_000)
    assert errors.empty()
    device.push_samples(np.ones(device.rate, np.float32))
    assert recovered.recorded_seconds == 1
    recovered.close()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError("PortAudio library not found"), "`sudo apt install libportaudio2`"),
        (Exception("Error initializing PortAudio"), "does not start .Error initializing"),
    ],
)
def test_missing_portaudio_error_names_remedy(monkeypatch, error, message):
    def raise_import_error(name):
        raise error

    monkeypatch.setattr("app.sources.microphone.import_module", raise_import_error)
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("shutil.which", lambda tool: tool == "apt")
    with pytest.raises(InputError, match=message):
        get_default_device()
