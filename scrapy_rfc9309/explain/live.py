"""Fetching outside a crawl: the crawl's own fetcher, inside a crawler that does nothing else."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.reactor import install_reactor

from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.fetching.fetcher import Fetcher
from scrapy_rfc9309.explain.errors import Problem, one_line
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.copies import newest_record
from scrapy_rfc9309.origins.record import Fetch, Record, record_after
from scrapy_rfc9309.origins.urls import robots_url
from scrapy_rfc9309.stores.protocol import Batch, NewFetch, Store

T = TypeVar("T")

_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
_EMPTIED = ("EXTENSIONS", "EXTENSIONS_BASE", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES", "FEEDS")
_RESET = (
    *("SCHEDULER", "SCHEDULER_PRIORITY_QUEUE", "DUPEFILTER_CLASS", "JOBDIR", "STATS_CLASS"),
    *("SPIDER_LOADER_CLASS", "SPIDER_MODULES", "HTTPCACHE_ENABLED", "LOG_FILE"),
)


class Live:
    def __init__(self, project: Project, fetcher: Fetcher) -> None:
        self._project = project
        self._fetcher = fetcher

    async def fetch(
        self, origin: str, agent: str, before: Record | None = None
    ) -> tuple[Record, bytes]:
        """Fetch now, and store nothing."""
        fetch, body = await self._attempt(origin, agent, before)
        return record_after(origin, before, fetch), body

    async def refresh(self, store: Store, origin: str, agent: str | None = None) -> Record:
        """Fetch now, for every crawl on the store."""
        before = newest_record(store, origin)
        agent = agent or self._project.agent(before).name
        fetch, body = await self._attempt(origin, agent, before)
        store.write(Batch(fetches=[NewFetch(origin, fetch, body)]), time.time())
        return record_after(origin, before, fetch)

    async def _attempt(self, origin: str, agent: str, before: Record | None) -> tuple[Fetch, bytes]:
        # The project's middlewares set its own header, which may differ from its robots.txt agent.
        headers = {} if agent == self._project.own_agent else {"User-Agent": agent}
        cause = Request(robots_url(origin), headers=headers)
        return await self._fetcher.fetch(origin, before, cause, agent)


class _DownloaderOnly:
    """An add-on that runs last, so that it also undoes what other add-ons switch on."""

    @staticmethod
    def update_settings(settings: BaseSettings) -> None:
        settings.setdict({name: {} for name in _EMPTIED}, "cmdline")
        settings.setdict({name: getattr(default_settings, name) for name in _RESET}, "cmdline")
        settings.set("ROBOTSTXT_OBEY", False, "cmdline")
        settings.setdict({"TWISTED_REACTOR": _REACTOR, "TWISTED_REACTOR_ENABLED": True}, "cmdline")


def run(project: Project, job: Callable[[Live], Awaitable[T]]) -> T:
    """Run the reactor until `job` is done. Ctrl-C or SIGTERM raises KeyboardInterrupt."""
    config, settings = project.config, project.settings.copy()
    _DownloaderOnly.update_settings(settings)
    settings["ADDONS"] = {**settings.getdict("ADDONS"), _DownloaderOnly: float("inf")}
    logging.getLogger().addHandler(logging.NullHandler())
    install_reactor(_REACTOR, settings["ASYNCIO_EVENT_LOOP"])
    reactor = installed_reactor()
    loop = asyncio.get_event_loop()
    outcome: asyncio.Future[T] = loop.create_future()

    class JobSpider(Spider):
        name = "scrapy-rfc9309"

        async def start(self) -> AsyncIterator[Any]:
            live = Live(project, Fetcher(Engine(self.crawler), config))
            try:
                outcome.set_result(await job(live))
            except Exception as error:
                outcome.set_exception(error)
            return
            yield

    async def crawl() -> None:
        try:
            await AsyncCrawlerRunner(settings).crawl(JobSpider)
        except Exception as error:
            if not outcome.done():
                outcome.set_exception(Problem(f"cannot start a downloader: {one_line(error)}"))
        reactor.stop()

    reactor.callWhenRunning(loop.create_task, crawl())
    reactor.run()
    if not outcome.done():
        raise KeyboardInterrupt
    return outcome.result()


def installed_reactor() -> Any:
    from twisted.internet import reactor  # importing it any earlier installs the wrong one

    return reactor
