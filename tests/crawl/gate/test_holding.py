import asyncio
import signal
import time

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.exceptions import DontCloseSpider

from scrapy_rfc9309 import RobotsUnreachable
from scrapy_rfc9309.origins.record import DAY
from scrapy_rfc9309.stores import open_store
from tests.support.crawls import RULES, Recorder, crawl, messages, seed, until
from tests.support.web import hang, in_turn, reply, wait_until

QUICK = {"RFC9309_RETRY_DELAY": 0.1}


@ensureDeferred
async def test_200_requests_outlast_an_outage_while_a_healthy_origin_finishes(site, caplog):
    down, healthy, recovered = site(503), site(RULES), []

    async def plan():
        for url in down.urls(200) + healthy.urls(50):
            yield url
        await until(lambda: len(healthy.pages) == 50 and len(down.fetches) > 1)
        recovered.append(time.time())
        down.robots = RULES

    spider = await crawl(plan, **QUICK)
    assert sorted(map(down.url, down.pages)) == sorted(down.urls(200))
    assert down.page_hits[0].at > recovered[0]
    assert (len(spider.responses), spider.failures) == (250, [])
    assert (spider.stats["finish_reason"], spider.stats["robotstxt/held"]) == ("finished", 200)
    [warning] = messages(caplog, "WARNING")
    assert f"{down.origin}/robots.txt is unreachable (HTTP 503). Next attempt in" in warning
    assert f"{down.origin} (HTTP 503, reopened)" in messages(caplog, "INFO")[-1]


@ensureDeferred
async def test_a_held_request_keeps_its_priority_meta_callback_and_filtering(site):
    web = site(in_turn(503, 503, RULES))

    async def plan():
        for n in (4, 1, 3, 2):
            yield Request(web.url(f"/{n}"), priority=n, meta={"n": n}, cb_kwargs={"n": n})
        await until(lambda: web.pages)
        yield web.url("/1")

    spider = await crawl(plan, CONCURRENT_REQUESTS=1, **QUICK)
    assert web.pages == ["/4", "/3", "/2", "/1"]
    for response in spider.responses:
        request = response.request
        assert request.priority == request.meta["n"] == request.cb_kwargs["n"]
        assert not request.dont_filter
        assert not [key for key in request.meta if "rfc9309" in key]


@ensureDeferred
async def test_retries_back_off_and_heed_retry_after(site):
    web = site(in_turn(503, 503, reply(429, headers={"Retry-After": 2}), RULES))
    await crawl([web.url()], RFC9309_RETRY_DELAY=0.2)
    times = [hit.at for hit in web.fetches]
    assert all(times[n + 1] - times[n] >= wait for n, wait in enumerate([0.2, 0.4, 2]))
    assert web.pages == ["/page"]


@ensureDeferred
async def test_hanging_fetches_do_not_hold_up_other_origins(site):
    hanging, healthy = [site(hang) for _ in range(40)], site(RULES)

    async def plan():
        for url in [web.url() for web in hanging] + healthy.urls(100):
            yield url
        await until(lambda: len(healthy.pages) == 100 and all(web.hits for web in hanging))
        for web in hanging:
            web.robots = RULES
            web.closed.set()

    spider = await crawl(plan, RFC9309_FETCH_TIMEOUT=120, **QUICK)
    assert len(spider.responses) == 140


@ensureDeferred
async def test_a_dead_domain_is_given_up_once_after_a_last_attempt_and_left_alone(site, caplog):
    dead, healthy = site(503), site(RULES)

    async def plan():
        for url in [*dead.urls(5), healthy.url()]:
            yield url
        await until(lambda: messages(caplog, "ERROR"))
        yield dead.url("/late")
        await asyncio.sleep(0.5)

    spider = await crawl(plan, RFC9309_HOLD_TIMEOUT=0.5, RFC9309_RETRY_DELAY=60)
    assert [hit.path for hit in dead.hits] == ["/robots.txt"] * 2
    assert dead.hits[1].at - dead.hits[0].at >= 0.5
    assert spider.errors == [RobotsUnreachable] * 6
    assert [cause for cause, _ in spider.skips] == ["unreachable"] * 6
    assert len(messages(caplog, "ERROR")) == 1
    assert spider.stats["finish_reason"] == "finished"


@ensureDeferred
async def test_the_last_attempt_can_still_save_the_requests(site):
    web = site(in_turn(503, RULES))
    await crawl(web.urls(3), RFC9309_HOLD_TIMEOUT=0.2, RFC9309_RETRY_DELAY=60)
    assert len(web.pages) == 3


@pytest.mark.parametrize("timeout", [0, 0.2])
@ensureDeferred
async def test_a_crawl_without_a_single_page_does_not_report_finished(site, timeout):
    spider = await crawl([site(503).url()], RFC9309_HOLD_TIMEOUT=timeout)
    assert spider.stats["finish_reason"] == "robotstxt_unreachable"


