"""Identifying the faces in the consecutive frames of one camera or video."""

import itertools
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from recognition.analysis import Face, FaceAnalyzer, collect_nodes
from recognition.arrays import Bools, Image
from recognition.engines.similarity import Nodes
from recognition.faces.detection import compute_prominence
from recognition.faces.geometry import Mesh
from recognition.faces.height import HeadPosition, HeightCalibration
from recognition.faces.tracking import DEFAULT_TRACKER_CONFIG, Track, TrackerConfig
from recognition.gallery.gallery import Gallery
from recognition.gallery.identification import (
    CueSource,
    add_voice_scores,
    create_evidence,
    identify_frame,
    read_cues,
)
from recognition.gallery.settings import Settings
from recognition.graph.nodes import Labels, Scores, UnlabeledNodes
from recognition.graph.online import GraphSolution, OnlineGraph
from recognition.parallel import limit_blas_threads
from recognition.people import NO_CUES, Cues
from recognition.results import FaceResult, FrameResult
from recognition.serialization import from_stored
from recognition.stream.track_state import TrackAnalyzer
from recognition.values import to_float
from recognition.voice.utterance import Utterance


@dataclass(slots=True)
class _RecentSpeech:
    """The last utterance, attributed to the only face that was speaking when it arrived."""

    utterance: Utterance
    arrival_seconds: float  # in stream time
    speaker_track: int | None = None
    scores_by_generation: dict[int, Scores] = field(default_factory=dict)  # of the gallery

    def get_voice_scores(self, face: Face, faces: Sequence[Face], gallery: Gallery) -> Scores:
        """Return the voice scores for `face`, one of a frame's `faces`; empty unless it speaks."""
        if not self.scores_by_generation:
            speaking_tracks = [other.track for other in faces if other.is_speaking]
            self.speaker_track = speaking_tracks[0] if len(speaking_tracks) == 1 else None
        if gallery.generation not in self.scores_by_generation:
            has_speaker = self.speaker_track is not None
            scores = gallery.speakers.score_speakers(self.utterance) if has_speaker else {}
            self.scores_by_generation = {gallery.generation: scores}
        if face.track != self.speaker_track or not face.is_speaking:
            return {}
        # A clear face never gets the name of a voice-only person: it could not contradict that.
        return {
            person_id: score
            for person_id, score in self.scores_by_generation[gallery.generation].items()
            if face.quality.identification_issue or gallery.members[person_id].person.face_samples
        }


