"""Less usual things that users' code does, and that work with Scrapy's own middleware."""

import asyncio
from contextlib import suppress

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.core.scheduler import Scheduler
from scrapy.http import HtmlResponse
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import AlreadyCalledError

from tests.support.answers import pause_once
from tests.support.crawls import FILES, ONE_AT_A_TIME, RULES, Recorder, short_crawl, until
from tests.support.middlewares import WithCrawler


def paced(seconds):
    return f"{RULES}Crawl-delay: {seconds}\n"


class AnswersWithoutUrl:
    def process_response(self, request, response):
        return HtmlResponse("") if request.url.endswith("/page") else response


@ensureDeferred
async def test_a_middleware_may_answer_with_what_is_no_url(site):
    spider = await short_crawl([site(RULES).url()], DOWNLOADER_MIDDLEWARES={AnswersWithoutUrl: 543})
    assert (len(spider.responses), spider.errors) == (1, [])


@ensureDeferred
async def test_a_pause_that_meets_a_second_download_of_a_request_lets_the_crawl_end(site):
    web = site(RULES, {"/busy": pause_once()})

    class Again(Recorder):
        async def parse(self, response):
            requests = Request(web.url("/busy")), response.request
            self.responses += await asyncio.gather(
                *map(self.crawler.engine.download_async, requests)
            )

    spider = await short_crawl([web.url()], Again, **ONE_AT_A_TIME)
    assert len(spider.responses) == 2


@ensureDeferred
async def test_cancelled_downloads_take_no_turns(site):
    web = site(paced(1))

    class Impatient(Recorder):
        async def parse(self, response):
            if response.url == web.url():
                downloads = map(self.crawler.engine.download_async, map(Request, web.urls(60)))
                tasks = [asyncio.ensure_future(download) for download in downloads]
                await until(lambda: len(web.pages) == 2)
                for task in tasks:
                    task.cancel()
                yield Request(web.url("/last"))

    await short_crawl([web.url()], Impatient)
    assert web.pages[-1] == "/last"


@pytest.mark.slow
@ensureDeferred
async def test_a_download_that_is_cancelled_just_before_the_wire_lets_the_crawl_end(site):
    web, passed = site(paced(1.5)), []

    class Slow:
        async def process_request(self, request):
            if "/page" in request.url:
                await asyncio.sleep(1)  # which costs it the turn
                passed.append(request)

    class Impatient(Recorder):
        async def parse(self, response):
            downloads = map(self.crawler.engine.download_async, map(Request, web.urls(2)))
            tasks = [asyncio.ensure_future(download) for download in downloads]
            await until(lambda: len(passed) == 2)
            await asyncio.sleep(0.05)
            for task in tasks:
                task.cancel()

    spider = await short_crawl([web.url("/first")], Impatient, DOWNLOADER_MIDDLEWARES={Slow: 543})
    assert spider.stats["finish_reason"] == "finished"


@pytest.mark.parametrize("later", [0, 0.3])
@ensureDeferred
async def test_a_spider_can_log_out_of_a_paced_site_as_it_closes(site, later):
    web = site(paced(1))

    class LogsOut(Recorder):
        def parse(self, response):
            self.close_crawl()

        async def closed(self, reason):
            await asyncio.sleep(later)
            with suppress(AlreadyCalledError):  # Scrapy's own, once the answer has come
                await self.crawler.engine.download_async(Request(web.url("/out")))

    await short_crawl(web.urls(3), LogsOut)
    assert web.pages[-1] == "/out"


@ensureDeferred
async def test_a_closing_crawl_does_not_hammer_a_failing_robots_txt(site):
    down = site(503)

    class Reports(WithCrawler):
        async def close_spider(self):
            download = self.crawler.engine.download_async(Request(down.url()))
            await asyncio.gather(download, return_exceptions=True)

    await short_crawl([site(RULES).url()], ITEM_PIPELINES={Reports: 1})
    assert (len(down.fetches), down.pages) == (1, [])


@ensureDeferred
async def test_a_media_file_that_always_answers_429_costs_no_page(site, caplog):
    web = site(RULES, {"/file": 429})

    async def plan():
        yield {"file_urls": [web.url("/file")]}
        await until(lambda: web.pages)
        await asyncio.sleep(0.05)
        for url in web.urls(80):
            yield url

    spider = await short_crawl(
        plan, **FILES, RFC9309_MAX_BACKOFF=0.1, RFC9309_HOLD_TIMEOUT=1, CONCURRENT_REQUESTS=4
    )
    assert (len(spider.responses), spider.errors) == (80, [])
    assert spider.stats["finish_reason"] == "finished"
    caplog.clear()  # of the files pipeline's tracebacks


