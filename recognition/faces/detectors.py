"""Region detectors, which propose the regions in which `FaceDetector` fits a mesh."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from recognition.arrays import Floats, Image
from recognition.errors import InputError, ModelPackError
from recognition.faces.geometry import Region, warp_region
from recognition.faces.mediapipe_models import DETECTOR_CONFIGS, DetectorModel, ScoredRegion

MIN_FACE_PIXELS = 40  # few smaller faces can be identified


class DetectionScale(IntEnum):
    """The size of face that a search covers. Smaller faces cost more time."""

    FULL_FRAME = 0  # a face that fills the image, or exceeds it
    NEAR = 1  # at arm's length
    FAR = 2  # across a room
    TINY = 3  # in the background of an HD frame
    EXHAUSTIVE = 4  # from FAR down to `MIN_FACE_PIXELS`; the cost is linear in the pixel count


class RegionDetector(Protocol):
    """Proposes regions that may contain a face."""

    def detect(self, image: Image, scales: Collection[DetectionScale]) -> Iterator[Region]:
        """Return regions in ascending order of `scales`. One face may have several regions.

        A spare core may start at once, so exhaust the iterator before the next call.
        """


class _Verification(NamedTuple):
    """A second run of the far model, centered on one candidate."""

    input_size: int  # the cost is linear in its square; a tile's is 192
    zoom_out: float  # the view's side divided by that of the candidate's region
    min_score: float


class MediaPipeDetector:
    """BlazeFace: on the whole image for near and far faces, and on tiles for small ones."""

    _MIN_TINY_TILE_PIXELS = 400
    # The exhaustive search is a cascade: tiles propose candidates at a low score, and a small view
    # around each verifies it. Of 130 LFW faces of `MIN_FACE_PIXELS` it detects all. One step at
    # the usual score detects 126, and needs twice as many tiles for that.
    _FINEST_TILE_PIXELS = 384  # such a face has 20 input pixels
    _LEVEL_RATIO = 4  # between tile sides, so that each level covers 20 to 80 input pixels
    _MIN_CANDIDATE_SCORE = 0.2
    _MIN_WEAK_SCORE = 0.05  # for a level's smallest faces, which score lowest
    _WEAK_CANDIDATE_SIDES = (0.1, 0.2)  # the range of their regions, in tile sides
    _THOROUGH_VERIFICATION = _Verification(input_size=96, zoom_out=1.6, min_score=0.5)  # profiles
    _QUICK_VERIFICATION = _Verification(input_size=64, zoom_out=1.33, min_score=0.6)
    _TILE_BATCH_SIZE = 32  # started together, so that every core has work; 14 MB of inputs

    def __init__(self) -> None:
        self._near_model = DetectorModel("near")

    @cached_property
    def _far_model(self) -> DetectorModel:
        return DetectorModel("far")

    def detect(self, image: Image, scales: Collection[DetectionScale]) -> Iterator[Region]:
        pyramid = _ImagePyramid(image)
        get_far_regions: Callable[[], list[ScoredRegion]] = list
        if DetectionScale.FAR in scales:  # runs on a spare core while the caller fits meshes
            get_far_regions = pyramid.start(self._far_model, _create_full_view(image))
        return (region for region, _ in self._iter_regions(image, scales, pyramid, get_far_regions))

    def _iter_regions(
        self,
        image: Image,
        scales: Collection[DetectionScale],
        pyramid: _ImagePyramid,
        get_far_regions: Callable[[], list[ScoredRegion]],
    ) -> Iterator[ScoredRegion]:
        if DetectionScale.FULL_FRAME in scales:
            yield from pyramid.start(self._near_model, _create_full_view(image, zoom_out=2))()
        if DetectionScale.NEAR in scales:
            yield from pyramid.start(self._near_model, _create_full_view(image))()
        yield from get_far_regions()
        if DetectionScale.TINY in scales:
            for side in (max(image.shape) / 2, max(image.shape) / 4):
                if side >= self._MIN_TINY_TILE_PIXELS:
                    yield from self._search_views(pyramid, _iter_tiles(image, side))
        if DetectionScale.EXHAUSTIVE in scales:
            yield from self._search_exhaustively(image, pyramid)

    def _search_exhaustively(self, image: Image, pyramid: _ImagePyramid) -> Iterator[ScoredRegion]:
        sides = [self._FINEST_TILE_PIXELS]
        while 2 * sides[0] < max(image.shape):  # FAR covers the larger faces
            sides.insert(0, sides[0] * self._LEVEL_RATIO)
        min_side, max_side = self._WEAK_CANDIDATE_SIDES
        candidates = []
        weak_candidates = []
        for side in sides:
            tiles = _iter_tiles(image, side)
            for region, score in self._search_views(pyramid, tiles, min_score=self._MIN_WEAK_SCORE):
                if score >= DETECTOR_CONFIGS["far"].min_score:
                    yield ScoredRegion(region, score)
                elif score >= self._MIN_CANDIDATE_SCORE:
                    candidates.append(region)
                elif min_side < region.side / side < max_side:
                    weak_candidates.append(region)
        yield from self._verify_candidates(pyramid, candidates, self._THOROUGH_VERIFICATION)
        yield from self._verify_candidates(pyramid, weak_candidates, self._QUICK_VERIFICATION)

    def _verify_candidates(
        self, pyramid: _ImagePyramid, regions: list[Region], verification: _Verification
    ) -> Iterator[ScoredRegion]:
        input_size, zoom_out, min_score = verification
        views = (Region(region.x, region.y, region.side * zoom_out) for region in regions)
        return self._search_views(pyramid, views, input_size=input_size, min_score=min_score)

    def _search_views(
        self, pyramid: _ImagePyramid, views: Iterable[Region], **options: Any
    ) -> Iterator[ScoredRegion]:
        """Run the far model on every core, with the `options` of `DetectorModel.start`."""
        for batch in itertools.batched(views, self._TILE_BATCH_SIZE, strict=False):
            getters = [
                pyramid.start(self._far_model, view, skip_if_flat=True, **options) for view in batch
            ]
            for get_regions in getters:
                yield from get_regions()


class _ImagePyramid:
    """An image at successively halved resolutions, each computed once for all views."""

    _MAX_VIEW_PIXELS = 364  # `warp_region` would halve a larger view itself, for either model

    def __init__(self, image: Image) -> None:
        self._levels = [image]

    def start(
        self, model: DetectorModel, view: Region, **options: Any
    ) -> Callable[[], list[ScoredRegion]]:
        """As `DetectorModel.start`, on the coarsest level that has enough resolution."""
        levels = self._levels
        level = 0
        while view.side / 2**level > self._MAX_VIEW_PIXELS and min(levels[level].shape[:2]) > 1:
            level += 1
            if level == len(levels):  # the mean of four pixels takes a sixth of `pyrDown`'s time
                levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5))
        get_regions = model.start(levels[level], view.rescale(0.5**level), **options)
        return lambda: [
            ScoredRegion(region.rescale(2**level), score) for region, score in get_regions()
        ]


class _CascadeSearch(NamedTuple):
    """The side of the resampled view, and the range of face sizes in it, in pixels."""

    view_side: int
    min_face_side: int
    max_face_side: int


# The cascade is slow on a full frame, so each scale uses the lowest sufficient resolution.
_CASCADE_SEARCHES = {
    DetectionScale.FULL_FRAME: _CascadeSearch(160, 40, 160),
    DetectionScale.NEAR: _CascadeSearch(200, 24, 200),
    DetectionScale.FAR: _CascadeSearch(480, 20, 64),
    DetectionScale.TINY: _CascadeSearch(1200, 20, 56),
}


class ViolaJonesDetector:
    """OpenCV's Haar cascade for frontal faces."""

    _REGION_SCALE = 1.4  # the region's side divided by the box's
    _WINDOW_PIXELS = 20  # the cascade detects nothing smaller
    _RELIABLE_FACE_PIXELS = 24  # from this size in a view, it seldom misses a face

    def __init__(self) -> None:
        if not hasattr(cv2, "CascadeClassifier"):
            raise ModelPackError(
                "Viola-Jones needs opencv-contrib-python, and another OpenCV package has "
                "overwritten it. Run `pip install --force-reinstall --no-deps "
                "opencv-contrib-python`, which also has everything that opencv-python has."
            )
        path = Path(cv2.__file__).parent / "data" / "haarcascade_frontalface_alt2.xml"
        # Parsed from memory, because OpenCV cannot open every non-ASCII path on Windows.
        flags = cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY
        storage = cv2.FileStorage(path.read_text(encoding="utf-8"), flags)
        self._cascade = cv2.CascadeClassifier()
        self._cascade.read(storage.getFirstTopLevelNode())

    def detect(self, image: Image, scales: Collection[DetectionScale]) -> Iterator[Region]:
        for scale in sorted(scales):
            if scale == DetectionScale.EXHAUSTIVE:
                yield from self._search_at_scale(image, DetectionScale.TINY)
                yield from self._search_exhaustively(image)
            else:
                yield from self._search_at_scale(image, scale)

    def _search_at_scale(self, image: Image, scale: DetectionScale) -> list[Region]:
        view_side, min_side, max_side = _CASCADE_SEARCHES[scale]
        if scale > DetectionScale.FAR and max(image.shape) < 0.7 * view_side:
            return []
        view = _create_full_view(image, zoom_out=1.6 if scale == DetectionScale.FULL_FRAME else 1)
        to_image = view.to_image(view_side)
        gray = cv2.cvtColor(warp_region(image, to_image, view_side), cv2.COLOR_RGB2GRAY)
        return self._run_cascade(gray, to_image, min_side, max_side)

    def _search_exhaustively(self, image: Image) -> list[Region]:
        zoom = self._RELIABLE_FACE_PIXELS / MIN_FACE_PIXELS
        if min(image.shape[:2]) * zoom < self._WINDOW_PIXELS:
            return []
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        gray = cv2.resize(gray, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        # Twice the size that TINY detects reliably, so that no size falls between the searches.
        tiny_view_side = _CASCADE_SEARCHES[DetectionScale.TINY].view_side
        max_side = 2 * self._RELIABLE_FACE_PIXELS * max(max(gray.shape) / tiny_view_side, 1)
        return self._run_cascade(gray, np.eye(2, 3) / zoom, self._WINDOW_PIXELS, round(max_side))

    def _run_cascade(
        self, gray: Image, to_image: Floats, min_side: int, max_side: int
    ) -> list[Region]:
        boxes = self._cascade.detectMultiScale(
            gray,
            scaleFactor=1.15,
            minNeighbors=3,
            minSize=(min_side, min_side),
            maxSize=(max_side, max_side),
        )
        regions = []
        for left, top, side, _ in boxes:
            x, y = to_image @ (left + side / 2, top + side * 0.55, 1)
            region_side = side * to_image[0, 0] * self._REGION_SCALE
            regions.append(Region(float(x), float(y), float(region_side)))
        return regions


_DETECTOR_TYPES: dict[str, type[RegionDetector]] = {
    "mediapipe": MediaPipeDetector,
    "viola-jones": ViolaJonesDetector,
}


def create_region_detector(name: str) -> RegionDetector:
    """Return the detector called `name`. Raises `InputError`, with the valid names, if none is."""
    if name not in _DETECTOR_TYPES:
        raise InputError(f"There is no detector {name!r}. Choose {' or '.join(_DETECTOR_TYPES)}.")
    return _DETECTOR_TYPES[name]()


def _create_full_view(image: Image, zoom_out: float = 1) -> Region:
    height, width = image.shape[:2]
    return Region((width - 1) / 2, (height - 1) / 2, max(height, width) * zoom_out)


def _iter_tiles(image: Image, side: float) -> Iterator[Region]:
    """Cover `image` with square tiles that overlap by at least 15 %."""
    height, width = image.shape[:2]
    step = side / DETECTOR_CONFIGS["far"].input_size

    def compute_centers(length: int) -> list[float]:
        count = max(math.ceil((length - side) / (0.85 * side)), 0) + 1
        starts = np.linspace(0, length - side, count) if count > 1 else [(length - side) / 2]
        # At whole input pixels, resampling does not blur the tile.
        return [round(start / step) * step + (side - 1) / 2 for start in starts]

    return (Region(x, y, side) for y in compute_centers(height) for x in compute_centers(width))
