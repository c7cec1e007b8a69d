"""The state of an inspection: the timeline's cursor, the ground truth and the what-if."""

from collections.abc import Callable, Sequence
from pathlib import Path

from recognition.errors import InputError
from recognition.inspection.context import InspectionContext, SampleCache
from recognition.inspection.ground_truth import (
    DecisionRun,
    GroundTruth,
    Identity,
    TrackKey,
    classify_error,
    list_decision_runs,
)
from recognition.inspection.recording import RecordFactory
from recognition.inspection.recording_file import Recording
from recognition.inspection.recording_writer import RecordingWriter
from recognition.inspection.replay import (
    Replay,
    are_scores_current,
    create_replay,
    is_batch,
    list_segments,
)
from recognition.inspection.replay_task import ReplayTask, SubmitTask
from recognition.inspection.scenario import Footage, ScenarioBuilder
from recognition.inspection.timeline import FrameRecord, Timeline
from recognition.inspection.what_if import WhatIf
from recognition.people import Person
from recognition.progress import Progress, ignore_progress
from recognition.recognizer import Recognizer
from recognition.results import FaceResult, FileResult, FrameResult
from recognition.stream.processor import StreamProcessor

# Receives the finished writer, and the error that ended the recording, if any.
type RecordingCallback = Callable[[RecordingWriter, InputError | None], object]

_MAX_CACHED_PEOPLE = 6


