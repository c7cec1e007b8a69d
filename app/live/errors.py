"""User-facing text for exceptions."""

import os
import traceback

from app.system_check import diagnose_import_error
from recognition import MinutefaceError


def format_error(error: BaseException) -> str:
    """Return the cause of `error` and a remedy, without a traceback.

    If `MINUTEFACE_DEBUG` is set, an unexpected error's traceback is printed to standard error.
    """
    if isinstance(error, MinutefaceError):
        return str(error)
    if diagnosis := diagnose_import_error(error):
        return diagnosis
    if os.environ.get("MINUTEFACE_DEBUG"):
        traceback.print_exception(error)
    return f"Something went wrong ({type(error).__name__}: {error}). Run `minuteface doctor`."
