"""Reading an old store in Redis without changing it.

Its keys are copied into the tables that the same release had in SQLite, and that copy is upgraded.
Nothing prunes a copy, so expiries are left out where they take another call.
"""

from scrapy_rfc9309.stores.changes import Changes, pages
from scrapy_rfc9309.stores.entries import FOR_EVER, KINDS
from scrapy_rfc9309.stores.redis import RedisStore
from scrapy_rfc9309.stores.retention import Tier
from scrapy_rfc9309.stores.sqlite_file import SqliteFile
from scrapy_rfc9309.stores.upgrade import redis_format2
from scrapy_rfc9309.stores.upgrade.format1.redis import Format1Keys
from scrapy_rfc9309.stores.upgrade.sqlite import TemporaryCopy, upgrade

_ORIGINS_AT_ONCE = 100

_OLD_TABLES = """
CREATE TABLE pauses (origin PRIMARY KEY, until);
CREATE TABLE origins (origin PRIMARY KEY, record, versions, requests, skips);
CREATE TABLE bodies (origin, version, body, PRIMARY KEY (origin, version));
CREATE TABLE skips (skip);
PRAGMA user_version = 2
"""


def upgraded_copy(store: RedisStore, why_not_upgraded: str) -> TemporaryCopy:
    copy = TemporaryCopy(store.name, why_not_upgraded)
    with copy.errors():
        copy.file.db.executescript(_OLD_TABLES)
        with copy.file.transaction():
            _copy_format1(Format1Keys(store.client, store.keys.prefix), copy.file)
            _copy_origins(store, copy.file)
            _copy_skips(store, copy)
            _copy_entries(store, copy.file)
            _copy_paces(store, copy.file)
            ends = list(redis_format2.pause_ends(store).items())
            copy.file.with_rows("INSERT INTO pauses {rows}", ends)
        upgrade(copy)
    return copy


def _copy_format1(source: Format1Keys, file: SqliteFile) -> None:
    for origins in pages(source.origins(), _ORIGINS_AT_ONCE):
        olds = source.load(origins)
        bodies = [(old.origin, *body) for old in olds for body in old.bodies.items()]
        file.with_rows("INSERT INTO origins {rows}", [old[:5] for old in olds])
        file.with_rows("INSERT INTO bodies {rows}", bodies)
        file.db.executemany("INSERT INTO skips VALUES (?)", zip(source.skips(origins)))


def _copy_origins(store: RedisStore, file: SqliteFile) -> None:
    for keys in pages(store.record_keys(), _ORIGINS_AT_ONCE):
        pipeline = store.client.pipeline(transaction=False)
        for origin, _ in keys:
            pipeline.hscan(store.keys.origin(origin), count=1000)
        for (origin, crawler), (has_more, found) in zip(keys, pipeline.execute(), strict=True):
            if has_more:
                found = dict(store.client.hscan_iter(store.keys.origin(origin), count=1000))
            ending = f":{crawler}".encode()
            fields = {
                name.removesuffix(ending).decode(): value
                for name, value in found.items()
                if name.endswith(ending)
            }
            _copy_record(origin, crawler, fields, file)


def _copy_record(origin: str, crawler: str, fields: dict[str, bytes], file: SqliteFile) -> None:
    if not fields:
        return  # it has expired, and is not yet pruned from the index
    texts = [fields.get("record"), fields.get("versions")]
    counts = [max(int(fields.get(name, 0)), 0) for name in ("requests", "skips", "dry_runs")]
    keep_until = float(fields.get("keep_until", 0))
    record = origin, crawler, *texts, *counts, keep_until, FOR_EVER
    bodies = [
        (origin, name.removeprefix("body:"), crawler, body)
        for name, body in fields.items()
        if name.startswith("body:")
    ]
    file.with_rows("INSERT INTO records {rows}", [record])
    file.with_rows("INSERT INTO files {rows}", bodies)


def _copy_skips(store: RedisStore, copy: TemporaryCopy) -> None:
    for tier in Tier:
        for expiries in redis_format2.scores(store, store.keys.tier(tier)):
            copy.apply(Changes(skips=redis_format2.skip_rows(store, tier, expiries)))


def _copy_entries(store: RedisStore, file: SqliteFile) -> None:
    for kind in KINDS:
        keys = store.keys.entries(kind)
        for times in redis_format2.scores(store, keys.by_time):
            found = store.client.hmget(keys.values, list(times))
            rows = []
            for (name, current_until), stored in zip(times.items(), found, strict=True):
                if stored:
                    at, _, value = stored.partition(b" ")
                    rows.append((kind, name, float(at), current_until, FOR_EVER, value, 0))
            file.with_rows("INSERT OR REPLACE INTO entries {rows}", rows)


def _copy_paces(store: RedisStore, file: SqliteFile) -> None:
    rows = []
    for field, pace in store.client.hscan_iter(store.keys.paces, count=1000):
        origin, run, spider = field.decode().split("\n", 2)
        rows.append((origin, spider, run, FOR_EVER, pace))
    file.with_rows("INSERT OR REPLACE INTO dry_run_paces {rows}", rows)
