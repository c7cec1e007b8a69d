"""A small classifier for masked, upside-down, drawn and upscaled faces.

The mesh fits all of these, and any engine finds two faces similar for sharing the defect. So this
classifier, the same for every engine, sees the crop first.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from recognition.arrays import Floats, Image
from recognition.faces.alignment import CROP_SIZE, LOG_LUT, FaceCrop
from recognition.faces.issues import QualityIssue
from recognition.media.files import ASSETS_DIRECTORY
from recognition.media.model_io import Arrays, read_model, write_model
from recognition.serialization import get_stored_keys, stored_keys, to_stored

# The classifier's outputs, in order.
DEFECTS = (
    QualityIssue.MOUTH_OCCLUDED,
    QualityIssue.EYES_OCCLUDED,
    QualityIssue.UPSIDE_DOWN,
    QualityIssue.DRAWING,
    QualityIssue.UPSCALED,
)
# 99 % of the training faces are turned less, so the classifier knows nothing of a profile.
MAX_OFF_AXIS_DEGREES = 35

_FORMAT_VERSION = 1
_FACE_SLICE = slice(CROP_SIZE // 2 - 48, CROP_SIZE // 2 + 48)  # brows to chin
_GRADIENT_SIZE = 48  # pixels a side, at which gradients are computed
_CELL_COUNT = 8  # a side; an eye or half a mouth falls in each cell
_ORIENTATION_COUNT = 8  # over the whole circle, since light from above makes up differ from down
_CELL_INDICES = np.arange(_GRADIENT_SIZE) * _CELL_COUNT // _GRADIENT_SIZE
_BIN_OFFSETS = (_CELL_INDICES[:, None] * _CELL_COUNT + _CELL_INDICES) * _ORIENTATION_COUNT
_OCTAVE_COUNT = 3
_FFT_SIZE = 2 * _GRADIENT_SIZE
_HANN_WINDOW = np.outer(np.hanning(_FFT_SIZE), np.hanning(_FFT_SIZE)).astype(np.float32)
_CYCLES = abs(np.fft.fftfreq(_FFT_SIZE, 1 / _FFT_SIZE)).round().astype(int)
# Square rings of the spectrum, as a pixel grid limits it. Horizontal and vertical stay separate.
_RING_INDICES = 2 * np.maximum.outer(_CYCLES, _CYCLES) + np.greater.outer(_CYCLES, _CYCLES)
_RING_SLICE = slice(2 * 2, 2 * 26)  # 2 to 25 cycles; a face of 24 pixels ends at 10
_EPSILON = 1e-3  # a tenth of a gray level at mid gray: below it lies only rounding


class DefectVerdict(NamedTuple):
    defect: QualityIssue | None  # certain enough that the face is not identified
    likely_defect: QualityIssue | None  # probable enough that the face is not stored


@stored_keys(
    "hidden_bias",
    "output_bias",
    hidden_weights="hidden",
    output_weights="output",
    identification_thresholds="to_judge",
    enrollment_thresholds="to_store",
)
@dataclass(frozen=True, slots=True, eq=False)
class DefectClassifier:
    """One hidden layer over `compute_defect_features`, with log-odds thresholds for `DEFECTS`."""

    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats
    identification_thresholds: Floats
    enrollment_thresholds: Floats

    def compute_log_odds(self, features: Floats) -> Floats:
        """Map (..., D) `features` to the (..., 5) log-odds of each defect against a clear face."""
        hidden = np.maximum(features @ self.hidden_weights + self.hidden_bias, 0)
        return hidden @ self.output_weights + self.output_bias

    def classify_crop(self, crop: FaceCrop) -> DefectVerdict:
        """Find no defect in a face that is turned by more than `MAX_OFF_AXIS_DEGREES`."""
        if crop.mesh.off_axis_angle > MAX_OFF_AXIS_DEGREES:
            return DefectVerdict(None, None)
        log_odds = self.compute_log_odds(compute_defect_features(crop))
        # The rest of a face in sunglasses still tells people apart.
        is_eyes = np.array(DEFECTS) == QualityIssue.EYES_OCCLUDED
        return DefectVerdict(
            _select_defect(log_odds, np.where(is_eyes, np.inf, self.identification_thresholds)),
            _select_defect(log_odds, self.enrollment_thresholds),
        )

    def save(self, path: Path) -> None:
        arrays = {key: array.astype(np.float32) for key, array in to_stored(self).items()}
        write_model(path, arrays, _FORMAT_VERSION)


def _select_defect(log_odds: Floats, thresholds: Floats) -> QualityIssue | None:
    """Return the most probable defect among those above their threshold."""
    is_above = log_odds > thresholds
    return DEFECTS[np.where(is_above, log_odds, -np.inf).argmax()] if is_above.any() else None


def load_defect_classifier(path: Path) -> DefectClassifier:
    """Read the classifier at `path`. Raises `ModelPackError` if it is missing or damaged."""

    def build_classifier(arrays: Arrays) -> DefectClassifier:
        keys = get_stored_keys(DefectClassifier)
        return DefectClassifier(**{name: arrays[key] for name, key in keys.items()})

    return read_model(path, build_classifier, _FORMAT_VERSION, "Train it again")


@cache
def load_built_in_defect_classifier() -> DefectClassifier:
    """Return the classifier that ships. It is read once."""
    return load_defect_classifier(ASSETS_DIRECTORY / "flaws.npz")


def compute_defect_features(crop: FaceCrop) -> Floats:
    """Return a vector of gradients, intensities, chroma and fine detail.

    Each is relative to the face's own mean, so that skin tone cancels.
    """
    face = crop.image[_FACE_SLICE, _FACE_SLICE]
    gray = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY)
    log_gray = cv2.LUT(gray, LOG_LUT)
    small = _downsample(log_gray, _GRADIENT_SIZE)
    gradients = _compute_gradient_histograms(small)
    intensities = _downsample(small, 2 * _CELL_COUNT)
    colors = LOG_LUT[_downsample(face, _CELL_COUNT)].reshape(-1, 3)
    chroma = colors[:, ::2] - colors[:, 1:2]
    detail = _compute_octave_energies(log_gray)
    spectrum = _compute_ring_spectrum(gray)
    parts = (
        np.sqrt(gradients / (gradients.mean() + _EPSILON)),
        (intensities - intensities.mean()) / (intensities.std() + _EPSILON),
        chroma - chroma.mean(axis=0),
        detail - detail.mean(),
        np.diff(detail, axis=0),
        spectrum - spectrum.mean(),
    )
    return np.concatenate([part.ravel() for part in parts], dtype=np.float32)


def _compute_gradient_histograms(gray: Image) -> Floats:
    magnitude, angle = cv2.cartToPolar(cv2.Sobel(gray, -1, 1, 0), cv2.Sobel(gray, -1, 0, 1))
    orientation = np.rint(angle * (_ORIENTATION_COUNT / (2 * np.pi))).astype(int)
    bins = _BIN_OFFSETS + orientation % _ORIENTATION_COUNT
    return np.bincount(bins.ravel(), magnitude.ravel(), _CELL_COUNT**2 * _ORIENTATION_COUNT)


def _compute_octave_energies(gray: Image) -> Floats:
    """The log energy of a Laplacian pyramid by cell. An upscaled face has none at the top."""
    octaves = []
    for _ in range(_OCTAVE_COUNT):
        halved = cv2.pyrDown(gray)
        residual = cv2.absdiff(gray, cv2.pyrUp(halved))
        octaves.append(_downsample(residual, _CELL_COUNT // 2).ravel())
        gray = halved
    return np.log(np.array(octaves) + _EPSILON)


def _compute_ring_spectrum(gray: Image) -> Floats:
    """Log amplitude by frequency, which drops at an upscaled face's original resolution."""
    windowed = (gray - np.float32(gray.mean())) * _HANN_WINDOW
    amplitude = np.abs(cv2.dft(windowed, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64))
    return np.log(np.bincount(_RING_INDICES.ravel(), amplitude.ravel())[_RING_SLICE] + _EPSILON)


def _downsample(image: Image, size: int) -> Image:
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
