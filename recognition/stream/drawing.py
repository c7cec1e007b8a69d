"""Drawing a result's boxes and captions on its image, for a host program's own window."""

import cv2

from recognition.arrays import Image
from recognition.results import FrameResult, Status

_COLOR_BY_STATUS = {
    Status.KNOWN: (46, 204, 113),
    Status.UNKNOWN: (245, 166, 35),
    Status.UNCLEAR: (190, 190, 190),
}
_TEXT_COLOR = (0, 0, 0)
_TEXT_HEIGHT_FRACTION = 1 / 26  # of the image's shorter side
_MIN_TEXT_PIXELS = 12


def draw_result(result: FrameResult, font: str = "sans") -> Image:
    """Return an RGB copy of `result.image` with each face's box and caption.

    `font` is a TrueType file's path, or the name of a font that is built into OpenCV.
    """
    image = result.image.copy()
    font_face = cv2.FontFace(font)
    text_size = max(round(min(image.shape[:2]) * _TEXT_HEIGHT_FRACTION), _MIN_TEXT_PIXELS)
    padding = text_size // 4
    for face in reversed(result.faces):  # the largest face's caption ends up on top
        label = result.get_label(face)
        color = _COLOR_BY_STATUS[label.face.status]
        left, top, right, bottom = face.box
        cv2.rectangle(image, (left, top), (right, bottom), color, max(text_size // 8, 1))
        text_width = cv2.getTextSize((0, 0), label.caption, (0, 0), font_face, text_size)[2]
        width = text_width + 2 * padding
        height = text_size + 2 * padding
        x = max(min(left, image.shape[1] - width), 0)
        y = max(top - height, 0)
        cv2.rectangle(image, (x, y), (x + width, y + height), color, cv2.FILLED)
        baseline = (x + padding, y + text_size + padding // 2)
        cv2.putText(image, label.caption, baseline, _TEXT_COLOR, font_face, text_size)
    return image
