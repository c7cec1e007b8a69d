"""Live frame sources: cameras and network streams."""

import lazy_loader

# Each name in `__init__.pyi` is loaded on first use, so quick commands skip NumPy and OpenCV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
