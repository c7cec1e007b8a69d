"""Network cameras on the loopback interface: MJPEG over HTTP, and H.264 over RTSP."""

import base64
import contextlib
import re
import socketserver
import struct
import threading
from itertools import count
from urllib.parse import quote

import av
import cv2

PASSWORD = "hunter2@/"
_AUTHORIZATION = "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()
_CHALLENGE = 'WWW-Authenticate: Basic realm="camera"'
_RTP_PAYLOAD_TYPE = 96
_RTP_CLOCK_HZ = 90_000
_SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\n"
    f"m=video 0 RTP/AVP {_RTP_PAYLOAD_TYPE}\r\n"
    f"a=rtpmap:{_RTP_PAYLOAD_TYPE} H264/{_RTP_CLOCK_HZ}\r\na=control:track\r\n"
)


class StreamServer(socketserver.ThreadingTCPServer):
    """Serves `render_frame(index)`, an RGB image, to clients that give `PASSWORD`.

    A test may change the public attributes at any time.
    """

    daemon_threads = True

    def __init__(self, scheme, render_frame, tls_context=None):
        super().__init__(("127.0.0.1", 0), _RtspHandler if scheme == "rtsp" else _HttpHandler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        address = f"127.0.0.1:{self.server_address[1]}/video"
        self.url = f"{scheme}://ada:{quote(PASSWORD, safe='')}@{address}?token=hunter2"
        self.public_url = f"{scheme}://{address}"
        self.render_frame = render_frame
        self.interval_seconds = 0.04
        self.is_online = True  # if False, every connection is closed
        self.is_stalled = False  # if True, connections stay open and receive no frame
        self.body = None  # bytes that HTTP serves instead of the stream
        self.frame_count = 0
        self.client_count = 0
        self._closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self._closed.set()
        self.shutdown()
        self.server_close()

    def iter_images(self):
        self.client_count += 1
        try:
            while self.is_online and not self._closed.wait(self.interval_seconds):
                if not self.is_stalled:
                    self.frame_count += 1
                    yield self.render_frame(self.frame_count)
        finally:
            self.client_count -= 1


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):  # the client has disconnected
            while self.server.is_online and (request_line := self.rfile.readline().decode()):
                lines = iter(lambda: self.rfile.readline().decode().strip(), "")
                headers = dict(line.split(": ", 1) for line in lines)
                if not self.respond(request_line.split()[0], headers):
                    return

    def send_message(self, *lines, body=b""):
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + body)


class _HttpHandler(_Handler):
    def respond(self, method, headers):
        if headers.get("Authorization") != _AUTHORIZATION:
            self.send_message("HTTP/1.0 401 Unauthorized", _CHALLENGE, "Content-Length: 0")
        elif body := self.server.body:
            self.send_message("HTTP/1.0 200 OK", f"Content-Length: {len(body)}", body=body)
        else:
            content_type = "Content-Type: multipart/x-mixed-replace; boundary=frame"
            self.send_message("HTTP/1.0 200 OK", content_type)
            for image in self.server.iter_images():
                jpeg = cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()
                part_headers = ("Content-Type: image/jpeg", f"Content-Length: {len(jpeg)}")
                self.send_message("--frame", *part_headers, body=jpeg + b"\r\n")
        return False


class _RtspHandler(_Handler):
    def respond(self, method, headers):
        sequence = f"CSeq: {headers['CSeq']}"
        if headers.get("Authorization") != _AUTHORIZATION:
            self.send_message("RTSP/1.0 401 Unauthorized", sequence, _CHALLENGE)
            return True
        body = _SDP.encode() if method == "DESCRIBE" else b""
        self.send_message(
            "RTSP/1.0 200 OK",
            sequence,
            "Session: 1",
            "Transport: RTP/AVP/TCP;unicast;interleaved=0-1",
            f"Content-Length: {len(body)}",
            body=body,
        )
        if method == "PLAY":
            self._send_video()
        return method != "PLAY"

    def _send_video(self):
        """Send each NAL unit as one RTP packet, interleaved in the RTSP connection."""
        encoder = av.CodecContext.create("libx264", "w")
        encoder.height, encoder.width = self.server.render_frame(0).shape[:2]
        encoder.pix_fmt = "yuv420p"
        encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "slice-max-size": "1400"}
        sequence_numbers = count()
        for index, image in enumerate(self.server.iter_images()):
            timestamp = round(index * self.server.interval_seconds * _RTP_CLOCK_HZ)
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts = index
            units = re.split(b"\0{2,3}\1", b"".join(map(bytes, encoder.encode(frame))))[1:]
            for unit in units:
                marker_and_type = (unit is units[-1]) << 7 | _RTP_PAYLOAD_TYPE
                number = next(sequence_numbers) % 65536
                packet = struct.pack("!BBHII", 0x80, marker_and_type, number, timestamp, 1) + unit
                self.wfile.write(struct.pack("!cBH", b"$", 0, len(packet)) + packet)
