"""Waiting inside the middleware, for requests that are not in a queue of ours.

A request from the scheduler stays only while its wait is about to end. A direct one, from a media
pipeline or `engine.download`, has no queue to go back to: it stays, and takes no download slot.
"""

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from scrapy import Request

from scrapy_rfc9309.crawl.loop import Latch
from scrapy_rfc9309.crawl.waiting.gate import Gate
from scrapy_rfc9309.crawl.waiting.wait import Alarms, Wait

# How long a closing crawl goes on pacing direct requests, and how long each may wait for a fetch.
CLOSING_GRACE = 3.0


@dataclass(slots=True)
class _Row:
    """The direct requests of one origin. Only the first asks the gate."""

    wait: Wait
    places: deque[Latch] = field(default_factory=deque)


class Lobby:
    def __init__(self, gate: Gate, alarms: Alarms) -> None:
        self._gate = gate
        self._alarms = alarms
        self._rows: dict[str, _Row] = {}
        self._passing = 0  # requests from the scheduler
        self._closing_since = math.inf

    def __bool__(self) -> bool:
        return bool(self._rows or self._passing)

    def has_direct(self, origin: str) -> bool:
        return origin in self._rows

    def waits(self) -> Iterator[tuple[Wait, int]]:
        """What the direct requests wait for, and how many do."""
        return ((row.wait, len(row.places)) for row in self._rows.values())

    async def wait_briefly(self, request: Request, wait: Wait | None) -> Wait | None:
        """Returns what the request still has to wait for."""
        self._passing += 1
        try:
            while wait and wait.patience > 0:
                await self._sleep(wait, wait.patience)
                visit = self._gate.judge.visit(request)
                wait = self._gate.wait_for(visit) if visit else None
        finally:
            self._passing -= 1
        return wait

    async def wait_out(self, request: Request, wait: Wait) -> Wait | None:
        """Returns None when the wait is over, or the wait that a close has cut short."""
        origin, place, arrived = wait.state.origin, Latch(), time.monotonic()
        row = self._rows.setdefault(origin, _Row(wait))
        row.places.append(place)
        row.places[0].open()
        try:
            await place.wait()
            return await self._wait_as_first(request, row, arrived)
        finally:
            row.places.remove(place)
            if row.places:
                row.places[0].open()
            else:
                del self._rows[origin]
                self._alarms.ring(origin)  # its queue had to let these go first

    async def _wait_as_first(self, request: Request, row: _Row, arrived: float) -> Wait | None:
        while (visit := self._gate.judge.visit(request)) and (wait := self._gate.wait_for(visit)):
            row.wait = wait
            is_brief = wait.reason == "fetch" or wait.patience > 0
            since = max(self._closing_since, arrived) if is_brief else self._closing_since
            left = since + CLOSING_GRACE - time.monotonic()
            is_hopeless = wait.reason == "outage" or left < wait.seconds < math.inf
            if left <= 0 or (is_hopeless and math.isfinite(left)):
                return wait
            await self._sleep(wait, left)
        return None

    async def _sleep(self, wait: Wait, at_most: float) -> None:
        woken = Latch()
        self._alarms.set(wait.state.origin, min(wait.seconds, at_most), woken.open)
        await woken.wait()

    def begin_closing(self) -> None:
        if self._closing_since == math.inf:
            self._closing_since = time.monotonic()
            self._alarms.ring_all()
