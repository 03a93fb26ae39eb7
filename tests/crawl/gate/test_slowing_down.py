"""A site's other ways to say "slower"."""

import time
from email.utils import formatdate

import pytest
from pytest_twisted import ensureDeferred
from scrapy.settings import default_settings

from scrapy_rfc9309.origins.pause import Pause
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.stores import open_store
from scrapy_rfc9309.stores.protocol import Batch
from tests.support.crawls import RULES, Recorder, crawl, messages, seed, until
from tests.support.web import in_turn, reply

WITHOUT_JITTER = (
    {"jitter": 0}
    if hasattr(default_settings, "DOWNLOAD_DELAY_JITTER")
    else {"randomize_delay": False}
)


def too_many(status=429, retry_after=None):
    return reply(status, headers={} if retry_after is None else {"Retry-After": retry_after})


def until_a_date(handler):
    too_many(429, formatdate(time.time() + 2, usegmt=True))(handler)


@pytest.mark.parametrize("answer", [too_many(429, 1), too_many(503, 1), until_a_date])
@ensureDeferred
async def test_retry_after_pauses_the_origin_and_scrapy_retries(site, caplog, answer):
    web = site(RULES, page=in_turn(answer, answer, "page"))
    spider = await crawl([web.url()])
    assert (len(spider.responses), spider.stats["retry/count"]) == (1, 2)
    assert min(web.gaps) >= 0.99
    assert spider.stats["robotstxt/pause_count"] == 2
    assert len(messages(caplog, "WARNING")) == 1


@ensureDeferred
async def test_without_retry_after_the_pause_doubles(site):
    web = site(RULES, page=in_turn(429, 429, 429, "page"))
    await crawl([web.url()], RFC9309_RETRY_DELAY=0.2, RETRY_TIMES=3)
    assert all(gap >= least for gap, least in zip(web.gaps, (0.2, 0.4, 0.8), strict=True))


@pytest.mark.parametrize(
    ("answer", "longest", "pauses"),
    [(too_many(429, 9000), 0.1, 1), (too_many(429, 9000), 0, 0)],
    ids=["capped", "switched off"],
)
@ensureDeferred
async def test_what_does_not_pause_for_long(site, answer, longest, pauses):
    web = site(RULES, page=in_turn(answer, "page"))
    spider = await crawl([web.url()], RFC9309_MAX_BACKOFF=longest, RFC9309_RETRY_DELAY=600)
    assert (len(spider.responses), spider.stats.get("robotstxt/pause_count", 0)) == (1, pauses)


@pytest.mark.parametrize("direct", [False, True])
@ensureDeferred
async def test_a_pause_reaches_requests_that_are_queued_in_the_downloader(site, tmp_path, direct):
    web = site(RULES, page=in_turn(too_many(429, 2), "page"))
    plan = [{"file_urls": web.urls(6)}] if direct else web.urls(6)
    spider = await crawl(
        plan,
        DOWNLOAD_DELAY=0.2,
        CONCURRENT_REQUESTS_PER_DOMAIN=1,
        ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1},
        FILES_STORE=str(tmp_path),
    )
    assert web.gaps[0] >= 2
    assert (len(web.pages), len(set(web.pages)), spider.failures) == (7, 6, [])


@ensureDeferred
async def test_a_paused_origin_slows_no_other(site):
    paused, healthy = site(RULES, page=too_many(429, 300)), site(RULES)

    class Both(Recorder):
        async def start(self):
            yield self.prepared(paused.url())
            await until(lambda: self.stats.get("robotstxt/pause_count"))
            for url in paused.urls(100) + healthy.urls(100):
                yield self.prepared(url)
            await until(lambda: len(healthy.pages) == 100)
            await until(lambda: self.stats["robotstxt/waiting"] == 101)
            self.close_crawl()

    spider = await crawl([], Both)
    assert (len(paused.pages), len(spider.skips)) == (1, 101)


@pytest.mark.parametrize(
    "lines", ["Request-rate: 4/1s\nCrawl-delay: 0.01", "Request-rate: 100/1s\nCrawl-delay: 0.25"]
)
@ensureDeferred
async def test_the_stricter_of_request_rate_and_crawl_delay_wins(site, lines):
    web = site(f"User-agent: *\n{lines}")
    await crawl(web.urls(3))
    assert min(web.gaps) >= 0.25


@ensureDeferred
async def test_download_delay_separates_the_fetch_from_the_first_page(site):
    web, sent = site(RULES), []

    class Exact(Recorder):
        custom_settings = {"DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 1, **WITHOUT_JITTER}}}

    def reached():
        sent.append(time.time())

    await crawl([web.url()], Exact, on={"request_reached_downloader": reached})
    assert web.page_hits[0].at - sent[0] >= 1


def pause_in_store(store_url, origin, seconds):
    """As another crawl on the same store leaves it."""
    store = open_store(store_url)
    now = time.time()
    end = now + seconds
    pause = Pause(origin, "paused", "HTTP 429", now, now, end, asked_until=end)
    store.write(Batch(pauses={origin: pause}), now)
    store.close()


@ensureDeferred
async def test_another_crawls_pause_is_cut_to_this_ones_limit(site, sqlite_url):
    web, started = site(RULES), time.time()
    pause_in_store(sqlite_url, web.origin, 600)
    settings = {"RFC9309_STORE": sqlite_url, "RFC9309_MAX_BACKOFF": 1}
    await crawl([web.url()], CLOSESPIDER_TIMEOUT=20, **settings)
    assert web.pages == ["/page"]
    assert web.page_hits[0].at - started >= 1


@ensureDeferred
async def test_a_pause_that_no_request_waits_for_prolongs_no_hold(site, sqlite_url):
    known = site(503)
    seed(sqlite_url, known.origin, (2 * DAY, RULES))
    pause_in_store(sqlite_url, "http://elsewhere.example", 600)
    settings = {"RFC9309_STORE": sqlite_url, "RFC9309_HOLD_TIMEOUT": 0.5}
    spider = await crawl([known.url()], CLOSESPIDER_TIMEOUT=20, **settings)
    assert spider.stats["finish_reason"] == "robotstxt_unreachable"
