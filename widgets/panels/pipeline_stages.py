"""The drawing of each pipeline stage, as a compact card and enlarged."""

import math
from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPen, QPolygonF

from recognition import format_percent
from recognition.inspection import PipelineSnapshot, PipelineStage
from widgets.common.charts import draw_bar
from widgets.common.diagram import PaintContext, take_bottom, take_left, take_top
from widgets.common.painting import CENTER, LEFT, RIGHT, create_square, draw_rounded_rect
from widgets.panels.contributions import AXIS_STEP_LOG_ODDS, create_waterfall_bars, draw_waterfall
from widgets.panels.feature_maps import draw_embedding, draw_features, draw_step_box, draw_tiles
from widgets.panels.graph_neighborhood import draw_neighborhood
from widgets.panels.posterior import draw_posterior
from widgets.theme import UNKNOWN, VIDEO_BACKGROUND, get_contrast_color, with_opacity

NEIGHBORHOOD_WIDTH_LINES = 11
_TILE_COUNT = 2  # all feature maps together would be illegible from a distance
_MAX_CANDIDATE_COLUMNS = 2  # besides unknown; the enlarged stage shows all candidates
_MIN_RUNNER_UP_PROBABILITY = 0.01  # for a column of its own

type _DrawFunction = Callable[[PaintContext, QRectF, PipelineSnapshot], None]


class StageSpec(NamedTuple):
    """How a stage is displayed. The camera has a widget instead of draw functions."""

    title: str
    relative_width: float
    draw_compact: _DrawFunction | None
    draw_enlarged: _DrawFunction | None


def _draw_caption(context: PaintContext, rect: QRectF, caption: str, term: str) -> QRectF:
    """Draw `caption` below the largest square that fits into `rect`, and return that square."""
    line_height = context.line_height
    side = min(rect.width(), rect.height() - 1.2 * line_height)
    square = create_square(rect.center() - QPointF(0, 0.6 * line_height), side)
    caption_rect = QRectF(rect.left(), square.bottom(), rect.width(), 1.1 * line_height)
    context.scale(0.75).draw_text(caption_rect, caption, color=context.secondary_color, term=term)
    return square


def _split_in_half(rect: QRectF, gap: float) -> tuple[QRectF, QRectF]:
    """Split `rect` across its longer side."""
    remainder = QRectF(rect)
    take_strip = take_left if rect.width() > rect.height() else take_top
    first = take_strip(remainder, (max(rect.width(), rect.height()) - gap) / 2)
    take_strip(remainder, gap)
    return first, remainder


def _draw_alignment(context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot) -> None:
    first_half, second_half = _split_in_half(rect, 0.2 * context.line_height)
    square = _draw_caption(context, first_half, "landmarks", "landmarks")
    crop_rect = context.draw_image(square, snapshot.crop, "landmarks")
    # Dim the crop, or the white points would vanish on light skin.
    context.painter.fillRect(crop_rect, with_opacity(VIDEO_BACKGROUND, 0.3))
    points = snapshot.landmarks * crop_rect.width() + (crop_rect.left(), crop_rect.top())
    context.painter.setPen(QPen(Qt.GlobalColor.white, crop_rect.width() / 110))
    context.painter.drawPoints(QPolygonF([QPointF(x, y) for x, y in points.tolist()]))
    square = _draw_caption(context, second_half, "aligned", "aligned face")
    context.draw_image(square, snapshot.aligned, "aligned face")


def _draw_compact_features(context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot) -> None:
    """An ONNX network does not expose its hidden layers, so only its output is drawn."""
    rect = QRectF(rect)
    feature_maps = snapshot.feature_maps
    small_context = context.scale(0.75)
    color = context.secondary_color
    if feature_maps.is_active_engine:
        side = min(rect.width() / _TILE_COUNT, 0.22 * rect.height())
        for term, images in (("responses", feature_maps.responses), ("codes", feature_maps.codes)):
            draw_tiles(context, take_top(rect, side), images[:_TILE_COUNT], _TILE_COUNT, term)
            caption_rect = take_top(rect, 1.3 * small_context.line_height)
            small_context.draw_text(caption_rect, term, color=color, term=term)
    box = take_top(rect, min(2.4 * context.line_height, 0.35 * rect.height()))
    draw_step_box(context.scale(0.85), box, feature_maps.metric_name, "metric")
    small_context.draw_text(take_top(rect, small_context.line_height), "▾", color=color)
    draw_embedding(small_context, rect, feature_maps)


