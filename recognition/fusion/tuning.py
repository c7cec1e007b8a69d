"""Replaying encounters from an empty gallery, and searching for the weights of minimum loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

import numpy as np

from recognition.arrays import Bools, Floats
from recognition.errors import InputError
from recognition.fusion.cpts import ProbabilityTables
from recognition.fusion.decision import (
    INELIGIBLE_CONFIDENCE,
    NamingRule,
    compute_posterior,
)
from recognition.fusion.evidence import Evidence, get_reference_year
from recognition.fusion.parameters import FaceTableKind, Parameters
from recognition.people import Cues, Details, Encounter, Person
from recognition.progress import Progress, track_progress

PAPER_MISS_COST = 0.9  # the α of its loss: a miss costs nine times a false accept
_SAFE_MISS_COST = 0.1  # in real use a false accept is the worse error, so the paper's costs swap
_MIN_SAFE_POSTERIOR = 0.5  # a face that is more probably someone else is never named
_SOFT_CUE_WEIGHTS = (0.0, 0.2, 0.5, 1.0)  # the paper's range; each costs one replay
_PASS_COUNT = 3  # over the cues, since each cue's best weight depends on the others
_LOSS_TOLERANCE = 1e-9  # a smaller improvement is rounding
# With fewer encounters or people, a single decision would determine the weights.
_MIN_ENCOUNTER_COUNT = 20
_MIN_PERSON_COUNT = 3


@dataclass(frozen=True, slots=True)
class LabeledEncounter:
    """One observed face with its true identity."""

    person: str  # id
    is_first: bool  # the person is not enrolled yet, so the correct answer is unknown
    details: Details
    cues: Cues
    face_scores: Mapping[str, float]  # for the shortlist; empty if there was no clear face
    stored_scores: Mapping[str, float] | None  # None if the encounter was not stored


@dataclass(frozen=True, slots=True, eq=False)
class TuningResults:
    """One method's decisions at N encounters. Each array has the shape (N,)."""

    is_first: Bools
    is_correct: Bools  # whether the best candidate is the true person
    is_named: Bools
    confidence: Floats  # what the threshold was compared with

    def __getitem__(self, rows: Bools | slice) -> TuningResults:
        return TuningResults(
            self.is_first[rows], self.is_correct[rows], self.is_named[rows], self.confidence[rows]
        )

    @property
    def dir(self) -> float:
        """The detection and identification rate: the fraction of enrolled faces named correctly."""
        is_enrolled = ~self.is_first
        hit_count = (self.is_correct & self.is_named)[is_enrolled].sum()
        return float(hit_count / max(int(is_enrolled.sum()), 1))

    @property
    def far(self) -> float:
        """The false accept rate: the fraction of first encounters that are given any name."""
        return float(self.is_named[self.is_first].sum() / max(int(self.is_first.sum()), 1))

    def compute_loss(self, miss_cost: float = PAPER_MISS_COST) -> float:
        """Return the mean of 1 − DIR and FAR, with the weight `miss_cost` for the former."""
        return miss_cost * (1 - self.dir) + (1 - miss_cost) * self.far


def list_labeled_encounters(people: Sequence[Person]) -> list[LabeledEncounter]:
    """Return the confirmed encounters of `people` in chronological order."""
    history = [
        (person, index, encounter)
        for person in people
        for index, encounter in enumerate(person.encounters)
    ]
    return [
        LabeledEncounter(
            person=person.id,
            is_first=index == 0,
            details=person.details,
            cues=encounter.cues,
            face_scores=encounter.face_scores,
            stored_scores=encounter.face_scores,
        )
        for person, index, encounter in sorted(history, key=lambda entry: entry[2].order)
    ]


def evaluate_parameters(
    encounters: Sequence[LabeledEncounter], parameters: Parameters
) -> TuningResults:
    """Replay `encounters` with `parameters`. Each is decided before the network learns from it."""
    return ReplayedEncounters(encounters, parameters).decide(parameters)[0]


