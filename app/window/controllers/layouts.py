"""The View menu's layouts and themes, and the routing of content to the visible panels."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QGuiApplication, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import FrameUpdate, PanelId, PanelRequest, PanelUpdate
from app.live.session import Session
from app.live.worker import RecognitionWorker
from app.window.frame import MainWindow
from app.window.menus import add_action, add_choices
from recognition.inspection import compute_history, create_pipeline_snapshot, list_posterior
from widgets.common.controls import create_column, create_row
from widgets.common.panel import Panel
from widgets.common.zoom import zoom_text
from widgets.live.result_sidebar import ResultSidebar
from widgets.live.video_pane import VideoPane
from widgets.panels.pipeline import PipelineView
from widgets.panels.time_bar import TimeBar
from widgets.theme import PersonColors, Theme, apply_theme

if TYPE_CHECKING:
    from app.window.docks import DockManager


class LayoutId(StrEnum):
    """The values are stored in `window.json`."""

    LIVE = "demo"
    PIPELINE = "chain"
    INSPECT = "inspect"


class LayoutSpec(NamedTuple):
    """How a layout appears in the View menu, and how much room it gives the video."""

    title: str
    icon: str
    video_percent: int  # of the central widget's width; at 0, only prompts and faults show it


LAYOUTS = {
    LayoutId.LIVE: LayoutSpec("&Live", "scan-face", video_percent=68),
    LayoutId.PIPELINE: LayoutSpec("How it &works", "workflow", video_percent=0),
    LayoutId.INSPECT: LayoutSpec("&Inspect", "chart-no-axes-combined", video_percent=100),
}
_UNDOCKED_PANEL_REQUESTS = {
    PanelId.POSTERIOR: PanelRequest(list_posterior),
    PanelId.HISTORY: PanelRequest(compute_history, refresh_group=1),
    PanelId.PIPELINE: PanelRequest(create_pipeline_snapshot),
}


class LayoutController(QObject):
    """Shows one of `LAYOUTS`, and requests content for its visible panels."""

    layout_changed = Signal()  # before the new layout's content is requested

    def __init__(
        self,
        *,
        window: MainWindow,
        menu: QMenu,
        worker: RecognitionWorker,
        video_pane: VideoPane,
        sidebar: ResultSidebar,
        colors: PersonColors,
    ) -> None:
        super().__init__(window)
        self._window = window
        self._worker = worker
        self._video_pane = video_pane
        self._sidebar = sidebar
        self._colors = colors
        self._layout_id = LayoutId.LIVE
        self._is_video_required = False
        self._enrolling_name = ""
        self.time_bar = TimeBar()
        self.pipeline_view = PipelineView(colors)
        self.pipeline_view.camera.track_selected.connect(video_pane.video.track_selected)
        self._pipeline_panel = Panel(self.pipeline_view)
        self._side_widgets: dict[LayoutId, QWidget] = {
            LayoutId.LIVE: sidebar,
            LayoutId.PIPELINE: self._pipeline_panel,
        }
        video_column = create_column(video_pane, self.time_bar, grow=video_pane)
        self._central_row = create_row(video_column, *self._side_widgets.values())
        self._central_row.setSpacing(10)
        self._central_row.setContentsMargins(10, 4, 10, 0)
        self._central_widget = QWidget()
        self._central_widget.setLayout(self._central_row)
        window.setCentralWidget(self._central_widget)
        self._distribute_width()
        self._central_widget.show()  # before the docks, whose sizes depend on it

        zoom_text(self.time_bar, window.zoom.factor)
        window.zoom.changed.connect(partial(zoom_text, self.time_bar))
        window.zoom.changed.connect(self._request_panel_contents)  # plots set their fonts then
        self._add_menu_actions(menu)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_stored_theme)
        worker.frame_ready.connect(self._on_frame_ready)
        worker.panels_ready.connect(self._on_panels_ready)

    @cached_property
    def dock_manager(self) -> DockManager:
        """The docks of Inspect. They are created on first use, which shortens launch by a fifth."""
        from app.window.docks import DockManager

        dock_manager = DockManager(self._window, self._colors)
        dock_manager.visible_panels_changed.connect(self._request_panel_contents)
        for dock in dock_manager.docks.values():
            self._panel_menu.addAction(dock.toggleViewAction())
        self._panel_menu.addSeparator()
        add_action(self._panel_menu, "&Reset the arrangement", dock_manager.reset_arrangement)
        return dock_manager

    @property
    def layout_id(self) -> LayoutId:
        """The current layout."""
        return self._layout_id

    @property
    def visible_panels(self) -> dict[PanelId, Panel]:
        """The panels of the current layout that are open and not behind a tab."""
        match self._layout_id:
            case LayoutId.LIVE:
                return {
                    PanelId.POSTERIOR: self._sidebar.posterior,
                    PanelId.HISTORY: self._sidebar.history,
                }
            case LayoutId.PIPELINE:
                return {PanelId.PIPELINE: self._pipeline_panel}
            case LayoutId.INSPECT:
                return {
                    panel_id: panel
                    for panel_id, panel in self.dock_manager.panels.items()
                    if panel_id in self.dock_manager.visible_panel_ids
                }

    def set_layout(self, layout_id: LayoutId) -> None:
        """Show the layout `layout_id`, and store it in the preferences."""
        was_inspect = self._layout_id == LayoutId.INSPECT
        self._layout_id = layout_id
        is_inspect = layout_id == LayoutId.INSPECT
        self.actions[layout_id].setChecked(True)
        if focused_widget := self._window.focusWidget():
            focused_widget.clearFocus()  # hiding it would pass the focus on as the Tab key does
        if was_inspect and not is_inspect:
            self.dock_manager.hide()
        self._distribute_width()
        self.time_bar.setVisible(is_inspect)
        self._panel_menu.setEnabled(is_inspect)
        if is_inspect:
            self.dock_manager.show()
        self._central_widget.setFocus()
        if layout_id != self._window.preferences.get_enum("layout", LayoutId.LIVE):
            self._window.preferences.set(layout=layout_id)
        self.layout_changed.emit()
        self._request_panel_contents()

    def set_enrolling_name(self, name: str) -> None:
        """While `name` is not empty, panels show a placeholder instead of "unknown"."""
        self._enrolling_name = name

    def _add_menu_actions(self, menu: QMenu) -> None:
        layout_titles = {layout_id: spec.title for layout_id, spec in LAYOUTS.items()}
        self.actions = add_choices(menu, layout_titles, self.set_layout)
        for number, action in enumerate(self.actions.values(), 1):
            action.setShortcut(f"Ctrl+{number}")
        self.full_screen_action = add_action(menu, "&Full screen", self._toggle_full_screen)
        shortcuts = QKeySequence.keyBindings(QKeySequence.StandardKey.FullScreen)
        self.full_screen_action.setShortcuts(list(dict.fromkeys([*shortcuts, QKeySequence("F11")])))
        menu.addSeparator()
        self._panel_menu = menu.addMenu("P&anels")
        theme_titles = {theme: f"&{theme.capitalize()}" for theme in Theme}
        theme_actions = add_choices(menu.addMenu("&Theme"), theme_titles, self._set_theme)
        theme_actions[self._window.preferences.get_enum("theme", Theme.SYSTEM)].setChecked(True)
        menu.addSeparator()

    def _distribute_width(self) -> None:
        video_percent = LAYOUTS[self._layout_id].video_percent
        if video_percent == 0 and self._is_video_required:
            video_percent = 100
        self._video_pane.setVisible(video_percent > 0)
        self._central_widget.setFocusProxy(
            self._video_pane.video if video_percent else self.pipeline_view
        )
        self._central_row.setStretch(0, video_percent)
        for index, (layout_id, widget) in enumerate(self._side_widgets.items(), 1):
            widget.setVisible(layout_id == self._layout_id and video_percent < 100)
            self._central_row.setStretch(index, 100 - video_percent)

    def _request_panel_contents(self) -> None:
        is_inspect = self._layout_id == LayoutId.INSPECT
        all_requests = self.dock_manager.requests if is_inspect else _UNDOCKED_PANEL_REQUESTS
        requests = {panel_id: all_requests[panel_id] for panel_id in self.visible_panels}
        self._worker.call_session(Session.set_panel_requests, requests)

    def _on_frame_ready(self, update: FrameUpdate) -> None:
        video = self._video_pane.video
        is_video_required = bool(update.prompt or update.fault or video.enrollment_overlay.is_open)
        if is_video_required != self._is_video_required:
            self._is_video_required = is_video_required
            self._distribute_width()
            if self._enrolling_name:
                self._show_contents(dict.fromkeys(self.visible_panels, ""))
        if self.pipeline_view.isVisible():
            self.pipeline_view.mirrored = video.mirrored
            self.pipeline_view.show_frame(update.image, update.faces, update.selected)
        if self._layout_id == LayoutId.INSPECT and (position := update.position):
            self.time_bar.show_position(
                position.index,
                position.frame_count,
                position.seconds,
                position.timings,
                position.frame_label,
            )

    def _on_panels_ready(self, update: PanelUpdate) -> None:
        self._show_contents(update.contents)

    def _show_contents(self, contents: Mapping[PanelId, object]) -> None:
        name = self._enrolling_name
        for panel_id, panel in self.visible_panels.items():
            if panel_id in contents:
                panel.show_content(f"Enrolling {name}…" if name else contents[panel_id])

    def _toggle_full_screen(self) -> None:
        self._window.setWindowState(self._window.windowState() ^ Qt.WindowState.WindowFullScreen)

    def _set_theme(self, theme: Theme) -> None:
        self._window.preferences.set(theme=theme)
        apply_theme(theme)

    def _apply_stored_theme(self) -> None:
        apply_theme(self._window.preferences.get_enum("theme", Theme.SYSTEM))
