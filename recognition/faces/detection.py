"""From an image to the meshes of its faces, and the choice of its main face."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import cv2
import numpy as np

from recognition.arrays import Image
from recognition.faces.detectors import DetectionScale, RegionDetector, create_region_detector
from recognition.faces.geometry import Mesh, Region
from recognition.faces.mediapipe_models import MeshModel

# Times the next person's prominence or votes. Two people at one desk differ by less.
DOMINANCE_RATIO = 1.3
_OFF_CENTER_PENALTY = 1.4  # gives a face in a corner of a square image a prominence of 0

_MAX_NEAR_ONLY_PIXELS = 320  # in an image up to this size, NEAR covers every usable face
_MAX_FAR_ONLY_PIXELS = 640  # in a webcam's frame, FAR nearly reaches the smallest usable face
_MAX_CONVERGED_DRIFT = 0.06  # a region this close to the previous one gives the same landmarks
_MAX_FIT_ITERATIONS = 3  # the mesh has nearly always converged by then
_MAX_SAME_FACE_OFFSET = 0.25  # between region centers, in sides; two heads cannot be closer

# The search for faces that the image's border truncates.
_MIRROR_VIEW_PIXELS = 128  # the input size of a NEAR search
_STRIP_PIXELS = _MIRROR_VIEW_PIXELS // 4  # two border strips and their reflections fill one view
_MAX_MIRROR_OFFSET = 0.15  # region sides; a face farther from the axis is whole, so already found
# Skin of any tone has this chroma. Most images have none at their borders, and skip the search.
_MIN_SKIN_YCRCB = (0, 133, 77)
_MAX_SKIN_YCRCB = (255, 173, 127)
_MIN_SKIN_ROWS = _MIRROR_VIEW_PIXELS // 10  # a near face is an eighth of the view, less its eyes


class FaceDetector:
    """Fits the same mesh model to either detector's regions, so alignment is the same for both."""

    def __init__(self, detector_name: str = "mediapipe") -> None:
        self._region_detector = create_region_detector(detector_name)
        self._mesh_model = MeshModel()

    def detect_faces(self, image: Image) -> list[Mesh]:
        """Return the mesh of every face in an RGB `image`, largest first."""
        meshes = self.search(image, [DetectionScale.NEAR, *_list_distant_scales(image)])
        return self._complete_search(image, meshes)

    def detect_faces_in_batch(self, images: Sequence[Image]) -> list[list[Mesh]]:
        """As `detect_faces`. Each model runs on all `images` in turn, to stay in the CPU cache."""
        if len(images) == 1:  # its two searches run concurrently instead
            return [self.detect_faces(images[0])]
        detect = self._region_detector.detect
        near_regions = [list(detect(image, [DetectionScale.NEAR])) for image in images]
        far_regions = [list(detect(image, _list_distant_scales(image))) for image in images]
        meshes_by_image = [
            self.fit_new_meshes(image, near + far, [])
            for image, near, far in zip(images, near_regions, far_regions, strict=True)
        ]
        return list(map(self._complete_search, images, meshes_by_image, strict=True))

    def search(
        self, image: Image, scales: Collection[DetectionScale], known_meshes: Sequence[Mesh] = ()
    ) -> list[Mesh]:
        """Return the faces at `scales` that overlap none of `known_meshes`."""
        return self.fit_new_meshes(image, self.start_search(image, scales), known_meshes)

    def start_search(self, image: Image, scales: Collection[DetectionScale]) -> Iterator[Region]:
        """Return the regions for `fit_new_meshes`. A spare core starts on them at once."""
        return self._region_detector.detect(image, scales)

    def fit(
        self, image: Image, region: Region, max_iterations: int = _MAX_FIT_ITERATIONS
    ) -> Mesh | None:
        """Return the mesh of the face in `region`, refitted until it converges, or None."""
        for iteration in range(max_iterations):
            mesh, presence_logit = self._mesh_model.fit(image, region)
            if presence_logit < 0 and iteration:  # the first region may only be inaccurate
                return None
            if presence_logit >= 0 and mesh.region.compute_drift(region) < _MAX_CONVERGED_DRIFT:
                break
            region = mesh.region
        return mesh

    def _complete_search(self, image: Image, meshes: list[Mesh]) -> list[Mesh]:
        """Add the results of the conditional searches to `meshes`, and sort by size."""
        is_small = not _list_distant_scales(image)
        is_empty = not meshes
        if is_empty:
            fallback_scales = [DetectionScale.FAR] if is_small else []
            meshes = self.search(image, [DetectionScale.FULL_FRAME, *fallback_scales])
        if max(image.shape) > _MAX_FAR_ONLY_PIXELS or (is_empty and not is_small):
            meshes += self.search(image, [DetectionScale.EXHAUSTIVE], meshes)
        if not is_small:
            regions = _detect_truncated_faces(image, self._region_detector)
            meshes += self.fit_new_meshes(image, regions, meshes)
        return sorted(meshes, key=lambda mesh: -mesh.size)

    def fit_new_meshes(
        self, image: Image, regions: Iterable[Region], known_meshes: Sequence[Mesh]
    ) -> list[Mesh]:
        """Return one mesh for each face in `regions` that overlaps none of `known_meshes`."""
        meshes = list(known_meshes)
        for region in regions:
            mesh = None if has_overlap(region, meshes) else self.fit(image, region)
            if mesh and not has_overlap(mesh.region, meshes):
                meshes.append(mesh)
        return meshes[len(known_meshes) :]


