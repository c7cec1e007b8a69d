import cv2
import pytest

from recognition.engines.model_pack import get_built_in_engine
from tests.faces import get_analyzed_face, render_scene


@pytest.mark.parametrize("exposure", [0.4, 1, 1.3])
@pytest.mark.parametrize(("person", "age"), [("eileen", 38), ("grace", 77)])
def test_demo_portraits_get_plausible_estimates_at_any_exposure(recognizer, person, age, exposure):
    (face,) = recognizer.look(cv2.convertScaleAbs(render_scene((person, 320)), alpha=exposure))
    assert face.attributes.female > 0.5
    assert face.attributes.age == pytest.approx(age, abs=11)


def test_attributes_alone_equal_those_beside_the_embedding():
    engine = get_built_in_engine()
    crop = get_analyzed_face().crop
    assert engine.estimate_attributes(crop).age == engine.embed_crop(crop).attributes.age
