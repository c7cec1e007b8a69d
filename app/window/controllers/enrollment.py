"""The ways to enroll: guided, by voice, from files, or from a face or a visitor in view."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import FrameUpdate
from app.live.worker import RecognitionWorker
from app.live.workflows import VoiceEnrollmentWorkflow
from app.sources.demo import DemoScene
from app.window.controllers.guided_enrollment import GuidedEnrollmentController
from app.window.controllers.microphone import MicrophoneController
from app.window.controllers.playback import PlaybackController
from app.window.gallery_model import GalleryModel
from app.window.menus import add_action
from app.window.notifier import Notifier
from app.window.progress_dialogs import ProgressDialogs
from recognition import (
    Enrollment,
    FaceResult,
    InputError,
    Progress,
    Recognizer,
    UnsureError,
    clean_name,
    format_count,
)
from recognition.sources import Source
from widgets.common.controls import create_check_box, truncate_label
from widgets.dialogs.choosers import choose_face
from widgets.dialogs.message import ConfirmDialog, show_message
from widgets.dialogs.person_form import prompt_for_person
from widgets.dialogs.side_sheet import SideSheet

_FORM_HINT = "Only the name is needed. A known name gains the new samples."
_NO_VIDEO_TEXT = (
    "The guide needs a camera or a video. Choose a source, or drop photos on the window."
)
_SPEECH_OPTION = "Then speak for ten seconds\n(switches the microphone on)"
_MAX_LISTED_SKIPS = 8


class EnrollmentController:
    """Asks for a name, runs the enrollment, and reports its result."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        worker: RecognitionWorker,
        progress_dialogs: ProgressDialogs,
        notifier: Notifier,
        gallery: GalleryModel,
        playback: PlaybackController,
        microphone: MicrophoneController,
        guided_enrollment: GuidedEnrollmentController,
    ) -> None:
        self._window = window
        self._worker = worker
        self._progress_dialogs = progress_dialogs
        self._notifier = notifier
        self._gallery = gallery
        self._playback = playback
        self._microphone = microphone
        self._guided_enrollment = guided_enrollment
        self._has_video = False
        self.action = add_action(menu, "&Enroll…", self._prompt_for_guided_enrollment, "Ctrl+E")
        self.action.setEnabled(False)
        worker.frame_ready.connect(self._on_frame_ready)
        playback.source_started.connect(self._on_source_started)
        guided_enrollment.enrolled.connect(self._report_enrollment)

    def enroll_with_guide(
        self, name: str, details: dict[str, Any], with_speech: bool = False
    ) -> None:
        """Start a guided enrollment of `name`, with the `details` of `PersonForm`.

        `with_speech` adds a voice sample. Without video, or with an invalid name, a dialog opens.
        """
        if not self._has_video:
            show_message(self._window, "There is no picture", _NO_VIDEO_TEXT)
            return
        try:
            name = clean_name(name)
        except InputError as error:
            self._notifier.show_error(error)
            return
        self._playback.resume()
        microphone = self._microphone.enable() if with_speech else None
        self._guided_enrollment.start(name, details, microphone)

    def enroll_voice(self, name: str) -> None:
        """Switch the microphone on, and record a voice sample for `name`."""
        microphone = self._microphone.enable()
        self._worker.start_workflow(
            lambda session: VoiceEnrollmentWorkflow(
                session.recognizer, microphone, name=name, details={}
            ),
            self._report_enrollment,
        )

    def enroll_files(self, paths: Sequence[Path]) -> None:
        """Ask for a name, and enroll it from the photos, videos and sounds in `paths`."""
        source_text = paths[0].name if len(paths) == 1 else format_count(len(paths), "file")
        text = f"From {source_text}. {_FORM_HINT}"
        on_accept = partial(self._run_file_enrollment, paths)
        prompt_for_person(self._window, "Who is this?", text, "Enroll", on_accept)

    def enroll_face(self, face: FaceResult) -> None:
        """Ask for a name, and enroll it from the samples in the track of `face`."""

        def enroll(name: str, details: dict[str, Any]) -> None:
            self._worker.submit_job(
                lambda session: session.recognizer.enroll(name, face, **details),
                self._report_enrollment,
            )

        text = f"The looks that were seen of the selected face are stored. {_FORM_HINT}"
        prompt_for_person(
            self._window, "Enroll this face", text, "Enroll", enroll, dialog_type=SideSheet
        )

    def enroll_visitor(self, visitor: int) -> None:
        """Ask for a name, and enroll it from all visits of the unknown person number `visitor`."""

        def enroll(name: str, details: dict[str, Any]) -> None:
            self._worker.submit_job(
                lambda session: session.recognizer.enroll_visitor(visitor, name, **details),
                self._report_enrollment,
            )

        text = f"The looks from all visits of Visitor {visitor} are stored. {_FORM_HINT}"
        title = f"Enroll this face: Visitor {visitor}"
        prompt_for_person(self._window, title, text, "Enroll", enroll)

    def _run_file_enrollment(
        self, paths: Sequence[Path], name: str, details: dict[str, Any], pick: int | None = None
    ) -> None:
        def enroll(recognizer: Recognizer, progress: Progress) -> Enrollment | UnsureError:
            try:
                return recognizer.enroll(name, paths, pick=pick, progress=progress, **details)
            except UnsureError as error:
                return error

        def handle_result(result: Enrollment | UnsureError) -> None:
            if isinstance(result, Enrollment):
                self._report_enrollment(result)
                return
            faces = [
                (choice.faces[0].crop.image, choice.format_label()) for choice in result.choices
            ]
            retry = partial(self._run_file_enrollment, paths, name, details)
            choose_face(self._window, name, faces, retry)

        self._progress_dialogs.run_task("Enrolling", enroll, handle_result)

    def _prompt_for_guided_enrollment(self) -> None:
        text = f"Then follow the arrow with your head, for about ten seconds. {_FORM_HINT}"
        speech_box = create_check_box(_SPEECH_OPTION, "Enroll the voice too")

        def start(name: str, details: dict[str, Any]) -> None:
            self.enroll_with_guide(name, details, with_speech=speech_box.isChecked())

        prompt_for_person(
            self._window,
            "Enroll",
            text,
            "Start",
            start,
            extra_fields=[speech_box],
            dialog_type=SideSheet,
        )

    def _on_frame_ready(self, update: FrameUpdate) -> None:
        self._has_video = update.image is not None and not update.fault
        is_busy = bool(update.prompt) or self._guided_enrollment.is_active
        self.action.setEnabled(self._has_video and not is_busy)

    def _on_source_started(self, source: Source) -> None:
        self._has_video = False
        self.action.setEnabled(False)
        self._guided_enrollment.reset_tracks()
        if isinstance(source, DemoScene) and source.guided_name:
            self._guided_enrollment.start(source.guided_name, details={}, microphone=None)

    def _report_enrollment(self, enrollment: Enrollment) -> None:
        if enrollment.is_new:
            status = f"Enrolled {enrollment.name} with {_format_sample_counts(enrollment)}."
        else:
            status = _format_addition(enrollment, enrollment.name)
        self._notifier.show_status(status)
        # If nothing was added, undo would revert an unrelated edit.
        if enrollment.doubtful and enrollment.added:
            self._prompt_for_undo(enrollment)
        elif enrollment.look_alike:
            self._warn_of_look_alike(enrollment, enrollment.look_alike)
        if enrollment.skipped:
            title = f"{format_count(len(enrollment.skipped), 'input')} skipped"
            show_message(self._window, title, _format_skipped_inputs(enrollment))

    def _prompt_for_undo(self, enrollment: Enrollment) -> None:
        name = enrollment.name
        expected_revisions = [person.revision for person in self._gallery.state.people]
        expected_undo = self._gallery.state.next_undo

        def undo(recognizer: Recognizer) -> None:
            revisions = [person.revision for person in recognizer.people()]
            if (
                revisions != expected_revisions
                or recognizer.store.get_undo_label() != expected_undo
            ):
                raise InputError(
                    "The gallery has changed since, so nothing was undone. "
                    f"Use Undo, or remove the samples of {name} in People."
                )
            recognizer.undo()

        resemblance = f", and resemble {enrollment.look_alike}" if enrollment.look_alike else ""
        ConfirmDialog(
            self._window,
            "Is this the same person?",
            f"The new samples are unlike those that {name} already had{resemblance}. If they are "
            f"of someone else, that person will be named {name}. If only the light, the glasses or "
            "the microphone have changed, keep them.",
            accept_text="Take back",
            on_accept=lambda: self._gallery.edit(undo, f"Took the new samples of {name} back."),
            reject_text="Keep",
        )

    def _warn_of_look_alike(self, enrollment: Enrollment, other_name: str) -> None:
        def merge() -> None:
            self._gallery.edit(
                lambda recognizer: recognizer.merge(enrollment.name, other_name),
                _format_addition(enrollment, other_name),
            )

        verb = "sounds" if enrollment.utterance_count and not enrollment.face_count else "looks"
        warning = f"{enrollment.name} {verb} like {other_name}"
        if enrollment.is_new:
            ConfirmDialog(
                self._window,
                "Already enrolled?",
                f"{warning}. If they are two people, they may be confused.",
                accept_text=f"Add to {truncate_label(other_name)}",
                on_accept=merge,
                reject_text="Keep both",
            )
        else:
            show_message(self._window, "A likeness", f"{warning}, and the two may be confused.")


def _format_addition(enrollment: Enrollment, name: str) -> str:
    if not enrollment.added:
        return f"{name} has these already."
    return f"Added {_format_sample_counts(enrollment)} to {name}."


def _format_sample_counts(enrollment: Enrollment) -> str:
    counts = {"face sample": enrollment.face_count, "voice sample": enrollment.utterance_count}
    return " and ".join(format_count(count, noun) for noun, count in counts.items() if count)


def _format_skipped_inputs(enrollment: Enrollment) -> str:
    lines = [
        skipped.reason
        if skipped.is_unreadable
        else f"{Path(skipped.source).name}: {skipped.reason}"
        for skipped in enrollment.skipped[:_MAX_LISTED_SKIPS]
    ]
    if omitted_count := len(enrollment.skipped) - len(lines):
        lines.append(f"… and {omitted_count} more")
    return "\n".join(lines)
