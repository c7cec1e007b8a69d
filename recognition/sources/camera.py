"""A camera source that detects faults from its frames, reports them and reconnects."""

import contextlib
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from recognition.arrays import Image
from recognition.media.video import Frame
from recognition.sources import camera_devices
from recognition.sources.base import FrameFeed, SourceFault
from recognition.sources.camera_devices import PERMISSION_DENIED, PERMISSION_PENDING, Device

MISSING = SourceFault("No camera was found", "Plug one in, or use a video or the demo.")
BUSY = SourceFault(
    "The camera is busy or blocked",
    "Close other programs that use it, and allow camera access in the system's privacy settings.",
)
NO_ANSWER = SourceFault("The camera does not answer", "If this lasts, unplug it for a moment.")
UNPLUGGED = SourceFault("The camera was unplugged", "Plug it in again, or choose another source.")
FROZEN = SourceFault("The camera has frozen", "If this lasts, unplug it for a moment.")
COVERED = SourceFault("The camera is covered", "Open its shutter, or switch on a light.")
INFRARED = SourceFault("This seems to be an infrared camera", "It gives no colour. Choose another.")

MIN_FAULT_SECONDS = 1.5  # cameras start with dark or repeated frames
_MIN_CONTRAST = 10  # gray levels between the darkest and the brightest region
_MAX_NOISE_RANGE = 40  # gray levels that a sensor at full gain adds to that contrast
_MIN_CHROMA = 2  # levels between a pixel's channels
_MIN_INFRARED_PEAK = 48  # an infrared camera illuminates its scene, so some region exceeds this
_MIN_VALID_FRAMES = 3  # a static image after a black one already counts as two changes


class CameraHealthMonitor:
    """Monitors one camera across reconnections, so that reopening does not clear `FROZEN`."""

    def __init__(self) -> None:
        self._previous_image: Image | None = None
        self._onset_seconds: dict[SourceFault, float] = {}
        self._valid_frame_count = 0
        self._is_frozen = False

    @property
    def is_live(self) -> bool:
        """Whether valid frames have arrived since the last opening and the last fault."""
        return self._valid_frame_count >= _MIN_VALID_FRAMES

    def reset_valid_frame_count(self) -> None:
        """Call this when the camera is reopened."""
        self._valid_frame_count = 0

    def check(self, image: Image, seconds: float) -> SourceFault | None:
        """Add the RGB `image` at `seconds`. Return a fault that has lasted `MIN_FAULT_SECONDS`."""
        self._onset_seconds = {
            fault: self._onset_seconds.get(fault, seconds) for fault in self._detect_faults(image)
        }
        persistent_faults = (
            fault
            for fault, onset_seconds in self._onset_seconds.items()
            if seconds - onset_seconds >= MIN_FAULT_SECONDS
        )
        fault = next(persistent_faults, None)
        if fault:
            self._valid_frame_count = 0
        elif not self._onset_seconds:
            self._valid_frame_count += 1
        self._is_frozen = fault is FROZEN or (self._is_frozen and not self.is_live)
        return fault or (FROZEN if self._is_frozen else None)

    def _detect_faults(self, image: Image) -> list[SourceFault]:
        subsampled = np.ascontiguousarray(image[::4, ::4])
        thumbnail = cv2.resize(subsampled, (32, 24), interpolation=cv2.INTER_AREA)
        is_gray = np.ptp(thumbnail, axis=2).max() < _MIN_CHROMA
        previous = self._previous_image
        self._previous_image = subsampled
        detections = {
            COVERED: _is_uniform(thumbnail) or (is_gray and thumbnail.max() < _MIN_INFRARED_PEAK),
            FROZEN: previous is not None and np.array_equal(subsampled, previous),
            INFRARED: is_gray,
        }
        return [fault for fault, is_detected in detections.items() if is_detected]


def _is_uniform(thumbnail: Image) -> bool:
    """Noise alone spans up to 8 times the mean difference of adjacent pixels, and a scene more."""
    noise_range = 8 * cv2.absdiff(thumbnail[:, 1:], thumbnail[:, :-1]).mean()
    contrast = np.ptp(thumbnail, axis=(0, 1)).max()
    return bool(contrast < _MIN_CONTRAST + min(noise_range, _MAX_NOISE_RANGE))


