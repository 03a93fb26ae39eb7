"""Pauses, runs, site rules and tdmrep.json: named values, of which the later wins.

A backend only keeps entries. What they mean is said here, once.

A backend also numbers each write of an entry, so that a reader can ask for what is new. The number
is the writer's time in milliseconds, but always above the last one. A plain counter would repeat
itself once a server has restarted from an older snapshot.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, get_args

from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY, Record
from scrapy_rfc9309.origins.site_orders import SiteOrder, SiteSettings
from scrapy_rfc9309.runs import WorkerRun
from scrapy_rfc9309.stores import codec
from scrapy_rfc9309.stores.protocol import Batch
from scrapy_rfc9309.stores.retention import RECORD_RETENTION

# A pause is stored as "refusal".
Kind = Literal["refusal", "tdmrep", "run", "site_order", "site_settings"]
KINDS: tuple[Kind, ...] = get_args(Kind)
FOR_EVER = 1e11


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
    expires = now + max(keep, RECORD_RETENTION)
    entries = [pause_entry(pause, keep) for pause in batch.pauses.values()]
    for record, body in batch.tdmreps:
        name, at = f"{record.origin} {record.crawler}", record.last_attempt.at
        entries.append(Entry("tdmrep", name, at, at, expires, codec.dump_tdmrep(record, body)))
    for run in batch.runs:
        listed, value = 0.0 if run.superseded else run.at, codec.RUN.encode(run)
        entries.append(Entry("run", run.id, run.at, listed, run.at + keep, value))
    for order in batch.site_orders:
        at = order.at if order.cleared is None else order.at + 1  # which no rewrite can undo
        end, value = min(order.end, FOR_EVER), codec.SITE_ORDER.encode(order)
        entries.append(Entry("site_order", order.name, at, end, FOR_EVER, value))
    for used in batch.site_settings:
        name, value = f"{used.since} {used.spider}", codec.SITE_SETTINGS.encode(used)
        end = used.replaced or FOR_EVER
        entries.append(Entry("site_settings", name, used.at, end, expires, value))
    return entries


def pause_entry(pause: Pause, keep: float) -> Entry:
    end = max(pause.at, pause.until, pause.asked_until)
    return Entry("refusal", pause.origin, pause.at, end, end + keep, codec.PAUSE.encode(pause))


def least_change_number(now: float) -> int:
    return int(now * 1000)


class EntryReader(ABC):
    """The part of `Store` that entries answer."""

    @abstractmethod
    def errors(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _entry(self, kind: Kind, name: str) -> str | bytes | None: ...

    @abstractmethod
    def _entries(self, kind: Kind, since: float) -> list[str | bytes]: ...

    @abstractmethod
    def _changed_entries(self, kind: Kind, after: int) -> tuple[list[str | bytes], int]:
        """The values with a number above `after`, and the highest number so far."""

    def pause(self, origin: str) -> Pause | None:
        with self.errors():
            value = self._entry("refusal", origin)
            return codec.PAUSE.decode(value) if value else None

    def pauses(self, since: float) -> list[Pause]:
        with self.errors():
            return list(map(codec.PAUSE.decode, self._entries("refusal", since)))

    def changed_pauses(self, after: int) -> tuple[list[Pause], int]:
        with self.errors():
            values, last = self._changed_entries("refusal", after)
            return list(map(codec.PAUSE.decode, values)), last

    def tdmrep(self, origin: str, crawler: str) -> tuple[Record, bytes] | None:
        with self.errors():
            value = self._entry("tdmrep", f"{origin} {crawler}")
            return codec.load_tdmrep(origin, value) if value else None

    def runs(self) -> list[WorkerRun]:
        with self.errors():
            return list(map(codec.RUN.decode, self._entries("run", 0)))

    def all_runs(self) -> list[WorkerRun]:
        with self.errors():
            return list(map(codec.RUN.decode, self._entries("run", -1)))

    def site_orders(self, since: float) -> list[SiteOrder]:
        with self.errors():
            return list(map(codec.SITE_ORDER.decode, self._entries("site_order", since)))

    def site_settings(self, since: float) -> list[SiteSettings]:
        with self.errors():
            return list(map(codec.SITE_SETTINGS.decode, self._entries("site_settings", since)))
