"""Stores that release 1e00578 wrote. `format1/write.py` says what they hold."""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import DAY, HOUR, version_of
from scrapy_rfc9309.origins.timeline import in_force
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, StoreError
from scrapy_rfc9309.stores.upgrade.format1 import redis as redis_format1
from tests.stores.format1.write import DOWN, MIXED, NEW, NOW, OLD, QUIET, SHOP
from tests.support.trees import run_in_release, unpack_release

FIXTURES = Path(__file__).parent / "format1"
COUNTS = {
    (SHOP, "owlbot"): (13, 3),
    (MIXED, "owlbot"): (1, 1),
    (MIXED, "badbot"): (0, 0),
    (MIXED, ""): (4, 0),
    (DOWN, "owlbot"): (0, 0),
    (QUIET, "owlbot"): (1, 1),
}


class OldSqlite:
    def __init__(self, folder):
        self.path = Path(shutil.copy(FIXTURES / "first.db", folder))
        self.url = f"sqlite:///{self.path}"

    def run(self, script):
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(script)

    def write_later(self):
        later = shutil.copy(FIXTURES / "later.db", self.path.parent)
        copies = (
            f"INSERT INTO {t} SELECT * FROM later.{t};" for t in ("origins", "bodies", "skips")
        )
        self.run(f"ATTACH '{later}' AS later; {''.join(copies)}")

    def damage(self):
        self.run(f"UPDATE origins SET record = 'damaged' WHERE origin = '{DOWN}'")
        self.run(f"UPDATE skips SET skip = 'damaged' WHERE origin = '{MIXED}'")

    def content(self):
        with closing(sqlite3.connect(self.path)) as db:
            return str([*db.execute("PRAGMA user_version"), *db.iterdump()])


class OldRedis:
    def __init__(self, server):
        self.url, self.client = server.url, server.client
        self._replay("first")

    def _replay(self, name):
        for line in (FIXTURES / f"{name}.redis.jsonl").read_text().splitlines():
            command, *words = json.loads(line)
            more = ["NX"] if command == "SET" else []  # as that release sets the format
            self.client.execute_command(command, *(w.encode("latin-1") for w in words), *more)

    def write_later(self):
        self._replay("later")

    def damage(self):
        self.client.hset(f"rfc9309:origin:{DOWN}", "record", "damaged")
        self.client.hset(f"rfc9309:skips:{MIXED}", f"{MIXED}/p1\nshöp", "damaged")

    def content(self):
        read = {b"hash": self.client.hgetall, b"string": self.client.get}
        keys = sorted(self.client.keys())
        return str([(key, read.get(self.client.type(key), self.client.dump)(key)) for key in keys])


