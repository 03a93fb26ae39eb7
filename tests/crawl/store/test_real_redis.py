"""Redis as teams run it: far away, pausing its writes, failing over, restarting from a snapshot."""

import asyncio
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest
from pytest_twisted import ensureDeferred
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred, gatherResults

from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.crawl.store.threads import StoreThreads
from scrapy_rfc9309.origins.files import GetFile
from scrapy_rfc9309.origins.policy import Policy
from scrapy_rfc9309.origins.record import Fetch
from scrapy_rfc9309.origins.site_orders import SiteOrder, standing_orders
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch, Lease, NewFetch, StoreError
from tests.support.crawls import RULES, messages, short_crawl, until
from tests.support.redis_server import RedisServer
from tests.support.tcp_proxy import TcpProxy
from tests.support.web import wait_until


@pytest.fixture
def proxy(redis_server):
    with closing(TcpProxy(redis_server.port)) as started:
        started.url = f"redis://127.0.0.1:{started.port}/0"
        yield started


@pytest.fixture
def replica(redis_server, tmp_path):
    (tmp_path / "replica").mkdir()
    redis_server.client.config_set("repl-diskless-sync-delay", 0)
    server = RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", str(redis_server.port))
    wait_until(lambda: redis_server.client.wait(1, 100) == 1)
    yield server
    server.stop()


def order(url, one):
    with closing(open_store(url)) as store:
        store.write(Batch(site_orders=[one]), time.time())


def standing(url):
    with closing(open_store(url)) as store:
        return standing_orders(store.site_orders(0), time.time())


@ensureDeferred
async def test_site_rules_and_turns_do_not_queue_behind_look_ups_which_overlap(proxy):
    link = StoreLink(open_store(f"{proxy.url}?max_connections=2"), None, 30, lambda: False)
    proxy.round_trip = 0.02
    get = GetFile("robots.txt", "bot", "bot", None, None, Policy())

    def look_up(number):
        origin = f"http://site{number}.example"
        return asyncio.ensure_future(link.look_up(origin, get, Lease(origin, "us", 10)))

    async def ask_while_looking_up():
        look_ups = [look_up(number) for number in range(300)]
        await asyncio.sleep(0)
        assert await link.ask(lambda store: store.site_orders(0), None) == []
        assert await link.claim_turn("http://paced.example", 1.0) == (True, 0.0, None)
        assert sum(one.done() for one in look_ups) < 150
        assert all(found.is_leased for found in await asyncio.gather(*look_ups))
        await link.close()

    await deferred_from_coro(ask_while_looking_up())


@ensureDeferred
async def test_only_jobs_on_the_same_lease_wait_for_each_other():
    threads, may_end, ended = StoreThreads(is_remote=True), threading.Event(), []

    def slow_release():
        may_end.wait(60)
        ended.append("release")

    async def release_and_claim():
        release = asyncio.ensure_future(threads.run("write", slow_release, ["a"]))
        claim = asyncio.ensure_future(threads.run("turn", lambda: ended.append("claim"), ["a"]))
        await asyncio.sleep(0.05)
        await threads.run("turn", lambda: ended.append("other"), ["b"])
        may_end.set()
        await threads.close(lambda: ended.append("close"))
        await asyncio.gather(release, claim)

    await deferred_from_coro(release_and_claim())
    assert ended == ["other", "release", "claim", "close"]


def test_a_watched_write_to_a_paused_redis_times_out(redis_server):
    store = open_store(f"{redis_server.url}?socket_timeout=0.2")
    redis_server.client.client_pause(40_000, all=False)
    fetch = NewFetch("http://a.example", Fetch("missing", time.time(), status=404), b"")
    with pytest.raises(StoreError, match="Timeout"):
        store.write(Batch([fetch]), time.time())


@ensureDeferred
async def test_the_crawl_warns_and_goes_on_while_redis_takes_no_writes(site, redis_server, caplog):
    before, during = site(RULES), site(RULES + "Crawl-delay: 0.05")

    async def plan():
        yield before.url()
        await until(lambda: before.fetches)
        redis_server.client.client_pause(40_000, all=False)
        for url in [*during.urls(3), during.url("/private")]:
            yield url
        await until(lambda: len(during.pages) == 3, 20)
        redis_server.client.client_unpause()
        await until(lambda: "store works again" in caplog.text)

    await short_crawl(plan, RFC9309_STORE=f"{redis_server.url}?socket_timeout=0.5")
    assert sum("store failed" in text for text in messages(caplog, "WARNING")) == 1
    with closing(open_store(redis_server.url)) as store:
        assert [skip.decision.url for skip in store.skips()] == [during.url("/private")]
        assert all(store.record(web.origin, "quillbot") for web in (before, during))


@ensureDeferred
async def test_after_a_failover_workers_follow_the_address_and_lose_nothing(
    site, redis_server, replica, proxy
):
    web = site(RULES + "Crawl-delay: 0.3")

    def worker(name):
        async def plan():
            for url in [*web.urls(5, f"/{name}"), web.url(f"/private/{name}-before")]:
                yield url
            await until(lambda: replica.client.role()[0] == b"master")
            yield web.url(f"/private/{name}-after")

        return short_crawl(plan, RFC9309_STORE=proxy.url)

    async def fail_over():
        await until(lambda: len(web.pages) >= 2)
        # The old primary holds back writes until the replica has them all, and then refuses them.
        redis_server.client.execute_command("FAILOVER")
        proxy.target = replica.port
        wait_until(lambda: replica.client.role()[0] == b"master")

    others = [Deferred.fromCoroutine(worker("a")), deferred_from_coro(fail_over())]
    await worker("b")
    await gatherResults(others)
    assert redis_server.client.role()[0] == b"slave"
    assert len(web.pages) == 10
    assert min(web.gaps) > 0.25
    with closing(open_store(replica.url)) as store:
        assert len(list(store.skips())) == 4
        assert [run.close_reason for run in store.runs()] == ["finished"] * 2


@ensureDeferred
async def test_a_restart_from_an_older_snapshot_undoes_no_site_command(site, redis_server, caplog):
    held, blocked, url = site(RULES), site(RULES), redis_server.url
    hold = SiteOrder(held.origin, "hold", time.time(), "ann", 3600)
    block = SiteOrder(blocked.origin, "block", time.time(), "ann")
    order(url, hold)
    redis_server.client.save()

    async def plan():
        yield held.url("/first")
        order(url, replace(hold, cleared=time.time()))
        order(url, block)
        await until(lambda: held.pages and "is now in force" in caplog.text)
        redis_server.stop()
        redis_server.start()
        assert standing(url) == [hold]
        await until(lambda: standing(url) == [block], 20)
        yield held.url("/second")
        yield blocked.url()

    await short_crawl(plan, RFC9309_STORE=url)
    assert (held.pages, blocked.hits) == (["/first", "/second"], [])
    assert caplog.text.count("is now in force") == 1
