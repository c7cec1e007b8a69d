"""File > Export a figure: a panel or the video frame, as SVG, PDF or PNG."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import PanelId
from app.live.tasks import TaskRunner
from app.window.controllers.layouts import LayoutController
from app.window.controllers.video import VideoController
from app.window.menus import add_action
from app.window.notifier import Notifier
from recognition.media import write_file
from widgets.dialogs.figure_form import FigureForm
from widgets.dialogs.files import choose_save_path
from widgets.dialogs.message import ConfirmDialog
from widgets.figure_export import FORMAT_WRITERS, Figure, render_figure
from widgets.live.video_view import VideoView
from widgets.panels.pipeline import PipelineView
from widgets.theme import PersonColors

_TITLE = "Export a figure"


class FigureExportController:
    """Exports the frame or a visible panel as it was when the action was triggered."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        tasks: TaskRunner,
        notifier: Notifier,
        colors: PersonColors,
        video: VideoController,
        layouts: LayoutController,
    ) -> None:
        self._window = window
        self._tasks = tasks
        self._notifier = notifier
        self._colors = colors
        self._video = video
        self._layouts = layouts
        self._last_suffix = ".svg"
        self._last_size = QSize(1600, 900)
        add_action(menu, "Export a &figure…", self._prompt_for_figure)

    def _capture_figures(self) -> dict[str, Figure]:
        update = self._video.latest_update
        is_mirrored = self._video.is_mirrored

        def populate_view(content: object, view: Any) -> None:
            if content is not None:
                view.show_content(content)
            if isinstance(view, VideoView | PipelineView):
                view.mirrored = is_mirrored
                view.show_frame(update.image, update.faces, update.selected)

        truth_text = update.position.truth_text if update.position else ""
        figures = []
        for panel_id, panel in self._layouts.visible_panels.items():
            notes = {"What if": panel.what_if_text, "Truth": truth_text}
            figure = Figure(
                title=panel_id.value,
                create_view=partial(_get_view_factory(panel_id, panel.view), self._colors),
                populate_view=partial(populate_view, panel.content),
                is_hypothetical=bool(panel.what_if_text),
                note=" ".join(f"{title}: {text}." for title, text in notes.items() if text),
            )
            if hasattr(panel.view, "capture_figure"):  # it replaces its controls by their values
                if create_view := panel.view.capture_figure():
                    figures.append(Figure(figure.title, create_view, lambda _: None))
            elif not isinstance(panel.content, str):
                figures.append(figure)
        if update.image is not None:
            create_view = partial(VideoView, self._colors)
            figures.append(Figure("Picture", create_view, partial(populate_view, None)))
        return {figure.title: figure for figure in figures}

    def _prompt_for_figure(self) -> None:
        # Capture first, because the video advances while the form is open.
        figures = self._capture_figures()
        if not figures:
            status = "There is nothing to export yet. Let the picture run for a moment."
            self._notifier.show_status(status)
            return
        form = FigureForm(list(figures), self._last_suffix, self._last_size)

        def export() -> None:
            self._last_suffix = form.format_field.currentData()
            self._last_size = QSize(form.width_field.value(), form.height_field.value())
            self._export_figure(figures[form.figure_field.currentText()])

        text = "The picture and the panels in sight can be exported, as they are at this moment."
        ConfirmDialog(self._window, _TITLE, text, "Export…", export, form)

    def _export_figure(self, figure: Figure) -> None:
        default_name = figure.title.lower() + self._last_suffix
        chosen_path = choose_save_path(self._window, _TITLE, default_name)
        if not chosen_path:
            return
        # A supported suffix in the typed name overrides the form, so name and content agree.
        if chosen_path.suffix.lower() in FORMAT_WRITERS:
            path = chosen_path
        else:
            path = chosen_path.with_name(chosen_path.name + self._last_suffix)

        def write() -> None:
            data = render_figure(figure, path.suffix.lower(), self._last_size)
            self._tasks.submit(
                lambda: write_file(path, data, is_image=True),
                lambda _: self._notifier.show_status(f"Wrote {path.name}."),
            )

        if path != chosen_path and path.exists():  # the file dialog checked a different name
            title = "Replace the file?"
            text = f"{path.name} exists already."
            ConfirmDialog(self._window, title, text, "Replace", write, default_to_cancel=True)
        else:
            write()


def _get_view_factory(panel_id: PanelId, view: QWidget) -> Callable[..., QWidget]:
    from app.window.docks import DOCKED_PANELS  # imports pyqtgraph

    if hasattr(view, "copy"):  # part of its state is in its controls, not in its content
        return view.copy
    return DOCKED_PANELS[panel_id].create_view if panel_id in DOCKED_PANELS else type(view)
