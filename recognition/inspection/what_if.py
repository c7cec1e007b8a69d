"""The hypothetical overrides that the user can try."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from recognition.config import DEFAULT_CONFIG, PipelineConfig
from recognition.cues.built_in import format_cues
from recognition.formatting import format_count
from recognition.fusion.evidence import Evidence
from recognition.fusion.parameters import Parameters
from recognition.gallery.settings import Settings
from recognition.people import NO_CUES, Cues
from recognition.tunables import (
    STORED_TUNABLES,
    Stage,
    TunableValues,
    apply_tuning,
    list_tunables,
)


class Stroke(NamedTuple):
    """A line of paint on a face's crop. All lengths are fractions of the crop's side."""

    points: tuple[tuple[float, float], ...]  # x, y
    width: float


@dataclass(frozen=True, slots=True)
class WhatIf:
    """Hypothetical overrides. `cues` and `face_score` apply to the selected face only."""

    values: TunableValues = field(default_factory=dict)  # of the changed parameters only
    cues: Cues = NO_CUES  # values that override the measured ones
    face_score: float | None = None  # overrides the highest face score
    engine: str | None = None  # the name of an installed engine
    excluded_sample_ids: frozenset[int] = frozenset()
    strokes: tuple[Stroke, ...] = ()  # painted over every face

    def __bool__(self) -> bool:
        return self != WhatIf()

    @property
    def changes_image(self) -> bool:
        """Whether faces have to be embedded again from changed pixels."""
        return bool(self.strokes or self.get_stage_values(Stage.FACE))

    @property
    def is_storable(self) -> bool:
        """Whether it changes the engine or a setting."""
        return bool(self.engine or self.values.keys() - self.get_stage_values(Stage.FACE))

    def get_stage_values(self, stage: Stage) -> dict[str, float]:
        """Return those of `values` that act on `stage`, which is the face or the graph."""
        names = {tunable.name for tunable in list_tunables() if tunable.stage is stage}
        return {name: value for name, value in self.values.items() if name in names}

    def with_value(self, name: str, value: float) -> Self:
        """Return a copy in which the parameter `name` has `value`."""
        return replace(self, values={**self.values, name: value})

    def apply_to_settings(self, settings: Settings) -> Settings:
        """Return `settings` with those of `values` that can be stored."""
        weights = {
            tunable.cue: self.values[tunable.name]
            for tunable in list_tunables(settings.get_parameters().cues)
            if tunable.cue and tunable.name in self.values
        }
        tuning = {name: value for name, value in self.values.items() if name in STORED_TUNABLES}
        return settings.with_changes(
            weights={**settings.weights, **weights},
            threshold=self.values.get("threshold", settings.threshold),
            tuning={**settings.tuning, **tuning},
        )

    def apply_to_evidence(self, evidence: Evidence) -> Evidence:
        """Return the selected face's `evidence` with the overridden cues and face score."""
        scores = dict(evidence.face_scores)
        if scores and self.face_score is not None:
            scores[max(scores, key=scores.__getitem__)] = self.face_score
        return replace(
            evidence, face_scores=scores, cues=self.cues.merge_with_defaults(evidence.cues)
        )

    def list_changes(self, parameters: Parameters) -> Mapping[str, str]:
        """Return each override's value as text, by title. `parameters` declare the cues."""
        changes = {
            tunable.title: tunable.format_value(self.values[tunable.name])
            for tunable in list_tunables(parameters.cues)
            if tunable.name in self.values
        }
        for name, text in format_cues(self.cues, parameters.cues).items():
            changes[f"{name} set to"] = text.removeprefix("est. ")
        if self.face_score is not None:
            changes["face set to"] = f"{self.face_score:g} log-odds"
        if self.engine:
            changes["engine"] = self.engine
        if self.excluded_sample_ids:
            changes["without"] = format_count(len(self.excluded_sample_ids), "sample")
        if self.strokes:
            changes["painted with"] = format_count(len(self.strokes), "stroke")
        return changes

    def format_changes(self, parameters: Parameters) -> str:
        """Return `list_changes` as one line."""
        return ", ".join(f"{title} {text}" for title, text in self.list_changes(parameters).items())


def get_tunable_values(
    settings: Settings, config: PipelineConfig = DEFAULT_CONFIG
) -> dict[str, float]:
    """Return the value of every tunable parameter under `settings` and `config`, by name."""
    parameters = settings.get_parameters(config.network)
    config = replace(apply_tuning(config, settings.tuning, is_network=False), network=parameters)
    return {tunable.name: tunable.get_value(config) for tunable in list_tunables(parameters.cues)}


def get_default_values(
    settings: Settings, config: PipelineConfig = DEFAULT_CONFIG
) -> dict[str, float]:
    """Return `get_tunable_values` for the preset of `settings`, without the stored overrides."""
    return get_tunable_values(settings.with_changes(preset=settings.preset), config)
