"""Waiting in front of whichever scheduler the user has."""

import json
import signal
import time
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.pqueues import ScrapyPriorityQueue

from scrapy_rfc9309.crawl.queues.priority_queue import OriginPriorityQueue
from tests.support.answers import pause_once
from tests.support.crawls import ROOT, RULES, Recorder, crawl, messages, until
from tests.support.schedulers import EachUrlOnce
from tests.support.web import in_turn, reply, wait_until

SLOW = "User-agent: *\nCrawl-delay: 60"
BY_HAND = {
    "ADDONS": {},
    "DOWNLOADER_MIDDLEWARES": {
        "scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": None,
        "scrapy_rfc9309.RobotsTxtMiddleware": 100,
    },
}


class ClosesWhen(Recorder):
    """Closes the crawl once `condition`, a function of the spider, is true."""

    async def start(self):
        async for request in super().start():
            yield request
        await until(lambda: type(self).condition(self), 150)
        self.close_crawl()


def closing_when(condition):
    return type("Closing", (ClosesWhen,), {"condition": condition})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "settings"),
    [(12_000, {}), (2000, {"JOBDIR": "job"}), (2000, BY_HAND)],
    ids=["in memory", "JOBDIR", "without the add-on"],
)
@ensureDeferred
async def test_a_long_paced_queue_keeps_no_healthy_page_waiting(site, caplog, count, settings):
    caplog.set_level("INFO", "scrapy_rfc9309")
    slow, healthy = site(SLOW), site(RULES)

    def is_done(spider):
        waiting = spider.stats.get("robotstxt/waiting", 0)
        return len(healthy.pages) == 300 and waiting + len(slow.pages) == count

    spider = await crawl(slow.urls(count) + healthy.urls(300), closing_when(is_done), **settings)
    left = sum(spider.stats.get(f"robotstxt/{end}", 0) for end in ("requeued", "skipped_at_close"))
    assert (len(slow.pages) + left, spider.failures) == (count, [])
    assert len(slow.pages) <= 3
    assert len(spider.skips) <= 5000  # the rest are only counted, so that the close is quick


class LateAddon:
    def update_settings(self, settings):
        settings.set("SCHEDULER", EachUrlOnce, "cmdline")


@pytest.mark.parametrize(
    "settings",
    [
        {"SCHEDULER": EachUrlOnce},
        {"ADDONS": {"scrapy_rfc9309.Addon": 100, LateAddon: 900}},
        {"SCHEDULER": EachUrlOnce, **BY_HAND},
    ],
)
@ensureDeferred
async def test_a_request_passes_through_the_users_scheduler_once(site, settings):
    web, schedulers = site(reply(200, RULES + "Crawl-delay: 0.05", delay=1.5)), []

    def idle(spider):
        schedulers.append((spider.crawler.engine._slot.scheduler.offered, len(web.pages)))

    await crawl(web.urls(6), on={"spider_idle": idle}, **settings)
    assert schedulers == [(web.urls(6), 6)]  # and it was not idle while they waited


@pytest.mark.slow
def test_a_users_persistent_scheduler_gets_the_waiting_requests_at_ctrl_c(site, worker):
    down, slow = site(503), site(SLOW)
    urls = down.urls(20) + slow.urls(5)
    settings = {"SCHEDULER": "tests.support.schedulers.Saving", "env": {"PYTHONPATH": str(ROOT)}}
    first = worker(urls, LOGSTATS_INTERVAL=0.2, **settings)
    wait_until(lambda: "24 request(s)" in first.log)
    first.process.send_signal(signal.SIGINT)
    assert first.finish().stats["robotstxt/requeued"] == 24

    down.robots = slow.robots = RULES
    second = worker(urls, RFC9309_OBEY_CRAWL_DELAY=False, **settings).finish()
    assert sorted([*map(down.url, down.pages), *map(slow.url, slow.pages)]) == sorted(urls)
    assert {(page["priority"], page["filtered"]) for page in second.events("page")} == {(3, True)}


@ensureDeferred
async def test_what_a_scheduler_refuses_at_the_close_is_recorded_and_warned_of(site, caplog):
    spider = await crawl(
        site(503).urls(4),
        closing_when(lambda spider: spider.stats.get("robotstxt/waiting") == 4),
        SCHEDULER=EachUrlOnce,
    )
    assert [cause for cause, _ in spider.skips] == ["closed"] * 4
    assert "4 request(s) were still waiting" in messages(caplog, "WARNING")[-1]


