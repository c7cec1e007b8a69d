"""The facade that the window, the command line, the benchmarks and host programs all call."""

from recognition.recognizer.configuration import ConfigurationMixin
from recognition.recognizer.enrollment import EnrollmentMixin
from recognition.recognizer.identification import IdentificationMixin
from recognition.recognizer.people import PeopleMixin
from recognition.recognizer.streaming import StreamingMixin


class Recognizer(
    IdentificationMixin, StreamingMixin, EnrollmentMixin, PeopleMixin, ConfigurationMixin
):
    """Recognizes the people of one data directory. Use an instance from one thread at a time.

    Edits by other programs are detected at the next call. An image is a path or an (H, W, 3) uint8
    array in `channel_order`, and a sound is a path or a `Sound`. `cues` is one `Cues` for all
    faces, or a function that returns those of a `Face`. Invalid input raises `InputError`.
    """
