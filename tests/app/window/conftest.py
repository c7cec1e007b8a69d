import gc
import sys

import pytest
from PySide6.QtCore import QEvent

from app.window import application
from tests.app.window.driver import EILEEN, GRACE, ScriptedSource, WindowDriver
from tests.faces import render_scene


@pytest.fixture
def launch_window(qapp, qtbot, monkeypatch, data_directory):
    """A factory of `WindowDriver`s, whose windows are closed after the test."""
    qapp.setStyle("Fusion")
    monkeypatch.setattr(gc, "freeze", lambda: None)  # it would leak this test's window
    gc.collect()
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(application._THREAD_SWITCH_SECONDS)
    drivers = []

    def create_driver(source=None, demo=False):
        drivers.append(WindowDriver(qtbot, monkeypatch, data_directory, source, demo))
        return drivers[-1]

    yield create_driver
    for driver in drivers:
        driver.window.close()
        driver.window.deleteLater()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    qapp.setFont(qapp.font())  # removes the window's zoom
    sys.setswitchinterval(switch_interval)


@pytest.fixture
def enrolled_recognizer(recognizer):
    """A second connection to the window's gallery, in which `EILEEN` is enrolled as Ada."""
    recognizer.enroll(
        "Ada", [render_scene(("eileen", 320, 1.3, 0)), render_scene(("eileen", 320, 0.8, 9))]
    )
    return recognizer


@pytest.fixture
def driver(launch_window, enrolled_recognizer):
    """The window showing Ada and an unknown face, with Ada selected."""
    driver = launch_window(ScriptedSource([EILEEN, GRACE]))
    driver.wait_for_captions("Ada", "unknown")
    driver.select_face(0)
    return driver


@pytest.fixture
def paused_driver(driver):
    """`driver` in the Inspect layout, paused with several frames on the timeline."""
    driver.wait_until(lambda: driver.position.frame_count > 6)
    driver.trigger_action("Inspect")
    driver.pause()
    return driver