def _draw_enlarged_features(
    context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot
) -> None:
    rect = QRectF(rect)
    if not snapshot.feature_maps.is_active_engine:
        draw_embedding(context, take_left(rect, 0.16 * rect.width()), snapshot.feature_maps)
        take_left(rect, context.line_height)
    draw_features(context, rect, snapshot.feature_maps)


def _draw_compact_graph(context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot) -> None:
    draw_neighborhood(context, rect, snapshot.attribution, snapshot.aligned)


def _draw_enlarged_graph(context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot) -> None:
    """With a graph layout, the Graph panel takes the rest of `rect`."""
    rect = QRectF(rect)
    if not snapshot.graph_layout:
        take_left(rect, 0.38 * rect.width())
    width = NEIGHBORHOOD_WIDTH_LINES * context.line_height
    _draw_compact_graph(context, take_left(rect, width), snapshot)


def _draw_compact_network(context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot) -> None:
    """Draw each cue's log-odds as a bar from a common zero line."""
    rect = QRectF(rect)
    explanation = snapshot.explanation
    if not explanation:
        _draw_cue_values(context, rect, snapshot)
        return
    color = context.secondary_color
    bars = create_waterfall_bars(explanation, context.colors)[:-1]
    axis = take_bottom(rect, 1.2 * context.line_height)
    small_context = context.scale(0.75)
    left_part = take_left(axis, (0.5 if explanation.alternative.person_id else 0.4) * axis.width())
    left_name = small_context.abbreviate_name(explanation.alternative.name, 0.9 * left_part.width())
    right_name = small_context.abbreviate_name(explanation.best.name, 0.9 * axis.width())
    small_context.draw_text(left_part, f"◂ {left_name}", LEFT, color)
    small_context.draw_text(axis, f"{right_name} ▸", RIGHT, color, "log-odds")
    row_height = min(rect.height() / len(bars), 4.2 * context.line_height)
    context = context.scale_to_fit(rect, 1, 2.9 * len(bars))
    line_height = context.line_height
    max_length = max(abs(bar.end - bar.start) for bar in bars)
    limit = AXIS_STEP_LOG_ODDS * math.ceil(max_length / AXIS_STEP_LOG_ODDS + 1e-6)
    for bar, step in zip(bars, explanation.steps, strict=True):
        row = take_top(rect, row_height)
        context.add_tooltip(row, step.cue)
        heading_rect = take_top(row, 1.15 * line_height)
        context.draw_text(heading_rect, step.cue, LEFT)
        context.scale(1, bold=True).draw_text(heading_rect, bar.value_text, RIGHT)
        track = take_top(row, 0.75 * line_height)
        draw_bar(context, track, bar._replace(start=0, end=bar.end - bar.start), -limit, limit)
        zero_x = track.center().x()
        context.draw_line(QPointF(zero_x, track.top()), QPointF(zero_x, track.bottom()), color, 0)
        value_rect = take_top(row, 0.95 * line_height)
        context.scale(0.75).draw_text(value_rect, step.value_text, LEFT, color)


def _draw_cue_values(context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot) -> None:
    line_height = context.line_height
    alignment = LEFT if rect.width() < rect.height() else CENTER
    for cue, text in {"face": "nobody to match", **snapshot.cue_texts}.items():
        row = take_top(rect, 3 * line_height)
        context.draw_text(take_top(row, 1.15 * line_height), cue, alignment, term=cue)
        value_rect = take_top(row, line_height)
        context.scale(0.85).draw_text(value_rect, text, alignment, context.secondary_color, cue)


def _draw_enlarged_network(context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot) -> None:
    if not snapshot.network:  # otherwise the Network panel covers `rect`
        _draw_compact_network(context, rect, snapshot)


