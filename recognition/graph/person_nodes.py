"""One person's labeled nodes: their samples and template, and the weighting of their edges."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from recognition.arrays import Bools, Floats
from recognition.engines.similarity import (
    ACCEPT_LLR,
    FULL_MARGIN_SAMPLE_COUNT,
    EmbeddingSpace,
    Nodes,
    compute_margin_fraction,
    convert_llrs_to_weights,
    create_unlinked_nodes,
)
from recognition.graph.config import GraphConfig

_MASKED_WEIGHT = np.float32(1e-20)  # too small for any similarity to offset; 0 has no logarithm


class SampleWeighting(NamedTuple):
    """What follows from the embeddings of a person's S samples alone, without the negatives."""

    weights: Floats  # (S,) in the template
    mask: Floats  # (S,) 1, or `_MASKED_WEIGHT` for a defective sample
    is_batch_sample: Bools | bool
    means: Floats  # (1, D) the template's, then if they are needed (S, D) without each sample

    @classmethod
    def compute(
        cls,
        embeddings: Floats,
        space: EmbeddingSpace,
        config: GraphConfig,
        is_batch_sample: Bools | bool = False,
        is_defective: Bools | bool = False,
    ) -> Self:
        """Weight the (S, D) `embeddings` of one person.

        A sample marked in the (S,) `is_batch_sample` has an edge only if other samples support it.
        One marked in `is_defective`, which only an early release stored, has no edge and no weight
        in the template.
        """
        samples = create_unlinked_nodes(embeddings, np.zeros(len(embeddings)))
        is_masked = is_defective & config.mask_defective_samples
        mask = np.where(is_masked, _MASKED_WEIGHT, np.ones(len(samples), np.float32))
        weights = space.compute_sample_weights(samples) * mask
        weights /= weights.sum()
        if config.use_search or np.any(is_batch_sample):
            return cls(
                weights, mask, is_batch_sample, _compute_leave_one_out_means(embeddings, weights)
            )
        return cls(weights, mask, is_batch_sample, (weights @ embeddings)[None])


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class PersonNodes:
    """One person's nodes in the graph, for S samples, and the weighting of their edges."""

    labeled: Nodes  # the S samples, then their template
    sample_weights: Floats  # (S,) each sample's weight in the template
    edge_mask: Floats  # (S + 1,) a factor for each labeled node's edge: 1 or `_MASKED_WEIGHT`
    rejected: Nodes  # labeled "unknown"
    support: Nodes  # unlabeled: the validation impostors who are most similar to this person
    space: EmbeddingSpace
    config: GraphConfig
    template_weight: float  # the template's fraction of the edge weight; the samples have the rest
    relaxable_margin: float  # log-odds; see `recognition.fusion.relaxation`
    penalty: float = 0.0  # subtracted from the logarithm of every edge to the person
    edge_factors: Floats = field(init=False)  # (S + 1,) what multiplies each likelihood ratio

    def __post_init__(self) -> None:
        sample_fractions = (1 - self.template_weight) * self.sample_weights
        fractions = np.concatenate([sample_fractions, [self.template_weight]])
        object.__setattr__(self, "edge_factors", fractions * self.edge_mask * np.exp(-self.penalty))

    @classmethod
    def build(
        cls, samples: Nodes, rejected: Nodes, space: EmbeddingSpace, config: GraphConfig
    ) -> Self:
        """Build a person's nodes from confirmed `samples` and the faces `rejected` for them."""
        weighting = SampleWeighting.compute(samples.vectors, space, config)
        templates = space.create_templates(weighting.means)
        return cls.from_weighting(weighting, samples, templates, rejected, space, config)

    @classmethod
    def from_weighting(
        cls,
        weighting: SampleWeighting,
        samples: Nodes,
        templates: Nodes,
        rejected: Nodes,
        space: EmbeddingSpace,
        config: GraphConfig,
    ) -> Self:
        """Build the nodes of a person, given the `templates` of `weighting.means`."""
        template = templates[:1]
        impostors = space.validation_impostors
        impostor_ranking = np.zeros(0, int)
        if config.use_search or config.use_support_nodes:
            impostor_ranking = np.argsort(-template.compute_similarity(impostors)[0])
        support_count = config.support_node_count if config.use_support_nodes else 0
        person = cls(
            labeled=Nodes.join([samples, template]),
            sample_weights=weighting.weights,
            edge_mask=np.concatenate([weighting.mask, weighting.mask.max(keepdims=True)]),
            rejected=rejected,
            support=impostors[impostor_ranking[:support_count]],
            space=space,
            config=config,
            template_weight=config.template_weight,
            relaxable_margin=0.0 if rejected else _compute_photo_margin(samples, template, space),
        )
        if len(templates) == 1:
            return person
        genuine_llrs = person._compute_leave_one_out_llrs(templates[1:])
        is_unsupported = weighting.is_batch_sample & (genuine_llrs.max(axis=1) < 0)
        if config.mask_unsupported_samples and is_unsupported.any():
            edge_mask = np.where(np.append(is_unsupported, False), _MASKED_WEIGHT, person.edge_mask)
            person = replace(person, edge_mask=edge_mask)
        if not config.use_search or len(samples) < 2:
            return person
        nearest_impostors = impostors[impostor_ranking[: config.search_impostor_count]]
        return person._search_weighting(genuine_llrs, nearest_impostors)

    @property
    def samples(self) -> Nodes:
        return self.labeled[:-1]

    @property
    def template(self) -> Nodes:
        return self.labeled[-1:]

    def compute_edges(self, faces: Nodes) -> Floats:
        """Return the (F, S + 1) weights from `faces`. Near-duplicate samples add no weight."""
        return self._compute_weights(self.space.compute_llrs(faces, self.labeled))

    def compute_rejection_edges(self, faces: Nodes, to_person: Floats, rejected: Nodes) -> Floats:
        """Return the (F,) weight from each of `faces` to its nearest node in `rejected`.

        It is capped at `max_rejection_ratio` times the (F,) weight `to_person`.
        """
        max_llrs = self.space.compute_llrs(faces, rejected).max(axis=1, initial=-np.inf)
        max_weights = self.config.max_rejection_ratio * to_person
        return np.minimum(convert_llrs_to_weights(max_llrs), max_weights)

    def _compute_weights(self, llrs: Floats) -> Floats:
        return convert_llrs_to_weights(llrs) * self.edge_factors

    def _search_weighting(self, genuine_llrs: Floats, impostors: Nodes) -> Self:
        """Return the weighting of least loss on the left-out samples and on `impostors`."""
        config = self.config
        impostor_llrs = self.space.compute_llrs(impostors, self.labeled)

        def compute_acceptance(candidate: PersonNodes, llrs: Floats, faces: Nodes) -> Floats:
            odds = candidate._compute_weights(llrs).sum(axis=1) / faces.to_unknown
            return odds / (odds + np.exp(ACCEPT_LLR))

        def compute_loss(candidate: PersonNodes) -> float:
            miss_rate = np.mean(1 - compute_acceptance(candidate, genuine_llrs, self.samples))
            false_accepts = compute_acceptance(candidate, impostor_llrs, impostors).sum()
            change = candidate.penalty + (candidate.template_weight != self.template_weight)
            cost = miss_rate + config.false_accept_cost * false_accepts
            return float(cost + config.change_cost * change)

        template_weights = (self.template_weight, *config.search_template_weights)
        penalties = (0.0, *config.search_penalties)
        candidates = (
            replace(self, template_weight=template_weight, penalty=penalty)
            for template_weight, penalty in product(template_weights, penalties)
        )
        return min(candidates, key=compute_loss)

    def _compute_leave_one_out_llrs(self, leave_one_out_templates: Nodes) -> Floats:
        """Return the (S, S + 1) LLRs of each sample to the other samples and to their template."""
        llrs = self.space.compute_llrs(self.samples, self.labeled)
        np.fill_diagonal(llrs, -np.inf)
        llrs[:, -1] = np.diag(self.space.compute_llrs(self.samples, leave_one_out_templates))
        return llrs


def _compute_photo_margin(samples: Nodes, template: Nodes, space: EmbeddingSpace) -> float:
    """Return the margin of `template` in log-odds if `samples` are a few separate photos, or 0."""
    is_album = len(samples) > FULL_MARGIN_SAMPLE_COUNT  # its margin has faded already
    if is_album or np.triu(space.find_near_duplicates(samples, samples), 1).any():
        return 0.0
    fraction = compute_margin_fraction(template.sample_correlation).item()
    return space.calibration.slope * space.calibration.margin * fraction


def _compute_leave_one_out_means(vectors: Floats, weights: Floats) -> Floats:
    """Return (1 + N, D): the weighted mean of all N `vectors`, then the mean without each."""
    mean = weights @ vectors
    weight_column = weights[:, None]
    partial_means = (mean - weight_column * vectors) / (1 - weight_column + _MASKED_WEIGHT)
    return np.vstack([mean, partial_means])
