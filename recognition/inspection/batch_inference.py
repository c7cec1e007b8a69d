"""The network's decisions for a whole timeline at once.

It applies the tables and the naming rule of live use to arrays. Identity is every cue's only
parent, so the sum of the cues' log-odds gives the posterior that pyAgrum would.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from itertools import compress, islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from recognition.arrays import Floats
from recognition.fusion.cpts import DirectTable, ProbabilityTables
from recognition.fusion.decision import NamingRule, WithheldReason, compute_posterior
from recognition.fusion.evidence import Evidence, get_reference_year
from recognition.fusion.mmibn import MIN_CLAIM_PROBABILITY
from recognition.fusion.parameters import FaceTableKind
from recognition.fusion.relaxation import compute_relaxation
from recognition.gallery.gallery import Gallery
from recognition.gallery.identification import identify_frame
from recognition.inspection.ground_truth import UNKNOWN_IDENTITY, Identity
from recognition.inspection.outcomes import BIOMETRIC_TERMS, Outcome
from recognition.people import Cues, compute_week_slot
from recognition.results import FaceResult

_get_plain_cue_values = attrgetter(
    *(field.name for field in fields(Cues) if field.name not in ("time", "custom"))
)


class FrameEvidence(NamedTuple):
    """The faces of one frame, and the network's input for each."""

    faces: Sequence[FaceResult]
    evidence: Sequence[Evidence]


def decide_frames(frames: Sequence[FrameEvidence], gallery: Gallery) -> list[tuple[Outcome, ...]]:
    """Return what `identify_frame` decides for each of `frames`.

    `withheld` omits a taken name if the face would not have got that name anyway.
    """
    tracks = [face.track for frame in frames for face in frame.faces]
    evidence = [item for frame in frames for item in frame.evidence]
    rows_by_shortlist = defaultdict(list)
    for row, item in enumerate(evidence):
        rows_by_shortlist[item.shortlist].append(row)
    outcome_by_row: dict[int, Outcome] = {}
    for shortlist, rows in rows_by_shortlist.items():
        group_tracks = [tracks[row] for row in rows]
        group = _decide_faces(shortlist, group_tracks, [evidence[row] for row in rows], gallery)
        outcome_by_row.update(zip(rows, group, strict=True))
    all_outcomes = map(outcome_by_row.__getitem__, range(len(evidence)))
    results = []
    for frame in frames:
        outcomes = tuple(islice(all_outcomes, len(frame.faces)))
        if len(outcomes) > 1 and _has_contested_name(outcomes, frame.evidence, gallery):
            outcomes = tuple(map(Outcome.from_face, identify_frame(*frame, gallery)))
        results.append(outcomes)
    return results


def _has_contested_name(
    outcomes: Sequence[Outcome], evidence: Sequence[Evidence], gallery: Gallery
) -> bool:
    """Return whether one face's claim to a name changes the result of another face."""
    parameters = gallery.network.tables.parameters
    max_score = parameters.max_taken_score
    return parameters.unique_names and any(
        other.identity.person_id == person_id
        or item.face_scores.get(person_id, max_score) > max_score
        or item.voice_scores.get(person_id, max_score) > max_score
        for outcome, own_item in zip(outcomes, evidence, strict=True)
        for person_id, probability in zip(own_item.shortlist, outcome.probabilities, strict=True)
        if person_id == outcome.identity.person_id or probability > MIN_CLAIM_PROBABILITY
        for other, item in zip(outcomes, evidence, strict=True)
        if other is not outcome
    )


