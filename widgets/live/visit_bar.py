"""A row of buttons over the video: who is present, and who has just left."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QSize, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from recognition import Image, Visit
from widgets.common.avatars import Avatars
from widgets.common.buttons import Button
from widgets.common.controls import STRETCH, create_row, truncate_label
from widgets.common.images import create_rounded_image, to_qicon

MAX_VISIT_ENTRIES = 6


class VisitEntry(NamedTuple):
    """A person's latest visit."""

    visit: Visit
    is_open: bool
    crop: Image | None  # a visitor's face; an enrolled person has an avatar


class VisitBar(QWidget):
    """A button for each entry. A signal refers to the entry at the time of the press."""

    visitor_selected = Signal(int)
    person_selected = Signal(str)  # the id

    def __init__(self, avatars: Avatars) -> None:
        super().__init__()
        self.buttons = [Button() for _ in range(MAX_VISIT_ENTRIES)]
        self._avatars = avatars
        self._entries: Sequence[VisitEntry] = ()
        self._pressed_visit: Visit | None = None
        for index, button in enumerate(self.buttons):
            button.pressed.connect(partial(self._capture_visit, index))
            button.clicked.connect(self._emit_selection)
            button.hide()
        self._row = create_row(*self.buttons, STRETCH)
        self.setLayout(self._row)
        self.setAccessibleName("Visits")
        avatars.changed.connect(self._update_buttons)

    def show_entries(self, entries: Sequence[VisitEntry]) -> None:
        """Show up to `MAX_VISIT_ENTRIES` `entries`, from left to right."""
        has_changed = list(map(_get_key, entries)) != list(map(_get_key, self._entries))
        self._entries = entries
        if has_changed:
            self._update_buttons()

    def minimumSizeHint(self) -> QSize:
        return QSize(1, super().minimumSizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_visibility()

    def _update_buttons(self) -> None:
        for button, (visit, is_open, crop) in zip(self.buttons, self._entries, strict=False):
            button.set_label(f"{truncate_label(visit.caption)} {'is here' if is_open else 'left'}")
            if visit.person:
                button.set_avatar(self._avatars.create_icon(visit.person))
            else:
                button.set_avatar(None if crop is None else to_qicon(create_rounded_image(crop)))
            button.setToolTip("Show in People" if visit.person else "Click to name this visitor")
        self._update_visibility()

    def _update_visibility(self) -> None:
        """Show the buttons that fit: open visits first, and then the rightmost."""
        entries = self._entries[:MAX_VISIT_ENTRIES]
        indices = sorted(range(len(entries)), key=lambda index: (entries[index].is_open, index))
        free_width = self.width()
        visible_indices = set()
        for index in reversed(indices):
            free_width -= self.buttons[index].sizeHint().width() + self._row.spacing()
            if free_width >= 0:
                visible_indices.add(index)
        for index, button in enumerate(self.buttons):
            button.setVisible(index in visible_indices)

    def _capture_visit(self, index: int) -> None:
        self._pressed_visit = self._entries[index].visit

    def _emit_selection(self) -> None:
        visit = self._pressed_visit
        if visit and visit.person:
            self.person_selected.emit(visit.person)
        elif visit:
            self.visitor_selected.emit(visit.visitor)


def _get_key(entry: VisitEntry) -> object:
    return entry.visit.person, entry.visit.caption, entry.is_open, id(entry.crop)
