"""The voice model, which scores utterances against enrolled speakers, and its file format."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from recognition.arrays import Floats
from recognition.media.audio import Sound
from recognition.media.files import ASSETS_DIRECTORY
from recognition.media.model_io import Arrays, read_model, write_model
from recognition.voice.embedding import (
    DiagonalGMM,
    Projection,
    SpeakerEmbedder,
    UniversalBackgroundModel,
    Whitening,
)
from recognition.voice.features import FEATURE_COUNT
from recognition.voice.scoring import Cohort, SpeakerTemplate, compute_scores
from recognition.voice.speech_detection import detect_speech
from recognition.voice.utterance import Utterance

FORMAT_VERSION = 2
BUILTIN_MODEL_PATH = ASSETS_DIRECTORY / "voice.npz"
# Subtracted from every score. Calibration compares each speaker with only a few impostors per room.
# With all 76 held-out speakers in each of 14 new rooms, the 99.75th percentile of the impostor
# scores was this much higher.
_SCORE_MARGIN = 1.1
# Subtracted from a probe's positive LLRs. On real phone recordings from several days, which our
# data lacks, 2.1 % of impostors were accepted without it and at most 0.5 % with it.
_FIELD_MARGIN_LLR = 1.5
# These arrays make up nearly all of the file.
_FLOAT16_KEYS = ("adaptation_matrix", "profile_matrix", "trace_axes", "trace_matrix", "cohort")


@dataclass(frozen=True, slots=True)
class LinearCalibration:
    """Maps a score to a log likelihood ratio (LLR)."""

    slope: float
    midpoint: float  # the score whose LLR is 0

    def __call__(self, score: Floats) -> Floats:
        return self.slope * (np.asarray(score, np.float64) - self.midpoint)


@dataclass(frozen=True, eq=False)
class VoiceModel:
    """Computes speaker templates from utterances, and log likelihood ratios (LLRs) from those."""

    embedder: SpeakerEmbedder
    cohort: Cohort
    calibration: LinearCalibration

    @cached_property
    def id(self) -> str:
        """A hash of the parameters. Templates are valid for one model, utterances for all."""
        content = b"".join(array.tobytes() for array in _to_arrays(self).values())
        return hashlib.sha256(content).hexdigest()[:16]

    @property
    def has_channel_compensation(self) -> bool:
        """False for a model from version 0.1.0, which accepts impostors in the same channel."""
        return bool(self.embedder.whitening.supervector_axes.size)

    def extract_utterance(self, sound: Sound) -> Utterance:
        """Return the speech frames of `sound`."""
        return detect_speech(sound)

    def create_template(self, utterances: Sequence[Utterance]) -> SpeakerTemplate:
        """Combine the `utterances` of one speaker."""
        embedding, channel_vector = self.embedder([utterance.frames for utterance in utterances])
        seconds = sum(utterance.seconds for utterance in utterances)
        return self.cohort.create_template(embedding, channel_vector, seconds)

    def compute_llrs(self, utterance: Utterance, templates: Sequence[SpeakerTemplate]) -> Floats:
        """Return the (N,) LLRs of each of N `templates` against an unknown speaker.

        If `utterance` has a quality issue, the LLRs keep their order but are all negative.
        """
        probe = self.create_template([utterance])
        llrs = self.calibration(compute_scores(probe, templates) - _SCORE_MARGIN)
        # The margin sets in gradually, so that it turns no weak match into evidence against a face.
        llrs = llrs - (llrs / 2).clip(0, _FIELD_MARGIN_LLR)
        return -np.logaddexp(0, -llrs) if utterance.quality_issue else llrs

    def compute_pairwise_llrs(self, templates: Sequence[SpeakerTemplate]) -> Floats:
        """Return the (N, N) LLRs that two of the N `templates` belong to the same speaker."""
        scores = np.array([compute_scores(template, templates) for template in templates])
        return self.calibration(scores - _SCORE_MARGIN)


@cache
def load_builtin_voice_model() -> VoiceModel:
    """Return the model that ships with the package, loaded once."""
    return load_voice_model(BUILTIN_MODEL_PATH)


def save_voice_model(model: VoiceModel, path: Path) -> None:
    """Write `model` to the `.npz` file `path`."""
    write_model(path, _to_arrays(model), FORMAT_VERSION)


def load_voice_model(path: Path) -> VoiceModel:
    """Read the `.npz` file `path`. Raises `ModelPackError` if it is missing, corrupt or too new."""

    def build_model(arrays: Arrays) -> VoiceModel:
        return _from_arrays({key: array.astype(np.float32) for key, array in arrays.items()})

    return read_model(path, build_model, FORMAT_VERSION, "Train it again, or delete it")


def _to_arrays(model: VoiceModel) -> dict[str, Any]:
    # The keys are the file format: "adaptation" is the supervector, "profile" the statistics,
    # and "trace" the channel vector.
    embedder = model.embedder
    mixture = embedder.ubm.mixture
    arrays = {
        "weights": mixture.weights,
        "means": mixture.means,
        "variances": mixture.variances,
        "adaptation_mean": embedder.supervector_projection.mean,
        "adaptation_matrix": embedder.supervector_projection.matrix,
        "profile_mean": embedder.statistics_projection.mean,
        "profile_matrix": embedder.statistics_projection.matrix,
        "trace_axes": embedder.whitening.supervector_axes,
        "trace_mean": embedder.whitening.projection.mean,
        "trace_matrix": embedder.whitening.projection.matrix,
        "cohort": model.cohort.embeddings,
        "calibration": np.array([model.calibration.slope, model.calibration.midpoint]),
    }
    return {
        key: array.astype(np.float16 if key in _FLOAT16_KEYS else np.float32)
        for key, array in arrays.items()
    }


def _read_whitening(arrays: dict[str, Floats]) -> Whitening:
    if arrays["format"] == 1:  # it stores no whitening, so its channel vectors have length 0
        empty_projection = Projection(arrays["profile_mean"], arrays["profile_matrix"][:, :0])
        return Whitening(arrays["adaptation_matrix"][:, :0], empty_projection)
    return Whitening(arrays["trace_axes"], Projection(arrays["trace_mean"], arrays["trace_matrix"]))


def _from_arrays(arrays: dict[str, Floats]) -> VoiceModel:
    mixture = DiagonalGMM(arrays["weights"], arrays["means"], arrays["variances"])
    embedder = SpeakerEmbedder(
        ubm=UniversalBackgroundModel(mixture),
        supervector_projection=Projection(arrays["adaptation_mean"], arrays["adaptation_matrix"]),
        statistics_projection=Projection(arrays["profile_mean"], arrays["profile_matrix"]),
        whitening=_read_whitening(arrays),
    )
    calibration = LinearCalibration(*arrays["calibration"].tolist())
    model = VoiceModel(embedder, Cohort(arrays["cohort"]), calibration)
    # Scoring a dummy utterance validates the arrays' shapes and values.
    dummy = Utterance(np.eye(FEATURE_COUNT), seconds=1.0)
    if not np.isfinite(model.compute_llrs(dummy, [model.create_template([dummy])])).all():
        raise ValueError("the model contains non-finite values")
    return model
