"""Gaps and pauses: the ways in which a working site says "slower", kept by a whole fleet.

Under a gap an origin has one turn, which is a lease in the store. A process claims the turn, gives
it to one request, and gives it back one gap after that request has left the downloader.
"""

import time
from dataclasses import dataclass
from secrets import token_hex

from scrapy import Request, signals
from scrapy.http import Response

from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import FETCH_KEY, Engine
from scrapy_rfc9309.crawl.fetching.headers import retry_after
from scrapy_rfc9309.crawl.loop import spawn
from scrapy_rfc9309.crawl.recording.notices import Notices
from scrapy_rfc9309.crawl.store_link import LEASE_SECONDS, StoreLink
from scrapy_rfc9309.crawl.visit import Visit
from scrapy_rfc9309.crawl.waiting.wait import Alarms, Wait
from scrapy_rfc9309.origins.pacing import Backoff, Pace
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.stores.protocol import Lease

_CLAIM_PATIENCE = 0.5
_SHORTEST_POLL = 0.02
_UNUSED_TURN_LASTS = 0.5
_PAUSE_SPREADS_WITHIN = 2.0
_FORGET_INTERVAL = 10.0


@dataclass(slots=True)
class _Turn:
    lease: Lease
    gap: float
    since: float
    is_granted: bool = False
    holder: Request | None = None


