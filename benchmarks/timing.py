"""Measuring and printing durations."""

import time
from collections.abc import Callable

ROUND_COUNT = 3


def format_duration(seconds: float) -> str:
    return f"{1000 * seconds:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def print_timing(
    label: str, seconds: float, dlib_seconds: float | None = None, suffix: str = ""
) -> None:
    comparison = ""
    if dlib_seconds:
        comparison = f"  dlib {1000 * dlib_seconds:.0f} ms: {dlib_seconds / seconds:.1f}× faster"
    print(f"{label:70}{format_duration(seconds):>10}{comparison}{suffix}", flush=True)


def compare_with_dlib(label: str, run_round: Callable[[], tuple[float, float]]) -> None:
    """Print the round with the median speedup. `run_round` returns our seconds and dlib's."""
    rounds = [run_round() for _ in range(ROUND_COUNT)]
    rounds.sort(key=lambda timing: timing[1] / timing[0])
    speedups = ", ".join(f"{dlib_seconds / seconds:.2f}" for seconds, dlib_seconds in rounds)
    print_timing(label, *rounds[ROUND_COUNT // 2], suffix=f" ({speedups})")
