"""From two embeddings to a likelihood ratio: cohort normalization, templates and calibration.

An LLR is a natural-log likelihood ratio of "same person" to "different people".
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from recognition.arrays import Bools, Floats, Ints, compute_cosines, l2_normalize
from recognition.engines.occlusion import NO_OCCLUSION, OcclusionModel
from recognition.serialization import stored_keys

# The LLR at which the default settings accept the only person of a gallery:
# posterior odds of 19 to 1, from prior odds of 1 to 2.
ACCEPT_LLR = float(np.log(19 * 2))
CHUNK_ROWS = 512  # rows of a similarity matrix computed at a time, so that memory grows linearly
# Up to this effective sample count, a template still encodes a room's lighting and a lens, which
# an impostor in that room shares. Even a webcam's frames from four days count as only about three.
FULL_MARGIN_SAMPLE_COUNT = 3
_CACHED_COHORT_SIZE = 100  # so that What if can try any smaller `cohort_size` at once
_MAX_LOG_WEIGHT = 200.0  # keeps exp() within double precision

type RowIndex = slice | Ints | Bools | list[int]


@dataclass(frozen=True, slots=True)
class SimilarityConfig:
    """Hand-set parameters for comparing embeddings. The fitted ones are in `Calibration`."""

    # γ: each node's edge to "unknown". It is the unit of all weights, so 1 is even odds.
    regularizer: float = 1.0
    cohort_size: int = 20  # nearest negatives. On LFW, 20 did better than 50 or 200
    normalize_by_cohort: bool = True
    # Times γ. No single negative outweighs γ, so a person among the negatives can be enrolled.
    max_negative_weight: float = 1.0
    downweight_near_duplicates: bool = True  # in a template
    duplicate_cosine: float = 0.995  # between a photo and a re-encoded copy

    # Every engine confuses small children: in UTKFace, the tail of their impostor LLRs lies 3 to 9
    # above the adults'. The ages are estimates, which are too high for toddlers.
    child_margin: float = 6.5  # log-odds
    child_ages: tuple[float, float] = (8.0, 16.0)  # years between which the margin falls to 0

    # For propagating a label with no confirmation by the user, as along a track.
    high_confidence_llr: float = 2 * ACCEPT_LLR
    # The prior for photos that the user gave as one batch. Its hardest photos add the most, and
    # one that no other sample supports gets no edge of its own in the graph.
    batch_prior_llr: float = 1.5
    # A face must reach the acceptance threshold to join the frames of one session.
    redundancy_penalty_llr: float = ACCEPT_LLR
    look_alike_llr: float = 2.0  # below `ACCEPT_LLR`, but within reach of another day's samples
    # A label with a lower posterior is more often a user's error than a change of appearance.
    min_label_posterior: float = 0.01

    def compute_child_margin(self, age: float | None) -> float:
        """Return the extra log-odds that a face of `age` years needs, compared with an adult's."""
        if age is None:
            return 0.0
        return float(np.interp(age, self.child_ages, (self.child_margin, 0)))


DEFAULT_SIMILARITY_CONFIG = SimilarityConfig()


