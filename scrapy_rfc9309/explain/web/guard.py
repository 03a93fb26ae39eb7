"""Which requests the server takes: small ones, from its own pages, under a loopback name."""

# Much of twisted.web has no annotations.
# mypy: disable-error-code="no-untyped-call"

import re
from io import BytesIO

from twisted.web.http import HTTPChannel
from twisted.web.server import Request

MAX_BODY = 1024 * 1024
_TOO_LARGE = b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\n\r\nA body may have 1 MiB.\n"

# Any port, so that a tunnel works. A rebound DNS name is what this keeps out.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def refusal(request: Request) -> str | None:
    host = request.getHeader("Host") or ""
    if not _LOOPBACK.fullmatch(host):
        return "This server answers only as 127.0.0.1 or localhost."
    if request.method == b"POST" and request.getHeader("Origin") != f"http://{host}":
        return "This server takes a POST only from its own pages."
    return None


class RoomyChannel(HTTPChannel):
    """Twisted hangs up at 16 KiB of headers, which a long URL in Arabic passes once escaped."""

    MAX_LENGTH = totalHeadersSize = 256 * 1024


class SmallRequest(Request):
    """Twisted would take a body of any size, and put a large one on disk."""

    _refused = False

    def gotLength(self, length: int | None) -> None:
        self.content = BytesIO()
        if length is not None and length > MAX_BODY:
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        assert self.content is not None
        if self.content.tell() + len(data) > MAX_BODY:
            self._refuse()
        if not self._refused:
            self.content.write(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if not self._refused:
            super().requestReceived(command, path, version)

    def _refuse(self) -> None:
        if not self._refused:
            self._refused = True
            self.channel.write(_TOO_LARGE)
            self.channel.loseConnection()
