"""The loop that runs every long stage of training, with progress and one checkpoint file."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from recognition.errors import ModelPackError
from recognition.media.model_io import (
    Arrays,
    add_key_prefix,
    read_model,
    select_by_key_prefix,
    write_model,
)
from recognition.progress import Progress

type State = dict[str, Tensor]

_SAVE_INTERVAL_SECONDS = 60
_CHECKPOINT_FORMAT = 2
_REMEDY = "Delete it to train from the beginning"
_INFERENCE_BATCH_SIZE = 128


class Stage(Protocol):
    """Work on `sample_count` samples, in steps of `batch_size`."""

    sample_count: int
    batch_size: int

    def run_step(self, step: int) -> None:
        """Process batch number `step`. PyTorch's generators have been seeded with it."""

    def get_state(self) -> State:
        """Return what is needed to continue. Later steps must not invalidate it."""

    def load_state(self, state: State) -> None:
        """Continue from the result of `get_state`."""


class StageRunner:
    """Runs stages, and saves them every minute, on any interruption and at their end.

    Raises `ModelPackError` if `checkpoint_path` is damaged or has another `fingerprint`.
    """

    def __init__(self, checkpoint_path: Path, fingerprint: str, progress: Progress) -> None:
        self._path = checkpoint_path
        self._progress = progress
        self._arrays = {"job": np.array(fingerprint)}
        if checkpoint_path.exists():
            self._arrays = read_model(checkpoint_path, dict, _CHECKPOINT_FORMAT, _REMEDY)
        if str(self._arrays.get("job")) != fingerprint:
            raise ModelPackError(
                f"{checkpoint_path} is the checkpoint of a training with other faces, another "
                f"start, teacher or number of samples. {_REMEDY}, or repeat its command."
            )

    def run_stage(self, stage: Stage, key: str, description: str) -> None:
        """Run the steps of `stage` that the checkpoint does not hold under `key`."""
        snapshot = _convert_to_state(select_by_key_prefix(self._arrays, key))
        first_step = int(snapshot.pop("step", 0))
        if first_step:
            stage.load_state(snapshot)
        # Ctrl+C can arrive in the middle of a step, so only states between steps are saved.
        snapshot = stage.get_state() | {"step": torch.tensor(first_step)}
        last_save_time = -math.inf
        try:
            for step in range(first_step, math.ceil(stage.sample_count / stage.batch_size)):
                if time.monotonic() - last_save_time >= _SAVE_INTERVAL_SECONDS:
                    self._save_snapshot(snapshot, key)
                    last_save_time = time.monotonic()
                self._progress(description, step * stage.batch_size, stage.sample_count)
                torch.manual_seed(step)
                stage.run_step(step)
                snapshot = stage.get_state() | {"step": torch.tensor(step + 1)}
        finally:
            self._save_snapshot(snapshot, key)
        self._progress(description, stage.sample_count, stage.sample_count)

    def compute_rows(
        self,
        compute_batch: Callable[[slice], Tensor],
        shape: tuple[int, int],
        key: str,
        description: str,
    ) -> Tensor:
        """Fill a table of `shape` as a stage. `compute_batch` returns the rows of a slice."""
        stage = _InferenceStage(compute_batch, shape)
        self.run_stage(stage, key, description)
        return stage.rows.float()

    def _save_snapshot(self, snapshot: State, key: str) -> None:
        arrays = {name: tensor.cpu().numpy() for name, tensor in snapshot.items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ModelPackError(
                f"Training diverged. Delete {self._path}, and try other faces or number of samples."
            )
        others = {name: self._arrays[name] for name in self._arrays if name.split(".")[0] != key}
        self._arrays = {**others, **add_key_prefix(key, arrays)}
        write_model(self._path, self._arrays, _CHECKPOINT_FORMAT)


class _InferenceStage:
    def __init__(self, compute_batch: Callable[[slice], Tensor], shape: tuple[int, int]) -> None:
        self.sample_count = shape[0]
        self.batch_size = _INFERENCE_BATCH_SIZE
        self.rows = torch.zeros(shape, dtype=torch.float16)
        self._compute_batch = compute_batch

    @torch.no_grad()
    def run_step(self, step: int) -> None:
        batch = slice(step * self.batch_size, (step + 1) * self.batch_size)
        self.rows[batch] = self._compute_batch(batch).cpu()

    def get_state(self) -> State:
        return {"rows": self.rows}  # no copy, because a step writes only its own rows

    def load_state(self, state: State) -> None:
        self.rows = state["rows"]


def _convert_to_state(arrays: Arrays) -> State:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
