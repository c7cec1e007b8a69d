"""Deletion of people, including their samples under other names and the cache."""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from recognition.arrays import Floats
from recognition.engines.similarity import Nodes
from recognition.gallery.engine_manager import load_active_model_pack
from recognition.gallery.gallery import load_embeddings
from recognition.gallery.matching import compute_match_log_odds
from recognition.gallery.speakers import load_active_voice_model
from recognition.gallery.store import Store, StoredSample
from recognition.media.cache import clear_cache, get_default_cache_directory
from recognition.people import SampleKind
from recognition.progress import ignore_progress
from recognition.voice.utterance import SpeechIssue, Utterance

# Maps N probes and one person's references to the probes' (N,) log likelihood ratios.
type _Scorer = Callable[[list[StoredSample], list[StoredSample]], Floats]
# A deletion is permanent, and most samples under other names are other people's. At this log
# likelihood ratio, 0.5 % of strangers' photos match with PCANet.
_MIN_MATCH_LLR = 1.0
_UNREACHABLE_DATA = (
    "exports, recordings, snapshots, backups and models trained on their photos or voice"
)


@dataclass(frozen=True, slots=True)
class DeletionReport:
    """What a deletion removed besides the person's own rows. `str` gives the text for the user."""

    deleted_rejection_count: int = 0  # rejected faces under other names that showed them
    retained_rejection_count: int = 0  # rejected faces that do not match them
    deleted_sample_count: int = 0  # faces and utterances under other names that matched them better
    look_alikes: tuple[str, ...] = ()  # names whose enrollment samples match theirs
    cache_error: str | None = None

    def __str__(self) -> str:
        sentences = []
        if self.deleted_rejection_count or self.retained_rejection_count:
            sentences.append(
                f"Faces rejected under other names: {self.deleted_rejection_count} erased as "
                f"theirs, {self.retained_rejection_count} kept (People shows them)."
            )
        if self.deleted_sample_count:
            sentences.append(
                f"Samples of theirs under other names: {self.deleted_sample_count} erased."
            )
        if self.look_alikes:
            sentences.append(
                f"Samples like theirs were kept under {', '.join(self.look_alikes)}: "
                "if that is the same person, delete that name too."
            )
        if self.cache_error:
            sentences.append(self.cache_error)
        return " ".join([*sentences, f"Deleting cannot reach {_UNREACHABLE_DATA}."])


def delete_person(store: Store, name: str) -> DeletionReport:
    """Permanently delete `name`, and their samples under other names or in the undo history.

    Raises `InputError` if there is no such person.
    """
    person_id = store.get_person(name, include_undone=True).id
    faces = store.list_stored_faces()
    voices = store.list_stored_voices()
    names_by_id = {person.id: person.name for person in store.list_people()}
    mislabeled_faces, face_look_alike_ids = _find_mislabeled_samples(
        person_id, faces, partial(_score_faces, store)
    )
    mislabeled_voices, voice_look_alike_ids = _find_mislabeled_samples(
        person_id, voices, partial(_score_voices, store)
    )
    store.delete_person(
        person_id,
        sample_ids=[sample.id for sample in mislabeled_faces],
        voice_ids=[sample.id for sample in mislabeled_voices],
    )

    deleted_kinds = [
        sample.kind for sample in (*mislabeled_faces, *mislabeled_voices) if not sample.is_removed
    ]
    deleted_rejection_count = deleted_kinds.count(SampleKind.REJECTED)
    rejection_count = sum(
        sample.person_id != person_id
        and sample.kind == SampleKind.REJECTED
        and not sample.is_removed
        for sample in faces
    )
    look_alike_ids = face_look_alike_ids | voice_look_alike_ids
    return DeletionReport(
        deleted_rejection_count=deleted_rejection_count,
        retained_rejection_count=rejection_count - deleted_rejection_count,
        deleted_sample_count=len(deleted_kinds) - deleted_rejection_count,
        look_alikes=tuple(names_by_id[key] for key in names_by_id if key in look_alike_ids),
        cache_error=_try_clear_cache(store),
    )


def delete_all_people(store: Store) -> DeletionReport:
    """Permanently delete all people, and clear the cache. The settings are kept."""
    store.delete_all_people()
    return DeletionReport(cache_error=_try_clear_cache(store))


