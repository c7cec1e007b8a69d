"""The People dialog: each person's samples, poses, voice samples, encounters and visits."""

from collections.abc import Mapping, Sequence

import pyqtgraph as pg
from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QDialog, QListView, QListWidget, QListWidgetItem, QWidget

from recognition import (
    DaySummary,
    Image,
    LoggedVisit,
    Person,
    SampleKind,
    format_count,
    format_cues,
    format_details,
    format_duration,
)
from widgets.common.avatars import Avatars
from widgets.common.controls import (
    STRETCH,
    create_button,
    create_column,
    create_label,
    create_paragraph,
    create_plain_tooltip,
    create_row,
    with_accessible_name,
)
from widgets.common.images import create_rounded_image, to_qicon
from widgets.common.painting import CENTER, LEFT, scale_font
from widgets.common.plot import Plot
from widgets.dialogs.week_chart import WeekChart
from widgets.theme import NEGATIVE

_PLOT_SYMBOLS = {SampleKind.ENROLLED: "o", SampleKind.LEARNED: "d", SampleKind.REJECTED: "x"}
_KIND_LABELS = {
    SampleKind.ENROLLED: "● enrolled",
    SampleKind.LEARNED: "◆ learnt",
    SampleKind.REJECTED: "✕ not them",
}
_TIME_FORMAT = "%a %d %b %Y, %H:%M"
_ID_ROLE = Qt.ItemDataRole.UserRole


