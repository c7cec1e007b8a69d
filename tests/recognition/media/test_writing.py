import errno
import os

import pytest

from recognition.errors import InputError
from recognition.media.files import open_atomic, write_file
from recognition.media.images import read_image, save_image
from tests.faces import load_portrait


def test_failed_write_keeps_old_file_and_leaves_no_temporary_file(tmp_path):
    path = tmp_path / "a.csv"
    write_file(path, b"old")
    with pytest.raises(InputError, match="No space left"), open_atomic(path) as file:
        file.write(b"new")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("command", ["people", "network"])
def test_export_refuses_to_replace_gallery_or_directory(
    recognizer, data_directory, run_cli, command
):
    recognizer.enroll("Ada", load_portrait("grace"))
    gallery_path = data_directory / "gallery.sqlite"
    expected_content = gallery_path.read_bytes()
    for target, message in ((gallery_path, "own name"), (data_directory, "is a folder")):
        exit_code, _, stderr = run_cli(command, "export", target)
        assert exit_code == 1
        assert message in stderr
    assert gallery_path.read_bytes() == expected_content


@pytest.fixture
def photo_path(tmp_path):
    path = tmp_path / "a.png"
    save_image(load_portrait("grace"), path)
    return path


@pytest.mark.parametrize("command", ["people", "network"])
def test_export_refuses_to_replace_photo(recognizer, run_cli, photo_path, command):
    recognizer.enroll("Ada", photo_path)
    expected_content = photo_path.read_bytes()
    exit_code, _, _ = run_cli(command, "export", photo_path)
    assert exit_code == 1
    assert photo_path.read_bytes() == expected_content


def test_save_image_replaces_photo(photo_path):
    save_image(load_portrait("eileen"), photo_path)
    assert (read_image(photo_path) == load_portrait("eileen")).all()
