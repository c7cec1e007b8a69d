import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.arrays import l2_normalize
from recognition.engines.model_pack import get_built_in_pack
from recognition.engines.similarity import ACCEPT_LLR, Nodes, create_unlinked_nodes
from recognition.graph.batch import compute_batch_edges, score_batch
from recognition.graph.config import GraphConfig
from recognition.graph.nodes import Labels, UnlabeledNodes
from recognition.graph.online import OnlineGraph, Quantizer
from recognition.graph.person_nodes import PersonNodes
from recognition.progress import ignore_progress
from tests.faces import make_similar_vector, make_unit_vector

CONFIG = GraphConfig()
SPACE = get_built_in_pack().space
ADA = make_unit_vector(1)
BO = make_unit_vector(2)
CY = make_unit_vector(3)


def make_nodes(*vectors):
    return SPACE.create_nodes(np.array(vectors))


def make_cluster(center, count, cosine=0.95, seed=100):
    """Return `count` nodes, each at `cosine` from `center` in a random direction."""
    directions = (make_unit_vector(seed + index) for index in range(count))
    return make_nodes(*(make_similar_vector(center, direction, cosine) for direction in directions))


def make_probe_pair(cosine):
    """Return one node at `cosine` from ADA and one at `cosine` from BO, both toward CY."""
    return make_nodes(make_similar_vector(ADA, CY, cosine), make_similar_vector(BO, CY, cosine))


def make_labels(space=SPACE, rejected=None, config=CONFIG, **samples_by_id):
    rejected = rejected or {}
    people = {
        person_id: PersonNodes.build(samples, rejected.get(person_id, samples[:0]), space, config)
        for person_id, samples in samples_by_id.items()
    }
    centers = np.array([person.template.vectors[0] for person in people.values()])
    return Labels(list(people), centers, lambda ids: [people[key] for key in ids], space, config)


def score_face(labels_or_graph, face, person_id="ada"):
    is_graph = isinstance(labels_or_graph, OnlineGraph)
    graph = labels_or_graph if is_graph else OnlineGraph(labels_or_graph)
    return graph.compute_scores(graph.attach(face))[0][person_id]


def compute_dense_log_odds(edges, faces, person_count):
    to_people = np.column_stack([faces.to_person(index) for index in range(person_count)])
    laplacian = np.diag(edges.sum(axis=1) + faces.to_labels) - edges
    values = np.linalg.solve(laplacian, np.column_stack([faces.to_unknown, to_people]))
    return np.log(values[:, 1:].clip(1e-300) / values[:, :1])


@pytest.mark.parametrize("final_cosine", [0.25, 0.35, 0.5])
def test_frame_scores_match_dense_solution(final_cosine):
    graph = OnlineGraph(make_labels(ada=make_cluster(ADA, 5), bo=make_cluster(BO, 5, seed=200)))
    for seconds, cosine in enumerate(np.linspace(0.9, final_cosine, 9)):
        graph.add(graph.attach(make_probe_pair(cosine)), seconds)
    faces = graph.attach(make_probe_pair(final_cosine - 0.05))
    background = graph.get_background(faces)
    probe_edges = background.compute_edges(faces, graph.labels)
    edges = np.block([[background.edges, probe_edges.T], [probe_edges, np.zeros((2, 2))]])
    expected = compute_dense_log_odds(edges, UnlabeledNodes.join([background.faces, faces]), 2)[-2:]
    actual = [[scores["ada"], scores["bo"]] for scores in graph.compute_scores(faces)]
    assert probe_edges.any(axis=1).all()
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_batch_scores_match_dense_solution():
    labels = make_labels(ada=make_cluster(ADA, 5, 0.7), bo=make_cluster(BO, 5, 0.7, seed=200))
    centers = [make_similar_vector(vector, CY, 0.7) for vector in (ADA, BO)]
    batch = Nodes.join([make_cluster(center, 12, 0.8, seed=300) for center in centers])
    nodes = UnlabeledNodes.join([labels.attach(batch), *map(labels.create_support_nodes, (0, 1))])
    edges = compute_batch_edges(nodes, np.arange(len(nodes)), labels, ignore_progress).toarray()
    actual = [[scores["ada"], scores["bo"]] for scores in score_batch(labels, batch, np.arange(24))]
    assert edges[:24].any(axis=1).all()
    np.testing.assert_allclose(actual, compute_dense_log_odds(edges, nodes, 2)[:24], atol=1e-4)


