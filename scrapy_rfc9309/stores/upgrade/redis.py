"""Upgrading a store in Redis. Each step can be repeated, so an interrupted upgrade goes on."""

import time
from contextlib import closing, suppress
from functools import partial
from typing import Any

import redis

from scrapy_rfc9309.stores import protocol, redis_calls
from scrapy_rfc9309.stores.changes import Changes, pages
from scrapy_rfc9309.stores.entries import Entry
from scrapy_rfc9309.stores.protocol import NoStore, Store
from scrapy_rfc9309.stores.redis import RedisStore
from scrapy_rfc9309.stores.redis_keys import redirect_members, skip_field
from scrapy_rfc9309.stores.retention import RECORD_RETENTION, Tier
from scrapy_rfc9309.stores.upgrade import announce_upgrade, format2, redis_format2
from scrapy_rfc9309.stores.upgrade.format1.redis import Format1Keys
from scrapy_rfc9309.stores.upgrade.redis_copy import upgraded_copy
from scrapy_rfc9309.stores.upgrade.redis_lock import UpgradeLock

_MARKER_TTL = int(RECORD_RETENTION)


def ready_redis(store: RedisStore, *, may_write: bool) -> Store:
    """The store in the present format, or a copy of it that is."""
    with store.errors():
        found = _format(store)
        protocol.check_format(store.name, found)
        if not found:
            return _new(store, may_write)
        is_marked = found == protocol.FORMAT
        if is_marked and not store.client.exists(store.keys.upgrading):
            return store
        why_not_upgraded = "it is open for reading only"
        # A reader helps to finish what has begun, as a copy could miss what moves meanwhile.
        if may_write or is_marked:
            try:
                _upgrade(store)
                return store
            except redis.ResponseError as error:  # it is full, a replica, or not ours to write
                why_not_upgraded = str(error)
        with closing(store):
            return upgraded_copy(store, why_not_upgraded)


def _format(store: RedisStore) -> int:
    """0 without a store. Its marker may have been evicted, or have expired before site orders."""
    client, keys = store.client, store.keys
    if marked := client.get(keys.format):
        return int(marked)
    if client.exists(keys.records, keys.entries("site_order").values):
        return 2  # or later, but a second upgrade does no harm
    return 1 if Format1Keys(client, keys.prefix).hold_anything() else 0


def _new(store: RedisStore, may_write: bool) -> RedisStore:
    if not may_write:
        raise NoStore(f"there is no store at {store.name} under {store.keys.prefix}")
    with suppress(redis.OutOfMemoryError):  # every write sets the marker too
        store.client.set(store.keys.format, protocol.FORMAT, ex=_MARKER_TTL, nx=True)
    return store


def _upgrade(store: RedisStore) -> None:
    client, keys = store.client, store.keys
    announce_upgrade(store.name)
    lock = UpgradeLock(client, keys.lease("upgrade"))
    lock.acquire()
    if _format(store) < protocol.FORMAT:
        _mark_as_begun(store)
    if client.exists(keys.upgrading):  # unless another process has finished meanwhile
        now = time.time()
        _rekey_skips(store, lock, now)
        _convert_pauses(store, lock, now)
        format1 = Format1Keys(client, keys.prefix)
        if format1.hold_anything():
            format1.move(store, store.apply, lock, now)
        client.delete(keys.upgrading)
    lock.release()


def _mark_as_begun(store: RedisStore) -> None:
    """From here on earlier releases refuse the store, and this one finishes before it uses it."""
    client, keys = store.client, store.keys
    seconds = max(client.ttl(keys.format), client.ttl(keys.records), _MARKER_TTL)
    with client.pipeline() as pipeline:
        pipeline.set(keys.format, protocol.FORMAT, ex=seconds)
        pipeline.set(keys.upgrading, 1, ex=seconds)
        pipeline.execute()


def _rekey_skips(store: RedisStore, lock: UpgradeLock, now: float) -> None:
    for tier in Tier:
        for expiries in redis_format2.scores(store, store.keys.tier(tier)):
            lock.acquire()
            # With a crawler, a field has one line more.
            old = {field: end for field, end in expiries.items() if field.count("\n") == 3}
            if old:
                lock.transaction(partial(_rekey_some, store, tier, old, now))


def _rekey_some(
    store: RedisStore, tier: Tier, expiries: dict[str, float], now: float, pipeline: Any
) -> None:
    keys = store.keys
    rekeyed = format2.rekeyed_skips(redis_format2.skip_rows(store, tier, expiries), store)
    pipeline.multi()
    # The new ones come first: a key that became empty would forget its expiry.
    store.apply(pipeline, Changes(skips=list(rekeyed.values())), now)
    fields = [skip_field(row.page, row.requested, row.dry_run, row.owner) for row in rekeyed]
    rows = [(field, expiries[field], redirect_members(field)) for field in fields]
    touched = [keys.tier(tier), keys.redirects, *map(keys.skips_holding, fields)]
    redis_calls.run(pipeline, redis_calls.PRUNE_FIELDS, touched, rows)


def _convert_pauses(store: RedisStore, lock: UpgradeLock, now: float) -> None:
    def write(entries: list[Entry], pipeline: Any) -> None:
        pipeline.multi()
        store.write_entries(pipeline, entries, now)

    stored = store.client.hscan_iter(store.keys.entries("refusal").values, count=1000)
    values = [value.partition(b" ")[2] for _, value in stored]
    converted = format2.converted_pauses(values, redis_format2.pause_ends(store), now)
    for entries in pages(converted, redis_format2.AT_ONCE):
        lock.acquire()
        lock.transaction(partial(write, entries))
    store.client.delete(redis_format2.pause_ends_key(store))
