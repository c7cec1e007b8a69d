"""The Features panel: PCANet's intermediate maps, and the face score per region."""

import math
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QRectF, Qt

from recognition import Image
from recognition.inspection import FeatureMaps, ScoreMap
from widgets.common.diagram import Diagram, PaintContext, inset, take_bottom, take_left, take_top
from widgets.common.images import create_tint_image
from widgets.common.painting import CENTER, LEFT, create_square, draw_rounded_rect
from widgets.glossary import get_term_title
from widgets.theme import NEGATIVE, POSITIVE, PersonColors

_FULL_TINT_LOG_ODDS = 22.0  # the log-odds of a whole face whose every pixel is fully tinted
_MAX_OPACITY = 0.62  # so that the face shows through
_FILTER_SCALE = 0.7  # of a tile's side; without a gap, neighboring filters look like one image
_TOP_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop


class FeaturesView(Diagram[FeatureMaps]):
    """The Features panel."""

    def __init__(self, colors: PersonColors) -> None:
        super().__init__(colors, "PCANet features")
        self.setMinimumSize(360, 12 * self.line_height)

    def show_content(self, content: FeatureMaps) -> None:
        """Display the feature maps `content`."""
        super().show_content(content)
        self.setAccessibleDescription(
            _format_score(content.score_map, content.is_active_engine) if content.score_map else ""
        )

    def paint_content(self, context: PaintContext, rect: QRectF, content: FeatureMaps) -> None:
        """Draw `content` into `rect`."""
        draw_features(context.scale_to_fit(rect, 44, 18, max_scale=1.4), inset(rect, 8), content)


def draw_features(context: PaintContext, rect: QRectF, feature_maps: FeatureMaps) -> None:
    """Draw `feature_maps` into `rect`: the aligned face, then each step to the embedding."""
    rect = QRectF(rect)
    line_height = context.line_height
    small_context = context.scale(0.9)
    if not feature_maps.is_active_engine:
        note = "Another engine decides. This is how the built-in PCANet sees the face."
        small_context.draw_text(take_bottom(rect, 1.2 * line_height), note, LEFT)
    face = take_left(rect, min(0.3 * rect.width(), rect.height() - 5.6 * line_height))
    take_left(rect, line_height)
    if feature_maps.score_map:
        _draw_score_map(context, face, feature_maps, feature_maps.score_map)
    else:
        small_context.draw_text(
            take_top(face, 1.2 * line_height),
            "Aligned face",
            LEFT,
            context.secondary_color,
            "aligned face",
        )
        context.draw_image(take_top(face, face.width()), feature_maps.aligned, "aligned face")
    if feature_maps.is_active_engine:
        _draw_metric(small_context, take_bottom(rect, 0.2 * rect.height()), feature_maps)
        take_bottom(rect, 0.4 * line_height)
    rows = (
        ("Stage 1 filters", "filters", feature_maps.first_filters),
        ("Responses", "responses", feature_maps.responses),
        ("Stage 2 filters", "filters", feature_maps.second_filters),
        ("Binary codes", "codes", feature_maps.codes),
    )
    column_count = max(len(images) for _, _, images in rows)
    label_width = max(small_context.measure_width(title) for title, _, _ in rows)
    labels = take_left(rect, label_width + 0.4 * line_height)
    heights = [_FILTER_SCALE if term == "filters" else 1 for _, term, _ in rows]
    side = min(rect.width() / column_count, rect.height() / sum(heights))
    gap = (rect.height() - side * sum(heights)) / len(rows)
    for (title, term, images), height in zip(rows, heights, strict=True):
        label_rect = take_top(labels, height * side + gap)
        small_context.draw_text(label_rect, title, LEFT, context.secondary_color, term)
        strip = take_top(rect, label_rect.height())
        for image in images:
            tile = create_square(take_left(strip, side).center(), 0.93 * height * side)
            context.draw_image(tile, image, term)


