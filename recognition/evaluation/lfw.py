"""LFW's ten folds of pairs. No model or threshold for a fold is fitted on that fold's people."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recognition.arrays import Bools, Floats, l2_normalize
from recognition.engines.similarity import EmbeddingSpace
from recognition.errors import InputError
from recognition.evaluation.datasets import DatasetReader, find_image_directory, split_cells
from recognition.evaluation.metrics import CurveAxes, Curves, EvaluationResult, Metrics, Trial
from recognition.fitting.calibration import PROVISIONAL_CALIBRATION, create_embedding_space
from recognition.fitting.datasets import LabeledImage, limit_per_person, list_labeled_images
from recognition.fitting.linear import (
    MAX_IMAGES_PER_PERSON,
    MIN_PERSON_COUNT,
    extract_features,
    project_examples,
)
from recognition.fitting.projection import fit_projections
from recognition.progress import track_progress

_FOLD_COUNT = 10
_MAX_SAMPLED_IMAGES_PER_PERSON = 6
# For each metric: its name, the embeddings by path, and the space that holds the negatives.
type _FoldEmbeddings = Iterator[tuple[str, dict[Path, Floats], EmbeddingSpace]]
type _FoldEmbedder = Callable[[set[str]], _FoldEmbeddings]  # takes the fold's people


class ImagePair(NamedTuple):
    """Two images to compare, and their fold."""

    first: Path
    second: Path
    fold: int

    @property
    def is_genuine(self) -> bool:
        """Whether both images are in the same person's directory."""
        return self.first.parent == self.second.parent


def evaluate_lfw(
    directory: Path, reader: DatasetReader, metrics: Sequence[str]
) -> EvaluationResult:
    """Cross-validate the pairs in pairs.txt or, without one, pairs sampled from `directory`.

    With a pairs.txt and a PCANet engine, a projection is refitted per fold for each of `metrics`.
    Raises `InputError` if pairs.txt is invalid or there are too few people.
    """
    images = list_labeled_images(directory)
    candidates = (parent / "pairs.txt" for parent in (directory, directory.absolute().parent))
    pairs_path = next((path for path in candidates if path.is_file()), None)
    if pairs_path:
        pairs = read_pairs(pairs_path, find_image_directory(directory))
    else:
        pairs = _sample_pairs(images, directory)
    path_pairs = [(pair.first, pair.second) for pair in pairs]
    paths = list(dict.fromkeys(path for pair in path_pairs for path in pair))
    engine = reader.model_pack.engine
    # A linear pack may have been trained on LFW itself; the built-in network never was.
    if pairs_path and (engine.is_linear or (metrics and engine.get_pcanet_view())):
        embed_fold = _create_refitting_embedder(images, paths, reader, metrics or ["margin"])
    else:
        replace_negatives = bool(pairs_path) and "made_up_negatives" not in reader.model_pack.notes
        embed_fold = _create_fixed_embedder(paths, reader, replace_negatives)

    folds = np.array([pair.fold + 1 for pair in pairs])  # numbered from 1, as in the papers
    is_genuine = np.array([pair.is_genuine for pair in pairs])
    scores_by_metric: dict[str, Floats] = defaultdict(lambda: np.full(len(pairs), np.nan))
    for fold in track_progress(np.unique(folds).tolist(), "Folds", reader.progress):
        indices = np.flatnonzero(folds == fold)
        test_people = {path.parent.name for index in indices for path in path_pairs[index]}
        for metric, embeddings, space in embed_fold(test_people):
            scores_by_metric[metric][indices] = [
                _score_pair(pairs[index], embeddings, space) for index in indices
            ]
    table: dict[str, Metrics] = {}
    trials = {}
    for metric, scores in scores_by_metric.items():
        accuracies = compute_fold_accuracies(scores, is_genuine, folds)
        table[metric] = {
            "accuracy": float(np.mean(accuracies)),
            "accuracy_sd": float(np.std(accuracies)),
        }
        trials[metric] = create_fold_trials(path_pairs, scores, is_genuine, folds)
    first_metric, scores = next(iter(scores_by_metric.items()))
    counts = {"pairs": len(pairs), "pairs_without_face": int(np.isnan(scores).sum())}
    return EvaluationResult(
        "lfw",
        metrics={**table[first_metric], **counts},
        tables={"metrics": table} if len(table) > 1 else {},
        trials={"metrics": trials},
        curves=compute_fold_curves(scores_by_metric, is_genuine, folds),
    )


