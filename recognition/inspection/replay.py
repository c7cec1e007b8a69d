"""Re-identification of frame records under the current gallery, other settings or engines."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from recognition.analysis import Face, FaceAnalyzer, collect_nodes
from recognition.config import DEFAULT_CONFIG
from recognition.engines.similarity import EmbeddingSpace, Nodes, SimilarityConfig
from recognition.fusion.evidence import Evidence
from recognition.gallery.gallery import Gallery
from recognition.gallery.identification import identify_batch, identify_faces, identify_frame
from recognition.inspection.recording import create_run_config
from recognition.inspection.recording_file import Recording
from recognition.inspection.timeline import FrameRecord, RunConfig, is_embedded_by
from recognition.parallel import limit_blas_threads, map_threads
from recognition.people import NO_CUES
from recognition.progress import Progress, ignore_progress, track_progress
from recognition.recognizer import Recognizer
from recognition.results import FaceResult, FileResult
from recognition.stream.processor import StreamProcessor
from recognition.tunables import apply_tuning

_MAX_RECORDS_WITHOUT_PROGRESS = 20  # these finish too quickly for a progress bar
_MAX_SEGMENT_FRAMES = 2000  # in memory at a time: a good minute at 30 frames a second


def list_run_configs(records: Sequence[FrameRecord]) -> list[RunConfig]:
    """Return the run configs of `records`, without reading a recording's frames."""
    if isinstance(records, Recording):
        return records.run_configs
    return list({id(record.run_config): record.run_config for record in records}.values())


def is_batch(records: Sequence[FrameRecord]) -> bool:
    """Return whether the photos among `records` were identified jointly, on one graph."""
    return any(run_config.is_batch for run_config in list_run_configs(records))


def are_scores_current(records: Sequence[FrameRecord], gallery: Gallery) -> bool:
    """Return whether `gallery` gives all `records` the face scores that they hold."""
    fingerprints = {run_config.gallery_fingerprint for run_config in list_run_configs(records)}
    return fingerprints <= {gallery.fingerprint}


