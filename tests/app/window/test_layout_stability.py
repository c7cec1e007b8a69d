"""The window keeps its size and its arrangement, and everything in it scales and fits."""

import json
import random

import pytest
from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDockWidget,
    QLabel,
    QLineEdit,
    QScrollArea,
    QSlider,
    QTabBar,
    QWidget,
)

from app.window.docks import _parse_sizes
from app.window.frame import MINIMUM_SIZE
from recognition.inspection import PipelineStage
from tests.app.window.driver import EILEEN, ScriptedSource

LAYOUT_TITLES = ("Live", "How it works", "Inspect")
SIZES = (MINIMUM_SIZE, QSize(1024, 700), QSize(1280, 720), QSize(1366, 700), QSize(1920, 1080))
CONTROL_TYPES = (QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit, QSlider, QTabBar)
MIN_SLIDER_WIDTH = 40


def wait_for_layout(driver):
    """Wait until the panels have content, and Qt has handled the resulting layout requests."""
    driver.wait_for_jobs()
    for _ in range(4):
        QApplication.processEvents()


def resize_window(driver, size):
    driver.window.resize(size)
    driver.wait_until(lambda: driver.window.size() == size)
    wait_for_layout(driver)


def is_moved_out(widget):
    return isinstance(widget, QDockWidget | QTabBar) and widget.geometry().right() < 0


def list_layout_faults(window):
    """Return a description of each visible control that is clipped or narrower than it needs."""
    faults = []
    # Qt hides a dock behind another tab, and an unused tab bar, by moving it out of the window.
    hidden_widgets = [child for child in window.children() if is_moved_out(child)]
    for control in window.findChildren(QWidget):
        is_control = isinstance(control, CONTROL_TYPES) and control.isVisible()
        if not is_control or isinstance(control.parent(), CONTROL_TYPES):
            continue
        if any(widget.isAncestorOf(control) for widget in hidden_widgets):
            continue
        name = f"{type(control).__name__} {control.accessibleName() or control.property('text')}"
        min_width = control.minimumWidth() or control.minimumSizeHint().width()
        if isinstance(control, QSlider):
            min_width = MIN_SLIDER_WIDTH
        if control.width() < max(min_width, 10) or control.height() < 10:
            faults.append(f"{name} is {control.width()}x{control.height()}")
        ancestor = control.parentWidget()
        rect = control.geometry()
        while ancestor:
            if isinstance(ancestor.parent(), QScrollArea):  # a viewport may scroll vertically
                rect = QRect(rect.x(), 0, rect.width(), 1)
            if not ancestor.rect().contains(rect):
                faults.append(
                    f"{name} is clipped by {type(ancestor).__name__}: {rect}, {ancestor.size()}"
                )
                break
            rect.translate(ancestor.pos())
            ancestor = None if ancestor.isWindow() else ancestor.parentWidget()
    return faults


def get_dock_sizes(driver):
    manager = driver.controller.layouts.dock_manager
    sizes = (manager.docks[title].size() for title in sorted(manager.visible_panel_ids))
    return [length for size in sizes for length in size.toTuple()]


def test_random_switches_keep_window_size_and_controls_intact(paused_driver):
    driver = paused_driver
    window = driver.window
    docks = driver.controller.layouts.dock_manager.docks
    expected_size = window.size()
    wait_for_layout(driver)
    initial_dock_sizes = get_dock_sizes(driver)
    steps = [*LAYOUT_TITLES * 3, *["Inspect"] * 4, *SIZES * 2, *["Full screen"] * 4]
    random.Random(7).shuffle(steps)
    is_full_screen = False
    for index, step in enumerate(steps):
        if isinstance(step, QSize):
            if not is_full_screen:
                expected_size = step
                resize_window(driver, step)
        else:
            driver.trigger_action(step)
            is_full_screen ^= step == "Full screen"
        # An X server without a window manager does not resize a full-screen window.
        sizes = [expected_size, window.screen().size()] if is_full_screen else [expected_size]
        if step == "Full screen":  # a window manager takes its time
            driver.wait_until(lambda sizes=sizes: window.size() in sizes)
        raised_docks = [dock for dock in docks.values() if window.tabifiedDockWidgets(dock)]
        for dock in raised_docks if docks["Why"].isVisible() else [None]:
            if dock:
                dock.raise_()
            wait_for_layout(driver)
            size = window.size()
            assert size in sizes, steps[:index]
            assert window.isFullScreen() == is_full_screen, steps[:index]
            if size.expandedTo(MINIMUM_SIZE) == size:  # the offscreen display is smaller
                assert list_layout_faults(window) == [], (step, size)
            if size.height() >= 700 and docks["History"].isVisible():
                assert not docks["History"].widget().verticalScrollBar().isVisible(), size
    driver.trigger_action("Inspect")
    resize_window(driver, QSize(1280, 720))
    driver.show_panel("Network")
    assert get_dock_sizes(driver) == pytest.approx(initial_dock_sizes, abs=2)


def test_dragged_arrangement_scales_and_survives_switches_and_restart(launch_window, qtbot):
    driver = launch_window(ScriptedSource([]))
    driver.trigger_action("Inspect")
    wait_for_layout(driver)
    window = driver.window
    dock = driver.controller.layouts.dock_manager.docks["Network"]
    expected_width = dock.width() - 100
    start = QPoint(dock.x() - 3, dock.geometry().center().y())
    qtbot.mousePress(window, Qt.MouseButton.LeftButton, pos=start)
    qtbot.mouseMove(window, start + QPoint(100, 0))
    driver.wait_until(lambda: dock.width() == expected_width)
    qtbot.mouseRelease(window, Qt.MouseButton.LeftButton, pos=start + QPoint(100, 0))
    wait_for_layout(driver)
    expected_sizes = get_dock_sizes(driver)
    resize_window(driver, QSize(1920, 1080))
    assert dock.width() == pytest.approx(1.5 * expected_width, abs=8)
    for size in (MINIMUM_SIZE, QSize(1280, 720)):
        driver.trigger_action("Live")
        driver.trigger_action("Inspect")
        resize_window(driver, size)
    assert get_dock_sizes(driver) == pytest.approx(expected_sizes, abs=2)
    window.close()
    driver = launch_window(ScriptedSource([]))
    wait_for_layout(driver)
    assert get_dock_sizes(driver) == pytest.approx(expected_sizes, abs=2)