def _score_pair(pair: ImagePair, embeddings: dict[Path, Floats], space: EmbeddingSpace) -> float:
    if pair.first not in embeddings or pair.second not in embeddings:
        return np.nan
    nodes = space.create_nodes(np.array([embeddings[pair.first], embeddings[pair.second]]))
    return float(nodes.compute_similarity(nodes)[0, 1])


def compute_fold_accuracies(scores: Floats, is_genuine: Bools, folds: np.ndarray) -> list[float]:
    """Return each fold's accuracy at the threshold that is optimal for the other folds.

    All arguments have shape (N,) for N pairs. A NaN score counts as an error.
    """
    is_correct = _is_correct(scores, is_genuine, _fit_fold_thresholds(scores, is_genuine, folds))
    return [float(is_correct[folds == fold].mean()) for fold in np.unique(folds)]


def create_fold_trials(
    pairs: Sequence[tuple[Path, Path]], scores: Floats, is_genuine: Bools, folds: np.ndarray
) -> list[Trial]:
    """Return a trial for each pair of PERSON/ paths, decided as in `compute_fold_accuracies`."""
    thresholds = _fit_fold_thresholds(scores, is_genuine, folds).tolist()
    trials = []
    for pair, score, label, fold, threshold in zip(
        pairs, scores, is_genuine.tolist(), folds, thresholds, strict=True
    ):
        trial = Trial.from_pair(
            pair, pair[0].parent.name, is_genuine=label, score=score, is_accepted=score > threshold
        )
        trials.append(trial.with_metadata(fold=int(fold), threshold=threshold))
    return trials


def compute_fold_curves(
    scores_by_metric: Mapping[str, Floats], is_genuine: Bools, folds: np.ndarray
) -> dict[CurveAxes, Curves]:
    """Return `EvaluationResult.curves` with each metric's accuracy per fold."""
    fold_numbers = np.unique(folds).tolist()
    curves = {
        metric: (fold_numbers, compute_fold_accuracies(scores, is_genuine, folds))
        for metric, scores in scores_by_metric.items()
    }
    return {CurveAxes("Accuracy", "fold"): curves}


def _fit_fold_thresholds(scores: Floats, is_genuine: Bools, folds: np.ndarray) -> Floats:
    """Return, for each pair, the threshold that maximizes the accuracy on the other folds."""
    thresholds = np.zeros(len(scores))
    for fold in np.unique(folds):
        is_training = folds != fold
        unique_scores = np.unique(np.nan_to_num(scores[is_training]))
        next_scores = np.append(unique_scores[1:], unique_scores[-1])
        midpoints = (unique_scores + next_scores) / 2
        is_correct = _is_correct(scores[is_training], is_genuine[is_training], midpoints[:, None])
        thresholds[~is_training] = midpoints[is_correct.mean(axis=1).argmax()]
    return thresholds


def _is_correct(scores: Floats, is_genuine: Bools, thresholds: Floats) -> Bools:
    return np.where(is_genuine, scores > thresholds, scores <= thresholds)


