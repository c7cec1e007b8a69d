"""Telling a damaged zip file from an intact one that could not be loaded for another reason."""

import zipfile
from pathlib import Path

from recognition.errors import CORRUPT_FILE_ERRORS


def format_load_failure(path: Path, error: Exception, kind: str) -> str:
    """Return the predicate of a sentence on why the zip file `path` did not load as a `kind`.

    Only its checksums show damage. If they hold, `error` is quoted: the content is of another
    kind, or the loader has a bug.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            is_intact = archive.testzip() is None
    except CORRUPT_FILE_ERRORS:
        is_intact = False
    if is_intact:
        return f"is intact, but could not be loaded ({type(error).__name__}: {error})"
    return f"is damaged or is no {kind}"
