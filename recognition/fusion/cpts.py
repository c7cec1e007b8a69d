"""The network's conditional probability tables (CPTs).

They are derived from people's details and encounters and never stored, so they cannot become stale.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from recognition.arrays import Floats
from recognition.fusion.evidence import (
    MIN_LIKELIHOOD,
    Evidence,
    compute_evidence_vectors,
    normalize_sum,
)
from recognition.fusion.parameters import FaceTableKind, Parameters
from recognition.fusion.soft_tables import SoftCueTables, add_product
from recognition.people import Details, Encounter, Person

_MAX_LLR = 150.0  # keeps a product of two likelihoods inside double precision
_UNKNOWN_SIMILARITY = 0.4  # the paper's face threshold, which it assigns to unknown
_SELF_MATCH_PROBABILITY = 0.9  # the paper's probability that a new person's best match is correct
_LOG_ODDS_SCALE = 4.0  # spreads our scores from 0 to 1, so that high ones do not all saturate
_SHORTLIST_CACHE_SIZE = 8  # about as many faces as are in view at once


class DirectTable:
    """The identity matrix as a CPT, for calibrated likelihood ratios, which need no learning."""

    def __init__(self, people: Sequence[Person], parameters: Parameters) -> None:
        """Ignore the arguments, which are those of `GrowingTable`."""

    @staticmethod
    def compute_evidence(llrs: Floats, weight: float) -> Floats:
        """Return the node's (P + 1,) evidence, unknown first, for a shortlist's (P,) `llrs`."""
        return np.exp(np.concatenate([[0], llrs * weight]).clip(-_MAX_LLR, _MAX_LLR))

    @staticmethod
    def get_rows(shortlist: Sequence[str]) -> Floats:
        """Return the (P + 1, P + 1) CPT for unknown and the P ids in `shortlist`."""
        return np.eye(len(shortlist) + 1)

    def learn(self, person_id: str, face_scores: Mapping[str, float]) -> None:
        """Do nothing, since this table is constant."""


class GrowingTable:
    """The paper's CPT of the best-matching face, which grows with each enrollment."""

    def __init__(self, people: Sequence[Person], parameters: Parameters) -> None:
        """Learn from the encounters of `people`, who are in the order of their enrollment."""
        self._weight = parameters.weights["face"]
        self._online = parameters.online
        self._states = {person.id: state for state, person in enumerate(people, 1)}
        self._state_count = 1
        self._encounter_counts = np.zeros(len(people) + 1, int)
        # Growth rescales every row. Keeping each row's total makes that linear, not quadratic.
        self._mass = np.zeros((len(people) + 1, len(people) + 1))
        self._row_totals = np.ones(len(people) + 1)
        history = [(person.id, encounter) for person in people for encounter in person.encounters]
        for person_id, encounter in sorted(history, key=lambda entry: entry[1].order):
            self.learn(person_id, encounter.face_scores)
        self._extend(len(people))

    @staticmethod
    def compute_evidence(llrs: Floats, weight: float) -> Floats:
        """Return the (P + 2,) evidence: unknown, the shortlist, and one state for everyone else."""
        evidence = compute_face_evidence(to_paper_similarity(llrs), weight)
        return np.concatenate([evidence, [MIN_LIKELIHOOD**weight]])

    def get_rows(self, shortlist: Sequence[str]) -> Floats:
        """Return the (P + 1, P + 2) CPT, whose columns are the states of `compute_evidence`."""
        states = [0, *(self._states[person_id] for person_id in shortlist)]
        rows = self._mass[np.ix_(states, states)] / self._row_totals[states, None]
        return np.column_stack([rows, np.maximum(1 - rows.sum(axis=1), 0)])

    def learn(self, person_id: str, face_scores: Mapping[str, float]) -> None:
        """Learn from a confirmed encounter's `face_scores`, adding a state for a new person."""
        state = self._states.setdefault(person_id, len(self._states) + 1)
        similarities = np.zeros(max(self._state_count - 1, state))
        for other_id, score in face_scores.items():
            if self._states.get(other_id, np.inf) <= len(similarities):
                similarities[self._states[other_id] - 1] = to_paper_similarity(np.array(score))
        if state >= self._state_count > 1 and self._online:
            # A new person was unknown until now, so the row of unknown learns too.
            self._update_row(0, similarities[: self._state_count - 1])
        self._extend(state)
        self._update_row(state, similarities)

    def _extend(self, person_count: int) -> None:
        if person_count >= len(self._row_totals):  # the capacity doubles, to amortize the copying
            self._mass = np.pad(self._mass, (0, person_count))
            self._row_totals = np.pad(self._row_totals, (0, person_count))
            self._encounter_counts = np.pad(self._encounter_counts, (0, person_count))
        for new_state in range(self._state_count, person_count + 1):
            self._state_count += 1
            mismatch = (1 - _SELF_MATCH_PROBABILITY) / new_state  # probability of each other state
            existing = slice(new_state)
            column = self._row_totals[existing] * mismatch / (self._encounter_counts[existing] + 1)
            self._mass[existing, new_state] = column
            self._row_totals[existing] += column
            for state in (new_state,) if self._online and new_state > 1 else (new_state, 0):
                is_diagonal = np.arange(self._state_count) == state
                row = np.where(is_diagonal, _SELF_MATCH_PROBABILITY, mismatch)
                self._set_row(state, normalize_sum(row**self._weight))

    def _update_row(self, state: int, similarities: Floats) -> None:
        if self._online and self._weight:
            row = self._mass[state, : self._state_count] / self._row_totals[state]
            evidence = compute_face_evidence(similarities, self._weight)
            self._set_row(state, add_product(row, evidence, self._encounter_counts[state]))
        self._encounter_counts[state] += 1

    def _set_row(self, state: int, row: Floats) -> None:
        self._mass[state, : self._state_count] = row
        self._row_totals[state] = 1.0


