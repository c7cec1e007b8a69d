"""Starts Qt, and shows the main window before the slow imports."""

import gc
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from app.preferences import Preferences
from app.window.frame import MainWindow
from recognition import ModelPackError, ModelWarning
from recognition.media import ASSETS_DIRECTORY
from widgets.theme import Theme, apply_theme

if TYPE_CHECKING:
    from app.window.main_controller import MainController

_FIRST_PAINT_TIMEOUT_MS = 300
_SIGNAL_POLL_INTERVAL_MS = 300
# With Python's default of 5 ms, the GUI and recognition threads would wait for the GIL too long.
_THREAD_SWITCH_SECONDS = 0.001


def run_window(data_directory: Path, source: str | None, demo: bool) -> int:
    """Run the window until it closes, and return the exit status. See `MainController`."""
    application = create_application()
    window = show_main_window(Preferences(None if demo else data_directory))
    controller = create_main_controller(window, data_directory, source, demo)
    sys.excepthook = lambda _type, error, _traceback: controller.notifier.show_error(error)
    _show_model_warnings(controller)
    signal.signal(signal.SIGINT, lambda *_: window.close())
    # Python handles signals only while it executes bytecode, which it does not while paused.
    signal_timer = QTimer(window, interval=_SIGNAL_POLL_INTERVAL_MS)
    signal_timer.timeout.connect(lambda: None)
    signal_timer.start()
    return application.exec()


def _show_model_warnings(controller: MainController) -> None:
    """Show each `ModelWarning` in the window too, since its user may have no terminal."""

    def show_warning(message: Warning | str, *arguments: Any, **options: Any) -> None:
        print_warning(message, *arguments, **options)
        if isinstance(message, ModelWarning):
            controller.worker.post(controller.notifier.show_error, ModelPackError(str(message)))

    print_warning = warnings.showwarning
    warnings.showwarning = show_warning


def create_application() -> QApplication:
    """Create the process's `QApplication`, with the product's style and icon."""
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    for variable in ("QT_QPA_PLATFORM_PLUGIN_PATH", "QT_QPA_FONTDIR"):
        if "cv2" in os.environ.get(variable, ""):  # importing OpenCV points it at OpenCV's own Qt 5
            del os.environ[variable]
    application = QApplication(["minuteface"])
    application.setStyle("Fusion")  # the only style that honors custom palettes on every system
    application.setWindowIcon(QIcon(str(ASSETS_DIRECTORY / "icons" / "minuteface.svg")))
    return application


def show_main_window(preferences: Preferences) -> MainWindow:
    """Show the empty window as stored in `preferences`, and return after its first paint."""
    apply_theme(preferences.get_enum("theme", Theme.SYSTEM))
    window = MainWindow(preferences)
    event_loop = QEventLoop()
    window.painted.connect(event_loop.quit)
    QTimer.singleShot(_FIRST_PAINT_TIMEOUT_MS, event_loop, event_loop.quit)
    window.show()
    event_loop.exec()
    return window


def create_main_controller(
    window: MainWindow, data_directory: Path, source: str | None, demo: bool
) -> MainController:
    """Import the recognition libraries, and populate `window`. See `MainController`."""
    gc.disable()  # imports create almost no garbage, and `MainController` takes over collection
    from app.window.main_controller import MainController

    gc.freeze()
    return MainController(window, data_directory, source, demo)
