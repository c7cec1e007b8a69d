"""Training of the voice model: augmentation, channel compensation and calibration."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.linalg import eigh
from scipy.special import logit

from recognition.arrays import Floats, Ints, l2_normalize
from recognition.errors import InputError
from recognition.fitting.calibration import fit_log_ratio
from recognition.fusion.cpts import compute_log_prior
from recognition.gallery.settings import Settings
from recognition.gallery.speakers import VOICE_MODEL_FILENAME
from recognition.media.audio import Sound, read_audio
from recognition.progress import Progress, ignore_progress, track_progress
from recognition.voice.augmentation import (
    CHANNELS,
    change_speed,
    simulate_random_channel,
    simulate_room,
)
from recognition.voice.corpus import list_audio_by_speaker
from recognition.voice.embedding import (
    Projection,
    SpeakerEmbedder,
    UniversalBackgroundModel,
    Whitening,
    compute_statistics,
)
from recognition.voice.features import LOG_PITCH_COLUMN
from recognition.voice.model import LinearCalibration, VoiceModel, save_voice_model
from recognition.voice.scoring import Cohort, SpeakerTemplate, compute_scores
from recognition.voice.speech_detection import detect_speech
from recognition.voice.utterance import Utterance

SPEEDS = (1.0, 0.86, 0.93, 1.07, 1.14)
_CLEAN_CONDITION = "as recorded"
# In use, one microphone records many impostors, so groups of speakers share simulated rooms.
_ROOMS_PER_GROUP = 3
_SPEAKERS_PER_GROUP = 32
# (has_room, has_channel) of each copy whose condition no other speaker shares.
_RANDOM_CONDITIONS = ((True, False), (True, False), (True, False), (True, True), (False, True))
_SEGMENT_SECONDS = 3.5
# These bound time and memory for a corpus of any size.
_MAX_SPEAKER_COUNT = 400
_MAX_SEGMENT_COUNT = 1200
_MAX_SEGMENTS_PER_SPEAKER = 12
# Day-to-day variation of a voice, which the segments of one session lack.
_LOG_PITCH_JITTER_STD = 0.06
_SPEED_JITTER_STD = 0.01


@dataclass(frozen=True, slots=True, eq=False)
class TrainingExample:
    """One augmented copy of one speech segment."""

    speaker_index: int
    speed: float
    segment_index: int
    shared_condition: str | None  # the room or channel, if other speakers have it too
    utterance: Utterance

    @property
    def is_in_shared_room(self) -> bool:
        """Whether other speakers have examples in the same simulated room."""
        return self.shared_condition not in (None, _CLEAN_CONDITION, *CHANNELS)


def create_examples(directory: Path, progress: Progress) -> list[TrainingExample]:
    """Segment each speaker's audio in `directory`, and augment it by speed, room and channel."""
    speakers = list(list_audio_by_speaker(directory).values())
    speakers = speakers[:: math.ceil(len(speakers) / _MAX_SPEAKER_COUNT)]
    segment_count = min(_MAX_SEGMENT_COUNT // len(speakers), _MAX_SEGMENTS_PER_SPEAKER)
    examples: list[TrainingExample] = []
    for speaker_index, paths in enumerate(track_progress(speakers, "Analyzing voices", progress)):
        for segment_index, segment in enumerate(_select_segments(paths, segment_count)):
            examples += _create_segment_examples(segment, speaker_index, segment_index)
    return examples


def _select_segments(paths: Sequence[Path], count: int) -> Iterator[Sound]:
    """Take `count` segments from evenly spaced `paths`, which may span several sessions."""
    selected_paths = paths[:: max(len(paths) // count, 1)]
    count_per_file = math.ceil(count / len(selected_paths))
    segments = (
        segment
        for path in selected_paths
        for segment in islice(_read_speech_segments(path), count_per_file)
    )
    return islice(segments, count)


def _read_speech_segments(path: Path) -> Iterator[Sound]:
    try:
        sound = read_audio(path)
    except InputError:
        return  # an unreadable file is skipped; too few usable speakers raise later
    for samples in np.array_split(sound.samples, max(round(sound.seconds / _SEGMENT_SECONDS), 1)):
        segment = Sound(samples, sound.rate)
        if not detect_speech(segment).quality_issue:
            yield segment


def _create_segment_examples(
    segment: Sound, speaker_index: int, segment_index: int
) -> Iterator[TrainingExample]:
    rng = np.random.default_rng([speaker_index, segment_index])
    for speed, shared_condition, augmented in _augment_segment(segment, speaker_index, rng):
        utterance = detect_speech(augmented)
        if not utterance.quality_issue:
            frames = utterance.frames.copy()
            frames[:, LOG_PITCH_COLUMN] += rng.normal(0, _LOG_PITCH_JITTER_STD)
            yield TrainingExample(
                speaker_index=speaker_index,
                speed=speed,
                segment_index=segment_index,
                shared_condition=shared_condition,
                utterance=replace(utterance, frames=frames),
            )


def _augment_segment(
    segment: Sound, speaker_index: int, rng: np.random.Generator
) -> Iterator[tuple[float, str | None, Sound]]:
    """Yield (speed, shared condition, audio) for each augmented copy of `segment`."""

    def perturb_speed(speed: float) -> Sound:
        return change_speed(segment, speed * rng.normal(1, _SPEED_JITTER_STD))

    first_room_seed = _ROOMS_PER_GROUP * (speaker_index // _SPEAKERS_PER_GROUP)
    for room_seed in range(first_room_seed, first_room_seed + _ROOMS_PER_GROUP):
        yield 1.0, f"room {room_seed}", simulate_room(perturb_speed(1.0), room_seed)
    for name, apply_channel in CHANNELS.items():
        yield 1.0, name, apply_channel(perturb_speed(1.0))
    for speed in SPEEDS:
        yield speed, _CLEAN_CONDITION if speed == 1 else None, perturb_speed(speed)
        for has_room, has_channel in _RANDOM_CONDITIONS:
            augmented = perturb_speed(speed)
            if has_room:
                augmented = simulate_room(augmented, int(rng.integers(1 << 32, 1 << 62)))
            if has_channel:
                augmented = simulate_random_channel(augmented, rng)
            yield speed, None, augmented


_PCA_SIZE = 500
_LDA_SIZE = 120
_LDA_RIDGE = 0.01  # relative to the mean within-speaker variance
# Real rooms vary more than simulated ones, so the axes with the most room variance are penalized.
_ROOM_AXIS_COUNT = 30
_ROOM_PENALTY = 3.0
_WHITENING_PCA_SIZE = 120  # of the supervectors; twice as many measure the same
_WHITENING_RIDGE = 0.001  # the variance floor of every direction, relative to a column's variance


def fit_projection(
    descriptors: Floats, speaker_labels: Ints, segment_labels: Ints, standardize: bool
) -> Projection:
    """Fit a regularized linear discriminant analysis, each axis weighted by its reliability.

    `descriptors` is (N, D) and both labels are (N,). Rows with the same segment label differ only
    in room or channel. `standardize` first scales each column to unit variance.
    """
    mean = descriptors.mean(axis=0)
    scale = descriptors.std(axis=0) + 1e-3 if standardize else np.ones_like(mean)
    scaled = (descriptors - mean) / scale
    basis = _compute_principal_axes(scaled, _PCA_SIZE)
    points = (scaled @ basis).astype(np.float64)
    within = _compute_within_scatter(points, speaker_labels)
    between = points.T @ points / len(points) - within
    within += _LDA_RIDGE * np.trace(within) / len(within) * np.eye(len(within))
    room_scatter = _compute_within_scatter(points, segment_labels)
    room_axes = within @ eigh(room_scatter, within)[1][:, -_ROOM_AXIS_COUNT:]
    eigenvalues, axes = eigh(between, within + _ROOM_PENALTY * room_axes @ room_axes.T)
    eigenvalues = eigenvalues[-_LDA_SIZE:].clip(0)
    axes = axes[:, -_LDA_SIZE:] * np.sqrt(eigenvalues / (1 + eigenvalues))
    axes /= np.linalg.norm(points @ axes) / np.sqrt(len(points))
    return Projection(mean, (basis @ axes / scale[:, None]).astype(np.float32))


def fit_whitening(supervectors: Floats, statistics: Floats) -> Whitening:
    """Jointly decorrelate (N, D) `supervectors` and (N, S) `statistics`, without labels."""
    centered = supervectors - supervectors.mean(axis=0)
    supervector_axes = _compute_principal_axes(centered, _WHITENING_PCA_SIZE)
    descriptors = np.hstack([supervectors @ supervector_axes, statistics])
    mean = descriptors.mean(axis=0)
    scale = descriptors.std(axis=0) + 1e-3
    variances, axes = eigh(np.cov((descriptors - mean) / scale, rowvar=False))
    regularized = variances + _WHITENING_RIDGE
    matrix = axes / np.sqrt(regularized * (variances / regularized).sum()) / scale[:, None]
    return Whitening(supervector_axes, Projection(mean, matrix.astype(np.float32)))


def _compute_within_scatter(points: Floats, labels: Ints) -> Floats:
    sums = np.zeros((labels.max() + 1, points.shape[1]))
    np.add.at(sums, labels, points)
    residuals = points - sums[labels] / np.bincount(labels)[labels, None]
    return residuals.T @ residuals / len(points)


def _compute_principal_axes(centered: Floats, count: int) -> Floats:
    from sklearn.utils.extmath import randomized_svd

    if centered.shape[1] <= count:
        return np.eye(centered.shape[1], dtype=np.float32)
    return randomized_svd(centered, count, n_iter=1, random_state=0)[2].T


_PRIOR_LOG_ODDS = -3.0  # weights the fit toward the impostor tail, where the threshold lies
_SCORE_SCALE = 10  # `fit_log_ratio` expects scores of the magnitude of cosines
# In the worst channel. It is half of the allowed rate, as real channels differ from simulated ones.
_TARGET_FALSE_ACCEPT_RATE = 0.0025


def fit_calibration(model: VoiceModel, examples: Sequence[TrainingExample]) -> LinearCalibration:
    """Fit a logistic regression to the scores of held-out `examples`.

    The midpoint is raised until the default threshold meets `_TARGET_FALSE_ACCEPT_RATE` in every
    channel.
    """
    genuine, impostor_by_channel = score_trials(model, examples)
    impostor = np.concatenate(list(impostor_by_channel.values()))
    slope, midpoint = fit_log_ratio(
        genuine[:, None] / _SCORE_SCALE, impostor[:, None] / _SCORE_SCALE, _PRIOR_LOG_ODDS
    )
    slope /= _SCORE_SCALE
    midpoint *= _SCORE_SCALE
    parameters = Settings().get_parameters()
    accept_offset = (logit(parameters.threshold) - compute_log_prior(1, parameters)) / slope
    worst_quantile = max(
        np.quantile(scores, 1 - _TARGET_FALSE_ACCEPT_RATE)
        for scores in impostor_by_channel.values()
    )
    return LinearCalibration(slope, max(midpoint, float(worst_quantile - accept_offset)))


def score_trials(
    model: VoiceModel, examples: Sequence[TrainingExample]
) -> tuple[Floats, dict[str, Floats]]:
    """Return the genuine scores, and the impostor scores by channel. All rooms are one channel.

    The trials are the hard cases: a genuine probe has any condition, and an impostor probe has
    the condition of the enrollment.
    """
    groups = defaultdict(list)
    for example in examples:
        if example.shared_condition:
            groups[example.speaker_index, example.shared_condition].append(example)
    # Leave one out: each segment is the probe once, and the speaker's other segments are enrolled.
    templates_by_probe: dict[tuple[int, int], list[SpeakerTemplate]] = defaultdict(list)
    templates_by_condition: dict[str, list[tuple[int, SpeakerTemplate]]] = defaultdict(list)
    for (speaker_index, condition), group in groups.items():
        if len(group) < 2:
            continue
        for held_out in group:
            utterances = [example.utterance for example in group if example is not held_out]
            template = model.create_template(utterances)
            templates_by_probe[speaker_index, held_out.segment_index].append(template)
            templates_by_condition[condition].append((speaker_index, template))
    genuine = []
    impostor = defaultdict(list)
    for (speaker_index, condition), group in groups.items():
        channel = "room" if group[0].is_in_shared_room else condition
        other_templates = [
            template
            for other_index, template in templates_by_condition[condition]
            if other_index != speaker_index
        ]
        for example in group:
            probe = model.create_template([example.utterance])
            genuine_templates = templates_by_probe[speaker_index, example.segment_index]
            genuine.append(compute_scores(probe, genuine_templates))
            if other_templates:
                impostor[channel].append(compute_scores(probe, other_templates))
    impostor_by_channel = {channel: np.concatenate(rows) for channel, rows in impostor.items()}
    return np.concatenate(genuine), impostor_by_channel


MIN_SPEAKER_COUNT = 12
_UBM_EXAMPLE_COUNT = 1500
_COHORT_SIZE = 2000


def fit_voice_model(directory: Path, progress: Progress = ignore_progress) -> VoiceModel:
    """Fit a calibrated model to the speakers in `directory`.

    A model of two thirds of the speakers is calibrated on the rest; the final model is fitted to
    all. Raises `InputError` with fewer than `MIN_SPEAKER_COUNT` usable speakers.
    """
    examples = create_examples(directory, progress)
    speakers = sorted({example.speaker_index for example in examples if example.segment_index > 0})
    if len(speakers) < MIN_SPEAKER_COUNT:
        raise InputError(
            f"Training needs {MIN_SPEAKER_COUNT} speakers with at least 7 seconds of speech each, "
            f"and {directory} has {len(speakers)}. Give each speaker a subfolder."
        )
    held_out = set(speakers[::3])
    # A user's room is unseen in training, so the calibration rooms must be unseen too.
    training_split = [
        example
        for example in examples
        if example.speaker_index not in held_out and not example.is_in_shared_room
    ]
    calibration_split = [example for example in examples if example.speaker_index in held_out]
    calibration = fit_calibration(fit_uncalibrated(training_split, progress), calibration_split)
    return replace(fit_uncalibrated(examples, progress), calibration=calibration)


def fit_uncalibrated(examples: Sequence[TrainingExample], progress: Progress) -> VoiceModel:
    """Fit the embedder and the cohort to `examples`. The calibration is the identity."""
    frame_sets = [example.utterance.frames for example in examples]
    # Each speed of a speaker is a separate class.
    speaker_labels = _encode_labels(
        [(example.speaker_index, example.speed) for example in examples]
    )
    segment_labels = _encode_labels(
        [(example.speaker_index, example.speed, example.segment_index) for example in examples]
    )
    order = np.random.default_rng(0).permutation(len(frame_sets))
    ubm = UniversalBackgroundModel.fit([frame_sets[index] for index in order[:_UBM_EXAMPLE_COUNT]])
    supervectors = np.array(
        [
            ubm.compute_supervector(frames)
            for frames in track_progress(frame_sets, "Adapting", progress)
        ]
    )
    statistics = np.array(
        [
            compute_statistics(frames)
            for frames in track_progress(frame_sets, "Summarizing", progress)
        ]
    )
    labels = (speaker_labels, segment_labels)
    embedder = SpeakerEmbedder(
        ubm=ubm,
        supervector_projection=fit_projection(supervectors, *labels, standardize=False),
        statistics_projection=fit_projection(statistics, *labels, standardize=True),
        whitening=fit_whitening(supervectors, statistics),
    )
    cohort = Cohort(l2_normalize(embedder.project(supervectors, statistics)[order[:_COHORT_SIZE]]))
    return VoiceModel(embedder, cohort, LinearCalibration(slope=1.0, midpoint=0.0))


def _encode_labels(keys: Sequence[tuple[float, ...]]) -> Ints:
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def train_voice_model(
    directory: Path, data_directory: Path, output_path: Path | None, progress: Progress
) -> None:
    """Train on the speakers in `directory`; save to `output_path`, or else in `data_directory`."""
    model = fit_voice_model(directory, progress)
    save_voice_model(model, output_path or data_directory / VOICE_MODEL_FILENAME)
