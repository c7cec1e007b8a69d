"""The Live layout with several people: enrollment, suggestions, help and window sizes."""

import json
from datetime import datetime

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence

from app.sources.file_sources import FileSource
from app.window.controllers.layouts import LAYOUTS
from recognition import CUE_NAMES
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource
from tests.synthetic import make_synthetic_photo, write_network
from widgets.common.buttons import Button


def list_primary_buttons(driver):
    buttons = (
        button
        for button in driver.window.findChildren(Button)
        if button.isVisible() and button.isEnabled()
    )
    return [button.text() for button in buttons if button.is_primary]


def test_three_people_enroll_beside_bystander_and_persist_across_restart(
    launch_window, recognizer, synthetic_dataset, tmp_path
):
    def make_visitor(number, take=0):
        return make_synthetic_photo(number, take), 170, 1.3, 0

    recognizer.use_engine(str(write_network(tmp_path / "tiny.onnx")), synthetic_dataset)
    bystander = (make_synthetic_photo(104, 0), 480, 1.1, 0)
    seed_by_name = {"Cy": 100, "ann": 101, "Bo": 102}
    driver = launch_window(ScriptedSource([bystander]))
    driver.source.frame_interval_seconds = 0.5
    driver.wait_for_captions("unknown")  # the bystander is selected before anyone else arrives
    for name, number in seed_by_name.items():
        driver.source.people = [make_visitor(number), bystander]
        driver.wait_for_captions("unknown", "unknown")
        driver.start_enrollment(name)
        assert driver.wait_for_greeting().name == name
        driver.wait_for_captions(name, "unknown")
        driver.wait_until(lambda name=name: driver.controller.sidebar.identity_card.text == name)

    driver.source.people = [make_visitor(103), bystander]
    driver.wait_for_captions("unknown", "unknown")
    driver.select_face(0)
    assert (
        list_primary_buttons(driver) == ["Enroll"]
        and " s" not in driver.controller.sidebar.identity_card.detail
    )
    menu = driver.video_pane.correction_bar.menu
    menu.aboutToShow.emit()
    assert [action.text() for action in menu.actions()] == ["That's ann", "That's Bo", "That's Cy"]
    assert not any(action.icon().isNull() for action in menu.actions())
    driver.window.close()

    driver = launch_window(ScriptedSource([]))
    for name, number in seed_by_name.items():
        driver.source.people = [make_visitor(number, take=5), bystander]
        driver.wait_for_captions(name, "unknown")
    driver.trigger_action("People…")
    dialog = driver.controller.people.dialog
    assert [dialog.person_list.item(row).text() for row in range(3)] == ["ann", "Bo", "Cy"]
    assert f"{datetime.now():%b %Y}" in dialog.sample_list.item(0).text()


def test_clicking_another_face_restarts_the_guide(launch_window, recognizer):
    driver = launch_window(ScriptedSource([EILEEN, GRACE]))
    driver.source.frame_interval_seconds = 0.1
    overlay = driver.video_pane.video.enrollment_overlay
    driver.start_enrollment("Ada")
    driver.wait_until(lambda: len(overlay.thumbnails) > 1)
    faces = sorted(driver.video_pane.video.faces, key=lambda face: face.box)
    other_index = [face.track for face in faces].index(overlay.track) ^ 1
    driver.select_face(other_index)
    driver.source.frame_interval_seconds = 0.5
    assert driver.wait_for_greeting().track == faces[other_index].track
    assert {face.track for face in overlay.thumbnails} == {faces[other_index].track}
    driver.wait_for_captions(*(("Ada", "unknown"), ("unknown", "Ada"))[other_index])


def test_guide_prefers_unknown_face_over_larger_enrolled_one(launch_window, enrolled_recognizer):
    driver = launch_window(ScriptedSource([("eileen", 170, 1.4, 0), ("grace", 490, 0.9, 0)]))
    driver.wait_for_captions("Ada", "unknown")
    assert driver.video_pane.video.faces[0].name == "Ada"  # the larger
    driver.start_enrollment("Bo")
    driver.wait_for_captions("Ada", "Bo")


@pytest.mark.parametrize("mirrored", [False, True])
def test_arrow_direction_follows_mirroring(launch_window, mirrored):
    driver = launch_window(ScriptedSource([("eileen", 320, 1.2, 0)]))
    video = driver.video_pane.video
    driver.source.frame_interval_seconds = 0.05
    video.mirrored = mirrored
    driver.start_enrollment("Ada")
    driver.wait_until(
        lambda: driver.video_pane.prompt_card.text.text() == "Turn a little to your left"
    )
    video.repaint()
    assert video.enrollment_overlay.arrow.angle() == pytest.approx(180 * mirrored, abs=1)


def test_panels_show_placeholder_during_enrollment(driver):
    driver.trigger_action("Inspect")
    driver.show_panel("Posterior")
    driver.source.frame_interval_seconds = 0.01
    driver.start_enrollment("Bo")
    panels = driver.controller.layouts.dock_manager.panels
    driver.wait_until(lambda: panels["Why"].placeholder_label.text() == "Enrolling Bo…")
    assert (
        panels["Posterior"].placeholder_label.isVisible() and driver.video_pane.video.captions == []
    )
    driver.pause()  # cancels the guide
    driver.wait_until(lambda: "Visitor 1" in driver.video_pane.video.captions)
    driver.show_panel("Posterior")


