"""A loopback address in front of a loopback server, as a network or a managed service puts one."""

import contextlib
import socket
import threading
import time
from queue import SimpleQueue


class TcpProxy:
    """It adds `round_trip` seconds. New connections go to `target`, and open ones stay put."""

    def __init__(self, target, round_trip=0.0):
        self.target, self.round_trip = target, round_trip
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _start(self._accept)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _start(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        time.sleep(self.round_trip)  # the handshake
        address = "127.0.0.1", self.target
        with contextlib.suppress(OSError), client, socket.create_connection(address) as server:
            answers = _start(self._forward, server, client)
            self._forward(client, server)
            answers.join()

    def _forward(self, source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        under_way = SimpleQueue()
        delivery = _start(_deliver, under_way, sink)
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                under_way.put((time.monotonic() + self.round_trip / 2, data))
        under_way.put(None)
        delivery.join()

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def _deliver(under_way, sink):
    with contextlib.suppress(OSError):
        for due, data in iter(under_way.get, None):
            time.sleep(max(due - time.monotonic(), 0))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


def _start(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
