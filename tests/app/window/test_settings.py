import hashlib
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QFileDialog, QProgressBar

from app.live.messages import GalleryState
from app.window.notifier import Notifier
from recognition.engines import sface
from recognition.engines.model_pack import get_built_in_pack, save_pack
from recognition.engines.sface import SFACE_DOWNLOAD
from recognition.errors import ModelPackError
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource


def test_menu_changes_stored_settings(driver, enrolled_recognizer):
    for item in ("Viola-Jones", "Follow slow", "Estimate gender", "Published: patterned times"):
        driver.trigger_action(item)
    driver.wait_until(lambda: not driver.find_action("Learn the cues").isChecked())
    settings = enrolled_recognizer.settings
    assert (settings.detector, settings.preset) == ("viola-jones", "patterned")
    assert (settings.online_graph, settings.estimate_traits) == (False, False)
    driver.wait_until(lambda: (face := driver.latest_update.selected) and face.cues.age is None)


def test_network_is_exported_as_bif(driver, tmp_path):
    driver.trigger_action("Export the network", tmp_path / "network.bif")
    driver.wait_for_status("Wrote network.bif")
    assert "variable identity" in (tmp_path / "network.bif").read_text()


def test_unsafe_preset_shows_warning_until_undone(driver):
    warning = driver.video_pane.warning
    redo = driver.find_action("Redo")
    assert not warning.isVisible() and not redo.isEnabled()
    assert redo.shortcuts() == QKeySequence.keyBindings(QKeySequence.StandardKey.Redo)
    driver.trigger_action("Published: patterned times")
    driver.wait_until(warning.isVisible)
    driver.trigger_action("Inspect")
    assert warning.isVisible() and "patterned names strangers" in warning.text()
    driver.trigger_action("Undo change of settings")
    driver.wait_until(lambda: not warning.isVisible())
    driver.trigger_action("Redo change of settings")
    driver.wait_until(warning.isVisible)


def test_height_becomes_a_cue_after_calibration(launch_window):
    driver = launch_window(ScriptedSource([("eileen", 320, 1.6, 0)]))
    driver.wait_for_captions("unknown")
    driver.trigger_action("Calibrate height")
    driver.click(driver.wait_for_dialog("Calibrate height").accept_button)
    driver.wait_until(lambda: "twice as far" in driver.video_pane.prompt_card.text.text())
    driver.source.people = [("eileen", 320, 0.9, 0)]
    driver.wait_for_status("Height is now a cue")
    driver.wait_until(lambda: (face := driver.latest_update.selected) and face.cues.height)
    assert driver.latest_update.selected.cues.height == pytest.approx(170, abs=2)


def select_engine(driver, text):
    driver.controller.engine.menu.aboutToShow.emit()
    next(
        action
        for action in driver.controller.engine.menu.actions()
        if action.text().startswith(text)
    ).trigger()


def wait_for_engine(driver, name):
    driver.wait_until(lambda: driver.controller.engine.button.text() == f"Engine: {name}")
    assert driver.controller.engine.button.isVisible()


def start_sface_download(driver, monkeypatch, fetch):
    wait_for_engine(driver, "PCANet")
    monkeypatch.setattr("recognition.gallery.engine_manager.download_file", fetch)
    select_engine(driver, "Download SFace and switch (11 MB)")


def test_sface_download_can_be_canceled(driver, enrolled_recognizer, monkeypatch):
    def fetch_forever(download, directory, progress):
        while True:
            progress("Downloading SFace", 1, 4)
            threading.Event().wait(0.01)

    start_sface_download(driver, monkeypatch, fetch_forever)
    progress_dialog = driver.wait_for_dialog("Switching to SFace")
    driver.wait_until(lambda: progress_dialog.findChild(QProgressBar).value() == 25)
    driver.click(progress_dialog.reject_button)
    driver.wait_for_status("Cancelled")
    assert enrolled_recognizer.settings.pack is None


def test_failed_sface_download_keeps_the_engine(driver, enrolled_recognizer, monkeypatch):
    def fetch_with_error(*_):
        raise ModelPackError("SFace could not be downloaded.")

    start_sface_download(driver, monkeypatch, fetch_with_error)
    driver.click(driver.wait_for_dialog("did not work").accept_button)
    assert enrolled_recognizer.settings.pack is None


