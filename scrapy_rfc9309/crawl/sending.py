"""The last step before the download handler: the last check, and telling how the site answered."""

import sys
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from functools import partial
from weakref import WeakSet

from scrapy import Request
from scrapy.downloadermiddlewares.retry import get_retry_request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.httpobj import urlparse_cached

from scrapy_rfc9309.crawl import proof
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.driver import Driver
from scrapy_rfc9309.crawl.fetching.headers import reply_of
from scrapy_rfc9309.crawl.fetching.trouble import is_cut_by_crawl
from scrapy_rfc9309.crawl.loop import Places, own_faults
from scrapy_rfc9309.crawl.private.components import keep_out_of_http_cache
from scrapy_rfc9309.crawl.private.engine import FETCH_KEY, Download, Engine
from scrapy_rfc9309.crawl.recording.fetched import Fetched
from scrapy_rfc9309.crawl.store_link import StoreLink
from scrapy_rfc9309.crawl.waiting.lobby import Lobby
from scrapy_rfc9309.origins.messages import Answered, Ask, Go, TurnUnused, Wait
from scrapy_rfc9309.origins.refusal import NO_REPLY, SERVED, Reply
from scrapy_rfc9309.origins.snapshot import Case
from scrapy_rfc9309.robots import product_token

_MOST_FETCHES = 2000
_OTHER_FILES = 64  # logs, queues, feeds and the store
# A page that fails twice, or as the probe, goes behind all others, in case the fault is its own.
_TO_THE_BACK = 1_000_000
_SET_BACK_KEY = "_rfc9309_set_back"
_MOST_SET_BACKS = 8  # with fewer, a rate limiter costs files that it would have served


class Recalled(IgnoreRequest):
    """Sends a request back, to wait or to be refused by our middleware. No errback sees it."""


class Sending:
    def __init__(
        self,
        engine: Engine,
        config: Config,
        driver: Driver,
        lobby: Lobby,
        store: StoreLink,
        fetched: Fetched | None,
    ) -> None:
        self._engine, self._driver, self._lobby = engine, driver, lobby
        self._store, self._fetched = store, fetched
        settings = engine.crawler.settings
        self._places, self._most_fetches = Places(), _most_fetches(settings)
        self._spares_pages = bool(config.max_backoff) and not config.dry_run
        self._retries = settings.getbool("RETRY_ENABLED")
        self._retried = {None, *map(int, settings.getlist("RETRY_HTTP_CODES"))}
        self._to_retry: WeakSet[Request] = WeakSet()
        self.pages_on_wire = 0

    def send(self, download: Download, request: Request) -> Awaitable[Response]:
        if (pool_size := self._engine.pool_size(request)) or FETCH_KEY in request.meta:
            return self._send_within_limits(download, request, pool_size)
        return self._check_and_send(download, request)

    async def _send_within_limits(
        self, download: Download, request: Request, pool_size: int
    ) -> Response:
        self._driver.under_way.arrive(request)
        async with AsyncExitStack() as places:
            if FETCH_KEY in request.meta:
                await places.enter_async_context(self._places.one_of(self._most_fetches, None))
            if pool_size:  # in the handler's own pool it would be out of reach, and its time run
                pool = urlparse_cached(request)[:2], request.meta.get("proxy")
                await places.enter_async_context(self._places.one_of(pool_size, pool))
            return await self._check_and_send(download, request)

    async def _check_and_send(self, download: Download, request: Request) -> Response:
        case, is_fetch = proof.cases.get(request), FETCH_KEY in request.meta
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
        is_page = not (is_probe or is_fetch)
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
                    self._answered(ask or self._ask_of(request, case), reply, sent_at, is_probe)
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
                status = await self._lobby.wait(ask, status, "turn")
            if not isinstance(status, Go):
                self._driver.under_way.sent_back.add(request)
                raise Recalled
        return ask

    def _answered(self, ask: Ask | None, reply: Reply, sent_at: float, is_probe: bool) -> None:
        if ask:
            self._driver.receive(ask.origin, Answered(ask, reply, sent_at))
            if self._spares_pages and not ask.is_own and reply.kind not in ("served", "denied"):
                self._spare(ask, reply, is_probe=is_probe)

    def _spare(self, ask: Ask, reply: Reply, *, is_probe: bool) -> None:
        """While its site refuses, a page does not use up its retries."""
        request, pages, now = ask.request, ask.origin.pages, time.time()
        is_retried = reply.status in self._retried
        if reply.status and not pages.is_vouched_for(now):
            keep_out_of_http_cache(request)
            is_new_to_scrapy = reply.status not in default_settings.RETRY_HTTP_CODES
            if is_new_to_scrapy and not is_retried and request.method in ("GET", "HEAD"):
                is_retried = True
                self._to_retry.add(request)
        # A spider that retries by itself keeps its own count.
        is_retried &= self._retries and not request.meta.get("dont_retry")
        # A short queue has no back, so one bad page would pause the site again and again.
        set_backs = request.meta.get(_SET_BACK_KEY, 0) // _TO_THE_BACK
        is_at_fault = set_backs >= _MOST_SET_BACKS and not is_probe
        has_retried = is_retried and request.meta.get("retry_times")
        if is_spared := has_retried and pages.holds_back(now) and not is_at_fault:
            request.meta["retry_times"] -= 1
        if is_probe or (is_spared and request.callback is not NO_CALLBACK):
            request.priority -= _TO_THE_BACK
            request.meta[_SET_BACK_KEY] = request.meta.get(_SET_BACK_KEY, 0) + _TO_THE_BACK

    def retry(self, request: Request) -> Request | None:
        """For a refusal that Scrapy's retry middleware does not know, such as a challenge."""
        if not self._to_retry or request not in self._to_retry:
            return None
        self._to_retry.discard(request)
        spider = self._engine.crawler.spider
        if not self._retries or request.meta.get("dont_retry") or spider is None:
            return None
        return get_retry_request(request, spider=spider, reason="the site refuses")


def restore_priority(request: Request) -> None:
    """Before a callback or errback sees a page that was sent to the back."""
    request.priority += request.meta.pop(_SET_BACK_KEY, 0)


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
