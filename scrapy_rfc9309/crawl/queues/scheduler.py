"""The scheduler that the engine sees: the user's own, and the requests set aside from it.

With the add-on's priority queue, waiting requests stay in Scrapy's scheduler, and only the few that
had left it are set aside. With another priority queue, or scrapy-redis, each request that has to
wait is. Those of a scheduler that we do not know wait in the downloader instead.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

from scrapy import Request
from scrapy.core.scheduler import BaseScheduler
from twisted.internet.defer import Deferred

from scrapy_rfc9309.crawl.concurrency import own_faults
from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.tickets import Tickets, current_ticket
from scrapy_rfc9309.crawl.gate.waiting_room import WaitingRoom
from scrapy_rfc9309.crawl.queues import origin_queues
from scrapy_rfc9309.crawl.queues.leftovers import hand_back, record_as_closed
from scrapy_rfc9309.crawl.queues.origin_queues import MemoryQueues, Queues, Waiting
from scrapy_rfc9309.crawl.queues.redis_queues import RedisQueues
from scrapy_rfc9309.crawl.queues.user_scheduler import UserScheduler
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.recording.referers import item_page
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.crawl.settings import Config
from scrapy_rfc9309.origins.messages import Go, Wait

_START_URLS_INTERVAL = 0.2
# A start URL is gone from its list in Redis, so without a persistent queue a kill loses it.
_START_URLS_AHEAD = 200
# While so many requests are queued and none can go, the engine counts as busy. A lazy `start()`,
# or whatever else feeds the crawl when it has room, then stops.
_MOST_QUEUED = 10_000
_COUNT_WAITING, _TOTAL = attrgetter("count_waiting"), attrgetter("total")


class WaitingScheduler(BaseScheduler):
    supports_skip_dupefilter_once = True

    def __init__(
        self,
        engine: Engine,
        config: Config,
        driver: Driver,
        tickets: Tickets,
        waiting_room: WaitingRoom,
        notices: Notices,
        skips: Skips,
        on_drop: Callable[[Request], None],
    ) -> None:
        self._inner = inner = UserScheduler(engine.scheduler, engine.crawler)
        self._engine, self._driver, self._waiting_room = engine, driver, waiting_room
        self._notices, self._skips, self._is_dry_run = notices, skips, config.dry_run
        self._on_drop = on_drop
        self._agents, notices.can_resume = Agents(engine.crawler), inner.can_resume
        self._tickets, tickets.can_keep = tickets, inner.can_resume
        self.is_known, self.can_resume = inner.is_known, inner.can_resume
        self._memory = MemoryQueues(self._agents)
        self._redis = RedisQueues(inner.scheduler, self._agents) if inner.is_redis else None
        self._aside: list[Queues] = [self._memory, *filter(None, [self._redis])]
        self._all = [*self._aside, *inner.priority_queues]
        for one in self._all:
            one.attach(engine, driver, tickets)
        self._most_aside = inner.look_ahead
        if config.max_held is not None and not (inner.priority_queues or config.dry_run):
            self._most_aside = max(config.max_held, 1)
        self._most_queued = _MOST_QUEUED if config.max_held is None else max(config.max_held, 1)
        self._next: Request | None = None  # taken out early, to tell whether any can go
        self._is_backing_off = False
        needs = "redis_key", "schedule_next_requests"
        self._has_redis_spider = all(hasattr(engine.crawler.spider, name) for name in needs)
        self._start_urls_at, self.left_at_close = 0.0, 0
        self.shared_queue: str = inner.scheduler.queue.key if inner.is_redis else ""
        if self._redis:
            if inner.scheduler.flush_on_start:
                self._redis.clear()
            self._redis.sync()

    def __getattr__(self, name: str) -> Any:
        """Code that reaches for the user's scheduler through the engine still finds it."""
        return getattr(vars(self)["_inner"].scheduler, name)

    def __len__(self) -> int:
        in_redis = self._redis.total if self._redis else 0
        outside = self._memory.total + (self._next is not None)
        return len(self._inner.scheduler) + outside + in_redis

    def __bool__(self) -> bool:
        return True

    def enqueue_request(self, request: Request) -> bool:
        is_queued = self.takes_back(request) or self._inner.enqueue_request(request)
        if not is_queued:  # a receiver of `request_dropped` would cost far more for each link
            self._on_drop(request)
        return is_queued

    def next_request(self) -> Request | None:
        # The engine may have been woken from within a download, whose context it then inherits.
        item_page.set(None)
        current_ticket.set(None)
        request, self._next = self._next or self._pop(), None
        if request is not None:
            self._tickets.hand_out(request)
        return request

    def is_full(self) -> bool:
        """Whether many requests are queued, and none of them can go just now."""
        if self._next is not None or not self._is_at_limit():
            return False
        self._next = self._pop()
        if self._next is not None:
            self._engine.wake()
        return self._next is None

    def _is_at_limit(self) -> bool:
        """Requests that are kept for a resume do not count, as they will never make room."""
        over = sum(map(_TOTAL, self._all)) + self._waiting_room.count_pages - self._most_queued
        if over >= 0 and over >= sum(one.count_kept for one in self._all):
            return True
        # With the last slot kept for an origin that waits, the downloader never seems full.
        if not self._inner.priority_queues and self._driver.keeps_last_slot:
            return True
        return not self._has_room()

    def holds_back_start(self) -> bool:
        kept = sum(one.count_kept for one in self._all)
        is_at_limit = self.count_waiting() - kept >= self._most_queued
        if is_at_limit:
            self._notices.backing_off(self._most_queued)
        return is_at_limit

    def _pop(self) -> Request | None:
        # An origin that is set aside gets one download before the scheduler's, and more after them.
        if self._redis or self._memory.is_pending:
            request = self._pop_aside(only_idle=True) or self._pop_new() or self._pop_aside()
        else:
            request = self._pop_new()
        if request is None and self._has_redis_spider and not self._driver.keeps_last_slot:
            self._ask_for_start_urls()
        return request

    def _pop_aside(self, *, only_idle: bool = False) -> Request | None:
        for one in self._aside:
            if one.is_pending and (request := one.pop(only_idle=only_idle)) is not None:
                return request
        return None

    def _pop_new(self) -> Request | None:
        for _ in range(origin_queues.PORTION):
            is_for_aside = not self._inner.priority_queues and self._driver.keeps_last_slot
            if is_for_aside and self.count_waiting():
                return None
            if not self._has_room() or (request := self._inner.next_request()) is None:
                return None
            if self._inner.priority_queues or not (self.is_known and self._has_to_wait(request)):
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
            if ticket := self._tickets.in_queue(request, has_met_middlewares=False):
                status = driver.status(ticket.origin, ticket)
                if isinstance(status, Go) and status.is_paced:
                    self._tickets.release(request, ticket.origin)
                return isinstance(status, Wait)
        return False

    def _set_aside(self, request: Request) -> None:
        if self._redis and self._redis.offer(request):
            self._tickets.forget(request)  # any worker may take it from there
        else:
            self._memory.push(request)

    def _has_room(self) -> bool:
        is_full = self._memory.total + self._waiting_room.count_pages >= self._most_aside
        if is_full and not self._is_backing_off:
            self._notices.backing_off(self._most_aside)
        self._is_backing_off = is_full
        return not is_full

    def _ask_for_start_urls(self) -> None:
        """A RedisSpider takes start URLs only when the crawl is idle.

        Its `spider_idle` is left alone, since users make that close the crawl.
        """
        spider: Any = self._engine.crawler.spider
        waiting, inner = self.count_waiting(), self._inner
        if time.monotonic() < self._start_urls_at or not (waiting or self._waiting_room):
            return
        if waiting >= _START_URLS_AHEAD and not (inner.is_redis and inner.can_resume):
            self._notices.backing_off(_START_URLS_AHEAD, of_start_urls=True)
        elif self._has_room():
            self._start_urls_at, before = time.monotonic() + _START_URLS_INTERVAL, len(self)
            spider.schedule_next_requests()
            if len(self) > before:
                self._start_urls_at = 0.0
                spider.spider_idle_start_time = int(time.time())  # for MAX_IDLE_TIME_BEFORE_CLOSE

    def has_pending_requests(self) -> bool:
        if self._next is not None or any(one.is_pending for one in self._aside):
            return True
        inner = self._inner
        if inner.scheduler.has_pending_requests():
            own = inner.priority_queues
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
        if waiting >= self._most_queued and self._engine.has_feeder and self.is_full():
            self._notices.backing_off(self._most_queued)
        if waiting or self._waiting_room or (self._redis and self._redis.is_pending):
            self._engine.wake()  # for what other workers have queued meanwhile

    def waiting(self) -> Iterator[Waiting]:
        return (waiting for one in self._all for waiting in one.waiting.values())

    def count_waiting(self) -> int:
        return sum(map(_COUNT_WAITING, self._all)) + self._waiting_room.count_pages

    def takes_back(self, request: Request) -> bool:
        if not self._tickets.is_coming_back(request):
            return False
        self._set_aside(request)
        self._engine.wake()
        return True

    def close(self, reason: str) -> Deferred[None] | None:
        with suppress(Exception):  # a scheduler need not have a length, and Redis may be down
            self.left_at_close = len(self)
        with own_faults():
            self._put_away()
        scheduler = self._inner.scheduler
        return scheduler.close(reason) if hasattr(scheduler, "close") else None

    def _put_away(self) -> None:
        """Each request that waits is left where a resume finds it, or else is recorded."""
        inner, stats = self._inner, self._engine.stats
        waiting: list[Iterable[Request]] = []
        for own in inner.priority_queues:
            own.detach()
            if own is inner.disk and inner.can_resume:
                stats.inc_value("robotstxt/requeued", own.count_waiting)
            else:
                drained = own.drain(list(own.waiting))
                # A subclass gets them back into that same queue, as it may save them.
                waiting.append(drained if inner.is_plain else list(drained))
        waiting += [[self._next] if self._next else [], self._memory.drain()]
        # A dry run leaves nothing in our queues, so that the next crawl can do without us.
        if self._redis and (self._is_dry_run or not inner.can_resume):
            self._redis.sync()
            waiting.append(self._redis.drain())
        lost = hand_back(chain(*waiting), inner, stats)
        # Without us, a dry run's requests would have ended in the scheduler's own queue.
        if not self._is_dry_run:
            record_as_closed(lost, self._tickets, self._skips)
