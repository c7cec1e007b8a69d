"""The sidebar's cards for a result: the identity, the posterior and its history."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen

from recognition import MAX_CANDIDATES, Candidate, FaceLabel, format_percent
from recognition.inspection import History, PosteriorEntry
from widgets.common.avatars import Avatars
from widgets.common.painting import (
    LEFT,
    RIGHT,
    create_pixel_font,
    create_square,
    draw_rounded_rect,
    draw_text,
)
from widgets.live.card import Card
from widgets.live.enrollment_overlay import Greeting
from widgets.live.video_view import CORNER_RADIUS
from widgets.theme import (
    UNKNOWN,
    WHITE,
    get_contrast_color,
    with_opacity,
)

_SPAN_STEP_SECONDS = 10  # the time axis grows in steps, so that it does not rescale every frame
_PENDING_TEXTS = ("One moment", "Getting ready…")


class IdentityCard(Card):
    """The selected face's name and avatar."""

    def __init__(self, avatars: Avatars) -> None:
        super().__init__()
        self.text = ""
        self.detail = ""
        self.greeting: Greeting | None = None  # its duration is shown while its track lasts
        self._avatars = avatars
        self._person_id: str | None = None
        self.setAccessibleName("Who this is")
        avatars.changed.connect(self.update)

    def show_face(
        self, label: FaceLabel | None, suggestion: Candidate | None, is_pending: bool = False
    ) -> None:
        """Show a face's `label`, or with `is_pending` that the frame has no result yet.

        `suggestion` is the likely identity of an unknown face.
        """
        text, detail = _PENDING_TEXTS if is_pending else self._format_label(label, suggestion)
        person_id = label.face.person if label else None
        if (text, detail, person_id) != (self.text, self.detail, self._person_id):
            self.text = text
            self.detail = detail
            self._person_id = person_id
            self.setAccessibleDescription(f"{text}, {detail}")
            self.update()

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        content_rect = self.draw_background(painter, rect)
        em = self.em
        text_color = self.palette().text().color()
        detail_color = self.secondary_color
        side = min(content_rect.height(), 5.6 * em)
        center = QPointF(content_rect.left() + side / 2, content_rect.center().y())
        avatar_rect = create_square(center, side)
        if self._person_id:
            fill = self._avatars.colors(self._person_id)
            text_color = get_contrast_color(fill)
            detail_color = text_color
            draw_rounded_rect(painter, rect, fill, radius=CORNER_RADIUS)
            draw_rounded_rect(painter, create_square(center, side + 0.4 * em), WHITE, radius=side)
        self._avatars.draw(painter, avatar_rect, self._person_id)
        left = avatar_rect.right() + em
        text_rect = QRectF(left, center.y() - 2.4 * em, content_rect.right() - left, 3.2 * em)
        font = create_pixel_font(self, 2.7 * em, bold=True)
        draw_text(painter, text_rect, self.text, font, text_color, LEFT, min_scale=0.45)
        detail_rect = QRectF(left, text_rect.bottom(), text_rect.width(), 1.5 * em)
        font = create_pixel_font(self, 1.15 * em)
        draw_text(painter, detail_rect, self.detail, font, detail_color, LEFT)

    def _format_label(
        self, label: FaceLabel | None, suggestion: Candidate | None
    ) -> tuple[str, str]:
        if not label:
            return "No face", "Step in front of the camera"
        face = label.face
        if candidate := face.named_candidate:
            detail = f"{format_percent(candidate.probability)} sure"
            greeting = self.greeting
            if greeting and (greeting.track, greeting.name) == (face.track, candidate.name):
                detail += f" · in {greeting.seconds:.1f} s"
            return candidate.name, detail
        if face.reason:
            return "unclear", face.reason
        return label.caption, f"Is it {suggestion.name}?" if suggestion else "Nobody enrolled fits"


class _PosteriorRow(NamedTuple):
    person_id: str | None
    name: str
    probability: float | None  # None while no face is in view


