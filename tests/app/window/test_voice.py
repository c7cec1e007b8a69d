import numpy as np
import pytest

from recognition.inspection import Recording
from tests.app.sources.fakes import FakeSounddevice
from tests.app.window.driver import EILEEN, ScriptedSource, drop_files
from tests.voices import make_voice, write_voice


@pytest.fixture
def device(monkeypatch):
    return FakeSounddevice(monkeypatch)


def play_speech(device, speaker, take, seconds):
    device.push_samples(make_voice(speaker, take, seconds, device.rate).samples)


def start_voice_enrollment(driver, device):
    driver.trigger_action("People…")
    driver.click(driver.controller.people.dialog.add_voice_button)
    driver.wait_until(lambda: device.is_open and driver.video_pane.prompt_card.script.isVisible())


def test_microphone_is_open_only_while_badge_is_shown(device, launch_window):
    driver = launch_window(ScriptedSource([]))
    badge = driver.video_pane.microphone_badge
    action = driver.controller.microphone.action
    assert not (device.is_open or badge.isVisible())
    driver.trigger_action("Microphone")
    driver.wait_until(lambda: device.is_open and badge.isVisible())
    device.push_samples(np.zeros(2 * device.rate))
    driver.wait_until(lambda: "muted" in badge.text.text())
    driver.pause()
    driver.wait_until(lambda: not (device.is_open or badge.isVisible()))
    assert action.iconText() == "Microphone paused"
    driver.trigger_action("Pause")
    driver.wait_until(lambda: device.is_open)
    driver.window.close()
    driver.wait_until(lambda: not device.is_open)


def test_busy_microphone_is_reported_and_switched_off(device, launch_window):
    driver = launch_window(ScriptedSource([]))
    device.busy = True
    assert not driver.controller.microphone.action.isChecked()
    driver.trigger_action("Microphone")
    assert "busy or blocked" in driver.wait_for_dialog("The microphone is off").text.text()
    assert not (
        driver.controller.microphone.action.isChecked()
        or driver.video_pane.microphone_badge.isVisible()
    )


def test_guided_enrollment_stores_face_and_voice_in_one_edit(device, launch_window, recognizer):
    driver = launch_window(ScriptedSource([EILEEN]))
    driver.source.frame_interval_seconds = 0.7
    card = driver.video_pane.prompt_card
    driver.wait_until(driver.controller.enroll_button.isEnabled)
    driver.controller.enrollment.enroll_with_guide("Ada", {}, with_speech=True)
    driver.wait_until(lambda: device.is_open and card.script.isVisible())
    play_speech(device, 1, 0, 5)
    driver.wait_until(lambda: card.progress.fraction == 0.5)
    assert recognizer.people() == []
    play_speech(device, 1, 1, 5.1)
    driver.wait_for_status("face samples and 1 voice sample")
    (ada,) = recognizer.people()
    assert ada.face_samples and [sample.seconds > 5 for sample in ada.voices] == [True]
    recognizer.undo()
    assert recognizer.people() == []


def test_silent_voice_enrollment_shows_an_error(device, driver):
    start_voice_enrollment(driver, device)
    device.push_samples(np.zeros(11 * device.rate))
    error_dialog = driver.wait_for_dialog("did not work")
    assert "not muted" in error_dialog.text.text()
    driver.click(error_dialog.accept_button)
    driver.wait_until(lambda: not driver.video_pane.prompt_card.isVisible())


def test_added_voice_becomes_a_cue(device, driver, enrolled_recognizer, monkeypatch, tmp_path):
    start_voice_enrollment(driver, device)
    play_speech(device, 1, 0, 10.1)
    driver.wait_for_status("Added 1 voice sample to Ada")

    monkeypatch.setattr("recognition.stream.track_state.is_speaking", lambda *_: True)
    driver.source.people = [EILEEN]
    driver.source.frame_interval_seconds = 0.001
    driver.wait_for_captions("Ada")
    play_speech(device, 1, 5, 3)
    driver.wait_until(
        lambda: "the voice is a cue" in driver.video_pane.microphone_badge.text.text()
    )
    driver.pause()
    driver.trigger_action("Save the last minute", tmp_path / "minute")
    driver.wait_for_status("Wrote minute")
    (face,) = Recording(tmp_path / "minute.minuteface-recording")[-1].faces
    assert face.named_candidate.contributions["voice"] > 1
    assert list(face.voice_scores) == [enrolled_recognizer.people()[0].id]


def test_dropped_audio_of_known_speaker_offers_a_merge(launch_window, recognizer, tmp_path):
    recognizer.enroll("Bo", make_voice(1, 0, 8))
    driver = launch_window(ScriptedSource([EILEEN]))
    drop_files(driver.window, write_voice(tmp_path / "again.wav", 1, 1, 8))
    driver.submit_name("Who is this?", "Bob")
    merge_dialog = driver.wait_for_dialog("Already enrolled?")
    assert "Bob sounds like Bo" in merge_dialog.text.text()
    driver.click(merge_dialog.accept_button)
    driver.wait_for_status("Added 1 voice sample to Bo.")
    driver.trigger_action("People…")
    dialog = driver.controller.people.dialog
    assert dialog.summary.text() == "no face yet · 0 encounters · 2 voice samples"
    assert "s of speech" in dialog.voice_list.item(1).text()
    assert not driver.controller.verification.action.isEnabled()
    driver.wait_for_captions("unknown")
