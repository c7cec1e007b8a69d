import threading
import weakref

import pytest
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget

from recognition.formatting import format_percent
from recognition.inspection import RECORDING_SUFFIX
from tests.app.window.driver import EILEEN, ScriptedSource


def test_every_panel_shows_the_selected_face(paused_driver, enrolled_recognizer):
    for index, verdict in enumerate(("fits Ada well", "does not fit Ada")):
        paused_driver.select_face(index)
        face = paused_driver.latest_update.selected
        (best,) = face.candidates
        bars = [(bar.label, bar.end) for bar in paused_driver.show_panel("Posterior").bars]
        assert bars == [("Ada", best.probability), ("unknown", face.unknown)]
        why = paused_driver.show_panel("Why")
        assert verdict in why.text_label.text()
        values = [float(bar.value_text) for bar in why.waterfall.bars]
        assert values == pytest.approx([*best.contributions.values(), best.score], abs=0.051)
        assert paused_driver.show_panel("History").curves[0].getData()[1][-1] == best.probability

        views = {}
        for title in ("Network", "Graph", "Features", "What if"):
            views[title] = paused_driver.show_panel(title)
            assert not views[title].grab().isNull()
        log_odds_by_cue = {node.cue: node.log_odds for node in views["Network"].content.nodes}
        assert log_odds_by_cue["face"] == best.contributions["face"]
        graph = views["Graph"].content
        assert len(graph.positions["sample"]) == len(enrolled_recognizer.people()[0].face_samples)
        assert (graph.attribution.value > 0.5) == (index == 0)
        assert (views["Features"].content.score_map.pixel_log_odds.sum() > 0) == (index == 0)
        assert format_percent(best.probability) in views["What if"].outcome_label.text()


def test_what_if_without_cues_shows_the_prior_until_reset(paused_driver):
    what_if = paused_driver.show_panel("What if")
    posterior = paused_driver.show_panel("Posterior")
    for row in what_if.cue_rows.values():
        row.enabled_box.setChecked(False)
    paused_driver.wait_until(lambda: posterior.bars[0].value_text == "33%")
    assert paused_driver.show_panel("History").hypothetical_curves[0].getData()[1][
        -2:
    ] == pytest.approx(1 / 3)
    assert "What if: unknown (Ada 33%)" in what_if.outcome_label.text()
    paused_driver.click(what_if.reset_button)
    paused_driver.wait_until(lambda: posterior.bars[0].value_text == ">99%")


def test_what_if_is_stored_only_when_applied(paused_driver, enrolled_recognizer):
    what_if = paused_driver.show_panel("What if")
    posterior = paused_driver.show_panel("Posterior")
    what_if.cue_rows["face"].override_box.setChecked(True)
    what_if.cue_rows["face"].editor.setValue(-12)
    what_if.cue_rows["age"].slider.setValue(70)
    what_if.set_value("threshold", 0.6)
    paused_driver.wait_until(lambda: posterior.bars[0].value_text == "<1%")
    assert (enrolled_recognizer.settings.weights, enrolled_recognizer.settings.threshold) == (
        {},
        None,
    )
    paused_driver.click(what_if.apply_button)
    paused_driver.wait_until(lambda: posterior.bars[0].value_text == ">99%")
    assert (enrolled_recognizer.settings.weights, enrolled_recognizer.settings.threshold) == (
        {"age": 0.7},
        0.6,
    )
    paused_driver.trigger_action("Undo change of settings")
    paused_driver.wait_until(lambda: what_if.controls["threshold"].value == 0.95)
    assert (enrolled_recognizer.settings.weights, len(enrolled_recognizer.people())) == ({}, 1)
    paused_driver.trigger_action("Redo change of settings")
    paused_driver.wait_until(lambda: what_if.controls["threshold"].value == 0.6)


def test_reference_cycles_are_collected_on_the_gui_thread(driver):
    finalizer_threads = []

    def create_cycle(_session):
        cycle = threading.Event()
        weakref.finalize(cycle, lambda: finalizer_threads.append(threading.current_thread()))
        cycle.itself = cycle
        cycle = None
        return [[] for _ in range(100_000)]  # enough to trigger an automatic collection

    allocations = driver.run_job(create_cycle)
    driver.wait_until(lambda: allocations and finalizer_threads)
    assert finalizer_threads == [threading.main_thread()]


def test_time_bar_steps_back_one_frame(paused_driver):
    time_bar = paused_driver.controller.layouts.time_bar
    frame_count = paused_driver.position.frame_count
    paused_driver.click(time_bar.back_button)
    paused_driver.wait_until(lambda: paused_driver.position.index == frame_count - 2)
    # Frames are 0.3 s apart, and a busy machine drops some.
    steps = round(-paused_driver.position.seconds / 0.3)
    assert steps >= 1 and time_bar.position_label.text() == f"−{0.3 * steps:.2f} s"
    assert "frames/s" in time_bar.timings_label.text()
    assert paused_driver.latest_update.correctable.crop.image.size


