"""Waiting inside the downloader, for requests that are in no queue."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from twisted.internet.defer import CancelledError

from scrapy_rfc9309.crawl.concurrency import Latch
from scrapy_rfc9309.crawl.gate.driver import Driver
from scrapy_rfc9309.crawl.queues.origin_queues import Waiting
from scrapy_rfc9309.crawl.scrapy_private.engine import Engine
from scrapy_rfc9309.origins.machine import Origin
from scrapy_rfc9309.origins.messages import Ask, Status, Wait

# How a request waits, in the order in which they are served.
#   first    others wait for it: our own fetch, or a download that a middleware awaits
#   turn     it had the turn, and stays only until it gets that back
#   moment   it came from the scheduler, and goes back there unless a fetch ends very soon
#   direct   a media file or another direct download, behind the others of its origin
#   slot     it has nowhere to go back to, and keeps its download slot
Stay = Literal["first", "turn", "moment", "direct", "slot"]
_ORDER: tuple[Stay, ...] = ("first", "turn", "moment", "direct", "slot")

# Staying keeps the crawl from looking further ahead than its slots reach, but costs a slot.
_MOMENT = 0.5
# How long a closing crawl goes on pacing direct requests, and how long each may wait for a fetch.
CLOSING_GRACE = 3.0
_LAST_FETCH = 30.0


@dataclass(slots=True, eq=False)
class _Waiter:
    ask: Ask
    stay: Stay
    status: Status | BaseException
    arrived: float = field(default_factory=time.time)
    done: Latch = field(default_factory=Latch)


class WaitingRoom:
    def __init__(self, engine: Engine, driver: Driver) -> None:
        self._engine, self._driver = engine, driver
        # Only the first of a row asks. Any other kind of waiter is a row of its own.
        self._rows: dict[Origin, dict[object, deque[_Waiter]]] = {}
        self._wakers: dict[Origin, Callable[[], None]] = {}
        # A request counts until it is back in its slot, or the crawl would seem idle meanwhile.
        self._inside = self.count_direct = 0
        self._closing_since = math.inf

    def __bool__(self) -> bool:
        return self._inside > 0

    def waiting(self) -> Iterator[Waiting]:
        for origin, rows in self._rows.items():
            for row in rows.values():
                if isinstance(wait := row[0].status, Wait) and row[0].stay in ("direct", "slot"):
                    yield Waiting(origin, wait, len(row))

    async def wait(self, ask: Ask, wait: Wait, stay: Stay) -> Status:
        """Returns a Wait if the request may stay no longer."""
        waiter, origin = _Waiter(ask, stay, wait), ask.origin
        if (until := self._stays_until(waiter, wait)) <= waiter.arrived:
            return wait
        key = (ask.crawler, ask.is_exempt) if stay == "direct" else waiter
        self._rows.setdefault(origin, {}).setdefault(key, deque()).append(waiter)
        wake = self._wakers.setdefault(origin, partial(self._serve, origin))
        self._driver.sleep(origin, min(wait.until, until), wake)
        self._inside += 1
        self.count_direct += stay == "direct"
        keeps_slot = stay in ("moment", "slot")
        try:
            with nullcontext() if keeps_slot else self._engine.uncounted(ask.request):
                await waiter.done.wait()
        except (CancelledError, asyncio.CancelledError) as error:
            waiter.status = error
            self._driver.sleep(origin, 0.0, wake)
        finally:
            self._inside -= 1
        if isinstance(waiter.status, BaseException):
            raise waiter.status
        return waiter.status

    def _serve(self, origin: Origin) -> None:
        rows = self._rows.get(origin, {})
        for key, row in sorted(rows.items(), key=lambda item: _ORDER.index(item[1][0].stay)):
            while row:
                waiter = row[0]
                try:
                    if isinstance(waiter.status, Wait):  # and not cancelled
                        waiter.status = self._driver.status(waiter.ask)
                except Exception as error:  # it fails this request, and no other
                    waiter.status = error
                status = waiter.status
                until = self._stays_until(waiter, status) if isinstance(status, Wait) else 0.0
                if isinstance(status, Wait) and until > time.time():
                    self._driver.sleep(origin, min(status.until, until), self._wakers[origin])
                    break
                self.count_direct -= row.popleft().stay == "direct"
                waiter.done.open()
            else:
                del rows[key]
        if not rows and origin in self._rows:
            del self._rows[origin], self._wakers[origin]

    def _stays_until(self, waiter: _Waiter, wait: Wait) -> float:
        is_brief, closing = wait.reason in ("fetch", "turn"), self._closing_since
        if waiter.stay == "moment":
            return min(waiter.arrived + _MOMENT, closing) if is_brief else 0.0
        if waiter.stay == "turn":
            return closing if is_brief or wait.reason == "pace" else 0.0
        # After a normal end nobody is in a hurry, and a pipeline may have results to send.
        has_finished = self._engine.has_finished
        if has_finished and wait.reason in ("pace", "turn"):
            return math.inf
        if is_brief:
            return max(closing, waiter.arrived) + (_LAST_FETCH if has_finished else CLOSING_GRACE)
        return closing + (CLOSING_GRACE if wait.reason in ("pace", "pause") else 0.0)

    def begin_closing(self) -> None:
        if self._closing_since == math.inf:
            self._closing_since = time.time()
            for origin in list(self._rows):
                self._serve(origin)
