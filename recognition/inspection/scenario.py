"""The results of a timeline under a `WhatIf`.

Three steps each keep their results, so that a change repeats only the steps after it. A full
replay is needed for another engine or other samples, rescoring for another graph or changed
images, and the network for everything.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

from recognition.errors import InputError
from recognition.gallery.gallery import Gallery
from recognition.gallery.identification import identify_frame
from recognition.graph.online import GraphSolution
from recognition.inspection.batch_inference import FrameEvidence, decide_frames
from recognition.inspection.ground_truth import GroundTruth, TrackKey
from recognition.inspection.neighborhoods import NeighborhoodTracker
from recognition.inspection.outcomes import Outcome
from recognition.inspection.recording import create_run_config
from recognition.inspection.recording_file import Recording
from recognition.inspection.replay import (
    FullReplay,
    Replay,
    are_scores_current,
    is_batch,
    update_evidence,
)
from recognition.inspection.replay_task import ReplayTask, SubmitTask
from recognition.inspection.rescoring import Rescorer
from recognition.inspection.timeline import FrameRecord
from recognition.inspection.what_if import WhatIf
from recognition.people import NO_CUES
from recognition.progress import Progress, ignore_progress
from recognition.recognizer import Recognizer
from recognition.results import FaceResult
from recognition.tunables import Stage

# Frames that are computed at a time, without a noticeable delay.
_BATCH_FRAMES = 60
_RESCORED_BATCH_FRAMES = 8
_PREVIEW_FRAMES = 20  # that outline a timeline's curves before the rest is ready
_TASK_SECONDS = 0.5  # after which a background task ends, so that its results are drawn
_TASK_DELAY_SECONDS = 0.1


class Footage(NamedTuple):
    """Frames with their labels."""

    records: Sequence[FrameRecord]
    ground_truth: GroundTruth
    is_live: bool = False  # the last minute, whose face scores stand even after an edit
    track_key: TrackKey | None = None  # of the face whose evidence a what-if overrides
    person_ids: frozenset[str] = frozenset()  # who was enrolled when the last minute was copied

    def validate_people(self, recognizer: Recognizer) -> None:
        """Raise `InputError` if the records may name someone who has since been deleted."""
        if not self.person_ids <= recognizer.get_gallery().members.keys():
            raise InputError("Someone was deleted meanwhile, so nothing was written. Try again.")

    @classmethod
    def from_recording(cls, recording: Recording) -> Self:
        """Return `recording` with its stored labels."""
        return cls(recording, recording.ground_truth)


class HypotheticalFrame(NamedTuple):
    """The full results of one frame under a `WhatIf`."""

    faces: tuple[FaceResult, ...]  # with their crops only if those changed
    solution: GraphSolution | None  # None unless the frame was scored again


@dataclass(frozen=True, eq=False)
class Baseline:
    """The records that a what-if starts from: the actual ones, or those of `replay`."""

    replay: Replay | None = None
    neighborhoods: NeighborhoodTracker = field(default_factory=NeighborhoodTracker)


@dataclass(eq=False, kw_only=True)
class Scenario:
    """The gallery and the results under `what_if`."""

    what_if: WhatIf
    gallery: Gallery
    baseline: Baseline
    rescorer: Rescorer | None = None
    track_key: TrackKey | None = None  # of the face whose evidence `what_if` overrides
    # The network's input, which scenarios share if they differ only in the network.
    evidence: WeakKeyDictionary[FrameRecord, FrameEvidence]

    def __post_init__(self) -> None:
        self._outcomes: WeakKeyDictionary[FrameRecord, tuple[Outcome, ...]] = WeakKeyDictionary()
        self._network_lock = threading.Lock()
        self._future: Future[None] | None = None
        self._is_canceled = False

    def prepare_records(self, records: Sequence[FrameRecord]) -> Sequence[FrameRecord]:
        """Return the baseline of the consecutive `records`, which the other methods take."""
        if replay := self.baseline.replay:
            records = replay(records)
        if self.rescorer:
            self.baseline.neighborhoods.update(records, self.gallery)
        return records

    def identify_record(self, record: FrameRecord) -> HypotheticalFrame:
        """Return the full results for one of the prepared records."""
        solution = None
        frame = _get_saved_evidence(record)
        if self.rescorer:
            neighborhood = self.baseline.neighborhoods[record]
            frame, solution = self.rescorer.rescore_frame(record, neighborhood)
        frame = self._apply_overrides(record, frame)
        with self._network_lock:
            return HypotheticalFrame(identify_frame(*frame, self.gallery), solution)

    def compute_outcomes(self, records: Sequence[FrameRecord]) -> list[tuple[Outcome, ...]]:
        """Return the outcomes of any of the prepared `records`."""
        missing = [record for record in records if record not in self.evidence]
        if self.rescorer:
            neighborhoods = {record: self.baseline.neighborhoods[record] for record in missing}
            frames = self.rescorer.list_evidence(neighborhoods)
        else:
            frames = list(map(_get_saved_evidence, missing))
        for record, frame in zip(missing, frames, strict=True):
            self.evidence[record] = self._apply_overrides(record, frame)
        with self._network_lock:
            return decide_frames([self.evidence[record] for record in records], self.gallery)

    def poll_outcomes(
        self, records: Sequence[FrameRecord], submit_task: SubmitTask | None
    ) -> list[tuple[Outcome, ...] | None]:
        """Return `compute_outcomes(records)`, with None for those that are not ready yet.

        With `submit_task`, each call advances the work in the background, from a coarse sample of
        `records` to all of them. An error there is raised by the next call.
        """
        missing = [record for record in records if record not in self._outcomes]
        batch_size = _RESCORED_BATCH_FRAMES if self.rescorer else _BATCH_FRAMES
        if not submit_task or len(missing) <= batch_size:
            self._store_outcomes(missing)
        elif not self._future or self._future.done():
            finished_future = self._future
            self._future = None
            stride = math.ceil(len(missing) / _PREVIEW_FRAMES)
            sample = missing[::stride]
            if finished_future:
                finished_future.result()
            elif not self.rescorer:
                self._store_outcomes(sample)
            ordered = missing if finished_future else [*sample, *missing]
            delay_seconds = 0.0 if finished_future else _TASK_DELAY_SECONDS
            if self.what_if.changes_image:  # a canceled batch would still occupy the engine
                batch_size = 1
            self._future = submit_task(partial(self._run_task, ordered, batch_size, delay_seconds))
        return [self._outcomes.get(record) for record in records]

    def cancel(self) -> None:
        """Stop the background work for good."""
        self._is_canceled = True

    def _run_task(
        self, records: Sequence[FrameRecord], batch_size: int, delay_seconds: float
    ) -> None:
        # Without a delay, it would take the interpreter's lock from the selected face's panels.
        if not self._is_canceled:
            time.sleep(delay_seconds)
        deadline = time.monotonic() + _TASK_SECONDS
        for batch in batched(records, batch_size, strict=False):
            if self._is_canceled:
                return
            self._store_outcomes([record for record in batch if record not in self._outcomes])
            if time.monotonic() > deadline:
                return

    def _store_outcomes(self, records: Sequence[FrameRecord]) -> None:
        self._outcomes.update(zip(records, self.compute_outcomes(records), strict=True))

    def _apply_overrides(self, record: FrameRecord, frame: FrameEvidence) -> FrameEvidence:
        evidence = []
        for face, item in zip(*frame, strict=True):
            item = update_evidence(item, face, self.gallery)
            is_selected = (record.scene_index, face.track) == self.track_key
            evidence.append(self.what_if.apply_to_evidence(item) if is_selected else item)
        return FrameEvidence(frame.faces, evidence)


def _get_saved_evidence(record: FrameRecord) -> FrameEvidence:
    return FrameEvidence(record.faces, [face.belief.evidence for face in record.faces])


class ScenarioBuilder:
    """Builds scenarios for one timeline, and reuses the steps that the last one shares."""

    def __init__(
        self, recognizer: Recognizer, *, is_batch: bool, progress: Progress = ignore_progress
    ) -> None:
        """`is_batch` states that the timeline's photos were identified jointly, on one graph."""
        self.actual_baseline = Baseline()
        self._recognizer = recognizer
        self._is_batch = is_batch
        self._progress = progress
        # Each is cached with the key that it was computed for.
        self._cached_baseline: tuple[object, Baseline] | None = None
        self._cached_rescorer: tuple[object, Rescorer] | None = None
        self._cached_evidence: tuple[object, WeakKeyDictionary[FrameRecord, FrameEvidence]] | None
        self._cached_evidence = None
        self._cached_scenario: tuple[tuple[Gallery, object], Scenario] | None = None
        self._pending_replay: tuple[object, ReplayTask] | None = None

    def build(
        self,
        what_if: WhatIf,
        records: Sequence[FrameRecord],
        *,
        keep_saved_scores: bool,
        track_key: TrackKey | None = None,
        submit_task: SubmitTask | None = None,
    ) -> Scenario | None:
        """Return the scenario of `what_if` under the recognizer's gallery.

        `keep_saved_scores` allows it to start from the face scores in `records`. `submit_task`
        runs a full replay in the background. Until that is ready, the result is the
        previous scenario, or None if that is of an outdated gallery.
        """
        actual_gallery = self._recognizer.get_gallery()
        overrides_evidence = what_if.cues != NO_CUES or what_if.face_score is not None
        track_key = track_key if overrides_evidence else None
        key = actual_gallery, (what_if, track_key, keep_saved_scores)
        if self._cached_scenario and self._cached_scenario[0] == key:
            self._cancel_replay()
            return self._cached_scenario[1]
        graph_values = what_if.get_stage_values(Stage.GRAPH)
        replay_what_if = WhatIf(
            values=graph_values if self._is_batch else {},  # a batch is solved as a whole
            engine=what_if.engine,
            excluded_sample_ids=what_if.excluded_sample_ids,
        )
        baseline: Baseline | None = self.actual_baseline
        if replay_what_if or not keep_saved_scores:
            baseline = self._get_baseline(actual_gallery, replay_what_if, records, submit_task)
        if not baseline:
            cached = self._cached_scenario
            return cached[1] if cached and cached[0][0] is actual_gallery else None
        gallery = baseline.replay.gallery if baseline.replay else actual_gallery
        rescorer = None
        if what_if.changes_image or graph_values != replay_what_if.values:
            values = graph_values | what_if.get_stage_values(Stage.FACE)
            rescorer = self._get_rescorer(gallery, WhatIf(values, strokes=what_if.strokes))
            gallery = rescorer.gallery
        settings = what_if.apply_to_settings(actual_gallery.settings)
        final_gallery = gallery.with_settings(settings)
        quality_config = final_gallery.config.quality
        evidence_key = gallery, quality_config, what_if.cues, what_if.face_score, track_key
        if not self._cached_evidence or self._cached_evidence[0] != evidence_key:
            self._cached_evidence = evidence_key, WeakKeyDictionary()
        scenario = Scenario(
            what_if=what_if,
            gallery=final_gallery,
            baseline=baseline,
            rescorer=rescorer,
            track_key=track_key,
            evidence=self._cached_evidence[1],
        )
        self.cancel()
        self._cached_scenario = key, scenario
        return scenario

    def cancel(self) -> None:
        """Stop the work that was passed to `submit_task`, and forget the last scenario."""
        self._cancel_replay()
        if self._cached_scenario:
            self._cached_scenario[1].cancel()
            self._cached_scenario = None

    def _cancel_replay(self) -> None:
        if self._pending_replay:
            self._pending_replay[1].cancel()
            self._pending_replay = None

    def _get_rescorer(self, gallery: Gallery, what_if: WhatIf) -> Rescorer:
        key = gallery, what_if
        if not self._cached_rescorer or self._cached_rescorer[0] != key:
            settings = what_if.apply_to_settings(gallery.settings)
            self._cached_rescorer = key, Rescorer(gallery.with_settings(settings), what_if)
        return self._cached_rescorer[1]

    def _get_baseline(
        self,
        gallery: Gallery,
        what_if: WhatIf,
        records: Sequence[FrameRecord],
        submit_task: SubmitTask | None,
    ) -> Baseline | None:
        """Return None while `submit_task` is preparing the replay."""
        key = gallery, what_if
        if self._cached_baseline and self._cached_baseline[0] == key:
            return self._cached_baseline[1]
        replay: Replay | None
        if submit_task:
            if not self._pending_replay or self._pending_replay[0] != key:
                self._cancel_replay()
                create_replay = self._create_replay_factory(gallery, what_if)
                task = ReplayTask(create_replay, records, submit_task, self._progress)
                self._pending_replay = key, task
            replay = self._pending_replay[1].poll_replay(records)
        else:
            replay = self._create_replay_factory(gallery, what_if)(self._progress)
        if not replay:
            return None
        self._pending_replay = None
        self._cached_baseline = key, Baseline(replay)
        return self._cached_baseline[1]

    def _create_replay_factory(
        self, gallery: Gallery, what_if: WhatIf
    ) -> Callable[[Progress], Replay]:
        """The factory accesses neither `self` nor its recognizer, so any thread may call it."""
        store = self._recognizer.store
        config = self._recognizer.config
        analyzer = self._recognizer.get_analyzer()
        settings = what_if.apply_to_settings(gallery.settings)
        run_config = create_run_config(self._recognizer, self._is_batch)

        def create_replay(progress: Progress) -> Replay:
            base_gallery = gallery
            if engine := what_if.engine:
                recognizer = Recognizer(store, engine=engine, config=config, progress=progress)
                base_gallery = recognizer.get_gallery()
            replay_gallery = base_gallery.with_settings(settings, what_if.excluded_sample_ids)
            return FullReplay(
                replay_gallery, replace(run_config, settings=settings), analyzer, progress
            )

        return create_replay


def create_scenarios(
    footage: Footage, recognizer: Recognizer, what_ifs: Sequence[WhatIf]
) -> list[Scenario]:
    """Return a scenario of `footage` for each of `what_ifs`. They share what steps they can."""
    records = footage.records
    keep_saved_scores = footage.is_live or are_scores_current(records, recognizer.get_gallery())
    builder = ScenarioBuilder(recognizer, is_batch=is_batch(records))
    scenarios = [
        builder.build(what_if, (), keep_saved_scores=keep_saved_scores, track_key=footage.track_key)
        for what_if in what_ifs
    ]
    return [scenario for scenario in scenarios if scenario]
