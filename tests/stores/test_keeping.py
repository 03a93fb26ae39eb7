"""A crawl with a shorter RFC9309_KEEP_DAYS never deletes what another asked to keep."""

from collections import Counter
from dataclasses import replace
from typing import get_args

import pytest

from scrapy_rfc9309.origins.decision import Cause
from scrapy_rfc9309.origins.record import DAY, version_of
from scrapy_rfc9309.stores import open_store, retention
from scrapy_rfc9309.stores.protocol import Batch
from tests.stores.test_stores import NOW, ORIGIN, add, skip_of


@pytest.fixture
def store(store_url):
    return open_store(store_url)


def files(store):
    return [store.body(ORIGIN, fetch.version) for fetch in store.versions(ORIGIN, "bot")]


@pytest.mark.parametrize("long_crawl", ["fetched it", "confirmed it", "used it"])
def test_a_version_stays_for_the_longest_wish_and_no_longer(store, long_crawl):
    add(store, NOW, b"a", keep_days=365 if long_crawl == "fetched it" else 1)
    if long_crawl == "confirmed it":
        add(store, NOW + 1, b"a", keep_days=365)
    for days in (365, 1) if long_crawl == "used it" else ():
        store.write(Batch(requests=Counter([(ORIGIN, "bot")]), keep_days=days), NOW)
    for day, body in ((1, b"b"), (2, b"c"), (300, b"c")):
        store.prune(NOW + day * DAY)
        add(store, NOW + day * DAY, body, keep_days=1)
    assert files(store) == [b"a", b"c"]
    add(store, NOW + 366 * DAY, b"c", keep_days=1)
    assert (files(store), store.body(ORIGIN, version_of(b"a"))) == ([b"c"], None)


def test_one_crawlers_file_outlives_anothers_record(store):
    add(store, NOW, b"a", keep_days=365)
    add(store, NOW, b"a", agent="otherbot")
    store.prune(NOW + 61 * DAY)
    assert [record.crawler for record in store.records(ORIGIN)] == ["bot"]
    assert files(store) == [b"a"]


def test_a_skip_keeps_the_longer_wish_when_it_is_overwritten_or_the_cap_is_met(
    store, monkeypatch, caplog
):
    monkeypatch.setattr(retention, "MAX_SKIPS", 1)
    store.write(Batch(skips=[skip_of("/a")], keep_days=1), NOW)
    store.write(Batch(skips=[skip_of("/a"), skip_of("/b")], keep_days=90), NOW)
    short = [skip_of(path, NOW + 70 * DAY + n) for n, path in enumerate(["/a", "/c", "/d"])]
    store.write(Batch(skips=short, keep_days=1), NOW + 70 * DAY)
    for day, left in ((70, "abd"), (89, "ab"), (91, "")):
        store.prune(NOW + day * DAY)
        assert sorted(skip.decision.url[-1] for skip in store.skips()) == list(left)
    assert "the oldest are deleted early" in caplog.text


def test_no_redis_key_expires_sooner_for_a_shorter_wish(redis_server):
    store = open_store(redis_server.url)
    for days in (365, 1):
        add(store, NOW + 1 / days, b"a", keep_days=days)
        store.write(Batch(skips=[skip_of("/a")], keep_days=days), NOW)
    assert min(map(redis_server.client.ttl, redis_server.client.keys())) > 364 * DAY


def stored_items(store):
    """Rows in SQLite. In Redis, the members and fields of every key."""
    if not store.is_remote:
        tables = store.file.column("SELECT name FROM sqlite_master WHERE type = 'table'")
        return sum(store.file.number(f"SELECT count(*) FROM {table}") for table in tables)
    client = store.client
    sizes = {b"hash": client.hlen, b"zset": client.zcard, b"set": client.scard}
    return sum(sizes.get(client.type(key), client.exists)(key) for key in client.scan_iter())


def test_a_flood_of_any_cause_stops_at_the_limit_and_grows_nothing_else(store, monkeypatch):
    monkeypatch.setattr(retention, "MAX_SKIPS", 20)
    numbers = iter(range(10**6))

    def flood(cause):
        skips = [skip_of(f"/{next(numbers)}") for _ in range(50)]
        skips = [
            replace(skip, cause=cause, requested_url=f"{skip.decision.url}/from") for skip in skips
        ]
        store.write(Batch(skips=skips), NOW)
        store.prune(NOW)

    for cause in ("dry_run", "disallowed"):
        flood(cause)
    at_the_limits = stored_items(store)
    for cause in get_args(Cause):
        flood(cause)
        assert stored_items(store) == at_the_limits, cause
    store.prune(NOW + 31 * DAY)
    assert list(store.skips()) == []
