"""Dialogs that select or compare people by their faces."""

from collections.abc import Callable, Mapping, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QButtonGroup, QComboBox, QHBoxLayout, QLabel, QToolButton, QWidget

from recognition import Image
from widgets.common.controls import (
    STRETCH,
    create_column,
    create_elided_label,
    create_plain_tooltip,
    create_row,
    truncate_label,
    with_accessible_name,
)
from widgets.common.images import create_rounded_image, to_qicon
from widgets.common.painting import CENTER
from widgets.dialogs.message import ConfirmDialog


def choose_person(
    parent: QWidget,
    title: str,
    text: str,
    accept_text: str,
    people: Mapping[str, QIcon],
    on_accept: Callable[[str], object],
) -> ConfirmDialog:
    """Ask for one of `people`, a map from name to avatar. `on_accept` receives the name."""
    combo_box = with_accessible_name(QComboBox(minimumContentsLength=20), "Person")
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setIconSize(QSize(40, 40))
    for name, avatar in people.items():
        combo_box.addItem(avatar, name)
    return ConfirmDialog(
        parent, title, text, accept_text, lambda: on_accept(combo_box.currentText()), combo_box
    )


_FACE_SIZE = QSize(120, 120)
_FACE_BUTTON_STYLE = """
QToolButton { border: 3px solid transparent; border-radius: 16px; padding: 3px; }
QToolButton:hover, QToolButton:focus { border-color: palette(mid); }
QToolButton:checked { border-color: palette(highlight); }
"""


def choose_face(
    parent: QWidget,
    name: str,
    faces: Sequence[tuple[Image, str]],
    on_accept: Callable[[int], object],
) -> ConfirmDialog:
    """Ask which of `faces`, pairs of a crop and a description, is the person `name`.

    `on_accept` receives the 1-based number of the selected face.
    """
    group = QButtonGroup()
    for number, (image, description) in enumerate(faces, 1):
        button = with_accessible_name(QToolButton(), f"Person {number}: {description}")
        button.setCheckable(True)
        button.setIconSize(_FACE_SIZE)
        button.setIcon(to_qicon(create_rounded_image(image, 0.1)))
        button.setText(f"&{number}")
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        button.setToolTip(create_plain_tooltip(description))
        button.setStyleSheet(_FACE_BUTTON_STYLE)
        group.addButton(button, number)
    dialog = ConfirmDialog(
        parent,
        f"Which one is {truncate_label(name)}?",
        "These files show several people, and none stands out. Choose a face.",
        "Enroll",
        lambda: on_accept(group.checkedId()),
        create_row(STRETCH, *group.buttons(), STRETCH),
    )
    group.setParent(dialog)
    group.buttons()[0].setFocus()
    dialog.accept_button.setEnabled(False)
    group.idToggled.connect(lambda *_: dialog.accept_button.setEnabled(True))
    return dialog


def create_face_row(*faces: tuple[str, Image]) -> QHBoxLayout:
    """Lay out `faces`, pairs of a caption and a square RGB crop, side by side."""
    columns = []
    for caption, image in faces:
        image_label = with_accessible_name(QLabel(), caption)
        caption_label = create_elided_label(caption, bold=True)
        image_label.setPixmap(QPixmap.fromImage(create_rounded_image(image, 0.1)))
        caption_label.setAlignment(CENTER)
        columns.append(create_column(image_label, caption_label))
    return create_row(STRETCH, *columns, STRETCH)
