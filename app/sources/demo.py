"""An animated scene of two public-domain portraits that our dependencies include."""

import math
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from recognition import Cues, CueSource, Image, Recognizer
from recognition.media import Frame, read_image
from recognition.sources import FrameFeed

_WIDTH = 640
_HEIGHT = 480
_PORTRAIT_SIZE = (260, 320)  # width, height
_ENTRANCE_SECONDS = 1.5
_EILEEN_CROP = np.s_[0:272, 114:335]
_GRACE_CROP = np.s_[10:460, 80:446]


class DemoScene:
    """Shows one moving portrait, and a second one after `invite_stranger`."""

    name = "Demo scene"
    is_camera = False
    # Eileen Collins, the astronaut; Grace Hopper is the unknown person.
    guided_name: str | None = "Eileen"  # of the person whom a guided enrollment stores at the start
    person_names: tuple[str, ...] = ("Eileen",)  # of everyone whom the scene enrolls

    def __init__(self, rate: float = 25.0) -> None:
        """`rate` is in frames per second."""
        self._rate = rate
        self._frame_count = 0
        self._entrance_start_seconds = math.inf

    def prepare_gallery(self, recognizer: Recognizer) -> None:
        """Store what the scene needs in the empty gallery of `recognizer`: here, nothing."""

    def get_cues(self, seconds: float) -> CueSource:
        """Return the simulated sensors of the frame at `seconds`: here, none."""
        return Cues()

    def invite_stranger(self) -> None:
        """Start the entrance of the second portrait."""
        seconds = self._frame_count / self._rate
        self._entrance_start_seconds = min(self._entrance_start_seconds, seconds)

    def iter_frames(self) -> FrameFeed:
        while True:
            seconds = self._frame_count / self._rate
            self._frame_count += 1
            yield Frame(self.render_frame(seconds), seconds)

    def render_frame(self, seconds: float) -> Image:
        """Return the (480, 640, 3) RGB image at `seconds`."""
        elapsed_seconds = max(seconds - self._entrance_start_seconds, 0)
        progress = (1 - math.cos(math.pi * min(elapsed_seconds / _ENTRANCE_SECONDS, 1))) / 2
        scene = self.background.copy()
        eileen, grace = self.portraits
        zoom = 1.2 - 0.2 * progress + (0.18 - 0.14 * progress) * math.sin(1.3 * seconds)
        draw_portrait(scene, eileen, (320 - 150 * progress, 240), zoom, phase=seconds)
        if progress:
            draw_portrait(scene, grace, (820 - 345 * progress, 240), 1.0, phase=0.8 * seconds + 2)
        return scene

    @cached_property
    def portraits(self) -> list[Image]:
        """Eileen Collins and Grace Hopper."""
        from matplotlib.cbook import get_sample_data
        from skimage.data import astronaut

        grace = read_image(Path(str(get_sample_data("grace_hopper.jpg", asfileobj=False))))
        crops = (astronaut()[_EILEEN_CROP], grace[_GRACE_CROP])
        return [cv2.resize(crop, _PORTRAIT_SIZE) for crop in crops]

    @cached_property
    def background(self) -> Image:
        gradient = np.linspace((58, 70, 92), (26, 31, 43), _HEIGHT).astype(np.uint8)
        return np.repeat(gradient[:, None], _WIDTH, axis=1)


def draw_portrait(
    scene: Image, portrait: Image, origin: tuple[float, float], zoom: float, phase: float
) -> None:
    """Draw `portrait` into `scene`, swaying with `phase` around the (x, y) `origin`."""
    x, y = origin
    center = np.divide(_PORTRAIT_SIZE, 2)
    position = (x + 12 * math.sin(0.7 * phase), y + 10 * math.cos(1.1 * phase))
    transform = cv2.getRotationMatrix2D(tuple(center), 5 * math.sin(0.9 * phase), zoom)
    transform[:, 2] = transform[:, 2] + position - center
    cv2.warpAffine(portrait, transform, (_WIDTH, _HEIGHT), scene, borderMode=cv2.BORDER_TRANSPARENT)
