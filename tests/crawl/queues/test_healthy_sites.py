"""A site that hangs, or whose files wait, holds up no healthy site."""

import threading
from contextlib import suppress

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request

from scrapy_rfc9309.origins.record import DAY
from tests.support.crawls import FILES, RULES, Recorder, seed, short_crawl, until
from tests.support.web import at_first, hang, reply, wait_until


@pytest.mark.parametrize(
    "robots",
    [RULES + "Crawl-delay: 0.05", reply(200, RULES, delay=0.8)],
    ids=["a Crawl-delay", "a robots.txt that takes 0.8 s"],
)
@ensureDeferred
async def test_a_site_that_had_to_wait_is_not_locked_out_by_a_hanging_one(site, robots):
    healthy, hanging, so_far = site(robots), site(RULES, page=hang, host="127.0.0.2"), []

    async def plan():
        for pair in zip(healthy.urls(30), hanging.urls(30), strict=True):
            for url in pair:
                yield url
        with suppress(AssertionError):
            await until(lambda: len(healthy.pages) == 30, 15)
        so_far.append(len(healthy.pages))
        hanging.page = "page"
        hanging.closed.set()

    await short_crawl(plan)
    assert so_far == [30]


@pytest.mark.parametrize(
    "robots",
    [RULES + "Crawl-delay: 0.05", reply(200, RULES, delay=0.8)],
    ids=["a Crawl-delay", "a robots.txt that takes 0.8 s"],
)
def test_with_scrapy_redis_a_site_that_had_to_wait_is_not_locked_out(site, worker, fleet, robots):
    healthy, hanging = site(robots), site(RULES, page=hang, host="127.0.0.2")
    fifo = {"SCHEDULER_QUEUE_CLASS": "scrapy_redis.queue.FifoQueue"}
    worker([*healthy.urls(30), *hanging.urls(300)], **fleet, **fifo)
    wait_until(lambda: hanging.pages)
    with suppress(AssertionError):
        wait_until(lambda: len(healthy.pages) == 30, 8)
    assert len(healthy.pages) == 30


@ensureDeferred
async def test_nor_is_it_with_another_priority_queue(site):
    healthy = site(RULES + "Crawl-delay: 0.05")
    hanging, so_far = site(RULES, page=hang, host="127.0.0.2"), []

    async def plan():
        for url in (*healthy.urls(30), *hanging.urls(300)):
            yield url
        with suppress(AssertionError):
            await until(lambda: len(healthy.pages) == 30, 8)
        so_far.append(len(healthy.pages))
        hanging.page = "page"
        hanging.closed.set()

    await short_crawl(plan, SCHEDULER_PRIORITY_QUEUE="scrapy.pqueues.ScrapyPriorityQueue")
    assert so_far == [30]


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["refusing", "outage"])
@ensureDeferred
async def test_a_broken_file_host_does_not_stop_a_shop_until_other_sites_are_done(site, trouble):
    shop = site(RULES, page=reply(200, "x" * 100_000, delay=0.05))
    host = site(RULES, page=429, host="127.0.0.2")
    if trouble == "outage":
        seed("sqlite:///store", host.origin, (2 * DAY, RULES))  # a known site is held for long
        host.robots = 503
    other = site(RULES + "Crawl-delay: 0.1", host="127.0.0.3")

    class Shop(Recorder):
        def parse(self, response):
            if response.url.startswith(shop.origin):
                yield {"file_urls": [response.url.replace(shop.origin, host.origin)]}
            elif len(shop.pages) < 200 and len(other.pages) < 150:
                yield Request(other.url(f"/page{len(other.pages)}"))

    settings = {"RFC9309_RETRY_DELAY": 0.02, "RFC9309_HOLD_TIMEOUT": 0.3, **FILES}
    plan = [*shop.urls(200), other.url()]
    await short_crawl(plan, Shop, RFC9309_STORE="sqlite:///store", **settings)
    assert len(other.pages) < 150  # it goes on only while the shop has pages left


@pytest.mark.slow
@ensureDeferred
async def test_a_site_is_not_given_up_because_another_hosts_files_hold_up_a_shop(site):
    shop = site(RULES, page=reply(200, "x" * 100_000))
    paced = site(RULES + "Crawl-delay: 0.1", host="127.0.0.2")
    known = site(at_first(3, 503, RULES), host="127.0.0.3")
    seed("sqlite:///store", known.origin, (2 * DAY, RULES))

    class Shop(Recorder):
        def parse(self, response):
            if response.url.startswith(shop.origin):
                yield {"file_urls": [response.url.replace(shop.origin, paced.origin)]}

    plan = [{"file_urls": [known.url("/logo")]}, *known.urls(20), *shop.urls(60)]
    settings = {"RFC9309_RETRY_DELAY": 0.1, "RFC9309_HOLD_TIMEOUT": 1.5, **FILES}
    await short_crawl(plan, Shop, RFC9309_STORE="sqlite:///store", **settings)
    assert {*map(known.url, known.pages)} >= {*known.urls(20)}


@pytest.mark.slow
@pytest.mark.parametrize("trouble", [{"robots": 503}, {"robots": RULES, "page": 429}])
@ensureDeferred
async def test_a_few_dead_file_hosts_do_not_stop_a_shop(site, trouble):
    shop, so_far = site(RULES, page=reply(200, "x" * 150_000, delay=0.05)), []
    down = site(**trouble, host="127.0.0.2")

    class Shop(Recorder):
        def parse(self, response):
            if response.url.endswith("0"):
                yield {"file_urls": [response.url.replace(shop.origin, down.origin)]}

    async def plan():
        for url in shop.urls(300):
            yield url
        with suppress(AssertionError):
            await until(lambda: len(shop.pages) == 300, 30)
        so_far.append(len(shop.pages))
        down.robots, down.page = RULES, "file"

    await short_crawl(plan, Shop, RFC9309_RETRY_DELAY=0.1, **FILES)
    assert (so_far, len(set(down.pages) - {"/"})) == ([300], 30)


@ensureDeferred
async def test_of_two_slots_none_is_kept_for_a_site_that_waits(site):
    together, met = threading.Barrier(2, timeout=5), []

    def in_pairs(handler):
        with suppress(threading.BrokenBarrierError):
            met.append(together.wait())
        reply()(handler)

    paced, healthy = site(RULES + "Crawl-delay: 60"), site(RULES, page=in_pairs, host="127.0.0.2")

    class Stops(Recorder):
        def parse(self, response):
            if response.url.startswith(paced.origin):
                yield from map(Request, healthy.urls(20))
            elif len(healthy.pages) == 20:
                self.close_crawl()

    await short_crawl(paced.urls(3), Stops, CONCURRENT_REQUESTS=2)
    assert len(met) == 20


@pytest.mark.slow
@ensureDeferred
async def test_a_shop_does_not_run_far_ahead_of_its_paced_file_host(site):
    shop = site(RULES, page=reply(200, "x" * 100_000, delay=0.3))
    files = site(RULES + "Crawl-delay: 60", host="127.0.0.2")

    class Shop(Recorder):
        def parse(self, response):
            yield {"file_urls": [response.url.replace(shop.origin, files.origin)]}

    await short_crawl(shop.urls(300), Shop, CLOSESPIDER_TIMEOUT=6, **FILES)
    assert 10 < len(shop.pages) < 80
