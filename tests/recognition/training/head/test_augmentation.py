import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("torch", reason="needs PyTorch, from the extra `train`")

import torch

from recognition.progress import ignore_progress
from recognition.training.head import morphs
from recognition.training.head.augmentation import augment_faces
from recognition.training.head.dataset import align_faces
from recognition.training.head.occlusion import add_eyewear, add_occluders
from recognition.training.head.sampling import create_blur_matrices, draw_smooth_field

SEEDS = st.integers(0, 2**31)
few_examples = settings(max_examples=5)


def correlate_faces(first, second):
    centered = [faces.flatten(1) - faces.flatten(1).mean(1, True) for faces in (first, second)]
    return torch.cosine_similarity(*centered)


@pytest.fixture(scope="module")
def aligned(located_faces):
    return align_faces(located_faces, ignore_progress)


@few_examples
@given(SEEDS)
def test_augmentation_gives_gray_levels_that_resemble_the_face(pixels, seed):
    torch.manual_seed(seed)
    augmented = augment_faces(pixels)
    assert torch.equal(augmented, augmented.byte().float())
    assert (augmented != pixels).flatten(1).any(1).all()
    correlations = [correlate_faces(augmented, faces.float()) for faces in (pixels, pixels.flip(3))]
    assert torch.maximum(*correlations).median() > 0.5


@few_examples
@given(SEEDS, st.sampled_from([0, 255]))
def test_augmentation_of_a_flat_image_is_finite(seed, level):
    torch.manual_seed(seed)
    assert augment_faces(torch.full((8, 1, 112, 112), level), strength=3).isfinite().all()


@few_examples
@given(SEEDS)
def test_seed_determines_the_augmentation(pixels, seed):
    results = []
    for offset in (0, 0, 1):
        torch.manual_seed(seed + offset)
        results.append(augment_faces(pixels[:2]))
    assert torch.equal(results[0], results[1])
    assert not torch.equal(results[0], results[2])


@pytest.mark.parametrize(("occlude", "expected"), [(add_eyewear, 0.2), (add_occluders, 0.25)])
def test_strength_sets_the_fraction_of_occluded_faces(pixels, occlude, expected):
    torch.manual_seed(0)
    gray = pixels.repeat(20, 1, 1, 1) / 255
    assert torch.equal(occlude(gray[:12], 0), gray[:12])
    is_occluded = (occlude(gray, 1) != gray).flatten(1).any(1)
    assert is_occluded.float().mean() == pytest.approx(expected, abs=0.08)


def test_augmentation_and_morphs_stay_on_the_device_of_their_batch():
    # The meta device holds no values, so it refuses both a stray tensor and a branch on a value.
    faces = torch.zeros(8, 1, 112, 112, device="meta")
    landmarks = torch.zeros(8, 117, 2, device="meta")
    assert augment_faces(faces).is_meta
    assert morphs.morph_faces(faces, faces, landmarks, landmarks).is_meta


@given(st.floats(0.3, 20))
def test_blur_preserves_a_flat_image(sigma):
    faces = torch.ones(1, 1, 112, 112)
    matrices = create_blur_matrices(faces, torch.full((1, 1, 1, 1), sigma))
    torch.testing.assert_close(matrices @ faces @ matrices.mT, faces)


@few_examples
@given(SEEDS, st.integers(4, 16))
def test_smooth_field_has_variance_1_everywhere(seed, node_count):
    torch.manual_seed(seed)
    variances = draw_smooth_field(torch.empty(2000, 1, 24, 24), node_count).var(0)
    assert (variances - 1).abs().max() < 0.2


def test_landmarks_are_in_the_aligned_pixels(aligned):
    nose_tips = aligned.landmarks[:, 1].numpy()
    assert np.abs(nose_tips - (56, 74)).max() < 3


@few_examples
@given(SEEDS, st.integers(-5, 5))
def test_morph_of_a_face_and_its_shifted_copy_is_that_face_in_between(aligned, seed, shift):
    torch.manual_seed(seed)
    face = aligned.pixels[:4]
    landmarks = aligned.landmarks[:4]
    shifted_landmarks = landmarks + torch.tensor([shift, 0])
    morphed = morphs.morph_faces(face, face.roll(shift, 3), landmarks, shifted_landmarks)
    interior = (..., slice(20, 100), slice(20, 92))
    correlations = [
        correlate_faces(morphed[interior].float(), face.roll(offset, 3)[interior].float())
        for offset in range(min(shift, 0), max(shift, 0) + 1)
    ]
    assert morphed.dtype == torch.uint8
    assert torch.stack(correlations).amax(0).min() > 0.8


@few_examples
@given(SEEDS, st.integers(0, 255), st.integers(0, 255))
def test_morph_has_the_lighting_of_the_first_face(aligned, seed, first_level, second_level):
    torch.manual_seed(seed)
    first = torch.full_like(aligned.pixels[:2], first_level)
    second = torch.full_like(first, second_level)
    morphed = morphs.morph_faces(first, second, aligned.landmarks[:2], aligned.landmarks[2:4])
    interior = (..., slice(24, 88), slice(24, 88))  # bicubic sampling rings at the border
    assert (morphed[interior].int() - first_level).abs().max() <= 1


@few_examples
@given(SEEDS)
def test_pairs_have_similar_yaw_and_half_have_similar_targets(seed):
    torch.manual_seed(seed)
    yaws = torch.rand(1000)
    landmarks = torch.zeros(1000, 117, 2)
    landmarks[:, 1, 0] = yaws
    targets = torch.randn(1000, 1)
    first, second = morphs.select_pairs(landmarks, targets, 600)
    assert (yaws[first] - yaws[second]).abs().mean() < 0.05
    distances = (targets[first] - targets[second]).abs()
    assert distances[1::2].mean() < 0.5 * distances[::2].mean()
