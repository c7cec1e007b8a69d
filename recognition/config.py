"""The hyperparameters of every stage of the recognition pipeline."""

from dataclasses import dataclass, field

from recognition.engines.similarity import SimilarityConfig
from recognition.faces.quality import QualityConfig
from recognition.faces.tracking import TrackerConfig
from recognition.fusion.parameters import Parameters
from recognition.graph.config import GraphConfig


@dataclass(frozen=True, slots=True)
class SpeechConfig:
    """How speech is attributed to a face or to a speaker."""

    shortlist_size: int = 8  # speakers that an utterance is scored for
    max_age_seconds: float = 2.0  # for which an utterance remains a cue in a stream

    # Log likelihood ratios, which understate what single utterances show.
    same_speaker_llr: float = -2.0  # above it: 99 % of a speaker's pairs in a room, 1 % of others'
    different_speaker_llr: float = -4.0  # above it: 95 % of one speaker's pairs across rooms
    other_speaker_llr: float = 2.0  # above it for another person, an utterance is not enrolled
    reliable_seconds: float = 3.0  # as in the calibration; shorter speech can score as an impostor


@dataclass(frozen=True, slots=True)
class VisitConfig:
    """How a stream's results become visits. Whether two faces match is up to the model pack."""

    min_seconds: float = 0.25  # of clear frames, for a visit or a name: longer than a blink
    # An unknown face's arrival is delayed, as the first frames of someone entering are the weakest.
    unknown_arrival_seconds: float = 0.75
    departure_seconds: float = 3.0  # out of view: longer than a turn of the head or a sip of tea
    # Between two frames that both show the person, as while a host program talks to them.
    max_pause_seconds: float = 60.0
    vote_window_seconds: float = 1.0  # a name needs most of the clear frames in it
    hold_seconds: float = 2.0  # for which a label outlasts the last frame that earned it

    sample_interval_seconds: float = 0.15  # closer frames show the same pose
    max_samples: int = 12  # per visit and per visitor: about as many as a guided enrollment
    max_visitors: int = 256  # with embeddings of about 20 kB each
    max_visitors_with_crops: int = 24  # of about 1.4 MB each


@dataclass(frozen=True, slots=True)
class PipelineConfig:
    """Pass one to `Recognizer(config=...)` to experiment. Unlike `Settings`, it is never stored."""

    tracker: TrackerConfig = field(default_factory=TrackerConfig)
    quality: QualityConfig = field(default_factory=QualityConfig)
    similarity: SimilarityConfig = field(default_factory=SimilarityConfig)
    graph: GraphConfig = field(default_factory=GraphConfig)
    speech: SpeechConfig = field(default_factory=SpeechConfig)
    visits: VisitConfig = field(default_factory=VisitConfig)
    network: Parameters | None = None  # overrides the preset that the settings name


DEFAULT_CONFIG = PipelineConfig()
