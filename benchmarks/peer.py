"""`face_recognition` on conda-forge's dlib, with its default settings.

Create its environment once, and pass it to the benchmarks as `--dlib ENV`:

    micromamba create -p ENV -c conda-forge python=3.11 face_recognition "setuptools<80"

Run as a script, this measures its accuracy on the same files and protocols as `evaluate`.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

import numpy as np
from tqdm import tqdm

from recognition.evaluation import photos, pointing, webcam
from recognition.evaluation.datasets import find_image_directory, list_images_by_person
from recognition.evaluation.lfw import compute_fold_accuracies, read_pairs
from recognition.evaluation.metrics import Trial, format_metric
from recognition.evaluation.open_set import run_splits
from recognition.progress import ignore_progress

DATASET_DIRECTORY = Path(__file__).parents[2] / "shared" / "data"
MAX_MATCH_DISTANCE = 0.6  # the default tolerance of face_recognition


class DlibWorker:
    """A `dlib_worker.py` subprocess in the conda environment `environment`."""

    def __init__(self, environment: Path, single_threaded: bool = False) -> None:
        script_path = Path(__file__).with_name("dlib_worker.py")
        self._process = subprocess.Popen(
            [environment / "bin" / "python", "-W", "ignore", script_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # With several workers at once, BLAS threads would oversubscribe the cores.
            env=os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
            if single_threaded
            else None,
        )

    def run(self, path: Path, upsample_count: int = 1) -> dict:
        """Process one image. Upsampling finds smaller faces at three times the cost."""
        print(json.dumps([str(path), upsample_count]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self) -> None:
        """End the worker, and wait for it."""
        self._process.communicate()

    def encode_main_faces(self, paths) -> dict[Path, np.ndarray | None]:
        """Encode the largest and most central face of each image, as `evaluate` selects it."""
        encodings = {}
        for path in tqdm(list(dict.fromkeys(paths)), disable=None, leave=False):
            response = self.run(path)
            size = np.array(response["shape"][:2])
            boxes = np.reshape(response["boxes"], (-1, 4))  # top, right, bottom, left
            offsets = np.linalg.norm((boxes[:, [0, 3]] + boxes[:, [2, 1]] - size) / 2, axis=1)
            prominence = (boxes[:, 2] - boxes[:, 0]) * (1 - 1.4 * offsets / size.max())
            encodings[path] = (
                np.array(response["encodings"][prominence.argmax()]) if len(boxes) else None
            )
        return encodings


def identify_nearest(_pack, people, probes, encodings) -> list[Trial]:
    """Identify each probe by its nearest enrolled encoding within `MAX_MATCH_DISTANCE`."""
    gallery = [
        (name, encodings[path])
        for name, paths in people.items()
        for path in paths
        if encodings[path] is not None
    ]

    def identify_probe(path: Path, true_name: str | None) -> Trial:
        if encodings[path] is None or not gallery:
            return Trial(path, true_name)
        distances = np.linalg.norm([vector - encodings[path] for _, vector in gallery], axis=1)
        top_name, _ = gallery[distances.argmin()]
        distance = distances.min()
        predicted_name = top_name if distance <= MAX_MATCH_DISTANCE else None
        return Trial(path, true_name, predicted_name, top_name, -distance)

    return [identify_probe(path, true_name) for path, true_name in probes]


def evaluate_webcam(dlib: DlibWorker, dataset_directory: Path) -> dict:
    splits = webcam.list_webcam_splits(dataset_directory / "webcam")
    faces = dlib.encode_main_faces(path for split in splits for path in split.paths)
    return webcam.compute_webcam_metrics(
        run_splits(splits, faces, identify_nearest, lambda _: None, ignore_progress)
    )


def evaluate_pointing(dlib: DlibWorker, dataset_directory: Path) -> dict:
    splits = pointing.list_pointing_splits(dataset_directory / "pointing04")
    faces = dlib.encode_main_faces(path for split in splits for path in split.paths)
    return pointing.compute_pointing_metrics(
        run_splits(splits, faces, identify_nearest, lambda _: None, ignore_progress)
    )


def evaluate_photos(dlib: DlibWorker, dataset_directory: Path) -> dict:
    people = list_images_by_person(dataset_directory / "mmltur")
    names = list(people)
    faces = dlib.encode_main_faces(path for paths in people.values() for path in paths)
    split = photos.split_images(people, names[: len(names) // 2], names[len(names) // 2 :])
    return photos.compute_photos_metrics(identify_nearest(None, *split, faces))


def evaluate_lfw(dlib: DlibWorker, dataset_directory: Path) -> dict:
    pairs = read_pairs(
        dataset_directory / "lfw" / "pairs.txt", find_image_directory(dataset_directory / "lfw")
    )
    faces = dlib.encode_main_faces(path for pair in pairs for path in pair[:2])
    encoding_pairs = ((faces[pair.first], faces[pair.second]) for pair in pairs)
    scores = np.array(
        [np.nan if a is None or b is None else -np.linalg.norm(a - b) for a, b in encoding_pairs]
    )
    is_genuine = np.array([pair.is_genuine for pair in pairs])
    folds = np.array([pair.fold for pair in pairs])
    accuracy = float(np.mean(compute_fold_accuracies(scores, is_genuine, folds)))
    return {"accuracy": accuracy, "pairs_without_face": int(np.isnan(scores).sum())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dlib", type=Path, required=True, metavar="ENV")
    parser.add_argument("--data", type=Path, default=DATASET_DIRECTORY)
    arguments = parser.parse_args()
    peer = DlibWorker(arguments.dlib)
    for protocol in (evaluate_webcam, evaluate_pointing, evaluate_photos, evaluate_lfw):
        protocol_name = protocol.__name__.removeprefix("evaluate_")
        for name, value in protocol(peer, arguments.data).items():
            if name != "calibration_error":  # dlib outputs no probabilities
                print(f"{protocol_name:10}{name:26}{format_metric(name, value)}", flush=True)
