"""Stores that the real earlier releases write. test_upgrade.py has more on the first one's."""

import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import redis

from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, StoreError
from scrapy_rfc9309.stores.upgrade import redis as redis_upgrade
from tests.stores.old_writer import ENDED, OVER, PAUSED, SHOP, contents, skip_of
from tests.support.crawls import RULES, Worker
from tests.support.trees import run_in_release, unpack_release

FORMAT_1, FORMAT_2, FORMAT_3 = RELEASES = "1e00578", "77027b1", "90be290"
WRITER = Path(__file__).with_name("old_writer.py")
NOW = float(int(time.time()))


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    return {name: unpack_release(name, tmp_path_factory.mktemp(name)) for name in RELEASES}


@pytest.fixture(autouse=True)
def _when_they_are_written(monkeypatch, request):
    if "crawl" not in request.node.name:
        monkeypatch.setattr(time, "time", lambda: NOW)


def fill(tree, url, at=NOW):
    return json.loads(run_in_release(tree, WRITER, url, at).stdout)


def as_known_to(old, new):
    """`new`, without the fields that later releases have added."""
    if isinstance(old, dict):
        return {name: as_known_to(old[name], new[name]) for name in old}
    if isinstance(old, list):
        return [as_known_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def assert_whole(store, written):
    assert all(written.values())
    assert as_known_to(written, contents(store, "runs" in written)) == written


def raw(url):
    """All that the store holds."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            return str([*db.execute("PRAGMA user_version"), *db.iterdump()])
    with redis.Redis.from_url(url) as client:
        read = {b"hash": client.hgetall, b"string": client.get}
        keys = sorted(client.keys())
        return str([(key, read.get(client.type(key), client.dump)(key)) for key in keys])


@pytest.mark.parametrize("release", [FORMAT_2, FORMAT_3])
def test_a_store_is_read_through_a_copy_and_then_upgraded_whole(trees, release, store_url):
    written = fill(trees[release], store_url)
    before = raw(store_url)
    with closing(open_store(store_url, create=False)) as copy:
        assert_whole(copy, written)
        assert copy.pause(PAUSED).asked_until == NOW + 300
        with pytest.raises(StoreError, match="is of an earlier release"):
            copy.write(Batch(), NOW)
    assert raw(store_url) == before

    with ThreadPoolExecutor(3) as pool:
        for store in pool.map(open_store, [store_url] * 3):
            assert_whole(store, written)
    upgraded = raw(store_url)
    assert "hunter2" not in upgraded
    assert "TABLE pauses" not in upgraded
    assert "v2:pauses" not in upgraded

    binding = {pause.origin: pause.asked_until for pause in store.changed_pauses(0)[0]}
    if release == FORMAT_2:
        assert binding == {PAUSED: NOW + 300}
    else:
        assert binding == {PAUSED: NOW + 300, OVER: 0, ENDED: 0}
        assert (store.pause(OVER).state, store.pause(PAUSED).answer) == ("over", "HTTP 503")

    again = skip_of("/p1", NOW + 1)
    store.write(Batch(skips=[again]), NOW + 1)
    assert store.skips_of(f"{SHOP}/p1") == [again]
    store.prune(NOW + 31 * DAY)
    assert [skip.decision.url for skip in store.skips()] == [f"{SHOP}/p-kept"]
    assert store.skips_of("http://other.example/a") == []


def test_of_a_skip_that_two_releases_wrote_the_newer_is_kept(trees, store_url):
    fill(trees[FORMAT_3], store_url, NOW - 10)
    fill(trees[FORMAT_2], store_url, NOW - 20)
    with closing(open_store(store_url, create=False)) as copy:
        assert [skip.at for skip in copy.skips()] == [NOW - 10] * 7
    fill(trees[FORMAT_2], store_url, NOW - 5)
    assert [skip.at for skip in open_store(store_url).skips()] == [NOW - 5] * 7


def test_an_interrupted_upgrade_of_redis_goes_on(trees, redis_server, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    written = fill(trees[FORMAT_3], redis_server.url)
    with monkeypatch.context() as patch:
        patch.setattr(redis_upgrade, "_convert_pauses", interrupt)
        with pytest.raises(KeyboardInterrupt):
            open_store(redis_server.url)
    redis_server.client.delete("rfc9309:lease:upgrade")  # rather than wait for it to lapse
    assert_whole(open_store(redis_server.url, create=False), written)
    assert "hunter2" not in raw(redis_server.url)
    lasting = {key for key in redis_server.client.scan_iter() if redis_server.client.ttl(key) < 0}
    assert all(b"site_order" in key for key in lasting)


def test_a_redis_that_we_may_only_read_is_read_through_a_copy(trees, redis_server):
    written = fill(trees[FORMAT_3], redis_server.url)
    rights = "on", ">pw", "~*", "+@read", "+@connection"
    redis_server.client.execute_command("ACL", "SETUSER", "reader", *rights)
    assert_whole(open_store(f"redis://reader:pw@127.0.0.1:{redis_server.port}/0"), written)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_crawl_takes_over_from_an_old_one_which_then_refuses_the_store(
    trees, release, store_url, site, tmp_path
):
    web = site(RULES)

    def worker(name, tree=None):
        urls = [web.url(f"/{name}"), web.url("/private/all"), web.url(f"/private/{name}")]
        return Worker(tmp_path, name, urls, tree=tree, RFC9309_STORE=store_url)

    worker("old", trees[release]).finish()
    assert "store failed" not in worker("new").finish().log
    with closing(open_store(store_url, create=False)) as store:
        skipped = sorted(skip.decision.url for skip in store.skips())
    assert skipped == [web.url(f"/private/{name}") for name in ("all", "new", "old")]

    late = worker("late", trees[release])
    late.process.wait(60)
    command = "-m", "scrapy_rfc9309.explain", "why", web.url(), "--store", store_url
    why = run_in_release(trees[release], *command, check=False)
    for output in (late.log, why.stderr):
        assert "has format 4" in output
        assert "upgrade the package" in output
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/old", "/new"]
