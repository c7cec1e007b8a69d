"""Minuteface's Python API: `from recognition import Recognizer`."""

import contextlib
import sys
from importlib.util import find_spec
from pathlib import Path

import lazy_loader

# Each name in `__init__.pyi` is loaded on first use, so quick commands skip NumPy and OpenCV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# What LiteRT and pyAgrum link to, as far as Qt's wheel has it. Each needs only those before it.
_VISUAL_CPP_DLLS = ("vcruntime140_1.dll", "msvcp140.dll", "concrt140.dll", "vcomp140.dll")


def _load_visual_cpp_runtime() -> None:
    """A fresh Windows has none, but Qt's wheel brings a copy. Qt itself is not imported."""
    import ctypes

    if (spec := find_spec("shiboken6")) and spec.origin:
        for name in _VISUAL_CPP_DLLS:
            with contextlib.suppress(OSError):  # the system's copy may still load
                ctypes.CDLL(str(Path(spec.origin).with_name(name)))


if sys.platform == "win32":
    _load_visual_cpp_runtime()
