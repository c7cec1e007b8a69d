"""The pipeline view, and the panels whose drawing it shares, with a real inspector."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple
from xml.etree import ElementTree

import pytest
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QWidget

from recognition import CUE_NAMES
from recognition.engines.base import Engine
from recognition.engines.linear_engine import LinearEngine
from recognition.engines.model_pack import get_built_in_engine
from recognition.engines.network_engine import NetworkEngine
from recognition.inspection import (
    Inspector,
    PipelineStage,
    compute_feature_maps,
    compute_graph_layout,
    create_network_snapshot,
    create_pipeline_snapshot,
    explain_decision,
    list_posterior,
)
from tests.faces import render_scene
from widgets.figure_export import Figure, render_figure
from widgets.glossary import GLOSSARY
from widgets.panels.bayesian_network import NetworkView
from widgets.panels.contributions import ExplanationView
from widgets.panels.feature_maps import FeaturesView
from widgets.panels.pipeline import PipelineView
from widgets.panels.posterior import PosteriorView
from widgets.panels.similarity_graph import GraphView
from widgets.theme import PersonColors

SMALL_SIZE = (1366, 660)
LARGE_SIZE = (1920, 1010)


class DrawnText(NamedTuple):
    text: str
    font_height: int
    fits: bool


@pytest.fixture
def view(qtbot):
    widget = PipelineView(PersonColors())
    qtbot.addWidget(widget)
    widget.resize(*SMALL_SIZE)
    with qtbot.waitExposed(widget):
        widget.show()
    return widget


@pytest.fixture
def capture_texts(monkeypatch):
    """A function that paints a widget, and returns a `DrawnText` for each text."""
    drawn_texts = []
    original_draw_text = QPainter.drawText

    def record_text(painter, rect, flags, text):
        bounds = painter.boundingRect(QRectF(rect), flags, text)
        is_inside = QRectF(painter.device().rect()).adjusted(-1, -1, 1, 1).contains(bounds)
        fits = is_inside and "…" not in text and bounds.height() < 1.35 * rect.height()
        drawn_texts.append(DrawnText(text, painter.fontMetrics().height(), fits))
        original_draw_text(painter, rect, flags, text)

    def paint_widget(widget):
        drawn_texts.clear()
        widget.grab()
        return list(drawn_texts)

    monkeypatch.setattr(QPainter, "drawText", record_text)
    return paint_widget


def show_frame(view, inspector):
    view.show_frame(inspector.result.image, inspector.record.faces, inspector.get_selected_face())


def populate_view(view, inspector):
    view.show_content(create_pipeline_snapshot(inspector.create_context()))
    show_frame(view, inspector)


def collect_tooltips(diagram):
    diagram.grab()
    xs = range(0, diagram.width(), 6)
    ys = range(0, diagram.height(), 6)
    return {diagram.get_tooltip_at(QPointF(x, y)) for x in xs for y in ys} - {""}


@pytest.mark.parametrize(("track", "label"), [(1, "=1+1"), (2, "unknown")])
def test_captions_fit_and_scale_with_the_view(
    view, populated_inspector, capture_texts, track, label
):
    populated_inspector.track = track
    populate_view(view, populated_inspector)
    assert view.headline.accessibleDescription().startswith(f"{label}. The face")
    captions = view.content.captions
    all_captions = set(captions.values())
    font_heights = []
    for size in (SMALL_SIZE, LARGE_SIZE):
        view.resize(*size)
        view.set_enlarged_stage(None)
        lefts = [card.x() for card in view.cards.values()]
        assert lefts == sorted(lefts)
        assert all(view.rect().contains(card.geometry()) for card in view.cards.values())
        font_heights.append(
            min(drawn.font_height for drawn in capture_texts(view) if drawn.text in all_captions)
        )
        for stage in (None, *PipelineStage):
            view.set_enlarged_stage(stage)
            drawn_texts = capture_texts(view)
            assert [drawn.text for drawn in drawn_texts if not drawn.fits] == []
            expected = {captions[stage]} if stage else all_captions
            assert {drawn.text for drawn in drawn_texts} & all_captions == expected
    assert font_heights[1] >= max(1.3 * font_heights[0], 24)


def test_stages_have_content_with_empty_gallery(view, recognizer, capture_texts):
    inspector = Inspector(recognizer)
    inspector.add(recognizer.process(render_scene(("grace", 320)), 0.0))
    populate_view(view, inspector)
    assert "Nobody is enrolled" in view.headline.accessibleDescription()
    for stage, expected_text in (
        (PipelineStage.GRAPH, "γ"),
        (PipelineStage.NETWORK, "age"),
        (PipelineStage.POSTERIOR, "unknown"),
    ):
        view.set_enlarged_stage(stage)
        assert expected_text in [drawn.text for drawn in capture_texts(view.cards[stage])]

    view.show_placeholder("No face in view.")
    assert [card.accessibleDescription() for card in view.cards.values()] == [""] * 6
    assert "No face in view." in [drawn.text for drawn in capture_texts(view)]


def test_other_engine_is_named_and_pcanet_score_map_agrees(
    view, inspected_recognizer, populated_inspector, capture_texts
):
    class OtherEngine(Engine):
        embed_crops = get_built_in_engine().embed_crops

    gallery = inspected_recognizer.get_gallery()
    contexts = []
    for track in (1, 2):
        populated_inspector.track = track
        contexts.append(populated_inspector.create_context())
    gallery.model_pack = replace(gallery.model_pack, name="SFace", engine=OtherEngine())
    for context in contexts:
        snapshot = create_pipeline_snapshot(context)
        view.show_content(snapshot)
        assert {"SFace", "deep network"} < {drawn.text for drawn in capture_texts(view)}
        assert not snapshot.feature_maps.is_active_engine
        total_log_odds = snapshot.feature_maps.score_map.pixel_log_odds.sum()
        assert (total_log_odds > 0) == bool(context.face.named_candidate)


def test_mouse_and_keyboard_enlarge_a_stage(view, populated_inspector, qtbot):
    def press_key(key):
        """Return the stages that are visible afterwards."""
        qtbot.keyClick(view.focusWidget(), key)
        return [stage for stage, card in view.cards.items() if card.isVisible()]

    view.activateWindow()  # shortcuts need it, and there may be no window manager
    qtbot.waitUntil(view.isActiveWindow)
    populate_view(view, populated_inspector)
    graph_card = view.cards[PipelineStage.GRAPH]
    qtbot.mouseClick(graph_card, Qt.MouseButton.LeftButton)
    assert graph_card.width() > 0.9 * view.width()
    assert press_key(Qt.Key.Key_Right) == [PipelineStage.NETWORK]
    assert len(press_key(Qt.Key.Key_Escape)) == 6
    assert len(press_key(Qt.Key.Key_Right)) == 6
    assert press_key(Qt.Key.Key_Return) == [PipelineStage.POSTERIOR]
    assert press_key(Qt.Key.Key_1) == [PipelineStage.CAMERA]
    assert len(view.camera.faces) == 2
    tab_stops = [child for child in view.findChildren(QWidget) if child.focusPolicy().value & 1]
    assert all(child.accessibleName() for child in tab_stops if child.isVisible())


@pytest.mark.parametrize("mirrored", [False, True])
def test_camera_viewport_contains_selected_face(view, populated_inspector, mirrored):
    view.mirrored = mirrored
    for track in (1, 2):
        populated_inspector.track = track
        populate_view(view, populated_inspector)
        face_rect = view.camera.get_face_rect(populated_inspector.get_selected_face())
        viewport_rect = QRectF(view.camera.parentWidget().rect())
        assert viewport_rect.contains(face_rect.translated(QPointF(view.camera.pos())))


def test_new_frame_repaints_only_the_camera(view, populated_inspector, qapp):
    painted_widgets = []

    class PaintSpy(QObject):
        def eventFilter(self, widget, event):
            if event.type() == QEvent.Type.Paint:
                painted_widgets.append(widget)
            return False

    spy = PaintSpy()
    populate_view(view, populated_inspector)
    qapp.processEvents()
    for widget in (view, *view.findChildren(QWidget)):
        widget.installEventFilter(spy)
    show_frame(view, populated_inspector)
    qapp.processEvents()
    assert painted_widgets == [view.camera]


@pytest.mark.parametrize(
    ("view_type", "compute_content", "size", "terms"),
    [
        (
            GraphView,
            compute_graph_layout,
            (750, 320),
            ["template", "sample", "regularizer", "companion"],
        ),
        (FeaturesView, compute_feature_maps, (750, 320), ["fit", "filters", "responses", "codes"]),
        (NetworkView, create_network_snapshot, (750, 320), ["identity", "age", "threshold"]),
        (ExplanationView, explain_decision, (470, 230), ["prior", "face", "log-odds"]),
    ],
)
def test_panel_fits_small_screen_and_has_tooltips(
    qtbot, populated_inspector, capture_texts, view_type, compute_content, size, terms
):
    panel = view_type(PersonColors())
    qtbot.addWidget(panel)
    panel.resize(*size)
    panel.show_content(compute_content(populated_inspector.create_context()))
    assert [drawn.text for drawn in capture_texts(panel) if not drawn.fits] == []
    tooltips = " ".join(collect_tooltips(getattr(panel, "waterfall", panel)))
    assert [term for term in terms if GLOSSARY[term] not in tooltips] == []
    assert ("<img" in tooltips) == (view_type is GraphView)


def test_tooltip_escapes_html_in_name(view, inspected_recognizer, populated_inspector):
    inspected_recognizer.rename("=1+1", "<b>Ada")
    populated_inspector.add(inspected_recognizer.process(render_scene(("eileen", 320)), 2.0))
    populate_view(view, populated_inspector)
    tooltips = collect_tooltips(view.cards[PipelineStage.POSTERIOR])
    assert any("&lt;b&gt;Ada" in tooltip for tooltip in tooltips)


def test_glossary_defines_every_cue():
    assert set(CUE_NAMES) <= GLOSSARY.keys()


def test_space_plays_the_propagation_until_the_harmonic_solution(
    view, populated_inspector, capture_texts, qtbot, monkeypatch
):
    monkeypatch.setattr("widgets.panels.label_propagation._FRAMES_PER_STEP", 2)
    populate_view(view, populated_inspector)
    view.set_enlarged_stage(PipelineStage.GRAPH)
    controls = view.graph_view.controls
    qtbot.keyClick(view.focusWidget(), Qt.Key.Key_Space)
    assert controls.pause_button.isVisible()
    drawn_texts = capture_texts(view.graph_view)
    assert {"Step 0", "100%", "no label yet"} <= {drawn.text for drawn in drawn_texts}
    assert [drawn.text for drawn in drawn_texts if not drawn.fits] == []
    qtbot.waitUntil(controls.play_button.isVisible, timeout=30_000)
    assert any("the harmonic solution" in drawn.text for drawn in capture_texts(view.graph_view))
    controls.slider.setValue(0)
    assert "Step 0" in {drawn.text for drawn in capture_texts(view.graph_view)}
    controls.close_button.click()
    assert "Where its weight flows" in {drawn.text for drawn in capture_texts(view.graph_view)}


def test_space_and_clicks_open_every_table(view, populated_inspector, capture_texts, qtbot):
    populate_view(view, populated_inspector)
    view.set_enlarged_stage(PipelineStage.NETWORK)
    network_view = view.network_view
    for table in view.content.network.tables.values():
        qtbot.keyClick(view.focusWidget(), Qt.Key.Key_Space)
        drawn_texts = capture_texts(network_view)
        expected = {table.title, *(f"{value:.3f}" for value in table.rows[0].values)}
        assert expected <= {drawn.text for drawn in drawn_texts}
        assert [drawn.text for drawn in drawn_texts if not drawn.fits] == []
    qtbot.keyClick(view.focusWidget(), Qt.Key.Key_Space)
    texts = {drawn.text for drawn in capture_texts(network_view)}
    assert "times likelier for =1+1 than for a stranger" in texts
    assert not any("Quality of estimation" in text for text in texts)
    center = network_view.node_rects["age"].center().toPoint()
    qtbot.mouseClick(network_view, Qt.MouseButton.LeftButton, pos=center)
    assert network_view.table_box.currentText() == "Table: age"


@pytest.mark.parametrize("engine_type", [NetworkEngine, LinearEngine])
def test_features_stage_names_the_engines_metric(
    view, populated_inspector, capture_texts, monkeypatch, engine_type
):
    monkeypatch.setattr(type(get_built_in_engine()), "metric_name", engine_type.metric_name)
    expected = "residual network" if engine_type is NetworkEngine else "linear projection"
    populate_view(view, populated_inspector)
    card = view.cards[PipelineStage.FEATURES]
    assert expected in card.caption
    for stage in (None, PipelineStage.FEATURES):
        view.set_enlarged_stage(stage)
        assert expected in {drawn.text for drawn in capture_texts(card)}


def test_filters_are_drawn_apart(qtbot, populated_inspector):
    panel = FeaturesView(PersonColors())
    qtbot.addWidget(panel)
    panel.resize(750, 320)
    panel.show_content(compute_feature_maps(populated_inspector.create_context()))
    panel.grab()
    tiles = [rect for rect, get_text in panel._tooltips if GLOSSARY["filters"] in get_text()]
    tiles = [rect for rect in tiles if rect.width() == pytest.approx(rect.height())]
    assert len(tiles) == len(panel.content.first_filters) + len(panel.content.second_filters)
    for first, second in combinations(tiles, 2):
        assert first.width() > 24
        assert not first.adjusted(-8, -8, 8, 8).intersects(second)


@pytest.mark.parametrize(
    ("view_type", "compute_content"),
    [
        (GraphView, compute_graph_layout),
        (FeaturesView, compute_feature_maps),
        (NetworkView, create_network_snapshot),
        (ExplanationView, explain_decision),
        (PosteriorView, list_posterior),
        (PipelineView, create_pipeline_snapshot),
    ],
)
def test_exported_figure_has_whole_names(qapp, inspected_recognizer, view_type, compute_content):
    name = "Maximiliane Schmidt-Wolff"
    inspected_recognizer.rename("=1+1", name)
    inspector = Inspector(inspected_recognizer)
    inspector.add(inspected_recognizer.process(render_scene(("eileen", 320)), 0.0))
    content = compute_content(inspector.create_context())
    figure = Figure(
        "Any", lambda: view_type(PersonColors()), lambda view: view.show_content(content)
    )
    root = ElementTree.fromstring(render_figure(figure, ".svg", QSize(1600, 900)))
    text = " ".join(" ".join(element.text for element in root.iterfind(".//{*}text")).split())
    text = text.replace("- ", "-")  # a line may wrap at the hyphen
    assert name in text
    assert text.count(name) + text.count("Maximiliane S.") == text.count("Max")  # in narrow cells
    assert "…" not in text
