"""The long-term protocol (Irfan et al., 2021): each encounter is identified, then learned."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from recognition.arrays import Bools, Floats
from recognition.cues.built_in import CUE_NAMES
from recognition.evaluation.datasets import DatasetReader
from recognition.evaluation.evm import predict_incrementally
from recognition.evaluation.long_term_dataset import (
    Phase,
    StreamEncounter,
    read_encounters,
    read_naoqi_predictions,
)
from recognition.evaluation.long_term_scoring import ScoredStream, score_stream
from recognition.evaluation.metrics import (
    CurveAxes,
    Curves,
    EvaluationResult,
    Metrics,
    Trial,
    compute_tar_at_far,
)
from recognition.fusion.cpts import compute_face_evidence, to_paper_similarity
from recognition.fusion.decision import INELIGIBLE_CONFIDENCE
from recognition.fusion.evidence import compute_evidence_vectors, create_uniform_row
from recognition.fusion.parameters import MAX_WEIGHT, PAPER_SOFT_CUES, PRESETS, Parameters
from recognition.fusion.tuning import (
    LabeledEncounter,
    ReplayedEncounters,
    TuningResults,
    WeightSearch,
    find_best_threshold,
)
from recognition.progress import Progress, track_progress

_EVM_MIN_PEOPLE = 6  # with fewer enrolled, the EVM returns the face-only method's decision
_EVM_PARAMETERS = replace(PRESETS["uniform"], weights=dict.fromkeys(CUE_NAMES, 1.0))
_ALL_CUES = "all cues"
# Each soft weight costs a replay. The paper stops at 1, but a sharper time cue lowers the loss.
_SOFT_CUE_WEIGHTS = (0.0, 0.5, 1.0, MAX_WEIGHT)
_SOFT_CUE_GRID: dict[str, tuple[float, ...]] = dict.fromkeys(PAPER_SOFT_CUES, _SOFT_CUE_WEIGHTS)
_ALL_CUE_GRID = {**_SOFT_CUE_GRID, "face": (0.35, 0.5, 0.7, 1.0)}


@dataclass(frozen=True, eq=False)
class _MethodResult:
    """One method's trials over the whole stream."""

    trials: Sequence[Trial]  # each score is the value that was compared with the threshold
    seconds: float | None = None  # None for recorded predictions, which have no confidence
    tuned_parameters: Metrics | None = None

    @cached_property
    def decisions(self) -> TuningResults:
        """The trials as arrays, from which the loss is computed."""
        rows = [
            (trial.true_name is None, trial.is_top_correct, trial.predicted_name is not None)
            for trial in self.trials
        ]
        is_first, is_correct, is_accepted = np.array(rows, bool).reshape(-1, 3).T
        confidence = np.maximum([trial.score for trial in self.trials], INELIGIBLE_CONFIDENCE)
        return TuningResults(is_first, is_correct, is_accepted, confidence)


def evaluate_stream(
    directory: Path, reader: DatasetReader, preset: str | None = None
) -> EvaluationResult:
    """Compare methods on the stream in `directory`, each tuned on its training phase.

    The settings of `reader`, and `preset` if given, are added as untuned methods.
    Raises `InputError` if the stream's files are missing or malformed.
    """
    encounters = read_encounters(directory)
    progress = reader.progress
    results = {"naoqi": _read_naoqi_result(directory, encounters)}
    stream = score_stream(encounters, reader)
    phases = np.array([encounter.phase for encounter in encounters])
    training = slice(int((phases == Phase.TRAINING).sum()))
    results |= _run_bayesian_networks(stream, training, progress)
    results |= _run_evms(stream, training, results["face"].trials, progress)
    default_parameters = reader.settings.get_parameters()
    results["default"], default_replay = _replay_stream(
        stream.observations, default_parameters, stream
    )
    if preset:
        results[f"preset-{preset}"], _ = _replay_stream(
            stream.observations, PRESETS[preset], stream
        )

    tables: dict[str, dict[str, Metrics]] = {"methods": {}, "phases": {}, "tuned": {}}
    for name, result in results.items():
        tables["methods"][name] = _compute_metrics(result)
        tables["phases"][name] = {
            f"{phase} loss": result.decisions[phases == phase].compute_loss()
            for phase in dict.fromkeys(phases.tolist())
        }
        if result.tuned_parameters:
            tables["tuned"][name] = result.tuned_parameters
    tables["cues"] = _compare_cues(default_replay, default_parameters, phases == Phase.TRAINING)
    person_count = sum(encounter.is_first for encounter in encounters)
    return EvaluationResult(
        "stream",
        metrics={
            "encounters": len(encounters),
            "people": person_count,
            "tuned_loss": tables["methods"]["mmibn-online"]["loss"],
            "default_loss": tables["methods"]["default"]["loss"],
            "default_far": tables["methods"]["default"]["far"],
            "misses_removed_by_cues": tables["cues"][_ALL_CUES]["misses_removed"],
        },
        tables=tables,
        trials={"methods": {name: result.trials for name, result in results.items()}},
        curves={CurveAxes("Loss", "people met"): _compute_loss_curves(encounters, results)},
        primary_methods=["default"],
    )


