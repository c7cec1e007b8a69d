"""The protocols on clips: all pairs in a directory, and the ten folds of YouTube Faces."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recognition.analysis import Face, collect_nodes
from recognition.arrays import Bools, Floats, l2_normalize
from recognition.comparison import Clip, compare_clips
from recognition.engines.similarity import EmbeddingSpace, Nodes
from recognition.errors import InputError
from recognition.evaluation.datasets import (
    DatasetReader,
    list_images_by_person,
    list_sessions_by_person,
    sample_evenly,
    split_cells,
)
from recognition.evaluation.lfw import (
    compute_fold_accuracies,
    compute_fold_curves,
    create_fold_trials,
)
from recognition.evaluation.metrics import (
    EvaluationResult,
    Metrics,
    Trial,
    compute_rate,
    compute_tar_at_far,
)
from recognition.fitting.augmentation import Examples
from recognition.fitting.datasets import LabeledImage
from recognition.fitting.projection import fit_projection
from recognition.gallery.subject_selection import (
    KEY_FRAME_COUNT,
    SubjectSelector,
    select_key_frames,
)
from recognition.media.files import IMAGE_SUFFIXES, list_media_files
from recognition.progress import ignore_progress, track_progress

type _Pooling = Callable[[Sequence[Face]], Nodes]


class _LabeledClip(NamedTuple):
    person: str
    paths: list[Path]


def evaluate_clips(
    directory: Path, reader: DatasetReader, group_size: int | None, frame_count: int
) -> EvaluationResult:
    """Compare all pairs of clips in `directory`.

    A clip is a PERSON/DAY or, with `group_size`, that many of a person's images. The pooling
    methods select `frame_count` frames of each. Raises `InputError` unless there are both genuine
    and impostor pairs.
    """
    clips = _list_clips(directory, group_size)
    space = reader.model_pack.space
    faces = reader.read_faces(path for clip in clips for path in clip.paths)
    clip_faces = [
        [
            face
            for path in clip.paths
            if (face := faces[path]) and not face.quality.identification_issue
        ]
        for clip in clips
    ]
    pairs = list(itertools.combinations(range(len(clips)), 2))
    is_genuine = np.array([clips[i].person == clips[j].person for i, j in pairs], bool)
    if is_genuine.all() or not is_genuine.any():
        raise InputError(f"{directory} needs two people, one of them in two clips. Try --group.")

    pooling_table = {}
    pooling_trials = {}
    for name, pool in _create_poolings(space, frame_count).items():
        nodes = {index: pool(usable) for index, usable in enumerate(clip_faces) if usable}
        scores = [
            float(nodes[i].compute_similarity(nodes[j]).max())
            if i in nodes and j in nodes
            else -np.inf
            for i, j in pairs
        ]
        pooling_table[name] = _compute_verification_metrics(np.array(scores), is_genuine)
        pooling_trials[name] = [
            _create_trial(clips[i], clips[j], score)
            for (i, j), score in zip(pairs, scores, strict=True)
        ]

    subjects = _select_subjects(clip_faces, space)
    trials = []
    for i, j in track_progress(pairs, "Comparing", reader.progress):
        if i in subjects and j in subjects:
            match = compare_clips(subjects[i], subjects[j], space)
            trial = _create_trial(clips[i], clips[j], match.score, match.same, match.probability)
        else:
            trial = _create_trial(clips[i], clips[j], -np.inf)
        trials.append(trial)
    is_accepted = np.array([trial.predicted_name is not None for trial in trials])
    metrics = {
        "clips": len(clips),
        "clips_without_face": len(clips) - len(subjects),
        "same_pairs": int(is_genuine.sum()),
        "same_pairs_missed": int(np.sum(is_genuine & ~is_accepted)),
        "stranger_pairs": int(np.sum(~is_genuine)),
        "stranger_pairs_called_same": int(np.sum(is_accepted & ~is_genuine)),
    }
    return EvaluationResult(
        "clips",
        metrics,
        tables={"methods": pooling_table},
        trials={"overall": {"compare": trials}, "methods": pooling_trials},
    )


def _list_clips(directory: Path, group_size: int | None) -> list[_LabeledClip]:
    if group_size is None:
        return [
            _LabeledClip(person, paths)
            for person, sessions in list_sessions_by_person(directory).items()
            for paths in sessions.values()
        ]
    return [
        _LabeledClip(person, paths[start : start + group_size])
        for person, paths in list_images_by_person(directory).items()
        for start in range(0, len(paths) - group_size + 1, group_size)
    ]


def _create_trial(
    first: _LabeledClip,
    second: _LabeledClip,
    score: float,
    is_accepted: bool | None = None,
    probability: float | None = None,
) -> Trial:
    return Trial.from_pair(
        paths=(first.paths[0], second.paths[0]),  # the first frame identifies a clip
        reference_name=first.person,
        is_genuine=first.person == second.person,
        score=score,
        is_accepted=is_accepted,
        probability=probability,
    )


def _create_poolings(space: EmbeddingSpace, frame_count: int) -> dict[str, _Pooling]:
    rng = np.random.default_rng(0)
    return {
        "key frames": lambda faces: collect_nodes(select_key_frames(faces, frame_count)),
        "random frames": lambda faces: collect_nodes(faces)[
            rng.permutation(len(faces))[:frame_count]
        ],
        "mean of all": lambda faces: space.create_template(collect_nodes(faces)),
    }


def _select_subjects(
    clip_faces: Sequence[Sequence[Face]], space: EmbeddingSpace
) -> dict[int, Clip]:
    """Return each clip's subject by index, as `compare` selects it. Omit clips that it rejects."""
    subjects = {}
    for clip_index, faces in enumerate(clip_faces):
        selector = SubjectSelector(space)
        for frame_index, face in enumerate(faces):
            selector.add_faces(str(frame_index), [face])
        with contextlib.suppress(InputError):
            subjects[clip_index] = Clip.from_selector(selector)
    return subjects


