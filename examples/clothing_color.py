"""Clothing color as a custom cue: `python clothing_color.py Ada=ada.jpg Bo=bo.jpg party.jpg`."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from recognition import CategoricalCue, Cues, Face, Image, Recognizer
from recognition.media import read_image

COLORS = {"black": (25, 25, 25), "gray": (128, 128, 128), "white": (235, 235, 235)}
COLORS |= {"red": (200, 50, 40), "green": (50, 150, 70), "blue": (40, 70, 180)}


def read_clothing(image: Image, face: Face) -> Cues:
    """Give each color the fraction of the pixels below the chin that are nearest to it."""
    left, top, right, bottom = face.box
    pixels = image[bottom + (bottom - top) // 3 : 2 * bottom - top, left:right].reshape(-1, 1, 3)
    if not len(pixels):
        return Cues()  # the clothing is outside the image, so the cue is left out
    nearest = np.linalg.norm(pixels - np.array(list(COLORS.values())), axis=2).argmin(axis=1)
    fractions = np.bincount(nearest, minlength=len(COLORS)) / len(nearest)
    return Cues(custom={"clothing": dict(zip(COLORS, fractions, strict=True))})


with Recognizer.temporary() as recognizer:
    # People change their clothes, so another color divides the odds by at most 10.
    recognizer.add_cue(CategoricalCue("clothing", list(COLORS), outlier_fraction=0.1))
    for name, _, path in (argument.rpartition("=") for argument in sys.argv[1:]):
        image = read_image(Path(path))
        if name:
            recognizer.enroll(name, image, cues=partial(read_clothing, image))
            continue
        for face in recognizer.identify(image, cues=partial(read_clothing, image)).faces:
            for best in face.candidates[:1]:
                log_odds = best.contributions.get("clothing", 0)
                print(f"{path}: {face.caption}; clothing adds {log_odds:+.1f} for {best.name}")
