import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QWidget

from widgets.common.buttons import Button
from widgets.common.controls import create_plain_tooltip, truncate_label
from widgets.common.images import to_qimage
from widgets.dialogs.message import ConfirmDialog
from widgets.dialogs.person_form import PersonForm
from widgets.dialogs.sketch_search import SketchView
from widgets.theme import UNKNOWN, PersonColors


def test_person_colors_are_distinct_and_stable():
    colors = PersonColors()
    colors.retain("abcdefg")
    before = {person: colors(person).name() for person in "abcdefg"}
    assert len({*before.values(), UNKNOWN.name()}) == 8
    colors.retain("bcdefgh")
    assert [colors(person).name() for person in "bh"] == [before["b"], before["a"]]


def test_names_stay_plain_text(qtbot):
    parent = QWidget()
    qtbot.addWidget(parent)
    dialog = ConfirmDialog(parent, "<b>x", "<img src=x>", "Delete", default_to_cancel=True)
    assert {label.textFormat() for label in dialog.findChildren(QLabel)} == {
        Qt.TextFormat.PlainText
    }
    assert dialog.reject_button.isDefault()
    assert "&lt;b&gt;x" in create_plain_tooltip("<b>x")
    assert truncate_label("A&B") == "A&&B"


def test_button_keeps_shortcut_and_label_across_compact_mode(qtbot):
    button = Button("Enroll", "camera")
    qtbot.addWidget(button)
    button.setShortcut("Alt+E")
    button.set_compact(True)
    assert (button.text(), button.accessibleName()) == ("", "Enroll")
    button.set_compact(False)
    assert (button.text(), button.shortcut().toString()) == ("Enroll", "Alt+E")


def test_details_are_optional(qtbot):
    form = PersonForm()
    qtbot.addWidget(form)
    assert form.details == {"gender": None, "age": None, "height": None}
    form.age_field.setValue(0)
    form.height_field.stepUp()
    assert form.details == {"gender": None, "age": 0, "height": 170}


def test_to_qimage_handles_odd_width():
    image = np.arange(3 * 5 * 3, dtype=np.uint8).reshape(3, 5, 3)[:, ::-1]
    assert to_qimage(image).pixelColor(1, 2).getRgb()[:3] == tuple(image[2, 1])


def test_sketch_eyes_can_be_marked_with_keyboard(qtbot):
    view = SketchView()
    marked = []
    qtbot.addWidget(view)
    view.eyes_marked.connect(marked.append)
    view.show_sketch(np.zeros((100, 100), np.uint8), None)
    view.start_marking()
    for key in (Qt.Key.Key_Space, *[Qt.Key.Key_Right] * 20, Qt.Key.Key_Space):
        qtbot.keyClick(view, key)
    assert np.allclose(marked, [[(0.4, 0.4), (0.6, 0.4)]])
