"""Camera enumeration and selection, and the camera permission on macOS."""

import re
import sys
import threading
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2

from recognition.sources.base import SourceFault

# In order of preference. Some Windows cameras, such as OBS's, are known only to DirectShow.
BACKENDS_BY_PLATFORM = {
    "win32": (cv2.CAP_MSMF, cv2.CAP_DSHOW),
    "darwin": (cv2.CAP_AVFOUNDATION,),
    "linux": (cv2.CAP_V4L2,),
}
_PLATFORM_BACKENDS = BACKENDS_BY_PLATFORM.get(sys.platform, (cv2.CAP_V4L2,))
_CAPTURE_PROPERTIES = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}
_LINUX_SYSFS_DIRECTORY = Path("/sys/class/video4linux")
# No platform reports which camera faces the user, so cameras are ranked by name.
_BUILT_IN_PATTERN = (
    r"integrated|built-?in|internal|facetime|macbook|front|user.facing|truevision|easycam"
)
_LOW_PRIORITY_PATTERN = (
    r"virtual|dummy|loopback|\b(OBS|NDI|camo|rear|back)\b|world.facing|"
    r"broadcast|droidcam|epoccam|iriun|manycam|mmhmm|snap camera|xsplit|iphone|desk view"
)
# V4L2 nodes of image processors (Intel IPU, Raspberry Pi, Rockchip). They report the capture
# capability, but deliver no frame until libcamera has configured their pipeline.
_RAW_NODE_PATTERN = r"ISYS Capture|^Intel IPU\d|^(ipu3-|unicam|rp1-cfe|pispbe|bcm2835-|rkisp)"
# V4L2 truncates a name to 31 characters, which can leave only the "I" of "IR" or "Infrared".
_INFRARED_PATTERN = r"\b(IR|infrared)\b|^(?=.{31}$).*\b(I|Inf\w*)$"


@dataclass(frozen=True, slots=True)
class Device:
    """An enumerated camera."""

    number: int  # changes when cameras are connected or disconnected
    name: str
    key: str  # stable: the model, a newline and the port

    @property
    def seems_infrared(self) -> bool:
        return bool(re.search(_INFRARED_PATTERN, self.name, re.IGNORECASE))

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """The sort key: built-in cameras first, and virtual (often idle) and infrared ones last."""
        is_low_priority = bool(re.search(_LOW_PRIORITY_PATTERN, self.name, re.IGNORECASE))
        is_external = not re.search(_BUILT_IN_PATTERN, self.name, re.IGNORECASE)
        return self.seems_infrared, is_low_priority, is_external


def get_backends() -> list[int]:
    """Return this platform's camera backends that the installed OpenCV build can load."""
    return [backend for backend in _PLATFORM_BACKENDS if cv2.videoio_registry.hasBackend(backend)]


def list_devices() -> list[Device]:
    """List each camera once, under the first backend that enumerates it.

    The first backend's numbers start at 0, and another's at its OpenCV id (DirectShow: 700).
    """
    devices: list[Device] = []
    enumeration_failed = False
    for index, backend in enumerate(get_backends()):
        try:
            enumerated = _enumerate_devices(backend, first_number=backend if index else 0)
        except OSError, RuntimeError:
            enumeration_failed = True
            continue
        known_names = {device.name for device in devices}
        devices += [device for device in enumerated if device.name not in known_names]
    if enumeration_failed and not devices:
        return [Device(0, "Camera", "first")]  # it may still open
    return devices


def _enumerate_devices(backend: int, first_number: int) -> list[Device]:
    from cv2_enumerate_cameras import enumerate_cameras

    devices = []
    key_counts = Counter[str]()  # one device can offer several cameras under one name
    for camera in sorted(enumerate_cameras(backend), key=lambda camera: camera.index):
        if re.search(_RAW_NODE_PATTERN, camera.name):
            continue
        key = f"{camera.name}|{camera.vid}|{camera.pid}\n{_get_port_id(camera.path or '')}"
        devices.append(Device(first_number + camera.index, camera.name, f"{key}|{key_counts[key]}"))
        key_counts[key] += 1
    return devices


def list_devices_with_timeout(timeout_seconds: float) -> list[Device]:
    """Return `list_devices()`, or an empty list if a driver blocks for `timeout_seconds`."""
    devices: list[Device] = []
    thread = threading.Thread(target=lambda: devices.extend(list_devices()), daemon=True)
    thread.start()
    thread.join(timeout_seconds)
    return devices.copy()


def choose_device(
    devices: Sequence[Device], requested: int | str, excluded_keys: Collection[str] = ()
) -> Device | None:
    """Return the device with the `requested` number or key, or the best-ranked device for "".

    A camera that has moved to another port is matched by its model, unless that is ambiguous.
    `excluded_keys` are known to belong to other cameras.
    """
    if isinstance(requested, int):
        return next((device for device in devices if device.number == requested), None)
    if not requested:
        return min(devices, key=lambda device: device.rank, default=None)
    matches = [device for device in devices if device.key == requested] or [
        device
        for device in devices
        if _get_model_id(device.key) == _get_model_id(requested) and device.key not in excluded_keys
    ]
    return matches[0] if len(matches) == 1 else None


def open_device(number: int) -> Any:
    """Open the camera that `list_devices` gave this `number`."""
    backends = get_backends()
    if len(backends) > 1 and number >= backends[1]:
        capture = cv2.VideoCapture(number - backends[1], backends[1])
    else:
        capture = cv2.VideoCapture(number, backends[0])
    for property_id, value in _CAPTURE_PROPERTIES.items():
        capture.set(property_id, value)
    return capture


def _get_port_id(path: str) -> str:
    """Windows and macOS give a stable id. Linux gives /dev/videoN, which is only the number."""
    if path.startswith("/dev/video"):
        port = _LINUX_SYSFS_DIRECTORY / Path(path).name / "device"
        return port.resolve().name if port.exists() else path
    return path


def _get_model_id(key: str) -> str:
    return key.partition("\n")[0]


PERMISSION_PENDING = SourceFault(
    "Waiting for your permission", "Answer the system's question about the camera."
)
PERMISSION_DENIED = SourceFault(
    "Camera access is not allowed",
    "In System Settings → Privacy & Security → Camera, allow the program that started "
    "Minuteface, such as Terminal. Then start it again.",
)
_NEEDS_PERMISSION = sys.platform == "darwin"
# By AVAuthorizationStatus, of which 3 means authorized.
_FAULT_BY_STATUS = {0: PERMISSION_PENDING, 1: PERMISSION_DENIED, 2: PERMISSION_DENIED}


def get_permission_fault() -> SourceFault | None:
    """Return the fault if camera permission is pending or denied, or else None."""
    if not _NEEDS_PERMISSION:
        return None
    av_foundation = import_module("AVFoundation")
    status = av_foundation.AVCaptureDevice.authorizationStatusForMediaType_(
        av_foundation.AVMediaTypeVideo
    )
    return _FAULT_BY_STATUS.get(status)


def request_permission() -> None:
    """Show the system's prompt if needed, without waiting for it. Call this on the main thread."""
    if get_permission_fault() is PERMISSION_PENDING:
        av_foundation = import_module("AVFoundation")
        av_foundation.AVCaptureDevice.requestAccessForMediaType_completionHandler_(
            av_foundation.AVMediaTypeVideo, lambda _granted: None
        )
