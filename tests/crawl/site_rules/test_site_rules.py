import json
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable, SiteBlocked, decision_of
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, crawl, messages, until
from tests.support.web import hang, redirect, wait_until

SLOW = "User-agent: *\nCrawl-delay: 60"
BLOCK = {"block": True, "note": "takedown"}


@ensureDeferred
async def test_an_exemption_ends_at_a_redirect_to_another_site(site, caplog):
    other = site(RULES)
    partner = site(503, {"/away": redirect(other.url("/private"))})
    sites = {partner.origin: {"obey": False, "note": "contract 12"}}
    spider = await crawl([partner.url("/private"), partner.url("/away")], RFC9309_SITES=sites)
    assert (partner.fetches, len(partner.pages), other.pages) == ([], 2, [])
    assert spider.errors == [RobotsDisallowed]
    decision = decision_of(spider.responses[0])
    assert (decision.allowed, decision.basis, decision.site.note) == (
        True,
        "site_rule",
        "contract 12",
    )
    assert sum('(note: "contract 12")' in text for text in messages(caplog, "INFO")) == 1


@ensureDeferred
async def test_a_blocked_site_is_sent_nothing(site, store_url, caplog):
    blocked = site(RULES)
    linking = site(RULES, {"/page": redirect(blocked.url("/moved"))})
    delegating = site(redirect(blocked.url("/robots.txt")))
    exempt = Request(blocked.url("/exempt"), meta={"dont_obey_robotstxt": True})
    spider = await crawl(
        [blocked.url(), exempt, linking.url(), delegating.url()],
        RFC9309_SITES={blocked.origin: BLOCK},
        RFC9309_STORE=store_url,
        RFC9309_HOLD_TIMEOUT=0,
    )
    assert blocked.hits == []
    assert (spider.errors.count(SiteBlocked), spider.errors.count(RobotsUnreachable)) == (3, 1)
    assert spider.stats["robotstxt/blocked"] == 3
    skips = list(open_store(store_url).skips(blocked.origin))
    assert [(skip.cause, skip.decision.site.note) for skip in skips] == [
        ("blocked", "takedown")
    ] * 3
    assert any('blocks the site (note: "takedown")' in text for text in messages(caplog, "INFO"))


@pytest.mark.parametrize(
    ("robots", "settings"),
    [(SLOW, {}), (503, {}), (hang, {}), (RULES, {"DOWNLOAD_DELAY": 4, "CONCURRENT_REQUESTS": 2})],
    ids=["paced", "held", "loading", "in the downloader"],
)
@ensureDeferred
async def test_a_new_block_reaches_requests_that_already_wait(site, sqlite_url, robots, settings):
    web, file = site(robots), Path("sites.json")
    file.write_text("{}")

    async def plan():
        for url in web.urls(30):
            yield url
        await until(lambda: web.fetches and (web.pages or robots != SLOW))
        file.write_text(json.dumps({"127.0.0.1": BLOCK}))

    settings = {"RFC9309_FETCH_TIMEOUT": 900, "RFC9309_STORE": sqlite_url, **settings}
    spider = await crawl(plan, RFC9309_SITES="sites.json", **settings)
    assert len(web.pages) == (robots == SLOW)
    assert spider.errors == [SiteBlocked] * (30 - len(web.pages))
    assert spider.stats["finish_reason"] == "finished"


@pytest.mark.parametrize("rule", [{"delay": 0.2}, {"delay": 0.2, "obey": False}])
@ensureDeferred
async def test_a_delay_takes_the_place_of_the_sites_own(site, rule):
    web = site(SLOW)
    await crawl(web.urls(4), RFC9309_SITES={"127.0.0.1": rule}, RFC9309_OBEY_CRAWL_DELAY=False)
    assert len(web.pages) == 4
    assert min(web.gaps) >= 0.2


@ensureDeferred
async def test_a_broken_file_leaves_the_last_good_one_in_force(site, caplog):
    web, file = site(RULES), Path("sites.json")
    file.write_text(json.dumps({web.origin: BLOCK}))

    async def plan():
        file.write_text('{"half')
        await until(lambda: messages(caplog, "WARNING"))
        yield web.url("/blocked")
        await until(lambda: "Blocked by" in caplog.text)
        file.write_text("{}")
        await until(lambda: "has been read again" in caplog.text)
        yield web.url("/open")

    spider = await crawl(plan, RFC9309_SITES="sites.json")
    assert (web.pages, spider.errors) == (["/open"], [SiteBlocked])


@pytest.mark.parametrize(
    "sites",
    [{"shop.example": {"blok": True}}, '{"shop.example": {"block": true}, "shop.example": {}}'],
)
@ensureDeferred
async def test_a_mistake_stops_the_start_and_names_the_entry(sites):
    with pytest.raises(ValueError, match=r"RFC9309_SITES.*shop\.example"):
        await crawl([], RFC9309_SITES=sites)


@pytest.mark.slow
def test_a_new_block_empties_a_fleets_waiting_queue(site, worker, fleet, redis_server):
    web, file = site(SLOW), Path("sites.json")
    file.write_text("{}")
    workers = [worker(web.urls(20, f"/{n}-"), RFC9309_SITES="sites.json", **fleet) for n in "ab"]
    waiting = f"worker:requests:rfc9309:{web.origin} quillbot"
    wait_until(lambda: redis_server.client.zcard(waiting) + len(web.pages) == 40)
    file.write_text(json.dumps({web.origin: BLOCK}))
    failures = [event["error"] for run in workers for event in run.finish().events("failure")]
    assert failures == ["SiteBlocked"] * (40 - len(web.pages))
    assert len(web.pages) <= 2
