import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognition.arrays import l2_normalize
from recognition.sketch.alignment import FACE_HEIGHT, FACE_WIDTH
from recognition.sketch.descriptors import apply_filters, compute_descriptors, compute_sift
from recognition.sketch.model import Modality, RandomSubspaces
from recognition.training.sketch import fit_discriminant, fit_prototype_projection

FACE_SHAPE = (FACE_HEIGHT, FACE_WIDTH)
generators = st.integers(0, 10_000).map(np.random.default_rng)
few_examples = settings(max_examples=8)


@few_examples
@given(generators)
def test_descriptors_have_expected_shapes_and_unit_norm(rng):
    channels = compute_descriptors(rng.random(FACE_SHAPE, np.float32))
    assert [channel.shape for channel in channels] == [(154, 128)] * 3 + [(154, 236)] * 3
    for channel in channels:
        np.testing.assert_allclose(np.linalg.norm(channel, axis=1), 1, atol=1e-4)


@few_examples
@given(generators, st.floats(0.1, 3), st.sampled_from([-1, 1]))
def test_sift_is_invariant_to_contrast_and_polarity(rng, gain, sign):
    image = rng.random(FACE_SHAPE)
    expected = compute_sift(image)
    np.testing.assert_allclose(compute_sift(sign * gain * image + 0.3), expected, atol=1e-3)


@pytest.mark.parametrize(("slope_y", "slope_x", "expected_bin"), [(0, 1, 0), (1, 1, 2), (1, 0, 4)])
def test_sift_assigns_ramp_to_its_orientation_bin(slope_y, slope_x, expected_bin):
    rows, columns = np.indices(FACE_SHAPE, float)
    histograms = compute_sift(slope_y * rows + slope_x * columns).reshape(154, 16, 8) ** 2
    np.testing.assert_allclose(histograms[..., expected_bin], 1 / 16, atol=1e-4)


@pytest.fixture
def line_image():
    image = np.ones(FACE_SHAPE, np.float32)
    image[:, 48] = 0.2
    return image


def test_difference_of_gaussians_preserves_negative_responses(line_image):
    difference, _, _ = apply_filters(line_image)
    assert difference[60, 48] == pytest.approx(-0.8 * (1 - 1 / 2) / np.sqrt(2 * np.pi), abs=1e-3)


def test_divisive_normalization_is_invariant_to_brightness(line_image):
    _, expected, _ = apply_filters(line_image)
    _, normalized, _ = apply_filters(line_image / 2)
    np.testing.assert_allclose(normalized, expected, atol=0.03)


def test_descriptors_of_blank_image_are_finite():
    channels = compute_descriptors(np.zeros(FACE_SHAPE, np.float32))
    assert all(np.isfinite(channel).all() for channel in channels)


@given(generators)
def test_discriminant_prefers_identity_to_larger_nuisance_variance(rng):
    identities = rng.normal(size=(60, 1, 3)) * (0, 1, 0)
    photos, sketches = identities + rng.normal(size=(2, 60, 2, 3)) * (3, 0.1, 0.1)
    axis = l2_normalize(fit_discriminant(photos, sketches, component_count=1)[:, 0])
    assert abs(axis[1]) > 0.95


@few_examples
@given(generators)
def test_prototypes_match_unseen_people_across_rotated_feature_spaces(rng):
    identities = rng.normal(size=(60, 1, 1, 4, 3))
    rotations, _ = np.linalg.qr(rng.normal(size=(4, 3, 3)))
    photos, sketches = identities + rng.normal(0, 0.05, (2, 60, 2, 1, 4, 3))
    sketches = np.einsum("...pi,pij->...pj", sketches, rotations)
    bags = np.array([[0, 1, 2], [1, 2, 3]])
    subspaces = RandomSubspaces.fit(bags, photos[:40], sketches[:40], fit_prototype_projection)
    gallery = np.array([subspaces.project(photo[0], Modality.PHOTO) for photo in photos[40:]])
    probes = np.array([subspaces.project(sketch[0], Modality.SKETCH) for sketch in sketches[40:]])
    assert (probes @ gallery.T).argmax(axis=1).tolist() == list(range(20))
