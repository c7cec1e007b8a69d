"""Tracking faces across frames. The detector runs only when a new face may have appeared."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from recognition.arrays import Image
from recognition.faces.detection import FaceDetector, has_overlap
from recognition.faces.detectors import DetectionScale
from recognition.faces.geometry import Box, Mesh, Region

_THUMBNAIL_SIZE = (64, 48)  # width and height in pixels, for detecting changes in the scene
_PATCH_PIXELS = 48  # side of the patch for detecting changes in a face
_MAX_PATCH_OVERSAMPLING = 4
_PATCH_FACE = np.s_[8:-8, 8:-8]  # the patch without its background
_MAX_REFIT_ITERATIONS = 6  # each follows a face that has jumped by about a tenth of its region
_MIN_CHANGED_PIXELS = 2  # of the thumbnail; one may be noise
_SHOULDER_FACE_WIDTHS = 1.5  # by which a body extends beyond each side of its face


@dataclass(frozen=True, slots=True)
class TrackerConfig:
    """Parameters for tracking faces through a stream, and for the state of each track."""

    # When the detector runs.
    search_interval_seconds: float = 0.19  # a new face is detected within a quarter of a second
    still_search_interval_seconds: float = 2.0  # while nothing changes
    changed_gray_levels: float = 14  # by which a pixel of the thumbnail counts as changed
    cut_fraction: float = 0.2  # of the thumbnail that changes at a scene cut, which starts a search
    # The search for small faces runs on tiles, and costs up to 20 times as much in an HD frame.
    tile_search_interval_seconds: float = 0.5  # below `max_track_age_seconds`
    slow_tile_search_interval_seconds: float = 4.0  # while all faces in view are large
    large_face_fraction: float = 0.1  # of the frame's longer side, as at a desk

    # Updating a mesh.
    max_track_age_seconds: float = 0.7  # for which a lost face may rejoin its track
    max_return_offset: float = 0.7  # in face sides; its identity is verified afterward
    still_gray_levels: float = 6  # if no part of a face changes more, its mesh is reused
    # While the head is steady, a mesh is reused this long: 15 fits a second resolve syllables.
    steady_fit_interval_seconds: float = 0.05
    max_steady_change: float = 0.05  # of the face's contrast; landmarks move under 1 % of its size
    max_stray_offset: float = 0.5  # in region sides; a mesh this near a face may be a part of it
    max_patch_drift: float = 0.1  # within it, the reference patch still contains the whole face

    # The state of a track.
    max_embedding_age_seconds: float = 0.5  # of an unchanged face: bounds how long an error lasts
    max_size_change: float = 0.05  # fraction; with more, it may have crossed a quality limit
    verify_identity: bool = True  # a new face in an old box resets the state
    carry_defects: bool = True  # into profile views, in which none can be detected
    attribute_interval_seconds: float = 0.5  # gender and age change slowly, and cost time
    attribute_update_weight: float = 0.25  # of the newest estimate, which averages two seconds
    max_samples: int = 24  # as many as one enrollment keeps
    max_sample_cosine: float = 0.93  # a closer sample would add nothing to a template

    # Lip activity. Lengths are in face sizes.
    lip_window_seconds: float = 2.0  # a few words
    min_lip_travel: float = 0.08  # in that window, excluding jitter
    lip_jitter: float = 0.003  # of the mesh's lips in a still face
    min_lip_swings: float = 2.5  # over their range; a smile or a yawn makes two


DEFAULT_TRACKER_CONFIG = TrackerConfig()


@dataclass(slots=True, eq=False, weakref_slot=True)
class Track:
    """One face's position over time. Hashed by identity, so it can key that face's state."""

    mesh: Mesh
    last_seen_seconds: float
    is_visible: bool = True
    last_fit_seconds: float = -math.inf
    reference_patch: tuple[Region, Image] | None = None  # a region, and its pixels at the last fit


class Tracker:
    """Tracks faces by refitting their meshes, and runs the detector at intervals."""

    def __init__(self, detector: FaceDetector, config: TrackerConfig) -> None:
        self._config = config
        self._detector = detector
        self.tracks: list[Track] = []  # oldest first, including the recently lost
        self._last_search_seconds = -math.inf
        self._last_search_thumbnail: Image | None = None
        self._last_tile_search_seconds = -math.inf
        self._last_tile_search_thumbnail: Image | None = None
        self._image_shape: tuple[int, ...] = ()

    def update(self, image: Image, seconds: float) -> dict[Track, Mesh]:
        """Return the mesh of each track visible in the frame at `seconds`, largest first."""
        if image.shape != self._image_shape or seconds < self._last_search_seconds:  # a new stream
            self.tracks = []
            self._last_search_seconds = -math.inf
            self._last_tile_search_seconds = -math.inf
            self._last_tile_search_thumbnail = None
            self._image_shape = image.shape
        active_tracks = [track for track in self.tracks if track.is_visible]
        is_due = self._is_search_due(image, seconds, [track.mesh for track in active_tracks])
        regions = self._start_search(image, seconds) if is_due else None

        visible_tracks: list[Track] = []
        for track in active_tracks:
            mesh = self._refit_mesh(track, image, seconds)
            if mesh and not has_overlap(mesh.region, (other.mesh for other in visible_tracks)):
                track.mesh = mesh
                track.last_seen_seconds = seconds
                visible_tracks.append(track)
            else:
                track.is_visible = False
                if not self._is_large(track.mesh):  # only a search of tiles may find it again
                    self._last_tile_search_thumbnail = None
        self.tracks = [
            track
            for track in self.tracks
            if seconds - track.last_seen_seconds <= self._config.max_track_age_seconds
        ]

        if regions is None and len(visible_tracks) < len(active_tracks):
            regions = self._start_search(image, seconds)
        if regions is not None:
            visible_tracks = self._finish_search(image, seconds, list(regions), visible_tracks)
        known_meshes = [track.mesh for track in visible_tracks]
        meshes = self._search_tiles_if_due(image, seconds, known_meshes)
        visible_tracks += [self._assign_track(mesh, seconds) for mesh in meshes]
        visible_tracks.sort(key=lambda track: -track.mesh.size)
        return {track: track.mesh for track in visible_tracks}

    def _finish_search(
        self, image: Image, seconds: float, regions: list[Region], tracks: list[Track]
    ) -> list[Track]:
        """Return the visible tracks, given the refitted `tracks` and the detected `regions`."""
        meshes = self._detector.fit_new_meshes(image, regions, [track.mesh for track in tracks])
        if not meshes and not tracks:
            meshes = self._detector.search(image, [DetectionScale.FULL_FRAME])
        # After a jump, a mesh can settle on half of the face, which is then detected as a new one.
        other_regions = [region for region in regions if not has_overlap(region, meshes)]
        for track in tracks:
            offsets = (track.mesh.region.compute_offset(mesh.region) for mesh in meshes)
            if any(offset < self._config.max_stray_offset for offset in offsets):
                track.is_visible = any(has_overlap(other, [track.mesh]) for other in other_regions)
        confirmed_tracks = [track for track in tracks if track.is_visible]
        return confirmed_tracks + [self._assign_track(mesh, seconds) for mesh in meshes]

    def _refit_mesh(self, track: Track, image: Image, seconds: float) -> Mesh | None:
        config = self._config
        region, reference = track.reference_patch or (track.mesh.region, None)
        patch = _create_patch(image, region)
        if reference is not None:
            if cv2.norm(patch, reference, cv2.NORM_INF) <= config.still_gray_levels:
                return track.mesh
            is_recent = 0 <= seconds - track.last_fit_seconds < config.steady_fit_interval_seconds
            if is_recent and _compute_face_change(patch, reference) < config.max_steady_change:
                return track.mesh
        track.last_fit_seconds = seconds
        mesh = self._detector.fit(image, track.mesh.region, _MAX_REFIT_ITERATIONS)
        # The region is reused until the face leaves it, which saves warping a second patch.
        is_inside = mesh and mesh.region.compute_drift(region) < config.max_patch_drift
        track.reference_patch = (region, patch) if is_inside else None
        return mesh

    def _is_search_due(self, image: Image, seconds: float, known_meshes: list[Mesh]) -> bool:
        config = self._config
        elapsed_seconds = seconds - self._last_search_seconds
        is_early = elapsed_seconds < config.search_interval_seconds
        if is_early and known_meshes:  # a scene cut would lose a track, which starts a search
            return False
        reference = self._last_search_thumbnail
        if elapsed_seconds >= config.still_search_interval_seconds or reference is None:
            return True
        fraction = self._compute_change(image, reference, [mesh.box for mesh in known_meshes])
        return fraction >= config.cut_fraction if is_early else fraction > 0

    def _search_tiles_if_due(
        self, image: Image, seconds: float, known_meshes: list[Mesh]
    ) -> list[Mesh]:
        """Return new small faces. The movements of a person at a desk never start this search."""
        config = self._config
        large_boxes = [mesh.box for mesh in known_meshes if self._is_large(mesh)]
        interval_seconds = config.tile_search_interval_seconds
        if 0 < len(large_boxes) == len(known_meshes):
            interval_seconds = config.slow_tile_search_interval_seconds
            if self._last_tile_search_seconds == -math.inf:  # keeps the first result fast
                self._last_tile_search_seconds = seconds
        if seconds - self._last_tile_search_seconds < interval_seconds:
            return []
        self._last_tile_search_seconds = seconds
        reference = self._last_tile_search_thumbnail
        bodies = [_estimate_body_box(box, image.shape[0]) for box in large_boxes]
        if reference is not None and not self._compute_change(image, reference, bodies):
            return []
        self._last_tile_search_thumbnail = _create_thumbnail(image)
        return self._detector.search(image, [DetectionScale.TINY], known_meshes)

    def _compute_change(self, image: Image, reference: Image, ignored_boxes: list[Box]) -> float:
        """Return the fraction of `image` that differs from the thumbnail `reference`."""
        difference = cv2.absdiff(_create_thumbnail(image), reference)
        change_mask = difference > self._config.changed_gray_levels
        scale = np.divide(_THUMBNAIL_SIZE, image.shape[1::-1])
        for box in ignored_boxes:
            corners = np.reshape(box, (2, 2)) * scale
            (left, top), (right, bottom) = np.maximum(corners, 0).astype(int)
            change_mask[top : bottom + 1, left : right + 1] = False
        return float(change_mask.mean()) if change_mask.sum() >= _MIN_CHANGED_PIXELS else 0.0

    def _is_large(self, mesh: Mesh) -> bool:
        return mesh.size >= self._config.large_face_fraction * max(self._image_shape)

    def _start_search(self, image: Image, seconds: float) -> Iterator[Region]:
        scales = [DetectionScale.NEAR, DetectionScale.FAR]
        regions = self._detector.start_search(image, scales)
        self._last_search_seconds = seconds
        self._last_search_thumbnail = _create_thumbnail(image)
        return regions

    def _assign_track(self, mesh: Mesh, seconds: float) -> Track:
        """Move the nearest lost track to `mesh`, or start a new track if none is in range."""

        def compute_offset(track: Track) -> float:
            return track.mesh.region.compute_offset(mesh.region)

        candidates = [
            track
            for track in self.tracks
            if not track.is_visible and compute_offset(track) < self._config.max_return_offset
        ]
        if not candidates:
            self.tracks.append(Track(mesh, seconds))
            return self.tracks[-1]
        track = min(candidates, key=compute_offset)
        track.mesh = mesh
        track.last_seen_seconds = seconds
        track.is_visible = True
        track.reference_patch = None
        return track


def _create_patch(image: Image, region: Region) -> Image:
    """Resample `region` by oversampling, which takes half the time of `warp_region`."""
    factor = min(math.ceil(region.side / (2 * _PATCH_PIXELS)), _MAX_PATCH_OVERSAMPLING)
    size = factor * _PATCH_PIXELS
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    samples = cv2.warpAffine(
        image, region.to_image(size), (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    patch = cv2.resize(samples, (_PATCH_PIXELS, _PATCH_PIXELS), interpolation=cv2.INTER_AREA)
    return cv2.blur(patch, (2, 2))  # suppresses a camera's noise


def _compute_face_change(patch: Image, reference: Image) -> float:
    """Return the RMS difference between two patches of a face, relative to its contrast."""
    face = reference[_PATCH_FACE]
    contrast = cv2.norm(cv2.meanStdDev(face)[1]) * len(face)
    return cv2.norm(patch[_PATCH_FACE], face) / max(contrast, 1)


def _estimate_body_box(face_box: Box, image_height: int) -> Box:
    margin = round(_SHOULDER_FACE_WIDTHS * (face_box.right - face_box.left))
    return Box(face_box.left - margin, 0, face_box.right + margin, image_height)


def _create_thumbnail(image: Image) -> Image:
    step = max(image.shape[1] // (4 * _THUMBNAIL_SIZE[0]), 1)
    return cv2.resize(image[::step, ::step, 1], _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
