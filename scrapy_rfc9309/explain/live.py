"""Fetching for a command: the real middleware, inside a crawler that does nothing else."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerRunner, Crawler
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.reactor import install_reactor

from scrapy_rfc9309.crawl.command import AGENT_KEY, Command
from scrapy_rfc9309.crawl.fetching.responses import result_of
from scrapy_rfc9309.crawl.gate.middleware import RobotsTxtMiddleware, session_of
from scrapy_rfc9309.crawl.session import Session
from scrapy_rfc9309.explain.errors import Problem, one_line
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.origins.record import Record, record_after
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.origins.wording import site_grounds
from scrapy_rfc9309.robots import product_token
from scrapy_rfc9309.stores.protocol import Batch, NewFetch, Store

T = TypeVar("T")

_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
_POSITION = 100  # that of the crawl's middleware
_LONGEST_PAUSE = 60.0
_ORIGINS_IN_MEMORY = 200
_EMPTIED = ("EXTENSIONS", "EXTENSIONS_BASE", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES", "FEEDS")
_RESET = (
    *("SCHEDULER", "SCHEDULER_PRIORITY_QUEUE", "DUPEFILTER_CLASS", "JOBDIR", "STATS_CLASS"),
    *("SPIDER_LOADER_CLASS", "SPIDER_MODULES", "HTTPCACHE_ENABLED", "LOG_FILE"),
)


class Refreshed(NamedTuple):
    record: Record
    changed: bool | None  # since the last good result; None if this one failed or is the first


class Fetched(NamedTuple):
    record: Record
    body: bytes
    from_page: bool  # the site sent it inside an HTML page


class Live:
    def __init__(self, project: Project, command: Command, session: Session) -> None:
        self._project, self.command, self.session = project, command, session
        self._fetcher = session.driver.loader.fetcher

    def request(self, url: str, agent: str) -> Request:
        # The project's middlewares set its own header, which may differ from its robots.txt agent.
        headers = {} if agent == self._project.own_agent else {"User-Agent": agent}
        return Request(url, headers=headers, meta={AGENT_KEY: agent})

    async def fetch(self, origin: str, agent: str) -> Fetched:
        """Fetch now, and store nothing."""
        answer = await self._fetcher.client.get(robots_url(origin), self._cause(origin, agent))
        record = record_after(origin, None, result_of(answer, agent, time.time()))
        return Fetched(record, answer.body, answer.from_page)

    async def refresh(self, store: Store, origin: str, agent: str) -> Refreshed:
        """Fetch now, for every crawl on the store that goes by the agent's name."""
        config, before = self._project.config, store.record(origin, product_token(agent))
        fetch, body = await self._fetcher.fetch(origin, before, self._cause(origin, agent), agent)
        if fetch.trouble == "project":  # which is no outage of the site's, and is not stored
            raise Problem(f"{origin} could not be asked: {fetch.error}")
        # The crawls may run with other settings than this command, and theirs are what counts.
        policy = config.policy.as_recorded(before) if before else config.policy
        fetch = replace(fetch, terms=policy.terms)
        batch = Batch(fetches=[NewFetch(origin, fetch, body)], keep_days=config.keep_days)
        store.write(batch, time.time())
        good = before.last_good if before and fetch.good else None
        changed = fetch.differs_from(good) if good else None
        return Refreshed(record_after(origin, before, fetch), changed)

    def _cause(self, origin: str, agent: str) -> Request:
        if (site := self._project.site_rule(origin)) and site.block:
            raise Problem(f"{origin} was not asked: {site_grounds(site)}")
        self.session.driver.sites_changed()  # `serve` reads them again for each request
        return self.request(robots_url(origin), agent)


class _DownloaderOnly:
    """An add-on that runs last, so that it also undoes what other add-ons switch on."""

    @staticmethod
    def update_settings(settings: BaseSettings) -> None:
        settings.setdict({name: {} for name in _EMPTIED}, "cmdline")
        settings.setdict({name: getattr(default_settings, name) for name in _RESET}, "cmdline")
        settings.set("ROBOTSTXT_OBEY", False, "cmdline")
        for name in [name for name in map(str, settings) if name.startswith("RFC9309_")]:
            del settings[name]  # a dry run or a block would start our middleware all the same
        settings.setdict({"TWISTED_REACTOR": _REACTOR, "TWISTED_REACTOR_ENABLED": True}, "cmdline")


def _middleware_for(project: Project, command: Command) -> type[RobotsTxtMiddleware]:
    config = replace(
        project.config,
        dry_run=False,
        skipped_file=None,
        fetched_file=None,
        sites={},  # the command knows them, and those of the store's latest runs too
        cache_size=_ORIGINS_IN_MEMORY,
        fetch_meta=(*project.config.fetch_meta, AGENT_KEY),
    )

    class Middleware(RobotsTxtMiddleware):
        def _new_session(self, crawler: Crawler) -> Session:
            try:
                return Session(crawler, config, command)
            except ValueError as error:  # such as a signing key that cannot be read
                raise Problem(str(error)) from None

        async def process_request(self, request: Request) -> Request | None:
            # Scrapy would keep a connection to each of a corpus's origins, and run out of files.
            request.headers.setdefault(b"Connection", b"close")
            return await super().process_request(request)

    return Middleware


def run(project: Project, job: Callable[[Live], Awaitable[T]], store: Store | None = None) -> T:
    """Run the reactor until `job` is done. Ctrl-C or SIGTERM raises KeyboardInterrupt.

    Pauses, turns and copies are shared through `store`. It is handed skips and counts too, as a
    crawl's is, so give a StoreView.
    """
    settings = project.settings.copy()
    _DownloaderOnly.update_settings(settings)
    settings["ADDONS"] = {**settings.getdict("ADDONS"), _DownloaderOnly: float("inf")}
    command = Command(store, project.site_rule, min(_LONGEST_PAUSE, project.config.holding.timeout))
    middleware = _middleware_for(project, command)
    middlewares = {**settings.getdict("DOWNLOADER_MIDDLEWARES"), middleware: _POSITION}
    settings.set("DOWNLOADER_MIDDLEWARES", middlewares, "cmdline")
    logging.getLogger().addHandler(logging.NullHandler())
    install_reactor(_REACTOR, settings["ASYNCIO_EVENT_LOOP"])
    reactor = installed_reactor()
    loop = asyncio.get_event_loop()
    outcome: asyncio.Future[T] = loop.create_future()

    class JobSpider(Spider):
        name = "scrapy-rfc9309"

        async def start(self) -> AsyncIterator[Any]:
            try:
                session = session_of(self.crawler)
                assert session
                await session.get_ready()  # Scrapy has only logged it, if that failed before
                outcome.set_result(await job(Live(project, command, session)))
            except Exception as error:
                outcome.set_exception(error)
            return
            yield

    async def crawl() -> None:
        try:
            await AsyncCrawlerRunner(settings).crawl(JobSpider)
        except Exception as error:
            problem = Problem(f"cannot start a downloader: {one_line(error)}")
            if not outcome.done():
                outcome.set_exception(error if isinstance(error, Problem) else problem)
        reactor.stop()

    reactor.callWhenRunning(loop.create_task, crawl())
    reactor.run()
    if not outcome.done():
        raise KeyboardInterrupt
    return outcome.result()


def installed_reactor() -> Any:
    from twisted.internet import reactor  # importing it any earlier installs the wrong one

    return reactor
