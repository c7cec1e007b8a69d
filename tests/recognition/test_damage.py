"""Seeded corruption of images, model packs and galleries: each is read or raises a clear error."""

import contextlib
import copy
import io
import json
import shutil
import sqlite3

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from recognition.engines.model_pack import load_pack, save_pack
from recognition.errors import InputError, ModelPackError, StoreError
from recognition.media.images import is_oversized, read_pixel_count
from recognition.media.video import read_stream
from recognition.recognizer import Recognizer
from tests.faces import get_analyzed_face, load_portrait
from tests.test_released import RELEASED
from tests.voices import make_voice


def encode_portrait(image_format, page_count):
    pil_image = Image.fromarray(load_portrait("eileen")[::8, ::8])
    file = io.BytesIO()
    exif = Image.Exif()
    exif.update({274: 6, 271: "Camera", 282: 72.0})
    exif.get_ifd(0x8825)[2] = (1.0, 2.0, 3.0)
    if image_format == "HEIC":
        pillow_heif.from_pillow(pil_image).save(file, exif=exif.tobytes())
    elif page_count > 1:
        pil_image.save(file, image_format, save_all=True, append_images=[pil_image.rotate(30)])
    else:
        pil_image.save(file, image_format, exif=exif.tobytes())
    return file.getvalue()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("image_format", "page_count"),
    [(image_format, 1) for image_format in ("JPEG", "TIFF", "PNG", "WEBP", "HEIC")]
    + [("TIFF", 2), ("GIF", 2)],
)
@pytest.mark.filterwarnings("ignore:Image size .* exceeds limit")
def test_corrupt_image_is_read_or_named_in_error(tmp_path, image_format, page_count):
    content = encode_portrait(image_format, page_count)
    rng = np.random.default_rng(0)
    path = tmp_path / f"a.{image_format}"
    messages = []
    for trial in range(400):
        data = bytearray(content)
        for _ in range(rng.integers(1, 4)):
            value = rng.integers(256 if trial % 2 else 13)  # often a valid TIFF tag type
            offset = rng.integers(300 if trial % 3 else len(data))  # mostly in the header
            data[offset] = value
        path.write_bytes(data)
        try:
            assert is_oversized(read_pixel_count(path)) or list(read_stream(path))
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all(message.startswith(str(path)) for message in messages)


def iter_mutations(value):
    """Yield copies of a JSON value, each with one part replaced, dropped or added."""
    yield from (None, "odd", 0, [1], {"odd": 1})
    for key in value if isinstance(value, dict) else ():
        yield {other: value[other] for other in value if other != key}
        yield from (copy.copy(value) | {key: mutated} for mutated in iter_mutations(value[key]))


@pytest.mark.parametrize("is_released", [True, False])
@pytest.mark.parametrize("key", ["about", "engine.input"])
def test_model_pack_with_mutated_json_loads_or_raises(tmp_path, key, is_released):
    save_pack(load_pack(RELEASED / "onnx.npz"), tmp_path / "new.npz")
    with np.load(RELEASED / "onnx.npz" if is_released else tmp_path / "new.npz") as archive:
        arrays = dict(archive)
    for mutated in iter_mutations(json.loads(str(arrays[key]))):
        np.savez(tmp_path / "mutated.npz", **arrays | {key: json.dumps(mutated)})
        with contextlib.suppress(ModelPackError):
            space = load_pack(tmp_path / "mutated.npz").space
            space.compute_llrs(space.validation_impostors[:1], space.validation_impostors[:1])


def test_model_pack_of_unregistered_kind_is_not_reported_as_damaged(tmp_path):
    with np.load(RELEASED / "onnx.npz") as archive:
        arrays = dict(archive)
    metadata = json.loads(str(arrays["about"])) | {"kind": "future"}
    np.savez(tmp_path / "pack.npz", **arrays | {"about": json.dumps(metadata)})
    with pytest.raises(ModelPackError, match=r"is intact.*'future'.*kind"):
        load_pack(tmp_path / "pack.npz")


@pytest.mark.parametrize("value", [7, 0.5, "odd", b"\xff"])
def test_gallery_value_of_wrong_type_is_read_or_raises(tmp_path, value):
    original = tmp_path / "original"
    face = get_analyzed_face()
    with Recognizer(original, threshold=0.9) as recognizer:
        recognizer.enroll("Ada", [face, make_voice(1)], age=40, height=170)
        recognizer.enroll("Bo", get_analyzed_face("grace"))
        recognizer.configure(threshold=0.9)
        utterance = recognizer.hear(make_voice(1))
    with contextlib.closing(sqlite3.connect(original / "gallery.sqlite")) as connection:
        columns = connection.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' AND NOT c.pk AND t.name NOT LIKE 'sqlite%'"
        ).fetchall()
    for table, column in columns:
        directory = shutil.copytree(original, tmp_path / f"{table}.{column}")
        with (
            contextlib.closing(sqlite3.connect(directory / "gallery.sqlite")) as connection,
            connection,
        ):
            connection.execute(f"UPDATE OR IGNORE {table} SET {column} = ?", [value])
        with contextlib.suppress(StoreError, InputError), Recognizer(directory) as recognizer:
            json.dumps(recognizer.fuse(recognizer.judge([face])[0], utterance).to_json())
            recognizer.store.get_undo_label()
            recognizer.store.list_reachable_packs()
            recognizer.export_people(directory / "all.zip")
            recognizer.sample_crop(1)
            recognizer.delete("Bo")
