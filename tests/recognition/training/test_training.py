from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.arrays import l2_normalize
from recognition.engines.model_pack import get_built_in_pack
from recognition.evaluation.open_set import fit_margin
from recognition.fitting import linear, projection
from recognition.fitting.attributes import (
    fit_attribute_estimator,
)
from recognition.fitting.augmentation import Examples, PhotometricAugmenter
from recognition.fitting.calibration import fit_log_ratio
from recognition.fitting.datasets import LabeledImage
from recognition.progress import ignore_progress
from tests.faces import get_analyzed_face
from tests.synthetic import make_synthetic_photo


def test_train_command_switches_pack_and_keeps_enrolled_people(
    run_cli, recognizer, synthetic_dataset, monkeypatch
):
    monkeypatch.setattr(
        linear, "VIEW_CONFIGS", [linear.ViewConfig((1.2, 1.1), (40, 40), 10, 24, 0, 1.0)]
    )
    recognizer.enroll("Ada", [make_synthetic_photo(100, take) for take in range(3)])
    status, output, _ = run_cli("train", synthetic_dataset)
    assert status == 0
    assert "192 faces of 48 people" in output
    assert len(recognizer.get_gallery().model_pack.engine.views) == 1
    genuine = recognizer.identify(make_synthetic_photo(100, 9)).faces[0]
    impostor = recognizer.identify(make_synthetic_photo(101, 9)).faces[0]
    assert genuine.candidates[0].score > impostor.candidates[0].score + 3
    assert impostor.name is None
    assert genuine.cues.age is not None


def test_fitted_margin_rejects_an_outlier_without_adding_the_reserve_to_it():
    required_margins = {("a", "b"): [0.0] * 4000 + [0.3] * 5 + [0.5]}
    assert fit_margin(get_built_in_pack(), required_margins).space.calibration.margin == 0.5


def test_fitted_margin_reaches_target_far_and_can_exclude_person():
    required_margins = {("a", "b"): [0.0] * 4000 + [0.3] * 5 + [0.31], ("b", "c"): [0.1] * 50}
    model_pack = replace(get_built_in_pack(), notes={"simulated_margin": 0.08})
    margins = [
        fit_margin(model_pack, required_margins, excluded_person).space.calibration.margin
        for excluded_person in (None, "a", "b")
    ]
    reserve = 2 / model_pack.space.calibration.slope
    assert margins == pytest.approx([0.3 + reserve, 0.1 + reserve, 0.08])


def test_train_rejects_too_few_people(run_cli, synthetic_dataset):
    status, _, errors = run_cli("train", synthetic_dataset / "P1")
    assert status == 1
    assert "at least 40" in errors


def make_nuisance_examples(person_count, seed):
    """Four images per person: 8 identity dimensions, dominated by 24 nuisance dimensions."""
    rng = np.random.default_rng(seed)
    image_count = 4 * person_count
    identity = np.repeat(rng.normal(size=(person_count, 1, 8)), 4, axis=0)
    identity = identity + rng.normal(0, 0.2, (image_count, 2, 8))
    vectors = np.concatenate([identity, rng.normal(0, 1.5, (image_count, 2, 24))], axis=2)
    images = [LabeledImage(None, f"{index // 4:03}") for index in range(image_count)]
    return Examples(images, vectors.astype(np.float32), np.zeros(image_count, int))


@pytest.mark.parametrize("metric", list(projection.METRICS))
def test_projection_separates_unseen_people(metric):
    training = make_nuisance_examples(200, seed=0)
    test = make_nuisance_examples(20, seed=1)

    def compute_rank_1(vectors):
        cosines = l2_normalize(vectors) @ l2_normalize(vectors).T - 9 * np.eye(len(vectors))
        return np.mean(test.labels[cosines.argmax(axis=1)] == test.labels)

    matrix = projection.fit_projection(training, metric, ignore_progress)
    assert compute_rank_1(test.vectors[:, 0]) < 0.4
    assert compute_rank_1(test.vectors[:, 0] @ matrix) > 0.8


@given(st.integers(0, 999))
def test_ldml_gradient_matches_finite_difference(seed):
    points = l2_normalize(np.random.default_rng(seed).normal(size=(6, 4)))
    labels = np.arange(6) // 2
    step = np.random.default_rng(seed + 1).normal(size=(6, 4))
    ldml = projection.Ldml(points, labels)

    def compute_loss(x):
        i, j = np.triu_indices(6, 1)
        logits = ldml.bias - ldml.SCALE * ((x[i] - x[j]) ** 2).sum(axis=1)
        is_genuine = labels[i] == labels[j]
        genuine_loss = np.logaddexp(0, -logits[is_genuine]).sum()
        return genuine_loss + 0.1 * np.logaddexp(0, logits[~is_genuine]).sum()

    expected = (compute_loss(points + 1e-6 * step) - compute_loss(points - 1e-6 * step)) / 2e-6
    gradient = ldml.compute_gradient(points, labels, learning_rate=0)
    assert (gradient * step).sum() == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("prior", [0, -4])
def test_calibration_recovers_known_likelihood_ratio(prior):
    rng = np.random.default_rng(0)
    genuine = rng.normal(0.3, 0.1, (50000, 1))
    impostor = rng.normal(0, 0.1, (50000, 1))
    assert fit_log_ratio(genuine, impostor, prior) == pytest.approx((30, 0.15), rel=0.08)


def test_calibration_recovers_single_sample_offset():
    rng = np.random.default_rng(0)
    is_single_sample = np.arange(60000) % 2
    genuine, impostor = (
        np.column_stack([rng.normal(mean - 0.05 * is_single_sample, 0.1), is_single_sample])
        for mean in (0.3, 0)
    )
    assert fit_log_ratio(genuine, impostor) == pytest.approx((30, 0.15, -0.05), rel=0.08)


def test_attribute_estimator_recovers_gender_and_age():
    rng = np.random.default_rng(0)
    female = rng.random(900) < 0.5
    age = rng.integers(1, 90, 900)
    signal = np.column_stack([2 * female - 1, (age - 45) / 25, np.zeros((900, 6))])
    vectors = (signal[:, None] + rng.normal(0, 0.1, (900, 2, 8))).astype(np.float32)
    images = [LabeledImage(None, str(i), bool(female[i]), int(age[i])) for i in range(900)]
    estimator = fit_attribute_estimator(Examples(images, vectors, np.zeros(900, int)))
    attributes = estimator.estimate(np.float32([1, -0.6, 0, 0, 0, 0, 0, 0]))
    assert attributes.female > 0.95
    assert attributes.age == pytest.approx(30, abs=3)


@pytest.fixture
def augment_image():
    face = get_analyzed_face()
    augmenter = PhotometricAugmenter(face.mesh.shape)
    return lambda seed: augmenter.apply(face.crop, seed).image


def test_augmentation_is_deterministic_per_seed(augment_image):
    np.testing.assert_array_equal(augment_image(1), augment_image(1))


def test_augmentation_varies_brightness(augment_image):
    levels = [augment_image(seed).mean() for seed in range(12)]
    assert max(levels) > 2 * min(levels)
