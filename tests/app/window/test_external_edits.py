"""A paused window follows the edits that other programs make."""

from PySide6.QtWidgets import QFileDialog

from recognition.inspection import RECORDING_SUFFIX, Recording


def test_paused_window_shows_rename_by_another_program(driver, enrolled_recognizer):
    driver.pause()
    enrolled_recognizer.rename("Ada", "Bo")
    driver.wait_for_captions("Bo", "unknown")


def test_paused_window_saves_no_deleted_name(driver, enrolled_recognizer, tmp_path):
    driver.pause()
    enrolled_recognizer.delete("Ada")
    driver.trigger_action("Save the last minute", tmp_path / "take")
    driver.wait_for_status("Wrote take")
    records = Recording(tmp_path / f"take{RECORDING_SUFFIX}")
    assert {face.candidates for record in records for face in record.faces} == {()}


def test_deletion_during_save_dialog_writes_nothing(
    driver, enrolled_recognizer, tmp_path, monkeypatch
):
    path = tmp_path / f"take{RECORDING_SUFFIX}"

    def delete_and_choose_path(*_):
        enrolled_recognizer.delete("Ada")
        return str(path), ""

    driver.pause()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", delete_and_choose_path)
    driver.find_action("Save the last minute").trigger()
    driver.wait_for_dialog("That did not work")
    assert not path.exists()
