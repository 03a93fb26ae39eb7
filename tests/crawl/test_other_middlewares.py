"""Users' downloader middlewares that catch, answer or drop requests, beside pauses and delays."""

import asyncio
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from pytest_twisted import ensureDeferred
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse

from tests.support.crawls import RULES, messages, short_crawl
from tests.support.web import in_turn, reply, respond

ONE_AT_A_TIME = {"CONCURRENT_REQUESTS_PER_DOMAIN": 1}


def pause_once():
    return in_turn(reply(429, headers={"Retry-After": 1}, delay=0.3), "page")


async def download_by_itself(url):
    """With the header X-Route, and without Scrapy's downloader."""

    def download():
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request("GET", urlsplit(url).path, headers={"X-Route": "other"})
            answer = connection.getresponse()
            return HtmlResponse(url, status=answer.status, body=answer.read())

    return await asyncio.to_thread(download)


class AnswersExceptions:
    def process_exception(self, request, exception):
        return HtmlResponse(request.url, body=b"failed")


class ReturnsTheRequest:
    def process_exception(self, request, exception):
        return request


class ReturnsACopy:
    def process_exception(self, request, exception):
        return request.copy()


class Raises:
    def process_exception(self, request, exception):
        raise IgnoreRequest("it failed")


@pytest.mark.parametrize("has_cache", [False, True])
@pytest.mark.parametrize("middleware", [AnswersExceptions, ReturnsTheRequest, ReturnsACopy, Raises])
@ensureDeferred
async def test_one_that_catches_every_exception_loses_no_page_to_a_pause(
    site, middleware, has_cache
):
    web = site(RULES, page=pause_once())
    settings = {"DOWNLOADER_MIDDLEWARES": {middleware: 543}, "HTTPCACHE_ENABLED": has_cache}
    spider = await short_crawl(web.urls(5), **settings, **ONE_AT_A_TIME)
    assert [response.body for response in spider.responses] == [b"page"] * 5
    assert spider.stats.get("httpcache/store", 0) == 5 * has_cache


@ensureDeferred
async def test_one_that_lends_a_thing_for_each_download_gets_all_back_in_a_pause(site):
    web, lent = site(RULES, page=pause_once()), []

    class Lends:
        def process_request(self, request):
            lent.append(request)

        def process_response(self, request, response):
            lent.remove(request)
            return response

        def process_exception(self, request, exception):
            lent.remove(request)

    spider = await short_crawl(web.urls(5), DOWNLOADER_MIDDLEWARES={Lends: 950}, **ONE_AT_A_TIME)
    assert (len(spider.responses), lent) == (5, [])


@pytest.mark.parametrize("position", [50, 543])
@ensureDeferred
async def test_one_that_drops_what_it_has_seen_is_pointed_out(site, caplog, position):
    web, seen = site(RULES, page=pause_once()), set()

    class Filters:
        def process_request(self, request):
            if request.url in seen and not request.meta.get("retry_times"):
                raise IgnoreRequest("seen")
            seen.add(request.url)

    settings = {"DOWNLOADER_MIDDLEWARES": {Filters: position}, **ONE_AT_A_TIME}
    spider = await short_crawl(web.urls(5), **settings)
    assert spider.stats["robotstxt/dropped_after_wait"] == len(spider.failures) == 4
    assert sum("sees it a second time" in text for text in messages(caplog, "WARNING")) == 1


@ensureDeferred
async def test_one_that_drops_a_request_at_first_sight_is_not(site):
    class Drops:
        def process_request(self, request):
            if "/page" in request.url:
                raise IgnoreRequest("unwanted")

    web = site(reply(200, RULES, delay=1))
    spider = await short_crawl([web.url()], DOWNLOADER_MIDDLEWARES={Drops: 543})
    assert spider.errors == [IgnoreRequest]
    assert "robotstxt/dropped_after_wait" not in spider.stats


@pytest.mark.parametrize("refusal", [521, reply(403, headers={"cf-mitigated": "challenge"})])
@pytest.mark.parametrize("count", [5, 60])
@ensureDeferred
async def test_a_page_that_one_gets_by_another_route_counts_as_served(site, refusal, count):
    web = site(RULES, page=lambda to: respond(to, "page" if to.headers["X-Route"] else refusal))

    class Recovers:
        async def process_response(self, request, response):
            if response.status == 200 or "/page" not in request.url:
                return response
            await asyncio.sleep(0.3)
            return await download_by_itself(request.url)

    spider = await short_crawl(web.urls(count), DOWNLOADER_MIDDLEWARES={Recovers: 560})
    assert [response.body for response in spider.responses] == [b"page"] * count
    assert sum(bool(hit.headers["X-Route"]) for hit in web.hits) == count


@ensureDeferred
async def test_one_that_downloads_slow_pages_itself_keeps_the_delay(site):
    web = site(RULES + "Crawl-delay: 1.5", page=reply(200, "page", delay=1))

    class Downloads:
        async def process_request(self, request):
            return await download_by_itself(request.url) if "/page" in request.url else None

    await short_crawl(web.urls(3), DOWNLOADER_MIDDLEWARES={Downloads: 543})
    assert len(web.pages) == 3
    assert min(web.gaps) >= 1.5