class PosteriorCard(Card):
    """The posterior as bars, sorted by name so that the rows keep their positions."""

    def __init__(self, avatars: Avatars) -> None:
        super().__init__()
        self._rows: Sequence[_PosteriorRow] = ()
        self._avatars = avatars
        self.setAccessibleName("Posterior")
        avatars.changed.connect(self.update)

    def show_content(self, posterior: Sequence[PosteriorEntry]) -> None:
        """Display `posterior`, with unknown last."""
        rows = [_PosteriorRow(*entry) for entry in posterior]
        self._show_rows(sorted(rows, key=lambda row: (row.person_id is None, row.name.casefold())))

    def show_placeholder(self, text: str) -> None:
        """List the enrolled people with empty bars."""
        people = self._avatars.people[: MAX_CANDIDATES + 1]
        self._show_rows([_PosteriorRow(person.id, person.name, None) for person in people])

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        content_rect = self.draw_background(painter, rect, "Who it could be")
        text_color = self.palette().text().color()
        row_height = min(content_rect.height() / max(len(self._rows), 1), 3.6 * self.em)
        font = create_pixel_font(self, min(0.42 * row_height, 1.2 * self.em))
        value_width = 3.4 * font.pixelSize()
        bar_height = 0.16 * row_height
        radius = bar_height / 2
        for index, (person_id, name, probability) in enumerate(self._rows):
            center = content_rect.topLeft() + QPointF(0.41, index + 0.5) * row_height
            avatar_rect = create_square(center, 0.82 * row_height)
            self._avatars.draw(painter, avatar_rect, person_id)
            left = avatar_rect.right() + 0.6 * self.em
            width = content_rect.right() - left
            text_rect = QRectF(left, avatar_rect.top(), width, 0.55 * row_height)
            name_rect = text_rect.adjusted(0, 0, -value_width, 0)
            draw_text(painter, name_rect, name, font, text_color, LEFT, min_scale=0.8)
            bar = QRectF(left, text_rect.bottom() + 0.04 * row_height, width, bar_height)
            draw_rounded_rect(painter, bar, with_opacity(UNKNOWN, 0.18), radius=radius)
            if probability is not None:
                draw_text(painter, text_rect, format_percent(probability), font, text_color, RIGHT)
                bar.setWidth(max(probability * width, bar_height))
                draw_rounded_rect(painter, bar, self._avatars.colors(person_id), radius=radius)

    def _show_rows(self, rows: Sequence[_PosteriorRow]) -> None:
        self._rows = rows
        texts = (
            name if probability is None else f"{name} {format_percent(probability)}"
            for _, name, probability in rows
        )
        self.setAccessibleDescription(", ".join(texts))
        self.update()


class HistoryCard(Card):
    """The posterior over the last minute."""

    def __init__(self, avatars: Avatars) -> None:
        super().__init__()
        self.content: History | None = None
        self._colors = avatars.colors
        self.setAccessibleName("History of the posterior")

    def show_content(self, history: History | None) -> None:
        """Display `history`, or only the axes with None."""
        self.content = history
        self.update()

    def show_placeholder(self, text: str) -> None:
        """Hide the curves. The axes stay, so that the card does not flicker when a face is lost."""
        self.show_content(None)

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        history = self.content
        em = self.em
        duration = -history.seconds[0] if history else 0
        span_seconds = _SPAN_STEP_SECONDS * max(math.ceil(duration / _SPAN_STEP_SECONDS), 1)
        content_rect = self.draw_background(painter, rect, f"The last {span_seconds} seconds")
        plot = content_rect.adjusted(2.7 * em, 0.5 * em, 0, -0.5 * em)
        font = create_pixel_font(self, 0.75 * em)

        def create_grid_line(probability: float) -> QLineF:
            y = plot.bottom() - probability * plot.height()
            return QLineF(plot.left(), y, plot.right(), y)

        for probability in (0, 0.5, 1):
            line = create_grid_line(probability)
            label_rect = QRectF(content_rect.left(), line.y1() - em, 2.3 * em, 2 * em)
            draw_text(painter, label_rect, f"{probability:.0%}", font, self.secondary_color, RIGHT)
            painter.setPen(with_opacity(UNKNOWN, 0.3))
            painter.drawLine(line)
        if not history:
            return
        if history.threshold is not None:
            line = create_grid_line(history.threshold)
            painter.setPen(QPen(self.secondary_color, 1, Qt.PenStyle.DashLine))
            painter.drawLine(line)
            label_rect = QRectF(plot.left(), line.y1() + 2, plot.width(), em)
            label = f"a name needs {format_percent(history.threshold)}"
            draw_text(painter, label_rect, label, font, self.secondary_color, LEFT)
        xs = (plot.right() + history.seconds / span_seconds * plot.width()).tolist()
        for curve in reversed(history.curves):
            ys = (plot.bottom() - curve.probabilities * plot.height()).tolist()
            color = self._colors(curve.person_id)
            painter.setPen(QPen(color, 0.18 * em, c=Qt.PenCapStyle.RoundCap))
            painter.drawLines(_create_segments(xs, ys))
            if not math.isnan(ys[-1]):
                end_marker = create_square(QPointF(xs[-1], ys[-1]), 0.6 * em)
                draw_rounded_rect(painter, end_marker, color, radius=em)


def _create_segments(xs: Sequence[float], ys: Sequence[float]) -> list[QLineF]:
    """Return a polyline with gaps at NaN. Flat runs are merged, since thick lines draw slowly."""
    segments: list[QLineF] = []
    for x1, y1, x2, y2 in zip(xs, ys, xs[1:], ys[1:], strict=False):
        if math.isnan(y1 + y2):
            continue
        last = segments[-1] if segments else None
        if last is not None and last.x2() == x1 and abs(last.dy()) + abs(y2 - last.y1()) < 1:
            last.setP2(QPointF(x2, y2))
        else:
            segments.append(QLineF(x1, y1, x2, y2))
    return segments
