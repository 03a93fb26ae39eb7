"""Bringing a well-known file up to date: from the store if that will do, else from the site."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

from scrapy import Request, signals
from scrapy.http import TextResponse

from scrapy_rfc9309.crawl.concurrency import OWN_FAULT, Latch, own_faults, sleep, spawn
from scrapy_rfc9309.crawl.fetching.fetcher import Fetcher
from scrapy_rfc9309.crawl.parser import Rfc9309RobotParser
from scrapy_rfc9309.crawl.scrapy_private.downloads import Abandoned
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.store.link import LEASE_SECONDS, StoreLink
from scrapy_rfc9309.origins.files import GetFile, newer
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import FileArrived
from scrapy_rfc9309.origins.record import Fetch, Record, as_it_counts, record_after
from scrapy_rfc9309.origins.snapshot import NO_RULES
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import failure
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.stores.protocol import Lease
from scrapy_rfc9309.usage.tdmrep import TdmRep

logger = logging.getLogger("scrapy_rfc9309")

_FIRST_POLL, _LONGEST_POLL = 0.1, 1.0
_PAUSE_WHILE_CLOSING = 5.0


@dataclass(slots=True, eq=False)
class _Load:
    origin: Origin
    get: GetFile
    deliver: Callable[[FileArrived], None]
    record: Record | None
    # The last good file, if this load has brought another than the known one.
    body: bytes = b""
    content: Any = None
    done: Latch = field(default_factory=Latch)
    is_abandoned: bool = False

    @property
    def is_unwanted(self) -> bool:
        return self.is_abandoned or bool(self.origin.site and self.origin.site.block)


class Loader:
    def __init__(self, engine: Engine, config: Config, store: StoreLink) -> None:
        self.fetcher = Fetcher(engine, config)
        self._engine, self._store = engine, store
        self._is_dry_run = config.dry_run
        self._running: set[_Load] = set()

    def open(self) -> None:
        """Once the engine exists. What is put around the wire here runs after the gate's wait."""
        self.fetcher.client.open()

    def pool_size(self, request: Request) -> int:
        """How many connections the request's handler keeps to one origin, or 0 for any number."""
        return self.fetcher.client.downloads.pool_size(request)

    def start(self, origin: Origin, get: GetFile, deliver: Callable[[FileArrived], None]) -> None:
        """Whatever happens, the last that is delivered has an `as_of`."""
        load = _Load(origin, get, deliver, get.known)
        self._running.add(load)
        spawn(self._run(load))

    def abandon(self) -> None:
        for load in self._running:
            load.is_abandoned = True
        self.fetcher.client.downloads.abandon()

    async def close(self) -> None:
        self.abandon()
        for load in list(self._running):
            await load.done.wait()

    async def _run(self, load: _Load) -> None:
        name, get, pause = load.origin.name, load.get, _FIRST_POLL
        try:
            while (arrived := await self._attempt(load)) is None:
                await sleep(pause)
                pause = min(pause * 1.5, _LONGEST_POLL)
        except Abandoned:
            arrived = FileArrived(get, as_of=time.time())
        except Exception as error:
            # Nothing is stored, as the site is not to blame. But its rules are not known either.
            logger.exception("%s, while getting the %s of %s", OWN_FAULT, get.name, name)
            now, text = time.time(), f"{OWN_FAULT}: {type(error).__name__}"
            fault = Fetch("unreachable", now, get.agent, error=text, trouble="project")
            arrived = FileArrived(get, record_after(name, load.record, fault), as_of=now)
        with own_faults():
            await self._send_robots_parsed(load)
        self._running.discard(load)
        load.done.open()
        load.deliver(arrived)

    async def _attempt(self, load: _Load) -> FileArrived | None:
        """None if another process is fetching."""
        name, get = load.origin.name, load.get
        if load.is_unwanted:
            raise Abandoned
        kind = "fetch" if get.name == "robots.txt" else "tdmrep"
        lease = Lease(f"{kind}:{name} {get.crawler}", token_hex(8), LEASE_SECONDS)
        found = await self._store.look_up(name, get._replace(known=load.record), lease)
        try:
            if (record := newer(load.record, found.record, time.time())) is not load.record:
                assert record
                load.deliver(FileArrived(get, record, self._read(load, record, found.body)))
            if not get.is_due(record, now := time.time()):
                return FileArrived(get, record, as_of=now)
            if not found.may_fetch or load.is_unwanted:
                return None
            fetch, body = await self._fetch(load)
            may_be_ours = self._engine.closing and fetch.status is None  # a close cuts downloads
            if not fetch.good and (load.is_unwanted or may_be_ours):
                retry_at = time.monotonic() + _PAUSE_WHILE_CLOSING
                while not load.is_unwanted and time.monotonic() < retry_at:
                    await sleep(_FIRST_POLL)  # or those who still wait would ask again at once
                raise Abandoned
            record = record_after(name, record, fetch)
            self._store_result(get, record, fetch, body)
        finally:
            if found.is_leased:
                self._store.release(lease)
        content = self._read(load, record, body)
        return FileArrived(get, record, content, as_of=fetch.at, is_fetched=True)

    def _store_result(self, get: GetFile, record: Record, fetch: Fetch, body: bytes) -> None:
        if fetch.trouble == "project":  # it says nothing of the site
            return
        if get.name == "robots.txt":
            self._store.add_fetch(record.origin, fetch, body)
        elif fetch.good or record.last_good is None:  # else the stored copy stays as it is
            self._store.add_tdmrep(record, body)

    async def _fetch(self, load: _Load) -> tuple[Fetch, bytes]:
        name, get = load.origin.name, load.get
        if get.name == "robots.txt":
            known = load.origin.files(get.crawler).robots.content
            return await self.fetcher.fetch(name, load.record, get.cause, get.agent, known=known)
        fetch, body = await self.fetcher.fetch_tdmrep(name, get.cause, get.agent)
        fetch = as_it_counts(load.record, fetch)
        if not (fetch.good or self._engine.closing):
            how = "by its last copy" if load.record and load.record.last_good else "without it"
            logger.info(
                "%s/.well-known/tdmrep.json was not read (%s), and the crawl goes on %s",
                *(name, failure(fetch), how),
                extra={"spider": self._engine.crawler.spider},
            )
        return fetch, body

    def _read(self, load: _Load, record: Record, body: bytes | None) -> Any:
        """Take up a new record. Returns its file, or None if that is the known one."""
        known, good = load.record and load.record.last_good, record.last_good
        content: Any = None
        if good and not (known and known.version == good.version):
            if load.get.name == "tdmrep.json":
                content = TdmRep.parse(body or b"" if good.version else b"[]")
            else:
                content = RobotsTxt.parse(body) if good.version and body else NO_RULES
            load.body, load.content = body or b"", content
        load.record = record
        return content

    async def _send_robots_parsed(self, load: _Load) -> None:
        """Only for the file that ends up in force, as a SitemapSpider heeds just one signal."""
        signal = getattr(signals, "robots_parsed", None)  # Scrapy 2.18 and later
        good = load.record.last_good if load.record else None
        if signal is None or good is None or load.content is None or load.get.name != "robots.txt":
            return
        if self._is_dry_run:  # Scrapy's own middleware is in charge, and sends it
            return
        url, page = robots_url(load.origin.name), load.get.cause
        response = TextResponse(
            good.redirected_to or url,
            status=good.status or 200,
            body=load.body,
            encoding="utf-8",
            request=Request(url, meta={"is_robotstxt_request": True}),
        )
        await self._engine.crawler.signals.send_catch_log_async(
            signal, robotparser=Rfc9309RobotParser(load.content), request=page, response=response
        )
