"""The scheduler that the engine sees: the user's own, with the waiting room in front of it."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.core.scheduler import BaseScheduler
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import Deferred

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.recording.skips import Skips
from scrapy_rfc9309.crawl.visit import Visit
from scrapy_rfc9309.crawl.waiting.backlog import Backlog
from scrapy_rfc9309.crawl.waiting.closing import hand_back
from scrapy_rfc9309.crawl.waiting.crowding import Crowding
from scrapy_rfc9309.crawl.waiting.gate import Gate
from scrapy_rfc9309.crawl.waiting.lobby import Lobby
from scrapy_rfc9309.crawl.waiting.room import OriginQueue, WaitingRoom
from scrapy_rfc9309.crawl.waiting.wait import Alarms, Wait
from scrapy_rfc9309.crawl.waiting.wrapped import wrap

# So many requests are moved or looked at in one go, and then the reactor gets its turn.
_PORTION = 25
_START_URLS_INTERVAL = 0.2


class WaitingScheduler(BaseScheduler):
    def __init__(
        self,
        engine: Engine,
        config: Config,
        gate: Gate,
        lobby: Lobby,
        alarms: Alarms,
        notices: Notices,
        skips: Skips,
    ) -> None:
        self._wrapped = wrap(engine.scheduler, engine.crawler)
        self._engine = engine
        self._gate = gate
        self._lobby = lobby
        self._notices = notices
        self._skips = skips
        self._max_held = config.max_held
        self._is_dry_run = config.dry_run
        self._backlog = Backlog(self._wrapped.queues)
        self.crowding = Crowding(engine, alarms, notices)
        self._room = WaitingRoom(
            engine, gate, lobby, self.crowding, alarms, self._backlog, self._wrapped.can_resume
        )
        # What the engine got from us, and whether it has passed the middleware.
        self._handed_out: WeakKeyDictionary[Request, bool] = WeakKeyDictionary()
        self._from_room: dict[Request, OriginQueue] = {}  # those of them that had waited
        self._returning: dict[Request, tuple[Visit, Wait]] = {}
        self._is_backing_off = False
        self._start_urls_at = 0.0
        self._room.sync()

    def __getattr__(self, name: str) -> Any:
        """Code that reaches for the user's scheduler through the engine still finds it."""
        return getattr(vars(self)["_wrapped"].scheduler, name)

    def __len__(self) -> int:
        return len(self._wrapped.scheduler) + self._backlog.total

    def __bool__(self) -> bool:
        return True

    def enqueue_request(self, request: Request) -> bool:
        if self._returning and (returning := self._returning.pop(request, None)):
            self._room.add(*returning)
            return True
        return self._wrapped.scheduler.enqueue_request(request)  # type: ignore[no-any-return]

    def _take_in_dropped(self) -> None:
        """A handler of `request_scheduled` may drop a returning request, as one it has seen."""
        for request in [r for r in self._returning if not self._engine.is_in_progress(r)]:
            self._room.add(*self._returning.pop(request))

    def next_request(self) -> Request | None:
        if self._returning:
            self._take_in_dropped()
        may_have_new = True
        for _ in range(_PORTION):
            takes_new = may_have_new and self._has_room()
            if queue := self._least_busy_queue(takes_new):
                if (request := self._room.take(queue)) is not None:
                    self._from_room[request] = queue
            elif not takes_new:
                if not may_have_new:
                    self._ask_for_start_urls()
                return None
            elif (request := self._wrapped.next_request()) is None:
                may_have_new = False
            elif self._room.offer(request):
                continue
            if request is not None:
                self._handed_out[request] = False
                return request
        self._engine.wake()
        return None

    def _least_busy_queue(self, takes_new: bool) -> OriginQueue | None:
        """Share the download slots between the queues that are awake and the user's scheduler.

        None if it is the latter's turn. Few can be busy, so the search ends soon.
        """
        rotation = self._room.rotation
        if len(rotation) == 1:
            self._from_room.clear()
            return None
        downloading = self._engine.downloading
        self._from_room = {r: queue for r, queue in self._from_room.items() if r in downloading}
        busy: Counter[OriginQueue | None] = Counter(self._from_room.values())
        # A queue is one host, so it is weighed against the average of the scheduler's hosts.
        hosts = [urlparse_cached(r).hostname for r in downloading if r not in self._from_room]
        busy[None] = len(hosts) // max(len(set(hosts)), 1)
        candidates = []
        for source in rotation:
            if source or takes_new:
                candidates.append(source)
                if not busy[source]:
                    break
        chosen = min(candidates, key=busy.__getitem__)
        rotation.move_to_end(chosen)
        return chosen

    def _has_room(self) -> bool:
        """Whether RFC9309_MAX_HELD lets us take another request from the user's scheduler."""
        if self._max_held is None:
            return True
        held, limit = self._backlog.memory.total, max(self._max_held, 1)
        if held >= limit and not self._is_backing_off:
            self._notices.backing_off()
        self._is_backing_off = held >= limit
        unchecked = sum(map(self.is_unchecked, self._engine.downloading))
        return held + unchecked + len(self._returning) < limit

    def _ask_for_start_urls(self) -> None:
        """A RedisSpider takes start URLs only when the crawl is idle.

        Its `spider_idle` is left alone, since users make that close the crawl.
        """
        spider: Any = self._engine.crawler.spider
        if not (hasattr(spider, "redis_key") and hasattr(spider, "schedule_next_requests")):
            return
        if time.monotonic() < self._start_urls_at or not (self._room.queues or self._lobby):
            return
        if len(self._engine.downloading) <= self._gate.pacer.downloads:
            self._start_urls_at = time.monotonic() + _START_URLS_INTERVAL
            spider.schedule_next_requests()
            if self._wrapped.scheduler.has_pending_requests():
                self._start_urls_at = 0.0
                spider.spider_idle_start_time = int(time.time())  # for MAX_IDLE_TIME_BEFORE_CLOSE

    def has_pending_requests(self) -> bool:
        if self._lobby or self._returning or not self._room.only_waits_for_resume:
            return True
        if self._wrapped.scheduler.has_pending_requests():
            return self._has_room()
        self._room.sync()
        return not self._room.only_waits_for_resume

    def tick(self) -> None:
        self.crowding.tick(files_wait=not self._is_dry_run and any(self._lobby.waits()))
        self._room.sync()
        if self._room.queues or self._lobby:
            self._engine.wake()  # for what other workers have queued meanwhile

    def has_handed_out(self, request: Request) -> bool:
        return request in self._handed_out

    def is_unchecked(self, request: Request) -> bool:
        """Whether it comes from us just now, and is not downloaded again by the user's code."""
        return self._handed_out.get(request) is False

    def note_passed(self, request: Request) -> None:
        if request in self._handed_out:
            self._handed_out[request] = True
            if self._max_held is not None:
                self._engine.wake()

    def expect_back(self, visit: Visit, wait: Wait) -> None:
        """The middleware returns this request to the engine, which will enqueue it again."""
        del self._handed_out[visit.request]
        self._returning[visit.request] = visit, wait

    def waits(self) -> Iterator[tuple[Wait, int]]:
        return self._room.waits()

    @property
    def waiting(self) -> int:
        return self._backlog.total

    def close(self, reason: str) -> Deferred[None] | None:
        try:
            self._take_in_dropped()
            self._room.sync()
            self._put_away()
        finally:
            scheduler = self._wrapped.scheduler
            closed = scheduler.close(reason) if hasattr(scheduler, "close") else None
            # Only now, so that a kill during the hand-back leaves the requests in our file.
            if self._backlog.durable:
                self._backlog.durable.close()
        return closed

    def _put_away(self) -> None:
        # A dry run leaves nothing in our queues, so that the next crawl can do without us.
        leave = not self._is_dry_run and self._wrapped.leaves_queues()
        judge = self._gate.judge
        for request, is_taken in hand_back(self._room.queues, self._backlog, self._wrapped, leave):
            if is_taken:
                self._engine.stats.inc_value("robotstxt/requeued")
            # Without us, a dry run's request would have ended in the scheduler's own queue.
            elif not self._is_dry_run and (visit := judge.visit(request)):
                self._skips.add(request, judge.case(visit).decide(), "closed")
