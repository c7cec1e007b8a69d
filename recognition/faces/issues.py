"""The reasons for which a face cannot be identified or stored, each with its remedy."""

from enum import StrEnum


class QualityIssue(StrEnum):
    """Why a face cannot be identified or stored. The values are in the JSON and in recordings."""

    TOO_SMALL = "too small"
    TRUNCATED = "partly outside the picture"
    TURNED_AWAY = "turned away"
    TOO_DARK = "too dark"
    TOO_BRIGHT = "too bright"
    TOO_BLURRED = "too blurred"
    TOO_NOISY = "too noisy"
    MOUTH_OCCLUDED = "covered below the eyes"
    EYES_OCCLUDED = "covered at the eyes"
    UPSIDE_DOWN = "upside down"
    DRAWING = "a drawing"
    UPSCALED = "too low in detail"

    @property
    def advice(self) -> str:
        """The remedy to show the user, without a final period."""
        return _ADVICE[self]


_ADVICE = {
    QualityIssue.TOO_SMALL: "Come closer",
    QualityIssue.TRUNCATED: "Move to the middle",
    QualityIssue.TURNED_AWAY: "Turn towards the camera",
    QualityIssue.TOO_DARK: "Add light in front of you",
    QualityIssue.TOO_BRIGHT: "Move out of the direct light",
    QualityIssue.TOO_BLURRED: "Hold still, or wipe the lens",
    QualityIssue.TOO_NOISY: "Add light in front of you",
    QualityIssue.MOUTH_OCCLUDED: "Uncover the nose and mouth",
    QualityIssue.EYES_OCCLUDED: "Take off the sunglasses",
    QualityIssue.UPSIDE_DOWN: "Turn the picture the right way up",
    QualityIssue.DRAWING: "Use a photo, or search by sketch",
    QualityIssue.UPSCALED: "Use a sharper picture, taken from closer",
}