def test_score_is_finite_and_increases_with_cosine():
    labels = make_labels(ada=make_cluster(ADA, 7))
    scores = [
        score_face(labels, make_nodes(make_similar_vector(ADA, BO, cosine)))
        for cosine in np.linspace(-0.99, 0.99, 30)
    ]
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()


def test_near_duplicate_samples_do_not_raise_score():
    face = make_nodes(make_similar_vector(ADA, BO, 0.4))
    expected = score_face(make_labels(ada=make_cluster(ADA, 5, 0.99)), face)
    actual = score_face(make_labels(ada=make_cluster(ADA, 200, 0.99)), face)
    assert actual == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(("count", "expected"), [(1, 1), (2, 1 / 2), (4, 1 / 4), (20, 1 / 20)])
def test_sample_correlation_counts_independent_photos_only(count, expected):
    photos = make_cluster(ADA, count, np.sqrt(SPACE.calibration.photo_cosine))
    with_duplicates = Nodes.join([photos, *[photos[:1]] * 9])
    correlation = SPACE.create_template(photos).sample_correlation
    assert correlation[0] == pytest.approx(expected, abs=0.05)
    actual = SPACE.create_template(with_duplicates).sample_correlation
    assert actual == pytest.approx(correlation, abs=1e-5)


def test_margin_is_full_for_one_session_and_zero_for_independent_photos():
    def measure_margin(samples):
        template = SPACE.create_template(samples)
        face = make_nodes(BO)
        without_margin = get_built_in_pack().with_margin(0).space.compute_llrs(face, template)
        return (without_margin - SPACE.compute_llrs(face, template))[0, 0] / SPACE.calibration.slope

    assert measure_margin(make_cluster(ADA, 7)) == pytest.approx(SPACE.calibration.margin)
    assert measure_margin(make_cluster(ADA, 7, 0.62)) == pytest.approx(0, abs=1e-6)


def test_search_raises_penalty_when_impostors_are_accepted():
    impostors = Nodes.join([make_cluster(ADA, 30, 0.4, seed=500), SPACE.validation_impostors])
    samples = make_cluster(ADA, 7, 0.9)
    config = GraphConfig(use_search=True)
    labels = make_labels(replace(SPACE, validation_impostors=impostors), config=config, ada=samples)
    baseline = make_labels(config=config, ada=samples)
    assert labels.get_person_nodes("ada").penalty > baseline.get_person_nodes("ada").penalty


def test_support_nodes_are_nearest_impostors_and_lower_score_of_similar_face():
    impostors = make_cluster(ADA, 3, 0.44, seed=500)
    space = replace(SPACE, validation_impostors=Nodes.join([SPACE.validation_impostors, impostors]))
    samples = make_cluster(ADA, 7)
    config = GraphConfig(use_search=False, use_support_nodes=True)
    labels = make_labels(space, config=config, ada=samples)
    baseline = make_labels(space, config=replace(config, use_support_nodes=False), ada=samples)
    support_vectors = labels.create_support_nodes(0).nodes.vectors
    assert (support_vectors[:3] @ impostors.vectors.T).max(axis=1).min() > 0.999
    face = make_nodes(make_similar_vector(impostors.vectors[0], BO, 0.95))
    assert score_face(labels, face) < 1 < ACCEPT_LLR < score_face(baseline, face)


def test_person_among_negatives_is_recognized():
    negative = SPACE.negatives.vectors[7]
    assert score_face(make_labels(ada=make_cluster(negative, 5)), make_nodes(negative)) > 8


def test_face_rejected_for_one_person_still_matches_another():
    sister = make_similar_vector(ADA, BO, 0.5)
    samples = {"ada": make_cluster(ADA, 5), "bo": make_cluster(sister, 5, seed=200)}
    labels = make_labels(rejected={"ada": make_nodes(sister)}, **samples)
    face = make_cluster(sister, 1, seed=300)
    assert score_face(make_labels(**samples), face) > ACCEPT_LLR > 0 > score_face(labels, face)
    assert score_face(labels, face, "bo") > ACCEPT_LLR + 1


def test_scores_cover_only_shortlist():
    samples = {f"p{seed}": make_nodes(make_unit_vector(seed)) for seed in range(40)}
    graph = OnlineGraph(make_labels(**samples))
    (scores,) = graph.compute_scores(graph.attach(make_cluster(make_unit_vector(31), 1)))
    assert len(scores) == CONFIG.shortlist_size
    assert max(scores, key=scores.get) == "p31"


