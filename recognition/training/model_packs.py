"""Training the packs that ship: PCANet with or without a head, and the kit for SFace."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from sklearn.decomposition import PCA

from recognition.arrays import Floats
from recognition.engines.model_pack import (
    ModelPack,
    get_built_in_engine,
    get_built_in_pack,
    save_pack,
)
from recognition.engines.sface import SfaceKit, create_sface_pack
from recognition.engines.similarity import ACCEPT_LLR
from recognition.evaluation.datasets import DatasetReader
from recognition.evaluation.open_set import SessionSplit, compute_required_margins, fit_margin
from recognition.evaluation.pointing import is_pointing_dataset, list_pointing_splits
from recognition.evaluation.webcam import list_webcam_splits
from recognition.faces.alignment import ALIGNED_SIZE, align_five_points
from recognition.fitting.augmentation import Augmenter
from recognition.fitting.calibration import PROVISIONAL_CALIBRATION, calibrate
from recognition.fitting.datasets import (
    FaceLocator,
    LabeledImage,
    LocatedFace,
    list_labeled_images,
    split_for_calibration,
)
from recognition.fitting.linear import (
    train_pcanet,
    validate_held_out_count,
    validate_person_count,
)
from recognition.fitting.occlusion import add_occlusion_model
from recognition.gallery.engine_manager import install_model_pack
from recognition.gallery.store import Store
from recognition.media.cache import FeatureCache
from recognition.parallel import map_threads
from recognition.progress import Progress, track_progress
from recognition.training.head import HeadPlan
from recognition.training.network_pack import train_network_pack

# Simulated conditions understate PCANet's impostor similarities. Webcam footage required this
# margin of a linear PCANet trained on LFW and UTKFace. It also serves a head of unknown accuracy.
_LINEAR_MARGIN = 0.37

# The kit for SFace.
_MAX_KIT_FACE_COUNT = 7500  # a third for calibration, and the rest for the eigenfaces
_EIGENFACE_PIXELS = 56
_EIGENFACE_COUNT = 150
_MIXTURE_COUNT = 640  # about four seconds of SFace on two cores
# Each mixture is sampled around the mean of a face's nearest neighbors. Sampling from all faces at
# once gives few children, and left three times as many of them confused.
_NEIGHBOR_COUNT = 30
_NEIGHBOR_SPREAD = 0.6  # times the neighbors' standard deviation
_MAX_DEMOGRAPHIC_FACE_COUNT = 1500  # gives about 40,000 pairs within an age and ethnic group
# Among those pairs. A lower rate rejects enrolled people even in good photos.
_DEMOGRAPHIC_FALSE_ACCEPT_RATE = 0.003


def train_pack(
    directories: Sequence[Path],
    footage_directories: Sequence[Path],
    metric: str,
    cache: FeatureCache,
    progress: Progress,
    head: HeadPlan | None = None,
    negative_directories: Sequence[Path] = (),
) -> ModelPack:
    """Train a pack on the faces in `directories`.

    It is a linear PCANet with `metric` or, given `head`, a network like the built-in one, which
    can use other people from `negative_directories`. Any `footage_directories` set the margin.
    """
    images = _list_images(directories)
    locator = FaceLocator(cache)
    splits = _list_session_splits(footage_directories)
    negative_images = _list_images(negative_directories)
    if head:
        pack = train_network_pack(images, negative_images, head, locator, progress)
    else:
        pack = train_pcanet(images, locator, metric, progress)
    pack = add_occlusion_model(pack, negative_images or images, locator, progress)
    if splits:
        return _fit_footage_margin(pack, splits, progress)
    if head and head.start:
        default_margin = get_built_in_pack().space.calibration.margin
    else:
        default_margin = _LINEAR_MARGIN
    return pack.with_margin(max(pack.space.calibration.margin, default_margin))


def _list_images(directories: Sequence[Path]) -> list[LabeledImage]:
    return [image for directory in directories for image in list_labeled_images(directory)]


def _list_session_splits(directories: Sequence[Path]) -> list[SessionSplit]:
    """Each of `directories` holds `PERSON/DAY/` frames, or is Pointing'04."""
    splits: list[SessionSplit] = []
    for directory in directories:
        list_splits = list_pointing_splits if is_pointing_dataset(directory) else list_webcam_splits
        splits += list_splits(directory)
    return splits


def _fit_footage_margin(
    pack: ModelPack, splits: Sequence[SessionSplit], progress: Progress
) -> ModelPack:
    """Raise the simulated margin until no impostor in `splits` is accepted."""
    pack = replace(pack, notes=pack.notes | {"simulated_margin": pack.space.calibration.margin})
    reader = DatasetReader(pack, "mediapipe", FeatureCache(), progress)
    faces = reader.read_faces(path for split in splits for path in split.paths)
    return fit_margin(pack, compute_required_margins(splits, faces, pack, progress))


