import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli import cli
from recognition.errors import InputError
from tests.faces import render_scene, save_image

SLOW_IMPORTS = {
    "numpy",
    "cv2",
    "ai_edge_litert",
    "pyagrum",
    "pyqtgraph",
    "scipy",
    "skimage",
    "sklearn",
}


def list_imported_modules(code):
    program = f"import sys\n{code}\nprint(*sys.modules)"
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    root = Path(__file__).parents[2]
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=root)
    return set(output.decode().split())


def test_window_is_visible_before_slow_imports():
    modules = list_imported_modules(
        "import app.cli\n"
        "from app.preferences import Preferences\n"
        "from app.window.application import create_application, show_main_window\n"
        "application = create_application()\n"
        "assert show_main_window(Preferences(None)).isVisible()"
    )
    assert "PySide6" in modules
    assert not modules & SLOW_IMPORTS


def test_live_layout_imports_no_plotting_library(tmp_path):
    path = save_image(render_scene(("eileen", 320)), tmp_path / "ada.jpg")
    modules = list_imported_modules(
        "from pathlib import Path\n"
        "from app.preferences import Preferences\n"
        "from app.window.application import *\n"
        "application = create_application()\n"
        "window = show_main_window(Preferences(None))\n"
        f"controller = create_main_controller(window, Path({str(tmp_path)!r}), {str(path)!r}, 0)\n"
        "controller.worker.frame_ready.connect(lambda update: update.faces and window.close())\n"
        "application.exec()"
    )
    assert "ai_edge_litert" in modules
    assert not modules & {"pyqtgraph", "matplotlib", "scipy"}


def test_quick_commands_avoid_slow_imports():
    modules = list_imported_modules(
        "from app.cli import cli\n"
        "cli(['--help'], standalone_mode=False)\n"
        "cli(['people', 'list'], standalone_mode=False)"
    )
    assert not modules & (SLOW_IMPORTS | {"PySide6"})


def test_identification_imports_no_training_plotting_or_video_library(tmp_path):
    path = save_image(render_scene(("eileen", 320)), tmp_path / "ada.jpg")
    modules = list_imported_modules(
        "from recognition import Recognizer\n"
        "recognizer = Recognizer.temporary()\n"
        f"image = {str(path)!r}\n"
        "recognizer.enroll('Ada', image)\n"
        "assert recognizer.identify(image).faces[0].name == 'Ada'"
    )
    assert not modules & {"scipy", "sklearn", "pyqtgraph", "av"}


def test_twin_scene_names_twins_only_with_soft_cues(data_directory):
    result = CliRunner().invoke(cli, ["--scene", "twins"], env={"QT_QPA_PLATFORM": "offscreen"})
    answers = [line.split(" (")[0].strip() for line in result.stdout.splitlines() if "%" in line]
    assert answers == ["no name", "Short twin", "Tall twin", "Short twin", "Tall twin"]
    assert not data_directory.exists()


def test_demo_without_display_prints_results_and_stores_nothing(data_directory):
    result = CliRunner().invoke(cli, ["--demo"], env={"QT_QPA_PLATFORM": "offscreen"})
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-1].endswith("face 1: Eileen >99%, face 2: unknown")
    assert not data_directory.exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [([], "no window can be seen"), (["--source", "no.mp4"], "not exist")],
)
def test_window_launch_error_names_cause(arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        CliRunner().invoke(
            cli, arguments, env={"QT_QPA_PLATFORM": "offscreen"}, catch_exceptions=False
        )
