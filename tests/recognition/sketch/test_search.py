from unittest.mock import Mock

import numpy as np
import pytest

from recognition.errors import InputError
from recognition.faces.detection import FaceDetector
from recognition.gallery.store import Store
from recognition.media.cache import FeatureCache
from recognition.media.images import read_image
from recognition.sketch.alignment import NoFaceError, align_face
from recognition.sketch.model import SketchModel
from recognition.sketch.search import SketchSearch
from tests.faces import load_portrait, render_scene, save_image
from tests.recognition.sketch.drawings import render_sketch

PEOPLE = ("eileen", "grace")
BLANK_IMAGE = np.full((240, 240, 3), 255, np.uint8)


@pytest.fixture(scope="module")
def search():
    return SketchSearch(Store(None))


@pytest.fixture(scope="module")
def gallery(search, tmp_path_factory):
    directory = tmp_path_factory.mktemp("é 李")
    for name in PEOPLE:
        save_image(load_portrait(name), directory / f"{name}.png")
    return search.index_photos(directory)


@pytest.mark.parametrize("name", PEOPLE)
@pytest.mark.parametrize(
    "transform",
    [
        lambda sketch: sketch,
        lambda sketch: render_scene((sketch, 900, 4, 35), size=(1500, 2000)),
        lambda sketch: np.rot90(sketch),
        lambda sketch: np.rot90(sketch, 2),
        lambda sketch: (sketch * (0.5, 0.4, 0.25) + 40).astype(np.uint8),
        lambda sketch: (sketch * 0.05 + 240).astype(np.uint8),
    ],
    ids=["plain", "large and tilted", "sideways", "upside down", "brown paper", "faint"],
)
def test_sketch_ranks_its_subject_first(search, gallery, name, transform):
    genuine, impostor = search.rank(transform(render_sketch(load_portrait(name))), gallery).matches
    assert genuine.entry.path.stem == name
    assert genuine.score > impostor.score + 0.2


def test_upside_down_drawing_is_aligned_at_its_eyes(research_data):
    detector = FaceDetector()
    for path in sorted((research_data / "cuhk-sketches" / "training" / "sketches").iterdir())[:3]:
        sketch = read_image(path)
        expected = sketch.shape[1::-1] - align_face(detector, sketch).eyes
        eyes = align_face(detector, np.ascontiguousarray(np.rot90(sketch, 2))).eyes
        np.testing.assert_allclose(eyes, expected, atol=6)


def test_approximate_swapped_eyes_score_like_detected_eyes(search, gallery):
    sketch = render_sketch(load_portrait("grace"))
    detected = search.rank(sketch, gallery, match_count=1)
    manual = search.rank(sketch, gallery, match_count=1, eyes=detected.eyes[::-1] + 3)
    assert len(manual.matches) == 1
    assert manual.matches[0].score == pytest.approx(detected.matches[0].score, abs=0.05)


def test_rank_raises_without_face_or_eyes(search, gallery):
    with pytest.raises(NoFaceError):
        search.rank(BLANK_IMAGE, gallery)


def test_given_eyes_align_sketch_without_mesh(search, gallery):
    image = BLANK_IMAGE.copy()
    eyes = [(80, 90), (150, 110)]
    for x, y in eyes:
        image[y - 2 : y + 3, x - 2 : x + 3] = 0
    face = align_face(FaceDetector(), image, eyes)
    assert face.crop is None
    assert face.gray[56, [29, 66]].max() < 0.3 < face.gray[56, 48]
    assert len(search.rank(image, gallery, eyes=eyes).matches) == 2


@pytest.mark.parametrize(
    ("eyes", "message"),
    [
        ([(5, 5), (500, 5)], "outside the 240×240"),
        ([(np.nan, 5), (50, 5)], "outside"),
        ([(50, 50), (51, 50)], "same point"),
        ([(50, 50)], "two points"),
    ],
)
def test_invalid_eyes_are_rejected(search, gallery, eyes, message):
    with pytest.raises(InputError, match=message):
        search.rank(BLANK_IMAGE, gallery, eyes=eyes)


def test_cache_recomputes_only_changed_photos(search, tmp_path, monkeypatch):
    directory = tmp_path / "photos"
    cache = FeatureCache(tmp_path / "cache")
    for name in PEOPLE:
        save_image(load_portrait(name), directory / f"{name}.png")
    before = search.index_photos(directory, cache)
    compute_template = Mock(wraps=search.model.compute_template)
    monkeypatch.setattr(SketchModel, "compute_template", compute_template)
    save_image(load_portrait("eileen"), directory / "grace.png")
    after = search.index_photos(directory, cache)
    assert compute_template.call_count == 1
    np.testing.assert_allclose(after.templates, before.templates[[0, 0]], atol=1e-5)


def test_index_people_raises_with_nobody_enrolled(search):
    with pytest.raises(InputError, match="Enroll someone"):
        search.index_people()


def test_enrolled_people_are_ranked_without_writing_files(recognizer, tmp_path):
    search = SketchSearch(recognizer.store)
    for name in PEOPLE:
        recognizer.enroll(name, load_portrait(name))
    paths_before = set(tmp_path.rglob("*"))
    matches = search.rank(render_sketch(load_portrait("grace")), search.index_people()).matches
    assert [match.entry.name for match in matches] == ["grace", "eileen"]
    assert matches[0].entry.image.shape == (176, 176, 3)
    assert set(tmp_path.rglob("*")) == paths_before
