"""The naming rule: from a posterior to a name, or to the reasons why there is none.

Live use, What if, replay, tuning, evaluation and the panels all apply `NamingRule`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce

import numpy as np

from recognition.arrays import Bools, Floats, Ints
from recognition.fusion.evidence import Evidence
from recognition.fusion.parameters import FaceTableKind, Parameters

INELIGIBLE_CONFIDENCE = -1.0  # a confidence below every threshold
# The search for a required face score: three passes narrow this range to 0.0002 log-odds.
_SEARCH_LIMIT = 150.0
_SEARCH_POINT_COUNT = 128
_SEARCH_PASS_COUNT = 3


class WithheldReason(StrEnum):
    """A condition that keeps the best candidate from being named, the most basic first.

    The values are in the JSON and in recordings.
    """

    NO_CANDIDATE = "no candidate"
    UNCLEAR = "unclear"  # the face or the speech has a quality issue
    NAME_TAKEN = "name taken"  # by another face of the same frame
    WARM_UP = "warm-up"
    VOICE_DISPUTED = "voice disputed"  # the voice score is positive and the face score negative
    THRESHOLD = "threshold"
    LEAD = "lead"  # over the next state of the posterior
    FACE_FLOOR = "face floor"


@dataclass(frozen=True, slots=True, eq=False)
class RuleOutcome:
    """The rule's result for posteriors of shape (..., P + 1). Each array has the shape (...)."""

    best_index: Ints  # among the P people
    quality: Floats  # of the estimation: the paper's (p₁ − p₂) · K, for K − 1 enrolled people
    measure: Floats  # of the criterion, which the threshold is compared with
    failures: Mapping[WithheldReason, Bools]

    @property
    def is_named(self) -> Bools:
        """Whether every condition holds."""
        return ~reduce(np.logical_or, self.failures.values())

    @property
    def confidence(self) -> Floats:
        """`measure`, or `INELIGIBLE_CONFIDENCE` where no threshold would give a name."""
        others = (
            has_failed
            for reason, has_failed in self.failures.items()
            if reason != WithheldReason.THRESHOLD
        )
        return np.where(reduce(np.logical_or, others), INELIGIBLE_CONFIDENCE, self.measure)


@dataclass(frozen=True, slots=True, eq=False)
class NamingRule:
    """The conditions for a name in one gallery. Each count may be an array, one per posterior."""

    parameters: Parameters
    person_count: int | Ints
    encounter_count: int | Ints

    def apply(self, posterior: Floats, contributions: Mapping[str, Floats]) -> RuleOutcome:
        """Test the most probable person of each (..., P + 1) `posterior`, whose first is unknown.

        `contributions` hold the (..., P) log-odds of "prior" and of each measured cue.
        """
        parameters = self.parameters
        best_index = posterior[..., 1:].argmax(axis=-1)
        best_probability = posterior[..., 1:].max(axis=-1)
        ranked = np.partition(posterior, -2, axis=-1)
        quality = (ranked[..., -1] - ranked[..., -2]) * (self.person_count + 1)
        lead = quality * np.sign(best_probability - posterior[..., 0])
        measure = parameters.criterion.measure(best_probability, lead)

        is_best = np.arange(posterior.shape[-1] - 1) == best_index[..., None]
        biometric = contributions.get("face", 0) + contributions.get("voice", 0)
        is_under_floor = contributions["prior"] + biometric < parameters.face_floor
        is_under_floor |= biometric < parameters.min_face_score
        experience = np.maximum(self.person_count + 1, self.encounter_count)
        failures = {
            WithheldReason.WARM_UP: experience < parameters.warm_up,
            WithheldReason.VOICE_DISPUTED: (self.find_disputed(contributions) & is_best).any(-1),
            WithheldReason.THRESHOLD: ~(measure >= parameters.threshold),
            WithheldReason.LEAD: ~(lead > parameters.lead_floor),
            WithheldReason.FACE_FLOOR: (is_under_floor & is_best).any(-1),
        }
        return RuleOutcome(best_index, quality, measure, failures)

    def find_disputed(self, contributions: Mapping[str, Floats]) -> Bools:
        """Return, for each person, whether the voice is evidence for them and the face against.

        Their sum assumes that face and voice are one person's. But audio given with a photo, or
        recorded while lips move, may be anyone's, so a voice only supports a face that matches.
        """
        if not (self.parameters.voice_needs_face and {"face", "voice"} <= contributions.keys()):
            return np.zeros(contributions["prior"].shape, bool)
        return (contributions["voice"] > 0) & (contributions["face"] < 0)

    def decide(
        self,
        evidence: Evidence,
        people: tuple[str, ...],
        posterior: Floats,
        contributions: Mapping[str, Floats],
        taken: Collection[str] = (),
    ) -> InferenceResult:
        """Return the result for one face or voice, whose arrays are ordered as the ids `people`.

        `taken` are the ids that are assigned to other faces of the frame.
        """
        if not people:
            withheld = (WithheldReason.NO_CANDIDATE,)
            return InferenceResult(evidence, people, posterior, contributions, self, withheld)
        outcome = self.apply(posterior, contributions)
        best = people[int(outcome.best_index)]
        failures = {
            WithheldReason.UNCLEAR: bool(evidence.quality_issue),
            WithheldReason.NAME_TAKEN: best in taken,
            **outcome.failures,
        }
        reasons = tuple(reason for reason, has_failed in failures.items() if has_failed)
        is_eligible = set(reasons) <= {WithheldReason.THRESHOLD}
        return InferenceResult(
            evidence=evidence,
            people=people,
            posterior=posterior,
            contributions=contributions,
            rule=self,
            withheld=reasons,
            quality=float(outcome.quality),
            measure=float(outcome.measure),
            confidence=float(outcome.measure) if is_eligible else INELIGIBLE_CONFIDENCE,
            person=None if reasons else best,
        )