@ensureDeferred
async def test_a_known_site_is_held_for_as_long_as_the_crawl_has_other_work(site, sqlite_url):
    known, busy = site(503), site("User-agent: *\nCrawl-delay: 0.7")
    seed(sqlite_url, known.origin, (2 * DAY, RULES))
    spider = await crawl(
        [known.url(), *busy.urls(4)], RFC9309_STORE=sqlite_url, RFC9309_HOLD_TIMEOUT=0.4
    )
    assert known.fetches[-1].at >= busy.page_hits[-1].at + 0.35
    assert spider.errors == [RobotsUnreachable]
    assert spider.stats["finish_reason"] == "robotstxt_unreachable"


@ensureDeferred
async def test_a_waiting_crawl_says_for_what_and_records_what_is_left_at_close(site, caplog):
    down, slow, silent = site(503), site("User-agent: *\nCrawl-delay: 30"), site(hang)
    spider = await crawl(
        [*down.urls(3), *slow.urls(3), silent.url()],
        CLOSESPIDER_TIMEOUT=2.5,
        LOGSTATS_INTERVAL=0.5,
        RFC9309_FETCH_TIMEOUT=3,
    )
    status = next(text for text in messages(caplog, "INFO") if "6 request(s) for 3 origin" in text)
    assert f"3  {down.origin} is stopped (HTTP 503); held until 20" in status
    assert f"2  {slow.origin} has a Crawl-delay of 30 s; the last goes at about 20" in status
    assert f"1  {silent.origin} has not answered yet" in status
    assert [cause for cause, _ in spider.skips] == ["closed"] * 6
    assert sum(decision.allowed for _, decision in spider.skips) == 2


@pytest.mark.parametrize("cap", [0, 10])
@ensureDeferred
async def test_at_the_cap_the_crawl_backs_off_and_loses_nothing(site, caplog, cap):
    down = site(in_turn(503, 503, 503, RULES))
    paced = site("User-agent: *\nCrawl-delay: 0.01")
    # With a full downloader, Scrapy would read all of `start()` before any request has to wait.
    settings = {"RFC9309_MAX_HELD": cap, "CONCURRENT_REQUESTS": 200, **QUICK}
    spider = await crawl(down.urls(100) + paced.urls(60), **settings)
    assert (len(down.pages), len(paced.pages), len(spider.responses)) == (100, 60, 160)
    assert spider.stats["robotstxt/set_aside_max"] <= cap + 16  # with those that were under way
    assert spider.stats["robotstxt/backed_off"] > 0
    assert min(paced.gaps) >= 0.01
    assert sum("RFC9309_MAX_HELD" in text for text in messages(caplog, "WARNING")) == 1


@ensureDeferred
async def test_giving_up_at_the_cap_frees_the_crawl(site):
    dead, healthy = site(503), site(RULES)
    plan = [Request(url, priority=1) for url in dead.urls(80)] + healthy.urls(5)
    spider = await crawl(plan, RFC9309_MAX_HELD=5, RFC9309_HOLD_TIMEOUT=0.5)
    assert (len(spider.failures), len(healthy.pages)) == (80, 5)


@ensureDeferred
async def test_at_the_cap_the_rest_stay_in_the_scheduler_and_take_no_download_slot(site):
    web, seen = site(503), []

    class Watched(Recorder):
        async def start(self):
            engine = self.crawler.engine
            for url in web.urls(40):
                engine.crawl(Request(url))
            await until(lambda: self.stats.get("robotstxt/waiting") == 5)
            seen.append((len(engine.downloader.active), self.stats["scheduler/dequeued"]))
            self.close_crawl()
            return
            yield

    settings = {"RFC9309_MAX_HELD": 5, "CONCURRENT_REQUESTS": 1, "RFC9309_RETRY_DELAY": 60}
    queue = "scrapy.pqueues.ScrapyPriorityQueue"
    spider = await crawl([], Watched, SCHEDULER_PRIORITY_QUEUE=queue, **settings)
    assert seen == [(0, 5)]
    assert spider.stats["robotstxt/skipped_at_close"] == 5


@ensureDeferred
async def test_a_cache_smaller_than_the_work_in_hand_keeps_each_back_off(site):
    sites = [site(in_turn(503, reply(200, RULES, delay=0.1))) for _ in range(20)]
    await crawl([web.url() for web in sites], RFC9309_CACHE_SIZE=1, RFC9309_RETRY_DELAY=0.5)
    for web in sites:
        assert web.pages == ["/page"]
        assert web.fetches[1].at - web.fetches[0].at >= 0.5


@ensureDeferred
async def test_a_direct_download_waits_through_an_outage(site):
    web = site(in_turn(503, 503, RULES))

    class Direct(Recorder):
        async def parse(self, response):
            self.responses.append(await self.crawler.engine.download_async(Request(web.url())))

    spider = await crawl(["data:,"], Direct, **QUICK)
    assert [response.url for response in spider.responses] == [web.url()]