def score_training_phase(directory: Path, reader: DatasetReader) -> list[LabeledEncounter]:
    """Return the encounters of the stream in `directory` that may be used for tuning."""
    encounters = [
        encounter for encounter in read_encounters(directory) if encounter.phase is Phase.TRAINING
    ]
    return score_stream(encounters, reader).observations


def _compare_cues(
    replay: ReplayedEncounters, parameters: Parameters, is_training: Bools
) -> dict[str, Metrics]:
    """Return the results of the face alone, with each soft cue, and with all, under one rule."""
    soft_names = [cue.name for cue in parameters.soft_cues]

    def decide_with(names: Sequence[str]) -> TuningResults:
        muted = {name: 0.0 for name in soft_names if name not in names}
        return replay.decide(replace(parameters, weights={**parameters.weights, **muted}))[0]

    def compute_removed_fraction(results: TuningResults, baseline: TuningResults) -> float | None:
        return (results.dir - baseline.dir) / (1 - baseline.dir) if baseline.dir < 1 else None

    face_only = decide_with([])
    variants = {
        "face alone": face_only,
        **{f"face and {name}": decide_with([name]) for name in soft_names},
        _ALL_CUES: decide_with(soft_names),
    }
    return {
        title: {
            "dir": results.dir,
            "far": results.far,
            "misidentified": float((results.is_named & ~results.is_correct).mean()),
            "misses_removed": compute_removed_fraction(results, face_only),
            "after_training": compute_removed_fraction(
                results[~is_training], face_only[~is_training]
            ),
        }
        for title, results in variants.items()
    }


def _compute_metrics(result: _MethodResult) -> Metrics:
    decisions = result.decisions
    is_first = decisions.is_first
    genuine = np.where(decisions.is_correct, decisions.confidence, INELIGIBLE_CONFIDENCE)[~is_first]
    dir_at_far_5 = compute_tar_at_far(genuine, decisions.confidence[is_first], far=0.05)
    return {
        "dir": decisions.dir,
        "far": decisions.far,
        "loss": decisions.compute_loss(),
        "dir_at_far_5": None if result.seconds is None else dir_at_far_5,
        "encounter_ms": result.seconds and 1000 * result.seconds / len(is_first),
    }


def _compute_loss_curves(
    encounters: Sequence[StreamEncounter], results: Mapping[str, _MethodResult]
) -> Curves:
    """Return each method's cumulative loss before each new user, against the number of users."""
    is_first = np.array([encounter.is_first for encounter in encounters])
    ends = [*np.flatnonzero(is_first)[1:].tolist(), len(encounters)]
    ends = [end for end in ends if not is_first[:end].all()]  # the DIR needs a returning user
    person_counts = [int(is_first[:end].sum()) for end in ends]
    return {
        name: (person_counts, [result.decisions[:end].compute_loss() for end in ends])
        for name, result in results.items()
    }


def _create_trial(
    encounter: StreamEncounter,
    top_name: str | None,
    is_accepted: bool,
    score: float,
    probability: float | None = None,
) -> Trial:
    true_name = None if encounter.is_first else encounter.user
    metadata = {"person": encounter.user, "phase": encounter.phase.value}
    if top_name is None:
        return Trial(encounter.image_path, true_name, metadata=metadata)
    return Trial(
        encounter.image_path,
        true_name,
        predicted_name=top_name if is_accepted else None,
        top_name=top_name,
        score=score,
        probability=probability,
        metadata=metadata,
    )


def _read_naoqi_result(directory: Path, encounters: Sequence[StreamEncounter]) -> _MethodResult:
    predictions = read_naoqi_predictions(directory, encounters)
    trials = [
        _create_trial(encounter, name, is_accepted=True, score=-math.inf)
        for encounter, name in zip(encounters, predictions, strict=True)
    ]
    return _MethodResult(trials)


def _replay_stream(
    observations: Sequence[LabeledEncounter], parameters: Parameters, stream: ScoredStream
) -> tuple[_MethodResult, ReplayedEncounters]:
    start_time = time.process_time()
    replay = ReplayedEncounters(observations, parameters)
    results, posterior = replay.decide(parameters)
    seconds = time.process_time() - start_time
    trials = [
        _create_trial(
            encounter,
            top_name=shortlist[probabilities.argmax()] if shortlist else None,
            is_accepted=is_named,
            score=confidence,
            probability=float(probabilities.max()),
        )
        for encounter, shortlist, probabilities, is_named, confidence in zip(
            stream.encounters,
            replay.shortlists,
            posterior[:, 1:],
            results.is_named.tolist(),
            results.confidence.tolist(),
            strict=True,
        )
    ]
    face_seconds = stream.face_seconds if parameters.weights["face"] else 0
    return _MethodResult(trials, seconds + face_seconds), replay


