"""The controls of the What if panel: one for a tunable parameter, and one for a cue."""

import html
from datetime import datetime
from typing import Any

from PySide6.QtCore import QDateTime, QObject, QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QComboBox, QDateTimeEdit, QDoubleSpinBox, QSlider, QWidget

from recognition import CategoricalCue, Cue, TimeCue, Tunable
from widgets.common.controls import create_check_box, create_label, with_accessible_name

_SLIDER_STEPS = 200


class TunableControl(QObject):
    """The widgets that edit one parameter, in the order of a row."""

    changed = Signal()

    def __init__(self, tunable: Tunable) -> None:
        super().__init__()
        self.tunable = tunable
        self.widgets: list[QWidget] = []

    @property
    def value(self) -> float:
        """The value that the widgets show."""
        raise NotImplementedError

    def set_value(self, value: float) -> None:
        """Show `value`, and emit `changed` if it is new."""
        raise NotImplementedError

    def reset(self, stored_value: float) -> None:
        """Undo all of the user's changes."""
        self.set_value(stored_value)

    def is_changed_from(self, stored_value: float) -> bool:
        """Return whether `value` differs from `stored_value` by more than its rounding."""
        return abs(self.value - stored_value) > 0.5001 * 10**-self.tunable.precision


class SwitchControl(TunableControl):
    """A check box."""

    def __init__(self, tunable: Tunable) -> None:
        super().__init__(tunable)
        self.check_box = create_check_box(tunable.title, tunable.title.capitalize())
        self.check_box.setToolTip(_format_tooltip(tunable.description))
        self.check_box.toggled.connect(self.changed)
        self.widgets = [self.check_box]

    @property
    def value(self) -> float:
        return float(self.check_box.isChecked())

    def set_value(self, value: float) -> None:
        self.check_box.setChecked(bool(value))


class NumberControl(TunableControl):
    """A label, a slider along the parameter's scale, and a spin box with the exact value."""

    def __init__(self, tunable: Tunable) -> None:
        super().__init__(tunable)
        name = tunable.title.capitalize()
        self.slider = with_accessible_name(QSlider(Qt.Orientation.Horizontal), name)
        step_count = round((tunable.maximum - tunable.minimum) * 10**tunable.precision)
        self.slider.setMaximum(min(step_count, _SLIDER_STEPS))
        self.slider.setMinimumWidth(50)
        self.spin_box = QDoubleSpinBox(
            decimals=tunable.precision,
            minimum=tunable.minimum,
            maximum=tunable.maximum,
            singleStep=max(10**-tunable.precision, 0.01),
            suffix=f" {tunable.unit}".rstrip(),
        )
        self.spin_box.setSpecialValueText("off" if tunable.is_off_at_minimum else "")
        self.spin_box.setKeyboardTracking(False)
        self.spin_box.setAccessibleName(f"{name}, as a number")
        self.slider.valueChanged.connect(self._on_slider_moved)
        self.spin_box.valueChanged.connect(self._on_value_changed)
        self.widgets = [self._create_title(), self.slider, self.spin_box]
        self.widgets[0].setToolTip(_format_tooltip(tunable.description))
        self._is_slider_leading = False
        self._on_value_changed(self.spin_box.value())

    @property
    def value(self) -> float:
        return self.spin_box.value()

    def set_value(self, value: float) -> None:
        self.spin_box.setValue(value)

    def _create_title(self) -> QWidget:
        return create_label(self.tunable.title)

    def _on_slider_moved(self, position: int) -> None:
        self._is_slider_leading = True  # a rounded value must not pull the slider back
        self.spin_box.setValue(self.tunable.from_fraction(position / self.slider.maximum()))
        self._is_slider_leading = False

    def _on_value_changed(self, value: float) -> None:
        if not self._is_slider_leading:
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(self.slider.maximum() * self.tunable.to_fraction(value)))
        self.changed.emit()


class CueControl(NumberControl):
    """One cue's weight, and an editor for its value if its declaration allows one."""

    def __init__(self, tunable: Tunable, cue: Cue) -> None:
        super().__init__(tunable)
        self.cue = cue
        self.enabled_box.setToolTip(
            _format_tooltip(f"{cue.description} The slider is its weight. Untick it to mute it.")
        )
        self.override_box = create_check_box("set to", f"Override {cue.name}")
        self.editor = self._create_editor()
        for control in (self.slider, self.spin_box):
            self.enabled_box.toggled.connect(control.setEnabled)
        if self.editor:
            with_accessible_name(self.editor, f"Value of {cue.name}").setEnabled(False)
            self.override_box.toggled.connect(self.editor.setEnabled)
            self.widgets += [self.override_box, self.editor]
        self.enabled_box.toggled.connect(self.changed)
        self.override_box.toggled.connect(self.changed)

    @property
    def value(self) -> float:
        """The weight, which is 0 if the cue is muted."""
        return self.spin_box.value() if self.enabled_box.isChecked() else 0.0

    @property
    def override_value(self) -> Any:
        """The value that overrides the measured one, or None."""
        editor = self.editor if self.override_box.isChecked() else None
        if isinstance(editor, QDateTimeEdit):
            return datetime.fromtimestamp(editor.dateTime().toSecsSinceEpoch())
        if isinstance(editor, QDoubleSpinBox) and self.cue.number_input:
            return editor.value() / self.cue.number_input.scale
        return editor.currentText() if isinstance(editor, QComboBox) else None

    def set_value(self, value: float) -> None:
        self.spin_box.setValue(value)
        self.enabled_box.setChecked(True)

    def reset(self, stored_value: float) -> None:
        super().reset(stored_value)
        self.override_box.setChecked(False)

    def _create_title(self) -> QWidget:
        self.enabled_box = create_check_box(str(self.tunable.cue), f"Use {self.tunable.cue}")
        return self.enabled_box

    def _create_editor(self) -> QWidget | None:
        if isinstance(self.cue, TimeCue):
            time_edit = QDateTimeEdit(QDateTime.currentDateTime(), displayFormat="ddd d, HH:mm")
            time_edit.dateTimeChanged.connect(self.changed)
            return time_edit
        if spec := self.cue.number_input:
            spin_box = QDoubleSpinBox(
                decimals=spec.decimals,
                minimum=spec.minimum,
                maximum=spec.maximum,
                suffix=spec.suffix,
            )
            spin_box.setValue(spec.initial)
            spin_box.valueChanged.connect(self.changed)
            return spin_box
        if isinstance(self.cue, CategoricalCue):
            combo_box = create_combo_box("")
            combo_box.addItems(self.cue.states)
            combo_box.currentIndexChanged.connect(self.changed)
            return combo_box
        return None


def _format_tooltip(text: str) -> str:
    """Return `text` as a tooltip that wraps."""
    return f"<p>{html.escape(text)}</p>"


def create_combo_box(accessible_name: str, min_length: int = 8) -> QComboBox:
    """Create a combo box that long items do not widen beyond `min_length` characters."""
    combo_box = with_accessible_name(QComboBox(minimumContentsLength=min_length), accessible_name)
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return combo_box
