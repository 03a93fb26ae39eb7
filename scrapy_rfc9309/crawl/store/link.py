"""A crawl's use of the store: writes in batches on a thread, and no harm when the store fails."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from secrets import token_hex
from typing import NamedTuple, TypeVar

from scrapy.statscollectors import StatsCollector

from scrapy_rfc9309.crawl.concurrency import sleep, spawn
from scrapy_rfc9309.crawl.store.threads import StoreThreads, Work
from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.files import GetFile, newer
from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import HOUR, Fetch, Record
from scrapy_rfc9309.origins.site_orders import SiteOrder, SiteSettings
from scrapy_rfc9309.origins.wording import printable
from scrapy_rfc9309.runs import WorkerRun
from scrapy_rfc9309.stores import turns
from scrapy_rfc9309.stores.protocol import Batch, DryRunPace, Lease, NewFetch, Store, StoreError

logger = logging.getLogger("scrapy_rfc9309")

T = TypeVar("T")

# How long a lease outlives a holder that has died.
LEASE_SECONDS = 10.0
_RENEWAL_INTERVAL = 2.0
_WRITE_INTERVAL = 0.2
_COUNTS_INTERVAL = 5.0  # nobody waits for them, and a steady crawl has nothing else to write
_SURE_TO_BE_WRITTEN = 1.0  # within this time, even by a busy crawl
_PAUSE_AFTER_FAILURE = 2.0
_PRUNE_INTERVAL = HOUR
_SKIPS_BETWEEN_PRUNES = 20_000

_BUFFER_BYTES = 32 * 2**20
_ENTRY_BYTES = 600
_MAX_COUNTED_ORIGINS = 100_000


class Found(NamedTuple):
    record: Record | None = None
    body: bytes | None = None  # of the last good file, unless the caller has that version
    may_fetch: bool = True  # no other process is at it
    is_leased: bool = False


class StoreLink:
    """Without a store, or while it fails, reads find nothing and every lease is granted."""

    def __init__(
        self,
        store: Store | None,
        stats: StatsCollector,
        keep_days: float,
        is_closing: Callable[[], bool],
    ) -> None:
        self._store = store
        self._keep_days = keep_days
        self._is_closing = is_closing
        self._stats = stats
        self._threads = StoreThreads(is_remote=store is not None and store.is_remote)
        self._impatient: Store | None = None
        with suppress(StoreError):
            self._impatient = store.impatient() if store else None
        self._batch = Batch(keep_days=keep_days)
        self._batch_bytes = 0
        self._unwritten: Batch | None = None
        self._kept_leases: dict[str, Lease] = {}
        self._lease_changes: dict[str, tuple[Lease, float]] = {}  # with the time it should end
        self._writing = self._failing = self._warned = self._has_dropped = False
        self._read_at = self._write_at = self._renew_at = self._prune_at = 0.0
        self._skips_since_prune = self.requests_counted = 0
        self._worker = token_hex(8)
        self._last_pause_change = 0
        self._is_reading_pauses = False

    @property
    def is_shared(self) -> bool:
        """Whether other processes may be using the store just now."""
        return self._store is not None and not self._failing

    async def look_up(self, origin: str, get: GetFile, lease: Lease) -> Found:
        """Read a file's record and, if its fetch is due, take `lease` in the same trip."""

        def read(store: Store) -> tuple[Record | None, bytes | None]:
            if get.name == "tdmrep.json":
                return store.tdmrep(origin, get.crawler) or (None, None)
            record = store.record(origin, get.crawler)
            if (version := _version(record)) is None or version == _version(get.known):
                return record, None
            body = store.body(origin, version)
            return (None, None) if body is None else (record, body)

        def read_and_lease(store: Store) -> Found:
            (record, body), now = read(store), time.time()
            if self._failing or not get.is_due(newer(get.known, record, now), now):
                return Found(record, body, may_fetch=self._failing)
            is_leased = not store.lease(lease)
            return Found(*read(store), is_leased, is_leased)  # its last holder may have written

        found = await self._ask("look-up", read_and_lease, Found())
        if found.is_leased:
            self._kept_leases[lease.name] = lease
        return found

    async def ask(self, question: Callable[[Store], T], default: T) -> T:
        """For a question that only reads."""
        return await self._ask("question", question, default)

    async def new_pauses(self) -> list[Pause]:
        """All at first, and then those that have changed since the last call."""
        if self._is_reading_pauses or not self.is_shared:
            return []
        after = self._last_pause_change
        no_news: tuple[list[Pause], int] = [], after
        self._is_reading_pauses = True
        try:
            pauses, self._last_pause_change = await self.ask(
                lambda store: store.changed_pauses(after), no_news
            )
        finally:
            self._is_reading_pauses = False
        return pauses

    async def claim_turn(self, origin: str, gap: float) -> tuple[bool, float, Pause | None]:
        lease = turns.turn_lease(origin, self._worker, gap, LEASE_SECONDS)
        self._lease_changes.pop(lease.name, None)
        granted = True, 0.0, None
        claimed: tuple[bool, float, Pause | None] = await self._ask(
            "turn", lambda store: (*turns.claim(store, lease), store.pause(origin)), granted, lease
        )
        if claimed[0]:
            self._kept_leases[lease.name] = lease
        return claimed

    def release_turn(self, origin: str, gap: float, after: float) -> None:
        lease = turns.turn_lease(origin, self._worker, gap, LEASE_SECONDS)
        self._kept_leases.pop(lease.name, None)
        # The next holder must find what this one's page was answered.
        is_urgent = after < _SURE_TO_BE_WRITTEN and origin not in self._batch.pauses
        self._change(turns.resting(lease, after), urgent=is_urgent)
        self.tick()

    def release(self, lease: Lease) -> None:
        """Give a lease back, no sooner than the writes made under it."""
        self._kept_leases.pop(lease.name, None)
        self._change(replace(lease, seconds=0.0), urgent=False)
        self.tick()

    def _change(self, lease: Lease, *, urgent: bool) -> None:
        if not self.is_shared:
            return
        if urgent and not self._is_closing():  # the close waits only for the batch
            self._lease_changes.pop(lease.name, None)
            spawn(self._ask("turn", lambda store: store.lease(lease), 0.0, lease))
        else:
            self._lease_changes[lease.name] = lease, time.monotonic() + lease.seconds

    def add_tdmrep(self, record: Record, body: bytes) -> None:
        if self._has_room(len(body)):
            self._batch.tdmreps.append((record, body))

    def add_fetch(self, origin: str, fetch: Fetch, body: bytes) -> None:
        if self._has_room(len(body)):
            self._batch.fetches.append(NewFetch(origin, fetch, body))

    def add_skip(self, skip: Skip) -> None:
        if self._has_room(len(skip.decision.url) + len(skip.referer or "")):
            self._batch.skips.append(skip)
            self._skips_since_prune += 1

    def add_pause(self, pause: Pause) -> None:
        if pause.origin in self._batch.pauses or self._has_room(0):
            self._batch.pauses[pause.origin] = pause
            self.tick()

    def add_dry_run_pace(self, pace: DryRunPace) -> None:
        if self._has_room(0):
            self._batch.dry_run_paces.append(pace)

    def add_run(self, run: WorkerRun) -> None:
        self._batch.runs = [*(one for one in self._batch.runs if one.id != run.id), run]

    def add_site_order(self, order: SiteOrder) -> None:
        if order not in self._batch.site_orders:
            self._batch.site_orders.append(order)

    def add_site_settings(self, settings: SiteSettings) -> None:
        self._batch.site_settings.append(settings)

    def count_request(self, origin: str, crawler: str) -> None:
        self.requests_counted += 1
        requests = self._batch.requests
        if self._store and len(requests) < _MAX_COUNTED_ORIGINS:
            requests[origin, crawler] += 1

    def _has_room(self, size: int) -> bool:
        if self._store is None:
            return False
        # A close gives the buffer no time to drain.
        if self._batch_bytes >= _BUFFER_BYTES and not self._is_closing():
            self._note_dropped()
            return False
        self._batch_bytes += size + _ENTRY_BYTES
        return True

    def _note_dropped(self) -> None:
        self._stats.inc_value("robotstxt/store/dropped")
        if not self._has_dropped:
            self._has_dropped = True
            logger.warning(
                "More records wait for the robots.txt store than a crawl keeps in memory, so some "
                "are lost. The stat robotstxt/store/dropped counts them."
            )

    def tick(self) -> None:
        now = time.monotonic()
        if self._store is None or self._writing or now < self._write_at:
            return
        if now >= self._renew_at and not self._failing:
            self._renew_at = now + _RENEWAL_INTERVAL
            for lease in self._kept_leases.values():
                self._change(lease, urgent=False)
        if self._write_is_due(now) or self._failing or self._prune_is_due():
            self._writing = True
            spawn(self._write_and_prune(self._store))

    def _write_is_due(self, now: float) -> bool:
        batch = self._batch
        news = (
            batch.fetches,
            batch.tdmreps,
            batch.skips,
            batch.pauses,
            batch.runs,
            batch.site_orders,
        )
        if any(news) or self._lease_changes:
            return True
        return self._has_unwritten() and now >= self._write_at + _COUNTS_INTERVAL

    def _has_unwritten(self) -> bool:
        return bool(self._batch or self._lease_changes) or self._unwritten is not None

    def _prune_is_due(self) -> bool:
        return time.monotonic() >= self._prune_at or self._skips_since_prune > _SKIPS_BETWEEN_PRUNES

    async def _write_and_prune(self, store: Store) -> None:
        self._write_at = time.monotonic() + _WRITE_INTERVAL
        try:
            await self._write(store)
            if self._prune_is_due():
                more = await self._threads.run("write", lambda: store.prune(time.time()))
                self._prune_at = 0.0 if more else time.monotonic() + _PRUNE_INTERVAL
                self._skips_since_prune = 0
        except Exception as error:
            self._note_failure(error)
        finally:
            self._writing = False

    async def _write(self, store: Store) -> None:
        if self._unwritten is None:
            self._unwritten, self._batch_bytes = self._batch, 0
            self._batch = Batch(keep_days=self._keep_days)
        batch, changes, self._lease_changes = self._unwritten, self._lease_changes, {}
        await self._threads.run("write", lambda: _write(store, batch, changes.values()), changes)
        self._unwritten = None
        if self._failing:
            self._failing = False
            logger.info("The robots.txt store works again")

    async def _ask(
        self, work: Work, question: Callable[[Store], T], default: T, turn: Lease | None = None
    ) -> T:
        """A question about a `turn` waits for the earlier ones. Any other may overtake."""

        def is_hopeless() -> bool:
            # A store that takes no writes may still answer reads, but a turn needs a write.
            return time.monotonic() < self._read_at or (turn is not None and self._failing)

        store = self._store
        if store is None or is_hopeless():
            return default
        # A local call costs less than the hand-over to the thread.
        if self._impatient and (turn is None or self._threads.are_idle):
            with suppress(StoreError):
                return question(self._impatient)

        def ask() -> T:
            # Checked again here, so that those queued behind a time-out do not each wait for one.
            if is_hopeless():
                return default
            try:
                return question(store)
            except Exception:
                self._read_at = time.monotonic() + _PAUSE_AFTER_FAILURE
                raise

        try:
            return await self._threads.run(work, ask, [turn.name] if turn else [])
        except Exception as error:
            self._note_failure(error)
            return default

    def _note_failure(self, error: Exception) -> None:
        self._stats.inc_value("robotstxt/store/error_count")
        self._write_at = time.monotonic() + _PAUSE_AFTER_FAILURE
        if not self._failing:
            logger.log(
                logging.INFO if self._warned else logging.WARNING,
                "The robots.txt store failed (%s). The crawl goes on obeying from memory, and "
                "writes resume when the store is back.",
                printable(str(error)),
                exc_info=None if isinstance(error, StoreError) else error,
            )
        self._failing = self._warned = True

    def write_at_exit(self) -> None:
        """For `scrapy shell`, which exits without closing its spider."""
        store, self._store = self._store, None
        if store:
            with suppress(StoreError):
                _write(store, self._batch, self._lease_changes.values())

    async def close(self) -> None:
        store, self._store = self._store, None
        if store is None:
            return
        while self._writing:
            await sleep(0.01)
        try:
            while self._has_unwritten():
                await self._write(store)
        except Exception as error:
            self._note_failure(error)
            batches = self._batch, self._unwritten or Batch()
            lost = sum(len(batch.fetches) + len(batch.skips) for batch in batches)
            self._stats.inc_value("robotstxt/store/dropped", lost)
            logger.warning(
                "The crawl ends while its store takes no writes. %d record(s) are lost, and so is "
                "the run's end, so `status` will not show this run as complete.",
                lost,
            )
        if self._impatient:
            self._impatient.close()
        await self._threads.close(store.close)


def _version(record: Record | None) -> str | None:
    return record.last_good.version if record and record.last_good else None


def _write(store: Store, batch: Batch, leases: Iterable[tuple[Lease, float]]) -> None:
    now = time.monotonic()
    batch.leases = [replace(lease, seconds=max(end - now, 0)) for lease, end in leases]
    store.write(batch, time.time())
