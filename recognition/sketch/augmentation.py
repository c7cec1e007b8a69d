"""Random geometric distortions of photos and sketches, for training and evaluation."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from recognition.arrays import Floats, Image
from recognition.faces.geometry import Region, warp_region

_CONTROL_POINT_COUNT = 5  # per row: about one per facial feature


def apply_elastic_distortion(image: Floats, rng: Generator, strength: float) -> Floats:
    """Displace the parts of a face, as in a sketch drawn from memory.

    `strength` is the standard deviation of the displacements, as a fraction of the image width.
    """
    height, width = image.shape[:2]
    grid = rng.normal(0, strength * width, (_CONTROL_POINT_COUNT + 1, _CONTROL_POINT_COUNT, 2))
    displacements = cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)
    coordinates = np.dstack(np.meshgrid(range(width), range(height)))
    source_map = (coordinates + displacements).astype(np.float32)
    warped = cv2.remap(image, source_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(warped)


def apply_random_similarity(image: Image, rng: Generator) -> Image:
    """Shift `image` by up to 10 %, scale it by 0.7 to 1.4 and rotate it by up to 20°."""
    height, width = image.shape[:2]
    side = 1.3 * max(height, width)
    x, y = (0.5 + rng.uniform(-0.1, 0.1, 2)) * (width, height)
    region = Region(x, y, side, math.radians(rng.uniform(-20, 20)))
    size = round(side * 2 ** rng.uniform(-0.5, 0.5))
    return warp_region(image, region.to_image(size), size)
