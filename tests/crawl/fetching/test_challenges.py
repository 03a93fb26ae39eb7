"""A CDN's challenge in place of robots.txt says nothing about the rules."""

import time

import pytest
from pytest_twisted import ensureDeferred

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable, UsageRefused
from tests.support.answers import challenge, waf_challenge
from tests.support.crawls import RULES, messages, output_of, short_crawl, until
from tests.support.web import reply

MINUTE, DAY = 60, 86400
CHALLENGES = {
    "403": challenge(),
    "503": challenge(503),
    "429": challenge(429),
    "200": challenge(200),
    "AWS 202": waf_challenge(),
    "AWS 405": waf_challenge(405, "captcha"),
}
HTML = reply(200, "<html><body>Welcome</body></html>", {"Content-Type": "text/html"})


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the date, for the crawls and the sites alike."""

    def skip(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return skip


@pytest.fixture
def known_site(site, skip_ahead):
    """A site whose file was fetched some days ago, and that now answers otherwise."""

    async def make(answer, robots=RULES, days=2):
        web = site(robots)
        await short_crawl([web.url()])
        skip_ahead(days * DAY)
        web.robots = answer
        web.hits.clear()
        return web

    return make


@pytest.mark.parametrize("answer", CHALLENGES.values(), ids=CHALLENGES)
@ensureDeferred
async def test_the_known_rules_delay_and_opt_outs_stay_in_force(known_site, caplog, answer):
    web = await known_site(answer, RULES + "Crawl-delay: 0.1\nContent-Usage: /art search=n")
    plan = [*web.urls(3), web.url("/private"), web.url("/art")]
    spider = await short_crawl(plan, RFC9309_PURPOSE="search")
    assert sorted(map(web.url, web.pages)) == web.urls(3)
    assert min(web.gaps) >= 0.1
    assert set(spider.errors) == {RobotsDisallowed, UsageRefused}
    assert (len(web.fetches), spider.stats["robotstxt/challenge_count"]) == (1, 1)
    assert (spider.stops, spider.stats["finish_reason"]) == ([], "finished")
    [warning] = [text for text in messages(caplog, "WARNING") if "challenge" in text]
    assert web.origin in warning


@ensureDeferred
async def test_they_stay_in_force_for_later_crawls_and_for_the_commands(known_site, store_url):
    web = await known_site(challenge(), days=0)
    settings = {"RFC9309_STORE": store_url, "RFC9309_TTL": 0.001}
    for robots in (RULES, challenge(), challenge()):
        web.robots = robots
        spider = await short_crawl([web.url(), web.url("/private")], **settings)
        assert spider.errors == [RobotsDisallowed]
    assert "Disallow: /private" in output_of("why", "--store", store_url, web.url("/private/new"))
    assert "challenge" in output_of("report", "--store", store_url).lower()


@pytest.mark.parametrize(("days", "pages"), [(29, []), (32, ["/private"])])
@ensureDeferred
async def test_the_known_file_lasts_30_days(known_site, days, pages):
    web = await known_site(challenge(), days=days)
    await short_crawl([web.url("/private")])
    assert web.pages == pages


@ensureDeferred
async def test_challenges_do_not_renew_the_30_days(known_site, skip_ahead):
    web = await known_site(challenge())
    for _ in range(7):
        await short_crawl([web.url("/private")])
        skip_ahead(6 * DAY)
    assert 1 <= len(web.pages) <= 2


@pytest.mark.parametrize(("status", "errors"), [(403, []), (503, [RobotsUnreachable])])
@ensureDeferred
async def test_without_a_known_file_the_status_decides(site, caplog, status, errors):
    web = site(challenge(status))
    spider = await short_crawl([web.url("/private")], RFC9309_HOLD_TIMEOUT=0)
    assert (spider.errors, len(web.pages)) == (errors, 1 - len(errors))
    assert spider.stats["robotstxt/challenge_count"] >= 1
    assert any("challenge" in text and web.origin in text for text in messages(caplog, "WARNING"))


@pytest.mark.parametrize(
    ("answer", "is_known", "fetches"),
    [
        (challenge(), True, [1, 2]),
        (HTML, True, [1, 2]),
        (202, True, [1, 2]),
        (404, True, [1, 1]),
        (challenge(), False, [1, 2]),
        (403, False, [1, 2]),
        (HTML, False, [1, 1]),
    ],
)
@ensureDeferred
async def test_what_lasts_only_ten_minutes(site, known_site, skip_ahead, answer, is_known, fetches):
    web, counts = await known_site(answer) if is_known else site(answer), []

    async def plan():
        for minutes in (0, 5, 6):
            skip_ahead(minutes * MINUTE)
            yield web.url(f"/after{minutes}")
            await until(lambda: len(web.pages) > len(counts))
            counts.append(len(web.fetches))

    await short_crawl(plan)
    assert counts[1:] == fetches


@ensureDeferred
async def test_a_running_crawl_takes_the_new_file_after_the_challenge(known_site, skip_ahead):
    web = await known_site(challenge())

    async def plan():
        yield web.url()
        await until(lambda: web.pages)
        web.robots = "User-agent: *\nDisallow: /new"
        skip_ahead(11 * MINUTE)
        yield web.url("/new")
        yield web.url("/private")

    await short_crawl(plan)
    assert web.pages == ["/page", "/private"]
