"""File > Export a figure."""

import re
from xml.etree import ElementTree

import numpy as np
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from tests.app.sources.fakes import raise_disk_full
from widgets.common.plot import Plot
from widgets.dialogs.figure_form import FigureForm
from widgets.figure_export import HYPOTHETICAL_NOTICE, Figure, render_figure
from widgets.theme import apply_theme

SVG = "{http://www.w3.org/2000/svg}"


def export_figure(driver, title, format_name, path, size=(1200, 700)):
    driver.trigger_action("Export a figure", path)
    dialog = driver.wait_for_dialog("Export a figure")
    form = dialog.findChild(FigureForm)
    form.figure_field.setCurrentText(title)
    form.format_field.setCurrentText(format_name)
    assert (form.figure_field.currentText(), form.format_field.currentText()) == (
        title,
        format_name,
    )
    form.width_field.setValue(size[0])
    form.height_field.setValue(size[1])
    driver.click(dialog.accept_button)


def export_svg(driver, title, path):
    export_figure(driver, title, "SVG", path)
    driver.wait_for_status(f"Wrote {path.name}.svg")
    root = ElementTree.parse(f"{path}.svg").getroot()
    return root, {text.text.strip() for text in root.iter(f"{SVG}text")}


def test_svg_export_contains_each_views_text_as_vectors(paused_driver, tmp_path):
    expected_text_by_title = {
        "Posterior": "unknown",
        "Why": "prior",
        "History": "threshold",
        "Network": "■ evidence now",
        "Graph": "Cosine to the template of Ada",
        "Features": "Fit to Ada",
        "Picture": "Ada >99%",
    }
    for title, expected_text in expected_text_by_title.items():
        if title != "Picture":
            paused_driver.show_panel(title)
        root, texts = export_svg(paused_driver, title, tmp_path / title)
        assert (root.get("width"), root.get("height")) == ("1200", "700")
        assert {title, expected_text} <= texts
        assert HYPOTHETICAL_NOTICE not in texts
        if title in ("Posterior", "Why", "History"):
            assert not list(root.iter(f"{SVG}image"))
        lines = [line for group in root.iter(f"{SVG}g") for line in group]
        assert "non-scaling-stroke" not in {line.get("vector-effect") for line in lines}


def test_svg_export_does_not_clip_plot_lines(qapp):
    def create_plot():
        plot = Plot("Any")
        plot.item.addLegend()
        plot.item.plot([0, 1], [0, 1], pen="#ff0000", name="Ada")
        plot.item.setLabel("left", "Posterior")
        plot.item.setRange(xRange=(0, 1), yRange=(0, 1))
        return plot

    def parse_points(text):
        return np.array(re.findall(r"([-\d.]+),([-\d.]+)", text), float)

    root = ElementTree.fromstring(
        render_figure(Figure("Any", create_plot, id), ".svg", QSize(1600, 900))
    )
    clips = {
        f"url(#{element.get('id')})": parse_points(element[0].get("d"))
        for element in root.iter(f"{SVG}clipPath")
    }
    lines = [
        (clips[group.get("clip-path")], parse_points(line.get("points")))
        for group in root.iterfind(".//*[@clip-path]")
        for line in group.iter(f"{SVG}polyline")
    ]
    assert len(lines) > 10
    for clip, line in lines:
        assert (clip.min(axis=0) - 1 <= line).all()
        assert (line <= clip.max(axis=0) + 1).all()
    assert {"Ada", "Posterior"} <= {text.text.strip() for text in root.iter(f"{SVG}text")}


def test_hypothetical_panel_is_labeled_in_export(paused_driver, tmp_path):
    paused_driver.show_panel("Why")
    paused_driver.controller.layouts.visible_panels["Why"].what_if_text = "threshold 0.8"
    assert HYPOTHETICAL_NOTICE in export_svg(paused_driver, "Why", tmp_path / "why")[1]


def test_png_export_has_requested_size_and_light_theme(paused_driver, tmp_path):
    original_palette = QApplication.palette()
    apply_theme("dark")
    paused_driver.show_panel("History")
    export_figure(paused_driver, "History", "PNG", tmp_path / "a.b", (900, 1100))
    paused_driver.wait_for_status("Wrote a.b.png")
    QApplication.setPalette(original_palette)
    image = QImage(str(tmp_path / "a.b.png"))
    assert (image.width(), image.height()) == (900, 1100)
    assert image.scaled(1, 1).pixelColor(0, 0).lightness() > 220


def test_typed_pdf_suffix_overrides_selected_format(paused_driver, tmp_path):
    paused_driver.show_panel("History")
    export_figure(paused_driver, "History", "PNG", tmp_path / "typed.pdf", (960, 480))
    paused_driver.wait_for_status("Wrote typed.pdf")
    pdf = (tmp_path / "typed.pdf").read_bytes()
    assert b"/MediaBox [0 0 720.000000 360.000000]" in pdf
    assert b"/FontDescriptor" in pdf
    assert b"/Subtype /Image" not in pdf


def test_failed_overwrite_preserves_existing_file(driver, tmp_path, monkeypatch):
    (existing_path := tmp_path / "old.svg").write_text("original")
    export_figure(driver, "Picture", "SVG", tmp_path / "old")
    dialog = driver.wait_for_dialog("Replace the file")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    driver.click(dialog.accept_button)
    assert "No space left" in driver.wait_for_dialog("did not work").text.text()
    assert existing_path.read_text() == "original"
