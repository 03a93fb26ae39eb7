"""Loopback sites that answer as a test tells them, and remember what they received."""

import contextlib
import socket
import struct
import threading
import time
from dataclasses import dataclass
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise


@dataclass
class Hit:
    path: str
    at: float
    headers: Message


def reply(status=200, body=b"", headers=None, delay=0):
    """An answer. Any function of the request handler is one too; so is a status, or a body."""

    def answer(handler):
        handler.server.closed.wait(delay)
        data = body.encode() if isinstance(body, str) else body
        handler.send_response_only(status)
        usual = {"Date": formatdate(usegmt=True), "Content-Length": len(data)}
        for name, values in {**usual, **(headers or {})}.items():
            for value in values if isinstance(values, list) else [values]:
                handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(data)

    return answer


def redirect(location, status=302):
    return reply(status, headers={"Location": location})


def hang(handler):
    handler.server.closed.wait(120)
    handler.close_connection = True


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(handler.connection.detach())
    handler.close_connection = True


def in_turn(*answers):
    """Give each answer once, and the last from then on."""
    left = list(answers)
    return lambda handler: respond(handler, left.pop(0) if len(left) > 1 else left[0])


def at_first(seconds, answer, later="page"):
    """Give `answer` for so long after the first request."""
    started = []

    def choose(handler):
        started.append(time.monotonic())
        respond(handler, answer if started[-1] < started[0] + seconds else later)

    return choose


def respond(handler, answer):
    if isinstance(answer, int):
        answer = reply(answer)
    elif isinstance(answer, str | bytes):
        answer = reply(200, answer)
    answer(handler)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        site.hits.append(Hit(self.path, time.time(), self.headers))
        is_robots = self.path.endswith("/robots.txt")
        respond(self, site.routes.get(self.path, site.robots if is_robots else site.page))

    do_POST = do_CONNECT = do_GET

    def handle(self):
        with contextlib.suppress(OSError):  # the client hung up
            super().handle()

    def log_message(self, *args):
        pass


class Site(ThreadingHTTPServer):
    """One origin. It also serves as a proxy: paths are then whole URLs."""

    request_queue_size = 256

    def __init__(self, robots=404, routes=None, page="page", host="127.0.0.1", port=0):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.robots, self.routes, self.page = robots, routes or {}, page
        self.hits = []
        self.closed = threading.Event()
        self.origin = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the base class's DNS look-up
        self.server_address = self.socket.getsockname()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self.process_request(*self.socket.accept())

    def close(self):
        self.closed.set()
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def url(self, path="/page"):
        return self.origin + path

    def urls(self, count, prefix="/page"):
        return [self.url(f"{prefix}{number}") for number in range(count)]

    @property
    def fetches(self):
        return [hit for hit in self.hits if hit.path.endswith("/robots.txt")]

    @property
    def page_hits(self):
        return [hit for hit in self.hits if not hit.path.endswith("/robots.txt")]

    @property
    def pages(self):
        return [hit.path for hit in self.page_hits]

    @property
    def gaps(self):
        return [b.at - a.at for a, b in pairwise(self.page_hits)]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
