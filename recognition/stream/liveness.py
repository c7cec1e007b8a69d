"""Liveness detection: tells a live head from a printed photo by a 3D turn or a blink.

The mesh also reports turns and closed eyes for a tilted print, so it only proposes frames to
compare. The pixels of those frames decide.
"""

import contextlib
from collections import deque
from enum import StrEnum

import cv2
import numpy as np

from recognition.arrays import Floats, Image
from recognition.faces.alignment import (
    CROP_SIZE,
    FaceCrop,
    compute_spline_matrix,
    warp_to_mean_shape,
)
from recognition.faces.geometry import LEFT_EYE, RIGHT_EYE

# fmt: off
_HOMOGRAPHY_LANDMARKS = [  # brows, eyes, nose, cheeks and mouth
    70, 105, 107, 336, 334, 300, 33, 133, 362, 263, 168, 1, 4, 5, 205, 425, 61, 291, 0, 17,
]
# fmt: on
_RIGID_LANDMARKS = [33, 133, 362, 263, 168, 1, 105, 334]  # these do not move in a blink
_CONTROL_LANDMARKS = (98, 327, 105, 334)  # nose and brows

_YAW_BIN_DEGREES = 5
# The yaw difference between two views that are compared.
_MIN_TURN_DEGREES = 14.0
_MAX_TURN_DEGREES = 40.0
_PREFERRED_TURN_DEGREES = 25
_MIN_CORRELATION = 0.6  # below this, two views do not show one well-fitted face
_MIN_PLANAR_CORRELATION = 0.85  # a homography maps a flat print almost exactly
_CORRELATION_MARGIN = 0.04  # by which one model's correlation must exceed the other's
_MIN_3D_PAIR_COUNT = 3

_BLINK_WINDOW_SECONDS = 0.6
_MAX_CLOSED_EYE_RATIO = 0.85  # of the eye opening before and after the blink
_MAX_BLINK_POSE_RANGE_DEGREES = 5
_MIN_OPEN_EYE_CORRELATION = 0.9  # between the frames before and after the blink
_MIN_EYE_TO_CONTROL_RATIO = 2.5  # pixel change at each eye, over that at the control landmarks
_MIN_EYE_TO_DRIFT_RATIO = 1.5  # the same, over the change between the two frames with open eyes

_INVERSE_WARP_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-3)


class LivenessSign(StrEnum):
    """What showed that a face is live. The values are displayed to the user."""

    HEAD_TURN = "the head turned in three dimensions"
    BLINK = "the eyes blinked"


