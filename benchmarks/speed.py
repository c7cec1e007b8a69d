"""Time Minuteface, an earlier release of it and `face_recognition` on the same files.

    python benchmarks/speed.py --dlib ENV [--baseline CHECKOUT] [--data DIR] [PART…]

The part `targets` prints the headline table, and the others time this checkout's features.
See `peer.py` for ENV. `targets` and `window` need a display or xvfb-run.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import app  # noqa: F401  (configures OpenCV as the product does, before it is imported)

# isort: split
from checkout import ROOT_DIRECTORY, Checkout
from features import FeatureBenchmark
from inputs import Inputs
from peer import DATASET_DIRECTORY
from targets import SMOKE_TEST_WORKLOAD, TargetBenchmark, Workload

PARTS = ["targets", "frames", "sizes", "people", "album", "idle", "replay", "commands"]
PARTS += ["voice", "sketch", "window"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--dlib", type=Path, required=True, metavar="ENV")
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="CHECKOUT",
        help="an earlier release with its own .venv, for `targets`",
    )
    parser.add_argument("--data", type=Path, default=DATASET_DIRECTORY, metavar="DIR")
    parser.add_argument(
        "--smoke-test", action="store_true", help="run `targets` on inputs too small to time"
    )
    return parser.parse_args()


def run_parts(options: argparse.Namespace, work_directory: Path) -> None:
    parts = options.parts or PARTS
    inputs = Inputs(options.data.absolute(), work_directory)
    checkouts = [Checkout(ROOT_DIRECTORY, Path(sys.executable), work_directory / "ours")]
    if "targets" in parts:
        if options.baseline:
            root = options.baseline.absolute()
            checkouts.append(Checkout(root, root / ".venv/bin/python", work_directory / "baseline"))
        workload = SMOKE_TEST_WORKLOAD if options.smoke_test else Workload()
        TargetBenchmark(inputs, checkouts, options.dlib, workload).run()
    if feature_parts := [part for part in parts if part != "targets"]:
        benchmark = FeatureBenchmark(inputs, checkouts[0], options.dlib)
        for part in feature_parts:
            getattr(benchmark, f"run_{part}")()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_parts(parse_options(), Path(temporary_directory))
