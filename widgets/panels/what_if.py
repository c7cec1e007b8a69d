"""The What if panel: controls for hypothetical parameters, cue values, images and galleries."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import (
    QGridLayout,
    QLayout,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QTabWidget,
    QWidget,
)

from recognition import (
    Cue,
    Cues,
    Settings,
    SoftCue,
    Stage,
    Tunable,
    format_count,
    list_tunables,
)
from recognition.inspection import ScenarioComparison, Stroke, WhatIf, get_tunable_values
from widgets.common.controls import (
    STRETCH,
    create_button,
    create_check_box,
    create_column,
    create_elided_label,
    create_label,
    create_paragraph,
    create_plain_tooltip,
    create_row,
    with_accessible_name,
)
from widgets.common.images import to_qicon, to_qimage
from widgets.panels.paint_canvas import PaintCanvas
from widgets.panels.tunable_controls import (
    CueControl,
    NumberControl,
    SwitchControl,
    TunableControl,
    create_combo_box,
)
from widgets.theme import PersonColors

# In fractions of the crop. They also let a keyboard paint.
_PRESET_STROKES = {
    "Cover the eyes": Stroke(((0.33, 0.37), (0.67, 0.37)), 0.17),
    "Cover the mouth": Stroke(((0.42, 0.69), (0.58, 0.69)), 0.27),
}
_CHANGED_MARK = " •"
_ID_ROLE = Qt.ItemDataRole.UserRole


class WhatIfView(QWidget):
    """Emits the user's overrides as a `WhatIf`. It stores nothing itself."""

    changed = Signal(WhatIf)
    applied = Signal(WhatIf)

    def __init__(self, colors: PersonColors) -> None:
        super().__init__()
        self.controls: dict[str, TunableControl] = {}  # by the parameter's name
        self.cue_rows: dict[str, CueControl] = {}  # by the cue's name
        self._stored_values: dict[str, float] = {}
        self._cues: tuple[Cue, ...] = ()
        self._measured_cues = frozenset(["face"])
        self._active_engine = ""
        self._comparison: ScenarioComparison | None = None
        self.outcome_label = with_accessible_name(create_elided_label(bold=True), "Outcome")
        self.conditions_label = with_accessible_name(
            create_paragraph(secondary=True), "Conditions for a name"
        )
        self.reset_button = create_button("Reset", self.reset_controls)
        self.apply_button = create_button("Apply", lambda: self.applied.emit(self.what_if))
        self.apply_button.setToolTip(
            "Store the engine and the parameters. Changes to faces and samples are never stored"
        )
        threshold, *others = list_tunables(cues=())
        naming = [item for item in others if item.stage in (Stage.NETWORK, Stage.NAMING)]
        naming.sort(key=lambda tunable: tunable.stage is Stage.NAMING)
        self.tabs = with_accessible_name(QTabWidget(documentMode=True), "What to change")
        self._pages = {
            "Weights": self._create_weights_page(threshold),
            "Prior and naming": self._create_page(self._create_grid(naming, column_count=2)),
            "Graph": self._create_page(self._create_grid(_filter_stage(others, Stage.GRAPH))),
            "Face": self._create_face_page(_filter_stage(others, Stage.FACE)),
            "Engine and samples": self._create_gallery_page(),
        }
        for title, page in self._pages.items():
            self.tabs.addTab(page, title)
        # Fixed heights keep the sliders from moving under the pointer as the text changes.
        self.conditions_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        heading = create_row(
            self.conditions_label, self.reset_button, self.apply_button, grow=self.conditions_label
        )
        layout = create_column(self.outcome_label, heading, self.tabs, margin=8, grow=self.tabs)
        layout.setSpacing(3)
        self.setLayout(layout)

    @property
    def what_if(self) -> WhatIf:
        """The differences between the controls and the stored settings."""
        if not self._stored_values:
            return WhatIf()
        cues = Cues()
        for row in self.cue_rows.values():
            if isinstance(row.cue, SoftCue) and row.override_value is not None:
                cues = row.cue.replace_value(cues, row.override_value)
        engine = self.engine_box.currentText()
        return WhatIf(
            values={name: self.controls[name].value for name in self._list_changed_names()},
            cues=cues,
            face_score=self.cue_rows["face"].override_value,
            engine=engine if engine and engine != self._active_engine else None,
            excluded_sample_ids=frozenset(
                item.data(_ID_ROLE) for item in self.sample_list.selectedItems()
            ),
            strokes=self.canvas.strokes,
        )

    def show_engines(self, engines: Sequence[str], active_engine: str) -> None:
        """List `engines`, and select `active_engine`."""
        listed = [self.engine_box.itemText(index) for index in range(self.engine_box.count())]
        if list(engines) != listed or active_engine != self._active_engine:
            with QSignalBlocker(self.engine_box):
                self._active_engine = active_engine
                self.engine_box.clear()
                self.engine_box.addItems(engines)
                self.engine_box.setCurrentText(active_engine)
            self._emit_changed()

    def show_settings(self, settings: Settings) -> None:
        """Reset the controls to the stored `settings`, if their values or cues have changed."""
        values = get_tunable_values(settings)
        cues = settings.get_parameters().cues
        if (values, cues) != (self._stored_values, self._cues):
            if cues != self._cues:
                self._create_cue_rows(cues)
            self._stored_values = values
            self.reset_controls()

    def show_content(self, comparison: ScenarioComparison) -> None:
        """Display the outcome of `comparison`, its face and its samples."""
        self._comparison = comparison
        is_pending = comparison.hypothetical_caption is None and self.what_if
        suffix = "  →  What if: computing…" if is_pending else ""
        self.outcome_label.setText(format_outcome(comparison) + suffix)
        self.conditions_label.setText(format_conditions(comparison))
        self.canvas.show_image(comparison.crop)
        if not comparison.measured_cues <= self._measured_cues:  # a row never vanishes in a drag
            self._measured_cues |= comparison.measured_cues
            self._update_cue_rows()
        sample_list = self.sample_list
        listed_ids = [sample_list.item(row).data(_ID_ROLE) for row in range(sample_list.count())]
        is_outdated = listed_ids != [sample.id for sample in comparison.samples]
        if is_outdated and not sample_list.selectedItems():
            sample_list.clear()
            for sample in comparison.samples:
                item = QListWidgetItem(to_qicon(to_qimage(sample.image)), sample.caption)
                item.setToolTip(create_plain_tooltip(sample.description))
                item.setData(_ID_ROLE, sample.id)
                sample_list.addItem(item)

    def show_placeholder(self, text: str) -> None:
        """Show `text`. The controls stay, so that a briefly lost face does not end a drag."""
        self.outcome_label.setText(text)
        self.conditions_label.clear()

    def set_value(self, name: str, value: float) -> None:
        """Move the control of the parameter `name` to `value`."""
        self.controls[name].set_value(value)

    def forget_samples(self) -> None:
        """Drop the listed samples, whose person may have been deleted."""
        self.sample_list.clearSelection()
        self.sample_list.clear()
        self._comparison = None

    def capture_figure(self) -> Callable[[], QWidget] | None:
        """Return a factory of the present values as a table, or None without a face."""
        if not self._comparison:
            return None
        changed_names = self._list_changed_names()
        changes = dict(self._comparison.changes)
        rows = [("", "Stored", "What if")]
        for name, stored_value in self._stored_values.items():
            tunable = self.controls[name].tunable
            if name in changed_names or name == "threshold" or tunable.cue in self._measured_cues:
                stored_text = tunable.format_value(stored_value)
                rows.append((tunable.title, stored_text, changes.pop(tunable.title, "")))
        rows += [(title, "", text) for title, text in changes.items()]
        return partial(_create_summary, self._comparison, rows)

    def reset_controls(self) -> None:
        """Set all controls to the stored settings, and emit `changed` once."""
        with QSignalBlocker(self):
            self.engine_box.setCurrentText(self._active_engine)
            self.sample_list.clearSelection()
            self.canvas.set_strokes(())
            for name, value in self._stored_values.items():
                self.controls[name].reset(value)
        self._emit_changed()

    def resizeEvent(self, event: QResizeEvent) -> None:
        side = 4 * self.fontMetrics().height()
        self.sample_list.setIconSize(QSize(side, side))
        self.conditions_label.setFixedHeight(2 * self.fontMetrics().lineSpacing())

    def _create_page(self, *items: QWidget | QLayout | None, grow: object = None) -> QWidget:
        page = QWidget()
        page.setLayout(create_column(*items, *(() if grow else (STRETCH,)), margin=4, grow=grow))
        return page

    def _create_grid(self, tunables: Iterable[Tunable], column_count: int = 1) -> QGridLayout:
        grid = QGridLayout()
        grid.setVerticalSpacing(3)
        grid.setHorizontalSpacing(10)
        for index, tunable in enumerate(sorted(tunables, key=lambda item: item.value_type is bool)):
            is_switch = tunable.value_type is bool
            control = self._register((SwitchControl if is_switch else NumberControl)(tunable))
            row, column = divmod(index, column_count)
            for offset, widget in enumerate(control.widgets):
                grid.addWidget(widget, row, 3 * column + offset, 1, 3 if is_switch else 1)
            grid.setColumnStretch(3 * column + 1, 1)
        return grid

    def _create_weights_page(self, threshold: Tunable) -> QWidget:
        self._cue_grid = self._create_grid([threshold])
        self.unmeasured_box = create_check_box("", "Show the cues that are not measured")
        self.unmeasured_box.toggled.connect(self._update_cue_rows)
        return self._create_page(self._cue_grid, self.unmeasured_box)

    def _create_face_page(self, tunables: Iterable[Tunable]) -> QWidget:
        self.canvas = PaintCanvas()
        self.canvas.changed.connect(self._emit_changed)
        self.paint_buttons = {
            text: create_button(text, partial(self._add_stroke, stroke))
            for text, stroke in _PRESET_STROKES.items()
        }
        self.erase_button = create_button("Erase", partial(self.canvas.set_strokes, ()))
        hint = "Drag over the face to paint on it. Every face in view is changed alike."
        controls = create_column(
            self._create_grid(tunables),
            create_row(*self.paint_buttons.values(), self.erase_button, STRETCH),
            create_paragraph(hint, scale=0.9, secondary=True),
            STRETCH,
        )
        row = create_row(self.canvas, controls)
        row.setStretch(0, 1)
        row.setStretch(1, 2)
        return self._create_page(row, grow=row)

    def _create_gallery_page(self) -> QWidget:
        self.engine_box = create_combo_box("Engine", min_length=12)
        self.engine_box.currentIndexChanged.connect(self._emit_changed)
        self.sample_list = with_accessible_name(QListWidget(), "Samples to leave out")
        self.sample_list.setViewMode(QListWidget.ViewMode.IconMode)
        self.sample_list.setMovement(QListWidget.Movement.Static)
        self.sample_list.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.sample_list.setSelectionMode(QListWidget.SelectionMode.MultiSelection)
        self.sample_list.setSpacing(3)
        self.sample_list.itemSelectionChanged.connect(self._emit_changed)
        hint = create_paragraph("Select the samples to leave out.", secondary=True)
        heading = create_row(hint, create_label("engine"), self.engine_box, grow=hint)
        return self._create_page(heading, self.sample_list, grow=self.sample_list)

    def _register[Control: TunableControl](self, control: Control) -> Control:
        self.controls[control.tunable.name] = control
        control.changed.connect(self._emit_changed)
        return control

    def _create_cue_rows(self, cues: tuple[Cue, ...]) -> None:
        for row in self.cue_rows.values():
            del self.controls[row.tunable.name]
            for widget in row.widgets:
                self._cue_grid.removeWidget(widget)
                widget.deleteLater()
        self._cues = cues
        weights = [tunable for tunable in list_tunables(cues) if tunable.cue]
        self.cue_rows = {
            cue.name: self._register(CueControl(tunable, cue))
            for tunable, cue in zip(weights, cues, strict=True)
        }
        for index, row in enumerate(self.cue_rows.values(), 1):
            for column, widget in enumerate(row.widgets):
                self._cue_grid.addWidget(widget, index, column)

    def _update_cue_rows(self) -> None:
        """Hide the cues that are neither measured nor changed, unless the user asks for them."""
        changed_names = self._list_changed_names()
        unused_names = [
            name
            for name, row in self.cue_rows.items()
            if name not in self._measured_cues
            and row.tunable.name not in changed_names
            and row.override_value is None
        ]
        for name, row in self.cue_rows.items():
            for widget in row.widgets:
                widget.setVisible(name not in unused_names or self.unmeasured_box.isChecked())
        self.unmeasured_box.setText(f"Show {format_count(len(unused_names), 'unmeasured cue')}")
        self.unmeasured_box.setVisible(bool(unused_names))

    def _add_stroke(self, stroke: Stroke) -> None:
        self.canvas.set_strokes((*self.canvas.strokes, stroke))

    def _list_changed_names(self) -> list[str]:
        return [
            name
            for name, stored_value in self._stored_values.items()
            if name in self.controls and self.controls[name].is_changed_from(stored_value)
        ]

    def _emit_changed(self) -> None:
        if self.signalsBlocked():
            return
        what_if = self.what_if
        controls = [self.controls[name] for name in what_if.values]
        changed_widgets = [control.widgets[0] for control in controls]
        for widget, is_changed in (
            (self.unmeasured_box, what_if.cues != Cues() or what_if.face_score is not None),
            (self.canvas, what_if.strokes),
            (self.sample_list, what_if.engine or what_if.excluded_sample_ids),
        ):
            changed_widgets += [widget] if is_changed else []
        for index, (title, page) in enumerate(self._pages.items()):
            has_change = any(map(page.isAncestorOf, changed_widgets))
            self.tabs.setTabText(index, title + _CHANGED_MARK * has_change)
        self._update_cue_rows()
        self.erase_button.setEnabled(bool(what_if.strokes))
        self.reset_button.setEnabled(bool(what_if))
        self.apply_button.setEnabled(what_if.is_storable)
        self.changed.emit(what_if)


