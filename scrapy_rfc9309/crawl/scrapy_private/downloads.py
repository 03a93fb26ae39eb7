"""Downloads of our own, beside the crawl's."""

import asyncio
from typing import Any

from scrapy import Request
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import CancelledError, Deferred

from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.scrapy_private.handlers import add_look_up_threads, prepare_for_fetches


class Abandoned(Exception):
    """The crawl is closing, and nothing needs the answer any more."""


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
        name = request.meta.get("download_handler") or urlparse_cached(request).scheme
        if name not in self._pool_sizes:
            handlers, settings = self._scrapy.downloader.handlers, self._engine.crawler.settings
            handler = handlers._get_handler(name) if self._engine.can("handlers") else None
            self._pool_sizes[name] = prepare_for_fetches(handler, settings)
        return self._pool_sizes[name]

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
            raise TimeoutError("a downloader middleware did not let the request go") from None
        finally:
            self._downloads.pop(key, None)

    async def _download_past_engine(self, request: Request) -> Response:
        result: Request | Response = request
        while isinstance(result, Request):
            result = await maybe_deferred_to_future(self._scrapy.downloader.fetch(result))
        return result

    def abandon(self) -> None:
        while self._downloads:
            self._downloads.popitem()[1].cancel()
