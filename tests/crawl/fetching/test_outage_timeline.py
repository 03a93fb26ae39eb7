"""Each row of the policy table, in a crawl that finds an earlier one's results in the store."""

import time

import pytest
from pytest_twisted import ensureDeferred
from scrapy.utils.defer import deferred_from_coro

from scrapy_rfc9309.crawl.concurrency import sleep
from scrapy_rfc9309.origins.record import DAY, HOUR
from tests.support.crawls import RULES, crawl, messages, seed
from tests.support.web import redirect

MONTH_OF_FAILURES = [(days * DAY, 503) for days in (31, 24, 17, 10, 3)]
STOPPED, BY_COPY, NO_RULES = [], ["/open"], ["/open", "/private"]
WITHOUT_COPY = {"RFC9309_ALLOW_WITHOUT_COPY": True}


def visit(web, store, **settings):
    plan = [web.url("/open"), web.url("/private")]
    return crawl(plan, RFC9309_STORE=store, RFC9309_HOLD_TIMEOUT=0, **settings)


@pytest.mark.parametrize(
    ("past", "settings", "pages", "fetches"),
    [
        pytest.param([(9 * 60, RULES)], {}, BY_COPY, 0, id="recent"),
        pytest.param([(23 * HOUR, RULES)], {}, BY_COPY, 1, id="unexpired"),
        pytest.param([(HOUR, RULES), (60, 503)], {}, BY_COPY, 1, id="unexpired, failed"),
        pytest.param([(25 * HOUR, RULES)], {}, STOPPED, 1, id="first failure"),
        pytest.param([(2 * DAY, RULES), (11 * HOUR, 503)], {}, STOPPED, 1, id="11 hours"),
        pytest.param([(2 * DAY, RULES), (13 * HOUR, 503)], {}, BY_COPY, 1, id="13 hours"),
        pytest.param([(2 * DAY, 404), (13 * HOUR, 503)], {}, NO_RULES, 1, id="last good is a 404"),
        pytest.param([(13 * HOUR, 503)], {}, STOPPED, 1, id="no copy"),
        pytest.param([(13 * HOUR, 503)], WITHOUT_COPY, NO_RULES, 1, id="no copy, allowed"),
        pytest.param([(11 * HOUR, 503)], WITHOUT_COPY, STOPPED, 1, id="allowed, but too early"),
        pytest.param([(32 * DAY, RULES), (DAY, 503)], {}, STOPPED, 1, id="copy too old"),
        pytest.param([(10 * DAY, RULES), (9 * DAY, 503)], {}, STOPPED, 1, id="outage starts anew"),
        pytest.param([(1, 503)], {}, STOPPED, 1, id="the first request ignores the back-off"),
        pytest.param([(-DAY, "")], {}, STOPPED, 1, id="the clock was set back"),
    ],
)
@ensureDeferred
async def test_what_goes_out_while_robots_txt_answers_503(
    site, sqlite_url, past, settings, pages, fetches
):
    web = site(503)
    seed(sqlite_url, web.origin, *past)
    await visit(web, sqlite_url, **settings)
    assert sorted(web.pages) == pages
    assert len(web.fetches) == fetches


@pytest.mark.parametrize("copy", [[], [(32 * DAY, RULES)]])
@pytest.mark.parametrize(
    ("home", "pages"), [(200, NO_RULES), (redirect("/en"), NO_RULES), (404, []), (503, [])]
)
@ensureDeferred
async def test_after_30_days_the_home_page_decides(site, sqlite_url, copy, home, pages):
    web = site(503, {"/": home})
    seed(sqlite_url, web.origin, *copy, *MONTH_OF_FAILURES)
    await visit(web, sqlite_url)
    assert sorted(web.pages) == ["/", *pages]


@ensureDeferred
async def test_an_outage_from_start_to_end_over_separate_crawls(site, store_url, caplog):
    web = site(RULES)
    timeline = {"RFC9309_TTL": 0.01, "RFC9309_OUTAGE_STOP": 1, "RFC9309_RETRY_DELAY": 0.01}

    async def next_crawl(after):
        await deferred_from_coro(sleep(after))
        web.hits.clear()
        spider = await visit(web, store_url, **timeline)
        return sorted(web.pages), {decision.basis for decision in spider.decisions}

    assert await next_crawl(0) == (BY_COPY, {"fresh"})
    web.robots = 503
    assert await next_crawl(0.02) == (STOPPED, {"stopped"})
    assert await next_crawl(1) == (BY_COPY, {"last_good"})
    assert "requests follow the last good result" in messages(caplog, "WARNING")[-1]
    assert "last good copy, fetched" in messages(caplog, "INFO")[-2]
    web.robots = "User-agent: *\nDisallow: /open"
    assert await next_crawl(0.1) == (["/private"], {"fresh"})
    web.robots = 503
    assert await next_crawl(0.02) == (STOPPED, {"stopped"})


@ensureDeferred
async def test_held_requests_go_out_when_the_stop_ends(site, sqlite_url):
    web = site(503)
    seed(sqlite_url, web.origin, (2 * DAY, RULES), (12 * HOUR - 1.5, 503))
    stop_ends = time.time() + 1.4
    await crawl([web.url("/open"), web.url("/private")], RFC9309_STORE=sqlite_url)
    assert web.pages == BY_COPY
    assert web.page_hits[0].at > stop_ends - 0.5
