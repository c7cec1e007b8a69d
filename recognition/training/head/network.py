"""The residual network in PyTorch. Its layers' names are those of the saved weights."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recognition.engines.network import (
    ATTRIBUTE_COUNT,
    EMBEDDING_SCALE,
    EMBEDDING_SIZE,
    GRID_SIZE,
)
from recognition.media.model_io import Arrays
from recognition.training.head.devices import use_mixed_precision
from recognition.training.head.histograms import CHANNEL_COUNT, BlockHistograms, preprocess_faces


@dataclass(frozen=True, slots=True)
class Architecture:
    """The widths of a network. A block that is wider than the last also halves the map."""

    block_widths: tuple[int, ...]
    pooled_width: int
    output_count: int = EMBEDDING_SIZE + ATTRIBUTE_COUNT

    @classmethod
    def from_weights(cls, weights: Arrays) -> Self:
        """Read the widths from the shapes of `weights`."""
        block_count = sum(name.endswith(".conv1.weight") for name in weights)
        widths = (len(weights[f"block{index}.conv1.weight"]) for index in range(block_count))
        output_count, pooled_width = weights["project.linear.weight"].shape
        return cls(tuple(widths), pooled_width, output_count)


DEFAULT_ARCHITECTURE = Architecture((48, 96, 96, 96, 96, 256, 256, 256, 256), 1024)


class TrainableNetwork(nn.Module):
    """PCANet's histograms, followed by the residual network."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.has_attributes = architecture.output_count > EMBEDDING_SIZE
        self.pcanet = BlockHistograms()
        width = architecture.block_widths[0]
        grid_size = GRID_SIZE
        self.stem = _create_convolution(CHANNEL_COUNT, width)
        self._blocks = []
        for index, block_width in enumerate(architecture.block_widths):
            block = _ResidualBlock(width, block_width)
            self.add_module(f"block{index}", block)
            self._blocks.append(block)
            width = block_width
            grid_size //= block.stride
        pooled_width = architecture.pooled_width
        self.widen = _create_convolution(width, pooled_width)
        self.pool = _create_convolution(pooled_width, pooled_width, grid_size, groups=pooled_width)
        linear = nn.Linear(pooled_width, architecture.output_count, bias=False)
        norm = nn.BatchNorm1d(architecture.output_count)
        nn.init.constant_(norm.weight, 0.5)
        self.project = nn.Sequential(OrderedDict(linear=linear, norm=norm))

    @classmethod
    def from_weights(cls, weights: Arrays) -> Self:
        """The inverse of `export_weights`."""
        network = cls(Architecture.from_weights(weights))
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return network

    def export_weights(self) -> Arrays:
        """Return the filters and weights by name. Kernels are float16, which halves their size."""
        return {
            name: tensor.cpu().numpy().astype(_get_stored_type(name), order="C")
            for name, tensor in self.state_dict().items()
            if not name.endswith("num_batches_tracked")
        }

    def forward(self, faces: Tensor, dropout: float = 0.0) -> tuple[Tensor, Tensor]:
        """Return the embeddings and encoded attributes of (N, 1, 112, 112) gray `faces`.

        The embeddings are not normalized. Without `has_attributes`, the attributes are (N, 0).
        """
        with use_mixed_precision(faces.device):
            maps = self.stem(self.pcanet(preprocess_faces(faces)).sqrt_()).relu_()
            for block in self._blocks:
                maps = block(maps)
            pooled = self.pool(self.widen(maps).relu_()).flatten(1)
        outputs = self.project(functional.dropout(pooled.float(), dropout))
        return outputs[:, :EMBEDDING_SIZE] / EMBEDDING_SCALE, outputs[:, EMBEDDING_SIZE:]

    def freeze_statistics(self) -> None:
        """Keep batch normalization's running statistics, until the next call of `train`."""
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.eval()

    @torch.no_grad()
    def scale_embeddings(self, factor: float) -> None:
        """Multiply every embedding by `factor`, and leave the attributes as they are."""
        self.project.norm.weight[:EMBEDDING_SIZE] *= factor
        self.project.norm.bias[:EMBEDDING_SIZE] *= factor


class _ResidualBlock(nn.Module):
    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.stride = 1 if width == input_width else 2
        self.conv1 = nn.Conv2d(input_width, width, 3, self.stride, padding=1, bias=False)
        self.norm1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm2 = nn.BatchNorm2d(width)
        nn.init.constant_(self.norm2.weight, 0.2)  # the block starts near the identity
        if self.stride > 1:
            self.skip_conv = nn.Conv2d(input_width, width, 1, bias=False)
            self.skip_norm = nn.BatchNorm2d(width)

    def forward(self, maps: Tensor) -> Tensor:
        residual = self.norm2(self.conv2(self.norm1(self.conv1(maps)).relu_()))
        if self.stride > 1:
            maps = self.skip_norm(self.skip_conv(functional.avg_pool2d(maps, self.stride)))
        return (maps + residual).relu_()


def _create_convolution(
    input_width: int, width: int, kernel_size: int = 1, groups: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(input_width, width, kernel_size, groups=groups, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(width)))


def _get_stored_type(name: str) -> type[np.float16 | np.float32]:
    return np.float16 if "conv" in name or "linear" in name else np.float32
