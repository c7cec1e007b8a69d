import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from pcanet.network import PCANet


def learn_reference_filters(maps, size, count):
    patches = [
        feature_map[y : y + size, x : x + size].ravel()
        for feature_map in maps
        for y in range(feature_map.shape[0] - size + 1)
        for x in range(feature_map.shape[1] - size + 1)
    ]
    scatter = sum(np.outer(patch - patch.mean(), patch - patch.mean()) for patch in patches)
    return np.linalg.eigh(scatter)[1].T[::-1][:count].reshape(count, size, size)


def compute_reference_response(image, kernel):
    size = len(kernel)
    padded = np.pad(image, size // 2)
    response = np.zeros(image.shape)
    for y, x in np.ndindex(image.shape):
        patch = padded[y : y + size, x : x + size]
        response[y, x] = ((patch - patch.mean()) * kernel).sum()
    return response


def compute_reference_features(image, network):
    bit_count = network.second_filters
    height, width = network.block
    stride_y, stride_x = (round((1 - network.overlap) * side) for side in network.block)
    codes = [
        sum(
            2 ** (bit_count - position)
            * (compute_reference_response(compute_reference_response(image, first), second) > 0)
            for position, second in enumerate(network.second_bank_, 1)
        )
        for first in network.first_bank_
    ]
    features = []
    for y in range(0, image.shape[0] - height + 1, stride_y):
        for x in range(0, image.shape[1] - width + 1, stride_x):
            for code in codes:
                counts = np.bincount(
                    code[y : y + height, x : x + width].ravel(), minlength=2**bit_count
                )
                features += list(counts / counts.sum() * 2**bit_count)
    return features


def make_textures(seed, count=3):
    """Smoother horizontally than vertically, so that all eigenvalues differ."""
    return np.random.default_rng(seed).standard_normal((count, 13, 11)).cumsum(axis=2)


@given(
    st.integers(0, 999),
    st.sampled_from([3, 5]),
    st.integers(1, 3),
    st.integers(1, 4),
    st.sampled_from([0, 0.5]),
)
def test_features_match_reference_implementation(seed, size, first_count, second_count, overlap):
    images = make_textures(seed)
    network = PCANet(size, first_count, second_count, (6, 4), overlap).fit(images)
    # The last image, so that a leak from its neighbor in the batch would show.
    np.testing.assert_allclose(
        network.transform(images)[-1], compute_reference_features(images[-1], network), atol=1e-5
    )


@pytest.mark.parametrize("size", [3, 5])
def test_filters_match_reference_implementation_up_to_sign(size):
    images = make_textures(0, count=6)
    network = PCANet(size, 3, 2, (4, 4)).fit(images)
    first_maps = [
        compute_reference_response(image, kernel)
        for image in images
        for kernel in network.first_bank_
    ]
    for actual, expected in (
        (network.first_bank_, learn_reference_filters(images, size, 3)),
        (network.second_bank_, learn_reference_filters(first_maps, size, 2)),
    ):
        np.testing.assert_allclose(abs((actual * expected).sum(axis=(1, 2))), 1, atol=1e-4)
        np.testing.assert_allclose(actual.sum(axis=(1, 2)), 0, atol=1e-4)


def test_restored_network_is_invariant_to_contrast():
    images = make_textures(1)
    network = PCANet(3, 4, 4, (4, 4)).fit(images)
    restored = PCANet.from_filters(network.first_bank_, network.second_bank_, (4, 4))
    np.testing.assert_array_equal(restored.transform(images * 8), network.transform(images))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PCANet(filter_size=4).fit(make_textures(0)), "odd"),
        (
            lambda: PCANet(3, first_filters=9).fit(make_textures(0)),
            "first_filters must be from 1 to 8",
        ),
        (lambda: PCANet(second_filters=9).fit(make_textures(0)), "second_filters must be"),
        (lambda: PCANet(block=(12, 12)).fit(make_textures(0)), "at least 12x12.*got 13x11"),
        (lambda: PCANet(overlap=1).fit(make_textures(0)), "overlap"),
        (lambda: PCANet().transform(make_textures(0)), "call fit"),
        (lambda: PCANet().fit(np.zeros((9, 9))), r"\(N, H, W\)"),
    ],
)
def test_invalid_use_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_from_filters_preserves_overlap():
    network = PCANet(3, 2, 2, (4, 4), overlap=0.5).fit(make_textures(0))
    restored = PCANet.from_filters(network.first_bank_, network.second_bank_, (4, 4), 0.5)
    assert restored.get_params() == network.get_params() == clone(network).get_params()
    assert np.array_equal(restored.transform(make_textures(1)), network.transform(make_textures(1)))


def test_grid_search_tunes_network_in_pipeline():
    noise = np.random.default_rng(0).random((24, 12, 12))
    stripes = noise[:12] + np.arange(12) % 2
    images = np.vstack([stripes, noise[12:]])
    labels = np.repeat([0, 1], 12)
    pipeline = make_pipeline(PCANet(3, 2, 3, (6, 6)), LinearSVC())
    search = GridSearchCV(pipeline, {"pcanet__overlap": [0.0, 0.5]}, cv=2, error_score="raise")
    assert search.fit(images, labels).best_score_ > 0.9
