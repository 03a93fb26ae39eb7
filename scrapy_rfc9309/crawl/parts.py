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
from scrapy_rfc9309.crawl.fetching.updater import Change, Updater
from scrapy_rfc9309.crawl.gate import Gate
from scrapy_rfc9309.crawl.http_cache import HttpCache
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.recording.status import log_waiting
from scrapy_rfc9309.crawl.store_link import StoreLink
from scrapy_rfc9309.crawl.store_place import open_configured_store
from scrapy_rfc9309.crawl.waiting.holds import Holds
from scrapy_rfc9309.crawl.waiting.lobby import Lobby
from scrapy_rfc9309.crawl.waiting.pacer import Pacer
from scrapy_rfc9309.crawl.waiting.scheduler import WaitingScheduler
from scrapy_rfc9309.crawl.waiting.wait import Alarms
from scrapy_rfc9309.crawl.wire import WireSpelling
from scrapy_rfc9309.origins.holding import HoldPolicy

CLOSE_REASON = "robotstxt_unreachable"

_TICK = 0.25


class Parts:
    def __init__(self, crawler: Crawler, config: Config) -> None:
        self.engine = engine = Engine(crawler)
        self.store = StoreLink(
            open_configured_store(config.store),
            engine.stats,
            config.keep_days,
            lambda: engine.closing,
        )
        if in_one_shot_command():
            config = replace(config, holding=HoldPolicy(0, 0))
            atexit.register(self.store.write_at_exit)
        self.skips = Skips(engine, config, self.store)
        self._notices = notices = Notices(engine, config)
        self.holds = Holds(config, notices)
        self._config = config
        self._alarms = Alarms()
        agents = Agents(crawler)
        self._updater = Updater(engine, config, self.store, agents, self._updated)
        self._pacer = Pacer(engine, config, self.store, self._alarms, notices)
        self.gate = Gate(
            config,
            agents,
            HttpCache(crawler),
            self._updater,
            self.holds,
            self._pacer,
            notices,
            WireSpelling(crawler.settings),
        )
        self.lobby = Lobby(self.gate, self._alarms)
        self.scheduler: WaitingScheduler | None = None  # once the user's is open

        self._ticker = create_looping_call(self._tick)
        self._status_interval = crawler.settings.getfloat("LOGSTATS_INTERVAL") or 60.0
        self._status_at = time.monotonic() + self._status_interval
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._close, signals.spider_closed)

    async def _open(self) -> None:
        self._ticker.start(_TICK, now=False)
        self._notices.name_crawler()
        self.scheduler = WaitingScheduler(
            self.engine,
            self.gate,
            self.lobby,
            self._alarms,
            self._notices,
            self.skips,
            self._config.max_held,
        )
        self.engine.replace_scheduler(self.scheduler)
        await self._pacer.read_pauses()

    def _updated(self, change: Change) -> None:
        self._alarms.ring(change.after.origin)
        self._notices.change(change)

    def _tick(self) -> None:
        self.store.tick()
        self._pacer.tick()
        self.holds.note_activity(is_busy=self.engine.slots_in_use > 0 or self._pacer.is_busy)
        if self.engine.closing:
            self.lobby.begin_closing()
            if not self.lobby:
                self._updater.abandon()
        elif self.scheduler:
            self.scheduler.tick()
            self._tell_of_waiting(self.scheduler)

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
        await self._updater.finish()
        self._pacer.close()
        self._alarms.ring_all()  # which leaves no timer behind
        self.skips.close()
        self._notices.close()
        await self.store.close()
