"""One crawl's parts, put together, and their life from the spider's opening to its close."""

import atexit
import time
from collections.abc import Callable
from dataclasses import replace

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import create_looping_call

from scrapy_rfc9309.crawl.command import Command, CommandTickets, CommandWaitingRoom
from scrapy_rfc9309.crawl.concurrency import Latch, own_faults, spawn
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.endings import Endings
from scrapy_rfc9309.crawl.gate.retries import Retries
from scrapy_rfc9309.crawl.gate.tickets import Tickets
from scrapy_rfc9309.crawl.gate.waiting_room import WaitingRoom
from scrapy_rfc9309.crawl.gate.wire import Wire
from scrapy_rfc9309.crawl.queues.memory_shares import MemoryShares
from scrapy_rfc9309.crawl.queues.origin_queues import Waiting
from scrapy_rfc9309.crawl.queues.scheduler import WaitingScheduler
from scrapy_rfc9309.crawl.recording.alerts import Alerts
from scrapy_rfc9309.crawl.recording.dry_run import DryRun
from scrapy_rfc9309.crawl.recording.fetched import Fetched
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.recording.outcomes import Outcomes
from scrapy_rfc9309.crawl.recording.referers import item_page
from scrapy_rfc9309.crawl.recording.run import RunRecorder
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.recording.status import log_waiting
from scrapy_rfc9309.crawl.scrapy_private.components import in_one_shot_command
from scrapy_rfc9309.crawl.scrapy_private.engine import (
    REPORTS_FORBIDDEN_START,
    Engine,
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
from scrapy_rfc9309.origins.messages import News, Throttled

_TICK = 0.25


class Session:
    def __init__(self, crawler: Crawler, config: Config, command: Command | None = None) -> None:
        if is_one_shot := in_one_shot_command():
            config = replace(config, holding=HoldPolicy(0, 0), max_backoff=0)
        self.config = config
        self.signer = Signer.from_config(config, crawler)
        self._is_a_run = not (is_one_shot or command)
        site_settings = SiteRules(config.sites)
        self.engine = engine = Engine(crawler)
        store = command.store if command else open_configured_store(config.store)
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

        rule_for = command.site_rule if command else self._sites.rule_for
        self.driver = driver = Driver(engine, config, self.store, rule_for, self._tell)
        self.tickets = tickets = (CommandTickets if command else Tickets)(engine, config, driver)
        self.waiting_room = (
            CommandWaitingRoom(engine, driver, command) if command else WaitingRoom(engine, driver)
        )
        self.retries = Retries(crawler, is_dry_run=config.dry_run)
        self._wire = Wire(
            driver, tickets, self.waiting_room, self.retries, self.store, self.fetched
        )
        self._endings = Endings(
            driver,
            tickets,
            self._wire.enter,
            self.skips,
            self.outcomes,
            self.notices,
            is_dry_run=config.dry_run,
        )
        self.memory_shares = MemoryShares(engine, driver, self.notices)
        self.usage: UsageFilter | None = None
        if config.reads_pages and not command:  # which reports a page's refusal itself
            self.usage = UsageFilter(engine, config, tickets, self.skips, self.dry_run)
        self.scheduler: WaitingScheduler | None = None  # once the user's is open
        self._ready: Latch | None = None
        self.is_ready = False

        self._ticker, self._ticks = create_looping_call(self._tick), 0
        # The periodic work, each with the seconds between its runs.
        self._chores: dict[Callable[[], object], float] = {
            self.store.tick: _TICK,
            driver.check_leases: _TICK,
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
        engine.open()
        self._ready = Latch()
        self._ticker.start(_TICK, now=False)
        if self.signer:  # first, so that it runs last, after every wait
            engine.around_sending(self.signer.send)
        self.driver.loader.open()
        engine.around_sending(self._wire.send)
        engine.around_middlewares(self._endings.begin_and_end)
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
                engine,
                self.config,
                self.driver,
                self.tickets,
                self.waiting_room,
                self.notices,
                self.skips,
                self.outcomes.note_dropped,
            )
            engine.replace_scheduler(self.scheduler)
        engine.name_item_pages(item_page)
        await self.get_ready()
        if self._is_a_run:
            await self.run.open(self.scheduler.shared_queue if self.scheduler else "")

    def _tell(self, origin: str, news: News) -> None:
        self.notices.tell(origin, news)
        self._alerts.tell(origin, news)
        if isinstance(news, Throttled) and news.rate and not self.config.dry_run:
            self.run.note_rate(origin, news.rate)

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
        await self._sites.sync(spider.name if spider and self._is_a_run else None)

    def waiting(self) -> list[Waiting]:
        """What waits, for each queue and for the requests in the middleware."""
        queued = self.scheduler.waiting() if self.scheduler else ()
        return [*self.waiting_room.waiting(), *queued]

    def _watch_waiting(self) -> None:
        if self._wire.work_on_wire:
            self.driver.activity.note_busy(time.time())
        if self.engine.closing:
            self._begin_closing()
            if not self.waiting_room:
                self.driver.loader.abandon()
            return
        direct = self.waiting_room.count_direct
        do_files_wait = direct and not self.config.dry_run
        files = self.waiting_room.waiting(only_direct=True) if do_files_wait else ()
        self.memory_shares.tick({waiting.wait.reason for waiting in files})
        if self.scheduler:
            self.scheduler.tick()
        queued = self.scheduler.count_waiting() if self.scheduler else 0
        self.engine.stats.set_value("robotstxt/waiting", queued + direct)

    def _idle(self) -> None:
        close_reason = self._endings.close_reason
        waits = (waiting.wait for waiting in self.waiting())
        if loss := close_reason.loss(waits, has_pages=self.driver.activity.has_pages):
            raise close_as_failed(loss)
        if close_reason.forbidden_start is not None and REPORTS_FORBIDDEN_START:
            raise close_as_failed("robotstxt_denied")

    def _begin_closing(self) -> None:
        can_resume = self.scheduler is not None and self.scheduler.can_resume
        is_patient = self.engine.has_finished or can_resume
        if self.waiting_room.begin_closing(is_patient=is_patient) and is_patient:
            self.notices.closing_slowly(list(self.waiting_room.waiting(only_direct=True)))

    async def _close(self, reason: str) -> None:
        if self._ticker.running:
            self._ticker.stop()
        self.engine.stats.set_value("robotstxt/waiting", 0)
        self._begin_closing()
        await self.driver.loader.close()
        if (forbidden := self._endings.close_reason.forbidden_start) is not None:
            self.notices.start_is_forbidden(forbidden)
        for part in self.driver, self.dry_run, self.skips, self.notices, self.fetched:
            if part:
                with own_faults():
                    part.close()
        with own_faults():
            await self.run.close(reason, self.scheduler.left_at_close if self.scheduler else 0)
        await self._alerts.close()
        await self.store.close()
