"""Identification of faces and voices against a `Gallery`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from recognition.analysis import Face, collect_nodes
from recognition.custom_cues import validate_cues
from recognition.errors import InputError
from recognition.faces.detection import compute_prominence
from recognition.fusion.decision import InferenceResult
from recognition.fusion.evidence import Evidence
from recognition.gallery.gallery import Gallery
from recognition.graph.batch import score_batch
from recognition.graph.nodes import Scores
from recognition.parallel import limit_blas_threads
from recognition.people import NO_CUES, Cues
from recognition.progress import Progress, track_progress
from recognition.results import MAX_CANDIDATES, Candidate, Decision, FaceResult, Status
from recognition.voice.utterance import Utterance

type CueSource = Cues | Callable[[Face], Cues | None]  # one value for all faces, or one for each


def evaluate_cue_source(source: CueSource, face: Face | None) -> Cues:
    """Return the cues that `source` gives `face`. Without a face, a function gives none.

    Raises `InputError` if it gives anything but a `Cues` or None.
    """
    cues: object = source
    if callable(source):
        cues = source(face) if face else None
    if not isinstance(cues, Cues | None):
        raise InputError(f"cues must be a Cues, or a function that returns one, not {cues!r}.")
    return cues or NO_CUES


def read_cues(source: CueSource, face: Face | None, gallery: Gallery) -> Cues:
    """Return the result of `evaluate_cue_source`, with its custom values validated.

    Raises `InputError` for a custom value that `gallery` does not declare or allow.
    """
    return validate_cues(evaluate_cue_source(source, face), gallery.network.tables.parameters.cues)


def identify_frame(
    faces: Sequence[Face], evidence: Sequence[Evidence], gallery: Gallery, is_batch: bool = False
) -> tuple[FaceResult, ...]:
    """Identify the `faces` of one frame from each one's `evidence`. No name is assigned twice."""
    prominences = [compute_prominence(face.mesh, face.image_shape) for face in faces]
    inferences = gallery.network.decide(evidence, prominences, is_batch)
    return tuple(
        FaceResult.from_decision(face, _create_decision(inference, gallery))
        for face, inference in zip(faces, inferences, strict=True)
    )


def identify_faces(
    faces: Sequence[Face], cues: CueSource, gallery: Gallery, scores: Sequence[Scores] | None = None
) -> tuple[FaceResult, ...]:
    """Identify the `faces` of one image, and number their tracks from 1.

    `cues` override the estimated attributes. `scores` are each face's scores from a batch; by
    default they are computed from the stored samples.
    """
    is_batch = scores is not None
    scores = scores or gallery.score_faces([face.node for face in faces])
    numbered_faces = [replace(face, track=number) for number, face in enumerate(faces, 1)]
    evidence = [
        create_evidence(face, face_scores, read_cues(cues, face, gallery))
        for face, face_scores in zip(numbered_faces, scores, strict=True)
    ]
    return identify_frame(numbered_faces, evidence, gallery, is_batch)


def identify_batch(
    faces_by_image: Sequence[Sequence[Face]], cues: CueSource, gallery: Gallery, progress: Progress
) -> list[tuple[FaceResult, ...]]:
    """Call `identify_faces` for each image, scoring all faces of good quality on one graph."""
    graph_faces = [
        (image_index, face)
        for image_index, faces in enumerate(faces_by_image)
        for face in faces
        if face.quality.can_propagate_label
    ]
    batch_scores = {}
    if graph_faces:
        nodes = collect_nodes(face for _, face in graph_faces)
        image_indices = np.array([image_index for image_index, _ in graph_faces])
        scores = score_batch(gallery.labels, nodes, image_indices, progress)
        batch_scores = dict(zip(graph_faces, scores, strict=True))

    def get_scores(image_index: int, face: Face) -> Scores:
        return batch_scores.get((image_index, face)) or gallery.score_faces([face.node])[0]

    with limit_blas_threads():
        return [
            identify_faces(faces, cues, gallery, [get_scores(image_index, face) for face in faces])
            for image_index, faces in enumerate(track_progress(faces_by_image, "Judging", progress))
        ]


def identify_speaker(utterance: Utterance, cues: Cues, gallery: Gallery) -> Decision:
    """Identify the speaker of `utterance` from the voice and `cues`, without a face."""
    voice_scores = gallery.speakers.score_speakers(utterance)
    evidence = Evidence({}, read_cues(cues, None, gallery), voice_scores, utterance.quality_issue)
    return _create_decision(gallery.network.decide([evidence])[0], gallery)


def create_evidence(face: Face, scores: Scores, cues: Cues) -> Evidence:
    """Return the network's evidence for `face`. `cues` override its estimated attributes."""
    return Evidence(
        scores,
        cues.merge_with_defaults(face.attributes),
        quality_issue=face.quality.identification_issue,
    )


def add_voice_scores(
    evidence: Evidence, face: Face, voice_scores: Scores, gallery: Gallery
) -> Evidence:
    """Return the `evidence` of `face` with `voice_scores` added.

    A person on only one of the two shortlists gets a score for the other modality too.
    """
    if not voice_scores:
        return evidence
    face_llrs = dict(evidence.face_scores)
    voice_llrs = dict(voice_scores)
    for person_id in face_llrs.keys() ^ voice_llrs.keys():
        person = gallery.members[person_id].person
        if person_id not in face_llrs and person.face_samples:
            face_llrs[person_id] = gallery.labels.score_person(person_id, face.node)
        if person_id not in voice_llrs and person.voices:
            voice_llrs[person_id] = min(voice_llrs.values())  # an upper bound off the shortlist
    # If the face has a quality issue, only the voice is used.
    return Evidence({} if evidence.quality_issue else face_llrs, evidence.cues, voice_llrs)


def _create_decision(inference: InferenceResult, gallery: Gallery) -> Decision:
    """Convert `inference` to a status, a name and the top candidates."""
    log_odds = inference.log_odds
    candidates = tuple(
        Candidate(
            inference.people[index],
            gallery.get_name(inference.people[index]),
            probability=float(inference.posterior[index + 1]),
            score=float(log_odds[index]),
            contributions={
                cue: float(values[index]) for cue, values in inference.contributions.items()
            },
        )
        for index in np.argsort(-log_odds)[:MAX_CANDIDATES]
    )
    name = gallery.get_name(inference.person) if inference.person else None
    issue = inference.evidence.quality_issue
    return Decision(
        status=Status.UNCLEAR if issue else Status.KNOWN if name else Status.UNKNOWN,
        name=name,
        unknown=float(inference.posterior[0]),
        candidates=candidates,
        reason=issue,
        belief=inference,
        disagreement=_format_disagreement(inference, gallery),
    )


def _format_disagreement(inference: InferenceResult, gallery: Gallery) -> str | None:
    """Return a message if the face rules out the person whom the voice favors over unknown."""
    contributions = inference.contributions
    if "voice" not in contributions:
        return None
    voice_log_odds = contributions["prior"] + contributions["voice"]
    index = int(voice_log_odds.argmax())
    if voice_log_odds[index] <= 0 or not inference.rule.find_disputed(contributions)[index]:
        return None
    return f"the voice fits {gallery.get_name(inference.people[index])}, but the face does not"
