"""A decision reduced to what a plot or an error count needs."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from recognition.fusion.decision import WithheldReason
from recognition.inspection.ground_truth import Identity
from recognition.results import FaceResult

BIOMETRIC_TERMS = ("prior", "face", "voice")  # the contributions that the face floor applies to


class Outcome(NamedTuple):
    """The decision for one face."""

    track: int
    identity: Identity
    names: Sequence[str]  # of the candidates
    probabilities: Sequence[float]  # of each of `names`
    unknown: float
    withheld: tuple[WithheldReason, ...]
    biometric_log_odds: float  # of the best candidate: the sum of `BIOMETRIC_TERMS`

    @classmethod
    def from_face(cls, face: FaceResult) -> Self:
        """Reduce the decision of `face`."""
        contributions = face.candidates[0].contributions if face.candidates else {}
        return cls(
            track=face.track,
            identity=Identity(face.name, face.person),
            names=[candidate.name for candidate in face.candidates],
            probabilities=[candidate.probability for candidate in face.candidates],
            unknown=face.unknown,
            withheld=face.withheld,
            biometric_log_odds=sum(contributions.get(term, 0.0) for term in BIOMETRIC_TERMS),
        )

    def get_probability(self, name: str | None) -> float:
        """Return the posterior of `name`, or with None that of unknown."""
        if name is None:
            return self.unknown
        return self.probabilities[self.names.index(name)] if name in self.names else 0.0
