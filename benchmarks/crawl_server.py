"""The sites that the benchmarks crawl, on loopback only, served by a process of their own."""

import asyncio
import multiprocessing
import re
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection

# Takes a request's target, and gives the status and the body.
Site = Callable[[bytes], Awaitable[tuple[int, bytes]]]

_HEAD = b"HTTP/1.1 %d -\r\nContent-Type: text/%s; charset=utf-8\r\nContent-Length: %d\r\n\r\n"
_PROXIED = re.compile(rb"http://site(\d+)\.(?:example|localhost)(\S*)")
SMALL_PAGE = b"<html><p>A page</p></html>"


@contextmanager
def serving(sites: list[Site | None]) -> Iterator[list[str]]:
    """Yields the origin of each site, on an address of its own. None refuses connections."""
    receiver, sender = multiprocessing.Pipe()
    server = multiprocessing.Process(target=_serve, args=(sites, sender))
    server.start()
    sender.close()
    try:
        yield receiver.recv()
    finally:
        server.terminate()


@contextmanager
def proxy_for(files: list[bytes], pages: list[bytes] | None = None) -> Iterator[str]:
    """A proxy that plays any number of origins: siteN.example has the Nth robots.txt."""
    with serving([partial(any_origin, files, pages or [SMALL_PAGE])]) as [address]:
        yield address


async def any_origin(files: list[bytes], pages: list[bytes], url: bytes) -> tuple[int, bytes]:
    number, path = _PROXIED.match(url).groups()
    if path == b"/robots.txt":
        # No two origins have the same bytes, so nothing can be shared between them.
        return 200, files[int(number) % len(files)] + b"\n# %s\n" % number
    if not path.startswith(b"/articles/"):
        return 404, b""
    return 200, pages[int(path.rpartition(b"/")[2]) % len(pages)]


def _serve(sites: list[Site | None], parent: Connection) -> None:
    async def listen() -> None:
        # A socket that is bound and does not listen keeps its port, and refuses.
        sockets = [socket.socket() for _ in sites]
        for number, (site, bound) in enumerate(zip(sites, sockets, strict=True)):
            bound.bind((f"127.0.{number // 250}.{number % 250 + 1}", 0))
            if site:
                await asyncio.start_server(partial(_answer, site), sock=bound, backlog=1024)
        parent.send(["http://{}:{}".format(*bound.getsockname()) for bound in sockets])
        await asyncio.Event().wait()

    asyncio.run(listen())


async def _answer(site: Site, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            target = (await reader.readuntil(b"\r\n\r\n")).split(maxsplit=2)[1]
            status, body = await site(target)
            kind = b"plain" if target.endswith(b"/robots.txt") else b"html"
            writer.write(_HEAD % (status, kind, len(body)) + body)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()
