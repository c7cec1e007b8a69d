"""The inspection context: the input from which every panel's content is computed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recognition.analysis import Face
from recognition.arrays import Floats, l2_normalize
from recognition.engines.model_pack import get_built_in_pack
from recognition.faces.alignment import FaceCrop
from recognition.faces.quality import measure_quality
from recognition.fusion.parameters import Parameters
from recognition.gallery.gallery import Gallery
from recognition.gallery.serialization import read_crop
from recognition.gallery.store import Store
from recognition.graph.attribution import (
    EdgeKind,
    ScoreAttribution,
    attribute_score,
    attribute_to_unknown,
)
from recognition.graph.online import GraphSolution
from recognition.inspection.ground_truth import (
    DecisionRun,
    GroundTruth,
    Identity,
    list_decision_runs,
)
from recognition.inspection.outcomes import Outcome
from recognition.inspection.replay_task import SubmitTask
from recognition.inspection.rescoring import Rescorer
from recognition.inspection.scenario import Baseline, HypotheticalFrame, Scenario
from recognition.inspection.timeline import FrameRecord, is_embedded_by
from recognition.inspection.what_if import WhatIf
from recognition.people import Person, SampleKind
from recognition.results import Candidate, FaceResult


class NoContentError(Exception):
    """A panel has no content. The message gives the reason, and is shown as its placeholder."""


class SampleCache:
    """A person's stored crops and their statistics, each computed on first access."""

    def __init__(self, store: Store, person: Person) -> None:
        self.person = person
        self._store = store

    @cached_property
    def crops(self) -> dict[int, FaceCrop]:
        """The crops by sample id, including those of rejected faces."""
        return {sample.id: read_crop(self._store, sample.id) for sample in self.person.samples}

    @cached_property
    def brightness_values(self) -> list[float]:
        """The brightness of each face sample."""
        return [
            measure_quality(crop.image.shape, crop.mesh, crop).brightness
            for crop in self._list_face_crops()
        ]

    @cached_property
    def pcanet_template(self) -> Floats:
        """(D,) the normalized mean embedding under the built-in PCANet, whatever the engine."""
        engine = get_built_in_pack().engine
        embeddings = [engine.embed_crop(crop).embedding for crop in self._list_face_crops()]
        return l2_normalize(np.sum(embeddings, axis=0))

    def _list_face_crops(self) -> list[FaceCrop]:
        return [self.crops[sample.id] for sample in self.person.face_samples]


