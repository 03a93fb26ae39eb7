"""Fetching outside a crawl: the crawl's own fetcher, inside a crawler that does nothing else."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerRunner
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.responsetypes import responsetypes
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.reactor import install_reactor

from scrapy_rfc9309.crawl.fetching.fetcher import Fetcher
from scrapy_rfc9309.crawl.private.engine import Engine
from scrapy_rfc9309.crawl.proof import as_html
from scrapy_rfc9309.explain.errors import Problem, one_line
from scrapy_rfc9309.explain.project import Project
from scrapy_rfc9309.explain.report.words import TROUBLES, plain_error
from scrapy_rfc9309.origins.record import Fetch, Record, record_after
from scrapy_rfc9309.origins.urls import origin_of, robots_url
from scrapy_rfc9309.origins.wording import site_grounds
from scrapy_rfc9309.robots import product_token
from scrapy_rfc9309.stores.protocol import Batch, NewFetch, Store
from scrapy_rfc9309.usage.page import page_permissions
from scrapy_rfc9309.usage.values import Permissions

T = TypeVar("T")

_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
_EMPTIED = ("EXTENSIONS", "EXTENSIONS_BASE", "ITEM_PIPELINES", "SPIDER_MIDDLEWARES", "FEEDS")
_RESET = (
    *("SCHEDULER", "SCHEDULER_PRIORITY_QUEUE", "DUPEFILTER_CLASS", "JOBDIR", "STATS_CLASS"),
    *("SPIDER_LOADER_CLASS", "SPIDER_MODULES", "HTTPCACHE_ENABLED", "LOG_FILE"),
)


class Refreshed(NamedTuple):
    record: Record
    changed: bool | None  # since the last good result; None if this one failed or is the first


@dataclass(frozen=True, slots=True)
class Download:
    """The answer to one request for a page."""

    status: int | None
    points_to: str | None  # a redirect, which has not been followed
    problem: str | None  # why there is no page to read
    response: Response | None

    def permissions(self, robots: Permissions, tdmrep: Permissions, agent: str) -> Permissions:
        assert self.response is not None
        headers = self.response.headers
        page = as_html(self.response)
        return page_permissions(
            robots=robots, tdmrep=tdmrep, headers=headers, page=page, agent=agent, now=time.time()
        )


class Live:
    def __init__(self, project: Project, fetcher: Fetcher) -> None:
        self._project = project
        self._fetcher = fetcher
        self.longest_delay = project.config.max_crawl_delay

    async def fetch(self, origin: str, agent: str) -> tuple[Record, bytes]:
        """Fetch now, and store nothing."""
        fetch, body = await self._attempt(origin, agent, None)
        return record_after(origin, None, fetch), body

    async def refresh(self, store: Store, origin: str, agent: str) -> Refreshed:
        """Fetch now, for every crawl on the store that goes by the agent's name."""
        config, before = self._project.config, store.record(origin, product_token(agent))
        fetch, body = await self._attempt(origin, agent, before)
        # The crawls may run with other settings than this command, and theirs are what counts.
        policy = config.policy.as_recorded(before) if before else config.policy
        fetch = replace(fetch, terms=policy.terms)
        batch = Batch(fetches=[NewFetch(origin, fetch, body)], keep_days=config.keep_days)
        store.write(batch, time.time())
        good = before.last_good if before and fetch.good else None
        changed = fetch.differs_from(good) if good else None
        return Refreshed(record_after(origin, before, fetch), changed)

    async def page(self, url: str, agent: str) -> Download:
        """Get as much of a page as of a robots.txt. The caller has checked that it may."""
        answer = await self._fetcher.client.get(url, self._request(url, agent), max_redirects=0)
        response = answer.response
        if response is None or answer.error:
            problem = TROUBLES.get(answer.trouble) or plain_error(answer.error or "")
            return Download(response.status if response else None, None, problem, None)
        if answer.points_to or not 200 <= response.status < 300:
            return Download(response.status, answer.points_to, f"HTTP {response.status}", None)
        # Its class was chosen while the body was still compressed.
        kind = responsetypes.from_args(response.headers, url, body=answer.body)
        return Download(
            response.status, None, None, kind(url, headers=response.headers, body=answer.body)
        )

    async def _attempt(self, origin: str, agent: str, before: Record | None) -> tuple[Fetch, bytes]:
        if (site := self._project.site_rule(origin)) and site.block:
            raise Problem(f"{origin} was not asked: {site_grounds(site)}")
        cause = self._request(robots_url(origin), agent)
        return await self._fetcher.fetch(origin, before, cause, agent)

    def _request(self, url: str, agent: str) -> Request:
        # The project's middlewares set its own header, which may differ from its robots.txt agent.
        return Request(
            url, headers={} if agent == self._project.own_agent else {"User-Agent": agent}
        )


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


def run(project: Project, job: Callable[[Live], Awaitable[T]]) -> T:
    """Run the reactor until `job` is done. Ctrl-C or SIGTERM raises KeyboardInterrupt."""
    config, settings = project.config, project.settings.copy()
    _DownloaderOnly.update_settings(settings)
    settings["ADDONS"] = {**settings.getdict("ADDONS"), _DownloaderOnly: float("inf")}

    class KeepFromBlockedSites:
        """A redirect may lead to one."""

        def process_request(self, request: Request) -> None:
            if (site := project.site_rule(origin_of(request.url) or "")) and site.block:
                raise IgnoreRequest(site_grounds(site))

    middlewares = {**settings.getdict("DOWNLOADER_MIDDLEWARES"), KeepFromBlockedSites: -1}
    settings.set("DOWNLOADER_MIDDLEWARES", middlewares, "cmdline")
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