@dataclass(frozen=True, slots=True, eq=False)
class InferenceResult:
    """The network's result for one face, over unknown and the P people on its shortlist."""

    evidence: Evidence  # not yet limited by other faces' names, so it can be decided again
    people: tuple[str, ...]  # ids
    posterior: Floats  # (P + 1,), unknown first
    contributions: Mapping[str, Floats]  # the prior's and each cue's (P,) log-odds against unknown
    rule: NamingRule
    withheld: tuple[WithheldReason, ...]  # every condition that failed; empty if `person` is named
    quality: float = 0.0  # this and the next two are as in `RuleOutcome`
    measure: float = 0.0
    confidence: float = INELIGIBLE_CONFIDENCE
    person: str | None = None  # the id of the named person

    @property
    def best(self) -> str | None:
        """The most probable person's id, whether or not they are named."""
        return self.people[self.posterior[1:].argmax()] if self.people else None

    @property
    def log_odds(self) -> Floats:
        """(P,) against unknown. Unlike the posterior, they never round to a tie."""
        return np.sum(list(self.contributions.values()), axis=0)

    def find_required_face_score(self) -> float | None:
        """Return the face score from which `rule` names the best candidate, all else unchanged.

        The result is None if no one score decides: with a muted face, or a published preset.
        """
        parameters = self.rule.parameters
        weight = parameters.weights["face"]
        is_linear = parameters.face_table is FaceTableKind.DIRECT
        if not (self.people and weight and is_linear and "face" in self.contributions):
            return None
        index = self.log_odds.argmax()
        face = np.tile(self.contributions["face"], (_SEARCH_POINT_COUNT, 1))
        contributions = {**self.contributions, "face": face}
        other_log_odds = self.log_odds - self.contributions["face"]
        low = -_SEARCH_LIMIT
        high = _SEARCH_LIMIT
        for _ in range(_SEARCH_PASS_COUNT):
            face[:, index] = np.linspace(low, high, _SEARCH_POINT_COUNT)
            outcome = self.rule.apply(compute_posterior(other_log_odds + face), contributions)
            is_named = outcome.is_named & (outcome.best_index == index)
            if not is_named.any():
                return None
            first_named = int(is_named.argmax())
            low = face[max(first_named - 1, 0), index]
            high = face[first_named, index]
        return float(high / weight)


def compute_posterior(log_odds: Floats) -> Floats:
    """Return the (N, P + 1) posterior, unknown first, for (N, P) `log_odds` against unknown."""
    with_unknown = np.column_stack([np.zeros(len(log_odds)), log_odds])
    odds = np.exp(with_unknown - with_unknown.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
