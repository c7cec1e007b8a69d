"""A demo scene in which one portrait is enrolled as two people, whom the soft cues tell apart."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import cv2

from app.sources.demo import DemoScene, draw_portrait
from recognition import Cues, CueSource, Face, Image, Recognizer

SHOT_SECONDS = 4.0
_GAP_SECONDS = 0.4  # of an empty stage before each shot, so that its faces start new tracks
_WEEK_COUNT = 20  # of confirmed encounters, from which each twin's hour is learned
_ZOOM = 0.75
_FLOOR_Y = 675  # the row of height 0, below the image
_PIXELS_PER_CM = 3
_PORTRAIT_HALF_HEIGHT = 120  # at `_ZOOM`
_TEXT_COLOR = (225, 230, 240)
_RULER_COLOR = (95, 108, 132)


@dataclass(frozen=True, slots=True)
class _Twin:
    name: str
    height: float  # centimeters
    usual_time: datetime


_SHORT_TWIN = _Twin("Short twin", 160, datetime(2024, 1, 1, 9))
_TALL_TWIN = _Twin("Tall twin", 188, datetime(2024, 1, 1, 17))


@dataclass(frozen=True, slots=True)
class Shot:
    """One step of the scene: what is in view, and which cues its simulated sensors give."""

    caption: str
    height_by_x: dict[int, float]  # of each portrait, in centimeters, by its column
    has_height: bool = False
    time: datetime | None = None


SHOTS = (
    Shot("The face alone fits both twins", {320: 174}),
    Shot(
        "Height tells them apart",
        {210: _SHORT_TWIN.height, 470: _TALL_TWIN.height},
        has_height=True,
    ),
    Shot("Monday 09:00, when the short twin comes", {320: 174}, time=_SHORT_TWIN.usual_time),
    Shot("Monday 17:00, when the tall twin comes", {470: 174}, time=_TALL_TWIN.usual_time),
)


class TwinScene(DemoScene):
    """Loops over `SHOTS`. Only the heights and the clock are simulated, not the recognition."""

    name = "Twins demo"
    guided_name = None
    person_names = (_SHORT_TWIN.name, _TALL_TWIN.name)

    def prepare_gallery(self, recognizer: Recognizer) -> None:
        """Enroll both twins from one image, and confirm each at their hour for some weeks."""
        faces = recognizer.look(self.render_frame(_GAP_SECONDS))
        for twin in (_SHORT_TWIN, _TALL_TWIN):
            recognizer.enroll(twin.name, faces, height=twin.height, cues=Cues(time=twin.usual_time))
            for week in range(1, _WEEK_COUNT):
                (face,) = recognizer.judge(
                    faces, Cues(time=twin.usual_time + timedelta(weeks=week))
                )
                recognizer.confirm(face, twin.name)

    def get_cues(self, seconds: float) -> CueSource:
        """Return the simulated sensors of the frame at `seconds`."""
        shot = get_shot(seconds)

        def read_sensors(face: Face) -> Cues:
            center_x = (face.box.left + face.box.right) / 2
            nearest_x = min(shot.height_by_x, key=lambda x: abs(x - center_x))
            height = shot.height_by_x[nearest_x] if shot.has_height else None
            return Cues(height=height, time=shot.time)

        return read_sensors

    def render_frame(self, seconds: float) -> Image:
        """Return the (480, 640, 3) RGB image at `seconds`."""
        shot = get_shot(seconds)
        scene = self.background.copy()
        if shot.has_height:
            for height in range(150, 200, 10):
                y = _FLOOR_Y - _PIXELS_PER_CM * height
                cv2.line(scene, (80, y), (scene.shape[1], y), _RULER_COLOR)
                _draw_text(scene, f"{height} cm", (48, y + 5), scale=0.45)
        if seconds % SHOT_SECONDS >= _GAP_SECONDS:
            for x, person_height in shot.height_by_x.items():
                center_y = _FLOOR_Y - _PIXELS_PER_CM * person_height + _PORTRAIT_HALF_HEIGHT
                draw_portrait(scene, self.portraits[0], (x, center_y), _ZOOM, phase=seconds / 3)
        _draw_text(scene, shot.caption, (320, 64), scale=0.75)
        note = "One photo, enrolled as two people. Heights and hours are simulated."
        _draw_text(scene, note, (320, 86), scale=0.5)
        return scene


def get_shot(seconds: float) -> Shot:
    """Return the shot that plays at `seconds`."""
    return SHOTS[int(seconds // SHOT_SECONDS) % len(SHOTS)]


def _draw_text(scene: Image, text: str, center: tuple[int, int], scale: float) -> None:
    """Draw `text` with the middle of its baseline at `center`. The window may crop the edges."""
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    origin = (center[0] - width // 2, center[1])
    cv2.putText(scene, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, _TEXT_COLOR, 1, cv2.LINE_AA)


def create_demo_scene(name: str | None, rate: float = 25.0) -> DemoScene:
    """Return the scene that `--scene` calls `name`, with `rate` frames per second."""
    return TwinScene(rate) if name == "twins" else DemoScene(rate)
