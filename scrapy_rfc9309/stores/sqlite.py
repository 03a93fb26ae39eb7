"""The store in one SQLite file, which several processes on a machine may share."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.record import CLOCK_SKEW, DAY, Fetch, Record
from scrapy_rfc9309.origins.timeline import KeptVersion
from scrapy_rfc9309.origins.urls import origin_of, page_key
from scrapy_rfc9309.stores import codec, protocol, retention, summaries
from scrapy_rfc9309.stores.changes import (
    Changes,
    SkipRow,
    counts_and_skips,
    histories_after,
)
from scrapy_rfc9309.stores.entries import Entry, EntryReader, Kind, entries_of, least_change_number
from scrapy_rfc9309.stores.history import History
from scrapy_rfc9309.stores.protocol import Batch, DryRunPace, Key, Lease, StoreError, Usage
from scrapy_rfc9309.stores.retention import Tier
from scrapy_rfc9309.stores.sqlite_file import SqliteFile, is_writable
from scrapy_rfc9309.stores.sqlite_schema import APPLICATION_ID, create_tables

_PRUNED_AT_ONCE = 5000

_WRITE_ENTRIES = """
INSERT INTO entries {rows} ON CONFLICT (kind, name) DO UPDATE
SET at = excluded.at, current_until = excluded.current_until, value = excluded.value,
    keep_until = max(keep_until, excluded.keep_until), change = excluded.change
WHERE at <= excluded.at OR at > ?
"""

# A lease that begins in the future was taken before the clock was set back.
_TAKE_LEASES = """
INSERT INTO leases {rows} ON CONFLICT (name) DO UPDATE
SET owner = excluded.owner, since = excluded.since, until = excluded.until
WHERE owner IN (excluded.owner, ?) OR until <= excluded.since OR since > excluded.since + 10
"""

# Versions that are rewritten have taken in the old `keep_until`.
_WRITE_RECORDS = """
INSERT INTO records {rows} ON CONFLICT (origin, crawler) DO UPDATE
SET record = coalesce(excluded.record, record), versions = coalesce(excluded.versions, versions),
    requests = requests + excluded.requests, skips = skips + excluded.skips,
    dry_runs = dry_runs + excluded.dry_runs, expires = max(expires, excluded.expires),
    keep_until = CASE WHEN excluded.record NOTNULL THEN excluded.keep_until
        ELSE max(keep_until, excluded.keep_until) END
"""

_WRITE_SKIPS = """
INSERT INTO skipped {rows} ON CONFLICT (origin, page, spider, dry_run, requested) DO UPDATE
SET skip = excluded.skip, tier = max(tier, excluded.tier),
    keep_until = max(keep_until, excluded.keep_until)
