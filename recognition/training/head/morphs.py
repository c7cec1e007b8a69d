"""Synthetic identities: two real faces warped to one shape and blended region by region.

A teacher can embed any face, so morphs multiply the identities that a student learns from.
"""

import torch
from torch import Tensor
from torch.nn import functional

from recognition.training.head.sampling import (
    create_blur_matrices,
    create_pixel_grid,
    draw_smooth_field,
    draw_uniform,
    resample_faces,
)

LANDMARK_STEP = 4  # morphs read every fourth landmark of the mesh, 117 in all
_NOSE_TIP = 1  # among those
_FLOW_NODE_COUNT = 23  # on each axis
_FLOW_SIGMA = 5.0  # pixels over which a landmark moves its surroundings
_YAW_RANK_DEVIATION = 0.04  # between the two faces of a pair, as a fraction of all faces
_CANDIDATE_COUNT = 6
_BLACK_OFFSET = 8.0  # gray levels added before the logarithm


def select_pairs(landmarks: Tensor, targets: Tensor, pair_count: int) -> tuple[Tensor, Tensor]:
    """Draw the indices of `pair_count` pairs of faces with similar yaw.

    `landmarks` has shape (N, 117, 2). In half of the pairs, the second face is the candidate
    nearest to the first in the (N, D) `targets`. Random pairs alone would drift towards an
    average face, and hold few children or old people.
    """
    face_count = len(landmarks)
    device = landmarks.device
    by_yaw = (landmarks[:, _NOSE_TIP, 0] - landmarks[..., 0].mean(1)).argsort(stable=True)
    ranks = torch.randint(face_count, (pair_count, 1), device=device)
    offsets = torch.randn(pair_count, _CANDIDATE_COUNT, device=device) * _YAW_RANK_DEVIATION
    first = by_yaw[ranks]
    candidates = by_yaw[(ranks + offsets * face_count).round().long().clamp(0, face_count - 1)]
    choices = (targets[candidates] - targets[first]).square().sum(2).argmin(1, keepdim=True)
    choices[::2] = 0
    return first[:, 0], candidates.gather(1, choices)[:, 0]


def morph_faces(
    first: Tensor, second: Tensor, first_landmarks: Tensor, second_landmarks: Tensor
) -> Tensor:
    """Blend two batches of (N, 1, 112, 112) bytes, given their (N, 117, 2) landmarks in pixels."""
    size = first.shape[-1]
    shape = first_landmarks.lerp(second_landmarks, draw_uniform(first, -0.1, 1.1)[:, 0])
    axis = torch.linspace(0, size - 1, _FLOW_NODE_COUNT, device=first.device)
    nodes = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), 2).view(1, -1, 1, 2)
    weights = (-(nodes - shape[:, None]).square().sum(3) / (2 * _FLOW_SIGMA**2)).softmax(2)

    # A symmetric deformation changes the proportions, and so the identity.
    x, y = create_pixel_grid(first)
    amplitude = draw_uniform(first, 0, 1)
    shift_x = amplitude * draw_smooth_field(first, 8)
    shift_y = amplitude * draw_smooth_field(first, 8)
    x = x + shift_x - shift_x.flip(3)
    y = y + shift_y + shift_y.flip(3)

    def warp_to_shape(faces: Tensor, landmarks: Tensor) -> Tensor:
        flow = (weights @ (landmarks - shape)).mT.unflatten(2, (_FLOW_NODE_COUNT, -1))
        flow = functional.interpolate(flow, size, mode="bilinear", align_corners=True)
        warped = resample_faces(faces.float(), x + flow[:, :1], y + flow[:, 1:], "bicubic")
        return (warped.clamp(0, 255) + _BLACK_OFFSET).log()

    log_first = warp_to_shape(first, first_landmarks)
    log_second = warp_to_shape(second, second_landmarks)
    blur = create_blur_matrices(first, draw_uniform(first, 6, 14))
    log_second = log_second + blur @ (log_first - log_second) @ blur.mT  # match the lighting
    field = draw_smooth_field(first, 6)
    field = field + field.flip(3) + 0.3 * draw_smooth_field(first, 4)
    blend = log_first.lerp(log_second, (field * draw_uniform(first, 0.3, 5)).sigmoid())
    return (blend.exp() - _BLACK_OFFSET).round().clamp(0, 255).byte()
