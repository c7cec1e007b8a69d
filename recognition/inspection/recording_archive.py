"""Reading recordings of formats 1 and 2: NumPy archives of JSON, JPEGs, landmarks, embeddings."""

import io
import zipfile
from collections.abc import Iterable
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from recognition.faces.geometry import LANDMARK_COUNT
from recognition.inspection.recording_format import (
    FLOAT_DTYPE,
    Count,
    FrameRow,
    NodeRow,
    SavedFrame,
    SavedNode,
    encode_json,
)
from recognition.media.files import decode_versioned_json

_LAST_ARCHIVE_FORMAT = 2
# No release wrote more. Parsing the JSON needs many times its size in memory.
_MAX_BYTES = 1_000_000_000
_MAX_JSON_BYTES = 80_000_000
_MESH_BYTES = 3 * LANDMARK_COUNT * FLOAT_DTYPE.itemsize


class _ArchivedFrame(SavedFrame, kw_only=True):
    jpeg_size: Count = msgspec.field(name="bytes")


class _ArchivedNode(SavedNode, kw_only=True):
    jpeg_size: Count = msgspec.field(name="bytes")
    embedding_size: Count = msgspec.field(name="size")


class _Metadata(msgspec.Struct):
    format: int
    frames: list[_ArchivedFrame]
    nodes: list[_ArchivedNode] = msgspec.field(name="descriptions", default_factory=list)
    # Each is a stored `RunConfig`.
    run_configs: list[dict[str, Any]] = msgspec.field(name="setups", default_factory=lambda: [{}])


class ArchiveRows(NamedTuple):
    """The content of an archive, as the rows of the current format."""

    run_configs: list[str]
    nodes: list[NodeRow]
    frames: list[FrameRow]


def read_archive(path: Path) -> ArchiveRows:
    """Convert the archive at `path`. Raises one of `CORRUPT_FILE_ERRORS` if it is corrupt."""
    with zipfile.ZipFile(path) as archive:
        total_bytes = sum(member.file_size for member in archive.infolist())
        if total_bytes > _MAX_BYTES or archive.getinfo("about.npy").file_size > _MAX_JSON_BYTES:
            raise ValueError("the archive is larger than any that was written")
        metadata_json = _read_array_bytes(archive, "about", np.uint8)
        metadata = decode_versioned_json(metadata_json, _Metadata, _LAST_ARCHIVE_FORMAT, path)
        frames = metadata.frames
        nodes = metadata.nodes
        # Both arrays hold the data of the frames first, and then that of the nodes.
        landmarks = _split_bytes(
            _read_array_bytes(archive, "points", np.float32),
            [*(_MESH_BYTES * len(frame.faces) for frame in frames), *[_MESH_BYTES] * len(nodes)],
        )
        jpegs = _split_bytes(
            _read_array_bytes(archive, "pictures", np.uint8),
            [*(frame.jpeg_size for frame in frames), *(node.jpeg_size for node in nodes)],
        )
        embeddings = _split_bytes(
            _read_array_bytes(archive, "embeddings", np.float32) if nodes else b"",
            [FLOAT_DTYPE.itemsize * node.embedding_size for node in nodes],
        )
    for index, frame in enumerate(frames):
        if (
            frame.frame_number is None
        ):  # format 1 holds one stream, with meshes in the JPEGs' pixels
            width, height = JpegImageFile(io.BytesIO(jpegs[index])).size
            frame.shape = height, width
            frame.source = path.name.encode(errors="replace").decode()
            frame.frame_number = index
            frame.stream_seconds = frame.seconds
    return ArchiveRows(
        run_configs=list(map(encode_json, metadata.run_configs)),
        nodes=[
            NodeRow(encode_json(node), embedding, landmarks[index], jpegs[index])
            for index, (node, embedding) in enumerate(
                zip(nodes, embeddings, strict=True), len(frames)
            )
        ],
        frames=[
            FrameRow(encode_json(frame), landmarks[index], jpegs[index])
            for index, frame in enumerate(frames)
        ],
    )


def _split_bytes(data: bytes, sizes: Iterable[int]) -> list[bytes]:
    offsets = list(accumulate(sizes, initial=0))
    if offsets[-1] != len(data):
        raise ValueError(f"the array must have {offsets[-1]} bytes, not {len(data)}")
    return [data[start:end] for start, end in pairwise(offsets)]


def _read_array_bytes(archive: zipfile.ZipFile, name: str, dtype: type) -> bytes:
    """Avoids `np.load`, which allocates whatever size a header declares."""
    member = archive.getinfo(f"{name}.npy")
    if member.compress_type != zipfile.ZIP_STORED:  # a compressed member may misstate its size
        raise ValueError(f"array {name!r} must not be compressed")
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        if np.lib.format.read_array_header_1_0(file)[2] != dtype:
            raise ValueError(f"array {name!r} must have dtype {dtype.__name__}")
        return file.read(member.file_size)
