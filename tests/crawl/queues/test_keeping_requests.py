"""Whatever fails around a waiting request, it is sent once, recorded, or kept for a resume."""

import resource
import signal
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.http import Response

from scrapy_rfc9309 import RobotsUnreachable
from tests.support.crawls import FILES, RULES, SHORT, Recorder, output_of, short_crawl, until
from tests.support.web import reply, respond, wait_until

# With this TTL, a crawl finds the copy of the one before it expired.
OUTAGE = {"RFC9309_TTL": 0.001, "RFC9309_HOLD_TIMEOUT": 0.5, "RFC9309_RETRY_DELAY": 0.1}


async def known_site_that_is_down(site):
    web = site(RULES)
    await short_crawl([web.url("/before")], **OUTAGE)
    web.robots = 503
    web.hits.clear()
    return web


@ensureDeferred
async def test_a_media_file_that_is_given_up_leaves_the_pages_for_the_resume(site):
    web = await known_site_that_is_down(site)

    class WithFile(Recorder):
        def parse(self, response):
            yield {"file_urls": [web.url("/file")]}

    plan = [Request("data:,"), *web.urls(20)]
    first = await short_crawl(plan, WithFile, JOBDIR="job", **FILES, **OUTAGE)
    assert [(cause, d.url) for cause, d in first.skips] == [("unreachable", web.url("/file"))]
    assert (first.failures, first.stats["finish_reason"]) == ([], "robotstxt_unreachable")

    web.robots = RULES
    await short_crawl([], JOBDIR="job")
    assert sorted(map(web.url, web.pages)) == sorted(web.urls(20))


@ensureDeferred
async def test_scrapy_clouds_temporary_jobdir_keeps_nothing_for_a_resume(site, monkeypatch):
    web = await known_site_that_is_down(site)
    monkeypatch.setenv("SHUB_JOBKEY", "123/4/5")
    spider = await short_crawl(web.urls(5), JOBDIR="jobdata-x", **OUTAGE)
    assert spider.errors == [RobotsUnreachable] * 5
    assert spider.stats["finish_reason"] == "robotstxt_unreachable"
    assert sorted(output_of("skipped", "--cause", "unreachable", "--urls").split()) == web.urls(5)


@ensureDeferred
async def test_what_waits_when_a_scrapy_cloud_job_is_cancelled_is_recorded(site, monkeypatch):
    web = site(503)
    monkeypatch.setenv("SHUB_JOBKEY", "123/4/5")

    class Cancelled(Recorder):
        async def start(self):
            async for request in super().start():
                yield request
            await until(lambda: self.stats.get("robotstxt/waiting") == 5)
            self.close_crawl()

    spider = await short_crawl(web.urls(5), Cancelled, JOBDIR="jobdata-x")
    assert sorted((c, d.url) for c, d in spider.skips) == [("closed", url) for url in web.urls(5)]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_disk_that_fills_while_requests_wait_loses_and_doubles_none(site, worker):
    web = site(RULES + "Crawl-delay: 0.1")
    run = worker(web.urls(30), JOBDIR="job", LOG_LEVEL="ERROR")
    wait_until(lambda: len(web.pages) >= 3, SHORT)
    # Scrapy's queue is smaller than this. SQLite's logs are larger, so all their writes fail.
    before = resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (30_000, before[1]))
    wait_until(lambda: len(web.pages) >= 20, SHORT)
    resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, before)
    assert run.process.wait(SHORT) == 0
    assert sorted(map(web.url, web.pages)) == sorted(web.urls(30))


def test_a_redis_user_without_the_time_command_loses_and_doubles_none(
    site, worker, fleet, redis_server
):
    categories = ["+@read", "+@write", "+@connection", "+@scripting", "+@transaction"]
    redis_server.client.execute_command("ACL", "SETUSER", "jo", "on", ">secret", "~*", *categories)
    url = redis_server.url.replace("//", "//jo:secret@")
    web = site(RULES + "Crawl-delay: 0.1")
    settings = {**fleet, "REDIS_URL": url, "RFC9309_STORE": url}
    run = worker(web.urls(12), **settings).finish(SHORT)
    assert sorted(map(web.url, web.pages)) == sorted(web.urls(12))
    assert min(web.gaps) >= 0.1
    assert redis_server.client.keys("worker:requests*") == []

    assert "ERROR" not in run.log


@pytest.mark.slow
@ensureDeferred
async def test_a_job_that_is_stopped_gently_gets_the_paced_files_of_its_pages(site):
    shop, host = site(RULES), site(RULES + "Crawl-delay: 0.1", host="127.0.0.2")

    class Shop(Recorder):
        def parse(self, response):
            yield {"file_urls": [response.url.replace(shop.origin, host.origin)]}

    async def plan():
        for url in shop.urls(40):
            yield url
        await until(lambda: len(host.pages) >= 2)
        yield Request("data:,", lambda response: spiders[0].close_crawl())

    def opened(spider):
        spiders.append(spider)

    spiders = []
    await short_crawl(plan, Shop, {"spider_opened": opened}, JOBDIR="job", **FILES)
    await short_crawl([], Shop, JOBDIR="job", **FILES)
    assert len(list(Path("files/full").iterdir())) == 40
    assert min(host.gaps) >= 0.1


@pytest.mark.parametrize("has_cache", [False, True])
@ensureDeferred
async def test_pages_that_wait_at_the_wire_are_kept_at_a_close_whatever_a_middleware_says(
    site, has_cache
):
    web = site(RULES, page=reply(429, headers={"Retry-After": 300}, delay=0.3))

    class AnswersExceptions:
        def process_exception(self, request, exception):
            return Response(request.url, body=b"failed")

    settings = {"JOBDIR": "job", "DOWNLOADER_MIDDLEWARES": {AnswersExceptions: 543}}
    settings |= {"HTTPCACHE_ENABLED": has_cache, "CONCURRENT_REQUESTS_PER_DOMAIN": 1}
    first = await short_crawl(web.urls(6), CLOSESPIDER_TIMEOUT=1, **settings)
    assert (first.responses, first.skips, len(web.pages)) == ([], [], 1)

    web.page = "page"
    second = await short_crawl([], RFC9309_MAX_BACKOFF=0, **settings)
    assert [response.body for response in second.responses] == [b"page"] * 6


@pytest.mark.slow
def test_a_job_with_more_waiting_origins_than_open_files_loses_no_page(site, worker):
    proxy = site(lambda handler: respond(handler, 503 if "down" in handler.path else RULES))
    down = [f"http://down{number}.example/" for number in range(320)]
    healthy = [f"http://up{number % 20}.example/{number}" for number in range(200)]
    settings = {"JOBDIR": "job", "WORKER_META": {"proxy": proxy.origin}, "open_files": 256}
    run = worker([*down, *healthy], **settings)
    wait_until(lambda: len(run.events("page")) == 200, SHORT)
    run.process.send_signal(signal.SIGINT)
    assert "Too many open files" not in run.finish().log

    proxy.robots = RULES
    assert len(worker(**settings).finish().events("page")) == 320