@pytest.fixture(autouse=True)
def _when_they_were_written(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


@pytest.fixture(params=["sqlite", "redis"])
def old(request, tmp_path):
    if request.param == "redis":
        return OldRedis(request.getfixturevalue("redis_server"))
    return OldSqlite(tmp_path)


def counts(store):
    return {(used.origin, used.crawler): (used.requests, used.skips) for used in store.usage()}


def assert_whole(store):
    [shop] = store.records(SHOP)
    assert (shop.last_good.agent, shop.last_good.at, shop.last_good.max_age) == (
        *("owlbot/2", NOW - HOUR, 7200),
    )
    assert shop.unchanged_since == NOW - 5 * DAY
    assert [store.body(SHOP, v.version) for v in store.versions(SHOP, "owlbot")] == [OLD, NEW]

    browser, badbot, owlbot = store.records(MIXED)
    assert (browser.last_attempt.status, browser.last_good, browser.failures) == (503, None, 1)
    assert (badbot.last_good.status, owlbot.last_good.version) == (403, version_of(NEW))

    down = store.record(DOWN, "owlbot")
    assert (down.outage_since, down.failures) == (NOW - 20 * DAY, 4)
    assert (down.last_good.at, store.body(DOWN, down.last_good.version)) == (NOW - 21 * DAY, OLD)

    [skip] = store.skips_of(f"{SHOP}/p1")
    assert (skip.at, skip.spider, skip.referer) == (NOW - 40, "shöp", f"{SHOP}/")
    assert (skip.decision.verdict.rule.text, skip.decision.version) == (
        *("Disallow: /p", version_of(NEW)),
    )
    assert sorted(skip.cause for skip in store.skips()) == ["closed", *["disallowed"] * 3]
    assert counts(store) == COUNTS


def test_the_upgrade_keeps_everything_and_gives_each_result_to_its_crawler(old):
    for create in (True, True, False):
        with closing(open_store(old.url, create=create)) as store:
            store.prune(NOW)
            assert_whole(store)


def test_reading_gives_the_same_and_changes_nothing(old):
    before = old.content()
    with closing(open_store(old.url, create=False)) as store:
        assert_whole(store)
        with pytest.raises(StoreError, match="is of an earlier release"):
            store.write(Batch(), NOW)
    assert old.content() == before


def test_what_format_1_did_not_note_is_unknown_rather_than_a_gap(old):
    store = open_store(old.url)
    known = store.record(SHOP, "owlbot"), store.timeline(SHOP, "owlbot")
    assert in_force(*known, NOW - 9 * DAY + HOUR, Policy()).fetch.version == version_of(OLD)
    assert in_force(*known, NOW - 7 * DAY, Policy()).reason == "not_kept"


def test_several_may_start_at_once(old):
    with ThreadPoolExecutor(4) as pool:
        for store in pool.map(open_store, [old.url] * 4):
            assert_whole(store)


KILLED = """
import os, sys, time
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.upgrade.format1 import redis, sqlite
time.time = lambda: {now}
redis.convert_origins = sqlite.convert_origins = lambda *_: os._exit(9)  # the skips have moved
open_store(sys.argv[1])
"""


@pytest.mark.parametrize("create", [True, False])
def test_a_kill_in_the_middle_loses_nothing(old, create):
    before = old.content()
    assert subprocess.call([sys.executable, "-c", KILLED.format(now=NOW), old.url]) == 9
    assert isinstance(old, OldRedis) or old.content() == before
    assert_whole(open_store(old.url, create=create))


def test_what_a_first_release_worker_wrote_into_format_2_is_taken_in(old, tmp_path):
    upgrade = (
        f"import sys, time; time.time = lambda: {NOW}\n"
        "from scrapy_rfc9309.stores import open_store; open_store(sys.argv[1]).close()"
    )
    run_in_release(unpack_release("77027b1", tmp_path / "release"), "-c", upgrade, old.url)
    old.write_later()
    for create in (False, True):
        store = open_store(old.url, create=create)
        bodies = [store.body(SHOP, version.version) for version in store.versions(SHOP, "owlbot")]
        assert bodies == [OLD, NEW, b"User-agent: *\nDisallow: /\n"]
        assert [skip.at for skip in store.skips(SHOP)] == [NOW + HOUR] * 2
        assert counts(store) == COUNTS | {(SHOP, "owlbot"): (20, 5), (DOWN, "owlbot"): (2, 0)}


def test_a_damaged_value_stays_where_it_is_and_the_rest_moves(old, monkeypatch):
    monkeypatch.setattr(redis_format1, "_SKIPS_AT_ONCE", 1)
    monkeypatch.setattr(redis_format1, "_ORIGINS_AT_ONCE", 1)
    old.damage()
    store = open_store(old.url)
    assert (len(list(store.skips())), len(store.records(MIXED)), store.records(DOWN)) == (3, 3, [])
    assert old.content().count("damaged") == 2


def test_no_key_of_format_1_is_left_in_redis(redis_server):
    open_store(OldRedis(redis_server).url)
    client = redis_server.client
    assert [key for key in client.scan_iter() if b":v2:" not in key] == [b"rfc9309:format"]
    assert client.get("rfc9309:format") == b"4"
    assert all(client.ttl(key) > 29 * DAY for key in client.scan_iter())


def test_a_full_redis_is_read_as_it_is(redis_server):
    old = OldRedis(redis_server)
    old.client.config_set("maxmemory", 1)
    assert_whole(open_store(old.url))


def test_an_upgrade_that_fills_redis_goes_on_once_there_is_room(redis_server, monkeypatch):
    old, convert = OldRedis(redis_server), redis_format1.convert_origins
    with monkeypatch.context() as patch:
        fill = partial(old.client.config_set, "maxmemory", 1)
        patch.setattr(redis_format1, "convert_origins", lambda *args: fill() and convert(*args))
        store = open_store(old.url)
    assert_whole(store)
    with pytest.raises(StoreError, match="maxmemory"):
        store.write(Batch(), NOW)
    old.client.config_set("maxmemory", 0)
    old.client.delete("rfc9309:lease:upgrade")  # rather than wait for it to lapse
    store = open_store(old.url)
    store.write(Batch(), NOW)
    assert_whole(store)