class Inspector:
    """Holds the last minute or a recording. Call it only from the recognizer's thread."""

    def __init__(self, recognizer: Recognizer, progress: Progress = ignore_progress) -> None:
        """`progress` receives reports when many frames are re-identified."""
        self.cursor: int | None = None  # a frame's index; None follows the newest frame
        self.track: int | None = None
        self.what_if = WhatIf()
        # If set, it runs slow replays, and the previous results stay until they finish.
        self.submit_task: SubmitTask | None = None
        self._recognizer = recognizer
        self._progress = progress
        self._factory = RecordFactory(recognizer)
        self._writer: tuple[RecordingWriter, RecordingCallback] | None = None
        self._scenarios = ScenarioBuilder(recognizer, is_batch=False)
        self._reidentification: tuple[object, ReplayTask] | None = None  # with its key
        self._reidentified: Timeline | None = None
        self.open([])

    def open(self, recording: Sequence[FrameRecord]) -> None:
        """Show the saved results of `recording`. If it is empty, reset for live frames."""
        if recording:
            self.stop_recording()
        self.recording = recording
        self.cursor = 0 if recording else None
        self.should_reidentify = False  # selects recomputed results for the open recording
        self._labels: GroundTruth = {}
        self._segments = list_segments(recording)
        self._segment = range(0)  # the recording's frames that `_saved_timeline` holds
        self._saved_timeline = Timeline()
        self._end_seconds = recording[-1].seconds if recording else 0.0
        self._newest_result: FrameResult | None = None
        self._stream: StreamProcessor | None = None
        self._sample_caches: dict[tuple[object, ...], SampleCache] = {}
        self._cancel_reidentification()
        self._set_timeline(self._saved_timeline)

    def close(self) -> None:
        """Finish the recording that is being written, and cancel all background work."""
        self.stop_recording()
        self._cancel_reidentification()
        self._scenarios.cancel()

    def add(self, result: FrameResult, source: str = "", frame_number: int = 0) -> None:
        """Append the recognizer's newest `result`, and move the cursor to it."""
        previous_stream = self._stream
        self._stream = self._recognizer.get_stream()
        record = self._factory.create_record(
            FileResult.from_frame_result(result, source, frame_number),
            is_new_stream=previous_stream is not self._stream,
            run_config=self._factory.get_run_config(result.generation),
            timings=result.timings,
        )
        self._timeline.add(record)
        self._newest_result = result
        self.cursor = None
        self._write(lambda writer: writer.append(record))

    # Recording

    def start_recording(self, path: Path, is_anonymous: bool, on_stop: RecordingCallback) -> None:
        """Write every further frame and label to `path`, until `on_stop` is called.

        Raises `InputError` if a recording is open.
        """
        if self.recording:
            raise InputError("A recording is playing. Choose a camera or a video first.")
        self.stop_recording()
        writer = RecordingWriter(path, is_anonymous)
        for key in self._timeline.records[-1].decisions if self._timeline.records else ():
            writer.set_ground_truth(key, self._labels.get(key))
        self._writer = writer, on_stop

    def stop_recording(self, error: InputError | None = None) -> None:
        """Finish the recording that is being written, if any."""
        if self._writer:
            writer, on_stop = self._writer
            self._writer = None
            writer.close()
            on_stop(writer, error)

    # The cursor

    @property
    def timeline(self) -> Timeline:
        """The last minute, or the part of the recording that the cursor is in."""
        if self.recording:
            if self.index not in self._segment:
                segment = next(segment for segment in self._segments if self.index in segment)
                self._saved_timeline = Timeline(self.recording[segment.start : segment.stop])
                self._segment = segment
            if (timeline := self._get_reidentified() or self._saved_timeline) is not self._timeline:
                self._set_timeline(timeline)
        return self._timeline

    @property
    def is_reidentified(self) -> bool:
        """Whether `timeline` holds recomputed results instead of the saved ones."""
        return self.timeline is not self._saved_timeline

    @property
    def frame_count(self) -> int:
        """The number of frames in the whole recording, or in the last minute."""
        return len(self.recording or self._timeline.records)

    @property
    def index(self) -> int:
        """The index of the frame at the cursor, among `frame_count`; -1 if there is none."""
        last_index = self.frame_count - 1
        return last_index if self.cursor is None else min(self.cursor, last_index)

    @property
    def timeline_index(self) -> int:
        """The index of the frame at the cursor in `timeline`."""
        return self.index - self._segment.start if self.timeline.records else -1

    @property
    def record(self) -> FrameRecord | None:
        """The record at the cursor."""
        return self.timeline.records[self.timeline_index] if self.frame_count else None

    @property
    def end_seconds(self) -> float:
        """The time of the newest frame."""
        return self._end_seconds if self.recording else self._timeline.records[-1].seconds

    @property
    def result(self) -> FrameResult | None:
        """The full result at the cursor, which only the newest frame retains."""
        return self._newest_result if self.index == self.frame_count - 1 else None

    def seek_time(self, seconds: float) -> None:
        """Move the cursor to the frame nearest to `seconds`, where `timeline` ends at 0."""
        if records := self.timeline.records:
            distances = [abs(record.seconds - records[-1].seconds - seconds) for record in records]
            self.cursor = self._segment.start + distances.index(min(distances))

    def seek_error(self, direction: int) -> None:
        """Move to the start of the next (`direction` 1) or previous (-1) run of errors.

        The search wraps around the ends of the recording.
        """
        labels = self.ground_truth
        runs = self._list_runs()
        self._seek_run(
            [run for run in runs if classify_error(run.decision, labels.get(run.key))], direction
        )

    def seek_unlabeled(self) -> None:
        """Select a track that has no label: one in view, or else the next that begins."""
        first_runs = {run.key: run for run in reversed(self._list_runs())}
        runs = [run for key, run in first_runs.items() if key not in self.ground_truth]
        selected_key = self.track_key
        other_runs = [run for run in runs if run.key != selected_key]
        visible_keys = self.record.decisions.keys() if self.record else ()
        in_view = [run for run in other_runs if run.key in visible_keys]
        if in_view and selected_key in self.ground_truth:
            self.track = in_view[0].key[1]
        else:
            self._seek_run(other_runs, 1)

    def get_selected_face(self) -> FaceResult | None:
        """Return the face of `track`. If that is not in the frame, select the largest face."""
        record = self.record
        if not record or not record.faces:
            return None
        face = record.get_face(self.track) or record.faces[0]
        self.track = face.track
        return face

    def restore_selected_face(self) -> FaceResult | None:
        """Return the selected face with its crop, so it can be confirmed, rejected or enrolled."""
        if not (face := self.get_selected_face()) or not self.record:
            return None
        for live_face in self.result.faces if self.result else ():
            if live_face.track == face.track:
                return live_face
        return self.record.restore_face(face, self._recognizer.get_gallery().model_pack)

    # Ground truth

    @property
    def ground_truth(self) -> GroundTruth:
        """The labels of all tracks. The result is never modified."""
        recording = self.recording
        return recording.ground_truth if isinstance(recording, Recording) else self._labels

    @property
    def track_key(self) -> TrackKey | None:
        """The key of the selected face in `ground_truth`."""
        face = self.get_selected_face()
        return (self.record.scene_index, face.track) if face and self.record else None

    def set_ground_truth(self, name: str | None) -> None:
        """Label the selected track as `name`, or as unknown with None. The gallery is unchanged.

        Raises `InputError` if the open recording cannot be written.
        """
        face = self.get_selected_face()
        members = self._recognizer.get_gallery().members
        id_by_name: dict[str | None, str | None] = {
            **{label.name: label.person_id for label in self.ground_truth.values()},
            **{candidate.name: candidate.person for candidate in (face.candidates if face else ())},
            **{member.person.name: person_id for person_id, member in members.items()},
        }
        self._set_label(Identity(name, id_by_name.get(name)))

    def clear_ground_truth(self) -> None:
        """Remove the selected track's label."""
        self._set_label(None)

    def get_footage(self) -> Footage:
        """Return the whole recording, or a copy of the last minute, for use on any thread."""
        return Footage(
            records=self.recording or list(self._timeline.records),
            ground_truth=self.ground_truth,
            is_live=not self.recording,
            track_key=self.track_key,
            person_ids=frozenset(() if self.recording else self._recognizer.get_gallery().members),
        )

    # Panels

    def create_context(self) -> InspectionContext | None:
        """Return the selected face's context for the panels, or None if the frame has no face."""
        records = list(self.timeline.records)
        if not records or not (record := records[self.timeline_index]).faces:
            return None
        face = record.get_face(self.track) or record.faces[0]
        self.track = face.track
        gallery = self._recognizer.get_gallery()
        scenarios = self._scenarios
        scenarios.actual_baseline.neighborhoods.update(records, gallery)
        scenario = None
        if self.what_if:
            scenario = scenarios.build(
                self.what_if,
                records,
                keep_saved_scores=not self.recording or are_scores_current(records, gallery),
                track_key=(record.scene_index, face.track),
                submit_task=self.submit_task,
            )
        else:
            scenarios.cancel()
        saved_config = record.run_config
        is_foreign = bool(self.recording and not scenario) and (
            saved_config.gallery_fingerprint != gallery.fingerprint
            or saved_config.settings.get_parameters() != gallery.settings.get_parameters()
        )
        live_face = self.restore_selected_face() if self.result else None
        is_partial = len(self._segments) > 1
        return InspectionContext(
            records=records,
            index=self.index - self._segment.start,
            actual_face=face,
            actual_gallery=gallery,
            actual_baseline=scenarios.actual_baseline,
            scenario=scenario,
            submit_task=self.submit_task,
            get_actual_runs=self._timeline.get_decision_runs,
            ground_truth=self.ground_truth,
            get_sample_cache=self.get_sample_cache,
            recording_runs=self._list_saved_runs() if is_partial else (),
            live_face=live_face,
            live_solution=self._recognizer.get_stream().solution if live_face else None,
            is_foreign=is_foreign,
        )

    def get_sample_cache(self, person: Person) -> SampleCache:
        """Return the stored crops of `person`. The most recently used people stay in memory."""
        key = person.id, *(sample.id for sample in person.samples)
        cache = self._sample_caches.pop(key, None) or SampleCache(self._recognizer.store, person)
        entries = [*self._sample_caches.items(), (key, cache)]
        self._sample_caches = dict(entries[-_MAX_CACHED_PEOPLE:])
        return cache

    def _write(self, write: Callable[[RecordingWriter], None]) -> None:
        """A full disk ends the recording, and recognition goes on."""
        try:
            if self._writer:
                write(self._writer[0])
        except InputError as error:
            self.stop_recording(error)

    def _set_label(self, label: Identity | None) -> None:
        if not (key := self.track_key):
            return
        if isinstance(self.recording, Recording):
            self.recording.set_ground_truth(key, label)
        else:
            labels = {**self._labels, key: label}
            self._labels = {key: label for key, label in labels.items() if label}
            self._write(lambda writer: writer.set_ground_truth(key, label))

    def _set_timeline(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._scenarios.cancel()
        self._scenarios = ScenarioBuilder(
            self._recognizer, is_batch=is_batch(self.recording), progress=self._progress
        )

    def _list_saved_runs(self) -> Sequence[DecisionRun]:
        if isinstance(self.recording, Recording):
            return self.recording.decision_runs
        return list_decision_runs(record.decisions for record in self.recording)

    def _list_runs(self) -> list[DecisionRun]:
        """Return the decisions of `timeline`, and the saved ones of the recording's other parts."""
        frames = [record.decisions for record in self.timeline.records]
        runs = list_decision_runs(frames, self._segment.start)
        if len(self._segments) > 1:
            runs += [run for run in self._list_saved_runs() if run.start_index not in self._segment]
        return sorted(runs, key=lambda run: run.start_index)

    def _seek_run(self, runs: Sequence[DecisionRun], direction: int) -> None:
        def get_distance(run: DecisionRun) -> int:
            return (direction * (run.start_index - self.index) - 1) % self.frame_count

        if runs:
            run = min(runs, key=get_distance)
            self.cursor = run.start_index
            self.track = run.key[1]

    def _get_reidentified(self) -> Timeline | None:
        """Return None unless it is selected, and while `submit_task` is computing it."""
        if not (self.should_reidentify and self.submit_task):
            self._cancel_reidentification()
            return None
        records = self._saved_timeline.records
        key = self._recognizer.get_gallery(), self._saved_timeline
        if not self._reidentification or self._reidentification[0] != key:
            self._cancel_reidentification()
            recording = self.recording
            store = self._recognizer.store
            config = self._recognizer.config

            def create(progress: Progress) -> Replay:
                return create_replay(recording, Recognizer(store, config=config), progress)

            task = ReplayTask(create, records, self.submit_task, self._progress)
            self._reidentification = key, task
        if not self._reidentified and (replay := self._reidentification[1].poll_replay(records)):
            self._reidentified = Timeline(replay(records))
        return self._reidentified

    def _cancel_reidentification(self) -> None:
        if self._reidentification:
            self._reidentification[1].cancel()
        self._reidentification = None
        self._reidentified = None