def test_recent_faces_propagate_label_over_bounded_distance():
    labels = make_labels(ada=make_cluster(ADA, 7))
    graph = OnlineGraph(labels)
    accepted_offline = []
    accepted_online = []
    for index, cosine in enumerate(np.linspace(0.95, 0, 120)):
        face = make_nodes(make_similar_vector(ADA, BO, cosine))
        if score_face(labels, face) > ACCEPT_LLR:
            accepted_offline.append(cosine)
        if score_face(graph, face) > ACCEPT_LLR:
            accepted_online.append(cosine)
        graph.add(graph.attach(face), index / 10)
    assert 0.12 < min(accepted_online) < min(accepted_offline) - 0.1


def test_recent_faces_are_capped_and_expire():
    graph = OnlineGraph(make_labels(ada=make_cluster(ADA, 3)))
    faces = graph.attach(make_cluster(ADA, 3 * CONFIG.max_recent_faces, 0.9))
    for index in range(len(faces)):
        graph.add(faces[index : index + 1], 0)
        assert 0 < len(graph.recent) <= CONFIG.max_recent_faces
    graph.remove_expired(CONFIG.max_recent_age_seconds + 1)
    graph.add(faces[:20], CONFIG.max_recent_age_seconds + 1)
    assert len(graph.recent) == 20  # the radius was reset to `initial_radius`


@given(st.integers(0, 999), st.integers(2, 12))
def test_quantizer_centers_cover_points_and_stay_separated(seed, capacity):
    points = np.random.default_rng(seed).normal(size=(80, 3))
    centers = np.zeros((0, 3))
    quantizer = Quantizer(GraphConfig(max_recent_faces=capacity, initial_radius=0.05))
    for point in points[:, None]:
        centers = np.vstack([centers, point])[quantizer.select_centers(centers, point, 0)]
    assert len(centers) <= capacity
    assert np.linalg.norm(points[:, None] - centers, axis=2).min(1).max() < 3 * quantizer.radius
    distances = np.linalg.norm(centers[:, None] - centers, axis=2) + 1e9 * np.eye(len(centers))
    assert distances.min() >= quantizer.radius


def test_batch_propagates_label_only_between_different_photos():
    labels = make_labels(ada=make_cluster(ADA, 7, 0.7))
    hard_face = make_nodes(make_similar_vector(make_similar_vector(ADA, CY, 0.25), BO, 0.8))
    easy_faces = make_cluster(make_similar_vector(ADA, CY, 0.6), 6, 0.8, seed=300)
    batch = Nodes.join([hard_face, easy_faces])
    separate_photos_score = score_batch(labels, batch, np.arange(7))[0]["ada"]
    same_photo_score = score_batch(labels, batch, np.zeros(7))[0]["ada"]
    assert same_photo_score == pytest.approx(score_face(labels, hard_face), abs=0.1)
    assert same_photo_score < ACCEPT_LLR < separate_photos_score


@pytest.mark.parametrize("cosine", [0.7, 0.99])
def test_frequent_impostor_in_batch_stays_unknown(cosine):
    labels = make_labels(ada=make_cluster(ADA, 7))
    impostor_faces = make_cluster(make_similar_vector(ADA, BO, 0.25), 300, cosine, seed=1000)
    batch = Nodes.join([impostor_faces, make_cluster(ADA, 30, 0.9, seed=300)])
    ada_scores = [scores["ada"] for scores in score_batch(labels, batch, np.arange(330))]
    assert max(ada_scores[:300]) < ACCEPT_LLR < min(ada_scores[300:])


def test_batch_memory_grows_linearly():
    labels = make_labels(ada=make_cluster(ADA, 7))
    rng = np.random.default_rng(0)

    def measure_peak_bytes(face_count):
        noise = l2_normalize(rng.standard_normal((face_count, len(ADA)), np.float32))
        cohort_mean = np.full(face_count, 0.15, np.float32)
        batch = create_unlinked_nodes(l2_normalize(ADA + noise), cohort_mean)
        tracemalloc.start()
        score_batch(labels, batch, np.arange(face_count))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(6000) < 4.5 * measure_peak_bytes(1500)


@pytest.mark.parametrize(
    ("min_people", "expected"), [(2, ["ada", "ada", "bo"]), (3, ["ada", "bo", "bo"])]
)
def test_stream_keeps_shortlist_until_face_changes_in_large_gallery(min_people, expected):
    config = replace(CONFIG, shortlist_size=1, min_people_to_reuse_shortlists=min_people)
    graph = OnlineGraph(make_labels(config=config, ada=make_nodes(ADA), bo=make_nodes(BO)))
    faces = (make_nodes(l2_normalize(weight * ADA + BO)) for weight in (1.1, 0.9, 0.0))
    assert [graph.labels.ids[graph.attach_frame(face).people.item()] for face in faces] == expected