_RELEASE_TIMEOUT_SECONDS = 2.0


class ThreadedReader:
    """Advances a feed on a separate thread, by one item per request."""

    def __init__(self, feed: FrameFeed) -> None:
        self._requests = queue.SimpleQueue[bool]()  # False stops the thread
        self._responses = queue.SimpleQueue[Frame | SourceFault | Exception | None]()
        self._has_pending_request = False
        self._thread = threading.Thread(
            target=self._run, name="camera driver", args=[feed], daemon=True
        )
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def read(self, timeout_seconds: float) -> Frame | SourceFault | None:
        """Return the next item, or None at the end of the feed.

        Raises `queue.Empty` after `timeout_seconds`. The next call then waits for the same item.
        """
        if not self._has_pending_request:
            self._has_pending_request = True
            self._requests.put(True)
        response = self._responses.get(timeout=timeout_seconds)
        self._has_pending_request = False
        if isinstance(response, Exception):
            raise response
        return response

    def close(self) -> None:
        """Stop the thread. A blocked feed is abandoned, and closed if it ever returns."""
        self._requests.put(False)
        if not self._has_pending_request:
            self._thread.join(_RELEASE_TIMEOUT_SECONDS)

    def _run(self, feed: FrameFeed) -> None:
        try:
            with contextlib.closing(feed):
                while self._requests.get():
                    self._responses.put(next(feed, None))
        except Exception as error:  # a driver can raise anything
            self._responses.put(error)


RETRY_SECONDS = 0.5
OPEN_TIMEOUT_SECONDS = 8.0
READ_TIMEOUT_SECONDS = 3.0
_MAX_FAILED_READS = 5  # consecutive; a single failure is normal while a camera starts
_DRIVER_FAULT_TITLE = "The camera's driver failed"


