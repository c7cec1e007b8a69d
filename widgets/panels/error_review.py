"""The Mistakes panel: ground truth for the selected track, and the resulting error rates."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from recognition import format_count
from recognition.inspection import ScenarioComparison
from widgets.common.controls import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_paragraph,
    create_row,
)
from widgets.glossary import format_term_tooltip
from widgets.panels.tunable_controls import create_combo_box
from widgets.theme import PersonColors

_ROW_COUNT = 3
_TERM_BY_COLUMN_TITLE = {"Misses": "miss", "False names": "false name"}


class ErrorReviewView(QWidget):
    """Lets the user label the selected track, and shows the error rates of both scenarios."""

    person_labeled = Signal(str)  # the selected track's true name
    unknown_labeled = Signal()
    label_cleared = Signal()
    seek_requested = Signal(int)  # 1 for the next error, -1 for the previous
    unlabeled_requested = Signal()

    def __init__(self, colors: PersonColors) -> None:
        super().__init__()
        # One for each item of the combo box: empty for no label, or else the name or None.
        self._choices: list[tuple[str | None, ...]] = []
        self.ground_truth_box = create_combo_box("Who the selected face really is", min_length=12)
        self.ground_truth_box.activated.connect(self._emit_label)
        self.previous_button = create_button(
            "Previous mistake", lambda: self.seek_requested.emit(-1)
        )
        self.next_button = create_button("Next mistake", lambda: self.seek_requested.emit(1))
        self.unlabeled_button = create_button("Next unlabeled face", self.unlabeled_requested.emit)
        for button, shortcut in (
            (self.previous_button, "Shift+F8"),
            (self.next_button, "F8"),
            (self.unlabeled_button, "F7"),
        ):
            button.setShortcut(shortcut)
            button.setToolTip(shortcut)
        self.rate_labels = [[create_label() for _ in range(3)] for _ in range(_ROW_COUNT)]
        table = QGridLayout()
        for column, (title, term) in enumerate(_TERM_BY_COLUMN_TITLE.items(), 1):
            heading = create_label(title, bold=True)
            heading.setToolTip(format_term_tooltip(term))
            table.addWidget(heading, 0, column)
        for row, labels in enumerate(self.rate_labels, 1):
            for column, label in enumerate(labels):
                table.addWidget(label, row, column)
        self.note_label = create_paragraph(scale=0.9, secondary=True)
        prompt = create_label("The selected face really is")
        prompt_row = create_row(
            prompt, self.ground_truth_box, self.unlabeled_button, grow=self.ground_truth_box
        )
        button_row = create_row(self.previous_button, self.next_button, STRETCH)
        self.setLayout(
            create_column(prompt_row, table, button_row, STRETCH, self.note_label, margin=10)
        )
        self.show_names(())

    def show_names(self, names: Sequence[str]) -> None:
        """Offer `names` as ground truth, after the items for no label and for unknown."""
        self._choices = [(), (None,), *((name,) for name in names)]
        self.ground_truth_box.clear()
        self.ground_truth_box.addItems(["(not said)", "(a stranger)", *names])

    def show_placeholder(self, text: str) -> None:
        """Show `text`. The buttons stay, because the next error may be in another frame."""
        self.ground_truth_box.setEnabled(False)
        self.note_label.setText(text)

    def show_content(self, comparison: ScenarioComparison) -> None:
        """Display the selected track's label and the error rates in `comparison`."""
        self.ground_truth_box.setEnabled(True)
        choice = (comparison.label.name,) if comparison.label else ()
        for name in filter(None, (*comparison.candidate_names, *choice)):
            if (name,) not in self._choices:
                self._choices.append((name,))
                self.ground_truth_box.addItem(name)
        if not self.ground_truth_box.view().isVisible():
            self.ground_truth_box.setCurrentIndex(self._choices.index(choice))
        what_if_title = "What if, so far" if comparison.pending_count else "What if"
        rows = list(zip(("Now", what_if_title), comparison.error_counts, strict=False))
        if comparison.recording_errors:
            rows = [(f"{title}, in this part", counts) for title, counts in rows]
            rows.append(("Whole recording, as saved", comparison.recording_errors))
        texts = [(title, *counts.format_rates()) for title, counts in rows]
        texts += [("", "", "")] * (_ROW_COUNT - len(texts))
        for labels, row_texts in zip(self.rate_labels, texts, strict=True):
            for label, text in zip(labels, row_texts, strict=True):
                label.setText(text)
        has_errors = any(
            counts.false_reject_count or counts.false_accept_count
            for counts in (comparison.error_counts[0], comparison.recording_errors)
            if counts
        )
        self.previous_button.setEnabled(has_errors)
        self.next_button.setEnabled(has_errors)
        self.unlabeled_button.setEnabled(comparison.labeled_track_count < comparison.track_count)
        tracks_text = format_count(comparison.track_count, "track")
        self.note_label.setText(
            f"Labeled: {comparison.labeled_track_count} of {tracks_text}. A recording keeps its "
            "labels, and the gallery learns nothing from them."
        )

    def _emit_label(self, index: int) -> None:
        match self._choices[index]:
            case (str(name),):
                self.person_labeled.emit(name)
            case (None,):
                self.unknown_labeled.emit()
            case _:
                self.label_cleared.emit()
