"""The recent faces that each frame of a timeline was linked to.

Which faces are recent depends on no tunable parameter. So once they are known, any single frame
can be scored again without the frames before it.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from recognition.analysis import collect_nodes
from recognition.gallery.gallery import Gallery
from recognition.graph.online import Quantizer
from recognition.inspection.timeline import FrameRecord, is_embedded_by
from recognition.results import FaceResult
from recognition.stream.processor import find_usable_faces, list_cannot_links


@dataclass(frozen=True, eq=False)
class Neighborhood:
    """The state of an `OnlineGraph`, as recorded faces. Consecutive frames share one instance."""

    recent: tuple[FaceResult, ...] = ()
    cannot_link: Mapping[str, tuple[FaceResult, ...]] = field(default_factory=dict)  # by person id


NO_NEIGHBORS = Neighborhood()


class NeighborhoodTracker:
    """Repeats a stream's updates of its graph from the recorded decisions, and solves nothing."""

    def __init__(self) -> None:
        self._cache: WeakKeyDictionary[FrameRecord, Neighborhood] = WeakKeyDictionary()
        self._previous: FrameRecord | None = None
        self._state = NO_NEIGHBORS

    def __getitem__(self, record: FrameRecord) -> Neighborhood:
        return self._cache[record]

    def update(self, records: Sequence[FrameRecord], gallery: Gallery) -> None:
        """Process the new ones among `records`, which are in chronological order."""
        new_records = itertools.takewhile(
            lambda record: record not in self._cache, reversed(records)
        )
        for record in reversed(list(new_records)):
            self._cache[record] = self._advance(record, gallery)
            self._previous = record

    def _advance(self, record: FrameRecord, gallery: Gallery) -> Neighborhood:
        """Return the neighborhood of `record`, and then add its faces to the state."""
        previous = self._previous
        nodes = [face.node for face in record.faces]
        # A stream starts a new graph at each change of its gallery.
        if not (
            previous
            and previous.scene_index == record.scene_index
            and previous.run_config is record.run_config
        ):
            self._state = NO_NEIGHBORS
            self._quantizer = Quantizer(gallery.config.graph)
            self._no_vectors = gallery.model_pack.space.negatives.vectors[:0]
            self._vectors = self._no_vectors
        elif nodes == [face.node for face in previous.faces]:
            return self._cache[previous]
        if record.stream_seconds is None or not record.run_config.settings.online_graph:
            return NO_NEIGHBORS
        self._add_recent([], record.stream_seconds)  # removes the expired faces
        neighborhood = self._state
        if all(is_embedded_by(face, gallery.model_pack) for face in record.faces):
            is_usable = find_usable_faces(record.faces, gallery.labels)
            faces = list(itertools.compress(record.faces, is_usable))
            self._add_recent(faces, record.stream_seconds)
            for person_id, face in list_cannot_links(faces):
                self._add_cannot_link(person_id, face, gallery)
        return neighborhood

    def _add_recent(self, faces: Sequence[FaceResult], seconds: float) -> None:
        recent = self._state.recent
        vectors = np.concatenate([self._no_vectors, *(face.node.vectors for face in faces)])
        keep_mask = self._quantizer.select_centers(self._vectors, vectors, seconds)
        if not keep_mask[: len(recent)].all() or keep_mask[len(recent) :].any():
            self._vectors = np.concatenate([self._vectors, vectors])[keep_mask]
            kept_faces = tuple(itertools.compress((*recent, *faces), keep_mask))
            self._state = replace(self._state, recent=kept_faces)

    def _add_cannot_link(self, person_id: str, face: FaceResult, gallery: Gallery) -> None:
        max_count = gallery.config.graph.max_cannot_link_faces
        existing = self._state.cannot_link.get(person_id, ())
        space = gallery.model_pack.space
        is_known = existing and space.find_near_duplicates(face.node, collect_nodes(existing)).any()
        if max_count and not is_known:
            cannot_link = {**self._state.cannot_link, person_id: (*existing, face)[-max_count:]}
            self._state = replace(self._state, cannot_link=cannot_link)
