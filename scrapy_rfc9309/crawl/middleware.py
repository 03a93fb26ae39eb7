"""The downloader middleware: Scrapy's hooks, and the life of everything behind them."""

import atexit
import logging
import time
from dataclasses import replace

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware as BuiltInMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.asyncio import create_looping_call

from scrapy_rfc9309.crawl.components import is_enabled
from scrapy_rfc9309.crawl.config import Config, scheduler_is_persistent
from scrapy_rfc9309.crawl.engine import Engine, in_one_shot_command
from scrapy_rfc9309.crawl.fetching.fetcher import FETCH_KEY
from scrapy_rfc9309.crawl.gate import Gate
from scrapy_rfc9309.crawl.reporter import Reporter
from scrapy_rfc9309.crawl.status import log_waiting
from scrapy_rfc9309.crawl.store_link import StoreLink
from scrapy_rfc9309.crawl.store_place import open_configured_store
from scrapy_rfc9309.origins.urls import origin_of

logger = logging.getLogger("scrapy_rfc9309")

_TICK = 0.25


class RobotsTxtMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if not settings.getbool("ROBOTSTXT_OBEY"):
            raise NotConfigured("ROBOTSTXT_OBEY is off, so robots.txt is not obeyed")
        config = Config.from_settings(settings)
        if one_shot := in_one_shot_command():
            config = replace(config, hold_timeout=0, max_held=0)
        can_requeue = is_enabled(settings, "ITEM_PIPELINES", RequeuePipeline)
        _warn_of_set_up(settings, can_requeue)

        self._engine = Engine(crawler)
        self._store = StoreLink(open_configured_store(config.store), self._engine.stats)
        if one_shot:
            atexit.register(self._store.write_at_exit)
        self._reporter = Reporter(self._engine, config, self._store)
        self._gate = Gate(self._engine, config, self._store, self._reporter, can_requeue)
        self._status_interval = settings.getfloat("LOGSTATS_INTERVAL") or 60.0
        self._status_at = time.monotonic() + self._status_interval
        crawler.signals.connect(self._spider_opened, signals.spider_opened)
        crawler.signals.connect(self._gate.holding.spider_idle, signals.spider_idle)
        crawler.signals.connect(self._spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "RobotsTxtMiddleware":
        return cls(crawler)

    async def process_request(self, request: Request) -> Request | None:
        gate = self._gate
        ticket = gate.room.take_back(request)
        origin = None if request.meta.get("dont_obey_robotstxt") else origin_of(request.url)
        if origin and not await gate.admit(request, origin, ticket):
            return request
        gate.holding.pages += FETCH_KEY not in request.meta
        return None

    async def process_response(self, request: Request, response: Response) -> Response:
        """Check where a download handler that follows redirects itself has ended up."""
        if (
            response.url != request.url
            and response.url != request.url.partition("#")[0]
            and not request.meta.get("dont_obey_robotstxt")
            and (origin := origin_of(response.url))
        ):
            await self._gate.admit(request.replace(url=response.url), origin, None, downloaded=True)
        return response

    def _spider_opened(self) -> None:
        self._ticker = create_looping_call(self._tick)
        self._ticker.start(_TICK, now=False)

    def _tick(self) -> None:
        gate, now = self._gate, time.monotonic()
        self._store.tick()
        gate.holding.note_activity()
        gate.room.tick()
        self._engine.stats.set_value("robotstxt/waiting", gate.room.waiting)
        if now >= self._status_at:
            self._status_at = now + self._status_interval
            gate.pacer.forget_idle()
            if lines := gate.room.lines.values():
                log_waiting(lines, gate.holding.deadline, self._engine.crawler.spider)

    def _before_scheduler_closes(self) -> None:
        self._gate.close(requeue=self._gate.holding.requeues)

    async def _spider_closed(self) -> None:
        if hasattr(self, "_ticker") and self._ticker.running:
            self._ticker.stop()
        self._gate.close(requeue=False)
        stats = self._engine.stats
        stats.set_value("robotstxt/waiting", 0)
        if skipped := stats.get_value("robotstxt/skipped_at_close"):
            logger.warning(
                "%d request(s) were still waiting when the crawl closed, and are recorded as "
                "skipped. A persistent scheduler (JOBDIR) keeps those that can be serialised.",
                skipped,
                extra={"spider": self._engine.crawler.spider},
            )
        await self._gate.updater.finish()
        self._reporter.close()
        await self._store.close()


class RequeuePipeline:
    """Touches no item. A pipeline's `close_spider` is the last hook before the scheduler closes."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "RequeuePipeline":
        return cls(crawler)

    def close_spider(self) -> None:
        if middleware := self._crawler.get_downloader_middleware(RobotsTxtMiddleware):
            middleware._before_scheduler_closes()


def _warn_of_set_up(settings: BaseSettings, can_requeue: bool) -> None:
    advice = 'Set ADDONS = {"scrapy_rfc9309.Addon": 100}.'
    if is_enabled(settings, "DOWNLOADER_MIDDLEWARES", BuiltInMiddleware):
        logger.warning(
            "Scrapy's own robots.txt middleware, or a subclass of it, is on as well. It fetches "
            "every file again and drops requests without a record. Take it out. %s",
            "" if can_requeue else advice,
        )
    elif settings["ROBOTSTXT_PARSER"] != default_settings.ROBOTSTXT_PARSER:
        logger.info("ROBOTSTXT_PARSER has no effect: scrapy-rfc9309 uses its own parser")
    if not can_requeue and scheduler_is_persistent(settings):
        logger.warning(
            "Without the add-on, requests that are held or paced when the crawl closes cannot go "
            "back to the queue, and are recorded as skipped. %s",
            advice,
        )
