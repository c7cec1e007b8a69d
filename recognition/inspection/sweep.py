"""Error counts on labeled footage, for one setting or for many values of one parameter."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from recognition.errors import InputError
from recognition.formatting import encode_csv
from recognition.inspection.ground_truth import (
    DecisionRun,
    ErrorCounts,
    GroundTruth,
    Identity,
)
from recognition.inspection.replay import iter_chunks
from recognition.inspection.scenario import Footage, Scenario, create_scenarios
from recognition.inspection.timeline import FrameRecord
from recognition.inspection.what_if import WhatIf, get_default_values, get_tunable_values
from recognition.media.files import write_file
from recognition.parallel import limit_blas_threads
from recognition.progress import Progress, ignore_progress
from recognition.recognizer import Recognizer
from recognition.tunables import Stage, Tunable

SWEEP_VALUE_COUNT = 20
FALSE_ACCEPT_COST = 10  # in misses, since naming the wrong person is the worst error
_MIN_SAMPLED_FRAMES = 60  # beyond which one frame a second is enough: its neighbors look the same


class SweepPoint(NamedTuple):
    """The errors at one value of a parameter."""

    value: float
    errors: ErrorCounts

    @property
    def loss(self) -> float:
        """The miss rate plus `FALSE_ACCEPT_COST` times the rate of false names."""
        return self.errors.false_reject_rate + FALSE_ACCEPT_COST * self.errors.false_accept_rate


@dataclass(frozen=True, slots=True, kw_only=True)
class Sweep:
    """The errors over the range of one parameter."""

    tunable: Tunable
    points: tuple[SweepPoint, ...]  # in ascending order of value
    current_value: float  # in the settings
    default_value: float  # in their preset
    truth_text: str  # the people who are labeled
    changes_text: str  # the overrides of the other parameters; may be empty
    is_sampled: bool  # only some of the frames were counted

    @property
    def best(self) -> SweepPoint:
        """The point of the lowest rank."""
        return min(self.points, key=self.get_rank)

    def get_rank(self, point: SweepPoint) -> tuple[float, float]:
        """Return a sort key: the loss of `point`, and then its distance from the default value."""
        to_fraction = self.tunable.to_fraction
        return point.loss, abs(to_fraction(point.value) - to_fraction(self.default_value))

    def save_csv(self, path: Path) -> Path:
        """Write a row for each point. Return `path`, with ".csv" appended if it has no suffix."""
        path = path if path.suffix else path.with_suffix(".csv")
        best = self.best
        rows = (
            {
                "parameter": self.tunable.name,
                "value": point.value,
                **point.errors.to_json(),
                "best": point is best,
                "sampled": self.is_sampled,
                "truth": self.truth_text,
                "what_if": self.changes_text,
            }
            for point in self.points
        )
        write_file(path, encode_csv(rows))
        return path


def sweep_parameter(
    footages: Sequence[Footage],
    recognizer: Recognizer,
    tunable: Tunable,
    *,
    what_if: WhatIf | None = None,
    every_frame: bool = False,
    progress: Progress = ignore_progress,
) -> Sweep:
    """Count the errors in `footages` at about `SWEEP_VALUE_COUNT` values of `tunable`.

    All else is as in `recognizer` and `what_if`. Where each value needs new face scores, a stream
    is sampled unless `every_frame` is set. Raises `InputError` if no face is labeled.
    """
    what_if = what_if or WhatIf()
    settings = recognizer.settings
    current_value = get_tunable_values(settings, recognizer.config)[tunable.name]
    default_value = get_default_values(settings, recognizer.config)[tunable.name]
    values = tunable.list_values(SWEEP_VALUE_COUNT, [current_value, default_value])
    what_ifs = [what_if.with_value(tunable.name, value) for value in values]
    may_sample = tunable.stage in (Stage.FACE, Stage.GRAPH) and not every_frame
    strides = [_choose_stride(footage.records) if may_sample else 1 for footage in footages]
    totals = [ErrorCounts()] * len(values)
    for footage, stride in zip(footages, strides, strict=True):
        counts = count_errors(footage, recognizer, what_ifs, stride, progress)
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
    if not totals[0].face_count:
        raise InputError("No face is labeled. Say in the Mistakes panel who some faces are.")
    labels = {label for footage in footages for label in footage.ground_truth.values()}
    other_values = {name: value for name, value in what_if.values.items() if name != tunable.name}
    return Sweep(
        tunable=tunable,
        points=tuple(map(SweepPoint, values, totals, strict=True)),
        current_value=current_value,
        default_value=default_value,
        truth_text=format_labels(labels),
        changes_text=replace(what_if, values=other_values).format_changes(
            settings.get_parameters()
        ),
        is_sampled=max(strides) > 1,
    )


@limit_blas_threads()
def count_errors(
    footage: Footage,
    recognizer: Recognizer,
    what_ifs: Sequence[WhatIf],
    stride: int = 1,
    progress: Progress = ignore_progress,
) -> list[ErrorCounts]:
    """Return the errors in `footage` under the gallery of `recognizer`, for each of `what_ifs`.

    Of a stream, every `stride`-th frame is counted. Memory does not depend on its length.
    """
    records = footage.records
    scenarios = create_scenarios(footage, recognizer, what_ifs)
    totals = [ErrorCounts()] * len(scenarios)
    start_index = 0
    for chunk in iter_chunks(records):
        indices = [
            index
            for index, record in enumerate(chunk)
            if (record.stream_seconds is None or (start_index + index) % stride == 0)
            and not footage.ground_truth.keys().isdisjoint(record.decisions)
        ]
        for number, scenario in enumerate(scenarios):
            completed = start_index + len(chunk) * number // len(scenarios)
            progress("Counting errors", completed, len(records))
            prepared = scenario.prepare_records(chunk)
            selected = [prepared[index] for index in indices]
            totals[number] += _count_scenario_errors(scenario, selected, footage.ground_truth)
        start_index += len(chunk)
    progress("Counting errors", len(records), len(records))
    return totals


def format_labels(labels: Iterable[Identity]) -> str:
    """Return the distinct people among `labels` as one line."""
    return ", ".join(sorted({label.text for label in labels}, key=str.casefold))


def _count_scenario_errors(
    scenario: Scenario, records: Sequence[FrameRecord], ground_truth: GroundTruth
) -> ErrorCounts:
    frame_counts = Counter(
        ((record.scene_index, outcome.track), outcome.identity)
        for record, outcomes in zip(records, scenario.compute_outcomes(records), strict=True)
        for outcome in outcomes
    )
    runs = (DecisionRun(key, decision, 0, count) for (key, decision), count in frame_counts.items())
    return ErrorCounts.from_runs(runs, ground_truth)


def _choose_stride(records: Sequence[FrameRecord]) -> int:
    if not records or records[0].stream_seconds is None:
        return 1
    # The median interval, since a recording may span a pause.
    intervals = [second.seconds - first.seconds for first, second in pairwise(records[:30])]
    frames_per_second = 1 / max(median(intervals or [1.0]), 1e-3)
    return max(min(round(frames_per_second), len(records) // _MIN_SAMPLED_FRAMES), 1)
