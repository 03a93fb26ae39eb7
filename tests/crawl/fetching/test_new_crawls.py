"""A new crawl does not trust an old answer."""

import time

import pytest
from pytest_twisted import ensureDeferred

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable
from scrapy_rfc9309.origins.record import HOUR, MINUTE
from tests.support.crawls import RULES, seed, short_crawl, until


@pytest.mark.parametrize(("age", "pages"), [(9 * MINUTE, ["/offers"]), (11 * MINUTE, [])])
@ensureDeferred
async def test_a_rule_that_came_between_two_runs_is_obeyed(site, store_url, age, pages):
    web = site("User-agent: *\nDisallow: /offers")
    seed(store_url, web.origin, (age, RULES))
    await short_crawl([web.url("/offers")], RFC9309_STORE=store_url)
    assert (web.pages, len(web.fetches)) == (pages, 1 - len(pages))


@pytest.mark.parametrize("answer", [RULES, 503])
@ensureDeferred
async def test_a_long_crawl_asks_once_even_if_it_forgets_the_origin(
    site, sqlite_url, monkeypatch, answer
):
    web, other, clock = site(answer), site(), time.time
    seed(sqlite_url, web.origin, (HOUR, RULES))

    async def plan():
        yield web.url("/first")
        await until(lambda: web.pages)
        yield other.url()
        await until(lambda: other.pages)
        monkeypatch.setattr(time, "time", lambda: clock() + HOUR)
        yield web.url("/later")
        yield web.url("/private")

    await short_crawl(plan, RFC9309_STORE=sqlite_url, RFC9309_CACHE_SIZE=1)
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/first", "/later"]


@pytest.mark.parametrize(("then", "error"), [(RULES, RobotsDisallowed), (503, RobotsUnreachable)])
@pytest.mark.parametrize("ban", [401, 403])
@ensureDeferred
async def test_a_ban_counts_only_for_the_crawl_that_got_it(site, ban, then, error):
    web = site(ban)
    await short_crawl([web.url("/open")])
    web.robots = then
    spider = await short_crawl([web.url("/private")], RFC9309_HOLD_TIMEOUT=0)
    assert (web.pages, spider.errors) == (["/open"], [error])


@ensureDeferred
async def test_a_ban_on_another_crawl_takes_no_rules_from_this_one(site, sqlite_url, monkeypatch):
    web, clock = site(RULES), time.time

    async def plan():
        yield web.url("/open")
        await until(lambda: web.pages)
        monkeypatch.setattr(time, "time", lambda: clock() + MINUTE)
        seed(sqlite_url, web.origin, (0, 403))
        yield web.url("/private")

    await short_crawl(plan, RFC9309_STORE=sqlite_url)
    assert [hit.path for hit in web.hits] == ["/robots.txt", "/open"]
