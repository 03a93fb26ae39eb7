"""One crawl's parts, put together, and their life from the spider's opening to its close."""

import atexit
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.asyncio import create_looping_call

from scrapy_rfc9309.crawl.concurrency import Latch, own_faults, spawn
from scrapy_rfc9309.crawl.decisions import cases
from scrapy_rfc9309.crawl.exceptions import SkipError
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.waiting_room import WaitingRoom
from scrapy_rfc9309.crawl.gate.wire import Wire
from scrapy_rfc9309.crawl.queues.memory_shares import MemoryShares
from scrapy_rfc9309.crawl.queues.origin_queues import Waiting
from scrapy_rfc9309.crawl.queues.scheduler import WaitingScheduler
from scrapy_rfc9309.crawl.recording.alerts import Alerts
from scrapy_rfc9309.crawl.recording.dry_run import DryRun
from scrapy_rfc9309.crawl.recording.fetched import Fetched
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.recording.outcomes import Ended, Outcomes
from scrapy_rfc9309.crawl.recording.referers import item_page
from scrapy_rfc9309.crawl.recording.run import RunRecorder
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.recording.status import log_waiting
from scrapy_rfc9309.crawl.scrapy_private.components import in_one_shot_command
from scrapy_rfc9309.crawl.scrapy_private.engine import (
    FETCH_KEY,
    Download,
    Engine,
    Middlewares,
    close_as_failed,
)
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.crawl.signing import Signer
from scrapy_rfc9309.crawl.site_rules.orders import CrawlSites
from scrapy_rfc9309.crawl.site_rules.setting import SiteRules
from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.crawl.store.location import open_configured_store
from scrapy_rfc9309.crawl.usage.pages import UsageFilter
from scrapy_rfc9309.origins.holding import HoldPolicy
from scrapy_rfc9309.origins.messages import Deny, News

_TICK = 0.25
_CLOSE_REASONS = {"unreachable": "robotstxt_unreachable", "refusing": "site_refusing"}


