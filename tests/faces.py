"""Faces for tests: two public-domain portraits, and synthetic embeddings."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from matplotlib import cbook
from PIL import Image
from skimage import data

from recognition.arrays import l2_normalize
from recognition.engines.model_pack import get_built_in_pack
from recognition.faces.geometry import Mesh
from recognition.recognizer import Recognizer


@cache
def load_portrait(person):
    """Return "eileen" (Collins) or "grace" (Hopper): 240 pixels square, the face about 105 high."""
    if person == "eileen":
        return np.ascontiguousarray(data.astronaut()[:240, 105:345])
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        square = np.asarray(Image.open(file))[:460, 35:495]
    return cv2.resize(square, (240, 240), interpolation=cv2.INTER_AREA)


def render_scene(*people, size=(480, 640)):
    """Return a frame of `size` (height, width) with portraits on a gray background.

    Each of `people` is (person, center x) or (person, center x, scale, degrees), where a person
    is a name for `load_portrait` or an image of the same size.
    """
    frame = np.full((*size, 3), 120, np.uint8)
    for person, x, *pose in people:
        scale, degrees = pose or (1.2, 0)
        transform = cv2.getRotationMatrix2D((120, 120), degrees, scale)
        transform[:, 2] += x - 120, size[0] / 2 - 120
        image = load_portrait(person) if isinstance(person, str) else person
        cv2.warpAffine(image, transform, size[::-1], frame, borderMode=cv2.BORDER_TRANSPARENT)
    return frame


def process_frames(recognizer, frames, start=0.0, rate=10):
    """Process `frames` as a stream from `start` seconds, at `rate` frames per second."""
    return [recognizer.process(frame, start + index / rate) for index, frame in enumerate(frames)]


def save_image(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, compress_level=1)
    return path


def save_video(frames, path, rate=10):
    height, width = frames[0].shape[:2]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate, (width, height))
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return path


@cache
def get_analyzed_face(person="eileen"):
    with Recognizer.temporary() as recognizer:
        return recognizer.look(render_scene((person, 320)))[0]


@cache
def get_occlusion_basis():
    return np.linalg.qr(get_built_in_pack().space.occlusion_model.weights).Q


def make_unit_vector(seed):
    """Return the embedding of an unoccluded synthetic person. Any two are nearly orthogonal."""
    vector = np.random.default_rng(seed).standard_normal(384)
    occlusion_basis = get_occlusion_basis()
    return l2_normalize(vector - occlusion_basis @ (vector @ occlusion_basis)).astype(np.float32)


def make_similar_vector(vector, other, cosine):
    """Rotate `vector` toward `other`, until its cosine to the original is `cosine`."""
    orthogonal = l2_normalize(other - (other @ vector) * vector)
    return (cosine * vector + np.sqrt(1 - cosine**2) * orthogonal).astype(np.float32)


def make_face(vector, seed=0):
    """Return an enrollable face with `vector` as its embedding, and a pose jittered by `seed`."""
    face = get_analyzed_face()
    jitter = np.random.default_rng(seed).normal(0, 0.3, face.mesh.points.shape)
    node = get_built_in_pack().space.create_nodes(vector[None])
    return replace(face, mesh=Mesh(face.mesh.points + jitter), node=node)


def make_session_faces(vector, count, seed=1000, cosine=0.95):
    """Return `count` faces of one session, each at `cosine` to the embedding `vector`."""
    return [
        make_face(make_similar_vector(vector, make_unit_vector(face_seed), cosine), face_seed)
        for face_seed in range(seed, seed + count)
    ]