class PeopleDialog(QDialog):
    """Lists the people, and shows the details of the selected one."""

    person_selected = Signal(Person)

    def __init__(self, parent: QWidget, avatars: Avatars) -> None:
        super().__init__(parent)
        self.setWindowTitle("People")
        self.resize(1020, 640)
        self._avatars = avatars
        self._colors = avatars.colors
        self._people: Sequence[Person] = ()
        self.person_list = with_accessible_name(QListWidget(), "People")
        self.person_list.setFixedWidth(220)
        self.person_list.setIconSize(QSize(44, 44))
        self.person_list.setSpacing(3)
        self.person_list.setFont(scale_font(self.font(), 1.15))
        self.person_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.heading = create_paragraph(scale=1.6, bold=True)
        self.summary = create_paragraph(secondary=True)
        self.sample_list = with_accessible_name(QListWidget(), "Samples")
        self.sample_list.setViewMode(QListView.ViewMode.IconMode)
        self.sample_list.setMovement(QListView.Movement.Static)
        self.sample_list.setResizeMode(QListView.ResizeMode.Adjust)
        self.sample_list.setIconSize(QSize(80, 80))
        self.sample_list.setSpacing(6)
        self.poses = pg.ScatterPlotItem(size=10, pen=None)
        self.encounter_list = with_accessible_name(QListWidget(), "Encounters")
        self.voice_list = with_accessible_name(QListWidget(), "Voice samples")
        self.add_voice_button = create_button("Add their voice", icon="mic")
        self.add_voice_button.setToolTip(
            "Switches the microphone on, and asks for ten seconds of speech"
        )
        self.add_face_button = create_button("Add a look", icon="camera")
        self.add_face_button.set_primary(True)
        self.edit_button = create_button("Name and details…", icon="pencil")
        self.merge_button = create_button("Merge…", icon="merge")
        self.delete_button = create_button("Delete…", icon="trash-2")
        self.remove_sample_button = create_button("Remove sample")
        self.remove_voice_button = create_button("Remove voice sample")

        self.last_visit = create_label(secondary=True)
        self.week_chart = WeekChart()
        self._visit_section = QWidget()
        title = create_row(create_label("Visits", bold=True), self.last_visit, STRETCH)
        self._visit_section.setLayout(create_column(title, self.week_chart))
        self._voice_section = QWidget()
        title = create_row(
            create_label("Voice samples", bold=True), STRETCH, self.remove_voice_button
        )
        self._voice_section.setLayout(create_column(title, self.voice_list))
        for list_widget in (
            self.person_list,
            self.sample_list,
            self.encounter_list,
            self.voice_list,
        ):
            list_widget.setFrameShape(QListWidget.Shape.NoFrame)
        bottom_row = create_row(
            create_column(create_label("Poses covered", bold=True), self._create_pose_plot()),
            create_column(
                create_label("Encounters", bold=True),
                self.encounter_list,
                self._voice_section,
            ),
        )
        bottom_row.setStretch(0, 2)
        bottom_row.setStretch(1, 3)
        details = create_column(
            create_row(
                self.add_face_button,
                self.add_voice_button,
                self.edit_button,
                self.merge_button,
                STRETCH,
                self.delete_button,
            ),
            create_row(create_label("Face samples", bold=True), STRETCH, self.remove_sample_button),
            self.sample_list,
            bottom_row,
            self._visit_section,
        )
        details.setStretch(2, 5)
        details.setStretch(3, 4)
        self._details = QWidget()
        self._details.setLayout(details)
        right_column = create_column(STRETCH, self.heading, self.summary, self._details, STRETCH)
        # While the details are hidden, the heading is centered.
        right_column.setStretchFactor(self._details, 1000)
        layout = create_row(self.person_list, right_column, margin=14, grow=right_column)
        layout.setSpacing(14)
        self.setLayout(layout)
        avatars.changed.connect(self._show_avatars)
        self.person_list.currentRowChanged.connect(self._show_person)
        self.sample_list.currentRowChanged.connect(
            lambda row: self.remove_sample_button.setEnabled(row >= 0)
        )
        self.voice_list.currentRowChanged.connect(
            lambda row: self.remove_voice_button.setEnabled(row >= 0)
        )

    @property
    def selected_person(self) -> Person | None:
        return self._people[self.person_list.currentRow()] if self._people else None

    @property
    def selected_sample_id(self) -> int:
        return int(self.sample_list.currentItem().data(_ID_ROLE))

    @property
    def selected_voice_id(self) -> int:
        return int(self.voice_list.currentItem().data(_ID_ROLE))

    def show_people(self, people: Sequence[Person]) -> None:
        """List `people`, and keep the selected person selected if they are among them."""
        person_ids = [person.id for person in people]
        previous = self.selected_person
        self.person_list.blockSignals(True)
        self.person_list.clear()
        self._people = people
        for person in people:
            item = QListWidgetItem(person.name, self.person_list)
            item.setToolTip(create_plain_tooltip(person.name))
        self._show_avatars()
        self.person_list.setCurrentRow(
            person_ids.index(previous.id) if previous and previous.id in person_ids else 0
        )
        self.person_list.blockSignals(False)
        self._show_person()

    def show_thumbnails(self, thumbnails: Mapping[int, Image]) -> None:
        """Set the sample icons from `thumbnails`, a map from sample id to RGB crop."""
        for item in map(self.sample_list.item, range(self.sample_list.count())):
            if (image := thumbnails.get(item.data(_ID_ROLE))) is not None:
                item.setIcon(to_qicon(create_rounded_image(image, 0.12)))
        self.sample_list.doItemsLayout()  # an icon changes its item's size

    def select_person(self, person_id: str) -> None:
        """Select the person with `person_id`, if they are listed."""
        for row, person in enumerate(self._people):
            if person.id == person_id:
                self.person_list.setCurrentRow(row)

    def show_visits(
        self, person_id: str, last_visit: LoggedVisit, week: Sequence[DaySummary]
    ) -> None:
        """Show the `last_visit` and the `week` of `person_id`, if they are still selected."""
        if (person := self.selected_person) and person.id == person_id:
            duration = format_duration(last_visit.duration_seconds)
            self.last_visit.setText(
                f"Last on {last_visit.start_time:{_TIME_FORMAT}}, for {duration}"
            )
            self.week_chart.show_days(week, self._colors(person_id))
            self._visit_section.show()

    def _show_avatars(self) -> None:
        for index, person in enumerate(self._people):
            self.person_list.item(index).setIcon(self._avatars.create_icon(person.id))
        self.person_list.doItemsLayout()

    def _show_person(self) -> None:
        person = self.selected_person
        self._details.setVisible(person is not None)
        self.person_list.setVisible(person is not None)
        self._visit_section.hide()  # until `show_visits`
        self._voice_section.setVisible(bool(person and person.voices))
        for label in (self.heading, self.summary):
            label.setAlignment(LEFT if person else CENTER)
        self.merge_button.setEnabled(len(self._people) > 1)
        self.remove_sample_button.setEnabled(False)
        self.remove_voice_button.setEnabled(False)
        self.sample_list.clear()
        self.encounter_list.clear()
        self.voice_list.clear()
        self.poses.clear()
        if not person:
            self.heading.setText("Nobody is enrolled")
            self.summary.setText("Press Enroll, or drop photos, videos or sounds on the window.")
            return
        self.heading.setText(person.name)
        counts = [
            format_count(len(person.face_samples), "face sample"),
            format_count(len(person.encounters), "encounter"),
        ]
        if not person.face_samples:
            counts[0] = "no face yet"
        voice_counts = [format_count(len(person.voices), "voice sample")] if person.voices else []
        self.summary.setText(" · ".join([*format_details(person.details), *counts, *voice_counts]))
        for sample in person.samples:
            item = QListWidgetItem(
                f"{_KIND_LABELS[sample.kind]}\n{sample.created:%d %b %Y}", self.sample_list
            )
            item.setData(_ID_ROLE, sample.id)
            item.setToolTip(f"{sample.created:%d %b %Y, %H:%M}")
            color = NEGATIVE if sample.kind == SampleKind.REJECTED else self._colors(person.id)
            self.poses.addPoints(
                [sample.yaw], [-sample.pitch], symbol=_PLOT_SYMBOLS[sample.kind], brush=color
            )
        for encounter in reversed(person.encounters):
            cue_texts = (text for cue, text in format_cues(encounter.cues).items() if cue != "time")
            self.encounter_list.addItem(
                "   ".join([f"{encounter.created:{_TIME_FORMAT}}", *cue_texts])
            )
        for voice_sample in reversed(person.voices):
            text = f"{voice_sample.created:{_TIME_FORMAT}}   {voice_sample.seconds:.1f} s of speech"
            QListWidgetItem(text, self.voice_list).setData(_ID_ROLE, voice_sample.id)
        self.person_selected.emit(person)

    def _create_pose_plot(self) -> Plot:
        plot = Plot("Poses covered")
        plot.item.addItem(self.poses)
        plot.item.setRange(xRange=(-65, 65), yRange=(-45, 45), padding=0)
        plot.item.getAxis("bottom").setTicks([[(-40, "right 40°"), (0, "ahead"), (40, "left 40°")]])
        plot.item.getAxis("left").setTicks([[(-30, "down"), (0, "level"), (30, "up")]])
        plot.item.getAxis("left").setWidth(48)
        return plot
