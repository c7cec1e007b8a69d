"""Slow work must not stop the recognition thread."""

import threading
from unittest.mock import patch

import pytest

from app.window.controllers import people
from recognition.inspection import RECORDING_SUFFIX, WhatIf, inspector
from recognition.inspection.replay import FullReplay
from recognition.recognizer import Recognizer
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource, WindowDriver, drop_files
from tests.faces import render_scene, save_image


class BlockedCall:
    """Patches `owner.name`, so that a call waits for `release` before it proceeds."""

    def __init__(self, monkeypatch, owner, name):
        self.started = threading.Event()
        self.release = threading.Event()
        original = getattr(owner, name)

        def call_after_release(*args, **kwargs):
            self.started.set()
            self.release.wait(timeout=120)
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, call_after_release)


@pytest.fixture
def block_call(monkeypatch):
    """A factory of `BlockedCall`s, which are released after the test."""
    calls = []

    def create_call(owner, name):
        calls.append(BlockedCall(monkeypatch, owner, name))
        return calls[-1]

    yield create_call
    for call in calls:
        call.release.set()


def test_recognition_continues_during_engine_switch(driver, block_call):
    call = block_call(Recognizer, "use_engine")
    driver.controller.engine.switch_engine("PCANet")
    driver.wait_until(call.started.is_set)
    driver.source.people = [EILEEN]
    driver.wait_for_captions("Ada")
    call.release.set()
    driver.wait_for_status("The engine is now PCANet")


def test_recognition_continues_during_import(driver, enrolled_recognizer, block_call, tmp_path):
    enrolled_recognizer.export_people(tmp_path / "people.zip")
    call = block_call(people, "import_gallery")
    driver.trigger_action("Import people", tmp_path / "people.zip")
    driver.wait_until(call.started.is_set)
    driver.source.people = [EILEEN]
    driver.wait_for_captions("Ada")
    call.release.set()
    driver.wait_for_status("Imported")


def test_recognition_continues_during_what_if(driver, enrolled_recognizer, block_call):
    driver.trigger_action("Inspect")
    view = driver.show_panel("What if")
    driver.wait_until(lambda: "Now: Ada" in view.outcome_label.text())
    call = block_call(FullReplay, "_embed_missing")
    (person,) = enrolled_recognizer.people()
    sample_ids = frozenset(sample.id for sample in person.samples)
    view.set_value("threshold", 0.6)
    driver.wait_until(lambda: "What if: Ada" in view.outcome_label.text())
    view.changed.emit(WhatIf(excluded_sample_ids=sample_ids))
    driver.wait_until(call.started.is_set)
    driver.source.people = [EILEEN]
    driver.wait_for_captions("Ada")
    driver.pause()
    driver.wait_until(lambda: "What if: Ada" in view.outcome_label.text())
    call.release.set()
    driver.wait_until(lambda: "What if: unknown" in view.outcome_label.text())


def test_task_in_guest_mode_edits_only_the_guest_gallery(driver, enrolled_recognizer, tmp_path):
    driver.trigger_action("Guest mode")
    drop_files(driver.window, save_image(render_scene(GRACE), tmp_path / "grace.png"))
    driver.submit_name("Who is this?", "Bo")
    driver.wait_for_captions("unknown", "Bo")
    assert [person.name for person in enrolled_recognizer.people()] == ["Ada"]


def test_reidentification_runs_in_background_and_follows_gallery_changes(
    driver, enrolled_recognizer, block_call, tmp_path
):
    driver.trigger_action("Save the last minute", tmp_path / "minute")
    driver.wait_for_status("Wrote minute")
    driver.trigger_action("Open a recording", tmp_path / f"minute{RECORDING_SUFFIX}")
    driver.wait_until(lambda: driver.position.recording_name)
    call = block_call(inspector, "create_replay")
    driver.click(driver.controller.layouts.time_bar.reidentify_button)
    driver.wait_until(call.started.is_set)
    assert not driver.run_job(lambda session: session.build_update()).position.is_reidentified
    call.release.set()
    driver.wait_until(lambda: driver.position.is_reidentified)
    enrolled_recognizer.enroll("Bo", render_scene(GRACE))
    driver.wait_for_captions("Ada", "Bo")


def test_last_result_stays_while_recognition_is_stalled(driver, block_call):
    call = block_call(Recognizer, "process")
    driver.wait_until(call.started.is_set)
    frame_count = driver.source.frame_count
    driver.wait_until(lambda: driver.source.frame_count > frame_count + 5)
    assert driver.controller.sidebar.identity_card.text == "Ada"
    assert [face.name for face in driver.list_faces()] == ["Ada", None]
    assert driver.video_pane.correction_bar.reject_button.isEnabled()
    call.release.set()


def test_unprocessed_frame_is_not_reported_as_faceless(
    launch_window, enrolled_recognizer, block_call
):
    call = block_call(Recognizer, "process")
    source = ScriptedSource([EILEEN])
    source.frame_interval_seconds = 0.1
    with patch.object(WindowDriver, "wait_for_jobs"):
        driver = launch_window(source)
    driver.wait_until(lambda: driver.controller.sidebar.identity_card.text == "One moment")
    assert driver.latest_update.image is not None
    call.release.set()
    driver.wait_for_captions("Ada")
