"""Measuring on one's own footage and experimenting on the method, in the real window."""

import csv

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt

from app.sources.file_sources import FileSource
from recognition.inspection import RECORDING_SUFFIX, Recording
from tests.app.window.driver import EILEEN, ScriptedSource
from tests.app.window.test_figure_export import export_svg
from tests.app.window.test_recordings import select_item
from tests.faces import render_scene, save_image


def open_recording(driver, path):
    driver.trigger_action("Open a recording", path)
    driver.wait_until(lambda: driver.position and driver.position.recording_name)
    driver.pause()


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_record_label_reopen_sweep_apply_and_export(
    driver, launch_window, enrolled_recognizer, qtbot, tmp_path
):
    path = tmp_path / f"take{RECORDING_SUFFIX}"
    enrolled_recognizer.configure(weights={"face": 0.05})
    driver.wait_for_captions("unknown", "unknown")
    driver.trigger_action("Inspect")
    driver.trigger_action("Record", tmp_path / "take")
    assert driver.video_pane.recording_badge.isVisible()
    select_item(driver.show_panel("Mistakes").ground_truth_box, "Ada")
    driver.wait_for_jobs()
    frame_count = driver.position.frame_count
    driver.wait_until(lambda: driver.position.frame_count > frame_count + 4)
    driver.window.close()  # without stopping the recording

    driver = launch_window(ScriptedSource([]))
    open_recording(driver, path)
    mistakes = driver.show_panel("Mistakes")
    driver.wait_until(lambda: "Labeled: 1 of 2 tracks" in mistakes.note_label.text())
    driver.select_face(0)
    driver.click(mistakes.unlabeled_button)
    select_item(mistakes.ground_truth_box, "(a stranger)")
    driver.wait_until(lambda: "Labeled: 2 of 2 tracks" in mistakes.note_label.text())
    with Recording(path) as recording:
        assert {label.name for label in recording.ground_truth.values()} == {"Ada", None}
        frame_count = len(recording)
    driver.select_face(0)

    view = driver.show_panel("Sweep")
    view.parameter_box.setCurrentText("weight of face")
    driver.click(view.run_button)
    driver.wait_until(lambda: view.sweep)
    assert f"0.05: misses {frame_count} of {frame_count}" in view.chart.summary_label.text()
    what_if = driver.controller.inspection.what_if_view
    for plot, point in zip(view.chart.plots, (view.sweep.best, view.sweep.points[-1]), strict=True):
        position = plot.item.vb.mapViewToScene(QPointF(*plot.locate_point(point)))
        position = plot.view.mapFromScene(position)
        qtbot.mouseClick(plot.view.viewport(), Qt.MouseButton.LeftButton, pos=position)
        assert what_if.what_if.values == {"weight_face": point.value}
    driver.click(view.best_button)
    posterior = driver.controller.layouts.dock_manager.panels["Posterior"].view
    driver.wait_until(lambda: posterior.bars[0].end > 0.95)
    assert enrolled_recognizer.settings.weights == {"face": 0.05}
    driver.click(view.apply_button)
    driver.wait_until(lambda: not what_if.what_if)
    assert enrolled_recognizer.settings.weights == {"face": 1}

    text = " ".join(export_svg(driver, "Sweep", tmp_path / "sweep")[1])
    for expected in (
        "false names (%)",
        f"Best, weight of face 1: misses 0 of {frame_count}",
        "Truth: (a stranger), Ada",
        "Values tried: 0, 0.05,",
    ):
        assert expected in text


def test_what_if_changes_the_face_and_figures_carry_its_values(paused_driver, qtbot, tmp_path):
    driver = paused_driver
    select_item(driver.show_panel("Mistakes").ground_truth_box, "Ada")
    view = driver.show_panel("What if")
    assert [name for name, row in view.cue_rows.items() if not row.slider.isVisible()] == [
        "voice",
        "height",
    ]
    assert not (view.sample_list.isVisible() or view.controls["regularizer"].slider.isVisible())
    view.tabs.setCurrentIndex(3)
    panel = driver.controller.layouts.dock_manager.panels["What if"]
    center = view.canvas.image_rect.center().toPoint()
    qtbot.mouseClick(view.canvas, Qt.MouseButton.LeftButton, pos=center)
    driver.wait_until(lambda: np.ptp(panel.content.crop[84:92, 84:92]) == 0)
    view.set_value("dim", 7)
    view.set_value("threshold", 0.8)
    driver.wait_until(lambda: "✗ unclear: too dark" in view.conditions_label.text())
    driver.wait_until(lambda: "threshold" in panel.content.changes)
    driver.wait_for_jobs()  # History is refreshed after What if
    history = driver.controller.layouts.dock_manager.panels["History"]
    assert history.size() == history.parentWidget().size()  # a long legend causes no scrolling
    assert history.view.item.width() <= history.width()
    assert view.tabs.tabText(3) == "Face •"
    assert {"0.95", "0.8", "dim", "7"} <= export_svg(driver, "What if", tmp_path / "controls")[1]
    text = " ".join(export_svg(driver, "Posterior", tmp_path / "posterior")[1])
    assert "What if: threshold 0.8, dim 7, painted with 1 stroke" in text
    assert "Truth: Ada" in text


def test_applied_graph_parameter_is_stored_and_undone(paused_driver, enrolled_recognizer):
    view = paused_driver.show_panel("What if")
    view.set_value("regularizer", 100)
    view.controls["support_nodes"].check_box.setChecked(True)
    view.set_value("blur", 1)
    paused_driver.click(view.apply_button)
    paused_driver.wait_until(lambda: not view.what_if)
    assert enrolled_recognizer.settings.tuning == {"regularizer": 100, "support_nodes": 1}
    assert enrolled_recognizer.get_gallery().config.graph.use_support_nodes
    paused_driver.trigger_action("Undo change of settings")
    paused_driver.wait_until(lambda: view.controls["regularizer"].value == 1)


def test_frames_of_a_directory_are_numbered(launch_window, enrolled_recognizer, tmp_path):
    for index in range(3):
        save_image(render_scene(EILEEN), tmp_path / "frames" / f"{index}.png")
    driver = launch_window(FileSource(tmp_path / "frames"))
    driver.wait_until(lambda: driver.position and driver.position.frame_label == "2.png")
    driver.pause()
    driver.trigger_action("Export the history", tmp_path / "rows.csv")
    driver.wait_for_status("Wrote rows.csv")
    driver.trigger_action("Leave names out")
    driver.trigger_action("Save the last minute", tmp_path / "minute")
    driver.wait_for_status("Wrote minute")
    rows = read_rows(tmp_path / "rows.csv")
    frame_numbers = [int(row["frame"]) for row in rows]
    assert frame_numbers == [int(row["source"][-5]) for row in rows] and 2 in frame_numbers
    recording = Recording(tmp_path / "minute")
    assert [record.frame_number for record in recording] == frame_numbers
    assert recording[0].faces[0].name == "Person 1"


@pytest.mark.parametrize("action", ["Record", "Save a copy"])
def test_recording_in_use_is_not_replaced(driver, tmp_path, action):
    path = tmp_path / f"take{RECORDING_SUFFIX}"
    driver.trigger_action("Record", path)
    driver.wait_until(path.exists)
    if action == "Record":
        driver.trigger_action("Save the last minute", path)
    else:
        open_recording(driver, path)
        assert not driver.video_pane.recording_badge.isVisible()
        driver.trigger_action(action, path)
    assert "is in use" in driver.wait_for_dialog("did not work").text.text()
