"""The crawl finds the rate that a site accepts. The limiters are fast, so that the tests are."""

import json
import time
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred

from tests.support.answers import limiter, too_many
from tests.support.crawls import FILES, RULES, Recorder, messages, output_of, short_crawl
from tests.support.web import respond


def served(spider):
    return sorted(response.url for response in spider.responses)


@pytest.mark.parametrize("refusal", [429, 430, 503])
@pytest.mark.parametrize("burst", [1, 5])
@ensureDeferred
async def test_a_limiter_costs_no_page_and_few_refusals(site, refusal, burst):
    web = site(RULES, page=limiter(40, burst, refusal))
    spider = await short_crawl(web.urls(120))
    assert (served(spider), spider.failures) == (sorted(web.urls(120)), [])
    assert len(web.pages) <= 120 + 45  # Scrapy alone sends about 300, and gets a quarter
    assert (spider.stats["finish_reason"], spider.stops) == ("finished", [])


@pytest.mark.parametrize(
    ("robots", "settings"),
    [
        (RULES + "Crawl-delay: 0.01", {}),
        (RULES, {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0.01}),
        (RULES, {"DOWNLOAD_DELAY": 0.02, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}),
        (RULES, {"JOBDIR": "job"}),
        (RULES, {"HTTPCACHE_ENABLED": True}),
    ],
    ids=["Crawl-delay", "AutoThrottle", "DOWNLOAD_DELAY", "JOBDIR", "HTTP cache"],
)
@ensureDeferred
async def test_it_does_so_beside_a_delay_that_is_too_short(site, robots, settings):
    web = site(robots, page=limiter(20, 1))
    spider = await short_crawl(web.urls(40), **settings)
    assert served(spider) == sorted(web.urls(40))
    assert len(web.pages) <= 40 + 30


@ensureDeferred
async def test_a_chain_of_links_outlasts_a_limit_for_each_window_of_time(site):
    windows = []

    def five_a_second(handler):
        windows.append(int(time.time()))
        respond(handler, "page" if windows.count(windows[-1]) <= 5 else 429)

    web = site(RULES, page=five_a_second)
    links = iter(web.urls(14))

    class Chain(Recorder):
        def parse(self, response):
            super().parse(response)
            if url := next(links, None):
                yield self.prepared(url)

    spider = await short_crawl([web.url("/first")], Chain)
    assert (len(spider.responses), spider.failures) == (15, [])


@ensureDeferred
async def test_a_limiter_costs_no_media_file(site):
    web = site(RULES, page=limiter(30, 2))
    await short_crawl([{"file_urls": web.urls(40)}], **FILES)
    assert len(list(Path("files/full").iterdir())) == 40


@pytest.mark.slow
@ensureDeferred
async def test_the_rate_is_told_with_the_ways_to_change_it(site, caplog):
    web = site(RULES, page=limiter(30, 3))
    spider = await short_crawl(web.urls(150))
    [warning] = messages(caplog, "WARNING")
    assert f"{web.origin} answers HTTP 429 when it is asked too fast" in warning
    assert f"scrapy-rfc9309 site delay {web.origin}" in warning
    assert "RFC9309_MAX_BACKOFF = 0" in warning
    assert spider.stats["robotstxt/origins_refusing"] == 1
    assert spider.stats["robotstxt/pause_count"] >= 3
    assert "pages a second" in output_of("status")
    [run] = json.loads(output_of("runs", "--json"))
    assert run["pages"] == 150


@ensureDeferred
async def test_only_a_retry_after_binds_the_next_run_and_site_clear_lifts_it(site):
    silent, asking = site(RULES, page=429), site(RULES, page=too_many(300))
    patient = {"RFC9309_RETRY_DELAY": 0.5}
    await short_crawl([silent.url(), asking.url()], CLOSESPIDER_TIMEOUT=1, **patient)
    assert len(silent.pages) == 2  # so its pause is a long one, and is in the store
    silent.page = asking.page = "page"

    second = await short_crawl([silent.url(), asking.url()], CLOSESPIDER_TIMEOUT=1, **patient)
    assert served(second) == [silent.url()]
    output_of("site", "clear", asking.origin)
    assert served(await short_crawl([asking.url()])) == [asking.url()]


@pytest.mark.slow
def test_three_workers_each_find_their_share(site, worker, store_url):
    web = site(RULES, page=limiter(30, 5))
    runs = [worker(web.urls(80, f"/{name}"), RFC9309_STORE=store_url) for name in "abc"]
    assert sum(len(run.finish().events("page")) for run in runs) == 240
    assert len(web.pages) <= 240 + 120
