"""Conversion of face samples to and from the bytes that the store holds."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from recognition.analysis import Face
from recognition.arrays import Floats
from recognition.engines.model_pack import ModelPack
from recognition.errors import CORRUPT_FILE_ERRORS, InputError, StoreError
from recognition.faces.alignment import FaceCrop
from recognition.faces.geometry import LANDMARK_COUNT, Mesh
from recognition.gallery.edits import NewSample
from recognition.gallery.store import Store
from recognition.media.images import decode_png, encode_png
from recognition.people import SampleKind


def serialize_face(face: Face, kind: SampleKind) -> NewSample:
    """Return `face` as a sample of `kind`. Raises `InputError` if its crop has no image."""
    crop = face.crop
    yaw, pitch, _ = face.mesh.pose
    if not crop.image.size:
        raise InputError(
            "Faces identified together keep no picture. Identify that photo on its own."
        )
    return NewSample(
        kind=kind,
        yaw=yaw,
        pitch=pitch,
        png=encode_png(crop.image),
        landmarks=serialize_array(crop.mesh.points),
        model_pack_id=face.pack_id,
        embedding=serialize_array(face.node.vectors),
    )


def deserialize_crop(png: bytes, landmarks: bytes) -> FaceCrop:
    """Return the crop that a sample's `png` and `landmarks` encode."""
    image = decode_png(png)
    points = deserialize_array(landmarks).reshape(LANDMARK_COUNT, 3)
    return FaceCrop(image, Mesh(points))


def read_crop(store: Store, sample_id: int) -> FaceCrop:
    """Return the stored crop of a face sample. Raises `StoreError` if it is corrupt."""
    png, landmarks = store.read_crop(sample_id)
    try:
        return deserialize_crop(png, landmarks)
    except CORRUPT_FILE_ERRORS as error:
        message = store.database.format_corruption_error(f"sample {sample_id} is unreadable")
        raise StoreError(message) from error


def deserialize_embeddings(blobs: Mapping[int, object], model_pack: ModelPack) -> dict[int, Floats]:
    """Return by sample id the (D,) embeddings in `blobs` that are unit vectors for `model_pack`.

    A corrupt embedding is not an error, because it can be recomputed from the crop.
    """
    dimension = model_pack.space.negatives.vectors.shape[1]
    sized_blobs = {
        sample_id: blob
        for sample_id, blob in blobs.items()
        if isinstance(blob, bytes) and len(blob) == 4 * dimension
    }
    vectors = deserialize_array(b"".join(sized_blobs.values())).reshape(-1, dimension)
    with np.errstate(all="ignore"):  # corrupt values may overflow
        is_unit = abs(np.vecdot(vectors, vectors) - 1) < 1e-3
    return dict(compress(zip(sized_blobs, vectors, strict=True), is_unit.tolist()))


def serialize_array(values: Floats) -> bytes:
    """Return `values` as little-endian float32 bytes."""
    return values.astype("<f4").tobytes()


def deserialize_array(data: bytes) -> Floats:
    """Return the flat array that `serialize_array` wrote to `data`."""
    return np.frombuffer(data, "<f4")
