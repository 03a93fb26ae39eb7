"""The origins that have waiting requests: which of them sleep, and which may be served."""

import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

from scrapy import Request

from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.visit import Visit
from scrapy_rfc9309.crawl.waiting.backlog import Backlog, Unavailable
from scrapy_rfc9309.crawl.waiting.crowding import Crowding
from scrapy_rfc9309.crawl.waiting.gate import Gate
from scrapy_rfc9309.crawl.waiting.lobby import Lobby
from scrapy_rfc9309.crawl.waiting.wait import Alarms, Wait

_STATS = {
    "outage": "robotstxt/held",
    "resume": "robotstxt/held",
    "pace": "robotstxt/paced",
    "pause": "robotstxt/paced",
}
_SLEEP_AFTER_FAILURE = 2.0
# Other workers may have emptied a shared queue, and this one should not stay open for it.
_SHARED_SLEEP = 5.0
_SHARED_LOOKS_A_SECOND = 50  # at most, however many queues there are


@dataclass(slots=True, eq=False)
class OriginQueue:
    key: str
    wait: Wait | None = None  # of its first request, when last asked
    first_priority: float = math.inf
    uncounted: int = 0  # requests that the stats do not show yet


class WaitingRoom:
    def __init__(
        self,
        engine: Engine,
        gate: Gate,
        lobby: Lobby,
        crowding: Crowding,
        alarms: Alarms,
        backlog: Backlog,
        can_resume: bool,
    ) -> None:
        self._engine = engine
        self._gate = gate
        self._lobby = lobby
        self._crowding = crowding
        self._alarms = alarms
        self._backlog = backlog
        self._can_resume = can_resume
        self._is_shared = backlog.durable is not None and backlog.durable.is_shared
        self.queues: dict[str, OriginQueue] = {}
        # Those that are awake, in the order of their turns. None is the user's scheduler.
        self.rotation: OrderedDict[OriginQueue | None, None] = OrderedDict({None: None})

    def waits(self) -> Iterator[tuple[Wait, int]]:
        """What requests wait for, and how many do."""
        for queue in self.queues.values():
            if queue.wait:
                yield queue.wait, self._backlog.length(queue.key)

    @property
    def only_waits_for_resume(self) -> bool:
        return all(queue.wait and queue.wait.reason == "resume" for queue in self.queues.values())

    def sync(self) -> None:
        for key in self._backlog.sync():
            self._open(key)

    def offer(self, request: Request) -> bool:
        """Keep a request from the user's scheduler if it is known that it has to wait.

        Any other goes on to the middleware, which is where an origin is first asked about.
        """
        pacer, crowded = self._gate.pacer, self._crowding.origins
        if not (self.queues or pacer or crowded) or not (visit := self._visit(request)):
            return False
        queue = self.queues.get(visit.key)
        is_known = visit.state.is_current() or not visit.needs_robots_txt
        if not (queue or (is_known and visit.origin in pacer) or visit.origin in crowded):
            return False
        wait = self._wait_for(visit, is_next=queue is None)
        is_outranked = queue and not queue.wait and request.priority < queue.first_priority
        if wait is None and not is_outranked:
            return False
        self.add(visit, wait)
        return True

    def add(self, visit: Visit, wait: Wait | None) -> None:
        self._backlog.push(visit.key, visit.request)
        self._engine.stats.max_value("robotstxt/set_aside_max", self._backlog.total)
        queue = self._open(visit.key, wait)
        queue.uncounted += 1
        self._count(queue, wait)

    def take(self, queue: OriginQueue) -> Request | None:
        """The queue's first request if it may go. If not, the queue sleeps until it might."""
        try:
            return self._take(queue)
        except Unavailable:
            self._sleep(queue, "", _SLEEP_AFTER_FAILURE)
            return None

    def _take(self, queue: OriginQueue) -> Request | None:
        first = self._backlog.peek(queue.key)
        if first is None:
            del self.queues[queue.key], self.rotation[queue]
            return None
        visit = self._visit(first.request)
        queue.first_priority = first.request.priority
        queue.wait = self._wait_for(visit, is_next=True, queue=queue) if visit else None
        if queue.wait:
            self._count(queue, queue.wait)
            self._sleep(queue, queue.wait.state.origin, queue.wait.seconds)
            return None
        is_ours = self._backlog.remove(queue.key, first)
        queue.uncounted = min(queue.uncounted, self._backlog.length(queue.key))
        return first.request if is_ours else None

    def _visit(self, request: Request) -> Visit | None:
        try:
            return self._gate.judge.visit(request)
        except ValueError:  # the middleware will fail it, in sight of its errback
            return None

    def _wait_for(
        self, visit: Visit, *, is_next: bool, queue: OriginQueue | None = None
    ) -> Wait | None:
        if visit.origin in self._crowding.origins and not visit.is_blocked:
            return Wait(visit.state, "files")
        return self._gate.wait_for(
            visit,
            is_next=is_next and not self._lobby.has_direct(visit.origin),
            can_keep=self._can_resume,
            cause=(lambda: self._cause_of_fetch(visit, queue)) if queue else None,
        )

    def _cause_of_fetch(self, first: Visit, queue: OriginQueue) -> Request:
        """Another request after each failure, so that one bad proxy does not fail them all."""
        record = first.state.snapshot.record
        nth = record.failures % max(self._backlog.length(queue.key), 1) if record else 0
        other = self._backlog.peek(queue.key, nth) if nth else None
        visit = other and self._visit(other.request)
        return visit.request if visit and visit.state is first.state else first.request

    def _count(self, queue: OriginQueue, wait: Wait | None) -> None:
        if wait and queue.uncounted and wait.reason in _STATS:
            self._engine.stats.inc_value(_STATS[wait.reason], queue.uncounted)
            queue.uncounted = 0

    def _open(self, key: str, wait: Wait | None = None) -> OriginQueue:
        queue = self.queues.get(key)
        if queue is None:
            queue = self.queues[key] = OriginQueue(key, wait)
            self._wake(queue)
        return queue

    def _sleep(self, queue: OriginQueue, origin: str, seconds: float) -> None:
        del self.rotation[queue]
        if self._is_shared:
            seconds = min(seconds, max(_SHARED_SLEEP, len(self.queues) / _SHARED_LOOKS_A_SECOND))
        self._alarms.set(origin, seconds, lambda: self._wake(queue))

    def _wake(self, queue: OriginQueue) -> None:
        self.rotation[queue] = None
        self.rotation.move_to_end(queue, last=False)  # or a turn could pass while it stood in line
        self._engine.wake()
