import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs PyTorch, from the extra `train`")

import torch

from recognition.engines.model_pack import get_built_in_engine, load_pack
from recognition.errors import ModelPackError
from recognition.fitting.datasets import FaceLocator
from recognition.media.cache import FeatureCache
from recognition.progress import ignore_progress
from recognition.training.head import (
    HeadPlan,
    attributes,
    distillation,
    margin,
    pipeline,
    stages,
    teachers,
)
from recognition.training.head.network import Architecture, TrainableNetwork
from tests.faces import load_portrait
from tests.synthetic import write_network, write_small_sface

BATCH_SIZE = 8
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def toy_size(monkeypatch):
    monkeypatch.setattr(pipeline, "DEFAULT_ARCHITECTURE", Architecture((8, 16, 24), 32))
    monkeypatch.setattr(pipeline, "_FILTER_FACE_COUNT", 2)
    monkeypatch.setattr(pipeline, "MIN_FACE_COUNT", 4)
    monkeypatch.setattr(pipeline, "select_device", lambda: CPU)
    monkeypatch.setattr(margin, "MIN_PERSON_COUNT", 4)
    monkeypatch.setattr(margin, "_BATCH_SIZE", BATCH_SIZE)
    monkeypatch.setattr(distillation, "_BATCH_SIZE", BATCH_SIZE)


@pytest.fixture
def no_augmentation(monkeypatch):
    """With augmentation, learning would take many more steps."""
    for module in (margin, distillation):
        monkeypatch.setattr(module, "augment_faces", lambda faces: faces)


@pytest.fixture
def train(located_faces, tmp_path):
    def train_steps(
        name="saved.npz",
        step_count=4,
        *,
        start=None,
        teacher=None,
        progress=ignore_progress,
        faces=located_faces,
        labeled=(),
    ):
        plan = HeadPlan(step_count * BATCH_SIZE, tmp_path / name, teacher_path=teacher)
        return pipeline.train_network(
            faces, labeled, start, plan, FaceLocator(FeatureCache()), progress
        )

    return train_steps


@pytest.fixture
def linear_teacher(monkeypatch, pixels, tmp_path):
    """A teacher of 16 dimensions: a random projection of the difference from the mean face."""
    torch.manual_seed(0)
    projection = torch.randn(14 * 14, 16)

    def pool_faces(faces):
        symmetric = faces.float() + faces.flip(3)
        return torch.nn.functional.avg_pool2d(symmetric, 8).flatten(1)

    def compute_embeddings(faces):
        teacher.batch_sizes.append(len(faces))
        centered = pool_faces(faces) - pool_faces(pixels).mean(0)
        return torch.nn.functional.normalize(centered @ projection)

    teacher = SimpleNamespace(embedding_size=16, backbone=None, batch_sizes=[])
    teacher.compute_embeddings = compute_embeddings
    teacher.path = tmp_path / "teacher.pt"
    teacher.path.write_text("linear")
    monkeypatch.setattr(pipeline, "load_teacher", lambda *_: teacher)
    return teacher


def compute_embeddings(weights, pixels):
    embeddings, _ = TrainableNetwork.from_weights(weights).eval()(pixels)
    return torch.nn.functional.normalize(embeddings.detach()).numpy()


def interrupt(*_):
    raise KeyboardInterrupt


def cancel_at_step_2(task, completed_count, total_count):
    if task == "Training the head" and completed_count == 2 * BATCH_SIZE:
        interrupt()


def test_margin_training_separates_people(train, pixels, no_augmentation):
    def compute_gap(weights):
        embeddings = compute_embeddings(weights, pixels)
        cosines = embeddings @ embeddings.T
        is_same = np.arange(12)[:, None] // 3 == np.arange(12) // 3
        return cosines[is_same & ~np.eye(12, dtype=bool)].mean() - cosines[~is_same].mean()

    assert compute_gap(train("short.npz", 1)) < 0.1
    assert compute_gap(train("long.npz", 40)) > 0.4


def test_margin_fine_tuning_is_gentle_and_keeps_filters_and_statistics(train, pixels):
    start = train("start.npz", 10)
    tuned = train(start=start)
    cosines = (compute_embeddings(tuned, pixels) * compute_embeddings(start, pixels)).sum(axis=1)
    assert cosines.min() > 0.99
    changed_names = {name for name in start if (start[name] != tuned[name]).any()}
    assert changed_names == {name for name in start if name.endswith(("weight", "bias"))}


