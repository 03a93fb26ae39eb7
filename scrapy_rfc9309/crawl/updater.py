"""Bringing an origin up to date: from the store if that will do, else from the network."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from secrets import token_hex

from scrapy import Request, signals
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import DeferredSemaphore

from scrapy_rfc9309.crawl.agents import Agents
from scrapy_rfc9309.crawl.cache import NO_RULES, OriginState
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Engine
from scrapy_rfc9309.crawl.fetching.fetcher import Abandoned, Fetcher
from scrapy_rfc9309.crawl.loop import Latch, sleep, spawn
from scrapy_rfc9309.crawl.parser import Rfc9309RobotParser
from scrapy_rfc9309.crawl.store_link import LEASE_SECONDS, Found, StoreLink
from scrapy_rfc9309.origins.record import CLOCK_SKEW, Fetch, Record, record_after
from scrapy_rfc9309.robots import RobotsTxt, product_token
from scrapy_rfc9309.stores.protocol import Lease

logger = logging.getLogger("scrapy_rfc9309")

MAX_FETCHES = 100

_STORE_READ_INTERVAL = 30.0
_LEASE_POLL_INTERVAL = 0.2
# However short the TTL or the retry delay, those who waited for an answer get to use it.
_MIN_VALIDITY = 0.1

# Waiting in the downloader spares a request the detour of being set aside, but takes a slot.
_PATIENCE = 1.0
_PATIENCE_AMONG_SLOW_FETCHES = 0.05
_BACKLOG = 10 * MAX_FETCHES


@dataclass(slots=True)
class _Update:
    state: OriginState
    cause: Request
    # A stopped origin's last attempt counts only if it was made from this time on.
    attempt_since: float | None
    started: float = field(default_factory=time.monotonic)
    done: Latch = field(default_factory=Latch)


class Updater:
    """Runs at most one update per origin, and calls `on_update` after each."""

    def __init__(
        self,
        engine: Engine,
        config: Config,
        store: StoreLink,
        agents: Agents,
        needed: Callable[[str], bool],
        on_update: Callable[[OriginState], None],
    ) -> None:
        self._signals = engine.crawler.signals
        self._policy = config.policy
        self._store = store
        self._agents = agents
        self._needed = needed
        self._on_update = on_update
        self._fetcher = Fetcher(engine, config, needed)
        self._fetch_slots = DeferredSemaphore(MAX_FETCHES)
        # So that the retries of dead origins cannot keep a new one waiting.
        self._retry_slots = DeferredSemaphore(MAX_FETCHES // 2)
        self._running: dict[str, _Update] = {}

    def start(self, state: OriginState, cause: Request, *, force: bool = False) -> _Update:
        """With `force`, a stopped origin is tried whatever its back-off says."""
        update = self._running.get(state.origin)
        if update is None:
            attempt_since = time.time() if force or not state.attempted else None
            update = self._running[state.origin] = _Update(state, cause, attempt_since)
            state.valid_until = 0.0
            spawn(self._run(update))
        return update

    async def wait_briefly(self, state: OriginState, cause: Request) -> None:
        update, now = self.start(state, cause), time.monotonic()
        oldest = next(iter(self._running.values()), update)
        # With a backlog of fetches the full wait is wanted again, as back-pressure.
        slow = now - oldest.started > _PATIENCE and len(self._running) < _BACKLOG
        left = update.started + (_PATIENCE_AMONG_SLOW_FETCHES if slow else _PATIENCE) - now
        if left > 0:
            await update.done.wait(left)

    async def load(self, state: OriginState, cause: Request) -> None:
        """Read the store, and leave the network alone."""
        crawler = product_token(self._agents.of(cause))
        found = await self._store.look_up(state.origin, crawler, state.version)
        await self._adopt(state, found, cause)

    async def finish(self) -> None:
        for update in list(self._running.values()):
            await update.done.wait()

    async def _run(self, update: _Update) -> None:
        state = update.state
        try:
            self._settle(state, await self._update(update))
        except Abandoned:
            pass
        except Exception as error:
            logger.exception("Error while getting the robots.txt of %s", state.origin)
            now = time.time()
            fetch = Fetch("unreachable", now, error=f"internal error: {type(error).__name__}")
            state.record = record_after(state.origin, state.record, fetch)
            state.basis, state.attempted = "stopped", True
            state.valid_from, state.valid_until = now, now + self._policy.retry_delay
        finally:
            del self._running[state.origin]
            update.done.open()
        self._on_update(state)

    async def _update(self, update: _Update) -> float:
        """Returns the time at which no fetch was due."""
        state = update.state
        if not self._fetch_slots.tokens:  # a stored copy need not queue behind fetches
            await self.load(state, update.cause)
            if not self._is_due(update, state.record, now := time.time()):
                return now
        while True:
            is_retry = state.record is not None and state.record.failures > 0
            slots = [self._retry_slots, self._fetch_slots] if is_retry else [self._fetch_slots]
            for semaphore in slots:
                await _acquire(semaphore)
            try:
                if not self._needed(state.origin):
                    raise Abandoned
                if (settled := await self._fetch_unless_another_does(update)) is not None:
                    return settled
            finally:
                for semaphore in slots:
                    semaphore.release()
            await sleep(_LEASE_POLL_INTERVAL)

    async def _fetch_unless_another_does(self, update: _Update) -> float | None:
        state, cause = update.state, update.cause
        lease = Lease(f"fetch:{state.origin}", token_hex(8), LEASE_SECONDS)
        found = await self._store.look_up(
            state.origin,
            product_token(self._agents.of(cause)),
            state.version,
            lease,
            lambda stored: self._is_due(update, _best(state.record, stored), time.time()),
        )
        if found.leased:
            self._store.keep(lease)
        try:
            await self._adopt(state, found, cause)
            if not self._is_due(update, state.record, now := time.time()):
                return now
            if found.leased_elsewhere:
                return None
            agent = self._agents.of(cause)
            fetch, body = await self._fetcher.fetch(state.origin, state.record, cause, agent)
            self._store.add_fetch(state.origin, fetch, body)
        finally:
            if found.leased:
                self._store.release(lease)
        await self._accept(state, record_after(state.origin, state.record, fetch), body, cause)
        return fetch.at

    def _is_due(self, update: _Update, record: Record | None, now: float) -> bool:
        if record is None or self._policy.next_attempt(record, now) <= now:
            return True
        return (
            update.attempt_since is not None
            and record.last_attempt.at < update.attempt_since
            and self._policy.basis(record, now) == "stopped"
        )

    async def _adopt(self, state: OriginState, found: Found, cause: Request) -> None:
        record = _best(state.record, found.record)
        if record and record is not state.record:
            await self._accept(state, record, found.body, cause)

    async def _accept(
        self, state: OriginState, record: Record, body: bytes | None, cause: Request
    ) -> None:
        good = record.last_good
        is_news = good != (state.record.last_good if state.record else None)
        if good and good.version != state.version:
            assert body is not None or not good.version
            state.last_good_file = RobotsTxt.parse(body) if body else NO_RULES
        state.record = record
        if is_news and (robots_parsed := getattr(signals, "robots_parsed", None)):  # Scrapy 2.18+
            parser = Rfc9309RobotParser(state.last_good_file)
            await self._signals.send_catch_log_async(
                robots_parsed, robotparser=parser, request=cause
            )

    def _settle(self, state: OriginState, as_of: float) -> None:
        record, now = state.record, time.time()
        assert record
        state.basis = self._policy.basis(record, as_of)
        state.attempted = True
        if state.basis != "stopped":
            state.given_up = None
        until = min(self._policy.next_attempt(record, as_of), now + _STORE_READ_INTERVAL)
        until = min(until, self._policy.next_phase(record, as_of) or until)
        state.valid_from, state.valid_until = now, max(until, now + _MIN_VALIDITY)


async def _acquire(semaphore: DeferredSemaphore) -> None:
    slot = semaphore.acquire()
    if not slot.called:
        await maybe_deferred_to_future(slot)
        await sleep(0)  # not from inside the last holder's call


def _best(ours: Record | None, stored: Record | None) -> Record | None:
    """Choose between the record in memory and the one in the store."""
    if ours is None or stored is None:
        return ours or stored
    now, theirs = time.time(), stored.last_attempt
    if theirs == ours.last_attempt:
        return ours if ours.last_good else stored
    if theirs.at > now + CLOCK_SKEW or not ours.is_older_than(theirs, now):
        return ours
    if ours.last_good and not stored.last_good:  # the store has lost its data
        return record_after(ours.origin, ours, theirs)
    return stored
