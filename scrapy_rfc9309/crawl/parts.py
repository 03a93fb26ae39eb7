"""One crawl's parts, put together, and their life from the spider's opening to its close."""

import atexit
import time
from dataclasses import replace

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.asyncio import create_looping_call

from scrapy_rfc9309.crawl.agents import Agents
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine, in_one_shot_command
from scrapy_rfc9309.crawl.fetching.fetcher import Fetcher
from scrapy_rfc9309.crawl.fetching.places import FetchPlaces
from scrapy_rfc9309.crawl.fetching.tdmrep_files import TdmRepFiles
from scrapy_rfc9309.crawl.fetching.updater import Change, Updater
from scrapy_rfc9309.crawl.http_cache import HttpCache
from scrapy_rfc9309.crawl.judge import Judge
from scrapy_rfc9309.crawl.recording.alerts import Alerts
from scrapy_rfc9309.crawl.recording.dry_run import DryRun
from scrapy_rfc9309.crawl.recording.fetched import Fetched
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.recording.status import log_waiting
from scrapy_rfc9309.crawl.sites_file import SiteRules
from scrapy_rfc9309.crawl.store_link import StoreLink
from scrapy_rfc9309.crawl.store_place import open_configured_store
from scrapy_rfc9309.crawl.uses import Uses
from scrapy_rfc9309.crawl.waiting.gate import Gate
from scrapy_rfc9309.crawl.waiting.holds import Holds
from scrapy_rfc9309.crawl.waiting.lobby import Lobby
from scrapy_rfc9309.crawl.waiting.pacer import Pacer
from scrapy_rfc9309.crawl.waiting.scheduler import WaitingScheduler
from scrapy_rfc9309.crawl.waiting.wait import Alarms
from scrapy_rfc9309.crawl.wire import WireSpelling
from scrapy_rfc9309.origins.holding import HoldPolicy
from scrapy_rfc9309.origins.urls import origin_of

CLOSE_REASON = "robotstxt_unreachable"

_TICK = 0.25
_SITES_INTERVAL = 1.0


class Parts:
    def __init__(self, crawler: Crawler, config: Config) -> None:
        if is_one_shot := in_one_shot_command():
            config = replace(config, holding=HoldPolicy(0, 0), max_backoff=0)
        if config.dry_run:
            config = replace(config, max_backoff=0, max_held=None)
        self._config = config
        self._sites = SiteRules(config.sites)
        self._alarms = Alarms()
        self.engine = engine = Engine(crawler, is_unobtrusive=config.dry_run)
        self.store = StoreLink(
            open_configured_store(config.store),
            engine.stats,
            config.keep_days,
            is_closing=lambda: engine.closing,
        )
        if is_one_shot:
            atexit.register(self.store.write_at_exit)
        self._build_recording(engine, config)
        self._build_deciding(engine, config)
        self.uses: Uses | None = None
        if config.reads_pages:
            self.uses = Uses(engine, config, self.judge, self.skips, self.dry_run)
        self.scheduler: WaitingScheduler | None = None  # once the user's is open

        self._ticker = create_looping_call(self._tick)
        self._status_interval = crawler.settings.getfloat("LOGSTATS_INTERVAL") or 60.0
        self._status_at = time.monotonic() + self._status_interval
        self._sites_at = 0.0
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._close, signals.spider_closed)

    def _build_recording(self, engine: Engine, config: Config) -> None:
        self.skips = Skips(engine, config, self.store)
        self.notices = Notices(engine, config)
        self.dry_run = DryRun(engine, self.skips, self.store) if config.dry_run else None
        self.fetched = Fetched(engine, config.fetched_file) if config.fetched_file else None
        self._alerts = Alerts(engine, config)

    def _build_deciding(self, engine: Engine, config: Config) -> None:
        crawler, ring = engine.crawler, self._alarms.ring
        agents, fetcher = Agents(crawler), Fetcher(engine, config)
        places = FetchPlaces(crawler.settings.getint("CONCURRENT_REQUESTS"))
        self._updater = updater = Updater(
            engine, config, self.store, agents, fetcher, places, self._changed, ring
        )
        tdmrep_files = TdmRepFiles(engine, config, fetcher.client, places, ring)
        wire = WireSpelling(crawler.settings)
        self.judge = Judge(config, self._sites, agents, wire, updater, tdmrep_files)
        self.holds = Holds(config, self.notices)
        self.gate = Gate(
            self.judge,
            HttpCache(crawler),
            updater,
            tdmrep_files,
            self.holds,
            Pacer(engine, config, self.store, self._alarms, self.notices),
            self.notices,
            config.dry_run,
        )
        self.lobby = Lobby(self.gate, self._alarms)

    async def _open(self) -> None:
        engine = self.engine
        self._ticker.start(_TICK, now=False)
        self.notices.name_crawler()
        if self.fetched:
            engine.call_before_sending(self.fetched.note_sending)
        self.scheduler = WaitingScheduler(
            engine, self._config, self.gate, self.lobby, self._alarms, self.notices, self.skips
        )
        engine.replace_scheduler(self.scheduler)
        await self.gate.pacer.read_pauses()

    def _changed(self, change: Change) -> None:
        self.notices.change(change)
        self._alerts.change(change)

    def _tick(self) -> None:
        self.store.tick()
        self.gate.pacer.tick()
        self.holds.note_activity(is_busy=bool(self.engine.downloading) or self.gate.pacer.is_busy)
        if self.dry_run:
            self.dry_run.tick()
        if time.monotonic() >= self._sites_at:
            self._reread_sites()
        if self.engine.closing:
            self.lobby.begin_closing()
            if not self.lobby:
                self._updater.abandon()
                self.engine.abandon_downloads()
        elif self.scheduler:
            self.scheduler.tick()
            self._tell_of_waiting(self.scheduler)

    def _reread_sites(self) -> None:
        self._sites_at = time.monotonic() + _SITES_INTERVAL
        if self._sites.reread():
            self._updater.abandon(self._is_blocked)
            self.engine.recall(lambda request: self._is_blocked(origin_of(request.url)))
            self._alarms.ring_all()

    def _is_blocked(self, origin: str | None) -> bool:
        rule = self._sites.rule_for(origin) if origin else None
        return rule is not None and rule.block

    def _tell_of_waiting(self, scheduler: WaitingScheduler) -> None:
        direct = list(self.lobby.waits())
        waiting = scheduler.waiting + sum(count for _, count in direct)
        self.engine.stats.set_value("robotstxt/waiting", waiting)
        if time.monotonic() >= self._status_at:
            self._status_at = time.monotonic() + self._status_interval
            log_waiting([*direct, *scheduler.waits()], self.engine.crawler.spider)

    def _idle(self) -> None:
        # All that can still wait in an idle crawl is kept for a resume.
        if self.holds.have_lost_the_crawl or (self.scheduler and any(self.scheduler.waits())):
            raise CloseSpider(CLOSE_REASON)

    async def _close(self) -> None:
        if self._ticker.running:
            self._ticker.stop()
        self.engine.stats.set_value("robotstxt/waiting", 0)
        self._updater.abandon()
        self.engine.abandon_downloads()
        await self._updater.finish()
        self.gate.pacer.close()
        self._alarms.ring_all()  # which leaves no timer behind
        for recorder in (self.dry_run, self.skips, self.notices, self.fetched):
            if recorder:
                recorder.close()
        await self._alerts.close()
        await self.store.close()
