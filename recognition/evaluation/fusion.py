"""Detection of one target by face and voice, in the data layout of the Brno SUR course.

The training directories provide the enrollment. Leave-one-session-out scores on them provide the
calibration and the fusion weights. The development directories are only evaluated.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from recognition.analysis import Face
from recognition.arrays import Bools, Floats
from recognition.errors import EnrollmentError, InputError
from recognition.evaluation.datasets import DatasetReader
from recognition.evaluation.metrics import (
    EQUAL_WEIGHT,
    EvaluationResult,
    Metrics,
    Trial,
    compute_detection_cost,
    compute_equal_error_rate,
    compute_min_detection_cost,
    fit_weight_by_decisions,
    fit_weight_by_margins,
    fuse_by_weighted_sum,
)
from recognition.fitting.calibration import fit_log_ratio
from recognition.fusion.evidence import Evidence
from recognition.fusion.mmibn import Mmibn
from recognition.fusion.parameters import Parameters
from recognition.media.files import (
    AUDIO_SUFFIXES,
    IMAGE_SUFFIXES,
    is_audio,
    list_media_files,
    write_file,
)
from recognition.people import Details, Person
from recognition.progress import track_progress
from recognition.recognizer import Recognizer
from recognition.voice.model import LinearCalibration
from recognition.voice.utterance import Utterance

_SPLITS = ("target_train", "non_target_train", "target_dev", "non_target_dev")
_TARGET_NAME = "target"
_DEFAULT_THRESHOLD = 0.5  # Cdet weights a miss and a false alarm equally
_LLR_SCALE = 40.0  # divides log likelihood ratios to the magnitude that `fit_log_ratio` expects
type FusionRule = Callable[[Floats], Floats]  # from (N, 2) face and voice scores to (N,) log-odds


@dataclass(frozen=True, slots=True)
class BimodalSample:
    """The face and the voice with the same file stem. Each is None if missing or unclear."""

    path: Path  # the image, or the audio file if there is no image
    face: Face | None
    voice: Utterance | None

    @property
    def session(self) -> str:
        """The person and the session number: the first two fields of the stem."""
        return "_".join(self.path.stem.split("_")[:2])


def evaluate_fusion(
    directory: Path, reader: DatasetReader, scoring_paths: tuple[Path, Path] | None = None
) -> EvaluationResult:
    """Evaluate each cue and each fusion rule on the four splits in `directory`.

    `scoring_paths` is an unlabeled directory, and the output file for its "stem score decision"
    lines. Raises `InputError` if a split is missing or the target has fewer than two samples.
    """
    if missing := [split for split in _SPLITS if not (directory / split).is_dir()]:
        raise InputError(f"{directory} lacks {', '.join(missing)}.")
    target_train, non_target_train, target_dev, non_target_dev = (
        _read_samples(directory / split, reader) for split in _SPLITS
    )
    if len(target_train) < 2:
        raise InputError(f"{directory / _SPLITS[0]} needs at least two samples.")
    settings = reader.settings
    threshold = _DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
    train_scores, train_is_target = _cross_validate(target_train, non_target_train, reader)
    rules, voice_weights = _fit_rules(train_scores, train_is_target, settings.get_parameters())
    probes = target_dev + non_target_dev
    scores = _score_probes(target_train, probes, reader)
    is_target = np.arange(len(scores)) < len(target_dev)
    table = {}
    trials = {}
    for name, rule in rules.items():
        log_odds = rule(scores)
        log_odds[np.isnan(log_odds)] = -np.inf
        metrics = _compute_metrics(log_odds, is_target, threshold)
        table[name] = {**metrics, "voice_weight": voice_weights.get(name)}
        trials[name] = [
            _create_trial(*row, threshold)
            for row in zip(probes, is_target.tolist(), log_odds, strict=True)
        ]
    if scoring_paths:
        unlabeled_directory, output_path = scoring_paths
        samples = _read_samples(unlabeled_directory, reader)
        probabilities = expit(rules["network"](_score_probes(target_train, samples, reader)))
        _write_decisions(samples, probabilities, threshold, output_path)
    counts = {"targets": len(target_dev), "non_targets": len(non_target_dev)}
    return EvaluationResult(
        "fusion", counts, {"systems": table}, {"systems": trials}, primary_methods=["network"]
    )


def _read_samples(directory: Path, reader: DatasetReader) -> list[BimodalSample]:
    """Pair the images and audio files in `directory` by stem."""
    paths = list_media_files(directory, IMAGE_SUFFIXES | AUDIO_SUFFIXES)
    faces_by_path = reader.read_faces(path for path in paths if not is_audio(path))
    faces = {
        path.stem: face
        for path, face in faces_by_path.items()
        if face and not face.quality.identification_issue
    }
    audio_paths = [path for path in paths if is_audio(path)]
    utterances = {}
    with Recognizer.temporary(pack=reader.model_pack) as recognizer:
        for path in track_progress(audio_paths, "Analyzing voices", reader.progress):
            try:
                utterance = recognizer.hear(path)
            except InputError as error:
                reader.read_errors.append(str(error))
            else:
                utterances[path.stem] = None if utterance.quality_issue else utterance
    paths_by_stem = {path.stem: path for path in (*paths, *faces_by_path)}
    return [
        BimodalSample(path, faces.get(stem), utterances.get(stem))
        for stem, path in paths_by_stem.items()
    ]


def _score_probes(
    references: Sequence[BimodalSample], probes: Sequence[BimodalSample], reader: DatasetReader
) -> Floats:
    """Return (N, 2) log likelihood ratios of face and voice, NaN where a cue is unavailable."""
    scores = np.full((len(probes), 2), np.nan)
    with Recognizer.temporary(pack=reader.model_pack) as recognizer:
        # Sessions are enrolled separately, so a lighting change is not taken for another person.
        for session in dict.fromkeys(sample.session for sample in references):
            sources = [
                source
                for sample in references
                if sample.session == session
                for source in (sample.face, sample.voice)
                if source
            ]
            with contextlib.suppress(EnrollmentError):
                recognizer.enroll(_TARGET_NAME, sources)
        gallery = recognizer.get_gallery()
        for row, probe in zip(scores, probes, strict=True):
            face_scores = gallery.score_faces([probe.face.node])[0] if probe.face else {}
            voice_scores = gallery.speakers.score_speakers(probe.voice) if probe.voice else {}
            row[:] = [next(iter(cue.values()), np.nan) for cue in (face_scores, voice_scores)]
    return scores


def _cross_validate(
    targets: Sequence[BimodalSample], non_targets: Sequence[BimodalSample], reader: DatasetReader
) -> tuple[Floats, Bools]:
    """Return (N, 2) leave-one-session-out scores, and the (N,) mask of the target trials."""
    folds = [sample.session for sample in targets]
    if not 1 < len(set(folds)) <= len(folds) / 2:  # the stems do not encode usable sessions
        folds = [str(index % 2) for index in range(len(targets))]
    samples_with_folds = list(zip(targets, folds, strict=True))
    scores = []
    is_target = []
    for test_fold in dict.fromkeys(folds):
        held_out = [sample for sample, fold in samples_with_folds if fold == test_fold]
        references = [sample for sample, fold in samples_with_folds if fold != test_fold]
        scores.append(_score_probes(references, [*held_out, *non_targets], reader))
        is_target += [True] * len(held_out) + [False] * len(non_targets)
    return np.vstack(scores), np.array(is_target)


def _fit_rules(
    scores: Floats, is_target: Bools, parameters: Parameters
) -> tuple[dict[str, FusionRule], Mapping[str, float]]:
    """Return the fusion rules by name, and the voice weight of each weighted sum."""
    calibrations = [_fit_calibration(column, is_target) for column in scores.T / _LLR_SCALE]

    def calibrate(raw_scores: Floats) -> Floats:
        columns = zip(calibrations, raw_scores.T / _LLR_SCALE, strict=True)
        return np.column_stack([calibration(column) for calibration, column in columns])

    def create_sum_rule(voice_weight: float) -> FusionRule:
        def fuse(raw_scores: Floats) -> Floats:
            face, voice = expit(calibrate(raw_scores)).T
            fused = np.clip(fuse_by_weighted_sum(voice, face, voice_weight), 1e-15, 1 - 1e-15)
            return np.log(fused / (1 - fused))

        return fuse

    face, voice = expit(calibrate(scores)).T
    voice_weights = {
        "even sum": EQUAL_WEIGHT,
        "sum by decisions": fit_weight_by_decisions(voice, face, is_target),
        "sum by margins": fit_weight_by_margins(voice, face, is_target),
    }
    rules: dict[str, FusionRule] = {
        "face": lambda raw_scores: calibrate(raw_scores)[:, 0],
        "voice": lambda raw_scores: calibrate(raw_scores)[:, 1],
        **{name: create_sum_rule(weight) for name, weight in voice_weights.items()},
        "network": lambda raw_scores: _fuse_with_network(calibrate(raw_scores), parameters),
    }
    return rules, voice_weights


def _fit_calibration(scaled_scores: Floats, is_target: Bools) -> LinearCalibration:
    is_measured = ~np.isnan(scaled_scores)
    genuine = scaled_scores[is_target & is_measured, None]
    impostor = scaled_scores[~is_target & is_measured, None]
    if len(genuine) and len(impostor):
        return LinearCalibration(*fit_log_ratio(genuine, impostor))
    return LinearCalibration(slope=_LLR_SCALE, midpoint=0)


def _fuse_with_network(llrs: Floats, parameters: Parameters) -> Floats:
    network = Mmibn([Person(_TARGET_NAME, _TARGET_NAME, Details())], parameters)
    log_odds = np.full(len(llrs), -np.inf)  # a sample with neither cue is rejected
    for index, row in enumerate(llrs):
        face, voice = ({} if np.isnan(llr) else {_TARGET_NAME: float(llr)} for llr in row)
        if face or voice:
            log_odds[index] = network.decide([Evidence(face, voice_scores=voice)])[0].log_odds[0]
    return log_odds


def _create_trial(
    probe: BimodalSample, is_target: bool, log_odds: float, threshold: float
) -> Trial:
    true_name = _TARGET_NAME if is_target else None
    if log_odds == -np.inf:
        return Trial(probe.path, true_name)
    predicted_name = _TARGET_NAME if log_odds > logit(threshold) else None
    probability = float(expit(log_odds))
    return Trial(probe.path, true_name, predicted_name, _TARGET_NAME, float(log_odds), probability)


def _compute_metrics(log_odds: Floats, is_target: Bools, threshold: float) -> Metrics:
    genuine = log_odds[is_target]
    impostor = log_odds[~is_target]
    return {
        "accuracy": float(np.mean((log_odds > logit(threshold)) == is_target)),
        "cdet": compute_detection_cost(genuine, impostor, logit(threshold)),
        "min_cdet": compute_min_detection_cost(genuine, impostor),
        "eer": compute_equal_error_rate(genuine, impostor),
    }


def _write_decisions(
    samples: Sequence[BimodalSample], probabilities: Floats, threshold: float, path: Path
) -> None:
    lines = (
        f"{sample.path.stem} {probability:.6f} {int(probability > threshold)}\n"
        for sample, probability in zip(samples, probabilities, strict=True)
    )
    write_file(path, "".join(lines).encode(errors="replace"))
