"""The state behind the window. Only the recognition thread may access it."""

import itertools
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from app.live.errors import format_error
from app.live.messages import FrameUpdate, GalleryState, PanelId, PanelRequest, TimelinePosition
from app.live.recent_visits import RecentVisits
from app.live.speech_monitor import SpeechMonitor
from app.live.workflows import Prompt, Workflow
from app.sources.demo import DemoScene
from app.sources.file_sources import RecordingSource
from app.sources.microphone import Microphone
from recognition import (
    Cues,
    Face,
    FrameResult,
    Image,
    InputError,
    Person,
    Progress,
    Recognizer,
    Store,
    list_installed_engines,
)
from recognition.inspection import (
    Footage,
    InspectionContext,
    Inspector,
    NoContentError,
    RecordingCallback,
    SubmitTask,
    WhatIf,
)
from recognition.media import Frame
from recognition.sources import Source, SourceFault, get_source_cues

NO_FACE_MESSAGE = "No face in view."
_PANEL_REFRESH_SECONDS = 0.2


class Session:
    """Owns the recognizer, the timeline and the active workflow, and builds updates from them."""

    def __init__(self, data_directory: Path, is_guest: bool, progress: Progress) -> None:
        """`progress` receives reports when stored samples have to be embedded again."""
        self._data_directory = data_directory
        self._is_guest = is_guest
        self._progress = progress
        self._recognizer_and_inspector: tuple[Recognizer, Inspector] | None = None
        self._source: Source | None = None  # None while paused
        self._recording: RecordingSource | None = None  # stays set while paused
        self._frame_counter = itertools.count()
        self._is_stale = False  # the source's latest frame or fault is not on the timeline
        self._workflow: Workflow[Any] | None = None
        self._prompt: Prompt | None = None
        self._speech_monitor: SpeechMonitor | None = None
        self._recent_visits = RecentVisits()
        self._panel_requests: Mapping[PanelId, PanelRequest] = {}
        self._refresh_time_by_group: dict[int, float] = {}
        self._reported_generation: int | None = None
        self._name_by_person_id: dict[str, str] = {}  # as of `_reported_generation`
        self._guest_model_pack: str | None = None  # guest mode starts with the last used engine

    @property
    def recognizer(self) -> Recognizer:
        """The recognizer, which is opened on first access."""
        return self._ensure_open()[0]

    @property
    def source(self) -> Source | None:
        """The playing source, or None while paused."""
        return self._source

    @property
    def workflow(self) -> Workflow[Any] | None:
        """The active workflow."""
        return self._workflow

    @property
    def _inspector(self) -> Inspector:
        return self._ensure_open()[1]

    # Commands

    def open_gallery(self, is_guest: bool) -> None:
        """Switch to a new, empty in-memory gallery if `is_guest`, and else to the stored one."""
        self.close()
        self._is_guest = is_guest
        self._recognizer_and_inspector = None
        self._reported_generation = None
        self._name_by_person_id = {}
        self._recent_visits = RecentVisits()
        if self._recording:
            self._inspector.open(self._recording.records)
        self.set_workflow(None)

    def set_source(self, source: Source | None, reset: bool) -> None:
        """Play `source`, or pause with None. `reset` clears the tracks and the timeline."""
        self._source = source
        self.set_workflow(None)
        if source and reset:
            self._recording = source if isinstance(source, RecordingSource) else None
            self._frame_counter = itertools.count()
            self._is_stale = False
            if self._recognizer_and_inspector or self._recording:
                self.recognizer.new_stream()
                self._inspector.open(self._recording.records if self._recording else [])
        elif source and self._recognizer_and_inspector and not self._recording:
            self._inspector.cursor = None

    def set_microphone(self, microphone: Microphone | None) -> None:
        """Use the audio of `microphone` as a cue, or stop with None."""
        self._speech_monitor = SpeechMonitor(microphone) if microphone else None

    def set_workflow(self, workflow: Workflow[Any] | None) -> None:
        """Pass every further result to `workflow`. None cancels the active one.

        Raises `InputError` if a workflow is started while a recording is open.
        """
        if workflow and self._recording:
            raise InputError("A recording cannot follow prompts. Choose a camera or a video.")
        self._workflow = workflow
        self._prompt = None

    def select_track(self, track: int) -> None:
        """Make `track` the face that the panels explain."""
        self._inspector.track = track

    def seek_frame(self, frames_back: int) -> None:
        """Move the cursor to `frames_back` frames before the newest."""
        self._inspector.cursor = max(self._inspector.frame_count - 1 - frames_back, 0)
        self._sync_recording_position()

    def seek_time(self, seconds: float) -> None:
        """Move the cursor to the frame nearest to `seconds`, where History ends at 0."""
        self._inspector.seek_time(seconds)
        self._sync_recording_position()

    def seek_unlabeled(self) -> None:
        """Select the next face that has no ground truth."""
        self._inspector.seek_unlabeled()
        self._sync_recording_position()

    def seek_error(self, direction: int) -> None:
        """Move the cursor to the next (`direction` 1) or the previous (-1) misidentification."""
        self._inspector.seek_error(direction)
        self._sync_recording_position()

    def set_ground_truth(self, name: str | None) -> None:
        """Label the selected track as the person `name`, or as unknown with None."""
        self._inspector.set_ground_truth(name)

    def clear_ground_truth(self) -> None:
        """Remove the selected track's label."""
        self._inspector.clear_ground_truth()

    def start_recording(self, path: Path, is_anonymous: bool, on_stop: RecordingCallback) -> None:
        """Write every further frame and label to `path`, until `on_stop` is called."""
        self._inspector.start_recording(path, is_anonymous, on_stop)

    def stop_recording(self) -> None:
        """Finish the recording that is being written, if any."""
        self._inspector.stop_recording()

    def set_reidentified(self, is_enabled: bool, submit_task: SubmitTask) -> None:
        """Select recomputed or saved results for the recording. `submit_task` computes them."""
        self._inspector.submit_task = submit_task
        self._inspector.should_reidentify = is_enabled

    def set_what_if(self, what_if: WhatIf, submit_task: SubmitTask) -> None:
        """Compute the panels under the overrides in `what_if`. `submit_task` runs slow replays."""
        self._inspector.submit_task = submit_task
        self._inspector.what_if = what_if

    def set_panel_requests(self, requests: Mapping[PanelId, PanelRequest]) -> None:
        """Compute content only for `requests`, which are the visible panels."""
        self._panel_requests = requests

    def close(self) -> None:
        """Release the gallery."""
        if self._recognizer_and_inspector:
            self._inspector.close()
            self.recognizer.close()

    # Frames

    def process_frame(self, item: Frame | SourceFault) -> FrameUpdate:
        """Identify the faces in `item`, or pass it on if it is a fault of the source."""
        assert self._source
        self._is_stale = True
        if isinstance(item, SourceFault):
            if self._workflow:  # an empty result pauses the guide, and lets a check time out
                blank_image = np.zeros((1, 1, 3), np.uint8)
                empty_result = FrameResult(blank_image, (), time.monotonic(), -1)
                self._prompt = self._workflow.process_result(empty_result)
            return FrameUpdate(image=item.image, prompt=self._prompt, fault=item)
        if self._recording:
            self._inspector.cursor = item.index
            self._is_stale = False
            return self.build_update()
        if self._speech_monitor:
            self._speech_monitor.poll(self.recognizer)
        source = self._source
        cues = (
            source.get_cues(item.seconds)
            if isinstance(source, DemoScene)
            else get_source_cues(source)
        )
        result = self.recognizer.process(item.image, item.seconds, cues)
        if item.file:
            self._inspector.add(result, str(item.file), item.index)
        else:
            self._inspector.add(result, self._source.name, next(self._frame_counter))
        self._is_stale = False
        if self._workflow:
            self._prompt = self._workflow.process_result(result, self._inspector.track)
        return self.build_update()

    def handle_error(self, item: Frame | SourceFault | None, error: Exception) -> FrameUpdate:
        """Return the update that reports `error`, raised while processing `item` (if any)."""
        self._is_stale |= item is not None
        fault = SourceFault("Cannot recognize", format_error(error))
        return FrameUpdate(image=item.image if item else None, fault=fault)

    @property
    def is_workflow_finished(self) -> bool:
        """Whether `finish_workflow` is due."""
        return bool(self._prompt and self._prompt.finished)

    def finish_workflow(self) -> Any:
        """End the active workflow, and return its result."""
        workflow = self._workflow
        assert workflow and self._source
        self.set_workflow(None)
        return workflow.finish(get_source_cues(self._source))

    # Queries

    def get_footage(self) -> tuple[Footage, WhatIf]:
        """Return the open recording or a copy of the last minute, and the what-if in force."""
        return self._inspector.get_footage(), self._inspector.what_if

    def load_thumbnails(self, person: Person) -> dict[int, Image]:
        """Return the crops of `person` by sample id, or none if the person has been deleted."""
        if person.id not in self.recognizer.get_gallery().members:
            return {}
        crops = self._inspector.get_sample_cache(person).crops
        return {sample_id: crop.image for sample_id, crop in crops.items()}

    def build_update(self) -> FrameUpdate:
        """Return the frame at the cursor."""
        inspector = self._inspector
        if self._should_hide_results() or not (record := inspector.record):
            return FrameUpdate()
        label = inspector.ground_truth.get(key) if (key := inspector.track_key) else None
        position = TimelinePosition(
            index=inspector.index,
            frame_count=inspector.frame_count,
            seconds=record.seconds - inspector.end_seconds,
            timings=inspector.timeline.compute_timings(inspector.timeline_index),
            frame_label=record.label,
            recording_name=self._recording.name if self._recording else None,
            is_reidentified=inspector.is_reidentified,
            engine=record.run_config.engine,
            truth_text=label.text if label else "",
        )
        return FrameUpdate(
            image=inspector.result.image if inspector.result else record.decode_image(),
            faces=record.faces,
            labels=inspector.result.labels if inspector.result else {},
            visits=() if self._recording else self._recent_visits.update_entries(self.recognizer),
            selected=inspector.get_selected_face(),
            correctable=inspector.restore_selected_face(),
            position=position,
            prompt=self._prompt,
            audio_status=self._speech_monitor.status if self._speech_monitor else None,
        )

    def plan_panel_refresh(self, refresh_all: bool) -> list[Callable[[], dict[PanelId, object]]]:
        """Return a function for each refresh group, which computes its visible panels' content.

        That is every group, the quickest first, if `refresh_all`, and else the oldest if it is due.
        """
        now = time.monotonic()
        age_by_group = {
            group: now - self._refresh_time_by_group.get(group, 0.0)
            for _, group in self._panel_requests.values()
        }
        groups = sorted(age_by_group)
        if not refresh_all:
            oldest = sorted(age_by_group, key=age_by_group.__getitem__, reverse=True)[:1]
            groups = [group for group in oldest if age_by_group[group] >= _PANEL_REFRESH_SECONDS]
        self._refresh_time_by_group |= dict.fromkeys(groups, now)
        context = (
            self._inspector.create_context() if groups and not self._should_hide_results() else None
        )

        def compute_contents(group: int) -> dict[PanelId, object]:
            return {
                panel_id: _compute_content(request, context)
                for panel_id, request in self._panel_requests.items()
                if request.refresh_group == group
            }

        return [partial(compute_contents, group) for group in groups]

    def poll_gallery(self) -> GalleryState | None:
        """Return the gallery's state if any process has changed it since the last call."""
        recognizer = self.recognizer
        gallery = recognizer.get_gallery()
        if gallery.generation == self._reported_generation:
            return None
        self._reported_generation = gallery.generation
        people = tuple(member.person for member in gallery.members.values())
        previous_names = self._name_by_person_id
        self._name_by_person_id = {person.id: person.name for person in people}
        is_name_removed = bool(previous_names.items() - self._name_by_person_id.items())
        self._refresh_timeline(gallery.generation, is_name_removed)
        self._guest_model_pack = recognizer.settings.pack
        return GalleryState(
            people=people,
            settings=recognizer.settings,
            engine=recognizer.engine,
            installed_engines=tuple(list_installed_engines(recognizer.store.packs_directory)),
            next_undo=recognizer.store.get_undo_label(),
            next_redo=recognizer.store.get_redo_label(),
            is_guest=self._is_guest,
        )

    def _refresh_timeline(self, generation: int, is_name_removed: bool) -> None:
        """Drop or recompute the results that the change to gallery `generation` has outdated."""
        inspector = self._inspector
        paused_result = None if self._source or self._is_stale else inspector.result
        record = inspector.record
        if is_name_removed and not self._recording:
            inspector.open([])  # the last minute would still show the old name
        if paused_result and record and paused_result.generation != generation:
            cues_by_track = {face.track: face.cues for face in paused_result.faces}

            def read_sensors(face: Face) -> Cues:
                measured = cues_by_track.get(face.track, Cues())
                return Cues(height=measured.height, time=measured.time)

            result = self.recognizer.process(
                paused_result.image, paused_result.seconds, read_sensors
            )
            inspector.add(result, record.source, record.frame_number)

    def _sync_recording_position(self) -> None:
        if self._recording:
            self._recording.position = self._inspector.index

    def _should_hide_results(self) -> bool:
        """After a fault, earlier results are shown only if the user has paused and seeked."""
        return self._is_stale and (bool(self._source) or self._inspector.cursor is None)

    def _ensure_open(self) -> tuple[Recognizer, Inspector]:
        """Open lazily, so that a corrupt gallery is reported like any other error."""
        if not self._recognizer_and_inspector:
            if self._is_guest:
                store = Store(None, self._data_directory)
                store.initialize_settings(pack=self._guest_model_pack)
            else:
                store = Store(self._data_directory)
            recognizer = Recognizer(store, progress=self._progress)
            self._recognizer_and_inspector = recognizer, Inspector(recognizer, self._progress)
        return self._recognizer_and_inspector


def _compute_content(request: PanelRequest, context: InspectionContext | None) -> object:
    try:
        return request.compute_content(context) if context else NO_FACE_MESSAGE
    except NoContentError as error:
        return str(error)
