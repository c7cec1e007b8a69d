"""The state of the Bayesian network for one face: its nodes and their tables."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recognition.arrays import Floats
from recognition.cues.built_in import format_cues
from recognition.cues.kinds import CategoricalCue, Cue, SoftCue
from recognition.fusion.evidence import compute_evidence_vectors, get_reference_year
from recognition.inspection.context import InspectionContext, NoContentError
from recognition.inspection.explanations import PosteriorEntry, list_posterior
from recognition.inspection.probability_tables import CueTable, create_cue_tables
from recognition.people import compute_week_slot


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class CueChart:
    """A soft cue's curves over its S states, each scaled to a maximum of 1."""

    evidence: Floats  # (S,)
    likelihood: Floats  # (S,) learned for the person
    axis_labels: tuple[str, str]  # of the first and the last state
    is_categorical: bool


@dataclass(frozen=True, slots=True, eq=False)
class CueNode:
    """A cue that contributed to the decision."""

    cue: str
    description: str
    value_text: str
    log_odds: float
    chart: CueChart | None  # None for face and voice, whose evidence is one likelihood ratio


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class NetworkSnapshot:
    """The state of the Bayesian network for one face and its best candidate."""

    best: PosteriorEntry
    nodes: tuple[CueNode, ...]  # without muted and unmeasured cues
    tables: Mapping[str, CueTable]  # by name: the prior's, then every cue's
    week_likelihood: Floats | None  # (7, 48) in [0, 1]; None if the time cue did not contribute
    slot_index: int | None  # the frame's half hour of the week
    criterion_name: str  # of the quantity that the naming rule compares with `threshold`
    criterion_value: float
    threshold: float
    is_named: bool


def create_network_snapshot(context: InspectionContext) -> NetworkSnapshot:
    """Return each measured cue's evidence with the best candidate's likelihood, and all tables.

    Raises `NoContentError` if there is no candidate, or the current gallery cannot explain it.
    """
    candidate = context.best_candidate
    face = context.face
    context.require_matching_gallery()
    if candidate.person not in context.gallery.members:
        raise NoContentError(f"{candidate.name} is not in this gallery.")
    parameters = context.parameters
    cpts = context.gallery.network.tables.get_cpts(
        (candidate.person,), get_reference_year(face.cues)
    )
    evidence_vectors = compute_evidence_vectors(face.cues, parameters)
    value_texts = format_cues(face.cues, parameters.cues)

    def create_node(cue: Cue) -> CueNode:
        chart = None
        if isinstance(cue, SoftCue):
            likelihood = _normalize_peak(cpts[cue.name][1])
            # A recording may hold a cue that the current settings mute.
            evidence = evidence_vectors.get(cue.name, np.zeros_like(likelihood))
            chart = CueChart(
                evidence=_normalize_peak(evidence),
                likelihood=likelihood,
                axis_labels=cue.axis_labels,
                is_categorical=isinstance(cue, CategoricalCue),
            )
        log_odds = candidate.contributions[cue.name]
        return CueNode(cue.name, cue.description, value_texts.get(cue.name, ""), log_odds, chart)

    active_cues = (cue for cue in parameters.cues if cue.name in candidate.contributions)
    week_likelihood = _normalize_peak(cpts["time"][1] - cpts["time"][1].min()).reshape(7, -1)
    return NetworkSnapshot(
        best=list_posterior(context)[0],
        nodes=tuple(map(create_node, active_cues)),
        tables=create_cue_tables(context),
        week_likelihood=week_likelihood if "time" in candidate.contributions else None,
        slot_index=compute_week_slot(face.cues.time) if face.cues.time else None,
        criterion_name=parameters.criterion.name,
        criterion_value=max(face.belief.measure, 0.0),  # a lead is negative while unknown leads
        threshold=parameters.threshold,
        is_named=bool(face.named_candidate),
    )


def _normalize_peak(vector: Floats) -> Floats:
    return vector / (vector.max() or 1)
