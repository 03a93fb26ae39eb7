"""Users' downloader middlewares that catch, answer or drop requests, beside pauses and delays."""

import asyncio
import os
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import cycle
from urllib.parse import urlsplit

import pytest
from pytest_twisted import ensureDeferred
from scrapy import Request
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse

from scrapy_rfc9309 import RobotsDisallowed, RobotsUnreachable, SiteRefusing
from scrapy_rfc9309.origins.record import DAY
from tests.support.answers import pause_once, too_many
from tests.support.crawls import ONE_AT_A_TIME, RULES, Recorder, messages, seed, short_crawl
from tests.support.web import free_port, in_turn, redirect, reply, reset, respond


async def download_by_itself(url):
    """With the header X-Route, and without Scrapy's downloader."""

    def download():
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request("GET", urlsplit(url).path, headers={"X-Route": "other"})
            answer = connection.getresponse()
            return HtmlResponse(url, answer.status, answer.getheaders(), answer.read())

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


class SeesEachOnce:
    def __init__(self):
        self.seen = set()

    def process_request(self, request):
        if request.url in self.seen and not request.meta.get("retry_times"):
            raise IgnoreRequest("seen")
        if "/page" in request.url:
            self.seen.add(request.url)


@pytest.mark.parametrize("position", [50, 543])
@ensureDeferred
async def test_a_pause_shows_them_no_download_twice_and_scrapy_counts_what_was_sent(site, position):
    web = site(RULES, page=pause_once())
    settings = {"DOWNLOADER_MIDDLEWARES": {SeesEachOnce: position}, **ONE_AT_A_TIME}
    spider = await short_crawl(web.urls(5), **settings)
    assert (len(spider.responses), spider.failures) == (5, [])
    assert spider.stats["downloader/request_count"] == len(web.hits)
    assert "downloader/exception_count" not in spider.stats


@ensureDeferred
async def test_one_before_ours_that_drops_a_request_after_its_wait_is_pointed_out(site, caplog):
    web = site(reply(200, RULES, delay=1))
    spider = await short_crawl([web.url()], DOWNLOADER_MIDDLEWARES={SeesEachOnce: 50})
    assert spider.stats["robotstxt/dropped_after_wait"] == len(spider.failures) == 1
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


@pytest.mark.slow
@ensureDeferred
async def test_one_that_downloads_slow_pages_itself_keeps_the_delay(site):
    web = site(RULES + "Crawl-delay: 1.5", page=reply(200, "page", delay=1))

    class Downloads:
        async def process_request(self, request):
            return await download_by_itself(request.url) if "/page" in request.url else None

    await short_crawl(web.urls(3), DOWNLOADER_MIDDLEWARES={Downloads: 543})
    assert len(web.pages) == 3
    assert min(web.gaps) >= 1.5


@pytest.mark.parametrize("trouble", ["refusing", "outage"])
@pytest.mark.parametrize("api_is", ["exempt", "checked", "paced"])
@ensureDeferred
async def test_calls_to_an_api_do_not_keep_a_lost_site_waiting(site, trouble, api_is):
    api_rules = RULES + "Crawl-delay: 0.05" * (api_is == "paced")
    web, api = site(RULES, page=429), site(api_rules, page=reply(delay=0.1), host="127.0.0.2")
    if trouble == "outage":
        seed("sqlite:///store", web.origin, (2 * DAY, RULES))  # a known site is held for long
        web.robots = 503

    class Beats(Recorder):
        async def beat(self):
            meta = {"dont_obey_robotstxt": api_is == "exempt"}
            with suppress(IgnoreRequest):
                while not (self.failures or self.crawler.stats.get_value("finish_reason")):
                    await self.crawler.engine.download_async(Request(api.url(), meta=meta))

        async def start(self):
            self.beating = asyncio.ensure_future(self.beat())
            for url in web.urls(3):
                yield self.prepared(url)

    settings = {"RFC9309_RETRY_DELAY": 0.02, "RFC9309_HOLD_TIMEOUT": 1, "RETRY_TIMES": 99}
    spider = await short_crawl([], Beats, RFC9309_STORE="sqlite:///store", **settings)
    assert spider.errors == [SiteRefusing if trouble == "refusing" else RobotsUnreachable] * 3
    assert len(api.pages) > 3


@pytest.mark.slow
@pytest.mark.parametrize("given_by", ["the spider", "a middleware"])
@ensureDeferred
async def test_one_that_swaps_a_dead_proxy_on_a_retry_does_so_for_robots_txt(site, given_by):
    proxy, dead = site(RULES), f"http://127.0.0.1:{free_port()}"

    class Swaps(RetryMiddleware):
        def process_request(self, request):
            if given_by == "a middleware":
                request.meta.setdefault("proxy", dead)

        def process_exception(self, request, exception):
            if retry := super().process_exception(request, exception):
                retry.meta["proxy"] = proxy.origin
            return retry

    page = Request("http://shop.example/", meta={"proxy": dead} if given_by == "the spider" else {})
    middlewares = {RetryMiddleware: None, Swaps: 550}
    await short_crawl([page], DOWNLOADER_MIDDLEWARES=middlewares, RFC9309_HOLD_TIMEOUT=1)
    assert [hit.path for hit in proxy.hits] == [f"{page.url}robots.txt", page.url]


