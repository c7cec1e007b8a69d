"""The protocols on still images: open-set identification, and false accepts by demographic."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from recognition.errors import InputError
from recognition.evaluation.datasets import (
    DatasetReader,
    find_image_directory,
    list_images_by_person,
    read_table,
)
from recognition.evaluation.metrics import (
    EvaluationResult,
    Metrics,
    Trial,
    compute_accept_rate,
    compute_calibration_error,
    compute_dir_at_far,
    compute_rate,
    split_trials,
)
from recognition.evaluation.open_set import (
    FacesByPath,
    Method,
    PathsByPerson,
    create_ablation_methods,
    create_nearest_template_method,
    create_recognizer_method,
)
from recognition.fitting.datasets import ETHNICITIES, LabeledImage, list_labeled_images
from recognition.progress import track_progress

_ENROLLMENT_IMAGE_COUNT = 7
_GALLERY_SIZES = (1, 10, 50, 100)


def evaluate_photos(
    directory: Path, reader: DatasetReader, compare_graphs: bool, compare_sizes: bool
) -> EvaluationResult:
    """Enroll half of the people in `directory`, and use the others as impostors.

    `compare_graphs` adds the graph ablations, and `compare_sizes` a table of gallery sizes.
    Raises `InputError` if there are fewer than two people.
    """
    people = list_images_by_person(directory)
    if len(people) < 2:
        raise InputError(f"{directory} needs photos of at least two people.")
    faces = reader.read_faces(path for paths in people.values() for path in paths)
    names = list(people)
    enrolled_count = len(names) // 2
    gallery, probes = split_images(people, names[:enrolled_count], names[enrolled_count:])

    def run_method(method: Method) -> list[Trial]:
        return method(reader.model_pack, gallery, probes, faces)

    default_trials = run_method(create_recognizer_method(reader.settings))
    batch_trials = run_method(create_recognizer_method(reader.settings, batch=True))
    trials = {"overall": {"default": default_trials}, "album": {"judged together": batch_trials}}
    tables = {"album": {"judged together": compute_photos_metrics(batch_trials)}}
    if compare_graphs:
        for title, batch in (("graphs", False), ("graphs_together", True)):
            methods = list(create_ablation_methods(reader.settings, batch).items())
            trials[title] = {
                name: run_method(method)
                for name, method in track_progress(methods, "Comparing graphs", reader.progress)
            }
            tables[title] = {
                name: _compute_ranking_metrics(method_trials)
                for name, method_trials in trials[title].items()
            }
    if compare_sizes:
        trials["gallery_sizes"] = _run_gallery_sizes(people, faces, reader)
        tables["gallery_sizes"] = {
            name: compute_photos_metrics(size_trials)
            for name, size_trials in trials["gallery_sizes"].items()
        }
    metrics = {
        **compute_photos_metrics(default_trials),
        **_compute_attribute_metrics(directory, people, faces),
        "faces_not_found": [*faces.values()].count(None),
    }
    return EvaluationResult("photos", metrics, tables, trials)


def _run_gallery_sizes(
    people: PathsByPerson, faces: FacesByPath, reader: DatasetReader
) -> dict[str, list[Trial]]:
    """Return the trials for each gallery size, enrolled from seven images each and from one."""
    names = list(people)
    method = create_recognizer_method(reader.settings)
    cases = [
        (size, image_count)
        for image_count in (_ENROLLMENT_IMAGE_COUNT, 1)
        for size in _GALLERY_SIZES
        if size <= len(names)
    ]
    trials: dict[str, list[Trial]] = defaultdict(list)
    for size, image_count in track_progress(cases, "Identifying", reader.progress):
        title = f"{size} enrolled" + (" from one photo" if image_count == 1 else "")
        for number, start in enumerate(range(0, len(names), size), 1):
            # As many impostors as enrolled people, if available, to match the network's prior.
            group = (names * 2)[start : start + min(2 * size, len(names))]
            gallery, probes = split_images(people, group[:size], group[size:], image_count)
            trials[title] += [
                trial.with_metadata(enrolled=group[0] if size == 1 else None, gallery=number)
                for trial in method(reader.model_pack, gallery, probes, faces)
            ]
    return dict(trials)


def split_images(
    people: PathsByPerson,
    enrolled_names: Sequence[str],
    impostor_names: Sequence[str],
    image_count: int = _ENROLLMENT_IMAGE_COUNT,
) -> tuple[dict[str, Sequence[Path]], list[tuple[Path, str | None]]]:
    """Return the enrollment paths by person, and the probes.

    Each person enrolls `image_count` images, or half of them if that would leave no probe.
    """
    gallery = {}
    probes: list[tuple[Path, str | None]] = []
    for name in enrolled_names:
        paths = people[name]
        split_index = image_count if len(paths) > image_count else (len(paths) + 1) // 2
        gallery[name] = paths[:split_index]
        probes += [(path, name) for path in paths[split_index:]]
    probes += [(path, None) for name in impostor_names for path in people[name]]
    return gallery, probes


def _compute_ranking_metrics(trials: Sequence[Trial]) -> Metrics:
    """Return the metrics that depend on scores only, not on decisions."""
    genuine, impostors = split_trials(trials)
    return {
        "dir_at_far_1": compute_dir_at_far(genuine, impostors, far=0.01),
        "rank_1": compute_rate([trial.is_top_correct for trial in genuine]),
    }


def compute_photos_metrics(trials: Sequence[Trial]) -> Metrics:
    """Return the metrics of the photos protocol for `trials`."""
    genuine, impostors = split_trials(trials)
    is_misidentified = [trial.predicted_name not in (None, trial.true_name) for trial in genuine]
    return {
        "strangers_named": compute_accept_rate(impostors),
        "known_named": compute_accept_rate(genuine),
        "known_misnamed": compute_rate(is_misidentified),
        **_compute_ranking_metrics(trials),
        "calibration_error": compute_calibration_error(trials),
    }


def _compute_attribute_metrics(
    directory: Path, people: PathsByPerson, faces: FacesByPath
) -> Metrics:
    """Compare estimated gender and age with the long-term dataset's user table, if it exists."""
    root = find_image_directory(directory).parent
    info_paths = [*root.glob("info.csv"), *root.glob("*/info.csv")]
    if not info_paths:
        return {}
    # The short streams number their users differently; the longest one lists every image.
    user_table = max(info_paths, key=lambda path: path.stat().st_size).with_name("db.csv")
    is_gender_correct = []
    age_errors = []
    for user in read_table(user_table, ["id", "gender", "age"]):
        is_female = user["gender"].lower() == "female"
        for path in people.get(user["id"], ()):
            attributes = face.attributes if (face := faces[path]) else None
            if attributes is None or attributes.female is None or attributes.age is None:
                is_gender_correct.append(False)
                continue
            is_gender_correct.append((attributes.female > 0.5) == is_female)
            if user["age"].isdecimal():
                age_errors.append(attributes.age - int(user["age"]))
    rms_error = float(np.sqrt(np.mean(np.square(age_errors)))) if age_errors else None
    return {
        "gender_right": compute_rate(is_gender_correct),
        "age_error_sd_years": float(np.std(age_errors)) if age_errors else None,
        "age_error_rms_years": rms_error,
    }


