"""MediaPipe's two BlazeFace detectors and its face mesh, with their pre- and postprocessing."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, NamedTuple

import cv2
import numpy as np

from recognition.arrays import Floats, Image
from recognition.errors import ModelPackError
from recognition.faces.geometry import LANDMARK_COUNT, Mesh, Region, warp_region
from recognition.media.files import ASSETS_DIRECTORY
from recognition.parallel import PerThread, submit_background
from recognition.tflite.resizing import resize_input
from recognition.tflite.runtime import Model

MODEL_DIRECTORY = ASSETS_DIRECTORY / "mediapipe"  # filled by hatch_build.py
_MESH_SIZE = 192
_SIZE_STEP = 32  # the sides of a detector's input are multiples of it
_MIN_CROPPED_SIDE = 128  # limits the number of input shapes, each of which loads the model again
_ROUNDING_PIXELS = 1.5  # by which resampling may change an image's extent in the input
_MIN_FACE_DETAIL = 1.5  # gray levels; of dimmed LFW faces, none below 1.9 is detected
_MAX_IOU = 0.3  # boxes that overlap more are merged into one face


@dataclass(frozen=True, slots=True)
class DetectorConfig:
    """The constants of one BlazeFace model."""

    file_name: str
    input_size: int
    anchor_grids: tuple[tuple[int, int], ...]  # (stride in pixels, anchors per cell)
    min_score: float
    # Where the mesh converges on LFW, so that one fit is usually enough.
    region_scale: float  # the region's side divided by the box's
    region_lift: float  # from the box's center up to the region's, in region sides


DETECTOR_CONFIGS = {
    "near": DetectorConfig(
        file_name="face_detection_short_range.tflite",
        input_size=128,
        anchor_grids=((8, 2), (16, 6)),
        min_score=0.5,
        region_scale=1.635,
        region_lift=0.025,
    ),
    "far": DetectorConfig(
        file_name="face_detection_full_range_sparse.tflite",
        input_size=192,
        anchor_grids=((4, 1),),
        min_score=0.6,
        region_scale=1.56,
        region_lift=0.0,
    ),
}


class ScoredRegion(NamedTuple):
    """A detected face's region, and the detector's confidence from 0 to 1."""

    region: Region
    score: float


class MeshModel:
    """Fits the 468-point mesh inside a region."""

    def __init__(self) -> None:
        self._model = _load_model("face_landmark.tflite")

    def fit(self, image: Image, region: Region) -> tuple[Mesh, float]:
        """Return the mesh, and the log-odds that `region` contains a face."""
        to_image = region.to_image(_MESH_SIZE)
        tensor = warp_region(image, to_image, _MESH_SIZE) * np.float32(1 / 255)
        points, presence = self._model.run(tensor)
        points = points.reshape(LANDMARK_COUNT, 3)
        points[:, :2] -= 0.5  # MediaPipe counts from a pixel's corner, OpenCV from its center
        return Mesh(points).transform(to_image), presence.item()


class DetectorModel:
    """BlazeFace: "near" finds faces above an eighth of the view, "far" above a fifteenth."""

    def __init__(self, variant: Literal["near", "far"]) -> None:
        self._config = DETECTOR_CONFIGS[variant]
        self._models: PerThread[dict[tuple[int, int], Model]] = PerThread(dict)  # by input shape
        self._runs_in_background = variant == "far"  # "near" is too fast to gain from a thread

    def start(
        self,
        image: Image,
        view: Region,
        *,
        input_size: int | None = None,
        min_score: float | None = None,
        skip_if_flat: bool = False,
    ) -> Callable[[], list[ScoredRegion]]:
        """Start detecting faces in `view`, and return a function that waits for them.

        `input_size` and `min_score` default to those of the model's `DetectorConfig`.
        `skip_if_flat` saves the model's time on a view without the detail that any face has.
        """
        size = input_size or self._config.input_size
        pixels = warp_region(image, view.to_image(size), size, cv2.BORDER_CONSTANT)
        if skip_if_flat and _measure_detail(pixels) < _MIN_FACE_DETAIL:
            return list
        top, left = self._compute_margins(image, view, size)
        tensor = pixels[top : size - top, left : size - left].astype(np.float32)
        tensor /= 127.5
        tensor -= 1
        get_outputs: Callable[[], list[Floats]] = partial(self._run, tensor)
        if self._runs_in_background:
            get_outputs = submit_background(get_outputs)

        def get_detections() -> list[ScoredRegion]:
            anchors = _create_anchors(self._config, size, top, left)
            rows = _decode_outputs(get_outputs(), anchors, min_score or self._config.min_score)
            return [
                ScoredRegion(self._create_region(row, view, size), score) for row, score in rows
            ]

        return get_detections

    def _compute_margins(self, image: Image, view: Region, size: int) -> tuple[int, int]:
        """Return the rows and columns of padding to crop from each side of the input.

        An image that is not square leaves bars in a view, which cost as much as its pixels.
        """
        margins = []
        for length, center in zip(image.shape, (view.y, view.x), strict=False):
            extent = 2 * max(center + 0.5, length - 0.5 - center) * size / view.side
            step_count = math.ceil((extent - _ROUNDING_PIXELS) / _SIZE_STEP)
            side = max(step_count * _SIZE_STEP, _MIN_CROPPED_SIDE)
            margins.append(max(size - side, 0) // 2)
        top, left = margins
        return top, left

    def _run(self, tensor: Floats) -> list[Floats]:
        models = self._models.get()
        shape = (tensor.shape[0], tensor.shape[1])
        if shape not in models:
            models[shape] = _load_model(self._config.file_name, shape)
        return models[shape].run(tensor)

    def _create_region(self, row: Floats, view: Region, size: int) -> Region:
        config = self._config
        center_x, center_y, width, height, left_x, left_y, right_x, right_y = row.tolist()
        x, y = view.to_image(size) @ (center_x - 0.5, center_y - 0.5, 1)
        angle = view.angle + math.atan2(right_y - left_y, right_x - left_x)
        side = max(width, height) / size * view.side * config.region_scale
        lift = config.region_lift * side
        return Region(
            float(x + lift * math.sin(angle)), float(y - lift * math.cos(angle)), side, angle
        )


def _measure_detail(image: Image) -> float:
    """Return the highest local mean of the high-pass magnitude, in gray levels."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    magnitude = cv2.absdiff(gray, cv2.blur(gray, (7, 7)))
    return float(cv2.boxFilter(magnitude, cv2.CV_32F, (8, 8)).max())


