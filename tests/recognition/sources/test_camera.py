import os
import queue
import subprocess
import sys
import threading
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from app.preferences import Preferences
from app.sources.capture import CaptureThread, create_source
from recognition.errors import InputError
from recognition.media.video import Frame
from recognition.sources import camera_devices, iter_valid_frames, live
from recognition.sources.base import SourceFault, get_source_cues
from recognition.sources.camera import (
    BUSY,
    COVERED,
    FROZEN,
    INFRARED,
    MISSING,
    NO_ANSWER,
    UNPLUGGED,
    Camera,
    CameraHealthMonitor,
)
from recognition.sources.camera_devices import PERMISSION_DENIED, Device, choose_device
from tests.app.sources.fakes import INFRARED as INFRARED_CAMERA
from tests.app.sources.fakes import (
    WEBCAM,
    BlockingCall,
    FakeCameras,
    FakeMacos,
    make_noisy_reader,
    raise_driver_error,
)
from tests.faces import render_scene

IMAGE = render_scene(("eileen", 320))
BLACK_IMAGE = np.zeros_like(IMAGE)
SPARE_CAMERA = Device(1, "Spare camera", "spare")
DRIVER_FAULT = SourceFault("The camera's driver failed", "")

read_live_frame = make_noisy_reader(IMAGE)


@pytest.fixture
def cameras(monkeypatch):
    return FakeCameras(monkeypatch, read_live_frame)


def read_until(feed, item_type):
    return next(item for item in islice(feed, 2000) if isinstance(item, item_type))


def test_camera_yields_timestamped_rgb_frames(cameras):
    camera = Camera()
    first, second = islice(camera.iter_frames(), 2)
    assert np.abs(first.image.astype(int) - IMAGE).max() <= 1
    assert second.seconds > first.seconds
    assert camera.name == "Desk camera"
    assert get_source_cues(camera).time is not None


def test_closing_feed_releases_device(cameras):
    feed = Camera().iter_frames()
    next(feed)
    assert cameras.open_count == 1
    feed.close()
    assert cameras.open_count == 0


@pytest.mark.parametrize(
    ("faulty_state", "expected"),
    [
        ({"devices": []}, MISSING),
        ({"busy": True}, BUSY),
        ({"read_frame": lambda: None}, BUSY),
        ({"read_frame": make_noisy_reader(np.full_like(IMAGE, 4))}, COVERED),
        ({"read_frame": lambda: np.zeros_like(IMAGE)}, COVERED),
        ({"read_frame": lambda: IMAGE}, FROZEN),
        ({"read_frame": lambda: read_live_frame()[..., 1].copy()}, INFRARED),
        ({"read_frame": raise_driver_error}, DRIVER_FAULT),
        ({"on_open": raise_driver_error}, DRIVER_FAULT),
    ],
)
def test_camera_reports_fault_and_recovers(cameras, faulty_state, expected):
    healthy_state = {key: getattr(cameras, key) for key in faulty_state}
    vars(cameras).update(faulty_state)
    feed = Camera().iter_frames()
    assert read_until(feed, SourceFault).title == expected.title
    vars(cameras).update(healthy_state)
    assert read_until(feed, Frame).image.shape == IMAGE.shape


def test_unplugged_camera_reconnects_under_its_new_number(cameras):
    feed = Camera(0).iter_frames()
    next(feed)
    cameras.devices = []
    assert read_until(feed, SourceFault) is UNPLUGGED
    cameras.devices = [Device(0, "Another", "other"), Device(3, "Desk camera", "desk")]
    read_until(feed, Frame)
    assert cameras.opened_numbers == [0, 3]


def test_lit_face_in_dark_room_is_not_reported_as_covered(cameras):
    image = np.full_like(IMAGE, 3)
    image[200:280, 280:360] = IMAGE[200:280, 280:360] // 3
    cameras.read_frame = make_noisy_reader(image)
    assert all(isinstance(item, Frame) for item in islice(Camera().iter_frames(), 12))


