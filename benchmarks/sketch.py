"""Measure the speed of sketch search: `python benchmarks/sketch.py [PAIR_DIRECTORY]`."""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from recognition.gallery.store import Store
from recognition.media.cache import FeatureCache
from recognition.sketch.pairs import list_pairs
from recognition.sketch.search import SketchSearch

DEFAULT_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "cuhk-sketches"


def main(directory: Path) -> None:
    pairs = list_pairs(directory, "testing").pairs
    search = SketchSearch(Store(None))
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        closing(FeatureCache(Path(cache_directory))) as cache,
    ):
        for label in ("Indexing", "Reading from the cache"):
            start_time = time.perf_counter()
            gallery = search.index_photos(pairs[0].photo.parent, cache)
            elapsed_seconds = time.perf_counter() - start_time
            print(f"{label}: {elapsed_seconds:.2f} s for {len(gallery.entries)} photos")
    durations_ms = []
    for pair in pairs:
        start_time = time.perf_counter()
        search.rank(pair.sketch, gallery)
        durations_ms.append(1000 * (time.perf_counter() - start_time))
    print(f"One sketch, from file to ranking: {statistics.median(durations_ms):.0f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_DIRECTORY)
