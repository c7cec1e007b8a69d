from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.arrays import l2_normalize
from recognition.engines.model_pack import get_built_in_pack, load_pack, save_pack
from recognition.engines.occlusion import OcclusionModel
from recognition.evaluation.occluders import Occluder, draw_occluder
from recognition.fitting.datasets import FaceLocator, list_labeled_images
from recognition.fitting.occlusion import add_occlusion_model
from recognition.media.cache import FeatureCache
from recognition.progress import ignore_progress
from tests.faces import get_analyzed_face, make_unit_vector, render_scene

MARGIN = 0.25


def compute_penalties(space, embeddings):
    nodes = space.create_nodes(embeddings)
    plain_nodes = replace(space, occlusion_model=None).create_nodes(embeddings)
    return plain_nodes.compute_similarity(plain_nodes) - nodes.compute_similarity(nodes)


def make_space(direction):
    model = OcclusionModel(20 * direction[:, None], np.array([-6.0]), MARGIN)
    return get_built_in_pack().space.with_occlusion_model(model)


@given(st.integers(1, 1000), st.lists(st.floats(-1, 1), min_size=2, max_size=6))
def test_penalty_is_symmetric_and_between_zero_and_margin(seed, amounts):
    direction = make_unit_vector(0)
    embeddings = l2_normalize(make_unit_vector(seed) + np.outer(amounts, direction))
    penalties = compute_penalties(make_space(direction), embeddings)
    assert penalties == pytest.approx(penalties.T, abs=1e-6)
    assert ((penalties > -1e-6) & (penalties < MARGIN + 1e-6)).all()


def test_penalty_applies_only_if_both_faces_are_occluded():
    direction = make_unit_vector(0)
    occluded = l2_normalize(make_unit_vector(1) + direction)
    penalties = compute_penalties(make_space(direction), np.array([occluded, make_unit_vector(2)]))
    assert penalties == pytest.approx(np.array([[MARGIN, 0], [0, 0]]), abs=1e-6)


def test_penalty_vanishes_for_template_of_independent_photos():
    direction = make_unit_vector(0)
    space = make_space(direction)
    probe = space.create_nodes(direction[None])
    template = replace(probe, sample_correlation=np.zeros(1))
    difference = template.compute_similarity(probe) - probe.compute_similarity(probe)
    assert difference.item() == pytest.approx(MARGIN)


def test_pack_file_keeps_occlusion_model(tmp_path):
    pack = replace(get_built_in_pack(), space=make_space(make_unit_vector(0)))
    save_pack(pack, tmp_path / "pack.npz")
    embeddings = make_unit_vector(0)[None]
    penalties = compute_penalties(load_pack(tmp_path / "pack.npz").space, embeddings)
    assert penalties.item() == pytest.approx(MARGIN)


@pytest.mark.parametrize("occluder", [Occluder.HEADSCARF, Occluder.BEARD, Occluder.HAND])
def test_built_in_pack_discounts_shared_occluder(recognizer, occluder):
    embeddings = []
    for person in ("eileen", "grace"):
        image = draw_occluder(render_scene((person, 320)), get_analyzed_face(person).mesh, occluder)
        embeddings.append(recognizer.look(image)[0].node.vectors[0])
    assert compute_penalties(get_built_in_pack().space, np.array(embeddings))[0, 1] > 0.1


@pytest.mark.parametrize("case", ["headscarf", "beard", "hand-over-mouth", "thick-frames"])
def test_shared_occluder_names_owner_and_not_stranger(recognizer, research_data, case):
    directory = research_data / "cases" / case
    *samples, probe = sorted((directory / "enroll").iterdir())
    recognizer.enroll("Ada", samples)
    assert recognizer.identify(probe).faces[0].name == "Ada"
    recognizer.enroll("Ada", probe)
    (stranger,) = recognizer.identify(directory / "stranger.jpg").faces
    assert stranger.status == "unknown"


def test_fit_finds_occluders_that_raise_similarity(research_data):
    built_in = get_built_in_pack()
    pack = replace(built_in, space=replace(built_in.space, occlusion_model=None))
    images = list_labeled_images(research_data / "utkface")[::12]
    space = add_occlusion_model(pack, images, FaceLocator(FeatureCache()), ignore_progress).space
    assert 0.1 < space.occlusion_model.margin < 0.4
    assert np.median(space.validation_impostors.occlusion_term) < 0
