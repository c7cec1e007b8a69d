"""Check that every supported system can install from wheels, and can then open a camera.

Run it with `uv run python -m scripts.check_wheels`. It needs none of those systems: OpenCV's
binary contains the text of `cv2.getBuildInformation()`, which lists the camera backends.
"""

import os
import re
import subprocess
import tempfile
import tomllib
from pathlib import Path

import cv2

from recognition.sources.camera_devices import BACKENDS_BY_PLATFORM

# `sys.platform` by uv's name for each of the README's oldest systems.
TARGETS = {
    "x86_64-manylinux_2_34": "linux",
    "aarch64-manylinux_2_39": "linux",
    "aarch64-apple-darwin": "darwin",
    "x86_64-pc-windows-msvc": "win32",
}
MACOS_VERSION = "15.0"
BUILD_INFORMATION_LABELS = {
    cv2.CAP_AVFOUNDATION: "AVFoundation",
    cv2.CAP_DSHOW: "DirectShow",
    cv2.CAP_MSMF: "Media Foundation",
    cv2.CAP_V4L2: "v4l/v4l2",
}


def find_missing_backends(binary: bytes, platform: str) -> list[str]:
    """Return the labels of the backends that `platform` uses and OpenCV's `binary` lacks."""
    labels = [BUILD_INFORMATION_LABELS[backend] for backend in BACKENDS_BY_PLATFORM[platform]]
    return [label for label in labels if not re.search(f"{label}: +YES".encode(), binary)]


def run_uv(*arguments: str | Path) -> None:
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": MACOS_VERSION}
    command = ["uv", "--quiet", *arguments]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def check_target(target: str, lock_file: Path, output_directory: Path) -> None:
    """Exit with an error if `target` lacks a wheel of `lock_file`, or a camera backend."""
    install = ["pip", "install", "--only-binary=:all:", f"--python-platform={target}"]
    install.append(f"--target={output_directory}")
    run_uv(*install, "--dry-run", "--requirements", lock_file)
    requirements = [
        f"{package['name']}=={package['version']}; {package['marker']}"
        for package in tomllib.loads(lock_file.read_text("utf-8"))["packages"]
        if package["name"].startswith("opencv")
    ]
    run_uv(*install, "--no-deps", *requirements)
    (distribution,) = output_directory.glob("opencv*.dist-info")
    (binary,) = (output_directory / "cv2").glob("cv2.*")
    if missing := find_missing_backends(binary.read_bytes(), TARGETS[target]):
        raise SystemExit(f"{target}: {distribution.stem} lacks {', '.join(missing)}.")
    print(f"{target}: every package has a wheel, and {distribution.stem} has the camera backends.")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        # Resolving with --only-binary would fall back to older releases, which `uv run` does not.
        lock_file = Path(directory, "pylock.toml")
        run_uv("export", "--upgrade", "--no-emit-project", "--output-file", lock_file)
        for target in TARGETS:
            check_target(target, lock_file, Path(directory, target))


if __name__ == "__main__":
    main()
