import numpy as np
import pytest

from recognition.errors import InputError, ModelPackError
from recognition.sketch.model import (
    BUILTIN_MODEL_PATH,
    load_active_sketch_model,
    load_sketch_model,
    save_sketch_model,
)
from recognition.sketch.pairs import list_pairs
from recognition.sketch.search import SketchSearch
from recognition.training import sketch as training
from tests.recognition.sketch.drawings import save_pairs


def test_trained_model_overrides_builtin_model(recognizer, data_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_BAG_COUNT", 2)
    directory = save_pairs(tmp_path / "pairs", 6, "infrared", lambda photo: photo[..., [0, 0, 0]])
    (directory / "photos" / "5.png").write_bytes(b"")
    (directory / "photos" / "unpaired.png").touch()
    assert load_active_sketch_model(data_directory).pair_count == 88

    result = training.train_sketch_model(directory, data_directory)
    assert result.pair_count == 5
    assert "unpaired.png has no counterpart" in result.skipped[0]
    assert "5.png" in result.skipped[1]
    search = SketchSearch(recognizer.store)
    ranking = search.rank(
        directory / "infrared" / "3.png", search.index_photos(directory / "photos")
    )
    assert search.model.pair_count == 5
    assert ranking.matches[0].entry.path.name == "3.png"


def test_training_rejects_too_few_pairs_without_writing(data_directory, tmp_path):
    with pytest.raises(InputError, match="2 usable pairs"):
        training.train_sketch_model(save_pairs(tmp_path, 2), data_directory)
    assert not data_directory.exists()


def test_list_pairs_matches_cuhk_file_names(tmp_path):
    names = {"f-005-01": "F2-005-01-sz1", "m-008-01": "m-008-01-sz1", "m1-008-01": "m1-008-01-sz1"}
    for subdirectory, stems in (("photos", names), ("sketches", names.values())):
        (tmp_path / "testing" / subdirectory).mkdir(parents=True)
        for stem in stems:
            (tmp_path / "testing" / subdirectory / f"{stem}.jpg").touch()
    pairs = list_pairs(tmp_path, "testing").pairs
    assert {pair.photo.stem: pair.sketch.stem for pair in pairs} == names


def test_list_pairs_rejects_missing_split(tmp_path):
    for subdirectory in ("photos", "sketches"):
        (tmp_path / "testing" / subdirectory).mkdir(parents=True)
    with pytest.raises(InputError, match="two subfolders"):
        list_pairs(tmp_path, "training")


def test_builtin_model_is_at_most_10_mb():
    assert BUILTIN_MODEL_PATH.stat().st_size <= 10_000_000


def test_model_round_trip_preserves_projections(tmp_path):
    model = load_sketch_model(BUILTIN_MODEL_PATH)
    save_sketch_model(model, tmp_path / "copy.npz")
    copy = load_sketch_model(tmp_path / "copy.npz")
    np.testing.assert_array_equal(copy.direct.projections, model.direct.projections)


def test_save_rejects_unwritable_path(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        save_sketch_model(load_sketch_model(BUILTIN_MODEL_PATH), tmp_path / "file" / "sketch.npz")


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path: path.touch(), "damaged.*delete it"),
        (lambda path: path.write_bytes(BUILTIN_MODEL_PATH.read_bytes()[:100_000]), "damaged"),
        (lambda path: np.savez(path, format=1), "could not be loaded"),
        (lambda path: np.savez(path, format=np.array([{}])), "could not be loaded"),
        (lambda path: np.savez(path, format=99), "newer"),
    ],
    ids=["empty", "truncated", "incomplete", "pickled", "newer"],
)
def test_invalid_model_file_raises_and_is_not_modified(tmp_path, write_file, message):
    path = tmp_path / "sketch.npz"
    write_file(path)
    original_bytes = path.read_bytes()
    with pytest.raises(ModelPackError, match=message):
        load_active_sketch_model(tmp_path)
    assert path.read_bytes() == original_bytes
