"""HTTP GET with retries and the system's certificates. No other module uses the network."""

import socket
import ssl
from typing import Any

import requests
import tenacity
import truststore

from recognition.progress import Progress

TIMEOUT_SECONDS = 30.0
RETRY_WAIT = tenacity.wait_incrementing(start=1, increment=2)
_MAX_ATTEMPTS = 3
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_CHUNK_BYTES = 1 << 14


class RequestError(Exception):
    """The message is a clause that names the cause."""


class _SystemTrustAdapter(requests.adapters.HTTPAdapter):
    """Verifies with the system's certificate store, which includes a company's own authority."""

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host_options, pool_options = super().build_connection_pool_key_attributes(*args, **kwargs)
        pool_options["ssl_context"] = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return host_options, pool_options


def read_url(url: str, max_bytes: int, task: str, progress: Progress) -> bytes:
    """Return the response body, truncated once it exceeds `max_bytes`, or raise `RequestError`."""
    retry = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        stop=tenacity.stop_after_attempt(_MAX_ATTEMPTS),
        wait=RETRY_WAIT,
        reraise=True,
    )
    try:
        return retry(_read_once, url, max_bytes, task, progress)
    except requests.RequestException as error:
        raise RequestError(_format_cause(error)) from error


def _read_once(url: str, max_bytes: int, task: str, progress: Progress) -> bytes:
    progress(task, 0, 0)  # connecting can take a while
    content = bytearray()
    with requests.Session() as session:
        session.mount("https://", _SystemTrustAdapter())
        with session.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            total_bytes = response.raw.length_remaining or 0
            for chunk in response.iter_content(_CHUNK_BYTES):
                content += chunk
                progress(task, len(content), total_bytes)
                if len(content) > max_bytes:
                    break
    return bytes(content)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in _TRANSIENT_STATUSES
    is_untrusted = isinstance(_get_root_cause(error), ssl.SSLCertVerificationError)
    return isinstance(error, requests.RequestException) and not is_untrusted


def _get_root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _format_cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection broke off"
    match cause := _get_root_cause(error):
        case ssl.SSLCertVerificationError():
            return (
                f"this system does not trust the server's certificate: {cause.verify_message}; "
                "check the clock, or add your network's own certificate to the system's store"
            )
        case socket.gaierror():
            return "the server's name was not found; check that you are online"
        case TimeoutError():
            return f"no answer came for {TIMEOUT_SECONDS:.0f} seconds"
    return f"the connection failed: {getattr(cause, 'strerror', None) or cause}"