class Pacer:
    def __init__(
        self, engine: Engine, config: Config, store: StoreLink, alarms: Alarms, notices: Notices
    ) -> None:
        self._engine = engine
        self._backoff = Backoff(config.policy.retry_delay, config.max_backoff)
        self._store = store
        self._alarms = alarms
        self._notices = notices
        self._owner = token_hex(8)
        self._paces: dict[str, Pace] = {}
        self._turns: dict[str, _Turn] = {}
        self._is_listening = self._is_reading_pauses = False
        self._stored_pauses: dict[str, float] = {}  # as last read
        self._forget_at = self._awaited_until = 0.0
        if config.max_backoff:
            # A middleware comes too late: RetryMiddleware has made a 429 into a request by then.
            engine.crawler.signals.connect(self._downloaded, signals.response_downloaded)

    def __bool__(self) -> bool:
        """Whether any origin has been slowed of late."""
        return bool(self._paces)

    def __contains__(self, origin: str) -> bool:
        return origin in self._paces

    @property
    def is_busy(self) -> bool:
        """Whether a request has a turn, or waits for a gap or a pause to end."""
        return bool(self._turns) or time.monotonic() < self._awaited_until

    @property
    def downloads(self) -> int:
        """How many paced requests are in the downloader."""
        return sum(turn.holder is not None for turn in self._turns.values())

    def wait_for(self, visit: Visit, gap: float, *, is_next: bool) -> Wait | None:
        """None if the request may go, in which case it has the turn, if there is a gap."""
        origin, now = visit.origin, time.monotonic()
        pace = self._paces.setdefault(origin, Pace())
        if left := pace.pause_left(now):
            self._awaited_until = max(self._awaited_until, now + left)
            return Wait(visit.state, "pause", left, until=time.time() + left)
        turn = self._turns.get(origin)
        if not gap or (turn and turn.holder is visit.request):
            return None
        if not is_next or (turn and turn.holder is not None):
            return Wait(visit.state, "pace", gap=gap)
        if left := pace.gap_left(now):
            self._awaited_until = max(self._awaited_until, now + left)
            return Wait(visit.state, "pace", left, gap=gap)
        turn = turn or self._claim(origin, gap, now)
        if not turn.is_granted:
            patience = max(turn.since + _CLAIM_PATIENCE - now, 0.0)
            return Wait(visit.state, "pace", patience=patience, gap=gap)
        turn.holder = visit.request
        return None

    def _claim(self, origin: str, gap: float, now: float) -> _Turn:
        if not self._is_listening:  # which costs every page a signal
            self._is_listening = True
            self._engine.crawler.signals.connect(self._left, signals.request_left_downloader)
        lease = Lease(f"turn:{origin}", self._owner, gap + LEASE_SECONDS)
        turn = self._turns[origin] = _Turn(lease, gap, now, is_granted=not self._store.is_shared)
        if not turn.is_granted:
            spawn(self._take_lease(origin, turn))
        return turn

    async def _take_lease(self, origin: str, turn: _Turn) -> None:
        if left := await self._store.lease(turn.lease):
            # Another worker's lease is long while it downloads, and is cut to one gap afterwards.
            self._drop_turn(origin, max(min(left, turn.gap), _SHORTEST_POLL))
        else:
            self._store.keep(turn.lease)
            turn.is_granted, turn.since = True, time.monotonic()
            self._alarms.ring(origin)

    def _left(self, request: Request) -> None:
        if self._turns and (origin := _governed_origin(request)):
            turn = self._turns.get(origin)
            if turn and turn.holder is request:
                self._end_turn(origin, turn.gap)

    def _end_turn(self, origin: str, gap: float) -> None:
        # Other workers read of a pause only a moment later, and must not have the turn until then.
        pause = min(self._paces[origin].pause_left(time.monotonic()), _PAUSE_SPREADS_WITHIN)
        self._store.release(self._turns[origin].lease, after=max(gap, pause))
        self._drop_turn(origin, gap)

    def _drop_turn(self, origin: str, next_in: float) -> None:
        del self._turns[origin]
        self._paces[origin].postpone_turn(time.monotonic(), next_in)
        self._alarms.ring(origin)

    def _downloaded(self, response: Response, request: Request) -> None:
        status = response.status
        if not (self._paces or status in (429, 503)) or not (origin := _governed_origin(request)):
            return
        if FETCH_KEY in request.meta:  # a failure to serve tdmrep.json stops nothing
            return
        now = time.monotonic()
        asked = retry_after(response.headers, time.time()) if status in (429, 503) else None
        if status == 429 or asked is not None:
            pace = self._paces.setdefault(origin, Pace())
            begins = pace.slow_down(now, asked, self._backoff)
            if left := pace.pause_left(now):
                self._store.add_pause(origin, time.time() + left)
            if begins:
                self._notices.pause(origin, status, left, asked)
                self._recall(origin)
        elif status < 400 and origin in self._paces:
            self._paces[origin].succeed(now)

    def _recall(self, origin: str) -> None:
        self._engine.recall(lambda request: _governed_origin(request) == origin)

    async def read_pauses(self) -> None:
        """Take over the pauses that other processes were asked for."""
        if self._is_reading_pauses or not (self._backoff.longest and self._store.is_shared):
            return
        self._is_reading_pauses = True
        try:
            pauses = await self._store.pauses()
        finally:
            self._is_reading_pauses = False
        # Each only once, or one that is longer than our limit would begin again and again.
        new, self._stored_pauses = pauses.items() - self._stored_pauses.items(), pauses
        for origin, until in new:
            seconds = min(until - time.time(), self._backoff.longest)
            if self._paces.setdefault(origin, Pace()).pause(time.monotonic(), seconds):
                self._recall(origin)

    def tick(self) -> None:
        now = time.monotonic()
        spawn(self.read_pauses())
        # A busy engine will come for its turn with its next free slot.
        unused_for = LEASE_SECONDS if self._engine.is_saturated else _UNUSED_TURN_LASTS
        for origin, turn in list(self._turns.items()):
            if turn.holder is None:
                if turn.is_granted and now - turn.since > unused_for:
                    self._end_turn(origin, 0.0)
            elif not self._engine.is_in_downloader(turn.holder):  # a middleware took it
                self._end_turn(origin, turn.gap)
        if now >= self._forget_at:
            self._forget_at = now + _FORGET_INTERVAL
            self._paces = {
                origin: pace
                for origin, pace in self._paces.items()
                if origin in self._turns or not pace.can_be_forgotten(now)
            }

    def close(self) -> None:
        for origin, turn in list(self._turns.items()):
            if turn.is_granted:
                self._end_turn(origin, 0.0 if turn.holder is None else turn.gap)


def _governed_origin(request: Request) -> str | None:
    return None if request.meta.get("dont_obey_robotstxt") else origin_of(request.url)
