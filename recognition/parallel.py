"""Thread and process pools, and the thread budget that keeps them from oversubscribing."""

import contextlib
import functools
import gc
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from recognition.overrides import SharedOverride

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from multiprocessing.connection import Connection

_MAX_WORKERS = 8
_PENDING_TASKS_PER_WORKER = 4
_worker_function: Callable[[Any], Any]  # set only in a worker process


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map `function` over `items` on threads, in order. A bounded queue limits memory use."""
    from concurrent.futures import ThreadPoolExecutor

    with _single_threaded_libraries, ThreadPoolExecutor(_get_worker_count()) as pool:
        yield from pool.map(function, items, buffersize=_get_buffer_size())


def map_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map_threads`, but on processes, which take a second to start and share no GIL.

    `function` is pickled once per process. Unlike the standard pool's, loky's processes do not
    run a host program's main script again.
    """
    from concurrent.futures import Executor
    from multiprocessing import Pipe

    from loky import ProcessPoolExecutor

    worker_end, parent_end = Pipe(duplex=False)
    with worker_end, parent_end, _single_threaded_libraries:
        pool = ProcessPoolExecutor(
            _get_worker_count(), initializer=_initialize_worker, initargs=(function, worker_end)
        )
        # loky's own `map` ignores `buffersize`.
        results = Executor.map(pool, _call_worker_function, items, buffersize=_get_buffer_size())
        try:
            yield from results
        finally:  # a caller that stops early must not wait for running tasks
            pool.shutdown(kill_workers=True)


def _initialize_worker(function: Callable[[Any], Any], parent_pipe: Connection) -> None:
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the parent, which ends the pool
    threading.Thread(target=_exit_with_parent, args=[parent_pipe], daemon=True).start()
    _single_threaded_libraries.__enter__()  # for the life of the process
    gc.freeze()  # loky collects garbage every second


def _exit_with_parent(parent_pipe: Connection) -> None:
    """The system closes the parent's end however the parent dies, even by SIGKILL."""
    with contextlib.suppress(EOFError, OSError):
        parent_pipe.recv_bytes()
    os._exit(1)


def _call_worker_function(item: object) -> Any:
    return _worker_function(item)


def split_by_weight[Item](
    weighted_items: Iterable[tuple[Item, float]], max_weight: float
) -> Iterator[list[Item]]:
    """Yield consecutive batches of at most `max_weight`. A heavier item forms its own batch."""
    batch: list[Item] = []
    batch_weight = 0.0
    for item, weight in weighted_items:
        if batch and batch_weight + weight > max_weight:
            yield batch
            batch = []
            batch_weight = 0.0
        batch.append(item)
        batch_weight += weight
    if batch:
        yield batch


def prefetch[Item](items: Generator[Item], buffer_size: int = 4) -> Iterator[Item]:
    """Yield `items`, computing up to `buffer_size` of them in advance on another thread."""
    from concurrent.futures import ThreadPoolExecutor

    sentinel: Any = object()
    with contextlib.closing(items), ThreadPoolExecutor(1) as pool:
        results = pool.map(
            lambda _: next(items, sentinel), itertools.count(), buffersize=buffer_size
        )
        yield from itertools.takewhile(lambda item: item is not sentinel, results)


def submit_background[Result](function: Callable[[], Result]) -> Callable[[], Result]:
    """Start `function` on a spare core, or else call it now. Return a getter for its result.

    Use it for one long call into a library. Two threads that both make many short calls contend
    for the GIL.
    """
    if has_spare_core():
        return _get_background_pool(os.getpid()).submit(function).result
    result = function()
    return lambda: result


@functools.cache
def _get_background_pool(process_id: int) -> Executor:
    """Cached, as starting a thread costs a twentieth of a frame. A forked process needs its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_get_worker_count())


def has_spare_core() -> bool:
    """False on a single core, and while a pool occupies every core."""
    return _get_worker_count() > 1 and not _single_threaded_libraries.is_active


def _get_worker_count() -> int:
    return min(os.process_cpu_count() or 1, _MAX_WORKERS)


def _get_buffer_size() -> int:
    return _PENDING_TASKS_PER_WORKER * _get_worker_count()


def limit_blas_threads() -> SharedOverride:
    """Return a context and decorator that limits BLAS to one thread, for work on single faces.

    With such small matrices, further threads only busy-wait, and stall on a loaded machine.
    """
    return _single_threaded_blas


@functools.cache
def _get_blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def _limit_library_threads() -> Iterator[None]:
    import cv2

    previous_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _single_threaded_blas:
            yield
    finally:
        cv2.setNumThreads(previous_count)


_single_threaded_blas = SharedOverride(lambda: _get_blas_controller().limit(limits=1))
_single_threaded_libraries = SharedOverride(_limit_library_threads)


def _stop_opencv_threads() -> None:
    """A forked child would wait forever for its parent's threads. They restart on demand."""
    if cv2 := sys.modules.get("cv2"):
        thread_count = cv2.getNumThreads()
        cv2.setNumThreads(1)
        cv2.setNumThreads(thread_count)


if sys.platform == "linux":
    os.register_at_fork(before=_stop_opencv_threads)


class PerThread[Value]:
    """One value per thread, created on first use: for models that cannot be shared."""

    def __init__(self, factory: Callable[[], Value]) -> None:
        self._factory = factory
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return PerThread, (self._factory,)  # another process creates its own values

    def get(self) -> Value:
        if not hasattr(self._local, "value"):
            self._local.value = self._factory()
        return self._local.value
