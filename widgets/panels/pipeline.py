"""The How it works layout: a card for each stage, from the camera to the posterior."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPen,
    QPolygonF,
    QResizeEvent,
    QShortcut,
)
from PySide6.QtWidgets import QWidget

from recognition import FaceResult, Image
from recognition.inspection import PipelineSnapshot, PipelineStage
from widgets.common.diagram import Diagram, PaintContext, inset, take_bottom, take_left, take_top
from widgets.common.painting import (
    LEFT,
    RIGHT,
    Canvas,
    create_square,
    draw_rounded_rect,
    scale_font,
)
from widgets.live.video_view import VideoView
from widgets.panels.bayesian_network import NetworkView
from widgets.panels.pipeline_stages import NEIGHBORHOOD_WIDTH_LINES, STAGE_SPECS
from widgets.panels.similarity_graph import GraphView
from widgets.theme import PersonColors, get_contrast_color, with_opacity

# The font scales so that the view spans this many line heights at any size.
_WIDTH_LINES = 62
_HEIGHT_LINES = 32
_CARD_GAP_LINES = 0.75
_PAN_DEAD_ZONE_FRACTION = 0.15  # of the viewport's width: how far the face moves before a pan
_SPACE_HINTS = {PipelineStage.GRAPH: "Space: play", PipelineStage.NETWORK: "Space: next table"}
_TOP_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop


class _CardRects(NamedTuple):
    title: QRectF
    figure: QRectF
    caption: QRectF


class StageCard(Diagram[PipelineSnapshot]):
    """One stage: its number and title, its figure and its caption."""

    activated = Signal()  # by a click, Enter or the space bar

    def __init__(self, colors: PersonColors, stage: PipelineStage) -> None:
        super().__init__(colors, STAGE_SPECS[stage].title)
        self.stage = stage
        self.is_enlarged = False
        self.panel: GraphView | NetworkView | None = None  # replaces the figure while enlarged
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    @property
    def caption(self) -> str:
        """The sentence below the figure."""
        return self.content.captions[self.stage] if self.content else ""

    def show_snapshot(self, snapshot: PipelineSnapshot | None) -> None:
        """Show this stage of `snapshot`, or an empty card with None."""
        previous_caption = self.caption
        self.content = snapshot
        self.setAccessibleDescription(self.caption)
        if self.caption != previous_caption:
            self.update()
        elif snapshot and STAGE_SPECS[self.stage].draw_compact:
            self.update(inset(self.compute_rects().figure, -0.4 * self.line_height).toAlignedRect())

    def compute_rects(self) -> _CardRects:
        """Return the rectangles of the title, the figure and the caption."""
        line_height = self.line_height
        rect = inset(QRectF(self.rect()), 0.5 * line_height)
        title = take_top(rect, 1.5 * line_height)
        caption = take_bottom(rect, (1.7 if self.is_enlarged else 4.15) * line_height)
        figure = rect.adjusted(0, 0.5 * line_height, 0, -0.5 * line_height)
        return _CardRects(title, figure, caption)

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        """Paint the frame and the title, which stay while there is no content."""
        context = PaintContext(painter, self.palette(), self.font(), self._colors)
        line_height = self.line_height
        accent = self.palette().highlight().color()
        painter.setPen(
            QPen(accent, 0.1 * line_height) if self.hasFocus() else self.palette().mid().color()
        )
        painter.setBrush(self.palette().base())
        radius = 0.5 * line_height
        painter.drawRoundedRect(inset(rect, 0.06 * line_height), radius, radius)
        title_rect = self.compute_rects().title
        badge_side = 1.25 * line_height
        badge = create_square(take_left(title_rect, badge_side).center(), badge_side)
        draw_rounded_rect(painter, badge, accent, radius=line_height)
        number = str(list(PipelineStage).index(self.stage) + 1)
        number_color = get_contrast_color(accent.darker(130))
        context.scale(0.85, bold=True).draw_text(badge, number, color=number_color)
        take_left(title_rect, 0.35 * line_height)
        title = STAGE_SPECS[self.stage].title
        if self.content and self.stage is PipelineStage.FEATURES:
            title = self.content.engine
        context.scale(1.3 if self.is_enlarged else 1, bold=True).draw_text(title_rect, title, LEFT)
        if self.is_enlarged:
            hints = ["◂ ▸ other stages", "Esc: all"]
            if self.panel and self.panel.isVisible():
                hints.insert(0, _SPACE_HINTS[self.stage])
            hint = "   ·   ".join(hints)
            context.scale(0.7).draw_text(title_rect, hint, RIGHT, context.secondary_color)
        super().draw(painter, rect)

    def paint_content(self, context: PaintContext, rect: QRectF, content: PipelineSnapshot) -> None:
        spec = STAGE_SPECS[self.stage]
        rects = self.compute_rects()
        if draw_figure := spec.draw_enlarged if self.is_enlarged else spec.draw_compact:
            draw_figure(context, rects.figure, content)
        if self.is_enlarged:
            context.scale(1.25).draw_text(rects.caption, self.caption)
        else:
            context.draw_paragraph(rects.caption, self.caption, _TOP_LEFT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.activated.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.panel and self.panel.isVisible():
            self.panel.advance()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.activated.emit()
        else:
            super().keyPressEvent(event)


class _Headline(NamedTuple):
    person_id: str | None
    label: str
    summary: str


class _HeadlineView(Diagram[_Headline]):
    """The decision in large text, beside its reason."""

    def paint_content(self, context: PaintContext, rect: QRectF, content: _Headline) -> None:
        line_height = context.line_height
        large_context = context.scale(2.3, bold=True)
        width = large_context.measure_width(content.label) + 2 * line_height
        badge = take_left(rect, min(max(width, 11.6 * line_height), 24 * line_height))
        color = context.colors(content.person_id)
        fill = color if content.person_id else with_opacity(color, 0.28)
        text_color = get_contrast_color(color) if content.person_id else None
        draw_rounded_rect(context.painter, badge, fill, radius=0.5 * line_height)
        large_context.draw_text(inset(badge, 0.6 * line_height), content.label, color=text_color)
        take_left(rect, 1.2 * line_height)
        context.scale(1.3).draw_paragraph(rect, content.summary, LEFT)


class PipelineView(Canvas):
    """All stages side by side. A click, Enter or a stage's number enlarges one, and Esc returns.

    `camera` is the video view in the first card. Its `track_selected` reports a clicked face.
    """

    def __init__(self, colors: PersonColors) -> None:
        super().__init__()
        self.content: PipelineSnapshot | None = None
        self.enlarged_stage: PipelineStage | None = None
        self.mirrored = False
        self.headline = _HeadlineView(colors, "The answer")
        self.cards = {stage: StageCard(colors, stage) for stage in PipelineStage}
        self._diagrams: list[QWidget] = [self.headline, *self.cards.values()]
        for diagram in self._diagrams:
            diagram.setParent(self)
        for number, (stage, card) in enumerate(self.cards.items(), 1):
            # A shortcut works wherever the focus is, as long as this view is visible.
            QShortcut(QKeySequence(str(number)), self, partial(self.set_enlarged_stage, stage))
            card.activated.connect(
                lambda stage=stage: self.set_enlarged_stage(None if self.enlarged_stage else stage)
            )
        self.graph_view = GraphView(colors)
        self.network_view = NetworkView(colors)
        for stage, panel in (
            (PipelineStage.GRAPH, self.graph_view),
            (PipelineStage.NETWORK, self.network_view),
        ):
            self.cards[stage].panel = panel
            panel.setParent(self.cards[stage])
            panel.setMinimumSize(1, 1)
            panel.setCursor(Qt.CursorShape.ArrowCursor)
        # The viewport is narrower than the frame, and pans to the selected face.
        self._viewport = QWidget(self.cards[PipelineStage.CAMERA])
        self.camera = VideoView(colors)
        self.camera.setParent(self._viewport)
        self.camera.setMinimumSize(0, 0)
        self._aspect_ratio = 4 / 3  # of the frame
        self._pan_fraction = 0.5  # the viewport's center, as a fraction of the frame's width
        self._frame: tuple[Image | None, tuple[FaceResult, ...], FaceResult | None] = None, (), None
        self.setAccessibleName("How it works")
        self.setMinimumSize(640, 360)
        self.setFocusProxy(self.cards[PipelineStage.CAMERA])
        self._arrange_cards()

    def show_content(self, content: PipelineSnapshot) -> None:
        """Display every stage of `content`."""
        self._show_snapshot(content, _Headline(content.person_id, content.label, content.summary))

    def show_placeholder(self, text: str) -> None:
        """Empty the cards, which keep their positions, and show `text` in the headline."""
        self._show_snapshot(None, _Headline(None, "no face" if text else "one moment", text))

    def copy(self, colors: PersonColors) -> PipelineView:
        """Return a new view of the same stage, step and table, for an exported figure."""
        view = PipelineView(colors)
        view.graph_view.controls.position = self.graph_view.controls.position
        view.graph_view.controls.hide()
        view.network_view.table_name = self.network_view.table_name
        view.network_view.table_box.hide()
        view.set_enlarged_stage(self.enlarged_stage)
        return view

    def show_frame(
        self, image: Image | None, faces: tuple[FaceResult, ...], selected: FaceResult | None
    ) -> None:
        """Show `image` with the boxes of `faces` in the camera's card. No other card repaints."""
        self._frame = image, faces, selected
        if not self.enlarged_stage:  # the viewport would clip the other faces' captions
            faces = tuple(face for face in faces if face is selected)
        self.camera.mirrored = self.mirrored
        self.camera.show_frame(image, faces, selected)
        if image is not None:
            self._aspect_ratio = image.shape[1] / image.shape[0]
        if selected:
            self._pan_to_face(selected)
        self._position_camera()

    def set_enlarged_stage(self, stage: PipelineStage | None) -> None:
        """Fill the view with `stage`, or show all stages with None."""
        focused_stage = stage or self.enlarged_stage
        self.enlarged_stage = stage
        self._arrange_cards()
        self.setFocusProxy(self.cards[stage or PipelineStage.CAMERA])
        self.show_frame(*self._frame)  # no new frame arrives while the source is paused
        if focused_stage:
            self.cards[focused_stage].setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Left and Right move between stages, and Esc returns."""
        stages = list(PipelineStage)
        key = event.key()
        if key == Qt.Key.Key_Escape and self.enlarged_stage:
            self.set_enlarged_stage(None)
        elif step := {Qt.Key.Key_Right.value: 1, Qt.Key.Key_Left.value: -1}.get(key):
            focused_stages = (stage for stage in stages if self.cards[stage] is self.focusWidget())
            current_stage = self.enlarged_stage or next(focused_stages, stages[0])
            next_stage = stages[(stages.index(current_stage) + step) % len(stages)]
            if self.enlarged_stage:
                self.set_enlarged_stage(next_stage)
            self.cards[next_stage].setFocus()
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange_cards()

    def draw(self, painter: QPainter, rect: QRectF) -> None:
        """Paint the arrows between the cards."""
        if self.enlarged_stage:
            return
        size = 0.2 * self.headline.line_height
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(self.secondary_color)
        for card in list(self.cards.values())[:-1]:
            x = card.x() + card.width() + _CARD_GAP_LINES * card.line_height / 2
            y = card.y() + card.compute_rects().figure.center().y()
            vertices = (x - size, y - 2.2 * size), (x + 1.3 * size, y), (x - size, y + 2.2 * size)
            painter.drawPolygon(QPolygonF([QPointF(*vertex) for vertex in vertices]))

    def _show_snapshot(self, snapshot: PipelineSnapshot | None, headline: _Headline) -> None:
        self.content = snapshot
        if headline != self.headline.content:
            self.headline.show_content(headline)
            self.headline.setAccessibleDescription(f"{headline.label}. {headline.summary}")
        for card in self.cards.values():
            card.show_snapshot(snapshot)
        self._update_panels()

    def _update_panels(self) -> None:
        """Show the interactive panel of the enlarged stage, if that has one and content for it."""
        snapshot = self.content
        layout = (
            snapshot.graph_layout
            if snapshot and self.enlarged_stage is PipelineStage.GRAPH
            else None
        )
        network = (
            snapshot.network if snapshot and self.enlarged_stage is PipelineStage.NETWORK else None
        )
        if layout:
            self.graph_view.show_content(layout)
        if network:
            self.network_view.show_content(network)
        self.graph_view.setVisible(layout is not None)
        self.network_view.setVisible(network is not None)

    def _arrange_cards(self) -> None:
        line_height = min(self.width() / _WIDTH_LINES, self.height() / _HEIGHT_LINES)
        rect = inset(QRectF(self.rect()), 0.7 * line_height)
        # Taller cards would be half empty.
        rect.setHeight(min(rect.height(), 1.15 * _HEIGHT_LINES * line_height))
        rect.moveCenter(QRectF(self.rect()).center())
        for diagram in self._diagrams:
            diagram.setFont(scale_font(self.font(), line_height / self.line_height))
        self.camera.setFont(scale_font(self.font(), 1))  # it scales its captions itself
        self.headline.setGeometry(take_top(rect, 3.8 * line_height).toRect())
        take_top(rect, 0.7 * line_height)
        gap = _CARD_GAP_LINES * line_height
        total_relative_width = sum(spec.relative_width for spec in STAGE_SPECS.values())
        unit_width = (rect.width() - gap * (len(self.cards) - 1)) / total_relative_width
        enlarged_rect = rect.toRect()
        for stage, card in self.cards.items():
            compact_rect = take_left(rect, unit_width * STAGE_SPECS[stage].relative_width).toRect()
            take_left(rect, gap)
            card.is_enlarged = stage == self.enlarged_stage
            card.setGeometry(enlarged_rect if card.is_enlarged else compact_rect)
            card.setVisible(card.is_enlarged or not self.enlarged_stage)
            if card.panel and card.is_enlarged:
                figure = card.compute_rects().figure
                if stage is PipelineStage.GRAPH:
                    take_left(figure, (NEIGHBORHOOD_WIDTH_LINES + 1) * line_height)
                card.panel.setGeometry(figure.toRect())
        self._update_panels()
        # In a compact card, clicks on the video go to the card.
        is_compact = not self.enlarged_stage
        self.camera.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, is_compact)
        policy = Qt.FocusPolicy.NoFocus if is_compact else Qt.FocusPolicy.StrongFocus
        self.camera.setFocusPolicy(policy)
        self._position_camera()
        self.update()

    def _pan_to_face(self, face: FaceResult) -> None:
        """Follow `face` with a dead zone, or jump to it if it is far from the center."""
        left, _, right, _ = face.relative_box
        center = 1 - (left + right) / 2 if self.mirrored else (left + right) / 2
        dead_zone = _PAN_DEAD_ZONE_FRACTION * self._viewport.width() / max(self.camera.width(), 1)
        is_near = abs(center - self._pan_fraction) < 2 * dead_zone
        clamped = min(max(self._pan_fraction, center - dead_zone), center + dead_zone)
        self._pan_fraction = clamped if is_near else center

    def _position_camera(self) -> None:
        figure = self.cards[PipelineStage.CAMERA].compute_rects().figure.toRect()
        frame_width = round(figure.height() * self._aspect_ratio)
        viewport = QRect(0, 0, min(frame_width, figure.width()), figure.height())
        viewport.moveCenter(figure.center())
        offset = self._pan_fraction * frame_width - viewport.width() / 2
        offset = min(max(offset, 0), frame_width - viewport.width())
        self._viewport.setGeometry(viewport)
        self.camera.setGeometry(-round(offset), 0, frame_width, figure.height())
