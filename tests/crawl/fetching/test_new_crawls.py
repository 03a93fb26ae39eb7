"""A new crawl does not trust an old answer."""

import time

import pytest
from pytest_twisted import ensureDeferred

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable
from scrapy_rfc9309.crawl.signals import robots_changed
from scrapy_rfc9309.origins.record import DAY, HOUR, MINUTE
from tests.support.crawls import RULES, messages, output_of, seed, short_crawl, until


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


@pytest.mark.parametrize(("status", "pages"), [(401, []), (403, []), (404, ["/private"] * 2)])
@ensureDeferred
async def test_an_unexpired_copy_stays_in_force_against_a_ban(site, store_url, status, pages):
    web = site(status)
    seed(store_url, web.origin, (4 * HOUR, RULES))
    for _ in range(2):
        await short_crawl([web.url("/private")], RFC9309_STORE=store_url)
    assert web.pages == pages


@ensureDeferred
async def test_a_ban_is_no_outage_when_the_copy_expires(site, sqlite_url, monkeypatch):
    web, clock = site(403), time.time
    seed(sqlite_url, web.origin, (DAY - MINUTE, RULES))

    async def plan():
        yield web.url("/open")
        await until(lambda: web.pages)
        monkeypatch.setattr(time, "time", lambda: clock() + 2 * MINUTE)
        yield web.url("/later")

    spider = await short_crawl(plan, RFC9309_STORE=sqlite_url, RFC9309_RETRY_DELAY=600)
    assert (web.pages, len(web.fetches), spider.stops) == (["/open", "/later"], 2, [])


@pytest.mark.parametrize(("last", "is_changed"), [(RULES, False), (404, True)])
@ensureDeferred
async def test_a_night_under_a_ban_is_no_change_of_the_file(
    site, sqlite_url, monkeypatch, caplog, last, is_changed
):
    web, clock = site(), time.time
    for night, answer in enumerate((RULES, 403, last)):
        monkeypatch.setattr(time, "time", lambda ago=(2 - night) * 2 * DAY: clock() - ago)
        web.robots = answer
        plan = [web.url("/open"), web.url("/private")]
        await short_crawl(plan, RFC9309_STORE=sqlite_url)
    assert not any("has changed" in text for text in messages(caplog, "WARNING"))
    runs = output_of("runs", "--store", sqlite_url)
    assert (runs.count("robots.txt changed"), "incomplete" in runs) == (is_changed, False)


@ensureDeferred
async def test_a_ban_that_comes_and_goes_sends_no_robots_changed(site, monkeypatch):
    web, clock, changes = site(), time.time, []

    def connect(spider):
        spider.crawler.signals.connect(note_change, robots_changed)

    def note_change(new_version):
        changes.append(new_version)

    async def plan():
        for step, answer in enumerate((RULES, 403, RULES, 404)):
            monkeypatch.setattr(time, "time", lambda ahead=step * 2 * DAY: clock() + ahead)
            web.robots = answer
            yield web.url(f"/page{step}")
            await until(lambda step=step: len(web.pages) > step)

    await short_crawl(plan, on={"engine_started": lambda sender: connect(sender.spider)})
    assert (len(web.fetches), changes) == (4, [None])
