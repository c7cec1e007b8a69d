"""The buttons that confirm, reject, relabel or enroll the selected face."""

from functools import partial

from PySide6.QtCore import QSize, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QProxyStyle, QStyle, QStyleOption, QWidget

from recognition import Candidate, FaceResult, Status
from widgets.common.avatars import Avatars
from widgets.common.controls import (
    STRETCH,
    create_button,
    create_row,
    truncate_label,
    with_accessible_name,
)

_MENU_ICON_SIDE = 40
_MIN_PRIMARY_PROBABILITY = 0.5  # below it, the face is more likely someone else's


class _AvatarMenuStyle(QProxyStyle):
    def pixelMetric(
        self,
        metric: QStyle.PixelMetric,
        option: QStyleOption | None = None,
        widget: QWidget | None = None,
    ) -> int:
        if metric == QStyle.PixelMetric.PM_SmallIconSize:
            return _MENU_ICON_SIDE
        return super().pixelMetric(metric, option, widget)

    def styleHint(self, hint: QStyle.StyleHint, *args: object) -> int:
        is_scrollable = hint == QStyle.StyleHint.SH_Menu_Scrollable
        return is_scrollable or super().styleHint(hint, *args)  # type: ignore[arg-type]


class CorrectionBar(QWidget):
    """Buttons for the selected face, whose signals carry the selection at the time of the press.

    The buttons stay in position when the result changes, so a click cannot hit another one.
    """

    confirmed = Signal(FaceResult, str)  # the face and the person's name
    rejected = Signal(FaceResult)
    enrollment_requested = Signal(FaceResult)
    visitor_enrollment_requested = Signal(int)  # instead, if the face has a visitor number

    def __init__(self, avatars: Avatars) -> None:
        super().__init__()
        self.suggestion: Candidate | None = None
        self._avatars = avatars
        self._face: FaceResult | None = None
        self._visitor: int | None = None
        self._pressed_face: FaceResult | None = None
        self._pressed_visitor: int | None = None
        self._pressed_name: str | None = None
        self.confirm_button = create_button(
            "That's me",
            lambda: self.confirmed.emit(self._pressed_face, self._pressed_name),
            "check",
        )
        self.reject_button = create_button(
            "That's not me", lambda: self.rejected.emit(self._pressed_face), "x"
        )
        self.relabel_button = with_accessible_name(
            create_button("That's…", icon="user-round-search"), "Say who this is"
        )
        self.enroll_button = create_button("Enroll this face…", self._request_enrollment, "camera")
        self.menu = QMenu(self)
        style = _AvatarMenuStyle("Fusion")
        style.setParent(self)
        self.menu.setStyle(style)
        self.menu.aboutToShow.connect(self._populate_menu)
        self.relabel_button.setMenu(self.menu)
        shortcuts = {
            self.confirm_button: ("Alt+Y", "Store this look for the person named or suggested"),
            self.reject_button: ("Alt+N", "Remember that this face is someone else"),
            self.relabel_button: ("Alt+W", "Store this look for the person you choose"),
            self.enroll_button: ("Alt+E", "Enroll from what has been seen of this face"),
        }
        for button, (shortcut, tooltip) in shortcuts.items():
            button.setShortcut(shortcut)
            button.setToolTip(f"{tooltip} ({shortcut})")
            button.pressed.connect(self._capture_selection)
        self._row = create_row(STRETCH, *shortcuts)
        self.setLayout(self._row)
        avatars.changed.connect(self._on_people_changed)
        self._on_people_changed()
        self.show_face(None)

    def show_face(
        self,
        face: FaceResult | None,
        suggestion: Candidate | None = None,
        visitor: int | None = None,
    ) -> None:
        """Enable the buttons that apply to `face`.

        `suggestion` is an unknown face's likely identity, and `visitor` is its number.
        """
        previous = self.suggestion
        self._face = face
        self._visitor = visitor
        self.suggestion = suggestion
        status = face.status if face else Status.UNCLEAR
        self.confirm_button.setEnabled(status == Status.KNOWN or bool(suggestion))
        self.confirm_button.set_primary(
            suggestion is not None and suggestion.probability > _MIN_PRIMARY_PROBABILITY
        )
        self.reject_button.setEnabled(status == Status.KNOWN)
        self.relabel_button.setEnabled(status != Status.UNCLEAR and bool(self._avatars.people))
        self.enroll_button.setEnabled(status != Status.UNCLEAR)
        if (previous and previous.name) != (suggestion and suggestion.name):
            self._update_confirm_button()

    def minimumSizeHint(self) -> QSize:
        return QSize(1, super().minimumSizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_compactness()

    def _update_compactness(self) -> None:
        """Hide the last button's label if the bar is too narrow."""
        self.enroll_button.set_compact(False)
        self._row.invalidate()
        available_width = (self.parentWidget() or self).width()
        self.enroll_button.set_compact(self._row.sizeHint().width() > available_width)

    def _update_confirm_button(self) -> None:
        candidate = self.suggestion
        self.confirm_button.set_label(
            f"I'm {truncate_label(candidate.name)}" if candidate else "That's me"
        )
        self.confirm_button.set_avatar(
            self._avatars.create_icon(candidate.person) if candidate else None
        )
        self._update_compactness()

    def _capture_selection(self) -> None:
        candidate = self.suggestion or self._face
        self._pressed_face = self._face
        self._pressed_visitor = self._visitor
        self._pressed_name = candidate.name if candidate else None

    def _request_enrollment(self) -> None:
        if self._pressed_visitor is None:
            self.enrollment_requested.emit(self._pressed_face)
        else:
            self.visitor_enrollment_requested.emit(self._pressed_visitor)

    def _on_people_changed(self) -> None:
        for button in (self.confirm_button, self.reject_button, self.relabel_button):
            button.setVisible(bool(self._avatars.people))
        self._update_confirm_button()

    def _populate_menu(self) -> None:
        self.menu.clear()
        for person in self._avatars.people if self._face else ():
            icon = self._avatars.create_icon(person.id)
            text = f"That's {truncate_label(person.name)}"
            action = self.menu.addAction(icon, text)
            action.setIconVisibleInMenu(True)
            action.triggered.connect(partial(self._on_person_chosen, self._face, person.name))

    def _on_person_chosen(self, face: FaceResult | None, name: str, *_: object) -> None:
        self.confirmed.emit(face, name)