def test_suggested_name_is_primary_only_when_likelier_than_not(launch_window, enrolled_recognizer):
    # With every cue muted, the posterior is the prior of 1/3.
    enrolled_recognizer.configure(weights=dict.fromkeys(CUE_NAMES, 0.0))
    driver = launch_window(ScriptedSource([EILEEN]))
    driver.wait_until(lambda: driver.video_pane.correction_bar.confirm_button.text() == "I'm Ada")
    assert list_primary_buttons(driver) == ["Enroll"]
    enrolled_recognizer.configure(weights={"face": 0.15}, threshold=1.0)
    driver.wait_until(lambda: list_primary_buttons(driver) == ["I'm Ada"])
    confirm = driver.video_pane.correction_bar.confirm_button
    assert confirm.shortcut() == QKeySequence("Alt+Y") and not confirm.icon().isNull()
    driver.click(confirm)
    driver.wait_for_status("Stored this look of Ada")
    assert len(enrolled_recognizer.people()[0].encounters) == 2


def test_person_named_in_frame_is_not_suggested_for_another_face(
    launch_window, enrolled_recognizer
):
    driver = launch_window(ScriptedSource([EILEEN, ("eileen", 490, 1.1, 0)]))
    driver.wait_until(
        lambda: (
            sorted(face.status for face in driver.video_pane.video.faces) == ["known", "unknown"]
        )
    )
    faces = sorted(driver.video_pane.video.faces, key=lambda face: face.box)
    driver.select_face([face.status for face in faces].index("unknown"))
    assert list_primary_buttons(driver) == ["Enroll"]


def test_person_is_identified_on_another_day_after_restart(launch_window, research_data):
    days = research_data / "webcam" / "live" / "0004"
    first = launch_window(FileSource(days / "day1"))
    first.start_enrollment("Ann")
    first.wait_for_greeting()
    first.window.close()
    launch_window(FileSource(days / "day3")).wait_for_captions("Ann")


def test_status_chips_stay_visible_in_full_screen(driver, enrolled_recognizer):
    chips = driver.controller.status_bar.chips
    assert chips.accessibleDescription() == ""
    enrolled_recognizer.configure(threshold=0.8, weights={"age": 0.7}, online_graph=False)
    driver.trigger_action("Full screen")
    expected_text = "Weights: age 0.7, Threshold: 0.8, Online graph: off"
    driver.wait_until(lambda: chips.accessibleDescription() == expected_text)
    assert (
        driver.window.isFullScreen()
        and chips.isVisible()
        and driver.controller.engine.button.isVisible()
    )
    driver.trigger_action("Guest mode")
    driver.wait_until(lambda: chips.accessibleDescription() == "Guest mode: nobody is saved")


def test_help_shows_guide_shortcuts_and_terms(launch_window):
    driver = launch_window(ScriptedSource([]))
    pages = {"User guide": "Correct a mistake", "Keyboard": "Alt+Y", "About": "non-commercial"}
    for item, expected_text in pages.items():
        driver.trigger_action(item)
        assert expected_text in driver.controller.help.dialog.page.toPlainText()


def test_layout_key_of_first_release_still_opens(
    launch_window, enrolled_recognizer, data_directory
):
    (data_directory / "window.json").write_text(json.dumps({"layout": "demo"}))
    assert launch_window(ScriptedSource([EILEEN])).find_action("Live").isChecked()


def test_invalid_stored_layout_and_theme_fall_back_to_defaults(launch_window, data_directory):
    data_directory.mkdir()
    (data_directory / "window.json").write_text(
        json.dumps({"layout": "removed", "theme": ["dark"]})
    )
    driver = launch_window(ScriptedSource([]))
    assert driver.find_action("Live").isChecked()
    assert driver.find_action("System").isChecked()


def test_enrollment_works_with_keyboard_only(launch_window, qtbot):
    driver = launch_window(ScriptedSource([EILEEN]))
    driver.wait_until(driver.controller.enroll_button.isEnabled)
    qtbot.keyClick(driver.controller.enroll_button, Qt.Key.Key_Space)
    dialog = driver.wait_for_dialog("Enroll")
    qtbot.keyClicks(dialog.focusWidget(), "Ada")
    qtbot.keyClick(dialog.focusWidget(), Qt.Key.Key_Return)
    assert driver.wait_for_greeting().name == "Ada"


def test_panel_text_scales_with_window_size(driver):
    driver.trigger_action("Inspect")
    outcome = driver.show_panel("What if").outcome_label
    original_size = outcome.font().pointSizeF()
    driver.window.resize(1920, 1080)
    driver.wait_until(lambda: outcome.font().pointSizeF() == 1.5 * original_size)
    driver.window.resize(1280, 720)
    driver.wait_until(lambda: outcome.font().pointSizeF() == original_size)
    assert (driver.window.width(), driver.window.height()) == (1280, 720)


def test_layouts_do_not_resize_a_720p_window(driver):
    for layout in LAYOUTS:
        driver.controller.layouts.set_layout(layout)
        driver.wait_for_jobs()
        assert (driver.window.width(), driver.window.height()) == (1280, 720), layout