def _draw_metric(context: PaintContext, rect: QRectF, feature_maps: FeatureMaps) -> None:
    """Draw the steps from the codes to the embedding, from left to right."""
    line_height = context.line_height
    width = (rect.width() - 2.4 * line_height) / 3
    for text, term in (
        ("histograms of the codes", "histograms"),
        (feature_maps.metric_name, "metric"),
    ):
        draw_step_box(context, take_left(rect, width), text, term)
        context.draw_text(take_left(rect, 1.2 * line_height), "▸", color=context.secondary_color)
    draw_embedding(context, rect, feature_maps)


def draw_step_box(context: PaintContext, rect: QRectF, text: str, term: str) -> None:
    """Draw `text` in a box, for a step that has no image, with the tooltip of `term`."""
    margin = 0.3 * context.line_height
    palette = context.palette
    fill = palette.alternateBase().color()
    draw_rounded_rect(context.painter, rect, fill, palette.mid().color(), margin)
    context.draw_paragraph(rect.adjusted(margin, 0, -margin, 0), text, CENTER)
    context.add_tooltip(rect, term)


def draw_embedding(context: PaintContext, rect: QRectF, feature_maps: FeatureMaps) -> None:
    """Draw the embedding as a grid of tinted cells, above a caption."""
    rect = QRectF(rect)
    size = len(feature_maps.scaled_embedding)
    caption_rect = take_bottom(rect, 1.1 * context.line_height)
    caption = f"{size} numbers"
    context.draw_text(caption_rect, caption, color=context.secondary_color, term="embedding")
    aspect_ratio = rect.width() / max(rect.height(), 1)
    divisors = (count for count in range(1, size + 1) if size % count == 0)
    column_count = min(divisors, key=lambda count: abs(math.log(count**2 / size / aspect_ratio)))
    cells = feature_maps.scaled_embedding.reshape(-1, column_count)
    image = create_tint_image(cells.repeat(8, axis=0).repeat(8, axis=1), POSITIVE)
    context.draw_image(rect, image, "embedding")


def draw_tiles(
    context: PaintContext, rect: QRectF, images: Sequence[Image], column_count: int, term: str
) -> None:
    """Draw square `images` in `column_count` columns, with the tooltip of the glossary `term`."""
    side = min(rect.width() / column_count, rect.height() / math.ceil(len(images) / column_count))
    left = rect.center().x() - side * column_count / 2
    for index, image in enumerate(images):
        row, column = divmod(index, column_count)
        cell = QRectF(left + column * side, rect.top() + row * side, side, side)
        context.draw_image(inset(cell, 0.1 * context.line_height), image, term)


def _draw_score_map(
    context: PaintContext, rect: QRectF, feature_maps: FeatureMaps, score_map: ScoreMap
) -> None:
    line_height = context.line_height
    small_context = context.scale(0.9)
    title = f"Fit to {score_map.name}"
    small_context.draw_text(
        take_top(rect, 1.2 * line_height), title, LEFT, context.secondary_color, "fit"
    )
    image_rect = context.draw_image(take_top(rect, rect.width()), feature_maps.aligned, "fit")
    strength = score_map.pixel_log_odds * score_map.pixel_log_odds.size / _FULL_TINT_LOG_ODDS
    for sign, color in ((1, POSITIVE), (-1, NEGATIVE)):
        context.draw_image(
            image_rect, create_tint_image(_MAX_OPACITY * np.minimum(sign * strength, 1), color)
        )
    small_context.draw_legend(
        take_top(rect, 1.3 * line_height),
        [("■ for", POSITIVE, "fit"), ("■ against", NEGATIVE, "fit")],
    )
    small_context.draw_paragraph(
        rect, _format_score(score_map, feature_maps.is_active_engine), _TOP_LEFT
    )
    context.add_tooltip(rect, "face score")


def _format_score(score_map: ScoreMap, is_active_engine: bool) -> str:
    subject = "Face score" if is_active_engine else "PCANet's own score"
    text = f"{subject} {score_map.score:+z.1f}"
    if score_map.required_score is not None:
        text += f"; a name needs {score_map.required_score:+z.1f}"
    if score_map.is_withheld:
        return f"{text}. Yet no name is given: see Why."
    if score_map.penalty_kind:
        return f"{text}. Lowered by: {get_term_title(score_map.penalty_kind)}."
    return f"{text}."