def _compute_verification_metrics(scores: Floats, is_genuine: Bools) -> Metrics:
    genuine = scores[is_genuine]
    impostor = np.sort(scores[~is_genuine])
    return {
        "area_under_roc": float(np.searchsorted(impostor, genuine).mean() / len(impostor)),
        "accepted_at_far_1": compute_tar_at_far(genuine, impostor, far=0.01),
        "above_every_stranger": compute_rate(genuine > impostor[-1]),
    }


_FRAME_DIRECTORIES = ("aligned_images_DB", "frame_images_DB", "live", ".")
_MAX_FRAMES_PER_CLIP = 48  # the dataset has over 600,000 in total
_MIN_TRAINING_PEOPLE = 4


class ClipPair(NamedTuple):
    """Two PERSON/CLIP directories to compare, their fold, and whether they show one person."""

    fold: int
    first: Path
    second: Path
    is_genuine: bool


def evaluate_pairs(
    directory: Path, reader: DatasetReader, metric: str, splits_path: Path | None = None
) -> EvaluationResult:
    """Cross-validate the clip pairs in `splits_path`, by default the splits.txt of `directory`.

    `metric` is "cosine", or "ldml", which is fitted for each fold on the other folds' people.
    Raises `InputError` if the list is missing or invalid, or if LDML has too few people.
    """
    pairs = read_splits(splits_path or _find_splits(directory), directory)
    clips = dict.fromkeys(clip for pair in pairs for clip in (pair.first, pair.second))
    embeddings = {
        clip: vectors for clip in clips if len(vectors := _embed_key_frames(clip, reader))
    }
    folds = np.array([pair.fold for pair in pairs])
    scores = np.full(len(pairs), np.nan)
    for fold in track_progress(np.unique(folds).tolist(), "Folds", reader.progress):
        fold_pairs = {index: pair for index, pair in enumerate(pairs) if pair.fold == fold}
        test_people = {
            clip.parent for pair in fold_pairs.values() for clip in (pair.first, pair.second)
        }
        projected = _project_with_ldml(embeddings, test_people) if metric == "ldml" else embeddings
        for index, pair in fold_pairs.items():
            if pair.first in projected and pair.second in projected:
                scores[index] = (projected[pair.first] @ projected[pair.second].T).max()
    is_genuine = np.array([pair.is_genuine for pair in pairs])
    sortable_scores = np.nan_to_num(scores, nan=-np.inf)
    accuracies = compute_fold_accuracies(scores, is_genuine, folds)
    metrics = {
        "accuracy": float(np.mean(accuracies)),
        "accuracy_sd": float(np.std(accuracies)),
        "accepted_at_far_1": compute_tar_at_far(
            sortable_scores[is_genuine], sortable_scores[~is_genuine], far=0.01
        ),
        "pairs": len(pairs),
        "pairs_without_face": int(np.isnan(scores).sum()),
    }
    path_pairs = [(pair.first, pair.second) for pair in pairs]
    return EvaluationResult(
        "pairs",
        metrics,
        trials={"overall": {metric: create_fold_trials(path_pairs, scores, is_genuine, folds)}},
        curves=compute_fold_curves({metric: scores}, is_genuine, folds),
    )