@dataclass(frozen=True, eq=False, kw_only=True)
class InspectionContext:
    """The selected face in the selected frame, with its timeline and gallery."""

    records: Sequence[FrameRecord]
    index: int  # of the selected frame
    actual_face: FaceResult
    actual_gallery: Gallery
    actual_baseline: Baseline
    scenario: Scenario | None  # None without a what-if
    submit_task: SubmitTask | None  # computes `hypothetical_outcomes` in the background
    ground_truth: GroundTruth
    get_actual_runs: Callable[[], Sequence[DecisionRun]]  # the decisions in `records`
    get_sample_cache: Callable[[Person], SampleCache]
    # The decisions of a whole recording, if `records` are only a part of it.
    recording_runs: Sequence[DecisionRun] = ()
    live_face: Face | None = None  # with its crop, which only the newest frame retains
    live_solution: GraphSolution | None = None  # of the stream's newest frame
    is_foreign: bool = False  # the results were saved under another gallery or other settings

    @property
    def record(self) -> FrameRecord:
        """The selected frame."""
        return self.records[self.index]

    @property
    def label(self) -> Identity | None:
        """The ground truth of the selected face, or None if it has none."""
        return self.ground_truth.get((self.record.scene_index, self.actual_face.track))

    @property
    def face(self) -> FaceResult:
        """The selected face under `scenario`."""
        frame = self._hypothetical_frame
        return frame.faces[self._record_index] if frame else self.actual_face

    @property
    def gallery(self) -> Gallery:
        """The gallery under `scenario`."""
        return self.scenario.gallery if self.scenario else self.actual_gallery

    @cached_property
    def hypothetical_outcomes(self) -> Sequence[tuple[Outcome, ...] | None]:
        """Those of each of `records` under `scenario`, with None while they are computed."""
        scenario = self.scenario
        return scenario.poll_outcomes(self._baseline_records, self.submit_task) if scenario else ()

    @cached_property
    def changed_indices(self) -> list[int]:
        """The indices of the `records` whose names differ under `scenario`."""
        return [
            index
            for index, outcomes in enumerate(self.hypothetical_outcomes)
            if outcomes
            and [outcome.identity.name for outcome in outcomes]
            != [face.name for face in self.records[index].faces]
        ]

    @cached_property
    def hypothetical_runs(self) -> list[DecisionRun]:
        """The decisions in `hypothetical_outcomes`."""
        return list_decision_runs(
            {(record.scene_index, outcome.track): outcome.identity for outcome in outcomes}
            if outcomes
            else {}
            for record, outcomes in zip(self.records, self.hypothetical_outcomes, strict=True)
        )

    @property
    def parameters(self) -> Parameters:
        """The parameters under which `face` was identified."""
        return self.face.belief.rule.parameters

    @cached_property
    def restored_face(self) -> Face:
        """The selected face with its crop under `scenario`, embedded by the engine of `gallery`."""
        if self.face.crop.image.size:
            return self.face
        if self.live_face and self.live_face.pack_id == self.gallery.model_pack.id:
            return self.live_face
        return self.record.restore_face(self.face, self.gallery.model_pack)

    @property
    def best_candidate(self) -> Candidate:
        """The most probable candidate. Raises `NoContentError` if there is none."""
        if not self.face.candidates:
            raise NoContentError("Enroll someone to see this.")
        return self.face.candidates[0]

    @property
    def has_samples(self) -> bool:
        """Whether `sample_cache` is available."""
        member = self.face.candidates and self.gallery.members.get(self.best_candidate.person)
        return bool(member and member.person.face_samples) and not self.is_foreign

    @property
    def sample_cache(self) -> SampleCache:
        """The best candidate's samples. Raises `NoContentError` if `gallery` holds none."""
        candidate = self.best_candidate
        self.require_matching_gallery()
        if not self.has_samples:
            raise NoContentError(f"{candidate.name} has no face in this gallery.")
        return self.get_sample_cache(self.gallery.members[candidate.person].person)

    @cached_property
    def required_score(self) -> float | None:
        """The lowest face score that names the best candidate; None if no single score does."""
        return self.face.belief.find_required_face_score()

    @cached_property
    def attribution(self) -> ScoreAttribution:
        """The graph's edges and flows between the face and its best candidate."""
        actual_face = self.actual_face
        if not self.has_samples:
            model_pack = self.gallery.model_pack
            # Prefer the node that was scored, since a past frame's JPEG crop only approximates it.
            face = self.face if is_embedded_by(self.face, model_pack) else self.restored_face
            return attribute_to_unknown(face.node, model_pack.space)
        person = self.sample_cache.person
        attribution = attribute_score(self.solution, self.face_index, person.id)
        score = self.face.face_scores.get(person.id, attribution.score)
        is_actual = score == actual_face.face_scores.get(person.id)
        attribution = attribution.with_score(
            score, EdgeKind.EARLIER if is_actual else EdgeKind.HYPOTHETICAL
        )
        rejected = [sample for sample in person.samples if sample.kind == SampleKind.REJECTED]
        samples_by_kind = {EdgeKind.SAMPLE: person.face_samples, EdgeKind.REJECTED: rejected}
        crops = self.sample_cache.crops
        groups = []
        for group in attribution.edge_groups:
            images = tuple(crops[sample.id].image for sample in samples_by_kind.get(group.kind, ()))
            groups.append(group._replace(images=images))
        return replace(attribution, name=person.name, edge_groups=tuple(groups))

    def require_matching_gallery(self) -> None:
        """Raise `NoContentError` if `is_foreign`: a gallery cannot explain another's results."""
        if self.is_foreign:
            raise NoContentError(
                "These results were saved under another gallery or other settings. "
                "Press Judge again to see this."
            )

    @property
    def solution(self) -> GraphSolution:
        """The graph of the selected frame under `scenario`."""
        return self._solution_and_index[0]

    @property
    def face_index(self) -> int:
        """The index of the selected face among the faces of `solution`."""
        return self._solution_and_index[1]

    @property
    def _record_index(self) -> int:
        return self.record.faces.index(self.actual_face)

    @cached_property
    def _solution_and_index(self) -> tuple[GraphSolution, int]:
        """Only the newest frame's solution is retained. Any other is solved again."""
        frame = self._hypothetical_frame
        if frame and frame.solution:
            return frame.solution, self._record_index
        baseline = self.scenario.baseline if self.scenario else self.actual_baseline
        solution = self.live_solution
        if solution and solution.labels is self.actual_gallery.labels and not baseline.replay:
            vectors = solution.nodes.nodes.vectors[len(solution.background.faces) :]
            for index, vector in enumerate(vectors):
                if np.array_equal(vector[None], self.actual_face.node.vectors):
                    return solution, index
        baseline.neighborhoods.update(self._baseline_records, self.gallery)
        record = self._baseline_records[self.index]
        rescorer = Rescorer(self.gallery, WhatIf())
        solution = rescorer.rescore_frame(record, baseline.neighborhoods[record]).solution
        assert solution
        return solution, self._record_index

    @cached_property
    def _baseline_records(self) -> Sequence[FrameRecord]:
        return self.scenario.prepare_records(self.records) if self.scenario else self.records

    @cached_property
    def _hypothetical_frame(self) -> HypotheticalFrame | None:
        scenario = self.scenario
        return scenario.identify_record(self._baseline_records[self.index]) if scenario else None
