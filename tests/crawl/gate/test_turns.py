"""A paced site's turns, when its delay changes and when several crawls want them."""

import json
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest_twisted import ensureDeferred
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred, gatherResults

from scrapy_rfc9309.crawl.store.link import StoreLink
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, Recorder, short_crawl, until


def set_delay(web, seconds):
    Path("sites.json").write_text(json.dumps({web.origin: {"delay": seconds}}))


@ensureDeferred
async def test_a_lowered_delay_ends_the_running_gap(site, store_url):
    web = site(RULES)
    set_delay(web, 500)

    class Lowering(Recorder):
        async def start(self):
            async for request in super().start():
                yield request
            await until(lambda: self.responses and self.stats.get("robotstxt/waiting") == 2)
            set_delay(web, 0.5)

    await short_crawl(web.urls(3), Lowering, RFC9309_SITES="sites.json", RFC9309_STORE=store_url)
    assert len(web.pages) == 3
    assert min(web.gaps) >= 0.5


@pytest.mark.parametrize("delay", [0.5, 0])
@ensureDeferred
async def test_the_next_crawl_keeps_its_own_delay_and_not_the_old_one(site, store_url, delay):
    web = site(RULES)
    for path, seconds in [("/first", 500), ("/second", delay)]:
        set_delay(web, seconds)
        await short_crawl([web.url(path)], RFC9309_SITES="sites.json", RFC9309_STORE=store_url)
    assert web.pages == ["/first", "/second"]
    assert web.gaps[0] >= delay


@ensureDeferred
async def test_two_crawlers_in_one_process_share_the_turns(site, store_url):
    web = site(RULES + "Crawl-delay: 0.15")
    crawls = [short_crawl(web.urls(10, f"/{name}"), RFC9309_STORE=store_url) for name in "ab"]
    await gatherResults(map(Deferred.fromCoroutine, crawls), consumeErrors=True)
    assert len(web.pages) == len(set(web.pages)) == 20
    assert min(web.gaps) >= 0.15
    first_half = [path[1] for path in web.pages[:10]]
    assert min(map(first_half.count, "ab")) >= 2, web.pages


@ensureDeferred
async def test_a_gap_that_ends_while_a_request_asks_leaves_it_no_long_wait(site, monkeypatch):
    looks = count()
    slow_clock = SimpleNamespace(time=lambda: time.time() + next(looks) * 0.004)
    monkeypatch.setattr("scrapy_rfc9309.crawl.gate.driver.time", slow_clock)
    monkeypatch.setattr("scrapy_rfc9309.origins.machine.RECHECK", 3600)
    for gap in (0.02, 0.024, 0.028, 0.032):
        web = site(f"{RULES}Crawl-delay: {gap}")
        assert len((await short_crawl(web.urls(10))).responses) == 10


@ensureDeferred
async def test_a_turn_that_is_given_back_at_the_close_does_not_keep_the_next_crawl_waiting(
    store_url,
):
    origin = "http://a.example"
    link = StoreLink(open_store(store_url), None, 30, is_closing=lambda: True)

    async def claim_and_close():
        assert (await link.claim_turn(origin, 0.0))[0]
        link.release_turn(origin, 0.0, after=0.0)
        await link.close()

    await deferred_from_coro(claim_and_close())
    with closing(open_store(store_url)) as store:
        assert store.lease_holder(f"turn:{origin}") is None