@stored_keys(
    "slope",
    "midpoint",
    single_sample_offset="lone_shift",
    margin="margin",
    photo_cosine="photo_cosine",
    near_duplicate_cosine="copy_cosine",
)
@dataclass(frozen=True, slots=True)
class Calibration:
    """A pack's linear map from similarity to LLR. `recognition.fitting.calibration` fits it."""

    slope: float
    midpoint: float  # the similarity with LLR 0, to a template of many independent photos
    single_sample_offset: float  # added to `midpoint` for one face, a worse match than a template
    margin: float  # added to `midpoint`, scaled by `compute_margin_fraction`
    photo_cosine: float  # the median cosine between independent photos of one person
    near_duplicate_cosine: float  # a cosine that independent photos seldom exceed

    def compute_llr(
        self,
        similarity: Floats,
        sample_correlation: Floats | float = 1.0,
        margin_correlation: Floats | None = None,
    ) -> Floats:
        """Convert cohort-normalized `similarity` to LLRs. The arguments are broadcast.

        `sample_correlation` is 1 for a face, and falls to 0 as a template gains independent
        samples. `margin_correlation` replaces it in the margin, for a face of a large cluster.
        """
        if margin_correlation is None:
            margin_fraction = compute_margin_fraction(sample_correlation)
        else:
            margin_fraction = compute_margin_fraction(margin_correlation)
        offset = self.single_sample_offset * sample_correlation
        midpoint = self.midpoint + offset + self.margin * margin_fraction
        return self.slope * (np.asarray(similarity, np.float64) - midpoint)

    def compute_similarity_at(self, llr: float) -> float:
        """Return the similarity at which two single faces reach `llr`."""
        return self.midpoint + self.single_sample_offset + self.margin + llr / self.slope

    def compute_sample_correlation(self, means: Floats) -> Floats:
        """Return about 1 / n for a mean of n independent photos, and 1 for a mean of duplicates.

        `means` are (N, D) means of unit embeddings. Differences between samples cancel in a mean,
        so its norm measures their correlation.
        """
        squared_norms = (means**2).sum(axis=-1)
        return np.clip((squared_norms - self.photo_cosine) / (1 - self.photo_cosine), 0, 1)


def compute_margin_fraction(sample_correlation: Floats | float) -> Floats:
    """Return the part of the margin to apply: 1 for a few independent samples, 0 for many."""
    return np.minimum(FULL_MARGIN_SAMPLE_COUNT * np.asarray(sample_correlation), 1)


@dataclass(frozen=True, slots=True, eq=False)
class Nodes:
    """N graph nodes. Each is a face, or a template: the mean of several faces of one person."""

    vectors: Floats  # (N, D) unit embeddings
    cohort_mean: Floats  # (N,) mean cosine to the nearest negatives; high for a typical face
    to_unknown: Floats  # (N,) total weight of the edges to those negatives, plus γ
    sample_correlation: Floats  # (N,) see `Calibration.compute_sample_correlation`
    occlusion_term: Floats  # (N,) see `OcclusionModel.compute_terms`

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, index: RowIndex) -> Nodes:
        return Nodes(*(getattr(self, name)[index] for name in self.__slots__))

    def compute_similarity(self, other: Nodes) -> Floats:
        """Return the (N, M) cosines to `other`, less their cohort means and shared occlusion."""
        cohort_means = (self.cohort_mean[:, None] + other.cohort_mean) / 2
        shared_occlusion = np.maximum(self.occlusion_term[:, None] + other.occlusion_term, 0)
        # Like a room's lighting, one particular occluder averages out over independent photos.
        correlation = self.sample_correlation[:, None] * other.sample_correlation
        shared_occlusion *= compute_margin_fraction(correlation)
        return self.vectors @ other.vectors.T - cohort_means - shared_occlusion

    @staticmethod
    def join(parts: Sequence[Nodes]) -> Nodes:
        """Concatenate `parts`, of which there must be at least one."""
        columns = ([getattr(part, name) for part in parts] for name in Nodes.__slots__)
        return Nodes(*(np.concatenate(column) for column in columns))


