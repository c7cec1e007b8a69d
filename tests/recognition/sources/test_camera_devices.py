"""Camera enumeration on each platform, with OpenCV's registry and the enumerator faked."""

from types import SimpleNamespace

import cv2
import pytest

from recognition.sources import camera_devices

MSMF = cv2.CAP_MSMF
DSHOW = cv2.CAP_DSHOW
V4L2 = cv2.CAP_V4L2
WINDOWS_CAMERAS = {MSMF: ["Integrated Camera"], DSHOW: ["Integrated Camera", "OBS Virtual Camera"]}


def patch_platform(monkeypatch, names_by_backend, built_backends):
    """Return the list that collects `VideoCapture`'s arguments. Names of None fail to enumerate."""

    def enumerate_cameras(backend):
        if names_by_backend[backend] is None:
            raise OSError
        return [
            SimpleNamespace(index=index, name=name, vid=None, pid=None, path=f"{backend}/{index}")
            for index, name in enumerate(names_by_backend[backend])
        ]

    def open_capture(index, backend):
        open_calls.append((index, backend))
        return SimpleNamespace(set=lambda *_: True)

    open_calls = []
    monkeypatch.setattr(camera_devices, "_PLATFORM_BACKENDS", tuple(names_by_backend))
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", built_backends.__contains__)
    monkeypatch.setattr("cv2_enumerate_cameras.enumerate_cameras", enumerate_cameras)
    monkeypatch.setattr(cv2, "VideoCapture", open_capture)
    return open_calls


@pytest.mark.parametrize(
    ("names_by_backend", "built_backends", "expected_numbers", "expected_calls"),
    [
        (WINDOWS_CAMERAS, [MSMF, DSHOW], [0, 701], [(0, MSMF), (1, DSHOW)]),
        (WINDOWS_CAMERAS, [DSHOW], [0, 1], [(0, DSHOW), (1, DSHOW)]),  # the headless wheel
        (WINDOWS_CAMERAS, [MSMF], [0], [(0, MSMF)]),
        (WINDOWS_CAMERAS, [], [], []),
        (WINDOWS_CAMERAS | {MSMF: None}, [MSMF, DSHOW], [700, 701], [(0, DSHOW), (1, DSHOW)]),
        ({MSMF: None, DSHOW: None}, [DSHOW], [0], [(0, DSHOW)]),
    ],
)
def test_windows_uses_only_backends_in_the_registry(
    monkeypatch, names_by_backend, built_backends, expected_numbers, expected_calls
):
    open_calls = patch_platform(monkeypatch, names_by_backend, built_backends)
    numbers = [device.number for device in camera_devices.list_devices()]
    for number in numbers:
        camera_devices.open_device(number)
    assert numbers == expected_numbers
    assert open_calls == expected_calls


@pytest.mark.parametrize(
    "node_name", ["Intel IPU6 ISYS Capture {}", "Intel IPU7 ISYS Capture {}", "ipu3-cio2 {}"]
)
@pytest.mark.parametrize("camera_names", [[], ["Intel MIPI Camera", "HD Pro Webcam C920"]])
def test_raw_image_processor_nodes_are_not_listed(monkeypatch, node_name, camera_names):
    node_names = [node_name.format(index) for index in range(32)]
    patch_platform(monkeypatch, {V4L2: node_names + camera_names}, [V4L2])
    listed = [(device.number, device.name) for device in camera_devices.list_devices()]
    assert listed == list(enumerate(camera_names, 32))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("HP Wide Vision FHD Camera: HP I", True),
        ("Integrated Camera: Integrated I", True),
        ("USB2.0 HD UVC WebCam: USB2.0 IR", True),
        ("Laptop Webcam Module: HD Infrar", True),
        ("HP Wide Vision FHD Camera: HP W", False),
        ("Integrated Camera: Integrated C", False),
        ("Integrated_Webcam_HD: Integrate", False),
        ("Studio Camera Mark I", False),
    ],
)
def test_truncated_infrared_names_are_detected(name, expected):
    assert camera_devices.Device(0, name, name).seems_infrared is expected
