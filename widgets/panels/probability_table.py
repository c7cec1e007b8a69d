"""The drawing of one of the network's tables."""

from PySide6.QtCore import QRectF

from recognition.inspection import CueTable, RowKind, TableRow
from widgets.common.diagram import PaintContext, inset, take_bottom, take_left, take_top
from widgets.common.painting import LEFT, RIGHT, draw_rounded_rect
from widgets.theme import NEGATIVE, POSITIVE, with_opacity

_MAX_ROW_HEIGHT_LINES = 2.2
_MAX_COLUMN_WIDTH_LINES = 7
_MAX_LABEL_FRACTION = 0.3  # of the table's width
_MAX_TINT_OPACITY = 0.5  # of a row's largest value; the text stays legible on it
_MIN_SHOWN_VALUE = 0.0005  # smaller values are displayed as 0.000


def format_table(table: CueTable) -> str:
    """Return the numbers of `table`, as an accessible description."""
    rows = (
        f"{row.label}: {', '.join(f'{value:z.3f}' for value in row.values)}" for row in table.rows
    )
    return f"{table.title}, for {', '.join(table.column_labels)}. {'. '.join(rows)}. {table.note}"


def draw_table(context: PaintContext, rect: QRectF, table: CueTable) -> None:
    """Draw `table` with its title and its note. Cells are tinted by their values."""
    rect = QRectF(rect)
    secondary_color = context.secondary_color
    title_rect = take_top(rect, 1.8 * context.line_height)
    title_rect.setWidth(0.7 * title_rect.width())  # the selector is on its right
    context.scale(1.1, bold=True).draw_text(title_rect, table.title, LEFT, term="table")
    note_rect = take_bottom(rect, 1.5 * context.line_height)
    context.scale(0.9).draw_text(note_rect, table.note, LEFT, secondary_color)

    has_log_odds = any(row.log_odds is not None for row in table.rows)
    column_count = len(table.column_labels) + has_log_odds
    context = context.scale_to_fit(
        rect, 3 * column_count + 7, 1.25 * (len(table.rows) + 1), max_scale=1.15
    )
    line_height = context.line_height
    row_height = min(rect.height() / (len(table.rows) + 1), _MAX_ROW_HEIGHT_LINES * line_height)
    bold_context = context.scale(1, bold=True)
    label_width = max(bold_context.measure_width(row.label) for row in table.rows) + line_height
    label_width = min(label_width, _MAX_LABEL_FRACTION * rect.width())
    column_width = min(
        (rect.width() - label_width) / column_count, _MAX_COLUMN_WIDTH_LINES * line_height
    )
    header = take_top(rect, row_height)
    take_left(header, label_width)
    header_context = context.scale(0.85)
    for label in table.column_labels:
        cell = take_left(header, column_width).adjusted(2, 0, -2, 0)
        header_context.draw_text(cell, label, color=secondary_color)
    if has_log_odds:
        cell = take_left(header, column_width)
        header_context.draw_text(cell, "log-odds", color=secondary_color, term="log-odds")
    for row in table.rows:
        row_rect = take_top(rect, row_height)
        label_rect = take_left(row_rect, label_width).adjusted(0, 0, -0.5 * line_height, 0)
        if row.kind is RowKind.IDENTITY:
            bold_context.draw_text(label_rect, row.label, RIGHT)
        else:
            term = "evidence now" if row.kind is RowKind.EVIDENCE else "confirmation"
            context.draw_text(label_rect, row.label, RIGHT, secondary_color, term)
        _draw_cells(context, row_rect, row, column_width)


def _draw_cells(context: PaintContext, rect: QRectF, row: TableRow, column_width: float) -> None:
    values = row.values.tolist()
    max_value = max(*map(abs, values), _MIN_SHOWN_VALUE)
    for value in values:
        cell = inset(take_left(rect, column_width), 0.06 * context.line_height)
        color = context.colors(row.person_id)
        text = f"{value:.3f}"
        if row.kind is RowKind.CHANGE:
            color = POSITIVE if value > 0 else NEGATIVE
            text = f"{value:+z.3f}"
        if row.kind is not RowKind.PREVIOUS:
            fill = with_opacity(color, _MAX_TINT_OPACITY * abs(value) / max_value)
            draw_rounded_rect(context.painter, cell, fill, radius=0.2 * context.line_height)
        is_faint = row.kind is RowKind.PREVIOUS or abs(value) < _MIN_SHOWN_VALUE
        context.draw_text(cell, text, color=context.secondary_color if is_faint else None)
    if row.log_odds is not None:
        cell = take_left(rect, column_width)
        context.scale(1, bold=True).draw_text(cell, f"{row.log_odds:+z.2f}", term="log-odds")