_FACE_TABLES: dict[FaceTableKind, type[DirectTable | GrowingTable]] = {
    FaceTableKind.DIRECT: DirectTable,
    FaceTableKind.GROWING: GrowingTable,
}


def compute_face_evidence(similarities: Floats, weight: float) -> Floats:
    """Return the paper's (P + 1,) evidence, unknown first, for (P,) `similarities` in [0, 1]."""
    with_unknown = np.concatenate([[_UNKNOWN_SIMILARITY], similarities])
    return normalize_sum(np.maximum(with_unknown, MIN_LIKELIHOOD) ** weight)


def to_paper_similarity(llrs: Floats) -> Floats:
    """Map face scores to the paper's scale from 0 to 1. Even odds map to its threshold."""
    odds_against = np.exp(-llrs / _LOG_ODDS_SCALE)
    return _UNKNOWN_SIMILARITY / (_UNKNOWN_SIMILARITY + (1 - _UNKNOWN_SIMILARITY) * odds_against)


def compute_log_prior(person_count: int, parameters: Parameters) -> float:
    """Return one person's prior log-odds against unknown, with `person_count` people enrolled."""
    return math.log((person_count + 1) ** -parameters.prior_exponent)


class ProbabilityTables:
    """The CPTs of one gallery. Rows are ordered as unknown, then a shortlist of P person ids."""

    def __init__(
        self,
        people: Sequence[Person],
        parameters: Parameters,
        previous: ProbabilityTables | None = None,
    ) -> None:
        """`people` are in enrollment order. Unchanged rows of `previous` are reused."""
        self.parameters = parameters
        self.people = {person.id: person for person in people}
        self.encounter_count = sum(len(person.encounters) for person in people)
        self._soft_tables: dict[int, SoftCueTables] = {}  # by year
        if previous and previous.parameters == parameters:
            self._soft_tables = {
                year: SoftCueTables(self.people, parameters, year, soft_tables)
                for year, soft_tables in previous._soft_tables.copy().items()
            }
        self.get_cpts = lru_cache(_SHORTLIST_CACHE_SIZE)(self._build_cpts)

    def compute_vectors(self, evidence: Evidence) -> dict[str, Floats]:
        """Return an evidence vector, by name, for each cue that is measured and not muted."""
        vectors = {}
        shortlist = evidence.shortlist
        for cue_name, scores, compute_evidence in (
            ("face", evidence.face_scores, self._face_table.compute_evidence),
            ("voice", evidence.voice_scores, DirectTable.compute_evidence),
        ):
            if scores and (weight := self.parameters.weights[cue_name]):
                llrs = np.array([scores.get(person_id, 0.0) for person_id in shortlist])
                vectors[cue_name] = compute_evidence(llrs, weight)
        return vectors | compute_evidence_vectors(evidence.cues, self.parameters)

    def compute_contributions(
        self, cpts: Mapping[str, Floats], vectors: Mapping[str, Floats]
    ) -> dict[str, Floats]:
        """Return the (P,) log-odds against unknown of "prior" and of each cue in `vectors`."""
        log_prior = compute_log_prior(len(self.people), self.parameters)
        log_odds = {"prior": np.full(len(cpts["face"]) - 1, log_prior)}
        for cue_name, vector in vectors.items():
            log_likelihood = np.log(cpts[cue_name] @ vector)
            log_odds[cue_name] = log_likelihood[1:] - log_likelihood[0]
        return log_odds

    def learn(self, person_id: str, details: Details, encounter: Encounter) -> None:
        """Add one `encounter` incrementally, enrolling `person_id` with `details` if it is new.

        This is for a replay, which owns its tables. A gallery's tables are never modified.
        """
        self._face_table.learn(person_id, encounter.face_scores)
        if self.parameters.online or person_id not in self.people:  # or else no row changes
            self.get_cpts.cache_clear()
        person = self.people.get(person_id) or Person(person_id, person_id, details)
        self.people[person_id] = replace(person, encounters=(*person.encounters, encounter))
        self.encounter_count += 1
        for soft_tables in self._soft_tables.values():
            soft_tables.learn(person_id, encounter.cues)

    @cached_property
    def _face_table(self) -> DirectTable | GrowingTable:
        table_class = _FACE_TABLES[self.parameters.face_table]
        return table_class(list(self.people.values()), self.parameters)

    def _build_cpts(self, shortlist: tuple[str, ...], year: int) -> Mapping[str, Floats]:
        """Return P(state | identity) by cue name for `shortlist`, with ages as of `year`."""
        if year not in self._soft_tables:
            self._soft_tables[year] = SoftCueTables(self.people, self.parameters, year)
        return {
            "face": self._face_table.get_rows(shortlist),
            "voice": DirectTable.get_rows(shortlist),
            **self._soft_tables[year].get_cpts(shortlist),
        }