def read_pairs(path: Path, image_directory: Path) -> list[ImagePair]:
    """Parse `path` in the format of LFW's pairs.txt, with paths under `image_directory`.

    Raises `InputError` for a malformed line, a wrong number of pairs or a missing image.
    """
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    rows = [split_cells(line.replace(" ", "\t")) for line in lines]
    numbered_rows = [(number, row) for number, row in enumerate(rows, 1) if row]

    def get_image_path(person: str, number: str) -> Path:
        return image_directory / person / f"{person}_{int(number):04d}.jpg"

    pairs = []
    line_number = 1
    try:
        fold_count, genuine_per_fold = map(int, numbered_rows[0][1])
        for index, (line_number, row) in enumerate(numbered_rows[1:]):  # noqa: B007
            if len(row) == 3:  # a genuine pair gives the person once
                row.insert(2, row[0])
            first_person, first_number, second_person, second_number = row
            first = get_image_path(first_person, first_number)
            second = get_image_path(second_person, second_number)
            pairs.append(ImagePair(first, second, fold=index // (2 * genuine_per_fold)))
    except ValueError, IndexError, ZeroDivisionError:
        raise InputError(
            f"Line {line_number} of {path} is not in the format of LFW's pairs.txt. "
            "Download it again."
        ) from None
    if fold_count < 2 or len(pairs) != 2 * fold_count * genuine_per_fold or not pairs:
        raise InputError(f"{path} lists {len(pairs)} pairs, which does not match its first line.")
    for pair in pairs:
        for image_path in (pair.first, pair.second):
            if not image_path.is_file():
                raise InputError(
                    f"{path} lists {image_path}, which does not exist. Check the directory."
                )
    return pairs


def _sample_pairs(images: Sequence[LabeledImage], directory: Path) -> list[ImagePair]:
    """Return equally many genuine and impostor pairs, assigning people to folds round-robin."""
    paths_by_person = defaultdict(list)
    for image in limit_per_person(images, _MAX_SAMPLED_IMAGES_PER_PERSON):
        paths_by_person[image.path.parent].append(image.path)
    groups = list(paths_by_person.values())
    pairable_indices = [index for index, paths in enumerate(groups) if len(paths) > 1]
    if len(pairable_indices) < 2:
        raise InputError(
            f"{directory} needs a pairs.txt, or subdirectories with two photos per person."
        )
    rng = np.random.default_rng(0)
    pairs = []
    for rank, index in enumerate(pairable_indices):
        fold = rank % _FOLD_COUNT
        for first, second in itertools.combinations(groups[index], 2):
            impostor_paths = groups[(index + rng.integers(1, len(groups))) % len(groups)]
            impostor_path = impostor_paths[rng.integers(len(impostor_paths))]
            pairs += [ImagePair(first, second, fold), ImagePair(first, impostor_path, fold)]
    return pairs


def _create_fixed_embedder(
    paths: Sequence[Path], reader: DatasetReader, replace_negatives: bool
) -> _FoldEmbedder:
    """Use the engine unchanged. `replace_negatives` is for negatives that may come from LFW."""
    embeddings = {
        path: face.node.vectors[0]
        for path, face in reader.read_faces(paths).items()
        if face and not face.quality.identification_issue
    }

    def embed_fold(test_people: set[str]) -> _FoldEmbeddings:
        negative_by_person = {
            path.parent: embedding
            for path, embedding in embeddings.items()
            if path.parent.name not in test_people
        }
        space = reader.model_pack.space
        if replace_negatives and len(negative_by_person) >= MIN_PERSON_COUNT:
            negatives = np.array(list(negative_by_person.values()))
            space = EmbeddingSpace.build(negatives, negatives[:1], PROVISIONAL_CALIBRATION)
        yield reader.model_pack.name, embeddings, space

    return embed_fold


def _create_refitting_embedder(
    images: Sequence[LabeledImage],
    paths: Sequence[Path],
    reader: DatasetReader,
    metrics: Sequence[str],
) -> _FoldEmbedder:
    """Fit PCANet's filters on people who are in no pair, and refit the projection per fold."""
    training_images = {
        image.path: image for image in limit_per_person(images, MAX_IMAGES_PER_PERSON)
    }
    usable_paths = {
        path
        for path, face in reader.read_faces(paths).items()
        if face and not face.quality.identification_issue
    }
    all_images = training_images | {
        path: LabeledImage(path, path.parent.name) for path in usable_paths
    }
    faces = reader.locator.locate(list(all_images.values()), reader.progress)
    paired_people = {path.parent.name for path in paths}
    unpaired_faces = [
        face
        for face in faces
        if face.labeled_image.person not in paired_people
        and face.labeled_image.path in training_images
    ]
    if len(unpaired_faces) < MIN_PERSON_COUNT:
        raise InputError(
            f"Retraining PCANet needs {MIN_PERSON_COUNT} photos of people who are in no pair."
        )
    examples = extract_features(faces, unpaired_faces, reader.locator, reader.progress).examples

    def embed_fold(test_people: set[str]) -> _FoldEmbeddings:
        training = examples.filter(
            lambda image: image.path in training_images and image.person not in test_people
        )
        for metric, projection in fit_projections(training, metrics, reader.progress).items():
            vectors = l2_normalize(examples.vectors[:, 0] @ projection)
            embeddings = {
                image.path: vector
                for image, vector in zip(examples.images, vectors, strict=True)
                if image.path in usable_paths
            }
            yield (
                metric,
                embeddings,
                create_embedding_space(
                    project_examples(training, projection), PROVISIONAL_CALIBRATION
                ),
            )

    return embed_fold