def _decide_faces(
    shortlist: tuple[str, ...],
    tracks: Sequence[int],
    evidence: Sequence[Evidence],
    gallery: Gallery,
) -> list[Outcome]:
    """Decide each face as if it were alone in its frame. All have the same `shortlist`."""
    if not shortlist:
        withheld = (WithheldReason.NO_CANDIDATE,)
        return [Outcome(track, UNKNOWN_IDENTITY, (), (), 1.0, withheld, 0.0) for track in tracks]
    tables = gallery.network.tables
    contributions = _compute_contributions(shortlist, evidence, tables)
    margins = np.array([gallery.network.list_relaxable_margins(item) for item in evidence])
    log_odds = np.sum(list(contributions.values()), axis=0)
    relaxation = compute_relaxation(log_odds, margins, tables.parameters)
    contributions["face"] += relaxation
    posterior = compute_posterior(log_odds + relaxation)
    rule = NamingRule(tables.parameters, len(tables.people), tables.encounter_count)
    rule_outcome = rule.apply(posterior, contributions)
    failures = {
        WithheldReason.UNCLEAR: np.array([bool(item.quality_issue) for item in evidence]),
        **rule_outcome.failures,
    }
    failure_rows = np.column_stack(np.broadcast_arrays(*failures.values())).tolist()
    biometric_log_odds = np.sum([contributions[term] for term in BIOMETRIC_TERMS], axis=0)
    names = [gallery.get_name(person_id) for person_id in shortlist]
    identities = list(map(Identity, names, shortlist, strict=True))
    outcomes = []
    for track, best_index, probabilities, has_failed, face_log_odds in zip(
        tracks,
        rule_outcome.best_index.tolist(),
        posterior.tolist(),
        failure_rows,
        biometric_log_odds.tolist(),
        strict=True,
    ):
        reasons = tuple(compress(failures, has_failed))
        identity = UNKNOWN_IDENTITY if reasons else identities[best_index]
        unknown = probabilities.pop(0)
        outcomes.append(
            Outcome(
                track, identity, names, probabilities, unknown, reasons, face_log_odds[best_index]
            )
        )
    return outcomes


def _compute_contributions(
    shortlist: tuple[str, ...], evidence: Sequence[Evidence], tables: ProbabilityTables
) -> dict[str, Floats]:
    """Return the (N, P) log-odds of the prior and of each cue, which are 0 where it is unmeasured.

    Soft cues seldom change between frames, so each combination of values is computed once.
    """
    parameters = tables.parameters
    is_direct = parameters.face_table is FaceTableKind.DIRECT
    direct_rows = []  # whose face contribution is a multiple of the score
    index_by_key: dict[Hashable, int] = {}
    distinct_evidence: list[Evidence] = []
    indices = []
    for row, item in enumerate(evidence):
        is_direct_row = is_direct and not item.voice_scores
        key = _get_cues_key(item.cues) if is_direct_row else row
        if is_direct_row:
            direct_rows.append(row)
        if key not in index_by_key:
            index_by_key[key] = len(distinct_evidence)
            distinct_evidence.append(replace(item, face_scores={}) if is_direct_row else item)
        indices.append(index_by_key[key])
    shape = len(distinct_evidence), len(shortlist)
    distinct = {name: np.zeros(shape) for name in ("prior", *parameters.weights)}
    for index, item in enumerate(distinct_evidence):
        cpts = tables.get_cpts(shortlist, get_reference_year(item.cues))
        vectors = tables.compute_vectors(item)
        for name, log_odds in tables.compute_contributions(cpts, vectors).items():
            distinct[name][index] = log_odds
    contributions: dict[str, Floats] = {name: values[indices] for name, values in distinct.items()}
    scores = [
        evidence[row].face_scores[person_id] for row in direct_rows for person_id in shortlist
    ]
    ratios = DirectTable.compute_evidence(np.array(scores), parameters.weights["face"])[1:]
    contributions["face"][direct_rows] = np.log(ratios).reshape(-1, len(shortlist))
    return contributions


def _get_cues_key(cues: Cues) -> Hashable:
    time_key = cues.time and (cues.time.year, compute_week_slot(cues.time))
    return _get_plain_cue_values(cues), time_key, repr(cues.custom) if cues.custom else None
