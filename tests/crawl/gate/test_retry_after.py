"""How long a `Retry-After` pauses a site."""

import time
from email.utils import formatdate

import pytest
from pytest_twisted import ensureDeferred

from tests.support.answers import too_many
from tests.support.crawls import RULES, short_crawl
from tests.support.web import in_turn, reply


async def pause_after(site, answer, default):
    web = site(RULES, page=in_turn(answer, "page"))
    spider = await short_crawl([web.url()], RFC9309_RETRY_DELAY=default)
    assert len(spider.responses) == 1
    return web.gaps[0]


@pytest.mark.parametrize("error", [-3600, 3600], ids=["slow clock", "fast clock"])
@ensureDeferred
async def test_a_date_counts_from_the_responses_date(site, error):
    def answer(handler):
        now, later = (formatdate(int(started) + error + n, usegmt=True) for n in (0, 1))
        reply(429, headers={"Date": now, "Retry-After": later})(handler)

    started = time.time()
    assert await pause_after(site, answer, default=0.01) >= 1


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("value", [0, "Thu, 01 Jan 2015 00:00:00 GMT"])
@ensureDeferred
async def test_zero_or_a_past_date_gives_the_default_pause(site, status, value):
    assert await pause_after(site, too_many(value, status), default=0.4) >= 0.4


@pytest.mark.parametrize("status", [429, 503])
@ensureDeferred
async def test_a_repeated_header_counts(site, status):
    assert await pause_after(site, too_many([1, 1], status), default=0.01) >= 1


@ensureDeferred
async def test_a_unix_time_counts_until_that_time(site):
    def answer(handler):
        too_many(int(time.time()) + 2)(handler)

    assert 1 <= await pause_after(site, answer, default=0.01) < 30
