"""The rows of a recording, and their conversion from and to frame records."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from recognition.analysis import Face
from recognition.engines.occlusion import NO_OCCLUSION
from recognition.engines.similarity import Nodes, create_unlinked_nodes
from recognition.faces.alignment import CROP_SIZE, FaceCrop
from recognition.faces.geometry import CHIN, FOREHEAD, LANDMARK_COUNT, Mesh
from recognition.faces.issues import QualityIssue
from recognition.faces.quality import Quality
from recognition.fusion.decision import NamingRule, WithheldReason
from recognition.fusion.evidence import Evidence
from recognition.fusion.parameters import Parameters
from recognition.inspection.ground_truth import Identity, TrackKey
from recognition.inspection.timeline import EncodedCrop, FrameRecord, RunConfig
from recognition.people import Cues
from recognition.results import MAX_CANDIDATES, Candidate, Decision, FaceResult, Status
from recognition.serialization import from_stored, to_stored

FLOAT_DTYPE = np.dtype("<f4")  # of landmarks and embeddings
_EMPTY_IMAGE = np.zeros((0, 0, 3), np.uint8)
_EMPTY_NODE = create_unlinked_nodes(np.zeros((0, 0)), np.zeros(0))

_Probability = Annotated[float, msgspec.Meta(ge=-1e-6, le=1 + 1e-6)]
_Number = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]  # the range that the panels can draw
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_SideLength = Annotated[int, msgspec.Meta(gt=0, lt=2**20)]
_Seconds = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]


# The schema of a recording's JSON. A field's stored key is its `name`, or else its attribute name.
# Format 1 has none of the fields that have defaults.
class _SavedCandidate(msgspec.Struct):
    person_id: str = msgspec.field(name="person")
    name: str
    probability: _Probability
    score: _Number
    contributions: dict[str, _Number]


class _SavedFace(msgspec.Struct):
    track: Count
    status: Status
    person_id: str | None = msgspec.field(name="person")
    quality_issue: QualityIssue | None = msgspec.field(name="reason")
    unknown_probability: _Probability = msgspec.field(name="unknown")
    candidates: Annotated[list[_SavedCandidate], msgspec.Meta(max_length=MAX_CANDIDATES)]
    cues: dict[str, Any]  # a stored `Cues`
    face_scores: dict[str, _Number]
    voice_scores: dict[str, _Number]
    estimation_quality: _Number = msgspec.field(name="quality")
    node_index: Count | None = msgspec.field(name="description", default=None)
    # A stored `Quality`.
    image_quality: dict[str, Any] | None = msgspec.field(name="measured", default=None)
    withheld: tuple[WithheldReason, ...] | None = None  # absent from the earliest files of format 2


class SavedFrame(msgspec.Struct):
    seconds: _Seconds
    timings: dict[str, _Number]
    faces: list[_SavedFace]
    shape: tuple[_SideLength, _SideLength] | None = None  # of the image that the meshes refer to
    source: str = ""
    frame_number: Count | None = msgspec.field(name="frame", default=None)
    stream_seconds: _Seconds | None = msgspec.field(name="clock", default=None)
    scene_index: Count = msgspec.field(name="scene", default=0)
    run_config_index: Count = msgspec.field(name="setup", default=0)


class SavedNode(msgspec.Struct):
    cohort_mean: Annotated[float, msgspec.Meta(ge=-1, le=1)] = msgspec.field(name="cohort")
    to_unknown: Annotated[float, msgspec.Meta(ge=1e-9, le=1e30)]
    occlusion_term: Annotated[float, msgspec.Meta(ge=-1, le=1)] = NO_OCCLUSION


class FrameRow(NamedTuple):
    """The stored form of one frame."""

    results: str  # a `SavedFrame` as JSON
    landmarks: bytes  # (faces, 468, 3)
    jpeg: bytes


class NodeRow(NamedTuple):
    """The stored form of one analyzed face. Frames in which it did not change share it."""

    properties: str  # a `SavedNode` as JSON
    embedding: bytes
    landmarks: bytes  # (468, 3), in the crop's pixels
    jpeg: bytes  # of the crop


def encode_json(value: object) -> str:
    """Return `value` as JSON text."""
    return msgspec.json.encode(value).decode()


def serialize_node(crop: EncodedCrop, node: Nodes) -> NodeRow:
    """Return the row for the face with `crop` and `node`."""
    saved = SavedNode(
        cohort_mean=node.cohort_mean.item(),
        to_unknown=node.to_unknown.item(),
        occlusion_term=node.occlusion_term.item(),
    )
    return NodeRow(
        properties=encode_json(saved),
        embedding=node.vectors.astype(FLOAT_DTYPE).tobytes(),
        landmarks=crop.mesh.points.astype(FLOAT_DTYPE).tobytes(),
        jpeg=crop.jpeg,
    )


def serialize_frame(
    record: FrameRecord, node_index_by_track: Mapping[int, int], run_config_index: int
) -> FrameRow:
    """Return the row for `record`, which refers to its nodes and its run config by index."""
    height, width = record.faces[0].image_shape[:2] if record.faces else (1, 1)
    saved = SavedFrame(
        seconds=record.seconds,
        timings=dict(record.timings),
        faces=[_serialize_face(face, node_index_by_track.get(face.track)) for face in record.faces],
        shape=(height, width),
        source=record.source,
        frame_number=record.frame_number,
        stream_seconds=record.stream_seconds,
        scene_index=record.scene_index,
        run_config_index=run_config_index,
    )
    landmarks = np.array([face.mesh.points for face in record.faces], FLOAT_DTYPE)
    return FrameRow(encode_json(saved), landmarks.tobytes(), record.jpeg)


def _serialize_face(face: FaceResult, node_index: int | None) -> _SavedFace:
    candidates = [
        _SavedCandidate(
            person_id=candidate.person,
            name=candidate.name,
            probability=candidate.probability,
            score=candidate.score,
            contributions=dict(candidate.contributions),
        )
        for candidate in face.candidates
    ]
    return _SavedFace(
        track=face.track,
        status=face.status,
        person_id=face.person,
        quality_issue=QualityIssue(face.reason) if face.reason else None,
        unknown_probability=face.unknown,
        candidates=candidates,
        cues=to_stored(face.cues),
        face_scores=dict(face.face_scores),
        voice_scores=dict(face.voice_scores),
        estimation_quality=face.belief.quality,
        node_index=node_index,
        image_quality=None if node_index is None else to_stored(face.quality),
        withheld=face.withheld,
    )


def restore_decisions(results: str) -> dict[TrackKey, Identity]:
    """Return only the decisions in a `FrameRow.results`, many times faster than `restore_frame`."""
    saved = msgspec.json.decode(results, type=SavedFrame)
    decisions = {}
    for face in saved.faces:
        name_by_id = {candidate.person_id: candidate.name for candidate in face.candidates}
        name = name_by_id[face.person_id] if face.person_id else None
        decisions[saved.scene_index, face.track] = Identity(name, face.person_id)
    return decisions


def restore_frame(
    row: FrameRow,
    run_configs: Sequence[tuple[RunConfig, Parameters]],
    read_node: Callable[[int], tuple[EncodedCrop, Nodes]],
) -> FrameRecord:
    """Return the record in `row`. Raises `ValueError` or `LookupError` if `row` is corrupt."""
    frame = msgspec.json.decode(row.results, type=SavedFrame)
    run_config, parameters = run_configs[frame.run_config_index]
    if frame.shape is None or frame.frame_number is None:
        raise ValueError("a frame must have a shape and a number")
    named_ids = {saved.person_id for saved in frame.faces if saved.person_id}
    meshes = _restore_meshes(row.landmarks, max(frame.shape))
    faces = []
    crops = {}
    for saved, mesh in zip(frame.faces, meshes, strict=True):
        decision = _restore_decision(saved, parameters, named_ids - {saved.person_id})
        node = _EMPTY_NODE
        quality = Quality(defect=saved.quality_issue)
        if saved.node_index is not None and saved.image_quality:
            crops[saved.track], node = read_node(saved.node_index)
            quality = from_stored(Quality, saved.image_quality)
        face = Face(
            mesh=mesh,
            image_shape=(*frame.shape, 3),
            crop=FaceCrop(_EMPTY_IMAGE, mesh),
            quality=quality,
            node=node,
            pack_id=run_config.model_pack_id if len(node) else "",
            attributes=decision.cues,
            track=saved.track,
        )
        faces.append(FaceResult.from_decision(face, decision))
    return FrameRecord(
        seconds=frame.seconds,
        faces=tuple(faces),
        timings=frame.timings,
        jpeg=row.jpeg,
        crops=crops,
        source=frame.source,
        frame_number=frame.frame_number,
        stream_seconds=frame.stream_seconds,
        scene_index=frame.scene_index,
        run_config=run_config,
    )


def restore_node(row: NodeRow) -> tuple[EncodedCrop, Nodes]:
    """Return the crop and the node in `row`. Raises `ValueError` if `row` is corrupt."""
    saved = msgspec.json.decode(row.properties, type=SavedNode)
    embedding = np.frombuffer(row.embedding, FLOAT_DTYPE)
    if not (np.abs(embedding) <= 1).all():
        raise ValueError("an embedding must have values in [-1, 1]")
    (mesh,) = _restore_meshes(row.landmarks, CROP_SIZE)
    node = Nodes(
        vectors=embedding[None],
        cohort_mean=np.array([saved.cohort_mean], np.float32),
        to_unknown=np.array([saved.to_unknown]),
        sample_correlation=np.ones(1),
        occlusion_term=np.array([saved.occlusion_term], np.float32),
    )
    return EncodedCrop(row.jpeg, mesh), node


def _restore_meshes(landmarks: bytes, image_side: int) -> list[Mesh]:
    """A face may extend beyond its image, but by a bounded amount, and has a non-zero height."""
    points = np.frombuffer(landmarks, FLOAT_DTYPE).reshape(-1, LANDMARK_COUNT, 3)
    max_coordinate = 8 * image_side
    if not (np.abs(points) < max_coordinate).all():
        raise ValueError(f"landmark coordinates must be within ±{max_coordinate}")
    if (points[:, CHIN, :2] == points[:, FOREHEAD, :2]).all(axis=1).any():
        raise ValueError("the chin and forehead landmarks must differ")
    return list(map(Mesh, points))


def _restore_decision(
    saved: _SavedFace, parameters: Parameters, taken_ids: Collection[str]
) -> Decision:
    """Rebuild a saved decision. `taken_ids` are the people named in the frame's other faces.

    The saved outcome is authoritative. The naming rule only supplies what the file does not hold.
    Raises `ValueError` if `saved` is inconsistent.
    """
    candidates = tuple(Candidate(*msgspec.structs.astuple(item)) for item in saved.candidates)
    name_by_id = {candidate.person: candidate.name for candidate in candidates}
    cues = from_stored(Cues, saved.cues)
    cue_names = {"prior"}.union(*(candidate.contributions for candidate in candidates))
    are_declared = cue_names <= {"prior", *parameters.weights, *cues.custom}
    if (saved.status == Status.KNOWN) != (saved.person_id in name_by_id) or not are_declared:
        raise ValueError("the status, person and contributions of a face are inconsistent")
    probabilities = [candidate.probability for candidate in candidates]
    posterior = np.array([saved.unknown_probability, *probabilities])
    contributions = {
        name: np.array([candidate.contributions[name] for candidate in candidates])
        for name in cue_names
    }
    # The quality of estimation is the lead times the number of states, which gives that number.
    lead = max(float(np.ptp(np.sort(posterior)[-2:])), 1e-9)
    rule = NamingRule(parameters, round(saved.estimation_quality / lead) - 1, parameters.warm_up)
    evidence = Evidence(saved.face_scores, cues, saved.voice_scores, saved.quality_issue)
    inference = rule.decide(evidence, tuple(name_by_id), posterior, contributions, taken_ids)
    withheld = saved.withheld or inference.withheld or (WithheldReason.THRESHOLD,)
    inference = replace(
        inference,
        withheld=() if saved.person_id else withheld,
        quality=saved.estimation_quality,
        person=saved.person_id,
    )
    return Decision(
        status=saved.status,
        name=name_by_id.get(saved.person_id or ""),
        unknown=saved.unknown_probability,
        candidates=candidates,
        reason=saved.quality_issue,
        belief=inference,
        disagreement=None,
    )
