"""The methods of `Recognizer` that list, edit, delete, export and import people."""

import os

from recognition.errors import InputError
from recognition.faces.alignment import FaceCrop
from recognition.gallery.archive_export import export_gallery
from recognition.gallery.archive_import import import_gallery
from recognition.gallery.deletion import DeletionReport, delete_all_people, delete_person
from recognition.gallery.serialization import read_crop
from recognition.gallery.updates import (
    are_different_members,
    merge_people,
)
from recognition.people import (
    Details,
    Person,
)
from recognition.recognizer.base import RecognizerBase
from recognition.values import to_path


class PeopleMixin(RecognizerBase):
    """Management of the enrolled people."""

    def people(self) -> list[Person]:
        """Return all enrolled people, in the order of enrollment."""
        return self.store.list_people()

    def rename(self, name: str, new_name: str) -> None:
        """Rename the person `name` to `new_name`."""
        self.store.rename_person(name, new_name)

    def delete(self, name: str) -> DeletionReport:
        """Delete the person `name` permanently. The report's text says what was not deleted."""
        report = delete_person(self.store, name)
        if self._gallery:
            self.get_gallery()  # reloading also removes the person from memory
        return report

    def delete_everything(self) -> DeletionReport:
        """Delete all people, visitors and logged visits permanently. The settings remain."""
        self.new_stream()
        self._visits.clear()
        report = delete_all_people(self.store)
        self.get_gallery()
        return report

    def set_details(self, name: str, details: Details) -> None:
        """Replace the declared gender, birth year, height and usual times of the person `name`."""
        self.store.set_details(name, details)

    def sample_crop(self, sample_id: int) -> FaceCrop:
        """Return the stored image and landmarks of the face sample `sample_id`."""
        return read_crop(self.store, sample_id)

    def remove_sample(self, name: str, sample_id: int) -> None:
        """Remove the face sample `sample_id` from the person `name`."""
        self.store.remove_sample(name, sample_id)

    def remove_voice(self, name: str, voice_id: int) -> None:
        """Remove the voice sample `voice_id` from the person `name`."""
        self.store.remove_voice(name, voice_id)

    def clearly_differ(self, name: str, other: str) -> bool:
        """Return whether the faces, or else the voices, of `name` and `other` clearly differ.

        If they do, ask the user before calling `merge`.
        """
        gallery = self.get_gallery()
        first = gallery.members[self.store.get_person(name).id]
        second = gallery.members[self.store.get_person(other).id]
        return are_different_members(first, second, gallery)

    def merge(self, name: str, into: str) -> None:
        """Merge the person `name` into the person `into`, whose name remains."""
        source = self.get_gallery().members[self.store.get_person(name).id]
        target = self.get_gallery().members[self.store.get_person(into).id]
        if source is target:
            raise InputError("Choose two different people to merge.")
        with self.store.edit("merging") as edit:
            merge_people(edit, source, target, self.store, self.get_gallery().model_pack)

    def export_people(self, path: str | os.PathLike[str]) -> int:
        """Write all people and the settings to the zip file `path`. Return the number of people."""
        return export_gallery(self.store, to_path(path, "path"))

    def import_people(
        self, path: str | os.PathLike[str], settings: bool | None = None
    ) -> list[str]:
        """Add the people of the export `path`, and return their names.

        `settings` selects whether its settings are imported too. By default they are imported only
        into an unmodified gallery.
        """
        return import_gallery(self.store, to_path(path, "path"), settings, self._progress).names

    def undo(self) -> str:
        """Revert the last change of people, settings or engine, and return its description."""
        return self.store.undo()

    def redo(self) -> str:
        """Reapply the last undone change, and return its description. A new change ends redo."""
        return self.store.redo()
