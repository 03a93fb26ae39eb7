"""The scheduler that the engine sees: the user's own, and the requests set aside from it.

With the add-on's priority queue, waiting requests stay in Scrapy's scheduler, and only the few that
had left it are set aside. From any other, each request that has to wait is.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.core.scheduler import BaseScheduler
from twisted.internet.defer import Deferred

from scrapy_rfc9309.crawl.concurrency import own_faults
from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.waiting_room import WaitingRoom
from scrapy_rfc9309.crawl.queues import origin_queues
from scrapy_rfc9309.crawl.queues.origin_queues import MemoryQueues, Queues, Waiting
from scrapy_rfc9309.crawl.queues.redis_queues import RedisQueues
from scrapy_rfc9309.crawl.queues.user_scheduler import UserScheduler
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.recording.referers import item_page
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.messages import Go, Wait

logger = logging.getLogger("scrapy_rfc9309")

_START_URLS_INTERVAL = 0.2
# A start URL is gone from its list in Redis, so without a persistent queue a kill loses it.
_START_URLS_AHEAD = 200
_COUNT_WAITING = attrgetter("count_waiting")


class WaitingScheduler(BaseScheduler):
    supports_skip_dupefilter_once = True

    def __init__(
        self,
        engine: Engine,
        config: Config,
        driver: Driver,
        waiting_room: WaitingRoom,
        notices: Notices,
        skips: Skips,
    ) -> None:
        self._wrapped = wrapped = UserScheduler(engine.scheduler, engine.crawler)
        self._engine, self._driver, self._waiting_room = engine, driver, waiting_room
        self._notices, self._skips, self._is_dry_run = notices, skips, config.dry_run
        self._agents, notices.can_resume = Agents(engine.crawler), wrapped.can_resume
        self._memory = MemoryQueues(self._agents)
        self._redis = RedisQueues(wrapped.scheduler, self._agents) if wrapped.is_redis else None
        self._aside: list[Queues] = [self._memory, *filter(None, [self._redis])]
        self._all = [*self._aside, *wrapped.priority_queues]
        for one in self._all:
            one.attach(engine, driver, can_keep=wrapped.can_resume)
        self._most_aside = wrapped.look_ahead
        if config.max_held is not None and not (wrapped.priority_queues or config.dry_run):
            self._most_aside = max(config.max_held, 1)
        # What the engine got from us, and whether it has reached the middleware.
        self._handed_out: WeakKeyDictionary[Request, bool] = WeakKeyDictionary()
        self._is_backing_off = False
        needs = "redis_key", "schedule_next_requests"
        self._has_redis_spider = all(hasattr(engine.crawler.spider, name) for name in needs)
        self._start_urls_at, self.left_at_close = 0.0, 0
        self.shared_queue: str = wrapped.scheduler.queue.key if wrapped.is_redis else ""
        if self._redis:
            if wrapped.scheduler.flush_on_start:
                self._redis.clear()
            self._redis.sync()

    def __getattr__(self, name: str) -> Any:
        """Code that reaches for the user's scheduler through the engine still finds it."""
        return getattr(vars(self)["_wrapped"].scheduler, name)

    def __len__(self) -> int:
        in_redis = self._redis.total if self._redis else 0
        return len(self._wrapped.scheduler) + self._memory.total + in_redis

    def __bool__(self) -> bool:
        return True

    def enqueue_request(self, request: Request) -> bool:
        return self.takes_back(request) or self._wrapped.enqueue_request(request)

    def next_request(self) -> Request | None:
        item_page.set(None)  # the engine may have been woken by a pipeline's download
        # An origin that is set aside gets one download before the scheduler's, and more after them.
        if self._redis or self._memory.is_pending:
            request = self._pop_aside(only_idle=True) or self._pop_new() or self._pop_aside()
        else:
            request = self._pop_new()
        if request is not None:
            self._handed_out[request] = False
        elif self._has_redis_spider and not self._driver.keeps_last_slot:
            self._ask_for_start_urls()
        return request

    def _pop_aside(self, *, only_idle: bool = False) -> Request | None:
        for one in self._aside:
            if one.is_pending and (request := one.pop(only_idle=only_idle)) is not None:
                return request
        return None

    def _pop_new(self) -> Request | None:
        for _ in range(origin_queues.PORTION):
            is_for_aside = not self._wrapped.priority_queues and self._driver.keeps_last_slot
            if is_for_aside and self.count_waiting():
                return None
            if not self._has_room() or (request := self._wrapped.next_request()) is None:
                return None
            if self._wrapped.priority_queues or not self._has_to_wait(request):
                return request
            self._set_aside(request)
        self._engine.wake()
        return None

    def _has_to_wait(self, request: Request) -> bool:
        driver, key = self._driver, origin_queues.key_of(request, self._agents)
        if origin_queues.is_open_key(driver, key):
            return False
        if any(one.is_asleep(key) for one in self._aside):
            return True
        with own_faults():
            can_keep = self._wrapped.can_resume
            if ask := origin_queues.queued_ask(driver, request, is_unseen=True, can_keep=can_keep):
                if isinstance(status := driver.status(ask), Go) and status.takes_turn:
                    driver.under_way.take_turn(ask)
                return isinstance(status, Wait)
        return False

    def _set_aside(self, request: Request) -> None:
        if not (self._redis and self._redis.offer(request)):
            self._memory.push(request)

    def _has_room(self) -> bool:
        is_full = self._memory.total >= self._most_aside
        if is_full and not self._is_backing_off:
            self._notices.backing_off(self._most_aside)
        self._is_backing_off = is_full
        return not is_full

    def _ask_for_start_urls(self) -> None:
        """A RedisSpider takes start URLs only when the crawl is idle.

        Its `spider_idle` is left alone, since users make that close the crawl.
        """
        spider: Any = self._engine.crawler.spider
        waiting, wrapped = self.count_waiting(), self._wrapped
        if time.monotonic() < self._start_urls_at or not (waiting or self._waiting_room):
            return
        if waiting >= _START_URLS_AHEAD and not (wrapped.is_redis and wrapped.can_resume):
            self._notices.backing_off(_START_URLS_AHEAD, of_start_urls=True)
        elif self._has_room():
            self._start_urls_at, before = time.monotonic() + _START_URLS_INTERVAL, len(self)
            spider.schedule_next_requests()
            if len(self) > before:
                self._start_urls_at = 0.0
                spider.spider_idle_start_time = int(time.time())  # for MAX_IDLE_TIME_BEFORE_CLOSE

    def has_pending_requests(self) -> bool:
        if self._waiting_room or any(one.is_pending for one in self._aside):
            return True
        wrapped = self._wrapped
        if wrapped.scheduler.has_pending_requests():
            own = wrapped.priority_queues
            is_all_kept = any(map(len, own)) and not any(one.is_pending for one in own)
            return not is_all_kept and self._has_room()
        if self._redis:
            self._redis.sync()
        return bool(self._redis and self._redis.is_pending)

    def tick(self) -> None:
        if self._redis:
            self._redis.sync()
        if waiting := self.count_waiting():
            self._engine.stats.max_value("robotstxt/set_aside_max", waiting)
        if waiting or self._waiting_room or (self._redis and self._redis.is_pending):
            self._engine.wake()  # for what other workers have queued meanwhile

    def waiting(self) -> Iterator[Waiting]:
        return (waiting for one in self._all for waiting in one.waiting.values())

    def count_waiting(self) -> int:
        return sum(map(_COUNT_WAITING, self._all))

    def holds_at_least(self, most_waiting: int, most_queued: int) -> bool:
        """Without those that are kept for a resume."""
        over = self.count_waiting() - most_waiting
        if self._driver.keeps_last_slot:  # which makes a full downloader seem to have room
            with suppress(Exception):  # a scheduler need not have a length
                over = max(over, len(self) - most_queued)
        return over >= 0 and over >= sum(one.count_kept for one in self._all)

    def has_handed_out(self, request: Request) -> bool:
        return request in self._handed_out

    def hands_on(self, request: Request) -> bool:
        """Whether it comes from us just now, and is not downloaded again by the user's code."""
        if is_ours := self._handed_out.get(request) is False:
            self._handed_out[request] = True
        return is_ours

    def takes_back(self, request: Request) -> bool:
        sent_back = self._driver.under_way.sent_back
        if not sent_back or request not in sent_back:
            return False
        sent_back.remove(request)
        self._set_aside(request)
        self._engine.wake()
        return True

    def close(self, reason: str) -> Deferred[None] | None:
        with suppress(Exception):  # a scheduler need not have a length, and Redis may be down
            self.left_at_close = len(self)
        with own_faults():
            self._put_away()
        scheduler = self._wrapped.scheduler
        return scheduler.close(reason) if hasattr(scheduler, "close") else None

    def _put_away(self) -> None:
        """Each request that waits is left where a resume finds it, or else is recorded."""
        wrapped, stats = self._wrapped, self._engine.stats
        waiting: list[Iterable[Request]] = []
        for own in wrapped.priority_queues:
            own.detach()
            if own is wrapped.disk and wrapped.can_resume:
                stats.inc_value("robotstxt/requeued", own.count_waiting)
            else:
                drained = own.drain(list(own.waiting))
                # A subclass gets them back into that same queue, as it may save them.
                waiting.append(drained if wrapped.is_plain else list(drained))
        waiting.append(self._memory.drain())
        # A dry run leaves nothing in our queues, so that the next crawl can do without us.
        if self._redis and (self._is_dry_run or not wrapped.can_resume):
            self._redis.sync()
            waiting.append(self._redis.drain())
        is_working = True
        for request in chain(*waiting):
            try:
                is_taken = is_working and wrapped.take_back(request)
            except Exception as error:
                logger.error("Cannot hand waiting requests back to the scheduler: %r", error)
                is_taken = is_working = False
            if is_taken:
                stats.inc_value("robotstxt/requeued")
            if not (is_taken and wrapped.can_resume):  # an unknown scheduler may forget it
                self._record(request)

    def _record(self, request: Request) -> None:
        # Without us, a dry run's request would have ended in the scheduler's own queue.
        ask = origin_queues.queued_ask(self._driver, request, is_unseen=False, can_keep=False)
        if ask and not self._is_dry_run:
            self._skips.add(request, ask.origin.case(ask).decide(), "closed")
