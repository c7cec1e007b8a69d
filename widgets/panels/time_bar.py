"""The time bar, for seeking in the last minute or in a recording."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QRadioButton, QSizePolicy, QSlider, QWidget

from recognition.inspection import FrameTimings
from widgets.common.controls import (
    create_button,
    create_column,
    create_label,
    create_row,
    with_accessible_name,
)


class TimeBar(QWidget):
    """Scrubbing and stepping, and for a recording the choice of saved or recomputed results."""

    reidentify_toggled = Signal(bool)
    seek_started = Signal()  # playback must pause
    seek_requested = Signal(int)  # the number of frames before the newest

    def __init__(self) -> None:
        super().__init__()
        self.slider = with_accessible_name(QSlider(Qt.Orientation.Horizontal), "Time")
        self.slider.setMaximum(0)
        self.slider.sliderPressed.connect(self.seek_started)
        self.slider.valueChanged.connect(self._on_slider_changed)
        self.back_button = create_button("◂", lambda: self.step(-1))
        self.forward_button = create_button("▸", lambda: self.step(1))
        for button, name, shortcut in (
            (self.back_button, "Previous frame", "Ctrl+Left"),
            (self.forward_button, "Next frame", "Ctrl+Right"),
        ):
            button.setAccessibleName(name)
            button.setFixedWidth(30)
            button.setShortcut(shortcut)
            button.setAutoRepeat(True)
            button.setToolTip(f"{name} ({shortcut})")
        self.position_label = create_label()
        self.position_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("−60.00 s"))
        self.timings_label = with_accessible_name(
            create_label(scale=0.9, secondary=True), "Frame rate and time per step"
        )
        self.timings_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.saved_button = QRadioButton("Saved results")
        self.reidentify_button = QRadioButton("Judge again")
        self.reidentify_button.setToolTip("Under today's gallery, engine and settings")
        group = QButtonGroup(self)
        for button_id, radio_button in enumerate((self.saved_button, self.reidentify_button)):
            group.addButton(radio_button, button_id)
            radio_button.hide()
        group.idClicked.connect(lambda button_id: self.reidentify_toggled.emit(bool(button_id)))
        seek_row = create_row(
            self.back_button,
            self.forward_button,
            self.slider,
            self.position_label,
            grow=self.slider,
        )
        status_row = create_row(
            self.saved_button, self.reidentify_button, self.timings_label, grow=self.timings_label
        )
        self.setLayout(create_column(seek_row, status_row))

    def step(self, frame_count: int) -> None:
        """Seek forward by `frame_count` frames, or backward if it is negative."""
        self.slider.setValue(self.slider.value() + frame_count)

    def show_position(
        self,
        index: int,
        frame_count: int,
        seconds: float,
        timings: FrameTimings,
        frame_label: str = "",
    ) -> None:
        """Show frame `index` of `frame_count`, at `seconds` relative to the newest frame."""
        self.slider.blockSignals(True)
        self.slider.setMinimum(1 - frame_count)
        if not self.slider.isSliderDown():
            self.slider.setValue(index + 1 - frame_count)
        self.slider.blockSignals(False)
        self.position_label.setText(f"−{-seconds:.2f} s" if seconds else "newest")
        steps_text = " · ".join(
            f"{step} {milliseconds:.1f}"
            for step, milliseconds in timings.milliseconds_by_step.items()
        )
        rate_text = f"{timings.frames_per_second:.0f} frames/s"
        parts = [frame_label, rate_text, steps_text and f"{steps_text} ms"]
        self.timings_label.setText("  |  ".join(filter(None, parts)))

    def show_recording(self, is_open: bool, is_reidentified: bool) -> None:
        """Show the choice of results if a recording `is_open`, and check the active one."""
        self.saved_button.setVisible(is_open)
        self.reidentify_button.setVisible(is_open)
        (self.reidentify_button if is_reidentified else self.saved_button).setChecked(True)

    def _on_slider_changed(self, value: int) -> None:
        self.seek_started.emit()
        self.seek_requested.emit(-value)
