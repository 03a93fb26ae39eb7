"""The store as `check` uses it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from scrapy_rfc9309.origins.record import Record
from scrapy_rfc9309.stores.protocol import Batch, Lease, Store, StoreError


class StoreView:
    """It shares pauses and turns with the crawls, and copies only if `cached`.

    Whatever else a crawl would record, such as skips and counts of requests, is left out.
    A store that cannot be written is still read.
    """

    def __init__(self, store: Store, *, cached: bool) -> None:
        self._store, self._cached = store, cached
        self.lost_copies: StoreError | None = None  # why some could not be stored

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def record(self, origin: str, crawler: str) -> Record | None:
        return self._store.record(origin, crawler) if self._cached else None

    def tdmrep(self, origin: str, crawler: str) -> tuple[Record, bytes] | None:
        return self._store.tdmrep(origin, crawler) if self._cached else None

    def lease(self, lease: Lease) -> float:
        if self._is_shared(lease):
            with suppress(StoreError):
                return self._store.lease(lease)
        return 0.0

    def write(self, batch: Batch, now: float) -> None:
        shared = Batch(
            leases=[*filter(self._is_shared, batch.leases)],
            # A few pages, perhaps asked for under another name, do not show that crawls are denied.
            pauses={key: one for key, one in batch.pauses.items() if one.state != "denied"},
            keep_days=batch.keep_days,
        )
        if self._cached:
            shared.fetches, shared.tdmreps = batch.fetches, batch.tdmreps
            for new in shared.fetches:  # so that the crawls' own settings stay on record
                new.fetch = replace(new.fetch, terms=None)
        try:
            if shared:
                self._store.write(shared, now)
        except StoreError as error:
            if shared.fetches or shared.tdmreps:
                self.lost_copies = error

    def _is_shared(self, lease: Lease) -> bool:
        """No crawl should wait for a fetch whose result it will not get."""
        return self._cached or lease.name.startswith("turn:")

    def prune(self, now: float) -> bool:
        return False

    def impatient(self) -> None:
        return None

    def close(self) -> None:
        """Whoever opened the store closes it."""
