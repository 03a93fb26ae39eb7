"""The store in Redis, which a fleet shares. redis_keys.py has the layout."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import redis

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.record import CLOCK_SKEW, DAY, Fetch, Record
from scrapy_rfc9309.origins.timeline import KeptVersion
from scrapy_rfc9309.origins.urls import page_key
from scrapy_rfc9309.stores import codec, protocol, redis_calls, retention, summaries
from scrapy_rfc9309.stores.changes import (
    Changes,
    SkipRow,
    counts_and_skips,
    histories_after,
    pages,
)
from scrapy_rfc9309.stores.entries import (
    FOR_EVER,
    KINDS,
    Entry,
    EntryReader,
    Kind,
    entries_of,
    least_change_number,
)
from scrapy_rfc9309.stores.history import History
from scrapy_rfc9309.stores.protocol import Batch, DryRunPace, Key, Lease, Usage
from scrapy_rfc9309.stores.redis_keys import RedisKeys, record_key, redirect_members, skip_field
from scrapy_rfc9309.stores.redis_url import redis_place
from scrapy_rfc9309.stores.retention import Tier

T = TypeVar("T")

_PAGE = 1000
_RECONNECTIONS = 2  # another thread may have had an old connection in use during the first
_HASHES_AT_ONCE = 50
_RECORD_TTL = int(retention.RECORD_RETENTION)


class RedisStore(EntryReader):
    is_remote = True

    def __init__(self, url: str) -> None:
        """It does not connect yet. upgrade/redis.py looks at what the server holds."""
        self.name, prefix, self.client = redis_place(url)
        self.keys = RedisKeys(prefix)

    def record(self, origin: str, crawler: str) -> Record | None:
        with self.errors():
            record = self.client.hget(self.keys.origin(origin), f"record:{crawler}")
            return codec.load_record(origin, record) if record else None

    def records(self, origin: str) -> list[Record]:
        with self.errors():
            found = dict(self._fields_of(origin, "record:*"))
            return [codec.load_record(origin, found[field]) for field in sorted(found)]

    def _fields_of(self, origin: str, pattern: str) -> Any:
        return self.client.hscan_iter(self.keys.origin(origin), match=pattern, count=_PAGE)

    def usage(self) -> Iterator[Usage]:
        with self.errors():
            for keys in pages(self.record_keys(), _PAGE):
                rows = self._read(keys, "record", "requests", "skips", "dry_runs")
                for (origin, crawler), (record, *counts) in rows.items():
                    if record or any(counts):
                        record = record and codec.load_record(origin, record)
                        yield Usage(origin, crawler, record, *(max(int(n or 0), 0) for n in counts))

    def record_keys(self) -> set[Key]:
        scan = self.client.zscan_iter(self.keys.records, count=_PAGE)
        return {record_key(member.decode()) for member, _ in scan}  # a scan may repeat itself

    def _read(self, keys: Collection[Key], *fields: str) -> dict[Key, list[Any]]:
        pipeline = self.client.pipeline(transaction=False)
        for origin, crawler in keys:
            pipeline.hmget(self.keys.origin(origin), [f"{name}:{crawler}" for name in fields])
        return dict(zip(keys, pipeline.execute(), strict=True))

    def versions(self, origin: str, crawler: str) -> list[Fetch]:
        return [version.fetch for version in self.timeline(origin, crawler)]

    def timeline(self, origin: str, crawler: str) -> list[KeptVersion]:
        with self.errors():
            versions = self.client.hget(self.keys.origin(origin), f"versions:{crawler}")
            return codec.load_timeline(versions)

    def body(self, origin: str, version: str) -> bytes | None:
        if not version.isalnum():  # it must not act as a pattern
            return None
        with self.errors():
            for _, body in self._fields_of(origin, f"body:{version}:*"):
                return codec.load_body(body)
        return None

    def skips(self, origin: str | None = None) -> Iterator[Skip]:
        with self.errors():
            yield from map(codec.load_skip, self.skip_texts(origin))

    def skip_texts(self, origin: str | None = None) -> Iterator[str]:
        with self.errors():
            origins = {origin} if origin else {origin for origin, _ in self.record_keys()}
            for keys in pages((self.keys.skips(origin) for origin in origins), _HASHES_AT_ONCE):
                pipeline = self.client.pipeline(transaction=False)
                for key in keys:
                    pipeline.hscan(key, count=_PAGE)
                for key, first in zip(keys, pipeline.execute(), strict=True):
                    yield from self._scan_on(key, *first)

    def _scan_on(self, key: str, cursor: int, found: dict[bytes, bytes]) -> Iterator[str]:
        seen: set[int] = set()  # a scan may repeat itself
        while True:
            yield from [text.decode() for field, text in found.items() if hash(field) not in seen]
            if not cursor:
                return
            seen.update(map(hash, found))
            cursor, found = self.client.hscan(key, cursor, count=_PAGE)

    def skips_of(self, url: str) -> list[Skip]:
        page = page_key(url)
        with self.errors():
            spiders = map(bytes.decode, self.client.smembers(self.keys.spiders))
            fields = {skip_field(page, "", dry, spider) for spider in spiders for dry in (0, 1)}
            redirects = self.client.zrangebylex(self.keys.redirects, f"[{page}\n", f"({page}\v")
            fields.update(member.decode().partition("\n")[2] for member in redirects)
            found = self._skips_at(fields).values()
            return summaries.newest_first(map(codec.load_skip, found))

    def _skips_at(self, fields: Iterable[str]) -> dict[str, bytes]:
        return redis_calls.read_fields(
            self.client, {one: self.keys.skips_holding(one) for one in fields}
        )

    def _entry(self, kind: Kind, name: str) -> str | bytes | None:
        return next(iter(self._values(kind, [name])), None)

    def _entries(self, kind: Kind, since: float) -> list[str | bytes]:
        names = self.client.zrangebyscore(self.keys.entries(kind).by_time, f"({since}", "+inf")
        return self._values(kind, names)

    def _changed_entries(self, kind: Kind, after: int) -> tuple[list[str | bytes], int]:
        index = self.keys.entries(kind).by_change
        changed = self.client.zrangebyscore(index, f"({after}", "+inf", withscores=True)
        values = self._values(kind, [name for name, _ in changed])
        return values, int(changed[-1][1]) if changed else after

    def _values(self, kind: Kind, names: list[str]) -> list[str | bytes]:
        key = self.keys.entries(kind).values
        found = (stored for some in pages(names, _PAGE) for stored in self.client.hmget(key, some))
        return [stored.partition(b" ")[2] for stored in found if stored]

    def dry_run_paces(self) -> list[DryRunPace]:
        with self.errors():
            paces = dict(self.client.hscan_iter(self.keys.paces, count=_PAGE))
            return summaries.latest_paces(map(codec.load_pace, paces.values()))

    def write(self, batch: Batch, now: float) -> None:
        changes, entries = counts_and_skips(batch, now), entries_of(batch, now)

        def attempt(pipeline: Any) -> None:
            changes.histories = histories_after(batch, self.histories, now)
            pipeline.multi()
            self.apply(pipeline, changes, now)
            if batch.dry_run_paces:
                self._write_paces(pipeline, batch, now)
            self.write_entries(pipeline, entries, now)
            for lease in batch.leases:
                self._lease(pipeline, lease)

        fetched = {self.keys.origin(new.origin) for new in batch.fetches}
        with self.errors():
            self._on_primary(lambda: redis_calls.transaction(self.client, attempt, fetched))

    def histories(self, keys: Collection[Key]) -> dict[Key, History]:
        return codec.load_histories(self._read(keys, "record", "versions", "keep_until"))

    def stored_skips(self, rows: Sequence[SkipRow]) -> list[str | bytes | None]:
        fields = [skip_field(row.page, row.requested, row.dry_run, row.owner) for row in rows]
        return list(map(self._skips_at(fields).get, fields))

    def apply(self, pipeline: Any, changes: Changes, now: float) -> None:
        for key, history in changes.histories.items():
            self._write_history(pipeline, key, history)
        if changes.skips:
            self._write_skips(pipeline, changes.skips, now)
        keys, rows, longest = [self.keys.records], [], _RECORD_TTL
        for (origin, crawler), tally in changes.tallies.items():
            seconds = _seconds(tally.expires, now)
            counts = tally.requests, tally.skips, tally.dry_runs
            keys.append(self.keys.origin(origin))
            rows.append((origin, crawler, *counts, tally.keep_until, tally.expires, seconds))
            longest = max(longest, seconds)
        if rows:
            redis_calls.run(pipeline, redis_calls.TALLY, keys, rows)
        pipeline.set(self.keys.format, protocol.FORMAT, nx=True)
        redis_calls.run(pipeline, redis_calls.KEEP, [self.keys.format], longest)

    def _write_history(self, pipeline: Any, key: Key, history: History) -> None:
        (origin, crawler), (record, versions) = key, codec.dump_history(history)
        fields = {
            f"record:{crawler}": record,
            f"versions:{crawler}": versions,
            f"keep_until:{crawler}": 0,  # the versions have taken it in
            **{f"body:{name}:{crawler}": body for name, body in history.bodies.items()},
        }
        pipeline.hset(self.keys.origin(origin), mapping=fields)
        for name in history.dropped:
            pipeline.hdel(self.keys.origin(origin), f"body:{name}:{crawler}")

    def _write_skips(self, pipeline: Any, skips: list[SkipRow], now: float) -> None:
        by_key: defaultdict[str, dict[str, str]] = defaultdict(dict)
        stamps = []
        for skip in skips:
            field = skip_field(skip.page, skip.requested, skip.dry_run, skip.owner)
            by_key[self.keys.skips(skip.origin)][field] = skip.text
            stamps.append((field, skip.tier, skip.keep_until))
            if skip.requested:
                pipeline.zadd(self.keys.redirects, dict.fromkeys(redirect_members(field), 0))
        for key, fields in by_key.items():
            pipeline.hset(key, mapping=fields)
        pipeline.sadd(self.keys.spiders, *{skip.owner for skip in skips})
        tiers = list(map(self.keys.tier, Tier))
        redis_calls.run(pipeline, redis_calls.INDEX_SKIPS, tiers, stamps)
        keys = [*by_key, *tiers, self.keys.spiders, self.keys.redirects]
        latest = max(skip.keep_until for skip in skips)
        redis_calls.run(pipeline, redis_calls.KEEP, keys, _seconds(latest, now))

    def _write_paces(self, pipeline: Any, batch: Batch, now: float) -> None:
        paces = {
            f"{pace.origin}\n{pace.run}\n{pace.spider}": codec.dump_pace(pace)
            for pace in batch.dry_run_paces
        }
        keep_until = now + batch.keep_days * DAY
        seconds = _seconds(keep_until, now)
        pipeline.hset(self.keys.paces, mapping=paces)
        redis_calls.run(pipeline, redis_calls.KEEP, [self.keys.paces], seconds)
        expiries = dict.fromkeys(paces, keep_until)
        redis_calls.run(pipeline, redis_calls.RAISE, [self.keys.paces_by_expiry], expiries, seconds)

    def write_entries(self, pipeline: Any, entries: list[Entry], now: float) -> None:
        believable, change = now + CLOCK_SKEW, least_change_number(now)
        for kind in {entry.kind for entry in entries}:
            keys, rows = self.keys.entries(kind), [one for one in entries if one.kind == kind]
            redis_calls.run(pipeline, redis_calls.WRITE_ENTRIES, keys, rows, believable, change)
            if (latest := max(entry.keep_until for entry in rows)) < FOR_EVER:
                redis_calls.run(pipeline, redis_calls.KEEP, keys, _seconds(latest, now))

    def lease(self, lease: Lease) -> float:
        with self.errors():
            left = int(self._on_primary(lambda: self._lease(self.client, lease))) / 1000
        return left if lease.seconds else 0.0

    def _lease(self, client: Any, lease: Lease) -> Any:
        key, milliseconds = self.keys.lease(lease.name), math.ceil(lease.seconds * 1000)
        return client.eval(redis_calls.LEASE, 1, key, lease.owner, milliseconds, lease.replaces)

    def lease_holder(self, name: str) -> tuple[str, float] | None:
        with self.errors():
            key = self.keys.lease(name)
            owner, left = self.client.pipeline().get(key).pttl(key).execute()
            return (owner.decode(), max(left, 1) / 1000) if owner else None

    def prune(self, now: float) -> bool:
        with self.errors():
            deleted = [self._prune_skips(tier, now) for tier in Tier]
            deleted += self._prune_records(now), self._prune_paces(now)
            deleted += [self._prune_entries(kind, now) for kind in KINDS]
            return max(deleted) >= _PAGE

    def _prune_records(self, now: float) -> int:
        keys, rows = [self.keys.records], []
        for member, score in self._lowest(self.keys.records, now):
            origin, crawler = record_key(member)
            keys.append(self.keys.origin(origin))
            rows.append((member, score, f":{crawler}"))
        return self._delete(redis_calls.PRUNE_RECORDS, keys, rows)

    def _prune_skips(self, tier: Tier, now: float) -> int:
        index = self.keys.tier(tier)
        doomed = self._lowest(index, now)
        excess = min(self.client.zcard(index) - retention.MAX_SKIPS, _PAGE)
        if tier is not Tier.LONG and excess > len(doomed):
            retention.warn_of_too_many_skips(self.name)
            doomed = self._lowest(index, math.inf, excess)
        keys = [
            index,
            self.keys.redirects,
            *(self.keys.skips_holding(field) for field, _ in doomed),
        ]
        rows = [(field, score, redirect_members(field)) for field, score in doomed]
        return self._delete(redis_calls.PRUNE_FIELDS, keys, rows)

    def _prune_paces(self, now: float) -> int:
        index = self.keys.paces_by_expiry
        rows = [(field, score, ()) for field, score in self._lowest(index, now)]
        keys = [index, self.keys.redirects, *[self.keys.paces] * len(rows)]
        return self._delete(redis_calls.PRUNE_FIELDS, keys, rows)

    def _prune_entries(self, kind: Kind, now: float) -> int:
        keys = self.keys.entries(kind)
        rows = self._lowest(keys.by_expiry, now)
        in_order = [keys.by_expiry, keys.values, keys.by_time, keys.by_change]
        return self._delete(redis_calls.PRUNE_ENTRIES, in_order, rows)

    def _delete(self, script: str, keys: list[str], rows: Sequence[object]) -> int:
        if rows:
            redis_calls.run(self.client, script, keys, rows)
        return len(rows)

    def _lowest(self, index: str, below: float, count: int = _PAGE) -> list[tuple[str, float]]:
        found = self.client.zrangebyscore(index, "-inf", f"({below}", 0, count, withscores=True)
        return [(member.decode(), score) for member, score in found]

    def impatient(self) -> None:
        return None

    def close(self) -> None:
        self.client.close()

    def _on_primary(self, write: Callable[[], T]) -> T:
        """After a failover our connections may lead to a replica, and new ones to the primary.

        A replica has run no part of a write that it refuses, so that can be sent again.
        """
        for _ in range(_RECONNECTIONS):
            try:
                return write()
            except redis.ResponseError as error:
                # From inside a script or a transaction, the refusal comes as part of another error.
                if not (isinstance(error, redis.ReadOnlyError) or "READONLY" in str(error)):
                    raise
                self._drop_idle_connections()
        return write()

    def _drop_idle_connections(self) -> None:
        self.client.connection_pool.disconnect(inuse_connections=False)

    @contextmanager
    def errors(self) -> Iterator[None]:
        with codec.as_store_error(self.name, redis.RedisError):
            try:
                yield
            except redis.RedisError:
                self._drop_idle_connections()  # or each would have to find out for itself
                raise


def _seconds(until: float, now: float) -> int:
    return max(math.ceil(until - now), 1)
