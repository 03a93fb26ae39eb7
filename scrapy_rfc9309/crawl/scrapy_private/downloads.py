"""Downloads of our own, beside the crawl's."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any, NamedTuple

from scrapy import Request, signals
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import CancelledError, Deferred

from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.scrapy_private.handlers import add_look_up_threads, prepare_for_fetches


class Abandoned(Exception):
    """The crawl is closing, and nothing needs the answer any more."""


class Step(NamedTuple):
    """One call of a downloader middleware for a request of ours."""

    middleware: str  # the import path of its class
    method: str
    request: Request
    response: Response | None  # that `process_response` is given
    run: Callable[[], Any]


class OwnDownloads:
    def __init__(self, engine: Engine, *, is_unobtrusive: bool) -> None:
        """If `is_unobtrusive`, they do not count towards CLOSESPIDER_PAGECOUNT."""
        self._engine, self._is_unobtrusive = engine, is_unobtrusive
        self._downloads: dict[int, Deferred[Response]] = {}
        self._pool_sizes: dict[str, int] = {}

    @property
    def _scrapy(self) -> Any:
        return self._engine.crawler.engine

    def pool_size(self, request: Request) -> int:
        """How many connections the request's handler keeps to one origin, or 0 for any number."""
        name = _handler_name(request)
        if name not in self._pool_sizes:
            settings = self._engine.crawler.settings
            self._pool_sizes[name] = prepare_for_fetches(self._handler(name), settings)
        return self._pool_sizes[name]

    def has_built_in_handler(self, request: Request) -> bool:
        return type(self._handler(_handler_name(request))).__module__.startswith("scrapy.")

    def _handler(self, name: str) -> object:
        if not self._engine.can("handlers"):
            return None
        return self._scrapy.downloader.handlers._get_handler(name)

    def around_project_middlewares(self, take_step: Callable[[Step], Awaitable[Any]]) -> None:
        """Have `take_step` make each call of a project's own middleware for a request of ours.

        Nothing else tells which middleware has failed on a request, replaced it or kept it.
        """
        with suppress(AttributeError):
            manager = self._scrapy.downloader.middleware
            needing_spider = manager._mw_methods_requiring_spider
            for name in ("process_request", "process_response", "process_exception"):
                methods: deque[Callable[..., Any]] = deque()
                for method in manager.methods[name]:
                    methods.append(_watched(method, name, take_step))
                    if method in needing_spider:
                        needing_spider.add(methods[-1])
                manager.methods[name] = methods

    def ignore_stops(self, is_spared: Callable[[Request], bool], but_from: object) -> None:
        """Keep signal handlers, all but one, from ending some downloads with StopDownload.

        They are still called. Download handlers look for that exception in what they returned.
        """
        manager: Any = self._engine.crawler.signals
        send = manager.send_catch_log

        def send_catch_log(signal: object, **named: Any) -> Any:
            results = send(signal, **named)
            may_stop = signal is signals.bytes_received or signal is signals.headers_received
            if may_stop and "request" in named and is_spared(named["request"]):
                return [(handler, result) for handler, result in results if handler == but_from]
            return results

        manager.send_catch_log = send_catch_log

    async def download(self, request: Request) -> Response:
        """Download a request of our own, beside CONCURRENT_REQUESTS. May raise Abandoned."""
        key = request.meta[FETCH_KEY]
        self.pool_size(request)
        add_look_up_threads(self._engine.crawler.settings, len(self._downloads) + 1)
        self._engine.own_active()
        get = self._download_past_engine if self._is_unobtrusive else self._scrapy.download_async
        download = self._downloads[key] = deferred_from_coro(get(request))
        try:
            return await maybe_deferred_to_future(download)
        except (CancelledError, asyncio.CancelledError):
            if key not in self._downloads:
                raise Abandoned from None
            raise TimeoutError("the download was cancelled") from None
        finally:
            self._downloads.pop(key, None)

    async def _download_past_engine(self, request: Request) -> Response:
        result: Request | Response = request
        while isinstance(result, Request):
            result = await maybe_deferred_to_future(self._scrapy.downloader.fetch(result))
        return result

    def cancel(self, key: int) -> None:
        """End the download whose request has this FETCH_KEY, with a TimeoutError."""
        if key in self._downloads:
            self._downloads[key].cancel()

    def abandon(self) -> None:
        while self._downloads:
            self._downloads.popitem()[1].cancel()


def _handler_name(request: Request) -> str:
    return request.meta.get("download_handler") or urlparse_cached(request).scheme


def _watched(
    method: Callable[..., Any], name: str, take_step: Callable[[Step], Awaitable[Any]]
) -> Callable[..., Any]:
    """Scrapy's own middlewares and our gate are left as they are."""
    owner = getattr(method, "__self__", None)
    cls = type(owner)
    is_gate = any(base.__module__.startswith("scrapy_rfc9309.") for base in cls.__mro__)
    if is_gate or cls.__module__.startswith("scrapy."):
        return method
    named = method if owner is None else cls
    path = f"{named.__module__}.{getattr(named, '__qualname__', name)}"

    @wraps(method)
    def call(*, request: Request, **arguments: Any) -> Any:
        if FETCH_KEY not in request.meta:
            return method(request=request, **arguments)
        run = partial(method, request=request, **arguments)
        return take_step(Step(path, name, request, arguments.get("response"), run))

    return call
