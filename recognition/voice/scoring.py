"""Cosine scoring of speakers, with adaptive symmetric normalization against a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recognition.arrays import Floats, l2_normalize

_COHORT_NEIGHBOR_COUNT = 100  # values from 30 to 300 measure about the same
_MIN_COHORT_STD = 0.01  # keeps the scores finite for a tiny cohort
# Longer speech also identifies the room better: the top scores of impostors in the same room rise
# with this slope in the logarithm of the shorter side's duration.
_DURATION_PENALTY = 1.3
_DURATION_RANGE_SECONDS = (3.0, 30.0)
# Typical values for two utterances of a held-out speaker in a channel seen in training: the
# embeddings' squared norm, and the dot product of the channel vectors. Lower values reject more
# impostors in unseen channels, and more genuine speakers in all channels.
_TYPICAL_SQUARED_NORM = 0.75
_TYPICAL_CHANNEL_SIMILARITY = 0.25
# A higher limit adds false rejects, and prevents few more false accepts.
_MAX_EXCESS_CHANNEL_SIMILARITY = 0.75


@dataclass(frozen=True, slots=True, eq=False)
class SpeakerTemplate:
    """A speaker's embedding, with the statistics of its cosines to the nearest cohort speakers."""

    embedding: Floats  # (E,) L2-normalized
    squared_norm: float  # of the embedding before normalization
    channel_vector: Floats  # see `embedding.Whitening`
    seconds: float  # duration of the speech
    cohort_mean: float
    cohort_std: float


@dataclass(frozen=True, slots=True, eq=False)
class Cohort:
    """Embeddings of other speakers, against which scores are normalized."""

    embeddings: Floats  # (N, E) L2-normalized rows

    def create_template(
        self, embedding: Floats, channel_vector: Floats, seconds: float
    ) -> SpeakerTemplate:
        """Normalize `embedding` (E,), and compute its statistics against the nearest neighbors."""
        normalized = l2_normalize(embedding).astype(np.float32)
        top_cosines = np.sort(self.embeddings @ normalized)[-_COHORT_NEIGHBOR_COUNT:]
        return SpeakerTemplate(
            embedding=normalized,
            squared_norm=float(embedding @ embedding),
            channel_vector=channel_vector.astype(np.float32),
            seconds=seconds,
            cohort_mean=float(top_cosines.mean()),
            cohort_std=max(float(top_cosines.std()), _MIN_COHORT_STD),
        )


def compute_scores(probe: SpeakerTemplate, references: Sequence[SpeakerTemplate]) -> Floats:
    """Return the (N,) scores of `probe` against N `references`.

    A score is the cosine in standard deviations above the cohort mean, averaged over both sides.
    """
    if not references:
        return np.empty(0)
    seconds, means, stds = np.array(
        [(template.seconds, template.cohort_mean, template.cohort_std) for template in references]
    ).T
    distances = 1 - np.array([template.embedding for template in references]) @ probe.embedding
    cosines = 1 - distances * _compute_distance_scale(probe, references)
    scores = ((cosines - means) / stds + (cosines - probe.cohort_mean) / probe.cohort_std) / 2
    shorter_seconds = np.minimum(seconds, probe.seconds).clip(*_DURATION_RANGE_SECONDS)
    return scores - _DURATION_PENALTY * np.log(shorter_seconds / _DURATION_RANGE_SECONDS[0])


def _compute_distance_scale(
    probe: SpeakerTemplate, references: Sequence[SpeakerTemplate]
) -> Floats:
    """Return 1 per reference, or more if it and `probe` are outliers in the same direction.

    A channel unseen in training shifts all its embeddings far in one direction, where the angles
    between them shrink and no cohort speaker is near. This factor compensates for the shrinkage.
    """
    norms = np.minimum([template.squared_norm for template in references], probe.squared_norm)
    channel_vectors = np.array([template.channel_vector for template in references])
    similarities = channel_vectors @ probe.channel_vector
    excess = (similarities - _TYPICAL_CHANNEL_SIMILARITY).clip(0, _MAX_EXCESS_CHANNEL_SIMILARITY)
    return (norms / _TYPICAL_SQUARED_NORM).clip(1) * (1 + excess)
