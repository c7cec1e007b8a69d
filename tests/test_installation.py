"""Behavior that depends on the platform and on the method of installation."""

import ctypes
import mmap
import os
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import recognition
from app import system_check
from app.live.errors import format_error
from scripts.check_wheels import find_missing_backends
from tests.faces import load_portrait, save_image

ROOT = Path(__file__).parents[1]
# Where inference runtimes send usage data: MediaPipe, OpenVINO and ONNX Runtime, in that order.
TELEMETRY_HOSTS = ("play.googleapis.com", "google-analytics.com", "events.data.microsoft.com")


def run_python(directory, *arguments):
    """Run Python with `directory` first on `sys.path`, as it is for a user's script."""
    path = os.pathsep.join(map(str, (directory, ROOT)))
    environment = os.environ | {"PYTHONPATH": path, "QT_QPA_PLATFORM": "offscreen"}
    environment.pop("MINUTEFACE_DEBUG", None)
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize("module_path", ["assets.py", "assets/__init__.py"])
def test_user_module_named_assets_shadows_neither_models_nor_icon(tmp_path, module_path):
    (tmp_path / module_path).parent.mkdir(exist_ok=True)
    (tmp_path / module_path).write_text("IS_USER_MODULE = True")
    code = (
        "import assets; assert assets.IS_USER_MODULE\n"
        "from recognition.engines.model_pack import get_built_in_pack\n"
        "from app.window.application import create_application\n"
        "print(get_built_in_pack().name, create_application().windowIcon().pixmap(16).isNull())"
    )
    process = run_python(tmp_path, "-c", code)
    assert process.stdout.split() == ["PCANet", "False"], process.stderr


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("libGL.so.1: cannot open shared object file", r"`sudo \w+ .*(libgl1|libGL|libglvnd)"),
        ("DLL load failed while importing cv2", "`winget install Microsoft.VCRedist"),
    ],
)
@pytest.mark.parametrize("command", [["identify", "a.png"], ["doctor"]])
def test_command_prints_install_hint_for_missing_library(tmp_path, error, remedy, command):
    (tmp_path / "cv2.py").write_text(f"raise ImportError({error!r})")
    save_image(load_portrait("grace"), tmp_path / "a.png")
    process = run_python(tmp_path, "-c", "from app.cli import main; main()", *command)
    assert process.returncode == 1
    assert re.search(remedy, process.stdout + process.stderr)


def test_window_error_has_install_hint_for_missing_library():
    assert "winget install" in format_error(ImportError("DLL load failed while importing cv2"))


def test_missing_python_module_is_not_diagnosed_as_system_library():
    assert system_check.diagnose_import_error(ImportError("No module named 'cv2'")) is None


@pytest.mark.parametrize(
    ("tool", "display", "command"),
    [
        ("apt", "DISPLAY", "sudo apt install libegl1 libxcb-cursor0"),
        ("apt", "WAYLAND_DISPLAY", "sudo apt install libegl1"),
        ("pacman", "DISPLAY", "sudo pacman -S libglvnd xcb-util-cursor"),
        ("dnf", "WAYLAND_DISPLAY", "sudo dnf install 'libEGL.so.1()(64bit)'"),
    ],
)
def test_display_diagnosis_names_the_install_command(monkeypatch, tool, display, command):
    missing = ("libEGL.so.1", "libxcb-cursor.so.0")
    for variable in ("QT_QPA_PLATFORM", "WAYLAND_DISPLAY", "DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv(display, "0")
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("shutil.which", lambda name: name == tool)
    monkeypatch.setattr(system_check, "_can_load", lambda library: library not in missing)
    assert f"`{command}`" in system_check.diagnose_display()


def test_import_on_windows_preloads_qts_visual_cpp_runtime(monkeypatch):
    def load_library(path):
        loaded_paths.append(Path(path))
        raise OSError  # a failure must not prevent loading the other libraries

    loaded_paths = []
    init_path = Path(recognition.__file__)
    monkeypatch.setattr(ctypes, "CDLL", load_library)
    monkeypatch.setitem(sys.modules, "sys", SimpleNamespace(platform="win32"))
    exec(init_path.read_text("utf-8"), {"__file__": str(init_path), "__name__": "recognition"})
    monkeypatch.undo()
    assert {path.parent.name for path in loaded_paths} == {"shiboken6"}
    assert {"msvcp140.dll", "concrt140.dll", "vcomp140.dll"} <= {path.name for path in loaded_paths}


def test_wheel_check_reads_the_backends_from_opencvs_binary():
    (binary,) = Path(cv2.__file__).parent.glob("cv2.*")
    assert find_missing_backends(binary.read_bytes(), sys.platform) == []
    headless_windows = b"Video I/O:\n    DirectShow:      YES\n    Media Foundation:    NO\n"
    assert find_missing_backends(headless_windows, "win32") == ["Media Foundation"]


def list_installed_dependencies():
    """Return the installed distributions that Minuteface needs at run time, by name."""
    installed = {canonicalize_name(package.name): package for package in distributions()}
    dependencies = {}
    pending = ["minuteface", "opencv-contrib-python-headless"]  # see [tool.uv] in pyproject.toml
    while pending:
        name = canonicalize_name(pending.pop())
        if name in installed and name not in dependencies:
            dependencies[name] = installed[name]
            for requirement in map(Requirement, installed[name].requires or ()):
                if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                    pending.append(requirement.name)
    return dependencies


def find_telemetry_hosts(path):
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return [host for host in TELEMETRY_HOSTS if content.find(host.encode()) >= 0]


def test_no_installed_binary_contains_a_telemetry_host(tmp_path):
    uploader = tmp_path / "uploader.so"
    uploader.write_bytes(b"\0https://play.googleapis.com/log\0")
    assert find_telemetry_hosts(uploader) == ["play.googleapis.com"]
    dependencies = list_installed_dependencies()
    assert "mediapipe" not in dependencies
    binaries = [
        file.locate()
        for installed in dependencies.values()
        for file in installed.files
        if re.search(r"\.(so(\.[\d.]+)?|dylib|dll|pyd)$", file.name)
    ]
    assert any("litert" in path.name.lower() for path in binaries)
    assert any(path.name.startswith("cv2.") for path in binaries)
    assert {path: hosts for path in binaries if (hosts := find_telemetry_hosts(path))} == {}


def test_ci_runs_the_readmes_commands():
    readme = (ROOT / "README.md").read_text("utf-8")
    start_command, test_command = re.findall(r"```sh\n(uv .*)\n```", readme)
    assert f" {test_command}\n" in (ROOT / ".ci/run").read_text()
    workflow = (ROOT / ".github/workflows/test.yml").read_text()
    assert f"{start_command} --demo" in workflow
    assert test_command in workflow
    assert "&&" not in start_command + test_command