@pytest.mark.slow
@pytest.mark.parametrize("resumed_with", [{}, {"ADDONS": {}}], ids=["with us", "without us"])
def test_a_jobdir_resumes(site, worker, resumed_with):
    sites = [site(503, host=f"127.0.0.{n}") for n in (1, 2, 3)]
    urls = [url for web in sites for url in web.urls(30)]
    first = worker(urls, JOBDIR="job", LOGSTATS_INTERVAL=0.2)
    wait_until(lambda: "90 request(s)" in first.log)
    first.process.send_signal(signal.SIGINT)
    first.finish()
    assert [path.name for path in Path("job").glob("rfc9309*")] == ["rfc9309-losses.json"]

    for web in sites:
        web.robots = RULES
    second = worker(JOBDIR="job", **resumed_with).finish()
    assert sorted(page["url"] for page in second.events("page")) == sorted(urls)
    assert {(page["priority"], page["filtered"]) for page in second.events("page")} == {(3, True)}


@pytest.mark.parametrize("called", [False, True])
@ensureDeferred
async def test_a_request_that_format_1_paused_gets_its_priority_and_filtering_back(site, called):
    trip = {"dont_filter": False, "priority": 3, "ticket": [1.0, called, False, False]}
    paused = Request(
        site(RULES).url(),
        dont_filter=True,
        priority=3 + called * 10**6,
        meta={"_rfc9309_trip": trip},
    )
    [response] = (await crawl([paused], JOBDIR="job")).responses
    request = response.request
    assert (request.priority, request.dont_filter) == (3, False)
    assert "rfc9309" not in json.dumps(request.meta)


@ensureDeferred
async def test_a_request_that_format_3_had_set_back_gets_its_priority_back(site):
    paused = Request(site(RULES).url(), priority=3 - 10**6, meta={"_rfc9309_set_back": 10**6})
    [response] = (await crawl([paused], JOBDIR="job")).responses
    assert (response.request.priority, "rfc9309" in str(response.meta)) == (3, False)


@ensureDeferred
async def test_to_a_scheduler_that_we_do_not_know_a_waiting_request_is_still_under_way(site):
    web, done_too_early = site(RULES + "Crawl-delay: 0.05", {"/page9": pause_once()}), set()

    class Settles(EachUrlOnce):
        """As Apify's does, it deletes each request that Scrapy no longer works on."""

        handed_out = []

        @classmethod
        def from_crawler(cls, crawler):
            cls.crawler = crawler
            return cls()

        def next_request(self):
            engine = self.crawler.engine
            busy = engine.downloader.active | engine.scraper.slot.active
            done = {request.url for request in self.handed_out if request not in busy}
            done_too_early.update(done - set(map(web.url, web.pages)))
            request = super().next_request()
            self.handed_out += filter(None, [request])
            return request

    await crawl(web.urls(21), SCHEDULER=Settles)
    assert (len(set(web.pages)), done_too_early) == (21, set())
    assert min(web.gaps) >= 0.05


@ensureDeferred
async def test_requests_that_waited_in_the_downloader_keep_to_concurrent_requests(site):
    running, at_once = [], []

    def page(handler):
        running.append(handler)
        at_once.append(len(running))
        time.sleep(0.05)
        running.remove(handler)
        reply()(handler)

    web = site(in_turn(503, 503, RULES), page=page)
    settings = {"CONCURRENT_REQUESTS": 3, "RFC9309_RETRY_DELAY": 0.3}
    await crawl(web.urls(20), SCHEDULER=EachUrlOnce, **settings)
    assert (len(web.pages), max(at_once)) == (20, 3)


class Exempting:
    def process_request(self, request):
        request.meta["dont_obey_robotstxt"] = True


@ensureDeferred
async def test_a_middleware_before_ours_can_still_exempt_a_site(site):
    web = site(503)
    await crawl(web.urls(40), DOWNLOADER_MIDDLEWARES={Exempting: 10})
    assert (len(web.pages), web.fetches) == (40, [])


@ensureDeferred
async def test_an_origin_that_reopens_shares_the_slots_with_the_others(site):
    slow = site(in_turn(503, RULES), page=reply(delay=300))
    healthy = site(RULES, host="127.0.0.2")

    async def plan():
        for url in slow.urls(7):
            yield url
        await until(lambda: len(slow.pages) == 7)
        for url in healthy.urls(50):
            yield url
        await until(lambda: len(healthy.pages) == 50)
        slow.closed.set()

    assert len((await crawl(plan, RFC9309_RETRY_DELAY=0.1)).responses) == 57


@ensureDeferred
async def test_the_crawl_looks_no_further_ahead_than_its_slots_reach(site):
    proxy, asked = site(RULES, page=reply(delay=300)), []

    class Broad(Recorder):
        async def start(self):
            for n in range(2000):
                yield Request(f"http://site{n}.example/", meta={"proxy": proxy.origin})
            await until(lambda: len(proxy.pages) == 16)
            asked.append(len(proxy.fetches))
            self.close_crawl()
            proxy.closed.set()

    await crawl([], Broad)
    assert 16 <= asked[0] < 500


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, OriginPriorityQueue),
        ({"SCHEDULER_PRIORITY_QUEUE": ScrapyPriorityQueue}, ScrapyPriorityQueue),
    ],
)
@ensureDeferred
async def test_only_a_priority_queue_that_was_left_alone_is_replaced(settings, expected):
    queues = []

    def idle(spider):
        queues.append(type(spider.crawler.engine._slot.scheduler.mqs))

    await crawl([], on={"spider_idle": idle}, **settings)
    assert queues == [expected]


