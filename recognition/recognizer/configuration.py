"""The methods of `Recognizer` that change the settings, the cues and the engine."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from recognition.analysis import Face
from recognition.custom_cues import CustomCue
from recognition.faces.height import HeadPosition, HeightCalibration
from recognition.fusion.parameters import Parameters
from recognition.fusion.tuning import (
    LabeledEncounter,
    TuningResults,
    list_labeled_encounters,
    tune_parameters,
)
from recognition.gallery.engine_manager import (
    get_active_engine_name,
    use_engine,
)
from recognition.progress import Progress, ignore_progress
from recognition.recognizer.base import RecognizerBase
from recognition.serialization import to_stored
from recognition.values import to_float, to_path


class ConfigurationMixin(RecognizerBase):
    """Configuration that is stored with the gallery."""

    def configure(self, **changes: Any) -> None:
        """Store `changes` to fields of `Settings`, which replace this instance's overrides."""
        self.store.configure(**changes)
        self._overrides = {
            key: value for key, value in self._overrides.items() if key not in changes
        }

    def add_cue(self, cue: CustomCue) -> None:
        """Declare `cue` and store it with the gallery. Give its values in `Cues.custom`.

        It replaces a custom cue of the same name, so a program may call this at every start.
        """
        self.store.configure(custom_cues=self.store.read_settings().with_cue(cue).custom_cues)

    def remove_cue(self, name: str) -> None:
        """Remove the declaration of the custom cue `name`. Stored encounters keep its values."""
        settings = self.store.read_settings().without_cue(name)
        self.store.configure(custom_cues=settings.custom_cues, weights=settings.weights)
        if "weights" in self._overrides:
            weights = self._overrides["weights"]
            self._overrides["weights"] = {key: weights[key] for key in weights if key != name}

    def tune(
        self,
        encounters: Sequence[LabeledEncounter] | None = None,
        progress: Progress = ignore_progress,
    ) -> list[tuple[Parameters, TuningResults]]:
        """Return the current weights and threshold, then tuned ones, each with its results.

        They are fitted to `encounters`, by default the confirmed ones. Nothing is stored.
        """
        if encounters is None:
            encounters = list_labeled_encounters(self.store.list_people())
        parameters = self.settings.get_parameters(self.config.network)
        return tune_parameters(encounters, parameters, progress)

    def calibrate_height(self, near: Iterable[Face], far: Iterable[Face], height: float) -> None:
        """Enable the height cue, from `near` and `far` faces of a person `height` cm tall."""
        near_positions = [HeadPosition.from_mesh(face.mesh, face.image_shape) for face in near]
        far_positions = [HeadPosition.from_mesh(face.mesh, face.image_shape) for face in far]
        calibration = HeightCalibration.fit(
            near_positions, far_positions, to_float(height, "height")
        )
        self.configure(height_calibration=to_stored(calibration))

    @property
    def engine(self) -> str:
        """The name of the active engine, in the form that `use_engine` accepts."""
        return self._fixed_pack.name if self._fixed_pack else get_active_engine_name(self.store)

    def use_engine(
        self,
        name: str,
        faces: str | os.PathLike[str] | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        """Switch to `name`: an installed engine, "sface" (a download), an ONNX or a pack file.

        `faces` is a directory of face images, with which an ONNX model is calibrated.
        """
        faces_directory = to_path(faces, "faces") if faces else None
        use_engine(self.store, name, faces_directory, progress)
        self._fixed_pack = None

    def export_network(self, path: str | os.PathLike[str]) -> None:
        """Write the Bayesian network to the BIF file `path`."""
        self.get_gallery().network.save_bif(to_path(path, "path"))