def test_switching_to_sface_and_back_keeps_everyone(driver, enrolled_recognizer, monkeypatch):
    def fetch_fake_model(download, directory, progress):
        (directory / "model").write_bytes(b"SFace")
        return directory / "model"

    digest = hashlib.sha256(b"SFace").hexdigest()
    monkeypatch.setattr(
        "recognition.engines.sface.SFACE_DOWNLOAD", replace(SFACE_DOWNLOAD, sha256=digest)
    )
    monkeypatch.setattr(
        sface, "create_sface_pack", lambda *_: replace(get_built_in_pack(), id="another")
    )
    start_sface_download(driver, monkeypatch, fetch_fake_model)
    wait_for_engine(driver, "SFace")
    assert enrolled_recognizer.settings.pack == "sface.npz"
    driver.wait_for_captions("Ada", "unknown")
    select_engine(driver, "PCANet")
    wait_for_engine(driver, "PCANet")
    assert enrolled_recognizer.settings.pack is None


def test_guest_mode_inherits_engine_without_changing_stored_one(
    driver, enrolled_recognizer, tmp_path
):
    save_pack(replace(get_built_in_pack(), name="Own", id="own"), tmp_path / "own.npz")
    enrolled_recognizer.use_engine(str(tmp_path / "own.npz"))
    wait_for_engine(driver, "Own")
    driver.trigger_action("Guest mode")
    driver.wait_until(lambda: driver.controller.gallery.state.is_guest)
    assert (driver.controller.gallery.state.engine, driver.controller.gallery.state.next_undo) == (
        "Own",
        None,
    )
    select_engine(driver, "PCANet")
    wait_for_engine(driver, "PCANet")
    assert enrolled_recognizer.settings.pack == "own.npz"
    driver.trigger_action("Guest mode")
    wait_for_engine(driver, "Own")


def test_released_gallery_is_embedded_again_with_progress(
    launch_window, data_directory, monkeypatch
):
    data_directory.mkdir()
    shutil.copy(Path(__file__).parents[2] / "released" / "gallery.sqlite", data_directory)
    statuses = []
    monkeypatch.setattr(Notifier, "show_status", lambda _, text, **options: statuses.append(text))
    launch_window(ScriptedSource([EILEEN, GRACE])).wait_for_captions("Eileen", "unknown")
    assert "Describing everyone: 2 of 3…" in statuses


def test_sface_is_suggested_after_repeated_misses(driver, enrolled_recognizer):
    (ada,) = enrolled_recognizer.people()
    miss = replace(ada.encounters[0], face_scores={ada.id: -3.0})
    missed = replace(ada, encounters=(miss,) * 4, revision="later")
    driver.controller.worker.gallery_changed.emit(GalleryState(people=(missed,), engine="PCANet"))
    assert "PCANet has missed Ada" in driver.wait_for_dialog("Switch to SFace?").text.text()


def test_engine_menu_opens_a_pack_file(driver, tmp_path):
    save_pack(replace(get_built_in_pack(), name="Own", id="own"), tmp_path / "own.npz")
    driver.controller.engine.menu.aboutToShow.emit()
    driver.trigger_action("Open a model file", tmp_path / "own.npz")
    driver.wait_for_status("The engine is now Own")
    driver.wait_for_captions("Ada", "unknown")


def test_new_onnx_file_asks_for_faces(launch_window, tmp_path, monkeypatch):
    directories = []

    def fit_pack(model, name, faces_directory, progress):
        directories.append(faces_directory)
        return replace(get_built_in_pack(), name=name, id=name)

    monkeypatch.setattr("recognition.gallery.engine_manager._fit_onnx_pack", fit_pack)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    (tmp_path / "tiny.onnx").write_bytes(b"model")
    driver = launch_window(ScriptedSource([]))
    driver.controller.engine.menu.aboutToShow.emit()
    driver.trigger_action("Open a model file", tmp_path / "tiny.onnx")
    driver.click(driver.wait_for_dialog("Calibrate this network").accept_button)
    wait_for_engine(driver, "tiny")
    assert directories == [tmp_path]
