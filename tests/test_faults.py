"""Fault injection across the whole product: killed processes, corrupt files, resource limits."""

import json
import os
import random
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from recognition.engines.model_pack import load_pack, save_pack
from recognition.errors import MinutefaceError
from recognition.evaluation.lfw import read_pairs
from recognition.evaluation.long_term_dataset import read_encounters, read_naoqi_predictions
from recognition.media.audio import read_audio, read_soundtrack
from recognition.media.video import read_video
from recognition.recognizer import Recognizer
from tests.faces import load_portrait, save_image
from tests.media import write_media
from tests.voices import make_voice, write_voice

ROOT = Path(__file__).parents[1]
MUTATION_COUNT = 150


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_edit_is_atomic_when_the_process_is_killed(tmp_path, pytestconfig):
    kill_count = pytestconfig.getoption("kill_count")
    command = [sys.executable, "-m", "tests.killed_edits", tmp_path, str(kill_count)]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE)
    counts = Counter(json.loads(output.stdout))
    print(counts)
    assert counts["broken"] == 0
    assert counts["absent"] + counts["whole"] >= kill_count
    assert counts["in a transaction"] >= 5  # at least once for each edit


def mutate(content, rng):
    """Truncate `content`, flip one bit, insert a token, or replace a range by a token."""
    index = rng.randrange(len(content))
    kind = rng.randrange(4)
    token = rng.choice(
        [b"-1", b"1e999", b"null", b'"', b"../", b"\n", b"9" * 30, b"[]", rng.randbytes(3)]
    )
    if kind == 0:
        return content[:index]
    if kind == 1:
        flipped = content[index] ^ 1 << rng.randrange(8)
        return content[:index] + bytes([flipped]) + content[index + 1 :]
    return content[:index] + token + content[index + (kind - 2) * rng.randrange(12) :]


def count_rejections(path, read, write=Path.write_bytes, content=None):
    """Count the mutations of `path` on which `read` raises `MinutefaceError`.

    Any other exception fails the test, as does a file that is created or deleted beside `path`.
    """
    content = content or path.read_bytes()
    rng = random.Random(0)
    rejection_count = 0
    original_paths = set(path.parent.rglob("*"))
    for _ in range(MUTATION_COUNT):
        write(path, mutate(content, rng))
        try:
            read()
        except MinutefaceError:
            rejection_count += 1
    write(path, content)
    assert set(path.parent.rglob("*")) == original_paths
    print(f"{path.name}: {rejection_count} of {MUTATION_COUNT} rejected")
    return rejection_count


def test_corrupt_export_imports_or_raises_clear_error(tmp_path):
    path = tmp_path / "people.zip"
    with Recognizer.temporary() as source:
        source.enroll("Ada", [load_portrait("grace"), make_voice(1, seconds=3)], age=40, height=170)
        source.export_people(path)
        (face,) = source.look(load_portrait("grace"))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def read():
        with Recognizer.temporary() as recognizer:
            recognizer.import_people(path)
            recognizer.judge([face])  # whatever was imported must be usable

    def write_index(archive_path, index):
        with zipfile.ZipFile(archive_path, "w") as archive:
            for name, content in (members | {"gallery.json": index}).items():
                archive.writestr(name, content)

    assert count_rejections(path, read) > MUTATION_COUNT / 2
    assert count_rejections(path, read, write_index, members["gallery.json"]) > MUTATION_COUNT / 2


def test_corrupt_pack_loads_or_raises_clear_error(tmp_path):
    pack = load_pack(Path(__file__).parent / "released" / "trained.npz")
    engine = replace(
        pack.engine, views=[], mean=pack.engine.mean[:4], projection=pack.engine.projection[:4]
    )
    space = replace(
        pack.space,
        negatives=pack.space.negatives[:3],
        validation_impostors=pack.space.validation_impostors[:3],
    )
    path = tmp_path / "pack.npz"
    save_pack(replace(pack, engine=engine, space=space), path)
    assert count_rejections(path, lambda: load_pack(path)) > MUTATION_COUNT / 2


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_corrupt_video_decodes_or_raises_clear_error(tmp_path, suffix):
    frames = [load_portrait("grace")[:32, :32].copy()] * 5
    path = write_media(
        tmp_path / f"a{suffix}", frames, make_voice(1, seconds=0.2), rotation=(90, False)
    )
    count = count_rejections(path, lambda: (read_soundtrack(path), list(read_video(path))))
    assert count > MUTATION_COUNT / 10


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3"])
def test_corrupt_audio_decodes_or_raises_clear_error(tmp_path, suffix):
    path = write_voice(tmp_path / f"a{suffix}", 1, seconds=1)
    assert count_rejections(path, lambda: read_audio(path)) > MUTATION_COUNT / 10


