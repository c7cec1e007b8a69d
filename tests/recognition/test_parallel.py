import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest

from recognition.parallel import (
    has_spare_core,
    map_processes,
    map_threads,
    prefetch,
    split_by_weight,
)

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)


def test_split_by_weight_fills_batches_and_isolates_heavy_item():
    weighted_items = zip("abcdef", [4, 6, 1, 30, 5, 5], strict=True)
    assert list(map("".join, split_by_weight(weighted_items, 10))) == ["ab", "c", "d", "ef"]


def test_map_processes_keeps_order():
    results = list(map_processes(lambda number: (number**2, os.getpid()), range(30)))
    assert [square for square, _ in results] == [number**2 for number in range(30)]
    assert os.getpid() not in {process_id for _, process_id in results}


def test_closing_map_processes_cancels_pending_tasks(tmp_path):
    def run_task(number):
        time.sleep(10 * bool(number))
        (tmp_path / str(number)).touch()

    results = map_processes(run_task, range(4))
    next(results)
    results.close()
    assert [file.name for file in tmp_path.iterdir()] == ["0"]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("map_function", [map_threads, map_processes])
def test_pool_consumes_input_lazily(map_function):
    counter = itertools.count()
    results = map_function(lambda index: time.sleep(0.05) or index, itertools.islice(counter, 999))
    assert [next(results), next(results)] == [0, 1]
    results.close()
    assert next(counter) <= 10


def test_prefetching_keeps_order_and_propagates_errors():
    def generate_items():
        yield from range(10)
        raise ValueError("truncated")

    assert list(prefetch(index for index in range(10))) == list(range(10))
    items = prefetch(generate_items())
    assert list(itertools.islice(items, 10)) == list(range(10))
    with pytest.raises(ValueError, match="truncated"):
        next(items)


@pytest.mark.parametrize("map_function", [map_threads, map_processes])
def test_workers_have_no_spare_core_whatever_opencv_reports(monkeypatch, map_function):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 2)  # macOS ignores setNumThreads here
    assert has_spare_core()
    assert list(map_function(lambda _: has_spare_core(), range(3))) == [False] * 3
    assert has_spare_core()


def test_single_core_affinity_leaves_no_spare_core(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    assert not has_spare_core()


def test_overlapping_pools_restore_opencv_thread_count(monkeypatch):
    thread_counts = [6]
    monkeypatch.setattr(cv2, "getNumThreads", lambda: thread_counts[-1])
    monkeypatch.setattr(cv2, "setNumThreads", thread_counts.append)
    first = map_threads(abs, range(3))
    second = map_threads(abs, range(3))
    next(first)
    next(second)
    first.close()
    assert cv2.getNumThreads() == 1
    second.close()
    assert cv2.getNumThreads() == 6


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_workers_exit_when_parent_is_killed(signal_name):
    program = (
        "import time\n"
        "from recognition.parallel import map_processes\n"
        "for _ in map_processes(time.sleep, [0] + [120] * 8): print('started', flush=True)"
    )
    parent = subprocess.Popen(
        [sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True
    )
    assert parent.stdout.readline() == b"started\n"
    parent.send_signal(signal.Signals[signal_name])
    try:
        # Every worker inherits stdout, so it closes only when all have exited.
        assert parent.communicate(timeout=30)[0] == b""
    except subprocess.TimeoutExpired:
        os.killpg(parent.pid, signal.SIGKILL)
        raise
