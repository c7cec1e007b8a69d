"""Selection of the subject of images and videos: faces are clustered, and one person is chosen.

Enrollment and comparison both use it. Key frame selection follows Xiang and Tran (2016).
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from recognition.analysis import Face, collect_nodes
from recognition.engines.similarity import EmbeddingSpace, Nodes
from recognition.errors import EnrollmentError
from recognition.faces.detection import DOMINANCE_RATIO, compute_prominence, find_dominant_face
from recognition.gallery.matching import (
    cluster_faces,
    matches_template,
    select_confident_matches,
)
from recognition.gallery.skipped import SkipCause, SkippedSource

KEY_FRAME_COUNT = 9
MAX_FACES_PER_ENROLLMENT = 24
_MAX_BUFFERED_FACES = 400  # above it, the faces are reduced to key frames
_MAX_INACTIVE_TRACKS = 24  # buffered per video, until its subject is known
_MAX_CHOICES = 6
_OTHER_PERSON_REASON = "it shows {}; if the two are one person, merge them"
_AMBIGUOUS_REASON = "it shows several people, and none stands out; crop it to one"


def select_key_frames(faces: Sequence[Face], count: int = KEY_FRAME_COUNT) -> list[Face]:
    """Return up to `count` of `faces`, in order: the nearest to each k-means centroid of pose."""
    poses = np.array([face.mesh.pose for face in faces], np.float32).reshape(-1, 3)
    distinct_indices = np.sort(np.unique(poses, axis=0, return_index=True)[1])
    if len(distinct_indices) <= count:
        return [faces[index] for index in distinct_indices.tolist()]
    cv2.setRNGSeed(0)  # OpenCV's k-means, since importing another would take longer than enrolling
    criteria = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 50, 0.01)
    _, labels, centroids = cv2.kmeans(
        poses, count, np.zeros(0, np.int32), criteria, attempts=3, flags=cv2.KMEANS_PP_CENTERS
    )
    distances = np.linalg.norm(poses[:, None] - centroids, axis=2)
    distances[labels.reshape(-1, 1) != np.arange(count)] = np.inf
    return [faces[index] for index in np.unique(distances.argmin(axis=0))]


def select_track_samples(face: Face, space: EmbeddingSpace, count: int = 8) -> list[Face]:
    """Return `face`, and up to `count` key frames of its track that match it directly."""
    return [
        face,
        *select_key_frames(select_confident_matches(face, face.track_samples, space), count),
    ]


class Appearance(NamedTuple):
    """The faces of one person in one source."""

    source: str
    faces: list[Face]
    vote: float  # the person's fraction of the source's single vote

    def format_label(self) -> str:
        """Return the filename and, if it shows several people, this one's position and vote."""
        box = self.faces[0].mesh.box
        image_width = self.faces[0].image_shape[1]
        column = 3 * (box.left + box.right) // (2 * image_width)
        position = ("left", "middle", "right")[min(max(column, 0), 2)]
        suffix = f", {position}, {self.vote:.0%} of it" if self.vote < 1 else ""
        return Path(self.source).name + suffix


class UnsureError(EnrollmentError):
    """The sources show several people, and none is dominant. `pick` indexes `choices` from 1."""

    def __init__(self, choices: Sequence[Appearance]) -> None:
        self.choices = tuple(choices)
        self.choices_text = "; ".join(
            f"{number}: {choice.format_label()}" for number, choice in enumerate(choices, 1)
        )
        super().__init__(
            "Nobody was enrolled: there are several people, and none stands out "
            f"({self.choices_text}). "
            "Choose one with --pick NUMBER, or add a photo of that person alone."
        )