def test_student_learns_the_teachers_main_directions(
    train, pixels, linear_teacher, no_augmentation, monkeypatch, tmp_path
):
    monkeypatch.setattr(distillation, "_REAL_FRACTION", 0.75)
    weights = train(step_count=60, teacher=linear_teacher.path)
    teacher_embeddings = torch.tensor(np.load(tmp_path / "saved.npz")["teacher.rows"]).float()
    targets = teacher_embeddings @ distillation.compute_principal_basis(teacher_embeddings)
    embeddings = compute_embeddings(weights, pixels)
    for axis in range(3):
        assert np.corrcoef(embeddings[:, axis], targets[:, axis].numpy())[0, 1] > 0.8


def test_distillation_from_a_start_maps_the_teacher_into_its_space(
    pixels, located_faces, linear_teacher, tmp_path
):
    torch.manual_seed(0)
    expected = linear_teacher.compute_embeddings(pixels) @ torch.linalg.qr(torch.randn(256, 16)).Q.T
    network = TrainableNetwork(pipeline.DEFAULT_ARCHITECTURE)
    objective = distillation.DistillationObjective(
        network,
        pipeline.align_faces(located_faces, ignore_progress),
        attributes=torch.empty(12, 0),
        start_embeddings=2 * expected,
        teacher=linear_teacher,
        runner=stages.StageRunner(tmp_path / "saved.npz", "", ignore_progress),
    )
    torch.testing.assert_close(objective._targets, expected, atol=5e-3, rtol=0)
    assert network.project.norm.weight[[0, 257]].tolist() == pytest.approx([0.25, 0.5], rel=1e-2)


@pytest.mark.parametrize("has_teacher", [False, True])
def test_start_without_attribute_outputs_keeps_its_shapes(train, linear_teacher, has_teacher):
    start = TrainableNetwork(Architecture((8, 8, 12, 16), 24, 256)).export_weights()
    weights = train(step_count=1, start=start, teacher=linear_teacher.path if has_teacher else None)
    assert {name: weights[name].shape for name in weights} == {
        name: start[name].shape for name in start
    }


def test_attribute_targets_are_the_built_in_engines_without_labels(train, located_faces, tmp_path):
    train(step_count=1)
    attributes = get_built_in_engine().embed_crop(located_faces[0].load_crop()).attributes
    logit = math.log(attributes.female / (1 - attributes.female))
    expected = [logit / 4, 2 * (math.log(attributes.age + 10) - 3.7)]
    targets = np.load(tmp_path / "saved.npz")["attributes.rows"]
    assert targets[0].tolist() == pytest.approx(expected, abs=2e-3)


def test_labels_fine_tune_a_pytorch_teacher_once(train, located_faces, edgeface_path, monkeypatch):
    monkeypatch.setattr(pipeline, "MIN_LABELED_FACE_COUNT", 4)
    monkeypatch.setattr(pipeline, "estimate_with_built_in_engine", None)
    labeled = [replace(face.labeled_image, female=True, age=30) for face in located_faces[:4]]
    reports = []
    with pytest.raises(KeyboardInterrupt):
        train(teacher=edgeface_path, labeled=labeled, progress=cancel_at_step_2)
    monkeypatch.setattr(attributes, "run_backbone", None)
    train(teacher=edgeface_path, labeled=labeled, progress=lambda *report: reports.append(report))
    assert ("Learning gender and age", 16, 16) in reports


@pytest.mark.parametrize("has_start", [False, True])
def test_margin_run_that_is_interrupted_twice_equals_an_uninterrupted_one(
    train, monkeypatch, has_start
):
    start = train("start.npz", 1) if has_start else None
    with pytest.raises(KeyboardInterrupt):
        train(start=start, progress=cancel_at_step_2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch.optim.Muon, "step", interrupt)  # after AdamW has changed its weights
        train(start=start)
    reports = []
    resumed = train(start=start, progress=lambda *report: reports.append(report))
    assert [count for task, count, _ in reports if task == "Training the head"] == [16, 24, 32]
    np.testing.assert_equal(resumed, train("uninterrupted.npz", start=start))
    np.testing.assert_equal(resumed, train(start=start))  # a finished run is only read back


def test_resumed_distillation_runs_the_teacher_on_new_morphs_only(train, linear_teacher):
    with pytest.raises(KeyboardInterrupt):
        train(teacher=linear_teacher.path, progress=cancel_at_step_2)
    assert linear_teacher.batch_sizes == [12, 12, 1, 1]
    train(teacher=linear_teacher.path)
    assert linear_teacher.batch_sizes[4:] == [1, 1]


def test_killed_run_leaves_a_recent_checkpoint(train, monkeypatch, tmp_path):
    monkeypatch.setattr(stages, "_SAVE_INTERVAL_SECONDS", 0)
    saved_steps = []

    def read_step(task, *_):
        if task == "Training the head":
            with np.load(tmp_path / "saved.npz") as saved:
                saved_steps.append(int(saved["student.step"]))

    train(progress=read_step)
    assert saved_steps == [0, 1, 2, 3, 4]


