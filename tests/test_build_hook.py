import hashlib
import subprocess
import zipfile

import pytest

import hatch_build

CONTENT = b"weights"


@pytest.fixture
def hook(tmp_path, monkeypatch):
    checksums = {"modules/model.tflite": hashlib.sha256(CONTENT).hexdigest()}
    monkeypatch.setattr(hatch_build, "CHECKSUMS", checksums)
    return hatch_build.FaceModelsHook(str(tmp_path), {}, None, None, "dist", "wheel")


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "assets" / "mediapipe" / "model.tflite"


def mock_pip(monkeypatch, content):
    """Replace `pip download`. It fails if `content` is None."""

    def run(command):
        if content is not None:
            directory = command[-1].removeprefix("--dest=")
            with zipfile.ZipFile(f"{directory}/mediapipe.whl", "w") as wheel:
                wheel.writestr("modules/model.tflite", content)
        return subprocess.CompletedProcess(command, int(content is None))

    monkeypatch.setattr(subprocess, "run", run)


def test_hook_downloads_only_while_a_model_is_missing_or_damaged(hook, model_path, monkeypatch):
    mock_pip(monkeypatch, CONTENT)
    hook.initialize("standard", {})
    model_path.write_bytes(CONTENT[:3])
    hook.initialize("standard", {})
    mock_pip(monkeypatch, None)
    hook.initialize("standard", {})
    assert model_path.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("content", "message"), [(None, "set PIP_INDEX_URL"), (b"other weights", "has SHA-256")]
)
def test_hook_raises_and_writes_no_model(hook, model_path, monkeypatch, content, message):
    mock_pip(monkeypatch, content)
    with pytest.raises(RuntimeError, match=message):
        hook.initialize("standard", {})
    assert not model_path.exists()
