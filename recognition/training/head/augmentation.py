"""Random occluders, lighting, pose and camera effects, drawn independently for each face.

Faces are (N, 1, 112, 112), aligned to five points, and lengths are in those pixels. Each private
step takes and returns gray values from 0 to 1.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from recognition.training.head.occlusion import add_eyewear, add_occluders
from recognition.training.head.sampling import (
    EYE_X,
    EYE_Y,
    create_blur_matrices,
    create_pixel_grid,
    draw_bernoulli,
    draw_normal,
    draw_smooth_field,
    draw_uniform,
    resample_faces,
)

_GAMMA = 2.2
_DCT_SIZE = 8


def augment_faces(faces: Tensor, strength: float = 1.0) -> Tensor:
    """Return changed copies of `faces`, from 0 to 255 in whole gray levels as from a camera.

    `strength` scales the probability of every change but the mirroring and the pose.
    """
    gray = faces / 255
    gray = gray.lerp(gray.flip(3), draw_bernoulli(gray, 0.5))
    # In the order in which light passes from the face to the file.
    gray = add_eyewear(gray, strength)
    gray = add_occluders(gray, strength)
    gray = _relight(gray, strength)
    gray = _perturb_pose(gray)
    gray = _change_exposure(gray, strength)
    gray = _change_sharpness(gray, strength)
    gray = _add_sensor_noise(gray, strength)
    gray = _compress(gray, strength)
    return (gray.clamp(0, 1) * 255).round()


def _relight(gray: Tensor, strength: float) -> Tensor:
    """Ambient light and one lamp from any side, with highlights and smooth blotches."""
    slope_y, slope_x = torch.gradient(_create_depth_map(gray))
    normals = functional.normalize(
        torch.stack([-slope_x, -slope_y, torch.ones_like(slope_x)]), 2, 0
    )
    lamp = [draw_normal(gray, 0.9), draw_normal(gray, 0.7) - 0.2, draw_uniform(gray, 0, 1)]
    diffuse = (normals * functional.normalize(torch.cat(lamp, 1))).sum(1, keepdim=True).relu()
    gain = draw_uniform(gray, -2.8, 0).exp() + diffuse + draw_uniform(gray, 0, 0.6) * diffuse**12
    gain = gain * (0.2 * draw_smooth_field(gray, 5)).exp()
    gain = (gain / gain.mean((2, 3), keepdim=True)) ** (1 / _GAMMA)
    return gray.lerp(gray * gain, draw_bernoulli(gray, 0.4 * strength))


def _perturb_pose(gray: Tensor) -> Tensor:
    """Roll, scale and shift; and a slight yaw and pitch, which move near parts more than far."""
    x, y = create_pixel_grid(gray)
    center = (gray.shape[-1] - 1) / 2
    depth = _create_depth_map(gray)
    relief = depth - depth[round(EYE_Y), round(center + EYE_X)]  # alignment fixes the eyes
    # The mesh of an occluded or dark face is several pixels off, so the errors have long tails.
    spread = 0.7 + 1.2 * draw_bernoulli(gray, 0.2)
    roll = spread * draw_normal(gray, math.radians(1.8))
    scale = 1 + spread * draw_normal(gray, 0.025)
    source_x = scale * (roll.cos() * x - roll.sin() * (y - center))
    source_y = scale * (roll.sin() * x + roll.cos() * (y - center)) + center
    source_x = source_x + spread * draw_normal(gray, 1) + relief * draw_normal(gray, 0.07)
    source_y = source_y + spread * draw_normal(gray, 1) + relief * draw_normal(gray, 0.055)
    return resample_faces(gray, source_x, source_y, "bilinear")


def _change_exposure(gray: Tensor, strength: float) -> Tensor:
    """Lens glare, exposure with clipping, and a tone curve."""
    glare = draw_bernoulli(gray, 0.14 * strength) * 0.25 * draw_uniform(gray, 0, 1) ** 2
    exposure = (draw_bernoulli(gray, 0.45 * strength) * draw_uniform(gray, -2.6, 1.5)).exp()
    tone = 1 + draw_bernoulli(gray, 0.45 * strength) * draw_uniform(gray, -0.3, 0.3)
    return ((gray.clamp(min=0) ** _GAMMA + glare) * exposure).clamp(0, 1) ** (tone / _GAMMA)


def _change_sharpness(gray: Tensor, strength: float) -> Tensor:
    matrices = create_blur_matrices(gray, 0.5 + 2 * draw_uniform(gray, 0, 1) ** 3)
    blurred = matrices @ gray @ matrices.mT
    sharpening = draw_bernoulli(gray, 0.3 * strength) * draw_uniform(gray, 0.3, 1.5)
    sharpened = gray + sharpening * (gray - blurred)
    return sharpened.lerp(blurred, draw_bernoulli(gray, 0.25 * strength))


def _add_sensor_noise(gray: Tensor, strength: float) -> Tensor:
    noise = torch.randn_like(gray)
    # Demosaicing and enlarging correlate neighboring pixels.
    correlated = noise + noise.roll(1, 2)
    correlated = (correlated + correlated.roll(1, 3)) / 2
    deviation = draw_bernoulli(gray, 0.5 * strength) * draw_uniform(gray, 0, 1) ** 2 * 5 / 255
    return gray + deviation * noise.lerp(correlated, draw_uniform(gray, 0, 1))


def _compress(gray: Tensor, strength: float) -> Tensor:
    """Quantize the block DCT as JPEG does, with steps that grow with the frequency."""
    pixels = torch.arange(gray.shape[-1], device=gray.device)
    offsets = pixels % _DCT_SIZE
    is_same_block = pixels[:, None] // _DCT_SIZE == pixels // _DCT_SIZE
    cosines = (math.pi / _DCT_SIZE * offsets[:, None] * (offsets + 0.5)).cos()
    basis = functional.normalize(cosines * is_same_block, dim=1)
    steps = draw_uniform(gray, 1, 8) / 255 * (1 + 0.6 * (offsets[:, None] + offsets))
    coefficients = (basis @ (gray - 0.5) @ basis.T / steps).round() * steps
    return gray.lerp(basis.T @ coefficients @ basis + 0.5, draw_bernoulli(gray, 0.15 * strength))


def _create_depth_map(gray: Tensor) -> Tensor:
    """(112, 112) height towards the camera: a dome with a nose, lips and eye sockets."""
    x, y = create_pixel_grid(gray)
    dome = 45 * (-(((x / 42) ** 2 + ((y - 66) / 68) ** 2) ** 1.5)).exp()
    nose = 10 * _evaluate_gaussian(x / 5.5, (y - 72) / 5)
    bridge = 6 * _evaluate_gaussian(x / 3.5, (y - 61) / 9)
    lips = 3 * _evaluate_gaussian(x / 11, (y - 91) / 5)
    sockets = 5 * _evaluate_gaussian((x.abs() - EYE_X) / 8, (y - EYE_Y) / 5)
    return dome + nose + bridge + lips - sockets


def _evaluate_gaussian(x: Tensor, y: Tensor) -> Tensor:
    return (-0.5 * (x**2 + y**2)).exp()