def format_outcome(comparison: ScenarioComparison) -> str:
    """Return the selected face's result, and what the what-if changes."""
    text = f"Now: {comparison.actual_caption}"
    if comparison.hypothetical_caption is None:
        return text
    text += f"  →  What if: {comparison.hypothetical_caption}"
    if comparison.pending_count:
        return f"{text}  ·  {format_count(comparison.pending_count, 'frame')} to go…"
    frames_text = format_count(comparison.frame_count, "frame")
    return f"{text}  ·  {comparison.changed_count} of {frames_text} changed"


def format_conditions(comparison: ScenarioComparison) -> str:
    """Return each condition for a name, marked as met or failed."""
    return "     ".join(
        f"{'✓' if condition.is_met else '✗'} {condition.text}"
        for condition in comparison.conditions
    )


def _filter_stage(tunables: Iterable[Tunable], stage: Stage) -> list[Tunable]:
    return [tunable for tunable in tunables if tunable.stage is stage]


def _create_summary(comparison: ScenarioComparison, rows: Sequence[Sequence[str]]) -> QWidget:
    table = QGridLayout()
    table.setHorizontalSpacing(24)
    for row, cells in enumerate(rows):
        for column, text in enumerate(cells):
            table.addWidget(create_label(text, bold=row == 0 or column == 2), row, column)
    canvas = PaintCanvas()
    canvas.show_image(comparison.crop)
    body = create_row(create_column(table, STRETCH), canvas, grow=canvas)
    view = QWidget()
    view.setLayout(
        create_column(
            create_paragraph(format_outcome(comparison), bold=True),
            create_paragraph(format_conditions(comparison)),
            body,
            grow=body,
        )
    )
    return view
