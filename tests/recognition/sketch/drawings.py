"""Synthetic pencil sketches of the test portraits, and directories of photo-sketch pairs."""

import cv2
import numpy as np

from recognition.sketch.augmentation import apply_elastic_distortion
from tests.faces import load_portrait, save_image


def render_sketch(photo):
    gray = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) + 5.0
    strokes = np.minimum(gray / cv2.GaussianBlur(gray, (0, 0), 5), 1) ** 2
    return np.dstack([(255 * strokes).astype(np.uint8)] * 3)


def save_pairs(directory, pair_count, modality_name="sketches", render=render_sketch):
    """Write the two portraits, and then distorted copies of them, each with its rendering."""
    for index in range(pair_count):
        photo = load_portrait(("eileen", "grace")[index % 2])
        strength = 0.02 if index > 1 else 0.0
        photo = apply_elastic_distortion(photo, np.random.default_rng(index), strength)
        save_image(photo, directory / "photos" / f"{index}.png")
        save_image(render(photo), directory / modality_name / f"{index}.png")
    return directory
