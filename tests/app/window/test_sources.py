import threading

import numpy as np
import pytest
from PySide6.QtWidgets import QLabel, QLineEdit

from app.preferences import Preferences
from recognition.recognizer import Recognizer
from recognition.sources import camera_devices
from recognition.sources.base import SourceFault
from recognition.sources.camera import COVERED, FROZEN, MISSING, NO_ANSWER, UNPLUGGED
from tests.app.sources.fakes import (
    INFRARED,
    WEBCAM,
    BlockingCall,
    FakeCameras,
    make_noisy_reader,
    raise_driver_error,
)
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource
from tests.faces import render_scene, save_video
from tests.stream_servers import StreamServer
from widgets.dialogs.message import ConfirmDialog


@pytest.fixture
def cameras(monkeypatch):
    return FakeCameras(monkeypatch, make_noisy_reader(render_scene(EILEEN)))


def wait_for_fault(driver, fault):
    card = driver.video_pane.fault_card
    driver.wait_until(lambda: card.isVisible() and card.title.text() == fault.title)
    assert driver.video_pane.video.faces == ()


def test_camera_fault_is_shown_until_camera_recovers(
    launch_window, enrolled_recognizer, cameras, monkeypatch
):
    driver = launch_window()
    render_frame = cameras.read_frame
    driver.wait_for_captions("Ada")
    cameras.read_frame = lambda: np.zeros((480, 640, 3), np.uint8)
    wait_for_fault(driver, COVERED)
    cameras.read_frame = render_frame
    driver.wait_for_captions("Ada")
    cameras.read_frame = raise_driver_error
    wait_for_fault(driver, SourceFault("The camera's driver failed", ""))
    cameras.read_frame = render_frame
    driver.wait_for_captions("Ada")
    hang = BlockingCall(monkeypatch)
    cameras.read_frame = hang
    wait_for_fault(driver, FROZEN)
    cameras.read_frame = render_frame
    driver.wait_for_captions("Ada")
    hang.unblock()
    cameras.devices = []
    wait_for_fault(driver, UNPLUGGED)
    cameras.devices = [WEBCAM]
    driver.wait_for_captions("Ada")
    assert not driver.video_pane.fault_card.isVisible()


def test_hanging_camera_is_reported_and_does_not_block_exit(launch_window, cameras, monkeypatch):
    cameras.on_open = BlockingCall(monkeypatch)
    before = set(threading.enumerate())
    driver = launch_window()
    wait_for_fault(driver, NO_ANSWER)
    driver.window.close()
    driver.wait_until(
        lambda: {thread.name for thread in set(threading.enumerate()) - before} == {"camera driver"}
    )
    assert all(thread.daemon for thread in set(threading.enumerate()) - before)
    cameras.on_open.unblock()


def test_source_menu_opens_while_device_listing_hangs(launch_window, monkeypatch):
    driver = launch_window(ScriptedSource([]))
    hang = BlockingCall(monkeypatch)
    monkeypatch.setattr(camera_devices, "list_devices", lambda: hang() or [WEBCAM])
    driver.controller.source_menu.menu.aboutToShow.emit()
    hang.unblock()
    assert driver.controller.source_menu.menu.actions()[0].text() == "Camera (none found yet)"


@pytest.mark.parametrize("fault", ["camera", "recognition"])
def test_pausing_during_a_fault_shows_no_stale_results(
    launch_window, enrolled_recognizer, cameras, monkeypatch, fault
):
    driver = launch_window()
    driver.wait_for_captions("Ada")
    driver.trigger_action("Inspect")
    with monkeypatch.context() as patch:
        if fault == "camera":
            cameras.devices = []
        else:
            patch.setattr(Recognizer, "process", lambda *_: 1 / 0)
        driver.wait_until(driver.video_pane.fault_card.isVisible)
        driver.pause()
    enrolled_recognizer.enroll("Bo", render_scene(GRACE))  # an edit re-identifies the paused frame
    driver.wait_for_jobs()
    assert (driver.video_pane.video.faces, driver.latest_update.selected) == ((), None)
    assert driver.controller.layouts.dock_manager.panels["Posterior"].placeholder_label.isVisible()
    driver.controller.layouts.time_bar.seek_requested.emit(0)  # seeking still shows earlier frames
    driver.wait_for_captions("Ada")


def test_twin_scene_separates_twins_by_height_in_its_own_gallery(driver, monkeypatch):
    monkeypatch.setattr("app.sources.twins.SHOT_SECONDS", 1.5)
    driver.trigger_action("Play the twins demo")
    driver.wait_for_captions("Short twin", "Tall twin")
    assert driver.controller.gallery.state.is_guest


