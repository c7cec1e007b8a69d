"""The Live layout's sidebar, in large text: the current result, or the steps of an enrollment."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QStackedLayout, QWidget

from recognition import MAX_CANDIDATES, Candidate, FaceLabel
from widgets.common.avatars import Avatars
from widgets.common.controls import create_column, with_accessible_name
from widgets.common.panel import Panel
from widgets.live.result_cards import HistoryCard, IdentityCard, PosteriorCard
from widgets.live.steps_card import StepsCard


class ResultSidebar(QWidget):
    """Shows the result with its posterior, or the enrollment steps while there is no result."""

    def __init__(self, avatars: Avatars) -> None:
        super().__init__()
        self._avatars = avatars
        self.identity_card = IdentityCard(avatars)
        self.steps = StepsCard()
        self.posterior = Panel(PosteriorCard(avatars))
        self.history = Panel(HistoryCard(avatars))
        for panel in (self.posterior, self.history):
            panel.setAutoFillBackground(False)
        self._card_column = create_column(self.identity_card, self.posterior, self.history)
        self._card_column.setSpacing(10)
        self._result_page = with_accessible_name(QWidget(), "Result")
        self._result_page.setLayout(self._card_column)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self.steps)
        self._pages.addWidget(self._result_page)
        avatars.changed.connect(self._distribute_height)
        self._distribute_height()

    def show_result(
        self, label: FaceLabel | None, suggestion: Candidate | None, is_pending: bool = False
    ) -> None:
        """Show a face's `label`, or the invitation if the gallery is empty."""
        if self._avatars.people:
            self.identity_card.show_face(label, suggestion, is_pending)
            self._pages.setCurrentWidget(self._result_page)
        else:
            self.show_steps().show_invitation()

    def show_steps(self) -> StepsCard:
        """Switch to the steps card, and return it."""
        self._pages.setCurrentWidget(self.steps)
        return self.steps

    def minimumSizeHint(self) -> QSize:
        return QSize(260, 360)

    def _distribute_height(self) -> None:
        """Give the posterior the height that its rows need, and the history the rest."""
        row_count = min(len(self._avatars.people), MAX_CANDIDATES) + 1
        posterior_percent = min(9 + 11 * row_count, 50)
        for index, stretch in enumerate((24, posterior_percent, 76 - posterior_percent)):
            self._card_column.setStretch(index, stretch)
        self.posterior.show_content("")  # or a deleted person's row would stay until an update
