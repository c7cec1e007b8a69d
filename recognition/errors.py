"""Errors that a user can act on. Each message names the cause and the remedy."""

import zipfile
import zlib
from tokenize import TokenError

from recognition.urls import redact_urls


class MinutefaceError(Exception):
    """The base class. Its message can be shown to the user unchanged."""

    def __str__(self) -> str:
        return redact_urls(super().__str__())  # a stream's URL may be passed in place of any path


class InputError(MinutefaceError):
    """A file, directory, name or value is invalid."""


class EnrollmentError(MinutefaceError):
    """Nothing was stored, because the sources contain no usable face or voice of one person."""


class NoUsableFaceError(EnrollmentError):
    """A guided enrollment captured no usable face. `reason` gives the cause and the remedy."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Nobody was enrolled. {reason}")
        self.reason = reason


class StoreError(MinutefaceError):
    """The gallery cannot be read or written. The file is unchanged."""


class ModelPackError(MinutefaceError):
    """A model pack or face network cannot be loaded or built."""


class ModelWarning(UserWarning):
    """A model that the user trained is not in use. The message names the remedy."""


# What libraries raise for a corrupt archive, array, image or JSON document.
CORRUPT_FILE_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    SyntaxError,
    OverflowError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    TokenError,  # from parsing the header of a NumPy array
)
