"""Open-set identification, shared by the face protocols: enroll some people, probe with all."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from recognition.analysis import Face
from recognition.config import DEFAULT_CONFIG, PipelineConfig
from recognition.engines.model_pack import ModelPack
from recognition.engines.similarity import Nodes
from recognition.errors import EnrollmentError
from recognition.evaluation.datasets import DEFAULT_SETTINGS
from recognition.evaluation.metrics import Trial
from recognition.fusion.parameters import PRESETS
from recognition.gallery.settings import Settings
from recognition.graph.config import GraphConfig
from recognition.progress import Progress, track_progress
from recognition.recognizer import Recognizer

type FacesByPath = Mapping[Path, Face | None]
type PathsByPerson = Mapping[str, Sequence[Path]]
type Probes = Sequence[tuple[Path, str | None]]  # with the true name, or None for an impostor
# Enrolls the people and returns one trial per probe.
type Method = Callable[[ModelPack, PathsByPerson, Probes, FacesByPath], list[Trial]]


def create_enrolled_recognizer(
    model_pack: ModelPack,
    people: PathsByPerson,
    faces: FacesByPath,
    settings: Settings = DEFAULT_SETTINGS,
    config: PipelineConfig = DEFAULT_CONFIG,
) -> Recognizer:
    """Return a temporary recognizer with `settings` and `people` enrolled. The caller closes it."""
    overrides = settings.find_differences(DEFAULT_SETTINGS)
    recognizer = Recognizer.temporary(pack=model_pack, config=config, **overrides)
    for name, paths in people.items():
        with contextlib.suppress(EnrollmentError):  # all their probes become false rejects
            recognizer.enroll(name, [face for path in paths if (face := faces[path])])
    return recognizer


def create_recognizer_method(
    settings: Settings, config: PipelineConfig = DEFAULT_CONFIG, batch: bool = False
) -> Method:
    """Return a method that runs `Recognizer` on each probe, or on all in one graph if `batch`."""

    def run(
        model_pack: ModelPack, people: PathsByPerson, probes: Probes, faces: FacesByPath
    ) -> list[Trial]:
        probe_faces = [[face] if (face := faces[path]) else [] for path, _ in probes]
        with create_enrolled_recognizer(model_pack, people, faces, settings, config) as recognizer:
            probe_results = (
                recognizer.judge_together(probe_faces)
                if batch
                else map(recognizer.judge, probe_faces)
            )
            return [
                Trial.from_face_result(path, true_name, results[0] if results else None)
                for (path, true_name), results in zip(probes, probe_results, strict=True)
            ]

    return run


def create_nearest_template_method(normalized: bool) -> Method:
    """Return a baseline without a graph: the similarity to a person's nearest sample or mean.

    The score is normalized against the negatives if `normalized`, and otherwise a cosine.
    """

    def run(
        model_pack: ModelPack, people: PathsByPerson, probes: Probes, faces: FacesByPath
    ) -> list[Trial]:
        with create_enrolled_recognizer(model_pack, people, faces) as recognizer:
            gallery = recognizer.get_gallery()
        templates = {
            gallery.get_name(person): gallery.get_person_nodes(person).labeled
            for person in gallery.members
        }
        if not templates:
            return [Trial(path, true_name) for path, true_name in probes]
        nodes = Nodes.join(list(templates.values()))
        names = np.repeat(list(templates), [len(template) for template in templates.values()])

        def score_probe(path: Path, true_name: str | None) -> Trial:
            face = faces[path]
            if face is None or face.quality.identification_issue:
                return Trial(path, true_name)
            scores = (
                face.node.compute_similarity(nodes)
                if normalized
                else face.node.vectors @ nodes.vectors.T
            )
            return Trial(
                path,
                true_name,
                top_name=str(names[scores.argmax()]),
                score=float(scores.max()),
                has_decision=False,
            )

        return [score_probe(path, true_name) for path, true_name in probes]

    return run


GRAPH_ABLATIONS = {
    "harmonic": PipelineConfig(graph=GraphConfig(use_search=False, use_support_nodes=False)),
    "with graph search": PipelineConfig(
        graph=GraphConfig(use_search=True, use_support_nodes=False)
    ),
    "with support nodes": PipelineConfig(
        graph=GraphConfig(use_search=True, use_support_nodes=True)
    ),
}


def create_ablation_methods(settings: Settings, batch: bool = False) -> dict[str, Method]:
    """Return methods that use the face cue only: two baselines, then `GRAPH_ABLATIONS`."""
    face_only = settings.with_changes(estimate_traits=False)
    baselines = {
        "nearest template, cosine": create_nearest_template_method(normalized=False),
        "nearest template, against negatives": create_nearest_template_method(normalized=True),
    }
    return baselines | {
        name: create_recognizer_method(face_only, config, batch)
        for name, config in GRAPH_ABLATIONS.items()
    }


@dataclass(frozen=True, slots=True)
class SessionSplit:
    """The frame paths that enroll one person from one session, and the probes against them."""

    person: str
    enrollment: Sequence[Path]
    same_day: Sequence[Path]
    other_days: Sequence[Path]
    impostors: Mapping[Path, str]  # with each impostor's name
    session: str | None = None  # of the enrollment, if the person has several

    @property
    def paths(self) -> list[Path]:
        """The enrollment paths and all probe paths."""
        return [*self.enrollment, *self.same_day, *self.other_days, *self.impostors]


@dataclass(slots=True)
class SessionTrials:
    """The trials of several `SessionSplit`s, by kind of probe."""

    same_day: list[Trial] = field(default_factory=list)
    other_days: list[Trial] = field(default_factory=list)
    impostors: list[Trial] = field(default_factory=list)

    @property
    def all(self) -> list[Trial]:
        """The trials of every kind."""
        return self.same_day + self.other_days + self.impostors


def run_splits(
    splits: Sequence[SessionSplit],
    faces: FacesByPath,
    method: Method,
    get_model_pack: Callable[[str], ModelPack],
    progress: Progress,
) -> SessionTrials:
    """Run `method` on each split, with the pack that `get_model_pack` returns for its person."""
    results = SessionTrials()
    for split in track_progress(splits, "Identifying", progress):
        probes: list[tuple[Path, str | None]] = [
            *((path, split.person) for path in [*split.same_day, *split.other_days]),
            *((path, None) for path in split.impostors),
        ]
        people = {split.person: split.enrollment}
        trials = method(get_model_pack(split.person), people, probes, faces)
        same_day_count = len(split.same_day)
        genuine_count = len(probes) - len(split.impostors)
        for kind, subset, destination in (
            ("same visit", trials[:same_day_count], results.same_day),
            ("other day", trials[same_day_count:genuine_count], results.other_days),
            ("stranger", trials[genuine_count:], results.impostors),
        ):
            destination += [
                trial.with_metadata(enrolled=split.person, enrolled_on=split.session, kind=kind)
                for trial in subset
            ]
    return results


_MARGIN_STEP_LOG_ODDS = 0.25
# A probe this far below the threshold stays rejected: at a wider margin, the graph search cannot
# recover more than this.
_SAFE_GAP_LOG_ODDS = 2.0
_MAX_MARGIN = 0.6  # a wider margin rejects every probe
_TARGET_FAR = 0.0005  # with 0, the reserve would be added to a single outlier
# For people outside the fit, as a few people undersample the tail. With half of this reserve, other
# people at the same camera were accepted 30 times as often as those in the fit.
_RESERVE_LOG_ODDS = 2.0

type RequiredMargins = dict[tuple[str, str], list[float]]  # by (enrolled person, impostor)


def compute_required_margins(
    splits: Sequence[SessionSplit], faces: FacesByPath, model_pack: ModelPack, progress: Progress
) -> RequiredMargins:
    """Return, for each impostor probe in `splits`, the smallest margin that rejects it."""
    threshold = PRESETS["default"].threshold
    safe_score = math.log(threshold / (1 - threshold)) - _SAFE_GAP_LOG_ODDS
    step = _MARGIN_STEP_LOG_ODDS / model_pack.space.calibration.slope
    method = create_recognizer_method(DEFAULT_SETTINGS)
    required_margins: RequiredMargins = defaultdict(list)
    for split in track_progress(splits, "Fitting the margin", progress):
        people = {split.person: split.enrollment}
        pending_paths = list(split.impostors)
        margin_by_path = dict.fromkeys(pending_paths, 0.0)
        margin = 0.0
        while pending_paths and margin < _MAX_MARGIN:
            probes = [(path, None) for path in pending_paths]
            trials = method(model_pack.with_margin(margin), people, probes, faces)
            pending_paths = [trial.path for trial in trials if trial.score > safe_score]
            margin += step
            margin_by_path |= {trial.path: margin for trial in trials if trial.predicted_name}
        for path, impostor in split.impostors.items():
            required_margins[split.person, impostor].append(margin_by_path[path])
    return required_margins


def fit_margin(
    model_pack: ModelPack, required_margins: RequiredMargins, excluded_person: str | None = None
) -> ModelPack:
    """Return `model_pack` with the margin for the target FAR plus a reserve.

    It also rejects every impostor in `required_margins`, and is at least the simulated margin.
    Pairs that involve `excluded_person` are left out of the fit.
    """
    margins = [
        margin
        for pair, pair_margins in required_margins.items()
        if excluded_person not in pair
        for margin in pair_margins
    ]
    fitted_margin = float(np.quantile(margins or [0.0], 1 - _TARGET_FAR, method="higher"))
    fitted_margin += _RESERVE_LOG_ODDS / model_pack.space.calibration.slope
    simulated_margin = model_pack.notes.get("simulated_margin", 0.0)
    return model_pack.with_margin(max(fitted_margin, simulated_margin, *margins))
