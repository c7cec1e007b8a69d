"""The library inside a host program: imports, forks and process-wide settings."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from recognition.errors import InputError
from recognition.media.images import read_image
from tests import THREAD_LIMITS
from tests.faces import load_portrait, save_image

ROOT = Path(__file__).parents[1]

IMPORT_PROGRAM = """
import importlib, logging, os, pkgutil, signal, sys, threading, warnings

# What these libraries do on their own import is not ours to prevent.
import cv2, matplotlib, numpy, pyagrum, scipy.special, skimage.feature, sklearn.cluster
import requests, threadpoolctl
from PIL import Image, ImageFile

def get_process_state():
    Image.init()
    return {
        "pixel limit": Image.MAX_IMAGE_PIXELS,
        "truncated images": ImageFile.LOAD_TRUNCATED_IMAGES,
        "image formats": sorted(Image.OPEN),
        "OpenCV log level": cv2.utils.logging.getLogLevel(),
        "OpenCV threads": cv2.getNumThreads(),
        "BLAS threads": {pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "NumPy errors": numpy.geterr(),
        "Matplotlib": dict(dict.items(matplotlib.rcParams)),
        "environment": dict(os.environ),
        "warning filters": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "threads": threading.active_count(),
        "interpreter": (sys.getswitchinterval(), sys.excepthook, list(sys.path)),
    }

before = get_process_state()
for package in map(importlib.import_module, ["pcanet", "recognition"]):
    for path in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not path.name.startswith("recognition.training."):  # parts of it need PyTorch
            importlib.import_module(path.name)
after = get_process_state()
assert "recognition.media.video" in sys.modules
print([name for name in before if before[name] != after[name]])
"""

FORK_PROGRAM = """
import os, signal, sys
import cv2, numpy
from recognition import Recognizer

def identify(photo):
    with Recognizer.temporary() as recognizer:
        recognizer.enroll("Ada", photo)
        results = [recognizer.identify(photo), *recognizer.identify_together([photo, photo])]
        print(*(result.faces[0].name for result in results), flush=True)

cv2.setNumThreads(2)
identify(sys.argv[1])
cv2.resize(numpy.zeros((2000, 2000), numpy.uint8), (1500, 1500))  # starts OpenCV's threads
if os.fork() == 0:
    signal.alarm(60)
    identify(sys.argv[1])
else:
    print(os.wait()[1], cv2.getNumThreads())
"""


def run_program(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_LIMITS}
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def test_import_changes_no_process_state():
    assert run_program(IMPORT_PROGRAM) == ["[]"]


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_forked_child_identifies_with_new_recognizer(tmp_path):
    photo = save_image(load_portrait("eileen"), tmp_path / "ada.png")
    assert run_program(FORK_PROGRAM, photo) == ["Ada Ada Ada", "Ada Ada Ada", "0 2"]


@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".gif"])
def test_photo_above_host_pixel_limit_is_read_and_limit_is_restored(tmp_path, monkeypatch, suffix):
    expected = load_portrait("grace")
    path = save_image(expected, tmp_path / f"grace{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert read_image(path).shape == expected.shape
    assert Image.MAX_IMAGE_PIXELS == 1000


def test_decompression_bomb_raises_input_error(tmp_path):
    host_limit = Image.MAX_IMAGE_PIXELS
    (tmp_path / "bomb.pgm").write_bytes(b"P5 50000 50000 255 ")
    with pytest.raises(InputError, match="more than 210 megapixels"):
        read_image(tmp_path / "bomb.pgm")
    assert host_limit == Image.MAX_IMAGE_PIXELS


def test_application_silences_opencv_log():
    program = "import app, cv2; print(cv2.utils.logging.getLogLevel())"
    assert run_program(program) == ["0"]