def list_segments(records: Sequence[FrameRecord]) -> list[range]:
    """Return the indices of `records` in equal parts that fit in memory. A batch is one part."""
    count = 1 if is_batch(records) else math.ceil(len(records) / _MAX_SEGMENT_FRAMES)
    return [
        range(index * len(records) // count, (index + 1) * len(records) // count)
        for index in range(count)
    ]


def iter_chunks(records: Sequence[FrameRecord]) -> Iterator[Sequence[FrameRecord]]:
    """Yield the records of each of `list_segments`."""
    return (records[segment.start : segment.stop] for segment in list_segments(records))


def filter_enrolled(scores: Mapping[str, float], gallery: Gallery) -> dict[str, float]:
    """Return those of `scores` whose person is in `gallery`."""
    return {person_id: score for person_id, score in scores.items() if person_id in gallery.members}


def update_evidence(evidence: Evidence, face: Face, gallery: Gallery) -> Evidence:
    """Return the recorded `evidence` of `face` for the people and quality limits of `gallery`."""
    member_ids = gallery.members.keys()
    if not (evidence.face_scores.keys() <= member_ids >= evidence.voice_scores.keys()):
        evidence = replace(
            evidence,
            face_scores=filter_enrolled(evidence.face_scores, gallery),
            voice_scores=filter_enrolled(evidence.voice_scores, gallery),
        )
    if evidence.voice_scores:  # the voice stands in for an unclear face
        return evidence
    quality = face.quality
    if quality.config is not gallery.config.quality and quality.config != gallery.config.quality:
        quality = replace(quality, config=gallery.config.quality)
    issue = quality.identification_issue
    return evidence if issue == evidence.quality_issue else replace(evidence, quality_issue=issue)


def has_same_links(run_config: RunConfig, gallery: Gallery) -> bool:
    """Return whether nodes from `run_config` have the edges to unknown that `gallery` gives."""
    tuning = tuple(run_config.settings.tuning.items())
    return _get_similarity_config(tuning) == gallery.model_pack.space.config


@lru_cache(16)
def _get_similarity_config(tuning: tuple[tuple[str, float], ...]) -> SimilarityConfig:
    return apply_tuning(DEFAULT_CONFIG, dict(tuning), is_network=False).similarity


def link_to_negatives(faces: Sequence[FaceResult], space: EmbeddingSpace) -> Nodes:
    """Return the nodes of `faces` with the negatives and the regularizer of `space`."""
    nodes = space.create_nodes(collect_nodes(faces).vectors)
    margins = [space.config.compute_child_margin(face.cues.age) for face in faces]
    return replace(nodes, to_unknown=nodes.to_unknown * np.exp(margins))


class Replay:
    """Re-identifies records under one gallery. Results are cached, so a timeline may grow."""

    def __init__(
        self, gallery: Gallery, run_config: RunConfig, progress: Progress = ignore_progress
    ) -> None:
        self.gallery = gallery
        self.run_config = run_config
        self._progress = progress
        self._cache: WeakKeyDictionary[FrameRecord, FrameRecord] = WeakKeyDictionary()

    def __call__(self, records: Sequence[FrameRecord]) -> list[FrameRecord]:
        """Return a copy of each of `records` with new results."""
        new_records = [record for record in records if record not in self._cache]
        for record, faces in zip(new_records, self._identify(new_records), strict=True):
            self._cache[record] = replace(record, faces=faces, run_config=self.run_config)
        return [self._cache[record] for record in records]

    def _identify(self, records: Sequence[FrameRecord]) -> Iterable[tuple[FaceResult, ...]]:
        raise NotImplementedError


class NetworkReplay(Replay):
    """Reruns only the Bayesian network, which suffices for new weights or a new threshold."""

    def _identify(self, records: Sequence[FrameRecord]) -> Iterator[tuple[FaceResult, ...]]:
        gallery = self.gallery
        for record in records:
            evidence = [
                update_evidence(face.belief.evidence, face, gallery) for face in record.faces
            ]
            yield identify_frame(record.faces, evidence, gallery)


class FullReplay(Replay):
    """Rescores faces on the graph as a live run does, and embeds them again for another engine.

    Records must arrive in chronological order, because a stream's recent faces propagate labels.
    """

    def __init__(
        self,
        gallery: Gallery,
        run_config: RunConfig,
        analyzer: FaceAnalyzer,
        progress: Progress = ignore_progress,
    ) -> None:
        super().__init__(gallery, run_config, progress)
        self._analyzer = analyzer
        self._scene_and_stream: tuple[int, StreamProcessor] | None = None
        # By encoded crop, or by the face itself in format 1, which stores no crops.
        self._embedded_faces: WeakKeyDictionary[object, Face] = WeakKeyDictionary()

    def _identify(self, records: Sequence[FrameRecord]) -> Iterator[tuple[FaceResult, ...]]:
        gallery = self.gallery
        progress = (
            self._progress if len(records) > _MAX_RECORDS_WITHOUT_PROGRESS else ignore_progress
        )
        self._embed_missing(records, progress)
        batch = [
            self._get_faces(record)
            for record in records
            if record.stream_seconds is None and self.run_config.is_batch
        ]
        batch_results = iter(
            identify_batch(batch, NO_CUES, gallery, progress if batch else ignore_progress)
        )
        for record in track_progress(records, "Judging again", progress):
            faces = self._get_faces(record)
            if record.stream_seconds is None:
                yield next(batch_results, ()) or identify_faces(faces, NO_CUES, gallery)
                continue
            if not self._scene_and_stream or self._scene_and_stream[0] != record.scene_index:
                self._scene_and_stream = record.scene_index, StreamProcessor(self._analyzer)
            stream = self._scene_and_stream[1]
            voice_scores = [filter_enrolled(face.voice_scores, gallery) for face in record.faces]
            with limit_blas_threads():
                results = stream.identify_faces(
                    faces, record.stream_seconds, gallery, voices=voice_scores
                )
            yield results

    def _embed_missing(self, records: Sequence[FrameRecord], progress: Progress) -> None:
        model_pack = self.gallery.model_pack

        def embed_face(job: tuple[FrameRecord, FaceResult]) -> Face:
            record, face = job
            if is_embedded_by(face, model_pack):
                return replace(face, node=link_to_negatives([face], model_pack.space))
            return record.restore_face(face, model_pack).without_image()

        job_by_key = {
            key: (record, face)
            for record in records
            for face in record.faces
            if not (
                is_embedded_by(face, model_pack) and has_same_links(record.run_config, self.gallery)
            )
            and (key := record.crops.get(face.track, face)) not in self._embedded_faces
        }
        if job_by_key:
            jobs = track_progress(list(job_by_key.values()), "Describing again", progress)
            self._embedded_faces.update(zip(job_by_key, map_threads(embed_face, jobs), strict=True))

    def _get_faces(self, record: FrameRecord) -> list[Face]:
        """The recorded cues replace the estimated attributes, which they include."""
        faces: list[Face] = []
        for face in record.faces:
            embedded = self._embedded_faces.get(record.crops.get(face.track, face), face)
            faces.append(
                replace(
                    face,
                    node=embedded.node,
                    pack_id=embedded.pack_id,
                    quality=replace(embedded.quality, config=self.gallery.config.quality),
                    attributes=face.cues,
                )
            )
        return faces


def create_replay(
    records: Sequence[FrameRecord], recognizer: Recognizer, progress: Progress = ignore_progress
) -> Replay:
    """Return the replay of `records` under the gallery and settings of `recognizer`.

    The saved face scores are reused if the same gallery produced all of them. They include the
    effect of frames before the recording began, so the results then equal the live run's.
    """
    gallery = recognizer.get_gallery(progress)
    run_config = create_run_config(recognizer, is_batch(records))
    if are_scores_current(records, gallery):
        return NetworkReplay(gallery, run_config)
    return FullReplay(gallery, run_config, recognizer.get_analyzer(), progress)


def iter_replay(
    recording: str | os.PathLike[str], recognizer: Recognizer, progress: Progress = ignore_progress
) -> Iterator[FileResult]:
    """Yield the results of `replay` one by one, in memory that is independent of their number."""
    with Recording(recording) as records:
        replay_records = create_replay(records, recognizer, progress)
        for chunk in iter_chunks(records):
            yield from (record.to_file_result() for record in replay_records(chunk))


def replay(
    recording: str | os.PathLike[str], recognizer: Recognizer, progress: Progress = ignore_progress
) -> list[FileResult]:
    """Re-identify the faces in the file `recording` with `recognizer`; return a result per frame.

    Raises `InputError` if `recording` cannot be loaded.
    """
    return list(iter_replay(recording, recognizer, progress))
