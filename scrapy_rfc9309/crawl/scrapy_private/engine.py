"""What we need of Scrapy's engine and downloader, as abilities that are probed at start-up."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import scrapy
from pydispatch import dispatcher
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

logger = logging.getLogger("scrapy_rfc9309")

Download = Callable[[Request], Awaitable[Response]]
Middlewares = Callable[[Download, Request], Awaitable[Response | Request]]

# Marks our own requests, by value, so that it survives a middleware that copies them.
FETCH_KEY = "_rfc9309_fetch"

# From this version on, Scrapy's own middleware has a close reason for a forbidden start.
REPORTS_FORBIDDEN_START = scrapy.version_info >= (2, 20)

_FEWEST_SLOTS_TO_SPARE_ONE = 8

# Without these a request cannot be followed to the site, and so cannot be paced or stopped there.
_REQUIRED = "downloader.handlers.download_request_async downloader.middleware.download_async"
# Each ability: what it needs of the engine, and what goes missing without it.
_ABILITIES = {
    "scheduler": (
        "_slot.scheduler _slot.nextcall.schedule _slot.inprogress",
        "requests wait in memory, and are not kept for a resume",
    ),
    "handlers": (
        "downloader.handlers._get_handler",
        "with the httpx, aiohttp and HTTP/2 handlers, hanging sites slow the others",
    ),
    "delay": (
        "downloader._get_slot downloader.slots",
        "DOWNLOAD_DELAY does not separate robots.txt from the first page",
    ),
    "items": ("scraper.start_itemproc_async", "a skipped media file does not name its page"),
    "memory": ("scraper.slot.active", "media files that wait for one site can slow the others"),
}


class _Active(set[Request]):
    """The downloader's requests. Only those with a slot count against CONCURRENT_REQUESTS.

    One that waits stays a member, because other packages take a request that is not for finished.
    Our own downloads are no members at all.
    """

    def __init__(self, requests: set[Request], on_free_slot: Callable[[], None]) -> None:
        super().__init__(requests)
        self.with_slots, self._on_free_slot = set(requests), on_free_slot

    def __len__(self) -> int:
        return len(self.with_slots)

    def __bool__(self) -> bool:
        return super().__len__() > 0

    def add(self, request: Request) -> None:
        if FETCH_KEY not in request.meta:
            super().add(request)
            self.with_slots.add(request)

    def remove(self, request: Request) -> None:
        self.discard(request)
        self.free_slot_of(request)

    def free_slot_of(self, request: Request) -> None:
        self.with_slots.discard(request)
        self._on_free_slot()


class Engine:
    def __init__(self, crawler: Crawler) -> None:
        self.crawler, self.stats = crawler, crawler.stats
        self._is_close_asked_for = self.has_finished = False
        self.on_free_slot: Callable[[], None] = lambda: None

    @property
    def _engine(self) -> Any:
        return self.crawler.engine

    @cached_property
    def _abilities(self) -> set[str]:
        able = {name for name, (needs, _) in _ABILITIES.items() if _has(self._engine, needs)}
        if "delay" in able:
            downloader = self._engine.downloader
            key, slot = downloader._get_slot(Request("data:,", meta={"download_slot": FETCH_KEY}))
            del downloader.slots[key]
            able -= set() if hasattr(slot, "lastseen") else {"delay"}
        return able if self._memory_limit else able - {"memory"}

    def can(self, ability: str) -> bool:
        return ability in self._abilities

    def open(self) -> None:
        """Say what this Scrapy lacks, and notice when its close begins."""
        if not _has(self._engine, _REQUIRED):
            raise RuntimeError(
                f"scrapy-rfc9309 cannot work with the downloader of this crawl (Scrapy "
                f"{scrapy.__version__}), so nothing is fetched. Upgrade scrapy-rfc9309, or use "
                "Scrapy's own DOWNLOADER."
            )
        self.own_active()
        if missing := [effect for name, (_, effect) in _ABILITIES.items() if not self.can(name)]:
            logger.warning(
                "Scrapy %s lacks parts that scrapy-rfc9309 uses. The crawl obeys robots.txt, but "
                "%s. A newer scrapy-rfc9309 may mend that.",
                scrapy.__version__,
                "; ".join(missing),
            )
        close = self._engine.close_spider_async

        def note_and_close(*arguments: Any, **named: Any) -> Any:
            self._is_close_asked_for, self.has_finished = True, named.get("reason") == "finished"
            return close(*arguments, **named)

        self._engine.close_spider_async = note_and_close

    @property
    def closing(self) -> bool:
        """No signal tells that a close has begun, yet it waits for all that we keep waiting."""
        return self._is_close_asked_for or self._engine.spider is None

    # The scheduler.

    @property
    def scheduler(self) -> Any:
        return self._engine._slot.scheduler

    def replace_scheduler(self, scheduler: Any) -> None:
        """On the engine and not in the settings, where anything that comes later could undo it.

        A request that `scheduler.takes_back` is not scheduled anew, so no filter can drop it.
        While `scheduler.is_full`, the engine is busy, as it is while its downloader is full.
        """
        engine = self._engine
        crawl, needs_backout = engine.crawl, engine.needs_backout
        engine._slot.scheduler = scheduler
        engine.crawl = lambda request: scheduler.takes_back(request) or crawl(request)
        engine.needs_backout = lambda: needs_backout() or scheduler.is_full()

    def wake(self) -> None:
        """Have the engine look for work, or find that it is idle, now and not in five seconds."""
        if not self.closing and self.can("scheduler"):
            self._engine._slot.nextcall.schedule()

    @property
    def has_feeder(self) -> bool:
        """Whether some code waits for the scheduler to run empty, in order to add requests."""
        return any(True for _ in dispatcher.getAllReceivers(self.crawler, signals.scheduler_empty))

    # The downloader.

    @property
    def is_saturated(self) -> bool:
        return bool(type(self._engine).needs_backout(self._engine))  # without our own limit

    @property
    def is_at_last_slot(self) -> bool:
        downloader = self._engine.downloader
        slots = getattr(downloader, "total_concurrency", 0)
        return _FEWEST_SLOTS_TO_SPARE_ONE <= slots <= len(downloader.active) + 1

    @property
    def has_free_slot(self) -> bool:
        downloader = self._engine.downloader
        return not 0 < getattr(downloader, "total_concurrency", 0) <= len(downloader.active)

    @property
    def downloading(self) -> Collection[Request]:
        """The requests that take a download slot, in the downloader or its middlewares."""
        return self.own_active().with_slots

    def give_up_slot(self, request: Request) -> None:
        self.discount_size(request)
        self.own_active().free_slot_of(request)
        self.wake()

    def take_slot(self, request: Request) -> None:
        active = self.own_active()
        if request in active:  # and was not cancelled meanwhile
            active.with_slots.add(request)

    def own_active(self) -> _Active:
        downloader = self._engine.downloader
        if not isinstance(downloader.active, _Active):
            downloader.active = _Active(downloader.active, lambda: self.on_free_slot())
        return downloader.active

    def discount_size(self, request: Request) -> None:
        """Scrapy 2.20 sets memory aside for each response to come, and stops when it runs out."""
        with suppress(AttributeError):
            self._engine.downloader.middleware._discount_rough_size(request)

    def around_middlewares(
        self, run: Callable[[Middlewares, Download, Request], Awaitable[Response | Request]]
    ) -> None:
        manager = self._engine.downloader.middleware
        manager.download_async = partial(run, manager.download_async)

    def around_sending(self, send: Callable[[Download, Request], Awaitable[Response]]) -> None:
        """No signal marks the moment at which a request has waited out its slot and goes."""
        handlers = self._engine.downloader.handlers
        handlers.download_request_async = partial(send, handlers.download_request_async)

    def count_as_last_download(self, sent: Request, following: Request) -> None:
        """Have DOWNLOAD_DELAY separate a page and a fetch, although their slots differ."""
        downloader = self._engine.downloader
        if self.can("delay") and (sent_in := downloader.slots.get(sent.meta.get("download_slot"))):
            _, slot = downloader._get_slot(following)
            slot.lastseen = max(slot.lastseen, sent_in.lastseen)

    def name_item_pages(self, page: ContextVar[str | None]) -> None:
        """Pipelines are not told which response an item came from."""
        if not self.can("items"):
            return
        process = self._engine.scraper.start_itemproc_async

        async def name_and_process(*arguments: Any, **named: Any) -> None:
            token = page.set(getattr(named.get("response"), "url", None))
            try:
                await process(*arguments, **named)
            finally:
                page.reset(token)

        self._engine.scraper.start_itemproc_async = name_and_process

    # The responses in memory.

    @property
    def scraping(self) -> Iterable[Request]:
        """The requests whose callbacks or items are being processed."""
        return self._engine.scraper.slot.active if self.can("memory") else ()

    @cached_property
    def _memory_limit(self) -> tuple[Any, str] | None:
        owner, name = self._engine.scraper.slot, "max_active_size"
        if "RESPONSE_MAX_ACTIVE_SIZE" in self.crawler.settings:
            owner, name = self._engine.downloader.middleware, "_max_active_size"
        return (owner, name) if name in getattr(owner, "__dict__", ()) else None

    @property
    def memory_limit(self) -> int:
        """The size of responses at which the whole crawl backs off, or 0."""
        return int(getattr(*self._memory_limit)) if self._memory_limit else 0

    @memory_limit.setter
    def memory_limit(self, size: int) -> None:
        if self._memory_limit:
            setattr(*self._memory_limit, size)
            self.wake()


def _has(engine: object, paths: str) -> bool:
    try:
        return all(attrgetter(path)(engine) is not None for path in paths.split())
    except AttributeError:
        return False


def close_as_failed(reason: str) -> Exception:
    """From Scrapy 2.20 on, `scrapy crawl` then exits with 1."""
    close = scrapy.exceptions.CloseSpider
    named: dict[str, Any] = (
        {"error": True} if "error" in inspect.signature(close).parameters else {}
    )
    return close(reason, **named)
