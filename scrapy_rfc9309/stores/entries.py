"""All that format 3 adds to format 2: named values of a few kinds, of which the later wins.

A backend only keeps entries. What they mean is said here, once.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, get_args

from scrapy_rfc9309.origins.record import DAY, Record
from scrapy_rfc9309.origins.refusal import Refusal
from scrapy_rfc9309.stores import codec
from scrapy_rfc9309.stores.protocol import Batch
from scrapy_rfc9309.stores.retention import RECORD_RETENTION

Kind = Literal["refusal", "tdmrep"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Entry(NamedTuple):
    """It replaces one of its kind and name, unless that has a later `at` which is believable."""

    kind: Kind
    name: str
    at: float
    current_until: float  # what `since` is compared with
    keep_until: float
    value: str


def entries_of(batch: Batch, now: float) -> list[Entry]:
    keep = batch.keep_days * DAY
    entries = []
    for refusal in batch.refusals.values():
        end, value = max(refusal.at, refusal.until), codec.dump_refusal(refusal)
        entries.append(Entry("refusal", refusal.origin, refusal.at, end, end + keep, value))
    for record, body in batch.tdmreps:
        name, at = f"{record.origin} {record.crawler}", record.last_attempt.at
        expires = now + max(keep, RECORD_RETENTION)
        entries.append(Entry("tdmrep", name, at, at, expires, codec.dump_tdmrep(record, body)))
    return entries


class EntryReader(ABC):
    """The part of `Store` that entries answer."""

    @abstractmethod
    def errors(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _entry(self, kind: Kind, name: str) -> str | bytes | None: ...

    @abstractmethod
    def _entries(self, kind: Kind, since: float) -> list[str | bytes]: ...

    def refusal(self, origin: str) -> Refusal | None:
        with self.errors():
            value = self._entry("refusal", origin)
            return codec.load_refusal(value) if value else None

    def refusals(self, since: float) -> list[Refusal]:
        with self.errors():
            return list(map(codec.load_refusal, self._entries("refusal", since)))

    def tdmrep(self, origin: str, crawler: str) -> tuple[Record, bytes] | None:
        with self.errors():
            value = self._entry("tdmrep", f"{origin} {crawler}")
            return codec.load_tdmrep(origin, value) if value else None
