"""The settings in the Recognition menu, and the chips that show the non-default ones."""

from functools import partial

from PySide6.QtWidgets import QMenu, QSpinBox, QWidget

from app.live.messages import GalleryState
from app.live.worker import RecognitionWorker
from app.live.workflows import HeightCalibrationWorkflow
from app.window.controllers.playback import PlaybackController
from app.window.gallery_model import GalleryModel
from app.window.menus import add_action, add_choices, add_toggle
from app.window.notifier import Notifier
from recognition import PRESETS, STORED_TUNABLES, Settings
from recognition.inspection import get_default_values
from widgets.common.controls import with_accessible_name
from widgets.dialogs.files import choose_save_path
from widgets.dialogs.message import ConfirmDialog
from widgets.live.video_pane import VideoPane
from widgets.toolbar import Chip

_DETECTOR_TITLES = {"mediapipe": "MediaPipe", "viola-jones": "Viola-Jones"}
_TOGGLE_TITLES = {  # by field of `Settings`
    "online_learning": "&Learn the cues from confirmations",
    "online_graph": "&Follow slow changes (online graph)",
    "estimate_traits": "Estimate &gender and age",
    "log_visits": "Log &visits",
}


def list_status_chips(state: GalleryState) -> list[Chip]:
    """Return a chip for guest mode and for each setting in `state` that is not the default."""
    settings = state.settings
    defaults = Settings()
    parameters = settings.get_parameters()
    preset = settings.get_default_parameters()
    changed_weights = [
        f"{cue} {weight:g}"
        for cue, weight in settings.weights.items()
        if weight != preset.weights[cue]
    ]
    default_values = get_default_values(settings)
    tuned_values = [
        f"{STORED_TUNABLES[name].title} {STORED_TUNABLES[name].format_value(value)}"
        for name, value in settings.tuning.items()
        if value != default_values[name]
    ]
    is_changed_by_text = {
        f"Detector: {_DETECTOR_TITLES[settings.detector]}": settings.detector != defaults.detector,
        settings.warning or preset.title: settings.preset != defaults.preset,
        f"Weights: {', '.join(changed_weights)}": bool(changed_weights),
        f"Threshold: {parameters.threshold:g}": parameters.threshold != preset.threshold,
        f"Tuned: {', '.join(tuned_values)}": bool(tuned_values),
        f"Learning cues: {'on' if parameters.online else 'off'}": parameters.online
        != preset.online,
        "Online graph: off": not settings.online_graph,
        "Gender and age: off": not settings.estimate_traits,
        "Visits are logged": settings.log_visits,
        "Height is a cue": bool(settings.height_calibration),
    }
    chips = [Chip("venetian-mask", "Guest mode: nobody is saved")] if state.is_guest else []
    return chips + [
        Chip("sliders-horizontal", text)
        for text, is_changed in is_changed_by_text.items()
        if is_changed
    ]


class SettingsController:
    """Keeps the menu's actions and the stored settings in sync."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        worker: RecognitionWorker,
        notifier: Notifier,
        gallery: GalleryModel,
        video_pane: VideoPane,
        playback: PlaybackController,
    ) -> None:
        self._window = window
        self._worker = worker
        self._notifier = notifier
        self._gallery = gallery
        self._video_pane = video_pane
        self._playback = playback
        self._detector_actions = add_choices(
            menu.addMenu("&Detector"),
            {key: f"&{title}" for key, title in _DETECTOR_TITLES.items()},
            partial(self._set_setting, "detector"),
        )
        self._preset_actions = add_choices(
            menu.addMenu("&Preset"),
            {key: preset.title for key, preset in PRESETS.items()},
            partial(self._set_setting, "preset"),
        )
        menu.addSeparator()
        self._toggle_actions = {
            field: add_toggle(menu, title, partial(self._set_setting, field))
            for field, title in _TOGGLE_TITLES.items()
        }
        menu.addSeparator()
        add_action(menu, "Calibrate &height…", self._prompt_for_height)
        self._clear_calibration_action = add_action(
            menu, "Stop estimating height", lambda: gallery.configure(height_calibration=None)
        )
        add_action(menu, "Export the network as &BIF…", self._export_network)
        gallery.changed.connect(self._on_gallery_changed)

    def _set_setting(self, field: str, value: object) -> None:
        self._gallery.configure(**{field: value})

    def _on_gallery_changed(self, state: GalleryState) -> None:
        settings = state.settings
        remedy = "Choose Recognition > Preset > Default."
        self._video_pane.show_warning(settings.warning and f"{settings.warning} {remedy}")
        self._detector_actions[settings.detector].setChecked(True)
        self._preset_actions[settings.preset].setChecked(True)
        self._toggle_actions["online_learning"].setChecked(settings.get_parameters().online)
        self._toggle_actions["online_graph"].setChecked(settings.online_graph)
        self._toggle_actions["estimate_traits"].setChecked(settings.estimate_traits)
        self._toggle_actions["log_visits"].setChecked(settings.log_visits)
        self._clear_calibration_action.setEnabled(bool(settings.height_calibration))

    def _prompt_for_height(self) -> None:
        height_field = QSpinBox(minimum=100, maximum=220, value=170, suffix=" cm")
        ConfirmDialog(
            self._window,
            "Calibrate height",
            "Two views of you, near and far, tell the camera's height and tilt. The result holds "
            "while the camera stays put, for people who sit or stand as you do now.\n\n"
            "Your height:",
            "Start",
            lambda: self._calibrate_height(height_field.value()),
            with_accessible_name(height_field, "Your height"),
        )

    def _calibrate_height(self, height_cm: float) -> None:
        self._playback.resume()
        self._worker.start_workflow(
            lambda session: HeightCalibrationWorkflow(session.recognizer, height_cm),
            lambda _: self._notifier.show_status("Calibrated. Height is now a cue."),
        )

    def _export_network(self) -> None:
        if path := choose_save_path(self._window, "Export the network", "network.bif"):
            status = f"Wrote {path.name}."
            self._gallery.edit(lambda recognizer: recognizer.export_network(path), status)
