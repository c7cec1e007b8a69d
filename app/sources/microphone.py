"""The system's default microphone. Recent audio is buffered in memory, and never saved."""

import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from app.system_check import PORTAUDIO, format_install_command
from recognition import Floats, InputError, Sound

BUFFER_SECONDS = 10.0
STALL_TIMEOUT_SECONDS = 3.0  # some drivers only stop their callbacks on disconnection
_RELEASE_TIMEOUT_SECONDS = 2.0
_portaudio_lock = threading.Lock()  # PortAudio may be restarted only while no stream is open


class Device(NamedTuple):
    """An audio input device."""

    name: str
    rate: int  # the native sample rate in Hz, as many drivers reject any other


def get_default_device() -> Device:
    """Return the default input device. Raises `InputError` if it or PortAudio is missing."""
    sounddevice = _import_sounddevice()
    try:
        device = sounddevice.query_devices(kind="input")
    except sounddevice.PortAudioError, ValueError:
        raise InputError("No microphone was found. Sound files work without one.") from None
    return Device(str(device["name"]), round(device["default_samplerate"]))


class Microphone:
    """Records from `start` to `stop`, and cannot be restarted. Any thread may read its audio."""

    def __init__(self, on_error: Callable[[Microphone, Exception], object]) -> None:
        """`on_error` is called on another thread if an error stops the recording."""
        self._on_error = on_error
        self._lock = threading.Lock()
        self._stop_event = threading.Event()
        self._blocks: deque[Floats] = deque()
        self._rate = 1
        self._total_sample_count = 0
        self._buffered_sample_count = 0
        self._thread = threading.Thread(target=self._run, name="microphone", daemon=True)

    @property
    def is_recording(self) -> bool:
        return not self._stop_event.is_set()

    @property
    def recorded_seconds(self) -> float:
        """The duration of the audio received since `start`."""
        return self._total_sample_count / self._rate

    def get_recent_audio(self, seconds: float) -> Sound:
        """Return the last `seconds` of audio, up to about `BUFFER_SECONDS`."""
        with self._lock:
            blocks = list(self._blocks)
        samples = np.concatenate([np.zeros(0, np.float32), *blocks])
        return Sound(samples[-round(seconds * self._rate) :], self._rate)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Clear the buffer and return immediately. The device is released shortly afterward."""
        with self._lock:
            self._stop_event.set()
            self._blocks.clear()

    def close(self) -> None:
        self.stop()
        self._thread.join(_RELEASE_TIMEOUT_SECONDS)

    def fail(self, error: Exception) -> None:
        """Stop and report `error`, unless the recording has already stopped."""
        if self.is_recording:
            self.stop()
            self._on_error(self, error)

    def _run(self) -> None:
        if not _portaudio_lock.acquire(timeout=_RELEASE_TIMEOUT_SECONDS):
            self.fail(InputError("The microphone's driver does not answer. Try again later."))
            return
        try:
            if self.is_recording:
                self._record()
        except Exception as error:  # a driver can raise anything
            self.fail(error)
        finally:
            _portaudio_lock.release()

    def _record(self) -> None:
        sounddevice = _import_sounddevice()
        _restart_portaudio(sounddevice)
        name, self._rate = get_default_device()
        try:
            with sounddevice.InputStream(
                samplerate=self._rate, channels=1, dtype="float32", callback=self._on_audio_block
            ):
                previous_count = 0
                while not self._stop_event.wait(STALL_TIMEOUT_SECONDS):
                    if previous_count == self._total_sample_count:
                        self.fail(InputError(f"{name} has stopped. Is it still plugged in?"))
                    previous_count = self._total_sample_count
        except sounddevice.PortAudioError as error:
            raise InputError(
                f"{name} is busy or blocked ({error}). Close other programs that use it, "
                "and allow microphone access in the privacy settings."
            ) from None

    def _on_audio_block(self, block: Floats, *_: object) -> None:
        with self._lock:
            if self.is_recording:
                self._blocks.append(block[:, 0].copy())  # PortAudio reuses its buffer
                self._total_sample_count += len(block)
                self._buffered_sample_count += len(block)
                while (
                    self._buffered_sample_count - len(self._blocks[0])
                    >= BUFFER_SECONDS * self._rate
                ):
                    self._buffered_sample_count -= len(self._blocks.popleft())


def _restart_portaudio(sounddevice: Any) -> None:
    """PortAudio enumerates devices only when it starts, and would miss one plugged in since."""
    with contextlib.suppress(sounddevice.PortAudioError):  # not running if the last start failed
        sounddevice._terminate()
    try:
        sounddevice._initialize()
    except sounddevice.PortAudioError as error:
        raise _create_startup_error(error) from None


def _create_startup_error(cause: Exception) -> InputError:
    return InputError(f"The sound system does not start ({cause}). Sound files work without it.")


def _import_sounddevice() -> Any:
    try:
        return import_module("sounddevice")
    except OSError:  # the wheels for macOS and Windows include PortAudio
        is_linux = sys.platform == "linux"
        remedy = (
            f"run `{format_install_command([PORTAUDIO])}`" if is_linux else "reinstall Minuteface"
        )
        raise InputError(f"PortAudio is missing. To record, {remedy}.") from None
    except Exception as error:  # the import starts PortAudio, whose error class it would define
        raise _create_startup_error(error) from None
