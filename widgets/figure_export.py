"""Renders any view under a title as an SVG, PDF or PNG figure."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple
from xml.etree import ElementTree

from PySide6.QtCore import (
    QBuffer,
    QEvent,
    QMarginsF,
    QPoint,
    QPointF,
    QRect,
    QRectF,
    QSize,
    QSizeF,
    Qt,
)
from PySide6.QtGui import (
    QColor,
    QFontInfo,
    QImage,
    QPageSize,
    QPainter,
    QPalette,
    QPdfWriter,
    QPen,
    QRegion,
    QTransform,
)
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import (
    QApplication,
    QGraphicsItem,
    QGraphicsView,
    QStyleOptionGraphicsItem,
    QWidget,
)

from widgets.common.controls import (
    create_column,
    create_elided_label,
    create_label,
    create_paragraph,
    create_row,
)
from widgets.common.painting import Canvas, scale_font
from widgets.theme import NEGATIVE

HYPOTHETICAL_NOTICE = "Hypothetical: a What if is on"
# A figure is laid out at about this many pixels and then scaled, so text keeps its relative size.
_LAYOUT_PIXEL_COUNT = 800 * 450
_NAMESPACES = {"": "http://www.w3.org/2000/svg", "xlink": "http://www.w3.org/1999/xlink"}
_NUMBER_PATTERN = r"-?[\d.]+(?:e[-+]?\d+)?"
Role = QPalette.ColorRole
_PRINT_COLORS = {
    (Role.Window, Role.Base): "#ffffff",
    (Role.AlternateBase,): "#f3f5f8",
    (Role.Mid,): "#cfd4db",
    (Role.WindowText, Role.Text): "#1b1f24",
    (Role.PlaceholderText,): "#565e69",
    (Role.Highlight,): "#0b6bb5",
}


class Figure(NamedTuple):
    """An exportable view: `create_view` makes a new widget, and `populate_view` fills it."""

    title: str
    create_view: Callable[[], QWidget]
    populate_view: Callable[[QWidget], object]
    is_hypothetical: bool = False
    note: str = ""  # the values tried and the ground truth


def render_figure(figure: Figure, suffix: str, size: QSize) -> bytes:
    """Return the file content of `figure`.

    `suffix` is a key of `FORMAT_WRITERS`, and `size` is in pixels at 96 per inch.
    """
    page = _create_page(figure, size)
    try:
        return FORMAT_WRITERS[suffix](page, size)
    finally:
        page.close()
        page.deleteLater()


def _create_page(figure: Figure, size: QSize) -> QWidget:
    page = QWidget()
    view = figure.create_view()
    palette = QPalette(QColor("white"))
    for roles, color in _PRINT_COLORS.items():
        for role in roles:
            palette.setColor(role, QColor(color))
    page.setWindowTitle(figure.title)
    page.setAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
    page.setAttribute(Qt.WidgetAttribute.WA_QuitOnClose, False)
    title = create_elided_label(figure.title)
    title.setFont(scale_font(title.font(), 1.3, bold=True))
    heading = create_row(title, grow=title)
    if figure.is_hypothetical:
        warning = create_label(HYPOTHETICAL_NOTICE, bold=True)
        warning_palette = QPalette()
        warning_palette.setColor(Role.WindowText, NEGATIVE)
        warning.setPalette(warning_palette)
        heading.addWidget(warning)
    page.setLayout(layout := create_column(heading, view, margin=12, grow=view))
    if figure.note:
        layout.addWidget(create_paragraph(figure.note, scale=0.9))
    page.setPalette(palette)
    page.setFont(scale_font(QApplication.font(), 1))  # whatever the window's zoom
    layout_scale = math.sqrt(_LAYOUT_PIXEL_COUNT / size.width() / size.height())
    min_size = layout.minimumSize()
    layout_scale = max(
        layout_scale, min_size.width() / size.width(), min_size.height() / size.height()
    )
    page.setFixedSize(
        math.ceil(size.width() * layout_scale), math.ceil(size.height() * layout_scale)
    )
    page.show()  # offscreen; a plot lays out its axes only when it is shown
    figure.populate_view(view)
    for _ in range(2):  # painting a plot may widen its axes, which requests another layout
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        page.grab()
    return page


def _paint(page: QWidget, device: QImage | QPdfWriter | QSvgGenerator, size: QSize) -> None:
    scale = size.width() / page.width()
    with QPainter(device) as painter:
        painter.scale(scale, size.height() / page.height())
        painter.fillRect(page.rect(), Qt.GlobalColor.white)
        _paint_widget(page, painter, page.rect(), scale)


def _paint_widget(widget: QWidget, painter: QPainter, visible_rect: QRect, scale: float) -> None:
    """Paint `widget` and its children. `QWidget.render` would misplace an SVG's clip paths."""
    painter.save()
    if isinstance(widget, QGraphicsView):
        _prepare_plot(widget, scale)
        _paint_plot(widget, painter)
    elif isinstance(widget, Canvas):
        painter.setClipRect(visible_rect)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        widget.draw(painter, QRectF(widget.rect()))
    else:
        painter.setClipping(False)
        widget.render(painter, QPoint(), QRegion(), QWidget.RenderFlag(0))
    painter.restore()
    for child in () if isinstance(widget, QGraphicsView) else widget.children():
        if isinstance(child, QWidget) and child.isVisible():
            painter.save()
            painter.translate(child.pos())
            _paint_widget(
                child, painter, visible_rect.translated(-child.pos()) & child.rect(), scale
            )
            painter.restore()


