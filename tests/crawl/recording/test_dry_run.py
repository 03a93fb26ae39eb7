import pytest
from pytest_twisted import ensureDeferred

from scrapy_rfc9309 import SiteBlocked, decision_of
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, crawl, messages
from tests.support.web import in_turn, reply

DRY = {"RFC9309_DRY_RUN": True, "CONCURRENT_REQUESTS": 1}


def summary(caplog):
    return next(text for text in messages(caplog, "INFO") if text.startswith("Dry run"))


@ensureDeferred
async def test_without_robotstxt_obey_all_goes_out_and_is_recorded(site, store_url, caplog):
    ruled, down, slow = site(RULES), site(503), site("User-agent: *\nCrawl-delay: 60")
    busy = site(RULES, page=in_turn(reply(429, headers={"Retry-After": 600}), "page"))
    urls = [*ruled.urls(3, "/private"), ruled.url(), *down.urls(2), *slow.urls(4), busy.url()]
    spider = await crawl(urls, ROBOTSTXT_OBEY=False, RFC9309_STORE=store_url, **DRY)

    assert sorted(response.url for response in spider.responses) == sorted(urls)
    assert (spider.skips, spider.stats["finish_reason"]) == ([], "finished")
    assert spider.stats["robotstxt/dry_run/forbidden"] == 3
    assert spider.stats["robotstxt/dry_run/unreachable"] == 2
    assert sum(not decision_of(response) for response in spider.responses) == 5
    store = open_store(store_url)
    assert [record.cause for record in store.skips()] == ["dry_run"] * 5
    assert sum(usage.skips for usage in store.usage()) == 0
    visits = {visit.origin: (visit.pages, visit.gap) for visit in store.dry_run_paces()}
    assert visits == {slow.origin: (4, 60)} | {web.origin: (0, 0) for web in (ruled, down, busy)}
    assert f'3  {ruled.origin}/robots.txt line 2 "Disallow: /private"' in summary(caplog)
    assert f"2  {down.origin}/robots.txt (HTTP 503)" in summary(caplog)
    assert f"4  {slow.origin}, 60 s apart: at least 3 min" in summary(caplog)
    assert messages(caplog, "ERROR") == []


@ensureDeferred
async def test_with_robotstxt_obey_scrapys_middleware_stays_in_charge(site, store_url, caplog):
    both, only_ours = site(RULES), site("User-agent: *\nDisallaw: /private")
    only_scrapys = site(reply(404, RULES))  # it reads rules in the body of a 404
    urls = [web.url("/private") for web in (both, only_ours, only_scrapys)]
    before = await crawl(urls, ADDONS={}, CONCURRENT_REQUESTS=1)
    pages = [list(web.pages) for web in (both, only_ours, only_scrapys)]
    spider = await crawl(urls, RFC9309_STORE=store_url, **DRY)

    assert [r.url for r in spider.responses] == [r.url for r in before.responses]
    assert [web.pages for web in (both, only_ours, only_scrapys)] == [p * 2 for p in pages]
    records = {r.origin: r for r in open_store(store_url).skips()}
    assert records[both.origin].dropped_anyway
    assert records[only_ours.origin].dropped_anyway == (not only_ours.pages)
    assert records[only_scrapys.origin].decision.allowed
    assert spider.stats["robotstxt/dry_run/would_allow"] == 1
    assert "1 page(s) that Scrapy's middleware dropped would be fetched" in summary(caplog)


@ensureDeferred
async def test_our_fetches_do_not_bring_the_close_forward(site):
    plan = [site(RULES).url() for _ in range(3)]
    spider = await crawl(plan, ROBOTSTXT_OBEY=False, CLOSESPIDER_PAGECOUNT=4, **DRY)
    assert (len(spider.responses), spider.stats["finish_reason"]) == (3, "finished")


@pytest.mark.parametrize("obey", [True, False])
@ensureDeferred
async def test_a_block_holds_in_a_dry_run(site, obey):
    web = site(RULES)
    sites = {web.origin: {"block": True}}
    spider = await crawl([web.url()], ROBOTSTXT_OBEY=obey, RFC9309_SITES=sites, **DRY)
    assert (web.hits, spider.errors) == ([], [SiteBlocked])


@pytest.mark.slow
def test_a_fleets_dry_run_takes_what_a_real_run_left_waiting(site, worker, fleet, redis_server):
    web = site(503)
    worker(web.urls(5), RFC9309_HOLD_TIMEOUT=0.1, **fleet).finish()
    run = worker(RFC9309_DRY_RUN=True, ROBOTSTXT_OBEY=False, **fleet).finish()
    assert (len(web.pages), run.stats["robotstxt/dry_run/unreachable"]) == (5, 5)
    assert redis_server.client.keys("worker:requests*") == []
