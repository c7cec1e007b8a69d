"""Training examples: each face's original, and copies with synthetic light, glasses and camera."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from recognition.arrays import Bools, Floats, Image, Ints, l2_normalize
from recognition.faces.alignment import CROP_SIZE, FaceCrop
from recognition.faces.geometry import LEFT_EYE, RIGHT_EYE, Mesh
from recognition.fitting.datasets import FaceLocator, LabeledImage, LocatedFace
from recognition.parallel import map_threads
from recognition.progress import Progress, track_progress

_GAMMA = 2.2
_LINEARIZATION_LUT = ((np.arange(256) / 255) ** _GAMMA).astype(np.float32)
_GAIN_MAP_SIZE = 44  # pixels per side of the coarse map on which shading is computed


class PhotometricAugmenter:
    """Simulates random capture conditions. A seed gives every face the same conditions."""

    def __init__(self, mean_shape: Floats) -> None:
        _, neighbor_indices = KDTree(mean_shape[:, :2]).query(mean_shape[:, :2], k=12)
        neighbors = mean_shape[neighbor_indices]
        normals = np.linalg.svd(neighbors - neighbors.mean(axis=1, keepdims=True)).Vh[:, 2]
        self._normals = normals * -np.sign(normals[:, 2:])  # toward the camera

    def apply(self, crop: FaceCrop, seed: int) -> FaceCrop:
        """Return a copy of `crop` with the glasses, lighting and camera sampled from `seed`."""
        glasses_rng, lighting_rng, camera_rng = np.random.default_rng(seed).spawn(3)
        image = crop.image
        if glasses_rng.random() < 0.25:
            image = _draw_glasses(image, crop.mesh, glasses_rng)
        linear = np.asarray(cv2.LUT(image, _LINEARIZATION_LUT), np.float32)
        radiance = linear * self._sample_gain(crop.mesh, lighting_rng)
        return FaceCrop(_simulate_camera(radiance, camera_rng), crop.mesh)

    def _sample_gain(self, mesh: Mesh, rng: Generator) -> Floats:
        """Return the (H, W, 3) gain of ambient light plus one or two tinted directional lights."""
        normals = self._normals @ mesh.axes
        points = (mesh.points - mesh.points.mean(axis=0)) / mesh.size
        gain = np.full((len(normals), 3), math.exp(rng.uniform(-2.5, 0)))
        for _ in range(rng.integers(1, 3)):
            direction = l2_normalize(rng.normal((0, -0.35, -0.45), (0.9, 0.7, 0.55)))
            diffuse = np.maximum(normals @ direction, 0) * _compute_visibility(points, direction)
            specular = rng.uniform(0, 0.6) * diffuse**12
            gain += (diffuse + specular)[:, None] * rng.lognormal(0, 0.12, 3)
        gain /= gain.mean()
        size = _GAIN_MAP_SIZE
        x, y = np.clip(mesh.points[:, :2].T * size / CROP_SIZE, 0, size - 1).astype(int)
        sums: Image = np.zeros((size, size, 4), np.float32)  # RGB gain and landmark count
        np.add.at(sums, (y, x), np.column_stack([gain, np.ones(len(gain))]))
        sums = cv2.GaussianBlur(sums, (0, 0), 0.8) + 0.02 * cv2.GaussianBlur(sums, (0, 0), 3) + 1e-5
        smooth_noise = cv2.resize(rng.lognormal(0, 0.2, (5, 5)), (size, size))[..., None]
        gain_map = (sums[..., :3] / sums[..., 3:] * smooth_noise).astype(np.float32)
        return np.asarray(cv2.resize(gain_map, (CROP_SIZE, CROP_SIZE)), np.float32)


def _compute_visibility(points: Floats, light_direction: Floats) -> Floats:
    """Return each landmark's exposure to the light, from 0.1 to 1, by shadow mapping."""
    heights = points @ light_direction
    projected = np.linalg.svd(light_direction[None]).Vh[1:] @ points.T
    x, y = np.clip(projected * 20 + 16, 0, 31).astype(int)
    shadow_map = np.full((32, 32), -1.0)
    np.maximum.at(shadow_map, (y, x), heights)
    return np.clip(1.5 - 10 * (shadow_map[y, x] - heights), 0.1, 1)


def _simulate_camera(radiance: Floats, rng: Generator) -> Image:
    """Apply exposure, lens glare, a tone curve, blur or sharpening, sensor noise and JPEG."""
    exposure = math.exp(rng.uniform(-2.6, 1.7))
    glare = 0.25 * rng.random() ** 3
    image = cv2.pow((radiance + glare) * exposure, rng.uniform(0.8, 1.3) / _GAMMA)
    sharpening = max(rng.uniform(-1.5, 1.5), 0)
    blurred = cv2.GaussianBlur(image, (5, 5), 0)
    image = cv2.addWeighted(image, 1 + sharpening, blurred, -sharpening, 0)
    size = round(CROP_SIZE * min(rng.uniform(0.4, 1.3), 1))
    image = cv2.resize(np.minimum(image, 1), (size, size), interpolation=cv2.INTER_AREA)
    jpeg_quality = int(rng.integers(45, 95))
    noise_std = rng.uniform(0, 3)
    image = image * 255 + rng.standard_normal((size, size, 1), np.float32) * noise_std
    _, jpeg = cv2.imencode(
        ".jpg", np.clip(image, 0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality]
    )
    return cv2.resize(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)), (CROP_SIZE, CROP_SIZE))


