"""What we need of Scrapy's engine. Its private parts are used only here and in `handlers`."""

import asyncio
import sys
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from scrapy import Request, signals
from scrapy.core.engine import ExecutionEngine
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.statscollectors import StatsCollector
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import CancelledError, Deferred

from scrapy_rfc9309.crawl.handlers import add_look_up_threads, enforce_fetch_limits, lift_pool_limit
from scrapy_rfc9309.crawl.loop import sleep

# Marks our own requests, by value, so that it survives a middleware that copies them.
FETCH_KEY = "_rfc9309_fetch"


class Abandoned(Exception):
    """The crawl is closing, and nothing needs the answer any more."""


class Recalled(IgnoreRequest):
    """Takes a request back out of the downloader before it was sent. No errback sees it."""


class _Active(set[Request]):
    """The requests that count against CONCURRENT_REQUESTS, which our own downloads do not."""

    def __init__(self, requests: Iterable[Request]) -> None:
        super().__init__(requests)
        self.our_own: set[Request] = set()

    def add(self, request: Request) -> None:
        if FETCH_KEY in request.meta:
            self.our_own.add(request)
        else:
            super().add(request)

    def remove(self, request: Request) -> None:
        self.our_own.discard(request)
        self.discard(request)


class Engine:
    def __init__(self, crawler: Crawler, *, is_unobtrusive: bool = False) -> None:
        """If `is_unobtrusive`, our downloads do not count towards CLOSESPIDER_PAGECOUNT."""
        self.crawler = crawler
        self._is_unobtrusive = is_unobtrusive
        self._downloads: set[Deferred[Response]] = set()
        self._pool_size_per_host: dict[str, int] = {}  # by scheme; 0 for no limit

    @property
    def stats(self) -> StatsCollector:
        return self.crawler.stats

    @property
    def _engine(self) -> ExecutionEngine:
        return self.crawler.engine

    @property
    def _downloader(self) -> Any:
        return self.crawler.engine.downloader

    @property
    def closing(self) -> bool:
        """No signal tells that a close has begun, yet it waits for all that we keep waiting."""
        slot = self._engine._slot
        return slot is None or slot.closing is not None

    @property
    def scheduler(self) -> BaseScheduler:
        assert self._engine._slot
        return self._engine._slot.scheduler

    def replace_scheduler(self, scheduler: BaseScheduler) -> None:
        """On the engine and not in the settings, where anything that comes later could undo it."""
        assert self._engine._slot
        self._engine._slot.scheduler = scheduler

    def wake(self) -> None:
        """Have the engine look for work, or find that it is idle, now and not in five seconds."""
        if (slot := self._engine._slot) and not self.closing:
            slot.nextcall.schedule()

    @property
    def is_saturated(self) -> bool:
        return self._engine.needs_backout()

    @property
    def downloading(self) -> Collection[Request]:
        """The requests that take a download slot, in the downloader or its middlewares."""
        return self._engine.downloader.active

    def is_in_downloader(self, request: Request) -> bool:
        return request in self.downloading or request in getattr(self.downloading, "our_own", ())

    def is_in_progress(self, request: Request) -> bool:
        assert self._engine._slot
        return request in self._engine._slot.inprogress

    @property
    def scraping(self) -> Collection[Request]:
        """The requests whose callbacks or items are being processed."""
        assert self._engine.scraper.slot
        return self._engine.scraper.slot.active

    def limit_scraper(self, size: int) -> None:
        slot = self._engine.scraper.slot
        assert slot
        if slot.max_active_size != size:
            slot.max_active_size = size
            self.wake()

    def downloads_from(self, host: str) -> int:
        slot = self._downloader.slots.get(host)
        return len(slot.active) if slot else 0

    @contextmanager
    def uncounted(self, request: Request) -> Iterator[None]:
        """Have a request in a middleware give up its download slot for a while."""
        self._downloader.active.discard(request)
        self.wake()
        try:
            yield
        finally:
            self._downloader.active.add(request)

    def recall(self, is_wanted_back: Callable[[Request], bool]) -> None:
        """Fail, with Recalled, requests that have passed the middlewares and are not sent yet."""
        downloader = self._downloader
        our_own = getattr(self.downloading, "our_own", ())
        hosts = {request.meta.get("download_slot") for request in (*self.downloading, *our_own)}
        for slot in filter(None, map(downloader.slots.get, hosts)):
            recalled = [queued for queued in slot.queue if is_wanted_back(queued[0])]
            for queued in recalled:
                slot.queue.remove(queued)
            for request, result in recalled:
                self.crawler.signals.send_catch_log(
                    signals.request_left_downloader, request=request, spider=self.crawler.spider
                )
                result.errback(Recalled())

    async def download(self, request: Request) -> Response:
        """Download a request of our own, beside CONCURRENT_REQUESTS. May raise Abandoned."""
        await self._wait_for_connection(request)
        add_look_up_threads(self.crawler.settings, len(self._downloads) + 1)
        if not isinstance(self._downloader.active, _Active):
            self._downloader.active = _Active(self._downloader.active)
        get = self._download_past_engine if self._is_unobtrusive else self._engine.download_async
        download = deferred_from_coro(get(request))
        self._downloads.add(download)
        try:
            return await maybe_deferred_to_future(download)
        except (CancelledError, asyncio.CancelledError):
            if download in self._downloads:
                raise
            raise Abandoned from None
        finally:
            self._downloads.discard(download)

    async def _download_past_engine(self, request: Request) -> Response:
        result: Request | Response = request
        while isinstance(result, Request):
            result = await maybe_deferred_to_future(self._downloader.fetch(result))
        return result

    def call_before_sending(self, callback: Callable[[Request], None]) -> None:
        """No signal marks the moment at which a request has waited out DOWNLOAD_DELAY and goes."""
        handlers = self._downloader.handlers
        send = handlers.download_request_async

        def note_and_send(request: Request) -> Any:
            callback(request)
            return send(request)

        handlers.download_request_async = note_and_send

    def abandon_downloads(self) -> None:
        while self._downloads:
            self._downloads.pop().cancel()

    def count_as_last_download(self, fetch: Request, page: Request) -> None:
        """Have DOWNLOAD_DELAY separate a page from a fetch that went out in another slot."""
        downloader = self._downloader
        if sent_in := downloader.slots.get(downloader.get_slot_key(fetch)):
            _, slot = downloader._get_slot(page)
            slot.lastseen = max(slot.lastseen, sent_in.lastseen)

    async def _wait_for_connection(self, request: Request) -> None:
        """Time in a handler's pool would count against the time-out, and look like an outage."""
        url = urlparse_cached(request)
        if url.scheme not in self._pool_size_per_host:
            handler = self._downloader.handlers._get_handler(url.scheme)
            self._pool_size_per_host[url.scheme] = lift_pool_limit(handler)
            enforce_fetch_limits(handler)
        if size := self._pool_size_per_host[url.scheme]:
            until = time.monotonic() + self.crawler.settings.getfloat("DOWNLOAD_TIMEOUT")
            while self._connections_to(request) >= size and time.monotonic() < until:
                await sleep(0.05)

    def _connections_to(self, request: Request) -> int:
        url = urlparse_cached(request)
        slot = self._downloader.slots.get(url.hostname)
        return (
            sum(urlparse_cached(sent)[:2] == url[:2] for sent in slot.transferring) if slot else 0
        )


def push_to_disk(scheduler: Any, request: Request) -> bool:
    """Put a request in the JOBDIR of Scrapy's scheduler, past its duplicate filter."""
    return bool(scheduler._dqpush(request))


def redis_codec(queue: Any) -> tuple[Callable[[Request], Any], Callable[[Any], Request]]:
    """How a queue of scrapy-redis writes and reads a request."""
    return queue._encode_request, queue._decode_request


def in_one_shot_command() -> bool:
    """Whether `scrapy shell`, `fetch` or `view` is running, where a person waits for one page.

    Scrapy sets no flag for them, and takes the command's name out of `sys.argv`.
    """
    main_frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return any(
        frame.f_globals.get("__name__") in ("scrapy.commands.shell", "scrapy.commands.fetch")
        for frame, _ in traceback.walk_stack(main_frame)
    )
