"""Requests in a queue for each origin, served so that those which have to wait are stepped over."""

import heapq
import math
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from scrapy_rfc9309.crawl.concurrency import own_faults
from scrapy_rfc9309.crawl.gate.agents import Agents
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.tickets import Tickets
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Go, Wait
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.robots import product_token

# So many queues or requests are looked at in one go, and then the reactor gets its turn.
PORTION = 25
STAT_OF_WAIT = {
    **dict.fromkeys(("outage", "resume", "hold"), "robotstxt/held"),
    **dict.fromkeys(("pace", "pause"), "robotstxt/paced"),
}


def key_of(request: Request, agents: Agents) -> str:
    """Names the requests that wait together. A JOBDIR and Redis store it.

    It is "ORIGIN CRAWLER", with * for exempt requests, and then the download slot if that is not
    the host. Scrapy's own key, the slot alone, is read too.
    """
    try:
        meta, origin = request.meta, origin_of(request.url)
    except ValueError:  # the middleware will fail it, in sight of its errback
        return ""
    if origin is None:
        return ""
    crawler = "*" if meta.get("dont_obey_robotstxt") else product_token(agents.of(request))
    slot = meta.get("download_slot")
    is_usual = slot is None or slot == urlparse_cached(request).hostname
    return f"{origin} {crawler}" if is_usual else f"{origin} {crawler} {slot}"


@lru_cache(maxsize=1024)
def _slot_of(key: str) -> str:
    origin, *rest = key.split(" ", 2)
    return rest[1] if rest[1:] else (urlsplit(origin).hostname if "://" in origin else key) or key


@dataclass(slots=True)
class Waiting:
    origin: Origin
    wait: Wait  # of the first request, when it last asked
    count: int
    is_shared: bool = False  # in a queue that other workers see too
    uncounted: int = 0  # requests that the stats do not show yet


