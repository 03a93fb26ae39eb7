"""Waiting inside the downloader, for requests that are in no queue. They take no download slot."""

import asyncio
import heapq
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from scrapy import Request
from twisted.internet.defer import CancelledError

from scrapy_rfc9309.crawl.concurrency import Latch
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.gate.tickets import RequestTicket
from scrapy_rfc9309.crawl.queues.origin_queues import STAT_OF_WAIT, Waiting
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Status, Wait
from scrapy_rfc9309.origins.staying import MOMENT, Close, is_brief, stays_until
from scrapy_rfc9309.origins.ticket import Stage


@dataclass(slots=True, eq=False)
class _Waiter:
    ticket: RequestTicket
    status: Status | BaseException
    place: tuple[int, int]  # in its row: by priority, then by arrival
    is_for_a_moment: bool  # it keeps its slot, and leaves unless the wait ends very soon
    arrived: float = field(default_factory=time.time)
    done: Latch = field(default_factory=Latch)

    def __lt__(self, other: "_Waiter") -> bool:
        return self.place < other.place

    @property
    def in_downloader(self) -> Request:
        ticket = self.ticket
        return (ticket.outer if ticket.outer and ticket.stage is Stage.LANDED else ticket).request

    @property
    def is_counted(self) -> bool:
        """Whether the user is shown it as a waiting request."""
        return not (self.is_for_a_moment or self.ticket.is_awaited)

    @property
    def needs_slot(self) -> bool:
        """Direct downloads go beyond CONCURRENT_REQUESTS in Scrapy too. Pages must not."""
        ticket = self.ticket
        return ticket.kind == "page" and ticket.stage is not Stage.LANDED and self.is_counted

    @property
    def row(self) -> object:
        """Requests that wait for the same things stand in one row, and only its first asks."""
        ticket = self.ticket
        return (
            (ticket.stage, ticket.kind, ticket.crawler, ticket.is_exempt)
            if self.is_counted
            else self
        )

    @property
    def rank(self) -> tuple[bool, int, bool]:
        """First those that others wait for, then those furthest on their way, and pages last."""
        return not self.ticket.is_awaited, -self.ticket.stage, self.ticket.kind == "page"


class WaitingRoom:
    def __init__(self, engine: Engine, driver: Driver) -> None:
        self._engine, self._driver = engine, driver
        self._rows: dict[Origin, dict[object, list[_Waiter]]] = {}
        self._wakers: dict[Origin, Callable[[], None]] = {}
        self._short_of_a_slot: dict[Origin, None] = {}  # in the order in which they get one
        self._arrivals = count()
        self._close = Close()
        self.count_pages = self.count_direct = 0
        engine.on_free_slot = self._use_free_slot

    def __bool__(self) -> bool:
        return bool(self._rows)

    def waiting(self, *, only_direct: bool = False) -> Iterator[Waiting]:
        for origin, rows in self._rows.items():
            for row in rows.values():
                first = row[0]
                is_wanted = first.is_counted and not (only_direct and first.ticket.kind == "page")
                if is_wanted and isinstance(first.status, Wait):
                    yield Waiting(origin, first.status, len(row))

    async def wait_a_moment(self, ticket: RequestTicket, wait: Wait) -> Status:
        return await self.wait(ticket, wait, is_for_a_moment=True)

    async def wait(
        self, ticket: RequestTicket, wait: Wait, *, is_for_a_moment: bool = False
    ) -> Status:
        """Returns a Wait if the request may stay no longer."""
        place = -ticket.request.priority, next(self._arrivals)
        waiter, origin = _Waiter(ticket, wait, place, is_for_a_moment), ticket.origin
        until = self._stays_until(waiter, wait)
        if until <= waiter.arrived:
            return wait
        heapq.heappush(self._rows.setdefault(origin, {}).setdefault(waiter.row, []), waiter)
        self._count(waiter, 1)
        if waiter.is_counted and ticket.stage is Stage.CHECKING and wait.reason in STAT_OF_WAIT:
            self._engine.stats.inc_value(STAT_OF_WAIT[wait.reason])
        self._sleep(origin, min(wait.until, until))
        if not is_for_a_moment:
            self._engine.give_up_slot(waiter.in_downloader)
        try:
            await waiter.done.wait()
        except (CancelledError, asyncio.CancelledError) as error:
            waiter.status = error
            self._sleep(origin, 0.0)
        if isinstance(waiter.status, BaseException):
            raise waiter.status
        return waiter.status

    def _sleep(self, origin: Origin, until: float) -> None:
        wake = self._wakers.setdefault(origin, partial(self._serve, origin))
        self._driver.sleep(origin, until, wake)

    def _serve(self, origin: Origin) -> None:
        rows = self._rows.get(origin, {})
        for key, row in sorted(rows.items(), key=lambda item: item[1][0].rank):
            while row and self._may_leave(row[0]):
                waiter = heapq.heappop(row)
                self._count(waiter, -1)
                self._engine.take_slot(waiter.in_downloader)
                waiter.done.open()
            if not row:
                del rows[key]
        if not rows:
            self._rows.pop(origin, None)
            self._wakers.pop(origin, None)

    def _may_leave(self, waiter: _Waiter) -> bool:
        """Asks anew. If it has to stay, something is set to ask again."""
        origin = waiter.ticket.origin
        if not isinstance(waiter.status, Wait):  # it was cancelled
            return True
        if waiter.needs_slot and not (self._engine.has_free_slot or self._engine.closing):
            self._short_of_a_slot[origin] = None
            return False
        try:
            status = waiter.status = self._driver.status(waiter.ticket.origin, waiter.ticket)
        except Exception as error:  # it fails this request, and no other
            waiter.status = error
            return True
        if not isinstance(status, Wait):
            return True
        until = self._stays_until(waiter, status)
        if until <= time.time():
            return True
        self._sleep(origin, min(status.until, until))
        return False

    def _use_free_slot(self) -> None:
        """Before the engine can, or sites that hang would take every slot."""
        while self._short_of_a_slot and self._engine.has_free_slot:
            origin = next(iter(self._short_of_a_slot))
            del self._short_of_a_slot[origin]
            self._serve(origin)

    def _stays_until(self, waiter: _Waiter, wait: Wait) -> float:
        if waiter.is_for_a_moment:
            return min(waiter.arrived + MOMENT, self._close.began) if is_brief(wait) else 0.0
        return stays_until(waiter.ticket, wait, waiter.arrived, self._close, time.time())

    def _count(self, waiter: _Waiter, change: int) -> None:
        if waiter.is_counted and waiter.ticket.kind == "page":
            self.count_pages += change
        elif waiter.is_counted:
            self.count_direct += change

    def begin_closing(self, *, is_patient: bool) -> bool:
        """Returns whether that is news."""
        if self._close != Close():
            return False
        self._close = Close(time.time(), is_patient)
        for origin in list(self._rows):
            self._serve(origin)
        return True
