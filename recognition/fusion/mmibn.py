"""The Bayesian network in pyAgrum, and inference from a frame's evidence to its names."""

import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recognition.arrays import Floats
from recognition.cues.kinds import SoftCue
from recognition.errors import InputError
from recognition.fusion.cpts import ProbabilityTables, compute_log_prior
from recognition.fusion.decision import InferenceResult, NamingRule, compute_posterior
from recognition.fusion.evidence import Evidence, get_reference_year, normalize_sum
from recognition.fusion.parameters import Parameters
from recognition.fusion.relaxation import compute_relaxation
from recognition.media.files import write_file
from recognition.people import NO_CUES, Person

MIN_CLAIM_PROBABILITY = 0.5  # above it, a face keeps a name from less prominent faces
_IDENTITY_NODE = "identity"
_MAX_EXPORTED_PEOPLE = 2000  # the face table is quadratic in the number of people


def limit_scores(evidence: Evidence, people: Collection[str], max_score: float) -> Evidence:
    """Return `evidence` with the face and voice scores of the ids `people` at most `max_score`."""
    if not people:
        return evidence

    def limit(scores: Mapping[str, float]) -> dict[str, float]:
        return {
            person_id: min(score, max_score) if person_id in people else score
            for person_id, score in scores.items()
        }

    return replace(
        evidence, face_scores=limit(evidence.face_scores), voice_scores=limit(evidence.voice_scores)
    )


class Mmibn:
    """The network for one state of the gallery. Inference covers a shortlist of its people."""

    def __init__(
        self,
        people: Sequence[Person],
        parameters: Parameters,
        previous: Mmibn | None = None,
        get_relaxable_margin: Callable[[str], float] = lambda _: 0.0,
    ) -> None:
        """`people` are in enrollment order. Unchanged table rows of `previous` are reused.

        `get_relaxable_margin` takes the id of a person with face samples.
        """
        self._get_relaxable_margin = get_relaxable_margin
        previous_tables = previous.tables if previous else None
        self.tables: ProbabilityTables = ProbabilityTables(people, parameters, previous_tables)
        self._networks: dict[int, _AgrumNetwork] = {}  # by the number of identity's states
        self._cache_key: object = None
        self._cached_results: list[InferenceResult] = []

    def decide(
        self, frame: Sequence[Evidence], prominences: Sequence[float] = (), is_batch: bool = False
    ) -> list[InferenceResult]:
        """Return a result for each face's evidence in `frame`.

        With `unique_names`, a name that fits several faces can go only to the one with the highest
        of `prominences`: a portrait on the wall often scores higher than the person in front of
        it. Among equals, it goes to the highest log-odds.

        With `is_batch`, the posterior is the normalized product of the cues' contributions. That
        equals pyAgrum's, whose setup for each photo's shortlist would double the time.
        """
        ranks = [sorted(prominences).index(value) for value in prominences] or [0] * len(frame)
        cache_key = (list(frame), ranks, self.tables.encounter_count)
        if cache_key != self._cache_key:  # the key stays the same while no face in view moves
            self._cached_results = self._decide(frame, ranks, is_batch)
            self._cache_key = cache_key
        return self._cached_results

    def list_relaxable_margins(self, evidence: Evidence, taken: Collection[str] = ()) -> Floats:
        """Return the (P,) margins of the shortlist of `evidence`: 0 for the ids `taken`."""
        return np.array(
            [
                self._get_relaxable_margin(person_id)
                if person_id in evidence.face_scores and person_id not in taken
                else 0.0
                for person_id in evidence.shortlist
            ]
        )

    def save_bif(self, path: Path) -> None:
        """Write the whole network to `path`. Identity states are `unknown` and `p` + each id.

        Raises `InputError` if the gallery is empty or too large.
        """
        parameters = self.tables.parameters
        people = tuple(self.tables.people)
        if not 0 < len(people) <= _MAX_EXPORTED_PEOPLE:
            raise InputError(
                f"The network can be exported with 1 to {_MAX_EXPORTED_PEOPLE} people."
            )
        cpts = self.tables.get_cpts(people, get_reference_year(NO_CUES))
        labels = ["unknown", *(f"p{person_id}" for person_id in people)]
        network = _AgrumNetwork(labels, cpts, parameters.soft_cues)
        network.set_cpts(compute_log_prior(len(people), parameters), cpts)
        network.save_bif(path)

    def _decide(
        self, frame: Sequence[Evidence], ranks: Sequence[int], is_batch: bool
    ) -> list[InferenceResult]:
        results = [self._infer(evidence, is_batch) for evidence in frame]
        if not self.tables.parameters.unique_names:
            return results
        priorities = [
            (bool(_get_claimed_id(result)), rank, result.log_odds.max(initial=-np.inf))
            for result, rank in zip(results, ranks, strict=True)
        ]
        assigned_ids: set[str] = set()
        for index in sorted(range(len(frame)), key=priorities.__getitem__, reverse=True):
            if taken := frozenset(assigned_ids.intersection(results[index].people)):
                results[index] = self._infer(frame[index], is_batch, taken)
            if person_id := _get_claimed_id(results[index]):
                assigned_ids.add(person_id)
        return results

    def _infer(
        self, evidence: Evidence, is_batch: bool, taken: frozenset[str] = frozenset()
    ) -> InferenceResult:
        parameters = self.tables.parameters
        person_count = len(self.tables.people)
        rule = NamingRule(parameters, person_count, self.tables.encounter_count)
        if not (shortlist := evidence.shortlist):
            return rule.decide(evidence, (), np.ones(1), {"prior": np.zeros(0)})
        cpts = self.tables.get_cpts(shortlist, get_reference_year(evidence.cues))
        limited_evidence = limit_scores(evidence, taken, parameters.max_taken_score)
        vectors = self.tables.compute_vectors(limited_evidence)
        contributions = self.tables.compute_contributions(cpts, vectors)
        if "face" in vectors and (margins := self.list_relaxable_margins(evidence, taken)).any():
            log_odds = np.sum(list(contributions.values()), axis=0)
            if (relaxation := compute_relaxation(log_odds, margins, parameters)).any():
                contributions["face"] += relaxation
                vectors["face"] = vectors["face"] * np.exp(np.r_[0, relaxation])
        if is_batch:
            posterior = compute_posterior(np.sum(list(contributions.values()), axis=0)[None])[0]
        else:
            posterior = self._prepare_network(cpts).compute_posterior(vectors)
        return rule.decide(evidence, shortlist, posterior, contributions, taken)

    def _prepare_network(self, cpts: Mapping[str, Floats]) -> _AgrumNetwork:
        state_count = len(cpts["face"])
        if state_count not in self._networks:
            self._networks[state_count] = _AgrumNetwork(list(map(str, range(state_count))), cpts)
        network = self._networks[state_count]
        network.set_cpts(compute_log_prior(len(self.tables.people), self.tables.parameters), cpts)
        return network