class Queues(ABC):
    """A queue is awake or asleep. Of those that are awake, the least busy slot's is served."""

    is_shared = False
    is_first_stop = False  # its requests have not met the downloader middlewares yet

    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._driver: Driver | None = None
        self._awake: OrderedDict[str, str] = OrderedDict()  # each with its download slot
        self._asleep: set[str] = set()
        self._kept: set[str] = set()  # asleep until a resume
        self._out: dict[int, str] = {}  # by id, so that a request is freed when it ends
        self._busy: Counter[str] = Counter()  # the slots of those
        self._looks = 0  # since those were counted, which thousands of downloads make slow
        self.waiting: dict[str, Waiting] = {}  # until the queue is empty or its origin is open
        self._lengths: dict[str, int] = {}  # as last seen, if the queues are shared
        self.total = self.count_waiting = 0

    def attach(self, engine: Engine, driver: Driver, tickets: Tickets) -> None:
        """Until then, nothing is stepped over."""
        self._engine, self._driver, self._tickets = engine, driver, tickets

    def detach(self) -> None:
        for key in list(self._asleep):
            self._wake(key)
        self._driver = None

    @abstractmethod
    def _push(self, key: str, request: Request) -> None: ...

    @abstractmethod
    def _peek(self, key: str) -> Request | None: ...

    @abstractmethod
    def _pop(self, key: str) -> Request | None:
        """The one that `_peek` has just given, if it was called."""

    def _length(self, key: str) -> int:
        return self._lengths.get(key, 0)

    def _set_length(self, key: str, length: int) -> None:
        self.total += length - self._lengths.pop(key, 0)
        if length:
            self._lengths[key] = length

    @property
    def is_pending(self) -> bool:
        """Whether any request is to go in this run of the crawl."""
        return bool(self._awake) or len(self._asleep) > len(self._kept)

    @property
    def count_kept(self) -> int:
        return sum(self.waiting[key].count for key in self._kept)

    def is_asleep(self, key: str) -> bool:
        return key in self._asleep

    def push(self, request: Request) -> None:
        key = key_of(request, self._agents)
        self._push(key, request)
        self._open(key)
        if waiting := self.waiting.get(key):
            self._note(key, waiting, waiting.count + 1)

    def pop(self, *, only_idle: bool = False) -> Request | None:
        for _ in range(PORTION):
            only_idle |= self._driver is not None and self._driver.keeps_last_slot
            if (key := self._least_busy(only_idle)) is None:
                return None
            slot = self._awake[key]
            if (request := self._take(key)) is not None:
                self._out[id(request)] = slot
                self._busy[slot] += 1
                return request
        if self._driver:
            self._engine.wake()
        return None

    def drain(self, keys: list[str] | None = None) -> Iterator[Request]:
        for key in [*self._awake, *self._asleep] if keys is None else keys:
            while self._peek(key) is not None or self._length(key):
                if (request := self._pop(key)) is not None:
                    yield request

    def _open(self, key: str) -> None:
        if key not in self._awake and key not in self._asleep:
            self._awake[key] = _slot_of(key)

    def _least_busy(self, only_idle: bool) -> str | None:
        """Few slots can be busy, so the search ends soon however many queues there are."""
        is_choice, self._looks = only_idle or len(self._awake) > 1, self._looks + 1
        if self._out and self._looks > len(self._out) // 100 + (0 if is_choice else PORTION):
            downloading = set(map(id, self._engine.downloading))
            self._out = {out: slot for out, slot in self._out.items() if out in downloading}
            self._busy, self._looks = Counter(self._out.values()), 0
        if not is_choice:
            return next(iter(self._awake), None)
        busy, best, least = self._busy, None, 1 if only_idle else math.inf
        for seen, (key, slot) in enumerate(self._awake.items()):
            if busy[slot] < least:
                best, least = key, busy[slot]
            if not least or seen > 10 * len(self._out):  # many origins may share one slot
                break
        if best is not None:
            self._awake.move_to_end(best)
        return best

    def _take(self, key: str) -> Request | None:
        """The queue's first request if it may go. If not, the queue sleeps until it might."""
        driver = self._driver
        if driver is None or (self.is_first_stop and is_open_key(driver, key)):
            return self._pop_and_count(key)

        ticket, status, first = None, None, self._peek(key)
        with own_faults():  # it then goes on, to fail in sight of its errback
            if first is not None:
                ticket = self._tickets.in_queue(first, has_met_middlewares=not self.is_first_stop)
            status = driver.status(ticket.origin, ticket) if ticket else None
        if ticket and isinstance(status, Wait):
            if self.is_first_stop and key_of(ticket.request, self._agents) != key:
                self.push(ticket.request)  # Scrapy's own queue has filed it, with other origins'
                self._pop_and_count(key)
            else:
                self._sleep(key, ticket.origin, status)
            return None

        request = self._pop_and_count(key)
        if ticket and request and isinstance(status, Go) and status.is_paced:
            self._tickets.release(request, ticket.origin)
        return request

    def _pop_and_count(self, key: str) -> Request | None:
        request, length = self._pop(key), self._length(key)
        if not length:
            del self._awake[key]
        if waiting := self.waiting.get(key):
            is_open = self._driver is not None and is_open_key(self._driver, key)
            self._note(key, waiting, 0 if is_open else length)
        return request

    def _sleep(self, key: str, origin: Origin, wait: Wait) -> None:
        assert self._driver
        del self._awake[key]
        self._asleep.add(key)
        if wait.reason == "resume":
            self._kept.add(key)
        waiting = self.waiting.setdefault(key, Waiting(origin, wait, 0, self.is_shared))
        waiting.wait = wait
        self._driver.sleep(origin, self._wakes_by(wait.until), partial(self._wake, key))
        self._note(key, waiting, self._length(key))

    def _wakes_by(self, until: float) -> float:
        return until

    def _wake(self, key: str) -> None:
        self._asleep.discard(key)
        self._kept.discard(key)
        self._awake[key] = _slot_of(key)
        self._awake.move_to_end(key, last=False)  # or a turn could pass while it stood in line
        self._engine.wake()

    def _note(self, key: str, waiting: Waiting, length: int) -> None:
        self.count_waiting += length - waiting.count
        waiting.uncounted = min(waiting.uncounted + max(length - waiting.count, 0), length)
        waiting.count = length
        if not length:
            del self.waiting[key]
        elif waiting.uncounted and waiting.wait.reason in STAT_OF_WAIT:
            self._engine.stats.inc_value(STAT_OF_WAIT[waiting.wait.reason], waiting.uncounted)
            waiting.uncounted = 0


class MemoryQueues(Queues):
    """By priority, then by arrival."""

    def __init__(self, agents: Agents) -> None:
        super().__init__(agents)
        self._heaps: dict[str, list[tuple[int, int, Request]]] = {}
        self._arrivals = count()

    def _push(self, key: str, request: Request) -> None:
        entry = -request.priority, next(self._arrivals), request
        heapq.heappush(self._heaps.setdefault(key, []), entry)
        self._set_length(key, len(self._heaps[key]))

    def _peek(self, key: str) -> Request | None:
        return self._heaps[key][0][-1] if key in self._heaps else None

    def _pop(self, key: str) -> Request:
        *_, request = heapq.heappop(self._heaps[key])
        self._set_length(key, len(self._heaps[key]))
        if not self._heaps[key]:
            del self._heaps[key]
        return request


def is_open_key(driver: Driver, key: str) -> bool:
    origin, *rest = key.split(" ", 2)
    return driver.is_open(origin, rest[0]) if rest else not key