@dataclass(frozen=True, slots=True, eq=False)
class EmbeddingSpace:
    """A pack's negatives and calibration, which convert embeddings to likelihood ratios."""

    negatives: Nodes  # labeled "unknown"
    validation_impostors: Nodes  # further people, who score a graph and supply its support nodes
    calibration: Calibration
    config: SimilarityConfig = DEFAULT_SIMILARITY_CONFIG
    occlusion_model: OcclusionModel | None = None

    @classmethod
    def build(
        cls,
        negatives: Floats,
        validation_impostors: Floats,
        calibration: Calibration,
        config: SimilarityConfig = DEFAULT_SIMILARITY_CONFIG,
    ) -> Self:
        """Build from (N, D) and (M, D) unit embeddings, each of a different person."""
        cohort_means = []
        for start in range(0, len(negatives), CHUNK_ROWS):
            cosines = negatives[start : start + CHUNK_ROWS] @ negatives.T
            np.fill_diagonal(cosines[:, start:], -1)
            cohort_means.append(_find_cohort(cosines, config)[2])
        nodes = create_unlinked_nodes(negatives, np.concatenate(cohort_means))
        space = cls(nodes, nodes, calibration, config)
        return replace(space, validation_impostors=space.create_nodes(validation_impostors))

    def with_config(self, config: SimilarityConfig) -> Self:
        """Return this space under `config`. Cohort means are recomputed only if they change."""
        negatives = self.negatives
        impostors = self.validation_impostors
        cohort_rule = config.cohort_size, config.normalize_by_cohort
        if cohort_rule != (self.config.cohort_size, self.config.normalize_by_cohort):
            count = min(config.cohort_size, max(len(negatives) - 1, 1))
            depth = min(max(count, _CACHED_COHORT_SIZE), max(len(negatives) - 1, 1))
            negative_means, impostor_means = (
                cosines[:, :count].mean(axis=1) * config.normalize_by_cohort
                for cosines in _find_nearest_cosines(negatives, impostors, depth)
            )
            negatives = replace(negatives, cohort_mean=negative_means)
            impostors = replace(impostors, cohort_mean=impostor_means)
        scale = config.regularizer / self.config.regularizer
        impostors = replace(impostors, to_unknown=scale * impostors.to_unknown)
        return replace(self, negatives=negatives, validation_impostors=impostors, config=config)

    def with_occlusion_model(self, model: OcclusionModel) -> Self:
        """Return this space with `model`, which then applies to its validation impostors too."""
        terms = model.compute_terms(self.validation_impostors.vectors)
        impostors = replace(self.validation_impostors, occlusion_term=terms)
        return replace(self, validation_impostors=impostors, occlusion_model=model)

    def create_nodes(self, embeddings: Floats) -> Nodes:
        """Return a single-face node for each of the (N, D) unit `embeddings`. N may be 0."""
        cohort_means = []
        edge_weights = []
        for start in range(0, len(embeddings) or 1, CHUNK_ROWS):
            chunk = embeddings[start : start + CHUNK_ROWS]
            _, cohort_mean, weights = self.compute_negative_edges(chunk)
            cohort_means.append(cohort_mean)
            edge_weights.append(weights)
        if self.occlusion_model:
            occlusion_terms = self.occlusion_model.compute_terms(embeddings)
        else:
            occlusion_terms = np.full(len(embeddings), NO_OCCLUSION, np.float32)
        return Nodes(
            vectors=embeddings,
            cohort_mean=np.concatenate(cohort_means),
            to_unknown=self.config.regularizer + np.concatenate(edge_weights).sum(axis=1),
            sample_correlation=np.ones(len(embeddings)),
            occlusion_term=occlusion_terms,
        )

    def compute_negative_edges(self, embeddings: Floats) -> tuple[Ints, Floats, Floats]:
        """Return the (N, K) nearest negatives' indices, (N,) cohort means and (N, K) weights."""
        all_cosines = compute_cosines(embeddings, self.negatives.vectors)
        indices, cosines, cohort_mean = _find_cohort(all_cosines, self.config)
        similarity = cosines - (cohort_mean[:, None] + self.negatives.cohort_mean[indices]) / 2
        llrs = self.calibration.compute_llr(similarity)
        weights = convert_llrs_to_weights(llrs) / len(self.negatives)
        max_weight = self.config.max_negative_weight * self.config.regularizer
        return indices, cohort_mean, np.minimum(weights, max_weight)

    def create_templates(self, means: Floats) -> Nodes:
        """Return a node for each of the (N, D) `means` of embeddings, given unnormalized."""
        nodes = self.create_nodes(l2_normalize(means))
        return replace(nodes, sample_correlation=self.calibration.compute_sample_correlation(means))

    def create_template(self, faces: Nodes) -> Nodes:
        """Return one node for several `faces` of one person."""
        return self.create_templates((self.compute_sample_weights(faces) @ faces.vectors)[None])

    def compute_sample_weights(self, faces: Nodes) -> Floats:
        """Return (N,) template weights that sum to 1. Near-duplicates count as one sample."""
        if not self.config.downweight_near_duplicates:
            return np.full(len(faces), 1 / len(faces), np.float32)
        duplicate_counts = self.find_near_duplicates(faces, faces).sum(axis=1, dtype=np.float32)
        weights = 1 / duplicate_counts.clip(1)
        return weights / weights.sum()

    def find_near_duplicates(self, first: Nodes, second: Nodes) -> Bools:
        """Return an (N, M) mask of the pairs that are more similar than independent photos."""
        return first.vectors @ second.vectors.T > self.calibration.near_duplicate_cosine

    def compute_llrs(
        self,
        first: Nodes,
        second: Nodes,
        *,
        margin_correlation: Floats | None = None,
        batch_weight: Floats | float = 0.0,
        redundancy: Floats | float = 0.0,
    ) -> Floats:
        """Return the (N, M) log-odds that a node of `first` and one of `second` are one person.

        Every same-person test is a threshold on this. The keywords give the context, as scalars
        or (N, M) arrays from 0 to 1. `margin_correlation` sets the calibration's margin in place
        of the nodes' sample correlation. `batch_weight` scales the prior that photos which a user
        gave together show one person. `redundancy` is 1 for frames of a motionless face.
        """
        correlation = first.sample_correlation[:, None] * second.sample_correlation
        similarity = first.compute_similarity(second)
        llrs = self.calibration.compute_llr(similarity, correlation, margin_correlation)
        config = self.config
        return llrs + (
            config.batch_prior_llr * batch_weight - config.redundancy_penalty_llr * redundancy
        )