def _create_evidence(encounter: LabeledEncounter, tables: ProbabilityTables) -> Evidence:
    """Return the evidence of `encounter`, limited to the people who are enrolled in `tables`."""
    scores = {
        person_id: score
        for person_id, score in encounter.face_scores.items()
        if person_id in tables.people
    }
    return Evidence(scores, encounter.cues)


def _learn_encounter(encounter: LabeledEncounter, tables: ProbabilityTables) -> None:
    """Update `tables` with what the gallery stored of `encounter`, if anything."""
    if (scores := encounter.stored_scores) is not None:
        stored = Encounter(encounter.cues, scores, datetime.now(), tables.encounter_count)
        tables.learn(encounter.person, encounter.details, stored)


class ReplayedEncounters:
    """The log-odds of each cue at N encounters, from one pass through the network's tables.

    Learning is supervised, so a cue's contributions depend on its own weight alone. Posteriors are
    sums of contributions, so other thresholds and muted cues need no further pass.
    """

    def __init__(self, encounters: Sequence[LabeledEncounter], parameters: Parameters) -> None:
        column_count = max([1, *(len(encounter.face_scores) for encounter in encounters)])
        shape = (len(encounters), column_count)
        self.shortlists: list[tuple[str, ...]] = []
        # (N, P) by name, in the order of each shortlist. The prior is -inf beyond its end.
        self.contributions: dict[str, Floats] = {
            "prior": np.full(shape, -np.inf),
            **{name: np.zeros(shape) for name in parameters.weights},
        }
        self._is_first = np.array([encounter.is_first for encounter in encounters])
        self._true_indices = np.full(len(encounters), -1)
        self._person_counts = np.zeros(len(encounters), int)
        self._encounter_counts = np.zeros(len(encounters), int)
        tables = ProbabilityTables([], parameters)
        for row, encounter in enumerate(encounters):
            evidence = _create_evidence(encounter, tables)
            shortlist = evidence.shortlist
            self.shortlists.append(shortlist)
            if encounter.person in shortlist:
                self._true_indices[row] = shortlist.index(encounter.person)
            self._person_counts[row] = len(tables.people)
            self._encounter_counts[row] = tables.encounter_count
            cpts = tables.get_cpts(shortlist, get_reference_year(encounter.cues))
            vectors = tables.compute_vectors(evidence)
            for name, log_odds in tables.compute_contributions(cpts, vectors).items():
                self.contributions[name][row, : len(shortlist)] = log_odds
            _learn_encounter(encounter, tables)

    def decide(
        self, parameters: Parameters, contributions: Mapping[str, Floats] | None = None
    ) -> tuple[TuningResults, Floats]:
        """Return the decisions under the rule of `parameters`, and the (N, P + 1) posteriors.

        Its weights only mute cues. `contributions` replace those of this pass, by cue name.
        """
        merged = {**self.contributions, **(contributions or {})}
        active = {name: merged[name] for name in merged if parameters.weights.get(name, 1)}
        posterior = compute_posterior(np.sum(list(active.values()), axis=0))
        rule = NamingRule(parameters, self._person_counts, self._encounter_counts)
        outcome = rule.apply(posterior, active)
        has_candidate = np.isfinite(active["prior"][:, 0])
        results = TuningResults(
            is_first=self._is_first,
            is_correct=outcome.best_index == self._true_indices,
            is_named=outcome.is_named & has_candidate,
            confidence=np.where(has_candidate, outcome.confidence, INELIGIBLE_CONFIDENCE),
        )
        return results, posterior