def test_corrupt_pair_list_parses_or_raises_clear_error(tmp_path):
    for name in ("A/A_0001", "A/A_0002", "B/B_0001"):
        save_image(load_portrait("grace")[:8, :8], tmp_path / f"{name}.jpg")
    path = tmp_path / "pairs.txt"
    path.write_text("2\t1\n" + "A\t1\t2\nA\t1\tB\t1\n" * 2)
    assert len(read_pairs(path, tmp_path)) == 4
    assert count_rejections(path, lambda: read_pairs(path, tmp_path)) > MUTATION_COUNT / 2


@pytest.mark.parametrize("table", ["db.csv", "info.csv", "simplifiedData.csv"])
def test_corrupt_long_term_table_parses_or_raises_clear_error(tmp_path, table):
    save_image(load_portrait("grace")[:8, :8], tmp_path / "images" / "1_1.jpg")
    (tmp_path / "db.csv").write_text("id,gender,age,height\n1,Female,40,160\n")
    (tmp_path / "info.csv").write_text(
        "id,image,height,time,R\n1,1_1.jpg,\"[160.5, 0.08]\",\"['10:05:00', '2']\",1\n"
    )
    (tmp_path / "simplifiedData.csv").write_text("I,F\n0,0\n1,1\n")

    def read():
        return read_naoqi_predictions(tmp_path, read_encounters(tmp_path))

    assert count_rejections(tmp_path / table, read) > MUTATION_COUNT / 2


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_commands_open_no_network_socket(tmp_path):
    photo = save_image(load_portrait("grace"), tmp_path / "a.png")
    sound = write_voice(tmp_path / "a.wav", 1)
    video = write_media(tmp_path / "b.mp4", [load_portrait("grace")], make_voice(1))
    commands = [
        ["enroll", "A", photo, sound],
        ["identify", photo, sound, video],
        ["sketch", photo],
        ["--demo"],
    ]
    script = (
        "import sys, json; from app.cli import cli\n"
        "for command in json.loads(sys.argv[1]): cli(command, standalone_mode=False)"
    )
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket,execve", "-o", tmp_path / "trace"]
    headless_environment = {
        name: value
        for name, value in os.environ.items()
        if "DISPLAY" not in name and name != "QT_QPA_PLATFORM"
    }
    arguments = [sys.executable, "-c", script, json.dumps(commands, default=str)]
    subprocess.run(
        [*trace, *arguments], cwd=ROOT, env=headless_environment, check=True, timeout=300
    )
    calls = (tmp_path / "trace").read_text()
    assert "execve" in calls
    assert "AF_INET" not in calls


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_oversized_input_is_rejected_within_memory_and_cpu_limits(tmp_path):
    Image.new("1", (30000, 30000)).save(tmp_path / "huge.png")  # 2.7 GB as RGB
    with soundfile.SoundFile(tmp_path / "long.flac", "w", 8000, 1) as sound:
        for _ in range(121):
            sound.write(np.zeros(60 * 8000, np.int16))
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("gallery.json", "{}")
        archive.filelist[0].file_size = 2**40  # the archive's directory stores this size
    program = (
        "import resource; from app.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))\n"
        "resource.setrlimit(resource.RLIMIT_CPU, (30, 30)); main()"
    )
    for message, *command in (
        ("210 megapixels", "identify", tmp_path / "huge.png"),
        ("2 hours", "identify", tmp_path / "long.flac"),
        ("unpacks to more", "people", "import", tmp_path / "bomb.zip"),
        ("200 characters", "enroll", "x" * 100_000, tmp_path / "huge.png"),
    ):
        process = subprocess.run(
            [sys.executable, "-c", program, *command],
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 1
        assert message in process.stdout + process.stderr
