"""The last step before the download handler: the last check, and telling how the site answered."""

import sys
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from functools import partial
from weakref import WeakSet

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.httpobj import urlparse_cached

from scrapy_rfc9309.crawl import decisions
from scrapy_rfc9309.crawl.concurrency import Semaphores, own_faults
from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.fetching.trouble import is_cut_by_crawl
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.retries import Retries
from scrapy_rfc9309.crawl.gate.waiting_room import WaitingRoom
from scrapy_rfc9309.crawl.recording.fetched import Fetched
from scrapy_rfc9309.crawl.scrapy_private.components import (
    keep_out_of_http_cache,
    let_into_http_cache,
)
from scrapy_rfc9309.crawl.scrapy_private.engine import FETCH_KEY, Download, Engine, Middlewares
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.origins.messages import Answered, Ask, Go, TurnUnused, Wait
from scrapy_rfc9309.origins.pause import NO_REPLY, SERVED
from scrapy_rfc9309.origins.snapshot import Case
from scrapy_rfc9309.robots import product_token

_MOST_FETCHES = 2000
_OTHER_FILES = 64  # logs, queues, feeds and the store


class Recalled(IgnoreRequest):
    """Sends a request back, to wait or to be refused by our middleware. No errback sees it."""


class Wire:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        driver: Driver,
        waiting_room: WaitingRoom,
        store: StoreLink,
        fetched: Fetched | None,
    ) -> None:
        self._engine, self._driver, self._waiting_room = engine, driver, waiting_room
        self._store, self._fetched = store, fetched
        settings = engine.crawler.settings
        self._semaphores, self._most_fetches = Semaphores(), _most_fetches(settings)
        self.retries = Retries(engine.crawler, config, driver)
        self.recalled: WeakSet[Request] = WeakSet()  # on their way out through the middlewares
        self.pages_on_wire = 0

    def open(self) -> None:
        self._engine.around_middlewares(self._pass_middlewares)
        self._engine.around_sending(self._send)

    async def _pass_middlewares(
        self, run: Middlewares, download: Download, request: Request
    ) -> Response | Request:
        """They hear of a recall, so that they can clean up. What they make of it does not count."""
        self.recalled.discard(request)
        try:
            result = await run(download, request)
            if request not in self.recalled:
                return result
        except Exception:
            if request not in self.recalled:
                raise
        self.recalled.discard(request)
        let_into_http_cache(request)
        return self._driver.under_way.send_back(request, from_wire=True)

    def _send(self, download: Download, request: Request) -> Awaitable[Response]:
        if (pool_size := self._driver.loader.pool_size(request)) or FETCH_KEY in request.meta:
            return self._send_within_limits(download, request, pool_size)
        return self._check_and_send(download, request)

    async def _send_within_limits(
        self, download: Download, request: Request, pool_size: int
    ) -> Response:
        self._driver.under_way.arrive(request)
        async with AsyncExitStack() as limits:
            if FETCH_KEY in request.meta:
                await limits.enter_async_context(self._semaphores.one_of(self._most_fetches, None))
            if pool_size:  # in the handler's own pool it would be out of reach, and its time run
                pool = urlparse_cached(request)[:2], request.meta.get("proxy")
                await limits.enter_async_context(self._semaphores.one_of(pool_size, pool))
            return await self._check_and_send(download, request)

    async def _check_and_send(self, download: Download, request: Request) -> Response:
        case, is_fetch = decisions.cases.get(request), FETCH_KEY in request.meta
        if self._fetched:
            download = partial(self._fetched.noting, download)
        # Most pages go to an origin that holds nothing back, and need no second check.
        ask, crawler = None, product_token(case.agent) if case else ""
        origin = self._driver.known(case.snapshot.origin) if case and not is_fetch else None
        if not (
            origin and case and case.url == request.url and origin.is_open(crawler, time.time())
        ):
            if (ask := await self._check(request, case)) is None or ask.is_exempt:
                return await download(request)
            origin, crawler = ask.origin, ask.crawler

        sent_at, reply = time.time(), NO_REPLY
        is_probe = ask is not None and origin.pages.pause(sent_at) is not None
        is_page = not (is_probe or is_fetch or request in self._driver.under_way.side_calls)
        self.pages_on_wire += is_page
        if not is_fetch:
            self._store.count_request(origin.name, crawler)
        try:
            response = await download(request)
            reply = reply_of(response)
            return response
        except Exception as error:
            reply = SERVED if is_cut_by_crawl(error) else reply
            raise
        finally:
            self.pages_on_wire -= is_page
            if ask or reply is not SERVED or not origin.pages.is_serving:
                with own_faults():
                    if ask := ask or self._ask_of(request, case):
                        self._driver.receive(ask.origin, Answered(ask, reply, sent_at))
                        self.retries.spare(ask, reply, is_probe=is_probe)
                if origin.turn.holder is request:  # after such a fault, nothing else would end it
                    self._driver.receive(origin, TurnUnused(is_spent=True))

    def _ask_of(self, request: Request, case: Case | None) -> Ask | None:
        if ask := self._driver.ask_of(request, case.agent if case else None, is_sending=True):
            ask.is_cached = None
        return ask

    async def _check(self, request: Request, case: Case | None) -> Ask | None:
        if ask := self._ask_of(request, case):
            status = self._driver.status(ask)
            if isinstance(status, Wait) and request in self._driver.under_way.had_turn:
                ask.has_waited = True
                status = await self._waiting_room.wait(ask, status, "turn")
            if not isinstance(status, Go):
                self.recalled.add(request)
                keep_out_of_http_cache(request)  # for a middleware may answer the exception
                raise Recalled
        return ask


def _most_fetches(settings: BaseSettings) -> int:
    """So that silent sites use up neither the open files nor a limit on connections."""
    if connections := settings.getint("CONCURRENT_CONNECTIONS_PER_HANDLER"):
        return max(connections - settings.getint("CONCURRENT_REQUESTS"), min(connections, 2))
    limit = 512  # of select() on Windows
    if sys.platform != "win32":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0] % sys.maxsize  # -1 is no limit
    # The other half of the spare files is for the connections that Scrapy keeps alive.
    spare = (limit - _OTHER_FILES - settings.getint("CONCURRENT_REQUESTS")) // 2
    return max(min(spare, _MOST_FETCHES), 8)
