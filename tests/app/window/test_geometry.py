import pytest
from PySide6.QtCore import QMargins, QRect, QSize

from app.window.frame import compute_default_geometry

WINDOWS_DECORATIONS = QMargins(1, 31, 1, 1)
GNOME_DECORATIONS = QMargins(0, 37, 0, 0)
WINDOWS_1080P_AT_150_PERCENT = QRect(0, 0, 1280, 672)  # less the taskbar


@pytest.mark.parametrize("decorations", [WINDOWS_DECORATIONS, GNOME_DECORATIONS])
@pytest.mark.parametrize(
    "available_rect",
    [WINDOWS_1080P_AT_150_PERCENT, QRect(0, 32, 1366, 736), QRect(1920, 0, 1281, 721)],
)
def test_default_geometry_fits_with_title_bar(available_rect, decorations):
    geometry = compute_default_geometry(available_rect)
    assert available_rect.contains(geometry.marginsAdded(decorations))


def test_default_size_is_720p_on_large_screen():
    assert compute_default_geometry(QRect(0, 0, 1920, 1032)).size() == QSize(1280, 720)


@pytest.mark.parametrize("layout", ["Live", "How it works", "Inspect"])
def test_minimum_size_fits_1080p_at_150_percent(driver, layout):
    driver.trigger_action(layout)
    driver.wait_for_jobs()
    minimum_size = driver.window.minimumSizeHint()
    geometry = compute_default_geometry(WINDOWS_1080P_AT_150_PERCENT)
    assert minimum_size.width() <= geometry.width()
    assert minimum_size.height() <= geometry.height()
