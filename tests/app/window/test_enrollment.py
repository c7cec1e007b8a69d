from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtWidgets import QLabel, QToolButton

from recognition.recognizer import Recognizer
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource, drop_files
from tests.faces import render_scene, save_image
from widgets.dialogs.person_form import PersonForm


def test_guided_enrollment_ends_with_greeting_and_live_posterior(launch_window, recognizer):
    driver = launch_window(ScriptedSource([EILEEN]))
    sidebar = driver.controller.sidebar
    video = driver.video_pane.video
    visible_labels = []
    driver.wait_for_status("Press Enroll")
    assert sidebar.steps.isVisible() and sidebar.steps.stopwatch_text == ""
    driver.trigger_action("Enroll")
    dialog = driver.wait_for_dialog("Enroll")
    assert not dialog.accept_button.isEnabled()
    dialog.findChild(PersonForm).height_field.setValue(168)
    driver.submit_name("Enroll", "<b>Ada & co")
    driver.controller.worker.frame_ready.connect(
        lambda _: (
            video.enrollment_overlay.greeting
            or visible_labels.append((*video.captions, sidebar.identity_card.isVisible()))
        )
    )
    driver.wait_until(
        lambda: driver.video_pane.prompt_card.isVisible() and video.enrollment_overlay.thumbnails
    )
    greeting = driver.wait_for_greeting()
    assert set(visible_labels) == {(False,)}  # no caption and no verdict during the enrollment
    assert greeting.name == "<b>Ada & co" and greeting.probability > 0.99
    assert greeting.seconds >= video.enrollment_overlay.guide.seconds > 9
    driver.wait_until(
        lambda: sidebar.identity_card.detail == f">99% sure · in {greeting.seconds:.1f} s"
    )
    assert not (driver.video_pane.prompt_card.isVisible() or sidebar.steps.isVisible())
    (person,) = recognizer.people()
    assert (person.details.height, len(person.face_samples) > 2) == (168, True)
    assert person.encounters[0].cues.time is not None

    bars = sidebar.posterior.view
    trend = sidebar.history.view
    driver.wait_until(lambda: bars.accessibleDescription() == "<b>Ada & co >99%, unknown <1%")
    driver.wait_until(lambda: trend.content and trend.content.curves[0].probabilities[-1] > 0.99)
    assert np.nanmin(trend.content.curves[0].probabilities) == 0  # before the enrollment
    driver.source.people = [EILEEN, GRACE]
    driver.wait_until(lambda: sorted(video.captions) == ["<b>Ada & co >99%", "Visitor 2"])


def test_guide_pauses_its_stopwatch_without_a_face(launch_window):
    driver = launch_window(ScriptedSource([EILEEN]))
    steps = driver.controller.sidebar.steps
    overlay = driver.video_pane.video.enrollment_overlay
    driver.start_enrollment("Ada")
    driver.wait_until(lambda: overlay.thumbnails)
    driver.source.people = []
    driver.wait_until(lambda: driver.video_pane.prompt_card.refusal.text() == "No face in view")
    reading = steps.stopwatch_text
    driver.source.frame_interval_seconds = 50
    start_seconds = driver.source.seconds
    driver.wait_until(lambda: driver.source.seconds > start_seconds + 200)
    assert (steps.stopwatch_text, driver.video_pane.prompt_card.text.text()) == (reading, "Paused")


def test_canceling_the_guide_stores_nobody(launch_window, recognizer):
    driver = launch_window(ScriptedSource([EILEEN]))
    steps = driver.controller.sidebar.steps
    overlay = driver.video_pane.video.enrollment_overlay
    driver.source.frame_interval_seconds = 0.05
    driver.start_enrollment("Ada")
    driver.wait_until(lambda: overlay.thumbnails)
    driver.click(driver.video_pane.cancel_button)
    driver.wait_until(
        lambda: (
            not (
                driver.video_pane.prompt_card.isVisible() or overlay.is_open or steps.stopwatch_text
            )
        )
    )
    assert recognizer.people() == []


def test_enrolling_a_known_face_offers_a_merge(driver, enrolled_recognizer):
    driver.click(driver.video_pane.correction_bar.enroll_button)
    driver.submit_name("Enroll this face", "Ada again")
    driver.click(driver.wait_for_dialog("Already enrolled?").accept_button)
    driver.wait_for_status("to Ada.")
    (person,) = enrolled_recognizer.people()
    assert (person.name, len(person.encounters)) == ("Ada", 2)


def test_dropped_files_are_enrolled_and_corrupt_ones_reported(driver, tmp_path):
    paths = [
        save_image(render_scene(("grace", 320)), tmp_path / "grace.png"),
        tmp_path / "broken.jpg",
    ]
    paths[1].write_bytes(b"")
    drop_files(driver.window, *paths)
    driver.submit_name("Who is this?", "Bo")
    assert "broken.jpg" in driver.wait_for_dialog("1 input skipped").text.text()
    driver.wait_for_captions("Ada", "Bo")