@ensureDeferred
async def test_a_subclass_of_scrapys_scheduler_gets_what_its_queue_holds(site):
    class Numbering(Scheduler):
        def next_request(self):
            if not self.has_pending_requests():
                return None
            request = super().next_request()
            request.meta["left"] = len(self)
            return request

    web = site(paced(0.1))
    spider = await short_crawl(web.urls(6), SCHEDULER=Numbering, CONCURRENT_REQUESTS=1)
    assert len(spider.responses) == 6


@ensureDeferred
async def test_media_files_go_ahead_of_the_pages_of_a_paced_site(site):
    web = site(paced(0.3))

    class WithFiles(Recorder):
        def parse(self, response):
            if len(web.pages) == 1:
                yield {"file_urls": web.urls(3, "/file")}

    await short_crawl(web.urls(8), WithFiles, **FILES)
    assert not any(path.startswith("/file") for path in web.pages[-3:])


@ensureDeferred
async def test_a_job_goes_on_past_a_request_whose_callback_is_gone(site, caplog):
    web = site(paced(0.2))

    class Before(Recorder):
        def parse(self, response):
            yield Request(web.url("/old"), self.gone, priority=-1)
            yield Request(web.url("/last"), priority=-2)
            self.close_crawl()

        def gone(self, response):
            pass

    await short_crawl([web.url()], Before, JOBDIR="job")
    await short_crawl([web.url("/first")], JOBDIR="job", CONCURRENT_REQUESTS=1)
    caplog.clear()  # of Scrapy's traceback
    assert web.pages == ["/page", "/first", "/last"]


class ProductRequest(Request):
    def __init__(self, web, number):
        super().__init__(web.url(f"/page{number}"))


@ensureDeferred
async def test_a_request_with_a_constructor_of_its_own_is_paced_beside_the_cache(site):
    web = site(paced(0.1))
    plan = [ProductRequest(web, number) for number in range(3)]
    spider = await short_crawl(plan, HTTPCACHE_ENABLED=True)
    assert (len(spider.responses), spider.errors) == (3, [])


@ensureDeferred
async def test_a_request_with_a_constructor_of_its_own_may_land_elsewhere(site):
    web = site(RULES)

    class Lands:
        def process_response(self, request, response):
            return response.replace(url=web.url("/landed")) if "/page" in request.url else response

    spider = await short_crawl([ProductRequest(web, 1)], DOWNLOADER_MIDDLEWARES={Lands: 543})
    assert (len(spider.responses), spider.errors) == (1, [])


@pytest.mark.parametrize("saves", ["nothing", "at once", "later"])
@ensureDeferred
async def test_what_waits_in_a_scheduler_with_its_own_close_is_saved_or_recorded(site, saves):
    web, saved = site(paced(60)), []

    class Closes(Scheduler):
        def close(self, reason):
            closed = super().close(reason)
            if saves == "later":
                return deferred_from_coro(asyncio.sleep(0.1)).addCallback(self.save)
            return self.save() if saves == "at once" else closed

        def save(self, _=None):
            saved.extend(request.url for request in iter(self.next_request, None))

    class Stops(Recorder):
        def parse(self, response):
            self.close_crawl()

    spider = await short_crawl(web.urls(30), Stops, SCHEDULER=Closes)
    recorded = [decision.url for _, decision in spider.skips]
    assert len(saved) == (0 if saves == "nothing" else 29)
    assert len(recorded) == len(set(recorded))
    assert {*saved, *recorded, *map(web.url, web.pages)} == set(web.urls(30))


@ensureDeferred
async def test_downloads_of_a_pipeline_as_it_opens_wait_out_a_pause(site):
    web, responses = site(RULES, page=pause_once()), []

    class Prepares(WithCrawler):
        async def open_spider(self):
            # Scrapy 2.14's offsite filter is not ready yet.
            requests = [Request(url, dont_filter=True) for url in web.urls(4)]
            downloads = map(self.crawler.engine.download_async, requests)
            responses.extend(await asyncio.gather(*downloads))

    await short_crawl([], ITEM_PIPELINES={Prepares: 1}, **ONE_AT_A_TIME)
    assert ([response.status for response in responses], len(web.pages)) == ([200] * 4, 5)
