"""The crawl's driver and state machines, for commands: no scheduler, no skips, no long waits."""

import time
from collections.abc import Callable
from dataclasses import replace

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncio import create_looping_call

from scrapy_rfc9309.crawl import decisions
from scrapy_rfc9309.crawl.concurrency import Latch, spawn
from scrapy_rfc9309.crawl.exceptions import refusal_for
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.waiting_room import WaitingRoom
from scrapy_rfc9309.crawl.gate.wire import Wire
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.signing import Signer
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.explain.errors import Problem
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report import words
from scrapy_rfc9309.origins.messages import Ask, Deny, Status, Wait
from scrapy_rfc9309.origins.wording import site_grounds
from scrapy_rfc9309.stores.protocol import Store

_AGENT_KEY = "_rfc9309_agent"
_LONGEST_PAUSE = 60.0  # that a command sits out
_ORIGINS_IN_MEMORY = 200
_TICK = 0.25
_SITES_READ_EVERY = 2.0


class Crawl:
    """It is also the downloader middleware, which all of the command's requests pass."""

    def __init__(self, crawler: Crawler, project: Project, store: Store | None) -> None:
        config = project.config
        self.config = config = replace(
            config,
            dry_run=False,
            cache_size=_ORIGINS_IN_MEMORY,
            fetch_meta=(*config.fetch_meta, _AGENT_KEY),
        )
        try:
            self._signer = Signer.from_config(config, crawler)
        except ValueError as error:
            raise Problem(str(error)) from None
        self._project, self.engine = project, Engine(crawler)
        self._store = StoreLink(store, crawler.stats, config.keep_days, lambda: False)
        self.driver = Driver(self.engine, config, self._store, project.site_rule, lambda *_: None)
        waiting_room = WaitingRoom(self.engine, self.driver)
        self._sending = Wire(self.engine, config, self.driver, waiting_room, self._store, None)
        self._ticker, self._sites_read_at = create_looping_call(self._tick), time.monotonic()

    async def open(self) -> None:
        if self._signer:
            self.engine.around_sending(self._signer.send)
        self.driver.loader.open()
        self._sending.open()
        await self._read_pauses()
        self._ticker.start(_TICK, now=False)

    async def close(self) -> None:
        self._ticker.stop()
        await self.driver.loader.close()
        self.driver.close()
        await self._store.close()

    def _tick(self) -> None:
        self._store.tick()
        self.driver.under_way.tick()
        self.driver.forget_unused()
        spawn(self._read_pauses())

    async def _read_pauses(self) -> None:
        self.driver.take_over(await self._store.new_pauses())

    def reread_sites(self) -> None:
        """If it is time to: a long check, too, must heed a block that comes in its course."""
        if time.monotonic() > self._sites_read_at + _SITES_READ_EVERY:
            self._sites_read_at = time.monotonic()
            self._project.reread_sites()
            self.driver.sites_changed()

    def request(self, url: str, agent: str) -> Request:
        # The project's middlewares set its own header, which may differ from its robots.txt agent.
        headers = {} if agent == self._project.own_agent else {"User-Agent": agent}
        return Request(url, headers=headers, meta={_AGENT_KEY: agent})

    async def download(self, request: Request) -> Response:
        return await self.engine.crawler.engine.download_async(request)

    def ask_of(self, request: Request) -> Ask | None:
        return self.driver.ask_of(request, request.meta.get(_AGENT_KEY))

    async def wait(self, ask: Ask, is_enough: Callable[[], bool] = lambda: False) -> Status | None:
        """None once `is_enough`. A Wait if that is for an outage, or for a long pause or hold."""
        while not is_enough():
            self.reread_sites()
            status = self.driver.status(ask)
            if not isinstance(status, Wait) or self._is_too_long(status):
                return status
            changed = Latch()
            self.driver.sleep(ask.origin, status.until, changed.open)
            await changed.wait()
        return None

    def _is_too_long(self, wait: Wait) -> bool:
        longest = min(_LONGEST_PAUSE, self.config.holding.timeout)
        return wait.reason == "outage" or wait.ends - time.time() > longest

    async def process_request(self, request: Request) -> None:
        self.driver.under_way.enter(request)
        if ask := self.ask_of(request):
            status = await self.wait(ask)
            if isinstance(status, Wait):
                raise Unsent(why_waiting(ask, status))
            if isinstance(status, Deny):
                raise Unsent(_why_refused(ask, status))
            if status and status.case:
                decisions.cases[request] = status.case
        self.driver.under_way.pass_on(request)
        # Scrapy would keep a connection to each of a corpus's origins, and run out of files.
        request.headers.setdefault(b"Connection", b"close")
        if self._signer:
            self._signer.note_request(request)

    def process_response(self, request: Request, response: Response) -> Response:
        self.driver.under_way.leave(request, is_spent=True)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self.driver.under_way.leave(request)


class Unsent(IgnoreRequest):
    """Its text says why."""


def why_waiting(ask: Ask, wait: Wait) -> str:
    if refusal := wait.refusal:
        until = words.local_time(refusal.until, "%Y-%m-%d %H:%M:%S %Z")
        return f"the site is paused until {until}, after {refusal.answer}"
    if wait.reason == "hold" and ask.origin.site:
        return site_grounds(ask.origin.site)
    return "robots.txt is unreachable"


def _why_refused(ask: Ask, refuse: Deny) -> str:
    if refuse.cause == "blocked" and ask.origin.site:
        return site_grounds(ask.origin.site)
    return str(refusal_for(refuse.cause, refuse.decision))
