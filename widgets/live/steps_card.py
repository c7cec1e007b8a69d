"""The sidebar's card for the steps of an enrollment."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainter, QPen

from widgets.common.painting import (
    LEFT,
    create_pixel_font,
    create_square,
    draw_rounded_rect,
    draw_text,
)
from widgets.icons import draw_icon
from widgets.live.card import Card
from widgets.theme import (
    SUCCESS,
    UNKNOWN,
    VIDEO_BACKGROUND,
    blend,
)


class _EnrollmentStep(NamedTuple):
    icon: str
    title: str
    detail: str


_STEPS = (
    _EnrollmentStep("user-plus", "Give your name", "Press Enroll and type it"),
    _EnrollmentStep("scan-face", "Look at the camera", "It takes the pictures itself"),
    _EnrollmentStep("rotate-cw", "Follow the arrow", "Draw a slow circle with your nose"),
    _EnrollmentStep("sparkles", "Be recognized", "Today and on other days"),
)
_SPEECH_STEP = _EnrollmentStep("mic", "Read the text aloud", "For ten seconds")


class _Checklist(NamedTuple):
    heading: str
    title: str
    steps: Sequence[_EnrollmentStep]
    current_index: int


_INVITATION = _Checklist("Nobody is enrolled yet", "Be the first", _STEPS, 0)


class StepsCard(Card):
    """The steps of an enrollment: as an invitation, or with a stopwatch once it has begun."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Steps of enrolling")
        self.stopwatch_text = ""
        self.note = ""  # below the stopwatch
        self._checklist = _Checklist("", "", (), 0)
        self.show_invitation()

    def show_invitation(self) -> None:
        """Show the steps for an empty gallery."""
        self._show_checklist(_INVITATION, "", "Nothing leaves this computer")

    def show_progress(
        self, name: str, step_index: int, seconds: float, is_paused: bool, has_speech: bool
    ) -> None:
        """Show the enrollment of `name` after `seconds`. `step_index` 0 is entering the name."""
        steps = (*_STEPS[:-1], _SPEECH_STEP, _STEPS[-1]) if has_speech else _STEPS
        checklist = _Checklist("Enrolling", name, steps, min(step_index, len(steps) - 1))
        note = "The clock is stopped" if is_paused else "since the name"
        self._show_checklist(checklist, f"{seconds:.1f} s", note)

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        em = self.em
        text_color = self.palette().text().color()
        heading, title, steps, _ = self._checklist
        footer = self._footer_rect
        content_rect = self.draw_background(painter, rect)
        content_rect.adjust(0.6 * em, 0.9 * em, -0.4 * em, 0)
        left = content_rect.left()
        width = content_rect.width()
        heading_rect = QRectF(left, content_rect.top(), width, 1.5 * em)
        font = create_pixel_font(self, 1.1 * em)
        draw_text(painter, heading_rect, heading, font, self.secondary_color, LEFT)
        title_rect = QRectF(left, heading_rect.bottom(), width, 3.4 * em)
        font = create_pixel_font(self, 2.7 * em, bold=True)
        draw_text(painter, title_rect, title, font, text_color, LEFT, min_scale=0.45)
        top = title_rect.bottom() + 0.5 * em
        bottom = footer.top() + (0 if self.stopwatch_text else 2.5 * em)
        row_height = (bottom - top) / len(steps)
        for index in range(len(steps)):
            row = QRectF(left, top + index * row_height, width, row_height)
            self._draw_step(painter, row, index)
        note_rect = QRectF(footer.left(), footer.bottom() - 1.8 * em, footer.width(), 1.5 * em)
        font = create_pixel_font(self, 0.95 * em)
        draw_text(painter, note_rect, self.note, font, self.secondary_color)
        stopwatch_rect = footer.adjusted(0, 0, 0, -1.6 * em)
        font = create_pixel_font(self, 3.4 * em, bold=True)
        draw_text(painter, stopwatch_rect, self.stopwatch_text, font, text_color)

    @property
    def _footer_rect(self) -> QRectF:
        em = self.em
        return QRectF(em, self.height() - 7 * em, self.width() - 2 * em, 6.2 * em)

    def _show_checklist(self, checklist: _Checklist, stopwatch_text: str, note: str) -> None:
        if checklist != self._checklist:
            step_title = checklist.steps[checklist.current_index].title
            self.setAccessibleDescription(f"{checklist.heading}: {checklist.title}. {step_title}")
            self.update()
        elif (stopwatch_text, note) != (self.stopwatch_text, self.note):
            self.update(self._footer_rect.toAlignedRect())
        self._checklist = checklist
        self.stopwatch_text = stopwatch_text
        self.note = note

    def _draw_step(self, painter: QPainter, rect: QRectF, index: int) -> None:
        em = self.em
        palette = self.palette()
        step = self._checklist.steps[index]
        is_done = index < self._checklist.current_index
        is_current = index == self._checklist.current_index
        side = min(2.9 * em, 0.8 * rect.height())
        center = QPointF(rect.left() + side / 2, rect.center().y())
        fill = blend(palette.base().color(), UNKNOWN, 0.2)
        icon_color = self.secondary_color
        if index < len(self._checklist.steps) - 1:
            painter.setPen(QPen(SUCCESS if is_done else fill, 0.16 * em))
            painter.drawLine(center, center + QPointF(0, rect.height()))
        if is_done:
            fill = SUCCESS
            icon_color = VIDEO_BACKGROUND
        elif is_current:
            fill = palette.accent().color()
            icon_color = palette.highlightedText().color()
        badge = create_square(center, side)
        draw_rounded_rect(painter, badge, fill, radius=side)
        icon = "check" if is_done else step.icon
        draw_icon(painter, create_square(center, 0.54 * side), icon, icon_color)
        left = badge.right() + 0.9 * em
        text_rect = QRectF(left, center.y() - 1.4 * em, rect.right() - left, 1.6 * em)
        font = create_pixel_font(self, 1.2 * em, bold=is_current)
        draw_text(painter, text_rect, step.title, font, palette.text().color(), LEFT)
        text_rect.translate(0, 1.35 * em)
        font = create_pixel_font(self, 0.85 * em)
        draw_text(painter, text_rect, step.detail, font, self.secondary_color, LEFT)
