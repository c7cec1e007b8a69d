"""Random eyewear and occluders for training faces.

The target of an occluded face is that of the clean face, so the network learns that an occluder
is no evidence. Shape and texture are drawn independently, to generalize beyond these shapes.
Faces are (N, 1, 112, 112) gray values from 0 to 1, and lengths are in those pixels.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from recognition.training.head.sampling import (
    EYE_X,
    EYE_Y,
    MOUTH_Y,
    create_blur_matrices,
    create_pixel_grid,
    draw_bernoulli,
    draw_normal,
    draw_smooth_field,
    draw_uniform,
)


def add_eyewear(faces: Tensor, strength: float) -> Tensor:
    """Draw frames from wire to heavy plastic, with clear, reflecting or tinted lenses."""
    x, y = create_pixel_grid(faces)
    x = x - draw_normal(faces, 1.5)
    lens_x = x.abs() - EYE_X - draw_uniform(faces, 0, 3)
    lens_y = y - EYE_Y - draw_uniform(faces, -1, 4)
    half_width = draw_uniform(faces, 12.5, 17.5)
    half_height = draw_uniform(faces, 6.5, 14)
    exponent = draw_uniform(faces, 2, 5)
    radius = (lens_x / half_width).abs() ** exponent + (lens_y / half_height).abs() ** exponent
    radius = radius ** (1 / exponent)
    has_eyewear = draw_bernoulli(faces, 0.2 * strength)

    lenses = has_eyewear * ((1 - radius) * half_height).clamp(0, 1)
    tint = draw_bernoulli(faces, 0.15) * draw_uniform(faces, 0.4, 1.3).clamp(max=1)
    faces = faces.lerp(draw_uniform(faces, 0, 0.15), lenses * tint)
    reflections = (0.8 * draw_smooth_field(faces, 16) - 0.6).clamp(0, 1)
    faces = faces + lenses * reflections * draw_uniform(faces, -1.5, 1).clamp(min=0)

    rim_distance = (radius - 1).abs() * half_height
    is_bar = (radius > 1) & (x.abs() < 44)  # the bridge and the temples
    bar_distance = torch.where(is_bar, (lens_y + 0.4 * half_height).abs(), 1e3)
    half_thickness = 0.8 + 3 * draw_uniform(faces, 0, 1) ** 2
    frames = (half_thickness - torch.minimum(rim_distance, bar_distance)).clamp(0, 1)
    opacity = has_eyewear * draw_uniform(faces, 0.5, 1.5).clamp(max=1)
    return faces.lerp(0.8 * draw_uniform(faces, 0, 1) ** 3, frames * opacity).clamp(0, 1)


def add_occluders(faces: Tensor, strength: float) -> Tensor:
    """Cover about a quarter of the faces at `strength` 1, each with one or more shapes."""
    x, y = create_pixel_grid(faces)
    # Displacing the grid makes every outline irregular.
    displacement = draw_smooth_field(faces, 8)
    x = x - draw_normal(faces, 3) + displacement * draw_normal(faces, 1.5)
    y = y + x * draw_normal(faces, 0.06) + displacement * draw_normal(faces, 1.5)
    # Each shape is a signed distance in pixels, positive inside.
    shapes = (
        (0.07, _draw_hood(faces, x, y)),
        (0.03, draw_uniform(faces, 22, 46) + x**2 * draw_normal(faces, 0.004) - y),  # a hat
        (0.05, _draw_beard(faces, x, y)),
        (0.03, y - draw_uniform(faces, 60, 84) - x.abs() * draw_uniform(faces, -0.1, 0.35)),  # mask
        (0.06, _draw_box(faces, x, y)),
        (0.04, 14 * (draw_smooth_field(faces, 5) - 0.9)),
    )
    softness = draw_uniform(faces, -0.3, 1.3).exp()
    alpha = torch.zeros_like(faces)
    for probability, distance in shapes:
        shape_alpha = (0.5 + distance / softness).clamp(0, 1)
        alpha = alpha.maximum(shape_alpha * draw_bernoulli(faces, probability * strength))
    opacity = draw_uniform(faces, 0.6, 2).clamp(max=1)
    return faces.lerp(_draw_texture(faces, x, y), alpha * opacity)


def _draw_hood(faces: Tensor, x: Tensor, y: Tensor) -> Tensor:
    half_width = draw_uniform(faces, 30, 45)
    half_height = draw_uniform(faces, 42, 60)
    radius = torch.hypot(x / half_width, (y - draw_uniform(faces, 58, 70)) / half_height)
    return torch.maximum((radius - 1) * half_width, draw_uniform(faces, 10, 43) - y)


def _draw_beard(faces: Tensor, x: Tensor, y: Tensor) -> Tensor:
    below_cheeks = y - draw_uniform(faces, 74, 88) + x.abs() * draw_uniform(faces, -0.1, 0.6)
    inside_jaw = draw_uniform(faces, 36, 48) - torch.hypot(x, (y - 75).clamp(min=0) * 0.8)
    lip_height = draw_uniform(faces, 2, 8)
    lip_radius = torch.hypot(x / draw_uniform(faces, 8, 19), (y - MOUTH_Y - 1) / lip_height)
    return below_cheeks.minimum(inside_jaw).minimum((lip_radius - 1) * lip_height)


def _draw_box(faces: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A rotated rectangle, such as a hand, a cup or a phone: more often low in the face."""
    x = x - draw_normal(faces, 24)
    y = y - 118 + 105 * draw_uniform(faces, 0, 1) ** 1.6
    angle = draw_uniform(faces, 0, math.pi)
    along = draw_uniform(faces, 8, 50) - (x * angle.cos() + y * angle.sin()).abs()
    across = draw_uniform(faces, 5, 24) - (y * angle.cos() - x * angle.sin()).abs()
    return along.minimum(across)


def _draw_texture(faces: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Flat, grainy, streaked or striped gray, or another face of the batch turned on its side."""
    rows, columns = (
        functional.normalize(create_blur_matrices(faces, draw_uniform(faces, -1, 2).exp()), dim=3)
        for _ in range(2)
    )
    grain = rows @ torch.randn_like(faces) @ columns
    stripes = (x * draw_normal(faces, 0.5) + y * draw_normal(faces, 0.5)).sin()
    stripes = (stripes * draw_uniform(faces, 1, 5) + draw_uniform(faces, -2, 2)).tanh()
    variation = grain * draw_uniform(faces, -0.15, 0.6).clamp(min=0)
    variation = variation + stripes * draw_uniform(faces, -1, 0.4).clamp(min=0)
    texture = draw_uniform(faces, 0.15, 0.97) ** 2 * variation.exp()
    photograph = faces.roll(1, 0).transpose(2, 3).roll(37, 3)
    return texture.lerp(photograph, draw_bernoulli(faces, 0.2)).clamp(0, 1)