def _get_claimed_id(result: InferenceResult) -> str | None:
    """Return the person whom a clear face is named as, or is more probably than not."""
    is_probable = result.posterior[1:].max(initial=0) > MIN_CLAIM_PROBABILITY
    is_claimed = is_probable and not result.evidence.quality_issue
    return result.person or (result.best if is_claimed else None)


class _AgrumNetwork:
    """A pyAgrum network in which identity is the only parent of every cue.

    It returns only copies, because a pyAgrum object that outlives its network crashes the process.
    """

    def __init__(
        self, labels: Sequence[str], cpts: Mapping[str, Floats], soft_cues: Sequence[SoftCue] = ()
    ) -> None:
        """Create nodes in the shapes of `cpts`, which have one row for each of the unique `labels`.

        `soft_cues` label their nodes' states; otherwise the states count from 0.
        """
        import pyagrum  # slow to import, and not needed until someone is enrolled

        self._agrum = pyagrum
        self._network = pyagrum.BayesNet("MMIBN")
        self._network.add(pyagrum.LabelizedVariable(_IDENTITY_NODE, "", list(labels)))
        state_labels = {cue.name: cue.state_labels for cue in soft_cues}
        for cue_name, cpt in cpts.items():
            if cue_name in state_labels:
                variable = pyagrum.LabelizedVariable(cue_name, "", list(state_labels[cue_name]))
            else:
                variable = pyagrum.RangeVariable(cue_name, "", 0, cpt.shape[1] - 1)
            self._network.add(variable)
            self._network.addArc(_IDENTITY_NODE, cue_name)
        self._person_count = len(labels) - 1
        self._cpts: Mapping[str, Floats] = {}
        self._vectors: Mapping[str, Floats] = {}  # the evidence that `_inference` holds

    def set_cpts(self, log_prior: float, cpts: Mapping[str, Floats]) -> None:
        """Set each person's `log_prior` against unknown, and P(state | identity) for each cue."""
        if cpts is self._cpts:  # the usual case in consecutive frames
            return
        prior = normalize_sum(np.exp([0] + [log_prior] * self._person_count))
        self._network.cpt(_IDENTITY_NODE).fillWith(prior)
        for cue_name, cpt in cpts.items():
            self._network.cpt(cue_name).fillWith(np.ascontiguousarray(cpt))
        self._cpts = cpts
        self._vectors = {}
        self._inference = self._agrum.ShaferShenoyInference(self._network)
        self._inference.setNumberOfThreads(1)
        self._inference.addTarget(_IDENTITY_NODE)

    def compute_posterior(self, vectors: Mapping[str, Floats]) -> Floats:
        """Return P(identity | `vectors`), for soft evidence by cue name."""
        changed = {
            name: vector
            for name, vector in vectors.items()
            if vector is not self._vectors.get(name)
        }
        for name, vector in changed.items():
            # pyAgrum would return a wrong posterior without an error.
            if not (vector.min() >= 0 and 0 < vector.max() < np.inf):
                raise ValueError(f"the {name} evidence must be finite, non-negative and not all 0")
        for name in self._vectors.keys() - vectors.keys():
            self._inference.eraseEvidence(name)
        scaled = {name: (vector / vector.max()).tolist() for name, vector in changed.items()}
        self._inference.updateEvidence(scaled)
        self._vectors = vectors
        return self._inference.posterior(_IDENTITY_NODE).toarray()

    def save_bif(self, path: Path) -> None:
        with tempfile.TemporaryDirectory() as directory:  # pyAgrum writes only to a file name
            temporary_path = Path(directory, "network.bif")
            self._network.saveBIF(str(temporary_path))
            write_file(path, temporary_path.read_bytes())
