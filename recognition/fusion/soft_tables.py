"""The soft cues' conditional probability tables, learned from details and encounters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, islice, pairwise

import numpy as np

from recognition.arrays import Floats
from recognition.cues.kinds import SoftCue
from recognition.fusion.evidence import (
    compute_evidence_vectors,
    create_uniform_row,
    evaluate_likelihood,
    normalize_sum,
)
from recognition.fusion.parameters import Parameters, UpdateRule
from recognition.people import NO_CUES, Cues, Person

# The row of unknown is pooled from the first people enrolled. More would only slow down loading.
_MAX_POPULATION_SIZE = 128


def add_product(row: Floats, evidence: Floats, encounter_count: int) -> Floats:
    """Apply the paper's online update to a `row` that has learned `encounter_count` encounters.

    It adds `row` × `evidence`, so a state with zero probability is never learned.
    """
    return ((encounter_count + 1) * row + normalize_sum(row * evidence)) / (encounter_count + 2)


class SoftCueTables:
    """P(state | identity) for each soft cue, with ages as of one year.

    With `Parameters.pool_unknown`, the row of unknown is the mean of a uniform row and the enrolled
    people's. A value that everyone shares, such as the hour at one desk, is then no evidence, and
    one cue's likelihood ratio is at most the number of states of identity: it can cancel the
    prior, and no more. Each person's row includes a fraction of the row of unknown, which is the
    lower bound of that ratio. It rises for someone whose values have often been new.
    """

    def __init__(
        self,
        people: Mapping[str, Person],
        parameters: Parameters,
        year: int,
        previous: SoftCueTables | None = None,
    ) -> None:
        """`people` are by id, in enrollment order. Unchanged rows of `previous` are reused."""
        self._people = people
        self._parameters = parameters
        self._year = year
        self._layout = _RowLayout(parameters.soft_cues)
        self._rows: dict[str, _PersonRows] = {}
        if previous:
            # Copied, because another thread may be adding rows to `previous`.
            self._rows = {
                person_id: rows
                for person_id, rows in previous._rows.copy().items()
                if previous._people[person_id] is people.get(person_id)
            }
        self._max_population_size = _MAX_POPULATION_SIZE if parameters.pool_unknown else 0
        self._population: set[str] = set()
        self._unknown_counts = np.concatenate(list(map(create_uniform_row, parameters.soft_cues)))
        for person_id in islice(people, self._max_population_size):
            self._pool_rows(person_id)

    def get_cpts(self, shortlist: Sequence[str]) -> dict[str, Floats]:
        """Return a (P + 1, S) table by cue name, for unknown and the P ids in `shortlist`."""
        person_rows = [self._get_rows(person_id) for person_id in shortlist]
        layout = self._layout
        totals = np.add.reduceat(self._unknown_counts, layout.starts)
        unknown = self._unknown_counts / totals.repeat(layout.sizes)
        fractions = np.array(
            [np.ones(len(totals)), *(rows.unknown_fractions for rows in person_rows)]
        )
        table = fractions.repeat(layout.sizes, axis=1)
        table *= unknown
        table += np.array([np.zeros(len(unknown)), *(rows.own_parts for rows in person_rows)])
        return {
            cue.name: table[:, states]
            for cue, states in zip(layout.cues, layout.slices, strict=True)
        }

    def learn(self, person_id: str, cues: Cues) -> None:
        """Add the `cues` of the encounter that has just been appended to the person in `people`."""
        if self._parameters.online and (rows := self._rows.get(person_id)):
            if person_id in self._population:
                self._unknown_counts -= rows.distributions
                self._population.remove(person_id)
            rows.learn(cues)
        is_full = len(self._population) == self._max_population_size
        if not (is_full or person_id in self._population):
            self._pool_rows(person_id)

    def _pool_rows(self, person_id: str) -> None:
        self._population.add(person_id)
        self._unknown_counts += self._get_rows(person_id).distributions

    def _get_rows(self, person_id: str) -> _PersonRows:
        if person_id not in self._rows:
            person = self._people[person_id]
            self._rows[person_id] = _PersonRows(person, self._parameters, self._year, self._layout)
        return self._rows[person_id]


class _RowLayout:
    """The states of C cues concatenated into one row, so that one operation covers all cues."""

    def __init__(self, cues: Sequence[SoftCue]) -> None:
        self.cues = cues
        self.sizes = np.array([len(cue.state_values) for cue in cues])
        bounds = list(accumulate(self.sizes.tolist(), initial=0))
        self.starts = np.array(bounds[:-1])
        self.slices = [slice(start, end) for start, end in pairwise(bounds)]
        self.state_count = bounds[-1]


class _PersonRows:
    """What one person declared and showed of each soft cue. The arrays follow a `_RowLayout`."""

    def __init__(
        self, person: Person, parameters: Parameters, year: int, layout: _RowLayout
    ) -> None:
        self.distributions = np.zeros(layout.state_count)  # zero for a cue without observations
        self.unknown_fractions = np.ones(len(layout.cues))  # of the person's row in each table
        self.own_parts = np.zeros(layout.state_count)  # the rest of those rows
        self._counts: dict[int, Floats] = {}  # by the cue's index; absent without observations
        self._outlier_counts = Counter[int]()  # of values that a uniform row predicted better
        self._parameters = parameters
        self._year = year
        self._layout = layout
        self._encounter_count = 0
        for index, cue in enumerate(layout.cues):
            if (counts := self._compute_declared_counts(cue, person)) is not None:
                self._set_counts(index, counts)
        for encounter in person.encounters:
            self.learn(encounter.cues)

    def learn(self, cues: Cues) -> None:
        parameters = self._parameters
        if not parameters.online:
            return
        vectors = compute_evidence_vectors(cues, parameters)
        for index, cue in enumerate(self._layout.cues):
            if (vector := vectors.get(cue.name)) is None:
                continue
            if drift := cue.compute_drift(cues, self._year):
                states = np.arange(len(vector))
                vector = np.interp(states - drift, states, vector)
            counts = self._counts.get(index)
            if parameters.update is UpdateRule.PRODUCT:
                row = create_uniform_row(cue) if counts is None else counts
                self._set_counts(index, add_product(row, vector, self._encounter_count))
            elif counts is None:
                self._set_counts(index, normalize_sum(vector))
            else:  # the evidence itself, so that a new state, such as a weekday, can be learned
                evidence = normalize_sum(vector)
                if self.distributions[self._layout.slices[index]] @ evidence < 1 / len(evidence):
                    self._outlier_counts[index] += 1
                self._set_counts(index, counts + evidence)
        self._encounter_count += 1

    def _set_counts(self, index: int, counts: Floats) -> None:
        cue = self._layout.cues[index]
        total = float(counts.sum())
        fraction = 0.0
        if self._parameters.pool_unknown:
            outlier_count = cue.unknown_count + self._outlier_counts[index]
            fraction = max(outlier_count / (cue.unknown_count + total), cue.outlier_fraction)
        states = self._layout.slices[index]
        self._counts[index] = counts
        self.distributions[states] = counts / total
        self.own_parts[states] = counts * ((1 - fraction) / total)
        self.unknown_fractions[index] = fraction

    def _compute_declared_counts(self, cue: SoftCue, person: Person) -> Floats | None:
        parameters = self._parameters
        weight = parameters.weights[cue.name]
        first_cues = person.encounters[0].cues if person.encounters else NO_CUES
        declared = cue.list_declared(person.details, first_cues, self._year)
        if not (weight and declared):
            return None
        rows = [evaluate_likelihood(cue, likelihood, weight) for likelihood in declared]
        count = parameters.declared_count or cue.declared_count
        return count * normalize_sum(np.sum(rows, axis=0))