def _list_distant_scales(image: Image) -> list[DetectionScale]:
    if max(image.shape) <= _MAX_NEAR_ONLY_PIXELS:
        return []
    return [DetectionScale.FAR]


def _detect_truncated_faces(image: Image, detector: RegionDetector) -> list[Region]:
    """Return regions centered on the left or right border that may contain half a face.

    No detector finds half a face. Faces are symmetric, so reflecting the border completes them.
    """
    height, width = image.shape[:2]
    scale = max(height, width) / _MIRROR_VIEW_PIXELS
    row_count = round(height / scale)
    strip_width = round(_STRIP_PIXELS * scale)
    if row_count < _MIN_SKIN_ROWS or strip_width > width or not _has_border_skin(image, row_count):
        return []
    step = max(int(scale / 2), 1)
    left, right = (
        cv2.resize(strip[::step, ::step], (_STRIP_PIXELS, row_count), interpolation=cv2.INTER_AREA)
        for strip in (image[:, :strip_width], image[:, -strip_width:])
    )
    mirrored = np.hstack([left[:, ::-1], left, right, right[:, ::-1]])
    return [
        Region(border_x, region.y * scale, region.side * scale)
        for region in detector.detect(mirrored, [DetectionScale.NEAR])
        for axis_x, border_x in ((_STRIP_PIXELS, 0), (3 * _STRIP_PIXELS, width - 1))
        if abs(region.x - axis_x) < _MAX_MIRROR_OFFSET * region.side
    ]


def _has_border_skin(image: Image, row_count: int) -> bool:
    borders = cv2.resize(image[:, [0, -1]], (2, row_count))
    mask = cv2.inRange(cv2.cvtColor(borders, cv2.COLOR_RGB2YCrCb), _MIN_SKIN_YCRCB, _MAX_SKIN_YCRCB)
    return bool(np.count_nonzero(mask, axis=0).max() >= _MIN_SKIN_ROWS)


def has_overlap(region: Region, meshes: Iterable[Mesh]) -> bool:
    """Return whether `region` covers the same face as one of `meshes`."""
    return any(region.compute_offset(mesh.region) < _MAX_SAME_FACE_OFFSET for mesh in meshes)


def compute_prominence(mesh: Mesh, image_shape: tuple[int, ...]) -> float:
    """Return the face's size in pixels, discounted by its distance from the image's center."""
    height, width = image_shape[:2]
    center = Region(width / 2, height / 2, max(height, width))
    return mesh.size * (1 - _OFF_CENTER_PENALTY * mesh.region.compute_offset(center))


def select_main_face(meshes: Sequence[Mesh], image: Image) -> Mesh:
    """Return the most prominent of `meshes`, which must not be empty."""
    return max(meshes, key=lambda mesh: compute_prominence(mesh, image.shape))


def find_dominant_face(meshes: Sequence[Mesh], image_shape: tuple[int, ...]) -> Mesh | None:
    """Return the mesh that is `DOMINANCE_RATIO` times as prominent as all others, or None."""
    first, *others = sorted(meshes, key=lambda mesh: -compute_prominence(mesh, image_shape))
    limit = compute_prominence(first, image_shape) / DOMINANCE_RATIO
    return None if any(compute_prominence(mesh, image_shape) > limit for mesh in others) else first