def train_sface_kit(
    model_path: Path,
    directories: Sequence[Path],
    footage_directories: Sequence[Path],
    cache: FeatureCache,
    progress: Progress,
) -> SfaceKit:
    """Fit the kit to the faces in `directories`, and its margin to `footage_directories`.

    `model_path` is SFace's ONNX file, which is used only for the calibration.
    """
    locator = FaceLocator(cache)
    splits = _list_session_splits(footage_directories)
    images = _list_images(directories)
    calibration_images, other_images = split_for_calibration(images, _MAX_KIT_FACE_COUNT)
    calibration_faces = locator.locate(calibration_images, progress)
    faces = locator.locate(other_images, progress)
    validate_person_count(faces)
    validate_held_out_count(calibration_faces)
    kit = _create_uncalibrated_kit(faces, progress)
    pack = create_sface_pack(model_path.read_bytes(), progress, kit)
    engine = pack.engine
    examples = Augmenter(faces, locator).create_examples(
        calibration_faces, lambda crop: engine.embed_crop(crop).embedding, 1, progress
    )
    pack = replace(pack, space=replace(pack.space, calibration=calibrate(examples, pack.space)))
    pack = _fit_demographic_margin(pack, faces, progress)
    pack = _fit_footage_margin(pack, splits, progress)
    notes = {"simulated_margin": pack.notes["simulated_margin"]}
    return replace(kit, calibration=pack.space.calibration, notes=notes)


def _fit_demographic_margin(
    pack: ModelPack, faces: Sequence[LocatedFace], progress: Progress
) -> ModelPack:
    """Raise the margin for impostors of one age and ethnicity, whom synthetic negatives miss."""
    labeled_faces = [face for face in faces if face.labeled_image.age is not None]
    labeled_faces = labeled_faces[:_MAX_DEMOGRAPHIC_FACE_COUNT]
    images = [face.labeled_image for face in labeled_faces]
    groups = np.array([f"{image.ethnicity} {(image.age or 0) // 10}" for image in images])
    pair_mask = np.triu(groups[:, None] == groups, 1)
    if not pair_mask.any():
        return pack
    jobs = track_progress(labeled_faces, "Describing peers", progress)
    embeddings = map_threads(lambda face: pack.engine.embed_crop(face.load_crop()).embedding, jobs)
    nodes = pack.space.create_nodes(np.array(list(embeddings)))
    similarities = nodes.compute_similarity(nodes)[pair_mask]
    tail = float(np.quantile(similarities, 1 - _DEMOGRAPHIC_FALSE_ACCEPT_RATE))
    calibration = pack.space.calibration
    excess = max(tail - calibration.compute_similarity_at(ACCEPT_LLR), 0)
    return pack.with_margin(calibration.margin + excess)


def _create_uncalibrated_kit(faces: Sequence[LocatedFace], progress: Progress) -> SfaceKit:
    """Fit eigenfaces to `faces`, and sample the mixtures that define the synthetic faces."""
    engine = get_built_in_engine()
    rng = np.random.default_rng(0)
    size = (_EIGENFACE_PIXELS, _EIGENFACE_PIXELS)

    def extract_pixels_and_embedding(face: LocatedFace) -> tuple[Floats, Floats]:
        crop = face.load_crop()
        aligned = align_five_points(crop, ALIGNED_SIZE)
        thumbnail = cv2.resize(aligned, size, interpolation=cv2.INTER_AREA)
        return thumbnail.ravel().astype(np.float32), engine.embed_crop(crop).embedding

    jobs = track_progress(faces, "Describing faces", progress)
    rows = map_threads(extract_pixels_and_embedding, jobs)
    pixels, embeddings = map(np.array, zip(*rows, strict=True))
    pca = PCA(min(_EIGENFACE_COUNT, len(faces) - 1), random_state=0)
    coefficients = pca.fit_transform(pixels)
    cosines = embeddings[rng.integers(len(faces), size=_MIXTURE_COUNT)] @ embeddings.T
    neighbors = coefficients[np.argsort(-cosines)[:, :_NEIGHBOR_COUNT]]
    means = neighbors.mean(axis=1, keepdims=True)
    deviation = _NEIGHBOR_SPREAD / np.sqrt(_NEIGHBOR_COUNT)
    weights = rng.normal(0, deviation, (_MIXTURE_COUNT, 1, _NEIGHBOR_COUNT))
    return SfaceKit(
        mean=pca.mean_.reshape(*size, 3),
        eigenfaces=pca.components_,
        mixtures=(means + weights @ (neighbors - means))[:, 0].astype(np.float32),
        calibration=PROVISIONAL_CALIBRATION,
        notes={},
    )


def save_or_use_pack(
    pack: ModelPack, store: Store, output_path: Path | None, progress: Progress
) -> None:
    """Write `pack` to `output_path` or, if that is None, make it the active pack of `store`."""
    if output_path:
        save_pack(pack, output_path)
    else:
        install_model_pack(store, pack, progress)
