"""The sketch protocol: the cumulative match curve of sketches against their photos."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from recognition.arrays import Floats
from recognition.errors import InputError
from recognition.evaluation.datasets import DatasetReader, sample_evenly
from recognition.evaluation.metrics import CurveAxes, EvaluationResult, Trial, compute_rate
from recognition.media.files import IMAGE_SUFFIXES, list_media_files
from recognition.media.images import read_image
from recognition.parallel import map_threads
from recognition.progress import track_progress
from recognition.sketch.alignment import NoFaceError, align_face
from recognition.sketch.augmentation import apply_random_similarity
from recognition.sketch.model import Modality, SketchModel, load_active_sketch_model
from recognition.sketch.pairs import list_pairs

MAX_DISTRACTOR_COUNT = 2000
_REPORTED_RANKS = (1, 2, 3, 5, 10, 20, 50)


def evaluate_sketch(
    directory: Path,
    reader: DatasetReader,
    data_directory: Path | None,
    distractor_directory: Path | None = None,
    reframe: bool = False,
) -> EvaluationResult:
    """Evaluate the sketch model of `data_directory` on the testing pairs in `directory`.

    `distractor_directory` adds photos to the gallery. `reframe` randomly shifts, scales and
    rotates every image. A pair without a detected face is a miss at every rank.
    """
    model = load_active_sketch_model(data_directory)
    pairs, unpaired = list_pairs(directory, "testing")
    photo_paths = [pair.photo for pair in pairs]
    sketch_paths = [pair.sketch for pair in pairs]
    if distractor_directory:
        distractor_paths = list_media_files(distractor_directory, IMAGE_SUFFIXES)
        photo_paths += sample_evenly(distractor_paths, MAX_DISTRACTOR_COUNT)
    photos = _compute_templates(model, photo_paths, Modality.PHOTO, reader, reframe)
    sketches = _compute_templates(model, sketch_paths, Modality.SKETCH, reader, reframe)
    gallery = np.array(list(photos.values()))
    gallery_indices = {path: index for index, path in enumerate(photos)}
    gallery_names = [str(path) for path in photos]
    trials = []
    ranks = np.full(len(pairs), math.inf)
    for pair_index, (photo, sketch) in enumerate(pairs):
        if photo not in photos or sketch not in sketches:
            trials.append(Trial(sketch, str(photo)))
            continue
        scores = gallery @ sketches[sketch]
        genuine_index = gallery_indices[photo]
        rank = compute_rank(scores, genuine_index)
        ranks[pair_index] = rank
        # As in the rank, a tie is resolved against the genuine photo.
        tied_indices = np.flatnonzero(scores == scores.max())
        top_index = max(tied_indices, key=lambda index: index != genuine_index)
        top_name = gallery_names[top_index]
        trial = Trial(sketch, str(photo), top_name, top_name, float(scores[top_index]))
        trials.append(trial.with_metadata(rank=rank))
    metrics = {
        **{f"rank_{rank}": compute_rate(ranks <= rank) for rank in _REPORTED_RANKS},
        "sketches": len(pairs),
        "photos": len(photos),
        "pairs_without_face": int(np.isinf(ranks).sum()),
        "files_unpaired": len(unpaired),
    }
    curve_ranks = range(1, _REPORTED_RANKS[-1] + 1)
    match_rates = [float(np.mean(ranks <= rank)) for rank in curve_ranks]
    curves = {CurveAxes("Share found", "rank"): {"sketches": (curve_ranks, match_rates)}}
    return EvaluationResult("sketch", metrics, {}, {"overall": {"sketches": trials}}, curves)


def compute_rank(scores: Floats, genuine_index: int) -> int:
    """Return the 1-based rank of `scores[genuine_index]`. Ties count against it."""
    return int(np.sum(scores >= scores[genuine_index]))


def _compute_templates(
    model: SketchModel,
    paths: Sequence[Path],
    modality: Modality,
    reader: DatasetReader,
    reframe: bool,
) -> dict[Path, Floats]:
    """Return the templates by path, omitting the files that are unreadable or have no face."""

    def compute_template(path: Path) -> Floats | None:
        try:
            image = read_image(path)
            if reframe:
                seed = (zlib.crc32(path.name.encode(errors="replace")), modality.value)
                image = apply_random_similarity(image, np.random.default_rng(seed))
            return model.compute_template(align_face(reader.locator.detector, image), modality)
        except NoFaceError:
            pass
        except InputError as error:
            reader.read_errors.append(str(error))
        return None

    templates = map_threads(compute_template, track_progress(paths, "Indexing", reader.progress))
    return {
        path: template
        for path, template in zip(paths, templates, strict=True)
        if template is not None
    }