def test_held_and_paced_requests_survive_ctrl_c(site, worker):
    down, slow = site(503), site("User-agent: *\nCrawl-delay: 30")
    urls = down.urls(20) + slow.urls(5)
    first = worker(urls, JOBDIR="job", LOGSTATS_INTERVAL=0.2)
    wait_until(lambda: "24 request(s)" in first.log)
    first.process.send_signal(signal.SIGINT)
    assert first.finish().stats["robotstxt/requeued"] == 24
    assert first.events("failure") == []

    down.robots = slow.robots = RULES
    second = worker(urls, JOBDIR="job", RFC9309_OBEY_CRAWL_DELAY=False).finish()
    assert sorted([*map(down.url, down.pages), *map(slow.url, slow.pages)]) == sorted(urls)
    assert {(page["priority"], page["filtered"]) for page in second.events("page")} == {(3, True)}


@pytest.mark.slow
@pytest.mark.parametrize(("known", "cap"), [(True, 100), (True, 2), (False, 100)])
def test_a_crawl_lost_to_an_outage_resumes(site, worker, sqlite_url, known, cap):
    web = site(503)
    seed(sqlite_url, web.origin, *[(2 * DAY, RULES)] * known)
    settings = {"JOBDIR": "job", "RFC9309_STORE": sqlite_url, "RFC9309_MAX_HELD": cap}
    first = worker(web.urls(30), RFC9309_HOLD_TIMEOUT=1, **settings).finish()
    assert first.stats["finish_reason"] == "robotstxt_unreachable"
    assert first.log.count("ERROR: Giving up on") == 1
    assert first.events("failure") == []

    web.robots = RULES
    assert worker(web.urls(30), **settings).finish().stats["finish_reason"] == "finished"
    assert len(web.pages) == len(set(web.pages)) == 30


@ensureDeferred
async def test_retries_take_turns_at_the_proxies_of_the_held_requests(site):
    bad, good = site(502), site(RULES)
    proxies = [bad, good, good]
    plan = [
        Request(f"http://a.example/{n}", priority=-n, meta={"proxy": proxy.origin})
        for n, proxy in enumerate(proxies)
    ]
    assert len((await crawl(plan, **QUICK)).responses) == 3
    assert (len(bad.fetches), len(good.fetches)) == (2, 1)  # with one retry of Scrapy's


@ensureDeferred
async def test_with_jobdir_direct_downloads_are_still_given_up(site, sqlite_url, caplog):
    web = site(503)
    seed(sqlite_url, web.origin, (2 * DAY, RULES))

    class Direct(Recorder):
        async def parse(self, response):
            for url in web.urls(3):
                with pytest.raises(RobotsUnreachable):
                    await self.crawler.engine.download_async(Request(url))

    settings = {"JOBDIR": "job", "RFC9309_STORE": sqlite_url, "RFC9309_HOLD_TIMEOUT": 0.3}
    spider = await crawl(["data:,"], Direct, **settings)
    assert (len(spider.skips), len(web.fetches), len(messages(caplog, "ERROR"))) == (3, 2, 1)
    assert spider.stats["finish_reason"] == "robotstxt_unreachable"


@ensureDeferred
async def test_a_close_records_more_than_the_write_buffer_holds(site, sqlite_url, monkeypatch):
    monkeypatch.setattr("scrapy_rfc9309.crawl.store.link._BUFFER_BYTES", 5000)
    spider = await crawl(site(503).urls(50), RFC9309_STORE=sqlite_url, CLOSESPIDER_TIMEOUT=1)
    assert len(list(open_store(sqlite_url).skips())) == len(spider.skips) > 20


@ensureDeferred
async def test_requests_left_for_a_resume_go_out_if_the_crawl_stays_open(site):
    web = site(in_turn(503, 503, 503, 503, RULES))

    def idle():
        if not web.pages:
            raise DontCloseSpider

    settings = {"JOBDIR": "job", "RFC9309_HOLD_TIMEOUT": 0.05, **QUICK}
    spider = await crawl(web.urls(3), on={"spider_idle": idle}, **settings)
    assert (len(spider.responses), spider.stats["finish_reason"]) == (3, "finished")


@ensureDeferred
async def test_a_request_that_jobdir_cannot_keep_is_recorded(site):
    web = site(503)
    plan = [web.url("/kept"), Request(web.url("/lambda"), callback=lambda response: None)]
    spider = await crawl(plan, JOBDIR="job", CLOSESPIDER_TIMEOUT=1)
    assert [decision.url for _, decision in spider.skips] == [web.url("/lambda")]
    assert spider.stats["robotstxt/requeued"] == 1


@pytest.mark.slow
def test_after_kill_9_the_store_opens_and_the_outage_clock_is_right(site, worker, sqlite_url):
    web = site(503)
    killed = worker([web.url()], RFC9309_STORE=sqlite_url, RFC9309_RETRY_DELAY=0.3)
    wait_until(lambda: len(web.fetches) >= 3)
    killed.process.kill()
    worker([web.url()], RFC9309_STORE=sqlite_url, RFC9309_HOLD_TIMEOUT=0).finish()
    record = open_store(sqlite_url).record(web.origin, "quillbot")
    assert web.fetches[0].at <= record.outage_since < web.fetches[1].at
    assert record.last_attempt.at > web.fetches[-1].at
