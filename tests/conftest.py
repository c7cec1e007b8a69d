import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from recognition.recognizer import Recognizer
from tests.inference_cache import enable_inference_cache
from tests.output import remove_litert_log

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")
if not os.environ.get("DISPLAY"):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


def pytest_addoption(parser):
    parser.addoption(
        "--kill-count",
        type=int,
        default=30,
        help="how many times the atomicity test kills a process during a gallery edit",
    )


def get_xdist_group(item):
    """Return the name of the group of tests that runs in one process with `item`."""
    if "qapp" in item.fixturenames:
        return "screen"  # windows share the keyboard focus
    if "research_data" in item.fixturenames:
        return "research"  # these tests share cached faces
    return item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Start the two longest groups first, so that the processes finish together."""
    items.sort(key=lambda item: get_xdist_group(item) not in ("screen", "research"))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(get_xdist_group(item)))


def pytest_collection_finish():
    gc.freeze()  # a full collection would otherwise traverse every imported library


@pytest.fixture(scope="session", autouse=True)
def inference_cache():
    with pytest.MonkeyPatch.context() as monkeypatch:
        enable_inference_cache(monkeypatch)
        yield


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """Redirect the data directory and the cache, so that no test touches the user's."""
    monkeypatch.setenv("MINUTEFACE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MINUTEFACE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "home"


@pytest.fixture
def recognizer(data_directory):
    with Recognizer(data_directory) as instance:
        yield instance


@pytest.fixture(scope="session")
def research_data():
    """The directory of the research datasets, which are not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("MINUTEFACE_DATA", default))
    if not directory.is_dir():
        pytest.skip("needs the research data; point MINUTEFACE_DATA at it")
    return directory


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """A directory of 48 synthetic people with four photos each, named as in LFW."""
    from tests.synthetic import write_synthetic_dataset

    return write_synthetic_dataset(
        tmp_path_factory.mktemp("dataset"), person_count=48, photo_count=4
    )


@pytest.fixture
def run_cli(monkeypatch, capfd):
    """A function that runs the command line in-process and returns (status, stdout, stderr)."""
    from app.cli import main

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["minuteface", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capfd.readouterr()
        stderr = remove_litert_log(stderr.replace(os.linesep, "\n"))
        code = exit_info.value.code or 0
        return (1, stdout, stderr + code) if isinstance(code, str) else (code, stdout, stderr)

    monkeypatch.setenv("MINUTEFACE_DEBUG", "1")  # an unexpected error must fail the test
    return run_command
