"""Recognizing stream URLs, and removing their credentials from text."""

import re
from pathlib import Path

_STREAM_URL_PATTERN = re.compile(r"(rtsps?|https?)://", re.IGNORECASE)
# Any scheme, since it may be mistyped. `Path` reduces its two slashes to one separator.
# The user information extends to the line's last "@", since a password may contain anything.
_URL_PATTERN = re.compile(r"\b([a-z]{3,}:[/\\]{1,2})(?:(.*)@)?(\S*)", re.IGNORECASE)
# Cameras also take passwords in the query, or in path segments such as "user=a&password=b".
_PARAMETERS_PATTERN = re.compile(r"([?#]|[^/\\?#]*[=&;]).*")


def is_stream_url(value: object) -> bool:
    """Return whether `value` is a string that starts with an RTSP or HTTP scheme."""
    return isinstance(value, str) and bool(_STREAM_URL_PATTERN.match(value))


def parse_source(source: str | Path) -> Path | str:
    """Return a stream's URL without its credentials, and any other `source` as a path."""
    return redact_urls(str(source)) if is_stream_url(source) else Path(source)


def redact_urls(text: str) -> str:
    """Return `text` without the user information and the parameters of any URL in it."""

    def redact_match(match: re.Match[str]) -> str:
        scheme, user_information, location = match.groups("")
        if "=" in user_information and re.search(r"[/\\?]", user_information):
            return f"{scheme}…"  # the "@" may be inside a parameter, so `location` may be secret
        return scheme + _PARAMETERS_PATTERN.sub("", location)

    return _URL_PATTERN.sub(redact_match, text)
