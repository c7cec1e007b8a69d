"""The docked panels of the Inspect layout.

A new panel needs a view, a function of `InspectionContext`, a `PanelId` and a `DOCKED_PANELS` row.
"""

import contextlib
import json
from collections.abc import Callable
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QDockWidget, QScrollArea, QTabBar, QTabWidget, QWidget

from app.live.messages import PanelId, PanelRequest
from app.window.frame import MainWindow, from_text, to_text
from recognition.inspection import (
    compare_scenarios,
    compute_feature_maps,
    compute_graph_layout,
    compute_history,
    create_network_snapshot,
    explain_decision,
    list_posterior,
)
from widgets.common.panel import Panel
from widgets.common.zoom import zoom_text
from widgets.panels.bayesian_network import NetworkView
from widgets.panels.contributions import ExplanationView
from widgets.panels.error_review import ErrorReviewView
from widgets.panels.feature_maps import FeaturesView
from widgets.panels.history import HistoryPlot
from widgets.panels.posterior import PosteriorView
from widgets.panels.similarity_graph import GraphView
from widgets.panels.sweep import SweepView
from widgets.panels.what_if import WhatIfView
from widgets.theme import PersonColors


class DockRegion(Enum):
    """Where a panel is docked in the default arrangement."""

    TOP = auto()
    TABS = auto()
    BOTTOM = auto()


class PanelSpec(NamedTuple):
    """The declaration of a docked panel."""

    create_view: Callable[[PersonColors], QWidget]
    request: PanelRequest
    region: DockRegion


DOCKED_PANELS = {
    PanelId.POSTERIOR: PanelSpec(PosteriorView, PanelRequest(list_posterior), DockRegion.TOP),
    PanelId.WHY: PanelSpec(ExplanationView, PanelRequest(explain_decision), DockRegion.TOP),
    PanelId.HISTORY: PanelSpec(
        HistoryPlot, PanelRequest(compute_history, refresh_group=1), DockRegion.BOTTOM
    ),
    PanelId.NETWORK: PanelSpec(NetworkView, PanelRequest(create_network_snapshot), DockRegion.TABS),
    PanelId.GRAPH: PanelSpec(
        GraphView, PanelRequest(compute_graph_layout, refresh_group=2), DockRegion.TABS
    ),
    PanelId.FEATURES: PanelSpec(
        FeaturesView, PanelRequest(compute_feature_maps, refresh_group=3), DockRegion.TABS
    ),
    PanelId.WHAT_IF: PanelSpec(WhatIfView, PanelRequest(compare_scenarios), DockRegion.TABS),
    PanelId.MISTAKES: PanelSpec(ErrorReviewView, PanelRequest(compare_scenarios), DockRegion.TABS),
    PanelId.SWEEP: PanelSpec(SweepView, PanelRequest(compare_scenarios), DockRegion.TABS),
}

_RIGHT_AREA = Qt.DockWidgetArea.RightDockWidgetArea
_BOTTOM_AREA = Qt.DockWidgetArea.BottomDockWidgetArea
_HORIZONTAL = Qt.Orientation.Horizontal
_VERTICAL = Qt.Orientation.Vertical


class _DockSize(NamedTuple):
    """The size of a dock, with its tab bar, in fractions of the window's."""

    width: float
    height: float


_DEFAULT_SIZE_BY_REGION = {
    DockRegion.TOP: _DockSize(0.35, 0.32),
    DockRegion.TABS: _DockSize(0.56, 0.56),
    DockRegion.BOTTOM: _DockSize(0.44, 0.25),
}
_DEFAULT_SIZES = {
    **{panel_id: _DEFAULT_SIZE_BY_REGION[spec.region] for panel_id, spec in DOCKED_PANELS.items()},
    PanelId.POSTERIOR: _DEFAULT_SIZE_BY_REGION[DockRegion.TOP]._replace(width=0.21),
}


