"""The immutable values that pass between the recognition thread and the GUI thread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from app.live.speech_monitor import AudioStatus
from app.live.workflows import Prompt
from recognition import FaceLabel, FaceResult, Image, Person, Settings
from recognition.inspection import FrameTimings, InspectionContext
from recognition.sources import SourceFault
from widgets.live.visit_bar import VisitEntry


@dataclass(frozen=True, slots=True, kw_only=True)
class TimelinePosition:
    """The position of a frame within the last minute or a recording."""

    index: int
    frame_count: int
    seconds: float  # relative to the newest frame, so never positive
    timings: FrameTimings
    frame_label: str  # the frame number or the file name
    recording_name: str | None = None  # None for a live source
    is_reidentified: bool = False  # False while a recording shows its saved results
    engine: str = ""  # the engine that produced the results, if known
    truth_text: str = ""  # the selected face's label, if it has one


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class FrameUpdate:
    """One frame to display, with its results."""

    image: Image | None = None
    faces: tuple[FaceResult, ...] = ()
    labels: Mapping[int, FaceLabel] = field(default_factory=dict)  # by track; newest frame only
    visits: tuple[VisitEntry, ...] = ()
    selected: FaceResult | None = None
    correctable: FaceResult | None = None  # the selected face, including its crop
    position: TimelinePosition | None = None  # None if the frame was not processed
    prompt: Prompt | None = None
    fault: SourceFault | None = None
    audio_status: AudioStatus | None = None  # None while the microphone is off


@dataclass(frozen=True, slots=True, kw_only=True)
class GalleryState:
    """A snapshot of the gallery and its settings."""

    people: tuple[Person, ...] = ()
    settings: Settings = field(default_factory=Settings)
    engine: str = ""
    installed_engines: tuple[str, ...] = ()
    next_undo: str | None = None  # the description of the edit that undo would revert
    next_redo: str | None = None
    is_guest: bool = False


class PanelId(StrEnum):
    """The values are the panels' titles, and the docks' keys in `window.json`."""

    POSTERIOR = "Posterior"
    WHY = "Why"
    HISTORY = "History"
    NETWORK = "Network"
    GRAPH = "Graph"
    FEATURES = "Features"
    WHAT_IF = "What if"
    MISTAKES = "Mistakes"
    SWEEP = "Sweep"
    PIPELINE = "How it works"


class PanelRequest(NamedTuple):
    """Asks the recognition thread to keep a visible panel's content up to date."""

    compute_content: Callable[[InspectionContext], object]
    # A frame refreshes one group at most, which spreads the painting over frames. Panels that
    # show the posterior share a group, so that their numbers agree.
    refresh_group: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class PanelUpdate:
    """New content for some panels. A string is a placeholder that explains missing content."""

    contents: Mapping[PanelId, object]
