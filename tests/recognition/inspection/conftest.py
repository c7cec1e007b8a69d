from datetime import datetime

import pytest

from recognition.inspection import Inspector
from recognition.people import Cues
from recognition.recognizer import Recognizer
from tests.faces import render_scene

TUESDAY = Cues(time=datetime(2027, 1, 5, 9, 40))


@pytest.fixture
def inspected_recognizer():
    """Has Eileen enrolled as "=1+1", a name that a spreadsheet would read as a formula."""
    with Recognizer.temporary() as recognizer:
        poses = ((1, 0), (1.6, 9), (0.8, -9))
        images = [render_scene(("eileen", 320, scale, tilt)) for scale, tilt in poses]
        recognizer.enroll("=1+1", images, cues=TUESDAY)
        yield recognizer


@pytest.fixture
def populated_inspector(inspected_recognizer):
    """Holds ten frames of Eileen (track 1) and of Grace (track 2), who is not enrolled."""
    inspector = Inspector(inspected_recognizer)
    for index in range(10):
        frame = render_scene(("eileen", 160 + index, 1.3, index), ("grace", 480, 1.0, 0))
        inspector.add(inspected_recognizer.process(frame, index / 10, TUESDAY))
    return inspector
