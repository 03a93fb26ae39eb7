"""The store in Redis, which a fleet shares. Keys have the prefix, and all but site orders expire.

format             the format version
lease:NAME         the lease's owner
v2:upgrading       there while format 1 is being moved
v2:origin:ORIGIN   hash: record, versions, keep_until, requests, skips, dry_runs, and
                   body:VERSION for each file; every field ends in :CRAWLER
v2:records         sorted set: "ORIGIN CRAWLER", by expiry
v2:skips:ORIGIN    hash: "PAGE\\nREQUESTED\\nDRY_RUN\\nOWNER" to the skip (see SkipRow)
v2:tier:N          sorted set: those fields, of all origins, by expiry
v2:redirects       sorted set: "URL\\nFIELD" for both URLs of a skip that has two
v2:spiders         set: the owners of skips
v2:pauses          sorted set: the origins, by the end of their pause
v2:paces           hash: "ORIGIN\\nRUN\\nSPIDER" to a dry run's pace
v2:paces-expiry    sorted set: those fields, by expiry
v3:KIND            hash: an entry's name to "AT VALUE"
v3:KIND:time       sorted set: those names, by `current_until`
v3:KIND:expiry     sorted set: those names, by expiry
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import redis

from scrapy_rfc9309.origins.decision import Skip
from scrapy_rfc9309.origins.record import CLOCK_SKEW, DAY, Fetch, Record
from scrapy_rfc9309.origins.timeline import KeptVersion
from scrapy_rfc9309.origins.urls import origin_of, page_key
from scrapy_rfc9309.stores import codec, protocol, redis_calls, retention, summaries
from scrapy_rfc9309.stores.changes import (
    Changes,
    SkipRow,
    counts_and_skips,
    histories_after,
    pages,
    placed,
)
from scrapy_rfc9309.stores.entries import FOR_EVER, KINDS, Entry, EntryReader, Kind, entries_of
from scrapy_rfc9309.stores.format1.redis import Format1Keys
from scrapy_rfc9309.stores.history import History
from scrapy_rfc9309.stores.protocol import Batch, DryRunPace, Key, Lease, StoreError, Usage
from scrapy_rfc9309.stores.redis_url import redis_place
from scrapy_rfc9309.stores.retention import Tier

_PAGE = 1000
_HASHES_AT_ONCE = 50
_RECORD_TTL = int(retention.RECORD_RETENTION)


class RedisStore(EntryReader):
    def __init__(self, url: str, *, create: bool = True) -> None:
        self.name, self._prefix, self._redis = redis_place(url)
        self._format_key = f"{self._prefix}format"
        self.format1 = Format1Keys(self._redis, self._prefix)
        with self.errors():
            try:
                self._prepare(create)
            except redis.OutOfMemoryError as error:
                # Reading still works, and writes and pruning take up what is left to do.
                if not create:
                    raise StoreError(f"{self.name} is partly upgraded, and full: {error}") from None
            self.is_format1 = self._format() == 1

    def _prepare(self, create: bool) -> None:
        found = self._format()
        protocol.check_format(self.name, found)
        if not create and not found:
            raise protocol.NoStore(f"there is no store at {self.name} under {self._prefix}")
        if create and found < protocol.FORMAT:
            # From here on the first release refuses the store, and we finish before we use it.
            with self._redis.pipeline() as pipeline:
                pipeline.set(self._format_key, protocol.FORMAT, ex=_RECORD_TTL)
                if found:
                    protocol.announce_upgrade(self.name)
                    pipeline.set(self._key("upgrading"), 1, ex=_RECORD_TTL)
                pipeline.execute()
        if create or self._redis.exists(self._key("upgrading")):
            self._take_in_format1(time.time())

    def _format(self) -> int:
        """0 without a store. Redis may have evicted the key, or the first release set it anew."""
        found = int(self._redis.get(self._format_key) or 0)
        if found < protocol.FORMAT and self._redis.exists(self._key("records")):
            return protocol.FORMAT
        return found or int(self.format1.hold_anything())

    def _take_in_format1(self, now: float) -> None:
        """The upgrade, and later what a worker of the first release has written since."""
        if self.format1.hold_anything():
            self.format1.move(self, self._apply, now)
        if self._redis.exists(self._key("upgrading")):
            self._redis.delete(self._key("upgrading"))

    def record(self, origin: str, crawler: str) -> Record | None:
        with self.errors():
            record = self._redis.hget(self._key("origin", origin), f"record:{crawler}")
            return codec.load_record(origin, record) if record else None

    def records(self, origin: str) -> list[Record]:
        with self.errors():
            found = dict(self._fields_of(origin, "record:*"))
            return [codec.load_record(origin, found[field]) for field in sorted(found)]

    def _fields_of(self, origin: str, pattern: str) -> Any:
        return self._redis.hscan_iter(self._key("origin", origin), match=pattern, count=_PAGE)

    def usage(self) -> Iterator[Usage]:
        with self.errors():
            for keys in pages(self._record_keys(), _PAGE):
                rows = self._read(keys, "record", "requests", "skips", "dry_runs")
                for (origin, crawler), (record, *counts) in rows.items():
                    if record or any(counts):
                        record = record and codec.load_record(origin, record)
                        yield Usage(origin, crawler, record, *(max(int(n or 0), 0) for n in counts))

    def _record_keys(self) -> set[Key]:
        scan = self._redis.zscan_iter(self._key("records"), count=_PAGE)
        return {_record_key(member.decode()) for member, _ in scan}  # a scan may repeat itself

    def _read(self, keys: Collection[Key], *fields: str) -> dict[Key, list[Any]]:
        pipeline = self._redis.pipeline(transaction=False)
        for origin, crawler in keys:
            pipeline.hmget(self._key("origin", origin), [f"{name}:{crawler}" for name in fields])
        return dict(zip(keys, pipeline.execute(), strict=True))

    def versions(self, origin: str, crawler: str) -> list[Fetch]:
        return [version.fetch for version in self.timeline(origin, crawler)]

    def timeline(self, origin: str, crawler: str) -> list[KeptVersion]:
        with self.errors():
            versions = self._redis.hget(self._key("origin", origin), f"versions:{crawler}")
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
            origins = {origin} if origin else {origin for origin, _ in self._record_keys()}
            for keys in pages((self._key("skips", origin) for origin in origins), _HASHES_AT_ONCE):
                pipeline = self._redis.pipeline(transaction=False)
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
            cursor, found = self._redis.hscan(key, cursor, count=_PAGE)

    def skips_of(self, url: str) -> list[Skip]:
        page = page_key(url)
        with self.errors():
            spiders = map(bytes.decode, self._redis.smembers(self._key("spiders")))
            fields = {_skip_field(page, "", dry, spider) for spider in spiders for dry in (0, 1)}
            redirects = self._redis.zrangebylex(self._key("redirects"), f"[{page}\n", f"({page}\v")
            fields.update(member.decode().partition("\n")[2] for member in redirects)
            found = self._skips_at(fields).values()
            return summaries.newest_first(map(codec.load_skip, found))

    def _skips_at(self, fields: Iterable[str]) -> dict[str, bytes]:
        return redis_calls.read_fields(self._redis, {one: self._skips_key(one) for one in fields})

    def pause_ends(self, now: float) -> dict[str, float]:
        with self.errors():
            key = self._key("pauses")
            running = self._redis.zrangebyscore(key, f"({now}", "+inf", withscores=True)
            return {origin.decode(): end for origin, end in running}

    def _entry(self, kind: Kind, name: str) -> str | bytes | None:
        return next(iter(self._values(kind, [name])), None)

    def _entries(self, kind: Kind, since: float) -> list[str | bytes]:
        names = self._redis.zrangebyscore(self._entry_keys(kind)[1], f"({since}", "+inf")
        return [value for some in pages(names, _PAGE) for value in self._values(kind, some)]

    def _values(self, kind: Kind, names: list[str]) -> list[bytes]:
        found = self._redis.hmget(self._entry_keys(kind)[0], names)
        return [stored.partition(b" ")[2] for stored in found if stored]

    def dry_run_paces(self) -> list[DryRunPace]:
        with self.errors():
            paces = dict(self._redis.hscan_iter(self._key("paces"), count=_PAGE))
            return summaries.latest_paces(map(codec.load_pace, paces.values()))

    def write(self, batch: Batch, now: float) -> None:
        changes, entries = counts_and_skips(batch, now), entries_of(batch, now)

        def attempt(pipeline: Any) -> None:
            changes.histories = histories_after(batch, self.histories, now)
            pipeline.multi()
            self._apply(pipeline, changes, now)
            if batch.pause_ends:
                self._raise(pipeline, "pauses", batch.pause_ends, now)
            if batch.dry_run_paces:
                self._write_paces(pipeline, batch, now)
            self._write_entries(pipeline, entries, now)
            for lease in batch.leases:
                self._lease(pipeline, lease)

        fetched = {self._key("origin", new.origin) for new in batch.fetches}
        with self.errors():
            changes.skips = placed(changes.skips, self.stored_skips)
            self._redis.transaction(attempt, *fetched)

    def histories(self, keys: Collection[Key]) -> dict[Key, History]:
        return codec.load_histories(self._read(keys, "record", "versions", "keep_until"))

    def stored_skips(self, rows: Sequence[SkipRow]) -> list[str | bytes | None]:
        fields = [_skip_field(row.page, row.requested, row.dry_run, row.owner) for row in rows]
        return list(map(self._skips_at(fields).get, fields))

    def _apply(self, pipeline: Any, changes: Changes, now: float) -> None:
        for key, history in changes.histories.items():
            self._write_history(pipeline, key, history)
        if changes.skips:
            self._write_skips(pipeline, changes.skips, now)
        keys, rows, longest = [self._key("records")], [], _RECORD_TTL
        for (origin, crawler), tally in changes.tallies.items():
            seconds = _seconds(tally.expires, now)
            counts = tally.requests, tally.skips, tally.dry_runs
            keys.append(self._key("origin", origin))
            rows.append((origin, crawler, *counts, tally.keep_until, tally.expires, seconds))
            longest = max(longest, seconds)
        if rows:
            redis_calls.run(pipeline, redis_calls.TALLY, keys, rows)
        pipeline.set(self._format_key, protocol.FORMAT, nx=True)
        redis_calls.run(pipeline, redis_calls.KEEP, [self._format_key], longest)

    def _write_history(self, pipeline: Any, key: Key, history: History) -> None:
        (origin, crawler), (record, versions) = key, codec.dump_history(history)
        fields = {
            f"record:{crawler}": record,
            f"versions:{crawler}": versions,
            f"keep_until:{crawler}": 0,  # the versions have taken it in
            **{f"body:{name}:{crawler}": body for name, body in history.bodies.items()},
        }
        pipeline.hset(self._key("origin", origin), mapping=fields)
        for name in history.dropped:
            pipeline.hdel(self._key("origin", origin), f"body:{name}:{crawler}")

    def _write_skips(self, pipeline: Any, skips: list[SkipRow], now: float) -> None:
        by_key: defaultdict[str, dict[str, str]] = defaultdict(dict)
        stamps = []
        for skip in skips:
            field = _skip_field(skip.page, skip.requested, skip.dry_run, skip.owner)
            by_key[self._key("skips", skip.origin)][field] = skip.text
            stamps.append((field, skip.tier, skip.keep_until))
            if skip.requested:
                pipeline.zadd(self._key("redirects"), dict.fromkeys(_redirects(field), 0))
        for key, fields in by_key.items():
            pipeline.hset(key, mapping=fields)
        pipeline.sadd(self._key("spiders"), *{skip.owner for skip in skips})
        tiers = list(map(self._tier_key, Tier))
        redis_calls.run(pipeline, redis_calls.INDEX_SKIPS, tiers, stamps)
        keys = [*by_key, *tiers, self._key("spiders"), self._key("redirects")]
        latest = max(skip.keep_until for skip in skips)
        redis_calls.run(pipeline, redis_calls.KEEP, keys, _seconds(latest, now))

    def _write_paces(self, pipeline: Any, batch: Batch, now: float) -> None:
        paces = {
            f"{pace.origin}\n{pace.run}\n{pace.spider}": codec.dump_pace(pace)
            for pace in batch.dry_run_paces
        }
        keep_until = now + batch.keep_days * DAY
        pipeline.hset(self._key("paces"), mapping=paces)
        redis_calls.run(pipeline, redis_calls.KEEP, [self._key("paces")], _seconds(keep_until, now))
        self._raise(pipeline, "paces-expiry", dict.fromkeys(paces, keep_until), now)

    def _write_entries(self, pipeline: Any, entries: list[Entry], now: float) -> None:
        for kind in {entry.kind for entry in entries}:
            keys, rows = self._entry_keys(kind), [one for one in entries if one.kind == kind]
            redis_calls.run(pipeline, redis_calls.WRITE_ENTRIES, keys, rows, now + CLOCK_SKEW)
            if (latest := max(entry.keep_until for entry in rows)) < FOR_EVER:
                redis_calls.run(pipeline, redis_calls.KEEP, keys, _seconds(latest, now))

    def _raise(self, pipeline: Any, index: str, times: dict[str, float], now: float) -> None:
        seconds = _seconds(max(times.values()), now)
        redis_calls.run(pipeline, redis_calls.RAISE, [self._key(index)], times, seconds)

    def lease(self, lease: Lease) -> float:
        with self.errors():
            left = int(self._lease(self._redis, lease)) / 1000
        return left if lease.seconds else 0.0

    def _lease(self, client: Any, lease: Lease) -> Any:
        key, milliseconds = self._lease_key(lease.name), math.ceil(lease.seconds * 1000)
        return client.eval(redis_calls.LEASE, 1, key, lease.owner, milliseconds, lease.replaces)

    def lease_holder(self, name: str) -> tuple[str, float] | None:
        with self.errors():
            key = self._lease_key(name)
            owner, left = self._redis.pipeline().get(key).pttl(key).execute()
            return (owner.decode(), max(left, 1) / 1000) if owner else None

    def prune(self, now: float) -> bool:
        with self.errors():
            self._redis.zremrangebyscore(self._key("pauses"), "-inf", now)
            deleted = [self._prune_skips(tier, now) for tier in Tier]
            deleted += self._prune_records(now), self._prune_paces(now)
            deleted += [self._prune_entries(kind, now) for kind in KINDS]
            self._take_in_format1(now)
            return max(deleted) >= _PAGE

    def _prune_records(self, now: float) -> int:
        keys, rows = [self._key("records")], []
        for member, score in self._lowest(self._key("records"), now):
            origin, crawler = _record_key(member)
            keys.append(self._key("origin", origin))
            rows.append((member, score, f":{crawler}"))
        redis_calls.run(self._redis, redis_calls.PRUNE_RECORDS, keys, rows)
        return len(rows)

    def _prune_skips(self, tier: Tier, now: float) -> int:
        index = self._tier_key(tier)
        doomed = self._lowest(index, now)
        excess = min(self._redis.zcard(index) - retention.MAX_SKIPS, _PAGE)
        if tier is not Tier.LONG and excess > len(doomed):
            retention.warn_of_too_many_skips(self.name)
            doomed = self._lowest(index, math.inf, excess)
        keys = [index, self._key("redirects"), *(self._skips_key(field) for field, _ in doomed)]
        rows = [(field, score, _redirects(field)) for field, score in doomed]
        redis_calls.run(self._redis, redis_calls.PRUNE_FIELDS, keys, rows)
        return len(rows)

    def _prune_paces(self, now: float) -> int:
        index = self._key("paces-expiry")
        rows = [(field, score, ()) for field, score in self._lowest(index, now)]
        keys = [index, self._key("redirects"), *[self._key("paces")] * len(rows)]
        redis_calls.run(self._redis, redis_calls.PRUNE_FIELDS, keys, rows)
        return len(rows)

    def _prune_entries(self, kind: Kind, now: float) -> int:
        values, by_time, by_expiry = self._entry_keys(kind)
        rows = [(name, score, [name]) for name, score in self._lowest(by_expiry, now)]
        keys = [by_expiry, by_time, *[values] * len(rows)]
        redis_calls.run(self._redis, redis_calls.PRUNE_FIELDS, keys, rows)
        return len(rows)

    def _lowest(self, index: str, below: float, count: int = _PAGE) -> list[tuple[str, float]]:
        found = self._redis.zrangebyscore(index, "-inf", f"({below}", 0, count, withscores=True)
        return [(member.decode(), score) for member, score in found]

    def impatient(self) -> None:
        return None

    def close(self) -> None:
        self._redis.close()

    def _key(self, *parts: str) -> str:
        return f"{self._prefix}v2:{':'.join(parts)}"

    def _lease_key(self, name: str) -> str:
        return f"{self._prefix}lease:{name}"

    def _entry_keys(self, kind: Kind) -> list[str]:
        return [f"{self._prefix}v3:{kind}{index}" for index in ("", ":time", ":expiry")]

    def _tier_key(self, tier: Tier) -> str:
        return self._key("tier", str(tier.value))

    def _skips_key(self, field: str) -> str:
        return self._key("skips", origin_of(field) or "")

    def errors(self) -> AbstractContextManager[None]:
        return codec.as_store_error(self.name, redis.RedisError)


def _seconds(until: float, now: float) -> int:
    return max(math.ceil(until - now), 1)


def _record_key(member: str) -> Key:
    origin, _, crawler = member.partition(" ")
    return origin, crawler


def _skip_field(page: str, requested: str, dry_run: int, spider: str) -> str:
    return f"{page}\n{requested}\n{dry_run}\n{spider}"


def _redirects(field: str) -> list[str]:
    page, requested, _ = field.split("\n", 2)
    return [f"{url}\n{field}" for url in (page, requested)] if requested else []