@pytest.mark.parametrize(
    ("ban", "is_proxied"),
    [(403, True), (429, True), (502, True), (403, False)],
)
@ensureDeferred
async def test_one_that_takes_another_route_after_a_ban_gets_the_real_rules(site, ban, is_proxied):
    banned, good = site(ban, page=ban), site(RULES)

    class Swaps(RetryMiddleware):
        def process_response(self, request, response):
            if isinstance(result := super().process_response(request, response), Request):
                result.meta["proxy"] = good.origin
            return result

    meta = {"proxy": banned.origin} if is_proxied else {}
    spider = await short_crawl(
        [Request(banned.url(path), meta=meta) for path in ("/page", "/private")],
        DOWNLOADER_MIDDLEWARES={RetryMiddleware: None, Swaps: 550},
        RETRY_HTTP_CODES=[403, 429, 502],
        RFC9309_MAX_BACKOFF=0,  # as the docs advise those who rotate proxies
        RFC9309_HOLD_TIMEOUT=1,
    )
    assert [hit.path for hit in good.hits] == [banned.url("/robots.txt"), banned.url("/page")]
    assert spider.errors == [RobotsDisallowed]


@pytest.mark.parametrize(
    ("answer", "tries"),
    [(too_many(60), 1), (too_many(60, 503), 1), (429, 2), (503, 2), (reset, 2)],
)
@ensureDeferred
async def test_a_fetch_through_one_proxy_is_no_burst_of_retries(site, answer, tries):
    proxy = site(answer)
    page = Request("http://shop.example/", meta={"proxy": proxy.origin})
    await short_crawl([page], RFC9309_HOLD_TIMEOUT=0, RETRY_TIMES=10)
    assert len(proxy.hits) == tries


@pytest.mark.parametrize("count_proxies", [0, 1, 2])
@ensureDeferred
async def test_one_that_retries_a_404_without_end_loses_no_site(site, count_proxies):
    web = site(404)
    routes = [site(404) for _ in range(count_proxies)]
    proxies = cycle([route.origin for route in routes] or [None])

    class Insists:
        def process_request(self, request):
            request.meta["proxy"] = next(proxies)

        def process_response(self, request, response):
            is_retried = response.status == 404 and not request.meta.get("dont_retry")
            return request.copy() if is_retried else response

    spider = await short_crawl([web.url()], DOWNLOADER_MIDDLEWARES={Insists: 550})
    assert len(spider.responses) == 1
    assert sum(len(server.fetches) for server in [web, *routes]) == 2


@ensureDeferred
async def test_nothing_of_one_try_of_a_fetch_carries_over_to_the_next(site):
    error = reply(502, os.urandom(400_000), {"Content-Encoding": "br"})
    moved = reply(302, headers={"Location": "/moved", "Set-Cookie": "a=1"})
    web = site(moved, {"/moved": in_turn(error, "#\n" * 100_000 + RULES)})

    class Insists:
        def process_response(self, request, response):
            return request.copy() if response.status == 502 else response

    spider = await short_crawl([web.url("/private")], DOWNLOADER_MIDDLEWARES={Insists: 550})
    assert [hit.headers["Cookie"] for hit in web.hits] == [None, "a=1", "a=1"]
    assert spider.errors == [RobotsDisallowed]


@ensureDeferred
async def test_a_dead_proxy_is_named():
    page = Request("http://shop.example/", meta={"proxy": f"http://127.0.0.1:{free_port()}"})
    spider = await short_crawl([page], RFC9309_HOLD_TIMEOUT=0)
    assert spider.decisions[0].error.startswith("through a proxy: ")


@pytest.mark.parametrize("first", [503, redirect("/page2"), "please wait", reset])
@ensureDeferred
async def test_one_that_downloads_pages_itself_keeps_the_delay_however_they_end(site, first):
    web = site(RULES + "Crawl-delay: 0.5", page=in_turn(first, "page"))

    class Downloads:
        async def process_request(self, request):
            try:
                return await download_by_itself(request.url) if "/page" in request.url else None
            except OSError:
                raise RuntimeError("on purpose") from None

        def process_response(self, request, response):
            return request.replace(dont_filter=True) if b"wait" in response.body else response

    await short_crawl(web.urls(2), DOWNLOADER_MIDDLEWARES={Downloads: 543})
    assert min(web.gaps) >= 0.5