class StreamProcessor:
    """Identifies faces with the state of earlier frames: tracks, recent faces and speech."""

    def __init__(
        self, analyzer: FaceAnalyzer, config: TrackerConfig = DEFAULT_TRACKER_CONFIG
    ) -> None:
        self.tracks = TrackAnalyzer(analyzer, config)
        self.graph: OnlineGraph | None = None
        self.solution: GraphSolution | None = None  # the source of the last frame's face scores
        self._last_frame_seconds = -math.inf
        self._speech: _RecentSpeech | None = None
        self._cache_key: object = None
        self._cached_scores: list[Scores] = []
        self._timings: dict[str, float] = {}

    def listen(self, utterance: Utterance) -> None:
        """Use `utterance`, which has just ended, as a cue for the next frames."""
        if utterance.quality_issue:
            self._speech = None
        else:
            self._speech = _RecentSpeech(utterance, self._last_frame_seconds)

    @limit_blas_threads()
    def process(
        self,
        image: Image,
        seconds: float,
        gallery: Gallery,
        cues: CueSource = NO_CUES,
        meshes: Mapping[Track, Mesh] | None = None,
    ) -> FrameResult:
        """Track, analyze and identify the faces in the next frame.

        `image`, `seconds` and `meshes` are as in `TrackAnalyzer.update_tracks`.
        """
        seconds = to_float(seconds, "seconds")
        faces = self.tracks.update_tracks(image, seconds, meshes)
        results = self.identify_faces(faces, seconds, gallery, cues)
        timings = self.tracks.timings | self._timings
        return FrameResult(image, results, seconds, gallery.generation, timings)

    def identify_faces(
        self,
        faces: Sequence[Face],
        seconds: float,
        gallery: Gallery,
        cues: CueSource = NO_CUES,
        voices: Sequence[Scores] = (),
    ) -> tuple[FaceResult, ...]:
        """Identify the next frame's `faces`, which come from `TrackAnalyzer.update_tracks`.

        `voices` are each face's voice scores from a recording, as an alternative to `listen`.
        """
        start_time = time.perf_counter()
        if self.graph is None or self.graph.labels is not gallery.labels:
            self.graph = OnlineGraph(gallery.labels)  # an edit may invalidate the recent faces
        graph = self.graph
        self._last_frame_seconds = seconds
        nodes = [face.node for face in faces]
        probes = None
        if (graph, nodes) != self._cache_key:  # unchanged faces keep their scores
            probes = graph.attach_frame(
                Nodes.join([gallery.model_pack.space.negatives[:0], *nodes])
            )
            graph.remove_expired(seconds)
            self.solution = graph.solve(probes) if faces else None
            self._cached_scores = self.solution.compute_scores() if self.solution else []
            self._cache_key = (graph, nodes)
        speech = self._speech
        max_age_seconds = gallery.config.speech.max_age_seconds
        if speech and 0 <= seconds - speech.arrival_seconds <= max_age_seconds:
            voices = [speech.get_voice_scores(face, faces, gallery) for face in faces]
        frame_evidence = []
        for face, scores, voice_scores in itertools.zip_longest(faces, self._cached_scores, voices):
            height_cue = _estimate_height_cue(face, gallery.settings)
            face_cues = read_cues(cues, face, gallery).merge_with_defaults(height_cue)
            evidence = create_evidence(face, scores, face_cues)
            if voice_scores:
                evidence = add_voice_scores(evidence, face, voice_scores, gallery)
            frame_evidence.append(evidence)
        scored_time = time.perf_counter()

        results = identify_frame(faces, frame_evidence, gallery)
        if probes and gallery.settings.online_graph:
            _update_graph(graph, probes, results, seconds)
        self._timings = {
            "graph": scored_time - start_time,
            "network": time.perf_counter() - scored_time,
        }
        return results


def _update_graph(
    graph: OnlineGraph, probes: UnlabeledNodes, faces: Sequence[FaceResult], seconds: float
) -> None:
    """Add a frame's clear faces to `graph`, with cannot-link constraints between them."""
    is_usable = find_usable_faces(faces, graph.labels)
    graph.add(probes[is_usable], seconds)
    for person_id, face in list_cannot_links(list(itertools.compress(faces, is_usable))):
        graph.add_cannot_link(person_id, face.node)


def find_usable_faces(faces: Sequence[FaceResult], labels: Labels) -> Bools:
    """Return the mask of those of a frame's `faces` that may become recent faces."""
    is_usable = np.array([face.quality.can_propagate_label for face in faces], bool)
    if len(faces) > 1 and labels.config.skip_duplicate_faces:
        nodes = collect_nodes(faces)
        is_usable &= labels.space.find_near_duplicates(nodes, nodes).sum(axis=1) == 1
    return is_usable


def list_cannot_links(faces: Sequence[FaceResult]) -> list[tuple[str, FaceResult]]:
    """Return each named person's id with each of a frame's usable `faces` that is someone else."""
    return [
        (named_face.person, face)
        for named_face, face in itertools.permutations(faces, 2)
        if named_face.person and _is_other_person(face, named_face, named_face.person)
    ]


def _is_other_person(face: FaceResult, named_face: FaceResult, person_id: str) -> bool:
    """Return whether `face` is someone else than `person_id`, who is named in the same frame.

    One of two faces may be a portrait or a reflection of the other. So `face` must not match the
    person, nor be the more prominent, as a person is who turns away in front of their portrait.
    """
    if face.face_scores.get(person_id, 0) >= 0:
        return False
    prominence = compute_prominence(face.mesh, face.image_shape)
    return prominence <= compute_prominence(named_face.mesh, named_face.image_shape)


def _estimate_height_cue(face: Face, settings: Settings) -> Cues:
    if not settings.height_calibration:
        return NO_CUES
    calibration = from_stored(HeightCalibration, settings.height_calibration)
    head = HeadPosition.from_mesh(face.mesh, face.image_shape)
    return Cues(height=calibration.estimate(head))