def create_unlinked_nodes(vectors: Floats, cohort_mean: Floats) -> Nodes:
    """Return nodes with no edges to negatives: `to_unknown` is the default γ alone."""
    return Nodes(
        vectors=vectors,
        cohort_mean=cohort_mean,
        to_unknown=np.full(len(vectors), DEFAULT_SIMILARITY_CONFIG.regularizer),
        sample_correlation=np.ones(len(vectors)),
        occlusion_term=np.full(len(vectors), NO_OCCLUSION, np.float32),
    )


def convert_llrs_to_weights(llrs: Floats) -> Floats:
    """Return the likelihood ratios, clipped so that they are finite and positive."""
    return np.exp(np.clip(llrs, -_MAX_LOG_WEIGHT, _MAX_LOG_WEIGHT))


@lru_cache(1)
def _find_nearest_cosines(negatives: Nodes, impostors: Nodes, count: int) -> list[Floats]:
    """Return each node's `count` highest cosines to other `negatives`, in descending order."""
    vectors = np.concatenate([negatives.vectors, impostors.vectors])
    chunks = []
    for start in range(0, len(vectors), CHUNK_ROWS):
        cosines = vectors[start : start + CHUNK_ROWS] @ negatives.vectors.T
        np.fill_diagonal(cosines[:, start:], -1)
        chunks.append(-np.sort(np.partition(-cosines, count - 1)[:, :count]))
    return np.split(np.concatenate(chunks), [len(negatives)])


def _find_cohort(cosines: Floats, config: SimilarityConfig) -> tuple[Ints, Floats, Floats]:
    """From (N, M) `cosines`, return the (N, K) nearest columns, their cosines and (N,) means."""
    count = min(config.cohort_size, max(cosines.shape[1] - 1, 1))
    indices = np.argpartition(cosines, -count, axis=1)[:, -count:]
    nearest_cosines = np.take_along_axis(cosines, indices, axis=1)
    return indices, nearest_cosines, nearest_cosines.mean(axis=1) * config.normalize_by_cohort
