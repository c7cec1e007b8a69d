"""Widgets that are stacked on top of the video."""

from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QColor, QPainter, QPalette
from PySide6.QtWidgets import QLabel, QSizePolicy

from widgets.common.buttons import Button
from widgets.common.controls import (
    STRETCH,
    create_column,
    create_label,
    create_paragraph,
    create_row,
    with_accessible_name,
)
from widgets.common.painting import CENTER, Canvas, create_square, draw_rounded_rect
from widgets.icons import draw_icon
from widgets.live.video_view import CORNER_RADIUS
from widgets.theme import ALARM, CAUTION, SUCCESS, VIDEO_BACKGROUND, WHITE, with_opacity


class _Card(Canvas):
    def draw(self, painter: QPainter, rect: QRectF) -> None:
        draw_rounded_rect(painter, rect, with_opacity(VIDEO_BACKGROUND, 0.88), radius=CORNER_RADIUS)


class _ProgressBar(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self.fraction = 0.0
        self.setFixedHeight(8)

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        draw_rounded_rect(painter, rect, with_opacity(WHITE, 0.2), radius=4)
        draw_rounded_rect(
            painter, QRectF(0, 0, self.fraction * rect.width(), rect.height()), SUCCESS, radius=4
        )


class PromptCard(_Card):
    """Shows the current prompt of a workflow."""

    def __init__(self) -> None:
        super().__init__()
        self.text = with_accessible_name(
            _style_overlay_label(create_paragraph(scale=1.9, bold=True)), "Prompt"
        )
        self.script = _style_overlay_label(create_paragraph(scale=1.3))
        self.refusal = _style_overlay_label(create_paragraph(scale=1.2), CAUTION)
        self.progress = with_accessible_name(_ProgressBar(), "Progress")
        self.setLayout(
            create_column(self.text, self.script, self.refusal, self.progress, margin=12)
        )

    def show_prompt(
        self, text: str, refusal: str | None, progress: float | None, script: str
    ) -> None:
        """Show `text`, the `refusal` of the last frame and a `script` to read aloud.

        `progress` runs from 0 to 1, and None hides the bar.
        """
        self.text.setText(text)
        self.text.setAccessibleDescription(text)
        for label, label_text in ((self.refusal, refusal), (self.script, script)):
            label.setText(label_text or "")
            label.setVisible(bool(label_text))
        self.progress.fraction = progress or 0.0
        self.progress.setVisible(progress is not None)
        self.progress.update()


class Badge(Canvas):
    """A red indicator that a device is active."""

    def __init__(self) -> None:
        super().__init__()
        self.text = _style_overlay_label(create_label(bold=True))
        self.setLayout(create_row(self.text, margin=7))

    def show_text(self, text: str) -> None:
        """Show `text`, or hide the badge if it is empty."""
        self.text.setText(text)
        self.setVisible(bool(text))

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        draw_rounded_rect(painter, rect, ALARM, radius=8)


class _IconView(Canvas):
    def __init__(self, icon_name: str) -> None:
        super().__init__()
        self._icon_name = icon_name
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)

    def sizeHint(self) -> QSize:
        return QSize(4 * self.line_height, 4 * self.line_height)

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        draw_icon(painter, create_square(rect.center(), rect.height()), self._icon_name, CAUTION)


class NoticeCard(_Card):
    """Explains why there is no video, and offers `buttons` as alternatives."""

    def __init__(self, *buttons: Button) -> None:
        super().__init__()
        self.title = _style_overlay_label(create_paragraph(scale=1.9, bold=True))
        self.text = _style_overlay_label(create_paragraph(scale=1.15))
        button_row = create_row(STRETCH, *buttons, STRETCH)
        layout = create_column(_IconView("video-off"), self.title, self.text, button_row, margin=18)
        layout.setSpacing(14)
        self.setLayout(layout)

    def show_notice(self, title: str, text: str) -> None:
        """Show the card with `title` and `text`."""
        self.title.setText(title)
        self.text.setText(text)
        self.show()


def _style_overlay_label(label: QLabel, color: QColor = WHITE) -> QLabel:
    palette = QPalette()
    palette.setColor(QPalette.ColorRole.WindowText, color)
    label.setPalette(palette)
    label.setAlignment(CENTER)
    return label
