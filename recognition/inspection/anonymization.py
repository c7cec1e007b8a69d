"""Removing people's names from what is recorded."""

from dataclasses import replace

from recognition.inspection.ground_truth import Identity
from recognition.inspection.timeline import FrameRecord
from recognition.results import FaceResult


class Anonymizer:
    """Numbers people in order of appearance. Their random ids stay, so their gallery knows them."""

    def __init__(self) -> None:
        self._pseudonyms: dict[str, str] = {}  # by id, or by the name of a label that has no id

    def anonymize_record(self, record: FrameRecord) -> FrameRecord:
        """Return `record` without names. A file name or an edit's description may hold one too."""
        return replace(
            record,
            faces=tuple(map(self._anonymize_face, record.faces)),
            source="",
            run_config=replace(record.run_config, last_edit=""),
        )

    def anonymize_identity(self, identity: Identity) -> Identity:
        """Return `identity` with a pseudonym, unless it is unknown."""
        if not identity.name:
            return identity
        return identity._replace(name=self._get_pseudonym(identity.person_id or identity.name))

    def _anonymize_face(self, face: FaceResult) -> FaceResult:
        candidates = tuple(
            replace(candidate, name=self._get_pseudonym(candidate.person))
            for candidate in face.candidates
        )
        name = face.person and self._get_pseudonym(face.person)
        return replace(face, name=name, candidates=candidates, disagreement=None)

    def _get_pseudonym(self, key: str) -> str:
        return self._pseudonyms.setdefault(key, f"Person {len(self._pseudonyms) + 1}")
