from itertools import islice

import pytest

from app.preferences import Preferences
from app.sources.file_sources import FileSource
from recognition.sources.base import get_source_cues
from tests.app.sources.fakes import raise_disk_full, raise_driver_error
from tests.faces import render_scene, save_image


def test_directory_loops_past_corrupt_file_and_resumes_after_pause(tmp_path):
    for index in (1, 3):
        save_image(render_scene(size=(10 * index, 20)), tmp_path / "é" / f"{index}.png")
    (tmp_path / "é" / "2.png").write_bytes(b"broken")
    source = FileSource(tmp_path / "é")
    feed = source.iter_frames()
    frames = list(islice(feed, 3))
    feed.close()
    frames += islice(source.iter_frames(), 2)
    assert [len(frame.image) for frame in frames] == [10, 30, 10, 30, 10]
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert get_source_cues(source).time is None


def test_playback_continues_after_decoder_error(tmp_path, monkeypatch):
    feed = FileSource(save_image(render_scene(), tmp_path / "1.png")).iter_frames()
    with monkeypatch.context() as patch:
        patch.setattr("app.sources.file_sources.read_stream", lambda *_: raise_driver_error())
        assert "retrieveFrame" in next(feed).remedy
    assert next(feed).seconds == 0


def test_unplayable_file_is_reported_by_name(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"")
    fault = next(FileSource(tmp_path / "clip.mp4").iter_frames())
    assert "clip.mp4 is empty, damaged or not a video" in fault.remedy


@pytest.mark.parametrize("content", ["{", "[1]", '{"theme": 3}'])
def test_corrupt_preferences_give_defaults_and_are_replaced(tmp_path, content):
    (tmp_path / "window.json").write_text(content)
    preferences = Preferences(tmp_path)
    assert preferences.get("theme", "system") == "system"
    preferences.set(theme="dark")
    assert Preferences(tmp_path).get("theme", "system") == "dark"


def test_preferences_are_unchanged_after_full_disk(tmp_path, monkeypatch):
    Preferences(tmp_path).set(theme="dark")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    Preferences(tmp_path).set(theme="light")
    assert Preferences(tmp_path).get("theme", "system") == "dark"