class LivenessDetector:
    """Examines the frames of one track. `sign` is None until the face has proved to be live."""

    def __init__(self) -> None:
        self.sign: LivenessSign | None = None
        self._spline_matrix: Floats | None = None
        self._views: dict[int, FaceCrop] = {}  # the latest crop in each yaw bin
        self._3d_pair_count = 0
        self._planar_pair_count = 0
        self._recent_crops: deque[tuple[float, FaceCrop]] = deque()  # with their time in seconds

    def update(self, crop: FaceCrop, seconds: float) -> None:
        """Examine the track's next `crop`, from the stream time `seconds`."""
        if self.sign is None and self._detect_turn(crop):
            self.sign = LivenessSign.HEAD_TURN
        if self.sign is None and self._detect_blink(crop, seconds):
            self.sign = LivenessSign.BLINK

    def _detect_turn(self, crop: FaceCrop) -> bool:
        """Two views of a head match best through its mesh; two of a print, through a homography."""
        yaw = crop.mesh.pose.yaw
        turns = {view: abs(view.mesh.pose.yaw - yaw) for view in self._views.values()}
        self._views[round(yaw / _YAW_BIN_DEGREES)] = crop
        views = [
            view for view, turn in turns.items() if _MIN_TURN_DEGREES <= turn <= _MAX_TURN_DEGREES
        ]
        views.sort(key=lambda view: abs(turns[view] - _PREFERRED_TURN_DEGREES))
        for view in views[:2]:
            via_mesh = self._correlate_via_mesh(view, crop)
            via_homography = self._correlate_via_homography(view, crop)
            if via_mesh > max(_MIN_CORRELATION, via_homography + _CORRELATION_MARGIN):
                self._3d_pair_count += 1
            if via_homography > max(_MIN_PLANAR_CORRELATION, via_mesh + 2 * _CORRELATION_MARGIN):
                self._planar_pair_count += 1
        # 3D pairs must be the majority, or a print that is moved long enough would pass by chance.
        is_majority = self._3d_pair_count > self._planar_pair_count
        return is_majority and self._3d_pair_count >= _MIN_3D_PAIR_COUNT

    def _detect_blink(self, crop: FaceCrop, seconds: float) -> bool:
        """In a blink the pixels of both eyes change and change back, and no others do."""
        self._recent_crops.append((seconds, crop))
        while seconds - self._recent_crops[0][0] > _BLINK_WINDOW_SECONDS:
            self._recent_crops.popleft()
        crops = [recent_crop for _, recent_crop in self._recent_crops]
        openings = [_measure_eye_opening(recent_crop) for recent_crop in crops]
        closed_index = int(np.argmin(openings))
        open_index = int(np.argmax(openings[: closed_index + 1]))
        if openings[closed_index] > _MAX_CLOSED_EYE_RATIO * min(openings[open_index], openings[-1]):
            return False
        poses = [recent_crop.mesh.pose for recent_crop in crops[open_index:]]
        if np.ptp(poses, axis=0).max() > _MAX_BLINK_POSE_RANGE_DEGREES:
            return False
        open_crop = crops[open_index]
        closed_crop = crops[closed_index]
        if self._correlate_via_mesh(open_crop, crop) < _MIN_OPEN_EYE_CORRELATION:
            return False
        if self._correlate_via_mesh(closed_crop, crop) < _MIN_CORRELATION:
            return False
        *eyes_closing, control_closing = _measure_changes(closed_crop, open_crop)
        *eyes_opening, control_opening = _measure_changes(closed_crop, crop)
        drift = max(_measure_changes(open_crop, crop))
        eye_change = min(*eyes_closing, *eyes_opening)
        return (
            eye_change > _MIN_EYE_TO_CONTROL_RATIO * max(control_closing, control_opening)
            and eye_change > _MIN_EYE_TO_DRIFT_RATIO * drift
        )

    def _correlate_via_mesh(self, first: FaceCrop, second: FaceCrop) -> float:
        return self._correlate(first, _apply_band_pass(second), second.mesh.points)

    def _correlate_via_homography(self, first: FaceCrop, second: FaceCrop) -> float:
        first_points = first.mesh.points[_HOMOGRAPHY_LANDMARKS, :2]
        second_points = second.mesh.points[_HOMOGRAPHY_LANDMARKS, :2]
        initial = cv2.findHomography(first_points, second_points)[0].astype(np.float32)
        homographies: list[Image] = [initial]
        filtered = _apply_band_pass(second)
        face_mask = np.zeros(filtered.shape, np.uint8)
        cv2.fillConvexPoly(face_mask, cv2.convexHull(second_points.astype(np.int32)), 1)
        with contextlib.suppress(cv2.error):  # raised when the refinement does not converge
            _, refined = cv2.findTransformECC(
                _apply_band_pass(first),
                filtered,
                warpMatrix=initial.copy(),
                motionType=cv2.MOTION_HOMOGRAPHY,
                criteria=_ECC_CRITERIA,
                inputMask=face_mask,
                gaussFiltSize=1,
            )
            homographies.append(refined)
        warped_images = (
            cv2.warpPerspective(
                filtered, homography, (CROP_SIZE, CROP_SIZE), flags=_INVERSE_WARP_FLAGS
            )
            for homography in homographies
        )
        return max(self._correlate(first, warped, first.mesh.points) for warped in warped_images)

    def _correlate(self, first: FaceCrop, filtered: Image, points: Floats) -> float:
        """Correlate the centers of `first` and of a `filtered` face with the landmarks `points`."""
        if self._spline_matrix is None:
            self._spline_matrix = compute_spline_matrix(
                first.mesh.shape, (0.95, 0.85), (64, 64), stiffness=0
            )
        matrix = self._spline_matrix
        first_region = warp_to_mean_shape(_apply_band_pass(first), first.mesh.points, matrix)
        second_region = warp_to_mean_shape(filtered, points, matrix)
        return float(cv2.matchTemplate(first_region, second_region, cv2.TM_CCOEFF_NORMED)[0, 0])


def _measure_eye_opening(crop: FaceCrop) -> float:
    """Return the mean ratio of the eyes' height to their width."""
    outer, inner, top, bottom = crop.mesh.points[[LEFT_EYE, RIGHT_EYE]].swapaxes(0, 1)
    heights = np.linalg.norm(top - bottom, axis=1)
    widths = np.linalg.norm(outer - inner, axis=1)
    return float((heights / widths).mean())


def _measure_changes(first: FaceCrop, second: FaceCrop) -> tuple[float, float, float]:
    """Return the mean gray difference at the left eye, the right eye and the control landmarks."""
    first_points = first.mesh.points[_RIGID_LANDMARKS, :2]
    second_points = second.mesh.points[_RIGID_LANDMARKS, :2]
    transform = cv2.estimateAffinePartial2D(first_points, second_points, None, cv2.RANSAC, 1e3)[0]
    size = (CROP_SIZE, CROP_SIZE)
    aligned = cv2.warpAffine(second.image, transform, size, flags=_INVERSE_WARP_FLAGS)
    difference = cv2.absdiff(first.image, aligned)

    def average_patch(landmarks: list[int]) -> float:
        center = first.mesh.points[landmarks, :2].mean(axis=0).tolist()
        return float(cv2.getRectSubPix(difference, (16, 8), center).mean())

    control_change = np.mean([average_patch([landmark]) for landmark in _CONTROL_LANDMARKS])
    return average_patch(LEFT_EYE), average_patch(RIGHT_EYE), max(float(control_change), 1.0)


def _apply_band_pass(crop: FaceCrop) -> Image:
    """Return only the local contrast of `crop`, since a turn also changes the shading."""
    gray = crop.to_log_gray()
    return cv2.GaussianBlur(gray, (0, 0), 1.2) - cv2.GaussianBlur(gray, (0, 0), 6)
