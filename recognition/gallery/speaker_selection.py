"""Selection of the speech to enroll: utterances are clustered, and one speaker is chosen."""

from collections.abc import Mapping, Sequence
from itertools import chain, compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from recognition.arrays import Floats
from recognition.errors import EnrollmentError, InputError
from recognition.faces.detection import DOMINANCE_RATIO
from recognition.gallery.clustering import merge_clusters
from recognition.gallery.gallery import Gallery
from recognition.gallery.skipped import SkipCause, SkippedSource
from recognition.gallery.speakers import AudioSource, SpeakerGallery
from recognition.media.files import get_stem_path
from recognition.people import Person
from recognition.progress import Progress, track_progress
from recognition.voice.utterance import Utterance

if TYPE_CHECKING:
    from recognition.voice.scoring import SpeakerTemplate

MAX_VOICE_SAMPLES = 16  # per person
_MAX_CLUSTERED_UTTERANCES = 4 * MAX_VOICE_SAMPLES  # the longest are clustered
_MAX_LISTED_ITEMS = 6  # in an error message: speakers, and files per speaker
_PAIRED_IMAGE_REASON = (
    "the picture of the same name shows someone else; if it is their voice, enroll it alone"
)
_OTHER_SPEAKER_REASON = "it sounds like {}; if the two are one person, merge them"


def extract_utterances(
    sources: Sequence[AudioSource],
    skipped_images: Sequence[SkippedSource],
    speakers: SpeakerGallery,
    progress: Progress,
) -> tuple[dict[Utterance, str], list[SkippedSource]]:
    """Return the usable utterances of `sources` with their labels, and the skipped sources.

    An audio file is skipped if it has the stem of one of `skipped_images` that shows another
    person, because the two files are one encounter.
    """
    other_person_stems = {
        get_stem_path(Path(image.source))
        for image in skipped_images
        if image.cause is SkipCause.OTHER_PERSON
    }
    labels: dict[Utterance, str] = {}
    skipped = []
    for number, source in enumerate(track_progress(sources, "Listening", progress), 1):
        label = str(source) if isinstance(source, Path) else f"recording {number}"
        try:
            utterance = speakers.extract_utterance(source)
        except InputError as error:
            skipped.append(SkippedSource.from_error(label, error))
            continue
        if issue := utterance.quality_issue:
            skipped.append(SkippedSource(label, f"{issue}; speak for ten seconds"))
        elif isinstance(source, Path) and get_stem_path(source) in other_person_stems:
            skipped.append(SkippedSource(label, _PAIRED_IMAGE_REASON, SkipCause.OTHER_PERSON))
        else:
            labels[utterance] = label
    return labels, skipped


def select_speaker(
    labels: Mapping[Utterance, str],
    person: Person | None,
    gallery: Gallery,
) -> tuple[list[Utterance], list[SkippedSource]]:
    """Return the subject's longest utterances, and the other speakers' sources as skipped.

    `labels` maps each utterance to its source. The subject is the speaker who matches the stored
    voice of `person`, or else has the most sources. Raises `EnrollmentError` if none is dominant.
    """
    speakers = gallery.speakers
    ranked = sorted(labels, key=lambda utterance: -utterance.seconds)
    shortlist = ranked[:_MAX_CLUSTERED_UTTERANCES]
    candidates = [utterance for utterance in labels if utterance in shortlist]
    clusters = []
    skipped = []
    for cluster in _cluster_speakers(candidates, speakers):
        if person and (other_name := _find_other_speaker(cluster, person, gallery)):
            reason = _OTHER_SPEAKER_REASON.format(other_name)
            skipped += [
                SkippedSource(labels[utterance], reason, SkipCause.OTHER_PERSON)
                for utterance in cluster
            ]
        else:
            clusters.append(cluster)
    if not clusters:
        return [], skipped

    selected = (
        _match_stored_voice(clusters, person.id, speakers) if person and person.voices else []
    )
    selected = selected or _select_dominant_cluster(clusters, labels, speakers)
    unselected = set(chain(*clusters)) - set(selected)
    skipped += [
        SkippedSource.from_other_person(label)
        for utterance, label in labels.items()
        if utterance in unselected
    ]
    return sorted(selected, key=lambda utterance: -utterance.seconds)[:MAX_VOICE_SAMPLES], skipped


