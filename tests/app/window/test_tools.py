import numpy as np
from PySide6.QtCore import Qt

from tests.app.window.driver import ScriptedSource, drop_files
from tests.faces import load_portrait, render_scene, save_image, save_video
from tests.recognition.sketch.drawings import render_sketch


def list_ranking(dialog):
    return [tile.captions[0] for tile in dialog.matches.tiles]


def open_sketch_dialog(driver):
    driver.trigger_action("Search by sketch")
    return driver.controller.sketch_search.dialog


def test_comparison_shows_the_latest_result_or_error(launch_window, tmp_path):
    driver = launch_window(ScriptedSource([]))
    driver.trigger_action("Compare clips")
    dialog = driver.controller.comparison.dialog
    first, second = dialog.clip_panes
    video = save_video(
        [render_scene(("eileen", 320, 1.3, roll)) for roll in (0, 5, 10)], tmp_path / "a.avi"
    )
    drop_files(dialog, video, save_image(render_scene(("eileen", 300)), tmp_path / "b.png"))
    driver.wait_until(lambda: dialog.verdict.text() == "Same person")
    assert second.note.text() == "1 key frame"
    assert sum(tile.is_marked for tile in first.key_frame_grid.tiles) == 1
    assert len(dialog.best_pair.tiles) == 2

    drop_files(second, save_image(render_scene(("grace", 300)), tmp_path / "c.png"))
    driver.wait_until(lambda: dialog.verdict.text() == "No match")
    drop_files(second, save_image(render_scene(), tmp_path / "wall.png"))
    driver.wait_until(lambda: "wall.png: no face" in dialog.detail.text())
    assert not (first.key_frame_grid.tiles or dialog.best_pair.tiles)


def test_sketch_ranking_of_people_is_cleared_after_deletion(
    launch_window, enrolled_recognizer, tmp_path
):
    enrolled_recognizer.enroll("Bo", render_scene(("grace", 320)))
    driver = launch_window(ScriptedSource([]))
    dialog = open_sketch_dialog(driver)
    drop_files(dialog, save_image(render_sketch(load_portrait("grace")), tmp_path / "sketch.png"))
    driver.wait_until(lambda: list_ranking(dialog) == ["1. Bo", "2. Ada"])
    assert "names nobody" in dialog.caution.text()
    enrolled_recognizer.delete("Bo")
    driver.wait_until(lambda: not list_ranking(dialog))


def test_sketch_ranks_a_directory_of_photos(launch_window, tmp_path):
    driver = launch_window(ScriptedSource([]))
    dialog = open_sketch_dialog(driver)
    sketch_path = save_image(render_sketch(load_portrait("grace")), tmp_path / "sketch.png")
    for name in ("eileen", "grace"):
        save_image(load_portrait(name), tmp_path / "photos" / f"{name}.png")
    save_image(render_scene(), tmp_path / "photos" / "wall.png")
    drop_files(dialog, tmp_path / "photos", sketch_path)
    driver.wait_until(lambda: list_ranking(dialog) == ["1. grace.png", "2. eileen.png"])
    assert "1 photo left out" in dialog.summary.text()
    assert (tmp_path / "cache" / "faces.sqlite").exists()


def test_sketch_without_face_prompts_for_eyes(launch_window, enrolled_recognizer, qtbot, tmp_path):
    driver = launch_window(ScriptedSource([]))
    dialog = open_sketch_dialog(driver)
    drop_files(dialog, save_image(np.full((300, 200, 3), 250, np.uint8), tmp_path / "blank.png"))
    driver.wait_until(lambda: dialog.sketch.is_marking)
    for x in (0.69, 0.7, 0.3):  # the second click corrects the first
        position = dialog.sketch.to_widget_point(x, 0.4).toPoint()
        qtbot.mouseClick(dialog.sketch, Qt.MouseButton.LeftButton, pos=position)
    driver.wait_until(lambda: list_ranking(dialog) == ["1. Ada"])
    assert np.allclose(dialog.sketch.eyes, [(0.3, 0.4), (0.7, 0.4)], atol=0.005)


def test_sketch_search_in_guest_mode_writes_no_cache(launch_window, tmp_path):
    driver = launch_window(ScriptedSource([]))
    driver.trigger_action("Guest mode")
    dialog = open_sketch_dialog(driver)
    photo = save_image(load_portrait("grace"), tmp_path / "photos" / "grace.png")
    drop_files(
        dialog,
        photo.parent,
        save_image(render_sketch(load_portrait("grace")), tmp_path / "sketch.png"),
    )
    driver.wait_until(lambda: dialog.matches.tiles)
    assert not (tmp_path / "cache").exists()
