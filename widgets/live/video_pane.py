"""The central pane: the video, its overlays, the hint and the correction bar."""

from PySide6.QtCore import QSize
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QSizePolicy, QWidget

from widgets.common.avatars import Avatars
from widgets.common.controls import (
    STRETCH,
    create_button,
    create_column,
    create_paragraph,
    create_row,
    with_accessible_name,
)
from widgets.common.painting import CENTER, LEFT
from widgets.common.zoom import zoom_text
from widgets.live.correction_bar import CorrectionBar
from widgets.live.overlays import Badge, NoticeCard, PromptCard
from widgets.live.video_view import VideoView
from widgets.live.visit_bar import VisitBar
from widgets.theme import ALARM

_MAX_CARD_WIDTH = 470
_REFERENCE_SIZE = QSize(760, 540)  # text is zoomed in a larger pane


class VideoPane(QWidget):
    """The video, above a hint and the correction bar."""

    def __init__(self, avatars: Avatars) -> None:
        super().__init__()
        self.video = VideoView(avatars.colors)
        self.open_video_button = create_button("Open a video…", icon="folder-open")
        self.play_demo_button = create_button("Play the demo", icon="play")
        self.play_demo_button.set_primary(True)
        self.fault_card = NoticeCard(self.play_demo_button, self.open_video_button)
        self.video.top_card = PromptCard()
        self.prompt_card = self.video.top_card
        self.microphone_badge = Badge()
        self.recording_badge = Badge()
        self.visit_bar = VisitBar(avatars)
        self.warning = with_accessible_name(create_paragraph(bold=True), "Warning")
        self.warning.setAlignment(CENTER)
        self.warning.setStyleSheet(
            f"color: white; background: {ALARM.name()}; padding: 5px; border-radius: 8px"
        )
        self.hint = with_accessible_name(create_paragraph(scale=1.1), "What to do next")
        self.hint.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.correction_bar = CorrectionBar(avatars)
        self.cancel_button = create_button("Cancel", icon="x")
        self.cancel_button.setShortcut("Esc")
        for widget in (self.fault_card, self.prompt_card, self.warning, self.cancel_button):
            widget.hide()

        overlays = (
            create_row(self.prompt_card),
            create_row(self.microphone_badge, STRETCH, self.recording_badge),
            STRETCH,
            create_row(self.fault_card),
        )
        self.video.setLayout(create_column(*overlays, STRETCH, self.visit_bar, margin=12))
        self._bottom_row = create_row(
            self.hint, create_row(self.correction_bar, self.cancel_button), grow=self.hint
        )
        self.setLayout(create_column(self.warning, self.video, self._bottom_row, grow=self.video))
        self._update_layout()

    def show_warning(self, text: str | None) -> None:
        """Show `text` above the video in every layout, or hide the warning with None."""
        self.warning.setText(text or "")
        self.warning.setVisible(bool(text))

    def set_workflow_active(self, is_active: bool) -> None:
        """Show the Cancel button instead of the correction bar while `is_active`."""
        self.cancel_button.setVisible(is_active)
        self.correction_bar.setVisible(not is_active)

    def minimumSizeHint(self) -> QSize:
        """Ignore the zoomed text, which would keep a large window from shrinking."""
        return QSize(440, 280)

    def hasHeightForWidth(self) -> bool:
        return False

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def _update_layout(self) -> None:
        zoom = max(
            min(self.width() / _REFERENCE_SIZE.width(), self.height() / _REFERENCE_SIZE.height()), 1
        )
        zoom_text(self, zoom)
        for card in (self.fault_card, self.prompt_card):
            card.setMaximumWidth(round(_MAX_CARD_WIDTH * zoom))
        # A fixed height keeps the video from moving when the hint wraps.
        self.hint.setFixedHeight(2 * self.hint.fontMetrics().lineSpacing())
        is_wide = self.width() >= _REFERENCE_SIZE.width()
        direction = QBoxLayout.Direction
        self._bottom_row.setDirection(direction.LeftToRight if is_wide else direction.TopToBottom)
        self._bottom_row.setStretch(0, is_wide)
        self.hint.setAlignment(LEFT)