def is_voice_mismatch(
    utterances: Sequence[Utterance], person_id: str, speakers: SpeakerGallery
) -> bool:
    """Return whether the median score of `utterances` for a person is below `same_speaker_llr`."""
    return _compute_median_llr(utterances, person_id, speakers) < speakers.config.same_speaker_llr


def are_different_speakers(
    first: Sequence[Utterance], second: Sequence[Utterance], speakers: SpeakerGallery
) -> bool:
    """Return whether `first` and `second` are two speakers.

    The threshold is 0, or the lower `different_speaker_llr` if either has a single utterance.
    """
    templates = [speakers.model.create_template(utterances) for utterances in (first, second)]
    llr = speakers.model.compute_pairwise_llrs(templates)[0, 1]
    min_seconds = min(template.seconds for template in templates)
    weight = min(min_seconds / speakers.config.reliable_seconds, 1) ** 2
    threshold = speakers.config.different_speaker_llr if min(len(first), len(second)) == 1 else 0
    return bool(llr * weight < threshold)


def _cluster_speakers(
    utterances: list[Utterance], speakers: SpeakerGallery
) -> list[list[Utterance]]:
    """Cluster `utterances` by speaker. The largest cluster is first; in a tie, the earliest."""

    def score_pairs(clusters: list[list[int]], templates: list[SpeakerTemplate]) -> Floats:
        is_single = np.array([len(cluster) == 1 for cluster in clusters])
        offsets = speakers.config.same_speaker_llr * np.outer(is_single, is_single)
        return speakers.model.compute_pairwise_llrs(templates) - offsets

    clusters = merge_clusters(
        [[index] for index in range(len(utterances))],
        lambda cluster: speakers.model.create_template([utterances[index] for index in cluster]),
        score_pairs,
    )
    clusters.sort(key=len, reverse=True)
    return [[utterances[index] for index in cluster] for cluster in clusters]


def _find_other_speaker(cluster: list[Utterance], person: Person, gallery: Gallery) -> str | None:
    """Return the first name other than `person`'s that an utterance matches best, or None."""
    for utterance in cluster:
        llrs = gallery.speakers.score_speakers(utterance)
        best_id = max(llrs, key=llrs.__getitem__, default=person.id)
        if best_id != person.id and llrs[best_id] > gallery.speakers.config.other_speaker_llr:
            return gallery.get_name(best_id)
    return None


def _compute_median_llr(
    utterances: Sequence[Utterance], person_id: str, speakers: SpeakerGallery
) -> float:
    llrs = [speakers.score_speaker(utterance, person_id) for utterance in utterances]
    return float(np.median(llrs))


def _match_stored_voice(
    clusters: list[list[Utterance]], person_id: str, speakers: SpeakerGallery
) -> list[Utterance]:
    """Join the clusters that score at least 0, or else return the best above `same_speaker_llr`."""
    llrs = np.array([_compute_median_llr(cluster, person_id, speakers) for cluster in clusters])
    is_match = (llrs > speakers.config.same_speaker_llr) & (llrs >= min(llrs.max(), 0))
    return [utterance for cluster in compress(clusters, is_match) for utterance in cluster]


def _select_dominant_cluster(
    clusters: list[list[Utterance]], labels: Mapping[Utterance, str], speakers: SpeakerGallery
) -> list[Utterance]:
    """Return `clusters[0]`. Raises `EnrollmentError` if the others have about as many sources."""
    leader, *others = clusters
    # The others are summed, because one speaker's files may have been split into several clusters.
    is_close = DOMINANCE_RATIO * sum(map(len, others)) > len(leader)
    if is_close and any(are_different_speakers(leader, cluster, speakers) for cluster in others):
        choices_text = "; ".join(
            f"{number}: {_format_filenames(cluster, labels)}"
            for number, cluster in enumerate(clusters[:_MAX_LISTED_ITEMS], 1)
        )
        raise EnrollmentError(
            f"Nobody was enrolled: there are several voices, and none stands out ({choices_text}). "
            "Choose one by giving only that speaker's files. If all are one person, enroll the "
            "others afterwards."
        )
    return leader


def _format_filenames(cluster: list[Utterance], labels: Mapping[Utterance, str]) -> str:
    filenames = [Path(labels[utterance]).name for utterance in cluster[:_MAX_LISTED_ITEMS]]
    return ", ".join(filenames) + (", …" if len(cluster) > _MAX_LISTED_ITEMS else "")
