"""Trials, the metrics computed from them, and the result that every protocol returns."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from recognition.arrays import Bools, Floats
from recognition.results import FaceResult, Status


@dataclass(frozen=True, slots=True)
class Trial:
    """One probe, or one pair, with its ground truth and a method's prediction."""

    path: Path
    true_name: str | None  # None for an impostor
    predicted_name: str | None = None  # None if the probe was rejected
    top_name: str | None = None  # the rank-1 candidate; None without a usable face
    score: float = -math.inf
    probability: float | None = None  # of the rank-1 candidate, if the method estimates one
    metadata: Mapping[str, str | int | float | None] = field(default_factory=dict)  # CSV columns
    reference_path: Path | None = None  # the first element of a pair
    has_decision: bool = True  # False if the method returns scores only

    @classmethod
    def from_face_result(cls, path: Path, true_name: str | None, face: FaceResult | None) -> Self:
        """Create the trial of the probe at `path`. `face` is None if no face was detected."""
        if face is None or face.status == Status.UNCLEAR or not face.candidates:
            return cls(path, true_name)
        top_candidate = face.candidates[0]
        return cls(
            path,
            true_name,
            predicted_name=face.name,
            top_name=top_candidate.name,
            score=top_candidate.score,
            probability=top_candidate.probability,
        )

    @classmethod
    def from_pair(
        cls,
        paths: Sequence[Path],
        reference_name: str,
        is_genuine: bool,
        score: float,
        is_accepted: bool | None = None,
        probability: float | None = None,
    ) -> Self:
        """Create the trial of probe `paths[1]` against `paths[0]`, which shows `reference_name`.

        `score` is not finite if a face is missing. `is_accepted` is None without a decision.
        """
        true_name = reference_name if is_genuine else None
        trial = cls(paths[1], true_name, reference_path=paths[0], has_decision=False)
        if not math.isfinite(score):
            return trial
        return replace(
            trial,
            predicted_name=reference_name if is_accepted else None,
            top_name=reference_name,
            score=float(score),
            probability=probability,
            has_decision=is_accepted is not None,
        )

    def with_metadata(self, **metadata: str | int | float | None) -> Self:
        """Return a copy with additional CSV columns. Existing columns keep their values."""
        return replace(self, metadata={**metadata, **self.metadata})

    @property
    def is_top_correct(self) -> bool:
        """Whether the rank-1 candidate is the true person, regardless of the decision."""
        return self.true_name is not None and self.top_name == self.true_name


def split_trials(trials: Sequence[Trial]) -> tuple[list[Trial], list[Trial]]:
    """Return the genuine trials and the impostor trials."""
    genuine = [trial for trial in trials if trial.true_name is not None]
    impostors = [trial for trial in trials if trial.true_name is None]
    return genuine, impostors


def compute_rate(flags: Sequence[bool] | Bools) -> float | None:
    """Return the fraction of `flags` that are true, or None if `flags` is empty."""
    return float(np.mean(flags)) if len(flags) else None


def compute_accept_rate(trials: Sequence[Trial]) -> float | None:
    """Return the fraction of `trials` accepted: impostors under any name, others under theirs."""
    return compute_rate(
        [
            trial.predicted_name is not None and trial.true_name in (None, trial.predicted_name)
            for trial in trials
        ]
    )


def compute_dir_at_far(
    genuine: Sequence[Trial], impostors: Sequence[Trial], far: float
) -> float | None:
    """Return the detection and identification rate at the false accept rate `far` (0 to 1)."""
    genuine_scores = [trial.score if trial.is_top_correct else -np.inf for trial in genuine]
    impostor_scores = [trial.score for trial in impostors]
    return compute_tar_at_far(np.array(genuine_scores), np.array(impostor_scores), far)