class Camera:
    """A camera that is reopened after a fault, even if its number has changed."""

    is_camera = True

    def __init__(self, requested_device: int | str = "", allow_fallback: bool = False) -> None:
        """`requested_device` is a camera number, a `Device.key`, or "" for the best working one.

        With `allow_fallback`, another camera is used if the requested one is missing.
        """
        self.name = "Camera"
        self.requested_device = requested_device
        self._allow_fallback = allow_fallback or requested_device == ""
        self._other_keys: Collection[str] = ()  # of the cameras that were listed with this one
        self._has_delivered_frame = False
        self._devices: list[Device] = []
        self._candidate: Device | None = None  # selected automatically, and not yet live
        self._failed_keys: set[str] = set()  # of the candidates that had a fault
        self._monitors_by_key = defaultdict[str, CameraHealthMonitor](CameraHealthMonitor)
        self._monitor = CameraHealthMonitor()

    @property
    def is_live(self) -> bool:
        """Whether enough frames have arrived to rule out a frozen or black image."""
        return self._monitor.is_live

    def iter_frames(self) -> FrameFeed:
        blocked_readers: list[ThreadedReader] = []
        while True:
            with contextlib.closing(ThreadedReader(self._connect())) as reader:
                try:
                    for item in _read_with_timeout(reader, len(blocked_readers)):
                        if isinstance(item, SourceFault) and self._reject_candidate(item):
                            break
                        yield item
                except Exception as error:  # a driver can raise anything
                    fault = SourceFault.from_exception(_DRIVER_FAULT_TITLE, error)
                    if not self._reject_candidate(fault):
                        yield fault
            blocked_readers = [other for other in (*blocked_readers, reader) if other.is_running]
            time.sleep(RETRY_SECONDS)

    def _reject_candidate(self, fault: SourceFault) -> bool:
        """Mark the candidate as failed, and return whether another device should be tried.

        A permission fault applies to all devices, so it rejects none.
        """
        candidate = self._candidate  # read once, because the reader's thread writes it
        if not candidate or fault in (PERMISSION_PENDING, PERMISSION_DENIED):
            return False
        self._failed_keys.add(candidate.key)
        return self._choose_best_device() not in (candidate, None)

    def _choose_best_device(self) -> Device | None:
        """If all have failed, the best-ranked device is used, and its fault is reported."""
        untried = [
            device
            for device in self._devices
            if device.key not in self._failed_keys and not device.seems_infrared
        ]
        return camera_devices.choose_device(untried or self._devices, "")

    def _lock_device(self, device: Device) -> None:
        self.requested_device = device.key
        self._allow_fallback = False
        self._candidate = None

    def _connect(self) -> FrameFeed:
        """Open the device, and yield its frames until it has to be reopened."""
        self._candidate = None
        if device := self._find_device():
            self.name = device.name
            self._monitor = self._monitors_by_key[device.key]
            self._monitor.reset_valid_frame_count()
            if self._find_requested_device():
                self._lock_device(device)
            else:
                self._candidate = device
            if fault := camera_devices.get_permission_fault():
                yield fault
                return
            capture = camera_devices.open_device(device.number)
            try:
                yield from self._read_frames(device, capture)
            finally:
                capture.release()
        if not self._find_device():
            yield UNPLUGGED if self._has_delivered_frame else MISSING

    def _find_requested_device(self) -> Device | None:
        if self.requested_device == "":
            return None
        return camera_devices.choose_device(self._devices, self.requested_device, self._other_keys)

    def _find_device(self) -> Device | None:
        self._devices = camera_devices.list_devices()
        if device := self._find_requested_device():
            self._store_other_keys(device)
            return device
        return self._choose_best_device() if self._allow_fallback else None

    def _store_other_keys(self, device: Device) -> None:
        self._other_keys = [other.key for other in self._devices if other != device]

    def _read_frames(self, device: Device, capture: Any) -> FrameFeed:
        monitor = self._monitors_by_key[device.key]
        failure_count = 0
        start_seconds = None
        while capture.isOpened() and failure_count < _MAX_FAILED_READS:
            succeeded, raw_image = capture.read()
            if not succeeded or raw_image is None or not raw_image.size:
                failure_count += 1
                time.sleep(RETRY_SECONDS / _MAX_FAILED_READS)
                continue
            failure_count = 0
            self._has_delivered_frame = True
            is_gray = raw_image.ndim == 2 or raw_image.shape[2] == 1
            image = cv2.cvtColor(raw_image, cv2.COLOR_GRAY2RGB if is_gray else cv2.COLOR_BGR2RGB)
            now = time.monotonic()
            if start_seconds is None:
                start_seconds = now
            fault = monitor.check(image, now)
            if device is self._candidate and monitor.is_live:
                self._store_other_keys(device)
                self._lock_device(device)
            yield replace(fault, image=image) if fault else Frame(image, now)
            if fault is FROZEN and now - start_seconds >= MIN_FAULT_SECONDS:  # past its startup
                return
        if self._find_device():
            yield BUSY if start_seconds is None else FROZEN


def _read_with_timeout(reader: ThreadedReader, blocked_count: int) -> FrameFeed:
    """Yield one connection's items, or a fault after a timeout. End after twice the timeout.

    Each of `blocked_count` earlier connections still occupies a thread, and doubles that limit.
    """
    timeout_seconds = OPEN_TIMEOUT_SECONDS
    timeout_fault = NO_ANSWER
    start_seconds = time.monotonic()
    while True:
        try:
            item = reader.read(RETRY_SECONDS)
        except queue.Empty:
            elapsed_seconds = time.monotonic() - start_seconds
            if elapsed_seconds >= timeout_seconds:
                yield timeout_fault
            if elapsed_seconds >= timeout_seconds * 2 ** (blocked_count + 1):
                return
            continue
        if item is None:
            return
        # With a blocked reader, it is this process that keeps the device busy.
        yield NO_ANSWER if blocked_count and item is BUSY else item
        timeout_seconds = READ_TIMEOUT_SECONDS
        timeout_fault = FROZEN
        start_seconds = time.monotonic()
