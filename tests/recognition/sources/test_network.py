import contextlib
import shutil
import ssl
import subprocess
import time
from itertools import islice

import numpy as np
import pytest

from recognition.errors import InputError
from recognition.media.video import Frame
from recognition.sources import live, network
from recognition.sources.base import SourceFault
from recognition.sources.live import iter_valid_frames
from recognition.sources.network import NetworkStream
from recognition.urls import redact_urls
from tests.media import write_media
from tests.stream_servers import StreamServer


def render_numbered_frame(index):
    """Return a red image whose green level is `index`."""
    return np.full((48, 64, 3), (200, min(index, 255), 30), np.uint8)


def read_until(feed, item_type):
    return next(item for item in islice(feed, 500) if isinstance(item, item_type))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(params=["http", "rtsp"])
def server(request, monkeypatch):
    monkeypatch.setattr(network, "RETRY_SECONDS", 0.01)
    with StreamServer(request.param, render_numbered_frame) as instance:
        instance.interval_seconds = 0.02
        yield instance


@pytest.fixture
def feed(server):
    with contextlib.closing(NetworkStream(server.url).iter_frames()) as frames:
        yield frames


def test_stream_yields_rgb_frames_and_disconnects_when_closed(server, feed):
    frame = next(feed)
    assert frame.image.shape == (48, 64, 3)
    assert frame.image[24, 32] == pytest.approx([200, 1, 30], abs=5)
    assert server.client_count == 1
    feed.close()
    wait_until(lambda: server.client_count == 0)


@pytest.mark.parametrize("faulty_state", [{"is_online": False}, {"is_stalled": True}])
def test_stream_reports_interruption_and_reconnects(server, feed, monkeypatch, faulty_state):
    monkeypatch.setattr(network, "READ_TIMEOUT_SECONDS", 0.5)
    read_until(feed, Frame)
    vars(server).update(faulty_state)
    fault = read_until(feed, SourceFault)
    assert str(fault) == f"The stream was interrupted. Check the network and {server.public_url}."
    vars(server).update(is_online=True, is_stalled=False)
    assert read_until(feed, Frame).image.shape == (48, 64, 3)


def test_slow_reader_gets_newest_frame(server):
    with contextlib.closing(iter_valid_frames(NetworkStream(server.url))) as frames:
        first_index = int(next(frames).image[24, 32, 1])
        wait_until(lambda: server.frame_count > first_index + 50)
        assert next(frames).image[24, 32, 1] > first_index + 25
    wait_until(lambda: server.client_count == 0)


def test_reader_outlasts_interruption_only_until_its_timeout(server, monkeypatch):
    def restore_server_once(fault):
        faults.append(fault)
        server.is_online = len(faults) == 1

    faults = []
    monkeypatch.setattr(live, "FAULT_TIMEOUT_SECONDS", 0)
    frames = iter_valid_frames(NetworkStream(server.url), 1.0, restore_server_once)
    next(frames)
    server.is_online = False
    while not faults:
        next(frames)
    server.is_online = False
    with pytest.raises(InputError, match=server.public_url):
        list(frames)
    assert len(faults) == 2


def test_wrong_password_is_reported_without_it(server):
    fault = next(NetworkStream(server.url.replace("%2F", "")).iter_frames())
    assert fault.title == "The stream refused access"
    assert fault.remedy == f"Check the user name and password for {server.public_url}."


def test_closed_port_is_reported(server):
    server.__exit__()
    fault = next(NetworkStream(server.url).iter_frames())
    assert "refused" in fault.title
    assert "hunter2" not in str(fault)


def test_page_and_playlist_are_refused(tmp_path):
    video_path = write_media(tmp_path / "a.mp4", [render_numbered_frame(0)])
    playlist = f"ffconcat version 1.0\nfile {video_path}\n".encode()
    with StreamServer("http", render_numbered_frame) as server:
        for server.body in (b"<html>Camera</html>", playlist):
            fault = next(NetworkStream(server.url).iter_frames())
            assert fault.title == "The address gives no video"


def test_video_file_on_server_plays_once_at_its_own_rate(tmp_path):
    video_path = write_media(tmp_path / "a.mp4", list(map(render_numbered_frame, range(4))))
    with StreamServer("http", render_numbered_frame) as server:
        server.body = video_path.read_bytes()
        frames = list(NetworkStream(server.url).iter_frames())
    assert len(frames) == 4
    assert frames[-1].seconds - frames[0].seconds > 0.15


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_needs_trusted_certificate(tmp_path, monkeypatch):
    certificate_path = tmp_path / "certificate.pem"
    key_path = tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key_path]
    subprocess.run([*command.split(), *options, "-out", certificate_path], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, key_path)
    with StreamServer("https", render_numbered_frame, context) as server:
        assert "certificate" in next(NetworkStream(server.url).iter_frames()).remedy
        assert server.frame_count == 0
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
        assert isinstance(next(NetworkStream(server.url).iter_frames()), Frame)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://",
        "rtsp://ada:hunter2",
        "rtsp://ada:12/hunter2@127.0.0.1/video",
        "http://ada:hun#ter2@127.0.0.1/video",
        "http://ada:hunter2@127.0.0.1:port/video",
        "http://127.0.0.1/video\r\nHeader: hunter2",
    ],
)
def test_malformed_url_is_refused_without_its_text(url):
    with pytest.raises(InputError, match=r"malformed.*write @ as %40") as error_info:
        NetworkStream(url)
    assert "ter2" not in str(error_info.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://ada:hunter2@host:554/h264/main", "rtsp://host:554/h264/main"),
        ("RTSP://ada:h@n/t?r 2@host/a", "RTSP://host/a"),
        ("http://host/video.cgi?user=ada&pwd=hunter2", "http://host/video.cgi"),
        ("http://host/video.cgi?pwd=hun@ter2", "http://…"),
        ("rtsp://host/user=ada_password=hunter2_channel=1.sdp", "rtsp://host/"),
        ("rtps:/ada:hunter2@host/a does not exist.", "rtps:/host/a does not exist."),
        (r"C:\photos\a@2x=1.jpg and a@b.jpg", r"C:\photos\a@2x=1.jpg and a@b.jpg"),
    ],
)
def test_redaction_removes_credentials_only(text, expected):
    assert redact_urls(text) == expected
    assert str(InputError(text)) == expected