def _draw_compact_posterior(
    context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot
) -> None:
    """Draw the posterior as columns, with a line at the threshold."""
    rect = QRectF(rect)
    line_height = context.line_height
    *candidates, unknown = snapshot.posterior
    runners_up = [
        entry
        for entry in candidates[1:_MAX_CANDIDATE_COLUMNS]
        if entry.probability >= _MIN_RUNNER_UP_PROBABILITY
    ]
    entries = (*candidates[:1], *runners_up, unknown)
    value_row = take_top(rect, 1.5 * line_height)
    name_row = take_bottom(rect, 1.2 * line_height)
    chart = QRectF(rect)
    width = rect.width() / len(entries)
    radius = 0.25 * line_height
    for person_id, name, probability in entries:
        track = take_left(rect, width).adjusted(0.12 * width, 0, -0.12 * width, 0)
        column = track.adjusted(0, min(1 - probability, 0.99) * track.height(), 0, 0)
        draw_rounded_rect(context.painter, track, with_opacity(UNKNOWN, 0.14), radius=radius)
        draw_rounded_rect(context.painter, column, context.colors(person_id), radius=radius)
        if person_id:
            context.add_tooltip(track, "posterior", name)
        else:
            context.add_tooltip(track, "unknown")
        value_rect = take_left(value_row, width).adjusted(2, 0, -2, 0)
        context.scale(1.05, bold=probability > 0.5).draw_text(
            value_rect, format_percent(probability)
        )
        name_context = context.scale(0.75)
        name_context.draw_text(
            take_left(name_row, width), name_context.abbreviate_name(name, width)
        )
    if snapshot.threshold is None or not candidates:
        return
    y = chart.bottom() - snapshot.threshold * chart.height()
    start = QPointF(chart.left(), y)
    end = QPointF(chart.right() - width, y)  # the threshold does not apply to unknown
    context.draw_line(start, end, context.text_color, 0.07, dashed=True)
    best = candidates[0]
    is_label_on_column = best.probability > snapshot.threshold - 0.5 * line_height / chart.height()
    text_color = get_contrast_color(context.colors(best.person_id)) if is_label_on_column else None
    label_rect = QRectF(chart.left() + 0.14 * width, y, 0.72 * width, line_height)
    context.scale(0.7).draw_text(label_rect, "needed", color=text_color)
    line_rect = QRectF(start, end).adjusted(0, -line_height / 2, 0, line_height / 2)
    context.add_tooltip(line_rect, "threshold")


def _draw_enlarged_posterior(
    context: PaintContext, rect: QRectF, snapshot: PipelineSnapshot
) -> None:
    if not snapshot.explanation:
        draw_posterior(context.scale(1.5), rect, snapshot.posterior)
        return
    rect = QRectF(rect)
    draw_waterfall(context.scale(1.3), take_left(rect, 0.6 * rect.width()), snapshot.explanation)
    take_left(rect, 2.5 * context.line_height)
    if len(snapshot.posterior) > _MAX_CANDIDATE_COLUMNS:
        draw_posterior(context.scale(1.15), rect, snapshot.posterior)
    else:
        _draw_compact_posterior(context.scale(1.4), rect, snapshot)


STAGE_SPECS = {
    PipelineStage.CAMERA: StageSpec("Camera", 1.2, None, None),
    PipelineStage.ALIGNMENT: StageSpec("Aligned face", 0.95, _draw_alignment, _draw_alignment),
    PipelineStage.FEATURES: StageSpec(
        "Features", 0.95, _draw_compact_features, _draw_enlarged_features
    ),
    PipelineStage.GRAPH: StageSpec("Graph", 1.2, _draw_compact_graph, _draw_enlarged_graph),
    PipelineStage.NETWORK: StageSpec(
        "Network", 0.95, _draw_compact_network, _draw_enlarged_network
    ),
    PipelineStage.POSTERIOR: StageSpec(
        "Posterior", 0.95, _draw_compact_posterior, _draw_enlarged_posterior
    ),
}