def test_checkpoint_of_another_run_is_refused_and_kept(
    train, located_faces, linear_teacher, tmp_path
):
    weights = train(step_count=1)
    content = (tmp_path / "saved.npz").read_bytes()
    changes = {"step_count": 2, "faces": located_faces[1:], "start": weights}
    for name, value in (changes | {"teacher": linear_teacher.path}).items():
        with pytest.raises(ModelPackError, match=r"saved\.npz is the checkpoint of .* Delete it"):
            train(**{"step_count": 1, name: value})
    assert (tmp_path / "saved.npz").read_bytes() == content


def test_damaged_checkpoint_is_refused_and_kept(train, tmp_path):
    train(step_count=1)
    path = tmp_path / "saved.npz"
    content = path.read_bytes()
    middle = len(content) // 2
    for damaged in (b"", content[:middle], content[:middle] + bytes(999) + content[middle + 999 :]):
        path.write_bytes(damaged)
        with pytest.raises(ModelPackError, match=r"saved\.npz is damaged.* Delete it"):
            train(step_count=1)
        assert path.read_bytes() == damaged


def test_people_with_one_photo_are_left_out(located_faces, tmp_path):
    namesake = replace(
        located_faces[0].labeled_image, path=tmp_path / "another set" / "P0" / "1.jpg"
    )
    faces = [replace(located_faces[0], labeled_image=namesake), *located_faces]
    assert margin.select_repeated_people(faces) == located_faces


def test_too_few_people_or_faces_are_refused(train, located_faces, linear_teacher):
    with pytest.raises(ModelPackError, match=r"at least 4 people with two or more .* found 3"):
        train(faces=located_faces[2:])
    with pytest.raises(ModelPackError, match=r"at least 4 faces, and found 0"):
        train(faces=[], teacher=linear_teacher.path)


def test_divergence_is_reported(train, monkeypatch):
    monkeypatch.setattr(margin, "_LOGIT_SCALE", math.inf)
    with pytest.raises(ModelPackError, match="diverged"):
        train()


def test_low_rank_edgeface_is_multiplied_out(edgeface_path, tmp_path):
    weights = torch.load(edgeface_path)
    first = torch.randn(10, weights.pop("model.head.fc.weight").shape[1])
    second = torch.randn(512, 10)
    weights["model.head.fc.linear1.weight"] = first
    weights["model.head.fc.linear2.weight"] = second
    weights["model.head.fc.linear2.bias"] = weights.pop("model.head.fc.bias")
    torch.save(weights, tmp_path / "low_rank.pt")
    assert torch.equal(
        teachers.load_edgeface(tmp_path / "low_rank.pt").head.fc.weight, second @ first
    )


@pytest.mark.parametrize("content", [b"", b"text", {"weight": torch.ones(1)}, [1], {"epoch": 3}])
def test_file_that_is_no_edgeface_is_refused(tmp_path, content):
    path = tmp_path / "teacher.pt"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        torch.save(content, path)
    with pytest.raises(ModelPackError, match=r"teacher\.pt is not a checkpoint of EdgeFace"):
        teachers.load_edgeface(path)


def test_onnx_teacher_that_cannot_tell_faces_apart_is_refused(train, tmp_path):
    with pytest.raises(ModelPackError, match="cannot tell faces apart"):
        train(teacher=write_network(tmp_path / "blind.onnx", blind=True))


def test_command_distills_an_onnx_teacher_from_unlabeled_photos(
    run_cli, synthetic_dataset, data_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr("recognition.fitting.onnx._MIN_SEPARATION", 0)  # a random projection
    photos = tmp_path / "photos"
    photos.mkdir()
    for path in synthetic_dataset.glob("*/*_0001.jpg"):
        path.copy_into(photos)
    teacher = write_small_sface(tmp_path / "tiny.onnx")
    output = tmp_path / "pack.npz"
    assert (
        run_cli("train", photos, "--teacher", teacher, "--samples", 16, "--output", output)[0] == 0
    )
    pack = load_pack(output)
    assert pack.notes["teacher"] == "tiny.onnx"
    assert pack.engine.get_trainable_weights()["project.linear.weight"].shape == (258, 32)
    assert not (data_directory / "head-checkpoint.npz").exists()


def test_command_fine_tunes_the_built_in_network(run_cli, recognizer, synthetic_dataset):
    recognizer.enroll("Ada", load_portrait("grace"))
    assert run_cli("train", synthetic_dataset, "--start", "pcanet", "--samples", 16)[0] == 0
    name = "block3.conv1.weight"
    tuned = recognizer.get_gallery().model_pack.engine.get_trainable_weights()[name]
    assert not np.array_equal(tuned, get_built_in_engine().get_trainable_weights()[name])
    assert recognizer.identify(load_portrait("grace")).faces[0].name == "Ada"
