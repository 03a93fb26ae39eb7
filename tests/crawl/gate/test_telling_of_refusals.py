"""What the log, the stats, the signals and the commands say of a site that refuses."""

import pytest
from pytest_twisted import ensureDeferred

from tests.support.answers import challenge
from tests.support.crawls import RULES, messages, output_of, short_crawl
from tests.support.web import at_first, reply

IMPATIENT = {"RFC9309_RETRY_DELAY": 0.02, "RFC9309_HOLD_TIMEOUT": 0.3}
PRICED = reply(402, headers={"crawler-price": "USD 0.01"})


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (429, "HTTP 429"),
        (503, "HTTP 503"),
        (challenge(), "challenge"),
        (401, "HTTP 401"),
        (403, "HTTP 403"),
        (PRICED, "USD 0.01"),
    ],
    ids=["429", "503", "challenge", "401", "403", "402"],
)
@ensureDeferred
async def test_each_refusing_origin_is_told_of_once_and_everywhere(site, caplog, answer, words):
    web, healthy = site(RULES, page=answer), site(RULES)
    spider = await short_crawl(web.urls(40) + healthy.urls(3), **IMPATIENT)
    [warning] = messages(caplog, "WARNING")
    assert web.origin in warning
    assert words in warning
    assert spider.stats["robotstxt/origins_refusing"] == 1
    [(origin, _, message)] = spider.stops
    assert (origin, words in message) == (web.origin, True)
    assert words in output_of("report")
    assert words in output_of("why", web.url("/page39"))


@ensureDeferred
async def test_giving_up_logs_one_error(site, caplog):
    web = site(RULES, page=429)
    await short_crawl(web.urls(20), **IMPATIENT)
    [error] = messages(caplog, "ERROR")
    assert web.origin in error


@ensureDeferred
async def test_a_site_that_serves_again_resumes_and_leaves_the_report_clean(site, store_url):
    web = site(RULES, page=at_first(0.5, 502))
    spider = await short_crawl(web.urls(30), RFC9309_STORE=store_url, RFC9309_RETRY_DELAY=0.1)
    assert [(origin, status) for origin, status, _ in spider.stops] == [(web.origin, 502)]
    assert spider.resumes == [web.origin]
    assert "HTTP 502" not in output_of("report", "--store", store_url)


@pytest.mark.parametrize("status", [401, 403, 404])
@ensureDeferred
async def test_a_site_with_some_closed_pages_does_not_refuse(site, caplog, status):
    web = site(RULES, {f"/page{number}": status for number in range(0, 40, 2)})
    spider = await short_crawl(web.urls(40), CONCURRENT_REQUESTS=1)
    assert (messages(caplog, "WARNING"), spider.stops) == ([], [])
    assert "robotstxt/origins_refusing" not in spider.stats


@ensureDeferred
async def test_a_price_is_never_paid_and_stays_text(site, caplog):
    web = site(RULES, page=reply(402, headers={"crawler-price": "USD 1\x1b[2J" + "0" * 5000}))
    await short_crawl(web.urls(30))
    assert len(web.pages) == 30
    assert not [name for hit in web.hits for name in hit.headers if "price" in name.lower()]
    [warning] = messages(caplog, "WARNING")
    assert "\x1b" not in warning + output_of("report")
    assert len(warning) < 1500