def test_default_camera_is_last_used_or_else_not_infrared(cameras):
    cameras.devices = [INFRARED_CAMERA, WEBCAM]
    preferences = Preferences(None)
    for stored_key in ("", "ir", "disconnected"):
        preferences.set(camera=stored_key)
        next(create_source(None, preferences).iter_frames())
    assert cameras.opened_numbers == [0, 2, 0]


@pytest.mark.parametrize(
    ("names", "expected_number"),
    [
        (["OBS Virtual Camera", "HD Pro Webcam C920", "Integrated Camera"], 2),
        (["Ada's iPhone Camera", "FaceTime HD Camera"], 1),
        (["Dummy video device (0x0000)", "Integrated IR Camera", "USB2.0 HD UVC WebCam"], 2),
        (["Microsoft Camera Rear", "Microsoft Camera Front"], 1),
        (["OBSBOT Tiny", "HD Pro Webcam C920"], 0),
    ],
)
def test_built_in_camera_ranks_first_and_virtual_camera_last(names, expected_number):
    devices = [Device(number, name, name) for number, name in enumerate(names)]
    assert choose_device(devices, "").number == expected_number


@pytest.mark.parametrize(
    "read_faulty_frame", [lambda: IMAGE, lambda: BLACK_IMAGE, lambda: None, raise_driver_error]
)
def test_automatic_selection_skips_faulty_camera_and_never_stores_it(cameras, read_faulty_frame):
    cameras.devices = [WEBCAM, SPARE_CAMERA]
    cameras.readers_by_number = {0: read_faulty_frame}
    camera = create_source(None, Preferences(None))
    requested_devices = set()
    for item in islice(camera.iter_frames(), 30):
        assert isinstance(item, Frame)
        requested_devices.add(camera.requested_device)
    assert cameras.opened_numbers == [0, 1]
    assert requested_devices == {"", "spare"}
    assert camera.name == "Spare camera"


def test_automatic_selection_skips_blocking_camera(cameras, monkeypatch):
    blocking_call = BlockingCall(monkeypatch)
    cameras.devices = [WEBCAM, SPARE_CAMERA]
    cameras.readers_by_number = {0: blocking_call}
    assert isinstance(next(Camera().iter_frames()), Frame)
    assert cameras.opened_numbers == [0, 1]
    blocking_call.unblock()


def test_best_ranked_camera_is_retried_when_all_are_faulty(cameras):
    cameras.devices = [WEBCAM, SPARE_CAMERA, INFRARED_CAMERA]
    cameras.readers_by_number = {0: lambda: BLACK_IMAGE}
    cameras.read_frame = lambda: IMAGE
    feed = Camera().iter_frames()
    assert read_until(feed, SourceFault).title == COVERED.title
    cameras.readers_by_number[0] = read_live_frame
    read_until(feed, Frame)
    assert cameras.opened_numbers == [0, 1, 0]


@pytest.mark.parametrize("requested_device", [0, "desk", ""])
def test_covering_requested_or_live_camera_opens_no_other(cameras, requested_device):
    cameras.devices = [WEBCAM, SPARE_CAMERA]
    feed = Camera(requested_device, allow_fallback=True).iter_frames()
    if requested_device == "":
        list(islice(feed, 5))
    cameras.readers_by_number[0] = lambda: BLACK_IMAGE
    assert read_until(feed, SourceFault).title == COVERED.title
    assert cameras.opened_numbers == [0]


@pytest.mark.parametrize("initial_images", [[], [BLACK_IMAGE]])
def test_static_image_stays_frozen_across_reconnections(cameras, initial_images):
    def restart_images():
        images = iter(initial_images)
        cameras.read_frame = lambda: next(images, IMAGE)

    cameras.on_open = restart_images
    feed = Camera().iter_frames()
    read_until(feed, SourceFault)
    while len(cameras.opened_numbers) < 5:
        assert next(feed).title == FROZEN.title
    cameras.on_open = lambda: None
    cameras.read_frame = read_live_frame
    read_until(feed, Frame)


