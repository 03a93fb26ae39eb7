"""Bringing an origin up to date: from the store if that will do, else from the network."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from secrets import token_hex

from scrapy import Request, signals

from scrapy_rfc9309.crawl.agents import Agents
from scrapy_rfc9309.crawl.config import Config
from scrapy_rfc9309.crawl.engine import Abandoned, Engine
from scrapy_rfc9309.crawl.fetching.cache import OriginCache, OriginState
from scrapy_rfc9309.crawl.fetching.fetcher import Fetcher
from scrapy_rfc9309.crawl.fetching.patience import Patience
from scrapy_rfc9309.crawl.fetching.places import HURRIED_TIMEOUT, FetchPlaces
from scrapy_rfc9309.crawl.loop import Latch, sleep, spawn
from scrapy_rfc9309.crawl.parser import Rfc9309RobotParser
from scrapy_rfc9309.crawl.store_link import LEASE_SECONDS, Found, StoreLink
from scrapy_rfc9309.origins.record import CLOCK_SKEW, Fetch, Record, record_after
from scrapy_rfc9309.origins.snapshot import NO_RULES, Snapshot
from scrapy_rfc9309.robots import RobotsTxt
from scrapy_rfc9309.stores.protocol import Lease

logger = logging.getLogger("scrapy_rfc9309")

_STORE_READ_INTERVAL = 30.0
_LEASE_POLL_INTERVALS = (0.1, 1.0)
# However short the TTL or the retry delay, those who waited for an answer get to use it.
_MIN_VALIDITY = 0.1


@dataclass(frozen=True, slots=True)
class Change:
    """What one update did to an origin."""

    agent: str
    before: Snapshot | None  # None if this process knew nothing of it
    after: Snapshot
    replaced: Snapshot | None  # what a fetch of this process has superseded


@dataclass(slots=True)
class _Update:
    state: OriginState
    cause: Request
    agent: str
    # A stopped origin's last attempt counts only if it was made from this time on.
    attempt_since: float | None
    started: float = field(default_factory=time.monotonic)
    done: Latch = field(default_factory=Latch)
    replaced: Snapshot | None = None
    may_hurry: bool = True
    is_overdue: bool = False
    is_abandoned: bool = False


class Updater:
    """Owns the origins in memory. Runs one update at a time for each.

    After each it calls `on_done` with the origin and then, if there is a result, `on_change`.
    """

    def __init__(
        self,
        engine: Engine,
        config: Config,
        store: StoreLink,
        agents: Agents,
        fetcher: Fetcher,
        places: FetchPlaces,
        on_change: Callable[[Change], None],
        on_done: Callable[[str], None],
    ) -> None:
        self._engine = engine
        self._policy = config.policy
        self._hurried_timeout = min(config.fetch_timeout, HURRIED_TIMEOUT)
        self._store = store
        self._agents = agents
        self._on_change = on_change
        self._on_done = on_done
        self._fetcher = fetcher
        self._places = places
        self._patience = Patience()
        self._running: dict[OriginState, _Update] = {}
        self.state_of = OriginCache(config.cache_size).get

    def start(self, state: OriginState, cause: Request, *, force: bool = False) -> None:
        """With `force`, a stopped origin is tried whatever its back-off says."""
        if state not in self._running:
            attempt_since = time.time() if force or not state.attempted else None
            update = _Update(state, cause, self._agents.of(cause), attempt_since)
            self._running[state] = update
            state.valid_until = 0.0
            spawn(self._run(update))

    def patience_left(self, state: OriginState) -> float:
        """For how much longer the running update is worth a download slot."""
        update = self._running.get(state)
        if update is None or update.is_overdue:
            return 0.0
        left = update.started + self._patience.seconds - time.monotonic()
        if left <= 0:
            update.is_overdue = True
            self._patience.note_waited_in_vain()
        return max(left, 0.0)

    async def load(self, state: OriginState, cause: Request) -> None:
        """Read the store, and leave the network alone."""
        found = await self._store.look_up(state.origin, state.crawler, _version(state))
        await self._adopt(state, found, cause)

    def abandon(self, is_unwanted: Callable[[str], bool] = lambda _: True) -> None:
        """Have the updates of these origins start no fetch, and take no failure for an outage."""
        for update in self._running.values():
            update.is_abandoned |= is_unwanted(update.state.origin)

    async def finish(self) -> None:
        for update in list(self._running.values()):
            await update.done.wait()

    async def _run(self, update: _Update) -> None:
        state = update.state
        before = state.snapshot if state.attempted else None
        try:
            self._settle(state, await self._update(update))
        except Abandoned:
            return
        except Exception as error:
            logger.exception("Error while getting the robots.txt of %s", state.origin)
            self._stop_after(error, update)
        finally:
            del self._running[state]
            update.done.open()
            self._on_done(state.origin)
        self._on_change(Change(update.agent, before, state.snapshot, update.replaced))

    async def _update(self, update: _Update) -> float:
        """Returns the time at which no fetch was due."""
        state = update.state
        if self._places.are_crowded:  # a stored copy need not queue behind fetches
            await self.load(state, update.cause)
            if not self._is_due(update, state.snapshot.record, now := time.time()):
                return now
        pause, longest_pause = _LEASE_POLL_INTERVALS
        while True:
            is_retry = state.snapshot.record is not None and state.snapshot.record.failures > 0
            hurried = self._places.are_crowded and update.may_hurry and not is_retry
            async with self._places.place(hurried=hurried):
                if (settled := await self._attempt(update, hurried)) is not None:
                    return settled
            await sleep(pause)
            pause = min(pause * 1.5, longest_pause)

    async def _attempt(self, update: _Update, hurried: bool) -> float | None:
        """None if another process is fetching, or a hurried fetch got no answer."""
        state, cause = update.state, update.cause
        if update.is_abandoned:
            raise Abandoned
        lease = Lease(f"fetch:{state.origin} {state.crawler}", token_hex(8), LEASE_SECONDS)
        found = await self._store.look_up(
            state.origin,
            state.crawler,
            _version(state),
            lease,
            lambda stored: self._is_due(update, _best(state.snapshot.record, stored), time.time()),
        )
        if found.leased:
            self._store.keep(lease)
        try:
            await self._adopt(state, found, cause)
            known = state.snapshot.record
            if not self._is_due(update, known, now := time.time()):
                return now
            # A fetch that fell due while the store answered has no lease yet.
            if found.leased_elsewhere or found.was_not_due or update.is_abandoned:
                return None
            timeout = self._hurried_timeout if hurried else None
            fetch, body = await self._fetcher.fetch(
                state.origin, known, cause, update.agent, timeout
            )
            if update.is_abandoned and not fetch.good:
                raise Abandoned
            if hurried and fetch.trouble == "timeout":
                update.may_hurry = False
                return None
            fetch = replace(fetch, terms=self._policy.terms)
            self._store.add_fetch(state.origin, fetch, body)
        finally:
            if found.leased:
                self._store.release(lease)
        if fetch.good:
            self._patience.note_answer(time.monotonic() - update.started)
        update.replaced = state.snapshot
        await self._accept(state, record_after(state.origin, known, fetch), body, cause)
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
        record = _best(state.snapshot.record, found.record)
        if record and record is not state.snapshot.record:
            await self._accept(state, record, found.body, cause)

    async def _accept(
        self, state: OriginState, record: Record, body: bytes | None, cause: Request
    ) -> None:
        known, file, good = state.snapshot.record, state.snapshot.last_good_file, record.last_good
        if good and good.version != _version(state):
            assert body is not None or not good.version
            file = RobotsTxt.parse(body) if body else NO_RULES
        state.snapshot = Snapshot(state.origin, state.snapshot.basis, record, file)
        is_news = good != (known.last_good if known else None)
        if is_news and (robots_parsed := getattr(signals, "robots_parsed", None)):  # Scrapy 2.18+
            await self._engine.crawler.signals.send_catch_log_async(
                robots_parsed, robotparser=Rfc9309RobotParser(file), request=cause
            )

    def _settle(self, state: OriginState, as_of: float) -> None:
        record, now = state.snapshot.record, time.time()
        assert record
        basis = self._policy.basis(record, as_of)
        state.snapshot = Snapshot(state.origin, basis, record, state.snapshot.last_good_file)
        until = min(self._policy.next_attempt(record, as_of), now + _STORE_READ_INTERVAL)
        until = min(until, self._policy.next_phase(record, as_of) or until)
        state.valid_from, state.valid_until = now, max(until, now + _MIN_VALIDITY)
        state.attempted = True

    def _stop_after(self, error: Exception, update: _Update) -> None:
        state, now = update.state, time.time()
        fetch = Fetch(
            "unreachable", now, update.agent, error=f"internal error: {type(error).__name__}"
        )
        record = record_after(state.origin, state.snapshot.record, fetch)
        state.snapshot = replace(state.snapshot, basis="stopped", record=record)
        state.valid_from, state.valid_until = now, now + self._policy.retry_delay
        state.attempted = True


def _version(state: OriginState) -> str | None:
    good = state.snapshot.last_good
    return good.version if good else None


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
