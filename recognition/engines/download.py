"""Downloading a model file from its mirrors, verified by checksum."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from recognition.errors import ModelPackError
from recognition.media.files import write_file
from recognition.progress import Progress


@dataclass(frozen=True, slots=True)
class Download:
    """A file that the user can ask for, with its checksum and terms."""

    name: str
    urls: tuple[str, ...]  # mirrors, in order of preference
    sha256: str
    megabytes: int
    terms: str

    def __str__(self) -> str:
        return f"{self.name} ({self.megabytes} MB; {self.terms})"


def download_file(download: Download, output_directory: Path, progress: Progress) -> Path:
    """Write the file from the first mirror that serves it with the expected checksum.

    Raises `ModelPackError` with each mirror's failure if none does. Nothing is written then.
    """
    from recognition.engines import http_client  # its imports would slow every launch

    max_bytes = 2_000_000 * download.megabytes  # a longer response is another file, or unbounded
    task = f"Downloading {download.name}"
    failures = []
    for url in download.urls:
        try:
            content = http_client.read_url(url, max_bytes, task, progress)
        except http_client.RequestError as error:
            cause = str(error)
        else:
            if hashlib.sha256(content).hexdigest() == download.sha256:
                output_path = output_directory / download.name
                write_file(output_path, content)
                return output_path
            cause = (
                "the file has the wrong checksum, so either the publisher has changed it and "
                "Minuteface needs an upgrade, or this network requires a sign-in"
            )
        failures.append(f"{urlsplit(url).hostname}: {cause}")
    raise ModelPackError(
        f"{download.name} could not be downloaded ({'. '.join(failures)}). Nothing was changed. "
        f"Try again, or fetch {download.urls[0]} yourself and give its path to "
        "`minuteface engine use`."
    )
