"""Scrapy's download handlers, and loopback sites that speak TLS and HTTP/2 to them."""

import contextlib
import queue
import select
import ssl
import threading
import time
from dataclasses import dataclass
from email.message import Message
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import pytest
import trustme

from tests.support.web import Hit, Site, respond


@cache
def _certificate():
    return trustme.CA().issue_cert("127.0.0.1", "localhost")


class TlsSite(Site):
    protocol = "http/1.1"

    def __init__(self, *args, **kwargs):
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.set_alpn_protocols([self.protocol])
        _certificate().configure_cert(self._tls)
        super().__init__(*args, **kwargs)
        self.origin = self.origin.replace("http:", "https:")

    def finish_request(self, connection, address):
        with contextlib.suppress(OSError), self._tls.wrap_socket(connection, True) as secured:
            self.serve(secured, address)

    def serve(self, connection, address):
        super().finish_request(connection, address)


class Http2Site(TlsSite):
    """Gives the same answers as a `Site`, each on a stream."""

    protocol = "h2"

    def serve(self, connection, address):
        _Http2Connection(self, connection).run()


class _Http2Connection:
    """One thread owns the socket. Each answer runs in another, and sends its steps over."""

    def __init__(self, site, connection):
        self.site, self._socket, self._steps = site, connection, queue.SimpleQueue()
        config = h2.config.H2Configuration(client_side=False, header_encoding="utf-8")
        self.h2 = h2.connection.H2Connection(config)
        self.open = True

    def run(self):
        self.h2.initiate_connection()
        try:
            while self.open and not self.site.closed.is_set():
                while not self._steps.empty():
                    self._steps.get()()
                self._socket.sendall(self.h2.data_to_send())
                if self._socket.pending() or select.select([self._socket], [], [], 0.002)[0]:
                    if not (data := self._socket.recv(65536)):
                        return
                    for event in self.h2.receive_data(data):
                        if isinstance(event, h2.events.RequestReceived):
                            stream = _Http2Stream(self, event.stream_id, event.headers)
                            threading.Thread(target=stream.answer, daemon=True).start()
        except h2.exceptions.ProtocolError:
            pass
        finally:
            self.open = False

    def do(self, step):
        done = queue.SimpleQueue()

        def run():
            try:
                done.put(step())
            except h2.exceptions.H2Error as error:
                done.put(error)

        self._steps.put(run)
        while self.open:
            with contextlib.suppress(queue.Empty):
                if not isinstance(result := done.get(timeout=0.1), Exception):
                    return result
                break
        raise BrokenPipeError


class _Http2Stream:
    """As much of a request handler as the answers use."""

    def __init__(self, connection, number, headers):
        self._connection, self._h2, self._number = connection, connection.h2, number
        self.server, self.wfile, self.close_connection = connection.site, self, False
        self.path, self.headers = dict(headers)[":path"], Message()
        for name, value in headers:
            if not name.startswith(":"):
                self.headers[name] = value

    def answer(self):
        site = self.server
        site.hits.append(Hit(self.path, time.time(), self.headers))
        usual = site.robots if self.path.endswith("/robots.txt") else site.page
        with contextlib.suppress(OSError):
            respond(self, site.routes.get(self.path, usual))
            self._connection.do(lambda: self._h2.end_stream(self._number))

    def send_response(self, status):
        self._reply = [(":status", str(status))]

    send_response_only = send_response

    def send_header(self, name, value):
        self._reply.append((name.lower(), value))

    def end_headers(self):
        self._connection.do(lambda: self._h2.send_headers(self._number, self._reply))

    def write(self, data):
        while data:
            data = self._connection.do(lambda data=data: self._send_some(data))

    def _send_some(self, data):
        if self._number not in self._h2.streams or self._h2.streams[self._number].closed:
            raise h2.exceptions.StreamClosedError(self._number)
        while data and (room := min(self._h2.local_flow_control_window(self._number), 16384)):
            self._h2.send_data(self._number, data[:room])
            data = data[room:]
        return data

    def reset_stream(self):
        self._connection.do(lambda: self._h2.reset_stream(self._number, 2))

    def go_away(self):
        self._connection.do(lambda: self._h2.close_connection(2, last_stream_id=0))


def _version(package):
    return tuple(map(int, version(package).split(".")[:2]))


@dataclass(frozen=True)
class Handler:
    name: str
    path: str
    site: type

    @property
    def settings(self):
        module = f"scrapy.core.downloader.handlers.{self.path.partition('.')[0]}"
        if not find_spec(module):
            pytest.skip(f"this Scrapy has no {self.name} handler")
        if (
            self.name == "http2"
            and _version("Twisted") < (26,)
            and _version("pyOpenSSL") >= (26, 2)
        ):
            pytest.skip("this Twisted speaks HTTP/2 only with pyOpenSSL before 26.2")
        handler = f"scrapy.core.downloader.handlers.{self.path}"
        schemes = ["https"] if self.name == "http2" else ["http", "https"]
        return {
            "DOWNLOAD_HANDLERS": dict.fromkeys(schemes, handler),
            "HTTPX_HTTP2_ENABLED": self.site is Http2Site,
        }


HANDLERS = [
    Handler("http11", "http11.HTTP11DownloadHandler", Site),
    Handler("http2", "http2.H2DownloadHandler", Http2Site),
    Handler("httpx", "_httpx.HttpxDownloadHandler", Http2Site),
    Handler("aiohttp", "_aiohttp.AiohttpDownloadHandler", TlsSite),
]