def test_demo_discards_guests_only_after_confirmation(driver, tmp_path):
    def enroll(name):
        driver.run_job(lambda session: session.recognizer.enroll(name, render_scene(GRACE)))
        driver.wait_until(lambda: name in driver.controller.gallery.names)

    driver.trigger_action("Guest mode")
    enroll("Bo")
    driver.trigger_action("Play the demo")
    dialog = driver.wait_for_dialog("Play the demo?")
    assert "Bo" in dialog.text.text()
    driver.click(dialog.reject_button)
    driver.wait_for_captions("unknown", "Bo")
    driver.trigger_action("Play the demo")
    driver.click(driver.wait_for_dialog("Play the demo?").accept_button)
    driver.wait_until(
        lambda: driver.video_pane.prompt_card.isVisible() and not driver.controller.gallery.names
    )
    enroll("Cy")
    driver.trigger_action(
        "Open video", save_video([render_scene(GRACE)] * 3, tmp_path / "clip.avi")
    )
    driver.click(driver.wait_for_dialog("Leave the demo?").accept_button)
    driver.wait_until(
        lambda: (
            "clip.avi" in driver.controller.source_menu.button.text()
            and not driver.controller.gallery.names
        )
    )


def test_default_camera_is_named_and_mirrored(launch_window, cameras):
    cameras.devices = [INFRARED, WEBCAM]
    driver = launch_window()
    video = driver.video_pane.video
    driver.wait_for_captions("unknown")
    assert driver.controller.source_menu.button.text() == "Source: Desk camera"
    # The face is on the left of the unmirrored frame.
    assert video.get_face_rect(video.faces[0]).left() > video.width() / 2


def test_camera_is_released_on_pause_and_remembered_on_selection(
    launch_window, cameras, data_directory
):
    cameras.devices = [INFRARED, WEBCAM]
    driver = launch_window()
    driver.wait_for_captions("unknown")
    driver.trigger_action("Pause")
    driver.wait_until(lambda: cameras.open_count == 0)
    driver.controller.source_menu.menu.aboutToShow.emit()
    driver.trigger_action("Integrated IR Camera (infrared)")
    driver.wait_until(lambda: Preferences(data_directory).get("camera", "") == "ir")
    driver.window.close()
    assert cameras.open_count == 0


def test_missing_camera_disables_guided_enrollment(launch_window, enrolled_recognizer, cameras):
    cameras.devices = []
    driver = launch_window()
    wait_for_fault(driver, MISSING)
    assert not driver.find_action("Enroll").isEnabled()
    driver.trigger_action("People…")
    driver.click(driver.controller.people.dialog.add_face_button)
    driver.click(driver.wait_for_dialog("There is no picture").accept_button)


def test_missing_camera_offers_demo_and_video(
    launch_window, enrolled_recognizer, cameras, tmp_path
):
    cameras.devices = []
    driver = launch_window()
    wait_for_fault(driver, MISSING)
    driver.click(driver.video_pane.play_demo_button)
    driver.wait_until(lambda: driver.video_pane.prompt_card.isVisible())
    assert driver.controller.gallery.state.people == ()
    driver.trigger_action(
        "Open video", save_video([render_scene(EILEEN)] * 3, tmp_path / "clip.avi")
    )
    driver.wait_for_captions("Ada")
    assert driver.latest_update.selected.cues.time is None
    assert not driver.video_pane.prompt_card.isVisible()


def test_corrupt_gallery_is_reported_and_preserved(launch_window, data_directory):
    data_directory.mkdir()
    (data_directory / "gallery.sqlite").write_bytes(b"not a database" * 99)
    driver = launch_window(ScriptedSource([EILEEN]))
    driver.wait_until(lambda: "It was left untouched" in driver.video_pane.fault_card.text.text())
    driver.trigger_action("Guest mode")
    driver.wait_for_captions("unknown")
    assert (data_directory / "gallery.sqlite").read_bytes() == b"not a database" * 99


def test_repeated_unexpected_error_opens_one_dialog(driver):
    for _ in range(3):
        driver.controller.worker.submit_job(lambda _: 1 / 0)
    driver.wait_for_jobs()
    (dialog,) = driver.window.findChildren(ConfirmDialog)
    assert "ZeroDivisionError" in dialog.text.text()
    assert "Traceback" not in dialog.text.text()
    driver.source.people = []
    driver.wait_for_captions()


def test_network_stream_opens_from_menu_reconnects_and_keeps_no_password(driver, data_directory):
    with StreamServer("rtsp", lambda _: render_scene(("eileen", 320))) as server:
        server.interval_seconds = 0.1
        driver.trigger_action("Open network stream")
        dialog = driver.wait_for_dialog("network stream")
        assert not dialog.accept_button.isEnabled()
        dialog.findChild(QLineEdit).setText(server.url)
        driver.click(dialog.accept_button)
        driver.wait_for_captions("Ada")
        assert driver.controller.playback.source.name == server.public_url
        server.is_online = False
        driver.wait_until(lambda: driver.latest_update.fault)
        server.is_online = True
        driver.wait_for_captions("Ada")
        labels = driver.window.findChildren(QLabel)
        assert "hunter2" not in driver.window.windowTitle() + "".join(map(QLabel.text, labels))
        driver.window.close()
    files = (path for path in data_directory.rglob("*") if path.is_file())
    assert not any(b"hunter2" in path.read_bytes() for path in files)