@pytest.mark.parametrize("settings", [{}, {"JOBDIR": "job"}])
@ensureDeferred
async def test_hosts_take_turns_and_each_goes_by_priority(site, settings):
    proxy = site()
    meta = {"proxy": proxy.origin, "dont_obey_robotstxt": True}

    class Burst(Recorder):
        def parse(self, response):
            if response.url == "data:,":
                for host in "abc":
                    for n in (1, 3, 2):
                        url = f"http://{host}.example/{n}"
                        self.crawler.engine.crawl(Request(url, priority=n, meta=meta))

    await crawl(["data:,"], Burst, CONCURRENT_REQUESTS=1, **settings)
    assert proxy.pages == [f"http://{host}.example/{n}" for n in (3, 2, 1) for host in "abc"]


@ensureDeferred
async def test_a_busy_host_is_stepped_over(site):
    busy, free = site(RULES, page=reply(delay=300)), site(RULES, host="127.0.0.2")

    class Burst(Recorder):
        async def start(self):
            for url in (*busy.urls(20), *free.urls(40)):
                self.crawler.engine.crawl(Request(url))
            await until(lambda: len(free.pages) == 40)
            busy.closed.set()
            yield Request("data:,")

    assert len((await crawl([], Burst)).responses) == 61


@ensureDeferred
async def test_a_filter_on_request_scheduled_cannot_drop_a_request_that_has_to_wait(site):
    web, seen = site(in_turn(503, RULES)), set()

    def each_url_once(request):
        if request.url in seen:
            raise IgnoreRequest
        seen.add(request.url)

    await crawl(web.urls(6), on={"request_scheduled": each_url_once}, RFC9309_RETRY_DELAY=0.1)
    assert sorted(map(web.url, web.pages)) == web.urls(6)


@ensureDeferred
async def test_a_scheduled_request_can_be_downloaded_again_directly(site):
    web = site("User-agent: *\nCrawl-delay: 0.2")

    class Again(Recorder):
        async def start(self):
            yield Request(web.url())
            await until(lambda: self.responses and not self.crawler.engine._slot.inprogress)
            await self.crawler.engine.download_async(self.responses[0].request)

    await crawl([], Again)
    assert web.pages == ["/page"] * 2


@ensureDeferred
async def test_an_origin_that_reopens_gets_the_share_of_one_host(site):
    slow, proxy, taken = site(503, page=reply(delay=300)), site(RULES, page=reply(delay=0.05)), []

    class Broad(Recorder):
        async def start(self):
            for url in slow.urls(20):
                yield Request(url)
            await until(lambda: self.stats.get("robotstxt/waiting") == 20)
            for n in range(4000):
                url = f"http://site{n % 20}.example/{n}"
                self.crawler.engine.crawl(Request(url, meta={"proxy": proxy.origin}))
            await until(lambda: len(proxy.pages) > 40)
            slow.robots = RULES
            await until(lambda: slow.pages)
            so_far = len(proxy.pages)
            await until(lambda: len(proxy.pages) > so_far + 50)
            taken.append(len(slow.pages))
            self.close_crawl()
            slow.closed.set()

    await crawl([], Broad, RFC9309_RETRY_DELAY=0.2)
    assert taken[0] <= 3


@pytest.mark.slow
@ensureDeferred
async def test_pages_that_wait_for_paced_files_hold_up_only_their_own_origin(site, tmp_path):
    files, healthy = site(SLOW), site(RULES, host="127.0.0.2")
    shop, seen = site(RULES, page=reply(200, "x" * 200_000, delay=0.1)), []

    class Shopping(Recorder):
        async def start(self):
            for url in shop.urls(600):
                yield Request(url)
            await until(lambda: self.stats.get("robotstxt/waiting", 0) + len(files.pages) == 600)
            for url in healthy.urls(200):
                yield Request(url)
            await until(lambda: len(healthy.pages) == 200)
            seen.append(len(shop.pages))
            Path("sites.json").write_text(json.dumps({files.origin: {"delay": 0}}))

        def parse(self, response):
            if response.url.startswith(shop.origin):
                yield {"file_urls": [response.url.replace(shop.origin, files.origin)]}

    Path("sites.json").write_text("{}")
    await crawl(
        [],
        Shopping,
        ITEM_PIPELINES={"scrapy.pipelines.files.FilesPipeline": 1},
        FILES_STORE=str(tmp_path),
        RFC9309_SITES="sites.json",
    )
    assert seen[0] < 300
    assert len(shop.pages) == len(files.pages) == 600
