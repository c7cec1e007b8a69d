"""Gradient descent on an objective, as a stage that can be resumed."""

import math
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from recognition.training.head.stages import State


@dataclass(frozen=True, slots=True)
class OptimizerConfig:
    """Peak learning rates and weight decays. The rates rise linearly, then fall linearly to 0."""

    warmup_fraction: float
    adamw_rate: float
    adamw_decay: float
    adamw_betas: tuple[float, float] = (0.9, 0.999)
    muon_rate: float = 0.0  # for convolutions that mix channels; with 0, AdamW trains them
    muon_decay: float = 0.0


class Objective(nn.Module):
    """A loss over random batches. Its parameters are everything that training changes."""

    config: OptimizerConfig
    batch_size: int
    rate_factor = 1.0  # multiplies the rates of `config`

    def compute_loss(self, step: int, completed_fraction: float) -> Tensor:
        """Draw batch number `step`, and return its loss."""
        raise NotImplementedError


class Trainer:
    """Minimizes `objective` over `sample_count` samples, rounded up to whole batches."""

    def __init__(self, objective: Objective, sample_count: int) -> None:
        self.sample_count = sample_count
        self.batch_size = objective.batch_size
        self._objective = objective
        self._step_count = math.ceil(sample_count / self.batch_size)
        config = objective.config
        # Muon takes matrices, so it gets each kernel as a view of the same memory.
        self._matrices = {
            layer.weight: _view_as_matrix(layer.weight.detach())
            for layer in objective.modules()
            if config.muon_rate and isinstance(layer, nn.Conv2d) and layer.groups == 1
        }
        others = [tensor for tensor in objective.parameters() if tensor not in self._matrices]
        groups = [
            {"params": [tensor for tensor in others if tensor.ndim > 1]},
            {"params": [tensor for tensor in others if tensor.ndim == 1], "weight_decay": 0},
        ]
        adamw = torch.optim.AdamW(
            groups, config.adamw_rate, config.adamw_betas, weight_decay=config.adamw_decay
        )
        self._optimizers = {"adamw": adamw}
        if self._matrices:
            self._optimizers["muon"] = torch.optim.Muon(
                self._matrices.values(), config.muon_rate, config.muon_decay, momentum=0.9
            )

    def run_step(self, step: int) -> None:
        """Update the objective's parameters with batch number `step`."""
        completed_fraction = (step + 0.5) / self._step_count
        self._objective.train()
        self._objective.zero_grad()
        self._objective.compute_loss(step, completed_fraction).backward()
        for kernel, matrix in self._matrices.items():
            matrix.grad = _view_as_matrix(kernel.grad.contiguous(memory_format=torch.channels_last))
        warmup = self._objective.config.warmup_fraction
        schedule = min(completed_fraction / warmup, (1 - completed_fraction) / (1 - warmup))
        for optimizer in self._optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = schedule * self._objective.rate_factor * optimizer.defaults["lr"]
            optimizer.step()
        if step + 1 == self._step_count:
            self._optimizers.clear()  # their moments would triple the size of later checkpoints

    def get_state(self) -> State:
        """Return a copy of the parameters and of the optimizers' moments."""
        state = self._objective.state_dict(prefix="objective.")
        for optimizer_name, optimizer in self._optimizers.items():
            for index, moments in optimizer.state_dict()["state"].items():
                state |= {f"{optimizer_name}.{index}.{name}": moments[name] for name in moments}
        return {name: tensor.clone() for name, tensor in state.items()}

    def load_state(self, state: State) -> None:
        """Continue from the result of `get_state`."""
        groups: dict[str, State] = defaultdict(dict)
        for key, tensor in state.items():
            group_name, _, name = key.partition(".")
            groups[group_name][name] = tensor
        self._objective.load_state_dict(groups["objective"])
        self._optimizers = {name: self._optimizers[name] for name in groups.keys() - {"objective"}}
        for optimizer_name, optimizer in self._optimizers.items():
            moments: dict[int, State] = defaultdict(dict)
            for key, tensor in groups[optimizer_name].items():
                index, _, name = key.partition(".")
                moments[int(index)][name] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """View a channels-last `kernel` as (output channels, all other axes)."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