@dataclass(slots=True)
class SubjectSelector:
    """Add each source, then call `select_subject`. Memory is bounded for any number of sources."""

    space: EmbeddingSpace
    references: Nodes | None = None  # the subject's stored samples, if already enrolled
    pick: int | None = None  # the user's answer to an `UnsureError`
    # Returns the name of the enrolled person, other than the subject, whom a face is identified as.
    identify_other: Callable[[Face], str | None] = lambda _: None
    action: str = "enroll"  # the verb in the remedy for a skipped source
    skipped: list[SkippedSource] = field(default_factory=list)
    _appearances: list[Appearance] = field(default_factory=list)
    _group_photos: list[tuple[str, list[Face]]] = field(default_factory=list)

    def add_photo(self, source: str, faces: Sequence[Face]) -> None:
        """Add the dominant one of a photo's `faces`. If none is, defer to `select_subject`."""
        meshes = [face.mesh for face in faces]
        subject_mesh = find_dominant_face(meshes, faces[0].image_shape) if faces else None
        if (
            self.references
            and len(faces) > 1
            and (matched_face := self._find_unique_match(faces, self.references))
        ):
            subject_mesh = matched_face.mesh
        if subject_mesh or not faces:
            self.add_faces(source, [face for face in faces if face.mesh is subject_mesh])
        elif sum(len(group) for _, group in self._group_photos) < _MAX_BUFFERED_FACES:
            self._group_photos.append((source, list(faces)))
        else:
            self.skipped.append(SkippedSource(source, _AMBIGUOUS_REASON, SkipCause.AMBIGUOUS))

    def add_video(self, source: str, frames: Iterable[Sequence[Face]]) -> None:
        """Add a video, whose `frames` hold tracked faces.

        The tracks are clustered into people, who divide its vote by accumulated prominence.
        """
        tracks: dict[int, list[Face]] = defaultdict(list)
        track_weights: Counter[int] = Counter()
        for frame_faces in frames:
            for face in frame_faces:
                track_weights[face.track] += round(compute_prominence(face.mesh, face.image_shape))
                tracks[face.track] = _limit_track(
                    [*tracks[face.track], replace(face, track_samples=())]
                )
            inactive_tracks = tracks.keys() - {face.track for face in frame_faces}
            ranked_tracks = sorted(inactive_tracks, key=track_weights.__getitem__)
            for track in ranked_tracks[:-_MAX_INACTIVE_TRACKS]:
                del tracks[track]

        face_weights: dict[Face, float] = {}
        for track, faces in tracks.items():
            # Clustering needs many frames, because the intermediate poses link the extreme ones.
            count = _MAX_BUFFERED_FACES // len(tracks) + 1
            key_frames = select_key_frames(_filter_enrollable(faces), count)
            face_weights |= {face: track_weights[track] / len(key_frames) for face in key_frames}
        if not face_weights:
            faces = tracks[max(tracks, key=track_weights.__getitem__)] if tracks else []
            self.add_faces(source, faces)
            return
        labels = cluster_faces(collect_nodes(face_weights), self.space)
        weights = np.array([*face_weights.values()])
        for label in np.unique(labels):
            faces = select_key_frames(list(compress(face_weights, labels == label)))
            self.add_faces(source, faces, vote=weights[labels == label].sum() / weights.sum())

    def add_faces(self, source: str, faces: Sequence[Face], vote: float = 1.0) -> None:
        """Add `faces` that are known to show one person, with the weight `vote`."""
        enrollable = _filter_enrollable(faces)
        if enrollable and (other_name := self._find_other_person(enrollable)):
            reason = _OTHER_PERSON_REASON.format(other_name)
            self.skipped.append(SkippedSource(source, reason, SkipCause.OTHER_PERSON))
        elif enrollable:
            self._appearances.append(Appearance(source, enrollable, vote))
            if len(_list_faces(self._appearances)) > _MAX_BUFFERED_FACES:
                self._reduce_buffer()
        elif faces and (issue := faces[0].quality.enrollment_issue):
            reason = f"the face is {issue} ({issue.advice.lower()})"
            self.skipped.append(SkippedSource(source, reason))
        else:
            self.skipped.append(SkippedSource(source, "no face was found in it"))

    def select_subject(self) -> list[Face]:
        """Return the subject's key frames, or an empty list if no face is enrollable.

        Raises `UnsureError` if no person is dominant and `pick` does not choose one.
        """
        if not (self._appearances or self.references):  # only the group photos can vote
            group_photos = self._group_photos
            self._group_photos = []
            for source, group in group_photos:
                for face in _filter_enrollable(group) or group[:1]:
                    self.add_faces(source, [face], vote=1 / len(group))
        subject = self._choose_cluster(self._cluster_appearances()) if self._appearances else []
        faces = _list_faces(subject)
        subject_sources = {appearance.source for appearance in subject}
        self.skipped += [
            SkippedSource.from_other_person(source, self.action)
            for source in dict.fromkeys(appearance.source for appearance in self._appearances)
            if source not in subject_sources
        ]
        references = [face.node for face in faces] + ([self.references] if self.references else [])
        for source, group in self._group_photos:
            if matched_face := self._find_unique_match(group, Nodes.join(references)):
                faces.append(matched_face)
            else:
                self.skipped.append(SkippedSource(source, _AMBIGUOUS_REASON, SkipCause.AMBIGUOUS))
        return select_key_frames(faces, MAX_FACES_PER_ENROLLMENT)

    def _find_other_person(self, faces: Sequence[Face]) -> str | None:
        """Return the name that most `faces` are identified as, unless one matches `references`."""
        if not self.references:
            return None
        if matches_template(collect_nodes(faces), self.references, self.space).any():
            return None
        return Counter(map(self.identify_other, faces)).most_common(1)[0][0]

    def _cluster_appearances(self) -> list[list[Appearance]]:
        """Cluster the appearances by person. The most votes are first; in a tie, the earliest."""
        face_counts = [len(appearance.faces) for appearance in self._appearances]
        appearance_indices = np.repeat(np.arange(len(self._appearances)), face_counts)
        sources = np.array([appearance.source for appearance in self._appearances])
        face_sources = sources[appearance_indices]
        must_link = appearance_indices[:, None] == appearance_indices
        # Two appearances in one source are two people.
        cannot_link = (face_sources[:, None] == face_sources) & ~must_link
        labels = cluster_faces(_join_nodes(self._appearances), self.space, must_link, cannot_link)
        clusters: dict[int, list[Appearance]] = defaultdict(list)
        for index, appearance in enumerate(self._appearances):
            clusters[labels[appearance_indices == index][0]].append(appearance)
        return sorted(clusters.values(), key=lambda cluster: -self._count_votes(cluster))

    def _choose_cluster(self, clusters: list[list[Appearance]]) -> list[Appearance]:
        if references := self.references:  # a match with the stored samples outranks any vote
            clusters = [
                cluster
                for cluster in clusters
                if matches_template(_join_nodes(cluster), references, self.space).any()
            ] or clusters
        leader, *others = clusters
        rivals = [
            cluster
            for cluster in others
            if DOMINANCE_RATIO * self._count_votes(cluster) > self._count_votes(leader)
        ]
        if not rivals:
            return leader
        choices = [leader, *rivals][:_MAX_CHOICES]
        if not (self.pick and 0 < self.pick <= len(choices)):
            raise UnsureError([cluster[0] for cluster in choices])
        return choices[self.pick - 1]

    def _count_votes(self, appearances: Sequence[Appearance]) -> float:
        """Sum the votes. Duplicates of an image total one vote, and n near-duplicates total √n."""
        nodes = collect_nodes(appearance.faces[0] for appearance in appearances)
        cosines = nodes.vectors @ nodes.vectors.T
        duplicate_counts = (cosines > self.space.config.duplicate_cosine).sum(axis=1)
        near_duplicate_counts = self.space.find_near_duplicates(nodes, nodes).sum(axis=1)
        votes = [appearance.vote for appearance in appearances]
        return float(votes @ (duplicate_counts * near_duplicate_counts) ** -0.5)

    def _reduce_buffer(self) -> None:
        """Keep key frames of the top `_MAX_CHOICES` clusters, preserving their total votes."""
        clusters = self._cluster_appearances()
        faces_per_cluster = _MAX_BUFFERED_FACES // 2 // _MAX_CHOICES
        self._appearances = []
        for cluster in clusters[:_MAX_CHOICES]:
            key_frames = set(select_key_frames(_list_faces(cluster), faces_per_cluster))
            remaining = [
                appearance._replace(faces=faces)
                for appearance in cluster
                if (faces := [face for face in appearance.faces if face in key_frames])
            ]
            scale = self._count_votes(cluster) / self._count_votes(remaining)
            self._appearances += [
                appearance._replace(vote=scale * appearance.vote) for appearance in remaining
            ]
        self.skipped += [
            SkippedSource.from_other_person(appearance.source, self.action)
            for cluster in clusters[_MAX_CHOICES:]
            for appearance in cluster
        ]

    def _find_unique_match(self, faces: Sequence[Face], references: Nodes) -> Face | None:
        """Return the face that matches `references`, if exactly one does and it is enrollable."""
        matches = list(
            compress(faces, matches_template(collect_nodes(faces), references, self.space))
        )
        return matches[0] if len(matches) == 1 and not matches[0].quality.enrollment_issue else None


def _list_faces(appearances: Sequence[Appearance]) -> list[Face]:
    return [face for appearance in appearances for face in appearance.faces]


def _join_nodes(appearances: Sequence[Appearance]) -> Nodes:
    return collect_nodes(_list_faces(appearances))


def _filter_enrollable(faces: Sequence[Face]) -> list[Face]:
    return [face for face in faces if not face.quality.enrollment_issue]


def _limit_track(faces: list[Face]) -> list[Face]:
    """Reduce a long track to key frames. If none is enrollable, keep one to report its issue."""
    if len(faces) <= _MAX_BUFFERED_FACES // 2:
        return faces
    return select_key_frames(_filter_enrollable(faces) or faces[:1], _MAX_BUFFERED_FACES // 8)
