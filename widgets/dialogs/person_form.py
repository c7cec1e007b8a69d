"""The form for a person's name and declared details."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QFocusEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QSpinBox, QWidget

from recognition import GENDERS, MAX_NAME_LENGTH, Person
from widgets.common.controls import create_column, create_label, create_row, with_accessible_name
from widgets.common.painting import scale_font
from widgets.dialogs.message import ConfirmDialog

_NOT_GIVEN = "not given"


class _OptionalSpinBox(QSpinBox):
    """Represents None as `min_value - 1`. The first step from None goes to `initial_value`."""

    def __init__(self, min_value: int, max_value: int, initial_value: int, unit: str) -> None:
        super().__init__(minimum=min_value - 1, maximum=max_value, suffix=unit)
        self.setSpecialValueText(_NOT_GIVEN)
        self._initial_value = initial_value
        self.setValue(self.minimum())

    @property
    def number(self) -> int | None:
        return None if self.value() == self.minimum() else self.value()

    def focusInEvent(self, event: QFocusEvent) -> None:
        """Select all after a click too, so that typing replaces the placeholder."""
        super().focusInEvent(event)
        QTimer.singleShot(0, self, self.selectAll)

    def stepBy(self, steps: int) -> None:
        super().stepBy(self._initial_value - self.value() if self.number is None else steps)


class PersonForm(QWidget):
    """Fields for a name, gender, age and height, prefilled from `person` if given."""

    def __init__(self, person: Person | None = None) -> None:
        super().__init__()
        self.name_field = QLineEdit(maxLength=MAX_NAME_LENGTH, placeholderText="Name")
        self.name_field.setFont(scale_font(self.font(), 1.9))
        self.name_field.setTextMargins(8, 6, 8, 6)
        self.gender_field = QComboBox()
        self.gender_field.addItems([_NOT_GIVEN, *GENDERS])
        self.age_field = _OptionalSpinBox(0, 130, initial_value=30, unit=" years")
        self.height_field = _OptionalSpinBox(50, 250, initial_value=170, unit=" cm")
        optional_fields = {
            "Gender": self.gender_field,
            "Age": self.age_field,
            "Height": self.height_field,
        }
        details_row = create_row()
        for title, field in optional_fields.items():
            field.setMinimumSize(1, 2 * self.fontMetrics().height())
            details_row.addLayout(
                create_column(
                    create_label(title, secondary=True), with_accessible_name(field, title)
                ),
                1,
            )
        self.setLayout(create_column(with_accessible_name(self.name_field, "Name"), details_row))
        if person:
            details = person.details
            self.name_field.setText(person.name)
            self.gender_field.setCurrentText(details.gender or _NOT_GIVEN)
            if details.birth_year is not None:
                self.age_field.setValue(datetime.now().year - details.birth_year)
            self.height_field.setValue(round(details.height or 0))

    @property
    def details(self) -> dict[str, Any]:
        """The arguments `gender`, `age` (years) and `height` (cm) of `Recognizer.enroll`."""
        gender = self.gender_field.currentText() if self.gender_field.currentIndex() else None
        return {"gender": gender, "age": self.age_field.number, "height": self.height_field.number}


def prompt_for_person(
    parent: QWidget,
    title: str,
    text: str,
    accept_text: str,
    on_accept: Callable[[str, dict[str, Any]], object],
    person: Person | None = None,
    extra_fields: Sequence[QWidget] = (),
    dialog_type: type[ConfirmDialog] = ConfirmDialog,
) -> ConfirmDialog:
    """Open a `PersonForm` for `person` in a `dialog_type`, with `extra_fields` below it.

    `on_accept` receives the name and `PersonForm.details`.
    """
    form = PersonForm(person)
    dialog = dialog_type(
        parent,
        title,
        text,
        accept_text,
        lambda: on_accept(form.name_field.text(), form.details),
        form,
        *extra_fields,
    )
    dialog.accept_button.setEnabled(person is not None)
    form.name_field.textChanged.connect(
        lambda name: dialog.accept_button.setEnabled(bool(name.strip()))
    )
    form.name_field.setFocus()
    return dialog
