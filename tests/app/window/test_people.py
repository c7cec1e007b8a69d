import pytest

from tests.faces import render_scene
from tests.voices import make_voice
from widgets.dialogs.person_form import PersonForm


@pytest.fixture
def dialog(driver, enrolled_recognizer):
    enrolled_recognizer.enroll("Bo", render_scene(("grace", 320)))
    driver.wait_for_captions("Ada", "Bo")
    driver.trigger_action("People…")
    return driver.controller.people.dialog


def test_face_sample_can_be_removed(driver, dialog, enrolled_recognizer):
    ada = enrolled_recognizer.people()[0]
    driver.wait_until(lambda: not dialog.sample_list.item(0).icon().isNull())
    assert dialog.summary.text() == "2 face samples · 1 encounter"
    assert list(dialog.poses.getData()[0]) == [sample.yaw for sample in ada.samples]
    dialog.sample_list.setCurrentRow(0)
    driver.click(dialog.remove_sample_button)
    driver.wait_until(lambda: dialog.sample_list.count() == 1)
    assert enrolled_recognizer.people()[0].samples == ada.samples[1:]


def test_name_and_details_can_be_edited(driver, dialog):
    driver.click(dialog.edit_button)
    driver.wait_for_dialog("Name and details").findChild(PersonForm).gender_field.setCurrentText(
        "female"
    )
    driver.submit_name("Name and details", "李")
    driver.wait_for_captions("李", "Bo")
    assert dialog.summary.text() == "female · 2 face samples · 1 encounter"


def test_renaming_to_an_existing_name_shows_an_error(driver, dialog):
    driver.click(dialog.edit_button)
    driver.submit_name("Name and details", "Bo")
    assert "Bo" in driver.wait_for_dialog("did not work").text.text()


def test_voice_sample_can_be_removed(driver, dialog, enrolled_recognizer):
    enrolled_recognizer.enroll("Ada", [make_voice(1, take) for take in range(2)])
    driver.wait_until(lambda: dialog.voice_list.count() == 2)
    older_voice, _ = enrolled_recognizer.people()[0].voices
    dialog.voice_list.setCurrentRow(0)
    driver.click(dialog.remove_voice_button)
    driver.wait_until(lambda: dialog.voice_list.count() == 1)
    assert enrolled_recognizer.people()[0].voices == (older_voice,)


def test_merging_different_people_needs_confirmation(driver, dialog, enrolled_recognizer):
    driver.click(dialog.merge_button)
    driver.click(driver.wait_for_dialog("Merge").accept_button)
    warning = driver.wait_for_dialog("seem to be two people")
    assert len(enrolled_recognizer.people()) == 2
    driver.click(warning.accept_button)
    driver.wait_for_status("Merged Ada into Bo")
    assert [(person.name, len(person.face_samples)) for person in enrolled_recognizer.people()] == [
        ("Bo", 3)
    ]


def test_deleting_a_visible_person_leaves_no_stale_results(driver, dialog, enrolled_recognizer):
    bo = enrolled_recognizer.people()[1].id
    color = driver.controller.gallery.avatars.colors(bo)
    later_faces = []
    driver.click(dialog.delete_button)
    driver.controller.worker.gallery_changed.connect(
        lambda _: driver.controller.worker.frame_ready.connect(
            lambda update: later_faces.extend(update.faces)
        )
    )
    driver.click(driver.wait_for_dialog("Delete this person?").accept_button)
    driver.wait_for_captions("unknown", "Bo")
    timeline_faces = driver.run_job(
        lambda session: [
            face for record in session.get_footage()[0].records for face in record.faces
        ]
    )
    assert {
        candidate.name for face in (*later_faces, *timeline_faces) for candidate in face.candidates
    } == {"Bo"}
    assert driver.controller.gallery.avatars.colors(bo) == color


def test_import_prompts_before_replacing_settings(driver, enrolled_recognizer, tmp_path):
    enrolled_recognizer.configure(threshold=0.9)
    enrolled_recognizer.export_people(tmp_path / "people.zip")
    enrolled_recognizer.configure(threshold=0.99)
    driver.trigger_action("Import people", tmp_path / "people.zip")
    confirmation = driver.wait_for_dialog("Restore the settings too?")
    assert enrolled_recognizer.settings.threshold == 0.99
    driver.click(confirmation.accept_button)
    assert "restored: threshold" in driver.wait_for_dialog("The export's settings").text.text()
    assert enrolled_recognizer.settings.threshold == 0.9


def test_export_restores_gallery_after_delete_everything(driver, tmp_path):
    driver.trigger_action("Export people", tmp_path / "people.zip")
    driver.wait_for_status("Wrote people.zip")
    driver.trigger_action("Delete everything")
    driver.click(driver.wait_for_dialog("Delete everything?").accept_button)
    assert "cannot reach exports" in driver.wait_for_dialog("Everyone is deleted").text.text()
    driver.click(driver.wait_for_dialog("Everyone is deleted").accept_button)
    driver.wait_for_captions("unknown", "unknown")
    driver.trigger_action("Import people", tmp_path / "people.zip")
    driver.wait_for_captions("Ada", "unknown")
