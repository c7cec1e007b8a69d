"""The People dialog, and the export, import and deletion of the whole gallery."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QMenu, QWidget

from app.live.messages import GalleryState
from app.live.tasks import TaskRunner
from app.live.worker import RecognitionWorker
from app.window.controllers.enrollment import EnrollmentController
from app.window.gallery_model import GalleryModel
from app.window.menus import add_action
from app.window.notifier import Notifier
from app.window.progress_dialogs import ProgressDialogs
from recognition import (
    DeletionReport,
    ImportReport,
    LoggedVisit,
    Person,
    Recognizer,
    compute_birth_year,
    format_count,
    import_gallery,
    read_visit_log,
    summarize_week,
)
from widgets.dialogs.choosers import choose_person
from widgets.dialogs.files import choose_file, choose_save_path
from widgets.dialogs.message import ConfirmDialog, show_message
from widgets.dialogs.person_form import prompt_for_person

if TYPE_CHECKING:
    from widgets.dialogs.people import PeopleDialog

_IRREVERSIBLE_NOTICE = "This cannot be undone."


class PeopleController:
    """Turns the People dialog's buttons and the People menu's actions into gallery edits."""

    def __init__(
        self,
        *,
        window: QWidget,
        menu: QMenu,
        worker: RecognitionWorker,
        tasks: TaskRunner,
        progress_dialogs: ProgressDialogs,
        notifier: Notifier,
        gallery: GalleryModel,
        enrollment: EnrollmentController,
    ) -> None:
        self._window = window
        self._worker = worker
        self._tasks = tasks
        self._progress_dialogs = progress_dialogs
        self._notifier = notifier
        self._gallery = gallery
        self._enrollment = enrollment
        self.action = add_action(menu, "&People…", self._open_dialog, "Ctrl+P")
        menu.addSeparator()
        add_action(menu, "E&xport people…", self._export_people)
        add_action(menu, "&Import people…", self._prompt_for_import)
        add_action(menu, "&Delete everything…", self._delete_everything)

    @cached_property
    def dialog(self) -> PeopleDialog:
        """The People dialog, which is created on first use."""
        from widgets.dialogs.people import PeopleDialog  # imports pyqtgraph

        dialog = PeopleDialog(self._window, self._gallery.avatars)
        dialog.person_selected.connect(self._load_thumbnails)
        dialog.person_selected.connect(self._load_visits)
        handlers = {
            dialog.add_face_button: self._add_face_samples,
            dialog.add_voice_button: self._add_voice_sample,
            dialog.edit_button: self._edit_person,
            dialog.merge_button: self._prompt_for_merge,
            dialog.delete_button: self._delete_person,
            dialog.remove_sample_button: self._remove_face_sample,
            dialog.remove_voice_button: self._remove_voice_sample,
        }
        for button, handler in handlers.items():
            button.clicked.connect(partial(self._apply_to_selected_person, handler))
        self._gallery.changed.connect(self._on_gallery_changed)
        return dialog

    def show_person(self, person_id: str) -> None:
        """Open the dialog with the person `person_id` selected."""
        self._open_dialog()
        self.dialog.select_person(person_id)

    def _apply_to_selected_person(self, handler: Callable[[Person], None], *_: object) -> None:
        if person := self.dialog.selected_person:
            handler(person)

    def _open_dialog(self) -> None:
        self.dialog.show_people(self._gallery.avatars.people)
        self.dialog.show()
        self.dialog.raise_()

    def _on_gallery_changed(self, state: GalleryState) -> None:
        self.dialog.show_people(self._gallery.avatars.people if self.dialog.isVisible() else ())

    def _load_thumbnails(self, person: Person) -> None:
        self._worker.submit_job(
            lambda session: session.load_thumbnails(person), self.dialog.show_thumbnails
        )

    def _load_visits(self, person: Person) -> None:
        def show_visits(visits: list[LoggedVisit]) -> None:
            if visits:
                week = summarize_week(visits, datetime.now().date())
                self.dialog.show_visits(person.id, visits[-1], week)

        self._worker.submit_job(
            lambda session: read_visit_log(session.recognizer.store, person.id), show_visits
        )

    def _add_face_samples(self, person: Person) -> None:
        self.dialog.hide()
        self._enrollment.enroll_with_guide(person.name, details={})

    def _add_voice_sample(self, person: Person) -> None:
        self.dialog.hide()
        self._enrollment.enroll_voice(person.name)

    def _edit_person(self, person: Person) -> None:
        def save(name: str, values: dict[str, Any]) -> None:
            age = values["age"]
            details = replace(
                person.details,
                gender=values["gender"],
                birth_year=None if age is None else compute_birth_year(age, datetime.now()),
                height=values["height"],
            )
            self._gallery.edit(
                lambda recognizer: recognizer.store.update_person(person.name, name, details),
                f"Saved {name}.",
            )

        text = "Details help to tell similar faces apart. They are optional."
        prompt_for_person(self.dialog, "Name and details", text, "Save", save, person=person)

    def _prompt_for_merge(self, person: Person) -> None:
        other_names = (name for name in self._gallery.names if name != person.name)
        choose_person(
            self.dialog,
            "Merge two people",
            f"The samples and encounters of {person.name} go to:",
            accept_text="Merge",
            people=self._gallery.create_avatar_icons(other_names),
            on_accept=partial(self._merge_people, person.name),
        )

    def _merge_people(self, name: str, target_name: str) -> None:
        def merge() -> None:
            status = f"Merged {name} into {target_name}."
            self._gallery.edit(lambda recognizer: recognizer.merge(name, target_name), status)

        def handle_check(are_different_people: bool) -> None:
            if are_different_people:
                title = "These seem to be two people"
                text = f"If they are, {name} will be named {target_name} from now on."
                ConfirmDialog(self.dialog, title, text, "Merge", merge, default_to_cancel=True)
            else:
                merge()

        self._worker.submit_job(
            lambda session: session.recognizer.clearly_differ(name, target_name), handle_check
        )

    def _delete_person(self, person: Person) -> None:
        def delete() -> None:
            self._run_deletion(
                lambda recognizer: recognizer.delete(person.name), self.dialog, "Deleted"
            )

        title = "Delete this person?"
        text = (
            f"{person.name} and all their samples and visits will be erased. {_IRREVERSIBLE_NOTICE}"
        )
        ConfirmDialog(self.dialog, title, text, "Delete", delete, default_to_cancel=True)

    def _delete_everything(self) -> None:
        def delete() -> None:
            self._run_deletion(Recognizer.delete_everything, self._window, "Everyone is deleted")

        title = "Delete everything?"
        text = f"Every person, sample, encounter and visit will be erased. {_IRREVERSIBLE_NOTICE}"
        ConfirmDialog(self._window, title, text, "Delete all", delete, default_to_cancel=True)

    def _run_deletion(
        self, delete: Callable[[Recognizer], DeletionReport], parent: QWidget, title: str
    ) -> None:
        # On the session's own recognizer, so that its in-memory data is released too.
        self._worker.submit_job(
            lambda session: delete(session.recognizer),
            lambda report: show_message(parent, title, str(report)),
        )

    def _remove_face_sample(self, person: Person) -> None:
        sample_id = self.dialog.selected_sample_id
        self._gallery.edit(
            lambda recognizer: recognizer.remove_sample(person.name, sample_id),
            "Removed the sample.",
        )

    def _remove_voice_sample(self, person: Person) -> None:
        voice_id = self.dialog.selected_voice_id
        self._gallery.edit(
            lambda recognizer: recognizer.remove_voice(person.name, voice_id), "Removed the sample."
        )

    def _export_people(self) -> None:
        if path := choose_save_path(self._window, "Export people", "people.zip"):
            self._tasks.submit_with_recognizer(
                lambda recognizer: recognizer.export_people(path),
                lambda _: self._notifier.show_status(f"Wrote {path.name}."),
            )

    def _prompt_for_import(self) -> None:
        if path := choose_file(self._window, "Import people", "Exported people (*.zip)"):
            self._import_people(path)

    def _import_people(self, path: Path, restore_settings: bool | None = None) -> None:
        def report_import(result: ImportReport) -> None:
            if not restore_settings:
                self._notifier.show_status(f"Imported {format_count(len(result.names), 'name')}.")
            if result.notes:
                show_message(self._window, "The export's settings", " ".join(result.notes))
            if result.has_unapplied_settings:
                ConfirmDialog(
                    self._window,
                    "Restore the settings too?",
                    "The export's settings differ from yours, which were kept.",
                    accept_text="Restore",
                    on_accept=lambda: self._import_people(path, restore_settings=True),
                    reject_text="Keep mine",
                    default_to_cancel=True,
                )

        self._progress_dialogs.run_task(
            "Import people",
            lambda recognizer, progress: import_gallery(
                recognizer.store, path, restore_settings, progress
            ),
            report_import,
        )
