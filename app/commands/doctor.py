"""`minuteface doctor`."""

import contextlib
import os
import platform
import time
import warnings
from collections.abc import Callable

import click

from app.commands.options import open_store
from app.system_check import diagnose_display, diagnose_import_error
from recognition import InputError, MinutefaceError, ModelPackError, StoreError

_CAPTURE_SECONDS = 2.0  # long enough to detect a covered, frozen or infrared camera
_CAMERA_TIMEOUT_SECONDS = 30.0


@click.command(short_help="Check the data folder, the models and the devices.")
def doctor() -> None:
    """Check the data folder, the models, the display, the camera and the microphone.

    Exits with 1 if the data folder or the models fail. Files can be processed without the rest.
    """
    from importlib.metadata import version  # a tenth of the time that --help takes

    click.echo(f"Minuteface {version('minuteface')}, Python {platform.python_version()}")
    is_store_ok = _run_check("Data folder", _check_data_directory, is_required=True)
    is_model_ok = _run_check("Models", _check_models, is_required=True)
    _run_check("Voice model", _check_voice_model)
    _run_check("Display", _check_display)
    _run_check("Camera", _check_camera)
    _run_check("Microphone", _check_microphone)
    if not (is_store_ok and is_model_ok):
        raise SystemExit(1)


def _run_check(title: str, check: Callable[[], str], is_required: bool = False) -> bool:
    """Print the message that `check` returns or raises. Return whether it passed."""
    try:
        message = check()
        passed = True
    except (MinutefaceError, ImportError, OSError) as error:
        message = diagnose_import_error(error) or str(error)
        passed = False
    failure_label = "FAIL" if is_required else "note"
    click.echo(f"{'ok' if passed else failure_label:<5} {title:<12} {message}")
    return passed


def _check_data_directory() -> str:
    store = open_store()
    assert store.data_directory
    store.check_integrity()
    ancestors = (store.data_directory, *store.data_directory.absolute().parents)
    existing_path = next(path for path in ancestors if path.exists())
    if not (existing_path.is_dir() and os.access(existing_path, os.W_OK)):
        raise StoreError(
            f"{existing_path} is not writable. Set MINUTEFACE_HOME to another directory."
        )
    return f"{store.data_directory}; people enrolled: {len(store.list_people())}"


def _check_models() -> str:
    from app.sources.demo import DemoScene
    from recognition import Recognizer

    try:
        model_pack = Recognizer(open_store()).pack
    except StoreError:  # `_check_data_directory` reports it
        model_pack = None
    with Recognizer.temporary(pack=model_pack) as recognizer:
        if not recognizer.identify(DemoScene().render_frame(0)).faces:
            raise ModelPackError("No face was detected in the test image. Reinstall Minuteface.")
        return f"{recognizer.get_gallery().model_pack.name} detected and embedded the test face"


def _check_voice_model() -> str:
    from recognition import ModelWarning, load_active_voice_model
    from recognition.media import get_default_data_directory

    with warnings.catch_warnings(action="error", category=ModelWarning):
        try:
            return f"loaded, id {load_active_voice_model(get_default_data_directory()).id}"
        except ModelWarning as warning:
            raise ModelPackError(str(warning)) from None


def _check_display() -> str:
    if message := diagnose_display():
        raise InputError(message)
    return "a window can open"


def _check_camera() -> str:
    from app.preferences import Preferences
    from app.sources.capture import create_default_camera
    from recognition.sources import FROZEN, MISSING, iter_valid_frames, list_devices_with_timeout

    devices = list_devices_with_timeout(_CAMERA_TIMEOUT_SECONDS)
    device_labels = [f"{device.number}: {device.name}" for device in devices]
    if not device_labels:
        raise InputError(str(MISSING))
    camera = create_default_camera(Preferences(open_store().data_directory))
    timestamps = []
    deadline = time.monotonic() + _CAMERA_TIMEOUT_SECONDS
    with contextlib.closing(iter_valid_frames(camera)) as frames:
        for frame in frames:
            if camera.is_live:  # false while a candidate device is being probed
                timestamps.append(frame.seconds)
                if timestamps[-1] - timestamps[0] >= _CAPTURE_SECONDS:
                    break
            elif time.monotonic() > deadline:  # the camera stalls and restarts repeatedly
                raise InputError(str(FROZEN))
            else:
                timestamps.clear()
    frame_rate = (len(timestamps) - 1) / (timestamps[-1] - timestamps[0])
    return f"{camera.name} gives {frame_rate:.0f} frames/s (cameras: {'; '.join(device_labels)})"


def _check_microphone() -> str:
    from app.sources.microphone import get_default_device

    device = get_default_device()
    return f"{device.name}, {device.rate} Hz"
