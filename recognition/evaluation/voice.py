"""The voice protocol: three utterances per speaker are enrolled, and all others are probes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from recognition.arrays import Bools, Floats, Ints
from recognition.errors import InputError
from recognition.evaluation.datasets import DEFAULT_SETTINGS
from recognition.evaluation.metrics import (
    EvaluationResult,
    Metrics,
    Trial,
    compute_equal_error_rate,
    compute_rate,
)
from recognition.fusion.cpts import compute_log_prior
from recognition.fusion.decision import NamingRule
from recognition.fusion.parameters import Parameters
from recognition.gallery.settings import Settings
from recognition.gallery.speakers import load_active_voice_model
from recognition.media.audio import SAMPLE_RATE, Sound, read_audio
from recognition.progress import Progress, ignore_progress, track_progress
from recognition.voice.augmentation import CHANNELS, simulate_room
from recognition.voice.corpus import list_audio_by_speaker
from recognition.voice.model import VoiceModel
from recognition.voice.utterance import Utterance

ENROLLMENT_SIZE = 3  # utterances per speaker
_MAX_ROUND_COUNT = 3  # each round enrolls the next utterances, so a small set gives more trials
_SHORT_PROBE_SECONDS = 3
_BASE_ROOM_SEED = 1 << 20  # far from every room seed used in training
_SHARED_ROOM_COUNT = 3  # results vary between rooms, so one is not representative
# Applied to the probes only.
PROBE_CONDITIONS = ("as recorded", "other rooms", "first 3 seconds")
# Applied to both the enrollments and the probes.
SHARED_CONDITIONS: dict[str, Callable[[Sound], Sound]] = {
    **CHANNELS,
    **{
        f"room {number}": partial(simulate_room, seed=_BASE_ROOM_SEED - number)
        for number in range(1, _SHARED_ROOM_COUNT + 1)
    },
}


@dataclass(frozen=True, slots=True, eq=False)
class _ScoreMatrix:
    llrs: Floats  # (P, S) probes against speakers; -inf for a probe with a quality issue
    utterance_indices: Ints  # (P,)
    round_indices: Ints  # (P,)


class _Decisions(NamedTuple):
    """The (P,) results of all probes against one gallery."""

    is_enrolled: Bools
    top_speakers: Ints
    log_odds: Floats  # of the top speaker
    is_accepted: Bools


@dataclass(frozen=True, slots=True, eq=False)
class _TrialSet:
    """Every probe against every gallery. Trials can number millions, so they are created lazily."""

    scores: _ScoreMatrix
    galleries: Sequence[Ints]  # the speaker indices of each gallery
    labels: Ints  # the speaker index of each utterance
    paths: Sequence[Path]
    speaker_names: Sequence[str]
    parameters: Parameters

    def identify_probes(self, gallery: Ints) -> _Decisions:
        llrs = self.scores.llrs[:, gallery]
        parameters = self.parameters
        size = len(gallery)
        top_llrs = llrs.max(axis=1)
        voice = np.multiply(
            top_llrs, parameters.weights["voice"], out=top_llrs, where=np.isfinite(top_llrs)
        )
        prior = np.full_like(voice, compute_log_prior(size, parameters))
        posterior = expit(np.column_stack([-prior - voice, prior + voice]))
        contributions = {"prior": prior[:, None], "voice": voice[:, None]}
        decision = NamingRule(parameters, size, size).apply(posterior, contributions)
        return _Decisions(
            is_enrolled=np.isin(self.labels[self.scores.utterance_indices], gallery),
            top_speakers=gallery[llrs.argmax(axis=1)],
            log_odds=prior + voice,
            is_accepted=decision.is_named,
        )

    def compute_accept_rates(self) -> tuple[float | None, float | None]:
        """Return the fractions of genuine probes correctly identified and of impostors accepted."""
        probe_labels = self.labels[self.scores.utterance_indices]
        true_accepts = []
        false_accepts = []
        for decisions in map(self.identify_probes, self.galleries):
            is_correct = decisions.is_accepted & (decisions.top_speakers == probe_labels)
            true_accepts.append(is_correct[decisions.is_enrolled])
            false_accepts.append(decisions.is_accepted[~decisions.is_enrolled])
        return compute_rate(np.concatenate(true_accepts)), compute_rate(
            np.concatenate(false_accepts)
        )

    def __iter__(self) -> Iterator[Trial]:
        names = self.speaker_names
        for number, gallery in enumerate(self.galleries, 1):
            gallery_name = names[gallery[0]] if len(gallery) == 1 else f"half {number}"
            rows = zip(
                self.scores.utterance_indices,
                self.scores.round_indices,
                *self.identify_probes(gallery),
                strict=True,
            )
            for index, round_index, is_enrolled, top_speaker, log_odds, is_accepted in rows:
                path = self.paths[index]
                true_name = names[self.labels[index]] if is_enrolled else None
                metadata: dict[str, str | int] = {
                    "enrolled": gallery_name,
                    "round": int(round_index) + 1,
                }
                if log_odds == -np.inf:
                    yield Trial(path, true_name, metadata=metadata)
                    continue
                top_name = names[top_speaker]
                predicted_name = top_name if is_accepted else None
                score = float(log_odds)
                probability = float(expit(log_odds))
                yield Trial(path, true_name, predicted_name, top_name, score, probability, metadata)


def evaluate_voice(
    directory: Path,
    progress: Progress = ignore_progress,
    data_directory: Path | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> EvaluationResult:
    """Evaluate the voice model of `data_directory` on the speakers in `directory`.

    An unreadable or unclear probe counts as a false reject. Raises `InputError` unless two
    speakers have more than `ENROLLMENT_SIZE` files.
    """
    model = load_active_voice_model(data_directory)
    paths_by_speaker = {
        name: paths
        for name, paths in list_audio_by_speaker(directory).items()
        if len(paths) > ENROLLMENT_SIZE
    }
    speaker_count = len(paths_by_speaker)
    if speaker_count < 2:
        raise InputError(
            f"{directory} needs a subfolder of at least {ENROLLMENT_SIZE + 1} sound files "
            "for each of at least two speakers."
        )
    paths = [path for speaker_paths in paths_by_speaker.values() for path in speaker_paths]
    speaker_indices = np.arange(speaker_count)
    labels = np.repeat(speaker_indices, list(map(len, paths_by_speaker.values())))
    utterances_by_file = [
        _extract_all_conditions(model, path, _BASE_ROOM_SEED + index)
        for index, path in enumerate(track_progress(paths, "Analyzing voices", progress))
    ]
    conditions = [*PROBE_CONDITIONS, *SHARED_CONDITIONS]
    utterances = dict(zip(conditions, zip(*utterances_by_file, strict=True), strict=True))
    clean_utterances = utterances["as recorded"]
    scores_by_table = {
        "probes": {
            condition: _score_probes(model, clean_utterances, utterances[condition], labels)
            for condition in PROBE_CONDITIONS
        },
        "both_sides_through": {
            condition: _score_probes(model, utterances[condition], utterances[condition], labels)
            for condition in SHARED_CONDITIONS
        },
    }
    tables: dict[str, dict[str, Metrics]] = defaultdict(dict)
    trials: dict[str, dict[str, _TrialSet]] = defaultdict(dict)
    for title, scores_by_condition in scores_by_table.items():
        for condition, scores in scores_by_condition.items():
            is_genuine = labels[scores.utterance_indices, None] == speaker_indices
            row: dict[str, float | None] = {
                "eer": compute_equal_error_rate(scores.llrs[is_genuine], scores.llrs[~is_genuine])
            }
            for split, gallery_count in (("one_enrolled", speaker_count), ("half_enrolled", 2)):
                trial_set = _TrialSet(
                    scores=scores,
                    galleries=np.array_split(speaker_indices, gallery_count),
                    labels=labels,
                    paths=paths,
                    speaker_names=list(paths_by_speaker),
                    parameters=settings.get_parameters(),
                )
                true_accept_rate, false_accept_rate = trial_set.compute_accept_rates()
                row[f"{split}_known_named"] = true_accept_rate
                row[f"{split}_strangers_named"] = false_accept_rate
                trials[f"{title}, {split}"][condition] = trial_set
            tables[title][condition] = row
    metrics = {
        "speakers": speaker_count,
        "utterances": len(paths),
        "unclear": sum(utterance.quality_issue is not None for utterance in clean_utterances),
        "eer": tables["probes"]["as recorded"]["eer"],
        "eer_in_other_rooms": tables["probes"]["other rooms"]["eer"],
    }
    return EvaluationResult("voice", metrics, dict(tables), dict(trials))


def _extract_all_conditions(model: VoiceModel, path: Path, room_seed: int) -> list[Utterance]:
    """Return one utterance for each of `PROBE_CONDITIONS`, then of `SHARED_CONDITIONS`."""
    try:
        sound = read_audio(path)
    except InputError:
        sound = Sound(np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE)
    variants = [
        sound,
        simulate_room(sound, room_seed),
        Sound(sound.samples[: _SHORT_PROBE_SECONDS * sound.rate], sound.rate),
        *(apply_condition(sound) for apply_condition in SHARED_CONDITIONS.values()),
    ]
    return [model.extract_utterance(variant) for variant in variants]


def _score_probes(
    model: VoiceModel, references: Sequence[Utterance], probes: Sequence[Utterance], labels: Ints
) -> _ScoreMatrix:
    """Run all rounds. `references` and `probes` are two variants of the same files."""
    file_counts = np.bincount(labels)
    enrollment_rounds = np.concatenate(
        [np.arange(count) // ENROLLMENT_SIZE for count in file_counts]
    )
    is_usable = np.array([not reference.quality_issue for reference in references])
    llr_rows = []
    utterance_indices = []
    round_indices = []
    for round_index in range(min(_MAX_ROUND_COUNT, int(file_counts.min()) // ENROLLMENT_SIZE)):
        is_enrollment = enrollment_rounds == round_index
        templates = []
        for label in range(len(file_counts)):
            indices = np.flatnonzero(is_enrollment & is_usable & (labels == label)).tolist()
            templates.append(model.create_template([references[index] for index in indices]))
        for index in np.flatnonzero(~is_enrollment).tolist():
            llrs = model.compute_llrs(probes[index], templates)
            llr_rows.append(np.full_like(llrs, -np.inf) if probes[index].quality_issue else llrs)
            utterance_indices.append(index)
            round_indices.append(round_index)
    return _ScoreMatrix(np.array(llr_rows), np.array(utterance_indices), np.array(round_indices))
