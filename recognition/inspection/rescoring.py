"""Face scores for single frames under another graph, or from changed images."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from recognition.analysis import collect_nodes
from recognition.engines.similarity import Nodes
from recognition.gallery.gallery import Gallery
from recognition.gallery.identification import add_voice_scores, create_evidence
from recognition.graph.online import GraphSolution, OnlineGraph
from recognition.inspection.batch_inference import FrameEvidence
from recognition.inspection.degradation import degrade_faces
from recognition.inspection.neighborhoods import Neighborhood
from recognition.inspection.replay import filter_enrolled, has_same_links, link_to_negatives
from recognition.inspection.timeline import EncodedCrop, FrameRecord, is_embedded_by
from recognition.inspection.what_if import WhatIf
from recognition.results import FaceResult


class RescoredFrame(NamedTuple):
    """One frame on a hypothetical graph."""

    frame: FrameEvidence  # its faces have their new nodes, and their crops if those changed
    solution: GraphSolution | None  # None without a face


class Rescorer:
    """Scores frames on the graph of `gallery`, with the images of `what_if`. Thread-safe.

    A frame's recent faces keep their real images, as if the change came at that moment.
    """

    def __init__(self, gallery: Gallery, what_if: WhatIf) -> None:
        self.gallery = gallery
        self._what_if = what_if
        self._lock = threading.Lock()
        self._frames: WeakKeyDictionary[FrameRecord, FrameEvidence] = WeakKeyDictionary()
        self._linked_nodes: WeakKeyDictionary[FaceResult, Nodes] = WeakKeyDictionary()
        # Consecutive frames mostly share these. Each is cached with its key.
        self._cached_graph: tuple[Neighborhood, OnlineGraph] | None = None
        self._cached_solution: tuple[object, GraphSolution] | None = None
        self._cached_faces: dict[EncodedCrop | FaceResult, FaceResult] = {}

    def rescore_frame(self, record: FrameRecord, neighborhood: Neighborhood) -> RescoredFrame:
        """Return the faces of `record`, scored among the recent faces in `neighborhood`."""
        if not record.faces:
            return RescoredFrame(FrameEvidence((), ()), None)
        gallery = self.gallery
        with self._lock:
            keep_links = has_same_links(record.run_config, gallery)
            faces = self._prepare_faces(record, keep_links)
            key = neighborhood, [face.node for face in faces]
            if not self._cached_solution or self._cached_solution[0] != key:
                graph = self._get_graph(neighborhood, keep_links)
                self._cached_solution = key, graph.solve(graph.attach(collect_nodes(faces)))
            solution = self._cached_solution[1]
        evidence = [
            add_voice_scores(
                create_evidence(face, scores, face.cues),
                face,
                filter_enrolled(face.voice_scores, gallery),
                gallery,
            )
            for face, scores in zip(faces, solution.compute_scores(), strict=True)
        ]
        return RescoredFrame(FrameEvidence(faces, evidence), solution)

    def list_evidence(
        self, neighborhoods: Mapping[FrameRecord, Neighborhood]
    ) -> list[FrameEvidence]:
        """Return the evidence of each key of `neighborhoods`. The results are cached."""
        missing = [record for record in neighborhoods if record not in self._frames]
        if not self._what_if.changes_image:
            with self._lock:  # one product with the negatives is far faster than one for each face
                self._link_faces(
                    [
                        face
                        for record in missing
                        if not has_same_links(record.run_config, self.gallery)
                        for face in record.faces
                        if is_embedded_by(face, self.gallery.model_pack)
                    ]
                )
        for record in missing:
            faces, evidence = self.rescore_frame(record, neighborhoods[record]).frame
            faces = [face.without_image() if face.crop.image.size else face for face in faces]
            self._frames[record] = FrameEvidence(faces, evidence)
        return [self._frames[record] for record in neighborhoods]

    def _prepare_faces(self, record: FrameRecord, keep_links: bool) -> list[FaceResult]:
        model_pack = self.gallery.model_pack
        keys: list[EncodedCrop | FaceResult] = [
            record.crops.get(face.track, face) for face in record.faces
        ]
        analyzed = {key: self._cached_faces[key] for key in keys if key in self._cached_faces}
        missing = {
            key: face for key, face in zip(keys, record.faces, strict=True) if key not in analyzed
        }
        if missing and self._what_if.changes_image:
            restored_faces = [record.restore_face(face, model_pack) for face in missing.values()]
            degraded_faces = degrade_faces(restored_faces, self._what_if, model_pack)
            analyzed.update(zip(missing, degraded_faces, strict=True))
        else:
            for key, face in missing.items():
                if not is_embedded_by(face, model_pack):
                    face = record.restore_face(face, model_pack)
                elif not keep_links:
                    face = replace(face, node=self._link_faces([face])[0])
                analyzed[key] = face
        self._cached_faces = analyzed
        return [
            replace(
                face,
                node=analyzed[key].node,
                crop=analyzed[key].crop,
                pack_id=model_pack.id,
                quality=replace(analyzed[key].quality, config=self.gallery.config.quality),
            )
            for key, face in zip(keys, record.faces, strict=True)
        ]

    def _get_graph(self, neighborhood: Neighborhood, keep_links: bool) -> OnlineGraph:
        if not self._cached_graph or self._cached_graph[0] is not neighborhood:
            graph = OnlineGraph(self.gallery.labels)
            recent = neighborhood.recent
            # After a switch of engine, a past frame's recent faces lie in another space.
            if recent and is_embedded_by(recent[0], self.gallery.model_pack):
                get_nodes = collect_nodes if keep_links else self._join_linked_nodes
                graph.cannot_link = {
                    person_id: get_nodes(faces)
                    for person_id, faces in neighborhood.cannot_link.items()
                }
                graph.recent = graph.attach(get_nodes(recent))
            self._cached_graph = neighborhood, graph
        return self._cached_graph[1]

    def _join_linked_nodes(self, faces: Sequence[FaceResult]) -> Nodes:
        return Nodes.join(self._link_faces(faces))

    def _link_faces(self, faces: Sequence[FaceResult]) -> list[Nodes]:
        if missing := [face for face in faces if face not in self._linked_nodes]:
            nodes = link_to_negatives(missing, self.gallery.model_pack.space)
            for index, face in enumerate(missing):
                self._linked_nodes[face] = nodes[index : index + 1]
        return [self._linked_nodes[face] for face in faces]