_GROUP_GALLERY_SIZE = 20
_GROUP_PROBE_COUNT = 250
_GROUP_DRAW_COUNT = 8
_AGE_RANGES_YEARS = ((0, 12), (13, 29), (30, 49), (50, 69), (70, 120))


def evaluate_groups(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """Enroll 20 people of each demographic group from one image, and probe with others of it.

    The last two columns use one threshold, with a FAR of 1 % over all groups, to isolate the gaps
    between groups: for the recognizer's score, and for a cosine without negatives.
    Raises `InputError` if `directory` has too few held-out images named as in UTKFace.
    """
    images = [
        image
        for image in list_labeled_images(directory)
        if image.age is not None and image.is_held_out
    ]
    groups = {
        name: group for name, group in _iter_groups(images) if len(group) >= 2 * _GROUP_GALLERY_SIZE
    }
    if not groups:
        raise InputError(f"{directory} needs several hundred photos named as in UTKFace.")
    faces = reader.read_faces(image.path for image in images)
    default_method = create_recognizer_method(reader.settings)
    cosine_method = create_nearest_template_method(normalized=False)
    default_trials = {}
    cosine_trials = {}
    for name, group in track_progress(list(groups.items()), "Evaluating groups", reader.progress):
        default_trials[name] = _run_group(group, default_method, reader, faces)
        cosine_trials[name] = _run_group(group, cosine_method, reader, faces)
    default_fars = _compute_far_by_group(default_trials)
    cosine_fars = _compute_far_by_group(cosine_trials)
    table = {
        name: {
            "photos": len(group),
            "strangers_named": compute_accept_rate(default_trials[name]),
            "at_1_overall": default_fars[name],
            "cosine_at_1_overall": cosine_fars[name],
        }
        for name, group in groups.items()
    }
    return EvaluationResult(
        "groups",
        metrics={"photos": len(images)},
        tables={"groups": table},
        trials={"groups": default_trials, "groups_by_cosine": cosine_trials},
        primary_methods=[name for name in ("female", "male") if name in groups],
    )


def _iter_groups(images: Sequence[LabeledImage]) -> Iterator[tuple[str, list[LabeledImage]]]:
    for name, is_female in (("female", True), ("male", False)):
        yield name, [image for image in images if image.female == is_female]
    for low, high in _AGE_RANGES_YEARS:
        yield f"age {low}-{high}", [image for image in images if low <= (image.age or 0) <= high]
    for ethnicity in ETHNICITIES:
        yield ethnicity, [image for image in images if image.ethnicity == ethnicity]


def _run_group(
    group: Sequence[LabeledImage], method: Method, reader: DatasetReader, faces: FacesByPath
) -> list[Trial]:
    rng = np.random.default_rng(0)
    trials = []
    for number in range(1, _GROUP_DRAW_COUNT + 1):
        indices = rng.permutation(len(group))[: _GROUP_GALLERY_SIZE + _GROUP_PROBE_COUNT]
        images = [group[index] for index in indices.tolist()]
        gallery = {image.person: [image.path] for image in images[:_GROUP_GALLERY_SIZE]}
        probes = [(image.path, None) for image in images[_GROUP_GALLERY_SIZE:]]
        trials += [
            trial.with_metadata(gallery=number)
            for trial in method(reader.model_pack, gallery, probes, faces)
        ]
    return trials


def _compute_far_by_group(trials_by_group: dict[str, list[Trial]]) -> dict[str, float | None]:
    """Return each group's FAR at the threshold that gives a FAR of 1 % over all groups."""
    scores = [trial.score for trials in trials_by_group.values() for trial in trials]
    threshold = float(np.quantile(scores, 0.99, method="lower"))
    return {
        name: compute_rate([trial.score > threshold for trial in trials])
        for name, trials in trials_by_group.items()
    }
