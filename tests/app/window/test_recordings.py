"""Analyzing recordings: ground truth, What if, re-identification and figure export."""

import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from recognition.inspection import RECORDING_SUFFIX
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource
from tests.app.window.test_figure_export import export_svg
from tests.faces import render_scene
from widgets.figure_export import HYPOTHETICAL_NOTICE


def select_item(combo_box, text):
    combo_box.setCurrentText(text)
    combo_box.activated.emit(combo_box.currentIndex())


@pytest.fixture
def recording_driver(launch_window, enrolled_recognizer, tmp_path):
    """Paused on a recording in which Ada is identified, then missed under a low face weight."""
    driver = launch_window(ScriptedSource([EILEEN]))
    driver.trigger_action("Inspect")
    driver.wait_for_captions("Ada")
    enrolled_recognizer.configure(weights={"face": 0.1})
    driver.wait_for_captions("unknown")
    count = driver.position.frame_count
    driver.wait_until(lambda: driver.position.frame_count > count + 2)
    driver.pause()
    driver.trigger_action("Save the last minute", tmp_path / "miss")
    driver.wait_for_status(f"Wrote miss{RECORDING_SUFFIX}")
    driver.trigger_action("Open a recording", tmp_path / f"miss{RECORDING_SUFFIX}")
    driver.wait_until(lambda: driver.position.recording_name)
    driver.pause()
    return driver


def test_false_reject_is_found_fixed_with_what_if_and_exported(
    recording_driver, enrolled_recognizer, tmp_path
):
    driver = recording_driver
    original_people = enrolled_recognizer.people()
    mistakes = driver.show_panel("Mistakes")
    plot = driver.show_panel("History")
    select_item(mistakes.ground_truth_box, "Ada")
    driver.click(mistakes.next_button)
    driver.wait_for_captions("unknown")
    position = driver.position
    miss_count = position.frame_count - position.index
    driver.wait_until(
        lambda: (
            mistakes.rate_labels[0][1].text().startswith(f"{miss_count} of {position.frame_count} ")
        )
    )
    driver.wait_until(lambda: len(plot.tick_items["false reject"].getData()[0]) == 2 * miss_count)
    assert [line.label.format for line in plot.edit_markers] == ["change of settings"]
    assert (
        f"Scripted frame {position.index}"
        in driver.controller.layouts.time_bar.timings_label.text()
    )

    what_if = driver.show_panel("What if")
    what_if.cue_rows["face"].spin_box.selectAll()
    QTest.keyClicks(what_if.cue_rows["face"].spin_box, "1\r")
    driver.wait_until(
        lambda: (
            f"{miss_count} of {position.frame_count} frames changed" in what_if.outcome_label.text()
        )
    )
    assert (
        driver.show_panel("Mistakes").rate_labels[1][1].text()
        == f"0 of {position.frame_count} (0%)"
    )
    assert plot.curves[0].getData()[1][-1] < 0.95 < plot.hypothetical_curves[0].getData()[1].min()
    assert (enrolled_recognizer.people(), enrolled_recognizer.settings.weights) == (
        original_people,
        {"face": 0.1},
    )

    figure_text = " ".join(export_svg(driver, "History", tmp_path / "figure")[1])
    for expected_text in (
        HYPOTHETICAL_NOTICE,
        "Ada",
        f"{miss_count} frames changed",
        "posterior",
        "time before",
    ):
        assert expected_text in figure_text.replace("\xa0", " ")
    assert f"{miss_count} of {position.frame_count} " in " ".join(
        export_svg(driver, "Mistakes", tmp_path / "rates")[1]
    )
    driver.show_panel("What if")
    assert "frames changed" in " ".join(export_svg(driver, "What if", tmp_path / "controls")[1])


def test_recording_switches_between_saved_and_reidentified_results(
    recording_driver, enrolled_recognizer
):
    driver = recording_driver
    time_bar = recording_driver.controller.layouts.time_bar
    enrolled_recognizer.configure(weights={})
    time_bar.slider.setValue(0)
    driver.wait_for_captions("unknown")
    graph = driver.controller.layouts.dock_manager.panels["Graph"]
    driver.controller.layouts.dock_manager.docks["Graph"].raise_()
    driver.wait_until(lambda: "Press Judge again" in graph.placeholder_label.text())
    assert time_bar.saved_button.isChecked()
    driver.click(time_bar.reidentify_button)
    driver.wait_for_captions("Ada")
    assert (
        driver.show_panel("Graph")
        and driver.show_panel("History").curves[0].getData()[1].min() > 0.95
    )
    driver.click(time_bar.saved_button)
    driver.wait_for_captions("unknown")


def test_frame_selected_in_history_can_be_corrected(recording_driver, enrolled_recognizer, qtbot):
    driver = recording_driver
    plot = recording_driver.show_panel("History")
    driver.controller.layouts.time_bar.slider.setValue(0)
    driver.wait_for_captions("unknown")
    driver.wait_for_jobs()
    start = plot.curves[0].getData()[0][0]
    click_position = plot.view.mapFromScene(plot.item.vb.mapViewToScene(QPointF(start + 0.05, 0.5)))
    qtbot.mouseClick(plot.view.viewport(), Qt.MouseButton.LeftButton, pos=click_position)
    driver.wait_until(lambda: driver.position.index == 0)
    driver.click(driver.video_pane.correction_bar.reject_button)
    driver.wait_for_status("this is not Ada")
    assert enrolled_recognizer.people()[0].samples[-1].kind == "rejected"


def test_demo_recording_keeps_the_demo_gallery(launch_window, tmp_path):
    driver = launch_window(demo=True)
    driver.wait_until(lambda: driver.latest_update.selected)
    driver.run_job(lambda session: session.recognizer.enroll("Bo", render_scene(GRACE)))
    driver.trigger_action("Save the last minute", tmp_path / "demo")
    driver.wait_for_status("Wrote")
    driver.trigger_action("Open a recording", tmp_path / f"demo{RECORDING_SUFFIX}")
    driver.wait_until(lambda: driver.position.recording_name)
    assert driver.run_job(lambda session: session.recognizer.people()[0].name) == "Bo"
    assert "Opening" not in driver.video_pane.hint.text()


def test_ground_truth_accepts_name_known_only_to_recording(recording_driver):
    driver = recording_driver
    driver.find_action("Guest mode").trigger()
    driver.wait_until(lambda: not driver.controller.gallery.names)
    mistakes = driver.show_panel("Mistakes")
    driver.wait_until(lambda: mistakes.ground_truth_box.findText("Ada") >= 0)
    select_item(mistakes.ground_truth_box, "Ada")
    driver.wait_until(mistakes.next_button.isEnabled)
