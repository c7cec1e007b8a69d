"""The occlusion protocol: the owner and every impostor wear the same drawn occluder."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from recognition.evaluation.datasets import DatasetReader, list_sessions_by_person, sample_evenly
from recognition.evaluation.metrics import EvaluationResult, compute_accept_rate
from recognition.evaluation.occluders import Occluder, draw_occluder
from recognition.evaluation.open_set import SessionSplit, create_recognizer_method, run_splits

_ENROLLMENT_FRAME_COUNT = 3
# People wear these all day, so the owner must be named in them. The others may be refused.
_EVERYDAY_OCCLUDERS = (Occluder.HEADSCARF, Occluder.BEARD, Occluder.THICK_FRAMES)


def evaluate_occlusion(directory: Path, reader: DatasetReader) -> EvaluationResult:
    """Enroll each PERSON/DAY of `directory` alone, and probe it under each occluder.

    Raises `InputError` if `directory` holds fewer than two people.
    """
    splits = _list_splits(list_sessions_by_person(directory))
    paths = [path for split in splits for path in split.paths]
    method = create_recognizer_method(reader.settings)
    table = {}
    trials = {}
    for occluder in Occluder:
        faces = reader.read_faces(paths, transform=partial(draw_occluder, occluder=occluder))
        results = run_splits(splits, faces, method, lambda _: reader.model_pack, reader.progress)
        trials[occluder.value] = results.all
        table[occluder.value] = {
            "strangers_named": compute_accept_rate(results.impostors),
            "owner_named": compute_accept_rate(results.same_day),
            "stranger_probes": len(results.impostors),
        }
    metrics = {
        "worst_strangers_named": max(row["strangers_named"] or 0.0 for row in table.values()),
        "worst_owner_named": min(table[kind]["owner_named"] or 0.0 for kind in _EVERYDAY_OCCLUDERS),
    }
    return EvaluationResult(
        "occlusion",
        metrics,
        {"occluders": table},
        {"occluders": trials},
        primary_methods=list(table),
    )


def _list_splits(people: Mapping[str, Mapping[str, Sequence[Path]]]) -> list[SessionSplit]:
    """The first half of each day is for enrollment, and the second half gives the probes."""
    probe_people = {
        path: person
        for person, days in people.items()
        for frames in days.values()
        for path in frames[len(frames) // 2 :]
    }
    splits = []
    for person, days in people.items():
        impostors = {path: other for path, other in probe_people.items() if other != person}
        for day, frames in days.items():
            half = max(len(frames) // 2, 1)
            split = SessionSplit(
                person,
                enrollment=sample_evenly(frames[:half], _ENROLLMENT_FRAME_COUNT),
                same_day=frames[half:],
                other_days=[],
                impostors=impostors,
                session=day or None,
            )
            splits.append(split)
    return splits
