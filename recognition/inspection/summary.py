"""The explanation of one decision as text, for host programs."""

import numpy as np

from recognition.errors import InputError
from recognition.inspection.explanations import format_explanation, format_quality_advice
from recognition.inspection.inspector import Inspector
from recognition.recognizer import Recognizer
from recognition.results import FaceResult, FrameResult


def explain(face: FaceResult, recognizer: Recognizer) -> str:
    """Return the sentence that the Why panel shows for `face`, which `recognizer` identified."""
    if not isinstance(face, FaceResult):
        raise InputError(f"face must be an identified face, not {type(face).__name__}.")
    if not face.candidates:
        return format_quality_advice(face) or "No face is enrolled, so this one is unknown."
    placeholder_image = np.zeros((8, 8, 3), np.uint8)  # the text depends on the face alone
    inspector = Inspector(recognizer)
    inspector.add(FrameResult(placeholder_image, (face,), 0.0, recognizer.get_gallery().generation))
    context = inspector.create_context()
    assert context
    return format_explanation(context)