def test_saved_recording_reopens_with_its_results(paused_driver, tmp_path):
    time_bar = paused_driver.controller.layouts.time_bar
    frame_count = paused_driver.position.frame_count
    expected_candidates = paused_driver.latest_update.selected.candidates
    paused_driver.trigger_action("Save the last minute", tmp_path / "minute")
    paused_driver.wait_for_status("Wrote minute")

    paused_driver.source.people = []
    paused_driver.trigger_action("Pause")
    paused_driver.wait_for_captions()
    paused_driver.trigger_action("Open a recording", tmp_path / f"minute{RECORDING_SUFFIX}")
    paused_driver.wait_until(
        lambda: paused_driver.position.recording_name and paused_driver.position.index > 1
    )
    paused_driver.pause()
    time_bar.slider.setValue(0)
    paused_driver.wait_until(lambda: paused_driver.position.index == frame_count - 1)
    assert paused_driver.latest_update.faces[0].candidates == expected_candidates


def test_opening_a_csv_as_recording_shows_an_error(paused_driver, tmp_path):
    paused_driver.trigger_action("Export the history", tmp_path / "history.csv")
    paused_driver.wait_for_status("Wrote history.csv")
    paused_driver.trigger_action("Open a recording", tmp_path / "history.csv")
    assert "damaged or is no recording" in paused_driver.wait_for_dialog("did not work").text.text()


def test_posterior_panels_are_refreshed_together(driver):
    driver.trigger_action("Inspect")
    driver.show_panel("Network")
    batches = []
    driver.controller.worker.panels_ready.connect(
        lambda update: batches.append(set(update.contents))
    )
    driver.wait_until(lambda: sum("Why" in batch for batch in batches) >= 4)
    posterior_panels = {"Posterior", "Why", "Network"}
    assert all(batch >= posterior_panels for batch in batches if batch & posterior_panels)


def test_hidden_panels_are_not_computed(driver):
    def get_requested_panels():
        return set(driver.run_job(lambda session: session._panel_requests))

    assert get_requested_panels() == {"Posterior", "History"}
    driver.trigger_action("Inspect")
    driver.show_panel("Graph")
    driver.controller.layouts.dock_manager.docks["Why"].close()
    driver.wait_until(lambda: "Why" not in driver.controller.layouts.visible_panels)
    assert get_requested_panels() == {"Posterior", "History", "Graph"}
    assert driver.controller.layouts.dock_manager.panels["Features"].view.content is None


def test_layout_docks_and_theme_are_restored(launch_window):
    first = launch_window(ScriptedSource([]))
    first.trigger_action("Inspect")
    first.trigger_action("Dark")
    first.controller.layouts.dock_manager.docks["Why"].close()
    first.window.close()
    second = launch_window(ScriptedSource([]))
    assert QApplication.palette().window().color().lightness() < 60
    for layout, expected in (("Live", False), ("Inspect", True)):
        second.trigger_action(layout)
        docks = second.controller.layouts.dock_manager.docks
        assert (docks["Why"].isVisible(), docks["History"].isVisible()) == (False, expected)
    second.trigger_action("Light")
    plot = second.controller.layouts.dock_manager.panels["History"].view.view
    second.wait_until(lambda: plot.backgroundBrush().color().lightness() > 200)


def test_layouts_fit_small_screen_with_longest_name(launch_window, enrolled_recognizer):
    enrolled_recognizer.rename("Ada", "W" * 200)
    driver = launch_window(ScriptedSource([EILEEN]))
    driver.wait_for_captions("WWW")
    for layout in ("Live", "How it works", "Inspect"):
        driver.trigger_action(layout)
        driver.wait_for_jobs()
        minimum_size = driver.window.minimumSizeHint()
        assert (minimum_size.width() <= 1280, minimum_size.height() <= 680) == (True, True)


def test_every_focusable_control_has_an_accessible_name(driver):
    driver.trigger_action("Inspect")
    driver.wait_for_jobs()
    unnamed_widgets = [
        widget
        for widget in driver.window.findChildren(QWidget)
        if widget.focusPolicy().value & 1
        and widget.isVisible()
        and not (widget.accessibleName() or (isinstance(widget, QAbstractButton) and widget.text()))
        and not (widget.inherits("QTabBar") or widget.focusProxy())
    ]
    assert unnamed_widgets == []


def test_pipeline_layout_yields_to_guided_enrollment(driver):
    layouts = driver.controller.layouts
    driver.trigger_action("How it works")
    panel = layouts.visible_panels["How it works"]
    driver.wait_until(
        lambda: not isinstance(panel.content, str) and layouts.pipeline_view.camera.faces
    )
    assert (
        [face.name for face in layouts.pipeline_view.camera.faces]
        == [panel.content.label]
        == ["Ada"]
    )
    assert not driver.video_pane.isVisible()
    driver.controller.enrollment.enroll_with_guide("Ada", {})
    driver.wait_until(driver.video_pane.isVisible)
    driver.click(driver.video_pane.cancel_button)
    driver.wait_until(layouts.pipeline_view.isVisible)
