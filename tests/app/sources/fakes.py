"""Fake cameras, microphones and drivers."""

import contextlib
import errno
import sys
import threading
import time
from types import SimpleNamespace

import cv2
import numpy as np

from app.sources import microphone
from recognition.sources import camera, camera_devices
from recognition.sources.camera_devices import Device

WEBCAM = Device(0, "Desk camera", "desk")
INFRARED = Device(2, "Integrated IR Camera", "ir")


class FakeCameras:
    """Replaces the system's cameras. `read_frame` returns a BGR image, or None for a failure."""

    def __init__(self, monkeypatch, read_frame):
        self.devices = [WEBCAM]
        self.read_frame = read_frame
        self.readers_by_number = {}  # overrides `read_frame` for individual cameras
        self.busy = False
        self.opened_numbers = []
        self.open_count = 0  # of the devices that are currently open
        self.frame_interval_seconds = 0.02
        self.on_open = lambda: None  # may raise or block
        monkeypatch.setattr(camera_devices, "list_devices", lambda: list(self.devices))
        monkeypatch.setattr(camera_devices, "open_device", self._open)
        monkeypatch.setattr(camera_devices, "_NEEDS_PERMISSION", False)
        monkeypatch.setattr(camera, "RETRY_SECONDS", 0.01)
        monkeypatch.setattr(camera, "MIN_FAULT_SECONDS", 0.05)

    def _open(self, number):
        self.opened_numbers.append(number)
        self.on_open()
        self.open_count += 1
        return _FakeVideoCapture(self, number)


class _FakeVideoCapture:
    def __init__(self, cameras, number):
        self._cameras = cameras
        self._number = number

    def isOpened(self):
        return not self._cameras.busy

    def read(self):
        time.sleep(self._cameras.frame_interval_seconds)
        read_frame = self._cameras.readers_by_number.get(self._number, self._cameras.read_frame)
        image = read_frame() if self._cameras.devices else None
        return image is not None, image

    def release(self):
        self._cameras.open_count -= 1


class BlockingCall:
    """A driver call that blocks until `unblock`."""

    def __init__(self, monkeypatch):
        self._unblocked = threading.Event()
        monkeypatch.setattr(camera, "OPEN_TIMEOUT_SECONDS", 0.3)
        monkeypatch.setattr(camera, "READ_TIMEOUT_SECONDS", 0.3)

    def __call__(self):
        self._unblocked.wait(120)

    def unblock(self):
        self._unblocked.set()


def raise_driver_error():
    raise cv2.error("OpenCV error: (-215) in function 'retrieveFrame'")


def raise_disk_full(_):
    """Replaces `os.fsync`."""
    raise OSError(errno.ENOSPC, "No space left on device")


class FakeMacos:
    """Replaces AVFoundation, whose authorization `status` is 0 until the user has responded."""

    def __init__(self, monkeypatch, status):
        self.status = status
        self.prompt_count = 0
        device = SimpleNamespace(
            authorizationStatusForMediaType_=lambda _: self.status,
            requestAccessForMediaType_completionHandler_=self._request_access,
        )
        module = SimpleNamespace(AVCaptureDevice=device, AVMediaTypeVideo="vide")
        monkeypatch.setitem(sys.modules, "AVFoundation", module)
        monkeypatch.setattr(camera_devices, "_NEEDS_PERMISSION", True)

    def _request_access(self, media_type, handler):
        self.prompt_count += 1


def make_noisy_reader(image):
    """Return a `read_frame` function that gives the RGB `image` as BGR with sensor noise."""
    rng = np.random.default_rng(0)
    return lambda: image[..., ::-1] ^ rng.integers(0, 2, image.shape, np.uint8)


class FakeSounddevice:
    """Replaces the `sounddevice` module. A test supplies the audio with `push_samples`."""

    class PortAudioError(Exception):
        pass

    rate = 44_100

    def __init__(self, monkeypatch):
        self.plugged_in = True
        self.busy = False
        self.callback = None
        self.can_initialize = True
        self._is_listed = True
        self._is_initialized = True
        monkeypatch.setitem(sys.modules, "sounddevice", self)
        monkeypatch.setattr(microphone, "STALL_TIMEOUT_SECONDS", 600)

    @property
    def is_open(self):
        return self.callback is not None

    def push_samples(self, samples):
        buffer = np.empty((self.rate // 10, 1), np.float32)  # reused, as PortAudio's is
        for start in range(0, len(samples), len(buffer)):
            block = samples[start : start + len(buffer)]
            buffer[: len(block), 0] = block
            self.callback(buffer[: len(block)], len(block), None, None)

    def query_devices(self, kind):
        if not self._is_listed:
            raise self.PortAudioError("Error querying device -1")
        return {"name": "Desk microphone", "default_samplerate": float(self.rate)}

    @contextlib.contextmanager
    def InputStream(self, samplerate, channels, dtype, callback):
        if self.busy or (samplerate, channels, dtype) != (self.rate, 1, "float32"):
            raise self.PortAudioError("Device unavailable")
        self.callback = callback
        yield self
        self.callback = None

    def _terminate(self):
        assert not self.is_open
        if not self._is_initialized:
            raise self.PortAudioError("Error terminating PortAudio: PortAudio not initialized")
        self._is_initialized = False

    def _initialize(self):
        if not self.can_initialize:
            raise self.PortAudioError("Error initializing PortAudio: Unanticipated host error")
        self._is_initialized = True
        self._is_listed = self.plugged_in