def _draw_glasses(image: Image, mesh: Mesh, rng: Generator) -> Image:
    right, down, back = mesh.axes
    eyes = mesh.points[[LEFT_EYE, RIGHT_EYE]].mean(axis=1)
    eye_distance = float(np.linalg.norm(eyes[1] - eyes[0]))
    half_width = eye_distance * rng.uniform(0.36, 0.44)
    half_height = eye_distance * rng.uniform(0.18, 0.33)
    # Each rim is a superellipse.
    angles = np.linspace(0, 2 * math.pi, 25)
    exponent = rng.uniform(0.4, 1)
    x, y = (np.sign(wave) * abs(wave) ** exponent for wave in (np.cos(angles), np.sin(angles)))
    rim = np.outer(x * half_width, right) + np.outer(y * half_height, down)
    offset = eye_distance * (rng.uniform(0, 0.12) * down - 0.25 * back)
    left_rim, right_rim = eyes[:, None] + rim + offset
    bridge = [left_rim[23], right_rim[13]]
    left_temple = [left_rim[13], mesh.points[127]]
    right_temple = [right_rim[23], mesh.points[356]]
    polylines = [
        (np.array(line)[:, :2] * 16).astype(np.int32)  # fixed point, with 4 fractional bits
        for line in (left_rim, right_rim, bridge, left_temple, right_temple)
    ]

    overlay = image.copy()
    color = (rng.uniform(0, 1) ** 2 * 170 + rng.uniform(0, 30, 3)).tolist()
    thickness = int(rng.integers(1, 3))
    cv2.polylines(overlay, polylines, False, color, thickness, cv2.LINE_AA, shift=4)
    glint_offset = rng.uniform(-0.2, 0.2, 2) * eye_distance
    glint_radius = rng.uniform(-2, 3)
    if glint_radius > 1:
        for eye in eyes:
            center = tuple((eye[:2] + glint_offset).astype(int).tolist())
            cv2.circle(overlay, center, round(glint_radius), (190, 200, 250), -1, cv2.LINE_AA)
    opacity = rng.uniform(0.5, 1)
    return cv2.addWeighted(overlay, opacity, image, 1 - opacity, 0)


SHARED_CONDITION_COUNT = 8  # each face's first copy uses one of this many fixed seeds
_UNIQUE_SEED_OFFSET = 10**6  # far above all other seeds


@dataclass(frozen=True, slots=True, eq=False)
class Examples:
    """The feature vectors of N labeled images and of their augmented copies."""

    images: Sequence[LabeledImage]
    vectors: Floats  # (N, 1 + copies, D), with the original first
    condition_seeds: Ints  # (N,) the seed of each first copy

    @property
    def labels(self) -> Ints:
        """(N,) each image's person, numbered from 0."""
        return np.unique([image.person for image in self.images], return_inverse=True)[1]

    def filter(self, predicate: Callable[[LabeledImage], bool]) -> Examples:
        """Return the examples whose image satisfies `predicate`."""
        mask: Bools = np.array([predicate(image) for image in self.images], bool)
        images = [self.images[index] for index in np.flatnonzero(mask).tolist()]
        return Examples(images, self.vectors[mask], self.condition_seeds[mask])


class Augmenter:
    """Augments faces and refits their meshes, so that landmark errors are augmented too."""

    def __init__(self, faces: Sequence[LocatedFace], locator: FaceLocator) -> None:
        sample = faces[:: len(faces) // 2000 + 1]
        self.mean_shape: Floats = np.mean([face.mesh.shape for face in sample], axis=0)
        self._photometric_augmenter = PhotometricAugmenter(self.mean_shape)
        self._locator = locator

    def augment(self, crop: FaceCrop, seed: int) -> FaceCrop:
        """Return `crop` under the conditions of `seed`. If refitting fails, it keeps its mesh."""
        augmented = self._photometric_augmenter.apply(crop, seed)
        mesh = self._locator.detector.fit(augmented.image, crop.mesh.region)
        return FaceCrop(augmented.image, mesh) if mesh else augmented

    def sample_crop(self, faces: Sequence[LocatedFace], index: int) -> FaceCrop:
        """Return the crop of `faces[index]`, augmented with a unique seed if `index` is odd."""
        crop = faces[index].load_crop()
        return self.augment(crop, _UNIQUE_SEED_OFFSET + index) if index % 2 else crop

    def create_examples(
        self,
        faces: Sequence[LocatedFace],
        compute_features: Callable[[FaceCrop], Floats],
        copy_count: int,
        progress: Progress,
        share_conditions: bool = True,
    ) -> Examples:
        """Apply `compute_features` to each of `faces` and to `copy_count` augmented copies of it.

        The first copies use `SHARED_CONDITION_COUNT` seeds if `share_conditions`, else unique ones.
        """
        indices = np.arange(len(faces))
        condition_seeds = (
            indices % SHARED_CONDITION_COUNT if share_conditions else _UNIQUE_SEED_OFFSET + indices
        )

        def compute_rows(index: int) -> Floats:
            crop = faces[index].load_crop()
            base_seed = SHARED_CONDITION_COUNT + index * copy_count
            seeds = [int(condition_seeds[index]), *range(base_seed + 1, base_seed + copy_count)]
            copies = (self.augment(crop, seed) for seed in seeds)
            return np.array([compute_features(crop), *map(compute_features, copies)])

        feature_count = len(compute_features(faces[0].load_crop()))
        vectors = np.empty((len(faces), 1 + copy_count, feature_count), np.float32)
        tasks = track_progress(range(len(faces)), "Computing features", progress)
        for index, rows in enumerate(map_threads(compute_rows, tasks)):
            vectors[index] = rows
        return Examples([face.labeled_image for face in faces], vectors, condition_seeds)