"""


class SqliteStore(EntryReader):
    is_remote = False

    def __init__(self, path: Path | None, *, create: bool = True) -> None:
        """Without a path, the store is temporary. An old one needs upgrade/sqlite.py next."""
        path = path and path.expanduser().absolute()
        self.name = str(path or "a temporary store")
        with self.errors():
            if path and not create and not path.exists():
                raise protocol.NoStore(f"there is no store at {self.name}")
            # A crawl can still use the copies in a read-only file, and warns when it writes.
            self.is_read_only = bool(path and path.exists() and not is_writable(path))
            self.file = SqliteFile(path)
            self._db = self.file.db
            try:
                self._prepare(create and not self.is_read_only)
            except BaseException:
                self.file.close()
                raise

    def _prepare(self, create: bool) -> None:
        self.file.tune()
        if self._is_blank():
            if not create:
                raise protocol.NoStore(f"there is no store at {self.name}: the file is empty")
            self.file.switch_to_wal()
            with self.file.transaction():
                if self._is_blank():  # unless another process was quicker
                    create_tables(self._db)
        if self.file.number("PRAGMA application_id") != APPLICATION_ID:
            raise StoreError(f"{self.name} is another program's database")
        protocol.check_format(self.name, self.format())

    def format(self) -> int:
        return self.file.number("PRAGMA user_version")

    def _is_blank(self) -> bool:
        return self.file.number("SELECT count(*) FROM sqlite_master") == 0

    def record(self, origin: str, crawler: str) -> Record | None:
        query = "SELECT record FROM records WHERE origin = ? AND crawler = ? AND record NOT NULL"
        with self.errors():
            rows = self._db.execute(query, (origin, crawler)).fetchall()
            return codec.load_record(origin, rows[0][0]) if rows else None

    def records(self, origin: str) -> list[Record]:
        query = "SELECT record FROM records WHERE origin = ? AND record NOT NULL ORDER BY crawler"
        with self.errors():
            return [codec.load_record(origin, text) for text in self.file.column(query, origin)]

    def usage(self) -> Iterator[Usage]:
        query = "SELECT origin, crawler, record, requests, skips, dry_runs FROM records"
        with self.errors():
            for origin, crawler, record, *counts in self._db.execute(query):
                yield Usage(origin, crawler, record and codec.load_record(origin, record), *counts)

    def versions(self, origin: str, crawler: str) -> list[Fetch]:
        return [version.fetch for version in self.timeline(origin, crawler)]

    def timeline(self, origin: str, crawler: str) -> list[KeptVersion]:
        query = "SELECT versions FROM records WHERE origin = ? AND crawler = ?"
        with self.errors():
            found = self.file.column(query, origin, crawler)
            return codec.load_timeline(found[0]) if found else []

    def body(self, origin: str, version: str) -> bytes | None:
        query = "SELECT body FROM files WHERE origin = ? AND version = ? LIMIT 1"
        with self.errors():
            found = self.file.column(query, origin, version)
            return codec.load_body(found[0]) if found else None

    def skips(self, origin: str | None = None) -> Iterator[Skip]:
        with self.errors():
            yield from map(codec.load_skip, self.skip_texts(origin))

    def skip_texts(self, origin: str | None = None) -> Iterator[str]:
        which, values = (
            ("ORDER BY origin", ()) if origin is None else ("WHERE origin = ?", [origin])
        )
        with self.errors():
            rows = self._db.execute(f"SELECT skip FROM skipped {which}", values)
            yield from map(itemgetter(0), rows)

    def skips_of(self, url: str) -> list[Skip]:
        page = page_key(url)
        own = self._skips("WHERE origin = ? AND page = ?", origin_of(url), page)
        led_to = self._skips("WHERE requested != '' AND requested = ? AND page != ?", page, page)
        return summaries.newest_first([*own, *led_to])

    def _skips(self, condition: str, *values: str | None) -> Iterator[Skip]:
        with self.errors():
            for (skip,) in self._db.execute(f"SELECT skip FROM skipped {condition}", values):
                yield codec.load_skip(skip)

    def _entry(self, kind: Kind, name: str) -> str | bytes | None:
        return next(iter(self._values("kind = ? AND name = ?", kind, name)), None)

    def _entries(self, kind: Kind, since: float) -> list[str | bytes]:
        return self._values("kind = ? AND current_until > ?", kind, since)

    def _values(self, condition: str, *values: object) -> list[str | bytes]:
        return self.file.column(f"SELECT value FROM entries WHERE {condition}", *values)

    def _changed_entries(self, kind: Kind, after: int) -> tuple[list[str | bytes], int]:
        query = "SELECT value, change FROM entries WHERE kind = ? AND change > ? ORDER BY change"
        rows = self._db.execute(query, (kind, after)).fetchall()
        return [value for value, _ in rows], rows[-1][1] if rows else after

    def write_entries(self, entries: list[Entry], now: float) -> None:
        """Inside the caller's transaction."""
        query = "SELECT coalesce(max(change), 0) FROM entries WHERE kind = ?"
        for kind in {entry.kind for entry in entries}:
            change = max(self.file.number(query, kind) + 1, least_change_number(now))
            rows = [(*entry, change) for entry in entries if entry.kind == kind]
            self.file.with_rows(_WRITE_ENTRIES, rows, now + CLOCK_SKEW)

    def dry_run_paces(self) -> list[DryRunPace]:
        with self.errors():
            rows = self.file.column("SELECT pace FROM dry_run_paces")
            return summaries.latest_paces(map(codec.load_pace, rows))

    def write(self, batch: Batch, now: float) -> None:
        changes, entries = counts_and_skips(batch, now), entries_of(batch, now)
        paces = [
            (pace.origin, pace.spider, pace.run, now + batch.keep_days * DAY, codec.dump_pace(pace))
            for pace in batch.dry_run_paces
        ]
        with self.errors(), self.file.transaction():
            changes.histories = histories_after(batch, self.histories, now)
            self.apply(changes)
            self.file.with_rows("INSERT OR REPLACE INTO dry_run_paces {rows}", paces)
            self.write_entries(entries, now)
            self._write_leases(batch.leases)
        self.file.checkpoint_if_due()
        # On its own, as the first write after a checkpoint syncs the disk: better this one than
        # the lease of an impatient handle.
        with suppress(sqlite3.Error):
            self._db.execute("DELETE FROM leases WHERE until <= ?", (time.time(),))

    def histories(self, keys: Collection[Key]) -> dict[Key, History]:
        query = (
            "SELECT origin, crawler, record, versions, keep_until FROM records"
            " WHERE origin IN ({rows})"
        )
        rows = {row[:2]: row[2:] for row in self.file.with_rows(query, [key[:1] for key in keys])}
        return codec.load_histories({key: rows.get(key, (None, None, None)) for key in keys})

    def stored_skips(self, rows: Sequence[SkipRow]) -> list[str | bytes | None]:
        query = (
            "SELECT column6, skip FROM ({rows}) CROSS JOIN skipped ON origin = column1"
            " AND page = column2 AND spider = column3 AND dry_run = column4 AND requested = column5"
        )
        found = dict(self.file.with_rows(query, [(*row[:5], n) for n, row in enumerate(rows)]))
        return list(map(found.get, range(len(rows))))

    def apply(self, changes: Changes) -> None:
        records = [
            (
                *key,
                *codec.dump_history(changes.histories.get(key)),
                *(tally.requests, tally.skips, tally.dry_runs, tally.keep_until, tally.expires),
            )
            for key, tally in changes.tallies.items()
        ]
        added, dropped = [], []
        for (origin, crawler), history in changes.histories.items():
            added += [(origin, name, crawler, body) for name, body in history.bodies.items()]
            dropped += [(origin, name, crawler) for name in history.dropped]
        self.file.with_rows(_WRITE_RECORDS, records)
        self.file.with_rows("INSERT OR IGNORE INTO files {rows}", added)
        self._db.executemany(
            "DELETE FROM files WHERE origin = ? AND version = ? AND crawler = ?", dropped
        )
        self.file.with_rows(_WRITE_SKIPS, changes.skips)

    def _write_leases(self, leases: list[Lease]) -> None:
        now = time.time()
        for replaces, alike in groupby(leases, lambda lease: lease.replaces):
            rows = [(lease.name, lease.owner, now, now + lease.seconds) for lease in alike]
            self.file.with_rows(_TAKE_LEASES, rows, replaces or None)

    def lease(self, lease: Lease) -> float:
        with self.errors():
            changes = self._db.total_changes
            self._write_leases([lease])
            if self._db.total_changes > changes or not lease.seconds:
                return 0.0
            found = self.file.column("SELECT until FROM leases WHERE name = ?", lease.name)
            return max(float(found[0]) - time.time() if found else 0.0, 0.001)

    def lease_holder(self, name: str) -> tuple[str, float] | None:
        query = "SELECT owner, until FROM leases WHERE name = ? AND until > ? AND since <= ? + 10"
        with self.errors():
            now = time.time()
            found = self._db.execute(query, (name, now, now)).fetchall()
            return (found[0][0], found[0][1] - now) if found else None

    def prune(self, now: float) -> bool:
        with self.errors():
            excess = {tier: self._excess(tier) for tier in Tier}
            with self.file.transaction():
                unused = self._db.execute(
                    "SELECT origin, crawler FROM records WHERE expires < ? LIMIT ?",
                    (now, _PRUNED_AT_ONCE),
                ).fetchall()
                self._db.executemany("DELETE FROM records WHERE origin = ? AND crawler = ?", unused)
                self._db.executemany("DELETE FROM files WHERE origin = ? AND crawler = ?", unused)
                self._db.execute("DELETE FROM dry_run_paces WHERE keep_until < ?", (now,))
                skips = max(self._prune_skips(tier, now, excess[tier]) for tier in Tier)
                entries = self._prune_entries(now)
        self.file.checkpoint_if_due()
        return max(len(unused), skips, entries) >= _PRUNED_AT_ONCE

    def _prune_entries(self, now: float) -> int:
        expired = "SELECT rowid FROM entries WHERE keep_until < ? LIMIT ?"
        statement = f"DELETE FROM entries WHERE rowid IN ({expired})"
        return self._db.execute(statement, (now, _PRUNED_AT_ONCE)).rowcount

    def _excess(self, tier: Tier) -> int:
        if tier is Tier.LONG:
            return 0
        count = self.file.number("SELECT count(*) FROM skipped WHERE tier = ?", int(tier))
        return count - retention.MAX_SKIPS

    def _prune_skips(self, tier: Tier, now: float, excess: int) -> int:
        statement = (
            "DELETE FROM skipped WHERE rowid IN"
            " (SELECT rowid FROM skipped WHERE tier = ? AND keep_until < ?"
            " ORDER BY keep_until LIMIT ?)"
        )
        deleted = self._db.execute(statement, (int(tier), now, _PRUNED_AT_ONCE)).rowcount
        if (early := min(excess, _PRUNED_AT_ONCE) - deleted) > 0:
            retention.warn_of_too_many_skips(self.name)
            deleted += self._db.execute(statement, (int(tier), float("inf"), early)).rowcount
        return deleted

    def impatient(self) -> "SqliteStore | None":
        twin = SqliteStore(Path(self.name), create=False)
        with self.errors():
            twin._db.execute("PRAGMA busy_timeout = 0")
        return twin

    def close(self) -> None:
        self.file.close()

    def errors(self) -> AbstractContextManager[None]:
        return codec.as_store_error(self.name, sqlite3.Error)