@pytest.mark.parametrize("text", ["[", '{"Why": [0.5]}', '{"Why": [1e400, "x"]}'])
def test_invalid_dock_sizes_are_ignored(text):
    assert _parse_sizes(text) == {}
    assert _parse_sizes(json.dumps({"Why": [0.5, 0.25]})) == {"Why": (0.5, 0.25)}


def test_stage_number_works_wherever_the_focus_is(launch_window, qtbot):
    driver = launch_window(ScriptedSource([]))
    view = driver.controller.layouts.pipeline_view
    driver.window.activateWindow()
    driver.wait_until(driver.window.isActiveWindow)
    qtbot.keyClick(driver.window.focusWidget(), Qt.Key.Key_4)
    assert view.enlarged_stage is None
    qtbot.keyClick(driver.window.focusWidget(), Qt.Key.Key_2, Qt.KeyboardModifier.ControlModifier)
    assert view.isAncestorOf(driver.window.focusWidget())
    driver.controller.engine.button.setFocus()
    qtbot.keyClick(driver.window.focusWidget(), Qt.Key.Key_3)
    assert view.enlarged_stage is PipelineStage.FEATURES


def test_menus_and_dialogs_scale_with_the_window(driver):
    def measure_point_sizes():
        driver.trigger_action("People…")
        people_dialog = driver.controller.people.dialog
        driver.click(people_dialog.delete_button)
        question = driver.wait_for_dialog("Delete")
        widgets = (
            driver.window.menuBar(),
            driver.controller.menus.file,
            people_dialog.heading,
            question.text,
            question.accept_button,
        )
        point_sizes = [widget.font().pointSizeF() for widget in widgets]
        assert list_layout_faults(question) + list_layout_faults(people_dialog) == []
        question.reject()
        people_dialog.close()
        return point_sizes

    driver.pause()
    original_sizes = measure_point_sizes()
    resize_window(driver, QSize(1920, 1080))
    assert measure_point_sizes() == pytest.approx([1.5 * size for size in original_sizes])
    resize_window(driver, QSize(1280, 720))
    assert measure_point_sizes() == pytest.approx(original_sizes)


def test_controls_that_are_added_later_have_the_window_zoom(launch_window, enrolled_recognizer):
    driver = launch_window(ScriptedSource([EILEEN]))
    driver.trigger_action("Inspect")
    resize_window(driver, QSize(1920, 1080))
    view = driver.show_panel("Why")
    view.layout().addWidget(label := QLabel("late"))
    driver.wait_until(label.isVisible)
    assert label.font().pointSizeF() == 1.5 * QApplication.font().pointSizeF()


def test_what_if_survives_a_layout_switch_and_stays_out_of_other_layouts(paused_driver):
    driver = paused_driver
    posterior = driver.show_panel("Posterior")
    driver.show_panel("What if").cue_rows["face"].enabled_box.setChecked(False)
    driver.wait_until(lambda: posterior.bars[0].end < 0.9)
    driver.trigger_action("How it works")
    driver.wait_for_jobs()
    assert driver.controller.layouts.pipeline_view.content.posterior[0].probability > 0.99
    driver.trigger_action("Inspect")
    assert not driver.show_panel("What if").cue_rows["face"].enabled_box.isChecked()
    assert driver.show_panel("Posterior").bars[0].end < 0.9


def test_presence_check_is_in_the_menu_only(launch_window):
    driver = launch_window(ScriptedSource([]))
    assert driver.find_action("Check presence").shortcut().toString() == "Ctrl+K"
    labels = [button.text() for button in driver.window.findChildren(QAbstractButton)]
    assert "People" in labels and "Check presence" not in labels


def test_enrollment_form_leaves_the_video_uncovered(launch_window):
    driver = launch_window(ScriptedSource([EILEEN]))
    driver.click(driver.controller.enroll_button)
    sheet = driver.wait_for_dialog("Enroll")
    driver.pause()
    video = driver.video_pane.video
    for layout, size in (("Live", SIZES[0]), ("Inspect", SIZES[2]), ("Live", SIZES[-1])):
        driver.trigger_action(layout)
        resize_window(driver, size)
        assert sheet.mapToGlobal(QPoint()).x() >= video.mapToGlobal(video.rect().topRight()).x()
        assert sheet.isAncestorOf(driver.window.childAt(sheet.geometry().center())) or (
            driver.window.childAt(sheet.geometry().center()) is sheet
        )
        assert list_layout_faults(driver.window) == []


def test_sample_thumbnails_do_not_overlap_at_any_zoom(driver):
    driver.pause()
    for size in (QSize(1280, 720), QSize(1920, 1080)):
        resize_window(driver, size)
        driver.trigger_action("People…")
        sample_list = driver.controller.people.dialog.sample_list
        driver.wait_until(lambda samples=sample_list: not samples.item(1).icon().isNull())
        first, second = (sample_list.visualItemRect(sample_list.item(row)) for row in range(2))
        min_height = sample_list.iconSize().height() + 2 * sample_list.fontMetrics().height()
        assert first.height() >= min_height
        assert not first.intersects(second)
        driver.controller.people.dialog.close()
