"""The network's tables as numbers, with what the last confirmation changed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from recognition.arrays import Floats
from recognition.cues.built_in import TimeCue, format_cues
from recognition.cues.kinds import CategoricalCue, Cue, GaussianCue, SoftCue
from recognition.fusion.cpts import ProbabilityTables, compute_log_prior
from recognition.fusion.evidence import compute_evidence_vectors, get_reference_year, normalize_sum
from recognition.inspection.context import InspectionContext
from recognition.people import SLOTS_PER_WEEK, Person
from recognition.results import Candidate

PRIOR_TABLE = "prior"
_MAX_CANDIDATE_COUNT = 3
_MAX_COLUMN_COUNT = 10  # more states are summed in groups
_DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_HOURS_PER_COLUMN = 3
_MIN_PEAK_FRACTION = 0.1  # of a row's maximum; lower states may be summed in a tail
_MIN_CHANGE = 0.001  # summed over a row; a smaller one is invisible at three decimals

_previous_tables_cache: WeakKeyDictionary[ProbabilityTables, dict[str, ProbabilityTables]] = (
    WeakKeyDictionary()
)


class RowKind(Enum):
    """What a row of a `CueTable` holds."""

    IDENTITY = auto()  # P(state | identity), or the prior
    PREVIOUS = auto()  # the row above, without the last confirmation of any listed candidate
    CHANGE = auto()  # the difference that this confirmation made
    EVIDENCE = auto()  # this frame's, scaled to a sum of 1


class TableRow(NamedTuple):
    """One row of a `CueTable`."""

    kind: RowKind
    label: str
    values: Floats  # (C,) for the table's C columns
    person_id: str | None = None
    log_odds: float | None = None  # this frame's contribution to the person's score


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class CueTable:
    """The probability table of one node, for the best candidates and unknown."""

    title: str
    column_labels: tuple[str, ...]
    rows: tuple[TableRow, ...]
    note: str  # on how the table is learned


class _Column(NamedTuple):
    label: str
    states: Sequence[int]


def create_cue_tables(context: InspectionContext) -> dict[str, CueTable]:
    """Return the prior's table and that of every cue, measured or not, by name.

    The best candidate must be in the gallery of `context`.
    """
    face = context.face
    tables = context.gallery.network.tables
    candidates = [candidate for candidate in face.candidates if candidate.person in tables.people]
    candidates = candidates[:_MAX_CANDIDATE_COUNT]
    people = [tables.people[candidate.person] for candidate in candidates]
    # The first encounter is the enrollment, and the others are confirmations.
    confirmed_people = [person for person in people if len(person.encounters) > 1]
    person = max(confirmed_people, key=lambda other: other.encounters[-1].order, default=people[0])
    person_row = people.index(person) + 1
    key = tuple(candidate.person for candidate in candidates), get_reference_year(face.cues)
    cpts = tables.get_cpts(*key)
    previous_cpts = (
        _get_previous_tables(tables, person).get_cpts(*key) if confirmed_people else cpts
    )
    vectors = compute_evidence_vectors(face.cues, tables.parameters)
    value_texts = format_cues(face.cues, tables.parameters.cues)

    def create_table(cue: Cue, is_by_day: bool = False) -> CueTable:
        cpt = cpts[cue.name]
        previous_row = previous_cpts[cue.name][person_row]
        change = cpt[person_row] - previous_row
        has_changed = bool(np.abs(change).sum() > _MIN_CHANGE)
        rows = [
            TableRow(
                RowKind.IDENTITY,
                candidate.name,
                row,
                candidate.person,
                candidate.contributions.get(cue.name),
            )
            for candidate, row in zip(candidates, cpt[1:], strict=True)
        ]
        if has_changed:
            rows[person_row:person_row] = [
                TableRow(RowKind.PREVIOUS, "before", previous_row, person.id),
                TableRow(RowKind.CHANGE, "change", change, person.id),
            ]
        rows.append(TableRow(RowKind.IDENTITY, "unknown", cpt[0]))
        if cue.name in vectors:
            label = f"now: {value_texts[cue.name]}"
            rows.append(TableRow(RowKind.EVIDENCE, label, normalize_sum(vectors[cue.name])))
        unit = f", in {cue.unit}" if isinstance(cue, GaussianCue) and cue.unit else ""
        if isinstance(cue, TimeCue) and not is_by_day:
            # Without a clock, the day is the person's most probable one.
            time = face.cues.time
            day = (
                time.weekday() if time else int(cpt[1].argmax()) * len(_DAY_NAMES) // SLOTS_PER_WEEK
            )
            columns = _list_hour_columns(day)
            unit = f", by the hours on {_DAY_NAMES[day]}"
        else:
            columns = _list_columns(cue, rows, candidates)
        return CueTable(
            title=f"P({cue.name} | identity){unit}",
            column_labels=tuple(column.label for column in columns),
            rows=tuple(row._replace(values=_sum_columns(row.values, columns)) for row in rows),
            note=_format_note(cue, cpt, tables, person, has_changed),
        )

    table_by_name = {PRIOR_TABLE: _create_prior_table(tables, candidates)}
    for cue in tables.parameters.cues:
        table_by_name[cue.name] = create_table(cue)
        if isinstance(cue, TimeCue):  # a week's half hours do not fit into one table
            table_by_name[f"{cue.name} by day"] = create_table(cue, is_by_day=True)
    return table_by_name


def _get_previous_tables(tables: ProbabilityTables, person: Person) -> ProbabilityTables:
    """Return `tables` as learned without the last encounter of `person`."""
    tables_by_person = _previous_tables_cache.setdefault(tables, {})
    if person.id not in tables_by_person:
        people = tables.people | {person.id: replace(person, encounters=person.encounters[:-1])}
        tables_by_person.clear()  # one entry bounds the memory in a large gallery
        tables_by_person[person.id] = ProbabilityTables(
            list(people.values()), tables.parameters, tables
        )
    return tables_by_person[person.id]


def _create_prior_table(tables: ProbabilityTables, candidates: Sequence[Candidate]) -> CueTable:
    person_count = len(tables.people)
    odds = math.exp(compute_log_prior(person_count, tables.parameters))
    columns = [(candidate.name, odds) for candidate in candidates]
    if other_count := person_count - len(candidates):
        columns.append((f"{other_count} more", other_count * odds))
    labels, weights = zip(*columns, ("unknown", 1.0), strict=True)
    return CueTable(
        title="P(identity), the prior",
        column_labels=labels,
        rows=(TableRow(RowKind.IDENTITY, "before looking", normalize_sum(np.array(weights))),),
        note="It follows the number of people enrolled. A confirmation does not change it.",
    )


def _list_columns(
    cue: Cue, rows: Sequence[TableRow], candidates: Sequence[Candidate]
) -> list[_Column]:
    state_count = len(rows[0].values)
    if isinstance(cue, TimeCue):
        slots = np.arange(state_count).reshape(len(_DAY_NAMES), -1).tolist()
        return [_Column(name[:3], states) for name, states in zip(_DAY_NAMES, slots, strict=True)]
    if isinstance(cue, GaussianCue):
        return _list_interval_columns(cue, rows)
    if isinstance(cue, CategoricalCue):
        columns = [_Column(label, [state]) for state, label in enumerate(cue.states)]
        if state_count <= _MAX_COLUMN_COUNT:
            return columns
        peaks = np.max([row.values for row in rows], axis=0)
        order = np.argsort(-peaks, kind="stable").tolist()
        shown_states = sorted(order[: _MAX_COLUMN_COUNT - 1])
        other_states = order[_MAX_COLUMN_COUNT - 1 :]
        return [
            *(columns[state] for state in shown_states),
            _Column(f"{len(other_states)} more", other_states),
        ]
    # The states of face and voice are identities, with unknown first.
    columns = [_Column(candidate.name, [state]) for state, candidate in enumerate(candidates, 1)]
    if state_count > len(candidates) + 1:
        columns.append(_Column("others", [state_count - 1]))
    return [*columns, _Column("unknown", [0])]


def _list_hour_columns(day: int) -> list[_Column]:
    """Group the half hours of `day` in intervals, and all others in one more column."""
    slots = np.arange(SLOTS_PER_WEEK).reshape(len(_DAY_NAMES), 24 // _HOURS_PER_COLUMN, -1)
    columns = [
        _Column(f"{index * _HOURS_PER_COLUMN}–{(index + 1) * _HOURS_PER_COLUMN}", states)
        for index, states in enumerate(slots[day].tolist())
    ]
    return [*columns, _Column("other days", np.delete(slots, day, axis=0).ravel().tolist())]


def _list_interval_columns(cue: GaussianCue, rows: Sequence[TableRow]) -> list[_Column]:
    """Group the states in round intervals where the people's rows peak, and in two tails."""
    values = np.array(cue.state_values)
    person_rows = np.array(
        [row.values for row in rows if row.person_id and row.kind is not RowKind.CHANGE]
    )
    heights = person_rows - person_rows.min(axis=1, keepdims=True)
    is_peak = (heights > _MIN_PEAK_FRACTION * heights.max(axis=1, keepdims=True)).any(axis=0)
    low, high = (values[is_peak] if is_peak.any() else values)[[0, -1]]
    lengths = (factor * 10**exponent for exponent in range(4) for factor in (1, 2, 5))
    length = next(size for size in lengths if high // size - low // size < _MAX_COLUMN_COUNT - 2)
    groups = (values // length).clip(low // length - 1, high // length + 1)
    separator = " to " if values[0] < 0 else "–"
    columns = []
    for group in np.unique(groups):
        states = np.flatnonzero(groups == group)
        limits = dict.fromkeys(values[states[[0, -1]]].tolist())
        label = separator.join(f"{limit * cue.step:g}" for limit in limits)
        columns.append(_Column(label, states.tolist()))
    return columns


def _sum_columns(values: Floats, columns: Sequence[_Column]) -> Floats:
    return np.array([values[column.states].sum() for column in columns])


def _format_note(
    cue: Cue, cpt: Floats, tables: ProbabilityTables, person: Person, has_changed: bool
) -> str:
    if has_changed:
        encounter = person.encounters[-1]
        value_text = format_cues(encounter.cues, [cue]).get(cue.name)
        observation = f", which saw {value_text}" if value_text else ""
        time_text = f"{encounter.created.astimezone():%d %b, %H:%M}"
        return f"The change is that of the last confirmation ({time_text}){observation}."
    if not isinstance(cue, SoftCue) and np.array_equal(cpt, np.eye(len(cpt))):
        return f"The {cue.name} score is a likelihood ratio already, so this table never learns."
    if not tables.parameters.weights[cue.name]:
        return "This cue is muted, so it neither counts nor learns."
    if not tables.parameters.online:
        return "Learning is switched off, so a confirmation changes nothing."
    if len(person.encounters) > 1:
        return "The last confirmation brought nothing new, so no number here moved."
    return "Confirm the face, and this table shows what it learned."