def _find_mislabeled_samples(
    person_id: str, samples: list[StoredSample], scorer: _Scorer
) -> tuple[list[StoredSample], set[str]]:
    """Return the `samples` of other owners that show `person_id`, and the look-alikes' ids.

    Such a sample matches them better than a stranger, and better than anyone else whom it may show.
    """
    person_samples = [sample for sample in samples if sample.person_id == person_id]
    references = _select_references(person_samples, allow_removed=True)
    probes = [sample for sample in samples if sample.person_id != person_id]
    if not (references and probes):
        return [], set()
    llrs = dict(zip(probes, scorer(probes, references), strict=True))
    samples_by_owner = defaultdict(list)
    for sample in probes:
        samples_by_owner[sample.person_id].append(sample)

    references_by_owner = {}
    look_alike_ids = set()
    for owner_id, owner_samples in samples_by_owner.items():
        positives = _select_references(owner_samples, allow_removed=False)
        enrolled = [sample for sample in positives if sample.kind == SampleKind.ENROLLED]
        first_enrollment = [sample for sample in enrolled if sample.created == enrolled[0].created]
        if first_enrollment and np.median([llrs[sample] for sample in first_enrollment]) > 0:
            look_alike_ids.add(owner_id)  # a twin, or the same person under a second name
            references_by_owner[owner_id] = positives
        else:  # a sample that may be mislabeled cannot represent its owner
            references_by_owner[owner_id] = [
                sample for sample in positives if sample in first_enrollment or llrs[sample] <= 0
            ]

    def is_mislabeled(sample: StoredSample) -> bool:
        if sample.is_removed:  # the user has withdrawn its label, and only undo would lose it
            return True
        owner_id = sample.person_id
        rival_ids = (
            look_alike_ids - {owner_id} if sample.kind == SampleKind.REJECTED else {owner_id}
        )
        return all(
            sample not in references and llrs[sample] > scorer([sample], references)[0]
            for rival_id in rival_ids
            if (references := references_by_owner[rival_id])
        )

    matches = (sample for sample in probes if llrs[sample] > _MIN_MATCH_LLR)
    return list(filter(is_mislabeled, matches)), look_alike_ids


def _select_references(samples: list[StoredSample], allow_removed: bool) -> list[StoredSample]:
    """Return the visible, non-rejected `samples`; with none, the removed if `allow_removed`."""
    positives = [sample for sample in samples if sample.kind != SampleKind.REJECTED]
    visible = [sample for sample in positives if not sample.is_removed]
    return visible or (positives if allow_removed else [])


def _score_faces(
    store: Store, probes: list[StoredSample], references: list[StoredSample]
) -> Floats:
    model_pack = load_active_model_pack(store)

    def load_nodes(samples: list[StoredSample]) -> Nodes:
        sample_ids = [sample.id for sample in samples]
        embeddings, _ = load_embeddings(store, model_pack, sample_ids, ignore_progress)
        return model_pack.space.create_nodes(
            np.array([embeddings[sample.id] for sample in samples])
        )

    return compute_match_log_odds(load_nodes(probes), load_nodes(references), model_pack.space)


def _score_voices(
    store: Store, probes: list[StoredSample], references: list[StoredSample]
) -> Floats:
    def read_utterance(sample: StoredSample) -> Utterance:
        with contextlib.suppress(ValueError):  # a corrupt sample must not abort a deletion
            return Utterance.from_bytes(store.read_voice(sample.id))
        return Utterance(np.zeros((0, 0)), 0.0, SpeechIssue.NO_SPEECH)

    model = load_active_voice_model(store.data_directory)
    template = model.create_template([read_utterance(sample) for sample in references])
    llrs = [model.compute_llrs(read_utterance(sample), [template]) for sample in probes]
    return np.concatenate(llrs)


def _try_clear_cache(store: Store) -> str | None:
    """Clear the whole cache, which is keyed by file, not by person. Return any error message."""
    if store.data_directory is None:  # an in-memory gallery does not modify the disk
        return None
    directory = get_default_cache_directory()
    try:
        clear_cache(directory)
    except OSError as error:
        return (
            f"The cache in {directory} could not be emptied ({error.strerror}): delete it manually."
        )
    return None
