"""Running a checkout of Minuteface, this one or an earlier release, in its own environment."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

ROOT_DIRECTORY = Path(__file__).absolute().parents[1]
_WARMUP_FRACTION = 0.2  # of a directory's photos, during which the worker processes start


class Checkout:
    """The command line of the checkout in `root`, and its API through `checkout_worker.py`."""

    def __init__(self, root: Path, python: Path, work_directory: Path) -> None:
        self.work_directory = work_directory
        self._root = root
        self._python = python
        self._environment = os.environ | {
            "PYTHONPATH": str(root),
            "PYTHONDONTWRITEBYTECODE": "",  # or every start would include compilation
            "MINUTEFACE_CACHE": str(work_directory / "cache"),
        }
        self._worker = subprocess.Popen(
            [python, Path(__file__).absolute().with_name("checkout_worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=root,
            env=self._environment,
        )

    def call(self, method_name: str, gallery_name: str, *arguments: object) -> Any:
        """Call a method of `checkout_worker.Worker` on the gallery called `gallery_name`."""
        request = [method_name, self.work_directory / gallery_name, *arguments]
        print(json.dumps(request, default=str), file=self._worker.stdin, flush=True)
        if not (response := self._worker.stdout.readline()):
            raise RuntimeError(f"The worker of {self._root} failed in {method_name}.")
        return json.loads(response)

    def measure_command(self, gallery_name: str, *arguments: object) -> float:
        """Return the seconds that `minuteface` takes with `arguments`, including its startup."""
        start_time = time.perf_counter()
        self._run_command(gallery_name, *arguments)
        return time.perf_counter() - start_time

    def measure_directory(self, gallery_name: str, photo_directory: Path) -> float:
        """Return the seconds per photo of `identify`, excluding its startup.

        This is the slope of the times at which it prints its results.
        """
        line_times = self._run_command(gallery_name, "identify", photo_directory)
        steady_times = line_times[round(_WARMUP_FRACTION * len(line_times)) :]
        return np.polyfit(range(len(steady_times)), steady_times, 1)[0]

    def _run_command(self, gallery_name: str, *arguments: object) -> list[float]:
        """Return the time of each line of output."""
        with subprocess.Popen(
            [self._python, "main.py", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self._root,
            env=self._environment | {"MINUTEFACE_HOME": str(self.work_directory / gallery_name)},
        ) as process:
            line_times = [time.perf_counter() for _ in process.stdout]
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return line_times