def read_splits(path: Path, directory: Path) -> list[ClipPair]:
    """Parse the rows of `path`: fold, number, PERSON/CLIP, PERSON/CLIP, and a label of 0 or 1.

    A further label overrides the first. Raises `InputError` for a malformed row, a clip that is
    missing from the dataset `directory`, or fewer than two folds.
    """
    root = next(directory / name for name in _FRAME_DIRECTORIES if (directory / name).is_dir())
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the file.") from None
    pairs = []
    for line_number, line in enumerate(lines, 1):
        cells = split_cells(line)
        if not cells or (line_number == 1 and not cells[0].isdecimal()):
            continue
        if len(cells) < 5 or not cells[0].isdecimal() or cells[-1] not in ("0", "1"):
            raise InputError(f"Line {line_number} of {path} should be like `1, 1, Ada/0, Bo/2, 0`.")
        first = root / cells[2]
        second = root / cells[3]
        for clip in (first, second):
            if not clip.is_dir():
                raise InputError(
                    f"{path} lists {clip}, which is not a directory. Check the frames."
                )
        pairs.append(ClipPair(int(cells[0]), first, second, is_genuine=cells[-1] == "1"))
    if len({pair.fold for pair in pairs}) < 2:
        raise InputError(f"{path} needs pairs in at least two folds.")
    return pairs


def _find_splits(directory: Path) -> Path:
    for candidate in (directory, directory / "meta_data", directory.absolute().parent):
        if (candidate / "splits.txt").is_file():
            return candidate / "splits.txt"
    raise InputError(f"{directory} has no splits.txt. Specify the list of pairs with --splits.")


def _embed_key_frames(clip: Path, reader: DatasetReader) -> Floats:
    try:
        paths = sample_evenly(list_media_files(clip, IMAGE_SUFFIXES), _MAX_FRAMES_PER_CLIP)
    except InputError as error:
        reader.read_errors.append(str(error))
        paths = []
    faces = reader.read_faces(paths).values()
    usable_faces = [face for face in faces if face and not face.quality.identification_issue]
    return np.array([face.node.vectors[0] for face in select_key_frames(usable_faces)])


def _project_with_ldml(
    embeddings: Mapping[Path, Floats], test_people: set[Path]
) -> dict[Path, Floats]:
    """Project the clips of `test_people` with an LDML projection fitted on everyone else's."""
    training_clips = [clip for clip in embeddings if clip.parent not in test_people]
    if len({clip.parent for clip in training_clips}) < _MIN_TRAINING_PEOPLE:
        raise InputError(
            f"LDML needs at least {_MIN_TRAINING_PEOPLE} people outside each fold. "
            "Use --metric cosine."
        )
    # A clip's key frames serve as an image's augmented copies.
    shape = (KEY_FRAME_COUNT, embeddings[training_clips[0]].shape[1])
    features = np.array([np.resize(embeddings[clip], shape) for clip in training_clips])
    mean = features.mean(axis=(0, 1))
    labels = [LabeledImage(clip, str(clip.parent)) for clip in training_clips]
    examples = Examples(labels, features - mean, np.zeros(len(training_clips), int))
    projection = fit_projection(examples, "ldml", ignore_progress)
    return {
        clip: l2_normalize((vectors - mean) @ projection)
        for clip, vectors in embeddings.items()
        if clip.parent in test_people
    }
