"""The overlay of a guided enrollment: pose ring, arrow, thumbnails and greeting."""

import math
import time
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QImage, QPainter, QPainterPath, QPen
from PySide6.QtWidgets import QWidget

from recognition import Direction, Face, GuideState, format_percent
from widgets.common.images import create_rounded_image
from widgets.common.painting import create_pixel_font, create_square, draw_rounded_rect, draw_text
from widgets.icons import draw_icon
from widgets.theme import CAUTION, SUCCESS, VIDEO_BACKGROUND, WHITE, blend, with_opacity

_TICKS_PER_DIRECTION = 9
_BACKDROP_OPACITY = 0.68
_SNAPSHOT_MOVE_SECONDS = 0.55
_FOLLOW_SECONDS = 0.08
_FILL_SECONDS = 0.12
_FADE_SECONDS = 0.4
GREETING_SECONDS = 4.0


class Greeting(NamedTuple):
    """The first recognition after an enrollment."""

    name: str
    probability: float
    seconds: float
    track: int

    @property
    def detail(self) -> str:
        """The probability and the elapsed time, formatted for display."""
        return f"{format_percent(self.probability)} sure · recognized in {self.seconds:.1f} s"


class EnrollmentOverlay:
    """Painted by `view`. Animations depend on wall-clock time, not on the frame rate."""

    def __init__(self, view: QWidget) -> None:
        self._view = view
        self.close()

    def close(self) -> None:
        """Hide the overlay, and release the thumbnails."""
        self.is_open = False
        self.guide: GuideState | None = None
        self.greeting: Greeting | None = None
        self.thumbnails: dict[Face, tuple[QImage, float]] = {}  # each with its capture time
        self.arrow: QLineF | None = None  # from the ring's center, as last drawn
        self._circle: QRectF | None = None
        self._is_greeting_on_top = False  # chosen so that it does not cover the face
        self._fill_by_direction: dict[int, float] = {}
        self._greeting_time = time.monotonic()
        self._open_time = self._greeting_time
        self._draw_time = self._greeting_time

    def open(self) -> None:
        """Show the overlay with an empty ring."""
        self.close()
        self.is_open = True

    def show_guide(self, guide: GuideState, mirrored: bool) -> None:
        """Show `guide`, and add its new snapshots to the thumbnails, flipped if `mirrored`."""
        self.guide = guide
        self.thumbnails = {
            face: self.thumbnails[face] for face in guide.snapshots if face in self.thumbnails
        }
        for face in guide.snapshots:
            if face not in self.thumbnails:
                image = create_rounded_image(face.crop.image, 0.16)
                if mirrored:
                    image.flip(Qt.Orientation.Horizontal)
                self.thumbnails[face] = image, time.monotonic()

    def show_greeting(self, greeting: Greeting) -> None:
        """Show `greeting`, which fades out after `GREETING_SECONDS`."""
        self.greeting = greeting
        self._greeting_time = time.monotonic()
        self._is_greeting_on_top = bool(
            self._circle and self._circle.center().y() > 0.56 * self._view.height()
        )

    @property
    def track(self) -> int | None:
        """The track id of the face in the ring."""
        return self.greeting.track if self.greeting else self.guide.track if self.guide else None

    @property
    def has_expired(self) -> bool:
        """Whether the greeting has faded out."""
        return bool(self.greeting) and time.monotonic() - self._greeting_time >= GREETING_SECONDS

    def draw(
        self, painter: QPainter, rect: QRectF, box: QRectF | None, mirrored: bool, top: float
    ) -> None:
        """Paint the overlay into `rect`, flipped horizontally if `mirrored`.

        `box` is the face's rectangle, or None if it is out of view. The arrow stays below the y
        coordinate `top`.
        """
        now = time.monotonic()
        elapsed_seconds = now - self._draw_time
        self._draw_time = now
        circle = self._update_circle(rect, box, elapsed_seconds)
        remaining_seconds = (
            GREETING_SECONDS - (now - self._greeting_time) if self.greeting else _FADE_SECONDS
        )
        painter.setOpacity(_ease_out(min(now - self._open_time, remaining_seconds) / _FADE_SECONDS))
        backdrop = QPainterPath()
        backdrop.addRect(rect)
        backdrop.addEllipse(circle)
        painter.fillPath(backdrop, with_opacity(VIDEO_BACKGROUND, _BACKDROP_OPACITY))
        self.arrow = None
        x_sign = -1 if mirrored else 1
        if self.guide:
            self._draw_ring(painter, circle, self.guide, x_sign, elapsed_seconds)
            opacity = painter.opacity()  # the thumbnails fade out under the greeting
            fade_out = (
                _ease_out((now - self._greeting_time) / _FADE_SECONDS) if self.greeting else 0
            )
            painter.setOpacity(opacity * (1 - fade_out))
            self._draw_thumbnails(painter, rect, circle, len(self.guide.ring) + 1, now)
            painter.setOpacity(opacity)
            if self.guide.target and not self.guide.paused:
                free_rect = rect.adjusted(0, top, 0, -0.13 * _get_length_unit(rect))
                self._draw_arrow(painter, free_rect, circle, self.guide.target, x_sign, now)
        if self.greeting:
            self._draw_greeting(painter, rect, circle, self.greeting, now - self._greeting_time)
        painter.setOpacity(1)

    def _update_circle(self, rect: QRectF, box: QRectF | None, elapsed_seconds: float) -> QRectF:
        unit = _get_length_unit(rect)
        previous = self._circle
        if box is None:
            return previous or create_square(rect.center(), 0.5 * unit)
        side = min(max(1.5 * max(box.width(), box.height()), 0.26 * unit), 0.62 * unit)
        target = create_square(box.center() - QPointF(0, 0.06 * box.height()), side)
        self._circle = _interpolate_square(
            previous or target, target, 1 - math.exp(-elapsed_seconds / _FOLLOW_SECONDS)
        )
        return self._circle

    def _draw_ring(
        self,
        painter: QPainter,
        circle: QRectF,
        guide: GuideState,
        x_sign: int,
        elapsed_seconds: float,
    ) -> None:
        radius = circle.width() / 2
        center = circle.center()
        pen = QPen(WHITE, max(0.034 * radius, 2), c=Qt.PenCapStyle.RoundCap)
        idle_color = blend(VIDEO_BACKGROUND, CAUTION if guide.paused else WHITE, 0.62)
        heading = (0, 0) if guide.finished or guide.paused else guide.heading
        for index, direction in enumerate(guide.ring):
            fill = self._fill_by_direction.get(index, 0.0)
            fill += (direction.has_snapshot - fill) * (
                1 - math.exp(-elapsed_seconds / _FILL_SECONDS)
            )
            self._fill_by_direction[index] = fill
            pen.setColor(blend(idle_color, SUCCESS, max(fill, 0.5 * direction.progress)))
            painter.setPen(pen)
            for tick in range(_TICKS_PER_DIRECTION):
                angle_offset = (
                    (tick - _TICKS_PER_DIRECTION // 2)
                    / _TICKS_PER_DIRECTION
                    * math.tau
                    / len(guide.ring)
                )
                angle = math.atan2(direction.y, direction.x) + angle_offset
                x = math.cos(angle)
                y = math.sin(angle)
                facing = min(max(x * heading[0] + y * heading[1], 0), 1) ** 3
                length = 0.06 + 0.07 * fill + 0.05 * max(direction.progress, facing) + 0.05 * facing
                vector = QPointF(x_sign * x, y) * radius
                painter.drawLine(center + vector * 1.07, center + vector * (1.07 + length))

    def _draw_arrow(
        self,
        painter: QPainter,
        free_rect: QRectF,
        circle: QRectF,
        gap: Direction,
        x_sign: int,
        now: float,
    ) -> None:
        size = 0.1 * _get_length_unit(free_rect) + 0.08 * circle.width()
        vector = QPointF(x_sign * gap.x, gap.y)
        distance = 0.6 * circle.width() + size * (0.62 + 0.1 * math.sin(7 * now))
        position = circle.center() + vector * distance
        half = size / 2
        position.setX(min(max(position.x(), free_rect.left() + half), free_rect.right() - half))
        position.setY(min(max(position.y(), free_rect.top() + half), free_rect.bottom() - half))
        self.arrow = QLineF(circle.center(), position)
        painter.save()
        painter.translate(position)
        painter.rotate(math.degrees(math.atan2(vector.y(), vector.x())))
        _draw_badge(
            painter, create_square(QPointF(), 8 * round(0.85 * size / 8)), "arrow-right", WHITE
        )
        painter.restore()

    def _draw_thumbnails(
        self, painter: QPainter, rect: QRectF, circle: QRectF, count: int, now: float
    ) -> None:
        side = 0.1 * _get_length_unit(rect)
        step = 1.12 * side
        y = rect.bottom() - 0.75 * side
        first = rect.center().x() - step * (count - 1) / 2
        slots = [create_square(QPointF(first + index * step, y), side) for index in range(count)]
        for slot in slots:
            draw_rounded_rect(
                painter,
                slot,
                with_opacity(VIDEO_BACKGROUND, 0.55),
                with_opacity(WHITE, 0.3),
                0.16 * side,
            )
        start = create_square(circle.center(), 0.62 * circle.width())
        for slot, (image, capture_time) in zip(slots, self.thumbnails.values(), strict=False):
            progress = _ease_out((now - capture_time) / _SNAPSHOT_MOVE_SECONDS)
            image_rect = _interpolate_square(start, slot, progress)
            painter.drawImage(image_rect, image)
            flash = with_opacity(WHITE, 0.5 * (1 - progress) ** 2)
            draw_rounded_rect(
                painter, image_rect, flash, with_opacity(WHITE, 0.85), 0.16 * image_rect.width()
            )

    def _draw_greeting(
        self, painter: QPainter, rect: QRectF, circle: QRectF, greeting: Greeting, age: float
    ) -> None:
        unit = _get_length_unit(rect)
        fade_in = _ease_out(age / _FADE_SECONDS)
        if (ripple := _ease_out(age / 0.9)) < 1:
            painter.setPen(QPen(with_opacity(SUCCESS, 1 - ripple), 0.012 * unit))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawEllipse(
                create_square(circle.center(), circle.width() * (1.2 + 0.8 * ripple))
            )
        corner = circle.center() + QPointF(0.41, 0.41) * circle.width()
        _draw_badge(
            painter, create_square(corner, 4 * round(0.028 * unit * fade_in)), "check", SUCCESS
        )

        title = f"Hello, {greeting.name}"
        title_font = create_pixel_font(self._view, 0.082 * unit, True)
        detail_font = create_pixel_font(self._view, 0.04 * unit)
        widths = (
            QFontMetricsF(title_font).horizontalAdvance(title),
            QFontMetricsF(detail_font).horizontalAdvance(greeting.detail),
        )
        card = QRectF(0, 0, min(max(widths) + 0.12 * unit, 0.94 * rect.width()), 0.195 * unit)
        inset = unit * (0.08 + 0.045 * fade_in)
        y = rect.top() + inset if self._is_greeting_on_top else rect.bottom() - inset
        card.moveCenter(QPointF(rect.center().x(), y))
        draw_rounded_rect(painter, card, with_opacity(VIDEO_BACKGROUND, 0.88), radius=0.03 * unit)
        text_rect = card.adjusted(0.03 * unit, 0.015 * unit, -0.03 * unit, -0.02 * unit)
        draw_text(painter, text_rect.adjusted(0, 0, 0, -0.055 * unit), title, title_font, WHITE)
        draw_text(
            painter,
            text_rect.adjusted(0, 0.105 * unit, 0, 0),
            greeting.detail,
            detail_font,
            SUCCESS,
        )


def _draw_badge(painter: QPainter, disc: QRectF, icon: str, color: QColor) -> None:
    draw_rounded_rect(painter, disc, color, radius=disc.width() / 2)
    draw_icon(painter, create_square(disc.center(), 0.66 * disc.width()), icon, VIDEO_BACKGROUND)


def _get_length_unit(rect: QRectF) -> float:
    return min(rect.height(), 0.9 * rect.width())


def _ease_out(fraction: float) -> float:
    return 1 - (1 - min(max(fraction, 0), 1)) ** 3


def _interpolate_square(start: QRectF, end: QRectF, fraction: float) -> QRectF:
    center = start.center() + (end.center() - start.center()) * fraction
    return create_square(center, start.width() + (end.width() - start.width()) * fraction)