class WeightSearch:
    """Coordinate descent over a grid of weights, with the best threshold for each.

    One replay per weight, with every cue at that weight, gives the posteriors of every combination.
    """

    def __init__(self, encounters: Sequence[LabeledEncounter], base: Parameters) -> None:
        """Prepare to evaluate parameters that differ from `base` only in weights and threshold."""

        def replay_at(weight: float) -> ReplayedEncounters:
            weights = dict.fromkeys(base.weights, weight)
            return ReplayedEncounters(encounters, replace(base, weights=weights))

        self._get_replay = cache(replay_at)

    def evaluate(self, parameters: Parameters) -> TuningResults:
        """Return the result of `evaluate_parameters`, from cached contributions."""
        contributions = {
            cue_name: self._get_contribution(cue_name, weight, parameters)
            for cue_name, weight in parameters.weights.items()
            if weight
        }
        return self._get_replay(1.0).decide(parameters, contributions)[0]

    def optimize(
        self,
        initial: Parameters,
        grid: Mapping[str, Sequence[float]],
        progress: Progress,
        miss_cost: float = PAPER_MISS_COST,
        min_threshold: float = 0.0,
    ) -> Parameters:
        """Return `initial` with the threshold and the weights from `grid` of minimum loss."""

        def fit_threshold(parameters: Parameters) -> tuple[float, Parameters]:
            results = self.evaluate(parameters)
            threshold = find_best_threshold(results, miss_cost, min_threshold)
            results = replace(results, is_named=results.confidence >= threshold)
            return results.compute_loss(miss_cost), replace(parameters, threshold=threshold)

        min_loss, best = fit_threshold(initial)
        for cue_name in track_progress([*grid] * _PASS_COUNT, "Tuning", progress):
            for weight in grid[cue_name]:
                weights = {**best.weights, cue_name: weight}
                loss, candidate = fit_threshold(replace(best, weights=weights))
                if loss < min_loss - _LOSS_TOLERANCE:
                    min_loss = loss
                    best = candidate
        return best

    def _get_contribution(self, cue_name: str, weight: float, parameters: Parameters) -> Floats:
        if cue_name == "face" and parameters.face_table is FaceTableKind.DIRECT:
            return weight * self._get_replay(1.0).contributions[cue_name]  # it needs no replay
        return self._get_replay(weight).contributions[cue_name]


def find_best_threshold(
    results: TuningResults, miss_cost: float = PAPER_MISS_COST, min_threshold: float = 0.0
) -> float:
    """Return the highest threshold of minimum loss, set halfway to the next lower confidence."""
    is_first = results.is_first
    confidence = results.confidence
    order = np.argsort(-confidence)
    order = order[confidence[order] >= min_threshold]
    hit_gains = miss_cost * (results.is_correct & ~is_first) / max((~is_first).sum(), 1)
    gains = hit_gains - (1 - miss_cost) * is_first / max(is_first.sum(), 1)
    boundaries = np.r_[1.0, np.minimum(confidence[order], 1), min_threshold]
    total_gains = np.r_[0, np.cumsum(gains[order])]
    total_gains[boundaries[:-1] == boundaries[1:]] = -np.inf  # no threshold separates a tie
    best_index = int(total_gains.argmax())
    return float(boundaries[best_index] + boundaries[best_index + 1]) / 2


def tune_parameters(
    encounters: Sequence[LabeledEncounter], current: Parameters, progress: Progress
) -> list[tuple[Parameters, TuningResults]]:
    """Return `current` and the tuned parameters, each with its results on `encounters`.

    The second is `current` again if tuning does not lower the loss. The face's weight and floor
    are fixed, so a small gallery cannot tune away the margin against impostors. Raises `InputError`
    if there are too few encounters or people.
    """
    person_count = len({encounter.person for encounter in encounters})
    if len(encounters) < _MIN_ENCOUNTER_COUNT or person_count < _MIN_PERSON_COUNT:
        raise InputError(
            f"Tuning needs {_MIN_ENCOUNTER_COUNT} confirmed encounters of {_MIN_PERSON_COUNT} "
            f"people; there are {len(encounters)} of {person_count}. "
            "Confirm faces in the window first."
        )
    grid = {cue.name: _SOFT_CUE_WEIGHTS for cue in current.soft_cues if current.weights[cue.name]}
    min_threshold = current.criterion.measure(_MIN_SAFE_POSTERIOR, 0.0)  # even odds give no lead
    search = WeightSearch(encounters, current)
    tuned = search.optimize(current, grid, progress, _SAFE_MISS_COST, min_threshold)
    evaluated = [(parameters, search.evaluate(parameters)) for parameters in (current, tuned)]
    return [evaluated[0], min(evaluated, key=lambda pair: pair[1].compute_loss(_SAFE_MISS_COST))]
