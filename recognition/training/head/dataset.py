"""Aligned training faces. They stay in main memory, of which a GPU may have less."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recognition.arrays import Floats, Image
from recognition.engines.network import align_gray_face
from recognition.faces.alignment import ALIGNED_SIZE, compute_alignment
from recognition.fitting.datasets import LocatedFace
from recognition.parallel import map_threads
from recognition.progress import Progress, track_progress
from recognition.training.head.morphs import LANDMARK_STEP


@dataclass(frozen=True, slots=True, eq=False)
class AlignedFaces:
    """Faces in the five-point alignment, at 13.5 kB each."""

    pixels: Tensor  # (N, 1, 112, 112) gray bytes
    landmarks: Tensor  # (N, 117, 2) in those pixels


def align_faces(faces: Sequence[LocatedFace], progress: Progress) -> AlignedFaces:
    """Read and align the images of at least one face."""
    pixels = np.empty((len(faces), 1, ALIGNED_SIZE, ALIGNED_SIZE), np.uint8)
    landmarks = np.empty((len(faces), len(faces[0].mesh.points[::LANDMARK_STEP]), 2), np.float32)
    results = map_threads(_align_face, track_progress(faces, "Aligning faces", progress))
    for index, (gray, points) in enumerate(results):
        pixels[index] = gray
        landmarks[index] = points
    return AlignedFaces(torch.from_numpy(pixels), torch.from_numpy(landmarks))


def select_batch(step: int, face_count: int, batch_size: int) -> Tensor:
    """Return the indices of batch number `step`. Each epoch has an order of its own."""
    epoch, batch_index = divmod(step, face_count // batch_size)
    order = torch.randperm(face_count, generator=torch.Generator().manual_seed(epoch))
    return order[batch_index * batch_size : (batch_index + 1) * batch_size]


def _align_face(face: LocatedFace) -> tuple[Image, Floats]:
    crop = face.load_crop()
    mesh = crop.mesh.transform(compute_alignment(crop, ALIGNED_SIZE))
    return align_gray_face(crop), mesh.points[::LANDMARK_STEP, :2]