def _run_bayesian_networks(
    stream: ScoredStream, training: slice, progress: Progress
) -> Iterator[tuple[str, _MethodResult]]:
    # The loss gives false accepts little weight, so no minimum face score applies here.
    base = replace(PRESETS["default"], face_floor=-math.inf, min_face_score=-math.inf, online=False)
    face_only = replace(base, weights=dict.fromkeys(CUE_NAMES, 0.0) | {"face": 1.0})
    soft_only = replace(base, weights={**face_only.weights, "face": 0.0, "height": 1.0})
    # Without the face cue there is no shortlist either.
    without_shortlist = [
        replace(observation, face_scores=dict.fromkeys(compress(stream.users, row.tolist()), 0.0))
        for observation, row in zip(
            stream.observations, np.isfinite(stream.face_scores), strict=True
        )
    ]
    online = replace(face_only, online=True)
    offline_search = WeightSearch(stream.observations[training], face_only)
    soft_search = WeightSearch(without_shortlist[training], soft_only)
    online_search = WeightSearch(stream.observations[training], online)
    empty_grid: dict[str, tuple[float, ...]] = {}
    methods = {
        "face": (stream.observations, offline_search, face_only, empty_grid),
        "soft": (without_shortlist, soft_search, soft_only, _SOFT_CUE_GRID),
        "mmibn": (stream.observations, offline_search, face_only, _ALL_CUE_GRID),
        "mmibn-online": (stream.observations, online_search, online, _ALL_CUE_GRID),
    }
    for name, (observations, search, initial, grid) in methods.items():
        tuned = search.optimize(initial, grid, progress)
        weights = {
            f"{cue}_weight": weight for cue, weight in tuned.weights.items() if cue != "voice"
        }
        result, _ = _replay_stream(observations, tuned, stream)
        yield name, replace(result, tuned_parameters=weights | {"threshold": tuned.threshold})


def _run_evms(
    stream: ScoredStream, training: slice, face_trials: Sequence[Trial], progress: Progress
) -> Iterator[tuple[str, _MethodResult]]:
    """Run the EVM on the paper's evidence vectors, with every weight set to 1."""
    observations = stream.observations
    people = stream.users
    label_by_person = {person: label for label, person in enumerate(people)}
    is_stored = np.array([observation.stored_scores is not None for observation in observations])
    labels = np.array([label_by_person.get(observation.person, -1) for observation in observations])
    # Both count what precedes each encounter.
    point_counts = np.cumsum(is_stored) - is_stored
    gallery_sizes = np.maximum.accumulate(np.r_[0, (labels + 1) * is_stored])[:-1]
    similarities = to_paper_similarity(stream.face_scores)
    is_enrolled = np.arange(len(people)) < gallery_sizes[:, None]
    face_before = np.array([compute_face_evidence(row, 1) for row in similarities * is_enrolled])
    face_after = np.array([compute_face_evidence(row, 1) for row in similarities])
    soft = np.array([_compute_soft_features(observation) for observation in observations])
    variants = [  # name, features to predict from, features to store, time spent on faces
        ("evm-face", face_before, face_after, stream.face_seconds),
        ("evm-soft", soft, soft, 0.0),
        (
            "evm-all",
            np.hstack([face_before, soft]),
            np.hstack([face_after, soft]),
            stream.face_seconds,
        ),
    ]
    for name, probe_features, stored_features, face_seconds in track_progress(
        variants, "Running the EVM", progress
    ):
        start_time = time.process_time()
        best_labels, probabilities = predict_incrementally(
            stored_features[is_stored],
            labels[is_stored],
            probe_features,
            point_counts * [bool(observation.face_scores) for observation in observations],
        )
        predictions = zip(best_labels.tolist(), probabilities.tolist(), strict=True)
        seconds = time.process_time() - start_time + face_seconds
        trials = []
        for encounter, face_trial, gallery_size, (label, score) in zip(
            stream.encounters, face_trials, gallery_sizes, predictions, strict=True
        ):
            if gallery_size < _EVM_MIN_PEOPLE:
                face_score = 1.0 if face_trial.predicted_name else INELIGIBLE_CONFIDENCE
                trials.append(replace(face_trial, score=face_score, probability=None))
            else:
                top_name = people[label] if label >= 0 else None
                trials.append(_create_trial(encounter, top_name, is_accepted=False, score=score))
        threshold = find_best_threshold(_MethodResult(trials).decisions[training])
        trials = [
            replace(trial, predicted_name=trial.top_name if trial.score >= threshold else None)
            for trial in trials
        ]
        yield name, _MethodResult(trials, seconds, {"threshold": threshold})


def _compute_soft_features(observation: LabeledEncounter) -> Floats:
    vectors = compute_evidence_vectors(observation.cues, _EVM_PARAMETERS)
    return np.concatenate(
        [vectors.get(cue.name, create_uniform_row(cue)) for cue in _EVM_PARAMETERS.soft_cues]
    )
