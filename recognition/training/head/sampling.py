"""Random parameters and fields for a batch of faces, drawn on the batch's device.

`faces` always has shape (N, 1, S, S). Every function draws from PyTorch's global generator, and
none branches on a value, so that `torch.compile` can fuse a whole augmentation.
"""

import torch
from torch import Tensor
from torch.nn import functional

# Landmarks of the five-point alignment at 112 × 112, in pixels. X is measured from the midline.
EYE_X = 17.6
EYE_Y = 51.6
MOUTH_Y = 92.3


def draw_uniform(faces: Tensor, low: float, high: float) -> Tensor:
    """One value in [`low`, `high`) for each face, with shape (N, 1, 1, 1)."""
    return low + (high - low) * torch.rand(len(faces), 1, 1, 1, device=faces.device)


def draw_normal(faces: Tensor, deviation: float) -> Tensor:
    """One zero-mean normal value for each face, with shape (N, 1, 1, 1)."""
    return deviation * torch.randn(len(faces), 1, 1, 1, device=faces.device)


def draw_bernoulli(faces: Tensor, probability: float) -> Tensor:
    """1.0 with the given `probability` and otherwise 0.0, with shape (N, 1, 1, 1)."""
    return (draw_uniform(faces, 0, 1) < probability).float()


def draw_smooth_field(faces: Tensor, node_count: int) -> Tensor:
    """(N, 1, S, S) noise of variance 1, interpolated between `node_count` nodes on each axis."""
    pixels = torch.linspace(0, node_count - 1, faces.shape[-1], device=faces.device)
    nodes = torch.arange(node_count, device=faces.device)
    weights = functional.normalize((-((pixels[:, None] - nodes) ** 2) / 0.7).exp(), dim=1)
    values = torch.randn(len(faces), 1, node_count, node_count, device=faces.device)
    return weights @ values @ weights.T


def create_blur_matrices(faces: Tensor, sigmas: Tensor) -> Tensor:
    """(N, 1, S, S) matrices whose rows are Gaussians of (N, 1, 1, 1) `sigmas` and sum to 1."""
    pixels = torch.arange(faces.shape[-1], device=faces.device)
    return (-0.5 * ((pixels[:, None] - pixels) / sigmas) ** 2).softmax(3)


def create_pixel_grid(faces: Tensor) -> tuple[Tensor, Tensor]:
    """A (1, S) row of x from the midline, and an (S, 1) column of y from the top."""
    size = faces.shape[-1]
    pixels = torch.arange(size, dtype=torch.float32, device=faces.device)
    return pixels[None] - (size - 1) / 2, pixels[:, None]


def resample_faces(faces: Tensor, source_x: Tensor, source_y: Tensor, mode: str) -> Tensor:
    """Read `faces` at (N, 1, S, S) coordinates of `create_pixel_grid`, replicating the border."""
    half_extent = (faces.shape[-1] - 1) / 2
    grid = torch.stack([source_x[:, 0], source_y[:, 0] - half_extent], 3) / half_extent
    # Not every device implements `padding_mode="border"`.
    return functional.grid_sample(faces, grid.clamp(-1, 1), mode, align_corners=True)
