"""The face scores of a long-term stream, from a gallery that enrolls and confirms as it goes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recognition.analysis import collect_nodes
from recognition.arrays import Floats, l2_normalize
from recognition.config import DEFAULT_CONFIG
from recognition.engines.similarity import EmbeddingSpace, Nodes
from recognition.evaluation.datasets import DatasetReader
from recognition.evaluation.long_term_dataset import StreamEncounter
from recognition.fusion.tuning import LabeledEncounter
from recognition.graph.nodes import Labels, Scores
from recognition.graph.person_nodes import PersonNodes
from recognition.parallel import limit_blas_threads
from recognition.progress import track_progress


@dataclass(frozen=True, slots=True)
class ScoredStream:
    """N encounters of P users with their face scores, which any method can replay."""

    encounters: Sequence[StreamEncounter]
    observations: list[LabeledEncounter]
    users: list[str]  # in the order of enrollment
    # (N, P) against everyone, not only the shortlist. -inf without a clear face, and before the
    # user's enrollment. The enrollment's own row scores its image against itself.
    face_scores: Floats
    face_seconds: float  # processor time to score and store the faces, excluding their embedding


class _StreamGallery:
    """The graph of a gallery that learns from F `faces` in order, without a store.

    It keeps the samples that `Recognizer.enroll` and `confirm` keep, but encodes and writes none.
    It evicts none either, since no user of the dataset has enough encounters to reach the limit.
    """

    def __init__(self, faces: Nodes, space: EmbeddingSpace) -> None:
        self._faces = faces
        self._space = space
        # By user, in the order of enrollment.
        self._sample_indices: dict[str, list[int]] = {}
        self._nodes: dict[str, PersonNodes] = {}
        self._centers: dict[str, Floats] = {}
        self._scores: dict[str, Floats] = {}  # (F,)
        self._scored_counts: dict[str, int] = {}  # how many of those are final

    def score_shortlist(self, index: int) -> Scores:
        """Return the scores of the face `index` against the users who are nearest to it."""
        if not self._nodes:
            return {}
        centers = np.array(list(self._centers.values()))
        labels = Labels(
            list(self._nodes),
            centers,
            lambda users: [self._nodes[user] for user in users],
            self._space,
            DEFAULT_CONFIG.graph,
        )
        # One face without recent faces has no unlabeled neighbor, so its edges are the solution.
        face = labels.attach(self._faces[index : index + 1])
        return labels.convert_flows_to_scores(face.people[0], face.to_people[0], face.to_unknown[0])

    def learn(self, user: str, index: int) -> float:
        """Enroll or confirm the face `index` as `user`, and return its score against them."""
        is_new = user not in self._nodes
        if is_new:
            self._sample_indices[user] = []
            self._scores[user] = np.full(len(self._faces), -np.inf)
            self._scored_counts[user] = index
        else:
            self._score_faces(user, index + 1)
        self._add_sample(user, index)
        if is_new:
            self._score_faces(user, index + 1)
        return float(self._scores[user][index])

    def compute_all_scores(self) -> dict[str, Floats]:
        """Return by user the (F,) scores that the faces had against them at the time."""
        for user in self._nodes:
            self._score_faces(user, len(self._faces))
        return self._scores

    def _add_sample(self, user: str, index: int) -> None:
        indices = self._sample_indices[user]
        vectors = self._faces.vectors
        if (vectors[indices] @ vectors[index] > self._space.config.duplicate_cosine).any():
            return
        indices.append(index)
        samples = self._faces[indices]
        self._nodes[user] = PersonNodes.build(
            samples, samples[:0], self._space, DEFAULT_CONFIG.graph
        )
        self._centers[user] = l2_normalize(samples.vectors.sum(axis=0))

    def _score_faces(self, user: str, end_index: int) -> None:
        """Score in one batch all faces since the user's nodes last changed."""
        rows = slice(self._scored_counts[user], end_index)
        probes = self._faces[rows]
        to_person = self._nodes[user].compute_edges(probes).sum(axis=1)
        self._scores[user][rows] = np.log(to_person / probes.to_unknown)
        self._scored_counts[user] = end_index


def score_stream(encounters: Sequence[StreamEncounter], reader: DatasetReader) -> ScoredStream:
    """Score each encounter's face, then learn it if its phase is a learning phase."""
    face_by_path = reader.read_faces(encounter.image_path for encounter in encounters)
    clear_faces = {
        row: face
        for row, encounter in enumerate(encounters)
        if (face := face_by_path[encounter.image_path]) and not face.quality.identification_issue
    }
    observations = [
        LabeledEncounter(
            encounter.user, encounter.is_first, encounter.details, encounter.cues, {}, None
        )
        for encounter in encounters
    ]
    space = reader.model_pack.space
    start_time = time.process_time()
    nodes = collect_nodes(clear_faces.values()) if clear_faces else space.negatives[:0]
    gallery = _StreamGallery(nodes, space)
    rows = track_progress(list(clear_faces), "Scoring encounters", reader.progress)
    with limit_blas_threads():
        for index, row in enumerate(rows):
            encounter = encounters[row]
            face = clear_faces[row]
            scores = gallery.score_shortlist(index)
            stored_scores = None
            if encounter.is_learning and not face.quality.enrollment_issue:
                stored_scores = scores | {encounter.user: gallery.learn(encounter.user, index)}
            observations[row] = replace(
                observations[row],
                cues=encounter.cues.merge_with_defaults(face.attributes),
                face_scores=scores,
                stored_scores=stored_scores,
            )
    face_seconds = time.process_time() - start_time
    scores_by_user = gallery.compute_all_scores()
    face_scores = np.full((len(encounters), len(scores_by_user)), -np.inf)
    for column, user_scores in enumerate(scores_by_user.values()):
        face_scores[list(clear_faces), column] = user_scores
    return ScoredStream(encounters, observations, list(scores_by_user), face_scores, face_seconds)
