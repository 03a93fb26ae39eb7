"""Making Scrapy's own download handlers fit for fetches, by way of their private parts."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from typing import Any

import scrapy
from scrapy import Request
from scrapy.http import Response
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from twisted.python.failure import Failure

# Where to cut a request's body. Its `download_timeout` is then for the whole download.
LIMIT_KEY = "_rfc9309_limit"

_MOST_LOOK_UP_THREADS = 250


def prepare_for_fetches(handler: Any, settings: BaseSettings) -> int:
    """Returns how many connections the handler keeps to one origin, or 0 for any number."""
    ancestry = {cls.__name__ for cls in type(handler).__mro__}
    # Before that setting, a pool held CONCURRENT_REQUESTS, and fetches run beside those.
    is_small = "CONCURRENT_CONNECTIONS_PER_HANDLER" not in settings
    with suppress(AttributeError, KeyError):
        if "HttpxDownloadHandler" in ancestry:
            _time_whole_downloads(handler)
            if is_small:
                handler._limits = copy(handler._limits)
                handler._limits.max_connections = None
                for client in (handler._default_client, *handler._proxy_clients.values()):
                    client._transport._pool._max_connections = sys.maxsize
        elif "AiohttpDownloadHandler" in ancestry:
            connector = handler._session.connector
            connector._limit = 0 if is_small else connector.limit
            return int(connector.limit_per_host)
        elif "H2DownloadHandler" in ancestry and scrapy.version_info < (2, 20):
            _report_failed_connections(handler._pool)
            streams = sys.modules[type(handler._pool).__module__.removesuffix("agent") + "stream"]
            if not hasattr(streams.StreamCloseReason, "STOP_DOWNLOAD"):
                _cut_long_bodies(streams)
    return 0


def add_look_up_threads(settings: BaseSettings, fetches: int) -> None:
    """Names are looked up in ten threads, which ten silent name servers would take from all others.

    A thread starts only when no other is free. A size that the user has set stays.
    """
    name = "REACTOR_THREADPOOL_MAXSIZE"
    reactor: Any = sys.modules.get("twisted.internet.reactor")
    if reactor and settings.getpriority(name) == SETTINGS_PRIORITIES["default"]:
        pool = reactor.getThreadPool()
        size = settings.getint(name) + min(fetches, _MOST_LOOK_UP_THREADS)
        if size > pool.max:
            pool.adjustPoolsize(maxthreads=size)


def _time_whole_downloads(handler: Any) -> None:
    """httpx times each read by itself, so a server that drips can take for ever."""
    download: Callable[[Request], Awaitable[Response]] = handler.download_request

    async def download_request(request: Request) -> Response:
        if LIMIT_KEY not in request.meta:
            return await download(request)
        timeout = request.meta["download_timeout"]
        try:
            return await asyncio.wait_for(download(request), timeout)
        except asyncio.TimeoutError:
            raise TimeoutError(
                f"Getting {request.url} took longer than {timeout} seconds."
            ) from None

    handler.download_request = download_request


def _report_failed_connections(pool: Any) -> None:
    """The HTTP/2 pool tells nobody that a connection failed, and never tries that host again."""
    connect_anew = pool._new_connection

    def fail_waiting(failure: Failure, key: object) -> None:
        for waiting in pool._pending_requests.pop(key, ()):
            if not waiting.called:
                waiting.errback(failure)

    def new_connection(key: object, uri: object, endpoint: Any) -> Any:
        attempts, connect = [], endpoint.connect

        def noting_connect(factory: object) -> Any:
            attempts.append(connect(factory))
            return attempts[-1]

        endpoint.connect = noting_connect
        connection = connect_anew(key, uri, endpoint)
        attempts[0].addErrback(fail_waiting, key)
        return connection

    pool._new_connection = new_connection


def _cut_long_bodies(module: Any) -> None:
    """Before Scrapy 2.18 an HTTP/2 download can only be stopped by throwing its body away."""
    receive = module.Stream.receive_data
    if receive.__module__ == __name__:
        return

    def receive_data(stream: Any, data: bytes, flow_controlled_length: int) -> None:
        receive(stream, data, flow_controlled_length)
        limit = stream._request.meta.get(LIMIT_KEY)
        if limit and stream._response["body"].tell() > limit:
            with suppress(module.StreamClosedError):
                stream._protocol.conn.reset_stream(stream.stream_id, module.ErrorCodes.CANCEL)
            stream.close(module.StreamCloseReason.ENDED)

    module.Stream.receive_data = receive_data