def _paint_plot(plot: QGraphicsView, painter: QPainter) -> None:
    """Paint each item: `QGraphicsView.render` leaves legends unscaled and SVG clip paths stale."""
    plot.scene().prepareForPaint()  # type: ignore[attr-defined]
    option = QStyleOptionGraphicsItem()
    for item in plot.scene().items(Qt.SortOrder.AscendingOrder):
        if not item.isVisible() or item.flags() & item.GraphicsItemFlag.ItemHasNoContents:
            continue
        painter.save()
        painter.setClipRect(plot.rect())
        painter.setTransform(QGraphicsItem.deviceTransform(item, plot.viewportTransform()), True)
        if item.isClipped():
            painter.setClipPath(item.clipPath())
        painter.setOpacity(item.effectiveOpacity())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        option.exposedRect = item.boundingRect()
        item.paint(painter, option, plot.viewport())
        painter.restore()


def _prepare_plot(plot: QGraphicsView, scale: float) -> None:
    """Disable pyqtgraph's pixmap caches, and multiply its cosmetic pens' widths by `scale`."""
    pens: dict[int, QPen] = {}
    for item in plot.scene().items():
        if hasattr(item, "setExportMode"):
            item.setExportMode(True, {"antialias": True, "resolutionScale": scale})
        if hasattr(item, "picture"):
            item.picture = None  # an axis would replay this cache with the unscaled pens
        attributes = (*vars(item).values(), *getattr(item, "opts", {}).values())
        pens |= {id(pen): pen for pen in attributes if isinstance(pen, QPen) and pen.isCosmetic()}
    for pen in pens.values():
        pen.setWidthF(max(pen.widthF(), 1) * scale)


def _open_buffer() -> QBuffer:
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    return buffer


def _write_svg(page: QWidget, size: QSize) -> bytes:
    svg = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # the default, Tiny, cannot clip
    svg.setOutputDevice(buffer := _open_buffer())
    svg.setTitle(page.windowTitle())
    svg.setDescription("A figure from Minuteface")
    svg.setResolution(page.logicalDpiY())  # keeps text at the size used for the layout
    svg.setSize(size)
    svg.setViewBox(QRect(QPoint(), size))
    _paint(page, svg, size)
    root = ElementTree.fromstring(bytes(buffer.data().data()))
    root.attrib |= {"width": str(size.width()), "height": str(size.height())}
    for element in root.iter():
        # Qt's "Sans Serif" is an alias unknown to other programs.
        if "font-family" in element.attrib:
            element.set("font-family", f"'{QFontInfo(page.font()).family()}', sans-serif")
        _flatten_strokes(element)
    for prefix, namespace in _NAMESPACES.items():
        ElementTree.register_namespace(prefix, namespace)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _flatten_strokes(group: ElementTree.Element) -> None:
    """Transform the plot lines in `group` to page coordinates.

    Qt writes them in data coordinates with `non-scaling-stroke`, which many programs ignore.
    """
    lines = [element for element in group if element.get("vector-effect") == "non-scaling-stroke"]
    for box in (element for element in lines if element.tag.endswith("}rect")):
        x, y, width, height = (float(box.attrib.pop(key)) for key in ("x", "y", "width", "height"))
        box.tag = box.tag.replace("}rect", "}polygon")
        box.set("points", f"{x},{y} {x + width},{y} {x + width},{y + height} {x},{y + height}")
    lines = [element for element in lines if {"d", "points"} & element.attrib.keys()]
    if not lines or not (matrix := group.attrib.pop("transform", "")):
        return
    transform = QTransform(*map(float, re.findall(_NUMBER_PATTERN, matrix)))

    def map_point(point: re.Match[str]) -> str:
        mapped = transform.map(QPointF(float(point[1]), float(point[2])))
        return f"{mapped.x():.2f},{mapped.y():.2f}"

    for element in group:
        if element not in lines:
            element.set("transform", matrix)
            continue
        del element.attrib["vector-effect"]
        key = "d" if "d" in element.attrib else "points"
        element.set(
            key, re.sub(f"({_NUMBER_PATTERN}),({_NUMBER_PATTERN})", map_point, element.attrib[key])
        )


def _write_pdf(page: QWidget, size: QSize) -> bytes:
    pdf = QPdfWriter(buffer := _open_buffer())
    match_policy = QPageSize.SizeMatchPolicy.ExactMatch
    pdf.setTitle(page.windowTitle())
    pdf.setResolution(page.logicalDpiY())
    pdf.setPageSize(QPageSize(QSizeF(size) / 96, QPageSize.Unit.Inch, "", match_policy))
    pdf.setPageMargins(QMarginsF())
    _paint(page, pdf, QSize(pdf.width(), pdf.height()))
    return bytes(buffer.data().data())


def _write_png(page: QWidget, size: QSize) -> bytes:
    image = QImage(size, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.white)  # the page's edge may fall between pixels
    _paint(page, image, size)
    image.save(buffer := _open_buffer(), "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())


FORMAT_WRITERS = {".svg": _write_svg, ".pdf": _write_pdf, ".png": _write_png}