@pytest.mark.parametrize("answer", ["take back", "keep", "too late"])
def test_mismatched_samples_can_be_undone(
    driver, enrolled_recognizer, monkeypatch, tmp_path, answer
):
    def count_samples():
        return len(enrolled_recognizer.people()[0].face_samples)

    enroll = Recognizer.enroll
    before = count_samples()
    monkeypatch.setattr(
        Recognizer, "enroll", lambda *a, **k: replace(enroll(*a, **k), doubtful=True)
    )
    drop_files(
        driver.window, save_image(render_scene(("eileen", 300, 1.6, -12)), tmp_path / "other.png")
    )
    driver.submit_name("Who is this?", "Ada")
    dialog = driver.wait_for_dialog("Is this the same person?")
    assert "unlike those that Ada already had" in dialog.text.text()
    if answer == "too late":
        enrolled_recognizer.enroll("Bo", render_scene(GRACE))
    driver.click(dialog.reject_button if answer == "keep" else dialog.accept_button)
    driver.wait_for_jobs()
    assert count_samples() == before + (answer != "take back")
    if answer == "too late":
        assert "nothing was undone" in driver.wait_for_dialog("did not work").text.text()
        assert len(enrolled_recognizer.people()) == 2


def test_confirmation_stores_an_encounter(driver, enrolled_recognizer):
    correction_bar = driver.video_pane.correction_bar
    driver.click(correction_bar.confirm_button)
    driver.wait_for_status("Stored this look of Ada")
    assert len(enrolled_recognizer.people()[0].encounters) == 2


def test_rejection_is_stored_and_can_be_undone(driver, enrolled_recognizer):
    driver.click(driver.video_pane.correction_bar.reject_button)
    driver.wait_for_status("this is not Ada")
    assert "rejected" in {sample.kind for sample in enrolled_recognizer.people()[0].samples}
    driver.trigger_action("Undo rejection of Ada")
    driver.wait_for_status("Undid the rejection")


def test_implausible_relabeling_needs_confirmation(driver, enrolled_recognizer):
    correction_bar = driver.video_pane.correction_bar
    driver.select_face(1)
    assert not correction_bar.confirm_button.isEnabled()
    correction_bar.menu.aboutToShow.emit()
    driver.source.people = [GRACE]
    before = enrolled_recognizer.people()
    for is_accepted in (False, True):
        driver.trigger_action("That's Ada")
        dialog = driver.wait_for_dialog("Is this the same person?")
        image_labels = [
            label for label in dialog.findChildren(QLabel) if not label.pixmap().isNull()
        ]
        assert [label.accessibleName() for label in image_labels] == ["In view", "Ada"]
        assert enrolled_recognizer.people() == before
        driver.click(dialog.accept_button if is_accepted else dialog.reject_button)
    driver.wait_for_captions("Ada")


def test_guest_mode_does_not_change_stored_gallery(driver, enrolled_recognizer):
    driver.trigger_action("Guest mode")
    driver.wait_for_captions("unknown", "unknown")
    driver.select_face(1)
    driver.click(driver.video_pane.correction_bar.enroll_button)
    driver.submit_name("Enroll this face", "Guest")
    driver.wait_for_captions("unknown", "Guest")
    assert "guest" in driver.window.windowTitle()
    driver.trigger_action("Guest mode")
    driver.click(driver.wait_for_dialog("Leave guest mode?").accept_button)
    driver.wait_for_captions("Ada", "unknown")
    assert [person.name for person in enrolled_recognizer.people()] == ["Ada"]


def test_failed_presence_check_saves_snapshot_only_on_request(driver, tmp_path):
    driver.trigger_action("Check presence", path=tmp_path / "refusal.png")
    driver.source.frame_interval_seconds = 0.8
    driver.click(driver.wait_for_dialog("Check presence").accept_button)
    failure_dialog = driver.wait_for_dialog("Not verified")
    assert "like a photo" in failure_dialog.text.text()
    assert not (tmp_path / "refusal.png").exists()
    driver.click(failure_dialog.accept_button)
    driver.wait_for_status("Wrote refusal.png")
    assert (tmp_path / "refusal.png").read_bytes().startswith(b"\x89PNG")


def test_paused_frame_is_reidentified_after_an_edit(driver):
    driver.select_face(1)
    driver.pause()
    driver.click(driver.video_pane.correction_bar.enroll_button)
    driver.submit_name("Enroll this face", "Bo")
    driver.wait_for_captions("Ada", "Bo")


def test_photo_of_two_people_prompts_for_the_subject(launch_window, recognizer, tmp_path):
    driver = launch_window(ScriptedSource([EILEEN, GRACE]))
    drop_files(
        driver.window,
        save_image(render_scene(("eileen", 160), ("grace", 480)), tmp_path / "two.png"),
    )
    driver.submit_name("Who is this?", "Bo")
    dialog = driver.wait_for_dialog("Which one is Bo?")
    assert not dialog.accept_button.isEnabled() and recognizer.people() == []
    driver.click(next(b for b in dialog.findChildren(QToolButton) if "right" in b.accessibleName()))
    driver.click(dialog.accept_button)
    driver.wait_for_captions("unknown", "Bo")
