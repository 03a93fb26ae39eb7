"""Reading a store in format 1 without changing it.

A command must not lock out the workers of the first release, and the store may be read-only. So
each origin that is asked for is converted into a temporary store, which answers.
"""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.record import Fetch, Record
from scrapy_rfc9309.origins.timeline import KeptVersion
from scrapy_rfc9309.origins.urls import origin_of
from scrapy_rfc9309.stores.changes import pages
from scrapy_rfc9309.stores.codec import as_store_error
from scrapy_rfc9309.stores.entries import EntryReader, Kind
from scrapy_rfc9309.stores.format1.conversion import (
    Converted,
    Source,
    convert_origins,
    convert_skips,
)
from scrapy_rfc9309.stores.protocol import Batch, DryRunPace, Lease, StoreError, Usage
from scrapy_rfc9309.stores.sqlite import SqliteStore


class Format1View(EntryReader):
    def __init__(
        self,
        name: str,
        source: Source,
        errors: Callable[[], AbstractContextManager[None]],
        close: Callable[[], None],
    ) -> None:
        self.name = name
        self._source, self._errors, self._close_source = source, errors, close
        self._copy = SqliteStore(None)
        self._copied: set[str] = set()

    def _with(self, origin: str | None) -> SqliteStore:
        """The copy, once it holds this origin, or all of them for None."""
        with as_store_error(self.name, sqlite3.Error), self._errors():
            wanted = self._source.origins() if origin is None else [origin]
            for origins in pages([one for one in wanted if one not in self._copied], 200):
                self._convert(origins)
                self._copied.update(origins)
        return self._copy

    def _convert(self, origins: list[str]) -> None:
        now, olds = time.time(), self._source.load(origins)
        counted: Counter[str] = Counter()
        for texts in pages(self._source.skips(origins), 2000):
            converted = convert_skips(texts, self._copy, now)
            counted += converted.counted()
            self._take(converted)
        for position, old in enumerate(olds):
            count = counted[old.origin]
            olds[position] = old._replace(requests=old.requests - count, skips=old.skips - count)
        self._take(convert_origins(olds, self._copy, now))

    def _take(self, converted: Converted) -> None:
        if converted.damaged:
            raise StoreError(f"{self.name} holds a damaged value")
        self._copy.apply(converted.changes)

    def record(self, origin: str, crawler: str) -> Record | None:
        return self._with(origin).record(origin, crawler)

    def records(self, origin: str) -> list[Record]:
        return self._with(origin).records(origin)

    def usage(self) -> Iterator[Usage]:
        return self._with(None).usage()

    def versions(self, origin: str, crawler: str) -> list[Fetch]:
        return self._with(origin).versions(origin, crawler)

    def timeline(self, origin: str, crawler: str) -> list[KeptVersion]:
        return self._with(origin).timeline(origin, crawler)

    def body(self, origin: str, version: str) -> bytes | None:
        return self._with(origin).body(origin, version)

    def skips(self, origin: str | None = None) -> Iterator[Skip]:
        return self._with(origin).skips(origin)

    def skip_texts(self, origin: str | None = None) -> Iterator[str]:
        return self._with(origin).skip_texts(origin)

    def skips_of(self, url: str) -> list[Skip]:
        return self._with(origin_of(url) or "").skips_of(url)

    def pause_ends(self, now: float) -> dict[str, float]:
        return {}

    def errors(self) -> AbstractContextManager[None]:
        return self._errors()

    def _entry(self, kind: Kind, name: str) -> None:
        return None

    def _entries(self, kind: Kind, since: float) -> list[str | bytes]:
        return []

    def lease_holder(self, name: str) -> None:
        return None

    def dry_run_paces(self) -> list[DryRunPace]:
        return []

    def write(self, batch: Batch, now: float) -> None:
        raise self._unwritable()

    def lease(self, lease: Lease) -> float:
        raise self._unwritable()

    def prune(self, now: float) -> bool:
        raise self._unwritable()

    def _unwritable(self) -> StoreError:
        return StoreError(
            f"{self.name} has format 1, and is only read until a crawl starts that can upgrade it"
        )

    def impatient(self) -> None:
        return None

    def close(self) -> None:
        self._copy.close()
        self._close_source()
