import contextlib
import hashlib
import http.server
import shutil
import socket
import ssl
import subprocess
import sys
import threading

import pytest
import tenacity

from recognition.engines import http_client
from recognition.engines.download import Download, download_file
from recognition.errors import ModelPackError
from recognition.progress import ignore_progress

CONTENT = bytes(range(256)) * 1000


class Handler(http.server.BaseHTTPRequestHandler):
    """Sends the server's scripted `responses` in order, and then the file."""

    def do_GET(self):
        self.server.request_count += 1
        self.server.last_path = self.path
        response = next(self.server.responses, "file")
        if isinstance(response, int):
            return self.send_error(response)
        if response == "stall":
            return self.rfile.read(1)  # until the client times out
        self.send_response(302 if response == "redirect" else 200)
        self.send_header("Location", "/elsewhere")
        if response != "unbounded":
            self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        with contextlib.suppress(OSError):
            bodies = {"truncated": CONTENT[:999], "modified": CONTENT[::-1]}
            self.wfile.write(bodies.get(response, CONTENT))
            while response == "unbounded":
                self.wfile.write(CONTENT)
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    def fetch(*responses, tls=None, progress=ignore_progress, paths=("model",)):
        server.responses = iter(responses)
        server.request_count = 0
        if tls:
            server.tls = tls
        origin = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        urls = tuple(f"{origin}/{path}" for path in paths)
        download = Download("Model", urls, hashlib.sha256(CONTENT).hexdigest(), 1, "")
        return download_file(download, tmp_path / "output", progress).read_bytes()

    class Server(http.server.ThreadingHTTPServer):
        tls = None

        def get_request(self):
            client, address = super().get_request()
            return self.tls.wrap_socket(client, server_side=True) if self.tls else client, address

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(http_client, "RETRY_WAIT", tenacity.wait_none())
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        fetch.server = server
        yield fetch
        server.shutdown()


@pytest.mark.parametrize("responses", [(503, "truncated"), (429, "redirect")])
def test_transient_failure_is_retried(fetch, responses):
    assert fetch(*responses) == CONTENT
    assert fetch.server.request_count == 3


@pytest.mark.parametrize(
    ("response", "message", "request_count"),
    [
        (503, "answered 503", 3),
        ("truncated", "broke off", 3),
        (404, "answered 404", 1),
        ("unbounded", "wrong checksum", 1),
    ],
)
def test_persistent_failure_raises_with_cause_and_writes_nothing(
    fetch, tmp_path, response, message, request_count
):
    with pytest.raises(ModelPackError, match=message):
        fetch(*[response] * 9)
    assert fetch.server.request_count == request_count
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize("responses", [("modified",), (404,), (503, 503, 503)])
def test_second_mirror_is_used_when_first_fails(fetch, responses):
    assert fetch(*responses, paths=("primary", "mirror")) == CONTENT
    assert fetch.server.last_path == "/mirror"
    assert fetch.server.request_count == len(responses) + 1


def test_second_mirror_is_not_contacted_when_first_succeeds(fetch):
    assert fetch(paths=("primary", "mirror")) == CONTENT
    assert fetch.server.request_count == 1


def test_error_names_the_failure_of_each_mirror(fetch, tmp_path):
    with pytest.raises(ModelPackError, match=r"publisher has changed it.*answered 404"):
        fetch("modified", 404, paths=("primary", "mirror"))
    assert not (tmp_path / "output").exists()


def test_progress_reaches_content_length(fetch):
    reports = []
    fetch(progress=lambda *report: reports.append(report))
    assert reports[-1] == ("Downloading Model", len(CONTENT), len(CONTENT))


def test_error_reports_timeout(fetch, monkeypatch):
    monkeypatch.setattr(http_client, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(ModelPackError, match="no answer came"):
        fetch(*["stall"] * 3)


def test_error_reports_failed_name_resolution(fetch, monkeypatch):
    def fail_to_resolve(*_):
        raise socket.gaierror(-3, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", fail_to_resolve)
    with pytest.raises(ModelPackError, match="check that you are online"):
        fetch()


def test_cancellation_propagates_without_retry(fetch):
    def cancel(task, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch(progress=cancel)
    assert fetch.server.request_count == 1


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("openssl"),
    reason="needs openssl, and a certificate store that SSL_CERT_FILE can redirect",
)
def test_certificate_is_verified_with_the_system_store(fetch, tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem "
        "-subj /CN=company -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with pytest.raises(
        ModelPackError, match=r"does not trust the server's certificate: self.signed"
    ):
        fetch(tls=tls)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
    assert fetch(tls=tls) == CONTENT
