"""Training the residual network that turns PCANet's histograms into an embedding.

This package imports without PyTorch; its modules do not.
"""

import importlib.util
from dataclasses import dataclass
from pathlib import Path

from recognition.errors import ModelPackError


@dataclass(frozen=True, slots=True)
class HeadPlan:
    """How long the network is trained, from what, and where its progress is saved."""

    sample_count: int  # 0 keeps the network of `start` as it is
    checkpoint_path: Path
    start: str | None = None  # "pcanet" or a file; None starts from random weights
    teacher_path: Path | None = None  # None trains on the people's labels


def require_torch() -> None:
    """Raise a `ModelPackError` that says how to install the `train` extra, if it is missing."""
    if not all(map(importlib.util.find_spec, ("torch", "timm"))):
        raise ModelPackError(
            "Training the head needs PyTorch and timm, which are not installed. In Minuteface's "
            "directory, start it with `uv run --extra train minuteface`, or install it with "
            '`uv tool install --python 3.14 ".[train]"`.'
        )
