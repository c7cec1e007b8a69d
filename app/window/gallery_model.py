"""The GUI thread's copy of the gallery."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QIcon

from app.live.messages import GalleryState
from app.live.worker import RecognitionWorker
from app.window.notifier import Notifier
from recognition import Image, Recognizer
from widgets.common.avatars import Avatars


class GalleryModel(QObject):
    """Holds the latest `GalleryState`, keeps `avatars` in sync with it, and submits edits."""

    changed = Signal(GalleryState)  # emitted after `state` and the avatars' people are updated

    def __init__(self, worker: RecognitionWorker, notifier: Notifier, avatars: Avatars) -> None:
        super().__init__()
        self.state = GalleryState()
        self.avatars = avatars
        self._worker = worker
        self._notifier = notifier
        worker.gallery_changed.connect(self._on_gallery_changed)

    @property
    def names(self) -> list[str]:
        """The names of all people, sorted."""
        return [person.name for person in self.avatars.people]

    def create_avatar_icons(self, names: Iterable[str]) -> dict[str, QIcon]:
        """Return an avatar for each of `names`. Raises `KeyError` for an unknown name."""
        id_by_name = {person.name: person.id for person in self.state.people}
        return {name: self.avatars.create_icon(id_by_name[name]) for name in names}

    def edit(self, change: Callable[[Recognizer], object], success_status: str = "") -> None:
        """Run the quick `change` on the recognition thread, and then show `success_status`."""
        self._worker.submit_job(
            lambda session: change(session.recognizer),
            lambda _: self._notifier.show_status(success_status),
        )

    def configure(self, **changes: Any) -> None:
        """Store `changes`, which are fields of `Settings`."""
        self.edit(lambda recognizer: recognizer.configure(**changes))

    def _on_gallery_changed(self, state: GalleryState) -> None:
        previous_revisions = {person.id: person.revision for person in self.state.people}
        self.state = state
        self.avatars.colors.retain(person.id for person in state.people)
        self.avatars.retain(state.people)
        changed_ids = {
            person.id
            for person in state.people
            if person.revision != previous_revisions.get(person.id)
        }
        if changed_ids:
            self._worker.submit_job(
                lambda session: _load_avatar_images(session.recognizer, changed_ids),
                self.avatars.add_images,
            )
        self.changed.emit(state)


def _load_avatar_images(recognizer: Recognizer, person_ids: set[str]) -> dict[str, Image]:
    """Return the most frontal enrolled crop of each of `person_ids` who has a face sample."""
    images = {}
    for person in recognizer.people():
        if person.id in person_ids and person.face_samples:
            frontal_sample = min(
                person.face_samples,
                key=lambda sample: (sample.kind, math.hypot(sample.yaw, sample.pitch)),
            )
            images[person.id] = recognizer.sample_crop(frontal_sample.id).image
    return images