@cache
def _create_anchors(config: DetectorConfig, size: int, top: int, left: int) -> Floats:
    """Return the (N, 2) anchor centers in the order of the model's outputs.

    They are in pixels of a square of `size`, from which the margins `top` and `left` were cropped
    on both sides.
    """
    grids = []
    for stride, anchors_per_cell in config.anchor_grids:
        x, y = (np.arange(margin + stride / 2, size - margin, stride) for margin in (left, top))
        cells = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
        grids.append(cells.repeat(anchors_per_cell, axis=0))
    return np.concatenate(grids)


def _decode_outputs(
    outputs: list[Floats], anchors: Floats, min_score: float
) -> list[tuple[Floats, float]]:
    """Return each face's (center x, y, width, height, left eye x, y, right eye x, y) and score."""
    regressions, logits = outputs
    indices = np.flatnonzero(logits >= math.log(min_score / (1 - min_score)))
    if not len(indices):
        return []
    indices = indices[(regressions[indices, 2:4] > 0).all(axis=1)]
    rows = regressions[indices, :8].astype(float)
    for column in (0, 4, 6):  # positions are relative to the anchor, sizes are absolute
        rows[:, column : column + 2] += anchors[indices]
    return merge_detections(rows, 1 / (1 + np.exp(-logits[indices, 0].astype(float))))


def merge_detections(detections: Floats, scores: Floats) -> list[tuple[Floats, float]]:
    """Apply weighted non-maximum suppression (Bazarevsky et al., 2019), best score first.

    Each row of `detections` starts with (center x, center y, width, height), with positive sizes.
    The best remaining row and all that overlap it are replaced by their score-weighted mean,
    which is returned with the best row's score.
    """
    sizes = detections[:, 2:4]
    starts = detections[:, :2] - sizes / 2
    ends = starts + sizes
    areas = sizes.prod(axis=1)
    remaining = np.ones(len(scores), bool)
    merged = []
    for best in np.argsort(-scores):
        if remaining[best]:
            overlaps = np.minimum(ends, ends[best]) - np.maximum(starts, starts[best])
            intersections = np.maximum(overlaps, 0).prod(axis=1)
            cluster = remaining & (intersections > _MAX_IOU * (areas + areas[best] - intersections))
            mean = scores[cluster] @ detections[cluster] / scores[cluster].sum()
            merged.append((mean, float(scores[best])))
            remaining &= ~cluster
    return merged


def _load_model(file_name: str, input_shape: tuple[int, int] | None = None) -> Model:
    path = MODEL_DIRECTORY / file_name
    try:
        content = path.read_bytes()
        return Model(resize_input(content, *input_shape) if input_shape else content)
    except (FileNotFoundError, ValueError, TypeError, struct.error) as error:
        raise ModelPackError(
            f"The model {path} is missing or damaged. Reinstall Minuteface; in a clone, run "
            "`uv sync --reinstall-package minuteface`."
        ) from error
