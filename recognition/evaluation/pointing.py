"""The protocol on Pointing'04's head poses, as single images and as a stream."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from recognition.config import DEFAULT_CONFIG, PipelineConfig
from recognition.errors import InputError
from recognition.evaluation.datasets import DatasetReader, FramePlayer
from recognition.evaluation.metrics import (
    EvaluationResult,
    Metrics,
    Trial,
    compute_accept_rate,
    compute_dir_at_far,
)
from recognition.evaluation.open_set import (
    GRAPH_ABLATIONS,
    SessionSplit,
    SessionTrials,
    create_enrolled_recognizer,
)
from recognition.evaluation.webcam import evaluate_splits
from recognition.media.files import IMAGE_SUFFIXES, list_media_files
from recognition.progress import track_progress

_PUBLISHED_STEM_PATTERN = re.compile(
    r"personne?(?P<person>\d\d)(?P<series>[12])\d+(?P<tilt>[-+]\d+)(?P<pan>[-+]\d+)", re.I
)
_NESTED_PATH_PATTERN = re.compile(
    r"(?P<person>[^/]+)/series(?P<series>[12])/[^/]*tilt(?P<tilt>[-+]?\d+)_pan(?P<pan>[-+]?\d+)$"
)
_MAX_PAN_DEGREES = 45
_MAX_FRONTAL_DEGREES = 15
_HALF_SWEEP_DEGREES = (15, 30, 45, 60, 45, 30, 15, 0)
_SWEEP_DEGREES = (0, *_HALF_SWEEP_DEGREES, *(-pan for pan in _HALF_SWEEP_DEGREES))


@dataclass(frozen=True, slots=True)
class _PoseImage:
    """One image of Pointing'04, with the labels parsed from its path."""

    path: Path
    person: str
    series: int
    tilt: int  # degrees
    pan: int  # degrees


def evaluate_pointing(
    directory: Path, reader: DatasetReader, compare_graphs: bool, leave_one_out: bool
) -> EvaluationResult:
    """Evaluate the single images in `directory`, and then a turning head as a stream.

    See `evaluate_splits` for the options. Raises `InputError` unless two people have both series.
    """
    result = evaluate_splits(
        "pointing",
        list_pointing_splits(directory),
        compute_pointing_metrics,
        reader,
        compare_graphs=compare_graphs,
        leave_one_out=leave_one_out,
    )
    images = _require_pose_images(directory)
    player = FramePlayer(reader)
    sweeps = {}
    if compare_graphs:
        for name, config in GRAPH_ABLATIONS.items():
            sweeps[name] = _play_sweeps(images, player, reader, config, online_graph=False)
    sweeps["with the online graph (default)"] = _play_sweeps(
        images, player, reader, DEFAULT_CONFIG, online_graph=True
    )
    stream_table = {name: compute_pointing_metrics(trials) for name, trials in sweeps.items()}
    stream_trials = {name: trials.all for name, trials in sweeps.items()}
    return replace(
        result,
        tables={**result.tables, "stream": stream_table},
        trials={**result.trials, "stream": stream_trials},
    )


def is_pointing_dataset(directory: Path) -> bool:
    """Whether any image in `directory` is named as in Pointing'04."""
    return bool(_list_pose_images(directory))


def list_pointing_splits(directory: Path) -> list[SessionSplit]:
    """Return a split per person: enrolled from series 1 at tilt 0, probed with all of series 2."""
    images = [
        image for image in _require_pose_images(directory) if abs(image.pan) <= _MAX_PAN_DEGREES
    ]
    references = [image for image in images if image.series == 1 and image.tilt == 0]
    probes = [
        image for image in images if image.series == 2 and abs(image.tilt) <= _MAX_FRONTAL_DEGREES
    ]
    return [
        SessionSplit(
            person,
            enrollment=[image.path for image in references if image.person == person],
            same_day=[],
            other_days=[image.path for image in probes if image.person == person],
            impostors={image.path: image.person for image in probes if image.person != person},
        )
        for person in dict.fromkeys(image.person for image in images)
    ]


def _list_pose_images(directory: Path) -> list[_PoseImage]:
    """Parse `personne01146+0-30.jpg`, as published, or `PERSON/series1/…tilt0_pan-30.jpg`."""
    images = []
    for path in list_media_files(directory, IMAGE_SUFFIXES):
        if path.parent.name.casefold() == "front":  # duplicates of the frontal images
            continue
        name = path.with_suffix("").as_posix()
        match = _PUBLISHED_STEM_PATTERN.fullmatch(path.stem) or _NESTED_PATH_PATTERN.search(name)
        if match:
            labels = {key: int(match[key]) for key in ("series", "tilt", "pan")}
            images.append(_PoseImage(path, match["person"], **labels))
    return images


def _require_pose_images(directory: Path) -> list[_PoseImage]:
    images = _list_pose_images(directory)
    for series in (1, 2):
        if len({image.person for image in images if image.series == series}) < 2:
            raise InputError(
                f"{directory} needs both series of two people, named as in Pointing'04."
            )
    return images


def _play_sweeps(
    images: Sequence[_PoseImage],
    player: FramePlayer,
    reader: DatasetReader,
    config: PipelineConfig,
    online_graph: bool,
) -> SessionTrials:
    """Enroll near-frontal images, then play the person's pan sweep and every impostor's."""
    sweep_paths = {
        (image.person, image.pan): image.path
        for image in images
        if image.series == 2 and image.tilt == 0
    }
    references = [
        image
        for image in images
        if image.series == 1 and max(abs(image.pan), abs(image.tilt)) <= _MAX_FRONTAL_DEGREES
    ]
    faces = reader.read_faces(image.path for image in references)
    people = sorted({image.person for image in images})
    trials = SessionTrials()
    for person in track_progress(people, "Playing turns", reader.progress):
        gallery = {person: [image.path for image in references if image.person == person]}
        with create_enrolled_recognizer(
            reader.model_pack, gallery, faces, reader.settings, config
        ) as recognizer:
            recognizer.configure(online_graph=online_graph)
            for subject in sorted(people, key=lambda name: name != person):
                poses = ((subject, pan) for pan in _SWEEP_DEGREES)
                paths = [sweep_paths[pose] for pose in poses if pose in sweep_paths]
                true_name = person if subject == person else None
                destination = trials.other_days if true_name else trials.impostors
                for path, results in zip(paths, player.play(recognizer, paths), strict=True):
                    trial = Trial.from_face_result(path, true_name, results[0] if results else None)
                    destination.append(trial.with_metadata(enrolled=person))
    return trials


def compute_pointing_metrics(trials: SessionTrials) -> Metrics:
    """Return the metrics of the pointing protocol for `trials`."""
    return {
        "known_named": compute_accept_rate(trials.other_days),
        "strangers_named": compute_accept_rate(trials.impostors),
        "dir_at_far_1": compute_dir_at_far(trials.other_days, trials.impostors, far=0.01),
    }
