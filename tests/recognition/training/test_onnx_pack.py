from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recognition.arrays import l2_normalize
from recognition.engines.onnx_engine import InputFormat, suppress_nuisance
from recognition.engines.similarity import EmbeddingSpace
from recognition.fitting.calibration import PROVISIONAL_CALIBRATION, transfer_negatives
from recognition.fitting.onnx import ValidationSet, fit_nuisance_axes, select_input_format
from recognition.progress import ignore_progress


@given(st.integers(0, 1000))
def test_nuisance_projection_equals_regularized_within_class_whitening(seed):
    rng = np.random.default_rng(seed)
    differences = rng.normal(size=(60, 6)) @ rng.normal(size=(6, 6))
    vectors = rng.normal(size=(5, 6))
    scatter = differences.T @ differences
    eigenvalues, eigenvectors = np.linalg.eigh(scatter + np.trace(scatter) / 6 * np.eye(6))
    expected = l2_normalize(vectors @ (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T)
    actual = suppress_nuisance(vectors, fit_nuisance_axes(differences))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_transferred_negatives_reduce_similarity_within_unrepresented_group():
    rng = np.random.default_rng(0)
    engine_matrices = rng.normal(size=(2, 24, 64))

    def sample_embeddings(count, group_offset):
        """Return the same faces as embedded by the source engine and by the target engine."""
        faces = rng.normal(size=(count, 24)) + group_offset * np.eye(24)[0]
        return [
            l2_normalize(faces @ matrix + rng.normal(0, 3, (count, 64)))
            for matrix in engine_matrices
        ]

    def compute_mean_similarity(negatives, embeddings):
        nodes = EmbeddingSpace.build(
            negatives, negatives[:1], PROVISIONAL_CALIBRATION
        ).create_nodes(embeddings)
        return nodes.compute_similarity(nodes)[np.triu_indices(len(embeddings), 1)].mean()

    source, target = sample_embeddings(300, group_offset=0)
    _, adults = sample_embeddings(300, group_offset=0)
    _, children = sample_embeddings(300, group_offset=8)
    source_negatives = np.vstack([sample_embeddings(200, offset)[0] for offset in (0, 8)])
    extended = np.vstack([target, transfer_negatives(source_negatives, source, target)])
    gap_before, gap_after = (
        compute_mean_similarity(negatives, children) - compute_mean_similarity(negatives, adults)
        for negatives in (target, extended)
    )
    assert gap_after < 0.6 * gap_before
    assert transfer_negatives(source_negatives, source[:50], target[:50]) is None


@pytest.mark.parametrize(
    ("images_per_person", "bgr_gain", "expected_bgr"),
    [(2, 1.05, True), (1, 1.05, False), (1, 2.0, True)],
)
def test_bgr_needs_clear_advantage_on_augmented_copies(images_per_person, bgr_gain, expected_bgr):
    faces = [
        SimpleNamespace(
            labeled_image=SimpleNamespace(person=person), load_crop=lambda person=person: person
        )
        for person in range(24)
        for _ in range(images_per_person)
    ]
    validation = ValidationSet.from_faces(faces, SimpleNamespace(augment=lambda crop, _: crop))
    validation.crops[:] = enumerate(list(validation.crops))
    rng = np.random.default_rng(0)
    identities = rng.normal(size=(24, 64))
    noise = rng.normal(size=(48, 64))

    def embed(crop, input_format):
        index, person = crop
        return identities[person] * (bgr_gain if input_format.bgr else 1) + noise[index]

    engine = SimpleNamespace(embed=embed)
    input_format, _ = select_input_format(engine, InputFormat(), validation, ignore_progress)
    assert input_format.bgr == expected_bgr
