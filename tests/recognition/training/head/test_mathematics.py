import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("torch", reason="needs PyTorch, from the extra `train`")

import torch

from pcanet.network import PCANet
from recognition.engines.network import encode_attributes
from recognition.training.head.attributes import AttributeObjective, compute_age_loss
from recognition.training.head.dataset import select_batch
from recognition.training.head.devices import select_device
from recognition.training.head.distillation import (
    MorphBuffer,
    compute_principal_basis,
    solve_procrustes,
)
from recognition.training.head.histograms import BlockHistograms, preprocess_faces
from recognition.training.head.margin import compute_margin_loss
from recognition.training.head.network import Architecture, TrainableNetwork
from recognition.training.head.trainer import OptimizerConfig, Trainer
from recognition.training.network_pack import create_network_engine

SEEDS = st.integers(0, 2**31)


def test_batched_histograms_are_those_of_the_pcanet_package(pixels):
    images = preprocess_faces(pixels)
    histograms = BlockHistograms()
    histograms.fit(images[:2])
    reference = PCANet.from_filters(histograms.first.numpy(), histograms.second.numpy(), (4, 4))
    expected = reference.banks().block_counts(images[:, 0].numpy()).reshape(-1, 24, 24, 256)
    device = select_device()
    with torch.autocast(device.type, torch.bfloat16):
        counts = histograms.to(device)(images.to(device)).permute(0, 2, 3, 1).cpu().numpy()
    # Rounding may flip a response near zero: a few codes in a million.
    assert abs(counts - expected).sum() / 2 < 2e-5 * expected.sum()


def test_published_weights_give_their_embedding_and_export_unchanged(research_data):
    weights = dict(np.load(research_data / "models" / "pcanet-head.npz"))
    face = torch.from_numpy(weights.pop("check.face"))[None, None]
    expected = torch.from_numpy(weights.pop("check.embedding"))
    network = TrainableNetwork.from_weights(weights).eval()
    assert torch.cosine_similarity(network(face)[0], expected[None]) > 0.999
    np.testing.assert_equal(network.export_weights(), weights)


def test_engine_computes_what_training_does(pixels, located_faces):
    torch.manual_seed(0)
    network = TrainableNetwork(Architecture((8, 16, 24), 32))
    network.pcanet.fit(preprocess_faces(pixels[:2]))
    with torch.no_grad():
        for _ in range(40):  # the int8 ranges assume settled statistics
            network(pixels[::3])
        embeddings, attributes = network.eval()(pixels[:1])
    output = create_network_engine(network.export_weights()).embed_crop(
        located_faces[0].load_crop()
    )
    assert output.embedding @ embeddings[0].numpy() > 0.95 * float(embeddings.norm())
    assert output.embedding_norm == pytest.approx(float(embeddings.norm()), rel=0.15)
    logit = math.log(output.attributes.female / (1 - output.attributes.female))
    encoded = encode_attributes(np.array([logit, output.attributes.age]))
    assert encoded == pytest.approx(attributes[0].numpy(), abs=0.2)


def test_margin_is_subtracted_from_the_true_center_alone():
    loss = compute_margin_loss(torch.tensor([[3.0, 4]]), 3 * torch.eye(2), torch.tensor([1]), 0.35)
    assert float(loss) == pytest.approx(math.log1p(math.exp(28 * (0.6 - 0.8 + 0.35))), rel=1e-5)


@given(st.integers(0, 5), st.integers(1, 8), st.integers(1, 8))
def test_each_epoch_has_every_face_once(epoch, batch_count, batch_size):
    face_count = batch_count * batch_size
    steps = range(epoch * batch_count, (epoch + 1) * batch_count)
    indices = torch.cat([select_batch(step, face_count, batch_size) for step in steps])
    assert sorted(indices.tolist()) == list(range(face_count))


@settings(max_examples=6)
@given(SEEDS, st.sampled_from([16, 128, 256, 512]))
def test_principal_basis_preserves_the_products_of_low_rank_embeddings(seed, size):
    torch.manual_seed(seed)
    embeddings = torch.nn.functional.normalize(torch.randn(300, 200) @ torch.randn(200, size))
    projected = embeddings @ compute_principal_basis(embeddings)
    assert projected.shape == (300, 256)
    torch.testing.assert_close(
        projected @ projected.T, embeddings @ embeddings.T, atol=1e-4, rtol=0
    )


@given(SEEDS, st.floats(0.1, 10))
def test_procrustes_recovers_rotation_and_scale(seed, gain):
    torch.manual_seed(seed)
    targets = torch.randn(40, 8)
    expected = torch.linalg.qr(torch.randn(8, 8)).Q
    rotation, scale = solve_procrustes(targets, gain * targets @ expected)
    torch.testing.assert_close(rotation, expected, atol=1e-4, rtol=0)
    assert scale == pytest.approx(1 / gain, rel=1e-4)


@given(st.integers(1, 9))
def test_morph_buffer_holds_the_latest_batches_with_their_targets(batch_count):
    torch.manual_seed(0)
    buffer = MorphBuffer(3)
    for index in range(batch_count):
        buffer.add(torch.full((2, 1), index), torch.full((2, 1), -index))
    pixels, targets = buffer.sample(100)
    assert torch.equal(pixels, -targets)
    assert pixels.unique().tolist() == list(range(batch_count))[-3:]


def test_age_loss_is_zero_only_inside_the_range():
    def compute_loss(age):
        logits = 1000 * torch.eye(101)[[age]]
        return float(compute_age_loss(logits, torch.tensor([[25.0, 29]])))

    assert compute_loss(25) == compute_loss(29) == 0
    assert compute_loss(33) == pytest.approx((4 / 2) ** 2 / 2 + 0.15 * 4)


def test_attribute_teacher_learns_its_labels_and_leaves_the_original(monkeypatch):
    class Backbone(torch.nn.Sequential):
        def reset_classifier(self, output_count):
            self.append(torch.nn.Linear(3, output_count))

    torch.manual_seed(0)
    monkeypatch.setattr(AttributeObjective, "config", OptimizerConfig(0.1, 0.5, 0))
    backbone = Backbone(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.PReLU(3))
    pixels = torch.tensor([0, 255], dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 1, 112, 112)
    age_ranges = torch.tensor([[5, 5], [60, 69]])
    objective = AttributeObjective(backbone, pixels, torch.tensor([True, False]), age_ranges)
    trainer = Trainer(objective, sample_count=200)
    for step in range(100):
        trainer.run_step(step)
    logits, ages = objective.estimate(pixels).T.tolist()
    assert logits[0] > 2 > -2 > logits[1]
    assert ages == [pytest.approx(5, abs=2), pytest.approx(64.5, abs=5)]
    assert len(backbone) == 3