class DockManager(QObject):
    """Creates a dock in `window` for each of `DOCKED_PANELS`, and persists their arrangement.

    Qt keeps sizes in pixels, and forgets them when space runs out. So they are kept here as
    fractions of the window, which only the user changes.
    """

    visible_panels_changed = Signal()

    def __init__(self, window: MainWindow, colors: PersonColors) -> None:
        super().__init__(window)
        self.visible_panel_ids: set[PanelId] = set()  # open, and not behind another tab
        self._window = window
        self._is_shown = False
        self._is_arranging = False  # the docks are moving, but not by the user's action
        self._sizes = _DEFAULT_SIZES | _parse_sizes(window.preferences.get("dock_sizes", ""))
        self._visibility_timer = QTimer(self, singleShot=True, interval=0)
        self._visibility_timer.timeout.connect(self._update_visible_panels)
        self._measurement_timer = QTimer(self, singleShot=True, interval=0)
        self._measurement_timer.timeout.connect(self._measure_sizes)
        self.panels = {
            panel_id: Panel(spec.create_view(colors)) for panel_id, spec in DOCKED_PANELS.items()
        }
        self.requests = {panel_id: spec.request for panel_id, spec in DOCKED_PANELS.items()}
        self.docks = {panel_id: self._create_dock(panel_id) for panel_id in DOCKED_PANELS}
        window.setAnimated(False)
        window.setDockNestingEnabled(True)
        window.setCorner(Qt.Corner.BottomRightCorner, _RIGHT_AREA)
        window.setTabPosition(Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        window.resized.connect(self._apply_sizes)
        window.closing.connect(self._save_arrangement)
        window.installEventFilter(self)

    def show(self) -> None:
        """Show the docks in their saved arrangement."""
        if not self._is_shown:
            self._is_shown = True
            self._arrange(self._window.preferences.get("docks", ""))

    def hide(self) -> None:
        """Save the arrangement, and hide all docks."""
        self._save_arrangement()
        self._is_shown = False
        for dock in self.docks.values():
            dock.hide()

    def reset_arrangement(self) -> None:
        """Show all docks in the default arrangement."""
        self._sizes = dict(_DEFAULT_SIZES)
        self._arrange("")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseButtonRelease:  # the end of a separator's drag
            self._schedule_measurement()
        return False

    def _save_arrangement(self) -> None:
        """Store the arrangement in the preferences, if the docks are shown."""
        if self._is_shown:
            state = to_text(self._window.saveState())
            self._window.preferences.set(docks=state, dock_sizes=json.dumps(self._sizes))

    def _arrange(self, state: str) -> None:
        """Apply the default arrangement, and then `state`, which may be empty or lack docks."""
        window = self._window
        self._is_arranging = True
        top_docks = self._get_docks_in(DockRegion.TOP)
        tabbed_docks = self._get_docks_in(DockRegion.TABS)
        for dock in self.docks.values():
            dock.setFloating(False)
            window.removeDockWidget(dock)
        window.addDockWidget(_RIGHT_AREA, top_docks[0])
        window.addDockWidget(_RIGHT_AREA, tabbed_docks[0], _VERTICAL)
        for left_dock, right_dock in pairwise(top_docks):
            window.splitDockWidget(left_dock, right_dock, _HORIZONTAL)
        for dock in tabbed_docks[1:]:
            window.tabifyDockWidget(tabbed_docks[0], dock)
        for dock in self._get_docks_in(DockRegion.BOTTOM):
            window.addDockWidget(_BOTTOM_AREA, dock)
        for dock in self.docks.values():
            dock.show()
        tabbed_docks[0].raise_()
        window.restoreState(from_text(state))
        self._apply_sizes()
        self._is_arranging = False

    def _apply_sizes(self) -> None:
        if not self._is_shown:
            return
        window = self._window
        for panel in self.panels.values():
            zoom_text(panel, window.zoom.factor)
        sizes = {
            dock: self._sizes[panel_id]
            for panel_id, dock in self.docks.items()
            if not (dock.isHidden() or dock.isFloating())
        }
        widths = [max(round(size.width * window.width()), 1) for size in sizes.values()]
        heights = [max(round(size.height * window.height()), 1) for size in sizes.values()]
        window.resizeDocks(list(sizes), widths, _HORIZONTAL)
        window.resizeDocks(list(sizes), heights, _VERTICAL)

    def _schedule_measurement(self) -> None:
        if self._is_shown and not self._is_arranging:
            self._measurement_timer.start()

    def _measure_sizes(self) -> None:
        window = self._window
        tab_bars = window.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly)
        tab_bar_height = max((bar.sizeHint().height() for bar in tab_bars), default=0)
        for dock in self.docks.values():
            if _is_in_sight(dock) and not dock.isFloating():
                siblings = window.tabifiedDockWidgets(dock)
                height = dock.height() + (tab_bar_height if siblings else 0)
                size = _DockSize(dock.width() / window.width(), height / window.height())
                for member in (dock, *siblings):
                    self._sizes[PanelId(member.objectName())] = size

    def _get_docks_in(self, region: DockRegion) -> list[QDockWidget]:
        return [
            dock
            for panel_id, dock in self.docks.items()
            if DOCKED_PANELS[panel_id].region is region
        ]

    def _create_dock(self, panel_id: PanelId) -> QDockWidget:
        dock = QDockWidget(panel_id.value, self._window)
        dock.setObjectName(panel_id.value)  # the key in the saved state
        # A dock that is too small for its panel scrolls, instead of clipping the controls.
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setFrameShape(QScrollArea.Shape.NoFrame)
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll_area.setWidget(self.panels[panel_id])
        dock.setWidget(scroll_area)
        dock.hide()
        for signal in (dock.visibilityChanged, dock.topLevelChanged):
            signal.connect(lambda _: self._visibility_timer.start())
        dock.dockLocationChanged.connect(lambda _: self._schedule_measurement())
        return dock

    def _update_visible_panels(self) -> None:
        self.visible_panel_ids = {
            panel_id for panel_id, dock in self.docks.items() if _is_in_sight(dock)
        }
        self.visible_panels_changed.emit()


def _is_in_sight(dock: QDockWidget) -> bool:
    # Qt reports a dock behind another tab as visible, but moves it outside the window.
    return dock.isVisible() and (dock.isFloating() or dock.geometry().right() >= 0)


def _parse_sizes(text: str) -> dict[PanelId, _DockSize]:
    """Return the sizes in the JSON `text`, or none if it is invalid."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        sizes = {PanelId(key): _DockSize(*size) for key, size in json.loads(text).items()}
        if all(0 < fraction <= 1 for size in sizes.values() for fraction in size):
            return sizes
    return {}