class Session:
    def __init__(self, crawler: Crawler, config: Config) -> None:
        if is_one_shot := in_one_shot_command():
            config = replace(config, holding=HoldPolicy(0, 0), max_backoff=0)
        self.config = config
        self.signer = Signer.from_config(config, crawler)
        self._is_one_shot, site_settings = is_one_shot, SiteRules(config.sites)
        self.engine = engine = Engine(crawler)
        store = open_configured_store(config.store)
        self.store = StoreLink(store, engine.stats, config.keep_days, lambda: engine.closing)
        if is_one_shot:
            atexit.register(self.store.write_at_exit)

        self._sites = CrawlSites(site_settings, self.store, lambda: self.driver.sites_changed())
        self.run = run = RunRecorder(crawler, config, self.store)
        self.skips = Skips(engine, config, self.store, run)
        self.notices = Notices(engine, config)
        self.dry_run = DryRun(engine, self.skips, self.store, run.id) if config.dry_run else None
        self.fetched = Fetched(engine, config.fetched_file, run.id) if config.fetched_file else None
        self._alerts = Alerts(engine, config)
        self.outcomes = Outcomes(engine, config, self.store, self.skips, run, self._tell)

        self.driver = driver = Driver(engine, config, self.store, self._sites.rule_for, self._tell)
        self.waiting_room = WaitingRoom(engine, driver)
        self.sending = Wire(engine, config, driver, self.waiting_room, self.store, self.fetched)
        self.memory_shares = MemoryShares(engine, driver, self.notices)
        self.uses: UsageFilter | None = None
        if config.reads_pages:
            self.uses = UsageFilter(engine, config, driver, self.skips, self.dry_run)
        self.scheduler: WaitingScheduler | None = None  # once the user's is open
        self._ready: Latch | None = None
        self.is_ready = False
        self._losses: set[str] = set()  # the causes for which requests were given up

        self._ticker, self._ticks = create_looping_call(self._tick), 0
        # The periodic work, each with the seconds between its runs.
        self._chores: dict[Callable[[], object], float] = {
            self.store.tick: _TICK,
            driver.under_way.tick: _TICK,
            self._watch_waiting: _TICK,
            lambda: spawn(self._read_pauses()): 0.5,
            self._sites.reread_settings: 1.0,
            lambda: spawn(self._sync_sites()): 0.5,
            run.tick: _TICK,
            lambda: run.update(self.waiting()): 3.0,
            driver.forget_unused: 10.0,
            lambda: log_waiting(self.waiting(), crawler.spider): (
                crawler.settings.getfloat("LOGSTATS_INTERVAL") or 60.0
            ),
        }
        if self.dry_run:
            self._chores[self.dry_run.tick] = _TICK
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._close, signals.spider_closed)

    async def get_ready(self) -> None:
        """At the spider's opening, or earlier if a pipeline downloads something as it opens."""
        engine = self.engine
        if self._ready:
            return await self._ready.wait()
        self._ready = Latch()
        self._ticker.start(_TICK, now=False)
        engine.open()
        if self.signer:  # first, so that it runs last, after every wait
            engine.around_sending(self.signer.send)
        self.driver.loader.open()
        self.sending.open()
        engine.around_middlewares(self._note_end)
        with own_faults():
            await self._read_pauses()
            await self._sync_sites()
        self.is_ready = True
        return self._ready.open()

    async def _open(self) -> None:
        engine = self.engine
        self.notices.name_crawler()
        if engine.can("scheduler"):
            self.scheduler = WaitingScheduler(
                engine, self.config, self.driver, self.waiting_room, self.notices, self.skips
            )
            engine.replace_scheduler(self.scheduler)
        engine.name_item_pages(item_page)
        await self.get_ready()
        if not self._is_one_shot:
            await self.run.open(self.scheduler.shared_queue if self.scheduler else "")

    async def _note_end(
        self, run: Middlewares, download: Download, request: Request
    ) -> Response | Request:
        def note(outcome: Response | Exception) -> None:
            if FETCH_KEY not in request.meta and not isinstance(outcome, SkipError):
                is_page = self.scheduler is None or self.scheduler.has_handed_out(request)
                kind: Any = "page" if is_page else "media" if item_page.get() else "direct"
                tries = request.meta.get("retry_times", 0) + 1
                with own_faults():
                    self.outcomes.note(Ended(request, kind, cases.get(request), outcome, tries))

        try:
            result = await run(download, request)
        except Exception as error:
            note(error)
            raise
        if isinstance(result, Response):
            note(result)
        return result

    def _tell(self, origin: str, news: News) -> None:
        self.notices.tell(origin, news)
        self._alerts.tell(origin, news)

    def _tick(self) -> None:
        self._ticks += 1
        for chore, interval in self._chores.items():
            if self._ticks % max(round(interval / _TICK), 1) == 0:
                with own_faults():
                    chore()

    async def _read_pauses(self) -> None:
        if not self.config.dry_run:
            self.driver.take_over(await self.store.new_pauses())

    async def _sync_sites(self) -> None:
        spider = self.engine.crawler.spider
        await self._sites.sync(spider.name if spider and not self._is_one_shot else None)

    def waiting(self) -> list[Waiting]:
        """What waits, for each queue and for the requests in the middleware."""
        queued = self.scheduler.waiting() if self.scheduler else ()
        return [*self.waiting_room.waiting(), *queued]

    def _watch_waiting(self) -> None:
        if self.sending.pages_on_wire:
            self.driver.activity.note_busy(time.time())
        if self.engine.closing:
            self.waiting_room.begin_closing()
            if not self.waiting_room:
                self.driver.loader.abandon()
            return
        direct = self.waiting_room.count_direct
        files = self.waiting_room.waiting() if direct and not self.config.dry_run else ()
        self.memory_shares.tick({waiting.wait.reason for waiting in files})
        if self.scheduler:
            self.scheduler.tick()
        queued = self.scheduler.count_waiting() if self.scheduler else 0
        self.engine.stats.set_value("robotstxt/waiting", queued + direct)

    def note_refused(self, refused: Deny) -> None:
        if refused.cause in _CLOSE_REASONS:
            is_known = refused.cause == "refusing" or refused.case.snapshot.last_good
            self._losses.add(refused.cause if is_known else "unknown")

    def _idle(self) -> None:
        # All that can still wait in an idle crawl is kept for a resume.
        losses = self._losses | {
            "refusing" if waiting.wait.refusal else "unreachable"
            for waiting in self.waiting()
            if waiting.wait.reason == "resume"
        }
        if "unknown" in losses and not self.driver.activity.has_pages:
            losses.add("unreachable")  # otherwise it was one dead link among many
        for cause, reason in _CLOSE_REASONS.items():
            if cause in losses:
                raise close_as_failed(reason)

    async def _close(self, reason: str) -> None:
        if self._ticker.running:
            self._ticker.stop()
        self.engine.stats.set_value("robotstxt/waiting", 0)
        self.waiting_room.begin_closing()
        await self.driver.loader.close()
        for part in (
            self.driver,
            self.outcomes,
            self.dry_run,
            self.skips,
            self.notices,
            self.fetched,
        ):
            if part:
                with own_faults():
                    part.close()
        with own_faults():
            await self.run.close(reason, self.scheduler.left_at_close if self.scheduler else 0)
        await self._alerts.close()
        await self.store.close()