def compute_tar_at_far(genuine: Floats, impostor: Floats, far: float) -> float | None:
    """Return the true accept rate at the lowest threshold that accepts `far` of `impostor`."""
    if not len(impostor):
        return None
    threshold = np.sort(impostor)[::-1][int(far * len(impostor))]
    return compute_rate(genuine > threshold)


def compute_reliability(
    trials: Sequence[Trial], bin_count: int = 10
) -> tuple[Floats, Floats, Floats]:
    """Bin `trials` by probability; return each nonempty bin's mean, rank-1 accuracy and count."""
    trials = [trial for trial in trials if trial.probability is not None]
    probabilities = np.array([trial.probability for trial in trials])
    is_correct = np.array([trial.is_top_correct for trial in trials], float)
    bin_indices = np.minimum(probabilities * bin_count, bin_count - 1).astype(int)
    counts = np.bincount(bin_indices, minlength=bin_count).astype(float)
    is_occupied = counts > 0
    counts = counts[is_occupied]
    probability_sums = np.bincount(bin_indices, probabilities, bin_count)[is_occupied]
    correct_counts = np.bincount(bin_indices, is_correct, bin_count)[is_occupied]
    return probability_sums / counts, correct_counts / counts, counts


def compute_calibration_error(trials: Sequence[Trial]) -> float | None:
    """Return the expected calibration error, or None if no trial has a probability."""
    probabilities, accuracies, counts = compute_reliability(trials)
    if not len(counts):
        return None
    return float(np.average(abs(probabilities - accuracies), weights=counts))


class CurveAxes(NamedTuple):
    """The axis labels of a line plot."""

    y_label: str
    x_label: str


type Metrics = Mapping[str, float | int | None]
type Curves = Mapping[str, tuple[Sequence[float], Sequence[float]]]  # x and y values, by label


@dataclass(frozen=True, slots=True)
class EvaluationResult:
    """A protocol's result. Rates are from 0 to 1; a metric is None if the data cannot give it."""

    protocol: str
    metrics: Metrics
    tables: Mapping[str, Mapping[str, Metrics]] = field(default_factory=dict)  # by title, then row
    # By title, then method, with the same keys as in `tables` where they have a row.
    trials: Mapping[str, Mapping[str, Iterable[Trial]]] = field(default_factory=dict)
    curves: Mapping[CurveAxes, Curves] = field(default_factory=dict)
    primary_methods: Sequence[str] = ()  # keys under the first title; by default, the first one

    def get_primary_trials(self) -> tuple[str, list[Trial]]:
        """Return a label for `primary_methods`, and their concatenated trials."""
        trials_by_method = next(iter(self.trials.values()), {})
        methods = self.primary_methods or list(trials_by_method)[:1]
        trials = [trial for method in methods for trial in trials_by_method[method]]
        return " and ".join(methods), trials

    def to_json(self) -> dict[str, Any]:
        """Return the metrics and the tables, as `minuteface evaluate --json` prints them."""
        return {"protocol": self.protocol, **self.metrics, **self.tables}


_NON_RATE_KEY_PARTS = ("loss", "error", "years", "_ms", "threshold", "weight")


def is_rate(key: str, value: float | None) -> bool:
    """Whether the metric `key` with this `value` is formatted as a percentage."""
    if isinstance(value, int | None):
        return False
    return not any(part in key for part in _NON_RATE_KEY_PARTS)


