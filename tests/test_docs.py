import re
from pathlib import Path

import pytest

from tests.app.sources.fakes import FakeCameras, make_noisy_reader
from tests.faces import load_portrait, render_scene, save_image, save_video

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("assets/*.md")]


def test_api_examples_run_unmodified(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_image(load_portrait("eileen"), tmp_path / "ada" / "1.jpg")
    save_image(render_scene(("eileen", 160), ("grace", 480)), tmp_path / "party.jpg")
    save_image(load_portrait("grace"), tmp_path / "visitor.jpg")
    save_video([render_scene(("eileen", 320))] * 2, tmp_path / "ada.avi")
    FakeCameras(monkeypatch, make_noisy_reader(render_scene(("eileen", 320))))
    monkeypatch.setattr("cv2.imshow", lambda title, image: print(title, image.shape))
    monkeypatch.setattr("cv2.waitKey", lambda _: 27)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.S)
    exec("\n".join(examples), {})
    output = capsys.readouterr().out
    for expected in ("known Ada", "of Bo", "[(1, 'Ada')]", "fits Ada well", "(20, 32768)"):
        assert expected in output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
