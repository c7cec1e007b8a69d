"""The export of frame records as a CSV table."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from recognition.cues.kinds import Cue, SoftCue
from recognition.formatting import write_csv
from recognition.inspection.ground_truth import GroundTruth, Identity, classify_error
from recognition.inspection.replay import Replay, iter_chunks, list_run_configs
from recognition.inspection.scenario import Scenario
from recognition.inspection.timeline import FrameRecord
from recognition.media.files import open_atomic
from recognition.progress import Progress, ignore_progress
from recognition.results import FaceResult

_FACE_COLUMNS = ("seconds", "track", "status", "name", "unknown")
_CANDIDATE_COLUMNS = ("candidate", "probability", "score", "prior")
_FRAME_COLUMNS = ("left", "top", "right", "bottom", "frame", "source")
_SETTINGS_COLUMNS = ("engine", "detector", "preset", "threshold")
_SWITCH_COLUMNS = ("online_graph", "online_learning")
_ANALYSIS_COLUMNS = ("tuning", "index", "scene", "withheld", "truth", "error")
_WHAT_IF_COLUMNS = (
    "what_if",
    "what_if_status",
    "what_if_name",
    "what_if_probability",
    "what_if_withheld",
    "what_if_error",
)


def export_csv(
    records: Sequence[FrameRecord],
    path: Path,
    ground_truth: GroundTruth | None = None,
    *,
    scenario: Scenario | None = None,
    replay: Replay | None = None,
    progress: Progress = ignore_progress,
) -> Path:
    """Write one row per candidate of each face in `records`, with its results under `scenario`.

    `replay` replaces the saved results. Returns `path`, with ".csv" appended if it has no suffix.
    """
    path = path if path.suffix else path.with_suffix(".csv")
    table = _Table(records, ground_truth or {}, scenario, replay)
    with open_atomic(path) as file:
        write_csv(file, table.iter_rows(progress), table.columns)
    return path


class _Table:
    def __init__(
        self,
        records: Sequence[FrameRecord],
        ground_truth: GroundTruth,
        scenario: Scenario | None,
        replay: Replay | None,
    ) -> None:
        self._records = records
        self._ground_truth = ground_truth
        self._scenario = scenario
        self._replay = replay
        self._start_seconds = records[0].seconds if records else 0.0
        self._changes_text = ""
        if scenario:
            parameters = scenario.gallery.network.tables.parameters
            self._changes_text = scenario.what_if.format_changes(parameters)
        cue_names = dict.fromkeys(
            cue.name
            for run_config in ([replay.run_config] if replay else list_run_configs(records))
            for cue in run_config.settings.get_parameters().cues
        )
        # Each release's columns keep their order, and later ones follow them.
        other_columns = [
            *_FRAME_COLUMNS,
            *_SETTINGS_COLUMNS,
            *(f"weight_{name}" for name in cue_names),
            *_SWITCH_COLUMNS,
            *_ANALYSIS_COLUMNS,
            *(f"measured_{name}" for name in cue_names),
            *_WHAT_IF_COLUMNS,
        ]
        taken_names = {*_FACE_COLUMNS, *_CANDIDATE_COLUMNS, *other_columns}
        self._column_by_cue = {
            name: f"cue {name}" if name in taken_names else name for name in cue_names
        }
        self.columns = [
            *_FACE_COLUMNS,
            *_CANDIDATE_COLUMNS,
            *self._column_by_cue.values(),
            *other_columns,
        ]

    def iter_rows(self, progress: Progress) -> Iterator[Mapping[str, object]]:
        scenario = self._scenario
        index = 0
        for chunk in iter_chunks(self._records):
            baselines = scenario.prepare_records(chunk) if scenario else chunk
            records = self._replay(chunk) if self._replay else chunk
            for record, baseline in zip(records, baselines, strict=True):
                progress("Exporting", index, len(self._records))
                hypothetical = scenario.identify_record(baseline).faces if scenario else ()
                yield from self._iter_frame_rows(record, index, hypothetical)
                index += 1
        progress("Exporting", index, index)

    def _iter_frame_rows(
        self, record: FrameRecord, index: int, hypothetical_faces: Sequence[FaceResult]
    ) -> Iterator[Mapping[str, object]]:
        settings = record.run_config.settings
        parameters = settings.get_parameters()
        frame_cells: dict[str, object] = {
            "seconds": round(record.seconds - self._start_seconds, 3),
            "frame": record.frame_number,
            "source": record.source,
            "index": index,
            "scene": record.scene_index,
            "what_if": self._changes_text,
        }
        if record.run_config.engine:
            frame_cells |= {
                "engine": record.run_config.engine,
                "detector": settings.detector,
                "preset": settings.preset,
                "threshold": parameters.threshold,
                **{f"weight_{cue}": weight for cue, weight in parameters.weights.items()},
                "online_graph": settings.online_graph,
                "online_learning": parameters.online,
                "tuning": json.dumps(settings.tuning) if settings.tuning else "",
            }
        for face_index, face in enumerate(record.faces):
            label = self._ground_truth.get((record.scene_index, face.track))
            row = {
                **frame_cells,
                **_get_decision_cells(face, label),
                **face.box._asdict(),
                **_get_measured_cells(face, parameters.cues),
                "track": face.track,
                "unknown": face.unknown,
                "truth": label and label.text,
            }
            probability_by_name = {}
            if hypothetical_faces:
                other = hypothetical_faces[face_index]
                cells = _get_decision_cells(other, label)
                row |= {f"what_if_{column}": cell for column, cell in cells.items()}
                probability_by_name = {item.name: item.probability for item in other.candidates}
            if not face.candidates:
                yield row
            for candidate in face.candidates:
                yield {
                    **row,
                    "candidate": candidate.name,
                    "probability": candidate.probability,
                    "score": candidate.score,
                    "what_if_probability": probability_by_name.get(candidate.name),
                    **{
                        self._column_by_cue.get(cue, cue): log_odds
                        for cue, log_odds in candidate.contributions.items()
                    },
                }


def _get_decision_cells(face: FaceResult, label: Identity | None) -> dict[str, object]:
    return {
        "status": face.status,
        "name": face.name,
        "withheld": ", ".join(face.withheld),
        "error": classify_error(Identity(face.name, face.person), label),
    }


def _get_measured_cells(face: FaceResult, cues: Iterable[Cue]) -> dict[str, object]:
    """Face and voice give their highest score."""
    values: dict[str, object] = {
        "face": max(face.face_scores.values(), default=None),
        "voice": max(face.voice_scores.values(), default=None),
        **{cue.name: cue.get_value(face.cues) for cue in cues if isinstance(cue, SoftCue)},
    }
    return {f"measured_{name}": _format_cell(value) for name, value in values.items()}


def _format_cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return json.dumps(value, ensure_ascii=False) if isinstance(value, Mapping) else value