def detect_fault(images):
    """Return the monitor's fault after 30 of `images` at 10 frames per second."""
    monitor = CameraHealthMonitor()
    faults = [monitor.check(image, index / 10) for index, image in enumerate(islice(images, 30))]
    return faults[-1]


def simulate_sensor(image, noise_sigma, channels=1, grain_size=1):
    rng = np.random.default_rng(0)
    while True:
        noise = rng.normal(0, noise_sigma, (480 // grain_size, 640 // grain_size, channels))
        noise = noise.repeat(grain_size, axis=0).repeat(grain_size, axis=1)
        yield np.clip(image + noise, 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("level", "noise_sigma", "channels", "grain_size"),
    [(16, 12, 1, 1), (60, 16, 1, 1), (30, 16, 3, 1), (20, 8, 1, 8), (20, 8, 3, 8)],
)
def test_covered_lens_is_detected_despite_noise(level, noise_sigma, channels, grain_size):
    images = simulate_sensor(BLACK_IMAGE + level, noise_sigma, channels, grain_size)
    assert detect_fault(images) is COVERED


def test_noisy_dim_scene_has_no_fault():
    assert detect_fault(simulate_sensor(IMAGE / 4, 12, channels=3)) is None


def test_infrared_camera_is_detected_despite_noise_or_flashing_emitter():
    gray_image = IMAGE[..., 1:2].repeat(3, axis=2)
    assert detect_fault(simulate_sensor(gray_image, 12)) is INFRARED
    assert detect_fault(cycle([gray_image, gray_image // 16])) is INFRARED


@pytest.mark.parametrize(
    ("callback_name", "expected"), [("on_open", NO_ANSWER), ("read_frame", FROZEN)]
)
def test_blocking_driver_is_reported_and_abandoned(
    cameras, monkeypatch, qtbot, callback_name, expected
):
    feed = Camera().iter_frames()
    healthy_callback = getattr(cameras, callback_name)
    if callback_name == "read_frame":
        next(feed)
    blocking_call = BlockingCall(monkeypatch)
    setattr(cameras, callback_name, blocking_call)
    assert next(feed) is expected
    setattr(cameras, callback_name, healthy_callback)
    cameras.busy = True  # the blocked call still has the device open
    while len(cameras.opened_numbers) < 3:
        assert next(feed) is not BUSY
    cameras.busy = False
    read_until(feed, Frame)
    feed.close()
    blocking_call.unblock()
    qtbot.waitUntil(lambda: cameras.open_count == 0, timeout=30_000)


def test_iter_valid_frames_raises_when_driver_blocks(cameras, monkeypatch):
    blocking_call = BlockingCall(monkeypatch)
    monkeypatch.setattr(live, "FAULT_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(camera_devices, "list_devices", blocking_call)
    with pytest.raises(InputError, match="does not answer"):
        next(iter_valid_frames(create_source(None, Preferences(None))))
    blocking_call.unblock()


def test_capture_thread_continues_after_source_raises():
    def iter_frames():
        nonlocal has_raised
        if not has_raised:
            has_raised = True
            raise_driver_error()
        yield Frame(IMAGE, 0.0)

    has_raised = False
    items = queue.Queue()
    thread = CaptureThread(lambda _, item: items.put(item))
    thread.start(SimpleNamespace(iter_frames=iter_frames, is_camera=False))
    assert "retrieveFrame" in items.get(timeout=30).remedy
    assert items.get(timeout=30).image is IMAGE
    thread.close()


@pytest.mark.parametrize("platform", ["linux", "other"])
def test_cameras_of_same_model_are_distinguished_by_port(monkeypatch, tmp_path, platform):
    def connect_cameras(*ports):
        """Numbers are assigned in the order of `ports`."""
        directory = tmp_path / "".join(ports)
        enumerated = []
        for number, port in enumerate(ports):
            path = f"/dev/video{number}" if platform == "linux" else port
            enumerated.append(SimpleNamespace(index=number, name="C920", vid=1, pid=2, path=path))
            if platform == "linux":
                (directory / port).mkdir(parents=True)
                (directory / f"video{number}").mkdir()
                (directory / f"video{number}" / "device").symlink_to(directory / port)
        monkeypatch.setattr(camera_devices, "get_backends", lambda: [cv2.CAP_V4L2])
        monkeypatch.setattr(camera_devices, "_LINUX_SYSFS_DIRECTORY", directory)
        monkeypatch.setattr("cv2_enumerate_cameras.enumerate_cameras", lambda _: enumerated)
        return camera_devices.list_devices()

    if platform == "linux" and sys.platform == "win32":
        pytest.skip("needs symbolic links")
    left, right = connect_cameras("left", "right")
    assert choose_device(connect_cameras("right", "left"), left.key).number == 1
    assert choose_device(connect_cameras("back", "front"), left.key) is None
    assert choose_device(connect_cameras("right", "back"), left.key, [right.key]).number == 1


def test_camera_of_same_model_does_not_replace_unplugged_camera(cameras):
    cameras.devices = [Device(0, "C920", "C920\nleft"), Device(1, "C920", "C920\nright")]
    feed = Camera(0).iter_frames()
    next(feed)
    cameras.devices = [Device(0, "C920", "C920\nright")]
    cameras.read_frame = lambda: None
    assert read_until(feed, SourceFault) is UNPLUGGED
    cameras.devices = [*cameras.devices, Device(1, "C920", "C920\nback")]
    cameras.read_frame = read_live_frame
    read_until(feed, Frame)
    assert cameras.opened_numbers == [0, 1]


def test_iter_valid_frames_prompts_once_and_waits_for_permission(cameras, monkeypatch):
    def list_devices_and_authorize_late():
        opened_at_each_poll.append(cameras.opened_numbers.copy())
        macos.status = 3 if len(opened_at_each_poll) > 10 else 0
        return [WEBCAM, INFRARED_CAMERA]

    macos = FakeMacos(monkeypatch, status=0)
    opened_at_each_poll = []
    monkeypatch.setattr(live, "FAULT_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(camera_devices, "list_devices", list_devices_and_authorize_late)
    next(iter_valid_frames(Camera(2)))
    assert macos.prompt_count == 1
    assert cameras.opened_numbers == [2]
    assert not any(opened_at_each_poll)
    next(iter_valid_frames(Camera(2)))
    assert macos.prompt_count == 1


def test_denied_permission_is_reported(cameras, monkeypatch):
    FakeMacos(monkeypatch, status=2)
    assert next(Camera().iter_frames()) is PERMISSION_DENIED
    assert cameras.opened_numbers == []


def test_msmf_option_is_set_before_opencv_is_imported():
    option = "OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS"
    program = f"import os, sys, app; print(os.environ['{option}'], 'cv2' in sys.modules)"
    environment = {key: value for key, value in os.environ.items() if key != option}
    root = Path(__file__).parents[3]
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=root)
    assert output.split() == [b"0", b"False"]


def test_iter_valid_frames_raises_after_fault_timeout(cameras, monkeypatch):
    monkeypatch.setattr(live, "FAULT_TIMEOUT_SECONDS", 0.05)
    cameras.busy = True
    with pytest.raises(InputError, match=r"busy or blocked.*Close other programs"):
        next(iter_valid_frames(Camera()))
    assert cameras.open_count == 0


def test_repeated_restarts_leak_no_thread_or_device(cameras):
    def on_frame(*_):
        open_counts.append(cameras.open_count)
        frame_semaphore.release()

    cameras.frame_interval_seconds = 0.002
    initial_threads = set(threading.enumerate())
    frame_semaphore = threading.Semaphore(0)
    open_counts = []
    thread = CaptureThread(on_frame)
    for _ in range(100):
        thread.start(Camera())
        assert frame_semaphore.acquire(timeout=20)
    thread.close()
    assert cameras.open_count == 0
    assert max(open_counts) == 1
    assert not set(threading.enumerate()) - initial_threads