def format_metric(key: str, value: float | None) -> str:
    """Format `value` as a count, a percentage or a decimal, according to its type and `key`."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{100 * value:.2f} %" if is_rate(key, value) else f"{value:.3f}"


def format_tables(result: EvaluationResult) -> list[list[list[str]]]:
    """Return tables of text cells: first `result.metrics`, then each table with a header row."""
    tables = [
        [[format_heading(key), format_metric(key, value)] for key, value in result.metrics.items()]
    ]
    for title, rows in result.tables.items():
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        header = [format_heading(title), *map(format_heading, columns)]
        body = [
            [name, *(format_metric(column, row.get(column)) for column in columns)]
            for name, row in rows.items()
        ]
        tables.append([header, *body])
    return tables


def format_heading(key: str) -> str:
    """Format the `key` of a metric or a table for display."""
    return re.sub(r"\b(dir|far)\b", lambda match: match[0].upper(), key.replace("_", " "))


# `genuine` and `impostor` hold the scores of target and non-target trials; if either is empty, the
# functions below raise `ValueError`. A trial is accepted when its score exceeds the threshold, so
# minus infinity is never accepted.


def compute_error_rates(genuine: Floats, impostor: Floats) -> tuple[Floats, Floats]:
    """Return the false reject (ascending) and false accept rates at each distinct threshold."""
    thresholds = np.unique(np.concatenate([[-np.inf], genuine, impostor]))
    return _compute_reject_rate(genuine, thresholds), 1 - _compute_reject_rate(impostor, thresholds)


def compute_equal_error_rate(genuine: Floats, impostor: Floats) -> float:
    """Return the EER, interpolated between the two nearest thresholds."""
    false_rejects, false_accepts = compute_error_rates(genuine, impostor)
    return float(np.interp(0, false_rejects - false_accepts, false_rejects))


def compute_detection_cost(genuine: Floats, impostor: Floats, threshold: float) -> float:
    """Return Cdet: the mean of the false reject and false accept rates at `threshold`."""
    thresholds = np.array(threshold)
    false_rejects = _compute_reject_rate(genuine, thresholds)
    return float(false_rejects + 1 - _compute_reject_rate(impostor, thresholds)) / 2


def compute_min_detection_cost(genuine: Floats, impostor: Floats) -> float:
    """Return minCdet: the detection cost at the optimal threshold for these scores."""
    return float(np.add(*compute_error_rates(genuine, impostor)).min() / 2)


def _compute_reject_rate(scores: Floats, thresholds: Floats) -> Floats:
    if not len(scores):
        raise ValueError("error rates need both genuine and impostor scores, got an empty array")
    return np.searchsorted(np.sort(scores), thresholds, side="right") / len(scores)


# `voice` and `face` hold one probability per trial, or NaN where the cue was not measured.

EQUAL_WEIGHT = 0.5


def fuse_by_weighted_sum(voice: Floats, face: Floats, voice_weight: float) -> Floats:
    """Return the weighted mean of `voice` and `face`. Where one is NaN, return the other."""
    fused = voice_weight * voice + (1 - voice_weight) * face
    return np.where(np.isnan(voice), face, np.where(np.isnan(face), voice, fused))


def fit_weight_by_decisions(voice: Floats, face: Floats, is_target: Bools) -> float:
    """Return the voice weight: 0.5 plus half of its lead over `face` in balanced accuracy."""
    voice_accuracy = _compute_balanced_mean((voice > 0.5) == is_target, is_target)
    face_accuracy = _compute_balanced_mean((face > 0.5) == is_target, is_target)
    return EQUAL_WEIGHT + (voice_accuracy - face_accuracy) / 2


def fit_weight_by_margins(voice: Floats, face: Floats, is_target: Bools) -> float:
    """Return the voice weight: its fraction of the two cues' mean signed margins from 0.5.

    A negative mean margin counts as 0.
    """

    def compute_margin(probabilities: Floats) -> float:
        margins = np.where(is_target, probabilities - 0.5, 0.5 - probabilities)
        return max(_compute_balanced_mean(np.nan_to_num(margins), is_target), 0)

    voice_margin = compute_margin(voice)
    total_margin = voice_margin + compute_margin(face)
    return voice_margin / total_margin if total_margin else EQUAL_WEIGHT


def _compute_balanced_mean(values: Floats | Bools, is_target: Bools) -> float:
    """Weight the targets as much as the far more numerous non-targets, as Cdet does."""
    means = [values[mask].mean() for mask in (is_target, ~is_target) if mask.any()]
    return float(np.mean(means)) if means else 0.0
