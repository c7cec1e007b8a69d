"""Garbage collection on the GUI thread only."""

import gc

from PySide6.QtCore import QObject, QTimer

_POLL_INTERVAL_MS = 100


class GarbageCollector(QObject):
    """Replaces automatic collection with a timer, until `stop`.

    Python collects cycles on whichever thread allocates, but Qt objects must be destroyed on the
    GUI thread. pyqtgraph has such a class too, but importing it would delay the first result.
    """

    def __init__(self) -> None:
        super().__init__()
        gc.disable()
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(_collect_due_generations)
        self._timer.start()

    def stop(self) -> None:
        """Restore automatic collection."""
        self._timer.stop()
        gc.enable()


def _collect_due_generations() -> None:
    counts = gc.get_count()
    for generation, threshold in enumerate(gc.get_threshold()):
        if counts[generation] <= threshold:
            break
        gc.collect(generation)
